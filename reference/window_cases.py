"""Write windows.jsonl: PyTorch's convolutions and poolings, and gradients.

Operands are small whole numbers from a formula that the Go test repeats. So every
sum is exact in any order, ties are common, and a checksum can stand for a result
that is large enough to cross each block boundary in the kernels.
"""

import json
import random
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

Case = dict[str, Any]
OUTPUT = Path(__file__).parent.parent / "internal/test/core/testdata/windows.jsonl"


def operand(shape: list[int], seed: int, special: bool = False) -> torch.Tensor:
    """Return numbers in [-3, 3], with some NaN and many -Inf if special."""
    i = np.arange(np.prod(shape), dtype=np.uint32) + np.uint32(seed << 24)
    h = i * np.uint32(2654435761)
    h = (h ^ (h >> 15)) * np.uint32(2246822519) >> 16
    values = (h % 7).astype(np.float64) - 3
    if special:
        values[h % 3 == 0] = -np.inf
        values[h % 11 == 0] = np.nan
    return torch.tensor(values.reshape(shape), requires_grad=True)


def checksum(t: torch.Tensor) -> int:
    """Return the CRC-32 of t as float32, with one zero and one NaN."""
    values = t.detach().numpy().astype("<f4") + np.float32(0)
    values[np.isnan(values)] = 12345.5
    return zlib.crc32(values.tobytes())


def solve(case: Case) -> Case:
    """Add the result's shape, and checksums of it and of each gradient."""
    ins = [operand(case["x"], 1, case.get("special", False))]
    scale = 1
    if case["op"] == "conv":
        ins.append(operand(case["weight"], 2))
        bias = operand(case["weight"][:1], 3) if case["bias"] else None
        options = (case[k] for k in ("stride", "padding", "dilation", "groups"))
        y = F.conv2d(ins[0], ins[1], bias, *options)
        ins += [] if bias is None else [bias]
    elif case["op"] == "max":
        y = F.max_pool2d(ins[0], case["size"], case["stride"], case["padding"])
    else:
        y = F.avg_pool2d(ins[0], case["size"], case["stride"], case["padding"])
        scale = case["size"][0] * case["size"][1]
    grads = torch.autograd.grad(y, ins, operand(list(y.shape), 4) * scale)
    return case | {"shape": list(y.shape), "sums": [checksum(t) for t in (y, *grads)]}


def conv(x: list[int], filters: int, size: list[int], **options: Any) -> Case:
    """Describe a convolution."""
    weight = [filters, x[1] // options.get("groups", 1), *size]
    usual = {"stride": [1, 1], "padding": [0, 0], "dilation": [1, 1], "groups": 1}
    return {"op": "conv", "x": x, "weight": weight, "bias": True} | usual | options


def pools(x: list[int], size: list[int], **options: Any) -> list[Case]:
    """Describe both poolings, with and without values that are not finite."""
    usual = {"x": x, "size": size, "stride": size, "padding": [0, 0]}
    return [
        {"op": op, "special": special} | usual | options
        for op in ("max", "avg")
        for special in (False, True)
    ]


def chosen() -> list[Case]:
    """Return the layers of real nets, and shapes at the kernels' limits."""
    one, two = [1, 1], [2, 2]
    return [
        conv([0, 3, 5, 5], 4, [3, 3]),
        conv([1, 1, 1, 1], 1, one),
        conv([1, 2, 1, 1], 3, [3, 3], padding=[4, 4]),
        conv([2, 3, 6, 7], 4, [3, 3], special=True, padding=one),
        conv([2, 3, 6, 7], 4, [6, 7]),
        conv([70, 1, 8, 8], 16, [3, 3], padding=one),
        conv([5, 1, 28, 28], 8, [5, 5]),
        conv([2, 3, 70, 70], 64, [7, 7], stride=two, padding=[3, 3]),
        conv([2, 70, 20, 20], 50, [3, 3], padding=one, bias=False),
        conv([1, 130, 14, 14], 55, [3, 3], padding=one),
        conv([1, 130, 14, 14], 55, [3, 3], padding=one, stride=two),
        conv([7, 20, 7, 7], 530, one),
        conv([1, 700, 7, 7], 300, one),
        conv([3, 600, 14, 14], 20, one),
        conv([2, 40, 16, 16], 64, one),
        conv([2, 40, 33, 36], 13, one, stride=two),
        conv([3, 24, 30, 30], 24, [3, 3], padding=one, groups=24),
        conv([3, 6, 9, 9], 12, [3, 3], stride=two, groups=6),
        conv([2, 32, 12, 12], 128, [3, 3], padding=two, dilation=two, groups=2),
        conv([1, 2, 1, 3000], 3, [1, 700], stride=[1, 3]),
        conv([2, 5, 300, 1], 7, [3, 1], padding=[1, 0]),
        conv([2, 3, 32, 32], 9, [8, 8], stride=[8, 8]),
        *pools([0, 3, 4, 4], two),
        *pools([70, 5, 8, 8], two),
        *pools([2, 3, 112, 112], [3, 3], stride=two, padding=one),
        *pools([2, 2100, 3, 3], [3, 3]),
        *pools([2, 3, 5, 5], one),
        *pools([2, 3, 9, 40], two, stride=one, padding=one),
    ]


def drawn(count: int) -> list[Case]:
    """Return small cases with every option drawn at random."""
    draw = random.Random(1).randint
    cases = []
    for i in range(count):
        size, stride, dilation = ([draw(1, n), draw(1, n)] for n in (4, 3, 2))
        groups = draw(1, 3)
        x = [draw(1, 3), groups * draw(1, 6), draw(7, 12), draw(7, 40)]
        options = {"stride": stride, "dilation": dilation, "groups": groups}
        padding = [draw(0, 3), draw(0, 3)]
        filters = groups * draw(1, 8)
        cases.append(conv(x, filters, size, padding=padding, bias=i % 2 > 0, **options))
        padding = [draw(0, n // 2) for n in size]
        cases.append(pools(x, size, stride=stride, padding=padding)[i % 4])
    return cases


if __name__ == "__main__":
    OUTPUT.parent.mkdir(exist_ok=True)
    lines = (json.dumps(solve(c), separators=(",", ":")) for c in chosen() + drawn(32))
    OUTPUT.write_text("\n".join(lines) + "\n")
