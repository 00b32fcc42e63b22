"""Read an image classifier of ``transformers``, and write it back."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import require_extra
from unlearnkit.edge.formats.base import ModelFile
from unlearnkit.edge.formats.preprocessing import (
    CONFIG,
    PROCESSORS,
    Known,
    Processor,
    config_facts,
    dressed,
    has_processor,
    with_size,
)
from unlearnkit.methods.classifier import layers_of, predict
from unlearnkit.methods.copying import copy_of, seeded
from unlearnkit.vision.networks.storage import require_card

NAMES = (CONFIG, "model.safetensors")
FORGOTTEN = "unlearnkit_forgotten"  # the key in config.json


def open_hugging_face(source: str, given: Known) -> ModelFile:
    """A folder, or a name on the Hub. No code that comes with the model is run."""
    require_extra("vit", "transformers")
    from transformers.utils import cached_file

    try:
        folder = Path(cached_file(source, CONFIG) or "").parent
        network, loaded = _load(source)
        stated = config_facts(folder / CONFIG)
        found = [
            cached_file(source, name, _raise_exceptions_for_missing_entries=False)
            for name in PROCESSORS
        ]
    except Exception as error:  # its errors share no narrower class
        raise ValueError(
            f"Cannot open {source} as a Hugging Face image classifier: "
            f"{str(error).strip().partition(chr(10))[0][:300]} Check the name, or the files."
        ) from None
    if missing := sorted(loaded["missing_keys"]):
        raise ValueError(f"{source} has no weights for {missing[0]}. Give a trained classifier.")

    config, dtype = network.config, network.dtype
    channels = getattr(config, "num_channels", 3)
    facts: Known = {"forgotten": getattr(config, FORGOTTEN, [])}
    if isinstance(side := getattr(config, "image_size", None), int):
        facts["image_shape"] = (channels, side, side)
    facts |= stated
    facts["classes"] = [str(config.id2label[each]) for each in range(config.num_labels)]
    processors = [Path(file) for file in found if file]
    if any(map(has_processor, processors)):
        facts |= Processor(source, channels).facts()
    model = dressed(network.float(), with_size(facts | given, channels, source), source)
    if layers_of(network, nn.BatchNorm2d):
        model.normalise.register_forward_hook(_channels_last)
    kept = [file.read_bytes() for file in processors]
    names = NAMES + tuple(file.name for file in processors)

    def pack(edited: nn.Module) -> list[bytes]:
        new: Any = getattr(edited, "network", edited)
        if new.state_dict().keys() != network.state_dict().keys():
            raise ValueError(
                "The edit added weights, which transformers cannot load. Try --method mask."
            )
        new = new if new.dtype == dtype else copy_of(new).to(dtype)
        setattr(new.config, FORGOTTEN, list(require_card(edited).forgotten))
        with tempfile.TemporaryDirectory() as draft:
            new.save_pretrained(draft)
            return [Path(draft, name).read_bytes() for name in NAMES] + kept

    def run(contents: list[bytes], images: Tensor) -> Tensor:
        with tempfile.TemporaryDirectory() as draft:
            for name, content in zip(names, contents, strict=True):
                Path(draft, name).write_bytes(content)
            written, _ = _load(draft)
            return predict(written, model.prepare(images)).float()

    sources = tuple(filter(Path.is_file, folder.iterdir()))
    return ModelFile(model, sources, pack, names, run=run)


def _load(source: str) -> Any:
    """The network, and which of its weights were missing."""
    from transformers import AutoModelForImageClassification

    with seeded(0):
        return AutoModelForImageClassification.from_pretrained(
            source, trust_remote_code=False, weights_only=True, output_loading_info=True
        )


def _channels_last(_: nn.Module, __: object, images: Tensor) -> Tensor:
    """The layout in which a CPU convolves faster."""
    return images.contiguous(memory_format=torch.channels_last)
