"""Write nn/testdata/pytorch.safetensors: what PyTorch's layers and losses compute.

Run from the repository root. Tensors are named CASE/KIND/NAME.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

OUTPUT = Path("nn/testdata/pytorch.safetensors")
tensors: dict[str, Tensor] = {}


def put(name: str, value: Tensor) -> None:
    tensors[name] = value.detach().clone().contiguous()


def case(
    name: str,
    module: nn.Module,
    *inputs: Tensor,
    call: Callable[..., Tensor] | None = None,
) -> None:
    """Record a training pass, the state that it leaves, and an evaluation pass."""
    run = call or module
    with torch.no_grad():
        # Norms start at 1 and 0, which would hide a weight that is ignored.
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.2)
    for key, value in module.state_dict().items():
        put(f"{name}/state/{key}", value)
    for i, x in enumerate(inputs):
        put(f"{name}/input/{i}", x.requires_grad_(x.is_floating_point()))
    output = run(*inputs)
    weights = torch.randn_like(output)
    torch.autograd.backward((output * weights).sum())
    put(f"{name}/result/training", output)
    put(f"{name}/result/weights", weights)
    for key, parameter in module.named_parameters():
        assert parameter.grad is not None
        put(f"{name}/gradient/{key}", parameter.grad)
    for i, x in enumerate(inputs):
        if x.grad is not None:
            put(f"{name}/input_gradient/{i}", x.grad)
    for key, value in module.named_buffers():
        put(f"{name}/buffer/{key}", value)
    module.eval()
    put(f"{name}/result/evaluation", run(*inputs))
    module.train()
    second_derivatives(name, module, lambda: run(*inputs), inputs, weights)


def second_derivatives(
    name: str,
    module: nn.Module,
    run: Callable[[], Tensor],
    inputs: Sequence[Tensor],
    weights: Tensor,
) -> None:
    """Record the gradients of a penalty on the gradients of the inputs."""
    floats = {str(i): x for i, x in enumerate(inputs) if x.requires_grad}
    if not floats:
        return
    with sdpa_kernel(SDPBackend.MATH):
        loss = (run().square() * weights).sum()
    first = torch.autograd.grad(loss, list(floats.values()), create_graph=True)
    penalty = torch.stack([g.square().sum() for g in first]).sum()
    wanted = floats | dict(module.named_parameters())
    second = torch.autograd.grad(penalty, list(wanted.values()), materialize_grads=True)
    for key, gradient in zip(wanted, second, strict=True):
        put(f"{name}/second/{key}", gradient)


def function(name: str, call: Callable[..., Tensor], *inputs: Tensor) -> None:
    case(name, nn.Identity(), *inputs, call=call)


def layers() -> None:
    r = torch.randn
    case("linear", nn.Linear(5, 3), r(2, 4, 5))
    case("linear_no_bias", nn.Linear(5, 3, bias=False), r(5))
    case("embedding", nn.Embedding(6, 3), torch.tensor([[1, 5, 1], [0, 1, 3]]))
    case("layer_norm", nn.LayerNorm(5), r(2, 3, 5))
    case("batch_norm_rows", nn.BatchNorm1d(3), r(6, 3) * 2 + 1)
    case("batch_norm_images", nn.BatchNorm2d(3), r(2, 3, 4, 2) * 3 - 1)
    case("conv2d", nn.Conv2d(2, 3, 3, padding=1), r(2, 2, 4, 5))
    grouped = nn.Conv2d(4, 6, 2, (2, 1), padding=(0, 1), dilation=(1, 2), groups=2)
    case("conv2d_grouped", grouped, r(1, 4, 5, 5))
    case("conv1d", nn.Conv1d(2, 3, 3), r(2, 2, 7))
    case("conv1d_strided", nn.Conv1d(2, 3, 3, 2, padding=2, dilation=2), r(2, 2, 7))
    case("max_pool", nn.MaxPool2d(2), r(2, 2, 5, 4))
    case("avg_pool", nn.AvgPool2d(3, stride=2, padding=1), r(2, 2, 5, 4))
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    case("global_avg_pool", pool, r(2, 3, 2, 4))
    case("flatten", nn.Flatten(), r(2, 3, 2))
    net = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 2))
    case("sequential", net, r(6, 4))
    table, head = nn.Embedding(6, 3), nn.Linear(3, 6)
    head.weight = table.weight
    case("tied", nn.Sequential(table, head), torch.tensor([4, 0, 4, 2]))


def attention() -> None:
    r = torch.randn
    later = torch.ones(4, 4).triu(1).bool()
    a = nn.MultiheadAttention(6, 2, batch_first=True)
    case("self_attention", a, r(2, 4, 6), call=lambda x: a(x, x, x)[0])
    b = nn.MultiheadAttention(6, 3, batch_first=True)
    allowed = torch.tensor([[True, False, True, True, False]] * 2 + [[True] * 5])
    case(
        "cross_attention",
        b,
        *(r(2, 3, 6), r(2, 5, 6), allowed),
        call=lambda x, memory, mask: b(x, memory, memory, attn_mask=~mask)[0],
    )
    encoder = nn.TransformerEncoderLayer(6, 2, 8, 0.0, batch_first=True)
    case("encoder", encoder, r(2, 4, 6))
    decoder = nn.TransformerEncoderLayer(
        6, 2, 8, 0.0, "gelu", batch_first=True, norm_first=True
    )
    case("decoder", decoder, r(2, 4, 6), call=lambda x: decoder(x, later))
    case("rms_norm", nn.RMSNorm(5, 1e-6), r(2, 3, 5))


def spatial() -> None:
    r = torch.randn
    case("conv3d", nn.Conv3d(2, 3, 2, padding="same"), r(2, 2, 3, 2, 3))
    case("conv_transpose1d", nn.ConvTranspose1d(4, 6, 4, 2, 1, groups=2), r(2, 4, 3))
    case("conv_transpose2d", nn.ConvTranspose2d(2, 3, 3, 2, 0, 1), r(2, 2, 2, 3))
    case("conv_transpose3d", nn.ConvTranspose3d(2, 3, 2, 2), r(1, 2, 2, 1, 2))
    case("group_norm", nn.GroupNorm(2, 4), r(2, 4, 3, 2))
    norms = nn.InstanceNorm1d(3, affine=True), nn.Tanh(), nn.InstanceNorm1d(3)
    case("instance_norm", nn.Sequential(*norms), r(2, 3, 5))
    resizing = nn.Sequential(
        nn.Upsample(scale_factor=3, mode="linear"),
        nn.MaxPool1d(2, ceil_mode=True),
        nn.AvgPool1d(2, 1),
        nn.AdaptiveAvgPool1d(3),
    )
    case("resizing", resizing, r(2, 2, 5))


def recurrent() -> None:
    def joined(result: Any) -> Tensor:
        if isinstance(result, Tensor):
            return result.flatten()
        return torch.cat([joined(part) for part in result])

    def whole(
        name: str, module: nn.Module, *inputs: Tensor, packed: bool = False
    ) -> None:
        def call(x: Any, *states: Tensor) -> Tensor:
            state = states if len(states) == 2 else states[0] if states else None
            if not packed:
                return joined(module(x, state))
            y, last = module(pack_padded_sequence(x, [2, 5, 1], True, False), state)
            return joined((pad_packed_sequence(y, True)[0], last))

        case(name, module, *inputs, call=call)

    def output(name: str, module: nn.Module) -> None:
        case(name, module, r(5, 2, 3), call=lambda x: module(x)[0])

    r = torch.randn
    deep: Any = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    output("lstm", nn.LSTM(3, 4))
    output("gru", nn.GRU(3, 4, bias=False))
    output("rnn", nn.RNN(3, 4, nonlinearity="relu"))
    whole("lstm_deep", nn.LSTM(3, 4, **deep), r(2, 5, 3), r(4, 2, 4), r(4, 2, 4))
    states = r(4, 3, 4), r(4, 3, 4)
    whole("lstm_lengths", nn.LSTM(3, 4, **deep), r(3, 5, 3), *states, packed=True)
    whole("gru_lengths", nn.GRU(3, 4, **deep), r(3, 5, 3), r(4, 3, 4), packed=True)
    whole("rnn_lengths", nn.RNN(3, 4, **deep), r(3, 5, 3), packed=True)
    single = nn.LSTM(3, 4, bias=False, batch_first=True)
    whole("lstm_single", single, r(5, 3), r(1, 4), r(1, 4))
    projected = nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2)
    whole("lstm_projected", projected, r(5, 2, 3), r(4, 2, 2), r(4, 2, 4))
    whole("lstm_dropped", nn.LSTM(3, 4, 2, dropout=1), r(5, 2, 3))
    whole("lstm_cell", nn.LSTMCell(3, 4), r(2, 3), r(2, 4), r(2, 4))
    whole("gru_cell", nn.GRUCell(3, 4), r(3), r(4))
    whole("rnn_cell", nn.RNNCell(3, 4, nonlinearity="relu"), r(2, 3))


def losses() -> None:
    r = torch.randn
    labels = torch.tensor([2, 0, 4, 2])
    padded = torch.tensor([[2, -100, 4], [-100, 1, 0]])

    def flat(x: Tensor, y: Tensor, smoothing: float = 0) -> Tensor:
        return F.cross_entropy(x.flatten(0, -2), y.flatten(), label_smoothing=smoothing)

    function("cross_entropy", flat, r(4, 5), labels)
    function("cross_entropy_large", flat, r(4, 5) * 60, labels)
    function("cross_entropy_padded", flat, r(2, 3, 5), padded)
    function("cross_entropy_all_padded", flat, r(2, 5), torch.tensor([-100, -100]))
    masked = r(2, 3, 5)
    masked[0, :, 0] = -torch.inf
    function("cross_entropy_masked", flat, masked, padded)
    function("smoothed", lambda x, y: flat(x, y, 0.1), r(2, 3, 5), padded)
    function("nll", F.nll_loss, r(4, 5).log_softmax(-1), labels)
    function("mse", F.mse_loss, r(3, 4), r(3, 4))
    corners = torch.tensor([0.0, 0.5, -0.5, 0.2, -3.0, 1.5])
    function("l1", F.l1_loss, corners.clone(), torch.zeros(6))
    function(
        "huber", lambda x, y: F.huber_loss(x, y, delta=0.5), corners, torch.zeros(6)
    )
    logits = torch.tensor([0.0, 1.5, -2.0, 100.0, -100.0, 30.0])
    function("binary", F.binary_cross_entropy_with_logits, logits, torch.rand(6))


def starts() -> None:
    """Record the mean, deviation and greatest size of freshly drawn weights."""

    def summarise(name: str, t: Tensor) -> None:
        put(f"start/{name}", torch.stack([t.mean(), t.std(), t.abs().max()]))

    modules = {
        "linear": nn.Linear(30, 4000),
        "embedding": nn.Embedding(500, 40),
        "conv2d": nn.Conv2d(8, 4000, 3, groups=2),
        "conv1d": nn.Conv1d(5, 4000, 3),
        "attention": nn.MultiheadAttention(96, 4),
        "layer_norm": nn.LayerNorm(4),
        "batch_norm": nn.BatchNorm1d(4),
        "conv3d": nn.Conv3d(3, 4000, 2),
        "conv_transpose": nn.ConvTranspose2d(6, 4000, 2, groups=2),
        "group_norm": nn.GroupNorm(2, 4),
        "lstm": nn.LSTM(3, 1000, proj_size=5),
    }
    for name, module in modules.items():
        for key, parameter in module.named_parameters():
            summarise(f"{name}/{key}", parameter)
    initialisers: dict[str, Callable[[Tensor], Tensor]] = {
        "kaiming_normal": nn.init.kaiming_normal_,
        "kaiming_uniform": nn.init.kaiming_uniform_,
        "xavier_normal": nn.init.xavier_normal_,
        "xavier_uniform": nn.init.xavier_uniform_,
    }
    for name, initialise in initialisers.items():
        summarise(f"{name}/0", initialise(torch.empty(300, 100)))
        summarise(f"{name}/1", initialise(torch.empty(40, 90, 3, 2)))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers()
    attention()
    losses()
    starts()
    spatial()
    recurrent()
    OUTPUT.parent.mkdir(exist_ok=True)
    save_file(tensors, OUTPUT)
