"""Write model folders with all kinds of settings, and what Python gives for each.

    python reference/folder_cases.py OLDER_PYTHON

Run it with requirements-current.txt. OLDER_PYTHON has requirements.txt, and only saves
folders: the current releases give the expected values for those too.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import folder_savers as save
import numpy as np
import torch
import transformers
from folders import DROP, ROOT, Json, Suite, edited, source_file, written
from PIL import Image
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

hf: Any = transformers  # which is only partly annotated

CONFIG, GENERATION = "config.json", "generation_config.json"
TOKENIZER, SETTINGS = "tokenizer.json", "tokenizer_config.json"
SPECIAL, ADDED = "special_tokens_map.json", "added_tokens.json"
MODEL, TRANSFORMER = "config_sentence_transformers.json", "sentence_bert_config.json"
POOLING, PREPROCESSOR = "1_Pooling/config.json", "preprocessor_config.json"

LONG = "The tide goes out, and the boats lie down on the sand one after another. "
TEXTS = ["Café ΟΔΟΣ 潮a [SEP] The tide.", LONG * 9 + "It ends here"]
PAIRS = [("What causes the tides?", TEXTS[0]), (TEXTS[1], LONG * 2), ("Why", LONG * 50)]
WORDS = [
    "The Café 潮a [SEP] [mask] <|endoftext|>x",
    "Foo foo  ebb webb <pad> <Q> <q> <s> isn ' t ?",
]
LEFT = {"direction": "Left", "max_length": 9, "strategy": "LongestFirst", "stride": 0}
LOWERCASE = {"type": "Lowercase"}
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": DROP}


def rounded(values: Any) -> Any:
    return np.asarray(values, "float64").round(6).tolist()


def embed(folder: str) -> Any:
    # With is_causal, Python attends both ways as soon as a batch has padding.
    model = SentenceTransformer(folder, device="cpu")
    model.tokenizer.split_special_tokens = True  # as ebb reads users' texts
    return rounded(model.encode(TEXTS, batch_size=1))


def score(folder: str) -> Any:
    model = CrossEncoder(folder, device="cpu")
    model.tokenizer.split_special_tokens = True
    return rounded(model.predict(PAIRS)[:, None])


def tokenize(folder: str) -> Json:
    t = hf.AutoTokenizer.from_pretrained(folder)
    ids = t(WORDS)["input_ids"]
    pair = t(*WORDS, truncation=True, max_length=14)
    return {
        "ids": ids,
        "decoded": [t.decode(i) for i in ids],
        "pair": pair["input_ids"],
        "types": pair.get("token_type_ids", [0] * len(pair["input_ids"])),
        "size": len(t),
    }


@torch.inference_mode()
def classify(folder: str) -> Any:
    model = hf.AutoModelForImageClassification.from_pretrained(folder)
    processor = hf.AutoImageProcessor.from_pretrained(folder, backend="pil")
    image = Image.open(ROOT / "models/resnet/testdata/photos/coffee.webp")
    best = model(**processor(image, return_tensors="pt")).logits[0].softmax(0).topk(5)
    return [
        {"class": i, "label": model.config.id2label[i], "probability": round(p, 7)}
        for i, p in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]


def add_saved(suite: Suite, releases: Json, kind: str, source: str) -> None:
    """Add what each release saves of one fixture."""
    for release, folders in releases.items():
        base = f"{release} {kind}"
        suite.base(base, source, folders[kind])
        for name, files in folders.items():
            if name.startswith(kind + "/"):
                suite.add(f"{release} {name}", base, files)


def add_edits(suite: Suite, base: str, edits: Json) -> None:
    for name, edit in edits.items():
        suite.edit(f"{base}/{name}", base, edit)


def modules(*names: str) -> Json:
    package = "sentence_transformers.models"
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    return {
        "modules.json": [
            {"name": str(i), "path": paths.get(n, n), "type": f"{package}.{n}"}
            for i, n in enumerate(names)
        ]
    }


def embedders(releases: Json) -> Suite:
    suite = Suite(TEXTS, embed)
    add_saved(suite, releases, "embedder", save.EMBEDDER)
    on_tokens = {"Normalize/config.json": {"module_input_name": "token_embeddings"}}
    limit = {"max_length": 9, "padding": "max_length"}
    all_modes = ["lasttoken", "weightedmean", "mean_sqrt_len_tokens", "max", "cls"]
    prompt = {"prompts": {"query": "Find: "}, "default_prompt_name": "query"}
    lower = {"normalizer": {"type": "Sequence", "normalizers": [LOWERCASE]}}
    add_edits(
        suite,
        "current embedder",
        {
            "truncate_dim unnormalised": modules("Transformer", "Pooling")
            | {MODEL: {"truncate_dim": 7}},
            "truncate_dim too large": {MODEL: {"truncate_dim": 99}},
            "list of modes": {POOLING: {"pooling_mode": all_modes}},
            "only the CLS key": {
                POOLING: {"pooling_mode": DROP, "pooling_mode_cls_token": True}
            },
            "no mode set": {
                POOLING: {"pooling_mode": DROP, "pooling_mode_mean_tokens": False}
            },
            "tokens normalised": modules("Transformer", "Normalize", "Pooling")
            | on_tokens,
            "tokens normalised too late": modules("Transformer", "Pooling", "Normalize")
            | on_tokens,
            "vector normalised too early": modules(
                "Transformer", "Normalize", "Pooling"
            ),
            "dropout": modules("Transformer", "Pooling", "Dropout")
            | {"Dropout/config.json": {"dropout": 0.5}},
            "is_causal": {CONFIG: {"is_causal": True}},
            "is_causal with CLS": {
                CONFIG: {"is_causal": True},
                POOLING: {"pooling_mode": "cls"},
            },
            "is_decoder": {CONFIG: {"is_decoder": True}},
            "is_decoder not causal": {CONFIG: {"is_decoder": True, "is_causal": False}},
            "a key of the user's": {CONFIG: {"run": 7}, SETTINGS: {"run": 7}},
            "text kwargs": {TRANSFORMER: {"processing_kwargs": {"text": limit}}},
            "common kwargs": {
                TRANSFORMER: {
                    "processing_kwargs": {"text": limit, "common": {"max_length": 11}}
                }
            },
            "query_length": {TRANSFORMER: {"query_length": 6}, MODEL: prompt},
            "empty default prompt": {
                MODEL: {"prompts": {}, "default_prompt_name": "query"}
            },
            "Lowercase normalizer": {TOKENIZER: lower, SETTINGS: GENERIC},
            "Lowercase overruled by the class": {TOKENIZER: lower},
        },
    )
    add_edits(
        suite,
        "older embedder",
        {
            "older file name": {
                TRANSFORMER: DROP,
                "sentence_xlnet_config.json": {"max_seq_length": 10},
            },
            "tokenizer_args": {
                TRANSFORMER: {"tokenizer_args": {"model_max_length": 8}}
            },
            "do_lower_case": {TRANSFORMER: {"do_lower_case": True}, MODEL: prompt},
            "left in tokenizer.json": {TOKENIZER: {"truncation": LEFT}, MODEL: prompt},
            "max_len": {
                "modules.json": DROP,
                SETTINGS: {"model_max_length": DROP, "max_len": 13},
            },
            "no tokenizer_config.json": {SETTINGS: DROP},
        },
    )
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = SentenceTransformer(name, device="cpu", truncate_dim=128)
    suite.base("current MiniLM with truncate_dim", name, save.saved(model))
    return suite


def rerankers(releases: Json) -> Suite:
    suite = Suite([{"query": q, "passage": p} for q, p in PAIRS], score)
    add_saved(suite, releases, "reranker", save.RERANKER)
    prompt = {"prompts": {"find": "Find: "}, "default_prompt_name": "find"}
    tanh = {"sentence_transformers": {"activation_fn": "torch.nn.Tanh"}}
    suite.add("current reranker/prompt", "current reranker", save.reranker(**prompt))
    no_types = {"model_input_names": ["input_ids", "attention_mask"]}
    edits = {
        "no type ids": {SETTINGS: no_types},
        "generic class": {SETTINGS: GENERIC},
        "left": {SETTINGS: {"truncation_side": "left", "model_max_length": 30}},
        "activation in config.json": {CONFIG: tanh},
        "max_seq_length": {TRANSFORMER: {"max_seq_length": 15}},
    }
    add_edits(suite, "current reranker", edits)
    add_edits(suite, "older reranker", edits)
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    suite.base("current ms-marco", name, save.saved(CrossEncoder(name, device="cpu")))
    return suite


def tokenizer_edits(size: int, listed: Json) -> Json:
    """Return edits for a tokenizer of this size and added_tokens_decoder."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "special"], False)
    foo = flags | {"content": "Foo", "normalized": True}
    stripping = {"content": "<Q>", "lstrip": True, "normalized": False}
    unlisted = {"added_tokens_decoder": DROP}
    return {
        "do_lower_case": {SETTINGS: {"do_lower_case": True}},
        "do_lower_case unset": {SETTINGS: {"do_lower_case": DROP}},
        "strip_accents": {SETTINGS: {"strip_accents": True}},
        "accents kept": {SETTINGS: {"do_lower_case": True, "strip_accents": False}},
        "Chinese": {SETTINGS: {"tokenize_chinese_chars": False}},
        "split_special_tokens": {SETTINGS: {"split_special_tokens": True}},
        "add_prefix_space": {SETTINGS: {"add_prefix_space": True}},
        "add_bos_token": {SETTINGS: {"add_bos_token": True}},
        "clean up": {SETTINGS: {"clean_up_tokenization_spaces": True}},
        "generic class": {SETTINGS: GENERIC},
        "no class": {SETTINGS: {"tokenizer_class": DROP}},
        "class in config.json": {
            SETTINGS: {"tokenizer_class": DROP},
            CONFIG: {"tokenizer_class": "PreTrainedTokenizerFast"},
        },
        "left": {TOKENIZER: {"truncation": LEFT}},
        "left overruled": {
            TOKENIZER: {"truncation": LEFT},
            SETTINGS: {"truncation_side": "right"},
        },
        "Lowercase": {TOKENIZER: {"normalizer": LOWERCASE}},
        "added_tokens_decoder": {
            SETTINGS: {"added_tokens_decoder": listed | {str(size): foo}}
        },
        "added_tokens.json": {SETTINGS: unlisted, ADDED: {"Foo": size}},
        "special_tokens_map.json": {
            SETTINGS: unlisted,
            SPECIAL: {"mask_token": stripping, "additional_special_tokens": ["<q>"]},
        },
        "new named tokens": {SETTINGS: {"pad_token": "<pad>", "bos_token": "<s>"}},
        "typed token": {SETTINGS: {"eos_token": stripping | {"__type": "AddedToken"}}},
        "own named token": {SETTINGS: {"query_token": "<q>"}},
        "extra tokens": {SETTINGS: {"extra_special_tokens": ["<q>", "tide"]}},
        "named extra token": {SETTINGS: {"extra_special_tokens": {"q_token": "<q>"}}},
        "additional tokens": {SETTINGS: {"additional_special_tokens": ["<Q>"]}},
    }


def tokenizers(releases: Json) -> Suite:
    suite, rng = Suite(WORDS, tokenize), random.Random(1)
    for kind, source in [("wordpiece", save.EMBEDDER), ("bpe", save.GPT2)]:
        add_saved(suite, releases, kind, source)
        size = len(hf.AutoTokenizer.from_pretrained(ROOT / source))
        listed = releases["older"][kind][SETTINGS]["added_tokens_decoder"]
        edits = tokenizer_edits(size, listed)
        add_edits(suite, f"older {kind}", edits)
        for _ in range(20):
            base, names = f"{rng.choice(list(releases))} {kind}", list(edits)
            files, names = suite.bases[base][1], rng.sample(names, 4)
            for name in names:
                files = edited(files, edits[name])
            suite.add(f"{base}/{', '.join(names)}", base, files)
    for name in ["BertTokenizerFast", "DistilBertTokenizer", "ElectraTokenizer"]:
        suite.edit(name, "older wordpiece", {SETTINGS: {"tokenizer_class": name}})
    roberta = {SETTINGS: {"tokenizer_class": "RobertaTokenizer"}}
    suite.edit("RobertaTokenizer", "older bpe", roberta)
    suite.edit(
        "no added tokens", "older wordpiece", {SETTINGS: {"added_tokens_decoder": {}}}
    )
    suite.edit("another unk_token", "current wordpiece", {SETTINGS: {"unk_token": "?"}})
    key = "clean_up_tokenization_spaces"
    forced = {key: True, f"{key}_for_bpe_even_though_it_will_corrupt_output": True}
    suite.edit("BPE cleaned up", "current bpe", {SETTINGS: forced})
    return suite


def gpt2s(releases: Json, contrastive: Json) -> Suite:
    suite = Suite(save.PROMPTS, save.generate)
    add_saved(suite, releases, "gpt2", save.GPT2)
    suite.add("older gpt2/contrastive", "older gpt2", **contrastive)
    plain = suite.cases[0]["want"]
    ends = {"eos_token_id": [256, *(ids[3] for ids in plain if len(ids) > 3)]}
    rules: Json = {
        "repetition_penalty": {"repetition_penalty": 1.7},
        "no_repeat_ngram_size": {"no_repeat_ngram_size": 2},
        "no repeated token": {"no_repeat_ngram_size": 1},
        "bad_words_ids": {"bad_words_ids": [plain[0][1:3], plain[1][:1], [256]]},
        "suppress_tokens": {"suppress_tokens": plain[0][:2]},
        "begin_suppress_tokens": {"begin_suppress_tokens": [p[0] for p in plain]},
        "ends": ends,
        "min_new_tokens": ends | {"min_new_tokens": 6, "min_length": 30},
        "min_length": ends | {"min_length": 14},
        "max_length": {"max_length": 27},
        "max_new_tokens": {"max_new_tokens": 5, "max_length": 27},
    }
    beams = {"num_beams": 3, "length_penalty": 2.0}
    edits = {name: {GENERATION: rule} for name, rule in rules.items()}
    edits |= {f"beams, {name}": {GENERATION: r | beams} for name, r in rules.items()}
    edits |= {
        "early_stopping": {GENERATION: ends | beams | {"early_stopping": True}},
        "sampling one token": {GENERATION: {"do_sample": True, "top_k": 1}},
        "no end token": {GENERATION: {"eos_token_id": DROP}, CONFIG: ends},
        "settings in config.json": {
            GENERATION: DROP,
            CONFIG: ends | {"repetition_penalty": 1.7},
        },
        "config.json overruled": {CONFIG: ends | {"repetition_penalty": 1.7}},
        "num_attention_heads": {CONFIG: {"num_attention_heads": 4}},
        "other names": {
            CONFIG: dict.fromkeys(["n_embd", "n_layer", "n_positions"], DROP)
            | {"hidden_size": 16, "num_hidden_layers": 2},
        },
    }
    add_edits(suite, "current gpt2", edits)
    # The Go test gives this case the same head.
    files = suite.bases["current gpt2"][1]
    with written(save.GPT2, files) as folder:
        weights = load_file(f"{folder}/model.safetensors")
        weights["lm_head.weight"] = -weights["transformer.wte.weight"]
        save_file(weights, f"{folder}/head", {"format": "pt"})
        Path(folder, "head").replace(f"{folder}/model.safetensors")
        suite.add(
            "tied with its own head", "current gpt2", files, save.generate(folder)
        )
    name = "openai-community/gpt2"
    real = save.gpt2(name, repetition_penalty=1.3, eos_token_id=[13, 50256])
    # Saving rewrites all the merges in another form, which means the same.
    hub = json.loads(source_file(name, TOKENIZER).read_bytes())
    real[TOKENIZER]["model"] = hub["model"]
    suite.base("current GPT-2 with a penalty", name, real)
    return suite


def resnets(releases: Json) -> Suite:
    suite = Suite("coffee.webp", classify)
    add_saved(suite, releases, "resnet", save.RESNET)
    crop = {"do_center_crop": True}
    whole = suite.bases["current resnet"][1][PREPROCESSOR] | {"size": 64}
    preprocessors: Json = {
        "no resample": {"resample": DROP},
        "square crop": crop | {"crop_size": 61},
        "oblong crop": crop | {"crop_size": {"height": 40, "width": 77}},
        "crop as a list": crop | {"crop_size": [33, 80]},
        "crop of a squeezed image": crop | {"size": 384, "crop_size": 99},
        "crop turned off": {"do_center_crop": False, "crop_size": 61},
        "padding": {"do_pad": True, "pad_size": 128},
    }
    edits = {name: {PREPROCESSOR: edit} for name, edit in preprocessors.items()}
    edits["processor_config.json"] = {
        "processor_config.json": {"image_processor": whole}
    }
    edits["num_labels"] = {CONFIG: {"num_labels": 7, "id2label": {"0": "kelp"}}}
    add_edits(suite, "current resnet", edits)
    name = "microsoft/resnet-50"
    real = save.resnet(name, **crop, crop_size=160)
    # A thousand labels would be most of the file.
    labels = {"id2label": DROP, "label2id": DROP, "num_labels": 1000}
    real = edited(real, {CONFIG: labels, PREPROCESSOR: {"resample": DROP}})
    suite.base("current ResNet-50 with a crop", name, real)
    return suite


def main() -> None:
    """Write everything."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "older.json")
        subprocess.run([sys.argv[1], save.__file__, result], check=True)
        older, contrastive = json.loads(result.read_text())
    releases = {"current": save.save_all(), "older": older}
    tokenizers(releases).write("tokenizer/testdata/folders.jsonl")
    embedders(releases).write("models/bert/testdata/embedder_folders.jsonl")
    rerankers(releases).write("models/bert/testdata/reranker_folders.jsonl")
    gpt2s(releases, contrastive).write("models/gpt2/testdata/folders.jsonl")
    resnets(releases).write("models/resnet/testdata/folders.jsonl")


if __name__ == "__main__":
    main()
