"""Write internal/test/training/testdata/pytorch.safetensors: three programs, as PyTorch trains them.

Run from the repository root. Each has its first weights, its data, and the losses of 20 steps.
"""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

OUTPUT = Path("internal/test/training/testdata/pytorch.safetensors")
STEPS = 20
tensors: dict[str, Tensor] = {}


def record(
    name: str, model: nn.Module, step: Callable[[int], Tensor], **data: Tensor
) -> None:
    for key, value in model.state_dict().items():
        tensors[f"{name}/state/{key}"] = value.clone()
    for key, value in data.items():
        tensors[f"{name}/data/{key}"] = value.clone()
    tensors[f"{name}/data/losses"] = torch.stack([step(i) for i in range(STEPS)])


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
    return loss.detach()


def slope(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def wgan() -> None:
    generator = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 36), nn.Tanh())
    critic = nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=1),
        nn.LeakyReLU(0.2),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(36, 16),
        nn.LayerNorm(16),
        nn.Tanh(),
        nn.Linear(16, 1, bias=False),
    )
    generating = torch.optim.Adam(generator.parameters(), 1e-3, (0.5, 0.9))
    judging = torch.optim.Adam(critic.parameters(), 1e-3, (0.5, 0.9))
    images, noise = torch.rand(4, 8, 1, 6, 6), torch.randn(4, 8, 4)
    shares = torch.rand(4, 8, 1, 1, 1)

    def step(i: int) -> Tensor:
        real, fake = images[i % 4], generator(noise[i % 4]).view(-1, 1, 6, 6)
        between = torch.lerp(real, fake.detach(), shares[i % 4]).requires_grad_()
        norms = slope(critic(between), between).flatten(1).norm(dim=1)
        distance = critic(fake.detach()).mean() - critic(real).mean()
        first = descend(judging, distance + 10 * (norms - 1).square().mean())
        return torch.stack([first, descend(generating, -critic(fake).mean())])

    both = nn.Sequential(generator, critic)
    record("wgan", both, step, images=images, noise=noise, shares=shares)


def burgers() -> None:
    """Fit u(x, t) to u_t + u u_x = 0.05 u_xx, with u(x, 0) = -sin(πx)."""
    net = nn.Sequential(
        nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1)
    )
    optimizer = torch.optim.Adam(net.parameters(), 1e-2)
    x, t = torch.rand(64, 1) * 2 - 1, torch.rand(64, 1)

    def step(_: int) -> Tensor:
        u = net(torch.cat([x.requires_grad_(), t.requires_grad_()], 1))
        ux = slope(u, x)
        residual = slope(u, t) + u * ux - 0.05 * slope(ux, x)
        start = net(torch.cat([x, 0 * t], 1)) + torch.sin(math.pi * x)
        return descend(optimizer, residual.square().mean() + start.square().mean())

    record("burgers", net, step, x=x, t=t)


def language_model() -> None:
    embedding, lstm, head = nn.Embedding(11, 8), nn.LSTM(8, 12, 2), nn.Linear(12, 11)
    model = nn.Sequential(embedding, lstm, head)
    optimizer = torch.optim.Adam(model.parameters(), 2e-2)
    text = (torch.randint(1, 3, (STEPS * 6 + 1, 4)).cumsum(0)) % 11
    state = [torch.zeros(2, 4, 12), torch.zeros(2, 4, 12)]

    def step(i: int) -> Tensor:
        y, last = lstm(embedding(text[6 * i : 6 * i + 6]), tuple(state))
        state[:] = [s.detach() for s in last]
        labels = text[6 * i + 1 : 6 * i + 7].flatten()
        return descend(optimizer, F.cross_entropy(head(y).flatten(0, 1), labels))

    record("language", model, step, text=text)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    wgan()
    burgers()
    language_model()
    save_file(tensors, OUTPUT)
