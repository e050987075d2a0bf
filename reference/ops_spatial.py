"""PyTorch's convolution, pooling and resizing, with the arguments of ebb's operations.

ops_cases.py imports this. Where PyTorch lacks an option, such as uneven padding, the
input is padded or the result is cropped.
"""

import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Ints = list[int]


def each(t: Tensor, values: Ints, default: int) -> Ints:
    """Give an option a value for each axis after the channels."""
    return values if len(values) > 1 else (values or [default]) * (t.dim() - 2)


def padded(t: Tensor, before: Ints, after: Ints, value: float = 0) -> Tensor:
    pairs = list(zip(before, after, strict=True))[::-1]
    return F.pad(t, [n for pair in pairs for n in pair], value=value)


def conv(
    t: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    before: Ints,
    after: Ints,
    dilation: Ints,
    groups: int,
    same: bool,
) -> Tensor:
    stride, dilation = each(t, stride, 1), each(t, dilation, 1)
    before, after = each(t, before, 0), each(t, after or before, 0)
    if same:
        axes = zip(t.shape[2:], weight.shape[2:], stride, dilation, strict=True)
        totals = [
            max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0)
            for n, k, s, d in axes
        ]
        before, after = [n // 2 for n in totals], [n - n // 2 for n in totals]
    run = [F.conv1d, F.conv2d, F.conv3d][t.dim() - 3]
    return run(padded(t, before, after), weight, bias, stride, 0, dilation, groups or 1)


def conv_transpose(
    t: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    before: Ints,
    after: Ints,
    extra: Ints,
    dilation: Ints,
    groups: int,
) -> Tensor:
    run = [F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d][t.dim() - 3]
    stride, dilation = each(t, stride, 1), each(t, dilation, 1)
    whole = run(t, weight, bias, stride, 0, each(t, extra, 0), groups or 1, dilation)
    before, after = each(t, before, 0), each(t, after or before, 0)
    return padded(whole, [-n for n in before], [-n for n in after])


def max_pool(
    t: Tensor,
    size: Ints,
    stride: Ints,
    before: Ints,
    after: Ints,
    dilation: Ints,
    ceil: bool,
    _: bool,
) -> Tensor:
    run = [F.max_pool1d, F.max_pool2d, F.max_pool3d][t.dim() - 3]
    if after:
        t, before = padded(t, each(t, before, 0), each(t, after, 0), -math.inf), []
    window = each(t, size, 1), each(t, stride or size, 1), each(t, before, 0)
    result: Tensor = run(t, *window, each(t, dilation, 1), ceil)
    return result


def avg_pool(
    t: Tensor,
    size: Ints,
    stride: Ints,
    before: Ints,
    after: Ints,
    dilation: Ints,
    ceil: bool,
    exclude: bool,
) -> Tensor:
    shape = max_pool(t, size, stride, before, after, dilation, ceil, exclude).shape
    size, stride = each(t, size, 1), each(t, stride or size, 1)
    before, dtype = each(t, before, 0), t.dtype
    t = t.to(torch.promote_types(dtype, torch.float32))
    if not after and not dilation:
        run = [F.avg_pool1d, F.avg_pool2d, F.avg_pool3d][t.dim() - 3]
        return run(t, size, stride, before, ceil, not exclude).to(dtype)

    def sums(u: Tensor, value: float) -> Tensor:
        u = padded(u, before, each(t, after or before, 0), value)
        u = padded(u, each(t, [], 0), stride)
        total = torch.zeros(shape, dtype=t.dtype)
        for taps in itertools.product(*map(range, size)):
            axes = zip(taps, each(t, dilation, 1), stride, shape[2:], strict=True)
            total += u[(..., *(slice(k * d, k * d + n * s, s) for k, d, s, n in axes))]
        return total

    return (sums(t, 0) / sums(torch.ones_like(t), not exclude)).to(dtype)


def group_norm(
    t: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    """PyTorch has no gradient for a bias without a weight."""
    if weight is None:
        weight = torch.ones(t.shape[1], dtype=t.dtype)
    return F.group_norm(t, groups, weight, bias, epsilon)


def pad_with(t: Tensor, axis: int, before: int, after: int, mode: int) -> Tensor:
    places, widths = np.arange(t.shape[axis]), (before, after)
    if mode == 0:
        places = np.pad(places, widths, "reflect")
    else:
        places = np.pad(places, widths, "edge" if mode == 1 else "wrap")
    return t.index_select(axis, torch.from_numpy(places))


def interpolate(
    t: Tensor, size: Ints, scale: list[float], mode: int, corners: bool, antialias: bool
) -> Tensor:
    linear = ["linear", "bilinear", "trilinear"][t.dim() - 3]
    result: Tensor = F.interpolate(
        t if t.dtype == torch.float64 else t.float(),
        size or None,
        scale[0] if len(scale) == 1 else scale or None,
        ["nearest", "nearest-exact", linear, "bicubic"][mode - 1],
        corners if mode > 2 else None,
        antialias=antialias,
    )
    return result.to(t.dtype)


def adaptive_avg_pool(t: Tensor, *size: int) -> Tensor:
    result: Tensor = getattr(F, f"adaptive_avg_pool{len(size)}d")(t, size)
    return result


def grid_sample(
    t: Tensor, grid: Tensor, mode: int, padding: int, corners: bool, pixels: bool
) -> Tensor:
    wide = torch.promote_types(t.dtype, torch.float32)
    if pixels:
        grid = (2 * grid.to(wide) + 1) / torch.tensor(t.shape[:1:-1]) - 1
    name = ["nearest", "nearest", "bilinear", "bicubic"][mode - 1]
    outside = ["zeros", "border", "reflection"][padding]
    return F.grid_sample(t.to(wide), grid.to(wide), name, outside, corners).to(t.dtype)
