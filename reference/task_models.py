"""Small random models with tokenizers, of every text family, for task_cases.py."""

import json
import string
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

hf: Any = transformers  # its constructors have no annotations
tk: Any = tokenizers

# Every tokenizer has a token for each of these, and spells other words out.
PROSE = """the tide goes out and boats lie down on sand moon pulls sea where when is
Ada Lovelace lives in Paris works at Acme café naïve about This example"""
WORDS = PROSE.split()
LETTERS = string.ascii_letters + "éïöß"
OTHERS = ".,?:![]<>/'-潮东京"
FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"]
LIMIT = 96  # tokens


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def byte_level() -> dict[str, Any]:
    t = tk.Tokenizer(tk.models.BPE())
    t.pre_tokenizer = tk.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tk.trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        initial_alphabet=tk.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    t.train_from_iterator([f"{word} {word}" for word in WORDS], trainer)
    model = json.loads(t.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(m) for m in model["merges"]]}


def make_tokenizer(family: str) -> Any:
    pieces = [*WORDS, *LETTERS, *OTHERS, *(f"##{c}" for c in LETTERS)]
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    if family in ("bert", "distilbert"):
        kind = hf.BertTokenizer if family == "bert" else hf.DistilBertTokenizer
        vocab = numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces])
        return kind(vocab=vocab, do_lower_case=False)
    if family == "mpnet":
        vocab = numbered([*specials, "[UNK]", "<mask>", *pieces])
        return hf.MPNetTokenizer(vocab=vocab, do_lower_case=False)
    if family == "xlm-roberta":
        scored = [(s, 0.0) for s in specials] + [(f"▁{w}", -1.0) for w in WORDS]
        scored += [(c, -5.0) for c in "▁" + LETTERS + OTHERS] + [("<mask>", 0.0)]
        return hf.XLMRobertaTokenizer(vocab=scored)
    tokenizer = hf.RobertaTokenizer(**byte_level())
    if family == "roberta":
        return tokenizer
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        model_input_names=["input_ids", "attention_mask"],
        **tokenizer.special_tokens_map,
    )


def randomize(module: Any) -> None:
    """The usual start leaves biases at 0 and norms at 1, which would hide a mix-up."""
    for name, parameter in module.named_parameters():
        is_scale = "norm" in name.lower() and name.endswith("weight")
        spread = 0.1 if name.endswith("bias") else 0.25
        if any(part in name for part in ["word_emb", "tok_emb", "classifier.w"]):
            spread = 1.0  # so that the labels differ from token to token
        torch.nn.init.normal_(parameter, float(is_scale), spread)


def write_model(folder: Path, family: str, head: str, labels: list[str]) -> None:
    tokenizer = make_tokenizer(family)
    tokenizer.model_max_length = LIMIT
    settings: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "max_position_embeddings": LIMIT + 2,
        "hidden_dim" if family == "distilbert" else "intermediate_size": 12,
        "pad_token_id": tokenizer.pad_token_id,
    }
    if family == "modernbert":
        settings |= {f"{token}_token_id": 0 for token in ["eos", "bos", "cls", "sep"]}
        settings["local_attention"] = 10
    if labels:
        settings["id2label"] = dict(enumerate(labels))
        settings["label2id"] = {label: i for i, label in enumerate(labels)}
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(family, **settings)
    model = getattr(hf, "AutoModelFor" + head).from_config(config)
    randomize(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    path = folder / "tokenizer.json"
    compact = json.dumps(json.loads(path.read_bytes()), separators=(",", ":"))
    path.write_text(compact + "\n")
