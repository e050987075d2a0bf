"""PyTorch's side of the rows on networks.py. With an argument, it compiles them."""

import sys
from functools import partial

import networks
import torch
import torch._inductor.config
import worker
from torch import Tensor
from worker import Job, order


def run(x: Tensor) -> Job:
    model = networks.load(order["Model"])
    if x.dim() == 4:
        model = model.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    torch.set_grad_enabled(False)
    if sys.argv[1:]:
        # Freezing lets it fold and prepack the weights.
        torch._inductor.config.freezing = True
        model = torch.compile(model, fullgraph=True, dynamic=False)
    return worker.forward(partial(model, x))


def encode(*shape: int) -> Job:
    return run(torch.from_numpy(worker.integers(1, 30000, *shape)))


def classify(*shape: int) -> Job:
    return run(torch.from_numpy(worker.floats(1, *shape)))


def vit(*shape: int) -> Job:
    return classify(*shape)


if __name__ == "__main__":
    worker.serve(torch.__version__, globals())
