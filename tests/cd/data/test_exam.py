import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from unlearnkit import cd

SCORES = np.array([[1, 0.5], [0, 0.25], [0.75, 1]])


def small():
    return cd.Exam.from_matrix("small", SCORES, np.eye(2))


def test_frame_has_text_ids_and_partial_credit():
    assert small().to_frame().to_dict("list") == {
        "student": ["1", "1", "2", "2", "3", "3"],
        "item": ["1", "2", "1", "2", "1", "2"],
        "score": [1, 0.5, 0, 0.25, 0.75, 1],
    }
    assert small().correct.tolist() == [True, True, False, False, True, True]


def test_select_keeps_a_student_with_no_answers():
    means = small().select(np.array([0, 1, 4])).mean_scores()
    pd.testing.assert_series_equal(
        means, pd.Series([0.75, np.nan, 0.75], ["1", "2", "3"]), check_names=False
    )


@given(st.lists(st.integers(1, 12).map(str), max_size=8))
def test_without_equals_filtering_the_frame(leavers):
    exam = cd.simulate(students=12, items=4, skills=2)
    frame, rest = exam.to_frame(), exam.without(leavers)
    assert rest.to_frame().values.tolist() == frame[~frame.student.isin(leavers)].values.tolist()
    assert set(rest.students) == set(exam.students) - set(leavers)
    assert tuple(rest.true_mastery.index) == rest.students


def test_a_new_student_gets_nobodys_true_mastery(exam):
    mastery = exam.among(["7", "new"]).true_mastery
    assert mastery.loc["7"].equals(exam.true_mastery.loc["7"])
    assert mastery.loc["new"].isna().all()


def test_a_lone_id_is_not_split_into_characters(exam):
    assert set(exam.students) - set(exam.without("12").students) == {"12"}


def test_bad_input_names_the_cause():
    with pytest.raises(ValueError, match="Unknown student '01'"):
        small().without(["1", "01"])
    with pytest.raises(ValueError, match="Divide points"):
        cd.Exam.from_matrix("points", SCORES * 4, np.eye(2))
    with pytest.raises(ValueError, match="a row for each of 2 items"):
        cd.Exam.from_matrix("short", SCORES, np.eye(3))
    with pytest.raises(ValueError, match="students × items"):
        cd.Exam.from_matrix("flat", SCORES[0], np.eye(2))
    with pytest.raises(ValueError, match="only 0 and 1"):
        cd.Exam.from_matrix("numbered", SCORES, [[1, 2], [3, 0]])


def test_simulation_is_seeded_and_follows_its_truth(exam):
    assert np.array_equal(cd.simulate().score, exam.score)
    assert not np.array_equal(cd.simulate(seed=1).score, exam.score)
    assert exam.q_matrix.any(axis=0).all()
    assert exam.q_matrix.any(axis=1).all()
    scores = exam.score.reshape(len(exam.students), -1)
    for skill in range(len(exam.skills)):  # item k tests skill k alone
        assert (
            exam.true_mastery.corrwith(pd.Series(scores[:, skill], exam.students)).argmax() == skill
        )
