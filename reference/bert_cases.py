"""Write package bert's fixtures and expected values, with sentence-transformers.

python reference/bert_cases.py
"""

import json
import shutil
import string
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

Json = dict[str, Any]
hf: Any = transformers  # its constructors have no annotations

TESTDATA = Path(__file__).resolve().parent.parent / "models/bert/testdata"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

LONG = "The tide goes out, and the boats lie down on the sand one after another. "
TEXTS = [
    "The tide goes out.",
    "",
    "Café au lait, or cafe\u0301? ΟΔΟΣ İzmir 潮が引く 🌊",
    LONG * 40,
    "  a [SEP] in the\tmiddle\r\n",
    LONG * 3,
    "Tides are caused by the pull of the Moon and the Sun.",
]
QUERY = "What causes the tides?"
PAIRS = [(QUERY, text) for text in TEXTS] + [(LONG * 41, LONG * 40), ("", "")]


def modules(*names: str) -> list[Json]:
    return [
        {
            "idx": i,
            "name": str(i),
            "path": f"{i}_{name}" if i else "",
            "type": f"sentence_transformers.models.{name}",
        }
        for i, name in enumerate(names)
    ]


def pooling(**settings: object) -> Json:
    """Return the files of a model that pools in this way and does not normalise."""
    return {
        "modules.json": modules("Transformer", "Pooling"),
        "1_Pooling/config.json": {"word_embedding_dimension": 16} | settings,
    }


# Each is a set of files to put in place of the tiny embedder's. None removes one.
EMBEDDER_VARIANTS: dict[str, Json] = {
    "tiny": {},
    "plain": {"modules.json": None},
    "cls": pooling(pooling_mode_cls_token=True, pooling_mode_mean_tokens=False),
    "max": pooling(pooling_mode="max"),
    "all-modes": pooling(
        pooling_mode_cls_token=True,
        pooling_mode_max_tokens=True,
        pooling_mode_mean_tokens=True,
        pooling_mode_mean_sqrt_len_tokens=True,
        pooling_mode_weightedmean_tokens=True,
        pooling_mode_lasttoken=True,
    ),
    "prompt": {
        "config_sentence_transformers.json": {
            "prompts": {"query": "find: "},
            "default_prompt_name": "query",
        }
    },
}


def write_files(folder: Path, files: Json) -> None:
    for name, value in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if value is None:
            path.unlink()
        else:
            path.write_text(json.dumps(value, separators=(",", ":")) + "\n")


def write_tiny(folder: Path, kind: Any, **settings: object) -> Any:
    """Save a random model with a cased tokenizer that spells most words out."""
    letters = string.ascii_letters + "éοδσς"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "tide", *".,?:潮"]
    tokens += [*letters, *(f"##{c}" for c in letters)]
    with tempfile.TemporaryDirectory() as scratch:
        vocab = Path(scratch, "vocab.txt")
        vocab.write_text("\n".join(tokens), encoding="utf-8")
        tokenizer = hf.BertTokenizerFast(str(vocab), do_lower_case=False)
    config = hf.BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=24,
        max_position_embeddings=160,
        **settings,
    )
    torch.manual_seed(0)
    model = kind(config).eval()
    # The usual start leaves biases at 0 and norms at 1, which would hide a mix-up.
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, float("LayerNorm.weight" in name), 0.3)
    model.save_pretrained(folder)
    write_files(
        folder,
        {
            "tokenizer.json": json.loads(tokenizer.backend_tokenizer.to_str()),
            "tokenizer_config.json": {"do_lower_case": False, "model_max_length": 150},
        },
    )
    return model


def rounded(values: Any) -> Any:
    return values.astype("float64").round(6).tolist()


def embed(source: str) -> Json:
    model = SentenceTransformer(source, device="cpu")
    model.tokenizer.split_special_tokens = True  # as ebb reads users' texts
    prompt = model.prompts.get(model.default_prompt_name or "", "")
    texts = [prompt + text for text in TEXTS]
    lengths = [len(ids) for ids in model.tokenizer(texts)["input_ids"]]
    return {
        "limit": model.max_seq_length,
        "values": rounded(model.encode(TEXTS)),
        "truncated": [n > model.max_seq_length for n in lengths],
    }


def score(source: str) -> Json:
    model = CrossEncoder(source, device="cpu")
    model.tokenizer.split_special_tokens = True  # as ebb reads users' texts
    lengths = [len(ids) for ids in model.tokenizer(PAIRS)["input_ids"]]
    return {
        "limit": model.max_length,
        "values": rounded(model.predict(PAIRS)[:, None]),
        "truncated": [n > model.max_length for n in lengths],
        "ranking": [int(hit["corpus_id"]) for hit in model.rank(QUERY, TEXTS)],
    }


def variants(base: str, changes: dict[str, Json], run: Any) -> list[Json]:
    cases = []
    for name, files in changes.items():
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(TESTDATA / base, folder, dirs_exist_ok=True)
            write_files(Path(folder), files)
            cases.append({"name": name, "files": files} | run(folder))
    return cases


def hidden_states(model: Any) -> Json:
    """Run a batch whose mask has a hole and whose types vary."""
    inputs = {
        "input_ids": [[2, 9, 40, 3, 77], [2, 6, 3, 0, 0]],
        "attention_mask": [[1, 0, 1, 1, 1], [1, 1, 1, 0, 0]],
        "token_type_ids": [[0, 0, 0, 0, 1], [0, 1, 1, 0, 0]],
    }
    with torch.no_grad():
        out = model(**{name: torch.tensor(rows) for name, rows in inputs.items()})
    return {
        "inputs": [rows[0] + rows[1] for rows in inputs.values()],
        "states": rounded(out.last_hidden_state.flatten().numpy()),
    }


def main() -> None:
    encoder = write_tiny(TESTDATA / "embedder", hf.BertModel)
    write_files(
        TESTDATA / "embedder",
        pooling(pooling_mode_mean_tokens=True)
        | {
            "modules.json": modules("Transformer", "Pooling", "Normalize"),
            "sentence_bert_config.json": {"max_seq_length": 128},
        },
    )
    write_tiny(
        TESTDATA / "reranker",
        hf.BertForSequenceClassification,
        num_labels=1,
        hidden_act="gelu_new",
    )
    config = json.loads((TESTDATA / "reranker/config.json").read_text())
    tanh = {"activation_fn": "torch.nn.modules.activation.Tanh"}
    reranker_variants: dict[str, Json] = {
        "tiny": {},
        "tanh": {"config.json": config | {"sentence_transformers": tanh}},
    }
    expected = {
        "texts": TEXTS,
        "pairs": [{"query": query, "passage": passage} for query, passage in PAIRS],
        "hidden": hidden_states(encoder),
        "embedders": variants("embedder", EMBEDDER_VARIANTS, embed)
        + [{"name": EMBEDDER, "real": True} | embed(EMBEDDER)],
        "rerankers": variants("reranker", reranker_variants, score)
        + [{"name": RERANKER, "real": True} | score(RERANKER)],
    }
    write_files(TESTDATA, {"expected.json": expected})


if __name__ == "__main__":
    main()
