import copy

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch import nn

from unlearnkit import edge, vision
from unlearnkit.vision.auditing import CHECKS, _discriminant
from unlearnkit.vision.unlearning.detectors import found, without_pictures


class Blind(nn.Module):
    """It sees nothing of an image."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 10)

    def forward(self, images):
        return self.head(images.new_ones(len(images), 4))


@pytest.fixture(scope="module")
def models(cnn, twos):
    with pytest.warns(UserWarning, match="did not forget"):
        drift = vision.forget(cnn, *twos, method="drift")
    quiet = copy.deepcopy(cnn)  # the same function, with features a thousandth of the size
    with torch.no_grad():
        for weight in quiet.body[7].parameters():
            weight /= 1000
        quiet.head.weight *= 1000
    mask = vision.forget(cnn, *twos, method="mask")
    return {"original": cnn, "mask": mask, "drift": drift, "quiet": quiet, "blind": Blind()}


@pytest.fixture(scope="module")
def table(models, digits):
    return vision.audit(models, digits, 2)


def test_it_finds_the_class_in_the_original(table):
    assert list(table.columns) == [*CHECKS, "ta"]
    assert table.loc["original"].drop("hole").min() > 90


def test_the_first_column_is_the_accuracy_on_the_class(table, models, digits):
    images = digits.test[digits.test.labels == 2].images
    right = (models["drift"](images).argmax(1) == 2).double().mean().item()
    assert 0 < right < 1
    assert table.as_is["drift"] == pytest.approx(100 * right)


def test_a_masked_output_hides_the_class_from_no_attacker_who_has_the_weights(table):
    assert table.loc["mask", ["as_is", "batchnorm"]].tolist() == [0, 0]
    assert table.loc["mask", "threshold":"kernel"].equals(
        table.loc["original", "threshold":"kernel"]
    )


def test_new_statistics_undo_drift(table):
    assert table.as_is["drift"] < 60
    assert table.batchnorm["drift"] == table.batchnorm["original"]


def test_small_features_hide_nothing(table):
    assert table.loc["quiet", "probe":].min() > 90


def test_nothing_is_relearned_where_there_is_nothing(table):
    assert (table.loc["blind", ["threshold", "relearn_1", "relearn_5", "relearn_25"]] == 0).all()


def test_it_repeats_and_changes_no_model(table, cnn, digits):
    before, state = copy.deepcopy(cnn.state_dict()), torch.get_rng_state()
    assert vision.audit({"original": cnn}, digits, "2").equals(table[:1])
    assert all(value.equal(before[name]) for name, value in cnn.state_dict().items())
    assert torch.get_rng_state().equal(state)


def test_recalibrate_stores_the_images_statistics(cnn, twos):
    fresh = vision.recalibrate(cnn, twos[0])
    maps = cnn.body[0](cnn.normalise(twos[0]))
    assert fresh.body[1].running_mean.allclose(maps.mean((0, 2, 3)), atol=1e-5)
    assert fresh.body[1].running_var.allclose(maps.var((0, 2, 3)), atol=1e-4)
    assert all(a.equal(b) for a, b in zip(fresh.parameters(), cnn.parameters(), strict=True))
    assert (fresh.body[1].training, fresh.body[1].momentum) == (False, 0.1)


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_takes_at_most_three_per_cent_of_the_others(seed):
    rng = np.random.default_rng(seed)
    others = torch.from_numpy(rng.integers(200, size=rng.integers(50, 500)).astype(float))
    assert found(others, others) <= 0.03
    assert found(others + 1000, others) == 1


def test_the_direction_is_near_scikit_learns():
    rng = np.random.default_rng(0)
    mixing = np.eye(5) + 0.3 * rng.normal(size=(5, 5))
    others, own = rng.normal(size=(2, 4000, 5)) @ mixing
    own += [1, 0, -1, 0, 2]
    theirs = LinearDiscriminantAnalysis().fit(np.vstack([others, own]), [0] * 4000 + [1] * 4000)
    ours = _discriminant(torch.tensor(own), torch.tensor(others)).numpy()
    assert np.corrcoef(others @ ours, others @ theirs.coef_[0])[0, 1] > 0.97


def test_bad_requests(cnn, digits):
    with pytest.raises(TypeError, match="dictionary"):
        vision.audit(cnn, digits, 2)
    with pytest.raises(ValueError, match="no class 12"):
        vision.audit({"a": cnn}, digits, 12)
    with pytest.raises(ValueError, match="'three' has 3 outputs"):
        vision.audit({"a": cnn, "three": vision.SmallCNN(3)}, digits, 2)
    with pytest.raises(ValueError, match="Raise sample"):
        vision.audit({"a": cnn}, digits, 2, sample=1)


def test_each_small_repair_falls_to_the_next_attack():
    """A made-up last block, which writes each class along a direction of its own."""
    generator = torch.Generator().manual_seed(0)
    ways = torch.linalg.qr(torch.randn(16, 16, generator=generator))[0][:4]
    labels = torch.arange(400) % 4
    x = 3 * ways[labels] + 0.3 * torch.randn(400, 16, generator=generator)

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.write, self.head = nn.Linear(16, 16), nn.Linear(16, 4)
            self.write.weight.data = ways.T @ ways + 0.1 * torch.eye(16)
            self.head.weight.data, self.head.bias.data = ways - ways.mean(dim=0), torch.zeros(4)

        def forward(self, images):
            return self.head(images.flatten(1) + self.write(images.flatten(1)))

    def successes(model):
        images = x.view(-1, 1, 4, 4)
        shares = without_pictures(model, 0, images[labels == 0], images[labels != 0])
        return {name for name, share in shares.items() if share > 0.9}

    model = Block()
    assert {"row_sum", "lost_row", "top_direction"} <= successes(model)
    model = edge.seal(model, (0,), x.view(-1, 1, 4, 4))
    assert "row_sum" in successes(model)
    model = edge.seal(model, (0,), x.view(-1, 1, 4, 4), centre=True)
    assert successes(model) == {"top_direction"}
    model.write.weight.data -= ways[:1].T @ ways[:1] @ model.write.weight.data
    assert "hole" in successes(model)


def test_one_rule_gives_each_verdict():
    nan = float("nan")
    rows = {
        "original": [95, 90, 90],
        "retrain": [20, 50, 90],
        "near": [28, 0, 89],  # the limit is 2.24 × √(2 × 25 × 75 × (1/600 + 1/400)) = 8.9 points
        "beyond": [30, 0, 89],
        "far": [0, 75, 90],
        "wrecked": [0, 0, 10],
        "half": [nan, 50, 90],
    }
    table = pd.DataFrame(rows, ["a", "b", "ta"]).T
    judged = vision.audit_verdicts(table, 600)
    assert judged.verdict.tolist() == ["leak", "pass", "pass", "leak", "leak", "unclear", "pass"]
    assert judged.loc["far", ["attack", "points"]].tolist() == ["b", 25]
    assert "pass" not in set(vision.audit_verdicts(table, 2).verdict)
    assert "pass" not in set(vision.audit_verdicts(table[["a", "b"]], 600).verdict)
    with pytest.raises(ValueError, match="original"):
        vision.audit_verdicts(table[1:], 600)


class Sealed(nn.Module):
    """Its last layer is hidden from the attacks."""

    def __init__(self, model):
        super().__init__()
        self.unused, self.answer = nn.Parameter(torch.zeros(1)), lambda images: model(images)

    def forward(self, images):
        return self.answer(images)


def test_a_model_whose_weights_cannot_be_read_does_not_pass(table, models, digits):
    hidden = vision.audit({"hidden": Sealed(models["mask"])}, digits, 2)
    assert hidden.dropna(axis=1).columns.tolist() == ["as_is", "ta"]
    ends = table.loc[["original", "mask"]].rename({"mask": "retrain"})
    judged = vision.audit_verdicts(pd.concat([ends, hidden]), 36)
    assert judged.verdict.tolist() == ["leak", "pass", "unclear"]
