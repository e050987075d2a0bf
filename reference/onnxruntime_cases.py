"""Write the fixtures of engine/onnx, and what Python's onnxruntime gives for them.

ORT_DISABLE_TELEMETRY=1 python reference/onnxruntime_cases.py
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

TESTDATA = Path(__file__).resolve().parent.parent / "engine/onnx/testdata"
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64

Shape = list[int | str | None] | None
random = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return random.standard_normal(shape).astype(np.float32)


def port(name: str, shape: Shape, kind: int = FLOAT) -> Any:
    return helper.make_tensor_value_info(name, kind, shape)


def node(op: str, inputs: str, outputs: str, **attributes: Any) -> Any:
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def write(
    name: str,
    nodes: list[Any],
    inputs: list[Any],
    outputs: list[Any],
    weights: dict[str, Any] | None = None,
    sample: list[Any] | None = None,
    **saving: Any,
) -> None:
    """Save a model and, if there is a sample of its inputs, their results."""
    stored = [numpy_helper.from_array(v, k) for k, v in (weights or {}).items()]
    graph = helper.make_graph(nodes, name, inputs, outputs, stored)
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    path = TESTDATA / f"{name}.onnx"
    onnx.save(model, path, **saving)
    if sample is not None:
        feeds = {p.name: v for p, v in zip(inputs, sample, strict=True)}
        results = onnxruntime.InferenceSession(path).run(None, feeds)
        arrays = {f"in{i}": v for i, v in enumerate(sample)}
        arrays |= {f"out{i}": v for i, v in enumerate(results)}
        np.savez(path.with_suffix(".npz"), **arrays)


def write_layers() -> None:
    """Write two layers whose outputs' shapes follow from the inputs'."""
    weights = {"w1": normal(8, 64), "b1": normal(64), "w2": normal(64, 3) / 8}
    model = (
        [
            node("MatMul", "x w1", "product"),
            node("Add", "product b1", "sum"),
            node("Tanh", "sum", "hidden"),
            node("MatMul", "hidden w2", "logits"),
            node("Add", "logits shift", "shifted"),
            node("Softmax", "shifted", "scores"),
            node("ArgMax", "scores", "best", axis=1, keepdims=0),
        ],
        [port("x", ["batch", 8]), port("shift", ["batch", 3])],
        [port("scores", ["batch", 3]), port("best", ["batch"], INT64)],
        weights,
        [normal(5, 8), normal(5, 3)],
    )
    write("layers", *model)
    write("external", *model, save_as_external_data=True, location="external.onnx_data")


def write_scattered() -> None:
    """Write a model whose tables stay mapped, each in a file of its own.

    They are an initializer, a constant, and an initializer of each branch of an If.
    """
    tables = np.arange(4 * 4096, dtype=np.float32).reshape(4, 4096)
    constant = numpy_helper.from_array(tables[1], "constant_table")

    def branch(name: str, table: Any) -> Any:
        nodes = [node("Gather", f"{name}_table ids", name)]
        stored = [numpy_helper.from_array(table, f"{name}_table")]
        return helper.make_graph(nodes, name, [], [port(name, ["n"])], stored)

    write(
        "scattered",
        [
            node("Constant", "", "c", value=constant),
            node("Gather", "main_table ids", "first"),
            node("Gather", "c ids", "second"),
            node(
                "If",
                "choice",
                "third",
                then_branch=branch("yes", tables[2]),
                else_branch=branch("no", tables[3]),
            ),
        ],
        [port("ids", ["n"], INT64), port("choice", [], TensorProto.BOOL)],
        [port(name, ["n"]) for name in ("first", "second", "third")],
        {"main_table": tables[0]},
        [np.array([1, 2000, 4095]), np.array(True)],
        save_as_external_data=True,
        all_tensors_to_one_file=False,
        convert_attribute=True,
    )


def write_types() -> None:
    kinds = ["float32", "float64", "float16", "int8", "uint8", "int32", "int64", "bool"]
    codes = {k: helper.np_dtype_to_tensor_dtype(np.dtype(k)) for k in kinds}
    write(
        "types",
        [node("Transpose", k, f"{k}_t") for k in kinds],
        [port(k, ["m", "n"], codes[k]) for k in kinds],
        [port(f"{k}_t", ["n", "m"], codes[k]) for k in kinds],
        sample=[random.integers(0, 5, (2, 3)).astype(k) for k in kinds],
    )
    write(
        "bfloat16",
        [node("Cast", "x", "y", to=TensorProto.BFLOAT16)],
        [port("x", ["n"])],
        [port("y", ["n"], TensorProto.BFLOAT16)],
    )
    for name, kind in ("string", TensorProto.STRING), ("uint16", TensorProto.UINT16):
        cast = node("Cast", "x", "y", to=FLOAT)
        write(name, [cast], [port("x", ["n"], kind)], [port("y", ["n"])])
    write(
        "sequence",
        [node("SequenceConstruct", "x x", "y")],
        [port("x", ["n"])],
        [helper.make_tensor_sequence_value_info("y", FLOAT, ["n"])],
    )


def write_shapes() -> None:
    """Write models whose outputs cannot simply be bound."""
    keep = [node("Greater", "x zero", "keep"), node("Compress", "x keep", "kept")]
    zero = {"zero": np.zeros((), np.float32)}
    write("fickle", keep, [port("x", ["n"])], [port("kept", ["n"])], zero)
    write(
        "positive",
        [*keep, node("ReduceSum", "kept", "total", keepdims=0)],
        [port("x", ["n"])],
        [port("kept", [None]), port("total", [])],
        zero,
        [normal(40)],
    )
    write(
        "unranked",
        [node("Neg", "x", "y")],
        [port("x", None)],
        [port("y", None)],
        sample=[normal(2, 3, 4)],
    )
    count = node("Constant", "", "y", value_floats=[1.0, 2.0])
    write("constant", [count], [], [port("y", [2])], sample=[])
    # An input and a weight are outputs too, and no node writes those.
    write(
        "passed",
        [node("Neg", "x", "y")],
        [port("x", ["n"])],
        [port("y", ["n"]), port("x", ["n"]), port("w", [50])],
        {"w": normal(50)},
        [normal(7)],
    )
    # Exporters take the names of axes from their users, who may give two the same.
    write(
        "misnamed",
        [node("Concat", "past x", "present", axis=0)],
        [port("past", ["time"]), port("x", ["time"])],
        [port("present", ["time"])],
        sample=[normal(4), normal(1)],
    )


def write_trouble() -> None:
    """Write models that fail, or take any time or memory, as their inputs say."""
    write(
        "lookup",
        [node("Gather", "table ids", "rows")],
        [port("ids", ["n"], INT64)],
        [port("rows", ["n", 4])],
        {"table": normal(10, 4)},
        [np.array([9, 0, 3])],
    )
    write(
        "spread",
        [
            node("Expand", "one shape", "ones"),
            node("ReduceSum", "ones", "count", keepdims=0),
        ],
        [port("shape", [2], INT64)],
        [port("count", [])],
        {"one": np.ones((1, 1), np.float32)},
    )
    go, again = (port(name, [], TensorProto.BOOL) for name in ("go", "again"))
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Add", "before one", "after")],
        "turn",
        [port("turn", [], INT64), go, port("before", [])],
        [again, port("after", [])],
    )
    write(
        "loop",
        [node("Loop", "turns true zero", "count", body=body)],
        [port("turns", [], INT64)],
        [port("count", [])],
        {
            "true": np.array(True),
            "zero": np.zeros((), np.float32),
            "one": np.ones((), np.float32),
        },
    )
    # The least int64 over -1 overflows, and the processor's signal ends the process.
    write(
        "divide",
        [node("Div", "a b", "quotient")],
        [port("a", ["n"], INT64), port("b", ["n"], INT64)],
        [port("quotient", ["n"], INT64)],
    )
    write("unknown", [node("Levitate", "x", "y")], [port("x", [1])], [port("y", [1])])


def main() -> None:
    shutil.rmtree(TESTDATA, ignore_errors=True)
    TESTDATA.mkdir(parents=True)
    write_layers()
    write_scattered()
    write_types()
    write_shapes()
    write_trouble()


if __name__ == "__main__":
    main()
