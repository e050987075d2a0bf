"""Write the expected results and gradients of every operation, with PyTorch and NumPy.

    python reference/ops_cases.py [OPERATION...]

With names, it writes the cases of those operations and keeps the others as they are.
An operation is a method of Scope, such as Add, or a function of another of ebb's
packages that takes a Scope first, such as package.Function. A case is a tuple of its
other arguments, and runs for each element type listed. An options struct or an array
is spelled as its parts, in order. internal/test/conformance reads the result.
"""

import operator
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ops_spatial as spatial
import torch
import torch.nn.functional as F
from ops_fixture import (
    DT,
    INF,
    LEFT,
    MAGNITUDES,
    NAN,
    RIGHT,
    Arguments,
    Fixture,
    Reference,
    Tolerance,
    below,
    edges,
    given,
    mask,
    x,
)
from torch import Tensor

ROOT = Path(__file__).resolve().parent.parent

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
SIGNED = [torch.int32, torch.int64, torch.int8]
INTEGERS = [*SIGNED, torch.uint8]
BOOLS = [torch.bool]
NUMBERS = FLOATS + INTEGERS
BITS = INTEGERS + BOOLS
ALL = NUMBERS + BOOLS
F32 = FLOATS[:1]
I32 = torch.int32
KEEP_DIMS = -(2**31) + 0x4B44  # ebb.KeepDims

# An operation must be exact, unless one of its lines gives a tolerance.
# Which of 0 and -0 is the greater varies even among PyTorch's own kernels.
ANY_ZERO = Tolerance(any_zero=True)
ROUNDED = Tolerance(epsilons=4)
# Go's package math is less exact in powers, and near the zeros of sine and cosine.
FROM_MATH = Tolerance(epsilons=4, in_float64=32)
CANCELLED = Tolerance(epsilons=4, floor=1)
# Far below zero, PyTorch's own kernels give 0 or -0, depending on the layout.
GATED = Tolerance(epsilons=4, floor=1, any_zero=True)
SUMMED = Tolerance(epsilons=32, floor=4, any_zero=True)
# A softmax, or the root of a sum of squares, keeps its digits however small it is.
RELATIVE = Tolerance(epsilons=32)
# A dot product's terms are far larger than many of its results.
DOTTED = Tolerance(epsilons=32, floor=64, any_zero=True)

# Large enough to be split among threads, and a multiple of no vector width.
ROWS, COLS = 263, 521
BIG = x(ROWS, COLS)
SAME = x(3, 3).fixed()


def with_(cases: list[Arguments], *more: Any) -> list[Arguments]:
    return [(*case, *more) for case in cases]


def numpy(function: Reference) -> Reference:
    def call(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            result = function(
                *(a.numpy() if isinstance(a, Tensor) else a for a in args)
            )
        return (
            [r.copy() for r in result] if isinstance(result, list) else np.array(result)
        )

    return call


def over(function: Reference) -> Reference:
    """Reduce the given axes, or all, as one last axis."""

    def call(t: Tensor, *axes: int) -> Any:
        named = [a % t.dim() for a in axes if a != KEEP_DIMS]
        gone = sorted(named) or list(range(t.dim()))
        kept = [a for a in range(t.dim()) if a not in gone]
        moved = t.permute(kept + gone)
        result = function(moved.flatten(len(kept)) if gone else moved[None], -1)
        if KEEP_DIMS in axes:
            return result.reshape(
                [1 if a in gone else n for a, n in enumerate(t.shape)]
            )
        return result

    return call


def variance(t: Tensor, correction: float, *axes: int) -> Any:
    return over(lambda u, axis: u.var(axis, correction=correction))(t, *axes)


def deviation(t: Tensor, correction: float, *axes: int) -> Any:
    return over(lambda u, axis: u.std(axis, correction=correction))(t, *axes)


def einsum(equation: str, *ts: Tensor) -> Tensor:
    """Wrap integers around in their own type, as NumPy does."""
    wide = [t if t.is_floating_point() else t.long() for t in ts]
    return torch.einsum(equation, *wide).to(ts[0].dtype)


def unique(t: Tensor, axis: int | None = None) -> list[Tensor]:
    """Take the values from their first positions, so that they have a gradient."""
    _, *found = np.unique(t.detach().double().numpy(), True, True, True, axis)
    first, inverse, counts = map(torch.tensor, found)
    values = t.flatten()[first] if axis is None else t.index_select(axis, first)
    return [values, inverse.reshape(t.shape if axis is None else -1), counts, first]


def take(t: Tensor, axis: int, indices: Tensor) -> Tensor:
    return t[(slice(None),) * (axis % t.dim()) + (indices,)]


def nonzero(t: Tensor) -> Tensor:
    return t.masked_fill(t == 0, 5)


def top_k(t: Tensor, axis: int, k: int) -> Any:
    """torch.topk leaves the order of ties open, and ebb's is that of a stable sort."""
    pair = t.sort(dim=axis, descending=True, stable=True)
    return [u.narrow(axis, 0, k) if t.dim() else u for u in pair]


def spread(t: Tensor, axis: int, indices: Tensor) -> Tensor:
    shape = list(t.shape)
    shape[axis] = indices.shape[axis]
    return indices.long().expand(shape)


def scatter(method: Reference) -> Reference:
    def call(t: Tensor, axis: int, indices: Tensor, values: Tensor) -> Any:
        indices = spread(t, axis, indices)
        return method(t, axis, indices, values.expand(indices.shape))

    return call


def scatter_winners(t: Tensor, axis: int, indices: Tensor, values: Tensor) -> Tensor:
    """torch.scatter gives a gradient even to the values that it writes over."""
    order = torch.arange(indices.numel()).reshape(indices.shape)
    last = torch.zeros_like(t).long().scatter(axis, indices, order)
    wins = last.gather(axis, indices) == order
    return t.scatter(axis, indices, values.where(wins, values.detach()))


def conv(t: Tensor, weight: Tensor, bias: Tensor | None, *options: int) -> Tensor:
    return F.conv2d(
        t, weight, bias, options[:2], options[2:4], options[4:6], options[6]
    )


def pool(function: Reference) -> Reference:
    return lambda t, *options: function(t, options[:2], options[2:4], options[4:])


def pad(t: Tensor, axis: int, before: int, after: int, value: float) -> Tensor:
    return F.pad(t.movedim(axis, -1), (before, after), value=value).movedim(-1, axis)


def sliced(t: Tensor, axis: int, start: int, end: int, step: int = 1) -> Tensor:
    return t.movedim(axis, 0)[start : end : min(step, 1000)].movedim(0, axis)


def attention(
    q: Tensor, k: Tensor, v: Tensor, causal: bool, allowed: Tensor | None, scale: float
) -> Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    bias = torch.zeros(queries, keys, dtype=q.dtype)
    if allowed is not None:
        bias = (
            bias + allowed if allowed.is_floating_point() else bias.where(allowed, -INF)
        )
    if causal:
        bias = bias.where(torch.ones(queries, keys).tril(keys - queries).bool(), -INF)
    batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    q, k, v = (t.expand(*batch, *t.shape[-2:]) for t in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, bias, scale=scale or None)


def paged_attention(
    q: Tensor,
    queries: list[int],
    keys: list[int],
    rivals: list[int],
    window: int,
    scale: float,
    *pages: Tensor,
) -> Tensor:
    results, left = [], list(pages)
    for sequence, (part, count) in enumerate(zip(q.split(queries), keys, strict=True)):
        taken = 2 * -(-count // len(pages[0]))
        own, left = left[:taken], left[taken:]
        k, v = (torch.cat(own[i::2])[:count].transpose(0, 1) for i in (0, 1))
        slots = torch.arange(count)
        new, places = slots[count - len(part) :, None], slots
        allowed = slots <= new
        if sequence in rivals:
            places = slots.clamp(max=count - len(part))
            allowed = (slots < count - len(part)) | (slots == new)
        if window:
            allowed &= places[new] - places < window
        result = F.scaled_dot_product_attention(
            part.transpose(0, 1), k, v, allowed, scale=scale or None, enable_gqa=True
        )
        results.append(result.transpose(0, 1))
    return torch.cat(results)


fixture = Fixture(ROOT / "internal/test/conformance", only=sys.argv[1:])
add, add_random = fixture.add, fixture.add_random
torch.set_num_threads(1)  # so that the last of equal indices wins a scatter

# fmt: off

# Elementwise. The first case of each operation is small and ordinary, because the
# tests of bad input start from it.
UNARY: list[Arguments] = [(x(2, 3),), (edges(211),), (MAGNITUDES,), (x(),), (x(3, 0),), (x(2, 3, 19),), (BIG,)]
BINARY: list[Arguments] = [
    (x(2, 3), x(2, 3)),
    (LEFT, RIGHT),
    (edges(13, 1), edges(13)),
    (x(211), x(211)),
    (SAME, SAME),
    (x(67), x()),
    (x(), x(67)),
    (x(), x()),
    (x(2, 1, 3), x(4, 1)),
    (x(0, 3), x(1, 3)),
    (x(2, 1, 2, 1, 1, 2, 1, 2), x(2, 1, 1, 1, 1, 1, 2)),
    (BIG, BIG),
]
DIVISIONS = [(a, b.then(nonzero)) for a, b in BINARY]

add("Add", torch.add, NUMBERS, *BINARY, (BIG, x(COLS)))
add("Sub", torch.sub, NUMBERS, *BINARY)
add("Mul", torch.mul, NUMBERS, *BINARY, (BIG, x(ROWS, 1)))
add("Div", torch.div, NUMBERS, *BINARY, within=ROUNDED)
add("FloorDiv", torch.floor_divide, FLOATS, *BINARY, twin=lambda a, b: a.div(b, rounding_mode="floor"))
add("FloorDiv", numpy(np.floor_divide), INTEGERS, *DIVISIONS)
add("Mod", numpy(np.remainder), FLOATS, *BINARY, twin=torch.remainder, within=ANY_ZERO)
add("Mod", numpy(np.remainder), INTEGERS, *DIVISIONS)
add("Pow", torch.pow, NUMBERS, *BINARY, within=FROM_MATH)
add("Maximum", torch.maximum, ALL, *BINARY, within=ANY_ZERO)
add("Minimum", torch.minimum, ALL, *BINARY, within=ANY_ZERO)
add("Atan2", torch.atan2, FLOATS, *BINARY, within=ROUNDED)
add("Scale", torch.mul, NUMBERS, *with_(UNARY, 3), (edges(67), 0), within=ROUNDED)
add("Scale", torch.mul, FLOATS, (edges(67), -0.3), (edges(67), INF), (edges(67), NAN))
add("Scale", torch.mul, SIGNED, (edges(67), -7))
add("AddScalar", torch.add, NUMBERS, *with_(UNARY, 3), (edges(67), 0), within=ROUNDED)
add("AddScalar", torch.add, FLOATS, (edges(67), -0.375), (edges(67), -INF), (edges(67), -0.0))
add("PowScalar", torch.pow, FLOATS, *with_(UNARY, 1.5), *[(edges(67), p) for p in (0, 1, 2, 3, -1, -2, 0.5, -0.5, INF, NAN)], within=FROM_MATH)
add("Square", torch.square, NUMBERS, *UNARY)
add("Clamp", torch.clamp, NUMBERS, *with_(UNARY, 1, 7), (edges(67), 2, 2), within=ANY_ZERO)
add("Clamp", torch.clamp, FLOATS, (edges(67), -0.3, 0.7), (edges(67), -INF, 1), (edges(67), -1, INF))
add("Clamp", lambda t, *b: t.double().clamp(*b).to(t.dtype), INTEGERS, (x(67), -INF, 5), (x(67), 5, INF), (x(67), -1000, 1000))
add("Neg", torch.neg, NUMBERS, *UNARY)
add("Abs", torch.abs, NUMBERS, *UNARY)
add("Sign", torch.sign, NUMBERS, *UNARY)
add("Floor", torch.floor, NUMBERS, *UNARY)
add("Ceil", torch.ceil, NUMBERS, *UNARY)
add("Round", torch.round, NUMBERS, *UNARY)
add("Trunc", torch.trunc, NUMBERS, *UNARY)

add("Exp", torch.exp, FLOATS, *UNARY, within=ROUNDED)
add("Expm1", torch.expm1, FLOATS, *UNARY, within=ROUNDED)
add("Log", torch.log, FLOATS, *UNARY, within=ROUNDED)
add("Log1p", torch.log1p, FLOATS, *UNARY, within=ROUNDED)
add("Sqrt", numpy(np.sqrt), FLOATS, *UNARY, twin=torch.sqrt, within=ROUNDED)
add("Rsqrt", torch.rsqrt, FLOATS, *UNARY, within=ROUNDED)
add("Reciprocal", torch.reciprocal, FLOATS, *UNARY, within=ROUNDED)
add("Sin", torch.sin, FLOATS, *UNARY, within=FROM_MATH)
add("Cos", torch.cos, FLOATS, *UNARY, within=FROM_MATH)
add("Tan", torch.tan, FLOATS, *UNARY, within=FROM_MATH)
add("Tanh", torch.tanh, FLOATS, *UNARY, within=ROUNDED)
add("Erf", torch.erf, FLOATS, *UNARY, within=ROUNDED)

add("Relu", torch.relu, NUMBERS, *UNARY, within=ANY_ZERO)
add("Sigmoid", torch.sigmoid, FLOATS, *UNARY, within=ROUNDED)
add("Gelu", F.gelu, FLOATS, *UNARY, within=GATED)
add("GeluTanh", lambda t: F.gelu(t, approximate="tanh"), FLOATS, *UNARY, within=CANCELLED)
add("GeluTanh", lambda t: F.gelu(t, approximate="tanh"), F32, (given([1e14, -1e14, 1e19, -1e19]),))
add("HardSwish", lambda t: t * F.hardsigmoid(t), FLOATS, *UNARY, twin=F.hardswish, within=ROUNDED)
add("Silu", F.silu, FLOATS, *UNARY, within=ROUNDED)
add("Softplus", F.softplus, FLOATS, *UNARY, twin=partial(F.softplus, threshold=40), within=ROUNDED)
add("LeakyRelu", F.leaky_relu, FLOATS, *with_(UNARY, 0.01), (edges(67), 2), within=ROUNDED)
add("Elu", F.elu, FLOATS, *with_(UNARY, 1), (edges(67), 0.3), within=ROUNDED)

add("Equal", torch.eq, ALL, *BINARY)
add("NotEqual", torch.ne, ALL, *BINARY)
add("Less", torch.lt, ALL, *BINARY)
add("LessEqual", torch.le, ALL, *BINARY)
add("Greater", torch.gt, ALL, *BINARY)
add("GreaterEqual", torch.ge, ALL, *BINARY)


def compared_with(relation: Reference) -> Reference:
    """PyTorch wraps a number that an integer type cannot hold. Python is exact."""

    def call(t: Tensor, v: float) -> Any:
        if t.is_floating_point():
            return relation(t, torch.tensor(v, dtype=torch.float64).to(t.dtype))
        each = [relation(element, v) for element in t.flatten().tolist()]
        return torch.tensor(each).reshape(t.shape)

    return call


BOUNDS = [0, 1, -1, 0.1, -0.5, 2, 127, 127.5, 255, 256, -128.5, INF, -INF, NAN]
for name, relation in {
    "EqualScalar": operator.eq,
    "NotEqualScalar": operator.ne,
    "LessScalar": operator.lt,
    "LessEqualScalar": operator.le,
    "GreaterScalar": operator.gt,
    "GreaterEqualScalar": operator.ge,
}.items():
    WITH_BOUNDS = [(edges(19), v) for v in BOUNDS]
    add(name, compared_with(relation), ALL, (x(2, 3), 1), *WITH_BOUNDS)
    add(name, compared_with(relation), INTEGERS, (edges(19), 2.0**63))
add("And", torch.bitwise_and, BITS, *BINARY)
add("Or", torch.bitwise_or, BITS, *BINARY)
add("Xor", torch.bitwise_xor, BITS, *BINARY)
add("Not", torch.bitwise_not, BITS, *UNARY)
add("IsNaN", torch.isnan, ALL, *UNARY)
add("IsInf", torch.isinf, ALL, *UNARY)
add("IsFinite", torch.isfinite, ALL, *UNARY)
add("Where", torch.where, ALL, (mask(2, 3), x(2, 3), x(2, 3)), (mask(169), LEFT, RIGHT), (mask(2, 1, 1), x(3, 1), x(4)))
add("Where", torch.where, ALL, (mask(), x(), x()), (mask(3), SAME, SAME), (mask(0), x(2, 1), x()), (mask(ROWS, COLS), BIG, x()))
add("MaskedFill", torch.masked_fill, ALL, (x(2, 3), mask(3), 1), (x(), mask(), 0), (x(0, 2), mask(2), 1), (BIG, mask(ROWS, COLS), 0))
add("MaskedFill", torch.masked_fill, FLOATS, (edges(67), mask(67), -INF), (x(5), mask(5), NAN))

# Creation and conversion.
SHAPES: list[Arguments] = [(2, 3), (), (0, 2), (67,)]
LIKE: list[Arguments] = [(x(2, 3),), (edges(67),), (x(),), (x(0, 2),)]
add("Zeros", lambda dt, *shape: torch.zeros(shape, dtype=dt), ALL, *[(DT, *s) for s in SHAPES])
add("Ones", lambda dt, *shape: torch.ones(shape, dtype=dt), ALL, *[(DT, *s) for s in SHAPES])
for types, values in (ALL, [2.7]), (FLOATS, [NAN, -INF, -0.0, 0.1]), (SIGNED, [-2.7, -128]):
    add("Full", lambda dt, v, *shape: torch.full(shape, v, dtype=dt), types, *[(DT, v, *s) for v in values for s in SHAPES])
    add("FullLike", torch.full_like, types, *[(*t, v) for v in values for t in LIKE])
    add("Fill", torch.full_like, types, *[(*t, v) for v in values for t in LIKE], differentiable=False)
add("Fill", torch.full_like, ALL, (BIG, 1))
add("ZerosLike", torch.zeros_like, ALL, *LIKE, (BIG,))
add("OnesLike", torch.ones_like, ALL, *LIKE)
add("Arange", lambda dt, *r: torch.tensor(np.arange(*r)).to(dt), NUMBERS, (DT, 0, 6, 1), (DT, 100, 3, -3), (DT, 5, 5, 1), (DT, 5, 0, 1), within=CANCELLED)
add("Arange", lambda dt, *r: torch.arange(*r, dtype=torch.float64), FLOATS, (DT, -1, 1, 0.03), (DT, 0.5, -2, -0.25))
add("Linspace", lambda dt, *r: torch.tensor(np.linspace(*r)).to(dt), NUMBERS, (DT, 0, 10, 6), (DT, 9, 1, 4), (DT, 3, 7, 1), (DT, 3, 7, 0), within=CANCELLED)
add("Linspace", lambda dt, *r: np.linspace(*r), FLOATS, (DT, -1, 0.7, 50))
add("Eye", lambda dt, n: torch.eye(n).to(dt), ALL, (DT, 3), (DT, 0), (DT, 1), (DT, 35))
add("Assign", lambda dst, src: src.expand(dst.shape), ALL, (x(2, 3), x(2, 3)), (x(67), edges(67)), (x(2, 3, 4), x(3, 1)), (x(), x()), (x(0, 2), x(2)), (BIG, BIG))
add("Clone", torch.clone, ALL, *UNARY)
add("Contiguous", torch.clone, ALL, *UNARY)
for to in ALL:
    add("Cast", Tensor.to, BITS, (x(2, 3), to), (edges(67), to), (x(), to), (x(0), to), widen=False)
    add("Cast", Tensor.to, FLOATS, (x(2, 3).then(abs), to), (x(), torch.bool), (x(0), to), widen=False)
for to in FLOATS + BOOLS:
    add("Cast", Tensor.to, FLOATS, (edges(211), to), (MAGNITUDES, to), (BIG, to), widen=False)
for to in INTEGERS:
    # C, and so PyTorch, leaves NaN and what does not fit undefined.
    add("Cast", lambda t, dt: t.nan_to_num(0).long().to(dt), FLOATS, (MAGNITUDES, to), (given([NAN, -0.9, 300.5, -200, 6e4]), to), widen=False)

# Reductions.
CUBE = x(3, 4, 5)
ODD_ROWS = given([[1, NAN, 3, NAN], [INF, 1, 2, INF], [-INF, -INF, -INF, -INF], [INF, -INF, 0, 1], [-0.0, 0, 0, -0.0], [-INF, 2, 2, -1]])
CORNERS = given([[2, 0, 3, 3], [0, 1.5, 0, -2], [0, 0, 0, 0], [-2, -2, -2, 0.5]])  # zeros and ties
ODD_LINES = x(5, 67).planted({40: NAN, 133: NAN, 150: INF, 205: -INF})
# Extremes in the last thread's share, tied with later ones.
PEAKS = BIG.planted({130_001: 120, 131_000: 120, 100_003: -120, 137_000: -120})
FULL: list[Arguments] = [(CUBE, 1), (CUBE,), (CUBE, 0), (CUBE, -1), (CUBE, 0, 2), (CUBE, -1, 1), (x(),), (x(1),), (x(0, 3), 1), (x(3, 211), 1), (x(67, 35), 0)]
EMPTY: list[Arguments] = [(x(0),), (x(0, 3), 0), (x(2, 0), -1)]
ODD: list[Arguments] = [(ODD_ROWS, 0), (ODD_ROWS, 1), (ODD_LINES, 0), (ODD_LINES, 1), (ODD_LINES,)]
LONG: list[Arguments] = [(PEAKS,), (PEAKS, 0), (PEAKS, 1)]
POSITIVE: list[Arguments] = [(t.then(lambda u: u.abs() / 8 if u.is_floating_point() else u), *axes) for t, *axes in LONG]
NEAR_ONE = [(t.then(lambda u: 1 + u / 4096 if u.is_floating_point() else u | True), *axes) for t, *axes in LONG[1:]]

add("Sum", over(torch.sum), ALL, *FULL, *EMPTY, *POSITIVE, within=SUMMED)
add("Sum", over(torch.sum), FLOATS, *ODD)
KEPT = [(x(2, 3, 4), -1, KEEP_DIMS), (x(2, 3, 4), KEEP_DIMS, 0, 2), (x(2, 3), KEEP_DIMS)]
add("Sum", over(torch.sum), ALL, *KEPT, (x(), KEEP_DIMS))
add("Sum", over(torch.sum), INTEGERS, (edges(67),))
add("Prod", over(torch.prod), ALL, *FULL[:9], *EMPTY, *NEAR_ONE, within=SUMMED)
add("Prod", over(torch.prod), FLOATS, (CORNERS, 0), (CORNERS, 1), (CORNERS,))
add("Prod", over(torch.prod), FLOATS, *ODD, differentiable=False)
add("Mean", over(torch.mean), FLOATS, *FULL, *EMPTY, *ODD, *LONG, within=SUMMED)
add("LogSumExp", over(torch.logsumexp), FLOATS, *FULL, *EMPTY, *ODD, *LONG, (given([1000, 1000, -1000]),), within=SUMMED)
add("Norm", over(lambda t, axis: t.norm(dim=axis)), FLOATS, *FULL, *EMPTY, *ODD, *LONG, (given([300, 400]),), (CORNERS, 1), within=RELATIVE)
for name, spread_of, within in ("Var", variance, SUMMED), ("Std", deviation, RELATIVE):
    add(name, spread_of, FLOATS, *[(t, 1, *axes) for t, *axes in FULL + EMPTY + ODD + LONG], within=within)
    add(name, spread_of, FLOATS, (CUBE, 0, 1), (x(), 0), (x(67).then(lambda t: t + 1000), 0), (given([300, -400, 0]), 0), (CORNERS, 1, 1))
    add(name, spread_of, FLOATS, (x(3), 5), differentiable=False)
# Results that fit the type, though their squares do not.
WIDE_RANGE = [torch.float32, torch.bfloat16]
FAR = [given([1e20, -1e20]), given([1e-25, -1e-25]), x(3, 211).then(lambda t: t * 1e30), x(3, 211).then(lambda t: t * 1e-30)]
add("Std", deviation, WIDE_RANGE, *[(t, 1, -1) for t in FAR])
add("Norm", over(lambda t, axis: t.norm(dim=axis)), WIDE_RANGE, *[(t, -1) for t in FAR], *[(t, 0) for t in FAR[2:]])
# Equal values, whose sum is rounded or overflows.
EQUAL = given([[value] * 21 for value in (0.1, 1.1e100, 1.1e200, 3e307)])
add("Std", deviation, FLOATS[1:2], (EQUAL, 1, 1), differentiable=False)
add("Var", variance, FLOATS[1:2], (EQUAL, 1, 1), differentiable=False)
for name, extreme in ("Max", torch.amax), ("Min", torch.amin):
    add(name, over(extreme), ALL, *FULL, *LONG, (edges(2, 13), 1), within=ANY_ZERO)
    add(name, over(extreme), FLOATS, *ODD, (CORNERS, 1), (CORNERS,))
for name, position in ("ArgMax", np.argmax), ("ArgMin", np.argmin):
    add(name, over(numpy(position)), ALL, *FULL, *LONG, (edges(2, 13), 1))
    add(name, over(numpy(position)), FLOATS, *ODD)
add("Any", over(torch.any), BOOLS, *FULL, *EMPTY, *[(BIG.then(torch.zeros_like).planted({130_001: 1}), *axes) for _, *axes in LONG])
add("All", over(torch.all), BOOLS, *FULL, *EMPTY, *[(BIG.then(torch.ones_like).planted({130_001: 0}), *axes) for _, *axes in LONG])

# Along one axis.
ALONG: list[Arguments] = [(x(2, 3), 1), (CUBE, 0), (CUBE, -2), (CUBE, -1), (x(), 0), (x(0, 3), 1), (x(2, 0), 1), (x(2, 67), 1), (x(5, 19), 0)]
ODD_ALONG = ODD[:4]
WIDE: list[Arguments] = [(x(4603, 30), 1), (x(30, 4603), 0)]
add("CumSum", torch.cumsum, ALL, *ALONG, *WIDE, within=SUMMED)
add("CumSum", torch.cumsum, FLOATS, *ODD_ALONG)
for name, normalise, within in ("Softmax", torch.softmax, RELATIVE), ("LogSoftmax", torch.log_softmax, SUMMED):
    add(name, normalise, FLOATS, *ALONG, *ODD_ALONG, (given([1000, 999, -1000]), 0), (BIG, 1), (BIG, 0), within=within)
add("Flip", lambda t, axis: t.flip(axis), ALL, *ALONG, (BIG, 0), (BIG, 1))
SORTS = [*ALONG, (edges(2, 67), 1)]
for descending in False, True:
    add("Sort", lambda t, axis, d: tuple(t.sort(dim=axis, descending=d, stable=True)), ALL, *with_(SORTS + WIDE, descending))
    add("ArgSort", lambda t, axis, d: t.argsort(dim=axis, descending=d, stable=True), ALL, *with_([*SORTS, (x(1009), 0)], descending))
add("TopK", top_k, ALL, (x(2, 3), 1, 2), (CUBE, 0, 3), (CUBE, -1, 0), (x(), 0, 1), (x(0, 3), 1, 2), (edges(2, 67), 1, 9), (x(211), 0, 100))
add("TopK", top_k, ALL, (PEAKS, 1, 3), (PEAKS.then(torch.flatten), 0, 50))

# Indexing.
add("Take", numpy(lambda t, axis, i: np.take(t, i, axis)), ALL, (x(4, 3), 0, below(4, 5)), (CUBE, 1, below(4, 2, 3, dtype=I32)), (CUBE, -1, below(5)), twin=take, any_shapes=True)
add("Take", numpy(lambda t, axis, i: np.take(t, i, axis)), ALL, (CUBE, 0, below(3, 0)), (x(0, 3), 1, below(3, 2)), (edges(67), 0, below(67, 63)), twin=take)
add("Take", numpy(lambda t, axis, i: np.take(t, i, axis)), ALL, (BIG, 0, below(ROWS, 271)), (BIG, 1, below(COLS, 523)))
PICKS: list[Arguments] = [
    (x(2, 3), 1, below(3, 2, 4)),
    (CUBE, 0, below(3, 2, 4, 5, dtype=I32)),
    (CUBE, -2, below(4, 1, 6, 1)),
    (edges(13), 0, below(13, 9)),
    (x(2, 3), 1, below(3, 2, 0)),
    (x(0, 3), 1, below(3, 0, 2)),
    (x(4603, 30), 1, below(30, 4603, 30)),
    (x(30, 4603), 0, below(30, 30, 4603)),
]
WRITES = [(t, axis, i, x(*i.make(I32, 0).shape)) for t, axis, i in PICKS] + [(x(2, 3), 0, below(2, 1, 3), x()), (SAME, 1, below(3, 3, 3), SAME)]
add("Gather", lambda t, axis, i: t.gather(axis, spread(t, axis, i)), ALL, *PICKS)
add("Scatter", scatter(torch.scatter), ALL, *WRITES, twin=scatter(scatter_winners))
add("ScatterAdd", scatter(torch.scatter_add), NUMBERS, *WRITES, within=SUMMED)
add("OneHot", lambda dt, i, n: F.one_hot(i.long(), n).to(dt), ALL, (DT, below(4, 2, 3), 4), (DT, below(3, dtype=I32), 3), (DT, below(3, 0), 3), (DT, below(1, 2), 1))

# Results whose size depends on values.
SPARSE = CUBE.then(lambda t: t * (t > 0))
add("NonZero", torch.nonzero, ALL, (CORNERS,), (SPARSE,), (edges(67),), (given(1),), (given(0),), (x(0, 2),), (x(2, 0),), (given([0, 0]),), (BIG.then(torch.zeros_like).planted({5: 1, 130_001: 1}),))
add("MaskedSelect", torch.masked_select, ALL, (x(2, 3), mask(2, 3)), (CUBE, mask(4, 1)), (x(3), mask(5, 1)), (edges(67), mask(67)), (x(), given(1).typed(torch.bool)), (x(0, 2), mask(2)), (x(2), given([0, 0]).typed(torch.bool)))
add("Compress", take, ALL, (x(5, 3), 0, mask(5)), (CUBE, -1, mask(5)), (CUBE, 1, mask(4, 5)), (CUBE, 0, mask(3, 4)), (x(0, 2), 0, mask(0)), (x(5, 0), 0, mask(5)), (x(2), 0, given(1).typed(torch.bool)))
add("Unique", unique, ALL, (x(2, 3),), (x(),), (x(0, 2),))
add("Unique", unique, ALL, (CORNERS,), (x(211),), differentiable=False)  # the smallest step breaks a tie
add("Unique", unique, FLOATS, (given([NAN, 1, INF, NAN, -INF, 1]),), differentiable=False)
ROWS_TWICE = given([[2, 1, 0], [1, 5, 5], [2, 1, 0], [2, 0, 7], [1, 5, 5], [2, 1, 0]])
add("UniqueAlong", unique, ALL, (x(3, 2), 0), (CUBE, 1), (x(5), 0), (x(0, 2), 0), (x(1, 2), 0))
add("UniqueAlong", unique, ALL, (ROWS_TWICE, 0), (ROWS_TWICE.then(torch.t), -1), (x(80, 2), 0), differentiable=False)

# Arranging.
add("Concat", lambda axis, *ts: torch.cat(ts, axis), ALL, (0, x(2, 3), x(1, 3)), (-1, x(2, 3), x(2, 0), edges(2, 19)), (1, CUBE, CUBE), (0, x(3)), (0, x(0), x(0)))
add("Concat", lambda axis, *ts: torch.cat(ts, axis), ALL, (0, *[x(1, 2)] * 11), (0, SAME, x(1, 3), SAME), (1, BIG, x(ROWS, 3)))
add("Stack", lambda axis, *ts: torch.stack(ts, axis), ALL, (0, x(2, 3), x(2, 3)), (-1, x(2, 3), edges(2, 3), x(2, 3)), (0, x(), x()), (1, SAME, SAME), (1, x(0), x(0)), (1, *[x(2)] * 11))
add("Pad", pad, ALL, (x(2, 3), 1, 1, 2, 1), (CUBE, -3, 0, 1, 0), (x(3), 0, 0, 0, 1), (x(0, 2), 0, 2, 1, 1), (BIG, 1, 2, 3, 0))
add("Pad", pad, FLOATS, (edges(13), 0, 1, 1, -INF), (x(2), 0, 1, 0, NAN))
COPIES: list[Arguments] = [(x(2, 3), 1, 2), (CUBE, 0, 2), (edges(13), -1, 3), (x(2, 3), 0, 1), (x(2, 3), 0, 0), (x(0, 2), 1, 3), (x(2, 1, 1, 1, 1, 1, 1, 3), -1, 2)]
add("Tile", lambda t, axis, n: t.tile([n if a == axis % t.dim() else 1 for a in range(t.dim())]), ALL, *COPIES)
add("Repeat", lambda t, axis, n: t.repeat_interleave(n, axis), ALL, *COPIES)
add("Roll", lambda t, axis, n: t.roll(n, axis), ALL, (x(2, 3), 1, 1), (CUBE, 0, -1), (CUBE, -1, 12), (edges(13), 0, -27), (x(3), 0, 0), (x(0), 0, 2))
TRIANGLES: list[Arguments] = [(x(3, 3), 0), (CUBE, 1), (CUBE, -2), (edges(5, 19), 3), (x(3, 2), 9), (x(3, 2), -9), (x(0, 2), 0), (x(61, 47, 53), 1)]
add("Triu", torch.triu, ALL, *TRIANGLES)
add("Tril", torch.tril, ALL, *TRIANGLES)

# Views.
add("Transpose", numpy(lambda t, *perm: t.transpose(perm or None)), ALL, (CUBE, 1, 2, 0), (CUBE,), (CUBE, -1, 0, 1), (x(),), (x(0, 2),), (BIG,), twin=lambda t, *perm: t.permute(perm or list(range(t.dim()))[::-1]))
add("SwapAxes", torch.swapaxes, ALL, (CUBE, 0, 1), (CUBE, -1, 0), (CUBE, 1, 1), (x(0, 2), 0, 1))
add("Reshape", lambda t, *shape: t.reshape(shape), ALL, (CUBE, 12, 5), (CUBE, -1), (CUBE, 3, 2, 2, -1), (CUBE, 5, 1, 12), (x(1, 1),), (x(), 1, 1), (x(0, 2), 3, 0), (x(0, 2), -1, 4))
add("Slice", sliced, ALL, (CUBE, 1, 1, 3), (CUBE, -1, -4, -1), (CUBE, 0, 0, 3), (CUBE, 0, 3, 3), (x(0, 2), 1, 1, 2))
add("SliceStep", sliced, ALL, (CUBE, 2, 0, 5, 2), (CUBE, -1, 1, -1, 2), (CUBE, 0, 1, 3, 9), (CUBE, 1, 2, 2, 3), (CUBE, 1, 1, 4, 2**63 - 1))
add("Select", torch.select, ALL, (CUBE, 1, 2), (CUBE, -1, -5), (x(3), 0, -1), (x(0, 2), 1, 1))
add("Squeeze", numpy(lambda t, *axes: t.squeeze(axes or None)), ALL, (x(1, 3, 1), 0), (x(1, 3, 1),), (x(1, 3, 1), -1, 0), (x(1),), (x(),), (x(0, 1), 1), twin=lambda t, *axes: t.squeeze(axes) if axes else t.squeeze())
add("Unsqueeze", torch.unsqueeze, ALL, (x(2, 3), 1), (x(2, 3), -1), (x(2, 3), -3), (x(), 0), (x(0), 1))
add("BroadcastTo", lambda t, *shape: t.expand(shape), ALL, (x(3), 2, 3), (x(2, 1), 3, 2, 19), (x(), 2), (x(),), (x(1, 2), 0, 2))
add("Diagonal", lambda t: t.diagonal(0, -2, -1), ALL, (x(3, 3),), (CUBE,), (x(4, 2),), (x(2, 0),))
add("Split", lambda t, axis, *sizes: t.split(sizes, axis), ALL, (CUBE, 1, 1, 3), (CUBE, -1, 2, 0, 3), (x(3), 0, 3), (x(0, 2), 0, 0, 0))
add("Chunk", numpy(lambda t, axis, n: np.array_split(t, n, axis)), ALL, (CUBE, 1, 2), (CUBE, -1, 3), (x(2), 0, 4), (x(0, 2), 0, 2), twin=lambda t, axis, n: t.tensor_split(n, axis))

# Matrices and layers.
add_product = partial(add, "MatMul", numpy(np.matmul), twin=torch.matmul, within=DOTTED)
add_product(NUMBERS, (x(2, 3), x(3, 4)), (x(5), x(5)), (x(5), x(2, 5, 3)), (CUBE, x(5)), (x(2, 1, 2, 3), x(3, 3, 2)), (CUBE, x(5, 2)))
add_product(NUMBERS, (x(2, 0), x(0, 3)), (x(0, 2), x(2, 3)), (x(0, 2, 2), x(2, 3)), (x(0), x(0)), (x(1, 1), x(1, 1)))
add_product(FLOATS, (SAME, SAME), (x(5), x(5, 3)), (x(3, 5), x(5)), (x(2, 4), CUBE), (x(1), x(2, 1, 1)), (x(2, 3, 0), x(0, 2)))
add_product(NUMBERS, (x(1, 67), x(67, 83)), (x(83, 67), x(67, 1)), (x(15, 19), x(19, 35)), (x(131, 523), x(523, 139)))
add_product(FLOATS, (ODD_ROWS, given([[0, 1], [0, 2], [0, 3], [0, -4]])), (ODD_LINES, x(67, 3)), (x(3, 5), ODD_LINES))
add_product(F32, *[(x(rows, 521), x(521, 1031)) for rows in (1, 2, 5)], (x(1031, 521), x(521)), (x(7, 33, 67), x(7, 67, 65)))
EQUATIONS: list[Arguments] = [
    ("ij,jk->ik", x(2, 3), x(3, 4)), ("ij,jk->ki", x(2, 3), x(3, 4)), ("kj, ji", x(2, 3), x(3, 4)), ("aB", x(2, 3)), ("i,i", x(5), x(5)), ("i,j", x(2), x(3)), (",i->i", x(), x(3)), ("", x()),
    ("ii", x(3, 3)), ("ii->i", x(3, 3)), ("iji->j", x(3, 2, 3)), ("iij,jk->ik", x(2, 2, 3), x(3, 2)), ("ijk->kj", CUBE), ("ij,ij->ij", SAME, SAME), ("ij,kl->ik", x(2, 3), x(4, 2)),
    ("...ij,...jk->...ik", x(2, 1, 2, 3), x(3, 3, 2)), ("i...,...", x(2, 3, 1), x(4)), ("i...j->j...", CUBE), ("...i->i", CUBE), ("ij->...ji", x(2, 3)), ("ij,jk->ik", x(2, 1), x(3, 4)), ("bi,bi->b", x(1, 3), x(4, 3)),
    ("bqhd,bkhd->bhqk", x(2, 3, 2, 4), x(2, 5, 2, 4)), ("bcw,oc->bow", x(2, 3, 17), x(2, 3)), ("akm,bkn->ambn", x(2, 2, 16), x(2, 2, 16)), ("ijk,kjl->li", CUBE, x(5, 4, 2)),
    ("abcdefgh,abcdefgh->gfedcba", x(*[2] * 8), x(*[2] * 8)), ("ij,jk->ik", x(2, 0), x(0, 3)), ("ij,jk->ik", x(0, 2), x(2, 3)), ("i,i->", x(0), x(1)),
    ("bi,oij,bj->bo", x(2, 3), CUBE.then(lambda t: t.transpose(0, 1)), x(2, 5)), ("i,i,i->", x(3), x(3), x(3)), ("ab,cd,bc,de,ef,fg,gh,h", *[x(2, 2)] * 7, x(2)),
]
add("Einsum", einsum, [*FLOATS, I32], *EQUATIONS, within=DOTTED)
add("Einsum", einsum, INTEGERS[1:], EQUATIONS[0], EQUATIONS[8], EQUATIONS[14])
MIXED = [(x(2, 3), x(3, 4)), (x(19), x(19, 3)), (CUBE, x(5, 2)), (x(2, 0), x(0, 3)), (x(0, 2), x(2, 3)), (ODD_LINES, x(67, 3)), (x(3, 1), edges(1, 13))]
MIXED += [(x(rows, 267), x(267, 131)) for rows in (1, 4, 41)]
for narrow in torch.float16, torch.bfloat16, torch.int8:
    # Small factors keep the sums of 8-bit weights within the tolerance's floor.
    add("MixedMatMul", lambda t, w: t @ w.to(t.dtype), F32, *[(t.then(lambda u: u / 32), w.typed(narrow)) for t, w in MIXED], within=DOTTED)
NORMS: list[Arguments] = [
    (x(2, 3), x(3), x(3), 1e-5),
    (CUBE, None, None, 1e-5),
    (CUBE, x(5), None, 0.1),
    (CUBE, None, x(5), 0),
    (x(211), x(211), x(211), 1e-12),
    (x(3, 1), x(1), x(1), 1e-5),
    (*[x(5).fixed()] * 3, 1e-5),
    (x(0, 3), x(3), x(3), 1e-5),
    (x(2, 0), x(0), x(0), 1e-5),
    (ODD_LINES, x(67), x(67), 1e-5),
    (x(2, 67).then(lambda t: t + 30), None, None, 1e-5),
    (BIG, x(COLS), x(COLS), 1e-5),
]
add("LayerNorm", lambda t, *rest: F.layer_norm(t, t.shape[-1:], *rest), FLOATS, *NORMS, within=SUMMED)
add("LayerNorm", lambda t, *rest: F.layer_norm(t, t.shape[-1:], *rest), FLOATS[1:2], (EQUAL.then(lambda t: t[:2]), None, None, 1e-5), differentiable=False)
add("RMSNorm", lambda t, *rest: F.rms_norm(t, t.shape[-1:], *rest), FLOATS, *[(t, w, epsilon) for t, w, _, epsilon in NORMS], within=SUMMED)


def rotary(t: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, interleaved: bool) -> torch.Tensor:
    """Multiply the pairs as complex numbers."""
    pairs = cos.shape[-1]
    a, b = (t[..., 0 : 2 * pairs : 2], t[..., 1 : 2 * pairs : 2]) if interleaved else (t[..., :pairs], t[..., pairs : 2 * pairs])
    a, b, cos, sin = (u.to(torch.promote_types(t.dtype, torch.float32)) for u in (a, b, cos, sin))
    turned = torch.complex(a, b) * torch.complex(cos, sin)
    features = torch.stack([turned.real, turned.imag], -1 if interleaved else -2).flatten(-2)
    return torch.cat([features.to(t.dtype), t[..., 2 * pairs :]], -1)


ROTATIONS = [((2, 3, 4), (3, 2)), ((2, 3, 2, 6), (2, 3, 1, 3)), ((3, 7), (2,)), ((2,), (1,)), ((2, 3), (0,)), ((0, 4), (2,)), ((2, 0), (0,)), ((67, 9, 64), (67, 1, 32))]
add("Rotary", rotary, FLOATS, *[(x(*t), x(*angles), x(*angles), interleaved) for t, angles in ROTATIONS for interleaved in (False, True)], within=SUMMED)
Q, K, V = x(2, 3, 4), x(2, 5, 4), x(2, 5, 3)
ATTENTIONS: list[Arguments] = [  # q, k, v, then the options: causal, mask, scale
    (Q, K, V, False, None, 0),
    (Q, K, V, True, None, 0.3),
    (Q, K, V, False, mask(3, 5), 0),
    (Q, K, V, True, mask(2, 1, 5), 0),
    (Q, K, V, False, x(2, 3, 5).planted({1: -INF}), 0),
    (Q, K, V, False, given([[0], [1], [0]]).typed(torch.bool), 0),
    (Q, K, V, False, given([[0], [-INF], [0]]), 0),
    (Q.planted({5: NAN}), K, V, False, None, 0),
    (Q, K.planted({5: NAN}), V, False, None, 0),
    (Q, K, V.planted({4: INF}), False, None, 0),
    (K, Q, x(2, 3, 2), True, None, 0),
    (SAME, SAME, SAME, True, SAME, 0),
    (Q, K, V, True, x(5), 0),
    (x(3, 4), x(5, 4), V, False, None, 0),
    (x(2, 2, 3, 4), x(2, 1, 5, 4), x(5, 3), True, None, 0),
    (x(2, 0, 4), K, V, False, None, 0),
    (Q, x(2, 0, 4), x(2, 0, 3), False, None, 0),
    (x(2, 1, 19), x(2, 67, 19), x(2, 67, 21), True, None, 0),
    (x(19, 16), x(35, 16), x(35, 5), True, mask(19, 35), 0),
    (x(2, 67, 32), x(2, 331, 32), x(2, 331, 19), True, None, 0),
    (x(12, 1, 64), x(12, 523, 64), x(12, 523, 64), True, mask(523), 0),
]
add("Attention", attention, FLOATS, *ATTENTIONS, within=SUMMED)
PAGED: list[Arguments] = [  # q, then the options: queries, keys, rivals, window, scale; then the pages
    (x(3, 2, 4), [2, 1], [3, 2], [], 0, 0, *[x(2, 1, w) for w in (4, 3) * 3]),
    (x(4, 4, 2), [3, 1], [5, 3], [0], 2, 0.3, *[x(3, 2, 2) for _ in range(6)]),
    (x(3, 2, 2), [3], [5], [], 2, 0, *[x(3, 2, 2) for _ in range(4)]),
    (x(9, 6, 16), [1, 5, 3], [130, 53, 49], [2], 0, 0, *[x(48, 2, 16) for _ in range(14)]),
    (x(7, 3, 16), [1, 6], [140, 99], [], 70, 0, *[x(48, 3, 16) for _ in range(12)]),
    (x(170, 2, 5), [100, 70], [131, 90], [1], 37, 0, *[x(48, 1, 5) for _ in range(10)]),
    (x(81, 26, 2), [80, 1], [100, 60], [], 0, 0, *[x(50, 1, 2) for _ in range(8)]),
]
add("PagedAttention", paged_attention, FLOATS, *PAGED, within=SUMMED)
IMAGES = x(2, 4, 5, 6)
CONVS: list[Arguments] = [  # x, weight, bias, pairs for stride, padding and dilation, then groups
    (x(1, 2, 4, 5), x(3, 2, 2, 3), x(3), 1, 1, 0, 0, 1, 1, 1),
    (IMAGES, x(2, 4, 3, 2), None, 2, 1, 1, 2, 1, 2, 1),
    (IMAGES, x(6, 2, 3, 3), x(6), 2, 2, 1, 1, 1, 1, 2),
    (IMAGES, x(4, 1, 3, 3), None, 1, 1, 1, 1, 1, 1, 4),
    (IMAGES, x(3, 4, 1, 1), x(3), 1, 1, 0, 0, 1, 1, 1),
    (x(0, 2, 3, 3), x(3, 2, 2, 2), x(3), 1, 1, 0, 0, 1, 1, 1),
    (*[x(2, 2, 3, 3).fixed()] * 2, None, 1, 1, 1, 1, 1, 1, 1),
]
add("Conv2D", conv, FLOATS, *CONVS, within=DOTTED)
POOLS: list[Arguments] = [  # x, then pairs for size, stride and padding
    (x(1, 2, 4, 5), 2, 2, 2, 2, 0, 0),
    (IMAGES, 3, 2, 2, 1, 1, 1),
    (IMAGES, 5, 6, 1, 1, 0, 0),
    (CORNERS.then(lambda t: t[None, None]), 2, 2, 1, 1, 1, 0),
    (ODD_ROWS.then(lambda t: t[None, None]), 1, 2, 1, 2, 0, 0),
    (x(0, 2, 3, 3), 2, 2, 1, 1, 0, 0),
]
add("MaxPool2D", pool(F.max_pool2d), FLOATS, *POOLS, within=ANY_ZERO)
add("AvgPool2D", pool(F.avg_pool2d), FLOATS, *POOLS, within=SUMMED)

ROW, VOLUME = x(2, 4, 9), x(2, 2, 5, 4, 3)
CONVS_ND: list[Arguments] = [  # x, weight, bias, stride, padding, padding after, dilation, groups, same
    (x(1, 2, 5), x(3, 2, 2), x(3), [], [], [], [], 0, False),
    (ROW, x(6, 2, 3), None, [2], [3], [0], [2], 2, False),
    (ROW, x(4, 1, 4), x(4), [], [], [], [], 4, True),
    (IMAGES, x(3, 4, 3, 2), x(3), [2, 1], [0, 2], [1, 0], [1, 2], 1, False),
    (IMAGES, x(8, 1, 3, 3), x(8), [2], [], [], [], 4, True),
    (IMAGES, x(3, 4, 1, 1), None, [], [0], [1], [], 1, False),
    (VOLUME, x(3, 2, 3, 2, 2), x(3), [], [1], [], [], 1, False),
    (VOLUME, x(4, 1, 2, 3, 1), None, [2, 1, 2], [2, 0, 1], [1, 1, 0], [3, 1, 1], 2, False),
    (x(0, 2, 3, 3, 3), x(3, 2, 2, 2, 2), x(3), [], [], [], [], 1, False),
]
add("Conv", spatial.conv, FLOATS, *CONVS_ND, within=DOTTED)
TRANSPOSED: list[Arguments] = [  # x, weight, bias, stride, padding, padding after, output padding, dilation, groups
    (x(1, 2, 5), x(2, 3, 2), x(3), [], [], [], [], [], 0),
    (ROW, x(4, 3, 8), x(3), [4], [2], [], [], [], 1),
    (ROW, x(4, 1, 3), None, [], [1], [0], [2], [3], 4),
    (IMAGES, x(4, 2, 2, 2), x(2), [2], [], [], [], [], 1),
    (IMAGES, x(4, 3, 3, 2), x(6), [2, 3], [1, 0], [0, 2], [1, 2], [1, 2], 2),
    (IMAGES, x(4, 2, 3, 3), None, [], [4, 1], [1, 0], [], [], 1),
    (IMAGES, x(4, 2, 1, 1), None, [], [], [], [1], [2], 1),
    (VOLUME, x(2, 3, 3, 2, 2), x(3), [2, 1, 2], [1, 0, 0], [], [1, 0, 1], [], 1),
    (VOLUME, x(2, 1, 2, 1, 2), None, [3, 1, 1], [0], [2, 0, 1], [], [2, 1, 1], 2),
    (x(0, 2, 2, 2, 2), x(2, 1, 2, 2, 2), x(1), [2], [], [], [], [], 1),
]
add("ConvTranspose", spatial.conv_transpose, FLOATS, *TRANSPOSED, within=DOTTED)
POOLS_ND: list[Arguments] = [  # x, size, stride, padding, padding after, dilation, ceil mode, exclude padding
    (x(1, 2, 5), [2], [], [], [], [], False, False),
    (ROW, [3], [2], [1], [], [], True, True),
    (ROW, [2], [2], [1], [], [], True, False),
    (IMAGES, [3, 2], [2, 3], [1, 0], [], [], True, False),
    (IMAGES, [3], [2], [0], [1], [], False, True),
    (IMAGES, [2], [1, 2], [1, 0], [0, 1], [2], True, True),
    (VOLUME, [2], [], [], [], [], False, False),
    (VOLUME, [3, 2, 2], [2, 1, 2], [1, 1, 0], [], [], True, True),
    (VOLUME.then(torch.round), [2], [1], [1, 0, 0], [0], [2, 1, 1], False, False),
    (x(0, 2, 3, 3, 3), [2], [], [], [], [], False, False),
]
add("MaxPool", spatial.max_pool, FLOATS, *POOLS_ND, within=ANY_ZERO)
add("AvgPool", spatial.avg_pool, FLOATS, *POOLS_ND, within=SUMMED)
GROUPS: list[Arguments] = [
    (x(2, 4, 3), 2, x(4), x(4), 1e-5),
    (IMAGES, 1, None, x(4), 0.1),
    (VOLUME, 2, x(2), None, 1e-5),
    (x(3, 6), 2, None, None, 1e-5),
    (x(2, 2, 67).then(lambda t: t + 30), 2, None, None, 1e-5),
    (x(0, 4, 3), 2, x(4), x(4), 1e-5),
]
add("GroupNorm", spatial.group_norm, FLOATS, *GROUPS, within=SUMMED)
add("InstanceNorm", lambda t, w, b, e: F.instance_norm(t, weight=w, bias=b, eps=e), FLOATS, *[(t, *rest) for t, _, *rest in GROUPS[:3]], within=SUMMED)
PADS: list[Arguments] = [(x(2, 3), 1, 2, 1), (CUBE, 0, 0, 2), (CUBE, -2, 9, 11), (x(1), 0, 2, 2), (x(0, 2), 1, 1, 1), (x(0), 0, 0, 0)]
add("PadWith", spatial.pad_with, ALL, *[(*case, mode) for case in PADS for mode in range(3)])
MIXES: list[Arguments] = [
    (x(4, 3), 0, below(4, 5, 2), x(5, 2)),
    (CUBE, -1, below(5, 7, 3, dtype=I32), x(7, 3)),
    (x(2, 3, 83), 1, below(3, 4, 2), x(4, 2).planted({2: 0, 3: 0, 5: 0})),
    (x(75, 9), 1, below(9, 19, 2), x(19, 2)),
    (CUBE, 1, below(4, 2, 0), x(2, 0)),
    (CUBE, 1, below(4, 0, 2), x(0, 2)),
    (BIG, 0, below(ROWS, 271, 4), x(271, 4)),
    (BIG, 1, below(COLS, 523, 4), x(523, 4)),
]
add("TakeWeighted", lambda t, axis, i, w: (t.movedim(axis, -1)[..., i] * w).sum(-1).movedim(-1, axis), FLOATS, *MIXES, within=SUMMED, any_shapes=True)
NEAREST, NEAREST_EXACT, LINEAR, CUBIC = range(1, 5)
RESIZES: list[Arguments] = [  # x, size, scale, mode, align corners, antialias
    (x(1, 2, 3), [5], [], LINEAR, False, False),
    *[(IMAGES, [7, 4], [], mode, False, False) for mode in range(1, 5)],
    *[(IMAGES, [], [1.7, 0.6], mode, False, False) for mode in range(1, 5)],
    *[(IMAGES, size, [], mode, True, False) for mode in (LINEAR, CUBIC) for size in ([9, 4], [1, 6])],
    *[(x(1, 2, 9, 11), size, [], mode, corners, True) for mode in (LINEAR, CUBIC) for size, corners in (([2, 4], False), ([11, 3], False), ([4, 5], True))],
    *[(VOLUME, [], [2], mode, False, False) for mode in (NEAREST, LINEAR)],
    (x(3, 2, 13, 3), [], [2], NEAREST, False, False),
    (x(0, 2, 3), [5], [], LINEAR, False, False),
]
add("resample.Interpolate", spatial.interpolate, FLOATS, *RESIZES, within=SUMMED)
add("resample.Interpolate", spatial.interpolate, BITS, (x(1, 2, 3), [5], [], NEAREST, False, False), (IMAGES, [], [2], NEAREST_EXACT, False, False))
ADAPTIVE: list[Arguments] = [(x(1, 2, 5), 3), (IMAGES, 3, 4), (IMAGES, 1, 1), (IMAGES, 7, 6), (VOLUME, 2, 3, 1), (x(1, 1, 5).planted({0: INF}), 3)]
add("resample.AdaptiveAvgPool", spatial.adaptive_avg_pool, FLOATS, *ADAPTIVE, within=SUMMED)
GRIDS: list[Arguments] = [  # x, grid, mode, padding, align corners
    (x(2, 2, 3, 4), x(2, 2, 3, 2).then(lambda t: t * 0.8), mode, padding, corners)
    for mode in (LINEAR, NEAREST, CUBIC)
    for padding in range(3)
    for corners in (False, True)
]
GRIDS += [(VOLUME, x(2, 2, 1, 3, 3).then(lambda t: t / 2), mode, padding, False) for mode, padding in ((LINEAR, 0), (NEAREST, 2))]
GRIDS += [(x(1, 2, 1, 3), x(1, 2, 2, 2), LINEAR, 2, True), (x(0, 2, 3, 4), x(0, 2, 3, 2), LINEAR, 0, False)]
add("resample.GridSample", spatial.grid_sample, FLOATS, *with_(GRIDS, False), (*GRIDS[0], True), within=DOTTED)
AFFINES: list[Arguments] = [(x(2, *theta), size, corners) for theta, size in (((2, 3), [3, 4]), ((3, 4), [2, 2, 3])) for corners in (False, True)]
add("resample.AffineGrid", lambda t, size, corners: F.affine_grid(t.double(), [len(t), 1, *size], corners).to(t.dtype), FLOATS, *AFFINES, within=SUMMED)

# Random values, compared as distributions.
N = 20_000
add_random("Uniform", lambda dt, low, high, *shape: torch.empty(shape).uniform_(low, high).to(dt), FLOATS, (DT, -1, 3, 2, N // 2))
add_random("Normal", lambda dt, mean, std, *shape: torch.normal(mean, std, shape).to(dt), FLOATS, (DT, 1, 2, N))
add_random("RandInt", lambda dt, low, high, *shape: torch.randint(low, high, shape, dtype=dt), INTEGERS, (DT, 3, 10, N))
add_random("Bernoulli", lambda p, *shape: torch.full(shape, p).bernoulli().bool(), BOOLS, (0.3, N))
add_random("Permutation", torch.randperm, [torch.int64], (N,))
add_random("Categorical", lambda t: t.double().softmax(-1).multinomial(1)[:, 0], FLOATS, (given([[0, 1, -INF, 2, -1]] * N),))
add_random("Categorical", lambda t: t.double().softmax(-1).multinomial(1)[:, 0], F32, (given([[1e20, 0, 1e20]] * N),))

# fmt: on

fixture.write()
