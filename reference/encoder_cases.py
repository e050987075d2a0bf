"""Write a small random model for each text family and head, with transformers' logits.

python reference/encoder_cases.py

It needs the packages of requirements-current.txt. models/bert reads the result.
"""

import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

hf: Any = transformers  # its constructors have no annotations

OUTPUT = Path(__file__).resolve().parent.parent / "models/bert/testdata/families.zip"
VOCABULARY, LONGEST = 12, 290
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 8,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": LONGEST + 4,
    "num_labels": 3,
}
INNER = {"intermediate_size": 12}
MODERN = INNER | {
    f"{token}_token_id": 1 for token in ["pad", "eos", "bos", "cls", "sep"]
}
# Each has a model type, its settings, and keys that replace those that are saved.
FAMILIES: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "bert": ("bert", INNER, {}),
    "distilbert": ("distilbert", {"hidden_dim": 12, "activation": "relu"}, {}),
    "roberta": ("roberta", INNER | {"layer_norm_eps": 1e-2}, {}),
    "xlm-roberta": ("xlm-roberta", INNER | {"pad_token_id": 3}, {}),
    "mpnet": ("mpnet", INNER, {}),
    "modernbert": ("modernbert", MODERN | {"local_attention": 10}, {}),
    "modernbert-as-published": (
        "modernbert",
        MODERN
        | dict.fromkeys(
            ["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True
        )
        | {"num_hidden_layers": 3, "classifier_pooling": "mean"},
        {
            "layer_types": None,
            "rope_parameters": None,
            "global_attn_every_n_layers": 2,
            "global_rope_theta": 500.0,
            "local_rope_theta": 20.0,
            "classifier_activation": "silu",
        },
    ),
}
HEADS = ["SequenceClassification", "TokenClassification", "QuestionAnswering"]


def make_inputs() -> dict[str, torch.Tensor]:
    """Return texts of mixed lengths, in which the padding tokens also occur."""
    lengths = torch.tensor([LONGEST, 140, 7, 7, 1, 30, 150])
    mask = (torch.arange(LONGEST) < lengths[:, None]).long()
    mask[5, 3:9] = 0
    return {
        "input_ids": torch.randint(VOCABULARY, mask.shape),
        "attention_mask": mask,
        "token_type_ids": torch.randint(2, mask.shape),
    }


def write_model(
    folder: Path, family: str, head: str, inputs: dict[str, torch.Tensor]
) -> None:
    model_type, settings, replaced = FAMILIES[family]
    auto = getattr(hf, "AutoModelFor" + head)
    labels = {"num_labels": 2} if head == "QuestionAnswering" else {}
    config = hf.AutoConfig.for_model(model_type, **SIZES | settings | labels)
    model = auto.from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            is_scale = "norm" in name.lower() and name.endswith("weight")
            parameter.normal_(float(is_scale), 0.4)
    model.save_pretrained(folder)
    path = folder / "config.json"
    saved = json.loads(path.read_text()) | replaced
    dropped = [key for key, value in replaced.items() if value is None]
    path.write_text(json.dumps({k: v for k, v in saved.items() if k not in dropped}))

    if not hasattr(config, "type_vocab_size"):
        inputs = {k: v for k, v in inputs.items() if k != "token_type_ids"}
    with torch.no_grad():
        out = auto.from_pretrained(folder).eval()(**inputs)
    if head == "QuestionAnswering":
        logits = torch.stack([out.start_logits, out.end_logits], -1)
    else:
        logits = out.logits
    if logits.dim() == 3:
        logits = logits[inputs["attention_mask"].bool()]
    save_file({"logits": logits.contiguous()}, folder / "expected.safetensors")


def main() -> None:
    torch.manual_seed(0)
    inputs = make_inputs()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        save_file(inputs, root / "inputs.safetensors")
        for family in FAMILIES:
            for head in HEADS:
                write_model(root / family / head, family, head, inputs)
        with zipfile.ZipFile(OUTPUT, "w") as archive:
            for path in sorted(root.rglob("*.*")):
                entry = zipfile.ZipInfo(path.relative_to(root).as_posix())
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
