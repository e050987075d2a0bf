"""Answer questions with transformers 4.53, for task_cases.py.

Release 5 has no question-answering pipeline, so this runs with requirements.txt. It reads
a list of {"model": ..., "questions": [[question, passage], ...]}, and prints the answers.
"""

import json
import sys
from pathlib import Path
from typing import Any

import transformers

hf: Any = transformers  # which is only partly annotated


def answer(model: str, questions: list[list[str]]) -> Any:
    if Path(model).is_dir():
        # Release 4 cannot read every tokenizer_config.json that release 5 writes.
        saved = json.loads(Path(model, "tokenizer_config.json").read_bytes())
        keys = ["cls_token", "sep_token", "pad_token", "model_max_length"]
        tokenizer = hf.PreTrainedTokenizerFast(
            tokenizer_file=f"{model}/tokenizer.json", **{k: saved[k] for k in keys}
        )
        types = ["token_type_ids"] * (saved["tokenizer_class"] == "BertTokenizer")
        tokenizer.model_input_names = ["input_ids", "attention_mask", *types]
    else:
        tokenizer = hf.AutoTokenizer.from_pretrained(model)
    tokenizer.split_special_tokens = True
    run = hf.pipeline("question-answering", model, tokenizer=tokenizer, device="cpu")
    return [run(question=question, context=passage) for question, passage in questions]


if __name__ == "__main__":
    json.dump([answer(**case) for case in json.load(sys.stdin)], sys.stdout)
