"""The tally model against a slow version in fractions, and its file against a fresh one's."""

import math
import warnings
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import minimize
from scipy.special import expit, logit

from unlearnkit import cd
from unlearnkit.cd.models import tally

pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.cd.ReadingWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
EXAM = cd.simulate(students=60, items=12, skills=3)
SKILLS = {"q1": "a", "q2": "b", "q10": "a;b", "Q": "c", "é": "b;d", "none": ""}
IDS = ["007", "7", "10", "Zoë", "=1", "s-2"]


def saved(model, folder):
    cd.save_model(model, folder / "model")
    return (folder / "model").read_bytes()


def shuffled(exam, rng):
    """The same answers, with the rows, the students and the items each in another order."""
    students, items = rng.permutation(len(exam.students)), rng.permutation(len(exam.items))
    return replace(
        exam,
        students=tuple(exam.students[n] for n in students),
        items=tuple(exam.items[n] for n in items),
        q_matrix=exam.q_matrix[items],
        student_index=students.argsort()[exam.student_index],
        item_index=items.argsort()[exam.item_index],
    ).select(rng.permutation(len(exam)))


@settings(max_examples=30)
@given(
    answers=st.lists(
        st.lists(
            st.tuples(st.sampled_from(list(SKILLS)), st.integers(0, 1)), min_size=1, max_size=5
        ),
        min_size=len(IDS),
        max_size=len(IDS),
    ),
    moves=st.lists(st.sets(st.sampled_from(IDS[1:]), min_size=1), min_size=1, max_size=4),
    listed=st.booleans(),
)
def test_any_history_ends_on_the_bytes_of_a_fresh_model(tmp_path_factory, answers, moves, listed):
    folder, rng = tmp_path_factory.mktemp("tally"), np.random.default_rng(0)
    rows = [
        (one, *each) for one, own in zip(IDS, answers, strict=True) for each in [*own, ("q1", 1)]
    ]
    log = pd.DataFrame(rows, columns=["student", "item", "score"])
    q_matrix = pd.DataFrame(SKILLS.items(), columns=["item", "skills"])

    def export(students):
        """With no Q-matrix of its own, an export has only the items and skills of its students."""
        table = log[log["student"].isin(students)].merge(q_matrix)
        return shuffled(cd.read(table, q_matrix if listed else None, duplicates="all"), rng)

    present = set(IDS[:3])
    model = cd.train(export(present), "tally")
    for move in moves:
        if leaving := move & present:
            model = cd.forget(model, export(leaving), leaving)
        if coming := move - present:
            model = cd.enrol(model, export(coming))
        present ^= move
        assert saved(model, folder) == saved(cd.train(export(present), "tally", seed=9), folder)
        before, model = model, cd.load_model(folder / "model")
        pd.testing.assert_frame_equal(before.curves(), model.curves(), check_exact=True)
        pd.testing.assert_frame_equal(before.diagnose(), model.diagnose(), check_exact=True)


def test_an_item_and_a_skill_that_only_the_leaver_touched_leave_with_them(tmp_path):
    rows = [("stayer", "q1", 1, "adding"), ("leaver", "q1", 0, "adding")]
    rows += [("leaver", "remedial", 0, "dyscalculia")]
    data = cd.read(pd.DataFrame(rows, columns=["student", "item", "score", "skill"]))
    model = cd.train(data, "tally")
    rest = cd.forget(model, data, "leaver")
    for trace in (b"leaver", b"remedial", b"dyscalculia"):
        assert trace in saved(model, tmp_path)
        assert trace not in saved(rest, tmp_path)
    assert rest.predict_answers(data, unknown="stranger")[1] == pytest.approx(0.5, abs=0.01)


@given(st.integers(0, 1000))
@settings(max_examples=10)
def test_the_sums_are_those_of_a_loop_in_fractions(seed):
    exam = EXAM.select(np.random.default_rng(seed).integers(len(EXAM), size=200))
    model, expected = cd.train(exam, "tally"), np.zeros((12, 64), int)
    answers = list(zip(exam.student_index, exam.item_index, exam.correct.tolist(), strict=True))

    def mastery(own, skill, kappa=12):
        overall = Fraction(sum(y for _, y in own) + 2, len(own) + 4)
        on_skill = [y for j, y in own if exam.q_matrix[j, skill]]
        return (sum(on_skill) + kappa * overall) / (len(on_skill) + kappa)

    for n, (student, item, right) in enumerate(answers):
        others = [(j, y) for m, (i, j, y) in enumerate(answers) if i == student and m != n]
        levels = [
            math.floor(1024 * mastery(others, k)) for k in np.flatnonzero(exam.q_matrix[item])
        ]
        z = np.mean([round(256 * logit((level + 0.5) / 1024)) for level in levels]) / 256
        expected[item, 2 * min(max(math.floor(4 * z) + 16, 0), 31) + right] += 1
        assert model.diagnose(exam.students[student]).iloc[0, 0] == pytest.approx(
            float(mastery([*others, (item, right)], 0, kappa=2))
        )
    assert (model.histograms.toarray() == expected).all()
    assert model.answers().to_numpy().sum() == exam.q_matrix[exam.item_index].sum()


def test_no_processors_logarithm_can_round_the_table_another_way():
    exact = tally.UNIT * logit((np.arange(tally.LEVELS) + 0.5) / tally.LEVELS)
    assert abs(exact - tally.LOGITS).max() < 0.5 - 1e-9  # a logarithm errs by about 1e-13


def test_the_curves_are_the_posterior_modes_also_for_an_item_that_nobody_solves():
    big = cd.simulate(students=3000, items=12, skills=3)
    exam = replace(big, score=np.where(big.item_index == 0, 0, big.score))
    model = cd.train(exam, "tally")
    cells = model.histograms.toarray().reshape(12, -1, 2)

    def mode(counts, centre, spread):
        def surprise(curve):
            z = curve[0] * tally.CENTRES + curve[1]
            fit = counts[:, 0] @ np.logaddexp(0, z) + counts[:, 1] @ np.logaddexp(0, -z)
            return fit + (((curve - centre) / spread) ** 2).sum() / 2

        return minimize(surprise, centre).x

    for item, curve in enumerate(model.curves().to_numpy()):
        alike = (exam.q_matrix == exam.q_matrix[item]).all(axis=1)
        shared = mode(cells[alike].sum(0), [1, 0], (0.5, 1))
        assert curve == pytest.approx(mode(cells[item], shared, (0.25, 0.7)), abs=1e-3)
    own, needs = exam.score.reshape(-1, 12)[4], exam.q_matrix[:, exam.q_matrix[11]]
    z = logit((own @ needs + 12 * (own.sum() + 2) / 16) / (needs.sum(0) + 12)).mean()
    assert model.predict("5", "12") == pytest.approx(expit(curve @ [z, 1]), abs=0.01)
    assert model.predict("5", "12") == model.predict("5", exam.items)[11]


@pytest.mark.parametrize(
    "change",
    [
        lambda e: replace(e, score=np.r_[1 - e.score[0], e.score[1:]]),
        lambda e: replace(e, score=np.r_[np.roll(e.score[:12], 1), e.score[12:]]),
        lambda e: e.select(np.arange(1, len(e))),
        lambda e: e.select(np.r_[0, : len(e)]),
        lambda e: e.without("1"),
        lambda e: replace(e, items=("new", *e.items[1:])),
    ],
)
def test_answers_that_were_not_counted_are_refused(change):
    with pytest.raises(ValueError, match="student '1' are not those that were counted"):
        cd.forget(cd.train(EXAM, "tally"), change(EXAM), ["1", "2"])


def test_bad_requests_name_the_cause():
    model = cd.train(EXAM.without("60"), "tally")
    for students, options, message in [
        ("60", {}, "Unknown student '60'"),
        ([], {}, "Nothing to forget"),
        (model.students, {}, "Nothing would be retained"),
        ("1", {"method": "hif"}, "a tally by subtraction"),
    ]:
        with pytest.raises(ValueError, match=message):
            cd.forget(model, EXAM, students, **options)
    with pytest.raises(ValueError, match="already has"):
        cd.enrol(model, EXAM)
    newcomer = EXAM.select(EXAM.answered_by("60"))
    with pytest.raises(ValueError, match="needs other skills"):
        cd.enrol(model, replace(newcomer, q_matrix=~EXAM.q_matrix))
    with pytest.raises(ValueError, match="needs no shards"):
        cd.train_sharded(EXAM, architecture="tally")


def test_in_a_study_and_an_audit_it_is_retraining_and_dropping_its_rows_is_not():
    exam = cd.simulate(students=400, items=800, skills=4)
    exam = exam.select(np.random.default_rng(0).random(len(exam)) < 0.04)
    table = cd.study(exam, 0.15, architecture="tally").drop(columns="rtrr")
    assert table.loc["erase"].equals(table.loc["retrain"])
    auditor = cd.Auditor(exam, 0.15, architecture="tally", references=3, shadows=6)
    exact = auditor.check()
    assert exact.verdict == "pass"
    assert exact.table["value"].tolist() == pytest.approx(exact.table["retrained"].tolist())
    assert auditor.check("drop-rows").table["value"]["known_record"] > 0.9


def test_a_small_class_gets_a_diagnosis_from_the_tally_and_a_warning_from_the_network():
    exam = cd.simulate(students=32, items=60, skills=4)
    exam = replace(
        exam, score=np.r_[np.zeros(60), np.ones(60), np.random.default_rng(0).random(1800) < 0.6]
    )
    weak, strong = cd.train(exam, "tally").diagnose(["1", "2"]).to_numpy()
    assert weak.max() < 0.05 < 0.95 < strong.min()
    with pytest.warns(UserWarning, match="learned little.*0% to 100%"):
        cd.train(exam)
    with warnings.catch_warnings(action="error"):
        cd.train(cd.simulate(students=32, items=60, skills=4))


@pytest.mark.parametrize("conjunctive", [False, True])
def test_it_diagnoses_better_than_the_overall_score(conjunctive):
    exam = cd.simulate(conjunctive=conjunctive)
    found, truth = cd.train(exam, "tally").diagnose(), exam.true_mastery
    assert found.corrwith(truth).mean() > truth.corrwith(exam.mean_scores()).mean() + 0.05


def test_a_released_file_opens_and_can_still_be_subtracted_from(tmp_path):
    """It also pins the constants: with others, the leaver would be taken out of the wrong bins."""
    answers = pd.read_csv(FIXTURES / "tally-answers-2.csv", dtype={"student": str, "item": str})
    data, model = cd.read(answers), cd.load_model(FIXTURES / "tally-2.safetensors")
    np.testing.assert_allclose(
        model.predict(answers["student"], answers["item"]), answers.chance, atol=1e-6
    )
    fresh = cd.train(data.without("3"), "tally")
    assert saved(cd.forget(model, data, "3"), tmp_path) == saved(fresh, tmp_path)
