"""Read a record of format 1, and keep of it only what is safe to keep.

Its entries held the hashes of earlier models, which could confirm a guess at a leaver's answers.
So could each seal that was computed from them. Both are dropped, and the entries are sealed anew.
"""

from collections.abc import Iterator
from typing import Any

from unlearnkit.cd.reading.people import ROW
from unlearnkit.cd.register.marks import LENGTH

_KEPT = ("time", "unlearnkit", "action", "method", "students", "joined", "dropped")
_OF_A_REQUEST = ("reference", "count", "removed", "left_before", "in_export", "alike", "compared")


def state(content: dict[str, Any]) -> dict[str, Any]:
    """The fields of a ``Record``, other than its key and its entries."""
    settings, reading = content["settings"], dict(content["settings"]["reading"])
    if isinstance(reading.get("ignore"), str):
        reading["ignore"] = [reading["ignore"]]
    more = {"training": {}, "reading": reading, "numbered": settings["student_column"] == ROW}
    return {
        "settings": settings | more,
        "files": {"model.safetensors": content["entries"][-1]["model_after"]},
        "old_receipts": tuple(entry["hash"] for entry in content["entries"]),
    }


def entries(content: dict[str, Any], folder: str) -> Iterator[dict[str, Any]]:
    """The facts of each entry."""
    for old in content["entries"]:
        facts = {name: old[name] for name in _KEPT} | {"folder": folder, "first_format": 1}
        pairs = old.get("leavers", ())
        facts["leavers"] = [f"id:{exact[:LENGTH]} like:{rough[:LENGTH]}" for exact, rough in pairs]
        if old["action"] == "forget":
            subtracted = old["method"] == "subtraction"
            facts |= {name: old[name] for name in _OF_A_REQUEST}
            facts |= {"former": 0, "others": "unchanged" if subtracted else "unknown"}
            if subtracted and not old["removed"]:
                facts |= {"method": "none", "compared": False}
        yield facts
