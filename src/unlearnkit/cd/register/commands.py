"""What ``fit``, ``forget-students`` and ``verify`` do. ``unlearnkit.cli`` has their arguments."""

import sys
from pathlib import Path
from typing import Any

from unlearnkit.cd.register.folder import Register
from unlearnkit.cd.register.record import VerificationError

NOT_VERIFIED = 3


def fit(*, folder: Path, key: Path | None, **given: Any) -> int:
    """Make a folder's model, or bring it up to date."""
    print(Register(folder, key).fit(**given))
    return 0


def forget_students(
    *, folder: Path, key: Path | None, ids: list[str] | None, ids_from: Path | None, **given: Any
) -> int:
    """Serve one request."""
    print(Register(folder, key).forget(students=ids_from or ids or [], **given))
    return 0


def verify(*, folder: Path, key: Path | None, **given: Any) -> int:
    """Check a folder against an export."""
    try:
        print(Register(folder, key).verify(**given))
    except VerificationError as error:
        print(f"unlearnkit: NOT verified. {error}", file=sys.stderr)
        return NOT_VERIFIED
    return 0
