"""Time tokenizers 0.23 on one thread, on the work of package tokenizer's benchmarks."""

import json
import os
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parent.parent
MODELS = [
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/xlm-roberta-base",
]


def main() -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    pages = sorted((ROOT / "docs").glob("*.md"))
    samples = json.loads((ROOT / "tokenizer/testdata/texts.json").read_bytes())
    texts = {
        "prose": "".join(page.read_text(encoding="utf-8") for page in pages),
        "scripts": (" ".join(samples[8:15]) + "\n\n") * 300,
    }
    for model in MODELS:
        path, start = hf_hub_download(model, "tokenizer.json"), time.process_time()
        tok = Tokenizer.from_file(path)
        print(f"{model} load {time.process_time() - start:.2f} s")
        tok.no_padding()
        tok.no_truncation()
        calls = {"ids": tok.encode_batch_fast, "spans": tok.encode_batch}
        for name, text in texts.items():
            for what, encode in calls.items():
                # The best of three has the library's cache of words warm.
                paragraphs, seconds = text.split("\n\n"), []
                for _ in range(3):
                    start = time.process_time()
                    encode(paragraphs)
                    seconds.append(time.process_time() - start)
                speed = len(text.encode()) / min(seconds) / 1e6
                print(f"{model} {name} {what} {speed:.1f} MB/s")


if __name__ == "__main__":
    main()
