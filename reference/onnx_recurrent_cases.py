"""Write onnx/testdata/recurrent.jsonl.gz: RNN, GRU and LSTM, as ONNX Runtime computes them.

It needs the packages of requirements-current.txt.
"""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx_fixture import TESTDATA, Case, against_runtime, model_of, node, write
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, HIDDEN, BATCH, STEPS = 2, 3, 3, 4
random = np.random.default_rng(0)


def floats(*shape: int) -> Any:
    return random.normal(0, 0.7, shape).astype(np.float32)


def single(
    name: str, op: str, given: str = "B L H C", opset: int = 14, **attributes: Any
) -> Case:
    """Make one node with some of its optional inputs. ONNX Runtime has no layout 1."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[op] * HIDDEN
    optional = ["B", "L", "H", "C", "P"][: 5 if op == "LSTM" else 3]
    used = ["X", "W", "R", *(n if n in given.split() else "_" for n in optional)]
    arrays = {
        "W": floats(directions, rows, FEATURES),
        "R": floats(directions, rows, HIDDEN),
        "B": floats(directions, 2 * rows),
        "P": floats(directions, 3 * HIDDEN),
    }
    inputs = {
        "X": floats(STEPS, BATCH, FEATURES),
        "L": np.array([2, STEPS, 1], np.int32),
        "H": floats(directions, BATCH, HIDDEN),
        "C": floats(directions, BATCH, HIDDEN),
    }
    inputs = {k: v for k, v in inputs.items() if k in used}
    runs = [inputs]
    if "L" in inputs and name == "lengths":
        runs.append({**inputs, "L": np.array([3, 0, 2], np.int32)})
    outputs = "Y Yh Yc" if op == "LSTM" else "Y Yh"
    layer = node(op, " ".join(used), outputs, hidden_size=HIDDEN, **attributes)
    constants = {k: v for k, v in arrays.items() if k in used}
    model = model_of([layer], inputs, outputs, opset, **constants)
    return against_runtime(f"{op}_{name}".lower(), model, *runs)


def nodes() -> Iterator[Case]:
    both: dict[str, Any] = {"direction": "bidirectional"}
    for op in GATES:
        yield single("bare", op, "", opset=7)
        yield single("reverse", op, "B H C", direction="reverse")
        yield single("lengths", op, **both)
        yield single("clip", op, clip=0.4, **both)
    yield single("linear", "GRU", linear_before_reset=1, **both)
    yield single("linear_bare", "GRU", "", linear_before_reset=1)
    yield single("linear_clip", "GRU", linear_before_reset=1, clip=0.4)
    yield single("peepholes", "LSTM", "B L H C P", clip=0.9, **both)
    yield single("coupled", "LSTM", "B H C P", input_forget=1)
    yield single("relu", "RNN", activations=["Relu", "Sigmoid"], **both)
    yield single(
        "activations",
        "LSTM",
        activations=[
            "HardSigmoid",
            "ScaledTanh",
            "Softsign",
            "Sigmoid",
            "Affine",
            "Elu",
        ],
        activation_alpha=[0.3, 1.5, 0.5, 0.7],
        activation_beta=[0.4, 0.6, 0.1],
        **both,
    )
    yield single(
        "activations",
        "GRU",
        activations=["Sigmoid", "ThresholdedRelu", "Softsign", "LeakyRelu"],
        activation_alpha=[0.2],
        **both,
    )
    yield single("defaults", "GRU", activations=["HardSigmoid", "Elu"])
    yield single("softplus", "RNN", activations=["Softplus"])


class Tagger(nn.Module):
    def __init__(self, kind: Any, packed: bool) -> None:
        super().__init__()
        self.packed = packed
        self.embedding = nn.Embedding(7, FEATURES)
        self.layers = kind(FEATURES, HIDDEN, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * HIDDEN, 2)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = self.embedding(ids)
        if self.packed:
            x = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        y, state = self.layers(x)
        if self.packed:
            y = pad_packed_sequence(y, batch_first=True)[0]
        return self.head(y), state[0] if isinstance(state, tuple) else state


def export(model: nn.Module, dynamo: bool) -> Any:
    example = torch.randint(7, (2, 5)), torch.tensor([3, 5])
    if dynamo:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            torch.onnx.export(model, example, path, dynamo=True, verbose=False)
            exported = onnx.load(path)
        for each in exported.graph.node:
            del each.metadata_props[:]  # which hold this machine's paths
        return exported
    file: Any = io.BytesIO()
    torch.onnx.export(
        model,
        example,
        file,
        dynamo=False,
        input_names=["ids", "lengths"],
        dynamic_axes={"ids": [0, 1], "lengths": [0]},
    )
    return onnx.load_from_string(file.getvalue())


def exports() -> Iterator[Case]:
    for kind in nn.LSTM, nn.GRU, nn.RNN:
        for way in "padded", "packed", "dynamo":
            model = export(Tagger(kind, way == "packed").eval(), way == "dynamo")
            names = [port.name for port in model.graph.input]
            runs = []
            for lengths in [[3, 5]] if way == "dynamo" else [[3, 5], [2, 9, 4], [1]]:
                ids = random.integers(7, size=(len(lengths), max(lengths)))
                runs.append(dict(zip(names, [ids, np.array(lengths)], strict=False)))
            yield against_runtime(f"{kind.__name__}_{way}".lower(), model, *runs)


if __name__ == "__main__":
    torch.manual_seed(0)
    write(TESTDATA / "recurrent.jsonl.gz", [*nodes(), *exports()])
