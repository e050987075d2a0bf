"""Export real models, and write what ONNX Runtime gives for them at several input sizes.

python reference/onnx_exports.py FILE [NAME ...]

It needs the packages of requirements-current.txt. Package onnx's tests and the benchmarks call it,
since the files are too large to commit. Beside FILE, it writes NAME.onnx, unless that is there,
and NAME.npz, which holds the inputs that the benchmarks time.
"""

import logging
import shutil
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx_fixture import Case, against_runtime, write

Inputs = dict[str, Any]
Axes = dict[str, dict[int, str]]


class Export(NamedTuple):
    save: Callable[[Path, Inputs], None]
    inputs: Callable[..., Inputs]
    sizes: Sequence[
        tuple[int, ...]
    ]  # the first is timed, and the last is exported with
    share: float = 1e-4  # of an output's largest value, by which results may differ


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def tokens(limit: int, *shape: int) -> Any:
    return np.random.default_rng(shape).integers(1, limit, shape)


def padding(batch: int, length: int) -> Any:
    """Each row is a little shorter than the one before."""
    return (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)


class Call(torch.nn.Module):
    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.model, *inputs)


def exported(
    load: Callable[[], Any],
    call: Callable[..., Any],
    axes: Axes,
    opset: int | None,
    path: Path,
    inputs: Inputs,
) -> None:
    """Use the TorchScript exporter with an opset, and the dynamo exporter with None."""
    model, args = (
        Call(load(), call).eval(),
        tuple(map(torch.from_numpy, inputs.values())),
    )
    varying = {name: axes[name.rstrip("0123456789")] for name in inputs}
    options: dict[str, Any] = {
        "dynamo": False,
        "opset_version": opset,
        "dynamic_axes": varying,
    }
    if opset is None:
        shapes = tuple(
            dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in varying.values()
        )
        options = {"dynamo": True, "dynamic_shapes": (shapes,), "verbose": False}
    with torch.no_grad():
        torch.onnx.export(model, args, path, input_names=list(inputs), **options)


def published(repo: str, name: str, path: Path, _: Inputs) -> None:
    shutil.copy(hf_hub_download(repo, name), path)


@cache
def pretrained(kind: str, repo: str, attention: str = "eager") -> Any:
    return getattr(transformers, kind).from_pretrained(
        repo, attn_implementation=attention
    )


def bert_inputs(batch: int, length: int) -> Inputs:
    ids = tokens(30000, batch, length)
    return {
        "input_ids": ids,
        "attention_mask": padding(batch, length),
        "token_type_ids": ids * 0,
    }


def voice_inputs(length: int) -> Inputs:
    """The scales are those of the noise, the length, and the noise in durations."""
    scales = np.array([0, 1, 0], np.float32)
    return {
        "input": tokens(60, 1, length),
        "input_lengths": np.array([length]),
        "scales": scales,
    }


def vision(
    load: Callable[[], Any],
    call: Callable[..., Any],
    opset: int | None,
    *sizes: tuple[int, ...],
) -> Export:
    axes = {0: "batch"} | (
        {2: "height", 3: "width"} if len({s[1:] for s in sizes}) > 1 else {}
    )
    save = partial(exported, load, call, {"pixels": axes}, opset)
    return Export(save, lambda n, h, w: {"pixels": normal(n, 3, h, w)}, list(sizes))


def decode(model: Any, ids: Any, mask: Any, *past: Any) -> Any:
    """Take each layer's keys and values, its own and then the encoder's, and give its own again."""
    own, cross = transformers.DynamicCache(), transformers.DynamicCache()
    for layer in range(len(past) // 4):
        own.update(*past[4 * layer : 4 * layer + 2], layer)
        cross.update(*past[4 * layer + 2 : 4 * layer + 4], layer)
    # Only the shape of the encoder's states matters, as their keys and values are cached.
    states = mask.unsqueeze(-1).float().expand(-1, -1, model.config.d_model)
    masks = {"attention_mask": mask} if model.config.model_type == "t5" else {}
    both = transformers.EncoderDecoderCache(own, cross)
    out = model(
        decoder_input_ids=ids,
        encoder_outputs=(states,),
        past_key_values=both,
        use_cache=True,
        **masks,
    )
    return out.logits, *(t for layer in own.layers for t in (layer.keys, layer.values))


def decoder(
    load: Callable[[], Any],
    layers: int,
    heads: int,
    opset: int | None,
    *sizes: tuple[int, ...],
) -> Export:
    def inputs(batch: int, past: int, source: int) -> Inputs:
        given = {"ids": tokens(30000, batch, 1), "mask": padding(batch, source)}
        for i in range(4 * layers):
            name, length = ("own", past) if i % 4 < 2 else ("cross", source)
            given[f"{name}{i}"] = np.roll(normal(batch, heads, length, 64), i) / 2
        return given

    axes = {"ids": {0: "batch"}, "mask": {0: "batch", 1: "source"}}
    axes |= {"own": {0: "batch", 2: "past"}, "cross": {0: "batch", 2: "source"}}
    return Export(partial(exported, load, decode, axes, opset), inputs, list(sizes))


def exports() -> dict[str, Export]:
    minilm, texts = (
        partial(published, "Xenova/all-MiniLM-L6-v2"),
        [(1, 128), (1, 1), (3, 17)],
    )
    voice = partial(
        published,
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    )
    resnet = partial(
        pretrained, "AutoModelForImageClassification", "microsoft/resnet-50"
    )
    mobilenet = partial(
        timm.create_model, "mobilenetv3_large_100.ra_in1k", pretrained=True
    )
    vit = partial(
        pretrained, "AutoModelForImageClassification", "google/vit-base-patch16-224"
    )
    detr = partial(pretrained, "AutoModelForObjectDetection", "facebook/detr-resnet-50")
    whisper = partial(
        pretrained, "WhisperForConditionalGeneration", "openai/whisper-tiny", "sdpa"
    )
    t5 = partial(pretrained, "T5ForConditionalGeneration", "google-t5/t5-small")
    images, squares = (
        [(1, 224, 224), (1, 97, 130), (2, 64, 96)],
        [(1, 224, 224), (2, 224, 224)],
    )
    lengths = {0: "batch", 1: "length"}
    all_ = {
        "minilm": Export(partial(minilm, "onnx/model.onnx"), bert_inputs, texts),
        # Activations are rounded to 8 bits, so the last bit of a float can move one by a whole step.
        # ONNX Runtime with its rewrites differs from itself without them by 0.05.
        "minilm-int8": Export(
            partial(minilm, "onnx/model_quantized.onnx"), bert_inputs, texts, 0.12
        ),
        "piper": Export(voice, voice_inputs, [(101,), (3,), (33,)], 2e-3),
        "resnet": vision(resnet, lambda m, x: m(x).logits, 11, *images),
        "vit": vision(vit, lambda m, x: m(x).logits, 14, *squares),
        "vit-dynamo": vision(
            partial(vit, "sdpa"), lambda m, x: m(x).logits, None, *squares
        ),
        "detr": vision(
            detr, lambda m, x: m(x)[:2], 17, (1, 480, 640), (1, 131, 200), (2, 96, 128)
        ),
    }
    for suffix, opset in (("", 17), ("-dynamo", None)):
        all_ |= {
            "mobilenet" + suffix: vision(mobilenet, lambda m, x: m(x), opset, *images),
            "whisper-encoder" + suffix: Export(
                partial(
                    exported,
                    whisper,
                    lambda m, x: m.model.encoder(x)[0],
                    {"features": {0: "batch"}},
                    opset,
                ),
                lambda n: {"features": normal(n, 80, 3000) / 2},
                [(1,), (2,)],
                1e-3,
            ),
            "whisper-decoder" + suffix: decoder(
                whisper, 4, 6, opset, (1, 32, 1500), (1, 1, 40), (2, 5, 60)
            ),
            "t5-encoder" + suffix: Export(
                partial(
                    exported,
                    t5,
                    lambda m, x, mask: m.encoder(x, mask)[0],
                    {"ids": lengths, "mask": lengths},
                    opset,
                ),
                lambda n, t: {"ids": tokens(32000, n, t), "mask": padding(n, t)},
                [(1, 128), (1, 2), (3, 17)],
            ),
            "t5-decoder" + suffix: decoder(
                t5, 6, 8, opset, (1, 32, 128), (1, 1, 7), (2, 5, 17)
            ),
        }
    return all_


def make(folder: Path, name: str, export: Export) -> Case:
    path, runs = (
        folder / f"{name}.onnx",
        [export.inputs(*sizes) for sizes in export.sizes],
    )
    timed = path.with_suffix(".npz")
    if not timed.exists():  # it is written last
        export.save(path, runs[-1])
        np.savez(timed, **runs[0])
    # The TorchScript exporter drops an input that the model does not use.
    used = {port.name for port in onnx.load(path, load_external_data=False).graph.input}
    runs = [
        {name: array for name, array in given.items() if name in used} for given in runs
    ]
    return against_runtime(name, path, *runs, rtol=0, atol=0) | {"share": export.share}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    file, names = Path(sys.argv[1]), sys.argv[2:]
    write(
        file,
        (
            make(file.parent, name, export)
            for name, export in exports().items()
            if name in names or not names
        ),
    )
