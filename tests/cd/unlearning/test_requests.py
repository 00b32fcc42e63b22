import copy

import numpy as np
import pytest
import torch

from unlearnkit import cd
from unlearnkit.cd import requests
from unlearnkit.cd.models.diagnosis import answer_loss


def test_importance_equals_a_loop_over_answers(experiment):
    model, answers = experiment.original, experiment.split.answers("forget").select(np.arange(90))
    squares = [
        [g**2 for g in torch.autograd.grad(answer_loss(model(s, i), y), list(model.parameters()))]
        for s, i, y in zip(*model.tensors(answers), strict=True)
    ]
    found = cd.importance(model, answers).values()
    for values, each in zip(found, zip(*squares, strict=True), strict=True):
        torch.testing.assert_close(values, torch.stack(each).mean(0), rtol=1e-5, atol=1e-14)


@pytest.mark.parametrize(("method", "strangers"), [("fim", 1), ("hif", 0.2)])
def test_which_rows_shrink(experiment, method, strangers):
    model, split = experiment.original, experiment.split
    before = copy.deepcopy(model.state_dict())
    edited = cd.forget(model, split.original_data, iter(split.students["forget"]), method)
    for group, factor in {"forget": 0.2, "nonmember_eval": strangers}.items():
        rows = np.isin(model.students, split.students[group])
        torch.testing.assert_close(edited.student.weight[rows], factor * model.student.weight[rows])
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_bad_requests_name_the_cause(experiment):
    model, data = experiment.original, experiment.split.original_data
    for students, options, message in [
        (["1", "nobody"], {"method": "hif"}, "Unknown student 'nobody'"),
        ([], {"method": "hif"}, "Nothing to forget"),
        (experiment.split.students["nonmember_eval"], {"method": "hif"}, "Nothing to forget"),
        (data.students, {"method": "hif"}, "Nothing would be retained"),
        (["1"], {"method": "magic"}, "Choose from: fim, hif"),
        (["1"], {"method": "fim", "beta": 0.1}, 'use method="hif"'),
    ]:
        with pytest.raises(ValueError, match=message):
            cd.forget(model, data, students, **options)


def test_a_function_may_edit_the_retain_set_too(experiment):
    def vandal(model, retain):
        retain.q_matrix[:] = False
        return model

    data = copy.deepcopy(experiment.split.original_data)
    cd.forget(experiment.original, data, experiment.split.students["forget"], vandal)
    assert data.q_matrix.any(axis=1).all()


@pytest.fixture(scope="module")
def asked(experiment):
    return experiment.request()


def test_one_step_of_gradient_ascent_follows_the_gradients_sign(asked):
    model, settings = asked.model, {"steps": 1, "batch_size": 10**6, "learning_rate": 1e-3}
    student, item, correct = model.tensors(asked.forgotten)
    (slope,) = torch.autograd.grad(
        answer_loss(model(student, item), correct).mean(), model.item.weight
    )
    edited = asked.run("ga", **settings)
    moved = edited.item.weight - model.item.weight
    torch.testing.assert_close(moved, 1e-3 * slope / (slope.abs() + 1e-8), rtol=0, atol=2e-5)
    assert all(p.grad is None for p in edited.parameters())
    assert edited.skill.weight.min() >= 0


def test_ssd_scales_the_forgotten_rows_by_their_share_of_the_answers(asked):
    rows = np.unique(asked.forgotten.student_index)
    expected = asked.model.student.weight.detach().clone()
    expected[rows] *= 2 * len(asked.forgotten) / len(asked.data)
    edited = asked.run("ssd", alpha=10, dampening=2, batch_size=1)
    torch.testing.assert_close(edited.student.weight, expected)


def test_the_hessian_edits_only_the_students_in_its_sample(asked):
    edited = asked.run("hessian", batches=1, batch_size=20, probes=2, strength=0.5)
    changed = (edited.student.weight != asked.model.student.weight).any(1).nonzero().flatten()
    assert 10 < len(changed) <= 20
    assert set(changed.tolist()) <= set(asked.forgotten.student_index)


@pytest.mark.parametrize("method", ["hif", "hessian", "ssd", "ga"])
def test_a_reused_request_gives_what_a_fresh_one_does(experiment, asked, method):
    asked.run("hessian", probes=1)
    asked.run("ssd", batch_size=5000)
    split = experiment.split
    fresh = cd.forget(asked.model, split.original_data, split.students["forget"], method)
    for _ in range(2):
        torch.testing.assert_close(
            asked.run(method).state_dict(), fresh.state_dict(), rtol=0, atol=0
        )


def test_a_reused_importance_is_still_charged_for(experiment, monkeypatch):
    clock = [0.0]

    def slow(model, data):
        clock[0] += 10
        return cd.importance(model, data)

    monkeypatch.setattr(requests, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(requests, "importance", slow)
    request = experiment.request()
    for alpha in (2, 5):
        request.run("hif", alpha=alpha)
        assert request.seconds == 20
    assert clock == [20]
