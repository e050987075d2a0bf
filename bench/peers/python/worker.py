"""What the Python peers share. Package worker, in Go, describes the protocol.

A work's function takes the row's sizes, and returns a step and the result to compare.
"""

import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Step = Callable[[], Any]
Job = tuple[Step, list[float]]

PROMPT = [464, 20013, 2925, 503, 290]
order: dict[str, Any] = {}
figures: dict[str, float] = {}


def noise(seed: int, shape: Sequence[int]) -> Any:
    h = np.arange(seed << 24, (seed << 24) + math.prod(shape), dtype=np.uint32)
    h *= 2654435761
    h ^= h >> 15
    h *= 2246822519
    h >>= 16
    return h.reshape(shape)


def floats(seed: int, *shape: int) -> Any:
    """Return values in [-1, 1), aligned to a cache line as ebb's are."""
    values = aligned(*shape)
    values[...] = noise(seed, shape)
    values /= 32768
    values -= 1
    return values


def aligned(*shape: int) -> Any:
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def integers(seed: int, limit: int, *shape: int) -> Any:
    return (noise(seed, shape) % limit).astype(np.int64)


def forward(step: Step) -> Job:
    values = np.asarray(step()).reshape(-1)
    return step, values[:: len(values) // 4001 + 1].tolist()


def send(message: Any) -> None:
    print(json.dumps(message), flush=True)


def serve(versions: str, works: dict[str, Any]) -> None:
    send({"Versions": versions})
    order.update(json.loads(sys.stdin.readline()))
    step, result = works[order["Work"]](*order["Sizes"] or [])
    send({"Result": result, "Figures": figures})
    for line in sys.stdin:
        steps = range(int(line))
        start = time.perf_counter()
        for _ in steps:
            step()
        send(time.perf_counter() - start)
