"""Change several files of a folder together, or none of them, one process at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock

from unlearnkit._core.files import check_outputs, sync_folder

_DRAFT, _DECIDED = ".draft", ".decided"


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Wait for any other holder. Then complete, or drop, a change that was cut short.

    A folder that does not exist is made, for its owner alone, and goes again if it stays empty.
    """
    is_new, lock = not folder.exists(), folder / ".lock"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(lock) if os.access(folder, os.W_OK) else nullcontext():
        _settle(folder)
        try:
            yield
        finally:
            if is_new and list(folder.iterdir()) == [lock]:
                with suppress(OSError):  # Windows cannot delete a lock that is held
                    lock.unlink()
                    folder.rmdir()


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
