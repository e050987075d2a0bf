"""Print, with NumPy, the figures that the examples of packages linalg and fft must print."""

from typing import Any

import numpy as np


def show(name: str, values: Any, digits: int = 3) -> None:
    print(name, *(f"{v:.{digits}f}" for v in np.ravel(values)))


data = np.array(
    [[2.5, 2.4, 0.5], [0.5, 0.7, 0.1], [2.2, 2.9, 0.8], [1.9, 2.2, 0.2], [3.1, 3, 0.9]]
)
centered = data - data.mean(0)
_, singular, vt = np.linalg.svd(centered, full_matrices=False)
show("shares", singular**2 / (singular**2).sum())
show("scores", centered @ vt[0] * np.sign(vt[0, abs(vt[0]).argmax()]))

show("parabola", np.polyfit(range(5), [1.1, 1.9, 5.2, 9.8, 17.1], 2)[::-1])

x, queries = np.linspace(0, 5, 8), np.array([1, 2.5, 6])
y, squares = np.sin(x), (x[:, None] - x) ** 2
kernel, cross = np.exp(-squares / 2), np.exp(-((x[:, None] - queries) ** 2) / 2)
inverse = np.linalg.inv(kernel + 0.01 * np.eye(8))
show("mean", y @ inverse @ cross)
show("variance", 1 - np.diag(cross.T @ inverse @ cross))
show(
    "slope",
    np.trace((inverse - np.outer(inverse @ y, inverse @ y)) @ (kernel * squares)) / 2,
)

t = np.arange(8000) / 8000
signal = np.sin(2 * np.pi * t * (400 + 1000 * t))
frames = np.lib.stride_tricks.sliding_window_view(signal, 400)[::1600]
power = abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
show("decibels", 10 * np.log10(power.max(1)), 0)
show("centroids", power @ np.fft.rfftfreq(400, 1 / 8000) / power.sum(1), 0)

show("convolution", np.convolve([1, 2, 3], [4, 5, 6]), 0)
