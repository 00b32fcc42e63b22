"""Change several files of a folder together, or none of them, one process at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock

from unlearnkit._core.files import check_outputs, sync_folder

_DRAFT, _DECIDED = ".draft", ".decided"


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Wait for any other holder. Then complete, or drop, a change that was cut short."""
    with FileLock(folder / ".lock") if os.access(folder, os.W_OK) else nullcontext():
        _settle(folder)
        yield


@contextmanager
def changing(folder: Path) -> Iterator[Path]:
    """Give a place to write new files in, and then move them all into a folder that is held.

    One rename decides the change. If the process dies before it, nothing has changed, and if
    after it, the next holder finishes the moves before it reads anything.
    """
    draft = folder / _DRAFT
    draft.mkdir(0o700)
    try:
        yield draft
        check_outputs([folder / file.name for file in draft.iterdir()], [])
        for file in draft.iterdir():
            if (folder / file.name).exists():
                shutil.copymode(folder / file.name, file)
        sync_folder(draft)
        draft.replace(folder / _DECIDED)
    finally:
        _settle(folder)


def _settle(folder: Path) -> None:
    if (folder / _DRAFT).exists():
        shutil.rmtree(folder / _DRAFT)
    if (decided := folder / _DECIDED).exists():
        sync_folder(folder)
        for file in sorted(decided.iterdir()):
            try:
                file.replace(os.path.realpath(folder / file.name))
            except OSError as error:
                raise OSError(
                    f"A change to {folder} is decided, but {file.name} could not be moved into "
                    f"place ({error.strerror}). Close any program that has it open. The next "
                    "command on the folder will then complete the change."
                ) from None
        sync_folder(folder)
        decided.rmdir()
