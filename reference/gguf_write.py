"""Write a Llama, Mistral, Qwen2 or Qwen3 as GGUF, laid out as llama.cpp converts it.

python reference/gguf_write.py MODEL_FOLDER FILE
python reference/gguf_write.py MODEL_FOLDER FILE random-1b

Matrices are F16, for llama-quantize to round. The model must have SmolLM2's kind of
tokenizer. random-1b keeps only that, and gives it random weights in the shape of
Llama 3.2 1B. Tests and benchmarks run this script. It needs gguf, safetensors and torch.
"""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from safetensors.torch import load_file

Json = dict[str, Any]
Weights = Iterable[tuple[str, torch.Tensor]]

LLAMA_1B: Json = {
    "model_type": "llama",
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}


def read_json(path: Path) -> Json:
    return json.loads(path.read_bytes())


def head_width(config: Json) -> int:
    usual = config["hidden_size"] // config["num_attention_heads"]
    return config.get("head_dim") or usual


def start(path: Path, config: Json, **options: Any) -> gguf.GGUFWriter:
    """Return a writer that has the hyperparameters of a config.json."""
    kind = config["model_type"]
    w = gguf.GGUFWriter(path, "llama" if kind == "mistral" else kind, **options)
    w.add_vocab_size(config["vocab_size"])
    w.add_context_length(config["max_position_embeddings"])
    w.add_embedding_length(config["hidden_size"])
    w.add_feed_forward_length(config["intermediate_size"])
    w.add_block_count(config["num_hidden_layers"])
    w.add_head_count(config["num_attention_heads"])
    w.add_head_count_kv(config["num_key_value_heads"])
    w.add_key_length(head_width(config))
    w.add_value_length(head_width(config))
    w.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if kind == "mistral" and config["sliding_window"]:
        w.add_sliding_window(config["sliding_window"])
    add_rotary(w, config)
    return w


def add_rotary(w: gguf.GGUFWriter, config: Json) -> None:
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    base = rope.get("rope_theta") or config["rope_theta"]
    kind, width = rope.get("rope_type") or rope.get("type"), head_width(config)
    trained = rope.get("original_max_position_embeddings", 0)
    w.add_rope_freq_base(base)
    w.add_rope_dimension_count(width)
    if kind in ("linear", "yarn"):
        w.add_rope_scaling_type(gguf.RopeScalingType(kind))
        w.add_rope_scaling_factor(rope["factor"])
    if kind == "yarn":
        w.add_rope_scaling_orig_ctx_len(trained)
        for key, name in [
            ("attention_factor", "attn_factor"),
            ("beta_fast", "beta_fast"),
            ("beta_slow", "beta_slow"),
        ]:
            if key in rope:
                w.add_float32(f"{w.arch}.rope.scaling.yarn_{name}", rope[key])
        if "truncate" in rope:
            w.add_bool(f"{w.arch}.rope.scaling.yarn_truncate", rope["truncate"])
    if kind == "llama3":
        turns = trained * base ** (-np.arange(0, width, 2) / width) / (2 * math.pi)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((turns - low) / (high - low), 0, 1)
        divisors = 1 / ((1 - kept) / rope["factor"] + kept)
        w.add_tensor("rope_freqs.weight", divisors.astype(np.float32))


def add_weights(
    w: gguf.GGUFWriter, config: Json, weights: Weights, kind: gguf.GGMLQuantizationType
) -> None:
    """Add weights that have transformers' names. Vectors stay F32."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config["num_hidden_layers"])
    for name, tensor in weights:
        if w.arch == "llama" and ("q_proj" in name or "k_proj" in name):
            halves = tensor.reshape(-1, 2, head_width(config) // 2, *tensor.shape[1:])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert renamed, name
        if tensor.ndim == 1:
            w.add_tensor(renamed, tensor.float().numpy())
        elif kind == gguf.GGMLQuantizationType.F16:
            w.add_tensor(renamed, tensor.half().numpy())  # faster than NumPy's
        else:
            w.add_tensor(
                renamed, gguf.quantize(tensor.float().numpy(), kind), None, kind
            )


def add_tokenizer(w: gguf.GGUFWriter, folder: Path, vocabulary: int) -> None:
    spec = read_json(folder / "tokenizer.json")
    tokens = [f"[PAD{i}]" for i in range(vocabulary)]
    kinds = [gguf.TokenType.UNUSED] * vocabulary
    for token, i in spec["model"]["vocab"].items():
        tokens[i], kinds[i] = token, gguf.TokenType.NORMAL
    for added in spec["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = (
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        )
    w.add_tokenizer_model("gpt2")
    w.add_tokenizer_pre("smollm")
    w.add_token_list(tokens)
    w.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(w, quiet=True)


def finish(w: gguf.GGUFWriter) -> None:
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


def random_weights(config: Json) -> Iterator[tuple[str, torch.Tensor]]:
    torch.manual_seed(0)
    width, inner = config["hidden_size"], config["intermediate_size"]
    shared = config["num_key_value_heads"] * head_width(config)
    layer = {
        "input_layernorm": [width],
        "self_attn.q_proj": [width, width],
        "self_attn.k_proj": [shared, width],
        "self_attn.v_proj": [shared, width],
        "self_attn.o_proj": [width, width],
        "post_attention_layernorm": [width],
        "mlp.gate_proj": [inner, width],
        "mlp.up_proj": [inner, width],
        "mlp.down_proj": [width, inner],
    }
    shapes = {"embed_tokens": [config["vocab_size"], width], "norm": [width]}
    for i in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{i}.{name}": shape for name, shape in layer.items()}
    for name, shape in shapes.items():
        values = torch.empty(shape).normal_(float(len(shape) == 1), 0.02)
        yield f"model.{name}.weight", values


def main() -> None:
    folder, path = Path(sys.argv[1]), Path(sys.argv[2])
    weights: Weights
    if sys.argv[3:] == ["random-1b"]:
        config, weights = LLAMA_1B, random_weights(LLAMA_1B)
    else:
        config = read_json(folder / "config.json")
        weights = load_file(folder / "model.safetensors").items()
    w = start(path, config)
    add_tokenizer(w, folder, config["vocab_size"])
    add_weights(w, config, weights, gguf.GGMLQuantizationType.F16)
    finish(w)


if __name__ == "__main__":
    main()
