"""Attacks on one model's outputs, which ask how they differ from those of retrained models.

Each row has a *margin*, which says how sure a model is of its label. A *member* is a row that was
to be forgotten, and no model has seen the others.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm

from unlearnkit.experiments.attacks import Flags, Floats
from unlearnkit.experiments.verdicts import Figures

OUTLIER_ERROR = 0.8  # about the standard deviation of ``outlier`` on retrained models


def standings(margins: Floats, member: Flags, delivered: Floats) -> Floats:
    """Each margin's rank among the unseen rows', as a standard normal score. Scaling changes none.

    The ranks get the ties of the ``delivered`` model's margins. So if that shows only its labels,
    or rounds its scores, then this model is seen through the same kind of output.
    """
    own, shown = np.sort(margins[~member]), np.sort(delivered[~member])

    def rank(values: Floats, among: Floats) -> NDArray[np.intp]:
        below, up_to = among.searchsorted(values, "left"), among.searchsorted(values, "right")
        return ((below + up_to - 1) // 2).clip(min=0)  # the middle of any ties

    ranks = rank(shown[rank(margins, own)], shown)
    return np.asarray(norm.ppf((ranks + 0.5) / len(shown)))


def surprises(values: Floats, references: Floats, member: Flags) -> Floats:
    """By how many standard deviations each case's value lies above the retrained models'."""
    excess = values - references.mean(axis=0)
    # Where values come in large steps, as labels do, one step must be no surprise.
    step = np.diff(np.sort(values[~member])).max(initial=0.01)
    variance = references.var(axis=0) + excess[~member].var() + (step / 2) ** 2
    return np.asarray((excess - excess[~member].mean()) / np.sqrt(variance))


def outlier(values: Floats, references: Floats, member: Flags) -> float:
    """How much more surprising the most surprising member is than any unseen case."""
    each = surprises(values, references, member)
    return float(each[member].max() - each[~member].max())


def lift(values: Floats, usual: Floats, member: Flags, classes: Floats) -> tuple[float, float]:
    """How much higher the members stand than unseen rows like them, and its standard error.

    This is a linear regression. It allows for each row's ``usual`` standing after retraining, and
    for its class, since an honest model that is trained otherwise may be surer of a whole class.

    Args:
        values: Each row's standing.
        usual: Its mean over the retrained models.
        member: Whether it was to be forgotten.
        classes: Rows × classes, with a 1 for the row's own.
    """
    gain = member * (1 - usual).clip(min=0)  # a row that is easy anyway gains nothing from training
    known, both = np.column_stack([usual, classes]), np.column_stack([gain, values])
    x, y = (both - known @ np.linalg.lstsq(known, both, rcond=None)[0]).T
    size = x @ x + 1e-9
    slope = x @ y / size
    misses = y - slope * x
    # The members may be noisier than the other rows. If they seem quieter, that may be luck.
    variance = max(x**2 @ misses**2 / size, misses[~member].var()) / size
    variance *= len(x) / max(1, len(x) - known.shape[1] - 1)
    scale = gain[member].mean()
    return round(float(scale * slope), 9), float(scale * variance**0.5)


class Calibrated(NamedTuple):
    """The figures ``lift`` and ``one_row``, as the parts of an audit's evidence."""

    figures: Figures
    untouched: Figures
    references: list[Figures]
    errors: Figures
    surprises: Floats
    """Each row's, in the model that is judged."""


def calibrated(
    delivered: Floats, untouched: Floats, references: Floats, member: Flags, labels: Any, kept: Any
) -> Calibrated:
    """Attack a model as a whole, and row by row.

    Args:
        delivered: Each row's margin in the model that is judged.
        untouched: The same in the original.
        references: Models × rows: the same in retrained models.
        member: Whether each row was to be forgotten.
        labels: Each row's class.
        kept: The classes of the retained rows. To be surer of any other class is itself a leak.
    """
    classes = labels[:, None] == np.intersect1d(kept, labels[~member])
    used = member | classes.any(axis=1)
    theirs = np.array([standings(each, member, delivered) for each in references])

    def attack(values: Floats, others: Floats) -> tuple[Figures, float]:
        figure, error = lift(values[used], others.mean(axis=0)[used], member[used], classes[used])
        return {"lift": figure, "one_row": outlier(values, others, member)}, error

    own = standings(delivered, member, delivered)
    figures, error = attack(own, theirs)
    before, its_error = attack(standings(untouched, member, delivered), theirs)
    rows = [attack(each, np.delete(theirs, n, axis=0))[0] for n, each in enumerate(theirs)]
    errors = {"lift": max(error, its_error), "one_row": OUTLIER_ERROR}
    return Calibrated(figures, before, rows, errors, surprises(own, theirs, member))
