"""The report of one request, for a data-protection officer. It all follows from its entry."""

import html
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from unlearnkit._core.text import counted
from unlearnkit.cd.register.record import Entry

_METHODS = {
    "subtraction": "The model is a set of counts, and the deleted answers were subtracted from it.",
    "retraining": "The model was built again from the beginning, without the deleted answers.",
}
_OTHERS = {
    "unchanged": "Nobody else's estimates changed.",
    "changed": "Other students' estimates changed too, as if those answers had never been given.",
    "unknown": "It was built from that day's export, so the others' estimates may have changed.",
}
_STANDING = {
    "left_before": "had asked before, and stayed out",
    "former": "had been in the model, until an update dropped them",
    "outside": "had no place in the model when this request was made",
}
_STYLE = (
    "body{font:16px/1.45 system-ui,sans-serif;max-width:48em;margin:2em auto;padding:0 1em}"
    "h1{font-size:1.6em}h2{font-size:1.15em;margin:1em 0 .3em}ul{margin:0;padding-left:1.3em}"
    "li{overflow-wrap:anywhere}"
    "@media print{body{font-size:10.5pt;margin:0}}"
)


def page(entry: Entry) -> str:
    """What was asked, what was done, how that was checked, and what is left to do."""
    time = datetime.fromisoformat(entry["time"])
    who = "this student" if entry["count"] == 1 else "these students"
    summary = f"The model held nothing of {who} when this request came, and it holds nothing now."
    if entry["removed"]:
        summary = (
            f"For {counted(entry['removed'], 'student')} in this request, the model held an id, "
            "what it had learned from answers in tests, and an estimate of each school skill. It "
            f"now holds nothing of {who}."
        )
    asked = [
        f"To delete the data of {counted(entry['count'], 'student')} from the model in the folder "
        f"“{entry['folder']}”. This was done on {time:%Y-%m-%d at %H:%M} UTC, with unlearnkit "
        f"{entry['unlearnkit']}.",
    ]
    if entry["reference"]:
        asked.append(f"Your reference: {entry['reference']}")
    if entry["reference"] is None:
        asked.append("Its reference was removed, as it named somebody who has asked to be deleted.")
    done = [
        *_done(entry),
        f"Each later update will leave {who} out, even if an export still has the rows. For that "
        "the folder keeps secret codes, and no ids or names.",
    ]
    checked = [
        *_checked(entry),
        "To check again, run “unlearnkit verify” on the folder, and an export that has the other "
        "students' marks that the model learned. It may have newer ones too. The option "
        f"--receipt also shows that this request is still on record. Receipt: {entry['hash']}",
    ]
    if "first_format" in entry:
        checked.append(
            "This page and its receipt replace those of an earlier version. Destroy those."
        )
    to_do = [
        *_warnings(entry),
        f"Delete the answers of {who} from the learning platform, and from each gradebook.",
        "Delete or replace older copies of the model and of its table of estimates, in backups "
        f"too. Anyone who holds one can read what it said of {who}.",
        "Tell anyone who was given those estimates, and clear the ids from the command's history.",
        "File this report outside the folder. If the folder is restored from an older backup, this "
        "request must be made again.",
        "Keep the folder and its key private. With both, one can test a guess at who left.",
        "This report says what the software did. Whether that meets a legal duty is for you to "
        "judge.",
    ]
    parts = {
        "What was asked": asked,
        "What was done": done,
        "How it was checked": checked,
        "What is left for you to do": to_do,
    }
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><title>Deletion report</title>'
        f"<style>{_STYLE}</style><h1>Deletion report</h1><p>{summary}</p>{sections(parts)}</html>"
    )


def brief(entry: Entry, path: Path) -> list[str]:
    """The same in a few lines, for a terminal."""
    return [*_done(entry), *_warnings(entry), f"Report: {path}", f"Receipt: {entry['hash']}"]


def _done(entry: Entry) -> list[str]:
    lines = []
    if entry["removed"]:
        lines.append(
            f"Removed {counted(entry['removed'], 'student')} from the model and the table of "
            f"estimates, which now have {entry['students']:,}."
        )
        lines.append(_METHODS[entry["method"]])
    outside = entry["count"] - entry["removed"] - entry["left_before"] - entry["former"]
    for standing, words in _STANDING.items():
        if number := entry.get(standing, outside):
            lines.append(f"{number:,} of those named {words}.")
    if entry["joined"]:
        lines.append(f"The export had {counted(entry['joined'], 'new student')}, now in the model.")
    unchanged = entry["method"] == "none"
    return [*lines, "The model was left as it was." if unchanged else _OTHERS[entry["others"]]]


def _checked(entry: Entry) -> list[str]:
    if not entry["removed"]:
        return ["The model's list of students has none of those named."]
    if entry["compared"]:
        return [
            "A second model was built from the remaining students' answers alone. The two are "
            "identical."
        ]
    if entry["method"] == "subtraction":
        return [
            "The deleted answers, as the export has them, were those that the model had counted.",
            "No second model was built to compare. That is done only with a whole, unchanged "
            "export of up to a million answers.",
        ]
    return ["The new model was built from the remaining students' answers alone."]


def _warnings(entry: Entry) -> list[str]:
    lines = []
    if entry.get("alike"):  # in a stored request that did not ask
        lines.append(
            f"Check this: for {entry['alike']:,} of those named the model keeps a student with a "
            "similar id or name. If it is the same person, make a request for that id too."
        )
    if entry["in_export"]:
        lines.append(
            f"The export that was used still holds {counted(entry['in_export'], 'student')} of "
            "this request. Delete those rows from it, and from any other export."
        )
    return lines


def sections(parts: Mapping[str, Sequence[str]], level: int = 2) -> str:
    """A heading and a list for each part. All of it is escaped."""
    return "".join(
        f"<h{level}>{html.escape(title)}</h{level}><ul>"
        + "".join(f"<li>{html.escape(line)}</li>" for line in lines)
        + "</ul>"
        for title, lines in parts.items()
    )
