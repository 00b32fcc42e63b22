"""A function goes wherever a method's name does, and a class wherever an architecture's does."""

import random
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from unlearnkit import cd, hif

EXAM = cd.simulate(students=120, items=10, skills=3)
QUICK = cd.Settings(epochs=2)
AFRESH = {"ratios": [0.2], "seeds": [0, 1], "settings": QUICK, "runner": cd.Runner(cache=False)}


def my_hif(model, data, students, *, importance_of, strength=0.8):
    return hif(model, importance_of("forget"), importance_of("retain"), strength=strength)


def vandal(model, data, students, importance_of):
    importance_of("forget")["student.weight"].zero_()
    for parameter in model.parameters():
        parameter.detach().zero_()
    data.score[:] = 0
    students.clear()
    return model


def rows(runs, name):
    return runs[runs["model"] == name].drop(columns=["model", "settings", "rtrr"]).to_numpy()


@pytest.fixture(scope="module")
def auditor():
    return cd.Auditor(EXAM, 0.2, 3, settings=QUICK, references=3, shadows=6)


def test_a_function_gets_the_rows_of_the_name_that_it_copies_even_after_a_vandal():
    trials = [vandal, *cd.grid(my_hif, strength=[0.3, 0.9])]
    theirs = cd.sweep(EXAM, trials, **AFRESH)
    ours = cd.sweep(EXAM, [("hif", {"strength": s}) for s in (0.3, 0.9)], **AFRESH)
    assert (rows(theirs, "my_hif") == rows(ours, "hif")).all()
    assert cd.best_settings(theirs)["cost"].iloc[-1] == cd.best_settings(ours)["cost"].iloc[0]
    mean, half = cd.interval(theirs.query("model == 'vandal'")["mia_auc"])
    assert cd.summary(theirs).loc[("vandal", "{}"), "mia_auc"] == f"{mean:.3f} ± {half:.3f}"

    table = cd.study(EXAM, 0.2, methods=[vandal, my_hif, "hif"], settings=QUICK).iloc[:, :4]
    assert list(table.index) == ["original", "retrain", "vandal", "my_hif", "hif"]
    assert table.loc["my_hif"].equals(table.loc["hif"])


def test_a_vandal_leaves_the_auditors_models_as_they_were(auditor):
    before = auditor.check("hif").table
    auditor.check(vandal)
    pd.testing.assert_frame_equal(auditor.check(my_hif).table, before)


def test_the_seed_reaches_a_method_by_name_by_keyword_and_through_global_draws(auditor):
    seen = []

    def noting(model, data, students, seed=None):
        seen.append((seed, torch.rand(1).item(), np.random.rand(), random.random()))  # noqa: NPY002
        return model

    state, experiment = random.getstate(), auditor.experiment
    experiment.compare(methods=noting)
    cd.sweep(EXAM, noting, **AFRESH | {"seeds": [3, 4]})
    cd.forget(experiment.original, EXAM, "1", partial(noting, seed=9))
    assert [each[0] for each in seen] == [3, 3, 4, 9]
    assert seen[0] == seen[1]
    assert all(a != b for a, b in zip(seen[1], seen[2], strict=True))
    assert random.getstate() == state

    seen.clear()
    auditor.check(noting)
    assert (seen[0][0], len(set(seen))) == (3, 7)  # the attacker does not share its draws
    expected = experiment.evaluate(experiment.request(3).run("hessian"))
    assert experiment.compare(methods="hessian").loc["hessian", "auc"] == expected["auc"]
    assert experiment.evaluate(experiment.request(0).run("hessian")) != expected


def test_an_edited_function_is_not_served_from_the_cache(tmp_path):
    found = []
    for strength in (0.1, 0.9, 0.1):
        source = f"def mine(*request): return cd.forget(*request, 'hif', strength={strength})"
        exec(source, namespace := {"cd": cd})
        options = AFRESH | {"seeds": [0], "runner": cd.Runner(cache=tmp_path)}
        found.append(cd.sweep(EXAM, namespace["mine"], **options)["profile_left"].iloc[-1])
    assert found[0] == found[2] != found[1]
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ([lambda m, d, s: m, lambda m, d, s: m], "Two rows would be called '<lambda>'"),
        ([("hif", {"beta": 0.1}), "hif"], "use sweep"),
        ([(my_hif, {"strenght": 1})], "Did you mean 'strength'"),
        ([lambda a, b, c, d: a], r"\(model, data, students\)"),
        ([3], "a name, a function"),
    ],
)
def test_a_bad_method_stops_before_any_training(monkeypatch, methods, message):
    monkeypatch.setattr("unlearnkit.cd.experiment.prepare", None)
    with pytest.raises((TypeError, ValueError), match=message):
        cd.study(EXAM, methods=methods)


def test_a_function_that_returns_nothing_is_told_so(auditor):
    with pytest.raises(TypeError, match="must return a model; got None"):
        auditor.check(lambda model, data, students: None)


def test_a_sharded_model_enters_the_audit():
    shards = partial(cd.train_sharded, shards=2)
    settings = cd.Settings(epochs=6, learning_rate=0.01)
    auditor = cd.Auditor(
        EXAM, 0.25, architecture=shards, settings=settings, references=3, shadows=6
    )
    original, exact = auditor.check("original"), auditor.check("sisa")
    assert original.verdict == "leak"
    assert original.table["value"]["ability_weights"] > 0.5
    assert not exact.table["flagged"].iloc[:8].any()


class Bilinear(cd.DiagnosisModel):
    """It has no hook but respond, free signs, and torch's own dropout."""

    def __init__(self, data, dimension=4):
        super().__init__(data, dimension)
        self.out = nn.Sequential(nn.Dropout(0.1), nn.Linear(3 * dimension, 1))

    def respond(self, student_row, item_row, item):
        return self.out(torch.cat([student_row, item_row, student_row * item_row], -1))[..., 0]


def test_an_architecture_of_ones_own_trains_repeats_and_is_not_clamped():
    settings, state = cd.Settings(epochs=20, learning_rate=0.02), torch.get_rng_state()
    model, again, other = (cd.train(EXAM, Bilinear, seed, settings=settings) for seed in (0, 0, 1))
    assert model.out[1].weight.equal(again.out[1].weight)
    assert not model.out[1].weight.equal(other.out[1].weight)
    assert torch.get_rng_state().equal(state)
    assert model.out[1].weight.min() < 0
    assert cd.utility(model, EXAM)["auc"] > 0.75
    chances = model.predict("1", EXAM.items)
    expected = [chances[needs].mean() for needs in EXAM.q_matrix.T]
    np.testing.assert_allclose(model.diagnose("1").iloc[0], expected, rtol=1e-5)
    for given, width in ((QUICK, 4), (cd.Settings(dimension=32, epochs=1), 32)):
        assert cd.train(EXAM, Bilinear, settings=given).student.embedding_dim == width


def test_each_method_runs_on_it_and_its_own_constraint_is_kept(tmp_path):
    class Bounded(Bilinear):
        def constrain(self):
            self.student.weight.detach().clamp_(-0.01, 0.01)

    runs = cd.sweep(EXAM, "all", architecture=Bilinear, **AFRESH | {"seeds": [0]})
    assert (set(runs["architecture"]), len(runs), runs["auc"].notna().all()) == (
        {"Bilinear"},
        8,
        True,
    )
    model = cd.train(EXAM, Bounded, settings=QUICK)
    assert cd.forget(model, EXAM, "1", "ga").student.weight.abs().max() <= 0.01
    with pytest.raises(TypeError, match="state_dict"):
        cd.save_model(model, tmp_path / "model")


@pytest.mark.parametrize("build", [lambda data: nn.Linear(1, 1), cd.DiagnosisModel])
def test_what_cannot_be_trained_is_told_what_it_lacks(build):
    with pytest.raises(TypeError, match=r"subclass of cd.DiagnosisModel with a method respond"):
        cd.train(EXAM, build)


def test_settings_are_equal_only_if_they_build_the_same_models():
    assert cd.Settings() == cd.Settings(epochs=None) != cd.Settings(hidden=(64, 32))
    assert len({cd.Settings(), cd.Settings(), cd.Settings(dimension=32)}) == 2
    assert cd.Settings().shape("privacycd") == {"dimension": 32, "hidden": (64, 32), "dropout": 0}


def test_a_method_can_ask_for_the_retained_answers():
    def again(model, data, students, retained):
        assert len(retained) == len(data) - data.answered_by(students).sum()
        return model

    brief = cd.Settings(epochs=1)
    assert "again" in cd.study(EXAM, 0.2, methods=again, settings=brief).index


def test_models_that_one_has_already_are_used_if_they_fit_the_protocol():
    brief, split = cd.Settings(epochs=2), cd.split(EXAM, 0.2, 0)
    original = cd.train(split.original_data, settings=brief)
    expected = cd.prepare(EXAM, 0.2, settings=brief)
    for given in ({}, {"retrained": expected.retrained}):
        experiment = cd.prepare(EXAM, 0.2, original=original, **given)
        assert experiment.original is original
        assert experiment.compare().iloc[:, :4].equals(expected.compare().iloc[:, :4])
    for wrong in (cd.train(EXAM, settings=brief), cd.train(EXAM, "tally")):
        with pytest.raises(ValueError, match="original_data"):
            cd.prepare(EXAM, 0.2, original=wrong, retrained=expected.retrained)
