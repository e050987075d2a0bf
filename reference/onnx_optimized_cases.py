"""Write onnx/testdata/optimized.jsonl.gz: tiny transformers as ONNX Runtime's own tools rewrite them.

It needs the packages of requirements-current.txt.
"""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnx_exports import exported, padding, tokens
from onnx_fixture import TESTDATA, Case, against_runtime, write
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

WIDTH, HEADS, WORDS = 16, 2, 12
SIZES = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_hidden_layers": 1,
    "vocab_size": WORDS,
    "max_position_embeddings": 8,
}
TEXTS = [
    {"ids": tokens(WORDS, *size), "mask": padding(*size)}
    for size in [(2, 5), (3, 7), (1, 1)]
]


def export(config: Any, call: Any, path: Path) -> Path:
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    for p in model.parameters():
        p.data = torch.randint(-4, 5, p.shape) / 8  # few digits keep the file small
    axes = {0: "batch", 1: "time"}
    exported(lambda: model, call, {"ids": axes, "mask": axes}, 17, path, TEXTS[0])
    return path


def bert(model: Any, ids: Any, mask: Any) -> Any:
    """The optimiser knows BERT as transformers 4 traced it, so this takes the same steps."""
    e, layer = model.embeddings, model.encoder.layer[0]
    x = e.word_embeddings(ids) + e.token_type_embeddings(ids % 2)
    x = e.LayerNorm(x + e.position_embeddings(e.position_ids[:, : ids.size(1)]))
    own = layer.attention.self
    q, k, v = (
        f(x).view(x.size()[:-1] + (HEADS, WIDTH // HEADS)).permute(0, 2, 1, 3)
        for f in (own.query, own.key, own.value)
    )
    scores = (
        q @ k.transpose(-1, -2) / (WIDTH // HEADS) ** 0.5
        + (1.0 - mask[:, None, None, :].float()) * torch.finfo().min
    )
    mixed = (scores.softmax(-1) @ v).permute(0, 2, 1, 3).contiguous()
    x = layer.attention.output(mixed.view(mixed.size()[:-2] + (WIDTH,)), x)
    return layer.output(layer.intermediate(x), x)


def checked(name: str, path: Path, operators: str, atol: float = 2e-5) -> Case:
    """Make sure that a file has the operators that it is here for."""
    model = onnx.load(path)
    found = {each.op_type for each in model.graph.node}
    assert found >= set(operators.split()), f"{name} has {sorted(found)}"
    for each in model.graph.node:
        each.name = each.doc_string = ""
    del model.graph.value_info[:]
    types = {
        port.name: onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        for port in model.graph.input
    }
    return against_runtime(
        name,
        model,
        *({k: np.asarray(v, types[k]) for k, v in each.items()} for each in TEXTS),
        atol=atol,
    )


def optimize(
    source: Path, kind: str, path: Path, half: bool = False, **settings: bool
) -> Path:
    options = FusionOptions(kind)
    vars(options).update(settings)
    model = optimize_model(str(source), kind, HEADS, WIDTH, options, opt_level=1)
    if half:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(path))
    return path


def saved_by_session(source: Path, path: Path) -> Path:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    )
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    return path


def cases(folder: Path) -> Iterator[Case]:
    plain, out, small = (
        folder / "plain.onnx",
        folder / "out.onnx",
        folder / "small.onnx",
    )
    export(transformers.BertConfig(**SIZES, intermediate_size=WIDTH), bert, plain)
    yield checked(
        "bert_O2",
        optimize(plain, "bert", out),
        "Attention EmbedLayerNormalization SkipLayerNormalization BiasGelu",
    )
    quantize_dynamic(
        out,
        small,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        reduce_range=True,
    )
    yield checked("bert_int8", small, "QAttention")
    yield checked(
        "bert_O4",
        optimize(plain, "bert", out, half=True, enable_gelu_approximation=True),
        "Attention FastGelu",
        5e-3,
    )
    yield checked(
        "bert_heads",
        optimize(plain, "bert", out, use_multi_head_attention=True),
        "SkipLayerNormalization",
    )

    def decoder(model: Any, ids: Any, mask: Any) -> Any:
        return model(ids, attention_mask=mask, use_cache=False)[0]

    export(transformers.GPT2Config(**SIZES, n_inner=WIDTH), decoder, plain)
    yield checked("gpt2_O2", optimize(plain, "gpt2", out), "FastGelu")
    yield checked("gpt2_session", saved_by_session(plain, out), "FusedMatMul")
    export(
        transformers.LlamaConfig(
            **SIZES, intermediate_size=WIDTH, num_key_value_heads=1
        ),
        decoder,
        plain,
    )
    yield checked(
        "llama_O2", optimize(plain, "gpt2", out), "SkipSimplifiedLayerNormalization"
    )
    yield checked(
        "llama_session",
        saved_by_session(plain, out),
        "SimplifiedLayerNormalization QuickGelu",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        write(TESTDATA / "optimized.jsonl.gz", list(cases(Path(scratch))))
