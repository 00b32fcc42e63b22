"""The table of a class audit, and the one rule by which each model in it is judged."""

from typing import Any

import pandas as pd

from unlearnkit._core.checks import COUNT
from unlearnkit.vision.unlearning.detectors import NOT_APPLICABLE

MARGIN = 10  # points by which two retrained networks differ, for no reason but their seeds


class Findings(pd.DataFrame):
    """A table of numbers, in which a missing one reads as "not applicable", and not as a pass."""

    @property
    def _constructor(self) -> type["Findings"]:
        return Findings

    def __repr__(self) -> str:
        return str(self.to_string(na_rep=NOT_APPLICABLE, float_format="{:.1f}".format))

    def _repr_html_(self) -> Any:
        return self.to_html(na_rep=NOT_APPLICABLE, float_format="{:.1f}".format, notebook=True)


def audit_verdicts(found: pd.DataFrame, tested: int | None = None) -> pd.DataFrame:
    """Judge each row of an :func:`audit` against the row ``"retrain"``.

    The ``verdict`` is ``"pass"`` if no attack finds over 10 points more than after retraining. It
    is ``"leak"`` if one does so by over two standard errors, and else ``"unclear"``. ``attack`` is
    the one that went furthest beyond retraining, and ``points`` how far. An attack that is not
    applicable counts for nothing.

    Args:
        found: The table.
        tested: The number of the class's test images, if the table has come from a file.
    """
    if "retrain" not in found.index:
        raise ValueError('Audit a retrained model too, and call it "retrain".')
    tested = tested or found.attrs.get("tested", 0)
    COUNT.check("tested", tested)
    beyond = found - found.loc["retrain"]
    variance = found * (100 - found) / tested  # of a share, in points
    error = (variance + variance.loc["retrain"]) ** 0.5
    verdict = pd.Series("unclear", found.index)
    verdict[beyond.max(axis=1) <= MARGIN] = "pass"
    verdict[(beyond - 2 * error > MARGIN).any(axis=1)] = "leak"
    columns = {"verdict": verdict, "attack": beyond.idxmax(axis=1), "points": beyond.max(axis=1)}
    return pd.DataFrame(columns)
