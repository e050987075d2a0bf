"""Write blocks of each GGUF format, with what the gguf package makes of them.

python reference/block_cases.py

It needs the packages of requirements-current.txt, and was run with gguf 0.19.0.
internal/test/conformance reads the result.
"""

from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

OUTPUT = Path(__file__).resolve().parent.parent / "internal/test/conformance/testdata"
ROWS, WIDTH = 3, 512
# Where each format keeps its Float16 numbers.
HALVES = {
    "Q8_0": [0],
    "Q4_0": [0],
    "Q5_0": [0],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
}


def main() -> None:
    random = np.random.default_rng(1)
    values = random.standard_normal((12, 32)).astype(np.float32)
    values[0] = 0
    values[1] = np.arange(32) - 15.5  # the largest magnitude has both signs
    values[2] = [127, *(np.arange(31) - 15.5)]  # ties in Q8_0
    values[3] = [-8, *(np.arange(31) / 2 - 7.5)]  # ties in Q4_0
    values[4] *= 1e-5  # a subnormal scale
    values[5] *= 1e4
    tensors = {"values": values.reshape(3, -1)}
    for name, halves in HALVES.items():
        kind = gguf.GGMLQuantizationType[name]
        length, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (ROWS * WIDTH // length, size), np.uint8)
        for at in halves:
            scales = random.standard_normal((len(blocks), 1)) / 1000
            blocks[:, at : at + 2] = scales.astype(np.float16).view(np.uint8)
        blocks = blocks.reshape(ROWS, -1)
        tensors[f"{name}.blocks"] = blocks
        tensors[f"{name}.decoded"] = gguf.dequantize(blocks, kind)
        if name in ("Q8_0", "Q4_0"):
            tensors[f"{name}.encoded"] = gguf.quantize(tensors["values"], kind)
    save_file(tensors, OUTPUT / "blocks.safetensors")


if __name__ == "__main__":
    main()
