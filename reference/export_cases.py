"""Export small random models of families that ebb lacks to ONNX, with what transformers gives for them.

python reference/export_cases.py

It needs the packages of requirements-current.txt. Package models and the command read the result.
Run task_models.py first.
"""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

hf: Any = transformers  # its constructors have no annotations

MODELS = Path(__file__).resolve().parent.parent / "models"
TEXTS = [
    "The tide goes out.",
    "a crab",
    "Café  ``au'' lait,\tÅngström!  ",
    "The sand is wet, and the sea is far out.",
    "sea",
]
QUERY = "Is the tide out?"
PHOTOS = ["camera.png", "coffee.webp"]
TEXT_SIZES = {
    "hidden_size": 8,
    "embedding_size": 8,
    "intermediate_size": 12,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "max_position_embeddings": 128,
}
RELATIVE = {
    "relative_attention": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "pooler_hidden_size": 8,
}
INFERENCE = {"id2label": dict(enumerate(["contradiction", "entailment", "neutral"]))}
SMALL = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
SQUARE = {"size": {"height": 32, "width": 32}}


class Outputs(torch.nn.Module):
    def __init__(self, model: Any, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *given: Any) -> Any:
        results = self.model(**dict(zip(self.inputs, given, strict=True)))
        return tuple(results[name] for name in self.outputs)


def export(
    model: Any, folder: Path, inputs: dict[str, Any], outputs: str, axes: dict[int, str]
) -> Path:
    path = folder / "onnx/model.onnx"
    path.parent.mkdir(parents=True)
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    torch.onnx.export(
        Outputs(model, list(inputs), outputs.split()).eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs.split(),
        dynamic_axes=dict.fromkeys(inputs, axes),
        opset_version=17,
        dynamo=False,
    )
    graph = onnx.load(path)
    for node in graph.graph.node:  # only to keep the file small
        node.ClearField("name")
    onnx.save(graph, path)
    return path


def export_text(model: Any, tokenizer: Any, folder: Path, outputs: str) -> Path:
    inputs = dict(tokenizer(TEXTS[:2], padding=True, return_tensors="pt"))
    return export(model, folder, inputs, outputs, {0: "batch", 1: "time"})


def random_model(head: str, model_type: str, **settings: Any) -> Any:
    config = hf.AutoConfig.for_model(model_type, **settings)
    model = getattr(hf, "AutoModel" + head).from_config(
        config, attn_implementation="eager"
    )
    for name, parameter in model.named_parameters():
        parameter.normal_(
            float("norm" in name.lower() and name.endswith("weight")), 0.3
        )
    return model.eval()


def unigram(*special: str) -> list[tuple[str, float]]:
    pieces = [
        "▁",
        "▁the",
        "▁sea",
        "▁is",
        "▁out",
        "ti",
        "de",
        *sorted(set("".join(TEXTS).lower() + 'TI?"') - set(" \t")),
    ]
    return [(token, 0.0) for token in special] + [
        (piece, -1 - i / 7) for i, piece in enumerate(pieces)
    ]


def text_cases(root: Path) -> dict[str, Any]:
    bert = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
    letters = [
        start + letter
        for start in ["", "##"]
        for letter in "abcdefghijklmnopqrstuvwxyz"
    ]
    tokenizers = {
        "albert": hf.AlbertTokenizer(
            unigram("<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]")
        ),
        "camembert": hf.CamembertTokenizer(
            vocab=unigram(
                "<s>NOTUSED", "<pad>", "</s>NOTUSED", "<s>", "<unk>", "</s>", "<mask>"
            )
        ),
        "deberta": hf.DebertaTokenizer(
            {token: i for i, token in enumerate(bert + sorted(ByteLevel.alphabet()))}
        ),
        "deberta-v2": hf.DebertaV2Tokenizer(unigram(*bert)),
        "mobilebert": hf.BertTokenizer(
            {token: i for i, token in enumerate(bert + letters)}
        ),
    }
    cases: dict[str, Any] = {}
    settings: Any
    for model_type, head, settings in [
        ("albert", "", {}),
        ("camembert", "", {}),
        ("deberta", "ForSequenceClassification", RELATIVE | {"num_labels": 1}),
        (
            "deberta-v2",
            "ForSequenceClassification",
            RELATIVE | INFERENCE | {"position_buckets": 16},
        ),
        # Its embeddings see their neighbours, padding included.
        (
            "mobilebert",
            "ForSequenceClassification",
            {"intra_bottleneck_size": 8, "num_feedforward_networks": 1},
        ),
    ]:
        tokenizer, folder = tokenizers[model_type], root / model_type
        model = random_model(
            head, model_type, vocab_size=len(tokenizer), **TEXT_SIZES | settings
        )
        output = "logits" if head else "last_hidden_state"
        path = export_text(model, tokenizer, folder, output)
        tokenizer.save_pretrained(folder)
        tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        cases[model_type] = case = {}
        for key, inputs in {
            "singles": [[text] for text in TEXTS],
            "pairs": [[QUERY, text] for text in TEXTS],
        }.items():
            results = [
                model(**tokenizer(*texts, return_tensors="pt"))[output][0]
                for texts in inputs
            ]
            case[key] = [
                (result if head else result.mean(0)).tolist() for result in results
            ]
        if model_type == "albert":
            quantize_dynamic(path, path.with_name("model_quantized.onnx"))
            onnx.save(
                onnx.load(path),
                path,
                save_as_external_data=True,
                location="weights.bin",
                size_threshold=256,
            )
    return cases


def export_built_in(root: Path) -> None:
    """Export models whose own weights give the expected values."""
    for name, head, outputs in [
        ("entities", "TokenClassification", "logits"),
        ("answerer", "QuestionAnswering", "end_logits start_logits"),
    ]:
        source = MODELS / "bert/testdata" / name
        model = getattr(hf, "AutoModelFor" + head).from_pretrained(
            source, attn_implementation="eager"
        )
        export_text(
            model, hf.AutoTokenizer.from_pretrained(source), root / name, outputs
        )
        shutil.copytree(
            source,
            root / name,
            ignore=shutil.ignore_patterns("*.safetensors"),
            dirs_exist_ok=True,
        )


def image_cases(root: Path) -> dict[str, Any]:
    photos = [
        Image.open(MODELS / "resnet/testdata/photos" / name).convert("RGB")
        for name in PHOTOS
    ]
    mobile = {
        "depth_multiplier": 0.05,
        "finegrained_output": False,
        "min_depth": 4,
        "depth_divisible_by": 4,
        "expand_ratio": 2,
    }
    convnext = {"num_stages": 2, "hidden_sizes": [4, 8], "depths": [1, 1]}
    swin = {
        "image_size": 32,
        "embed_dim": 4,
        "depths": [2, 1],
        "num_heads": [1, 2],
        "window_size": 4,
    }
    deit = {"image_size": 32, "patch_size": 8} | TEXT_SIZES
    labelled, cases = "ForImageClassification", {}
    sizes: Any

    def add(
        name: str, model: Any, processor: str, settings: dict[str, Any], result: Any
    ) -> Any:
        prepare = getattr(hf, processor + "ImageProcessorPil")(**settings)
        prepare.save_pretrained(root / name)
        pixels = prepare(photos, return_tensors="pt")["pixel_values"]
        cases[name] = {"singles": result(model(pixel_values=pixels)).tolist()}
        return pixels

    for name, head, model_type, sizes, processor, settings, outputs, result in [
        (
            "mobilenet",
            labelled,
            "mobilenet_v2",
            mobile,
            "MobileNetV2",
            SMALL,
            "logits",
            lambda r: r.logits,
        ),
        ("swin", labelled, "swin", swin, "ViT", SQUARE, "logits", lambda r: r.logits),
        (
            "convnext",
            labelled,
            "convnext",
            convnext,
            "ConvNext",
            {"size": {"shortest_edge": 32}},
            "logits",
            lambda r: r.logits,
        ),
        (
            "swin-vectors",
            "",
            "swin",
            swin,
            "ViT",
            SQUARE,
            "last_hidden_state",
            lambda r: r.pooler_output,
        ),
        (
            "convnext-vectors",
            "",
            "convnext",
            convnext,
            "ViT",
            SQUARE,
            "last_hidden_state pooler_output",
            lambda r: r.pooler_output,
        ),
        (
            "deit-vectors",
            "",
            "deit",
            deit,
            "ViT",
            SQUARE,
            "last_hidden_state pooler_output",
            lambda r: r.last_hidden_state[:, 0],
        ),
    ]:
        model = random_model(head, model_type, num_labels=3, **sizes)
        pixels = add(name, model, processor, settings, result)
        if name == "swin":  # a batch of exactly 1, as a plain export has
            export(model, root / name, {"pixel_values": pixels[:1]}, outputs, {})
        else:
            export(
                model,
                root / name,
                {"pixel_values": pixels},
                outputs,
                {0: "batch", 2: "height", 3: "width"},
            )
        # These folders have only a preprocessor, which names its class and leaves the rest to its defaults.
        for other in [
            "MobileNetV1",
            "MobileNetV2",
            "MobileViT",
            "DeiT",
            "Beit",
            "CLIP",
            "Siglip",
            "Pvt",
            "Segformer",
        ] * (name == "convnext"):
            sizes = {"crop_size": 192} if other == "MobileViT" else {}
            add(f"convnext/{other}", model, other, sizes, result)
            saved = {"image_processor_type": other + "ImageProcessor"} | sizes
            (root / name / other / "preprocessor_config.json").write_text(
                json.dumps(saved)
            )
    return cases


def main() -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        root = Path(scratch)
        expected = {
            "texts": TEXTS,
            "query": QUERY,
            "photos": PHOTOS,
            "models": text_cases(root) | image_cases(root),
        }
        export_built_in(root)
        (root / "expected.json").write_text(json.dumps(expected))
        with zipfile.ZipFile(MODELS / "testdata/exports.zip", "w") as archive:
            for path in sorted(root.rglob("*.*")):
                archive.writestr(
                    zipfile.ZipInfo(path.relative_to(root).as_posix()),
                    path.read_bytes(),
                    zipfile.ZIP_DEFLATED,
                )


if __name__ == "__main__":
    main()
