"""Write image files in the ways that programs save them, with what Pillow shows.

    python reference/picture_cases.py

It needs cjpeg, from libjpeg-turbo, and ImageMagick's convert, for what Pillow reads but
does not write. The pictures are drawn here. models/internal/picture reads the result.
"""

import io
import json
import struct
import subprocess
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

ROOT = Path(__file__).resolve().parent.parent
ORIENTATION = 0x0112
COLOURS = [
    [[255, 0, 0], [0, 160, 0], [20, 40, 250]],
    [[0, 0, 0], [255, 255, 255], [230, 200, 40]],
]


def patches(values: Any) -> Image.Image:
    """Return flat patches of 16 by 16."""
    return Image.fromarray(np.array(values, np.uint8).repeat(16, 0).repeat(16, 1))


FLAT = patches(COLOURS)
CLEAR = FLAT.copy()
CLEAR.putalpha(patches([[255, 128, 0], [0, 255, 60]]))
BILEVEL = FLAT.convert("1", dither=Image.Dither.NONE)


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def run(command: str, data: bytes) -> bytes:
    return subprocess.run(
        command.split(), input=data, stdout=subprocess.PIPE, check=True
    ).stdout


def cjpeg(options: str) -> bytes:
    return run(f"cjpeg -quality 95 {options}", saved(FLAT, "PPM"))


def magick(options: str, image: Image.Image = FLAT) -> bytes:
    return run(f"convert png:- -strip {options}:-", saved(image, "PNG"))


def exif(orientation: int) -> bytes:
    """Return a block that starts with the prefix of JPEG's segment."""
    data = Image.Exif()
    data[ORIENTATION] = orientation
    return data.tobytes()


def xmp(description: str) -> bytes:
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" '
        f'{description}</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def png_with(keyword: str, text: str, *, unicode: bool, packed: bool) -> bytes:
    info = PngImagePlugin.PngInfo()
    if unicode:
        info.add_itxt(keyword, text, zip=packed)
    else:
        info.add_text(keyword, text, zip=packed)
    return saved(FLAT, "PNG", pnginfo=info)


def webp_with_prefix() -> bytes:
    """Pillow removes one prefix as it writes."""
    data = saved(FLAT, "WEBP", lossless=True, exif=b"Exif\0\0" + exif(6))
    assert b"Exif\0\0" in data
    return data


def without_tables(jpeg: bytes) -> bytes:
    while (at := jpeg.find(b"\xff\xc4")) >= 0:
        jpeg = jpeg[:at] + jpeg[at + 2 + int.from_bytes(jpeg[at + 2 : at + 4]) :]
    return jpeg


def padded_bmp() -> bytes:
    """Return 32-bit pixels whose last byte is unused, under a header that has alpha."""
    pixels = FLAT.tobytes("raw", "BGRX", 0, -1)
    header = struct.pack("<IiiHH", 124, *FLAT.size, 1, 32).ljust(124, b"\0")
    return b"BM" + struct.pack("<I4xI", 138 + len(pixels), 138) + header + pixels


def readable() -> dict[str, bytes]:
    attribute = xmp('tiff:Orientation="6">')
    element = xmp("><tiff:Orientation>8</tiff:Orientation>")
    digits = exif(6).hex("\n", -18)
    profile = f"\nexif\n{len(exif(6)):8}\n{digits}\n"
    raw, packet = "Raw profile type exif", "XML:com.adobe.xmp"
    long_tag = b"II*\0" + struct.pack("<IHHHIII", 8, 1, ORIENTATION, 4, 1, 6, 0)
    jpeg = saved(FLAT, "JPEG", quality=95)
    padded = Image.merge("RGBX", CLEAR.split())
    files = {
        "prefix.webp": webp_with_prefix(),
        "xmp.webp": saved(FLAT, "WEBP", lossless=True, xmp=element),
        "xmp.jpg": saved(FLAT, "JPEG", quality=95, xmp=attribute),
        "exif-over-xmp.jpg": saved(FLAT, "JPEG", quality=95, xmp=element, exif=exif(1)),
        "long-tag.jpg": saved(FLAT, "JPEG", quality=95, exif=b"Exif\0\0" + long_tag),
        "profile.png": png_with(raw, profile, unicode=False, packed=False),
        "packed-profile.png": png_with(raw, profile, unicode=False, packed=True),
        "xmp.png": png_with(packet, element.decode(), unicode=True, packed=False),
        "packed-xmp.png": png_with(packet, element.decode(), unicode=True, packed=True),
        "turned.tif": saved(FLAT, "TIFF", exif=exif(6)),
        "xmp.tif": saved(FLAT, "TIFF", tiffinfo={700: attribute}),
        "no-tables.jpg": without_tables(jpeg),
        "no-end.jpg": jpeg[:-2],
        "progressive-no-end.jpg": cjpeg("-progressive")[:-2],
        "restarts.jpg": cjpeg("-restart 1"),
        "progressive-restarts.jpg": cjpeg("-progressive -restart 1 -sample 1x1"),
        "mixed.jpg": cjpeg("-sample 2x2,1x1,2x1"),
        "mixed-rgb.jpg": cjpeg("-rgb -sample 2x2,2x2,1x1"),
        "plain.gif": saved(FLAT, "GIF"),
        "clear.gif": saved(CLEAR, "GIF"),
        "animated.gif": saved(FLAT, "GIF", save_all=True, append_images=[BILEVEL]),
        "padded.bmp": padded_bmp(),
        "clear.bmp": magick("bmp", CLEAR),
        "runs.bmp": magick("-type palette -compress RLE bmp3", FLAT.quantize(256)),
        "565.bmp": magick("-type truecolor -define bmp:subtype=RGB565 bmp"),
        "os2.bmp": magick("-type truecolor bmp2"),
        "pages.tif": saved(FLAT, "TIFF", save_all=True, append_images=[BILEVEL]),
        "clear.tif": saved(CLEAR, "TIFF"),
        "padded.tif": saved(padded, "TIFF"),
        "ycbcr.tif": saved(FLAT.convert("YCbCr"), "TIFF", compression="jpeg"),
        "tiles.tif": magick("-type truecolor -define tiff:tile-geometry=32x32 tif"),
        "white-is-zero.tif": magick("-compress group4 tif", BILEVEL),
    }
    for mode in "1", "L", "P", "RGB":
        files[f"{mode}.bmp"] = saved(FLAT.convert(mode), "BMP")
    for mode in "L", "P", "RGB", "CMYK":
        files[f"{mode}.tif"] = saved(FLAT.convert(mode), "TIFF", compression="tiff_lzw")
    for method in "packbits", "tiff_adobe_deflate", "jpeg":
        files[f"{method}.tif"] = saved(FLAT, "TIFF", compression=method)
    for method in "raw", "tiff_ccitt", "group3", "group4":
        files[f"bilevel-{method}.tif"] = saved(BILEVEL, "TIFF", compression=method)
    return files


def refused() -> dict[str, tuple[str, bytes]]:
    """Return sound files that no decoder at hand reads, by what the error must name."""
    colour = "-type truecolor -depth 8"
    return {
        "arithmetic.jpg": ("arithmetic coding", cjpeg("-arithmetic")),
        "restarts-420.jpg": ("restart markers", cjpeg("-progressive -restart 1")),
        "3x1.jpg": ("[3x1 1x1 1x1]", cjpeg("-sample 3x1")),
        "1x4.jpg": ("[1x4 1x1 1x1]", cjpeg("-sample 1x4")),
        "coarse-luma.jpg": ("[1x1 2x2 2x2]", cjpeg("-sample 1x1,2x2,2x2")),
        "narrow-green.jpg": ("[2x2 1x1 1x2]", cjpeg("-rgb -sample 2x2,1x1,1x2")),
        "planes.tif": ("separate planes", magick(f"{colour} -interlace plane tif")),
        "reversed.tif": (
            "reverse",
            magick(f"{colour} -define tiff:fill-order=lsb tif"),
        ),
        "grey-clear.tif": ("extra channels", saved(CLEAR.convert("LA"), "TIFF")),
        "float.tif": ("sample format", saved(FLAT.convert("F"), "TIFF")),
        "big.tif": ("BigTIFF", saved(FLAT, "TIFF", big_tiff=True)),
        "a.avif": ("AVIF", saved(FLAT, "AVIF")),
        "a.jp2": ("JPEG 2000", saved(FLAT, "JPEG2000")),
    }


def centres(name: str, data: bytes) -> Any:
    """Return the colour of each patch as a viewer shows it: upright, and over white."""
    # Pillow waits for more data, where libjpeg's own programs supply the last marker.
    whole = data + b"\xff\xd9" if name.endswith("no-end.jpg") else data
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(whole))).convert("RGBA")
    shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(shown)[8::16, 8::16, :3].tolist()


def main() -> None:
    """Write one archive, with the files and a list of what each must give."""
    files = readable()
    cases = [{"file": n, "centres": centres(n, data)} for n, data in files.items()]
    for name, (cause, data) in refused().items():
        files[name] = data
        cases.append({"file": name, "refusal": cause})
    files["cases.json"] = json.dumps(cases).encode()
    path = ROOT / "models" / "internal" / "picture" / "testdata" / "saved.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
