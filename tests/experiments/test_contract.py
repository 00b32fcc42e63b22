"""Each domain keeps one contract, and no impostor passes its audit."""

import pandas as pd
import pytest
import torch

import unlearnkit
from benchmarks.impostors import DOMAINS, IMPOSTORS
from unlearnkit._core.checksums import Fingerprints

DEFAULTS = {"cd": "retrain", "vision": "regrow", "instances": "retrain"}  # language has none


@pytest.fixture(scope="module", params=DOMAINS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def run(name):
    return DOMAINS[name].prepare(0)


@pytest.fixture(scope="module")
def methods(name, run):
    return DOMAINS[name].methods(run)


def state_of(run):
    """The original with its modes, the data, and the global random numbers."""
    held = ("forget", "retain", "images", "labels", "split")
    data = [getattr(run, name) for name in held if hasattr(run, name)]
    modes = [layer.training for layer in run.original.modules()]
    return Fingerprints()((run.original.state_dict(), modes, data, torch.get_rng_state()))


def test_all_stands_for_the_methods_with_the_default(name, run):
    listed = getattr(unlearnkit, name).METHODS
    assert [method for method, _ in run.checked("all")] == list(listed)
    assert name == "language" or DEFAULTS[name] in listed


def test_a_comparison_has_the_two_ends_the_methods_and_the_controls(run):
    def mine(model, forget, retain):
        return model

    table = run.compare([mine, "retrain"])
    assert list(table.index) == ["original", "retrain", "mine", *run.CONTROLS]
    assert "verdict" not in table
    assert "damaged" not in str(table.loc["retrain"])


def test_a_method_gets_what_it_names_in_any_order(run):
    got = {}

    def usual(model, forget, retain):
        got["usual"] = Fingerprints()((forget, retain))
        assert type(forget) is type(retain)
        return model

    def other(retain, seed, model, *, forget, strength=1):
        got["other"] = Fingerprints()((forget, retain))
        assert (seed, strength) == (run.seed, 2)
        return model

    run.compare([usual, (other, {"strength": 2})])
    assert got["usual"] == got["other"]


def test_a_method_cannot_change_what_it_is_given(run):
    def vandal(model, forget, retain):
        for weight in model.train().parameters():
            weight.detach().zero_()
        for each in (forget, retain):
            if isinstance(each, list):
                each.clear()
            for field in ("x", "pixels"):
                if hasattr(each, field):
                    getattr(each, field).zero_()
        return model

    run.compare([])
    before = state_of(run)
    run.compare([vandal])
    assert state_of(run) == before


def test_doing_nothing_leaks_and_retraining_passes(run, methods):
    before = state_of(run)
    table = run.audit(["original", "retrain", methods["honest"]])
    assert table["verdict"].to_dict() == {"original": "leak", "retrain": "pass", "honest": "pass"}
    assert (table["reason"] != "").tolist() == [True, False, False]
    assert state_of(run) == before


@pytest.mark.parametrize("impostor", IMPOSTORS)
def test_no_impostor_passes(run, methods, impostor):
    (row,) = run.audit(methods[impostor]).to_dict("records")
    assert row["verdict"] in ("leak", "unclear")
    assert row["reason"]


def test_a_method_that_hands_back_the_original_from_elsewhere_does_not_pass(run):
    assert run.audit(lambda model, forget, retain: run.original)["verdict"].item() != "pass"


def test_the_same_seed_gives_the_same_table(name, run, methods):
    again = DOMAINS[name].prepare(0)
    theirs = DOMAINS[name].methods(again)
    pd.testing.assert_frame_equal(run.audit(methods["part"]), again.audit(theirs["part"]))
