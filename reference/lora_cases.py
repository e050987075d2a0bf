"""Write small random models with adapters that peft saved, and peft's logits and losses.

python reference/lora_cases.py

It needs the packages of requirements-current.txt. models/lora reads the result.
"""

import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import peft
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

hf: Any = transformers  # its constructors have no annotations

OUTPUT = Path(__file__).resolve().parent.parent / "models/lora/testdata/cases.zip"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abcdefghijklmnopqrst"]
TEXTS = ["a b c d e f", "t s", "k l m n", "g h i j"]
LABELS = 3
STEPS = 20

SIZES = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
TEXT = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 32}
INNER = {"intermediate_size": 12}
TOKENS = {f"{token}_token_id": 0 for token in ["pad", "eos", "bos"]}
DECODER = TEXT | INNER | TOKENS | {"num_key_value_heads": 1}
IMAGE = SIZES | {"image_size": 8, "patch_size": 4}
CAUSAL, SEQUENCE, PICTURE = "CausalLM", "SequenceClassification", "ImageClassification"

# Each base has a model type, the head that it is saved with, and its settings.
BASES: dict[str, tuple[str, str, dict[str, Any]]] = {
    # It is wide enough for blocks of 32.
    "llama": (
        "llama",
        CAUSAL,
        DECODER
        | {"hidden_size": 32, "intermediate_size": 32, "tie_word_embeddings": True},
    ),
    "qwen2": ("qwen2", CAUSAL, DECODER),
    "gpt2": (
        "gpt2",
        CAUSAL,
        TEXT | TOKENS | dict.fromkeys(["embd_pdrop", "attn_pdrop", "resid_pdrop"], 0.0),
    ),
    "bert": ("bert", "", TEXT | INNER),
    "distilbert": ("distilbert", "MaskedLM", TEXT | {"hidden_dim": 12}),
    "roberta": ("roberta", "MaskedLM", TEXT | INNER | TOKENS),
    "xlm-roberta": ("xlm-roberta", "", TEXT | INNER | TOKENS),
    "mpnet": ("mpnet", "", TEXT | INNER),
    "modernbert": (
        "modernbert",
        "MaskedLM",
        TEXT | INNER | TOKENS | {"cls_token_id": 2, "sep_token_id": 3},
    ),
    "vit": ("vit", PICTURE, IMAGE | INNER | {"num_labels": 5}),
    "dinov2": ("dinov2", "", IMAGE | {"use_swiglu_ffn": True}),
    "resnet": (
        "resnet",
        PICTURE,
        {"embedding_size": 4, "hidden_sizes": [8, 12], "depths": [1, 1]}
        | {"num_labels": LABELS},
    ),
}

ALL = {"target_modules": "all-linear"}
NEW_HEAD = {"modules_to_save": ["classifier"]}
# Each adapter is named after its base, and has the head that it is loaded with, and its settings.
ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama/default": (CAUSAL, {"lora_dropout": 0.1}),
    "llama/patterns": (
        CAUSAL,
        {
            "target_modules": r".*\.(k|v|up)_proj",
            "exclude_modules": ["layers.0.mlp.up_proj"],
            "use_rslora": True,
            "rank_pattern": {r"1\.self_attn\.k_proj": 1, "k_proj": 3},
            "alpha_pattern": {"^model.layers.0.self_attn.v_proj": 1.5},
        },
    ),
    "llama/head": (CAUSAL, {"target_modules": ["lm_head", "o_proj"]}),
    "qwen2/biases": (
        CAUSAL,
        {"bias": "all", "modules_to_save": ["norm"], "layers_to_transform": 1},
    ),
    "gpt2/all": (CAUSAL, ALL | {"fan_in_fan_out": True}),
    "bert/features": ("", {"target_modules": ["dense", "key"]}),
    "bert/labels": (SEQUENCE, ALL),
    "distilbert/labels": (SEQUENCE, ALL | {"modules_to_save": ["pre_classifier"]}),
    "roberta/labels": (SEQUENCE, {}),
    "xlm-roberta/labels": (SEQUENCE, {}),
    "mpnet/labels": (SEQUENCE, {"target_modules": ["q", "o"]}),
    "modernbert/labels": (SEQUENCE, ALL),
    "vit/labels": (PICTURE, ALL | NEW_HEAD),
    "dinov2/labels": (PICTURE, ALL | NEW_HEAD),
    "resnet/classifier": (PICTURE, {"target_modules": ["classifier.1"]}),
}
TASKS = {CAUSAL: "CAUSAL_LM", SEQUENCE: "SEQ_CLS", "": "FEATURE_EXTRACTION"}
TRAINED: dict[str, tuple[str, dict[str, Any]]] = {
    "llama/start": (CAUSAL, ALL),
    "gpt2/start": (CAUSAL, ALL | {"fan_in_fan_out": True}),
    "bert/start": (SEQUENCE, {}),
    "dinov2/start": (PICTURE, ALL | NEW_HEAD),
}


def auto(head: str) -> Any:
    return getattr(hf, "AutoModelFor" + head if head else "AutoModel")


def make_tokenizer() -> Any:
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    t = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    t.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    t.post_processor = tokenizers.processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B [SEP]",
        special_tokens=[("[CLS]", 2), ("[SEP]", 3)],
    )
    return hf.PreTrainedTokenizerFast(tokenizer_object=t, pad_token="[PAD]")


def make_inputs() -> dict[str, torch.Tensor]:
    """Return the inputs of every case. A text's ids are padded with -1."""
    texts = make_tokenizer()(TEXTS, padding=True, return_tensors="pt")
    ids = torch.randint(1, len(WORDS), (STEPS, 3, 12))
    # Each text of a batch has a prompt, then what is learned, and then nothing.
    starts, ends = (
        torch.randint(1, 5, (STEPS, 3, 1)),
        torch.randint(6, 13, (STEPS, 3, 1)),
    )
    at = torch.arange(12)
    return {
        CAUSAL: ids[0].clone(),
        SEQUENCE: texts["input_ids"].masked_fill(texts["attention_mask"] == 0, -1),
        PICTURE: torch.randn(len(TEXTS), 3, 8, 8),
        "classes": torch.tensor([0, 1, 2, 1]),
        "ids": ids.masked_fill(at >= ends, -1),
        "learned": (at >= starts) & (at < ends),
    }


def run(model: Any, head: str, inputs: dict[str, torch.Tensor]) -> Any:
    """Return the logits, or with no head the last hidden states."""
    x = inputs[head or CAUSAL]
    if head == PICTURE:
        return model(pixel_values=x).logits
    out = model(input_ids=x.clamp(min=0), attention_mask=(x >= 0).long())
    return out.logits if head else out.last_hidden_state


def randomize(tensors: Any) -> None:
    with torch.no_grad():
        for name, t in tensors:
            if name.endswith("running_var"):
                t.uniform_(0.5, 2)
            elif t.is_floating_point():
                t.normal_(float("norm" in name.lower() and "weight" in name), 0.3)


def write_base(name: str) -> None:
    model_type, head, settings = BASES[name]
    model = auto(head).from_config(hf.AutoConfig.for_model(model_type, **settings))
    randomize(model.state_dict().items())
    folder = Path(name, "base")
    model.to(torch.bfloat16 if name == "llama" else torch.float32).save_pretrained(
        folder
    )
    if "vocab_size" in settings:
        make_tokenizer().save_pretrained(folder)
    else:
        processor = {"image_processor_type": "ViTImageProcessor", "size": 8}
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))


def adapt(name: str, head: str, settings: dict[str, Any]) -> Any:
    labels = {"num_labels": LABELS} if head in (SEQUENCE, PICTURE) else {}
    base = auto(head).from_pretrained(
        Path(name).parent / "base",
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        **labels,
    )
    config = peft.LoraConfig(r=2, lora_alpha=5, task_type=TASKS.get(head), **settings)
    return peft.get_peft_model(base, config).eval()


def train(model: Any, head: str, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-2, weight_decay=0.01)
    losses = []
    for ids, learned in zip(inputs["ids"], inputs["learned"], strict=True):
        if head == CAUSAL:
            labels = ids.masked_fill(~learned, -100)
            loss = model(input_ids=ids.clamp(min=0), labels=labels).loss
        else:
            logits = run(model, head, inputs)
            loss = torch.nn.functional.cross_entropy(logits, inputs["classes"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def write_all() -> None:
    inputs, expected = make_inputs(), {}
    save_file(inputs, "inputs.safetensors")
    for name in BASES:
        write_base(name)
    for name, (head, settings) in ADAPTERS.items():
        model = adapt(name, head, settings)
        randomize((n, p) for n, p in model.named_parameters() if p.requires_grad)
        model.save_pretrained(name)
        expected[name] = run(model, head, inputs).detach().contiguous()
    for name, (head, settings) in TRAINED.items():
        model = adapt(name, head, settings)
        model.save_pretrained(name)
        expected[name] = train(model, head, inputs)
    save_file(expected, "expected.safetensors")


def main() -> None:
    torch.manual_seed(0)
    OUTPUT.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # so that each adapter names its base by a relative path
        write_all()
        with zipfile.ZipFile(OUTPUT, "w") as archive:
            for path in sorted(Path().rglob("*.*")):
                if path.name != "README.md":
                    entry = zipfile.ZipInfo(path.as_posix())
                    archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
