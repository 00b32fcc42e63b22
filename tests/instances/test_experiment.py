import numpy as np
import pytest
import torch
from torch import nn

from unlearnkit import experiments, instances
from unlearnkit.instances import Training
from unlearnkit.instances.trainers import train_many
from unlearnkit.instances.training import accuracy

DRAW = torch.Generator().manual_seed(0)
Y = torch.randint(4, (300,), generator=DRAW)
X = torch.randn(300, 40, generator=DRAW) + 1.5 * nn.functional.one_hot(Y, 40)  # much to memorise
BRIEF = Training(steps=150, learning_rate=0.02)


@pytest.fixture(scope="module")
def run():
    return instances.prepare((X, Y), 0.3, training=BRIEF, shadows=16)


def test_the_three_sets_divide_the_data(run):
    rows = torch.cat([run.forget.x, run.retain.x, run.test.x])
    assert (len(run.forget.y), len(rows), len(rows.unique(dim=0))) == (90, 300, 300)
    assert run.forget.x.equal(X[run.forget_rows])
    named = instances.prepare((X, Y), np.array([7, 3]), training=Training(steps=1))
    assert named.forget.x.equal(X[[7, 3]])


def test_each_attack_flags_doing_nothing_and_none_flags_retraining(run):
    assert set(run.checks("original")["verdict"].drop("one_row")) == {"leak"}
    assert set(run.checks("retrain")["verdict"].drop("one_row")) == {"pass"}


def test_a_function_is_a_row_and_a_ruined_model_does_not_pass(run):
    def idle(model, forget, retain):
        return model

    def ruin(model, forget, retain):
        return nn.Sequential(nn.Linear(40, 4))

    def honest(model, forget, retain, seed):
        return instances.forget(model, forget, retain, seed=seed)

    assert list(run.compare([idle]).index) == ["original", "retrain", "idle", "scratch"]
    found = run.audit([idle, ruin, honest, ("rl", {"learning_rate": 0.01})])["verdict"]
    assert found.tolist() == ["leak", "unclear", "pass", "leak"]


def test_the_audit_judges_the_model_that_was_given():
    """Ours are trained too briefly to remember anything, and the user's own recalls each row."""
    data, rows = instances.mislabelled((X[:200], Y[:200]), 0.1)
    mine = instances.train(data, training=Training(steps=600, learning_rate=0.03))
    options = {"test": (X[200:], Y[200:]), "training": Training(steps=30), "shadows": 8}
    run = instances.prepare(data, rows, lambda: nn.Linear(40, 4), original=mine, **options)
    checks = run.checks("original")
    assert checks["verdict"]["lift"] == "leak"
    assert checks["untouched"].drop(["lift", "one_row"]).isna().all()


def test_an_audit_in_which_even_an_auc_of_one_would_do_gives_no_pass():
    blind = []
    for seed in range(6):
        run = instances.prepare(
            (X[:60], Y[:60]), [4, 5], seed=seed, training=Training(steps=10), shadows=8
        )
        lira = run.checks("retrain").loc["u_lira"]
        if lira["retrained"] + lira["limit"] >= 1:
            blind.append(run.audit("retrain")["verdict"].item())
    assert blind
    assert "pass" not in blind


def test_retraining_is_seldom_accused():
    """Each experiment has other halves, other noise and other models."""
    tiny = {"training": Training(steps=20), "shadows": 8}
    words = [
        instances.prepare((X, Y), 0.1, seed=seed, **tiny).audit("retrain")["verdict"].item()
        for seed in range(10)
    ]
    assert words.count("leak") <= 2  # which a rate of 5% exceeds in one such test of 90


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


def normalised():
    return nn.Sequential(nn.Linear(40, 8, bias=False), nn.BatchNorm1d(8), nn.Linear(8, 4))


@pytest.mark.parametrize(
    ("build", "jobs"),
    [(normalised, 1), (lambda: Branching(40, 4), 1), (lambda: Branching(40, 4), 2)],
)
def test_models_that_train_together_are_those_of_a_loop(build, jobs):
    data, how = instances.Examples(X, Y), Training(steps=40)
    subsets = [torch.arange(start, 200 + 2 * start) for start in range(3)]
    runner = experiments.Runner(jobs, cache=False)
    models = train_many(instances.Loop(build, how), data, subsets, range(3), runner)
    for seed, model in enumerate(models):
        alone = instances.train(data.take(subsets[seed]), build, training=how, seed=seed)
        torch.testing.assert_close(model.state_dict(), alone.state_dict(), atol=1e-4, rtol=0)


def test_wrong_labels_are_the_most_memorised():
    data, rows = instances.mislabelled(instances.digits().take(slice(400)), 0.05)
    assert (data.y != instances.digits().y[:400]).nonzero()[:, 0].equal(rows)
    scores = instances.memorisation(
        data, training=Training(steps=400, learning_rate=0.02), models=8
    )
    assert scores[rows].mean() > 0.7 > 0.2 > scores.mean()


def test_retraining_closes_a_back_door():
    data, rows, trigger = instances.poisoned(instances.digits(), 0.05, target=3)
    run = instances.prepare(data, rows, training=BRIEF)
    others = run.test.x[run.test.y != 3]
    opened = instances.Examples(trigger(others), torch.full((len(others),), 3))
    assert accuracy(run.original, opened) > 90 > 20 > accuracy(run.retrained, opened)
    assert set(Y[instances.part_of_class((X, Y), 2)].tolist()) == {2}


def test_a_sweep_and_models_that_one_has_already(run):
    trials = experiments.grid("fine-tune", learning_rate=[1e-6, 0.1])
    runs = instances.sweep((X, Y), trials, seeds=[0, 1], training=BRIEF)
    assert "0.1" in experiments.best_settings(runs)["settings"].item()
    given = {"original": run.original, "retrained": run.retrained}
    again = instances.prepare(run.forget.joined(run.retain), range(90), test=run.test, **given)
    assert again.compare([]).iloc[:2, :4].equals(run.compare([]).iloc[:2, :4])
    with pytest.raises(ValueError, match="architecture="):
        again.audit("ssd")


SHARED = nn.Linear(40, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forget": [300]}, "Row 300 is out of range"),
        ({"forget": [-1]}, "Row -1 is out of range"),
        ({"forget": [4, 5, 4]}, "Row 4 is repeated"),
        ({"forget": []}, "forget set is empty"),
        ({"forget": [0.5]}, "whole row numbers"),
        ({"forget": range(300)}, "retain set is all but empty"),
        ({"forget": 1.0}, "above 0 and below 1"),
        ({"forget": 5}, "is unclear"),
        ({"architecture": lambda: SHARED}, "same model or layers twice"),
        ({"architecture": lambda: nn.Sequential(SHARED)}, "same model or layers twice"),
        ({"architecture": SHARED}, "a function that builds"),
        ({"original": SHARED}, "Give test="),
        ({"shadows": 9}, "even"),
    ],
)
def test_bad_input_stops_before_any_training(changes, message, monkeypatch):
    monkeypatch.setattr("unlearnkit.instances.training.train", None)
    with pytest.raises((ValueError, TypeError), match=message):
        instances.prepare((X, Y), **changes)
