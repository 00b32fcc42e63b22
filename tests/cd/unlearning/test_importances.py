import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from unlearnkit import cd


@pytest.fixture(scope="module")
def case(experiment):
    model, split = experiment.original, experiment.split
    cache = cd.ImportanceCache(model, split.original_data)
    return model, split.answers("forget", "train", "valid"), split.students["forget"], cache


@pytest.mark.parametrize("method", ["fim", "hif"])
def test_their_own_answers_are_enough_for_the_same_edit(experiment, case, method):
    model, theirs, students, cache = case
    cold = cd.forget(model, experiment.split.original_data, students, method)
    for data in (
        theirs,
        experiment.split.original_data.without(experiment.split.students["retain"]),
    ):
        warm = cd.forget(model, data, students, method, cache=cache)
        pairs = zip(warm.parameters(), cold.parameters(), strict=True)
        assert sum(int((a != b).sum()) for a, b in pairs) <= 2  # a ratio may lie at α exactly
    assert not cold.student.weight.equal(model.student.weight)


def test_what_remains_is_the_retain_importance(experiment, case):
    model, theirs, _, cache = case
    found = cache.without(cd.importance(model, theirs), len(theirs))
    for name, expected in cd.importance(model, experiment.split.retained_data).items():
        torch.testing.assert_close(found[name], expected, rtol=0, atol=1e-5 * float(expected.max()))


def test_a_stale_cache_is_refused(experiment, case):
    model, theirs, students, cache = case
    nudged = copy.deepcopy(model)
    nudged.network[-1].bias.detach().add_(1e-4)
    with pytest.raises(ValueError, match="stale"):
        cd.forget(nudged, theirs, students, "hif", cache=cache)
    flipped = replace(theirs, score=np.r_[1 - theirs.score[0], theirs.score[1:]])
    one_missing = theirs.select(~theirs.answered_by(students[0]))
    for changed in (flipped, one_missing, theirs.select(np.arange(1, len(theirs)))):
        with pytest.raises(ValueError, match=f"student '{students[0]}' are not those"):
            cd.forget(model, changed, students, "hif", cache=cache)
    with pytest.raises(ValueError, match="fim and hif only"):
        cd.forget(model, theirs, students, "ssd", cache=cache)
    with pytest.raises(ValueError, match="Nothing would be retained"):
        cd.forget(model, experiment.split.original_data, model.students, "hif", cache=cache)


def test_the_cache_checks_a_students_answers_however_their_id_is_spaced(experiment, case):
    model, theirs, students, cache = case
    flipped, typed = replace(theirs, score=1 - theirs.score), f" {students[0]}"
    data = experiment.split.original_data
    assert cd.forget(model, data, typed, "hif", cache=cache).students == model.students
    with pytest.raises(ValueError, match=f"student '{students[0]}' are not those"):
        cd.forget(model, flipped, typed, "hif", cache=cache)
