"""The defining property of each baseline, mostly on a linear model, where it has a closed form."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot
from torch.nn.utils import parameters_to_vector

from unlearnkit import NotForgottenWarning, clue, vision
from unlearnkit.methods.copying import seeded
from unlearnkit.methods.forget_set import check_forget_set
from unlearnkit.vision.baselines import finetuning, newton, synthetic

pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
ONE_STEP = {"epochs": 1, "batch_size": 1000, "train_mode": False}


@pytest.fixture
def linear():
    """Four classes from four pixels, and 20 images of class 1."""
    with seeded(0):
        model = nn.Sequential(nn.Flatten(), nn.Linear(4, 4)).double()
        model[1].bias.data[1] += 1
        return model, torch.rand(20, 1, 2, 2, dtype=torch.float64), torch.full((20,), 1)


def vector(model):
    return parameters_to_vector(model.parameters()).detach()


def gradients(model, images, labels):
    """Of each image's cross-entropy in a linear model: (p − y) ⊗ x for the weights, then p − y."""
    error = model(images).detach().softmax(1) - one_hot(labels, 4)
    return torch.cat([(error[:, :, None] * images.flatten(1)[:, None]).flatten(1), error], dim=1)


def step(request, method, **settings):
    return vector(vision.forget(*request, method=method, **settings)) - vector(request[0])


def test_ga_steps_up_the_gradient(linear):
    expected = 0.1 * gradients(*linear).mean(0)
    torch.testing.assert_close(step(linear, "ga", learning_rate=0.1, **ONE_STEP), expected)


def test_rl_spreads_the_class_evenly_over_the_others(linear):
    model = vision.forget(*linear, method="rl", learning_rate=0.05, **ONE_STEP | {"epochs": 400})
    shares = model(linear[1]).softmax(1).mean(0).tolist()
    assert shares == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.07)


def test_salun_is_rl_on_the_largest_gradients(linear):
    size = gradients(*linear).mean(0).abs()
    rl = step(linear, "rl", learning_rate=0.1, **ONE_STEP)
    salun = step(linear, "salun", learning_rate=0.1, share=0.25, **ONE_STEP)
    torch.testing.assert_close(salun, rl * (size >= size.topk(5).values[-1]))


def test_be_sends_the_images_to_a_class_that_it_then_removes(linear):
    # No real output is anyone's target, so each falls by its share of the widened softmax.
    model, images, _ = linear
    with seeded(0):
        spare = nn.Linear(4, 4, dtype=torch.float64)(images.flatten(1))[:, :1]
    shares = torch.cat([model(images), spare], dim=1).softmax(1).mean(0)[:4].detach()
    result = vision.forget(*linear, method="be", learning_rate=0.1, **ONE_STEP)
    torch.testing.assert_close(result[1].bias - model[1].bias, -0.1 * shares)
    assert result(images).shape == (20, 4)
    assert not result[1]._forward_pre_hooks


@pytest.mark.parametrize("epsilon", [0.0, 0.4])
def test_bs_teaches_the_class_across_the_boundary(linear, epsilon):
    model, images, labels = linear
    slope = (model(images).softmax(1) - one_hot(labels, 4)) @ model[1].weight
    answers = model((images + epsilon * slope.sign().view_as(images)).clamp(0, 1))
    nearest = torch.tensor([0, 2, 3])[answers[:, [0, 2, 3]].argmax(1)]
    taken = step(linear, "bs", learning_rate=0.1, epsilon=epsilon, **ONE_STEP)
    torch.testing.assert_close(taken, -0.1 * gradients(model, images, nearest).mean(0))


def test_lu_descends_the_lipschitz_ratio(linear, monkeypatch):
    model, images, _ = linear
    monkeypatch.setattr(finetuning, "add_noise", lambda clean, *_: 1 - clean)
    rise = (model(images) - model(1 - images).detach()).norm(dim=1)
    ratio = (rise / (2 * images - 1).flatten(1).norm(dim=1)).mean()
    slope = parameters_to_vector(torch.autograd.grad(ratio, list(model.parameters())))
    torch.testing.assert_close(step(linear, "lu", learning_rate=0.1, **ONE_STEP), -0.1 * slope)


def test_iu_is_a_newton_step_with_the_damped_fisher_matrix(linear):
    each = gradients(*linear)
    fisher = each.T @ each / 20 + 0.3 * torch.eye(20, dtype=torch.float64)
    expected = 2 * torch.linalg.solve(fisher, each.mean(0))
    torch.testing.assert_close(step(linear, "iu", learning_rate=2, damping=0.3), expected)


def test_sfu_recovers_the_hessian_and_takes_its_newton_step(linear):
    model, images, labels = linear

    def loss(w):
        return cross_entropy(images.flatten(1) @ w[:16].view(4, 4).T + w[16:], labels)

    hessian = torch.autograd.functional.hessian(loss, vector(model))
    damped = hessian + hessian.trace() / 20 * torch.eye(20)
    expected = torch.linalg.solve(damped, gradients(*linear).mean(0))
    taken = step(linear, "sfu", learning_rate=1, damping=1, samples=2000)
    assert (taken - expected).norm() < 0.02 * expected.norm()


def test_the_fitted_hessian_is_exact_when_it_can_be_and_never_indefinite():
    steps = torch.randn(600, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    truth = torch.tensor([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]], dtype=torch.float64)
    with seeded(0):
        factor, wrong = (
            newton.fit_hessian(steps, (steps @ h * steps).sum(1)) for h in (truth, -truth)
        )
    torch.testing.assert_close(factor.T @ factor, truth, atol=0.01, rtol=0)
    assert (wrong.T @ wrong).abs().max() < 0.01  # the nearest that it may come to −H is 0


def test_the_noise_maximises_the_error_for_the_class_and_minimises_it_for_others(cnn, twos):
    labels = torch.arange(10).repeat(3)
    with seeded(0):
        noise = synthetic.synthesise(cnn, check_forget_set(cnn, *twos), labels, 20)
    error = cross_entropy(cnn(noise), labels, reduction="none")
    assert error[labels == 2].min() > 8
    assert error[labels != 2].max() < 0.3
    assert 0 <= noise.min() <= noise.max() <= 1


@pytest.mark.parametrize(("method", "taught"), [("unsir", {2}), ("zsu", set(range(10)))])
def test_unsir_and_zsu_learn_from_noise_alone(cnn, twos, monkeypatch, method, taught):
    real, blank = (vision.forget(cnn, x, 2, method=method) for x in (twos[0], twos[0][:1] * 0))
    assert vector(real).equal(vector(blank))
    assert not vector(real).equal(vector(cnn))
    seen = []
    monkeypatch.setattr(
        finetuning.SGD, "fit", lambda _, model, x, labels: seen.extend(labels.tolist()) or model
    )
    vision.forget(cnn, *twos, method=method)
    assert set(seen) == taught


def test_drift_is_the_listing_at_a_learning_rate_of_zero(cnn, twos):
    drifted = vision.forget(cnn, *twos, method="drift", seed=3)
    listing = clue(cnn, *twos, recipe="listing", learning_rate=0, seed=3)
    torch.testing.assert_close(drifted.state_dict(), listing.state_dict())
    assert vector(drifted).equal(vector(cnn))
    assert not vision.forget(cnn, *twos, method="drift", seed=3, epochs=1)(twos[0]).equal(
        drifted(twos[0])
    )
    assert not drifted(twos[0]).allclose(cnn(twos[0]))


@pytest.mark.parametrize("bias", [True, False])
def test_the_mask_changes_one_output_and_no_other(linear, bias):
    model, images, labels = linear
    model[1].bias = model[1].bias if bias else None
    masked = vision.forget(model, images, labels, method="mask")(images)
    assert masked[:, 1].isneginf().all()
    torch.testing.assert_close(masked[:, [0, 2, 3]], model(images)[:, [0, 2, 3]])


@pytest.mark.parametrize("method", vision.METHODS)
def test_each_method_is_repeatable_checked_and_leaves_its_model_alone(cnn, twos, method):
    before, random = copy.deepcopy(cnn.state_dict()), torch.get_rng_state()
    one, two = (vision.forget(cnn, twos[0][:9], 2, method=method) for _ in range(2))
    torch.testing.assert_close(cnn.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(one.state_dict(), two.state_dict(), rtol=0, atol=0)
    assert any(not value.equal(before[name]) for name, value in one.state_dict().items())
    assert torch.get_rng_state().equal(random)
    assert not one.training
    with pytest.raises(ValueError, match="out of range"):
        vision.forget(cnn, twos[0], 10, method=method)
    with pytest.raises(ValueError, match="Unknown setting 'lr'"):
        vision.forget(cnn, *twos, method=method, lr=1)


def test_failure_is_reported(cnn, twos):
    with pytest.warns(NotForgottenWarning, match="ga did not forget"):
        vision.forget(cnn, *twos, method="ga", learning_rate=0, train_mode=False)
    with pytest.raises(FloatingPointError, match="ga diverged"):
        vision.forget(cnn, *twos, method="ga", learning_rate=1e30)


def test_delete_steps_towards_the_originals_answer_without_the_class(linear):
    model, images, _ = linear
    before = model(images).detach().softmax(1)
    target = before * (torch.arange(4) != 1)
    error = before - target / target.sum(1, keepdim=True)
    slope = torch.cat([(error.T @ images.flatten(1)).flatten(), error.sum(0)]) / len(images)
    torch.testing.assert_close(step(linear, "delete", learning_rate=0.1, **ONE_STEP), -0.1 * slope)


def test_scrub_climbs_on_what_is_still_known_and_descends_on_the_rest(linear):
    model, images, labels = linear
    kept = vision.Split(torch.full((2, 1, 2, 2), 200, dtype=torch.uint8), torch.tensor([3, 3]))
    student, x, known = copy.deepcopy(model), kept.images.double(), []
    optimiser = torch.optim.SGD(student.parameters(), 0.05, momentum=0.9)

    def distance(x):
        t, s = ((each(x) / 4).softmax(1) for each in (model, student))
        return 16 * (t.detach() * (t.detach() / s).log()).sum(1)

    for _ in range(8):
        optimiser.zero_grad()
        known.append(student(images).argmax(1) == labels)
        keep = 0.99 * cross_entropy(student(x), kept.labels) + 0.001 * distance(x).mean()
        (keep - (known[-1] * distance(images)).mean()).backward()
        optimiser.step()
    assert known[1].sum() > known[-1].sum()
    ours = vision.scrub(*linear, retained=kept, learning_rate=0.05, epochs=8)
    torch.testing.assert_close(vector(ours), vector(student))
    with pytest.raises(ValueError, match="holds images of a class to forget"):
        vision.scrub(model, images, 3, retained=kept)


def test_esc_gives_the_logits_of_projected_features(cnn, digits, twos):
    h = vision.features(cnn, twos[0]).double()
    kept = torch.linalg.eigh(h.T @ h)[1][:, :-3].float()  # all but the three largest of 64
    x = digits.test.images
    wanted = cnn.head(vision.features(cnn, x) @ kept @ kept.T)
    assert vision.forget(cnn, *twos, method="esc", share=0.05)(x).allclose(wanted, atol=1e-3)


@pytest.mark.parametrize("keyword", ["retained", "retain"])
def test_a_function_that_asks_for_retain_takes_either_keyword(cnn, digits, twos, keyword):
    rest, seen = digits.train[digits.train.labels != 2], []

    def mine(model, forget, retain):
        seen.extend([forget.labels, retain])
        return model

    vision.forget(cnn, *twos, method=mine, **{keyword: rest})
    assert seen[0].equal(twos[1])
    assert seen[1] is rest
    with pytest.raises(ValueError, match=r"mine needs .* retained="):
        vision.forget(cnn, *twos, method=mine)


@pytest.mark.parametrize("method", ["scrub", "fine-tune", "ssd"])
def test_a_method_with_retained_images_refuses_a_wrong_setting(cnn, digits, twos, method):
    with pytest.raises(ValueError, match="Did you mean 'batch_size'"):
        vision.forget(cnn, *twos, method=method, retained=digits.train, batchsize=8)
