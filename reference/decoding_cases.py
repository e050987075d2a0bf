"""Write generate/testdata/decoding.json: transformers' results for the decoding options.

It was run with transformers 5.27.
"""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "models/gpt2/testdata/tiny"
PROMPT = [51, 71, 68, 220, 83]

model: Any = AutoModelForCausalLM.from_pretrained(FOLDER)
tokenizer: Any = AutoTokenizer.from_pretrained(FOLDER)


def run(**options: Any) -> Any:
    return model.generate(
        torch.tensor([PROMPT]),
        return_dict_in_generate=True,
        output_logits=True,
        output_scores=True,
        **options,
    )


def rounded(values: torch.Tensor) -> Any:
    return values.double().round(decimals=5).tolist()


def counting(presence: float, frequency: float) -> Any:
    """Return the penalties of OpenAI's documentation, which transformers lacks."""

    def process(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        counts = ids[0, len(PROMPT) :].bincount(minlength=scores.shape[1])
        return scores - counts * frequency - (counts > 0) * presence

    return process


def greedy(
    penalty: float = 1.0,
    bias: dict[int, float] | None = None,
    stop: list[str] | None = None,
    presence: float = 0.0,
    frequency: float = 0.0,
) -> dict[str, Any]:
    """Return the tokens, and the three likeliest of each step before any option."""
    out = run(
        max_new_tokens=30,
        repetition_penalty=penalty,
        sequence_bias=[[[t], b] for t, b in bias.items()] if bias else None,
        stop_strings=stop,
        tokenizer=tokenizer,
        logits_processor=[counting(presence, frequency)],
    )
    tokens = out.sequences[0, len(PROMPT) :]
    scores = torch.cat(out.logits).log_softmax(-1)
    top = scores.topk(3)
    return {
        "RepetitionPenalty": penalty,
        "PresencePenalty": presence,
        "FrequencyPenalty": frequency,
        "Bias": bias,
        "Stop": stop,
        "Tokens": tokens.tolist(),
        "Text": tokenizer.decode(tokens, skip_special_tokens=True),
        "LogProbs": rounded(scores.gather(1, tokens[:, None])[:, 0]),
        "TopIDs": top.indices.tolist(),
        "TopLogProbs": rounded(top.values),
    }


def sampled(temperature: float, top_k: int, top_p: float, min_p: float) -> Any:
    """Return the tokens that sampling may draw first."""
    options = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    out = run(max_new_tokens=1, do_sample=True, min_p=min_p, **options)
    return {
        "Search": {
            "Temperature": temperature,
            "TopK": top_k,
            "TopP": top_p,
            "MinP": min_p,
        },
        "Tokens": out.scores[0][0].isfinite().nonzero()[:, 0].tolist(),
    }


letters = {token: 3.0 for token in range(64, 90)}
spelt = tokenizer.decode(greedy(1.5, letters)["Tokens"])
cases = {
    "Prompt": PROMPT,
    "Greedy": [
        greedy(),
        greedy(1.3),
        greedy(0.8),
        greedy(bias={21: -100.0, 118: -1.5, 7: 2.0}),
        greedy(presence=0.7),
        greedy(frequency=0.2),
        greedy(1.2, {9: 1.0}, presence=-0.5, frequency=0.3),
        greedy(1.5, letters),
        greedy(1.5, letters, ["never", spelt[5:8]]),
    ],
    "Sampled": [
        sampled(1.0, 0, 1.0, 0.3),
        sampled(2.0, 0, 1.0, 0.5),
        sampled(0.7, 8, 0.9, 0.2),
        sampled(1.0, 0, 1.0, 1.0),
    ],
}
text = json.dumps(cases, separators=(",", ":"))
(ROOT / "generate/testdata/decoding.json").write_text(f"[{text}]\n")
