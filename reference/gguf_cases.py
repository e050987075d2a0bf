"""Write small GGUF files, with what transformers and llama.cpp make of them.

python reference/gguf_cases.py LLAMA_ENVIRONMENT

It needs the packages of requirements-current.txt, and a conda environment with
llama.cpp (last run with build 9222). It reads what tokenizer_cases.py wrote.
models/llama and internal/files/gguf read the result.
"""

import copy
import ctypes
import io
import json
import subprocess
import sys
import unicodedata
from ctypes import POINTER, c_char_p, c_float, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import sentencepiece
import torch
from gguf import GGMLQuantizationType as Type
from gguf_write import Json, add_weights, finish, read_json, start
from llama_cases import FAMILIES, SIZES, TESTDATA, VARIANTS, answers, hf

ROOT = Path(__file__).resolve().parent.parent
VOCABULARIES = ROOT / "internal/files/gguf/testdata"
LLAMA = Path(sys.argv[1])
TEXTS: list[str] = json.loads((ROOT / "tokenizer/testdata/texts.json").read_bytes())

STORED = {torch.float32: Type.F32, torch.float16: Type.F16, torch.bfloat16: Type.BF16}
# The cases of llama_cases.py that the format can express.
EXPRESSIBLE = ["llama", "mistral", "qwen2", "qwen3", "linear", "llama3", "yarn"]
EXPRESSIBLE += ["yarn in full", "no window"]
# llama.cpp has no window for Mistral, and reads none of YaRN's finer settings.
BEYOND_LLAMA_CPP = ["mistral", "yarn in full"]
CUTS = ["gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2", "tekken"]
FORMATS = {
    "token_embd": Type.Q4_K,
    "blk.0.attn_q": Type.Q5_K,
    "blk.0.attn_k": Type.Q6_K,
    "blk.0.attn_v": Type.Q4_K,
    "blk.0.attn_output": Type.Q8_0,
    "blk.0.ffn_gate": Type.Q4_0,
    "blk.0.ffn_up": Type.Q6_K,
    "blk.0.ffn_down": Type.Q5_0,
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}<|im_end|>"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant: {% endif %}"
)


class Settings(ctypes.Structure):
    """Room for a struct of default settings, which is handed back unread."""

    _fields_ = (("opaque", c_int64 * 64),)


class Batch(ctypes.Structure):
    _fields_ = (("count", c_int32), ("arrays", c_void_p * 6))


def function(name: str, result: Any, *parameters: Any) -> Any:
    library = ctypes.CDLL(str(LLAMA / "lib/libllama.so"))
    return ctypes.CFUNCTYPE(result, *parameters)((name, library))


def check_layout(path: Path, case: Json) -> None:
    """Fail unless llama.cpp computes from a file what transformers did."""
    load = function("llama_model_load_from_file", c_void_p, c_char_p, Settings)
    model = load(bytes(path), function("llama_model_default_params", Settings)())
    assert model, path
    create = function("llama_init_from_model", c_void_p, c_void_p, Settings)
    context = create(model, function("llama_context_default_params", Settings)())
    ids = (c_int32 * len(case["Prompt"]))(*case["Prompt"])
    batch = function("llama_batch_get_one", Batch, c_void_p, c_int32)(ids, len(ids))
    assert function("llama_decode", c_int32, c_void_p, Batch)(context, batch) == 0
    want = np.reshape(case["Logits"], (3, -1))[-1]
    last = function("llama_get_logits_ith", POINTER(c_float), c_void_p, c_int32)
    got = last(context, -1)[: len(want) * case["Step"] : case["Step"]]
    # It rounds activations to the type of the weights, and keys to 16 bits.
    error = np.abs(got - want).max() / np.abs(want).max()
    print(f"{path.name}: llama.cpp differs by {error:.4f} of the largest logit")
    assert error < 0.04


def random_model(family: str, settings: Json, deviation: float) -> Any:
    config = hf.AutoConfig.for_model(family, **copy.deepcopy(settings))
    model = hf.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.normal_(float("norm" in name), deviation)
    return model


def expect(name: str, path: Path, model: Any, step: int) -> Json:
    prompt = torch.randint(model.config.vocab_size, (40,)).tolist()
    case = {"Name": f"{name} as GGUF", "File": path.name}
    case |= answers(model, prompt, slice(None, None, step))
    if name not in BEYOND_LLAMA_CPP:
        check_layout(path, case)
    return case


def write_variant(name: str) -> Json:
    family, keys = VARIANTS[name]
    dtype, settings = FAMILIES[family]
    # llama.cpp wants Qwen2's heads to fill its width.
    heads = {"hidden_size": 32} if family == "qwen2" else {}
    model = random_model(family, SIZES | settings | keys | heads, 0.4)
    for parameter in model.parameters():
        parameter.copy_(parameter.to(dtype))
    path = TESTDATA / f"gguf/{name.replace(' ', '-')}.gguf"
    config = model.config.to_dict()
    w = start(path, config)
    w.add_tokenizer_model("none")
    add_weights(w, config, model.named_parameters(), STORED[dtype])
    finish(w)
    return expect(name, path, model, 1)


def add_byte_level(w: gguf.GGUFWriter, cut: str, size: int) -> None:
    """Add the first tokens of a vocabulary that was trained across words."""
    model = read_json(ROOT / "tokenizer/testdata/tokenizer.json")["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)[: size - 3]
    merges = [m for m in model["merges"] if m.replace(" ", "") in tokens]
    kinds = [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.NORMAL] * (len(tokens) - 3)
    w.add_tokenizer_model("gpt2")
    w.add_tokenizer_pre(cut)
    w.add_token_list([*tokens, "<|im_start|>", "<|im_end|>", "CamelCase"])
    w.add_token_types(
        kinds + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.USER_DEFINED]
    )
    w.add_token_merges(merges)
    w.add_bos_token_id(1)
    w.add_eos_token_id(0)


def add_sentencepiece(w: gguf.GGUFWriter, prefix: bool) -> None:
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=trained,
        model_type="bpe",
        vocab_size=800,
        byte_fallback=True,
        character_coverage=0.98,
        split_by_whitespace=False,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    p = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = range(len(p))
    tests = {p.is_unknown: 2, p.is_control: 3, p.is_byte: 6}
    w.add_tokenizer_model("llama")
    w.add_token_list([p.id_to_piece(i) for i in ids])
    # Real vocabularies have equal scores too.
    w.add_token_scores([p.get_score(i) // 3 for i in ids])
    w.add_token_types([next((k for f, k in tests.items() if f(i)), 1) for i in ids])
    if not prefix:
        w.add_add_space_prefix(False)
        w.add_add_bos_token(False)


def is_approximated(text: str, vocabulary: str) -> bool:
    """Say whether llama.cpp cuts a text otherwise than the model's own tokenizer."""
    has_marks = any(unicodedata.category(c)[0] == "M" for c in text)
    # Its tables are older than this letter, and its pattern for Tekken has no marks.
    return "\u1c89's" in text or (vocabulary == "tekken" and has_marks)


def write_vocabularies() -> None:
    """Write files with no tensors, and llama-tokenize's ids for each of the texts."""
    lines = []
    for name in [*CUTS, "sentencepiece", "sentencepiece-bare"]:
        path = VOCABULARIES / f"{name}.gguf"
        w = gguf.GGUFWriter(path, "qwen2")
        if name in CUTS:
            add_byte_level(w, name, 703)
        else:
            add_sentencepiece(w, name == "sentencepiece")
        finish(w)
        command = [f"{LLAMA}/bin/llama-tokenize", "-m", str(path), "--stdin", "--ids"]
        ids = [
            None
            if is_approximated(text, name)
            else json.loads(
                subprocess.run(
                    [*command, "--no-escape"],
                    input=text.encode(),
                    capture_output=True,
                    check=True,
                ).stdout
            )
            for text in TEXTS
        ]
        lines.append(f'"{name}": {json.dumps(ids, separators=(",", ":"))}')
    (VOCABULARIES / "ids.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pack(values: Any, kind: Type) -> Any:
    """Round a matrix as llama-quantize does. The gguf package cannot make K blocks."""
    blocks = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    sizes = [c_int64] * 3
    quantize = function(
        "ggml_quantize_chunk", c_int64, c_int32, c_void_p, c_void_p, *sizes, c_void_p
    )
    quantize(kind, values.ctypes.data, blocks.ctypes.data, 0, *values.shape, None)
    return blocks


def write_blocks() -> Json:
    """Write a whole chat model with every block format, as one file and as three."""
    config = SIZES | {
        "vocab_size": 272,
        "hidden_size": 256,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "tie_word_embeddings": True,
    }
    model = random_model("qwen3", config, 0.1)
    path = TESTDATA / "gguf/blocks.gguf"
    w = start(path, model.config.to_dict())
    add_byte_level(w, "qwen2", model.config.vocab_size)
    w.add_chat_template(TEMPLATE)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 1)
    for name, parameter in model.named_parameters():
        values = parameter.numpy()
        renamed = names.get_name(name, try_suffixes=(".weight",)) or name
        if kind := FORMATS.get(renamed.removesuffix(".weight")):
            blocks = pack(values, kind)
            values[:] = gguf.dequantize(blocks, kind)
            w.add_tensor(renamed, blocks, None, kind)
        else:
            w.add_tensor(renamed, values)
    finish(w)
    split = [f"{LLAMA}/bin/llama-gguf-split", "--split-max-tensors", "5"]
    subprocess.run([*split, path, TESTDATA / "gguf/split"], check=True)
    return expect("blocks", path, model, 3)


def write_minimums() -> Json:
    """Write a model in Q4_1 and Q5_1, and the decoded values of two matrices."""
    config = SIZES | {"hidden_size": 32, "intermediate_size": 64}
    model = random_model("qwen3", config | {"num_hidden_layers": 1}, 0.2)
    path = TESTDATA / "gguf/minimums.gguf"
    w = start(path, model.config.to_dict())
    w.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 1)
    decoded = gguf.GGUFWriter(VOCABULARIES / "minimums.gguf", "qwen3")
    for name, parameter in model.named_parameters():
        values = parameter.numpy()
        renamed = names.get_name(name, try_suffixes=(".weight",)) or name
        if values.ndim == 1 or values.shape[1] % 32:
            w.add_tensor(renamed, values)
            continue
        kind = Type.Q4_1 if "ffn" in renamed else Type.Q5_1
        blocks = pack(values, kind)
        values[:] = gguf.dequantize(blocks, kind)
        w.add_tensor(renamed, blocks, None, kind)
        if "ffn_down" in renamed or "token_embd" in renamed:
            decoded.add_tensor(renamed, values)
    finish(w)
    finish(decoded)
    return expect("minimums", path, model, 1)


if __name__ == "__main__":
    (TESTDATA / "gguf").mkdir(exist_ok=True)
    VOCABULARIES.mkdir(exist_ok=True)
    function("llama_backend_init", None)()
    torch.manual_seed(0)
    cases = [*map(write_variant, EXPRESSIBLE), write_blocks(), write_minimums()]
    lines = ",\n".join(json.dumps(case) for case in cases)
    (TESTDATA / "gguf/expected.json").write_text(f"[\n{lines}\n]\n")
    write_vocabularies()
