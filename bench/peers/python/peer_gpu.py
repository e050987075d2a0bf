"""PyTorch's side of the rows of --gpu.

With no accelerator it refuses to run, unless EBB_GPU asks ebb for a software driver too.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import transformers
import worker
from torch import Tensor
from worker import Job, order

DEVICE = torch.accelerator.current_accelerator(check_available=True) or "cpu"
READ_BYTES = 1 << 30


def finished(step: Callable[[], Any]) -> Callable[[], None]:
    def run() -> None:
        step()
        if DEVICE != "cpu":
            torch.accelerator.synchronize()

    return run


def forward(step: Callable[[], Tensor]) -> Job:
    torch.set_grad_enabled(False)
    return finished(step), worker.forward(lambda: step().float().cpu())[1]


def load(kind: str, dtype: torch.dtype, **options: Any) -> Any:
    model = getattr(transformers, kind).from_pretrained(
        order["Model"], attn_implementation="sdpa", torch_dtype=dtype, **options
    )
    return model.eval().to(DEVICE)


def integers(limit: int, *shape: int) -> Tensor:
    return torch.from_numpy(worker.integers(1, limit, *shape)).to(DEVICE)


def square(n: int) -> Job:
    dtype = torch.float16 if order["Weights"] == "f16" else torch.float32
    a, b = (torch.from_numpy(worker.floats(i, n, n)).to(DEVICE, dtype) for i in (1, 2))
    return forward(lambda: a @ b)


def encode(*shape: int) -> Job:
    model = load("BertModel", torch.float32, add_pooling_layer=False)
    ids = integers(30000, *shape)
    return forward(lambda: model(ids).last_hidden_state.mean(1))


def fine_tune(batch: int, length: int) -> Job:
    model = load("GPT2LMHeadModel", torch.float32, use_cache=False)
    text = integers(50000, batch, length + 1)
    adam = torch.optim.AdamW(model.parameters(), lr=5e-5, weight_decay=0.01, fused=True)

    def step() -> Tensor:
        adam.zero_grad(set_to_none=True)
        loss = F.cross_entropy(
            model(text[:, :-1]).logits.flatten(0, 1), text[:, 1:].flatten()
        )
        torch.autograd.backward(loss)
        adam.step()
        return loss

    losses = [step().item() for _ in range(2)]
    if DEVICE != "cpu":
        reserved = torch.accelerator.max_memory_reserved()
        worker.figures["peak reserved MiB"] = reserved / 2**20
    return finished(step), losses


def llama_decode(tokens: int) -> Job:
    model = load("LlamaForCausalLM", torch.bfloat16)
    ids = torch.ones(1, 1, dtype=torch.int64, device=DEVICE)
    _, logits = forward(lambda: model(ids).logits)
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "do_sample": False}
    step = finished(lambda: model.generate(ids, pad_token_id=0, **options))
    step()
    return step, logits


def read(tokens: int, token_bytes: int) -> Job:
    """Sum a tensor that is far larger than any cache, until so many bytes are read."""
    x = torch.ones(READ_BYTES // 4, device=DEVICE)
    whole, rest = divmod(tokens * token_bytes, READ_BYTES)
    parts = [x] * whole + [x[: rest // 4]]
    return finished(lambda: [part.sum() for part in parts]), []


if __name__ == "__main__":
    if DEVICE == "cpu" and os.environ.get("EBB_GPU") != "software":
        sys.exit("PyTorch finds no GPU")
    worker.serve(
        f"{torch.__version__} on {DEVICE}, with transformers {transformers.__version__}",
        globals(),
    )
