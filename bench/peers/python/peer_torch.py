"""PyTorch's side of each row. With an argument, it imports transformers at the start."""

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import worker
from torch import Tensor, nn
from worker import PROMPT, Job, Step, order

BATCHES = 64
INFERENCE = torch.inference_mode()


def floats(seed: int, *shape: int) -> Tensor:
    return torch.from_numpy(worker.floats(seed, *shape))


def integers(seed: int, limit: int, *shape: int) -> Tensor:
    return torch.from_numpy(worker.integers(seed, limit, *shape))


def load(kind: str, **options: Any) -> Any:
    """Return the model in evaluation mode, from the very files that ebb loads."""
    model = getattr(transformers, kind).from_pretrained(order["Model"], **options)
    return model.eval()


def forward(step: Step) -> Job:
    """Stay in inference mode for good, so that no step pays for entering it."""
    INFERENCE.__enter__()
    return worker.forward(step)


def product(batch: int, m: int, k: int, n: int, flip_a: int, flip_b: int) -> Job:
    lead = [batch] if batch > 1 else []
    a = floats(1, *lead, k, m).mT if flip_a else floats(1, *lead, m, k)
    b = floats(2, *lead, n, k).mT if flip_b else floats(2, *lead, k, n)
    return forward(partial(torch.bmm if lead else torch.mm, a, b))


def add(n: int) -> Job:
    return forward(partial(torch.add, floats(1, n), floats(2, n)))


def chain(n: int) -> Job:
    x, y = floats(1, n), floats(2, n)
    return forward(lambda: (((x * y + x).relu() * 0.5 - y).tanh() * x + y).abs() * 0.25)


def definite(batch: int, n: int) -> Tensor:
    a = floats(1, batch, n, n)
    return a + a.mT + 4 * n**0.5 * torch.eye(n)


def solve(batch: int, n: int, columns: int) -> Job:
    a, b = definite(batch, n).flip(1), floats(2, batch, n, columns)
    return forward(partial(torch.linalg.solve, a, b))


def cholesky(batch: int, n: int) -> Job:
    return forward(partial(torch.linalg.cholesky, definite(batch, n)))


def fft(*shape: int) -> Job:
    z = torch.view_as_complex(floats(1, *shape))
    return forward(lambda: torch.view_as_real(torch.fft.fft(z)))


def rfft(*shape: int) -> Job:
    x = floats(1, *shape)
    return forward(lambda: torch.view_as_real(torch.fft.rfft(x)))


def concat(iterations: int, width: int) -> Job:
    delta = floats(1, 1, width)

    def step() -> Tensor:
        x = delta
        for _ in range(iterations):
            x = torch.cat([x, delta])
        return x

    return forward(step)


def repeat(iterations: int, iteration: Step) -> Job:
    def step() -> Tensor:
        for _ in range(iterations):
            y = iteration()
        return y

    return forward(step)


def transposed(iterations: int, m: int, k: int) -> Job:
    a, b = floats(1, m, k), floats(2, m, k)
    return repeat(iterations, lambda: a @ b.T)


def zero_grad(iterations: int, n: int) -> Job:
    w = floats(1, n).requires_grad_()

    def step() -> Any:
        for _ in range(iterations):
            w.grad = None  # as an optimizer's zero_grad does
            torch.autograd.backward((w * w).sum())
        return w.grad

    return worker.forward(step)


def perceptron(width: int, hidden: int, out: int) -> torch.nn.Module:
    first, second = torch.nn.Linear(width, hidden), torch.nn.Linear(hidden, out)
    with torch.no_grad():
        for seed, layer in (3, first), (4, second):
            layer.weight.copy_(floats(seed, *layer.weight.shape) / 32)
            layer.bias.zero_()
    return torch.nn.Sequential(first, torch.nn.ReLU(), second)


def predict(iterations: int, batch: int, width: int, hidden: int, out: int) -> Job:
    model = perceptron(width, hidden, out).eval()
    return repeat(iterations, partial(model, floats(1, batch, width)))


def greedy(tokens: int, **search: Any) -> Job:
    model = load("GPT2LMHeadModel", attn_implementation="sdpa")
    ids = torch.tensor([PROMPT])
    generate = partial(
        model.generate,
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=tokens,
        do_sample=False,
        pad_token_id=model.config.eos_token_id,
        **search,
    )
    return forward(lambda: generate()[0, len(PROMPT) :])


def contrastive(tokens: int) -> Job:
    return greedy(tokens, top_k=4, penalty_alpha=0.6)


def prompt(length: int) -> Job:
    model = load("GPT2LMHeadModel", attn_implementation="sdpa")
    ids = integers(1, 50000, 1, length)
    return forward(lambda: model.lm_head(model.transformer(ids)[0][:, -1]))


def encode(*shape: int) -> Job:
    model = load("BertModel", attn_implementation="sdpa", add_pooling_layer=False)
    ids = integers(1, 30000, *shape)
    return forward(lambda: model(ids).last_hidden_state.mean(1))


def classify(*shape: int) -> Job:
    model = load("ResNetForImageClassification")
    # ebb folds batch norms into convolutions too.
    for layer in list(model.modules()):
        if hasattr(layer, "convolution"):
            layer.convolution = torch.nn.utils.fuse_conv_bn_eval(
                layer.convolution, layer.normalization
            )
            layer.normalization = torch.nn.Identity()
    model = model.to(memory_format=torch.channels_last)
    pixels = floats(1, *shape).contiguous(memory_format=torch.channels_last)
    return forward(lambda: model(pixels).logits)


def train(
    model: Callable[[Tensor], Tensor],
    optimizer: torch.optim.Optimizer,
    batches: Sequence[tuple[Tensor, Tensor]],
    compared: int,
) -> Job:
    stream = itertools.cycle(batches)

    def step() -> Tensor:
        x, y = next(stream)
        optimizer.zero_grad(set_to_none=True)
        loss = F.cross_entropy(model(x), y)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    return step, [step().item() for _ in range(compared)]


def mlp(rule: Any, batch: int, width: int, hidden: int, out: int) -> Job:
    model = perceptron(width, hidden, out)
    xs, ys = floats(1, BATCHES, batch, width), integers(2, out, BATCHES, batch)
    return train(model, rule(model.parameters()), list(zip(xs, ys, strict=True)), 20)


mlp_sgd = partial(mlp, partial(torch.optim.SGD, lr=0.01, momentum=0.9, fused=True))
mlp_adam = partial(mlp, partial(torch.optim.Adam, lr=1e-4, fused=True))


class ULevel(torch.nn.Module):
    """One level of a U-Net, around the levels below it."""

    def __init__(self, channels: int, width: int, below: int, group_norm: int) -> None:
        super().__init__()
        nn = torch.nn

        def convs(first: int) -> torch.nn.Module:
            layers: list[torch.nn.Module] = []
            for count in first, width:
                layers.append(nn.Conv2d(count, width, 3, padding=1, bias=False))
                if group_norm:
                    layers += [nn.GroupNorm(4, width), nn.SiLU()]
                else:
                    layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            return nn.Sequential(*layers)

        self.before, self.is_last = convs(channels), below == 0
        if below:
            inner = ULevel(width, 2 * width, below - 1, group_norm)
            up: torch.nn.Module = nn.Upsample(scale_factor=2, mode="bilinear")
            if not group_norm:
                up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
            self.below = nn.Sequential(nn.MaxPool2d(2), inner, up)
            self.after = convs((3 if group_norm else 2) * width)

    def forward(self, x: Tensor) -> Any:
        skip = self.before(x)
        if self.is_last:
            return skip
        return self.after(torch.cat([skip, self.below(skip)], 1))


def unet(batch: int, side: int, width: int, below: int, group_norm: int) -> Job:
    head = torch.nn.Conv2d(width, 4, 1)
    model = torch.nn.Sequential(ULevel(3, width, below, group_norm), head)
    with torch.no_grad():
        for i, p in enumerate(model.parameters()):
            p.copy_(floats(3 + i, *p.shape) / (p.numel() // len(p)) ** 0.5)
    xs, ys = floats(1, 4, batch, 3, side, side), integers(2, 4, 4, batch, side, side)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    return train(model, optimizer, list(zip(xs, ys, strict=True)), 20)


def fine_tune(batch: int, length: int) -> Job:
    model = load("GPT2LMHeadModel", attn_implementation="sdpa", use_cache=False)
    text = integers(1, 50000, batch, length + 1)
    return train(
        lambda ids: model(ids).logits.flatten(0, 1),
        torch.optim.AdamW(model.parameters(), lr=5e-5, weight_decay=0.01, fused=True),
        [(text[:, :-1], text[:, 1:].flatten())],
        2,
    )


def seeded(model: nn.Module, seed: int, **adam: Any) -> Callable[[Tensor], None]:
    """Give a model the weights of its twin, and return what takes a step down a loss."""
    for i, (_, w) in enumerate(sorted(model.state_dict().items())):
        w.copy_(floats(seed + i, *w.shape) / max(len(w), w.numel() // len(w)) ** 0.5)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, **adam)

    def descend(loss: Tensor) -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.autograd.backward(loss)
        optimizer.step()

    return descend


def stepping(step: Callable[[int], Tensor]) -> Job:
    count = itertools.count()
    return lambda: step(next(count)), [step(next(count)).item() for _ in range(5)]


NOISE, SIDE = 64, 28
LEAKY = nn.LeakyReLU(0.2, inplace=True)


def wgan(generator: nn.Module, critic: nn.Module, batch: int) -> Job:
    generating = seeded(generator, 10, lr=1e-4, betas=(0.5, 0.9))
    judging = seeded(critic, 20, lr=1e-4, betas=(0.5, 0.9))
    images, noise = floats(1, 4, batch, 1, SIDE, SIDE), floats(2, 4, batch, NOISE)
    shares = floats(3, batch, 1, 1, 1).abs()

    def step(i: int) -> Tensor:
        x, z = images[i % 4], noise[i % 4]
        with torch.no_grad():
            fake = generator(z)
        between = torch.lerp(x, fake, shares).requires_grad_()
        (slopes,) = torch.autograd.grad(
            critic(between).sum(), between, create_graph=True
        )
        penalty = (slopes.flatten(1).norm(dim=1) - 1).square().mean()
        loss: Tensor = critic(fake).mean() - critic(x).mean() + 10 * penalty
        judging(loss)
        generating(-critic(generator(z)).mean())
        return loss.detach()

    return stepping(step)


def dense_wgan(batch: int, width: int) -> Job:
    generator = nn.Sequential(
        *(nn.Linear(NOISE, width // 2), LEAKY, nn.Linear(width // 2, width), LEAKY),
        *(nn.Linear(width, SIDE**2), nn.Tanh(), nn.Unflatten(1, (1, SIDE, SIDE))),
    )
    critic = nn.Sequential(
        *(nn.Flatten(), nn.Linear(SIDE**2, width), LEAKY),
        *(nn.Linear(width, width // 2), LEAKY, nn.Linear(width // 2, 1)),
    )
    return wgan(generator, critic, batch)


def convolutional_wgan(batch: int, width: int) -> Job:
    inner = 2 * width, SIDE // 4, SIDE // 4
    generator = nn.Sequential(
        *(nn.Linear(NOISE, math.prod(inner)), LEAKY, nn.Unflatten(1, inner)),
        *(nn.ConvTranspose2d(2 * width, width, 4, 2, 1), LEAKY),
        *(nn.ConvTranspose2d(width, 1, 4, 2, 1), nn.Tanh()),
    )
    critic = nn.Sequential(
        *(nn.Conv2d(1, width, 4, 2, 1), LEAKY, nn.Conv2d(width, 2 * width, 4, 2, 1)),
        *(LEAKY, nn.Flatten(), nn.Linear(math.prod(inner), 1)),
    )
    return wgan(generator, critic, batch)


def lstm_model(batch: int, length: int, vocabulary: int, hidden: int) -> Job:
    embedding, head = nn.Embedding(vocabulary, hidden), nn.Linear(hidden, vocabulary)
    lstm = nn.LSTM(hidden, hidden, 2)
    descend = seeded(nn.Sequential(embedding, lstm, head), 10, lr=1e-3)
    text = integers(1, vocabulary, 8 * length + 1, batch)
    state = [torch.zeros(2, batch, hidden), torch.zeros(2, batch, hidden)]

    def step(i: int) -> Tensor:
        at = i % 8 * length
        y, last = lstm(embedding(text[at : at + length]), tuple(state))
        state[:] = [s.detach() for s in last]
        labels = text[at + 1 : at + length + 1].flatten()
        loss = F.cross_entropy(head(y).flatten(0, 1), labels)
        descend(loss)
        return loss.detach()

    return stepping(step)


if __name__ == "__main__":
    versions = torch.__version__
    if sys.argv[1:]:
        import transformers

        # It imports lazily, and its code must count as the loaded process, not as work.
        _ = transformers.GPT2Model, transformers.BertModel, transformers.ResNetModel
        versions = f"{transformers.__version__} on PyTorch {versions}"
    worker.serve(versions, globals())
