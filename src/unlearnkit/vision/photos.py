"""Read pictures as people have them."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from unlearnkit._core.progress import progress

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}
PIXEL_LIMIT = 80_000_000  # in one picture
MEMORY_LIMIT = 8 * 2**30  # bytes of pixels in one split
MODEL_LIMIT = 2048  # a model's images have at most the pixels of a square of this side
FLOAT_LIMIT = 4 * 2**30  # bytes of the floats that are read for a model

Crop = Callable[[Image.Image], Image.Image]
"""A model's own way to scale and cut an RGB picture."""
DEEP = ("I", "F")  # how Pillow's modes for such pictures start. It would clip them at 255.
BITS = (8, 10, 12, 16, 20, 24, 28, 31, 32)
_SAMPLE_FORMAT, _PHOTOMETRIC = 339, 262  # TIFF's tags


def read_picture(
    file: Path | IO[bytes], size: tuple[int, int], name: str, crop: Crop | None = None
) -> NDArray[np.uint8]:
    """A picture as RGB bytes, 3 × height × width: upright, on white, scaled, cut to its centre."""
    height, width = size
    enough = 4 * max(size)  # more detail than this is lost in the scaling
    try:
        if isinstance(file, Path) and not file.is_file():  # a pipe would never end
            raise ValueError("it is a broken link, or no ordinary file")
        with Image.open(file, formats=FORMATS) as opened:
            if opened.width * opened.height > PIXEL_LIMIT:  # known from the header alone
                raise ValueError(f"it has over {PIXEL_LIMIT:,} pixels")
            opened.draft(None, (enough, enough))  # a JPEG can be decoded small
            tags = dict(getattr(opened, "tag_v2", {})) if opened.mode.startswith(DEEP) else {}
            opened.load()  # which also sets a TIFF upright
            picture = _shrunk(opened, enough)
            if picture.info:  # where a rotation can be noted
                picture = ImageOps.exif_transpose(picture)
            if picture.mode.startswith(DEEP):
                picture = as_bytes(picture, tags)
            if picture.has_transparency_data:
                white = Image.new("RGBA", picture.size, "white")
                picture = Image.alpha_composite(white, picture.convert("RGBA"))
            picture = picture.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"Cannot read the picture {name}: {error}. Replace or remove it."
        ) from None
    picture = crop(picture) if crop else picture
    if picture.size != (width, height):
        picture = ImageOps.fit(picture, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(picture).transpose(2, 0, 1)


def read_pictures(
    files: Sequence[tuple[Path | IO[bytes], str]],
    size: tuple[int, int],
    skipped: list[str] | None = None,
    crop: Crop | None = None,
) -> Tensor:
    """Many pictures, each with a name for errors. Too many are refused before any is decoded.

    Given a list ``skipped``, a picture that cannot be read is left out, and its error goes there.
    """
    height, width = size
    if len(files) * 3 * height * width > MEMORY_LIMIT:
        raise ValueError(
            f"{len(files):,} pictures of {height} × {width} take over "
            f"{MEMORY_LIMIT / 2**30:g} GiB. Choose a smaller size, or fewer pictures."
        )
    pixels, count = np.empty((len(files), 3, height, width), np.uint8), 0
    for file, name in progress(files, "Reading pictures"):
        try:
            pixels[count] = read_picture(file, size, name, crop)
            count += 1
        except ValueError as error:
            if skipped is None:
                raise
            skipped.append(str(error))
    return torch.from_numpy(pixels[:count])


def _shrunk(picture: Image.Image, enough: int) -> Image.Image:
    """A smaller picture, of which the later steps can make their copies cheaply."""
    factor = min(picture.size) // enough
    if factor < 2:
        return picture
    if picture.mode in ("L", "RGB", "CMYK") and "transparency" not in picture.info:
        return picture.resize([side // factor for side in picture.size], reducing_gap=2)
    # To average the other modes, Pillow would first copy them whole. So pick 4 × 4 times as many
    # pixels as are needed, and leave the averaging to the last step.
    step = max(1, factor // 4)
    return picture.resize([side // step for side in picture.size], Image.Resampling.NEAREST)


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder and its subfolders. Other files are left out, with a warning."""
    folder = folder.expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Give a folder of pictures.")
    pictures, others = pictures_and_others(folder)
    if not pictures:
        raise ValueError(f"{folder} holds no picture. Add some: {', '.join(sorted(SUFFIXES))}.")
    if others:
        warnings.warn(
            f"Left out {len(others):,} files that are not pictures, such as {others[0]}.",
            stacklevel=2,
        )
    return pictures


def pictures_and_others(folder: Path) -> tuple[list[Path], list[Path]]:
    """The visible files in a folder and its subfolders, told apart by their suffixes."""
    files = [path for path in visible(folder, "**/*") if not path.is_dir()]
    pictures = [file for file in files if file.suffix.lower() in SUFFIXES]
    return pictures, [file for file in files if file.suffix.lower() not in SUFFIXES]


def check_size(shape: Sequence[int], count: int = 1) -> None:
    """Raise ``ValueError`` if a model's images, or so many of them, would not fit in memory."""
    channels, height, width = shape
    if min(shape) < 1 or channels * height * width > 3 * MODEL_LIMIT**2:
        raise ValueError(
            f"The model states images of {channels} × {height} × {width}, and the limit is "
            f"3 × {MODEL_LIMIT} × {MODEL_LIMIT} values. Correct the size that its file states."
        )
    if count > (most := FLOAT_LIMIT // (4 * 3 * height * width)):
        raise ValueError(
            f"{count:,} pictures of {height} × {width} take over {FLOAT_LIMIT / 2**30:g} GiB. "
            f"Give at most {most:,}."
        )


def write_pictures(images: Tensor, folder: Path) -> None:
    """Write images in [0, 1] as numbered PNG files, which :func:`read_class` gives back."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        pixels = (255 * image).round().byte().permute(1, 2, 0).squeeze(2).cpu().numpy()
        Image.fromarray(pixels).save(folder / f"{number:06}.png")


def visible(folder: Path, pattern: str) -> list[Path]:
    """What matches, in order, without the files that operating systems hide in folders."""

    def hidden(part: str) -> bool:
        return part.startswith(".") or part.lower() in ("__macosx", "thumbs.db", "desktop.ini")

    found = folder.glob(pattern)
    return sorted(path for path in found if not any(map(hidden, path.relative_to(folder).parts)))


def as_bytes(picture: Image.Image, tags: dict[int, object]) -> Image.Image:
    """The picture in 8 bits. A file seldom says which value is white, so its pixels must.

    White is the top of the fewest ``BITS`` that hold the brightest pixel, or 1 for floats up to 1.
    """
    values = np.asarray(picture)
    if picture.mode == "I" and tags and tags.get(_SAMPLE_FORMAT, (1,)) == (1,):
        values = values.view(np.uint32)  # Pillow takes these for signed
    low, high = float(values.min()), float(values.max())
    whites = [2**bits - 1 for bits in BITS]
    if picture.mode == "F":
        whites.insert(0, 1)
    slack = 1e-3  # filters overshoot by a little
    white = next((each for each in whites if high <= each * (1 + slack)), None)
    unclear = picture.mode == "F" and white == 255 and high < 16  # bright, or all but black?
    if white is None or unclear or not low >= -slack:
        raise ValueError(
            f"its values run from {low:g} to {high:g}, which does not tell black from white. "
            "Scale it to the range 0 to 1"
        )
    grey = (values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(255 - grey if tags.get(_PHOTOMETRIC) == 0 else grey)
