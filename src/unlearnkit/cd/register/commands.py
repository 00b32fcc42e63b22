"""What ``fit``, ``forget-students`` and ``verify`` do. ``unlearnkit.cli`` has their arguments."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unlearnkit.cd.register.folder import Register
from unlearnkit.cd.register.record import VerificationError

NOT_VERIFIED = 3


@contextmanager
def _uncollected() -> Iterator[None]:
    """A school's marks are many small, lasting objects. Searching them for garbage is slow."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_uncollected()
def fit(*, folder: Path, key: Path | None, **given: Any) -> int:
    """Make a folder's model, or bring it up to date."""
    print(Register(folder, key).fit(**given))
    return 0


@_uncollected()
def forget_students(
    *, folder: Path, key: Path | None, ids: list[str] | None, ids_from: Path | None, **given: Any
) -> int:
    """Serve one request."""
    print(Register(folder, key).forget(students=ids_from or ids or [], **given))
    return 0


@_uncollected()
def verify(*, folder: Path, key: Path | None, **given: Any) -> int:
    """Check a folder against an export."""
    try:
        print(Register(folder, key).verify(**given))
    except VerificationError as error:
        print(f"unlearnkit: NOT verified. {error}", file=sys.stderr)
        return NOT_VERIFIED
    return 0
