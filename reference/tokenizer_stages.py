"""Record ids, offsets, words, windows and decoded texts for each stage of a tokenizer.

    python reference/tokenizer_stages.py             # the committed file
    python reference/tokenizer_stages.py --wide DIR  # a thousand random texts

It needs requirements-current.txt (tokenizers 0.23, transformers 5.27). Run the larger
set with `go test ./tokenizer -run Stages -cases DIR`.
"""

import argparse
import base64
import gzip
import json
import random
import re
import struct
import tempfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import tokenizer_cases as basic
from huggingface_hub import hf_hub_download
from tokenizer_cases import Json, byte_level, split
from tokenizers import Encoding, Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

MODELS = [
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "dslim/bert-base-NER",
    "distilbert/distilbert-base-cased-distilled-squad",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "answerdotai/ModernBERT-base",
    "google-t5/t5-small",
]
TEXTS = [
    *basic.TEXTS,
    *basic.BERT_TEXTS,
    "  ﬁnd the oﬃce, ﬂoor ㈱ ㌔ ﷺ ™\u0301 ǆ ｶﾞ ﬁ\x01x a\r\nb",
    "▁a ▁▁b c▁ <unk> <pad><0x41> </s> a <mask>b <extra_id_3> ＜s＞",
    "Wait..... what!!!!! ------- 1111111 aaaaa ======= zzzzz 00000",
    "\u3000 <mask>\u2003 [MASK]\xa0\xa0x \u0600é क्ष 각\u0301 \u1100가\u0301",
]
# These variants of tokenizer_cases.py each move offsets in a way of their own.
EARLIER = ["missing-bytes", "fused-unknown", "nfd", "nfkd-nfc", "digit-runs"]
EARLIER += ["split-llama3", "split-twice", "template", "wordpiece", "wordpiece-added"]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
BYTES = [f"<0x{b:02X}>" for b in range(256)]
QWEN2 = basic.LLAMA3.replace("{1,3}", "")
# tokenizers shifts every offset of a text whose first character Precompiled deletes.
# Package tokenizer does not, and a test of its own says so.
SHIFTED = re.compile(r"(^|>)[\x01-\x08\x0b\x0e-\x1f\x7f\x8f\x9f]")


def step(kind: str, **keys: Any) -> Json:
    return {"type": kind} | keys


def metaspace(scheme: str = "always", cut: bool = True) -> Json:
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=cut)


def replace(old: str, new: str, kind: str = "String") -> Json:
    return step("Replace", pattern={kind: old}, content=new)


def normalizer(*steps: Json) -> Json:
    return {"normalizer": step("Sequence", normalizers=steps)}


def cutter(*steps: Json) -> Json:
    return {"pre_tokenizer": step("Sequence", pretokenizers=steps)}


def decoder(*steps: Json) -> Json:
    return {"decoder": step("Sequence", decoders=steps)}


def precompiled() -> Json:
    """Build a small map, as a double array with a block of 256 units for each node."""
    table = {"ﬁ": "fi", "ﬃ": "ffi", "\x01": "", "\r": " ", "\n": " ", "\xa0": " "}
    table |= {"e\u0301": "é", "™": "TM", "＜": "<", "＞": ">", "\u3000": " "}
    units, texts, blocks = [1 << 18] + [0] * 511, b"", {b"": 256}
    for key, value in table.items():
        path = key.encode()
        for end in range(1, len(path) + 1):
            at = blocks[path[: end - 1]] ^ path[end - 1]
            if path[:end] not in blocks:
                blocks[path[:end]] = len(units)
                units[at] = path[end - 1] | (at ^ len(units)) << 10
                units += [0] * 256
        units[at] |= 1 << 8
        units[blocks[path]] = 1 << 31 | len(texts)
        texts += value.encode() + b"\0"
    data = struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + texts
    return step("Precompiled", precompiled_charsmap=base64.b64encode(data).decode())


def trained(model: Any, trainer: Any, cut: Any, **keys: Any) -> Json:
    """Train on only some of the texts, so that the rest have unknown characters."""
    tok = Tokenizer(model)
    tok.pre_tokenizer = cut
    options = {"vocab_size": 320, "special_tokens": SPECIAL, "show_progress": False}
    tok.train_from_iterator(TEXTS[:13] + TEXTS[-2:-1], trainer(**options, **keys))
    spec: Json = json.loads(tok.to_str())
    return spec


def bases() -> dict[str, Json]:
    spaces, words = pre_tokenizers.Metaspace(), pre_tokenizers.Whitespace()
    marks = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    bpe = trained(models.BPE(unk_token="<unk>"), trainers.BpeTrainer, spaces)
    unigram = trained(
        models.Unigram(), trainers.UnigramTrainer, spaces, unk_token="<unk>"
    )
    # Some bytes are missing, so that falling back can fail.
    for token in BYTES[:0xF0]:
        bpe["model"]["vocab"][token] = len(bpe["model"]["vocab"])
        unigram["model"]["vocab"].append([token, -20.0])
    return {
        "bytes": json.loads((basic.PACKAGE / "testdata/tokenizer.json").read_bytes()),
        "bpe": bpe,
        "unigram": unigram | {"decoder": metaspace()},
        "marked": trained(
            models.BPE(unk_token="<unk>"), trainers.BpeTrainer, words, **marks
        ),
        "words": trained(
            models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer, words
        ),
    }


def around(trim: bool, prefix: bool) -> Json:
    keys = {"cls": ["<s>", 1], "sep": ["</s>", 2], "type": "RobertaProcessing"}
    return {"post_processor": byte_level(prefix) | keys | {"trim_offsets": trim}}


def variants(base: Json) -> Iterator[tuple[str, str, Json]]:
    """Yield a name, a base, and a patch to it."""
    earlier = basic.variants(base) | basic.wordpiece_variants()
    for name in EARLIER:
        yield name, "bytes", earlier[name]
    spaced = {"pre_tokenizer": byte_level(prefix=True)}
    for name, patch in {
        "trimmed": around(True, False) | earlier["added"],
        "trimmed-prefix": around(True, True) | spaced,
        "untrimmed": around(False, False) | spaced,
        "trimmed-bytes": {"post_processor": byte_level(True)} | earlier["nfkc"],
        "split-qwen2": basic.before_bytes(split({"Regex": QWEN2})),
        "cut-after-bytes": cutter(byte_level(True), step("FixedLength", length=3)),
        "normalized-to-bytes": normalizer(step("ByteLevel")) | {"pre_tokenizer": None},
        "wordpiece-of-bytes": earlier["wordpiece-cased"] | spaced,
    }.items():
        yield name, "bytes", patch

    strip = step("Strip", strip_left=True, strip_right=True)
    fallback = {"model": {"byte_fallback": True}}
    joined = [replace("▁", " "), step("ByteFallback"), step("Fuse")]
    llama = decoder(*joined, step("Strip", content=" ", start=1, stop=0))
    patches = {
        "unigram": {},
        "unigram-bytes": fallback | llama,
        "precompiled": normalizer(precompiled(), replace(" {2,}", " ", "Regex")),
        "nmt": normalizer(step("Nmt"), step("NFKC"), step("Lowercase")),
        "no-accents": normalizer(step("NFKD"), step("StripAccents"), strip),
        "replace": normalizer(replace("the", ""), replace("a", "ä b")),
        "first-after-strip": normalizer(strip) | cutter(metaspace("first")),
        "first-of-words": cutter(step("WhitespaceSplit"), metaspace("first")),
        "whitespace": cutter(step("Whitespace")),
        "delimiter": cutter(step("CharDelimiterSplit", delimiter="e"), metaspace()),
        "punctuation": cutter(step("Punctuation", behavior="Contiguous")),
        "strip-tokens": decoder(step("Strip", content="▁", start=2, stop=0)),
    }
    for scheme in ["always", "first", "never"]:
        whole = metaspace(scheme, cut=False)
        patches[f"metaspace-{scheme}"] = cutter(whole) | decoder(whole)
    for how in ["MergedWithNext", "MergedWithPrevious", "Contiguous", "Removed"]:
        for invert in [False, True]:
            cut = split({"Regex": "[ aeo]"}, how, invert)
            patches[f"split-{how}-{invert}"] = cutter(cut)
    for name, patch in patches.items():
        yield name, "unigram", patch

    prepend = normalizer(step("Prepend", prepend="▁"), replace(" ", "▁"))
    fused = {"model": {"byte_fallback": True, "fuse_unk": True}}
    yield "characters", "bpe", {}
    yield "bpe-bytes", "bpe", fallback | decoder(*joined)
    yield "llama2", "bpe", fused | llama | prepend | {"pre_tokenizer": None}
    yield "whole-words", "bpe", {"model": {"ignore_merges": True, "merges": []}}
    yield "marked", "marked", decoder(step("BPEDecoder", suffix="</w>"))
    ctc = step("CTC", pad_token="<pad>", word_delimiter_token="a", cleanup=True)
    yield "words", "words", decoder(ctc)


def sweeps() -> Iterator[tuple[str, str, Json]]:
    """Yield variants that show how a stage treats each character."""
    unsplit = basic.before_bytes()
    for kind in ["StripAccents", "Lowercase", "Nmt", "NFKC", "NFD"]:
        yield f"every-{kind}", "bytes", normalizer(step(kind)) | unsplit
    digits = step("Digits", individual_digits=True)
    for cut in [digits, step("Whitespace"), step("Punctuation")]:
        yield f"every-{cut['type']}", "bytes", basic.before_bytes(cut)
    file = Path(hf_hub_download(MODELS[2], "tokenizer.json"))
    mapped = json.loads(file.read_bytes())["normalizer"]
    yield "every-Precompiled", "bytes", normalizer(mapped) | unsplit


def folders(specs: dict[str, Json]) -> Iterator[Json]:
    """Yield small folders for the classes of transformers."""

    def folder(name: str, base: str, kind: str, patch: Json, **config: Any) -> Json:
        files = {"config.json": {"model_type": kind}, "tokenizer_config.json": config}
        return {"name": name, "base": base, "patch": patch, "files": files}

    def bare(case: Json, files: Json) -> Json:
        return case | {"base": "", "files": case["files"] | files}

    llama: Json = {"tokenizer_class": "LlamaTokenizer"}
    mapped = normalizer(step("Lowercase"), precompiled())
    ends = around(False, False)
    pieces = basic.wordpiece_variants()["wordpiece"]
    mask = {"content": "<mask>", "lstrip": True, "__type": "AddedToken"}
    yield folder("llama", "bpe", "llama", ends, **llama)
    yield folder("llama-legacy", "bpe", "llama", {}, legacy=True, **llama)
    yield folder("llama-unspaced", "bpe", "llama", {}, add_prefix_space=False, **llama)
    yield folder("llama-of-bytes", "bytes", "llama", {}, **llama)
    yield folder("llama-unnamed", "bpe", "llama", {}, add_bos_token=True)
    yield folder("mistral", "bpe", "mistral", {}, **llama)
    yield folder("smollm3", "bytes", "smollm3", {})
    yield folder("qwen2", "bytes", "qwen2", {}, mask_token=mask, **llama)
    yield folder("qwen3", "bytes", "qwen3", {}, add_prefix_space=True)
    yield folder("modernbert", "bytes", "modernbert", {}, **llama)
    yield folder("bart", "bytes", "bart", {}, tokenizer_class="BartTokenizer")
    yield folder("roberta-untrimmed", "bytes", "roberta", {}, trim_offsets=False)
    yield folder("roberta-spaced", "bytes", "roberta", {}, add_prefix_space=True)
    yield folder("xlm-r", "unigram", "xlm-roberta", mapped)
    yield folder("xlm-r-unspaced", "unigram", "xlm-roberta", {}, add_prefix_space=False)
    yield folder("xlm-r-left", "unigram", "xlm-roberta", {}, truncation_side="left")
    yield folder("t5", "unigram", "t5", mapped, extra_ids=5)
    yield folder("mpnet", "bytes", "mpnet", pieces, unk_token="<|endoftext|>")
    yield folder("electra", "bytes", "electra", pieces, unk_token="<|endoftext|>")

    model = specs["bytes"]["model"]
    merges = "\n".join(["#version: 0.2", *model["merges"], ""])
    pair = {"vocab.json": model["vocab"], "merges.txt": merges}
    listed = {"vocab.txt": "\n".join([*pieces["model"]["vocab"], "", "[UNK]", "zz \n"])}
    both: Json = {"add_bos_token": True, "add_eos_token": True}
    yield bare(folder("vocab-gpt2", "", "gpt2", {}), pair)
    yield bare(folder("vocab-gpt2-ends", "", "gpt2", {}, **both), pair)
    yield bare(folder("vocab-roberta", "", "roberta", {}), pair)
    yield bare(folder("vocab-qwen2", "", "qwen2", {}, add_bos_token=True), pair)
    yield bare(folder("vocab-bert", "", "bert", {}), listed)
    yield bare(folder("vocab-mpnet", "", "mpnet", {}, do_lower_case=False), listed)


def described(e: Encoding, texts: list[str], types: bool, offsets: bool) -> Json:
    """Give four numbers for each token, with offsets in bytes and not characters."""
    places = [[0, *accumulate(len(c.encode()) for c in text)] for text in texts]
    spans = []
    for (start, end), word, which in zip(e.offsets, e.word_ids, e.sequence_ids):
        if word is None:
            spans += [0, 0, -1, -1]
        else:
            # With no post-processor, overflow loses the number of the last text.
            which = len(texts) - 1 if which is None else which
            spans += [places[which][start], places[which][end], which, word]
    return {
        "ids": e.ids,
        "types": e.type_ids if types else None,
        "spans": spans if offsets else None,
    }


def record(tok: Tokenizer, auto: Any, texts: list[str], windows: int) -> Json:
    """Encode each text, then some windows and pairs, and decode some ids."""
    shifts = "Precompiled" in repr(tok.normalizer)
    types = auto is None or "token_type_ids" in auto.model_input_names
    side = auto.truncation_side if auto is not None else "right"
    rng = random.Random(4)
    calls: list[Json] = []

    def call(chosen: list[int], found: list[Encoding], **keys: int) -> None:
        inputs = [texts[i] for i in chosen]
        offsets = not (shifts and any(SHIFTED.search(text) for text in inputs))
        want = [described(e, inputs, types, offsets) for e in found]
        calls.append({"texts": chosen, "want": want} | keys)

    tok.no_padding()
    tok.no_truncation()
    for i, text in enumerate(texts):
        call([i], [tok.encode(text)])
    ids = [c["want"][0]["ids"] for c in calls]
    added = tok.get_added_tokens_decoder()
    # This setting leaves the model free to make a special token. Where it makes none,
    # the result is also right for plain text.
    special = {i for i, token in added.items() if token.special}
    tok.encode_special_tokens = True
    for i, text in enumerate(texts[:600]):
        e, own = tok.encode(text), tok.encode(text, add_special_tokens=False)
        if e.ids != ids[i] and special.isdisjoint(own.ids):
            call([i], [e], plain=True)
    tok.encode_special_tokens = False

    pairs = "pair=[]" not in repr(tok.post_processor)
    for i in range(windows):
        chosen = rng.sample(range(len(texts)), 1 + i % 2 * pairs)
        inputs = [texts[i] for i in chosen]
        overlap = rng.randrange(4)
        limit = rng.randrange(9, 24) + len(ids[chosen[0]]) * (len(chosen) - 1)
        if len(chosen) == 2:
            call(chosen, [tok.encode(*inputs)])
        strategy = "only_second" if len(chosen) == 2 else "only_first"
        tok.enable_truncation(limit, stride=overlap, strategy=strategy, direction=side)
        e = tok.encode(*inputs)
        tok.no_truncation()
        call(chosen, [e, *e.overflowing], limit=limit, overlap=overlap)
        for want in calls[-1]["want"][1:]:
            want["types"] = None  # the library forgets the template's types here

    pool = sorted({i for some in ids for i in some})
    # Package tokenizer decodes such a token as itself, where ByteLevel garbles it.
    garbled = {i for i, token in added.items() if not token.content.isascii()}
    lists = ids[2:15:3] + [rng.choices(pool, k=6) for _ in range(windows)]
    lists = [[i for i in some if i not in garbled] for some in lists]
    decode = (auto if auto is not None else tok).decode
    decoded = [{"ids": i, "text": decode(i, skip_special_tokens=False)} for i in lists]
    return {"calls": calls, "decoded": decoded, "size": tok.get_vocab_size()}


def patched(case: Json, specs: dict[str, Json]) -> str:
    base, patch = specs[case["base"]], case["patch"]
    return json.dumps(base | patch | {"model": base["model"] | patch.get("model", {})})


def load_folder(case: Json, specs: dict[str, Json]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        if case["base"]:
            Path(folder, "tokenizer.json").write_text(patched(case, specs))
        for name, value in case["files"].items():
            text = value if isinstance(value, str) else json.dumps(value)
            Path(folder, name).write_text(text, encoding="utf-8")
        return AutoTokenizer.from_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wide", type=Path, metavar="DIR")
    wide: Path | None = parser.parse_args().wide
    folder = wide or basic.PACKAGE / "testdata"
    folder.mkdir(parents=True, exist_ok=True)

    texts, windows, specs = TEXTS, 6, bases()
    swept: list[str] = []
    if wide:
        rng = random.Random(5)
        words = [word for text in TEXTS for word in text.split(" ")] + [" "] * 150
        mixed = ["".join(rng.choices(words, k=rng.randrange(9))) for _ in range(300)]
        texts, windows = TEXTS + mixed + basic.wide_texts()[:700], 60
        every = basic.CHARACTERS[:0x20000] + basic.CHARACTERS[0xDF800:0xDFA00]
        swept = ["ª".join(["", *every[i : i + 64]]) for i in range(0, len(every), 64)]

    def lines() -> Iterator[Json]:
        yield {"texts": texts + swept, "bases": specs}
        for name, base, patch in [
            *variants(specs["bytes"]),
            *(sweeps() if wide else []),
        ]:
            case: Json = {"name": name, "base": base, "patch": patch}
            tok = Tokenizer.from_str(patched(case, specs))
            covered = texts + swept if name.startswith("every") else texts
            yield case | record(tok, None, covered, windows)
        for case in [*folders(specs), *({"name": m, "real": True} for m in MODELS)]:
            if "real" in case:
                auto = AutoTokenizer.from_pretrained(case["name"])
            else:
                auto = load_folder(case, specs)
            yield case | record(auto.backend_tokenizer, auto, texts, windows)

    path = folder / "stages.jsonl.gz"
    with gzip.GzipFile(path, "wb", 1 if wide else 9, mtime=0) as out:
        for line in lines():
            out.write(json.dumps(line, separators=(",", ":")).encode() + b"\n")


if __name__ == "__main__":
    main()
