"""Read any classifier's scores: a network's, those of ``predict_proba``, or a function's."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.utils.validation import _num_samples
from torch import Tensor, nn

from unlearnkit.experiments.attacks import Floats
from unlearnkit.instances.examples import Examples
from unlearnkit.instances.networks import as_numbers, inputs_for, outputs_of
from unlearnkit.methods.margins import margin

SAMPLE = 500  # about so many rows show what a model's scores stand for


@dataclass(frozen=True, eq=False)
class Classifier:
    """Any model, with the label that each column of its scores stands for."""

    model: Any
    classes_: list[Any]
    gives_logits: bool

    def logits(self, x: Any, classes: list[Any]) -> Tensor:
        """Rows × these classes. One that the model does not know gets −∞."""
        table = scores_of(self.model, x, self.classes_)
        scores = torch.from_numpy(np.array(table, float, order="C"))
        if scores.shape[1] == 1 and len(self.classes_) == 2:  # it is the second class's
            scores = torch.cat([0 * scores if self.gives_logits else 1 - scores, scores], dim=1)
        if scores.shape[1] != len(self.classes_) or scores.isnan().any():
            raise _bad_scores(scores.shape)
        found = scores if self.gives_logits else scores.clamp(min=0).log()
        found = nn.functional.pad(found, (0, 1), value=-torch.inf)
        column = {label: place for place, label in enumerate(self.classes_)}
        return found[:, [column.get(label, -1) for label in classes]]

    def predict_proba(self, x: Any) -> Floats:
        """Rows × ``classes_``."""
        return self.logits(x, self.classes_).softmax(dim=1).numpy()


def classifier(model: Any, learned: Examples, classes: list[Any]) -> Classifier:
    """Find out what a model's scores stand for.

    It may say so by its ``classes_``, or by naming its columns. The numbers 0, 1, 2 and so on say
    nothing, since the labels may have been encoded. Then there is a column for each label in order,
    or else a label is its column's number.

    Args:
        model: The model.
        learned: Some examples that it was trained on.
        classes: Their labels, and any others that it may know.
    """
    own, names = learned.classes, np.ravel(getattr(model, "classes_", ())).tolist()
    if hasattr(model, "predict_proba") and set(own) <= set(names) <= set(classes):
        return Classifier(model, names, gives_logits=False)
    sample = learned.take(slice(0, None, 1 + len(learned.y) // SAMPLE))
    table = scores_of(model, sample.x, classes)
    names = names or list(table.columns)
    if names == list(range(len(names))) or isinstance(names[0], str) != isinstance(own[0], str):
        numbers = list(range(max(2, table.shape[1])))
        names = next(each for each in (classes, own, numbers) if len(each) == len(numbers))
        if isinstance(names[0], str) and table.shape[1] > 1:
            names = _agreeing(names, table.to_numpy().argmax(axis=1), sample.labels)
    check_known(own, names)
    return Classifier(model, names, gives_logits=not table.equals(table.clip(0, 1)))


def _agreeing(words: list[str], said: Any, labels: Any) -> list[str]:
    """The words, in the order that agrees best with a model's answers."""
    shares = pd.crosstab(said, labels, normalize="columns")
    shares = shares.reindex(index=range(len(words)), columns=words, fill_value=0)
    shares += np.eye(len(words)) / 4  # where it is unclear, the alphabet decides
    return [words[each] for each in linear_sum_assignment(shares, maximize=True)[1]]


def check_known(labels: Any, names: list[Any]) -> None:
    """Raise unless a model has a score for each of these labels."""
    if unknown := set(labels).difference(names):
        raise ValueError(
            f"It is unclear which of the model's outputs stands for the label {min(unknown)!r}. "
            f"Its {len(names)} scores for a row seem to be for {names!s:.80}. "
            "Check the labels and the scores' shape, or list each output's label in model.classes_."
        )


def scores_of(model: Any, x: Any, classes: list[Any]) -> pd.DataFrame:
    """What a model returns, with a row for each input. A bare label becomes a row with one 1."""
    if hasattr(model, "predict_proba"):
        found = model.predict_proba(deepcopy(x))  # which it may change
    elif isinstance(model, nn.Module):
        numbers = as_numbers("A network's inputs", x, "Give a function that encodes them for it.")
        found = outputs_of(model, inputs_for(model, numbers))
    elif callable(model):
        found = model(deepcopy(x))
    else:
        raise TypeError(
            f"A {type(model).__name__} gives no scores. Give a torch.nn.Module, anything with "
            "predict_proba, or a function from inputs to scores."
        )
    found = getattr(found, "logits", found)
    if isinstance(found, Tensor):
        found = found.detach().cpu().to(torch.double if found.is_floating_point() else None).numpy()
    if np.ndim(found) not in (1, 2) or len(found) != _num_samples(x):
        raise _bad_scores(np.shape(found))
    table = pd.DataFrame(found)
    if table.shape[1] == 1 and (len(classes) > 2 or table.dtypes.iloc[0].kind != "f"):
        if not table.isin(classes).all(axis=None):
            raise _bad_scores(np.shape(found))
        return pd.DataFrame(table.to_numpy() == np.array(classes), columns=classes, dtype=float)
    return table


def _bad_scores(shape: Any) -> ValueError:
    return ValueError(
        f"The model's scores have the shape {tuple(shape)}, or hold NaN. Give a row for each input "
        "and a column for each class, or one of the data's labels for each input."
    )


def marks(model: Any, data: Examples, learned: Examples, *others: Examples) -> tuple[Floats, Any]:
    """Each example's margin, and whether the model gets it right.

    It was trained on ``learned``, and may have outputs for the classes of the ``others`` too.
    """
    classes = sorted({label for each in (data, learned, *others) for label in each.classes})
    found = classifier(model, learned, classes)
    classes += [label for label in found.classes_ if label not in classes]
    logits = found.logits(data.x, classes)
    truth = torch.tensor([classes.index(label) for label in data.labels.tolist()])
    margins = margin(logits, truth)
    # A probability of 0 makes a margin infinite. It stays the largest, but must be a number.
    most = 1 + float(margins.nan_to_num(0, 0, 0).abs().max())
    return margins.nan_to_num(0, most, -most).numpy(), (logits.argmax(dim=1) == truth).numpy()


def percent_right(model: Any, data: Examples, *sets: Examples) -> float:
    """The accuracy on some examples. The other arguments are as in :func:`marks`."""
    return float(100 * marks(model, data, *sets)[1].mean())
