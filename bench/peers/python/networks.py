"""The encoders and ResNet in PyTorch, for the peers that compile or convert a model.

They do the same arithmetic as ebb: batch norms are folded, and ViT's last layer has
only the class token's query. They read a checkpoint without transformers, whose code
takes longer to trace and gives MPNet no fused attention.
"""

import json
import math
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Checkpoint:
    def __init__(self, folder: str) -> None:
        self.config = json.loads(Path(folder, "config.json").read_bytes())
        self.weights = load_file(Path(folder, "model.safetensors"))

    def fill(self, layer: Any, name: str) -> Any:
        for part in "weight", "bias":
            setattr(layer, part, nn.Parameter(self.weights[f"{name}.{part}"]))
        return layer

    def linear(self, name: str) -> Any:
        out, width = self.weights[name + ".weight"].shape
        return self.fill(nn.Linear(width, out, device="meta"), name)

    def norm(self, name: str) -> Any:
        width, epsilon = self.config["hidden_size"], self.config["layer_norm_eps"]
        return self.fill(nn.LayerNorm(width, epsilon), name)

    def conv(self, name: str, stride: int) -> Any:
        kernel = self.weights[name + ".convolution.weight"]
        out, channels, size, _ = kernel.shape
        conv = nn.Conv2d(channels, out, size, stride, size // 2, device="meta")
        parts = "running_mean", "running_var", "weight", "bias"
        mean, variance, *rest = (
            self.weights[f"{name}.normalization.{p}"] for p in parts
        )
        fuse = nn.utils.fuse_conv_bn_weights
        conv.weight, conv.bias = fuse(kernel, None, mean, variance, 1e-5, *rest)
        return conv


class Layer(nn.Module):
    """A transformer layer, whose norms come first or follow the residual sums."""

    def __init__(self, c: Checkpoint, h: str, names: list[str], pre_norm: bool) -> None:
        super().__init__()
        self.heads, self.pre_norm = c.config["num_attention_heads"], pre_norm
        self.projections = nn.ModuleList(c.linear(h + name) for name in names[:3])
        self.out = c.linear(h + names[3])
        self.first_norm, self.second_norm = (c.norm(h + name) for name in names[4:])
        up, down = c.linear(h + "intermediate.dense"), c.linear(h + "output.dense")
        self.feed_forward = nn.Sequential(up, nn.GELU(), down)

    def attend(self, x: Tensor, bias: Tensor | None, queries: int | None) -> Tensor:
        q, k, v = (
            project(t).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project, t in zip(self.projections, (x[:, :queries], x, x), strict=True)
        )
        y = F.scaled_dot_product_attention(q, k, v, bias)
        return self.out(y.transpose(1, 2).flatten(2))

    def forward(self, x: Tensor, bias: Tensor | None, queries: int | None) -> Tensor:
        if self.pre_norm:
            x = x[:, :queries] + self.attend(self.first_norm(x), bias, queries)
            return x + self.feed_forward(self.second_norm(x))
        x = self.first_norm(x + self.attend(x, bias, queries))
        return self.second_norm(x + self.feed_forward(x))


def distance_buckets(length: int) -> Tensor:
    """Give MPNet's bucket for each query and key: exact up to 8, then logarithmic."""
    offset = torch.arange(length) - torch.arange(length)[:, None]
    distance = offset.abs()
    far = 8 + (torch.log(distance.clamp(min=8) / 8) / math.log(16) * 8).long()
    return 16 * (offset > 0) + torch.where(distance < 8, distance, far.clamp(max=15))


class TextEncoder(nn.Module):
    """BERT or MPNet, which gives the mean of its last hidden states."""

    def __init__(self, c: Checkpoint) -> None:
        super().__init__()
        w, e = c.weights, "embeddings."
        places, self.by_distance = w[e + "position_embeddings.weight"], None
        if c.config["model_type"] == "mpnet":
            places = places[2:]
            names = ["attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"]
            table = w["encoder.relative_attention_bias.weight"]
            self.by_distance = nn.Embedding.from_pretrained(table)
            self.register_buffer("buckets", distance_buckets(len(places)))
        else:
            places = places + w[e + "token_type_embeddings.weight"][0]
            names = ["self.query", "self.key", "self.value"]
            names += ["output.dense", "output.LayerNorm"]
        names = ["attention." + name for name in names] + ["output.LayerNorm"]
        self.words = nn.Embedding.from_pretrained(w[e + "word_embeddings.weight"])
        self.places, self.norm = nn.Parameter(places), c.norm(e + "LayerNorm")
        self.layers = nn.ModuleList(
            Layer(c, f"encoder.layer.{i}.", names, False)
            for i in range(c.config["num_hidden_layers"])
        )

    def forward(self, ids: Tensor) -> Tensor:
        time, bias = ids.shape[1], None
        if self.by_distance is not None:
            bias = self.by_distance(self.buckets[:time, :time]).permute(2, 0, 1)[None]
        x = self.norm(self.words(ids) + self.places[:time])
        for layer in self.layers:
            x = layer(x, bias, None)
        return x.mean(1)


class ViT(nn.Module):
    def __init__(self, c: Checkpoint) -> None:
        super().__init__()
        e, size = "vit.embeddings.", c.config["patch_size"]
        patches = nn.Conv2d(3, c.config["hidden_size"], size, size)
        self.patches = c.fill(patches, e + "patch_embeddings.projection")
        self.first = nn.Parameter(c.weights[e + "cls_token"])
        self.places = nn.Parameter(c.weights[e + "position_embeddings"])
        names = [f"attention.attention.{part}" for part in ("query", "key", "value")]
        names += ["attention.output.dense", "layernorm_before", "layernorm_after"]
        self.layers = nn.ModuleList(
            Layer(c, f"vit.encoder.layer.{i}.", names, True)
            for i in range(c.config["num_hidden_layers"])
        )
        self.head = nn.Sequential(c.norm("vit.layernorm"), c.linear("classifier"))

    def forward(self, pixels: Tensor) -> Tensor:
        x = self.patches(pixels).flatten(2).transpose(1, 2)
        x = torch.cat([self.first.expand(x.shape[0], -1, -1), x], 1) + self.places
        for i, layer in enumerate(self.layers, 1):
            x = layer(x, None, 1 if i == len(self.layers) else None)
        return self.head(x[:, 0])


class Bottleneck(nn.Module):
    def __init__(self, c: Checkpoint, h: str, stride: int, is_first: bool) -> None:
        super().__init__()
        self.shortcut = c.conv(h + "shortcut", stride) if is_first else nn.Identity()
        self.layers = nn.Sequential(
            *(c.conv(h + "layer.0", 1), nn.ReLU(inplace=True)),
            *(c.conv(h + "layer.1", stride), nn.ReLU(inplace=True)),
            c.conv(h + "layer.2", 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.layers(x) + self.shortcut(x), inplace=True)


def resnet(c: Checkpoint) -> nn.Module:
    stem = c.conv("resnet.embedder.embedder", 2)
    layers = [stem, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for stage, depth in enumerate(c.config["depths"]):
        for i in range(depth):
            h = f"resnet.encoder.stages.{stage}.layers.{i}."
            layers.append(Bottleneck(c, h, 2 if stage > 0 and i == 0 else 1, i == 0))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), c.linear("classifier.1")
    return nn.Sequential(*layers, *head)


def load(folder: str) -> nn.Module:
    c = Checkpoint(folder)
    build = {"bert": TextEncoder, "mpnet": TextEncoder, "vit": ViT, "resnet": resnet}
    return build[c.config["model_type"]](c).eval().requires_grad_(False)
