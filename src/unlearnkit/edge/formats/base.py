"""What the kinds of model file have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from unlearnkit._core.files import check_outputs, writing_together

WEIGHTS = {".safetensors", ".bin", ".onnx", ".pt", ".pth", ".h5", ".msgpack", ".ckpt"}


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

    def targets(self, out: Path) -> list[Path]:
        """The files that a model saved as ``out`` takes."""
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
