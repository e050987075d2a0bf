"""Quantise ResNet-50 statically, as ONNX Runtime's tool does, for the benchmarks.

python reference/onnx_static_resnet.py FILE NAME

It writes the same files as onnx_exports.py, and needs the same packages.
"""

import logging
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from onnx_exports import Inputs, exports, make
from onnx_fixture import write
from onnxruntime.quantization import QuantType, quantize_static

resnet = exports()["resnet"]


class Calibration:
    def __init__(self) -> None:
        self.left = [resnet.inputs(*resnet.sizes[0])]

    def get_next(self) -> Inputs | None:
        return self.left.pop() if self.left else None


def save(path: Path, inputs: Inputs) -> None:
    with TemporaryDirectory() as folder:
        floats = Path(folder) / "floats.onnx"
        resnet.save(floats, inputs)
        quantize_static(floats, path, Calibration(), activation_type=QuantType.QUInt8)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    file = Path(sys.argv[1])
    write(file, [make(file.parent, sys.argv[2], resnet._replace(save=save))])
