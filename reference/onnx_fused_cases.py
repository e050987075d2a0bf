"""Write onnx/testdata/fused.jsonl.gz: the fused float operators of the domain com.microsoft.

ONNX Runtime gives the outputs, and PyTorch those of the forms that it runs only on a GPU. It needs the
packages of requirements-current.txt.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from onnx_fixture import TESTDATA, Case, against_runtime, case, model_of, node, write
from torch.nn import functional

rng = np.random.default_rng(0)


def x(*shape: int) -> Any:
    """Few digits keep the file small."""
    return (rng.integers(-16, 17, shape) / 16).astype("f")


def ints(*values: Any) -> Any:
    return np.array(values, "i")


class Constant:
    def __init__(self, value: Any) -> None:
        self.value = value


def fused(
    name: str,
    op: str,
    *args: Any,
    outputs: Any = "y",
    want: Any = None,
    tol: Any = 1e-5,
    **attributes: Any,
) -> Case:
    """An argument of None is left out."""
    names = " ".join("_" if v is None else f"x{i}" for i, v in enumerate(args))
    inputs = {f"x{i}": v for i, v in enumerate(args) if isinstance(v, np.ndarray)}
    constants = {
        f"x{i}": v.value for i, v in enumerate(args) if isinstance(v, Constant)
    }
    domain = "" if op == "SimplifiedLayerNormalization" else "com.microsoft."
    model = model_of(
        [node(domain + op, names, outputs, **attributes)],
        inputs,
        outputs.replace("_", ""),
        **constants,
    )
    if "scores" in outputs:  # whose type ONNX Runtime cannot infer
        model.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    if want is not None:
        return case(
            f"{op}_{name}", model, [(inputs, [t.numpy() for t in want])], atol=tol
        )
    return against_runtime(f"{op}_{name}", model, inputs, atol=tol)


def layers() -> Iterator[Case]:
    h = x(2, 3, 4)
    yield fused("axis", "SimplifiedLayerNormalization", h, x(3, 4), axis=1, epsilon=0.1)
    yield fused(
        "all",
        "SkipLayerNormalization",
        h,
        x(3, 4),
        x(4),
        x(4),
        x(4),
        outputs="y _ _ sum",
        epsilon=0.1,
    )
    yield fused(
        "float16",
        "SkipLayerNormalization",
        *(t.astype("e") for t in (h, x(2, 3, 4), x(4))),
        tol=4e-3,
    )
    yield fused(
        "all",
        "SkipSimplifiedLayerNormalization",
        h,
        x(2, 3, 4),
        x(4),
        x(4),
        outputs="y _ _ sum",
    )
    ids, tables, mask = (
        ints([1, 4, 0], [2, 2, 3]),
        [Constant(x(*s)) for s in [(5, 4), (6, 4), (2, 4), (4,), (4,)]],
        ints([1, 1, 0], [1, 1, 1]),
    )
    yield fused(
        "all",
        "EmbedLayerNormalization",
        ids,
        ids % 2,
        *tables,
        mask,
        ints([5, 1, 2]),
        outputs="y length sum",
    )
    yield fused(
        "least",
        "EmbedLayerNormalization",
        ids,
        None,
        *tables[:2],
        None,
        *tables[3:],
        outputs="y length",
    )
    levels = [
        Constant(rng.integers(0, 256, shape, "B"))
        for shape in [(5, 4), (6, 4), (2, 4), 4, 4]
    ]
    grids = [Constant(np.float32(v / 500)) for v in range(1, 6)] + [
        Constant(np.uint8(v)) for v in range(120, 125)
    ]
    yield fused(
        "all",
        "QEmbedLayerNormalization",
        ids,
        ids % 2,
        *levels,
        mask,
        *grids,
        outputs="y length",
    )
    for op in ["Gelu", "FastGelu", "QuickGelu"]:
        yield fused("plain", op, h * 4)
    for op in ["BiasGelu", "FastGelu"]:
        yield fused("bias", op, h * 4, x(4))
    yield fused("packed", "FusedMatMul", h, Constant(x(17, 4)), transB=1, alpha=0.5)
    yield fused(
        "batches",
        "FusedMatMul",
        x(4, 2, 3, 2),
        x(4, 2, 3, 5),
        transA=1,
        transBatchA=1,
        transBatchB=1,
    )
    for name, a, b in [
        ("LeakyRelu", 0.2, None),
        ("HardSigmoid", 0.3, 0.4),
        ("Tanh", None, None),
    ]:
        settings = {"activation": name, "activation_alpha": a, "activation_beta": b}
        yield fused(
            name,
            "FusedGemm",
            x(4, 3),
            Constant(x(16, 4)),
            x(16),
            transA=1,
            transB=1,
            alpha=0.5,
            beta=2.0,
            **settings,
        )
    image, filters = x(1, 4, 3, 3), x(2, 4, 2, 2)
    yield fused(
        "clip",
        "FusedConv",
        image,
        filters,
        activation="Clip",
        activation_params=[-0.5, 1.0],
        pads=[1, 0, 0, 1],
    )
    yield fused(
        "residual",
        "FusedConv",
        image,
        Constant(filters),
        x(2),
        x(1, 2, 2, 2),
        activation="Relu",
    )

    t, bias, gamma = torch.from_numpy, x(4), x(4)
    left, right = t(h + bias).chunk(2, -1)
    yield fused("plain", "BiasSplitGelu", h, bias, want=[left * functional.gelu(right)])
    yield fused("plain", "BiasAdd", h, bias, h * 2, want=[t(h) + t(bias) + t(h * 2)])
    weights = x(4, 4)
    yield fused(
        "plain",
        "GemmFastGelu",
        h,
        weights,
        bias,
        want=[functional.gelu(t(h) @ t(weights) + t(bias), approximate="tanh")],
    )
    last, skip = image.transpose(0, 2, 3, 1), x(1, 4)
    want = functional.conv2d(t(image), t(filters)).permute(0, 2, 3, 1)
    yield fused(
        "plain", "NhwcConv", last, Constant(filters.transpose(0, 2, 3, 1)), want=[want]
    )
    want = functional.group_norm(t(image), 2, t(gamma), t(bias))
    yield fused(
        "first",
        "GroupNorm",
        image,
        gamma,
        bias,
        groups=2,
        activation=0,
        channels_last=0,
        want=[want],
    )
    total = t(last + skip + gamma)
    want = functional.silu(
        functional.group_norm(total.permute(0, 3, 1, 2), 2, t(gamma), t(bias))
    ).permute(0, 2, 3, 1)
    yield fused(
        "silu",
        "SkipGroupNorm",
        last,
        gamma,
        bias,
        skip,
        gamma,
        outputs="y sum",
        groups=2,
        activation=1,
        want=[want, total],
    )


def attention() -> Iterator[Case]:
    h, weights, bias = x(2, 3, 4), Constant(x(4, 24)), Constant(x(24))
    masks = {
        "none": None,
        "lengths": ints(2, 3),
        "bounds": ints(3, 2, 1, 0),
        "keys": ints([1, 0, 1], [1, 1, 0]),
        "pairs": np.tril(np.ones((2, 3, 3), "i")),
    }
    for name, mask in masks.items():
        yield fused(name, "Attention", h, weights, bias, mask, num_heads=2)
    yield fused(
        "sizes",
        "Attention",
        h,
        weights,
        bias,
        masks["keys"],
        None,
        x(1, 2, 3, 3),
        num_heads=2,
        qkv_hidden_sizes=[6, 6, 12],
        scale=0.3,
        mask_filter_value=-2.0,
    )
    causal = {"outputs": "y present", "num_heads": 2, "unidirectional": 1}
    past, longer = x(2, 2, 2, 2, 4), ints([0, 1, 1, 1, 1], [1, 1, 1, 1, 1])
    yield fused("past", "Attention", h, weights, bias, longer, past, **causal)
    yield fused(
        "empty_past", "Attention", h, weights, bias, None, past[:, :, :, :0], **causal
    )
    levels = (
        rng.integers(0, 128, (2, 3, 4), "B"),
        Constant(rng.integers(-64, 64, (4, 24), "b")),
    )
    scales = np.array(0.01, "f"), Constant(x(24) / 100 + 0.02)
    yield fused(
        "past",
        "QAttention",
        *levels,
        bias,
        *scales,
        longer,
        np.array(60, "B"),
        Constant(np.zeros(24, "b")),
        past,
        **causal,
    )

    op, q, k, v = "MultiHeadAttention", x(2, 3, 8), x(2, 5, 8), x(2, 5, 4)
    yield fused("cross", op, q, k, v, x(20), longer, x(2, 1, 3, 5), num_heads=2)
    yield fused("lengths", op, q, k, v, None, ints(4, 2), num_heads=2, scale=0.7)
    yield fused("cached_cross", op, q, x(2, 2, 5, 4), x(2, 2, 5, 4), x(24), num_heads=2)
    causal["outputs"] = "y keys values"
    for count in [1, 3]:
        new = [x(2, count, 8) for _ in range(3)]
        yield fused(f"past_{count}", op, *new, x(24), None, None, *past, **causal)
    yield fused(
        "scores",
        op,
        q,
        k,
        k,
        None,
        None,
        x(1, 2, 3, 7),
        *past,
        outputs="y keys values scores",
        num_heads=2,
    )
    packed = x(2, 3, 2, 3, 4)
    want = (
        functional.scaled_dot_product_attention(
            *torch.from_numpy(packed).permute(3, 0, 2, 1, 4)
        )
        .transpose(1, 2)
        .flatten(2)
    )
    yield fused("packed", op, packed, num_heads=2, want=[want])
    yield fused(
        "packed_keys",
        op,
        packed[:, :, :, 0].reshape(2, 3, 8),
        packed[:, :, :, 1:],
        num_heads=2,
        want=[want],
    )

    op, angles = "RotaryEmbedding", (x(9, 2), x(9, 2))
    yield fused("offset", op, q, np.array([4]), *angles)
    yield fused(
        "heads",
        op,
        x(2, 2, 3, 4),
        np.array([[0, 1, 2], [8, 3, 3]]),
        *angles,
        interleaved=1,
    )
    yield fused(
        "partial",
        op,
        x(1, 2, 12),
        np.array([[5, 2]]),
        *angles,
        num_heads=2,
        rotary_embedding_dim=4,
    )


def grouped(
    name: str,
    new: int,
    cached: int,
    lengths: list[int],
    *rest: Any,
    packs: bool = False,
    **attributes: Any,
) -> Case:
    batch, heads, groups, width = (
        len(lengths),
        4 if name == "groups" else 2,
        2 if name == "groups" else 1,
        16,
    )
    qkv = [x(batch, new, count * width) for count in (heads, groups, groups)]
    past = x(2, batch, groups, cached, width)
    for sample, length in enumerate(lengths):
        past[:, sample, :, max(length - new, 0) :] = (
            0  # ONNX Runtime clears what is not in use
        )
    args = [
        *([np.concatenate(qkv, 2), None, None] if packs else qkv),
        *past,
        ints(*lengths) - 1,
        np.array(max(lengths), "i"),
    ]
    return fused(
        name,
        "GroupQueryAttention",
        *args,
        *rest,
        outputs="y keys values",
        num_heads=heads,
        kv_num_heads=groups,
        **attributes,
    )


def grouped_attention() -> Iterator[Case]:
    angles = Constant(x(7, 8)), Constant(x(7, 8))
    yield grouped("groups", 2, 1, [3])
    yield grouped("prompt", 3, 0, [3, 3], *angles, do_rotary=1, packs=True)
    yield grouped("padded_prompt", 3, 0, [2, 3])
    yield grouped("step", 1, 3, [4, 2], *angles, do_rotary=1, rotary_interleaved=1)
    yield grouped("buffer", 2, 6, [4], *angles, do_rotary=1, scale=0.4)
    yield grouped("window", 3, 2, [5], local_window_size=2)
    yield grouped(
        "positions",
        2,
        1,
        [3],
        *angles,
        np.array([[6, 2]]),
        x(1, 2, 2, 3),
        do_rotary=1,
        softcap=0.5,
    )
    yield grouped(
        "prompt_positions",
        2,
        0,
        [2, 2],
        *angles,
        np.array([[3, 4], [1, 5]]),
        do_rotary=1,
    )
    yield grouped("sinks", 2, 1, [3], None, None, None, None, x(2))
    yield grouped("smooth", 2, 1, [3], smooth_softmax=1)
    yield grouped("both_ways", 2, 1, [3], causal=0)


if __name__ == "__main__":
    write(TESTDATA / "fused.jsonl.gz", [*layers(), *attention(), *grouped_attention()])
