"""The rule for a verdict on made-up figures, and the attacks on one model against slow versions."""

from math import nan

import numpy as np
import pytest
from hypothesis import given, strategies as st

from unlearnkit.experiments.attacks import alike
from unlearnkit.experiments.calibrated import calibrated, lift, standings, surprises
from unlearnkit.experiments.verdicts import Evidence, judge

REFERENCES = [{"auc": auc, "other": 0, "accuracy": 90} for auc in (0.49, 0.5, 0.51)]


@pytest.mark.parametrize(
    ("figures", "untouched", "error", "verdict", "reason"),
    [
        ({}, 0.9, 0.02, "pass", ""),
        ({"auc": 0.6}, 0.9, 0.02, "leak", "auc"),
        ({"auc": 0.4}, 0.9, 0.02, "leak", "auc"),
        ({"auc": 0.6, "accuracy": 10}, 0.9, 0.02, "leak", "auc"),
        ({"other": 9}, 0.5, 0.02, "leak", "other"),
        ({"other": -9}, 0.9, 0.02, "pass", ""),  # it tells only when it is high
        ({"accuracy": 87}, 0.9, 0.02, "unclear", "damaged: accuracy"),
        ({"accuracy": nan}, 0.9, 0.02, "unclear", "damaged: accuracy"),
        ({"accuracy": 99}, 0.9, 0.02, "pass", ""),
        ({}, 0.52, 0.02, "unclear", "no attack catches"),
        ({"auc": nan}, 0.9, 0.02, "unclear", "no attack catches"),  # the one that would cannot run
        ({}, 1.0, 0.2, "unclear", "too few cases for auc"),
    ],
)
def test_the_rule(figures, untouched, error, verdict, reason):
    evidence = Evidence(
        {"auc": 0.5, "other": 0, "accuracy": 90} | figures,
        {"auc": untouched, "other": 0},
        REFERENCES,
        utility={"accuracy": 2},
        errors={"auc": error, "other": 1},
        sides={"other": 1},
        ceilings={"auc": 1},
    )
    found = judge(evidence)
    assert found.verdict == verdict
    assert found.reason.startswith(reason)


@given(seed=st.integers(0, 999), scale=st.sampled_from([1e-12, 1e-3, 1e6]))
def test_scaling_changes_no_standing_and_labels_coarsen_them(seed, scale):
    margins, member = np.random.default_rng(seed).normal(size=60), np.arange(60) < 20
    usual = standings(margins, member, margins)
    assert np.array_equal(standings(scale * margins, member, scale * margins), usual)
    assert len(set(usual[~member])) == 40
    labels = np.sign(margins)
    coarse, own = standings(margins, member, labels), standings(labels, member, labels)
    assert np.array_equal(coarse[~member], own[~member])
    assert (coarse <= own).all()  # so that to hide the scores never looks better than the original
    assert np.array_equal(alike(margins, labels), labels)
    assert np.array_equal(alike(margins, scale * margins), scale * margins)


def test_the_lift_is_a_regressions_coefficient_and_its_error_is_right():
    rng = np.random.default_rng(0)
    member, usual = np.arange(300) < 80, rng.normal(size=300)
    classes, gain = np.eye(3)[rng.integers(3, size=300)], member * (1 - usual).clip(min=0)
    honest = 0.8 * usual + classes @ [0.5, 0, -0.5]
    values = honest + 0.3 * gain + rng.normal(size=300)
    slow = np.linalg.lstsq(np.column_stack([gain, usual, classes]), values, rcond=None)[0][0]
    assert lift(values, usual, member, classes)[0] == pytest.approx(slow * gain[member].mean())
    runs = np.array(
        [lift(honest + noise, usual, member, classes) for noise in rng.normal(size=(400, 300))]
    )
    assert runs[:, 0].std() == pytest.approx(runs[:, 1].mean(), rel=0.15)


def test_one_remembered_row_is_named():
    rng = np.random.default_rng(0)
    member, labels = np.arange(400) < 100, np.zeros(400)
    hardness = 3 * rng.normal(size=400)
    hardness[7] = -9
    delivered, *references = hardness + 0.3 * rng.normal(size=(9, 400))
    delivered[7] = 3
    found = calibrated(delivered, delivered, np.array(references), member, labels, labels)
    own, *theirs = (standings(each, member, delivered) for each in (delivered, *references))
    assert surprises(own, np.array(theirs), member)[member].argmax() == 7
    assert found.figures["one_row"] > 5 > 2 > max(each["one_row"] for each in found.references)
