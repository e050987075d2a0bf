"""Write a model for ONNX Runtime: export_onnx.py MODEL_FOLDER KIND FILE.

The graphs use ONNX Runtime's fused attention, normalisation and GELU from the start,
so that its speed does not depend on its optimizer's recognising an exporter's output.
A KIND that ends in -int8 has its products quantised, by ONNX Runtime's own tool.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64


class Graph:
    """Operators take the names of values, or arrays, which become constants."""

    def __init__(self) -> None:
        self.graph = helper.make_graph([], "bench", [], [])

    def input(self, name: str, kind: int, shape: list[Any]) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, FLOAT, None))

    def result(self, value: str) -> None:
        """Make a value the output that is named y."""
        maker = next(node for node in self.graph.node if node.output[0] == value)
        maker.output[0] = "y"
        self.output("y")

    def name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __call__(self, op: str, *args: Any, more: Any = (), **attributes: Any) -> str:
        """Return the first output. A prefix of "ms." picks a contributed operator."""
        out, inputs = f"value{len(self.graph.node)}", [self.name(a) for a in args]
        if op.startswith("ms."):
            op, attributes["domain"] = op[3:], "com.microsoft"
        self.graph.node.append(helper.make_node(op, inputs, [out, *more], **attributes))
        return out

    def model(self) -> Any:
        sets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, opset_imports=sets, ir_version=10)


def gpt2(g: Graph, w: Any, config: Any) -> str:
    """Give the last position's logits. Past and present may share their buffers."""
    heads, epsilon = config["n_head"], config["layer_norm_epsilon"]
    ids = g.input("ids", INT64, [1, "time"])
    positions = g.input("positions", INT64, [1, "time"])
    lengths = g.input("last", INT32, [1]), g.input("total", INT32, [])
    cache = [1, heads, "room", config["n_embd"] // heads]

    def add_and_norm(x: str, skip: str, norm: str, *bias: Any) -> tuple[str, str]:
        total, pair = f"before {norm}", (w[norm + ".weight"], w[norm + ".bias"])
        op, more = "ms.SkipLayerNormalization", ["", "", total]
        return g(op, x, skip, *pair, *bias, more=more, epsilon=epsilon), total

    tokens = g("Gather", w["wte.weight"], ids)
    x, skip = add_and_norm(tokens, g("Gather", w["wpe.weight"], positions), "h.0.ln_1")
    for i in range(config["n_layer"]):
        h = f"h.{i}."
        past = [g.input(f"past{2 * i + j}", FLOAT, cache) for j in range(2)]
        present = [f"present{2 * i + j}" for j in range(2)]
        x = g("MatMul", x, w[h + "attn.c_attn.weight"])
        x = g("Add", x, w[h + "attn.c_attn.bias"])
        args, counts = (x, "", "", *past, *lengths), ("num_heads", "kv_num_heads")
        op = "ms.GroupQueryAttention"
        x = g(op, *args, more=present, **dict.fromkeys(counts, heads))
        for name in present:
            g.output(name)
        x = g("MatMul", x, w[h + "attn.c_proj.weight"])
        x, skip = add_and_norm(x, skip, h + "ln_2", w[h + "attn.c_proj.bias"])
        x = g("MatMul", x, w[h + "mlp.c_fc.weight"])
        x = g("ms.FastGelu", x, w[h + "mlp.c_fc.bias"])
        x = g("MatMul", x, w[h + "mlp.c_proj.weight"])
        norm = f"h.{i + 1}.ln_1" if i + 1 < config["n_layer"] else "ln_f"
        x, skip = add_and_norm(x, skip, norm, w[h + "mlp.c_proj.bias"])
    return g("MatMul", g("Gather", x, -1, axis=1), w["wte.weight"].T)


def distance_bias(g: Graph, w: Any, config: Any, time: str) -> str:
    """Give MPNet's bias on attention, [1, heads, time, time]."""
    # The peer imports this file, and must not load PyTorch.
    import torch
    from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

    places = torch.arange(config["max_position_embeddings"])
    buckets = MPNetEncoder.relative_position_bucket(places - places[:, None]).int()
    ends = g("Concat", time, time, axis=0)
    table = w["encoder.relative_attention_bias.weight"].T[None]
    return g("Gather", table, g("Slice", buckets.numpy(), [0, 0], ends), axis=2)


def bert(g: Graph, w: Any, config: Any) -> str:
    """Give the mean of the last hidden states, of BERT or MPNet."""

    def add_and_norm(x: str, skip: str, norm: str, bias: Any) -> str:
        pair = w[norm + ".weight"], w[norm + ".bias"]
        epsilon = config["layer_norm_eps"]
        return g("ms.SkipLayerNormalization", x, skip, *pair, bias, epsilon=epsilon)

    def finish(x: str, skip: str, dense: str, norm: str) -> str:
        x = g("MatMul", x, w[dense + ".weight"].T)
        return add_and_norm(x, skip, norm, w[dense + ".bias"])

    ids, e = g.input("x", INT64, ["batch", "time"]), "embeddings."
    time = g("Shape", ids, start=1)
    places, more = w[e + "position_embeddings.weight"], []
    if config["model_type"] == "mpnet":
        places, types = places[2:], np.zeros_like(places[0])
        names, out, norm = ["attn.q", "attn.k", "attn.v"], "attn.o", "LayerNorm"
        more = ["", "", distance_bias(g, w, config, time)]
    else:
        types = w[e + "token_type_embeddings.weight"][0]
        names = ["self.query", "self.key", "self.value"]
        out, norm = "output.dense", "output.LayerNorm"
    words = g("Gather", w[e + "word_embeddings.weight"], ids)
    x = add_and_norm(words, g("Slice", places, [0], time, [0]), e + "LayerNorm", types)
    for i in range(config["num_hidden_layers"]):
        h, heads = f"encoder.layer.{i}.", config["num_attention_heads"]
        parts = [f"{h}attention.{name}." for name in names]
        weight = np.concatenate([w[p + "weight"] for p in parts]).T
        bias = np.concatenate([w[p + "bias"] for p in parts])
        y = g("ms.Attention", x, weight, bias, *more, num_heads=heads)
        x = finish(y, x, f"{h}attention.{out}", f"{h}attention.{norm}")
        y = g("MatMul", x, w[h + "intermediate.dense.weight"].T)
        y = g("ms.BiasGelu", y, w[h + "intermediate.dense.bias"])
        x = finish(y, x, h + "output.dense", h + "output.LayerNorm")
    return g("ReduceMean", x, [1], keepdims=0)


def resnet(g: Graph, w: Any, config: Any) -> str:
    """Give the logits. ONNX Runtime folds the batch norms when it loads them."""

    def conv(x: str, prefix: str, stride: int) -> str:
        kernel = w[prefix + "convolution.weight"]
        x = g("Conv", x, kernel, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4)
        parts = "weight", "bias", "running_mean", "running_var"
        norm = [w[f"{prefix}normalization.{part}"] for part in parts]
        return g("BatchNormalization", x, *norm)

    x = g.input("x", FLOAT, ["batch", 3, "height", "width"])
    x = g("Relu", conv(x, "resnet.embedder.embedder.", 2))
    x = g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(config["depths"]):
        for i in range(depth):
            h = f"resnet.encoder.stages.{stage}.layers.{i}."
            stride = 2 if stage > 0 and i == 0 else 1
            y = g("Relu", conv(x, h + "layer.0.", 1))
            y = g("Relu", conv(y, h + "layer.1.", stride))
            skip = conv(x, h + "shortcut.", stride) if i == 0 else x
            x = g("Relu", g("Add", conv(y, h + "layer.2.", 1), skip))
    x = g("Flatten", g("GlobalAveragePool", x))
    return g("Gemm", x, w["classifier.1.weight"], w["classifier.1.bias"], transB=1)


def vit(g: Graph, w: Any, config: Any) -> str:
    """Give the logits. As in ebb, the last layer has only the class token's query."""
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]

    def project(x: str, layer: str) -> str:
        return g("MatMul", x, w[layer + ".weight"].T)

    def add_and_norm(x: str, skip: str, norm: str, *bias: Any) -> tuple[str, str]:
        total, pair = f"before {norm}", (w[norm + ".weight"], w[norm + ".bias"])
        op, more = "ms.SkipLayerNormalization", ["", "", total]
        epsilon = config["layer_norm_eps"]
        return g(op, x, skip, *pair, *bias, more=more, epsilon=epsilon), total

    x, e = g.input("x", FLOAT, ["batch", 3, 224, 224]), "vit.embeddings."
    patch = [w[f"{e}patch_embeddings.projection.{p}"] for p in ("weight", "bias")]
    x = g("Conv", x, *patch, strides=[config["patch_size"]] * 2)
    x = g("Transpose", g("Reshape", x, [0, config["hidden_size"], -1]), perm=[0, 2, 1])
    # The class token is a row of zeros, to which its place adds its value.
    x, places = g("Pad", x, [0, 1, 0, 0, 0, 0]), w[e + "position_embeddings"].copy()
    places[:, :1] += w[e + "cls_token"]
    x, skip = add_and_norm(x, g.name(places), "vit.encoder.layer.0.layernorm_before")
    for i in range(layers):
        h, norm = f"vit.encoder.layer.{i}.", "vit.layernorm"
        parts = [f"{h}attention.attention.{part}" for part in ("query", "key", "value")]
        bias = np.concatenate([w[p + ".bias"] for p in parts])
        if i + 1 < layers:
            norm = f"vit.encoder.layer.{i + 1}.layernorm_before"
            weight = np.concatenate([w[p + ".weight"] for p in parts]).T
            x = g("ms.Attention", x, weight, bias, num_heads=heads)
        else:
            first, skip = (g("Slice", t, [0], [1], [1]) for t in (x, skip))
            qkv = map(project, (first, x, x), parts)
            x = g("ms.MultiHeadAttention", *qkv, bias, num_heads=heads)
        out, up = h + "attention.output.dense", h + "intermediate.dense"
        x = project(x, out)
        x, skip = add_and_norm(x, skip, h + "layernorm_after", w[out + ".bias"])
        x = g("ms.BiasGelu", project(x, up), w[up + ".bias"])
        x = project(x, h + "output.dense")
        x, skip = add_and_norm(x, skip, norm, w[h + "output.dense.bias"])
    x = g("Flatten", x)
    return g("Gemm", x, w["classifier.weight"], w["classifier.bias"], transB=1)


def export(folder: Path, kind: str, path: str) -> None:
    g, config = Graph(), json.loads((folder / "config.json").read_bytes())
    build = {"gpt2": gpt2, "bert": bert, "resnet": resnet, "vit": vit}
    weights = load_file(folder / "model.safetensors")
    g.result(build[kind.removesuffix("-int8")](g, weights, config))
    onnx.save(g.model(), path)
    if kind.endswith("-int8"):
        from onnxruntime.quantization import quantize_dynamic

        # Convolutions stay in floats, in which ONNX Runtime runs them faster.
        ops = ["MatMul", "Attention", "Gather"]
        types = {"DefaultTensorType": FLOAT}
        quantize_dynamic(path, path, ops, per_channel=True, extra_options=types)


if __name__ == "__main__":
    export(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
