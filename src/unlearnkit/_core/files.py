"""Write a file so that a reader finds the old content or the new, and never a part."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write ``content`` beside ``path``, then move it into place.

    A link is followed, and a file that exists keeps its mode and owner. On Linux the new file has
    no name until it is whole, so a killed process leaves nothing. Elsewhere, what it leaves is as
    private as the old file, and the next write removes it.
    """
    with _draft(path, content, mode) as (_, publish):
        publish()


@contextmanager
def writing_together() -> Iterator[Callable[[Path, bytes], None]]:
    """Give a function like :func:`write_atomically`, whose files appear when the block ends well.

    An error or an interrupt leaves all the old files or all the new. A kill or a power cut during
    the few renames can leave some missing, but never an old one beside a new one.
    """
    with ExitStack() as stack:
        drafts: list[tuple[Path, Callable[[], None]]] = []
        yield lambda path, content: drafts.append(stack.enter_context(_draft(path, content, 0o666)))
        paths = [path for path, _ in drafts]
        with _set_aside(paths if len(paths) > 1 else []):
            for _, publish in drafts:
                publish()


def sync_folder(folder: Path) -> None:
    """Have a folder's list of names on the disk, in case the power fails."""
    with suppress(OSError):  # Windows cannot, nor can some network disks
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _set_aside(paths: list[Path]) -> Iterator[None]:
    """Move the old files out of the way as ``.NAME.old``, and back again if the block fails."""
    aside = {path: path.with_name(f".{path.name}.old") for path in paths}
    cleared = []
    try:
        for path in paths:
            if path.exists():
                path.replace(aside[path])
            cleared.append(path)
            sync_folder(path.parent)
        yield
    except BaseException:
        for path in cleared:
            path.unlink(missing_ok=True)
        for path in paths:
            if aside[path].exists() and not path.exists():
                aside[path].replace(path)
        raise
    for old in aside.values():
        old.unlink(missing_ok=True)


@contextmanager
def _draft(path: Path, content: bytes, mode: int) -> Iterator[tuple[Path, Callable[[], None]]]:
    """Have the content on the disk. Give the real path, and a function that puts it there."""
    check_outputs([path], [])
    path = Path(os.path.realpath(path.expanduser()))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex}.partial")
    old = path.stat() if path.exists() else None
    mode, nameless = 0o600 if old else mode, None
    with suppress(AttributeError, OSError):  # not every system and disk can
        if Path("/proc/self/fd").is_dir():
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, mode)

    def publish() -> None:
        try:
            if nameless:
                os.link(f"/proc/self/fd/{nameless}", partial, src_dir_fd=nameless)
            partial.replace(path)
        except FileNotFoundError:  # another writer of this file took it for a leftover
            write_atomically(path, content, mode)
        sync_folder(path.parent)

    def opener(name: str, flags: int) -> int:
        return os.dup(nameless) if nameless else os.open(name, flags, mode)

    try:
        with open(partial, "xb", opener=opener) as file:
            file.write(content)
            file.flush()
            if old and os.name == "posix":
                with suppress(PermissionError):
                    os.fchown(file.fileno(), -1, old.st_gid)
                    os.fchown(file.fileno(), old.st_uid, -1)
                os.fchmod(file.fileno(), old.st_mode & 0o777)
            os.fsync(file.fileno())
        yield path, publish
    finally:
        if nameless:
            os.close(nameless)
        for leftover in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 32}.partial"):
            with suppress(OSError):
                leftover.unlink()


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raise ``ValueError`` unless each output can be written, and is no other file in use."""
    taken = {_identity(path) for path in inputs}
    for path in (each.expanduser() for each in outputs if each):
        if _identity(path) in taken:
            raise ValueError(f"{path} is also an input or another output. Choose another name.")
        taken.add(_identity(path))
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is a folder or a device. Name a file to write.")
        folder = next(each for each in path.absolute().parents if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise ValueError(f"{path} cannot be written, in {folder}. Choose another place.")


def _identity(path: Path) -> object:
    """The same for each name of one file, through links and on disks that ignore case."""
    try:
        status = path.expanduser().stat()
    except (OSError, RuntimeError):
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
