"""Examples in each form that users have them, and the rows that they mean."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils import data as loading
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import DataLoader, Subset, TensorDataset

from unlearnkit import instances
from unlearnkit.instances import Training
from unlearnkit.instances.reading import as_examples
from unlearnkit.instances.trainers import train_many

X, Y = (each[:100] for each in instances.digits())
WORDS = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])
BRIEF, ONE_STEP = Training(steps=80, learning_rate=0.02), Training(steps=1)


class Items(loading.Dataset):
    """As people write one: it would go on past its length."""

    def __init__(self, item, count=50):
        self.item, self.count = item, count

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return self.item(row)


class Stream(loading.IterableDataset):
    def __iter__(self):
        return zip(X[:50], Y[:50], strict=True)


def by_name(items):
    return {"x": torch.stack([x for x, _ in items]), "labels": torch.stack([y for _, y in items])}


WHOLE, HALF = TensorDataset(X, Y), TensorDataset(X[:50], Y[:50])
FORMS = {
    "arrays": (X[:50].double().numpy(), Y[:50].int().numpy()),
    "tables": (pd.DataFrame(X[:50].numpy()), pd.Series(Y[:50].numpy(), dtype=float)),
    "lists": [X[:50].tolist(), Y[:50, None].tolist()],
    "one-hot": (X[:50], nn.functional.one_hot(Y[:50]).float()),
    "dummies": (X[:50], pd.get_dummies(Y[:50].numpy())),
    "tensors": HALF,
    "subset": Subset(WHOLE, range(50)),
    "endless": Items(lambda row: (X[row], int(Y[row]))),
    "triples": Items(lambda row: (X[row].numpy(), Y[row], row)),
    "dicts": Items(lambda row: {"id": row, "label": Y[row], "image": X[row].tolist(), "at": "a"}),
    "stream": Stream(),
    "loader": DataLoader(HALF, batch_size=16, shuffle=True, drop_last=True),
    "streamed": DataLoader(Stream(), batch_size=16),
    "sampler": DataLoader(WHOLE, sampler=loading.SubsetRandomSampler(np.arange(50))),
    "batches": DataLoader(WHOLE, batch_sampler=[list(range(25, 50)), list(range(25))]),
    "weighted": DataLoader(HALF, sampler=loading.WeightedRandomSampler([1] * 50, 9)),
    "collated": DataLoader(HALF, batch_size=8, collate_fn=by_name),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_rows(form):
    state = torch.get_rng_state()
    x, y = found = as_examples(FORMS[form])
    assert (x.float().equal(X[:50]), y.equal(Y[:50])) == (True, True)
    assert type(found) is instances.Examples
    assert state.equal(torch.get_rng_state())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Items(lambda row: {"input_ids": Y, "attention_mask": Y, "labels": 0}), "attention_mask"),
        (Items(lambda row: (X[row, :row], 0)), "rows of one length"),
        (Items(lambda row: X[row]), "a pair"),
        (Items(None, 0), "is empty"),
        (DataLoader(WHOLE, sampler=[]), "is empty"),
        ((X, torch.full((100, 10), 0.1)), "each naming one class"),
        ((X[:2], ["cat", None]), "Row 1"),
        ((X[:2], ["cat", 1]), "kind of labels"),
        ((X[:2, 0], [0, 1]), "a row of inputs"),
        ((X[:2], []), "as many labels"),
        ((X[:2], [["cat", "old"], ["dog", "old"]]), "each naming one class"),
    ],
)
def test_what_cannot_be_read_is_named(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_examples(data)


def test_an_augmentation_is_drawn_anew_for_each_step():
    class Watching(nn.Linear):
        def forward(self, x):
            met.extend(x[:, 0].tolist() if self.training else ())
            return super().forward(x)

    noisy, met = Items(lambda row: (X[row] + torch.randn(64), Y[row])), []
    how = Training(steps=10, batch_size=20)
    run = instances.prepare(noisy, 0.2, lambda: Watching(64, 10), training=how, shadows=8)
    for work in (lambda: run.apply("retrain"), lambda: run.margins("original")):
        met.clear()
        work()
        assert len(set(met)) > 150  # from 32 or 37 rows
    again = [instances.train(noisy, training=how)(X) for _ in range(2)]
    assert again[0].equal(again[1])
    with pytest.raises(ValueError, match="10 of the 10 forget rows"):
        instances.forget(run.original, Subset(noisy, range(10)), noisy)


def test_a_word_has_the_models_own_output_in_each_set():
    theirs, ours = (X[:3], WORDS[Y[:3]]), (X[3:], pd.Series(WORDS[Y[3:]], dtype="category"))
    numbered = instances.train(
        (X, Y), training=BRIEF
    )  # its outputs are not in the alphabet's order
    new = instances.forget(numbered, theirs, ours)
    assert new(X).equal(instances.forget(numbered, (X[:3], Y[:3]), (X[3:], Y[3:]))(X))
    assert new.classes_ == list(WORDS)
    assert instances.accuracy(new, theirs) == instances.accuracy(new, (X[:3], Y[:3]))
    with pytest.raises(ValueError, match="classes_"):
        instances.accuracy(numbered, theirs)
    run = instances.prepare((X, WORDS[Y]), [7], test=theirs, training=ONE_STEP)
    assert [run.original.classes_[each] for each in run.test.y] == ["zero", "one", "two"]
    assert set(Y[instances.part_of_class((X, WORDS[Y]), "six")].tolist()) == {6}


TABLE = pd.DataFrame(X.numpy()).assign(label=Y.numpy()).sample(frac=1, random_state=0)
NAMED = TABLE.rename(index="user {}".format)
SEVENS = TABLE.index[TABLE["label"] == 7]


def forgotten(table, forget):
    data = table.drop(columns="label"), table["label"]
    return instances.prepare(data, forget, training=ONE_STEP).forget.y.tolist()


@pytest.mark.parametrize(
    ("table", "forget"),
    [
        (TABLE, SEVENS),
        (TABLE, TABLE["label"] == 7),
        (TABLE, (TABLE["label"] == 7).sort_index()),
        (TABLE, torch.tensor(TABLE["label"].to_numpy() == 7).nonzero()[:, 0]),
        (TABLE.sort_index(), SEVENS.tolist()),
        (NAMED, [f"user {each}" for each in SEVENS]),
    ],
)
def test_a_tables_rows_are_those_that_the_user_means(table, forget):
    assert forgotten(table, forget) == [7] * 10


@pytest.mark.parametrize(
    ("table", "forget", "message"),
    [
        (TABLE, SEVENS.tolist(), "places from 0, or labels"),
        (TABLE, SEVENS.to_numpy(), "places from 0, or labels"),
        (TABLE, pd.Index([100]), "once in the data's index"),
        (pd.concat([TABLE, TABLE]), SEVENS, "once in the data's index"),
    ],
)
def test_rows_that_could_be_others_are_refused(table, forget, message):
    with pytest.raises(ValueError, match=message):
        forgotten(table, forget)


def test_an_index_needs_a_table():
    with pytest.raises(ValueError, match="data has none"):
        instances.prepare((X, Y), SEVENS)


def test_forget_rows_that_stay_are_refused_but_for_twins():
    model, forget = instances.train((X, Y), training=BRIEF), (X[:20], Y[:20])
    with pytest.raises(ValueError, match=r"19 of the 20 .* retain set too.*twins=True"):
        instances.forget(model, forget, (X[1:], Y[1:]))
    with pytest.warns(UserWarning, match="1 of the 20"):
        instances.forget(model, forget, (X[19:], Y[19:]))
    with warnings.catch_warnings(action="error"):
        instances.forget(model, (X[:1], Y[:1]), (X, Y), twins=True)


class Elsewhere(torch.Tensor):
    """It holds values, says that it is on another device, and keeps a GPU's rules on mixing."""

    @staticmethod
    def __new__(cls, values):
        options = {"strides": values.stride(), "dtype": values.dtype, "device": "meta"}
        made = torch.Tensor._make_wrapper_subclass(cls, values.shape, **options)
        made.held = values
        return made

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__.partition(".")[0]
        here = [each for each in tree_leaves(args) if type(each) is torch.Tensor and each.ndim]
        may_mix = name in ("index", "index_put_", "copy_") and isinstance(args[0], cls)
        if here and not may_mix:
            raise RuntimeError(f"{name} has tensors on two devices")
        leaving = kwargs.pop("device", None) == torch.device("cpu")
        result = function(*tree_map_only(cls, lambda each: each.held, args), **kwargs)
        return result if leaving else tree_map_only(torch.Tensor, cls, result)


def test_examples_on_another_device_meet_no_index_from_this_one(monkeypatch):
    data = instances.Examples(Elsewhere(X), Elsewhere(Y))
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "to", lambda x, _: x if x.is_meta else Elsewhere(x))
        wrong, rows = instances.mislabelled(data, 0.1)
        assert len(instances.poisoned(data)[1]) == len(instances.part_of_class(data, 3, 0.2)) == 2
    assert (wrong.y.held != Y).nonzero()[:, 0].equal(rows)

    def one_step(self, weights, loss, steps):
        seen.append(loss().device.type)

    seen = []
    monkeypatch.setattr(Training, "descend", one_step)
    monkeypatch.setattr(torch.Tensor, "index_select", same_device_only)
    data = instances.Examples(X.to("meta"), Y.to("meta"))
    loop = instances.Loop(lambda: nn.Linear(64, 10, device="meta"), BRIEF)
    train_many(loop, data, [torch.arange(50)] * 2, [0, 1])
    assert seen == ["meta"]


def same_device_only(values, axis, rows):
    assert rows.device == values.device
    return torch.index_select(values, axis, rows)
