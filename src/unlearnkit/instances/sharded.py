"""Exact deletion for any learner, by person."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from unlearnkit._core.checks import Count, Seed, validated
from unlearnkit._core.text import tidy
from unlearnkit.instances.examples import Examples, plain
from unlearnkit.instances.reading import as_given
from unlearnkit.instances.scores import Classifier, classifier
from unlearnkit.instances.trainers import Train, check_new, trained
from unlearnkit.methods.shards import refitted, shard_of


class Sharded:
    """A model for each group of people, whose probabilities are averaged. This is SISA.

    To forget someone, their shard alone is trained again. If ``train`` always gives the same model
    for the same rows and seed, the result is bit for bit that of fitting without them. It keeps no
    rows, unless your models do, and no list of who has left.

    Args:
        train: A function ``train(x, y, seed)`` that returns a new model. If a shard lacks a class
            and it raises ``ValueError``, it is called again with the labels numbered from 0.
        shards: How many groups. With more, a request is quicker and each model is weaker.
        seed: Decides the seed of each shard.

    Attributes:
        people: For each person's id, as text, a checksum of their rows.
        models: The model of each shard that has people, by the shard's number.
    """

    @validated
    def __init__(self, train: Train, shards: Count = 8, seed: Seed = 0) -> None:
        self.train, self.shards, self.seed = train, shards, seed
        self.people: dict[str, int] = {}
        self.models: dict[int, Classifier] = {}

    def fit(self, x: Any, y: Any, ids: Any) -> Self:
        """Train each shard, and return this model. ``ids`` says whose each row is."""
        data, owners = _owned(x, y, ids)
        self.people, self.models = _checksums(data, owners), {}
        return self._refit(data, owners, list(self.people))

    def forget(self, people: Any, x: Any, y: Any, ids: Any) -> Self:
        """A new model without these people.

        Give the data again, with or without them. The rows of anyone whom the model does not know,
        such as earlier leavers, are ignored.
        """
        leavers = list(_names(people))
        if unknown := set(leavers).difference(self.people):
            raise ValueError(f"{min(unknown)!r} is in no shard. Check the id, unless they left.")
        new = copy(self)
        new.people = {each: self.people[each] for each in self.people if each not in leavers}
        if not new.people:
            raise ValueError("Nobody would be left. Delete the model instead.")
        return new._refit(*_owned(x, y, ids), leavers)

    @property
    def classes_(self) -> Any:
        """The label of each column of :meth:`predict_proba`."""
        if not self.models:
            raise ValueError("This model has no shards yet. Call fit(x, y, ids=people) first.")
        return np.unique([label for each in self.models.values() for label in each.classes_])

    def predict_proba(self, x: Any) -> Any:
        """Rows × classes: the mean of the shards' probabilities."""
        classes = self.classes_.tolist()
        each = [model.logits(x, classes).softmax(dim=1) for model in self.models.values()]
        return torch.stack(each).mean(dim=0).numpy()

    def predict(self, x: Any) -> Any:
        """Each row's likeliest label."""
        return self.classes_[self.predict_proba(x).argmax(axis=1)]

    def _refit(self, data: Examples, owners: Any, changed: list[str]) -> Self:
        classes = sorted(pd.unique(data.labels[owners.isin(self.people)]).tolist())

        def fit(members: list[str]) -> Classifier:
            rows = owners.isin(members)
            own = data.take(rows)
            given = _checksums(own, owners[rows])
            if other := [each for each in members if given.get(each) != self.people[each]]:
                raise ValueError(
                    f"The rows of {other[0]!r}, who stays, are missing or are not those that were "
                    "learned. Give the data and the ids that the model was fitted on."
                )
            seed = (self.seed + shard_of(members[0], self.shards)) % 2**32
            return classifier(trained(self.train, own, seed), own, classes)

        self.models = refitted(self.models, self.shards, self.people, changed, fit)
        check_new([each.model for each in self.models.values()])
        return self


def _owned(x: Any, y: Any, ids: Any) -> tuple[Examples, Any]:
    """The examples, and whose each is."""
    (data,) = as_given({"data": (x, y)})
    owners = _names(ids)
    if len(owners) != len(data.y):
        raise ValueError(f"ids must name a person for each of the {len(data.y):,} rows.")
    return data, owners


def _names(ids: Any) -> Any:
    """Each id's name, from one id, or from any list, array or table of them."""
    if pd.api.types.is_list_like(ids) and not hasattr(ids, "shape"):
        ids = list(ids)
    numbers, people = pd.factorize(plain(ids, object).ravel())
    if (numbers < 0).any():
        raise ValueError(f"Row {numbers.argmin()} has no id. Name a person for each.")
    return pd.Categorical(list(map(_name, people)))[numbers]


def _name(person: Any) -> str:
    """An id as text, so that 17, 17.0 and "17 " are one person."""
    person = plain(person).item()
    return tidy(str(int(person) if isinstance(person, float) and person.is_integer() else person))


def _checksums(data: Examples, owners: Any) -> dict[Any, int]:
    return data.hashes().groupby(owners, observed=True).sum().to_dict()
