"""Bring a grey picture of 16 or 32 bits, whole or floating, down to bytes."""

import numpy as np
from PIL import Image

DEEP = ("I", "F")  # how Pillow's modes for such pictures start. It would clip them at 255.
BITS = (8, 10, 12, 16, 20, 24, 28, 31, 32)
_SAMPLE_FORMAT, _PHOTOMETRIC = 339, 262  # TIFF's tags


def as_bytes(picture: Image.Image, tags: dict[int, object]) -> Image.Image:
    """The picture in 8 bits. A file seldom says which value is white, so its pixels must.

    White is the top of the fewest ``BITS`` that hold the brightest pixel, or 1 for floats up to 1.
    """
    values = np.asarray(picture)
    if picture.mode == "I" and tags and tags.get(_SAMPLE_FORMAT, (1,)) == (1,):
        values = values.view(np.uint32)  # Pillow takes these for signed
    low, high = float(values.min()), float(values.max())
    whites = [1] * (picture.mode == "F") + [2**bits - 1 for bits in BITS]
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
