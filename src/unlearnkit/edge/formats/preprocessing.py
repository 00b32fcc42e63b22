"""How a foreign model wants its pictures, from its own files and from what the user says."""

import json
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import nn

from unlearnkit._core.checks import require_extra
from unlearnkit.edge.formats.export import MULTI_LABEL
from unlearnkit.vision.networks.storage import require_card, with_card
from unlearnkit.vision.networks.wrapping import Wrapped, wrap
from unlearnkit.vision.photos import check_size

CONFIG = "config.json"
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
Known = dict[str, Any]
"""What is known of a model: any of ``classes``, ``forgotten``, ``multi_label``, ``image_shape``,
``size``, ``crop``, ``mean``, ``std`` and ``bgr``."""


class Processor:
    """An image processor of ``transformers``, parted into its cutting and its normalisation.

    They have many ways to state the second, so it is read off a black picture and a white one.
    A red one shows whether they put blue first.
    """

    def __init__(self, source: str | Path, channels: int) -> None:
        require_extra("vit", "transformers")
        from transformers import AutoImageProcessor

        self.processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
        self.mode = "L" if channels == 1 else "RGB"
        for name in ("size", "crop_size", "pad_size"):
            for side in filter(None, dict(getattr(self.processor, name, None) or {}).values()):
                check_size((channels, side, side))
        probes = [
            self._run(Image.new("RGB", (256, 256), each)) for each in ("#000", "#fff", "#f00")
        ]
        self.shape = _, height, width = probes[0].shape
        black, white, red = (probe[:, height // 2, width // 2] for probe in probes)
        self.std = 1 / (white - black)
        self.mean = -black * self.std
        red = red * self.std + self.mean
        self.bgr = bool(red[-1] > red[0])

    def __call__(self, picture: Image.Image) -> Image.Image:
        values = self._run(picture).transpose(1, 2, 0) * self.std + self.mean
        values = values[..., ::-1] if self.bgr else values
        pixels = (255 * values).round().clip(0, 255).astype(np.uint8)
        return Image.fromarray(pixels[..., 0] if self.mode == "L" else pixels).convert("RGB")

    def _run(self, picture: Image.Image) -> NDArray[np.float32]:
        return np.asarray(self.processor(picture.convert(self.mode))["pixel_values"][0])

    def facts(self) -> Known:
        """What :func:`dressed` needs."""
        return {
            "image_shape": self.shape,
            "crop": self,
            "mean": self.mean,
            "std": self.std,
            "bgr": self.bgr,
        }


def has_processor(file: Path) -> bool:
    """Whether one of the ``PROCESSORS`` states an image processor. The second need not."""
    return file.name == PROCESSORS[0] or b'"image_processor"' in file.read_bytes()


def config_facts(file: Path) -> Known:
    """What a ``config.json`` of ``transformers`` or ``timm`` says of its classes and pictures."""
    config = json.loads(file.read_bytes())
    facts: Known = {"multi_label": config.get("problem_type") == MULTI_LABEL}
    if names := config.get("label_names") or config.get("id2label"):
        facts["classes"] = in_order(names)
    timm = config.get("pretrained_cfg") or {}
    if "input_size" in timm:
        _, height, width = timm["input_size"]
        border = max(0, 1 - (timm.get("crop_pct") or 1)) / 2
        facts["image_shape"] = timm["input_size"]
        facts["crop"] = partial(ImageOps.fit, size=(width, height), bleed=border)
    return facts | {key: timm[key] for key in ("mean", "std") if key in timm}


def in_order(names: list[Any] | dict[Any, Any]) -> list[str]:
    """Class names, from a list of them or from a name for each index."""
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    return [str(name) for name in names]


def dressed(network: nn.Module, facts: Known, name: object) -> Wrapped:
    """The network with its ``classes`` and ``image_shape``, and whatever else is known of it."""
    normalisation = {key: facts[key] for key in ("mean", "std") if key in facts}
    if not normalisation:
        warnings.warn(
            f"{name} does not say how its pictures are normalised, so it gets values from 0 to 1. "
            "If it wants others, give --mean and --std.",
            stacklevel=2,
        )
    model = wrap(network, facts["classes"], facts["image_shape"], **normalisation).eval()
    model.crop = facts.get("crop")
    model.bgr = facts.get("bgr", False)
    model.multi_label = facts.get("multi_label", False)
    with_card(model, replace(require_card(model), forgotten=tuple(facts.get("forgotten", ()))))
    return model


def with_size(facts: Known, channels: int, name: object) -> Known:
    """The facts with an ``image_shape`` that is within the limit. A given ``size`` decides it."""
    if size := facts.get("size"):
        facts = facts | {"image_shape": (channels, size[0], size[-1]), "crop": None}
    if "image_shape" not in facts:
        raise ValueError(f"{name} does not say how large its pictures are. Give --size, as 224.")
    check_size(facts["image_shape"])
    return facts
