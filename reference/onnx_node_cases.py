"""Write ONNX's own node cases, which are too large to commit. Package onnx's tests call this.

python reference/onnx_node_cases.py FILE

Each case comes in up to three forms: as it is, with every input but the first as a constant, and
with every input as a constant. The last two reach what ebb does at load.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_fixture import Case, case, write


def forms(test: Any) -> Iterator[Case]:
    name = test.name.removeprefix("test_")
    ports = list(test.model.graph.input)
    runs = [
        (dict(zip((p.name for p in ports), inputs)), outputs)
        for inputs, outputs in test.data_sets
    ]
    yield case(name, test.model, runs, test.rtol, test.atol)
    for suffix, fixed in (("weights", ports[1:]), ("constants", ports)):
        model = onnx.ModelProto()
        model.CopyFrom(test.model)
        inputs = dict(runs[0][0])
        for port in fixed:
            if port.type.HasField("tensor_type") and port.name in inputs:
                value = inputs.pop(port.name)
                tensor = model.graph.initializer.add()
                tensor.CopyFrom(
                    value
                    if isinstance(value, onnx.TensorProto)
                    else numpy_helper.from_array(np.asarray(value))
                )
                tensor.name = port.name
        if len(inputs) < len(runs[0][0]):
            yield case(
                f"{name}+{suffix}", model, [(inputs, runs[0][1])], test.rtol, test.atol
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(
        Path(sys.argv[1]),
        (each for test in load_model_tests(kind="node") for each in forms(test)),
    )
