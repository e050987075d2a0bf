"""Fits the approximations in asmgen/internal/formula, and prints their coefficients.

Each float32 fit minimises the greatest relative error by Lawson's iteration. Coefficients
are printed from the constant term up. It needs mpmath, which PyTorch installs.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import mpmath
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


def fit(
    name: str,
    f: Callable[[float], float],
    span: tuple[float, float],
    degrees: tuple[int, int],
) -> None:
    """Fits p/q to f on span. The constant term of q is 1."""
    nodes = np.cos(np.pi * (np.arange(4000) + 0.5) / 4000)
    x: Array = span[0] + (span[1] - span[0]) * (nodes + 1) / 2
    y: Array = np.array([f(float(v)) for v in x])
    top = np.vander(x, degrees[0] + 1, increasing=True)
    bottom = np.vander(x, degrees[1] + 1, increasing=True)
    weight: Array = np.ones_like(x)
    denominator: Array = np.ones_like(x)
    for _ in range(200):
        rows = np.sqrt(weight) / (y * denominator)
        system = np.hstack([top, -y[:, None] * bottom[:, 1:]]) * rows[:, None]
        solution = np.linalg.lstsq(system, y * rows, rcond=1e-18)[0]
        p = solution[: degrees[0] + 1]
        q = np.concatenate([[1.0], solution[degrees[0] + 1 :]])
        denominator = bottom @ q
        error = np.abs(top @ p / denominator / y - 1)
        weight = weight * error / np.sum(weight * error)
    print(f"{name}: relative error {error.max():.1e}")
    for coefficients in (p, q)[: 1 + (degrees[1] > 0)]:
        print("   ", ", ".join(str(np.float32(c)) for c in coefficients))


def fit_normal_tail_in_float64() -> None:
    """Interpolates at Chebyshev's nodes, in more digits than NumPy has."""

    def tail(t: float) -> float:
        a = 5 * (1 + t) / (1 - t)
        return (a + 1) * mpmath.erfc(a / mpmath.sqrt(2)) * mpmath.exp(a * a / 2) / 2

    with mpmath.workdps(50):
        p, error = mpmath.chebyfit(tail, [-1, mpmath.mpf(34) / 44], 23, error=True)
    print(f"normalTail64: absolute error {float(error):.1e}")
    print("   ", ", ".join(str(float(c)) for c in reversed(p)))


def main() -> None:
    fit("expTail", lambda r: (math.expm1(r) - r) / r**2, (-0.347, 0.347), (4, 0))
    fit("logTail", lambda f: (math.log1p(f) - f) / f**2, (-0.293, 0.415), (8, 0))
    fit("sinTail", lambda s: (math.sin(s**0.5) / s**0.5 - 1) / s, (1e-4, 0.64), (2, 0))
    fit("cosTail", lambda s: (math.cos(s**0.5) - 1) / s, (1e-4, 0.64), (3, 0))
    fit("erfNearZero", lambda s: math.erf(s**0.5) / s**0.5, (1e-9, 1), (6, 0))
    fit(
        "normalTail",
        lambda a: 0.5 * math.erfc(a / math.sqrt(2)) * math.exp(a * a / 2),
        (0, 15),
        (4, 5),
    )
    fit_normal_tail_in_float64()


if __name__ == "__main__":
    main()
