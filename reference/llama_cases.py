"""Write small random decoders, with transformers' logits and tokens, and SmolLM2's.

python reference/llama_cases.py

It needs the packages of requirements-current.txt. models/llama reads the result.
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

Json = dict[str, Any]
hf: Any = transformers  # its constructors have no annotations

TESTDATA = Path(__file__).resolve().parent.parent / "models/llama/testdata"
REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {
    "vocab_size": 24,
    "hidden_size": 16,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 128,
    "eos_token_id": None,
}
# Each has the type of its stored weights, and its settings.
FAMILIES: dict[str, tuple[torch.dtype, Json]] = {
    "llama": (torch.float32, {"attention_bias": True, "mlp_bias": True}),
    "mistral": (torch.float16, {"sliding_window": 6}),
    "qwen2": (torch.bfloat16, {"tie_word_embeddings": True}),
    "qwen3": (torch.bfloat16, {"num_key_value_heads": 1}),
}
OLDER = {"rope_parameters": None, "rope_theta": 50.0}
TRAINED = {"original_max_position_embeddings": 32}
SLIDING = {"use_sliding_window": True, "sliding_window": 5}
# Each has a family, and keys that replace those of its config.json.
VARIANTS: dict[str, tuple[str, Json]] = {
    family: (family, {}) for family in FAMILIES
} | {
    "linear": ("llama", OLDER | {"rope_scaling": {"type": "linear", "factor": 4.0}}),
    "dynamic": ("llama", OLDER | {"rope_scaling": {"type": "dynamic", "factor": 4.0}}),
    "llama3": (
        "llama",
        OLDER
        | {
            "rope_scaling": TRAINED
            | {
                "rope_type": "llama3",
                "factor": 4.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
            }
        },
    ),
    "yarn": (
        "qwen2",
        OLDER | {"rope_scaling": TRAINED | {"type": "yarn", "factor": 4.0}},
    ),
    "yarn in full": (
        "qwen3",
        {
            "rope_parameters": TRAINED
            | {
                "rope_type": "yarn",
                "rope_theta": 30.0,
                "factor": 4.0,
                "attention_factor": 1.3,
                "beta_fast": 3,
                "beta_slow": 0.5,
                "truncate": False,
            }
        },
    ),
    "no window": ("mistral", {"sliding_window": None}),
    "late window": ("qwen2", SLIDING | {"layer_types": None, "max_window_layers": 1}),
    "listed window": (
        "qwen3",
        SLIDING | {"layer_types": ["sliding_attention", "full_attention"]},
    ),
}


def write_model(family: str) -> None:
    dtype, settings = FAMILIES[family]
    config = hf.AutoConfig.for_model(family, **SIZES | settings)
    model = hf.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.normal_(float("norm" in name), 0.4)
    model.to(dtype).save_pretrained(TESTDATA / family)


def answers(model: Any, prompt: list[int], columns: slice) -> Json:
    """Return some of the logits after the last few tokens, and what follows them."""
    ids = torch.tensor([prompt])

    def follow(beams: int) -> list[int]:
        tokens = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=16,
            do_sample=False,
            num_beams=beams,
        )
        return tokens[0, len(prompt) :].tolist()

    with torch.no_grad():
        logits = model(ids).logits[0, -3:, columns]
    return {
        "Prompt": prompt,
        "Step": columns.step,
        "Logits": [round(v, 5) for v in logits.flatten().tolist()],
        "Greedy": follow(1),
        "Beam": follow(3),
    }


def main() -> None:
    torch.manual_seed(0)
    for family in FAMILIES:
        write_model(family)
    cases = []
    for name, (family, keys) in VARIANTS.items():
        saved = json.loads((TESTDATA / family / "config.json").read_text()) | keys
        config = hf.AutoConfig.for_model(**json.loads(json.dumps(saved)))
        model = hf.AutoModelForCausalLM.from_pretrained(
            TESTDATA / family, config=config, dtype=torch.float32
        )
        prompt = torch.randint(24, (40,)).tolist()
        case = {"Name": name, "Model": family, "Config": keys}
        cases.append(case | answers(model, prompt, slice(None, None, 1)))

    model = hf.AutoModelForCausalLM.from_pretrained(REAL, dtype=torch.float32)
    prompt = hf.AutoTokenizer.from_pretrained(REAL).apply_chat_template(
        [{"role": "user", "content": "Why are there two tides a day?"}],
        add_generation_prompt=True,
    )["input_ids"]
    case = {"Name": "SmolLM2", "Real": REAL}
    cases.append(case | answers(model, prompt, slice(None, None, 499)))
    lines = ",\n".join(json.dumps(case) for case in cases)
    (TESTDATA / "expected.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
