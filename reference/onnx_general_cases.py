"""Write a seeded sweep over ONNX's general operators: every type, old opsets, scalars, empty tensors and odd values.

python reference/onnx_general_cases.py [FILE SEED ROUNDS]

It needs the packages of requirements-current.txt. With no arguments it writes the fixture. For a longer sweep, name
another file in onnx/testdata and run TestCases.

The outputs are ONNX Runtime's, or those of ONNX's reference evaluator where the runtime lacks the type or the opset.
Where both give an answer and they differ, the case is left out, unless the table says which to believe.
"""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnx_fixture import TESTDATA, Case, case, model_of, node, write

FLOATS = ["float32", "float32", "float64", "float16"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTS = SIGNED + UNSIGNED
WIDE = ["int32", "int64", "uint32", "uint64"]
ALL = [*FLOATS, *INTS, "bool"]

rng = np.random.default_rng(0)


@dataclass
class Trial:
    inputs: Sequence[Any]  # None for one that is left out
    opset: int = 21
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    believe: str = ""  # "runtime" or "reference"


def pick(*choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def some(**attributes: Any) -> dict[str, Any]:
    """Leave attributes to their defaults at random."""
    return {k: v for k, v in attributes.items() if rng.random() < 0.7}


def shape_of(least: int = 0, most: int = 3, empty: float = 0.05) -> list[int]:
    return [
        0 if rng.random() < empty else pick(1, 2, 3, 3, 4)
        for _ in range(rng.integers(least, most + 1))
    ]


def axis_of(shape: Sequence[int]) -> int:
    return int(rng.integers(-len(shape), len(shape)))


def stretchable(shape: Sequence[int]) -> list[int]:
    return [pick(size, size, 1) for size in shape[rng.integers(len(shape) + 1) :]]


def values(dtype: str, shape: Sequence[int], odd: bool = False) -> Any:
    """Odd values are the ends of an integer type's range, and a float's infinities and NaN."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in FLOATS:
        x, ends = (
            rng.integers(-24, 25, shape) / 8,
            [np.inf, -np.inf, np.nan, 0, 1e-4, -1e-4, 60, -60],
        )
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x, ends = (
            rng.integers(max(low, -9), 10, shape),
            [low + 1, high, high - 1, high // 2 + 2, high // 3],
        )
    return np.where(
        rng.random(shape) < 0.4 * odd,
        rng.choice(np.array(ends, dtype), shape),
        np.asarray(x).astype(dtype),
    )


def ints(*numbers: int) -> Any:
    return np.array(numbers, "int64")


def indices(size: int, shape: Sequence[int]) -> Any:
    return np.asarray(rng.integers(-size, size, shape))


def unary(
    types: Sequence[str], opset: int = 22, **attributes: Any
) -> Callable[[], Trial]:
    return lambda: Trial(
        [values(pick(*types), shape_of(), True)], opset, some(**attributes)
    )


def nary(
    types: Sequence[str], count: int = 2, opset: int = 21, believe: str = ""
) -> Callable[[], Trial]:
    def make() -> Trial:
        dtype, shape = pick(*types), shape_of()
        return Trial(
            [
                values(dtype, pick(shape, stretchable(shape)), True)
                for _ in range(count)
            ],
            opset,
            believe=believe,
        )

    return make


def dividing(**attributes: Sequence[Any]) -> Callable[[], Trial]:
    def make() -> Trial:
        a, b = nary(FLOATS + INTS + INTS)().inputs
        b = b if b.dtype.kind == "f" else np.where(b == 0, np.ones_like(b), b)
        return Trial(
            [a, b],
            pick(21, 28),
            {k: pick(*v) for k, v in attributes.items()},
            believe="reference",
        )

    return make


def power() -> Trial:
    base, shape = pick(*FLOATS, "int32", "int64"), shape_of()
    exponent = np.abs(values(pick(*FLOATS, *SIGNED), stretchable(shape)))
    return Trial(
        [values(base, shape), exponent if base in FLOATS else np.asarray(exponent // 1)]
    )


def shift() -> Trial:
    dtype, shape = pick(*INTS), shape_of(1)
    by = rng.choice([0, 1, 2, 7, 8, 15, 16, 31, 32, 62, 63, 64, 65, -1], shape).astype(
        dtype
    )
    return Trial(
        [values(dtype, shape, True), by], 28, {"direction": pick("LEFT", "RIGHT")}
    )


def clip() -> Trial:
    dtype = pick(*FLOATS, *INTS)
    x = values(dtype, shape_of(), True)
    if dtype == "float32" and pick(True, False):
        return Trial([x], 9, some(min=-1.0, max=0.5), believe="runtime")
    return Trial([x, *(pick(None, values(dtype, [], dtype in INTS)) for _ in range(2))])


def where() -> Trial:
    trial = nary(ALL)()
    return Trial([values("bool", stretchable(trial.inputs[0].shape)), *trial.inputs])


def prelu() -> Trial:
    dtype, shape = pick(*FLOATS, *WIDE), shape_of()
    return Trial([values(dtype, shape, True), values(dtype, stretchable(shape))])


def cast() -> Trial:
    source, target = pick(*ALL), pick(*ALL)
    x = values(source, shape_of(), source not in FLOATS or target not in INTS)
    if source in FLOATS and target in UNSIGNED:
        x = np.asarray(
            np.abs(x) * (2.0**62 if target == "uint64" and source != "float16" else 1),
            source,
        )
    return Trial(
        [x], attributes={"to": helper.np_dtype_to_tensor_dtype(np.dtype(target))}
    )


def cast_text() -> Trial:
    if pick(True, False):
        return Trial(
            [values(pick("float32", "float64", *INTS), [5], True)],
            attributes={"to": 8},
            believe="runtime",
        )
    to, texts = pick(
        (1, ["-INF", "nan", "1e-5", "+3.5", "inf"]),
        (7, ["-9007199254740993", "12"]),
        (13, [str(2**64 - 1)]),
    )
    return Trial([np.array(texts, object)], attributes={"to": to}, believe="runtime")


def cast_small() -> Trial:
    x = (rng.integers(-64, 65, 24) * 2.0 ** rng.integers(-22, 12, 24)).astype(
        pick("float32", "float64")
    )
    to = pick(17, 18, 19, 20, 23, 24, 27, 28)
    if to == 24:
        return Trial(
            [np.abs(x)],
            28,
            {"to": to, "round_mode": pick("up", "down", "nearest")},
            believe="reference",
        )
    return Trial([x], 28, {"to": to, "saturate": pick(0, 1)}, believe="reference")


def bit_cast() -> Trial:
    group = pick(
        ["int8", "uint8"],
        ["int16", "uint16", "float16"],
        ["int32", "uint32", "float32"],
        ["uint64", "float64"],
    )
    return Trial(
        [values(pick(*group), shape_of(), True)],
        26,
        {"to": helper.np_dtype_to_tensor_dtype(np.dtype(pick(*group)))},
    )


def reduction(
    types: Sequence[str], odd: bool = False, input_from: int = 18, empty: float = 0.05
) -> Callable[[], Trial]:
    def make() -> Trial:
        shape, opset = shape_of(empty=empty), pick(11, 13, 20, 20)
        x = values(pick(*types), shape, odd)
        axes = [
            int(a) - pick(0, len(shape))
            for a in rng.permutation(len(shape))[: rng.integers(3)]
        ]
        if opset < input_from:
            return Trial(
                [x], opset, some(keepdims=0, **({"axes": axes} if axes else {}))
            )
        return Trial(
            [x, pick(None, ints(*axes), ints(*axes))],
            opset,
            some(keepdims=0, noop_with_empty_axes=1),
        )

    return make


def along(
    types: Sequence[str], opsets: Sequence[int], believe: str = "", **attributes: Any
) -> Callable[[], Trial]:
    def make() -> Trial:
        shape = shape_of(2, 4)
        x = values(pick(*types), shape, types[0] in INTS)
        return Trial(
            [x], pick(*opsets), some(axis=axis_of(shape), **attributes), believe=believe
        )

    return make


def top_k() -> Trial:
    shape, dtype = shape_of(1), pick(*FLOATS, *INTS)
    x, axis = values(dtype, shape, dtype in INTS), axis_of(shape)
    k = int(rng.integers(shape[axis] + 1))
    old = Trial([x], 9, {"axis": axis, "k": k}, 2)
    return pick(
        old, *[Trial([x, ints(k)], 21, {"axis": axis, "largest": pick(0, 1)}, 2)] * 3
    )


def cumulative() -> Trial:
    shape, dtype = shape_of(1), pick(*FLOATS, *WIDE)
    return Trial(
        [values(dtype, shape, dtype in INTS), np.array(axis_of(shape))],
        26,
        some(exclusive=1, reverse=1),
    )


def matmul() -> Trial:
    dtype, batch, (m, k, n) = pick(*FLOATS, *WIDE), shape_of(0, 2), shape_of(3, 3)
    a, b = (
        pick([k], [*stretchable(batch), m, k]),
        pick([k], [k, n], [*stretchable(batch), k, n]),
    )
    return Trial([values(dtype, a, dtype in INTS), values(dtype, b)])


def gemm() -> Trial:
    dtype, (m, k, n), a, b = pick(*FLOATS), shape_of(3, 3), pick(0, 1), pick(0, 1)
    bias = pick(None, values(dtype, stretchable([m, n])), values(dtype, [n]))
    inputs = [
        values(dtype, [k, m] if a else [m, k]),
        values(dtype, [n, k] if b else [k, n]),
        bias,
    ]
    return Trial(
        inputs,
        pick(11, 29),
        {"transA": a, "transB": b, **some(alpha=0.5, beta=pick(0.0, 2.0))},
    )


def row_norm(operands: int, outputs: int) -> Callable[[], Trial]:
    def make() -> Trial:
        dtype, shape = pick(*FLOATS), shape_of(1, 4, 0)
        axis = axis_of(shape)
        rest = [
            values(dtype, pick(shape[axis:], stretchable(shape)))
            for _ in range(pick(1, operands))
        ]
        return Trial(
            [values(dtype, shape), *rest],
            23,
            {"axis": axis, "epsilon": 0.01},
            pick(1, outputs),
        )

    return make


def batch_norm() -> Trial:
    dtype, shape = pick(*FLOATS), shape_of(2, 4, 0)
    opset, attributes, outputs = pick(
        (7, {"spatial": 0}, 1), (9, {}, 1), (15, {}, 1), (15, {"training_mode": 1}, 3)
    )
    each = shape[1:] if opset == 7 else shape[1:2]
    operands = [values(dtype, each) for _ in range(3)] + [
        np.abs(values(dtype, each)) + np.ones(each, dtype)
    ]
    return Trial(
        [values(dtype, shape), *operands],
        opset,
        {**attributes, "epsilon": 0.1},
        outputs,
        "runtime",
    )


def arange() -> Trial:
    dtype = pick("float32", "float64", "int16", "int32", "int64")
    start = pick(0, -3, 2**60 + 1 if dtype == "int64" else 5)
    step = pick(1, -2, 3, 0.25 if dtype in FLOATS else 1)
    return Trial(
        [np.array(v, dtype) for v in (start, start + pick(0, 7, -7, 70), step)],
        believe="reference",
    )


def one_hot() -> Trial:
    shape = shape_of()
    inputs = [
        values(pick("int64", "int32", "float32"), shape) // 1,
        pick(ints(4), np.array(3)),
        values(pick(*ALL), [2]),
    ]
    return Trial(
        [np.asarray(x) for x in inputs], attributes=some(axis=axis_of([0, *shape]))
    )


def split() -> Trial:
    shape = shape_of(1)
    axis, sizes = axis_of(shape), [pick(0, 1, 2) for _ in range(3)]
    shape[axis] = sum(sizes)
    x = values(pick(*ALL), shape)
    forms = [
        ([x], 11, {"split": sizes}),
        ([x, ints(*sizes)], 13, {}),
        ([x], 13, {}),
        ([x], 18, {"num_outputs": 3}),
    ]
    inputs, opset, attributes = pick(*forms)
    return Trial(inputs, opset, {"axis": axis, **attributes}, 3, "runtime")


def split_to_sequence() -> Trial:
    shape = shape_of(1, 3, 0)
    axis = axis_of(shape)
    sizes, keeps = pick(
        (None, 0),
        (None, 1),
        (np.array(1), 0),
        (np.array(2), 1),
        (ints(1, shape[axis] - 1), 0),
    )
    return Trial(
        [values(pick(*FLOATS, "int64"), shape), sizes],
        21,
        {"axis": axis, "keepdims": keeps},
        believe="runtime",
    )


def tile() -> Trial:
    shape = shape_of()
    return Trial(
        [values(pick(*ALL), shape), ints(*(pick(0, 1, 1, 2, 2, 3) for _ in shape))]
    )


def trilu() -> Trial:
    return Trial(
        [
            values(pick(*ALL), shape_of(2), True),
            pick(None, np.array(pick(-9, -1, 1, 2**40))),
        ],
        21,
        some(upper=0),
    )


def reverse_sequence() -> Trial:
    shape, batch = shape_of(2, 3, 0), pick(0, 1)
    lengths = rng.integers(1, shape[1 - batch] + 1, shape[batch])
    return Trial(
        [values(pick(*ALL), shape), lengths],
        attributes={"batch_axis": batch, "time_axis": 1 - batch},
    )


def slicing() -> Trial:
    shape = shape_of(1)
    axes = [
        int(a) - pick(0, len(shape)) for a in rng.permutation(len(shape))[: pick(1, 2)]
    ]
    starts, ends = (
        [pick(0, 1, 2, -1, -2, 9, -9, 2**63 - 1, -(2**63)) for _ in axes]
        for _ in range(2)
    )
    x, steps = values(pick(*ALL), shape), ints(*(pick(1, 1, 2, -1, -2) for _ in axes))
    if pick(True, False, False):
        return Trial([x], 9, {"starts": starts, "ends": ends, "axes": axes})
    return Trial(
        [x, ints(*starts), ints(*ends), ints(*axes), pick(None, steps, steps)],
        believe="runtime",
    )


def gather() -> Trial:
    shape = shape_of(1, 3, 0)
    axis = axis_of(shape)
    at = indices(shape[axis], shape_of(0, 2)).astype(pick("int32", "int64"))
    return Trial([values(pick(*ALL), shape), at], attributes={"axis": axis})


def gather_elements() -> Trial:
    shape = shape_of(1, 3, 0)
    axis, corner = axis_of(shape), [pick(size, size, 1) for size in shape]
    corner[axis] = pick(0, 1, 3, 5, 5)
    inputs = [
        values(pick(*ALL), shape),
        indices(shape[axis], corner).astype(pick("int32", "int64")),
    ]
    return Trial(inputs, attributes={"axis": axis}, believe="runtime")


def scattering(x: Any, at: Any, shape: Sequence[int], **attributes: Any) -> Trial:
    mode = pick("none", "add", "mul", "max", "min", "mean")
    updates = values(x.dtype.name, shape, x.dtype.kind != "f")
    return Trial(
        [x, at, updates],
        29 if mode == "mean" else 18,
        {**attributes, "reduction": mode},
    )


def scatter_elements() -> Trial:
    trial = gather_elements()
    x, at = trial.inputs
    return scattering(x, at, at.shape, **trial.attributes)


def tuples(sizes: Sequence[int], shape: Sequence[int]) -> Any:
    return np.stack([indices(size, shape) for size in sizes], -1)


def gather_nd() -> Trial:
    shape = shape_of(1, 4, 0)
    batch = int(rng.integers(len(shape)))
    at = tuples(shape[batch : batch + pick(1, 2, 3)], shape[:batch] + shape_of(0, 2))
    return Trial([values(pick(*ALL), shape), at], attributes={"batch_dims": batch})


def scatter_nd() -> Trial:
    shape, count = shape_of(1, 3, 0), shape_of(0, 2)
    at = tuples(shape[: pick(1, 2, 3)], count)
    return scattering(values(pick(*ALL), shape), at, count + shape[at.shape[-1] :])


def loss() -> Trial:
    dtype, shape = pick(*FLOATS), shape_of(2, 4, 0)
    labels, ignored = (
        rng.integers(shape[1], size=[shape[0], *shape[2:]]),
        pick(None, -100, 0),
    )
    if ignored is not None:
        labels = np.where(rng.random(labels.shape) < 0.3, ignored, labels)
    inputs = [
        values(dtype, shape),
        labels,
        pick(None, rng.integers(1, 4, shape[1]).astype(dtype)),
    ]
    return Trial(
        inputs, 21, {"reduction": pick("mean", "sum", "none"), "ignore_index": ignored}
    )


def attention() -> Trial:
    batch, groups, queries, keys, past = (
        pick(1, 2),
        pick(1, 2),
        pick(1, 1, 3),
        pick(1, 3, 4),
        pick(0, 0, 2),
    )
    heads, total = groups * pick(1, 2), keys + past
    q, k, v = (
        values("float32", [batch, h, t, 2])
        for h, t in ((heads, queries), (groups, keys), (groups, keys))
    )
    attributes = some(is_causal=1, scale=0.3) | pick(
        {}, {}, {"softcap": 2.0}, some(left_window_size=1, right_window_size=1)
    )
    if pick(True, False):
        q, k, v = (t.swapaxes(1, 2).reshape(batch, t.shape[2], -1) for t in (q, k, v))
        attributes |= {"q_num_heads": heads, "kv_num_heads": groups}
    mask_shape = [*pick([], [batch, 1], [1, heads]), queries, total]
    mask = pick(None, values("bool", mask_shape), values("float32", mask_shape))
    if past:
        rest = [values("float32", [batch, groups, past, 2]) for _ in range(2)]
        return Trial(
            [q, k, v, mask, *rest],
            25,
            attributes | {"qk_matmul_output_mode": pick(1, 2, 3)},
            pick(3, 4),
            "reference",
        )
    return Trial(
        [q, k, v, mask, None, None, pick(None, rng.integers(keys + 1, size=batch))],
        25,
        attributes,
        1,
        "reference",
    )


def linear_attention() -> Trial:
    length, (queries, keys, each) = (
        pick(0, 1, 3),
        pick((2, 1, 0), (2, 2, 0), (1, 1, 2), (2, 2, 4)),
    )
    heads, rule = each or keys, pick("linear", "gated", "delta", "gated_delta")
    q, k, v = (
        values("float32", [2, length, h * 2]) / 4 for h in (queries, keys, heads)
    )
    decay = (
        -np.abs(values("float32", [2, length, heads * pick(1, 2)]))
        if "gated" in rule
        else None
    )
    beta = values("float32", [2, length, pick(1, heads)]) if "delta" in rule else None
    attributes = {
        "q_num_heads": queries,
        "kv_num_heads": keys,
        "v_num_heads": each,
        "update_rule": rule,
    }
    return Trial(
        [q, k, v, pick(None, values("float32", [2, heads, 2, 2])), decay, beta],
        29,
        attributes,
        pick(2, 3),
    )


def packing(unpacks: bool) -> Callable[[], Trial]:
    def make() -> Trial:
        radix, group = pick((2, 1), (8, 1), (16, 1), (256, 1), (3, 5), (5, 3), (3, 39))
        shape, words = shape_of(1), pick("uint8", "uint32")
        attributes = {"radix": radix, "group_size": group, "axis": axis_of(shape)}
        shape[attributes["axis"]] *= 3
        codes = rng.integers(radix, size=shape).astype("uint8")
        trial = Trial(
            [codes],
            29,
            attributes
            | {"output_type": helper.np_dtype_to_tensor_dtype(np.dtype(words))},
        )
        if not unpacks:
            return trial
        packed = ReferenceEvaluator(model_for("Pack", trial, [])[0]).run(
            None, {"x0": codes}
        )[0]
        return Trial([packed, np.array(shape[attributes["axis"]])], 29, attributes)

    return make


def blocks(name: str) -> Trial:
    count, size = GGUF_BLOCK_SIZES[GGUF_FORMATS["gguf:" + name]]
    data = rng.integers(256, size=size, dtype="uint8")
    return Trial([data], 29, {"format": "gguf:" + name, "shape": [1, count]})


def scan() -> Trial:
    ports = [helper.make_tensor_value_info(name, 1, [2]) for name in "abcd"]
    body = helper.make_graph(
        [node("Add", "a b", "c"), node("Neg", "c", "d")], "body", ports[:2], ports[2:]
    )
    inputs = [
        pick(None, rng.integers(1, 4, 2)),
        values("float32", [2, 2]),
        values("float32", [2, 3, 2]),
    ]
    return Trial(
        inputs,
        8,
        {"body": body, "num_scan_inputs": 1, **some(directions=[1])},
        2,
        "runtime",
    )


def retired(*inputs: Any, **attributes: Any) -> Callable[[], Trial]:
    return lambda: Trial([values("float32", [1, 2, 3, 5]), *inputs], 8, attributes)


FUNCTIONS = """Floor Ceil Round Reciprocal Sqrt Exp Log Sin Cos Tan Tanh Erf Asin Acos Atan Sinh Cosh Asinh Acosh Atanh IsNaN
Sigmoid Softplus Softsign HardSwish Mish"""
FORMATS = "q4_0 q4_1 q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq4_nl iq4_xs mxfp4 tq2_0 q1_0 q2_0"

# Each row has operators, how many cases of each a round draws, and what draws one.
TABLE: list[tuple[str, int, Callable[[], Trial]]] = [
    (FUNCTIONS, 2, unary(FLOATS)),
    ("Expm1 Log1p", 1, unary(FLOATS, 29)),
    ("Neg Relu", 3, unary(FLOATS + SIGNED)),
    ("Abs Sign", 4, unary(FLOATS + INTS)),
    ("BitwiseNot", 4, unary(INTS)),
    ("IsInf", 2, unary(FLOATS, detect_negative=0, detect_positive=0)),
    (
        "LeakyRelu Elu Celu Selu HardSigmoid ThresholdedRelu Swish",
        2,
        unary(FLOATS, 24, alpha=0.75),
    ),
    ("Gelu", 2, unary(FLOATS, approximate="tanh")),
    ("Shrink", 2, unary(FLOATS, bias=1.0, lambd=1.5)),
    ("PRelu", 4, prelu),
    ("Add Sub Mul", 8, nary(FLOATS + INTS)),
    ("Equal Less LessOrEqual Greater GreaterOrEqual", 4, nary(FLOATS + INTS)),
    ("BitwiseAnd BitwiseOr BitwiseXor", 2, nary(INTS)),
    ("Max Min", 5, nary(FLOATS + INTS, 3)),
    ("Sum Mean", 2, nary(FLOATS, 3)),
    ("Div", 12, dividing()),
    ("Mod", 12, dividing(fmod=[0, 1])),
    ("Pow", 8, power),
    ("BitShift", 12, shift),
    ("Clip", 10, clip),
    ("Where", 3, where),
    ("Cast", 20, cast),
    ("Cast", 6, cast_text),
    ("Cast", 10, cast_small),
    ("BitCast", 4, bit_cast),
    ("ReduceSum", 8, reduction(FLOATS + WIDE, True, 13)),
    ("ReduceMax ReduceMin", 8, reduction([*FLOATS, *WIDE, "int8", "bool"], True)),
    ("ReduceMean", 6, reduction(FLOATS + WIDE, empty=0)),
    ("ReduceProd ReduceL1 ReduceL2 ReduceSumSquare", 5, reduction(FLOATS + WIDE)),
    ("ReduceLogSum ReduceLogSumExp", 3, reduction(FLOATS, True)),
    ("ArgMax ArgMin", 5, along(INTS + FLOATS, [13], keepdims=0, select_last_index=1)),
    ("Softmax LogSoftmax Hardmax", 4, along(FLOATS, [9, 11, 13], "runtime")),
    ("Softmax", 1, lambda: Trial([values("float32", [2, 3, 130])], 13, {"axis": 1})),
    ("LpNormalization", 3, along(FLOATS, [22], p=1)),
    ("LogCumSumExp", 2, along(FLOATS, [29])),
    ("Flatten", 2, along(ALL, [13])),
    ("TopK", 8, top_k),
    ("CumSum CumProd", 4, cumulative),
    ("MatMul", 8, matmul),
    ("Gemm", 6, gemm),
    ("LayerNormalization", 6, row_norm(2, 3)),
    ("RMSNormalization", 3, row_norm(1, 1)),
    ("BatchNormalization", 6, batch_norm),
    ("Range", 6, arange),
    ("OneHot", 4, one_hot),
    (
        "EyeLike",
        3,
        lambda: Trial(
            [values(pick(*ALL), shape_of(2, 2))], 22, some(k=pick(-5, -1, 2), dtype=7)
        ),
    ),
    ("Split", 6, split),
    ("SplitToSequence", 8, split_to_sequence),
    ("Tile", 4, tile),
    ("Trilu", 3, trilu),
    ("ReverseSequence", 2, reverse_sequence),
    ("Slice", 8, slicing),
    ("Gather", 5, gather),
    ("GatherElements", 4, gather_elements),
    ("GatherND", 5, gather_nd),
    ("ScatterElements", 12, scatter_elements),
    ("ScatterND", 12, scatter_nd),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", 2, loss),
    ("Attention", 16, attention),
    ("LinearAttention", 3, linear_attention),
    ("Pack", 4, packing(False)),
    ("Unpack", 4, packing(True)),
    ("Scan", 4, scan),
    ("Affine ScaledTanh ParametricSoftplus", 1, retired(alpha=0.5, beta=2.0)),
    ("ImageScaler", 1, retired(scale=0.5, bias=[1.0, -2.0])),
    ("Crop", 1, retired(border=[1, 0, 2, 1])),
    ("Crop", 1, retired(border=[2, 1, 0, 0], scale=[1, 2])),
    ("DynamicSlice", 1, retired(ints(1), ints(-1), ints(3))),
]


def model_for(
    op: str, trial: Trial, fixed: Sequence[str]
) -> tuple[Any, dict[str, Any]]:
    given = {f"x{i}": x for i, x in enumerate(trial.inputs) if x is not None}
    names = " ".join(
        "_" if x is None else f"x{i}" for i, x in enumerate(trial.inputs)
    ).rstrip(" _")
    outputs = " ".join(f"y{i}" for i in range(trial.outputs))
    constants = {name: given.pop(name) for name in fixed}
    model = model_of(
        [node(op, names, outputs, **trial.attributes)],
        given,
        outputs,
        trial.opset,
        **constants,
    )
    del model.opset_import[1:]
    return model, given


def from_runtime(model: Any, given: dict[str, Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(
        None, given
    )


def from_reference(model: Any, given: dict[str, Any]) -> Any:
    return ReferenceEvaluator(model).run(None, given)


def agree(a: Any, b: Any, tolerance: float) -> bool:
    if isinstance(a, list):
        return len(a) == len(b) and all(agree(x, y, tolerance) for x, y in zip(a, b))
    if a.shape != np.shape(b) or a.dtype.kind != "f":
        return np.array_equal(a, b)
    return np.allclose(a, b, tolerance, tolerance, equal_nan=True)


def case_for(name: str, op: str, trial: Trial) -> Iterator[Case]:
    fixed = [
        f"x{i}"
        for i, x in enumerate(trial.inputs)
        if x is not None and rng.random() < (0.5 if i else 0.1)
    ]
    model, given = model_for(op, trial, fixed)
    answers = []
    for source, run in (("runtime", from_runtime), ("reference", from_reference)):
        if trial.believe in ("", source):
            # Each has many ways to say that it lacks something.
            with contextlib.suppress(Exception):
                answers.append(run(model, given))
    tolerance = (
        1e-2
        if any(x is not None and x.dtype == "float16" for x in trial.inputs)
        else 2e-5
    )
    if len(answers) == 1 or answers and agree(answers[0], answers[1], tolerance):
        exact = op in ("Cast", "BitCast", "Div")
        yield case(
            name,
            model,
            [(given, answers[0])],
            0 if exact else tolerance,
            0 if exact else tolerance,
        )


def cases(rounds: int) -> Iterator[Case]:
    for row, (ops, count, draw) in enumerate(TABLE):
        for op in ops.split():
            kept = [
                each
                for i in range(count * rounds)
                for each in case_for(f"{op}_{row}_{i}", op, draw())
            ]
            if not kept:
                raise ValueError(f"no reference could run {op}")
            yield from kept
    for name in FORMATS.split():
        yield from case_for(
            "DequantizePacked_" + name, "DequantizePacked", blocks(name)
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path, seed, rounds = sys.argv[1:] or (str(TESTDATA / "general.jsonl.gz"), "0", "1")
    rng = np.random.default_rng(int(seed))
    write(Path(path), cases(int(rounds)))
