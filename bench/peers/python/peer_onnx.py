"""ONNX Runtime's side of each row, with inputs and outputs bound ahead of time."""

from typing import Any

import numpy as np
import onnxruntime as ort
from worker import PROMPT, Job, aligned, floats, forward, integers, order, serve

# GPT-2's keys and values: two for each layer, of [batch, heads, time, width].
CACHES, HEADS, HEAD_WIDTH, VOCABULARY = 24, 12, 64, 50257


def start(model: str | bytes) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = order["Threads"]
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def bound(session: Any, **inputs: Any) -> Job:
    out = aligned(*session.run(["y"], inputs)[0].shape)
    binding = session.io_binding()
    for name, values in inputs.items():
        binding.bind_cpu_input(name, values)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(out))

    def step() -> Any:
        session.run_with_iobinding(binding)
        return out

    return forward(step)


def product(batch: int, m: int, k: int, n: int, flip_a: int, flip_b: int) -> Job:
    from export_onnx import (
        FLOAT,
        Graph,
    )  # which would add to the resident size of other rows

    lead = [batch] if batch > 1 else []
    a = floats(1, *lead, *((k, m) if flip_a else (m, k)))
    b = floats(2, *lead, *((n, k) if flip_b else (k, n)))
    g = Graph()
    args = g.input("a", FLOAT, list(a.shape)), g.input("b", FLOAT, list(b.shape))
    if flip_a or flip_b:
        g.result(g("ms.FusedMatMul", *args, transA=flip_a, transB=flip_b))
    else:
        g.result(g("MatMul", *args))
    return bound(start(g.model().SerializeToString()), a=a, b=b)


def encode(*shape: int) -> Job:
    return bound(start(order["Model"]), x=integers(1, 30000, *shape))


def classify(*shape: int) -> Job:
    return bound(start(order["Model"]), x=floats(1, *shape))


def vit(*shape: int) -> Job:
    return classify(*shape)


def run_file() -> Job:
    session, arrays = (
        start(order["Model"]),
        np.load(order["Model"].removesuffix("onnx") + "npz"),
    )
    inputs = {port.name: arrays[port.name] for port in session.get_inputs()}
    return forward(lambda: session.run(None, inputs)[0])


def load_file() -> Job:
    return forward(lambda: len(start(order["Model"]).get_outputs()))


class Decoder:
    """GPT-2, whose keys and values are appended in place."""

    def __init__(self, room: int) -> None:
        self.session = start(order["Model"])
        self.binding, self.logits = self.session.io_binding(), aligned(1, VOCABULARY)
        self.caches = [aligned(1, HEADS, room, HEAD_WIDTH) for _ in range(CACHES)]
        wrap = ort.OrtValue.ortvalue_from_numpy
        self.binding.bind_ortvalue_output("y", wrap(self.logits))
        for i, cache in enumerate(self.caches):
            self.binding.bind_ortvalue_input(f"past{i}", wrap(cache))
            self.binding.bind_ortvalue_output(f"present{i}", wrap(cache))

    def __call__(self, ids: Any, past: int) -> Any:
        total = past + len(ids)
        inputs = {
            "ids": np.array([ids], np.int64),
            "positions": np.arange(past, total)[None],
            "last": np.array([total - 1], np.int32),
            "total": np.array(total, np.int32),
        }
        for name, values in inputs.items():
            self.binding.bind_cpu_input(name, values)
        self.session.run_with_iobinding(self.binding)
        return self.logits


def greedy(count: int) -> Job:
    model = Decoder(len(PROMPT) + count)

    def step() -> list[int]:
        tokens = [model(PROMPT, 0).argmax()]
        for past in range(len(PROMPT), len(PROMPT) + count - 1):
            tokens.append(model(tokens[-1:], past).argmax())
        return tokens

    return forward(step)


def prompt(length: int) -> Job:
    model, ids = Decoder(length), integers(1, 50000, length)
    return forward(lambda: model(ids, 0))


if __name__ == "__main__":
    serve(ort.__version__, globals())
