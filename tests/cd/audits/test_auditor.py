"""The audit's statistics against known answers, and the audit on models whose state is known."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import norm, spearmanr
from sklearn.metrics import roc_auc_score

from unlearnkit import cd
from unlearnkit.cd import rehearsal
from unlearnkit.cd.attacks import Recovery
from unlearnkit.experiments.attacks import Beliefs, likelihood_ratio


@pytest.fixture(scope="module")
def auditor():
    """Sparse data, on which items remember who answered them."""
    exam = cd.simulate(students=400, items=1500, skills=4)
    exam = exam.select(np.random.default_rng(0).random(len(exam)) < 0.025)
    settings = cd.Settings(epochs=3, learning_rate=0.005)
    return cd.Auditor(exam, 0.15, settings=settings, references=4, shadows=9)


def flagged(report):
    return set(report.table.query("flagged").index)


def test_it_fails_the_original_and_passes_retraining(auditor):
    original = auditor.check("original")
    assert original.verdict == "leak"
    assert flagged(original) >= set(rehearsal.ATTACKS) - {"paper", "one_student"}
    report = auditor.check("retrain")
    assert report.verdict == "pass", report
    assert "lists the students' ids" in str(report)
    assert len(report.plot().axes) == 10


def test_only_taking_off_its_blur_catches_erase(auditor):
    blurred, bare = auditor.check("erase"), auditor.check("erase", noise=0)
    assert flagged(blurred) == {"unblurred"}
    assert "lists the students' ids" not in str(blurred)
    assert blurred.table["value"]["unblurred"] == pytest.approx(
        bare.table["value"]["u_lira"], abs=0.01
    )


def test_it_finds_what_dropping_rows_leaves_in_the_items(auditor):
    found = flagged(auditor.check("drop-rows"))
    assert found == {"known_record", "u_lira", "unblurred", "one_student"}


def test_it_undoes_shrinking_and_sees_zeroed_rows(auditor):
    original, shrunk = (auditor.check("fim", strength=s).table["value"] for s in (0, 0.9))
    assert shrunk["ability_weights"] == pytest.approx(original["ability_weights"], abs=0.01)
    zeroed = auditor.check("fim", strength=1)
    assert "refitted" in flagged(zeroed)
    assert zeroed.table["value"]["ability_weights"] == 0


def test_a_method_that_wrecks_the_model_does_not_pass(auditor):
    def wreck(model, data, students):
        broken = cd.forget(model, data, students, "erase")
        broken.student.weight.detach().neg_()
        return broken

    report = auditor.check(wreck)
    assert (report.method, report.table["flagged"]["test_auc"]) == ("wreck", True)
    assert report.verdict != "pass"


@pytest.mark.parametrize("students", [8, 25, 100])
def test_too_few_students_cannot_give_a_pass(students):
    exam = cd.simulate(students=students, items=12, skills=2)
    assert cd.audit(exam, "retrain", settings=cd.Settings(epochs=1)).verdict == "unclear"


def test_one_student_who_was_learned_again_is_a_leak():
    exam = cd.simulate(students=200, items=20, skills=3)
    best = exam.mean_scores().idxmax()
    leavers = [best, *[one for one in exam.students if one != best][:39]]
    run = cd.prepare(exam, leavers, settings=cd.Settings(epochs=3, learning_rate=0.02))
    assert set(run.split.students["forget"]) == set(leavers)

    def all_but_one(data, students):
        gone = [one for one in students if one != best]
        return cd.train(data.select(~data.answered_by(gone)), settings=run.settings)

    assert run.audit(all_but_one)["reason"].item() == "one_student"


def test_bad_input_stops_before_any_training(exam, monkeypatch):
    monkeypatch.setattr("unlearnkit.cd.auditing.prepare", None)
    with pytest.raises(ValueError, match="Did you mean 'erase'"):
        cd.audit(exam, "erases")
    with pytest.raises(ValueError, match="has no settings"):
        cd.audit(exam, "retrain", alpha=2)
    with pytest.raises(ValueError, match="multiple of 3"):
        cd.Auditor(exam, shadows=10)


def test_shuffling_gives_mann_and_whitneys_standard_error():
    rng = np.random.default_rng(0)
    belief, member = rng.normal(size=21), np.arange(21) < 7
    copies = Beliefs(belief.repeat(5), member.repeat(5), np.arange(21).repeat(5))
    for each in (Beliefs(belief, member), copies):
        assert rehearsal._by_chance(each) == pytest.approx((22 / (12 * 7 * 14)) ** 0.5, rel=0.15)


@given(seed=st.integers(0, 999), size=st.integers(3, 40))
def test_the_figures_equal_scikit_learns_and_scipys(seed, size):
    rng = np.random.default_rng(seed)
    belief, member = (
        rng.integers(5, size=size) + np.arange(size) // 2 * 9.0,
        np.arange(size) % 2 > 0,
    )
    assert Beliefs(belief, member).figure() == pytest.approx(roc_auc_score(member, belief))
    truth = rng.normal(size=size)
    assert Recovery(belief, truth, True).figure() == pytest.approx(spearmanr(belief, truth)[0])
    shrunk = truth.mean() + (truth - truth.mean()) / 2
    assert Recovery(shrunk, truth, False).figure() == pytest.approx(0.8)


def test_resampling_takes_whole_students():
    rng = np.random.default_rng(0)
    belief, member = rng.normal(size=100), np.arange(100) < 50
    copies = Beliefs(belief.repeat(20), member.repeat(20), np.arange(100).repeat(20))
    spread = np.std([copies.figure(rng) for _ in range(500)])
    assert spread == pytest.approx((101 / (12 * 50**2)) ** 0.5, rel=0.15)


def test_the_true_positive_rate_allows_one_false_alarm_in_a_hundred():
    belief = np.r_[np.arange(100), 98.5, 97.5, 200, 0]
    assert Beliefs(belief, np.arange(104) >= 100).found() == 0.5


def test_u_lira_nears_the_best_possible_attack_on_normal_statistics():
    rng = np.random.default_rng(0)
    centre, width = rng.normal(0, 50, 3000), rng.uniform(0.1, 10, 3000)
    inside = np.array([(np.arange(3000) + k) % 3 == 0 for k in range(19)])
    target, *shadows = centre + width * rng.normal(inside * 1.0)
    ratio = likelihood_ratio(target, np.array(shadows), inside[1:])
    best = roc_auc_score(inside[0], (target - centre) / width)  # told each true distribution
    assert best == pytest.approx(norm.cdf(0.5**0.5), abs=0.03)
    assert roc_auc_score(inside[0], ratio) == pytest.approx(best, abs=0.015)
