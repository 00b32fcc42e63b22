"""Each method beside a slow, obvious version, and what a user can count on."""

import copy
import json
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from torch import nn
from torch.nn.functional import cross_entropy, kl_div

from unlearnkit import fisher_diagonal, hif, instances
from unlearnkit.chapter.results import stored
from unlearnkit.instances import Training

pytestmark = pytest.mark.filterwarnings("ignore:.*took the accuracy")
X, Y = (each[:96] for each in instances.digits())
FORGET, RETAIN = (X[:32], Y[:32]), (X[32:], Y[32:])
WHOLE = Training(steps=16, batch_size=64)  # a batch is then all of the retain set


@pytest.fixture(scope="module")
def model():
    return instances.train((X, Y), training=Training(steps=200))


def same(one, other, atol=0.0):
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=True)
    return all(torch.allclose(a, b, rtol=0, atol=atol) for a, b in pairs)


def by_hand(model, losses, rate):
    model = copy.deepcopy(model)
    adam = torch.optim.Adam(model.parameters())
    for step, loss in enumerate(losses):
        done = (step + 0.5) / len(losses)
        adam.param_groups[0]["lr"] = rate * min(10 * done, (1 - done) / 0.9)
        adam.zero_grad()
        loss(model).backward()
        adam.step()
    return model


def test_fine_tuning_neggrad_and_scrub_are_their_formulas(model):
    def loss(m, data):
        return cross_entropy(m(data[0]), data[1])

    def apart(m, data):
        ours, theirs = ((each(data[0]) / 4).log_softmax(1) for each in (m, model))
        return 16 * kl_div(ours, theirs.detach(), reduction="batchmean", log_target=True)

    def stay(m):
        return 0.99 * loss(m, RETAIN) + 0.001 * apart(m, RETAIN)

    cases = [
        ("fine-tune", {}, [lambda m: loss(m, RETAIN)] * 4),
        (
            "neggrad+",
            {"weight": 0.3},
            [lambda m: 0.7 * loss(m, RETAIN) - 0.3 * loss(m, FORGET)] * 2,
        ),
        ("scrub", {"rounds": 1}, [lambda m: -apart(m, FORGET), stay, stay, stay]),
    ]
    for method, settings, losses in cases:
        ours = instances.forget(
            model, FORGET, RETAIN, method, training=WHOLE, learning_rate=1e-3, **settings
        )
        theirs = by_hand(model, losses, 1e-3)
        moved = (theirs[1].weight - model[1].weight).norm()
        # SCRUB's first gradient is 0 but for rounding, which Adam magnifies.
        most = 0.5 if method == "scrub" else 0.01
        assert (ours[1].weight - theirs[1].weight).norm() < most * moved, method


def test_random_labels_and_salun_unlearn_and_salun_moves_only_salient_weights(model):
    slopes = torch.autograd.grad(cross_entropy(model(FORGET[0]), FORGET[1]), [*model.parameters()])
    size = torch.cat([each.abs().flatten() for each in slopes])
    for method, settings in (("rl", {}), ("salun", {"share": 0.2})):
        new = instances.forget(
            model, FORGET, RETAIN, method, learning_rate=0.01, budget=2, **settings
        )
        assert (new(FORGET[0]).argmax(1) == FORGET[1]).float().mean() < 0.4
    pairs = zip(new.parameters(), model.parameters(), strict=True)
    moved = torch.cat([(a != b).flatten() for a, b in pairs])
    assert size[moved].min() >= size.quantile(0.799)


def test_hif_is_the_papers(model):
    loss = nn.CrossEntropyLoss(reduction="none")
    settings = {"alpha": 2.0, "strength": 0.8, "beta": 0.02}
    expected = hif(
        model, *(fisher_diagonal(model, [s], loss) for s in (FORGET, RETAIN)), **settings
    )
    assert same(instances.forget(model, FORGET, RETAIN, "hif", **settings), expected)
    assert not same(expected, model)


class Odd(nn.Module):
    """Weights that no layer resets, attention, and BatchNorm."""

    def __init__(self):
        super().__init__()
        self.norm, self.attention = nn.BatchNorm1d(64), nn.MultiheadAttention(64, 2)
        self.weight = nn.Parameter(torch.randn(10, 64) / 8)
        self.scale = nn.Parameter(torch.ones(10))

    def forward(self, x):
        x = self.norm(x)[None]
        return self.attention(x, x, x)[0][0] @ self.weight.T * self.scale


@pytest.mark.parametrize("architecture", [None, Odd])
def test_the_default_owes_nothing_to_the_old_weights(architecture):
    one, other = (
        instances.train(data, architecture, training=WHOLE, seed=seed)
        for seed, data in enumerate([(X, Y), RETAIN])
    )
    assert same(*(instances.forget(each, FORGET, RETAIN) for each in (one, other)))


def test_noise_cannot_be_drawn_again_without_the_old_weights(model):
    other = instances.train(RETAIN, training=WHOLE)
    settings = {"noise": 1.0, "learning_rate": 1e-9}
    one, two = (
        instances.forget(m, FORGET, RETAIN, "noise-repair", **settings) for m in (model, other)
    )
    assert not same(one, two, 0.01)
    assert same(one, instances.forget(model, FORGET, RETAIN, "noise-repair", **settings))


@pytest.mark.parametrize(("epsilon", "steps"), [(0.1, 1), (1, 1), (1, 10), (8, 50)])
def test_the_certificate_holds_for_the_worst_drift(epsilon, steps):
    """Two walks that end 2·reach apart are one Gaussian mechanism, whose δ has a closed form."""
    shift = 2 * 3.0 / (instances.noise_for(epsilon, 1e-5, 3.0, steps) * steps**0.5)
    tails = [norm.cdf(sign * shift / 2 - epsilon / shift) for sign in (1, -1)]
    assert 1e-9 < tails[0] - math.exp(epsilon) * tails[1] < 1e-5


def test_certified_weights_are_clipped_and_noised_as_stated(model, monkeypatch):
    settings = {"epsilon": 4.0, "spread": 0.1, "noisy_steps": 5, "budget": 0}
    new = instances.forget(model, FORGET, RETAIN, "certified", **settings)
    assert new.certificate == (4, 1e-5)
    assert new[1].weight.std().item() == pytest.approx(0.1, rel=0.05)
    assert not hasattr(instances.forget(new, FORGET, RETAIN, "neggrad+"), "certificate")
    silent = SimpleNamespace(normal=lambda mean, sigma, count: np.zeros(count))
    monkeypatch.setattr("unlearnkit.instances.methods.secret_generator", lambda *_: silent)
    quiet = instances.forget(model, FORGET, RETAIN, "certified", **settings)
    reach = 0.1 / 5**0.5 / instances.noise_for(4, 1e-5, 1, 5)
    assert 0.3 * reach < nn.utils.parameters_to_vector(quiet.parameters()).norm() <= reach * 1.001


def vandal(model, forget, retain):
    for each in (*model.parameters(), *forget, *retain):
        each.detach().zero_()
    return model


@pytest.mark.parametrize("method", [*instances.METHODS, vandal])
def test_nothing_that_was_given_changes(method):
    model = instances.train((X, Y), Odd, training=WHOLE).train()
    before, state, x = copy.deepcopy(model), torch.get_rng_state(), X.clone()
    with torch.no_grad():
        new = instances.forget(model, FORGET, RETAIN, method)
    assert (same(model, before), X.equal(x), state.equal(torch.get_rng_state())) == (True,) * 3
    assert (new is not model, new.training, model.training) == (True,) * 3


def test_frozen_weights_are_kept_only_on_the_users_word(model):
    partly = copy.deepcopy(model)
    partly[1].requires_grad_(False)
    with pytest.raises(ValueError, match="frozen_is_clean"):
        instances.forget(partly, FORGET, RETAIN)
    new = instances.forget(partly, FORGET, RETAIN, frozen_is_clean=True)
    assert (new[1].weight.equal(model[1].weight), new[3].weight.equal(model[3].weight)) == (
        True,
        False,
    )
    assert same(
        *(instances.forget(m, FORGET, RETAIN) for m in (partly.requires_grad_(False), model))
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forget": (X[:0], Y[:0])}, "forget set is empty"),
        ({"retain": ([], [])}, "retain set is empty"),
        ({"retain": (X, Y)}, "in the retain set too"),
        ({"forget": (X[:3], Y[:2])}, "as many labels"),
        ({"forget": (X[:3] * np.nan, Y[:3])}, "Row 0 .* NaN"),
        ({"forget": (X[:3], Y[:3] + 10)}, "has 10 outputs"),
        ({"forget": (X[:3], Y[:3] + 0.5)}, "whole numbers"),
        ({"forget": (X[:3, :5], Y[:3])}, "cannot take the inputs"),
        ({"forget": (pd.DataFrame({"a": ["x"]}), [0])}, "get_dummies"),
        ({"forget": X}, "a pair"),
        ({"method": "finetune"}, "Did you mean 'fine-tune'"),
        ({"method": "ssd", "alfa": 1}, "Did you mean 'alpha'"),
        ({"method": "noise-repair", "noise": 2}, "from 0 to 1"),
        ({"method": lambda model, forget, retain: None}, "must return a model"),
    ],
)
def test_bad_input(model, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        instances.forget(model, **{"forget": FORGET, "retain": RETAIN} | changes)


def test_a_much_worse_model_is_not_handed_over_in_silence(model):
    with pytest.warns(UserWarning, match="took the accuracy"):
        instances.forget(model, FORGET, RETAIN, training=Training(steps=1))


def test_the_defaults_are_the_tuned_ones():
    for _, row in stored("instances-tuning-features").iterrows():
        defaults = instances.Experiment.check(row["method"], {})
        assert json.loads(row["settings"]).items() <= defaults.items()
