from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from unlearnkit import cd

EXAM = cd.simulate(students=40, items=8, skills=2)
QUICK = cd.Settings(learning_rate=0.02, patience=1, max_epochs=4)


def weights(sharded):
    return {
        shard: (model.students, [p.detach().numpy().tobytes() for p in model.parameters()])
        for shard, model in sharded.models.items()
    }


@settings(max_examples=8)
@given(
    gone=st.lists(st.sampled_from(EXAM.students), min_size=2, max_size=30, unique=True),
    shards=st.sampled_from([1, 3, 16]),
    name=st.sampled_from(["privacycd", "kancd"]),
)
def test_forgetting_is_bit_for_bit_training_without_them(gone, shards, name):
    model = cd.train_sharded(EXAM, shards, name, settings=QUICK)
    forgetful = cd.forget(cd.forget(model, EXAM, gone[0]), EXAM, gone[1:], "sisa")
    never = cd.train_sharded(EXAM.without(gone), shards, name, settings=QUICK)
    assert weights(forgetful) == weights(never) != weights(model)


def test_one_request_retrains_one_shard_and_each_student_is_served_by_their_own():
    model = cd.train_sharded(EXAM, 4, settings=QUICK)
    forgetful = cd.forget(model, EXAM, "7")
    changed = [k for k in model.models if forgetful.models[k] is not model.models[k]]
    assert changed == [model.shard_of("7")]
    for student in ("1", "2", "3", "40"):
        own = model.models[model.shard_of(student)]
        np.testing.assert_allclose(
            model.predict(student, EXAM.items), own.predict(student, EXAM.items)
        )
        np.testing.assert_allclose(model.diagnose(student), own.diagnose(student))
    each = [m.predict("7", "1", unknown="stranger") for m in forgetful.models.values()]
    assert forgetful.predict("7", "1", unknown="stranger") == pytest.approx(np.mean(each))
    assert cd.utility(model, EXAM)["auc"] > 0.7
    with pytest.raises(ValueError, match="Unknown student '7'"):
        forgetful.predict("7", "1")
    with pytest.raises(ValueError, match="forgets by retraining"):
        cd.forget(model, EXAM, "7", "hif")
    with pytest.raises(ValueError, match="Pass the data"):
        cd.forget(model, EXAM.without("8"), "7")


def test_newcomers_join_their_shards_and_can_be_forgotten_exactly(tmp_path):
    data, brief = cd.simulate(students=12, items=8), cd.Settings(epochs=1)
    late = data.students[2:]
    early = cd.train_sharded(data.without(late), 4, settings=brief)
    joined = cd.enrol(early, data.without(data.students[:2]))
    assert set(joined.students) == set(data.students)
    assert len(joined.models) > len(early.models)
    assert all(joined.shard_of(s) == k for k, m in joined.models.items() for s in m.students)
    assert joined.diagnose(early.students).equals(early.diagnose())

    cd.save_model(joined, tmp_path / "model")
    shard = joined.shard_of(late[0])
    after = cd.forget(cd.load_model(tmp_path / "model"), data, late[0]).models[shard]
    fresh = cd.train_sharded(data.without(late[0]), 4, settings=brief).models[shard]
    assert after.diagnose().equals(fresh.diagnose())


@pytest.mark.parametrize("change", ["score", "threshold", "fewer", "skills"])
def test_forgetting_refuses_data_that_was_not_trained_on(tmp_path, change):
    data = cd.simulate(students=12, items=8)
    data = replace(data, score=0.8 * data.score)
    cd.save_model(cd.train_sharded(data, 2, settings=cd.Settings(epochs=1)), tmp_path / "model")
    other = {
        "score": replace(data, score=data.score[::-1]),
        "threshold": replace(data, threshold=0.9),
        "fewer": data.select(np.arange(len(data) - 1)),
        "skills": replace(data, q_matrix=~data.q_matrix),
    }
    with pytest.raises(ValueError, match="Pass the data that the model was trained on"):
        cd.forget(cd.load_model(tmp_path / "model"), other[change], "1")


def test_a_leaver_goes_however_their_id_is_spaced():
    data = replace(EXAM, students=("Ann Lee", *EXAM.students[1:]), true_mastery=None)
    model = cd.train_sharded(data, 2, settings=QUICK)
    assert set(cd.forget(model, data, "Ann  Lee").students) == set(EXAM.students[1:])


def test_dropping_rows_leaves_the_others_as_they_were():
    model = cd.train_sharded(EXAM, 4, settings=QUICK)
    gone = [*model.models[1].students, model.models[3].students[0]]
    rest = model.without(gone)
    assert list(rest.models) == [0, 2, 3]
    assert set(rest.students) == set(rest.checksums) == set(EXAM.students).difference(gone)
    np.testing.assert_allclose(rest.diagnose(), model.diagnose(rest.students), atol=1e-6)
