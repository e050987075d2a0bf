"""Export the tiny BERT and ResNet to ONNX, and embed texts with Python's onnxruntime.

Run bert_cases.py and resnet_cases.py first.

ORT_DISABLE_TELEMETRY=1 python reference/onnx_models.py
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download

hf: Any = transformers  # its constructors have no annotations

MODELS = Path(__file__).resolve().parent.parent / "models"
EMBEDDER = "Xenova/all-MiniLM-L6-v2"


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(
    model: Any, folder: Path, inputs: dict[str, Any], output: str, axes: dict[int, str]
) -> None:
    path = folder / "onnx/model.onnx"
    path.parent.mkdir(exist_ok=True)
    torch.onnx.export(
        FirstOutput(model, list(inputs)).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=[output],
        dynamic_axes=dict.fromkeys([*inputs, output], axes),
        opset_version=17,
        dynamo=False,
    )
    graph = onnx.load(path)
    for node in graph.graph.node:  # only to keep the file small
        node.ClearField("name")
    onnx.save(graph, path)


def embed(texts: list[str]) -> list[list[float]]:
    """Return the mean of each text's states, since the model names no pooling."""
    session = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"))
    tokenizer = hf.BertTokenizerFast(
        tokenizer_file=hf_hub_download(EMBEDDER, "tokenizer.json"), model_max_length=512
    )
    tokenizer.split_special_tokens = True  # as ebb reads users' texts
    feeds = [dict(tokenizer([t], truncation=True, return_tensors="np")) for t in texts]
    means = [session.run(None, feed)[0][0].mean(0) for feed in feeds]
    return np.array(means, np.float64).round(6).tolist()


def main() -> None:
    folder = MODELS / "bert/testdata/embedder"
    ids = torch.ones(2, 5, dtype=torch.int64)
    export(
        hf.BertModel.from_pretrained(folder, attn_implementation="eager"),
        folder,
        # Not in the usual order, so that only their names can match them.
        {"input_ids": ids, "token_type_ids": ids * 0, "attention_mask": ids * 1},
        "last_hidden_state",
        {0: "batch", 1: "time"},
    )
    texts = json.loads((folder.parent / "expected.json").read_text())["texts"]
    vectors = json.dumps(embed(texts), separators=(",", ":"))
    (folder.parent / "expected_onnx.json").write_text(vectors + "\n")

    folder = MODELS / "resnet/testdata/tiny"
    edge = hf.AutoImageProcessor.from_pretrained(folder).size["shortest_edge"]
    export(
        hf.ResNetForImageClassification.from_pretrained(folder),
        folder,
        {"pixel_values": torch.zeros(1, 3, edge, edge)},
        "logits",
        {0: "batch"},
    )


if __name__ == "__main__":
    main()
