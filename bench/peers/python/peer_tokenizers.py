"""The side of Hugging Face's tokenizers in each row: peer_tokenizers.py PAGE."""

import sys
from pathlib import Path

import tokenizers
from worker import Job, order, serve


def tokenize(size: int, each: int, offsets: int) -> Job:
    words = tokenizers.Tokenizer.from_file(f"{order['Model']}/tokenizer.json")
    words.no_padding()
    words.no_truncation()
    page = Path(sys.argv[1]).read_text(encoding="ascii")
    prose = (page * (size // len(page) + 1))[:size]
    texts = [prose[start : start + each] for start in range(0, size, each)]
    encode = words.encode_batch if offsets else words.encode_batch_fast
    last = encode(texts)[-1]
    spans = [end for span in last.offsets for end in span] if offsets else []
    return lambda: encode(texts), last.ids + spans


if __name__ == "__main__":
    serve(tokenizers.__version__, globals())
