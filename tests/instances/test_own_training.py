"""A user's own training, in experiments, in requests and in shards."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from torch import nn
from xgboost import XGBClassifier

from unlearnkit import instances

X, Y = (part[:400] for part in load_digits(return_X_y=True))
TABLE, WORDS = pd.DataFrame(X).add_prefix("p"), pd.Series(Y).map("digit {}".format)
IDS = np.array([f"u{n // 10}" for n in range(400)])


def trees(x, y, seed):
    return ExtraTreesClassifier(10, random_state=seed).fit(x, y)


def boosted(x, y, seed):
    return XGBClassifier(n_estimators=3, subsample=0.8, random_state=seed, n_jobs=1).fit(x, y)


def linear(x, y, seed):
    return LogisticRegression(C=0.01, max_iter=500).fit(x, y)


def network(x, y, seed):
    """It leaves the seeding to its caller."""
    x, y, model = torch.as_tensor(x).float(), torch.as_tensor(y), nn.Linear(64, 10)
    optimiser = torch.optim.RMSprop(model.parameters(), 0.003)
    for _ in range(30):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
    return model


def test_each_model_of_an_experiment_comes_from_the_users_training():
    sizes = []

    def fit(x, y, seed):
        assert list(x.columns) == list(TABLE.columns)
        assert y.equals(WORDS[x.index])
        sizes.append(len(y))
        return trees(x, y, seed)

    def mine(model, retain):
        return model.fit(*retain)

    run = instances.prepare((TABLE, WORDS), 0.2, train=fit, shadows=8, seed=1)
    before = run.original.predict_proba(TABLE)
    assert list(run.compare().index) == ["original", "retrain"]
    table = run.audit(["original", "retrain", mine])
    assert table["verdict"].tolist() == ["leak", "pass", "pass"]
    assert sizes == [336, 256, *[296] * 8, *[256] * 8]
    assert (run.original.predict_proba(TABLE) == before).all()
    right = run.retrained.score(*run.test)
    assert run.evaluate(run.retrained)["test_acc"] == pytest.approx(100 * right)


def test_a_method_that_needs_torch_refuses_another_model_by_name():
    message = r"salun edits a torch\.nn\.Module, and this model is a ExtraTreesClassifier"
    run = instances.prepare((X, Y), train=trees)
    with pytest.raises(TypeError, match=message):
        run.audit("salun")
    with pytest.raises(TypeError, match=message):
        instances.forget(run.original, run.forget, run.retain, "salun", train=trees)
    with pytest.raises(TypeError, match="give train="):
        instances.forget(run.original, run.forget, run.retain)


@pytest.mark.parametrize("form", [np.array, torch.tensor])
def test_our_methods_edit_a_network_that_the_user_trained(form):
    how = instances.Training(steps=20)
    run = instances.prepare((form(X), form(Y)), train=network, training=how, shadows=8)
    table = run.audit(["retrain", "fine-tune"])
    assert table["poisons"].notna().all() == (form is torch.tensor)
    assert table["test_acc"].min() > 60
    edited = instances.forget(run.original, run.forget, run.retain, "scrub", train=network)
    assert not edited.weight.equal(run.original.weight)


@pytest.mark.filterwarnings("error")
def test_forgetting_is_the_users_training_on_the_retain_set():
    forget, retain = (TABLE[:40], WORDS[:40]), (TABLE[40:], WORDS[40:])
    new = instances.forget(trees(TABLE, WORDS, 0), forget, retain, train=trees, seed=5)
    assert (new.predict_proba(TABLE) == trees(*retain, 5).predict_proba(TABLE)).all()
    with pytest.raises(ValueError, match="in the retain set too"):
        instances.forget(new, forget, (TABLE, WORDS), train=trees)


def test_a_training_that_changes_its_arguments_changes_no_data():
    def vandal(x, y, seed):
        model = trees(x, y, seed)
        x[:], y[:] = 0, 0
        return model

    x, y = X.copy(), Y.copy()
    instances.forget(trees(x, y, 0), (x[:9], y[:9]), (x[9:], y[9:]), train=vandal)
    assert ((x == X).all(), (y == Y).all()) == (True, True)
    found, right = (instances.prepare((x, y), train=each).compare() for each in (vandal, trees))
    assert found["retain_acc"].equals(right["retain_acc"])


def test_a_networks_labels_may_start_at_one_and_lose_their_last_class():
    def from_one(x, y, seed):
        return network(x, y - 1, seed)

    x, y, tables = torch.tensor(X), torch.tensor(Y), []
    for labels, fit in ((y, network), (y + 1, from_one)):
        run = instances.prepare((x, labels), y == 9, train=fit, shadows=8)
        tables.append(run.compare([])[["forget_acc", "retain_acc", "test_acc"]])
    pd.testing.assert_frame_equal(*tables)
    assert np.isnan(run.audit("retrain")["poisons"].item())


def test_a_sweep_takes_the_users_training(tmp_path):
    runs = instances.sweep((X, Y), "retrain", train=trees, seeds=[0, 1])
    alone = instances.prepare((X, Y), train=trees, seed=1).compare()
    assert runs["test_acc"].tolist()[2:] == alone["test_acc"].tolist()


def test_a_nearest_neighbour_memorises_just_the_row_that_is_alone_in_its_class():
    x = np.r_[np.zeros(30), np.ones(30), 5][:, None]
    y = ["a"] * 30 + ["b"] * 30 + ["c"]
    nearest = lambda x, y, seed: KNeighborsClassifier(1).fit(x, y)  # noqa: E731
    assert instances.memorisation((x, y), train=nearest, models=8).tolist() == [0] * 60 + [1]


def test_our_loop_is_such_a_function_and_still_trains_its_models_together(monkeypatch):
    how = instances.Training(steps=20)
    monkeypatch.setattr("unlearnkit.instances.trainers.Runner", None)
    scores = partial(instances.memorisation, (X, Y), models=8)
    assert scores(train=instances.Loop(training=how)).equal(scores(training=how))


def test_one_model_that_is_fitted_again_and_again_is_refused():
    model = ExtraTreesClassifier(2)
    again = lambda x, y, seed: model.fit(x, y)  # noqa: E731
    for work in (
        lambda: instances.prepare((X, Y), train=again),
        lambda: instances.memorisation((X, Y), train=again),
        lambda: instances.forget(model, (X[:9], Y[:9]), (X[9:], Y[9:]), train=again),
        lambda: instances.Sharded(again).fit(X, Y, IDS),
    ):
        with pytest.raises(ValueError, match="same model twice"):
            work()


# Shards


@pytest.mark.parametrize("fit", [trees, boosted, linear, network])
def test_shards_equal_a_fresh_fit_without_each_leaver_so_far(fit):
    first = instances.Sharded(fit, shards=3, seed=4).fit(X, Y, ids=IDS)
    before, model, gone = first.predict_proba(X), first, []
    for request in (["u17", "u3"], "u20", {"u5", "u6", "u7"}):
        model = model.forget(request, X, Y, ids=IDS)
        gone += [request] if isinstance(request, str) else request
    stay = ~np.isin(IDS, gone)
    fresh = instances.Sharded(fit, shards=3, seed=4).fit(X[stay], Y[stay], ids=IDS[stay])
    assert (model.predict_proba(X) == fresh.predict_proba(X)).all()
    assert (first.predict_proba(X) == before).all()
    assert (before != fresh.predict_proba(X)).any()
    assert (model.predict(X) == Y).mean() > 0.8


@pytest.mark.parametrize("fit", [trees, boosted, linear])
def test_a_shard_may_lack_a_class_or_all_but_one(fit):
    y = np.where(Y == 9, 0, Y)
    ids = np.where(y == 4, "only fours", (y // 3).astype(str))
    model = instances.Sharded(fit, shards=64).fit(X, y, ids)
    assert sorted(len(each.classes_) for each in model.models.values()) == [1, 2, 3, 3]
    chances = model.predict_proba(X)
    assert chances.sum(axis=1) == pytest.approx(1)
    assert chances[y == 7, 7].mean() > 2 * chances[y == 6, 7].mean()
    assert 4 not in model.forget("only fours", X, y, ids).classes_


def test_shards_keep_words_and_columns_and_hold_neither_rows_nor_leavers():
    ids = pd.Series(np.arange(400) // 10 + 770_000)
    model = instances.Sharded(linear, 2).fit(TABLE, WORDS, ids)
    new = model.forget([770_017], TABLE[ids != 770_017], WORDS[ids != 770_017], ids[ids != 770_017])
    assert sum(new.models[n] is not old for n, old in model.models.items()) == 1
    assert (new.predict(TABLE) == WORDS).mean() > 0.9
    kept = pickle.dumps((new.people, new.models))
    assert (b"770017" in kept, b"770018" in kept, len(kept) < X.nbytes / 10) == (False, True, True)
    same = model.forget(" 770017", TABLE, WORDS, ids.astype(float))
    assert (same.predict_proba(TABLE) == new.predict_proba(TABLE)).all()


@pytest.mark.parametrize("form", [list, set, iter, np.array, torch.tensor, pd.Series, pd.DataFrame])
def test_the_leavers_are_those_that_are_listed(form):
    ids = pd.Series(np.arange(400) // 10, dtype="category")
    model = pickle.loads(pickle.dumps(instances.Sharded(trees, 2).fit(X, Y, ids)))
    assert model.people.keys() - model.forget(form([3, 4]), X, Y, ids).people.keys() == {"3", "4"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((["u99"], X, Y, IDS), "'u99' is in no shard"),
        ((IDS, X, Y, IDS), "Nobody would be left"),
        ((["u1"], X, Y, IDS[1:]), "each of the 400 rows"),
        ((["u1"], X, Y, [None, *IDS[1:]]), "Row 0 has no id"),
        ((["u1"], X, Y, ["u0", np.nan, *IDS[2:]]), "Row 1 has no id"),
        ((["u1"], X[::-1], Y[::-1], IDS), "not those that were learned"),
        ((["u1"], X[:50], Y[:50], IDS[:50]), "are missing"),
    ],
)
def test_a_bad_request_to_shards_is_named(given, message):
    model = instances.Sharded(trees, 2)
    with pytest.raises(ValueError, match="Call fit"):
        model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, IDS).forget(*given)
