"""Open a classifier of any kind that a request can be served on."""

import re
from collections.abc import Sequence
from pathlib import Path

from unlearnkit._core.checks import require_extra
from unlearnkit._core.text import decode
from unlearnkit.edge.formats.base import ModelFile
from unlearnkit.edge.formats.hugging_face import open_hugging_face
from unlearnkit.vision.networks import storage
from unlearnkit.vision.networks.convolutional import PerChannel
from unlearnkit.vision.networks.storage import load_model, pack_model, require_card
from unlearnkit.vision.photos import check_size


def open_model(
    source: str | Path,
    *,
    classes: Sequence[str] | Path | None = None,
    size: int | Sequence[int] | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
) -> ModelFile:
    """Read a classifier, with its class names and its preprocessing.

    The keywords say what an ONNX or a Hugging Face model leaves out, or overrule it.

    Args:
        source: A file of ``vision.save_model``, a shipped model's name, an ``.onnx`` file, or the
            folder or the Hub's name of a ``transformers`` image classifier.
        classes: The name of each output, or a text file with one on each line.
        size: The pictures' side, or their height and width.
        mean: What is subtracted from pixels in [0, 1]: one number, or one for each channel.
        std: What they are then divided by.
    """
    if isinstance(classes, Path):
        text = decode(classes, classes.expanduser().read_bytes()).read()
        classes = [line.strip() for line in text.splitlines() if line.strip()]
    sides = [size] if isinstance(size, int) else size
    if sides is not None and len(sides) not in (1, 2):
        raise ValueError(f"size must be a side, or a height and a width; got {size}.")
    facts = {"classes": classes, "size": sides, "mean": mean, "std": std}
    given = {key: value for key, value in facts.items() if value is not None}
    name, path = str(source), Path(source).expanduser()
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.parent.exists()
    if name in storage.SHIPPED:
        path = storage.WEIGHTS / storage.file_name(None, name)
    elif path.is_dir() or (on_hub and path.suffix not in (".onnx", ".safetensors")):
        return open_hugging_face(str(path) if path.is_dir() else name, given)
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no file {name}. Give a saved model, an ONNX file, a Hugging Face folder or "
            f"name, or {storage.NAME}."
        )
    if path.suffix.lower() == ".onnx":
        require_extra("onnx", "onnx", "onnxruntime")
        from unlearnkit.edge.formats.onnx_file import open_onnx

        return open_onnx(path, given)
    if given:
        raise ValueError(f"{name} states its own {min(given)}. Leave that option out.")
    model = load_model(path)
    check_size(require_card(model).image_shape)
    return ModelFile(model, (path,), lambda edited: [pack_model(edited)], suffix=".safetensors")
