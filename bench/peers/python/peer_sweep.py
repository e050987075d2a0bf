"""PyTorch's side of the sweep of operations.

After the usual greeting and order, a line holds either a case, which is answered with a sample
of its result, or a count of calls of the last case, which is answered with their seconds.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import worker
from torch import Tensor


def tensor(seed: int, operand: dict[str, Any]) -> Tensor:
    low, high, dtype = operand["Low"], operand["High"], getattr(torch, operand["Type"])
    values = (
        low
        + (high - low) * worker.noise(seed, operand["Shape"]).astype(np.float64) / 65536
    )
    rounded = values if dtype.is_floating_point else np.floor(values)
    return torch.from_numpy(rounded).float().to(dtype)


def prepare(case: dict[str, Any]) -> Callable[[], Tensor]:
    operands = [tensor(i + 1, operand) for i, operand in enumerate(case["Operands"])]
    names = {"torch": torch, "F": F, "dt": getattr(torch, case["Type"])}
    # The expressions are those of sweep_cases.go.
    return partial(
        eval(f"lambda {', '.join('abcd'[: len(operands)])}: {case['Call']}", names),
        *operands,
    )


def sample(result: Tensor, most: int) -> list[float]:
    values = result.double().flatten()
    count = min(len(values), most)
    return values[torch.arange(count) * len(values) // count].tolist()


def main() -> None:
    worker.send({"Versions": torch.__version__})
    torch.set_num_threads(json.loads(sys.stdin.readline())["Threads"])
    torch.manual_seed(1)
    worker.send({})
    for line in sys.stdin:
        message = json.loads(line)
        if isinstance(message, dict):
            call = prepare(message)
            worker.send({"Result": sample(call(), message["Sample"])})
            continue
        start = time.perf_counter()
        for _ in range(message):
            call()
        worker.send(time.perf_counter() - start)


if __name__ == "__main__":
    with torch.inference_mode():
        main()
