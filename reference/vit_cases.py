"""Write the fixtures of models/vit, with the answers of transformers 5.27.

Run it with requirements-current.txt. Images are resized by Pillow, as ebb resizes them. At
the end it prints how far the results move when torchvision resizes them instead.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from folders import DROP, ROOT, Json, Suite, read_files
from PIL import Image, ImageOps

hf: Any = transformers  # which is only partly annotated

DATA = "models/vit/testdata"
PHOTOS = ROOT / "models/resnet/testdata/photos"
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
LABELS = dict(enumerate(["kelp", "crab", "gull", "buoy", "dune", "tern", "reef"]))
SMALL = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3}


def rounded(values: Any) -> Any:
    return np.asarray(values, "float64").round(6).tolist()


@torch.inference_mode()
def answers(source: str, photos: list[str], backend: str = "pil") -> list[Json]:
    """Return each photograph's vector, and its best classes if the model has a head."""
    config = hf.AutoConfig.from_pretrained(source)
    classifies = config.architectures[0].endswith("ForImageClassification")
    kind = hf.AutoModelForImageClassification if classifies else hf.AutoModel
    model = kind.from_pretrained(source, dtype=torch.float32)
    processor = hf.AutoImageProcessor.from_pretrained(source, backend=backend)
    rows = []
    for name in photos:
        image = ImageOps.exif_transpose(Image.open(PHOTOS / name))
        image = image.convert("RGB" if config.num_channels == 3 else "L")
        pixels = processor(image, return_tensors="pt").pixel_values
        states = model.base_model(pixels)
        if config.model_type == "resnet":
            vector = states.pooler_output.flatten()
        else:
            vector = states.last_hidden_state[0, 0]
        row = {"file": name, "vector": rounded(vector)}
        if classifies:
            logits = model(pixels).logits[0]
            several = config.problem_type == "multi_label_classification"
            chances = logits.sigmoid() if several else logits.softmax(0)
            best = logits.topk(5).indices.tolist()
            row["labels"] = [config.id2label[i] for i in best]
            row["logits"] = rounded(logits[best])
            row["probabilities"] = rounded(chances[best])
        rows.append(row)
    return rows


def add_model(suite: Suite, name: str, model: Any, processor: Any, **how: Any) -> None:
    """Save a model with every weight random, since transformers starts many at 0 or 1."""
    for key, weight in model.named_parameters():
        scales = "lambda" in key or "norm" in key and key.endswith("weight")
        spread = weight[0].numel() ** -0.5 if weight.dim() in (2, 4) else 0.3
        torch.nn.init.normal_(weight, float(scales), spread)
    folder = ROOT / DATA / name
    model.save_pretrained(folder, **how)
    processor.save_pretrained(folder)
    suite.base(name, f"{DATA}/{name}", read_files(folder))


def size(height: int, width: int) -> Json:
    return {"height": height, "width": width}


def add_vits(suite: Suite) -> None:
    small = SMALL | {"intermediate_size": 20, "image_size": 24, "patch_size": 4}
    square = hf.ViTImageProcessor(size=24)
    config = hf.ViTConfig(**small, id2label=LABELS)
    add_model(suite, "vit", hf.ViTForImageClassification(config), square)
    # The patches leave some rows and columns over.
    oblong = small | {"image_size": [19, 32], "patch_size": [4, 5], "qkv_bias": False}
    model = hf.ViTModel(hf.ViTConfig(**oblong, hidden_act="gelu_new")).half()
    add_model(suite, "vit-bare-f16", model, hf.ViTImageProcessor(size=size(19, 32)))
    model = hf.ViTForImageClassification(config)
    add_model(suite, "vit-renamed", model, square, save_original_format=False)

    untyped, crop = {"image_processor_type": DROP}, {"do_center_crop": True}
    bit = {"size": 30, "crop_size": 24, "image_mean": DROP, "resample": DROP}
    for name, edit in {
        "as in 2021": untyped | {"size": 24, "resample": DROP, "do_rescale": DROP},
        "feature extractor": untyped
        | {"feature_extractor_type": "ViTFeatureExtractor"},
        "fast": {"image_processor_type": "ViTImageProcessorFast"},
        "bicubic": {"resample": 3},
        "crop": crop | {"size": [29, 40], "crop_size": 24},
        "shortest edge": crop | {"size": {"shortest_edge": 27}, "crop_size": 24},
        "not square": crop | {"size": 27, "default_to_square": False, "crop_size": 24},
        "no normalizing": {"do_normalize": False},
        "no rescaling": {"do_rescale": False, "image_mean": 120, "image_std": 60},
        "another factor": {"rescale_factor": 0.005, "image_std": [0.2, 0.3, 0.4]},
        "padding to the batch": {"do_pad": True},
        "padding to its own size": {"do_pad": True, "pad_size": size(24, 24)},
        "bit": bit | {"image_processor_type": "BitImageProcessor"},
        "convnext": {"image_processor_type": "ConvNextImageProcessor", "size": 24},
    }.items():
        suite.edit(f"vit/{name}", "vit", {PREPROCESSOR: edit})
    named = {"image_processor_type": "BitImageProcessor"}
    edits = {CONFIG: named, PREPROCESSOR: bit | untyped}
    suite.edit("vit/processor named in the config", "vit", edits)
    for name, settings in {
        "multi-label": {"problem_type": "multi_label_classification"},
        "epsilon": {"layer_norm_eps": 0.1},
        "one head": {"num_attention_heads": 1, "head_dim": 12},
    }.items():
        suite.edit(f"vit/{name}", "vit", {CONFIG: settings})


def add_dinos(suite: Suite) -> None:
    small = SMALL | {"mlp_ratio": 2, "image_size": 28, "patch_size": 4}
    processor = hf.BitImageProcessor(size={"shortest_edge": 23}, crop_size=20)
    add_model(suite, "dinov2", hf.Dinov2Model(hf.Dinov2Config(**small)), processor)
    gated = hf.Dinov2Config(**small, use_swiglu_ffn=True, id2label=LABELS)
    add_model(suite, "dinov2-gated", hf.Dinov2ForImageClassification(gated), processor)
    model = hf.Dinov2ForImageClassification(gated)
    add_model(suite, "dinov2-renamed", model, processor, save_original_format=False)
    for name, edit in {
        "its own size": {"size": 28, "crop_size": 28},
        "its own patches, and pixels over": {"size": 40, "crop_size": 31},
        "as many patches, but oblong": {"size": 40, "crop_size": size(28, 31)},
        "larger": {"size": 70, "crop_size": 64},
        "oblong": {"size": size(18, 45), "do_center_crop": False},
        "one patch": {"crop_size": 4},
        "defaults": dict.fromkeys(["size", "crop_size", "do_center_crop"], DROP),
    }.items():
        suite.edit(f"dinov2/{name}", "dinov2-gated", {PREPROCESSOR: edit})
    untyped = {"image_processor_type": DROP, "image_mean": DROP, "image_std": DROP}
    suite.edit("dinov2/no processor named", "dinov2", {PREPROCESSOR: untyped})


def add_resnets(suite: Suite) -> None:
    source = "models/resnet/testdata/tiny"
    suite.base("resnet", source, read_files(ROOT / source))
    suite.edit("resnet/bare", "resnet", {CONFIG: {"architectures": ["ResNetModel"]}})
    squeezed = {"image_processor_type": "ViTImageProcessor", "size": 50}
    suite.edit("resnet/vit", "resnet", {PREPROCESSOR: squeezed | {"crop_pct": DROP}})


def write_real(name: str) -> None:
    """Write a published model's answers, for files that decode alike everywhere and for JPEGs."""
    photos = ["camera.png", "coffee.webp", "cat.jpg", "rocket.jpg"]
    rows = answers(name, photos)
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    (ROOT / DATA / f"{Path(name).name}.json").write_text(f"[\n{lines}\n]\n")
    others = answers(name, photos, "torchvision")
    for key in sorted(rows[0].keys() & {"vector", "probabilities"}):
        gap = np.subtract([r[key] for r in rows], [r[key] for r in others])
        print(f"{name}: torchvision moves the {key} by {np.abs(gap).max():.1g}")


def main() -> None:
    """Write everything."""
    torch.manual_seed(1)
    suite = Suite("coffee.webp", lambda folder: answers(folder, ["coffee.webp"])[0])
    add_vits(suite)
    add_dinos(suite)
    add_resnets(suite)
    suite.write(f"{DATA}/folders.jsonl")
    write_real("google/vit-base-patch16-224")
    write_real("facebook/dinov2-small")


if __name__ == "__main__":
    main()
