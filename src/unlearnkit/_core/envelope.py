"""Tensors and notes in one safetensors file, with a checksum of both. Opening it runs no code.

The tensors are torch's or NumPy's. With NumPy's alone, torch is never imported.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open

from unlearnkit._core.checksums import checksum
from unlearnkit._core.files import write_atomically

VERSION = 2
Tensors = dict[str, Any]
Notes = dict[str, str]
Built = TypeVar("Built")


def write(path: str | Path, kind: str, tensors: Mapping[str, Any], notes: Notes) -> None:
    """Write a file of this ``kind``, atomically."""
    write_atomically(Path(path), pack(kind, tensors, notes))


def pack(kind: str, tensors: Mapping[str, Any], notes: Notes) -> bytes:
    """The bytes of such a file. The same content gives the same bytes."""
    save: Callable[[Tensors, Notes], bytes]
    if all(isinstance(value, np.ndarray) for value in tensors.values()):
        from safetensors.numpy import save

        plain = {name: np.ascontiguousarray(value) for name, value in tensors.items()}
    else:
        from safetensors.torch import save

        plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    notes = notes | {"format": kind, "format_version": str(VERSION)}
    content = save(plain, notes | {"sha256": _checksum(plain, notes)})
    end = 8 + int.from_bytes(content[:8], "little")  # safetensors lists the notes in any order
    header = json.dumps(json.loads(content[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    return b"".join([len(header).to_bytes(8, "little"), header, memoryview(content)[end:]])


def read(
    path: str | Path, kind: str, build: Callable[[Tensors, Notes], Built], *, numpy: bool = False
) -> Built:
    """What ``build`` makes of a file. Any fault in it is a ``ValueError`` with its remedy."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Give the path of a saved model.")
    try:
        with safe_open(path, "np" if numpy else "pt") as file:
            notes, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
            if not numpy:  # torch's are views of the file
                tensors = {name: value.clone() for name, value in tensors.items()}
    except SafetensorError as error:
        raise ValueError(
            f"{path} is damaged, cut short, or not a safetensors file ({error}). Copy it again. "
            "Pickles, such as .pt files, are never opened, since they can run code."
        ) from None
    if (kind, notes.get("format")) == ("unlearnkit-checkpoint", "1"):  # which had no checksum
        notes |= {"format": kind, "format_version": "1", "sha256": _checksum_1(tensors, notes)}
    if notes.get("format") != kind:
        raise ValueError(
            f"{path} is not an {kind.replace('-', ' ')} file: it was not written by save_model. "
            "Load its weights into their architecture, and save that."
        )
    sum_of = {"1": _checksum_1, "2": _checksum}.get(notes.get("format_version", ""))
    if sum_of is None:
        raise ValueError(
            f"{path} has format version {notes.get('format_version')}, and this unlearnkit reads "
            f"up to {VERSION}. Upgrade unlearnkit, as a newer one must have written it."
        )
    try:
        if notes.pop("sha256") != sum_of(tensors, notes):
            raise ValueError("Its content does not match its checksum.")
        return build(tensors, notes)
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        cause = f"It lacks or misnames {error}." if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged. {cause} Copy or save it again.") from None


def _checksum(tensors: Tensors, notes: Notes) -> str:
    layout = {}
    for name, value in tensors.items():  # NumPy's types go by torch's names
        layout[name] = "torch." + str(value.dtype).removeprefix("torch."), value.shape
    header = json.dumps([notes, layout], sort_keys=True)
    return checksum(header, *(tensors[name] for name in sorted(tensors)))


def _checksum_1(tensors: Tensors, notes: Notes) -> str:
    """A diagnosis model's took in its card and its tensors' names. A classifier's did not."""
    parts = [notes.get("card", "")]
    for name in sorted(tensors):
        parts += [name, tensors[name]] if "card" in notes else [tensors[name]]
    return checksum(*parts)
