"""Write ONNX models that take or give more than plain tensors, with NumPy's files of inputs and outputs.

python reference/onnx_arrays.py

It needs the packages of requirements-current.txt. The tests of ebb run and of the server read the result.
"""

from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from onnx import TensorProto, helper
from onnx_fixture import TESTDATA, node
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FOLDER = TESTDATA / "arrays"


def save(name: str, nodes: list[Any], inputs: list[Any], outputs: list[Any]) -> None:
    versions = [
        helper.make_opsetid(*v)
        for v in {"": 21, "ai.onnx.ml": 3, "org.example": 1}.items()
    ]
    model = helper.make_model(
        helper.make_graph(nodes, name, inputs, outputs),
        ir_version=10,
        opset_imports=versions,
    )
    onnx.save(model, FOLDER / f"{name}.onnx")


def pipeline() -> None:
    """A default export: string labels, ZipMap, and an input for each column."""
    table = pd.DataFrame(
        {
            "coast": ["rock", "sand", "marée", "sand", "rock", "marée"],
            "depth": np.float32([1, 2, 9, 3, 0.5, 7]),
        }
    )
    columns = make_column_transformer(
        (OneHotEncoder(), ["coast"]), (StandardScaler(), ["depth"])
    )
    model = make_pipeline(columns, LogisticRegression()).fit(
        table, ["crab", "worm", "bœuf de mer", "worm", "crab", "bœuf de mer"]
    )
    onnx.save(to_onnx(model, table[:1]), FOLDER / "pipeline.onnx")
    rows = table[:3]
    np.savez(
        FOLDER / "pipeline_in.npz",
        coast=np.array(list(rows.coast)),
        depth=np.float64(rows.depth),
        ids=np.array([None]),
    )
    outputs = {
        "output_label": model.predict(rows).astype(str),
        "output_probability": np.float32(model.predict_proba(rows)),
        "output_probability.keys": model.classes_.astype(str),
    }
    np.savez(FOLDER / "pipeline_out.npz", **outputs)


def types() -> None:
    """Each input comes back, under a name with slashes."""
    given: dict[str, Any] = {
        "int16": np.int16([[-32768, 1, 2], [3, 4, 32767]]),
        "uint16": np.uint16([0, 65535]),
        "uint32": np.uint32([0, 2**32 - 1]),
        "uint64": np.uint64([1, 2**64 - 1]),
        "int64": np.int64([-3, 2**24 + 1]),
        "float32": np.float32([[0.1, 2], [3, np.inf]]),
        "string": np.array([["tide", ""], ["潮", "a b"]]),
    }
    ports = [
        [
            helper.make_tensor_value_info(
                start + k, helper.np_dtype_to_tensor_dtype(v.dtype), [None] * v.ndim
            )
            for k, v in given.items()
        ]
        for start in ["", "/same/"]
    ]
    save("types", [node("Identity", k, "/same/" + k) for k in given], *ports)
    results = onnxruntime.InferenceSession(FOLDER / "types.onnx").run(None, given)
    outputs: dict[str, Any] = {
        "/same/" + k: v.astype(given[k].dtype)
        for k, v in zip(given, results, strict=True)
    }
    np.savez(FOLDER / "types_in.npz", **given)
    np.savez(FOLDER / "types_out.npz", **outputs)
    others = {
        "int16": np.asfortranarray(given["int16"].astype(">i8")),
        "uint16": np.float64([0, 65535]),
        "uint32": np.uint64([0, 2**32 - 1]),
        "int64": np.int32([-3, 2**24 + 1]),
        "float32": np.asfortranarray([[0.1, 2], [3, np.inf]]),
        "string": np.asfortranarray(given["string"].astype(">U9")),
    }
    np.savez_compressed(FOLDER / "types_converted.npz", **given | others)
    np.savez(
        FOLDER / "types_bytes.npz",
        **given | {"string": np.char.encode(given["string"], "utf-8")},
    )


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    pipeline()
    types()
    vector, items = (
        helper.make_tensor_value_info,
        helper.make_tensor_sequence_value_info,
    )
    save(
        "sequences",
        [node("SequenceInsert", "items last", "longer")],
        [
            items("items", TensorProto.FLOAT, None),
            vector("last", TensorProto.FLOAT, [None]),
        ],
        [items("longer", TensorProto.FLOAT, None)],
    )
    save(
        "split",
        [node("SplitToSequence", "x sizes", "parts")],
        [
            vector("x", TensorProto.FLOAT, [None]),
            vector("sizes", TensorProto.INT64, [None]),
        ],
        [items("parts", TensorProto.FLOAT, [None])],
    )
    counts = helper.make_map_type_proto(
        TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    save(
        "words",
        [
            node(
                "ai.onnx.ml.DictVectorizer",
                "counts",
                "y",
                string_vocabulary=["a b", "sand", "tide"],
            )
        ],
        [helper.make_value_info("counts", counts)],
        [vector("y", TensorProto.FLOAT, [1, 3])],
    )
    constants = [
        node("Constant", "", name, value_int=value)
        for name, value in {"zero": 0, "one": 1}.items()
    ]
    nodes = [
        *constants,
        node("Range", "zero n one", "a"),
        node("CumSum", "a zero", "b"),
        node("ReduceMax", "b", "sum", keepdims=0),
    ]
    save(
        "sum",
        nodes,
        [vector("n", TensorProto.INT64, [])],
        [vector("sum", TensorProto.INT64, [])],
    )
    np.save(FOLDER / "keys.npy", np.array(["tide", "sand", "kelp"]))
    names = [
        [onnx.ValueInfoProto(name=name) for name in side.split()]
        for side in ["i go a", "go b"]
    ]
    body = helper.make_graph([node("Cos", "a", "b")], "body", *names)
    nodes = [
        node("Constant", "", "x", value_float=1.0),
        node("Loop", "_ _ x", "y", body=body),
    ]
    save("endless", nodes, [], [vector("y", TensorProto.FLOAT, [])])
    save(
        "unknown",
        [node("org.example.Ebb", "x", "low"), node("org.example.Flow", "low", "y")],
        [vector("x", TensorProto.COMPLEX64, [2])],
        [vector("y", TensorProto.FLOAT, [None])],
    )


if __name__ == "__main__":
    main()
