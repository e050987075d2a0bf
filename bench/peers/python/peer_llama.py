"""llama.cpp's side of each row: peer_llama.py LIBRARY.

It calls the C interface with the default settings, so that no server or sampler
chain is timed.
"""

import ctypes
import re
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_float, c_int32, c_uint64, c_void_p
from typing import Any

import numpy as np
from worker import PROMPT, Job, forward, integers, order, serve

Reader = Callable[[list[int], bool], Any]

llama = ctypes.CDLL(sys.argv[1])


class Settings(ctypes.Structure):
    """Room for a struct of default settings, which is handed back unread."""

    _fields_ = (("opaque", c_uint64 * 64),)


class Batch(ctypes.Structure):
    _fields_ = (("count", c_int32), ("arrays", c_void_p * 6))


def function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"llama_{name}", llama))


def start() -> Reader:
    """Load the model, and return a function that gives the logits after tokens."""
    load = function("model_load_from_file", c_void_p, c_char_p, Settings)
    model = load(order["Model"].encode(), function("model_default_params", Settings)())
    if not model:
        sys.exit(f"llama.cpp cannot load {order['Model']}")
    create = function("init_from_model", c_void_p, c_void_p, Settings)
    context = create(model, function("context_default_params", Settings)())
    set_threads = function("set_n_threads", None, c_void_p, c_int32, c_int32)
    set_threads(context, order["Threads"], order["Threads"])
    vocabulary = function("model_get_vocab", c_void_p, c_void_p)(model)
    size = function("vocab_n_tokens", c_int32, c_void_p)(vocabulary)
    memory = function("get_memory", c_void_p, c_void_p)(context)
    clear = function("memory_clear", None, c_void_p, ctypes.c_bool)
    batch = function("batch_get_one", Batch, POINTER(c_int32), c_int32)
    decode = function("decode", c_int32, c_void_p, Batch)
    logits = function("get_logits_ith", POINTER(c_float * size), c_void_p, c_int32)

    def read(tokens: list[int], afresh: bool) -> Any:
        if afresh:
            clear(memory, False)
        ids = (c_int32 * len(tokens))(*tokens)
        if status := decode(context, batch(ids, len(tokens))):
            sys.exit(f"llama_decode returned {status}")
        return np.frombuffer(logits(context, -1).contents, np.float32)

    return read


def follow(read: Reader, prompt: list[int], count: int) -> list[int]:
    tokens = [int(read(prompt, True).argmax())]
    while len(tokens) < count:
        tokens.append(int(read(tokens[-1:], False).argmax()))
    return tokens


def greedy(count: int) -> Job:
    read = start()
    return forward(lambda: follow(read, PROMPT, count))


def continue_text(length: int, added: int) -> Job:
    """Time greedy tokens, and give the last logits of a text that is fixed."""
    read, text = start(), integers(1, 49_000, length + added).tolist()
    logits = read(text[:length], True)
    for token in text[length:-1]:
        logits = read([token], False)
    return lambda: follow(read, text[:length], added), forward(lambda: logits)[1]


def gguf_decode(count: int) -> Job:
    return continue_text(1, count)


def gguf_prompt(length: int) -> Job:
    return continue_text(length, 1)


def describe() -> str:
    """Name the instruction sets, since builds differ in them and in speed."""
    version = ctypes.CFUNCTYPE(c_char_p)(("ggml_version", llama))().decode()
    features = function("print_system_info", c_char_p)().decode()
    sets = re.findall(r"(SSE3|AVX\w*|F16C|FMA|NEON|DOTPROD) = 1", features)
    return f"ggml {version}, compiled for {' '.join(sets)}"


if __name__ == "__main__":
    function("backend_init", None)()
    serve(describe(), globals())
