"""Make the inputs of ops_cases.py, run its references, and pack the fixture.

The fixture is gzip of a line of JSON and then the arrays' bytes. An array is stored
once however many cases use it, and only up to where its elements start to repeat.
Large inputs repeat after 37 elements, so most large results repeat too, and every
element of them is checked at little cost in size. 37 is prime, so it divides no
vector width or tile size, and a kernel that slips cannot land on equal values.

A small case from floats to floats also holds a cotangent for each result, and the
gradient of each input. NaN there means that any value will do.
"""

import gzip
import json
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

PERIOD = 37
LARGE = 20_000  # elements; a case with more runs for two types only
SMALL = 5_000  # elements; a case with more has no gradients
QUANTILES = 33
INF, NAN = math.inf, math.nan

Reference = Callable[..., Any]
Arguments = tuple[Any, ...]

DT = object()  # stands for the case's element type among its arguments


@dataclass(frozen=True)
class Tolerance:
    """How far a float may be from the exact result. compare.go explains the fields."""

    epsilons: float = 0
    in_float64: float = 0
    floor: float = 0
    any_zero: bool = False


@dataclass(frozen=True)
class Input:
    """A tensor argument, for any element type and place among the arguments."""

    make: Callable[[torch.dtype, int], Tensor]

    def then(self, change: Callable[[Tensor], Tensor]) -> "Input":
        return Input(lambda dtype, place: change(self.make(dtype, place)))

    def typed(self, dtype: torch.dtype) -> "Input":
        """Have this type, whatever the case's is."""
        return Input(lambda _, place: self.make(dtype, place))

    def fixed(self) -> "Input":
        """Be the same tensor in every place."""
        return Input(lambda dtype, _: self.make(dtype, 0))

    def planted(self, values: dict[int, float]) -> "Input":
        """Have these values at these row-major positions."""

        def plant(t: Tensor) -> Tensor:
            for position, value in values.items():
                t.view(-1)[position] = value
            return t

        return self.then(plant)


def cycle(values: Tensor, shape: Sequence[int]) -> Tensor:
    return values[torch.arange(math.prod(shape)) % max(len(values), 1)].reshape(shape)


def drawn(
    shape: Sequence[int], draw: Callable[[np.random.Generator, torch.dtype, int], Any]
) -> Input:
    def make(dtype: torch.dtype, place: int) -> Tensor:
        size = math.prod(shape)
        values = draw(
            np.random.default_rng(place), dtype, size if size < 64 else PERIOD
        )
        return cycle(torch.from_numpy(values).to(dtype), shape)

    return Input(make)


def x(*shape: int) -> Input:
    """Ordinary values."""

    def draw(rng: np.random.Generator, dtype: torch.dtype, n: int) -> Any:
        if dtype.is_floating_point:
            return rng.normal(0, 1.5, n)
        return (
            rng.integers(0, 2, n) if dtype == torch.bool else rng.integers(-99, 99, n)
        )

    return drawn(shape, draw)


def below(limit: int, *shape: int, dtype: torch.dtype = torch.int64) -> Input:
    """Indices."""
    return drawn(shape, lambda rng, _, n: rng.integers(0, limit, n)).typed(dtype)


def mask(*shape: int) -> Input:
    return x(*shape).typed(torch.bool)


def given(values: Any) -> Input:
    return Input(lambda dtype, _: torch.tensor(values, dtype=torch.float64).to(dtype))


def edge_values(dtype: torch.dtype) -> Tensor:
    """The values where operations go wrong, the most telling first."""
    if dtype == torch.bool:
        return torch.tensor([False, True, True])
    if not dtype.is_floating_point:
        i = torch.iinfo(dtype)
        whole = [0, 1, -1, 2, -2, 3, 7, -7, i.min, i.max, i.min + 1, i.max - 1, 100]
        return torch.tensor(whole).to(dtype)
    f = torch.finfo(dtype)
    values = [NAN, INF, -INF, 0.0, -0.0, 1, -1, 2, -3, 0.5, -2.5, f.max, f.tiny]
    values += [-f.max, f.tiny / 4, -f.tiny / 4, -0.5, 1.5, 2.5, 0.5 - f.eps / 4]
    values += [1 / f.eps + 1, 0.5 / f.eps + 0.5, 1 + f.eps, -1 + f.eps, math.pi / 2]
    values += [19.5, 20.5, -20.5, 88.5, 89, -87, -104, 709.5, 710, -746, 1e4, -6e4]
    return torch.tensor(values, dtype=torch.float64).to(dtype)


def edges(*shape: int) -> Input:
    return Input(lambda dtype, _: cycle(edge_values(dtype), shape))


def magnitudes(dtype: torch.dtype, _: int) -> Tensor:
    """Values of both signs and many magnitudes."""
    sizes = torch.logspace(-6, 1.9, 48, dtype=torch.float64)
    values = torch.cat([sizes, -sizes])
    return (values if dtype.is_floating_point else values.long()).to(dtype)


MAGNITUDES = Input(magnitudes)
# Together these give every pair of the first 13 edge values.
LEFT = edges(13).then(lambda t: t.repeat_interleave(13))
RIGHT = edges(13).then(lambda t: t.repeat(13))


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def period_of(elements: Any) -> int:
    """Return the least shift under which the rows of elements repeat."""
    for shift in np.flatnonzero((elements[1:] == elements[:1]).all(axis=1)) + 1:
        near = elements[shift : shift + 64]
        if np.array_equal(near, elements[: len(near)]) and np.array_equal(
            elements[shift:], elements[:-shift]
        ):
            return int(shift)
    return len(elements)


class Fixture:
    def __init__(self, package: Path, only: Sequence[str]) -> None:
        self.package, self.only = package, only
        self.path = package / "testdata/cases.bin.gz"
        self.operations: dict[str, dict[str, Any]] = {}
        self.cases: list[dict[str, Any]] = []
        self.arrays: dict[tuple[str, tuple[int, ...], int, int], int] = {}
        self.offsets: dict[bytes, int] = {}
        self.size = 0
        if only:
            self.read_other_cases()

    def read_other_cases(self) -> None:
        """Keep every array too, so that the cases' numbers for them still hold."""
        line, _, data = gzip.decompress(self.path.read_bytes()).partition(b"\n")
        index = json.loads(line)
        self.cases = [c for c in index["cases"] if c["op"] not in self.only]
        for i, a in enumerate(index["arrays"]):
            start, size = a["offset"], a["bytes"]
            self.arrays[a["type"], tuple(a["shape"]), start, size] = i
            self.offsets[data[start : start + size]] = start
        self.size = len(data)

    def declare(self, op: str) -> bool:
        """Note an operation, and say whether to compute its cases."""
        self.operations.setdefault(op, {})
        return not self.only or op in self.only

    def store(self, t: Tensor, shape: Sequence[int] | None = None) -> int:
        flat = t.flatten().clone(memory_format=torch.contiguous_format)
        if t.is_floating_point():
            flat[flat.isnan()] = NAN  # one spelling, so that it repeats
        data = b""
        if t.numel() > 0:
            elements = flat.view(torch.uint8).numpy().reshape(-1, t.element_size())
            repeats = len(elements) if shape is not None else period_of(elements)
            data = elements[:repeats].tobytes()
        if data not in self.offsets:
            self.offsets[data] = self.size
            self.size += len(data)
        dims = tuple(t.shape if shape is None else shape)
        key = (type_name(t.dtype), dims, self.offsets[data], len(data))
        return self.arrays.setdefault(key, len(self.arrays))

    def spell(self, argument: Any) -> str:
        if isinstance(argument, Tensor):
            return str(self.store(argument))
        if isinstance(argument, torch.dtype):
            return type_name(argument)
        return str(argument)

    def record(
        self, op: str, dtype: torch.dtype, args: list[Any], want: list[int]
    ) -> None:
        spelled = [self.spell(a) for a in args]
        case = {"op": op, "type": type_name(dtype), "args": spelled, "want": want}
        self.cases.append(case)

    def add(
        self,
        op: str,
        reference: Reference,
        types: Sequence[torch.dtype],
        *cases: Arguments,
        widen: bool = True,
        twin: Reference | None = None,
        differentiable: bool = True,
        within: Tolerance | None = None,
        any_shapes: bool = False,
    ) -> None:
        """Add each case, whose arguments are in the order of ebb's method, for each type.

        With widen, floats are computed in float64 and rounded once, so the expected
        values carry none of the reference's own error. A twin stands in for a
        reference that PyTorch cannot differentiate.

        The last two hold for all of the operation's cases. It must come within the
        tolerance, and any_shapes says that its tensors' shapes need not agree.
        """
        wanted = self.declare(op)
        if within:
            self.operations[op]["tolerance"] = asdict(within)
        if any_shapes:
            self.operations[op]["any_shapes"] = True
        if not wanted:
            return
        second = types[zlib.crc32(op.encode()) % len(types)]
        for case in cases:
            for dtype in types:
                args = bind(case, dtype)
                if is_large(args) and dtype not in (types[0], second):
                    continue
                wide = widen and dtype.is_floating_point
                tensors = listed(reference(*(widened(a) if wide else a for a in args)))
                if wide:
                    tensors = [
                        t.to(dtype) if t.is_floating_point() else t for t in tensors
                    ]
                self.record(op, dtype, args, [self.store(t) for t in tensors])
                if differentiable and has_gradients(args, tensors):
                    self.add_gradients(twin or reference, args, tensors)

    def add_gradients(
        self, reference: Reference, args: list[Any], results: list[Tensor]
    ) -> None:
        """Add them to the last case."""
        cotangents = [
            x(*r.shape).make(r.dtype, 100 + i)
            for i, r in enumerate(results)
            if r.is_floating_point()
        ]
        exact = gradients(reference, [widened(a) for a in args], cotangents)
        native = gradients(reference, args, cotangents)
        self.cases[-1] |= {
            "cotangents": [self.store(t) for t in cotangents],
            "gradients": [self.store(t) for t in map(settled, exact, native)],
        }

    def add_random(
        self,
        op: str,
        reference: Reference,
        types: Sequence[torch.dtype],
        case: Arguments,
    ) -> None:
        """Add a case whose expected values are evenly spaced quantiles of many draws."""
        if not self.declare(op):
            return
        for dtype in types:
            torch.manual_seed(0)
            args = bind(case, dtype)
            draws = [reference(*args) for _ in range(20)]
            ordered = torch.stack(draws).flatten().sort().values
            picks = torch.arange(QUANTILES) * (len(ordered) - 1) // (QUANTILES - 1)
            self.record(op, dtype, args, [self.store(ordered[picks], draws[0].shape)])

    def write(self) -> None:
        if unknown := set(self.only) - set(self.operations):
            raise SystemExit(f"no line adds {', '.join(sorted(unknown))}")
        cases = [c for c in self.cases if c["op"] in self.operations]
        fields = ("type", "shape", "offset", "bytes")
        arrays = [dict(zip(fields, key, strict=True)) for key in self.arrays]
        index = json.dumps(
            {"operations": self.operations, "arrays": arrays, "cases": cases},
            separators=(",", ":"),
        )
        data = index.encode() + b"\n" + b"".join(self.offsets)
        self.path.write_bytes(gzip.compress(data, mtime=0))
        (self.package / "functions.go").write_text(function_table(self.operations))
        print(f"{len(cases)} cases, {self.path.stat().st_size} bytes")


def function_table(operations: Iterable[str]) -> str:
    """Return Go source that lists the functions, since reflection finds only methods."""
    names = sorted(name for name in operations if "." in name)
    packages = sorted({name.partition(".")[0] for name in names})
    imports = "".join(f'import "github.com/ebbml/ebb/{p}"\n\n' for p in packages)
    rows = "".join(f'\n\t{{"{name}", {name}}},' for name in names)
    end = "\n" if names else ""
    return (
        "// Code generated by reference/ops_cases.py. DO NOT EDIT.\n\n"
        f"package conformance\n\n{imports}var functions = []function{{{rows}{end}}}\n"
    )


def bind(case: Arguments, dtype: torch.dtype) -> list[Any]:
    return [
        a.make(dtype, place) if isinstance(a, Input) else dtype if a is DT else a
        for place, a in enumerate(case)
    ]


def is_large(args: Iterable[Any]) -> bool:
    return any(isinstance(a, Tensor) and a.numel() > LARGE for a in args)


def listed(results: Any) -> list[Tensor]:
    several = isinstance(results, (tuple, list))
    return [torch.as_tensor(r) for r in (results if several else [results])]


def is_float(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.is_floating_point()


def has_gradients(args: list[Any], results: list[Tensor]) -> bool:
    sizes = [t.numel() for t in args + results if isinstance(t, Tensor)]
    return any(map(is_float, args)) and is_float(results[0]) and max(sizes) <= SMALL


def gradients(
    reference: Reference, args: list[Any], cotangents: list[Tensor]
) -> list[Tensor]:
    """Return the gradient of each float argument, which is 0 where none flows."""
    args = [a.clone().requires_grad_() if is_float(a) else a for a in args]
    results = [r for r in listed(reference(*args)) if is_float(r)]
    for result, cotangent in zip(results, cotangents, strict=True):
        if result.requires_grad:
            grad = cotangent.to(result.dtype)
            torch.autograd.backward(result, grad, retain_graph=True)
    return [
        torch.zeros_like(a) if a.grad is None else a.grad for a in args if is_float(a)
    ]


def settled(exact: Tensor, native: Tensor) -> Tensor:
    """Round a gradient, with NaN where PyTorch itself misses it in that type."""
    rounded = exact.to(native.dtype)
    slack = torch.finfo(native.dtype).eps * (1 if native.element_size() == 2 else 16)
    near = (native - exact).abs() <= slack * exact.abs().clamp(min=4)
    return rounded.where(near & exact.isfinite() | (native == rounded), NAN)


def widened(argument: Any) -> Any:
    return argument.double() if is_float(argument) else argument
