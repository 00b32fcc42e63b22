"""Nothing of a user's model reaches the retrained one, unless they vouch for it."""

import copy
import warnings
from collections import deque

import pytest
import torch
import transformers
from torch import nn
from torch.nn.utils import parametrizations, prune

from unlearnkit import instances, vision
from unlearnkit.instances import Training

X, Y = instances.digits()
FORGET, RETAIN, TEST = (X[:20], Y[:20]), (X[20:200], Y[20:200]), (X[200:600], Y[200:600])
BRIEF = Training(steps=40, learning_rate=0.02)
pytestmark = pytest.mark.filterwarnings("ignore:.*took the accuracy", "ignore::FutureWarning")


def network(*first):
    return nn.Sequential(*first, nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))


class Holding(nn.Module):
    """A layer with some state, which ``update`` may change in training."""

    def __init__(self, name, value, update=None):
        super().__init__()
        self.name, self.update = name, update
        if isinstance(value, torch.Tensor) and name != "plain":
            self.register_buffer(name, value, persistent=name != "unsaved")
        else:
            setattr(self, name, value)

    def forward(self, x):
        state = getattr(self, self.name)
        if self.training and self.update:
            setattr(self, self.name, self.update(state, x.detach()))
        return x - state if isinstance(state, torch.Tensor | float) else x


def average(old, x):
    return 0.9 * old + 0.1 * x.mean(dim=0)


class Scaled(nn.Module):
    """A weight that no layer resets, whose sign depends on the data."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.gain * x


def signed(model, x):
    model[0].gain.data.fill_(1 if x.equal(FORGET[0]) else -1)


def fill(name):
    return lambda model, x: setattr(model[0], name, x.mean(dim=0) / 3)


def as_image():
    return nn.Unflatten(1, (1, 8, 8))


# For each architecture: what is done to it after training, and the state that is refused.
CASES = {
    "plain": (network, None, None),
    "batchnorm": (lambda: network(nn.BatchNorm1d(64)), None, None),
    "our own": (lambda: nn.Sequential(as_image(), vision.SmallCNN()), None, None),
    "typed": (lambda: network(Holding("mean", torch.tensor(0.1307))), None, None),
    "own weight": (lambda: network(Scaled()), signed, None),
    "weight norm": (lambda: network(nn.utils.weight_norm(nn.Linear(64, 64))), None, None),
    "average": (lambda: network(Holding("mean", torch.zeros(64), average)), None, "0.mean"),
    "unsaved": (lambda: network(Holding("unsaved", torch.zeros(64), average)), None, "0.unsaved"),
    "attribute": (lambda: network(Holding("plain", torch.zeros(64), average)), None, "0.plain"),
    "number": (lambda: network(Holding("n", 0.0, lambda n, x: n / 2 + float(x.mean()))), None, "n"),
    "counter": (lambda: network(Holding("mu", torch.zeros(()), lambda n, _: n + 1)), None, "0.mu"),
    "bank": (lambda: network(Holding("bank", [], lambda b, x: deque([x], 2))), None, "0.bank"),
    "measured": (lambda: network(Holding("mean", torch.zeros(64))), fill("mean"), "0.mean"),
    "array": (network, lambda model, x: setattr(model, "seen", {"x": x.numpy()}), "seen"),
    "spectral": (lambda: network(parametrizations.spectral_norm(nn.Linear(64, 64))), None, "_u"),
    "pruned": (network, lambda model, _: prune.l1_unstructured(model[0], "weight", 0.5), "_mask"),
}


def originals(case):
    """Two models that differ only in the rows to forget."""
    architecture, afterwards, _ = CASES[case]
    for x, y in (FORGET, (X[600:620], Y[600:620])):
        data = instances.Examples(*RETAIN).joined(instances.Examples(x, y))
        model = instances.train(data, architecture, training=BRIEF)
        if afterwards:
            afterwards(model, x)
        yield model, (x, y)


def assert_same(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)
    assert one(X).equal(other(X))


@pytest.mark.parametrize("method", ["retrain", "scratch"])
@pytest.mark.parametrize("case", CASES)
def test_two_originals_give_the_same_bytes_or_the_state_is_named(case, method):
    architecture, _, state = CASES[case]
    pairs, options = list(originals(case)), {}
    if state:
        with pytest.raises(ValueError, match=rf"state \[.*{state}.*base="):
            instances.forget(*pairs[0], RETAIN, method)
        options["base"] = architecture()
        if case == "pruned":
            prune.random_unstructured(options["base"][0], "weight", 0.5)
    assert_same(*(instances.forget(*pair, RETAIN, method, **options) for pair in pairs))


def test_a_word_keeps_what_is_fixed_and_never_what_training_moves():
    model, forget = next(originals("measured"))
    assert instances.forget(model, forget, RETAIN, clean=["0.mean"])[0].mean.equal(model[0].mean)
    model, forget = next(originals("average"))
    for method in ("retrain", "certified"):
        with pytest.raises(ValueError, match=r"0\.mean"):
            instances.forget(model, forget, RETAIN, method, clean=["0"])


def test_frozen_batchnorm_gets_new_statistics_all_the_same():
    results = []
    for model, forget in originals("batchnorm"):
        model[0].reset_parameters()
        model[0].requires_grad_(False).train()(forget[0])
        results.append(instances.forget(model.eval(), forget, RETAIN, frozen_is_clean=True))
    assert_same(*results)
    with pytest.raises(ValueError, match=r"All .* frozen.*requires_grad_"):
        instances.forget(model.requires_grad_(False), forget, RETAIN, frozen_is_clean=True)


@pytest.fixture(scope="module")
def base():
    pretrained = instances.train((X[600:], Y[600:]), network, training=Training(steps=600))
    del pretrained.trained_by
    return pretrained


def test_a_fine_tuned_model_keeps_its_pretraining_or_is_refused(base):
    how, few = Training(steps=20, learning_rate=1e-3), (X[20:32], Y[20:32])
    tuned = instances.train((X[:32], Y[:32]), lambda: copy.deepcopy(base), training=how)
    with pytest.raises(ValueError, match=r"pretrained.*base="):
        instances.forget(tuned, FORGET, few)
    new = instances.forget(tuned, FORGET, few, base=base)
    assert_same(new, instances.train(few, lambda: copy.deepcopy(base), training=how))
    assert instances.accuracy(new, TEST) > 90
    with pytest.raises(ValueError, match="pretrained"):  # the next request too
        instances.forget(new, (X[20:22], Y[20:22]), (X[22:32], Y[22:32]))
    for wrong, cause in ((tuned, "own weights"), (network(nn.LayerNorm(64)), "other weights")):
        with pytest.raises(ValueError, match=cause):
            instances.forget(tuned, FORGET, few, base=wrong)


def test_an_experiments_control_starts_where_its_architecture_does(base):
    how = Training(steps=8, learning_rate=1e-4)
    run = instances.prepare((X[:200], Y[:200]), 0.1, lambda: copy.deepcopy(base), training=how)
    assert run.run("scratch", learning_rate=1e-4)["retain_acc"] > 85


def test_an_architecture_that_seeds_itself_is_not_pretrained():
    def build():
        torch.manual_seed(0)
        return network()

    new = instances.forget(instances.train((X[:200], Y[:200]), build), FORGET, RETAIN)
    assert instances.accuracy(new, RETAIN) > 95


def test_a_model_from_the_hub_shows_that_it_was_pretrained(tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(**sizes, vocab_size=17, num_hidden_layers=1, num_labels=10)
    transformers.BertForSequenceClassification(config).save_pretrained(tmp_path)
    model = transformers.BertForSequenceClassification.from_pretrained(tmp_path)
    sets = [((16 * x).long(), y) for x, y in (FORGET, RETAIN)]
    with pytest.raises(ValueError, match=r"pretrained.*base="):
        instances.forget(model, *sets)
    model.bert.requires_grad_(False)
    new = instances.forget(model, *sets, frozen_is_clean=True, training=Training(steps=2))
    torch.testing.assert_close(new.bert.state_dict(), model.bert.state_dict(), rtol=0, atol=0)
    assert not new.classifier.weight.allclose(model.classifier.weight, atol=0.02)


def test_our_recipe_says_when_it_stands_in(base):
    with pytest.warns(UserWarning, match=r"stood in.*training=.*pretraining.*base="):
        instances.forget(base, FORGET, RETAIN)
    with warnings.catch_warnings(action="error"):
        instances.forget(base, FORGET, RETAIN, training=Training(steps=200))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_trained_in_single(dtype):
    model = instances.train(RETAIN, lambda: network(nn.BatchNorm1d(64)).to(dtype), training=BRIEF)
    new = instances.forget(model, FORGET, RETAIN)
    assert {each.dtype for each in (*new.parameters(), new[0].running_var)} == {dtype}
    assert instances.accuracy(new, RETAIN) > 95


@pytest.mark.parametrize("method", instances.METHODS)
@pytest.mark.parametrize("last", [nn.Identity(), nn.Flatten(0)])
def test_one_logit_is_the_log_odds_of_the_second_class(method, last):
    forget, (x, odd) = ((x, y % 2) for x, y in (FORGET, RETAIN))
    model = instances.train((x, odd), lambda: nn.Sequential(nn.Linear(64, 1), last), training=BRIEF)
    new = instances.forget(model, forget, (x, odd), method)
    right = ((new(x).flatten() > 0) == odd).double().mean().item()
    assert instances.accuracy(new, (x, odd)) == pytest.approx(100 * right)
    assert right > 0.85 or method != "retrain"


def test_a_probability_is_no_logit():
    with pytest.raises(ValueError, match="sigmoid"):
        instances.train((X, Y % 2), lambda: nn.Sequential(nn.Linear(64, 1), nn.Sigmoid()))


def test_a_certificates_noise_is_new_each_time_unless_a_seed_is_given():
    model = nn.Linear(64, 10)
    for weight in model.parameters():
        nn.init.constant_(weight, 0.5)

    def noise(**seed):
        options = {"budget": 0, "training": BRIEF} | seed
        return instances.forget(model, FORGET, RETAIN, "certified", **options).weight.flatten()

    assert noise(seed=0).equal(noise(seed=0))
    # These two seeds' checksums share their last 32 bits, which is all that torch would keep.
    draws = torch.stack([noise(), noise(), noise(seed=25468), noise(seed=64063)])
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 0.25
