"""Write onnx/testdata/spatial.jsonl.gz: convolution, pooling, resizing and padding in ONNX Runtime.

The attributes are drawn at random, to reach what ONNX's own cases leave out. It needs the
packages of requirements-current.txt.
"""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx_fixture import TESTDATA, Case, against_runtime, model_of, node, write

draw = random.Random(0)
rng = np.random.default_rng(0)
SAME = ["SAME_UPPER", "SAME_LOWER"]


def floats(*shape: int) -> Any:
    """Eighths compress well, and have ties."""
    return (rng.integers(-16, 17, shape) / 8).astype(np.float32)


def ints(count: int, low: int, high: int) -> list[int]:
    return [draw.randint(low, high) for _ in range(count)]


def one(
    op: str, opset: int, inputs: list[Any], outputs: str = "y", /, **attributes: Any
) -> Case:
    """None is an input that is left out."""
    names = ["_" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {k: np.asarray(x) for k, x in zip(names, inputs, strict=True) if k != "_"}
    nodes = [node(op, " ".join(names), outputs, **attributes)]
    name = f"{op}_{opset}_{draw.randrange(10**6)}"
    constants = {k: given.pop(k) for k in list(given)[1:] if op == "Resize"}
    model = model_of(nodes, given, outputs, opset, **constants)
    return against_runtime(name, model, given)


def padding(size: list[int], automatic: bool) -> dict[str, Any]:
    if automatic:
        return {"auto_pad": draw.choice([*SAME, "VALID"])}
    return {"pads": [draw.randrange(k) for k in size * 2]}


def convolutions() -> Iterator[Case]:
    for i in range(18):
        n, groups, automatic = 1 + i % 3, draw.randint(1, 2), i % 2 == 0
        size, strides = ints(n, 2, 3), ints(n, 1, 2)
        options = padding(size, automatic) | {"strides": strides, "group": groups}
        options["dilations"] = ints(n, 1, 1 if automatic else 2)
        x, bias = floats(1, 2 * groups, *ints(n, 5, 6)), floats(groups)
        yield one("Conv", 11, [x, floats(groups, 2, *size), bias], **options)
        x = floats(1, groups, *ints(n, 2, 3))
        options["output_padding"] = [draw.randrange(s) for s in strides]
        if not automatic:
            options["pads"] = ints(2 * n, 0, 1)
        yield one("ConvTranspose", 11, [x, floats(groups, 1, *size), bias], **options)
    x, weight = floats(2, 2, 3, 4), floats(2, 1, 3, 3)
    yield one("ConvTranspose", 11, [x, weight], strides=[2, 2], output_shape=[6, 6])
    yield one("Conv", 7, [floats(0, 1, 4, 4), weight])
    window: dict[str, Any] = {
        "strides": [2, 1],
        "dilations": [1, 2],
        "pads": [1, 0, 0, 2],
    }
    yield one("Col2Im", 18, [floats(2, 8, 10), [4, 5], [2, 2]], **window)
    deformed = [floats(2, 4, 4, 5), floats(2, 2, 2, 2), floats(2, 16, 2, 5), floats(2)]
    masked = [*deformed, floats(2, 8, 2, 5)]
    yield one("DeformConv", 19, masked, group=2, offset_group=2, **window)


def poolings() -> Iterator[Case]:
    for i in range(24):
        n, automatic = 1 + i % 3, i % 4 == 0
        size = ints(n, 2, 3)
        options = padding(size, automatic) | {"kernel_shape": size}
        options["strides"] = [draw.randint(1, k) for k in size]
        options["ceil_mode"] = draw.randint(0, 1)
        options["dilations"] = ints(n, 1, 1 if automatic else 2)
        x = floats(2 if n < 3 else 1, 2 if n < 2 else 1, *ints(n, 5, 6))
        yield one("MaxPool", 22, [x], "y i", storage_order=i % 2, **options)
        refused = options["ceil_mode"] and max(options["dilations"]) > 1
        counts = 0 if refused else i // 3 % 2
        yield one("AveragePool", 22, [x], count_include_pad=counts, **options)
        if n < 3:
            yield one("LpPool", 22, [x], p=1 + i % 4, **options)
    x = floats(2, 4, 3, 2)
    yield one(
        "MaxPool", 12, [(x * 8).astype(np.int8)], kernel_shape=[2, 2], pads=[1] * 4
    )
    yield one("AveragePool", 7, [x], kernel_shape=[2, 2], pads=[1, 0, 0, 1])
    for op in "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool":
        yield one(op, 7, [floats(2, 2, 5)])
        yield one(op, 21, [floats(1, 2, 2, 3, 2)])
    yield one("LRN", 13, [x], size=3, alpha=0.5, beta=0.6, bias=2.0)
    yield one("InstanceNormalization", 7, [floats(2, 3, 5), floats(3), floats(3)])
    yield one("GroupNormalization", 21, [x, floats(4), floats(4)], num_groups=2)


def resizings() -> Iterator[Case]:
    modes = ["nearest", "nearest", "linear", "cubic"]
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    coordinates = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"]
    coordinates += ["align_corners", "asymmetric"]
    for i in range(60):
        x, mode = floats(1, 1, *ints(2, 3, 7)), modes[i % 4]
        options: dict[str, Any] = {"coordinate_transformation_mode": coordinates[i % 5]}
        if mode == "nearest":
            options["nearest_mode"] = draw.choice(roundings)
        elif mode == "cubic":
            options |= {"cubic_coeff_a": -0.5, "exclude_outside": draw.randint(0, 1)}
        scales = np.float32([1, 1, *draw.sample([0.5, 0.7, 1, 1.5, 5 / 3, 2], 2)])
        target = [scales] if i % 3 else [None, [1, 1, *ints(2, 1, 9)]]
        yield one("Resize", 19, [x, None, *target], mode=mode, **options)
    x, empty = floats(1, 2, 4, 5), np.float32([])
    up, mixed = np.float32([1, 1, 1.5, 2]), np.float32([1, 1, 0.6, 1.7])
    for mode in "nearest", "linear":
        yield one("Upsample", 7, [x], mode=mode, scales=up.tolist())
        yield one("Upsample", 9, [x, up], mode=mode)
        yield one("Resize", 10, [x, mixed], mode=mode)
        yield one("Resize", 11, [x, empty, empty, [1, 2, 3, 8]], mode=mode)
    options = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    yield one("Resize", 11, [x, empty, mixed], **options)
    yield one("Resize", 13, [(x * 8).astype(np.int32), None, up])
    yield one("Resize", 13, [x, None, np.float32([1, 1, 1, 1])])
    yield one("GridSample", 16, [x, floats(1, 2, 3, 2)], mode="bicubic")


def paddings() -> Iterator[Case]:
    x = floats(2, 3, 4)
    for mode in "constant", "reflect", "edge":
        yield one("Pad", 7, [x], mode=mode, pads=[0, 1, 2, 1, 0, -1], value=1.5)
    yield one("Pad", 19, [x, [1, 5, 0, 2], None, [-1, 0]], mode="wrap")
    yield one("Pad", 13, [np.int64([1, 2]), [1, 2], np.int64(2**62 + 1)])
    yield one("Pad", 13, [x > 0, [0, -1, 0, 0, 1, 1]])
    yield one("Pad", 11, [floats(0, 2), [1, 0, 1, 1]])
    yield one("DepthToSpace", 7, [floats(2, 8, 1, 3)], blocksize=2)
    yield one("SpaceToDepth", 7, [floats(2, 2, 3, 6)], blocksize=3)


def padded_convolutions() -> Iterator[Case]:
    """Only some of these paddings can move into the convolution."""
    given, weight = {"x": floats(1, 2, 4, 5)}, floats(3, 2, 2, 3)
    uneven = [0, 0, 0, 1, 0, 0, 2, 0]
    variants: list[tuple[list[int], float, str, dict[str, Any]]] = [
        (uneven, 0, "constant", {"strides": [2, 2]}),
        (uneven, 0, "constant", {"pads": [1, 0, 0, 2]}),
        (uneven, 0, "constant", {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        (uneven, 1, "constant", {}),
        (uneven, 0, "edge", {}),
        ([1, 0, 0, 1, 0, 0, 2, 0], 0, "constant", {}),
        ([0, 0, 0, -1, 0, 0, 2, 0], 0, "constant", {}),
    ]
    for i, (pads, value, mode, options) in enumerate(variants):
        conv = node("Conv", "padded w", "y", **options)
        old = node("Pad", "x", "padded", mode=mode, pads=pads, value=float(value))
        model = model_of([old, conv], given, "y", 10, w=weight)
        yield against_runtime(f"padded_conv_10_{i}", model, given)
        new = node("Pad", "x pads value", "padded", mode=mode)
        constants: dict[str, Any] = {"pads": pads, "value": np.float32(value)}
        model = model_of([new, conv], given, "y", w=weight, **constants)
        yield against_runtime(f"padded_conv_21_{i}", model, given)


def regions() -> Iterator[Case]:
    x = floats(2, 2, 6, 7)
    boxes = np.float32(
        [[0, 0, 13, 11], [3.3, 1.2, 8.1, 9.7], [-6, 4, 20, 5], [5, 5, 5, 5]]
    )
    options: dict[str, Any] = {
        "output_height": 2,
        "output_width": 3,
        "spatial_scale": 0.5,
    }
    for opset, mode, ratio in (
        (10, "avg", 0),
        (16, "avg", 0),
        (16, "avg", 2),
        (16, "max", 1),
    ):
        inputs = [x, boxes, [1, 0, 1, 0]]
        yield one("RoiAlign", opset, inputs, mode=mode, sampling_ratio=ratio, **options)
    yield one("RoiAlign", 16, [x, boxes[:0], np.int64([])], **options)
    numbered = np.concatenate([np.float32([[1], [0], [1], [0]]), boxes], 1)
    yield one("MaxRoiPool", 7, [x, numbered], pooled_shape=[2, 3], spatial_scale=0.5)
    many, scores = floats(2, 30, 4), floats(2, 2, 30)
    for centred in 0, 1:
        inputs = [abs(many), scores, [9], np.float32([0.3]), np.float32([-0.5])]
        yield one("NonMaxSuppression", 11, inputs, center_point_box=centred)
    yield one("NonMaxSuppression", 10, [many, scores])


if __name__ == "__main__":
    groups = [convolutions(), poolings(), resizings(), paddings(), regions()]
    groups.append(padded_convolutions())
    write(TESTDATA / "spatial.jsonl.gz", (case for group in groups for case in group))
