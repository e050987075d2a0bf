"""Write a model for OpenVINO: export_xml.py MODEL_FOLDER KIND FILE.

A KIND that ends in -int8 has its weights and activations quantised by NNCF, which is
calibrated on inputs like the row's.
"""

import sys

import networks
import numpy as np
import torch
import worker
from quiet_openvino import ov


def export(folder: str, kind: str, path: str) -> None:
    if kind.startswith("bert"):
        inputs = [worker.integers(seed, 30000, 1, 128) for seed in range(1, 5)]
    else:
        inputs = [worker.floats(seed, 1, 3, 224, 224) for seed in range(1, 5)]
    # An axis of length 1 would be taken as fixed.
    example = torch.from_numpy(np.concatenate(inputs))
    axes = [[torch.export.Dim.AUTO] * example.dim()]
    program = torch.export.export(
        networks.load(folder), (example,), dynamic_shapes=axes
    )
    model = ov.convert_model(program)
    model.reshape([-1] * example.dim() if example.dim() == 2 else [-1, 3, -1, -1])
    if kind.endswith("-int8"):
        import nncf

        model = nncf.quantize(
            model,
            nncf.Dataset(inputs),
            model_type=nncf.ModelType.TRANSFORMER,
            subset_size=len(inputs),
        )
    ov.save_model(model, path, compress_to_fp16=False)


if __name__ == "__main__":
    export(*sys.argv[1:])
