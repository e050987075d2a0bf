"""Write cases for package onnx's tests: a model, some inputs, and the outputs of a reference.

A file has one case on each line, as JSON, and is compressed with gzip. A tensor is stored in the
type that ebb holds it in.
"""

import base64
import gzip
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

TESTDATA = Path(__file__).resolve().parent.parent / "onnx/testdata"

NATIVE = {
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "int8",
    "uint8",
    "int32",
    "int64",
    "bool",
}
CARRIERS = {
    "int16": "int32",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "int64",
    "int4": "int8",
    "int2": "int8",
    "uint4": "uint8",
    "uint2": "uint8",
}

Case = dict[str, Any]


def encode(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return {"sequence": [encode(item) for item in value]}
    if isinstance(value, dict):
        return {
            "keys": encode(np.array(list(value))),
            "values": encode(np.array(list(value.values()))),
        }
    array = (
        numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else np.asarray(value)
    )
    if array.dtype.kind in "OUS":
        texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
        return {"type": "string", "shape": array.shape, "strings": texts}
    if array.dtype.kind == "c":
        return {"type": "complex"}
    name = array.dtype.name
    if name not in NATIVE:
        name = CARRIERS.get(name, "float32")
        array = array.astype(name)
    return {
        "type": name,
        "shape": array.shape,
        "data": base64.b64encode(array.tobytes()).decode(),
    }


def case(
    name: str,
    model: Any,
    runs: Iterable[tuple[dict[str, Any], Sequence[Any]]],
    rtol: float = 1e-4,
    atol: float = 1e-5,
) -> Case:
    """Each run has the inputs by name, and the outputs in order. The model may be a file's name."""
    names = [
        o.name
        for o in (
            onnx.load(model, load_external_data=False)
            if isinstance(model, Path)
            else model
        ).graph.output
    ]
    source = (
        {"file": model.name}
        if isinstance(model, Path)
        else {"model": base64.b64encode(model.SerializeToString()).decode()}
    )
    return {
        "name": name,
        **source,
        "rtol": rtol,
        "atol": atol,
        "runs": [
            {
                "inputs": {k: encode(v) for k, v in inputs.items()},
                "outputs": dict(zip(names, map(encode, outputs))),
            }
            for inputs, outputs in runs
        ],
    }


def against_runtime(
    name: str, model: Any, *inputs: dict[str, Any], **tolerances: float
) -> Case:
    """Take the outputs from ONNX Runtime, with none of its rewrites."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        model if isinstance(model, Path) else model.SerializeToString(), options
    )
    return case(
        name,
        model,
        [(given, session.run(None, given)) for given in inputs],
        **tolerances,
    )


def node(op: str, inputs: str, outputs: str, **attributes: Any) -> Any:
    """Names are separated by spaces, and "_" is one that is left out. A domain goes before the operator."""
    domain, _, op = op.rpartition(".")
    names = [
        ["" if name == "_" else name for name in text.split()]
        for text in (inputs, outputs)
    ]
    return helper.make_node(op, *names, domain=domain, **attributes)


def model_of(
    nodes: Sequence[Any],
    inputs: dict[str, Any],
    outputs: str,
    opset: int = 21,
    ml: int = 3,
    **constants: Any,
) -> Any:
    """Make a model that takes arrays with the types and ranks of these inputs."""
    ports = [
        helper.make_tensor_value_info(
            k, helper.np_dtype_to_tensor_dtype(v.dtype), [None] * v.ndim
        )
        for k, v in inputs.items()
    ]
    initializers = [
        numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()
    ]
    graph = helper.make_graph(
        nodes,
        "case",
        ports,
        [onnx.ValueInfoProto(name=k) for k in outputs.split()],
        initializers,
    )
    versions = {"": opset, "ai.onnx.ml": ml, "com.microsoft": 1}
    return helper.make_model(
        graph,
        ir_version=10,
        opset_imports=[helper.make_opsetid(*v) for v in versions.items()],
    )


def write(path: Path, cases: Iterable[Case]) -> None:
    with gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as file:
        for each in cases:
            file.write(json.dumps(each).encode() + b"\n")
