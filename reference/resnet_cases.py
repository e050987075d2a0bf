"""Write the fixtures of models/resnet and models/internal/picture, with transformers' answers.

The photographs are small copies of samples that scikit-image ships. Their credits are
in models/resnet/testdata/photos/README.md. The other pictures are drawn here.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import torch
import transformers
from PIL import Image, ImageOps

ROOT = Path(__file__).parent.parent
MODELS = ROOT / "models" / "resnet" / "testdata"
PICTURES = ROOT / "models" / "internal" / "picture" / "testdata"
ORIENTATION = 0x0112
# Much of transformers has no annotations.
hf: Any = transformers


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    """Write a JSON list with one element a line."""
    path.write_text("[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n")


def as_shown(path: Path) -> Image.Image:
    """Read a file as a viewer shows it: upright, and over white."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        # Pillow's own conversion clips where it should scale.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def exif(orientation: int) -> Image.Exif:
    """Return metadata that asks for a turn."""
    data = Image.Exif()
    data[ORIENTATION] = orientation
    return data


def noise(width: int, height: int) -> Image.Image:
    """Return pixels from a formula that the Go tests repeat."""
    i = np.arange(width * height * 3, dtype=np.uint32)
    samples = (i * i * np.uint32(2654435761) >> 24).astype(np.uint8)
    return Image.fromarray(samples.reshape(height, width, 3))


def write_formats() -> None:
    """Save six flat patches in each way, with the colours at their centres."""
    colours = [[[255, 0, 0], [0, 160, 0], [20, 40, 250]]]
    colours += [[[0, 0, 0], [255, 255, 255], [230, 200, 40]]]
    flat = Image.fromarray(np.array(colours, np.uint8).repeat(16, 0).repeat(16, 1))
    clear = flat.copy()
    alpha = np.array([[255, 128, 0], [0, 255, 60]], np.uint8)
    clear.putalpha(Image.fromarray(alpha.repeat(16, 0).repeat(16, 1)))
    deep = Image.fromarray(np.asarray(flat.convert("L")).astype(np.uint16) * 257)
    files: dict[str, tuple[Image.Image, dict[str, Any]]] = {
        "progressive.jpg": (flat, {"progressive": True}),
        "grey.jpg": (flat.convert("L"), {}),
        "cmyk.jpg": (flat.convert("CMYK"), {}),
        "grey16.png": (deep, {}),
        "clear.png": (clear, {}),
        "clear-grey.png": (clear.convert("LA"), {}),
        "clear-palette.png": (clear.quantize(6), {}),
        "turned.png": (flat, {"exif": exif(6)}),
        "lossy.webp": (flat, {}),
        "clear-lossy.webp": (clear, {}),
        "clear-lossless.webp": (clear, {"lossless": True}),
        "turned.webp": (flat, {"exif": exif(8)}),
    }
    for i in range(1, 9):
        files[f"turned{i}.jpg"] = (flat, {"exif": exif(i)})
    rows = []
    for name, (image, options) in files.items():
        image.save(PICTURES / name, quality=95, **options)
        centres = np.asarray(as_shown(PICTURES / name))[8::16, 8::16]
        rows.append({"file": name, "centres": centres.tolist()})
    write_lines(PICTURES / "formats.json", rows)
    flat.save(PICTURES / "animated.webp", save_all=True, append_images=[flat.rotate(9)])


def write_resizes() -> None:
    """Write checksums of Pillow's resizing."""
    rows = []
    for source, size, crop in [
        ((640, 480), (341, 256), (58, 16, 282, 240)),
        ((37, 50), (256, 345), (16, 60, 240, 284)),
        ((1001, 30), (20, 90), (0, 0, 20, 90)),
        ((64, 64), (64, 64), (3, 4, 60, 61)),
        ((1, 1), (8, 8), (0, 0, 8, 8)),
        ((9, 300), (32, 32), (0, 0, 32, 32)),
        ((2, 150), (32, 2400), (2, 1186, 30, 1214)),
        # These lie on both sides of where Pillow starts to resize the height first.
        ((720, 1280), (224, 224), (0, 0, 224, 224)),
        ((50, 61), (40, 40), (3, 4, 37, 30)),
        ((50, 60), (40, 40), (3, 4, 37, 30)),
    ]:
        for kind in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
            crc = zlib.crc32(noise(*source).resize(size, kind).crop(crop).tobytes())
            case = {"source": source, "size": size, "crop": crop}
            rows.append(case | {"filter": kind.name, "checksum": crc})
    write_lines(PICTURES / "resizes.json", rows)


def write_photos() -> list[Path]:
    """Save the photographs, each in another format."""
    folder = MODELS / "photos"
    folder.mkdir(parents=True, exist_ok=True)

    def small(sample: Any, side: int) -> Image.Image:
        return ImageOps.contain(Image.fromarray(sample()), (side, side))

    small(skimage.data.chelsea, 400).save(folder / "cat.jpg")
    small(skimage.data.coffee, 420).save(folder / "coffee.webp")
    small(skimage.data.camera, 160).save(folder / "camera.png", optimize=True)
    rocket = small(skimage.data.rocket, 480).transpose(Image.Transpose.ROTATE_90)
    rocket.save(folder / "rocket.jpg", exif=exif(6))
    return [folder / n for n in ("camera.png", "cat.jpg", "coffee.webp", "rocket.jpg")]


@torch.inference_mode()
def answers(source: str, photos: list[Path], mode: str = "RGB") -> list[dict[str, Any]]:
    """Return a model's five best classes for each photograph."""
    model = hf.ResNetForImageClassification.from_pretrained(
        source, torch_dtype=torch.float32
    )
    processor = hf.AutoImageProcessor.from_pretrained(source, use_fast=False)
    rows = []
    for path in photos:
        pixels = np.atleast_3d(np.asarray(as_shown(path).convert(mode)))
        logits = model(**processor(pixels, return_tensors="pt")).logits[0]
        several = model.config.problem_type == "multi_label_classification"
        best = (logits.sigmoid() if several else logits.softmax(0)).topk(5)
        scores = [
            {"class": i, "label": model.config.id2label[i], "probability": round(p, 7)}
            for i, p in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]
        rows.append({"file": path.name, "scores": scores})
    return rows


def write_tiny(name: str, processor: Any, dtype: torch.dtype, **config: Any) -> str:
    """Save a model with random weights and batch statistics."""
    torch.manual_seed(1)
    labels = dict(enumerate(["kelp", "crab", "gull", "buoy", "dune", "tern", "reef"]))
    model = hf.ResNetForImageClassification(
        hf.ResNetConfig(embedding_size=4, id2label=labels, **config)
    )
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for t in (layer.weight, layer.running_var):
                torch.nn.init.uniform_(t, 0.5, 1.5)  # type: ignore[arg-type]
            for t in (layer.bias, layer.running_mean):
                torch.nn.init.uniform_(t, -0.3, 0.3)  # type: ignore[arg-type]
    model.to(dtype).save_pretrained(MODELS / name)
    processor.save_pretrained(MODELS / name)
    return str(MODELS / name)


def main() -> None:
    """Write everything."""
    PICTURES.mkdir(exist_ok=True)
    write_formats()
    write_resizes()
    photos = write_photos()
    write_lines(MODELS / "resnet-50.json", answers("microsoft/resnet-50", photos))

    cropping = hf.ConvNextImageProcessor(
        size=100, resample=3, image_std=[0.2, 0.3, 0.4]
    )
    tiny = write_tiny(
        "tiny", cropping, torch.float32, hidden_sizes=[8, 12, 16], depths=[2, 1, 1]
    )
    write_lines(MODELS / "tiny.json", answers(tiny, photos))
    basic = write_tiny(
        "basic-f16",
        hf.ConvNextImageProcessor(size=384),
        torch.float16,
        layer_type="basic",
        hidden_sizes=[4, 6],
        depths=[1, 2],
        hidden_act="gelu",
        problem_type="multi_label_classification",
    )
    write_lines(MODELS / "basic-f16.json", answers(basic, photos))
    grey = write_tiny(
        "grey",
        hf.ConvNextImageProcessor(size=57, crop_pct=0.9, image_mean=0.4, image_std=0.2),
        torch.float32,
        num_channels=1,
        hidden_sizes=[8],
        depths=[1],
        downsample_in_first_stage=True,
        downsample_in_bottleneck=True,
    )
    write_lines(MODELS / "grey.json", answers(grey, photos, "L"))


if __name__ == "__main__":
    main()
