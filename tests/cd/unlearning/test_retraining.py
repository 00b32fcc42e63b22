"""The default for a network: the model that training without the leavers gives."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unlearnkit import cd
from unlearnkit.cd.models.storage import as_bytes

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXAM, GONE = cd.simulate(students=40, items=8, skills=3), ["3", "17"]
BRIEF = cd.Settings(max_epochs=6, learning_rate=0.02, batch_size=64)
pytestmark = pytest.mark.filterwarnings("ignore:This model has learned little")


def reloaded(model, folder):
    cd.save_model(model, folder / "model")
    return cd.load_model(folder / "model")


@pytest.mark.parametrize("name", ["privacycd", "neuralcdm", "kancd", "kscd"])
def test_exams_that_differ_only_in_the_leavers_answers_end_in_one_file(tmp_path, name):
    theirs = EXAM.answered_by(GONE)
    other = replace(EXAM, score=np.where(theirs, 1 - EXAM.score, EXAM.score))
    other = other.select(~theirs | (EXAM.item_index > 2))
    expected = as_bytes(cd.train(EXAM.without(GONE), name, 5, settings=BRIEF))
    for exam in (EXAM, other):
        model = reloaded(cd.train(exam, name, 5, settings=BRIEF), tmp_path)
        assert as_bytes(model) != expected
        assert as_bytes(cd.forget(model, exam, GONE)) == expected


def test_earlier_leavers_stay_out_whatever_the_data_holds():
    model = cd.train(EXAM, settings=BRIEF)
    expected = as_bytes(cd.train(EXAM.without(GONE), settings=BRIEF))
    for method in ("retrain", "erase"):
        first = cd.forget(model, EXAM, GONE[0], method)
        assert as_bytes(cd.forget(first, EXAM, GONE[1])) == expected
    assert as_bytes(cd.forget(model, EXAM.without(GONE), GONE)) == expected
    with pytest.raises(ValueError, match="name any hidden students too"):
        cd.forget(cd.forget(model, EXAM, GONE[0], "hif"), EXAM, GONE[1])


@pytest.mark.parametrize("name", ["privacycd", "tally"])
def test_what_only_a_leavers_rows_name_goes_with_them(name):
    rows = [
        (s, i, (s + n) % 2, skill) for s in range(9) for n, (i, skill) in enumerate(["aX", "bY"])
    ]
    log = pd.DataFrame(rows, columns=["student", "item", "score", "skills"])
    own = [(9, "a", 1, "X;Dyslexia support"), (9, "b", 0, "X"), (9, "remedial", 0, "Counting")]
    data = cd.read(pd.concat([log, pd.DataFrame(own, columns=log.columns)], ignore_index=True))
    model = cd.train(data, name, settings=BRIEF)
    assert b"Dyslexia" in as_bytes(model)
    expected = cd.train(cd.read(log), name, settings=BRIEF)
    assert as_bytes(cd.forget(model, data, "9")) == as_bytes(expected)
    with pytest.raises(ValueError, match="lacks 9 of the students who stay"):
        cd.forget(model, cd.read(pd.DataFrame(own, columns=log.columns)), "9")


def test_other_data_is_refused():
    model = cd.train(EXAM, settings=cd.Settings(epochs=1))
    for data, students, options, message in [
        (EXAM.without("5"), GONE, {}, "lacks 1 of the students who stay"),
        (EXAM.select(np.arange(len(EXAM) - 1)), GONE, {}, "1 students who stay are not those"),
        (EXAM, EXAM.students, {}, "Nothing would be retained"),
        (EXAM, [], {}, "Nothing to forget"),
        (EXAM, "nobody", {}, "Unknown student"),
        (EXAM, GONE, {"noise": 0.1}, 'method="erase"'),
    ]:
        with pytest.raises(ValueError, match=message):
            cd.forget(model, data, students, **options)


def test_a_file_without_its_settings_asks_for_them(tmp_path):
    model = cd.train(EXAM, seed=3, settings=replace(BRIEF, dimension=4, hidden=(5,)))
    expected = cd.forget(model, EXAM, GONE).diagnose()
    model.origin = None
    older = reloaded(model, tmp_path)
    with pytest.raises(ValueError, match=r"settings=cd.Settings\(\), seed=0"):
        cd.forget(older, EXAM, GONE)
    found = cd.forget(older, EXAM, GONE, settings=BRIEF, seed=3)  # the sizes are in the file
    pd.testing.assert_frame_equal(found.diagnose(), expected, check_exact=True)


def test_a_stored_origin_still_opens():
    origin = cd.load_model(FIXTURES / "privacycd-origin-2.safetensors").origin
    assert (origin.architecture, origin.seed) == ("privacycd", 7)
    assert origin.settings == cd.Settings(dimension=4, hidden=(3,), epochs=2)
    assert origin.answers == dict.fromkeys("12345", 4)
