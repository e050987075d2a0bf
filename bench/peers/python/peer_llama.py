"""llama.cpp's side of each row: peer_llama.py LIBRARY.

It calls the C interface, so that no server or sampler chain is timed.
"""

import ctypes
import re
import sys
import timeit
from collections.abc import Callable
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_float,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any

import numpy as np
from worker import PROMPT, Job, Step, forward, integers, order, serve

# As in work_chat.go.
TOKENS, COMPARED_READ, COMPARED_ADDED = 49_000, 64, 4

Callback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_bool, c_void_p)

llama = ctypes.CDLL(sys.argv[1])


class Settings(ctypes.Structure):
    """Room for a struct of default settings, which is handed back mostly unread.

    The names are those of llama_context_params, in the release that bench compiles.
    """

    _fields_ = (
        ("n_ctx", c_int32),
        ("n_batch", c_int32),
        ("n_ubatch", c_int32),
        ("n_seq_max", c_int32),
        ("counts_and_kinds", c_int32 * 9),
        ("flash_attn_type", c_int32),
        ("rotary", c_float * 7),
        ("cb_eval", Callback),
        ("rest", c_uint64 * 52),
    )


class Batch(ctypes.Structure):
    _fields_ = (("count", c_int32), ("arrays", c_void_p * 6))


def function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"llama_{name}", llama))


decode = function("decode", c_int32, c_void_p, Batch)
get_logits = function("get_logits_ith", POINTER(c_float), c_void_p, c_int32)
forget = function("memory_seq_rm", c_bool, c_void_p, c_int32, c_int32, c_int32)


def load() -> int:
    from_file = function("model_load_from_file", c_void_p, c_char_p, Settings)
    settings = function("model_default_params", Settings)()
    if not (model := from_file(order["Model"].encode(), settings)):
        sys.exit(f"llama.cpp cannot load {order['Model']}")
    return int(model)


class Context:
    """The keys and values of some texts, which all have the same length."""

    def __init__(self, model: int, **changes: Any) -> None:
        settings = function("context_default_params", Settings)()
        if changes and (settings.flash_attn_type, *settings.rotary[:3]) != (
            -1,
            0,
            0,
            -1,
        ):
            sys.exit("this llama.cpp lays out its settings in another way")
        for name, value in changes.items():
            setattr(settings, name, value)
        create = function("init_from_model", c_void_p, c_void_p, Settings)
        self.handle, self.length = create(model, settings), 0
        set_threads = function("set_n_threads", None, c_void_p, c_int32, c_int32)
        set_threads(self.handle, order["Threads"], order["Threads"])
        self.memory = function("get_memory", c_void_p, c_void_p)(self.handle)
        vocabulary = function("model_get_vocab", c_void_p, c_void_p)(model)
        self.size = function("vocab_n_tokens", c_int32, c_void_p)(vocabulary)

    def rewind(self, length: int) -> None:
        forget(self.memory, -1, length, -1)
        self.length = length

    def read(self, texts: list[list[int]]) -> list[Any]:
        """Add tokens to each text, and return the logits after each."""
        each, ids = len(texts[0]), [token for text in texts for token in text]
        every, numbers = range(len(ids)), (c_int32 * len(texts))(*range(len(texts)))
        first = ctypes.addressof(numbers)
        arrays = (
            (c_int32 * len(ids))(*ids),
            None,
            (c_int32 * len(ids))(*(self.length + i % each for i in every)),
            (c_int32 * len(ids))(*(1 for _ in every)),
            (c_void_p * len(ids))(*(first + i // each * 4 for i in every)),
            (c_bool * len(ids))(*(i % each == each - 1 for i in every)),
        )
        addresses = tuple(a and ctypes.addressof(a) for a in arrays)
        if status := decode(self.handle, Batch(len(ids), addresses)):
            sys.exit(f"llama_decode returned {status}")
        self.length += each
        lasts = (get_logits(self.handle, i) for i in every[each - 1 :: each])
        return [np.ctypeslib.as_array(last, (self.size,)) for last in lasts]

    def follow(self, known: int, texts: list[list[int]], count: int) -> list[int]:
        """Continue each text after a known start, and return the first's new tokens."""
        self.rewind(known)
        tokens = []
        for _ in range(count):
            texts = [[int(logits.argmax())] for logits in self.read(texts)]
            tokens += texts[0]
        return tokens

    def close(self) -> None:
        function("free", None, c_void_p)(self.handle)


def filled(model: int, length: int, **settings: Any) -> Context:
    """Return a context whose first text has so many keys and values of 0.

    They come from another, whose callback ends each pass after its first operation.
    """
    context = Context(model, **settings)
    if length == 0:
        return context
    stop = Callback(lambda _tensor, asking, _data: asking)
    skipper = Context(model, cb_eval=stop, **settings)
    while skipper.length < length:
        skipper.read([[0] * min(length - skipper.length, 512)])
    measure = function("state_seq_get_size", c_size_t, c_void_p, c_int32)
    state = ctypes.create_string_buffer(measure(skipper.handle, 0))
    for verb, owner in ("get", skipper), ("set", context):
        types = c_size_t, c_void_p, c_char_p, c_size_t, c_int32
        if not function(f"state_seq_{verb}_data", *types)(
            owner.handle, state, len(state), 0
        ):
            sys.exit(f"llama.cpp cannot {verb} the state of a text")
    skipper.close()
    return context


def greedy(count: int) -> Job:
    context = Context(load())
    return forward(lambda: context.follow(0, [PROMPT], count))


def fastest(choices: list[Context], step: Callable[[Context], Step]) -> Context:
    seconds = [[timeit.timeit(step(c), number=1) for c in choices] for _ in range(2)]
    return choices[int(np.min(seconds, axis=0).argmin())]


def continue_texts(known: int, read: int, added: int, clients: int) -> Job:
    """Time greedy tokens, and give the last logits of a text that is fixed.

    It takes flash attention if a sample of the work is faster so.
    """
    model, text = load(), integers(1, TOKENS, known + read + added).tolist()[known:]
    room = {"n_ctx": clients * (known + read + added), "n_seq_max": clients}
    few_read, few_added = min(read, COMPARED_READ), min(added, COMPARED_ADDED)

    def step(c: Context, known: int, read: int, added: int) -> Step:
        return lambda: c.follow(known, [text[:read]] * clients, added)

    # On average, a token of the prompt comes after half of it.
    middle = known + (read - few_read) // 2
    choices = [filled(model, middle, flash_attn_type=on, **room) for on in (0, 1)]
    best = fastest(choices, lambda c: step(c, middle, few_read, few_added))
    best.rewind(known)
    logits = best.read([text[:few_read]])
    for token in text[few_read : few_read + few_added - 1]:
        logits = best.read([[token]])
    return step(best, known, read, added), forward(lambda: logits[0])[1]


def describe() -> str:
    """Name the instruction sets, since builds differ in them and in speed."""
    version = ctypes.CFUNCTYPE(c_char_p)(("ggml_version", llama))().decode()
    features = function("print_system_info", c_char_p)().decode()
    sets = re.findall(r"(SSE3|AVX\w*|F16C|FMA|NEON|DOTPROD) = 1", features)
    return f"ggml {version}, compiled for {' '.join(sets)}"


if __name__ == "__main__":
    function("backend_init", None)()
    serve(describe(), globals())
