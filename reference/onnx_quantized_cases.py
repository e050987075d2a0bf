"""Write the cases of the quantised ONNX operators, and of the patterns that loading rewrites.

It needs the packages of requirements-current.txt.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from onnx_fixture import TESTDATA, Case, against_runtime, model_of, node, write

rng = np.random.default_rng(0)
I8, U8, F32 = np.int8, np.uint8, np.float32


def levels(dtype: Any, *shape: int) -> Any:
    # Weights of 7 bits keep ONNX Runtime exact on processors whose byte products saturate.
    low, high = (-64, 64) if dtype == I8 else (0, 256)
    return np.asarray(rng.integers(low, high, shape), dtype)


def floats(*shape: int) -> Any:
    return np.asarray(rng.integers(-200, 300, shape) / 97, F32)


def scales(*shape: int) -> Any:
    return np.asarray(rng.uniform(0.005, 0.02, shape), F32)


def check(
    name: str,
    nodes: list[Any],
    given: dict[str, Any],
    atol: float = 1e-4,
    **constants: Any,
) -> Case:
    return against_runtime(
        name, model_of(nodes, given, "y", **constants), given, atol=atol
    )


def becomes(op: str | None, case: Case) -> Case:
    """Say which of the rewritten operators loading must leave, if any."""
    ops = "IntegerMatMul", "MixedMatMul", "BlockMatMul", "GatherLevels"
    return case | {"counts": {"ebb." + name: int(name == op) for name in ops}}


def near(
    name: str,
    op: str,
    given: dict[str, Any],
    constants: dict[str, Any],
    **attributes: Any,
) -> Case:
    """Allow a level of difference, since the order of the float operations decides a tie."""
    nodes = [
        node(op, " ".join([*given, *constants]), "q", **attributes),
        node("Cast", "q", "y", to=TensorProto.FLOAT),
    ]
    return check(name, nodes, given, atol=1, **constants)


def grid(name: str, dtype: Any, scale: float = 0.02) -> dict[str, Any]:
    return {name + "s": F32(scale), name + "z": dtype(100 if dtype == U8 else -9)}


def products() -> Iterator[Case]:
    for a, b in (U8, I8), (U8, U8), (I8, I8):
        kinds = f"{a.__name__} by {b.__name__}"
        x, w, wz = {"x": levels(a, 2, 3, 37)}, levels(b, 37, 19), levels(b, 19)
        integer = [node("MatMulInteger", "x w xz wz", "y")]
        yield check(f"integers, {kinds}", integer, x, w=w, xz=levels(a), wz=wz)
        yield check(
            f"batched, {kinds}",
            integer,
            x | {"w": levels(b, 2, 37, 3)},
            xz=levels(a),
            wz=levels(b),
        )
        weights = {"w": w, "ws": scales(19), "wz": wz}
        yield check(
            f"QLinearMatMul, {kinds}",
            [node("QLinearMatMul", "x xs xz w ws wz ys yz", "y")],
            x,
            **grid("x", a),
            **weights,
            **grid("y", a, 0.2),
        )
        to_float = [
            node("com.microsoft.MatMulIntegerToFloat", "x w xs ws xz wz b", "y")
        ]
        yield check(
            f"to float, {kinds}", to_float, x, **grid("x", a), **weights, b=floats(19)
        )
        for last in "", " ys yz":
            gemm = [
                node(
                    "com.microsoft.QGemm",
                    "x xs xz w ws wz c" + last,
                    "y",
                    transA=1,
                    transB=1,
                    alpha=0.5,
                )
            ]
            more = {
                "w": w.T.copy(),
                "c": rng.integers(-999, 999, 19).astype(np.int32),
            } | (grid("y", a, 0.2) if last else {})
            yield check(
                f"QGemm{last}, {kinds}",
                gemm,
                {"x": levels(a, 37, 3)},
                **grid("x", a),
                **weights | more,
            )
    yield check(
        "a vector",
        [node("MatMulInteger", "x w", "y")],
        {"x": levels(U8, 300)},
        w=levels(I8, 300),
    )
    for b, each in (I8, [19]), (U8, []):
        weights = {
            "w": levels(b, 37, 19),
            "ws": scales(*each),
            "wz": levels(b, *each),
            "b": floats(19),
        }
        dynamic = [node("com.microsoft.DynamicQuantizeMatMul", "x w ws wz b", "y")]
        yield check(
            f"dynamic, {b.__name__}", dynamic, {"x": floats(2, 3, 37)}, **weights
        )
        pattern = [
            node("DynamicQuantizeLinear", "x", "q s z"),
            node("Mul", "s ws", "both"),
            node("MatMulInteger", "q w z wz", "sums"),
            node("Cast", "sums", "wide", to=TensorProto.FLOAT),
            node("Mul", "wide both", "scaled"),
            node("Add", "b scaled", "y"),
        ]
        runs = [
            {"x": x}
            for x in (floats(2, 3, 37), 0 * floats(1, 1, 37), -abs(floats(1, 2, 37)))
        ]
        fused = against_runtime(
            f"the dynamic pattern, {b.__name__}",
            model_of(pattern, runs[0], "y", **weights),
            *runs,
            atol=1e-4,
        )
        yield fused | {
            "counts": {"ebb.IntegerMatMul": 1} | {step.op_type: 0 for step in pattern}
        }
    yield check(
        "dynamic, batched",
        dynamic,
        {"x": floats(2, 3, 37)},
        **weights | {"w": levels(U8, 2, 37, 19)},
    )


def convolutions() -> Iterator[Case]:
    for name, image, filters, attributes in (
        (
            "padded",
            (2, 3, 7, 6),
            (5, 3, 3, 2),
            {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]},
        ),
        ("pointwise", (1, 9, 4, 5), (7, 9, 1, 1), {}),
        (
            "of one axis",
            (1, 2, 11),
            (3, 2, 4),
            {"auto_pad": "SAME_LOWER", "strides": [2]},
        ),
        ("grouped", (1, 4, 5, 5), (4, 1, 3, 3), {"group": 4, "pads": [1] * 4}),
    ):
        x, n = {"x": levels(U8, *image)}, filters[0]
        yield check(
            f"ConvInteger, {name}",
            [node("ConvInteger", "x w xz wz", "y", **attributes)],
            x,
            w=levels(U8, *filters),
            xz=U8(7),
            wz=U8(130),
        )
        weights = {"w": levels(I8, *filters), "ws": scales(n), "wz": np.zeros(n, I8)}
        bias = rng.integers(-999, 999, n).astype(np.int32)
        conv = [node("QLinearConv", "x xs xz w ws wz ys yz b", "y", **attributes)]
        yield check(
            f"QLinearConv, {name}",
            conv,
            x,
            **grid("x", U8),
            **weights,
            **grid("y", U8, 0.1),
            b=bias,
        )
        pattern = [
            *round_trip("x"),
            node("DequantizeLinear", "w ws wz", "wd", axis=0),
            node("Conv", "xd wd b", "y", **attributes),
        ]
        case = check(
            f"a Conv between pairs, {name}",
            pattern,
            {"x": floats(*image)},
            **grid("x", I8),
            **weights,
            b=floats(n),
        )
        yield becomes(None if "group" in attributes else "IntegerMatMul", case)


def round_trip(x: str) -> list[Any]:
    return [
        node("QuantizeLinear", f"{x} {x}s {x}z", x + "q"),
        node("DequantizeLinear", f"{x}q {x}s {x}z", x + "d"),
    ]


def pairs() -> Iterator[Case]:
    x = {"x": floats(4, 19)}
    for dtype, zero in (I8, np.zeros(19, I8)), (U8, levels(U8, 19)):
        weights = {"w": levels(dtype, 19, 19), "ws": scales(19), "wz": zero}
        for axis in 0, 1:
            name, expand = (
                f"{dtype.__name__} along axis {axis}",
                node("DequantizeLinear", "w ws wz", "wd", axis=axis),
            )
            for left, before, more in (
                ("x", [], {}),
                ("xd", round_trip("x"), grid("x", dtype)),
            ):
                fast = (
                    "IntegerMatMul"
                    if before
                    else "MixedMatMul"
                    if dtype == I8
                    else None
                )
                case = check(
                    f"MatMul of {left}, {name}",
                    [*before, expand, node("MatMul", left + " wd", "y")],
                    x,
                    **weights,
                    **more,
                )
                yield becomes(fast if axis == 1 else None, case)
                gemm = node("Gemm", left + " wd b", "y", transB=1)
                case = check(
                    f"Gemm of {left}, {name}",
                    [*before, expand, gemm],
                    x,
                    **weights,
                    **more,
                    b=floats(1, 19),
                )
                yield becomes(fast if axis == 0 else None, case)
            rows = {"x": np.array([[3, -1, 0]])}
            yield becomes(
                "GatherLevels",
                check(
                    f"a table, {name}",
                    [expand, node("Gather", "wd x", "y")],
                    rows,
                    **weights,
                ),
            )
    other = [
        node("QuantizeLinear", "x xs xz", "q"),
        node("DequantizeLinear", "q ys yz", "y"),
    ]
    yield check(
        "a pair with two grids", other, x, **grid("x", U8), **grid("y", U8, 0.3)
    )


def elementwise() -> Iterator[Case]:
    ms = "com.microsoft.QLinear"
    for t in U8, I8:
        name, x = t.__name__, {"x": levels(t, 2, 3, 4, 5)}
        unary = grid("x", t) | grid("y", t, 0.015)
        for op in "Add", "Mul":
            yield near(
                f"{op}, {name}",
                ms + op,
                x,
                grid("x", t)
                | {"b": levels(t, 4, 1)}
                | grid("b", t, 0.01)
                | grid("y", t),
            )
        yield near(f"Sigmoid, {name}", ms + "Sigmoid", x, unary)
        yield near(f"LeakyRelu, {name}", ms + "LeakyRelu", x, unary, alpha=0.2)
        for opset in 12, 13:
            yield near(
                f"Softmax {opset}, {name}",
                ms + "Softmax",
                x,
                grid("x", t) | grid("y", t, 1 / 256),
                axis=2,
                opset=opset,
            )
        for last in 0, 1:
            yield near(
                f"GlobalAveragePool {last}, {name}",
                ms + "GlobalAveragePool",
                x,
                unary,
                channels_last=last,
            )
            window = {
                "kernel_shape": [2, 3],
                "pads": [1, 0, 0, 1],
                "count_include_pad": last,
            }
            yield near(
                f"AveragePool {last}, {name}",
                ms + "AveragePool",
                x,
                unary,
                channels_last=last,
                **window,
            )
        b = {"b": levels(t, 2, 3, 4, 5)} | grid("b", t, 0.01)
        for op, inputs, attributes in (
            ("Concat", "ys yz x xs xz b bs bz", {"axis": -2}),
            ("Where", "c x xs xz b bs bz ys yz", {}),
        ):
            nodes = [
                node(ms + op, inputs, "q", **attributes),
                node("Cast", "q", "y", to=TensorProto.FLOAT),
            ]
            yield check(
                f"{op}, {name}",
                nodes,
                x,
                atol=1,
                **unary,
                **b,
                c=floats(2, 3, 4, 5) > 0,
            )


def blocks() -> Iterator[Case]:
    for bits, k, size, zeros, level in (
        (4, 64, 32, "", 0),
        (4, 41, 16, "packed", 0),
        (4, 48, 16, "float", 0),
        (2, 64, 32, "", 0),
        (8, 64, 32, "packed", 0),
        (4, 192, 64, "packed", 4),
        (4, 64, 32, "", 4),
        (8, 64, 32, "", 4),
    ):
        n, count = 5, -(-k // size)
        given = {
            "w": levels(U8, n, count, size * bits // 8),
            "ws": scales(n, count) / 2**bits,
            "b": floats(n),
        }
        if zeros:
            given["z"] = (
                levels(U8, n, -(-count * bits // 8))
                if zeros == "packed"
                else abs(floats(n, count))
            )
        inputs, x = f"x w ws {'z' if zeros else '_'} _ b", {"x": floats(2, 3, k)}
        product = node(
            "com.microsoft.MatMulNBits",
            inputs,
            "y",
            K=k,
            N=n,
            bits=bits,
            block_size=size,
            accuracy_level=level,
        )
        name = f"MatMulNBits of {bits} bits, {k} in {size}, level {level} {zeros}"
        yield becomes(
            "BlockMatMul" if level else None,
            check(name, [product], x, atol=2e-3 if level else 1e-5, **given),
        )
    for level in 0, 4:
        # These are expanded in two parts. Their values repeat, so that the file stays small.
        n, k = 130, 4096
        given = {
            "w": np.resize(levels(U8, 21), (n, k // 32, 16)),
            "ws": np.resize(scales(9) / 16, (n, k // 32)),
        }
        product = node(
            "com.microsoft.MatMulNBits",
            "x w ws",
            "y",
            K=k,
            N=n,
            block_size=32,
            accuracy_level=level,
        )
        yield check(
            f"many rows, level {level}",
            [product],
            {"x": np.resize(floats(33), (1, k))},
            atol=0.03 if level else 1e-4,
            **given,
        )
    ids, gather = (
        {"x": np.array([[2, -1], [0, 9]])},
        "com.microsoft.GatherBlockQuantized",
    )
    for bits in 2, 4, 8:
        table = {"w": levels(U8, 3, 48 * bits // 8), "ws": scales(3, 3)}
        for z in {}, {"z": levels(U8, 3, -(-3 * bits // 8))}:
            nodes = [
                node(gather, " ".join(["w x ws", *z]), "y", bits=bits, block_size=16)
            ]
            yield check(
                f"a table of {bits} bits, with {len(z)} zero points",
                nodes,
                ids,
                **table,
                **z,
            )
    for along in 0, 1:
        model = model_of(
            [node(gather, "w x ws z", "y", block_size=16, gather_axis=along)],
            ids,
            "y",
            ws=scales(3, 3),
        )
        for name, shape in ("w", (3, 40)), ("z", (3, 3)):
            model.graph.initializer.append(
                helper.make_tensor(
                    name, TensorProto.INT4, shape, rng.integers(-8, 8, shape).flatten()
                )
            )
        yield against_runtime(f"a table of int4, along axis {along}", model, ids)


def expanded() -> Iterator[Case]:
    for kind in 0, 1:
        for k, n in (32, 20), (7, 5):
            sizes = {"K": k, "N": n, "block_size": 16}
            yield check(
                f"bitsandbytes {kind}, {k} by {n}",
                [
                    node(
                        "com.microsoft.MatMulBnb4",
                        "x w ws",
                        "y",
                        quant_type=kind,
                        **sizes,
                    )
                ],
                {"x": floats(2, 3, k)},
                w=levels(U8, (k * n + 1) // 2),
                ws=100 * scales((k * n + 15) // 16),
            )
    for dtype, per in (U8, [2]), (I8, [2, 12]):
        lstm = "com.microsoft.DynamicQuantizeLSTM"
        zero = levels(dtype, *per) // 8 + 112 if dtype == U8 else np.zeros(per, I8)
        yield check(
            f"an LSTM with scales of {per}",
            [
                node(
                    lstm,
                    "x w r b _ _ _ _ ws z rs z",
                    "y",
                    hidden_size=3,
                    direction="bidirectional",
                )
            ],
            {"x": floats(4, 2, 5)},
            atol=0.02,  # since ONNX Runtime rounds the input and the state
            w=levels(dtype, 2, 5, 12),
            r=levels(dtype, 2, 3, 12),
            b=floats(2, 24) / 4,
            ws=scales(*per) / 2,
            rs=scales(*per) / 2,
            z=zero,
        )


def residual_blocks() -> Iterator[Case]:
    """The channels stay last from one convolution to the next, but not past a constant with axes."""
    for name, shift in ("one value", ()), ("a row", (5,)):
        for dtype, image in (U8, (2, 4, 5, 5)), (I8, (1, 4, 3, 6, 5)):
            axes = len(image) - 2
            nodes = [
                *round_trip("x"),
                node("DequantizeLinear", "v vs vz", "vd", axis=0),
                node("DequantizeLinear", "w ws wz", "wd"),
                node("Conv", "xd vd b", "h", pads=[1] * 2 * axes),
                node("Relu", "h", "r"),
                *round_trip("r"),
                node("Conv", "rd wd", "c"),
                *round_trip("c"),
                node("Add", "cd rd", "sum"),
                node("Add", "sum shift", "y"),
            ]
            case = check(
                f"a residual block of {axes} axes, plus {name}",
                nodes,
                {"x": floats(*image)},
                **grid("x", dtype),
                **grid("r", dtype, 0.1),
                **grid("c", dtype, 0.2),
                v=levels(I8, 6, 4, *[3] * axes),
                vs=scales(6),
                vz=np.zeros(6, I8),
                w=levels(I8, 6, 6, *[1] * axes),
                ws=scales(),
                wz=I8(3),
                b=floats(6),
                shift=floats(*shift),
            )
            yield case | {"counts": {"ebb.IntegerMatMul": 2, "ebb.ChannelsFirst": 2}}


if __name__ == "__main__":
    write(
        TESTDATA / "quantized.jsonl.gz",
        [
            *products(),
            *convolutions(),
            *pairs(),
            *elementwise(),
            *blocks(),
            *expanded(),
            *residual_blocks(),
        ],
    )
