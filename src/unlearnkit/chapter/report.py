"""An audit's findings in words, and a request's report on a chapter's page."""

from pathlib import Path

import pandas as pd
from IPython.display import HTML, display

from unlearnkit import cd
from unlearnkit.cd.rehearsal import ATTACKS, HARMS

NOT_COVERED = (
    "The rehearsal tests the method on your data. It does not test this one model, or speak for "
    "a student outside that group.",
    "It assumes that the snooper sees the new model alone. Someone who also has the old one can "
    "learn more by comparing the two.",
)
_FOUND = {
    "pass": "None of them could. That is evidence, and no proof.",
    "leak": "At least one of them could, so this method may leave traces.",
    "unclear": "None of them could, but that settles nothing",
}


def readable(audit: cd.Audit) -> pd.DataFrame:
    """An audit's table, with words for its labels."""
    table = audit.table.drop(columns="spread").rename(index=ATTACKS | HARMS)
    table["flagged"] = ["yes" if flag else "no" for flag in table["flagged"]]
    titles = ["Figure", "95% from", "to", "Found at 1%", "Retrained", "Limit", "Flagged"]
    return table.set_axis(titles, axis=1)


def rehearsal(audit: cd.Audit | None) -> list[str]:
    """What an audit found, for a reader who is no specialist."""
    if audit is None or audit.table.empty:
        why = "There are too few students for an audit" if audit else "No audit was run"
        return [f"{why}, so nothing is known of fainter traces."]
    why = f" ({audit.reason})." if audit.verdict == "unclear" else ""
    return [
        "The method was rehearsed on a group of students, in copies of the model that "
        f"were then thrown away. {len(ATTACKS)} ways of snooping tried to tell that the group had "
        f"been there. {_FOUND[audit.verdict]}{why}",
        *NOT_COVERED,
    ]


def show(file: Path) -> None:
    """Show a report's sections, with small headings."""
    body = file.read_text("utf-8").partition("</h1>")[2]
    body = body.removesuffix("</html>").replace("h2>", "h4>")
    display(HTML(f'<div class="report tex2jax_ignore mathjax_ignore">{body}</div>'))
