"""Write the cases for package onnx's rewrites and control flow, and a model to fine-tune.

python reference/onnx_rewrite_cases.py

It needs the packages of requirements-current.txt. A case's "counts" says how many nodes of some
operators must be left after the rewrites.
"""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from onnx import TensorProto, helper
from onnx_fixture import TESTDATA, Case, against_runtime, model_of, node, write

random = np.random.default_rng(0)
F = np.float32
LEAST = np.finfo(F).min


def normal(*shape: int) -> Any:
    return random.standard_normal(shape).astype(F)


def parse(text: str) -> list[Any]:
    """Read nodes such as "y = Softmax x axis=1; ...", whose attributes are JSON."""
    nodes = []
    for line in text.split(";"):
        outputs, _, call = line.partition(" = ")
        op, *words = call.split()
        attributes = {
            k: json.loads(v)
            for k, _, v in (w.partition("=") for w in words if "=" in w)
        }
        nodes.append(
            node(op, " ".join(w for w in words if "=" not in w), outputs, **attributes)
        )
    return nodes


def pattern(
    name: str,
    text: str,
    counts: dict[str, int],
    *runs: dict[str, Any],
    opset: int = 17,
    **constants: Any,
) -> Case:
    used = {
        k: v
        for k, v in (CONSTANTS | constants).items()
        if k in text.replace(";", " ").split()
    }
    return against_runtime(
        name, model_of(parse(text), runs[0], "y", opset, **used), *runs
    ) | {"counts": counts}


CONSTANTS = {
    "zero": F(0),
    "half": F(0.5),
    "one": F(1),
    "two": F(2),
    "three": F(3),
    "root2": F(2**0.5),
    "rroot2": F(2**-0.5),
    "cubic": F(0.044715),
    "tanhscale": F((2 / np.pi) ** 0.5),
    "eps": F(1e-5),
    "least": LEAST,
    "gamma": normal(6),
    "beta": normal(6),
}


def activations() -> Iterator[Case]:
    runs = {"x": 3 * normal(2, 9)}, {"x": normal(0, 3)}
    erf = "u = Div x root2; e = Erf u; p = Add e one; "
    for name, op, text in [
        ("gelu", "ebb.Gelu", erf + "m = Mul x p; y = Mul m half"),
        ("gelu_half_first", "ebb.Gelu", erf + "m = Mul half x; y = Mul p m"),
        ("gelu_keras", "ebb.Gelu", "u = Mul x rroot2; e = Erf u; p = Add one e; m = Div p two; y = Mul x m"),
        ("gelu_tanh", "ebb.GeluTanh", "h = Mul x half; c = Pow x three; k = Mul c cubic; s = Add x k; u = Mul s tanhscale; t = Tanh u; p = Add t one; y = Mul h p"),
        ("gelu_fast", "ebb.GeluTanh", "h = Mul x half; a = Mul x tanhscale; b = Mul x cubic; c = Mul b x; s = Add c one; u = Mul a s; t = Tanh u; p = Add t one; y = Mul h p"),
        ("silu", "ebb.Silu", "s = Sigmoid x; y = Mul s x"),
        ("nearly_gelu", "Erf", "u = Div x two; e = Erf u; p = Add e one; m = Mul x p; y = Mul m half"),
        ("twice_gelu", "Erf", erf + "y = Mul x p"),
    ]:  # fmt: skip
        yield pattern(name, text, {op: 1}, *runs)
    yield pattern(
        "gelu_of_a_scalar",
        erf + "m = Mul x p; y = Mul m half",
        {"ebb.Gelu": 1},
        {"x": np.array(F(0.3))},
        half=F([0.5]),
    )


def norms() -> Iterator[Case]:
    def spread(axis: int) -> str:
        return f"s = Pow d two; v = ReduceMean s axes=[{axis}]; e = Add v eps; r = Sqrt e; "

    def layer(axis: int) -> str:
        return f"m = ReduceMean x axes=[{axis}]; d = Sub x m; {spread(axis)} n = Div d r; g = Mul n gamma; y = Add beta g"

    whole, x = {"ebb.Norm": 1, "Mul": 0, "Add": 0, "Div": 0}, {"x": normal(2, 4, 6) + 3}
    yield pattern("layer_norm", layer(-1), whole, x, {"x": normal(2, 4, 1)})
    yield pattern("layer_norm_by_position", layer(2), whole, x)
    yield pattern("layer_norm_over_channels", layer(1), whole, x)
    yield pattern("layer_norm_with_one_weight", layer(-1), whole, x, gamma=F([2]))
    yield pattern(
        "rms_norm",
        "d = Cast x to=1; "
        + spread(-1)
        + "i = Div one r; n = Mul x i; y = Mul gamma n",
        whole,
        x,
    )
    yield pattern(
        "rms_norm_with_a_bias",
        "d = Identity x; "
        + spread(-1)
        + "i = Reciprocal r; n = Mul i x; g = Mul gamma n; y = Add g beta",
        {"ebb.Norm": 1, "Add": 1},
        x,
    )
    yield pattern(
        "two_axes",
        "m = ReduceMean x axes=[1]; d = Sub x m; " + spread(2) + "y = Div d r",
        {"ebb.Norm": 1, "Sub": 1},
        x,
    )


def attentions() -> Iterator[Case]:
    def inputs(queries: int, keys: int, **more: Any) -> dict[str, Any]:
        return {
            "q": normal(2, 3, queries, 4),
            "k": normal(2, 1, 4, keys),
            "v": normal(2, 3, keys, 5),
            **more,
        }

    fused, scores, end = (
        {"ebb.Attention": 1, "Softmax": 0},
        "p = MatMul q k; s = Div p two; ",
        "; w = Softmax m; y = MatMul w v",
    )
    hidden = random.random((2, 1, 6, 7)) < 0.4
    hidden[0, 0, 0] = True  # a query that sees no key
    added = [inputs(6, 7, mask=mask) for mask in (normal(1, 3, 1, 7), hidden * LEAST)]
    yield pattern(
        "attention",
        scores + "m = Add mask s" + end,
        fused,
        *added,
        inputs(1, 7, mask=normal(2, 3, 6, 7)),
    )
    yield pattern(
        "attention_over_queries",
        scores + "w = Softmax s axis=2; y = MatMul w v",
        fused,
        inputs(6, 7),
    )
    yield pattern(
        "attention_flattened",
        scores + "w = Softmax s; y = MatMul w v",
        fused,
        inputs(6, 7),
        opset=11,
    )
    yield pattern(
        "attention_filled",
        scores + "b = Add s bias; m = Where hide least b" + end,
        fused,
        inputs(6, 7, hide=hidden, bias=normal(7)),
    )
    yield pattern(
        "attention_kept",
        scores + "b = Where keep s least; m = Add b bias" + end,
        fused,
        inputs(6, 7, keep=~hidden, bias=normal(7)),
    )
    yield pattern(
        "attention_small_fill",
        scores + "m = Where hide fill s" + end,
        {"ebb.Attention": 0},
        inputs(6, 7, hide=hidden),
        fill=F(-1e4),
    )
    guarded = (
        scores
        + "m = Add s mask; a = Softmax m; n = IsNaN a; w = Where n zero a; y = MatMul w v"
    )
    yield pattern(
        "attention_guarded",
        guarded,
        fused,
        inputs(6, 7, mask=np.where(hidden, -np.inf, 0).astype(F)),
    )
    sized = "d = Shape q start=-1; f = Cast d to=1; r = Sqrt f; a = Div q r; b = Mul r k; c = Div b r; m = MatMul a c"
    yield pattern("attention_scaled_by_shape", sized + end, fused, inputs(6, 7))
    yield pattern(
        "attention_of_vectors",
        scores + "m = Identity s" + end,
        fused,
        {"q": normal(4), "k": normal(4, 7), "v": normal(7)},
    )


def products() -> Iterator[Case]:
    image, conv = {"x": normal(2, 4, 5, 5)}, "c = Conv x w b group=2 pads=[1,0,1,2]; "
    weights = {
        "w": normal(6, 2, 3, 3),
        "b": normal(6),
        "mean": normal(6),
        "var": normal(6) ** 2,
    }
    norm = "BatchNormalization c gamma beta mean var epsilon=0.1"
    yield pattern(
        "batch_norm", conv + "y = " + norm, {"BatchNormalization": 0}, image, **weights
    )
    yield pattern(
        "batch_norm_of_a_used_result",
        f"{conv} n = {norm}; y = Add n c",
        {"BatchNormalization": 1},
        image,
        **weights,
    )
    frozen = "c = Conv x w group=2; m = Mul c scale; y = Add shift m"
    yield pattern(
        "frozen_norm",
        frozen,
        {"Mul": 0, "Add": 0},
        image,
        **weights,
        scale=normal(1, 6, 1, 1),
        shift=normal(6, 1, 1),
    )
    yield pattern(
        "scale_by_column",
        frozen,
        {"Mul": 1},
        {"x": normal(1, 4, 3, 8)},
        **weights,
        scale=normal(6),
        shift=normal(6, 1, 1),
    )
    rows = {"x": normal(3, 17)}, {"x": normal(0, 17)}
    square = {"w": normal(17, 17), "b": normal(17)}
    yield pattern(
        "packed",
        "a = MatMul x w; c = Gemm a w b transB=1; y = Gemm c w",
        {"ebb.PackedMatMul": 3},
        *rows,
        **square,
    )
    yield pattern(
        "packed_by_a_vector",
        "y = MatMul x w",
        {"ebb.PackedMatMul": 1},
        {"x": normal(17)},
        **square,
    )
    tied = "e = Gather w x; t = Transpose w; y = MatMul e t"
    yield pattern(
        "tied_table", tied, {"ebb.PackedMatMul": 0}, {"x": np.array([3, -1])}, **square
    )
    filled = "big = Range zero size one; all = Add big x; y = ReduceMax all"
    yield pattern(
        "large_constant",
        filled,
        {"Range": 1},
        {"x": normal(1)},
        size=F(1 << 20),
    )


def body(
    text: str, inputs: dict[str, int], outputs: dict[str, int], rank: int | None = None
) -> Any:
    def ports(types: dict[str, int]) -> list[Any]:
        return [
            helper.make_tensor_value_info(
                k, t, [] if t != TensorProto.FLOAT else rank and [None] * rank
            )
            for k, t in types.items()
        ]

    return helper.make_graph(parse(text), "body", ports(inputs), ports(outputs))


def control() -> Iterator[Case]:
    real, count, flag = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
    branches = {
        "then_branch": body("a = Mul outer two", {}, {"a": real}),
        "else_branch": body("b = Neg outer", {}, {"b": real}),
    }
    nodes = [node("Relu", "x", "outer"), node("If", "c", "y", **branches)]
    runs = [{"x": normal(3), "c": np.array(c)} for c in (True, False)]
    yield against_runtime("if", model_of(nodes, runs[0], "y", two=F(2)), *runs) | {
        "counts": {"If": 1}
    }
    x = {"x": normal(3)}
    yield against_runtime("if_known", model_of(nodes, x, "y", two=F(2), c=False), x) | {
        "counts": {"If": 0, "Mul": 0}
    }
    steps = "next = Add sum outer; total = ReduceSum next keepdims=0; go = Less total limit; seen = Mul next next"
    loop = body(
        steps,
        {"i": count, "cond": flag, "sum": real},
        {"go": flag, "next": real, "seen": real},
        1,
    )
    nodes = [node("Abs", "x", "outer"), node("Loop", "n c x", "y all", body=loop)]
    runs = [
        {"x": normal(3), "n": np.array(n), "c": np.array(True)} for n in (1, 3, 1000)
    ]
    yield against_runtime("loop", model_of(nodes, runs[0], "y all", limit=F(50)), *runs)
    scan = body(
        "next = Add sum row; seen = Identity next",
        {"sum": real, "row": real},
        {"next": real, "seen": real},
        1,
    )
    settings = {
        "scan_input_axes": [1],
        "scan_input_directions": [1],
        "scan_output_axes": [-1],
        "scan_output_directions": [1],
    }
    given = {"first": normal(3), "x": normal(3, 5)}
    yield against_runtime(
        "scan",
        model_of(
            [
                node(
                    "Scan", "first x", "y all", body=scan, num_scan_inputs=1, **settings
                )
            ],
            given,
            "y all",
        ),
        given,
    )
    leak = helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT)
    inner = node("LeakyRelu", "a", "b")
    inner.attribute.append(leak)
    model = model_of(
        [node("own.Leaky", "m", "y"), node("own.Leaky", "x", "m", alpha=0.5)], x, "y"
    )
    model.opset_import.append(helper.make_opsetid("own", 1))
    default = [helper.make_attribute("alpha", 0.25)]
    model.functions.append(
        helper.make_function(
            "own",
            "Leaky",
            ["a"],
            ["b"],
            [inner],
            model.opset_import[:1],
            attribute_protos=default,
        )
    )
    yield against_runtime("function_in_an_unsorted_graph", model, x)


def lists() -> Iterator[Case]:
    forks = (
        "a = SequenceConstruct x; n = Neg x; b = SequenceInsert a n; p = Mul x two; c = SequenceInsert b p;"
        "q = Exp x; d = SequenceInsert c q; e = SequenceInsert c n; f = SequenceErase d; g = SequenceInsert f x;"
        "h = SequenceInsert e p"
    )
    x = {"x": normal(3)}
    yield against_runtime(
        "appends_to_one_sequence", model_of(parse(forks), x, "h g b d e", two=F(2)), x
    )
    # Shapes are sliced in Go, and other tensors by a kernel.
    backwards = (
        "s = Shape x; y = Slice s last end first last; z = Slice x last end first last"
    )
    for end in -2, -9, 0, 9, 2**31 - 1, 2**63 - 1, -(2**63):
        x = {"x": normal(2, 3, 1)}
        yield against_runtime(
            f"backwards_to_{end}",
            model_of(parse(backwards), x, "y z", last=[-1], end=[end], first=[0]),
            x,
        )


def halves() -> Iterator[Case]:
    text = "c = Conv x w b pads=[1,1,1,1]; y = ConvTranspose c w b strides=[2,2]"
    x, w, b = (
        normal(*s).astype(np.float16) / 4 for s in ([2, 3, 4, 4], [3, 3, 3, 3], [3])
    )
    model = model_of(parse(text), {"x": x}, "y", w=w, b=b)
    yield against_runtime(
        "convolutions_of_float16", model, {"x": x}, rtol=2e-3, atol=2e-3
    )


class Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.model(input_ids=ids, attention_mask=mask)[0]


def export(
    model: Any, inputs: dict[str, Any], opset: int | None, **options: Any
) -> Any:
    """Use the TorchScript exporter with an opset, and the dynamo exporter with None."""
    args, axes = (
        tuple(map(torch.from_numpy, inputs.values())),
        {0: "batch", 1: "length"},
    )
    if opset is None:
        shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC)] * len(args)
        proto = torch.onnx.export(
            model, args, input_names=list(inputs), dynamic_shapes=shapes, verbose=False
        ).model_proto
        for part in (
            proto.graph,
            *proto.graph.node,
            *proto.graph.input,
            *proto.graph.initializer,
        ):
            part.ClearField("metadata_props")  # which hold paths
        proto.graph.ClearField("value_info")
        return proto
    file = io.BytesIO()
    torch.onnx.export(
        model,
        args,
        file,
        input_names=list(inputs),
        dynamo=False,
        opset_version=opset,
        dynamic_axes=dict.fromkeys(inputs, axes),
        **options,
    )
    return onnx.load_from_string(file.getvalue())


def texts(batch: int, length: int) -> dict[str, Any]:
    return {
        "ids": random.integers(0, 20, (batch, length)),
        "mask": np.tri(batch, length, length - batch, dtype=np.int64),
    }


def transformers_exports() -> Iterator[Case]:
    sizes = {
        "vocab_size": 20,
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 12,
        "intermediate_size": 16,
        "initializer_range": 0.3,
        "use_cache": False,
    }
    for family, activation in (
        ("bert", "ebb.Gelu"),
        ("gpt2", "ebb.GeluTanh"),
        ("llama", "ebb.Silu"),
    ):
        for attention, opset in (("eager", 14), ("sdpa", 14), ("sdpa", None)):
            torch.manual_seed(0)
            model = transformers.AutoModel.from_config(
                transformers.AutoConfig.for_model(family, **sizes),
                attn_implementation=attention,
            )
            proto = export(Logits(model).eval(), texts(2, 5), opset)
            counts = {
                "ebb.Attention": 1,
                "Softmax": 0,
                "ReduceMean": 0,
                "Erf": 0,
                "Sigmoid": 0,
            } | ({activation: 1} if opset else {})
            yield against_runtime(
                f"{family}_{attention}_{opset or 'dynamo'}",
                proto,
                texts(1, 3),
                texts(3, 9),
            ) | {"counts": counts}


class Tagger(torch.nn.Module):
    """It has most kinds of weight that an export can have."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.conv = (
            torch.nn.Embedding(20, 16),
            torch.nn.Conv1d(16, 16, 3, padding=1),
        )
        self.batch, self.norm = torch.nn.BatchNorm1d(16), torch.nn.LayerNorm(16)
        self.qkv, self.head = torch.nn.Linear(16, 48), torch.nn.Linear(16, 3)

    def forward(self, ids: Any) -> Any:
        x = torch.nn.functional.gelu(
            self.batch(self.conv(self.table(ids).transpose(1, 2)))
        ).transpose(1, 2)
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        return self.head((x + (q @ k.transpose(1, 2) / 4).softmax(-1) @ v).mean(1))


def fine_tuning() -> None:
    torch.manual_seed(0)
    model, ids, labels = Tagger().eval(), texts(6, 7)["ids"], random.integers(0, 3, 6)
    for tensor in model.state_dict().values():
        tensor += (torch.rand(tensor.shape) / 4).to(
            tensor.dtype
        )  # the exporter would merge equal ones
    proto = export(model, {"ids": ids}, 14, do_constant_folding=False)
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), []
    for _ in range(20):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            model(torch.from_numpy(ids)), torch.from_numpy(labels)
        )
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    onnx.save(proto, TESTDATA / "tagger.onnx")
    record = {
        "ids": ids.ravel().tolist(),
        "labels": labels.tolist(),
        "losses": losses,
        "names": sorted(dict(model.named_parameters())),
    }
    (TESTDATA / "tagger.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    write(
        TESTDATA / "rewrite.jsonl.gz",
        [
            *activations(),
            *norms(),
            *attentions(),
            *products(),
            *control(),
            *transformers_exports(),
            *lists(),
            *halves(),
        ],
    )
    fine_tuning()
