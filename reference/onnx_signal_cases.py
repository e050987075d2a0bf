"""Write onnx/testdata/signal.jsonl.gz: transforms, Einsum, Det and selection by value.

The outputs are ONNX Runtime's, or those of ONNX's reference where that lacks a form. It needs
the packages of requirements-current.txt.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx_fixture import TESTDATA, Case, against_runtime, case, model_of, node, write

DOUBLE = 11  # in TensorProto.DataType
rng = np.random.default_rng(0)
numbers = itertools.count()


def floats(*shape: int, dtype: Any = np.float32) -> Any:
    return (rng.integers(-16, 17, shape) / 8).astype(dtype)


def one(
    op: str,
    opset: int,
    inputs: list[Any],
    outputs: str = "y",
    runtime: bool = True,
    **attributes: Any,
) -> Case:
    """None is an input that is left out."""
    names = ["_" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {k: np.asarray(x) for k, x in zip(names, inputs, strict=True) if k != "_"}
    model = model_of(
        [node(op, " ".join(names), outputs, **attributes)], given, outputs, opset
    )
    name = f"{op}_{opset}_{next(numbers)}"
    if runtime:
        return against_runtime(name, model, given, atol=1e-4)
    evaluator: Any = ReferenceEvaluator(model)
    return case(
        name, model, [(given, evaluator.run(None, given))], rtol=1e-3, atol=1e-4
    )


def transforms() -> Iterator[Case]:
    for parts, inverse, onesided in itertools.product((1, 2), (0, 1), (0, 1)):
        flags: dict[str, Any] = {
            "runtime": not onesided or parts == 1 + inverse,
            "inverse": inverse,
            "onesided": onesided,
        }
        yield one("DFT", 17, [floats(2, 6, 5, parts)], **flags)
        yield one(
            "DFT", 17, [floats(2, 3, 5, parts, dtype=np.float64), 11], axis=-2, **flags
        )
        yield one("DFT", 20, [floats(2, 7, parts)], **flags)
        flags["runtime"] = False
        yield one("DFT", 20, [floats(6, 2, parts), 4, 0], **flags)
    for parts, onesided in itertools.product((1, 2), (0, 1)):
        signal = floats(2, 23, parts)
        yield one(
            "STFT", 17, [signal, 3, floats(8)], runtime=parts == 1, onesided=onesided
        )
        yield one(
            "STFT", 17, [signal, 9, None, 7], runtime=parts == 1, onesided=onesided
        )
        yield one("STFT", 17, [signal, 2], runtime=False, onesided=onesided)
    yield one("STFT", 17, [floats(2, 23), 3, floats(8), 8])
    # As in Kokoro, most bins of a constant frame are tiny, and must not become 0.
    level, window = np.full((1, 20), -0.098, "f"), np.hanning(21)[:20].astype("f")
    bins = np.fft.rfft(level.astype("d") * window)[None]
    want = np.stack([bins.real, bins.imag], -1).astype("f")
    nodes = [node("STFT", "x step window", "y")]
    model = model_of(nodes, {"x": level}, "y", 17, step=5, window=window)
    yield case("STFT_faint", model, [({"x": level}, [want])], atol=1e-13)
    for op, periodic in itertools.product(("Hann", "Hamming", "Blackman"), (0, 1)):
        yield one(
            f"{op}Window",
            17,
            [np.int32(9)],
            periodic=periodic,
            output_datatype=DOUBLE,
        )
    for bands, length, rate, low, high in (
        (80, 400, 16000, 0, 8000),
        (12, 63, 22050, 125, 7600),
    ):
        yield one(
            "MelWeightMatrix",
            17,
            [bands, length, rate, np.float32(low), np.float32(high)],
        )


def algebra() -> Iterator[Case]:
    yield one(
        "Einsum",
        12,
        [floats(2, 3, 4), floats(4, 5), floats(5)],
        equation="...j, jk, k -> ...",
    )
    yield one("Einsum", 12, [floats(3, 3, dtype=np.int64) * 1000003], equation="ii")
    yield one(
        "Einsum", 12, [np.full(3, 200, np.uint16)] * 2, runtime=False, equation="i,i"
    )
    yield one("Det", 11, [floats(2, 1, 4, 4)])
    yield one("Det", 22, [np.ones((3, 3), np.float32)])


def selections() -> Iterator[Case]:
    words = np.array(
        [["pear", "", "fig"], ["apple", "pear", ""], ["pear", "", "fig"]], dtype=object
    )
    for x in (
        floats(3, 4) > 0,
        floats(2, 3, 2, dtype=np.int64),
        floats(0, 3),
        np.zeros(4, np.float32),
    ):
        yield one("NonZero", 9, [x])
    yield one("NonZero", 13, [words], runtime=False)
    for mask in [True, False], [False, True, True, False, True], [False]:
        yield one("Compress", 9, [floats(2, 3), mask])
        yield one("Compress", 11, [words, mask], axis=-1)
    rows = np.array([[3, 1], [0, 2], [3, 1], [0, -1], [0, 2]])
    for order in 0, 1:
        for x in words, rows, rows.astype(np.float32):
            yield one("Unique", 11, [x], "y i j n", sorted=order)
            yield one("Unique", 11, [x], "y i j n", sorted=order, axis=0)
        yield one(
            "Unique",
            11,
            [rows.astype(np.uint64)],
            "y i j n",
            runtime=False,
            sorted=order,
        )


write(TESTDATA / "signal.jsonl.gz", [*transforms(), *algebra(), *selections()])
