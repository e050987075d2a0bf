"""Write PyTorch's results and gradients for packages linalg and fft.

It needs the packages of requirements-current.txt. A case is named by its function and a
few words. Its arrays are CASE/inI, outI, weightI (the cotangent of result I), gradI and,
where the second derivative is to be checked, directionI. internal/test/torchcase reads them.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, fft, linalg

ROOT = Path(__file__).resolve().parent.parent
torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
arrays: dict[str, Any] = {}


def x(*shape: int) -> Tensor:
    return torch.randn(shape).float().double()


def add(
    name: str,
    function: Callable[..., Any],
    *inputs: Tensor,
    order: int = 2,
    direction: Callable[[Tensor], Tensor] = torch.clone,
) -> None:
    """Add a case that has derivatives up to an order."""
    leaves = [t.clone().requires_grad_() for t in inputs]
    result = function(*leaves)
    outputs = list(result) if isinstance(result, tuple) else [result]
    found = {"in": list(inputs), "out": outputs}
    if order > 0:
        found["weight"] = [x(*t.shape) for t in outputs]
        loss = sum((t * w).sum() for t, w in zip(outputs, found["weight"], strict=True))
        found["grad"] = list(torch.autograd.grad(torch.as_tensor(loss), leaves))
    if order > 1:
        found["direction"] = [direction(x(*t.shape)) for t in inputs]
    for kind, tensors in found.items():
        for i, t in enumerate(tensors):
            arrays[f"{name}/{kind}{i}"] = t.detach().contiguous().numpy()


def write(package: str) -> None:
    np.savez_compressed(ROOT / package / "testdata/torch.npz", **arrays)
    arrays.clear()


def conditioned(*shape: int) -> Tensor:
    """Return matrices whose singular values are spread from 1 to 3."""
    u, values, vt = linalg.svd(x(*shape), full_matrices=False)
    return u * torch.linspace(3, 1, values.shape[-1]) @ vt


def symmetric(a: Tensor) -> Tensor:
    return (a + a.mT) / 2


def definite(*shape: int) -> Tensor:
    a = conditioned(*shape)
    return symmetric(a @ a.mT)


def signs(rows: Tensor) -> Tensor:
    """Return the sign of the element of greatest magnitude in each row."""
    return rows.gather(-1, rows.abs().argmax(-1, keepdim=True)).sign().detach()


def eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = linalg.eigh(a)
    return values, vectors * signs(vectors.mT).mT


def svd(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    u, values, vt = linalg.svd(a, full_matrices=False)
    return u * signs(vt).mT, values, vt * signs(vt)


def linalg_cases() -> None:
    sides = {
        "one": ((4, 4), (4, 2)),
        "shared": ((3, 3), (2, 3, 2)),
        "broadcast": ((2, 1, 3, 3), (4, 3, 1)),
        "single": ((1, 1), (1, 1)),
        "blocks": ((19, 19), (19, 3)),
    }
    for name, (a, b) in sides.items():
        add(f"Solve {name}", linalg.solve, conditioned(*a), x(*b))
        factor = linalg.cholesky(definite(*a)) + x(*a).triu(1)
        add(
            f"CholeskySolve {name}",
            lambda f, r: torch.cholesky_solve(r, f.tril()),
            factor,
            x(*b),
        )
    for kind in "Lower", "Upper", "UnitLower", "UnitUpper":
        solve = partial(
            linalg.solve_triangular, upper="Upper" in kind, unitriangular="Unit" in kind
        )
        add(f"{kind} batch", solve, x(2, 4, 4) / 2 + 3 * torch.eye(4), x(4, 3))
    add("Solve vector", linalg.solve, conditioned(2, 3, 3), x(3))
    add("Solve vectors", linalg.solve, conditioned(2, 3, 3), x(2, 3))
    add(
        "Solve scaled",
        linalg.solve,
        torch.diag(torch.tensor([1, 1e-20])),
        x(2),
        order=0,
    )
    add("Solve empty", linalg.solve, x(0, 3, 3), x(0, 3, 2), order=1)

    for name, square in {
        "one": (5, 5),
        "batch": (2, 2, 3, 3),
        "single": (1, 1),
        "empty": (2, 0, 0),
    }.items():
        add(f"Inv {name}", linalg.inv, conditioned(*square))
        add(f"Det {name}", linalg.det, conditioned(*square))
        add(f"SlogDet {name}", linalg.slogdet, conditioned(*square))
        add(f"Cholesky {name}", linalg.cholesky, definite(*square), direction=symmetric)
        add(f"Eigvalsh {name}", linalg.eigvalsh, definite(*square), direction=symmetric)
        if name != "empty":
            add(
                f"Eigh {name}",
                eigh,
                definite(*square) - 4 * torch.eye(square[-1]),
                direction=symmetric,
            )
    lower = definite(4, 4) + x(4, 4).triu(1)
    add("Cholesky lower", linalg.cholesky, lower, order=1)
    add("Eigh lower", eigh, lower, order=1)
    add("Eigvalsh repeated", linalg.eigvalsh, torch.eye(3), order=0)
    singular = torch.tensor(
        [
            [[1.0, 2, 3], [2, 4, 6], [1, 0, 1]],
            [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
            [[0] * 3] * 3,
        ]
    )
    # The product of rows is a polynomial, whose gradient needs no inverse.
    add(
        "Det singular",
        lambda a: (a[:, 0] * linalg.cross(a[:, 1], a[:, 2])).sum(-1),
        singular,
        order=1,
    )
    add("SlogDet singular", linalg.slogdet, singular[::2], order=0)
    add("LU singular", linalg.lu, singular[::2], order=0)

    for name, shape in {
        "square": (4, 4),
        "tall": (2, 5, 3),
        "wide": (2, 3, 5),
        "column": (3, 1),
        "row": (1, 3),
    }.items():
        add(f"LU {name}", linalg.lu, conditioned(*shape))
        add(f"QR {name}", linalg.qr, conditioned(*shape))
        add(f"SVD {name}", svd, conditioned(*shape))
        add(f"SVDVals {name}", linalg.svdvals, conditioned(*shape))
        add(f"Pinv {name}", linalg.pinv, conditioned(*shape))
        add(
            f"LstSq {name}",
            lambda a, b: linalg.pinv(a) @ b,
            conditioned(*shape),
            x(shape[-2], 2),
        )
    add(
        "LstSq vector",
        lambda a, b: linalg.lstsq(a, b).solution,
        conditioned(7, 3),
        x(7),
    )
    low_rank = (x(6, 2) * 2).round() @ (x(2, 4) * 2).round()
    add("Pinv deficient", linalg.pinv, low_rank, order=1)
    add(
        "LstSq deficient",
        lambda a, b: linalg.pinv(a) @ b,
        low_rank,
        x(2, 6, 2),
        order=1,
    )
    add(
        "MatrixRank batch",
        lambda a: linalg.matrix_rank(a).double(),
        torch.stack([low_rank, x(6, 4), 0 * low_rank]),
        order=0,
    )
    for name, shape in {"no rows": (0, 3), "no columns": (3, 0)}.items():
        add(
            f"LU {name}",
            lambda a: (torch.eye(len(a)), *linalg.lu(a)[1:]),
            x(*shape),
            order=0,
        )
        add(f"QR {name}", linalg.qr, x(*shape), order=0)
        add(f"SVD {name}", partial(linalg.svd, full_matrices=False), x(*shape), order=0)
        add(
            f"LstSq {name}",
            lambda a, b: linalg.pinv(a) @ b,
            x(*shape),
            x(shape[0], 2),
            order=0,
        )
    write("linalg")


def on_pairs(function: Callable[..., Tensor], **options: Any) -> Callable[..., Tensor]:
    """Take complex inputs, and give any complex result, with a last axis of 2."""
    return lambda *zs: as_pairs(function(*map(torch.view_as_complex, zs), **options))


def on_reals(function: Callable[..., Tensor], **options: Any) -> Callable[..., Tensor]:
    return lambda *xs: as_pairs(function(*xs, **options))


def as_pairs(t: Tensor) -> Tensor:
    return torch.view_as_real(t.resolve_conj()) if t.is_complex() else t


def fft_cases() -> None:
    for n in 1, 2, 7, 12, 17, 38:
        add(f"FFT {n}", on_pairs(fft.fft), x(2, n, 2))
        add(f"IFFT {n}", on_pairs(fft.ifft), x(n, 2))
        add(f"RFFT {n}", on_reals(fft.rfft), x(2, n))
        add(f"IRFFT{n} given", on_pairs(fft.irfft, n=n), x(2, n // 2 + 1, 2))
    add("IRFFT even", on_pairs(fft.irfft), x(2, 5, 2))
    variants: dict[str, dict[str, Any]] = {
        "First": {"dim": [0], "norm": "ortho"},
        "Planes": {"dim": [-2, -1], "norm": "forward"},
        "Resized": {"s": [4, 8]},
        "Mixed": {"dim": [2, 0, 1], "s": [3, 11, 5], "norm": "ortho"},
    }
    for name, options in variants.items():
        add(f"FFT{name} cube", on_pairs(fft.fftn, **options), x(3, 6, 5, 2))
        add(f"IFFT{name} cube", on_pairs(fft.ifftn, **options), x(3, 6, 5, 2))
        add(f"RFFT{name} cube", on_reals(fft.rfftn, **options), x(3, 6, 5))
        add(f"IRFFT{name} cube", on_pairs(fft.irfftn, **options), x(3, 6, 5, 2))

    frames: dict[str, dict[str, Any]] = {
        "Default": {"n_fft": 8},
        "Zeros": {
            "n_fft": 11,
            "hop_length": 3,
            "win_length": 8,
            "pad_mode": "constant",
            "normalized": True,
        },
        "Plain": {"n_fft": 8, "hop_length": 5, "center": False},
    }
    for name, options in frames.items():
        window = x(8).abs() + 0.5
        add(
            f"STFT{name} batch",
            on_reals(
                lambda t, w, o=options: torch.stft(
                    t, window=w, return_complex=True, **o
                )
            ),
            x(2, 21),
            window,
        )
        back = {k: v for k, v in options.items() if k != "pad_mode"} | (
            {"length": 13} if name == "Zeros" else {}
        )
        spectra = x(2, options["n_fft"] // 2 + 1, 5, 2)
        add(
            f"ISTFT{name} batch",
            lambda z, w, o=back: torch.istft(torch.view_as_complex(z), window=w, **o),
            spectra,
            window,
        )
    add(
        "STFTBare vector",
        on_reals(torch.stft, n_fft=6, window=torch.ones(6), return_complex=True),
        x(9),
    )

    add("Complex broadcast", on_reals(torch.complex), x(2, 1), x(3))
    add("Mul broadcast", on_pairs(torch.mul), x(2, 1, 2), x(3, 2))
    parts = {
        "Real": torch.real,
        "Imag": torch.imag,
        "Abs": torch.abs,
        "Angle": torch.angle,
        "Conj": torch.conj,
    }
    for name, part in parts.items():
        add(f"{name} matrix", on_pairs(part), x(2, 3, 2))
    add("Power matrix", on_pairs(lambda z: z.abs() ** 2), x(2, 3, 2))
    add("Shift matrix", fft.fftshift, x(4, 5))
    add("InverseShift matrix", fft.ifftshift, x(4, 5))
    windows = (
        torch.hann_window,
        torch.hamming_window,
        torch.blackman_window,
        torch.bartlett_window,
    )
    for n in 0, 1, 2, 7, 8:
        # The input gives only the length.
        add(
            f"Windows {n}",
            lambda t: tuple(
                w(len(t), periodic=p) for w in windows for p in (True, False)
            ),
            x(n),
            order=0,
        )
        add(
            f"Frequencies {n + 1}",
            lambda t: (fft.fftfreq(len(t), 0.25), fft.rfftfreq(len(t), 0.25)),
            x(n + 1),
            order=0,
        )
    write("fft")


linalg_cases()
fft_cases()
