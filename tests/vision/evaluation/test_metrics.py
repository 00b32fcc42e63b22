"""The measures, against slow versions and the supplement's tables, and the comparison."""

import copy
from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn.svm import SVC
from torch import nn

from unlearnkit import clue, vision

RESULTS = Path(__file__).resolve().parents[3] / "book" / "results"


def slow_scores(model, data, label):
    def accuracy(split, forgotten):
        part = split[(split.labels == label) == forgotten]
        return 100 * (model(part.images).argmax(1) == part.labels).float().mean().item()

    parts = [(data.train, True), (data.train, False), (data.test, False), (data.test, True)]
    return dict(zip(("ua", "ra", "ta", "forget_test"), (accuracy(*p) for p in parts), strict=True))


def test_the_scores_are_right_with_and_without_the_kept_features(cnn, digits, twos):
    yardstick = vision.Yardstick(digits, 2, cnn)
    new_head, hooked = copy.deepcopy(cnn), copy.deepcopy(cnn)
    new_head.head.weight.data[:, :40] = 0
    hooked.normalise.register_forward_hook(lambda *call: call[2].flip(3))  # with the same weights
    with pytest.warns(UserWarning, match="did not forget"):
        drifted = vision.forget(cnn, *twos, method="drift", epochs=2)
    seen = set()
    for model in (cnn, new_head, hooked, drifted, nn.Sequential(new_head, nn.LogSoftmax(1))):
        expected, scores = slow_scores(model, digits, 2), yardstick.measure(model)
        assert {name: scores[name] for name in expected} == pytest.approx(expected)
        seen.add(tuple(expected.values()))
    assert len(seen) == 4


def test_the_attack():
    draw = torch.Generator().manual_seed(0)
    members, strangers = 1 - 0.1 * torch.rand(300, generator=draw), torch.rand(300, generator=draw)
    assert vision.mia(members, strangers, torch.tensor([0.0, 0.0, 0.0, 0.99])) == 75
    assert vision.mia(strangers, members, torch.tensor([0.0, 0.0, 0.0, 0.99]), prior=0) == 25
    probe = torch.linspace(0, 1, 200)
    x, y = torch.cat([members, strangers])[:, None], [1] * 300 + [0] * 300
    expected = 100 - 100 * SVC(C=3, gamma="auto").fit(x, y).predict(probe[:, None]).mean()
    assert vision.mia(members, strangers, probe, prior=0) == pytest.approx(expected)
    assert vision.mia(members.repeat(20), strangers, probe, prior=0) == pytest.approx(
        expected, abs=2
    )


def test_the_attack_is_steady_where_members_and_strangers_look_alike():
    forgotten, found = torch.linspace(0, 0.3, 50), {0: [], 0.25: []}
    for seed in range(12):
        members, strangers = (
            1 - torch.rand(2, 300, generator=torch.Generator().manual_seed(seed)) ** 8
        )
        for prior, scores in found.items():
            scores.append(vision.mia(members, strangers, forgotten, prior=prior))
    assert min(found[0]) < 10
    assert min(found[0.25]) > 95


def test_the_gap_reproduces_the_supplements_tables():
    paper = pd.read_csv(RESULTS / "supplement.csv").query("table not in (10, 12, 13)")
    assert len(paper) == 88
    misprinted = set()
    for _, rows in paper.groupby(["architecture", "dataset", "class"]):
        retrained = rows.set_index("method").loc["retrain"]
        for _, row in rows.iterrows():
            if abs(vision.gap(row, retrained) - row["gap"]) > 0.021:
                misprinted.add((row["table"], row["dataset"], row["method"]))
    assert misprinted == {(1, "cifar100", "salun"), (11, "cifar100", "zsu")}


@pytest.mark.parametrize(
    ("ua", "ta", "words"),
    [
        (10, 88, "suppressed"),
        (11, 95, "not suppressed"),
        (0, 87, "suppressed, damaged"),
        (100, 11, "not suppressed, wrecked"),
    ],
)
def test_outcomes(ua, ta, words):
    assert vision.outcome({"ua": ua, "ta": ta}, {"ta": 90}) == words


def test_a_model_for_other_data_is_refused(digits):
    with pytest.raises(ValueError, match="3 outputs, and the data 10 classes"):
        vision.Yardstick(digits, 2, vision.SmallCNN(3))


def test_the_boundary_is_as_far_as_stated(cnn, digits):
    images = digits.test.images[:20]
    distance, features = vision.boundary_distance(cnn, images), vision.features(cnn, images)
    rows, chosen = cnn.head.weight.detach(), cnn(images).argmax(1)
    for h, top, far in zip(features, chosen, distance, strict=True):
        directions = nn.functional.normalize(rows - rows[top], dim=1)
        near, beyond = (cnn.head(h + k * far * directions).argmax(1) != top for k in (0.99, 1.01))
        assert (near.any(), beyond.any()) == (False, True)


def test_label_changes_add_up(cnn, digits):
    other, some = copy.deepcopy(cnn), digits.test[:360]
    other.head.bias.data[3] += 9
    table = vision.label_changes(cnn, {"same": cnn, "other": other}, some).groupby("method")
    share = 100 * (cnn(some.images).argmax(1) != other(some.images).argmax(1)).float().mean()
    assert table["changed"].mean().to_dict() == pytest.approx({"same": 0, "other": share.item()})
    assert table.get_group("other")["distance"].is_monotonic_increasing
    assert (
        table.get_group("other")["changed"].iloc[0] > table.get_group("other")["changed"].iloc[-1]
    )


def test_a_comparison_has_its_references_and_controls_and_reports_failure(digits):
    experiment = vision.prepare(digits, "2", forget_size=50)
    table = experiment.compare("CLUE-dependable, ga")
    assert list(table.index) == ["original", "retrain", "clue-dependable", "ga", "drift", "mask"]
    assert table["gap"]["retrain"] == table["ua"]["retrain"] == 0
    assert table["outcome"][["original", "clue-dependable"]].tolist() == [
        "not suppressed",
        "suppressed",
    ]
    same = clue(experiment.original, *digits.forget_set(2, 50))
    assert experiment.models["clue-dependable"].head.weight.equal(same.head.weight)
    assert "wrecked" in experiment.run("rl", learning_rate=0.02)["outcome"]
    assert experiment.run("ga", learning_rate=1e30)["outcome"] == "diverged"
    assert "ga" not in experiment.models
    with pytest.raises(ValueError, match="Did you mean 'salun'"):
        experiment.compare(["salum"])
