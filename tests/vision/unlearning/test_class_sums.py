import pytest
import torch
from hypothesis import given, strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from unlearnkit.vision import ClassSums


@given(st.integers(0, 999), st.integers(0, 3))
def test_subtraction_is_retraining_in_any_order(seed, label):
    generator = torch.Generator().manual_seed(seed)
    h, y = 9 * torch.randn(30, 5, generator=generator), torch.arange(30) % 4
    h[4] = h[0]  # one picture twice
    leaves = torch.rand(30, generator=generator) < 0.3
    order = torch.randperm(30, generator=generator)
    whole = ClassSums.of(h[order], y[order], 4)
    stays = ~leaves & (y != label)
    new, retrained = whole.without(h[leaves], y[leaves]), ClassSums.of(h[stays], y[stays], 4)
    assert new.without_class(label) == retrained != whole
    assert new.without_class(label).head().weight.equal(retrained.head().weight)
    assert label not in retrained.head()(h).argmax(1)


def test_it_is_the_linear_discriminant(digits):
    h, y = (256 * digits.train.images.flatten(1)).round() / 256, digits.train.labels
    # Adding half of the mean variance is, up to a factor, shrinking a third of the way to it.
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=1 / 3).fit(h.double(), y)
    assert ClassSums.of(h, y, 10).head().weight.detach() == pytest.approx(
        theirs.coef_ / 1.5, abs=0.01
    )


def test_what_was_never_added_cannot_be_subtracted():
    h, y = torch.eye(3), torch.arange(3)
    sums = ClassSums.of(h, y, 3)
    for wrong in ((h + 0.01, y), (h, y.flip(0)), (h[[0, 0]], y[[0, 0]])):
        with pytest.raises(ValueError, match="not among those"):
            sums.without(*wrong)
    for wrong, message in (
        ((h * torch.nan, y), "within"),
        ((h, y + 1), "label"),
        ((h, y[:2]), "shapes"),
    ):
        with pytest.raises(ValueError, match=message):
            ClassSums.of(*wrong, 3)
