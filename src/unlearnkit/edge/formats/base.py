"""What the kinds of model file have in common."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from unlearnkit._core.files import check_outputs, writing_together
from unlearnkit.methods.classifier import predict
from unlearnkit.vision.networks.storage import load_model

WEIGHTS = {".safetensors", ".bin", ".onnx", ".pt", ".pth", ".h5", ".msgpack", ".ckpt"}


def check_name(out: Path, suffix: str) -> None:
    """Refuse a name that promises another kind of model. A folder's ``suffix`` is empty."""
    promised = out.suffix.lower()
    if promised in WEIGHTS and promised != suffix:
        kind = f"a {suffix} file" if suffix else "a folder"
        advice = " Then `unlearnkit export` makes ONNX of it." if promised == ".onnx" else ""
        raise ValueError(
            f"{out} would be {kind}, whatever its name says. "
            f"Call it {out.with_suffix(suffix)}.{advice}"
        )


def run_saved(contents: list[bytes], images: Tensor) -> Tensor:
    """The logits of a model in the library's own format."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.safetensors")
        file.write_bytes(contents[0])
        return predict(load_model(file), images)


@dataclass(frozen=True)
class ModelFile:
    """A classifier that was read from files, and the way to write an edited one as that kind."""

    model: nn.Module
    """It takes images in [0, 1], and has a card."""
    sources: tuple[Path, ...]
    pack: Callable[[nn.Module], list[bytes]]
    """From an edited model to the content of each of :meth:`targets`."""
    names: tuple[str, ...] = ()
    """Those of the files, if the kind is a folder."""
    suffix: str = ""
    """That of the file, if the kind is one file."""
    run: Callable[[list[bytes], Tensor], Tensor] = run_saved
    """From those contents and images in [0, 1] to the files' logits, by their own runtime."""

    def targets(self, out: Path) -> list[Path]:
        """The files that a model saved as ``out`` takes."""
        check_name(out, self.suffix)
        out = out.expanduser()
        files = [out / name for name in self.names] or [out]
        for other in sorted(out.rglob("*")) if self.names else ():
            if other not in files and WEIGHTS.intersection(other.suffixes):
                raise ValueError(
                    f"{other} would stay beside the new model, and may still know the class. "
                    "Choose a new folder."
                )
        return files

    def save(self, model: nn.Module, out: str | Path) -> None:
        """Write an edited copy of :attr:`model`, whole or not at all, and never over its source."""
        files = self.targets(Path(out))
        check_outputs(files, self.sources)
        with writing_together() as write:
            for file, content in zip(files, self.pack(model), strict=True):
                write(file, content)
