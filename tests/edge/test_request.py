import copy
import sys
from collections import Counter
from functools import partial

import pytest
import torch
from hypothesis import given, strategies as st
from torch import nn

from unlearnkit import edge, vision
from unlearnkit.edge import request
from unlearnkit.methods.forget_set import check_forget_set
from unlearnkit.methods.last_layer import locate_head
from unlearnkit.vision.unlearning.methods import FUNCTIONS

hide = partial(edge.forget_class, method="clue-dependable")


def answers(model, images):
    return set(vision.predict(model, images).argmax(1).tolist())


@given(st.sets(st.integers(0, 9), min_size=1, max_size=9), st.integers(0, 1000))
def test_a_sealed_class_is_below_the_answer_for_any_input(cnn, labels, seed):
    wild = 30 * torch.randn(8, 1, 8, 8, generator=torch.Generator().manual_seed(seed))
    before, after = (vision.predict(m, wild) for m in (cnn, edge.seal(cnn, tuple(labels), wild)))
    others = [label for label in range(10) if label not in labels]
    assert after[:, others].equal(before[:, others])
    assert (after[:, list(labels)].amax(1) < after[:, others].amax(1) - 9.9).all()


def test_an_outcome(cnn, twos):
    outcome = hide(cnn, twos[0], "2")
    assert (outcome.before, outcome.after, outcome.forgotten) == (1, 0, True)
    assert (outcome.model.card.forgotten, cnn.card.forgotten) == ((2,), ())
    failed = hide(cnn, twos[0], 2, learning_rate=0)
    assert (failed.after, failed.forgotten, failed.model.card.forgotten) == (1, False, ())


def test_even_a_method_that_brings_an_earlier_class_back_cannot(cnn, digits, twos):
    first, (eights, _) = hide(cnn, twos[0], 2).model, digits.forget_set(8)
    careless = vision.forget(cnn, eights, 8, method="mask")
    assert 2 not in answers(hide(first, eights, 8, method=lambda _: careless).model, twos[0])
    assert 2 in answers(careless, twos[0])


@pytest.mark.parametrize("method", ["clue-dependable", "mask"])
def test_requests_until_one_class_is_left(cnn, digits, method):
    model = cnn
    for label in range(9):
        model = hide(model, digits.forget_set(label)[0], label, method=method).model
        assert not answers(model, digits.test.images) & set(range(label + 1))
    with pytest.raises(ValueError, match="last class left"):
        hide(model, digits.forget_set(9)[0], 9)


def test_pictures_of_another_class_prove_nothing(cnn, digits, twos):
    with pytest.raises(ValueError, match=r"only 0% of these pictures '7', and most often '2'"):
        hide(cnn, twos[0], 7)
    masked = hide(cnn, twos[0], 7, method="mask").model
    again = hide(masked, digits.forget_set(7)[0], 7)
    assert again.forgotten
    assert 7 not in answers(masked, digits.test.images) | answers(again.model, digits.test.images)


def test_a_model_needs_its_card(twos):
    with pytest.raises(ValueError, match="no card"):
        hide(vision.SmallCNN(), twos[0], 2)


def rebuilt(model, label):
    """The attack in three lines: minus the sum of the other rows takes the lost one's place."""
    model, rest = edge.seal(model, (), None), torch.arange(10) != label
    model.head.weight.data[label] = -model.head.weight[rest].sum(dim=0)
    model.head.bias.data[label] = model.head.bias[rest].mean()
    return model


@pytest.mark.parametrize("method", ["clue-dependable", "mask"])
def test_hiding_centres_the_rows_and_changes_no_other_probability(cnn, digits, twos, method):
    bare = vision.forget(cnn, *twos, method=method)
    outcome = hide(cnn, twos[0], 2, method=method)
    assert answers(rebuilt(bare, 2), twos[0]) == {2}
    assert 2 not in answers(rebuilt(outcome.model, 2), twos[0])
    rest, x = torch.arange(10) != 2, digits.test.images
    assert outcome.model(x)[:, rest].softmax(1).allclose(cnn(x)[:, rest].softmax(1), atol=0.03)
    assert outcome.damage.points < 0.01


def test_rows_before_a_relu_are_not_centred(cnn, digits, twos):
    model = vision.wrap(nn.Sequential(cnn, nn.ReLU()), list("0123456789"), (1, 8, 8))
    new, rest = hide(model, twos[0], 2, method="mask").model, torch.arange(10) != 2
    assert new(digits.test.images)[:, rest].equal(model(digits.test.images)[:, rest])


def test_the_default_regrows_attacks_and_knows_its_damage(cnn, digits, twos):
    outcome, rest = edge.forget_class(cnn, twos[0], 2), digits.test[digits.test.labels != 2]
    assert outcome.forgotten
    assert not outcome.model.body[6].weight.allclose(cnn.body[6].weight, atol=0.01)
    assert max(outcome.attacks.values()) < 1 / 3
    assert 2 not in answers(rebuilt(outcome.model, 2), twos[0])
    true = edge.damage(cnn, outcome.model, rest.images, rest.labels)
    assert abs(outcome.damage.points - true.points) < 3


def test_a_class_that_was_only_hidden_is_regrown_when_it_is_asked_for_again(cnn, twos):
    hidden = hide(cnn, twos[0], 2).model
    again = edge.forget_class(hidden, twos[0], 2, steps=150)
    assert not again.model.body[6].weight.allclose(cnn.body[6].weight, atol=0.01)
    assert again.attacks["top_direction"] < 1 / 3


@pytest.mark.parametrize("labelled", [True, False])
def test_others_are_lessons_or_kept_back_and_never_both(cnn, digits, twos, monkeypatch, labelled):
    seen, given = {}, digits.train[:800]

    def regrow(model, request, *, lessons=None, blocks=None, keep=None, disguised=None):
        seen["lessons"] = lessons
        return vision.forget(model, *twos, method="mask")

    monkeypatch.setitem(FUNCTIONS, "regrow", (regrow, None))
    monkeypatch.setattr(request, "without_pictures", lambda *_, **__: {})
    monkeypatch.setattr(request, "damage", lambda *x: seen.update(held=x[2]) or edge.damage(*x))
    labels = given.labels if labelled else None
    outcome = edge.forget_class(cnn, twos[0], 2, others=given.images, other_labels=labels)
    lessons, held = ({x.numpy().tobytes() for x in seen[part]} for part in ("lessons", "held"))
    assert not lessons & held
    assert lessons | held == {x.numpy().tobytes() for x in given[given.labels != 2].images}
    assert (outcome.damage.pictures, outcome.damage.labelled) == (len(held), labelled)
    assert len(held) == len(lessons | held) // 4


def plain_network(digits):
    """No BatchNorm, and no average over the image."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, 2), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(144, 64), nn.ReLU(), nn.Linear(64, 10))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(80):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(digits.train.images), digits.train.labels).backward()
        optimiser.step()
    return vision.wrap(model.eval(), digits.classes, (1, 8, 8))


def test_a_network_without_batchnorm_needs_pictures_of_each_other_class(digits, twos):
    model, rest = plain_network(digits), digits.test[digits.test.labels != 2]
    for call in (edge.forget_class, vision.forget):
        with pytest.raises(
            ValueError, match=r"--others.*--method mask.*clue-dependable.*only hide"
        ):
            call(model, twos[0], 2)
    with pytest.raises(ValueError, match="would lose 8 of the 9 classes"):
        edge.forget_class(model, twos[0], 2, others=digits.forget_set(8)[0])
    new = edge.forget_class(model, twos[0], 2, others=digits.train.images).model
    assert 2 not in answers(new, twos[0])
    assert (new(rest.images).argmax(1) == rest.labels).float().mean() > 0.93
    assert not new.network[5].weight.allclose(model.network[5].weight, atol=0.01)


def test_a_thousand_classes_are_served_from_pictures_of_them():
    generator = torch.Generator().manual_seed(0)
    patterns, labels = torch.rand(1000, 1, 8, 8, generator=generator), torch.arange(2000) % 1000

    def pictures(labels):
        noise = 0.03 * torch.randn(len(labels), 1, 8, 8, generator=generator)
        return (patterns[labels] + noise).clamp(0, 1)

    network = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.Linear(64, 1000))
    network[1].weight.data, network[1].bias.data = torch.eye(64), torch.full((64,), -0.5)
    network[2].weight.data = 8 * nn.functional.normalize(patterns.flatten(1) - 0.5)
    model = vision.wrap(network, [f"c{n}" for n in range(1000)], (1, 8, 8))
    own = pictures(torch.full((32,), 7))
    outcome = edge.forget_class(model, own, 7, others=pictures(labels), other_labels=labels)
    assert (outcome.before, outcome.after) == (1, 0)
    assert (outcome.model(pictures(labels)).argmax(1) == labels).float().mean() > 0.98
    assert not outcome.model.network[1].weight.allclose(torch.eye(64), atol=0.01)


def test_damage_without_labels_is_the_mean_over_labels_drawn_from_the_old_model(cnn, digits):
    worse, x = edge.seal(cnn, (), None), digits.test.images
    worse.head.weight.data += 0.3 * torch.randn(10, 64, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(0)
    drawn = torch.multinomial(cnn(x).softmax(1), 200, replacement=True)
    right = [(m(x).argmax(1)[:, None] == drawn).double().mean().item() for m in (cnn, worse)]
    assert right[0] - right[1] > 0.02
    assert edge.damage(cnn, worse, x)[:2] == pytest.approx(right, abs=0.005)


class TwoHeads(nn.Module):
    def __init__(self, cnn, weight):
        super().__init__()
        self.cnn, self.second, self.weight = cnn, copy.deepcopy(cnn.head), weight

    def forward(self, images):
        features = self.cnn.body(self.cnn.normalise(images)).mean(dim=(2, 3))
        first = self.cnn.head(features)
        return first.lerp(self.second(features), self.weight) if self.weight else first


@pytest.mark.parametrize("method", ["regrow", "mask", "clue-dependable"])
@pytest.mark.parametrize("weight", [0.5, 0.05, 0], ids=["averaged", "faint", "spare"])
def test_a_second_head_is_refused(cnn, digits, twos, method, weight):
    model = vision.wrap(TwoHeads(cnn, weight), digits.classes, (1, 8, 8))
    with pytest.raises(ValueError, match="two heads"):
        edge.forget_class(model, twos[0], 2, method=method)


def test_stand_ins_that_leave_the_class_readable_are_no_forgetting(cnn, twos, monkeypatch):
    monkeypatch.setattr(request, "without_pictures", lambda *_, **__: {"top_direction": 0.36})
    outcome = edge.forget_class(cnn, twos[0], 2, steps=2)
    assert (outcome.forgotten, outcome.model.card.forgotten) == (False, ())


@pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
@pytest.mark.parametrize("method", ["regrow", "clue-dependable", "mask", "be"])
@pytest.mark.parametrize("door", ["vision", "edge", "edge with others"])
def test_a_request_is_checked_once_and_the_last_layer_sought_once(
    cnn, digits, twos, monkeypatch, door, method
):
    model = hide(cnn, digits.forget_set(8)[0], 8).model  # so that an earlier class is sealed too
    calls = Counter()

    def counting(function, *given):
        calls[function.__name__] += 1
        return function(*given)

    for function in (check_forget_set, locate_head):
        for module in list(sys.modules.values()):
            if getattr(module, "__dict__", {}).get(function.__name__) is function:
                monkeypatch.setattr(module, function.__name__, partial(counting, function))
    settings = {"steps": 2} if method == "regrow" else {}
    if door == "edge with others":
        settings["others"] = digits.train.images[:700]
    serve = vision.forget if door == "vision" else edge.forget_class
    serve(model, twos[0][:16], 2, method=method, **settings)
    assert calls == {"check_forget_set": 1, "locate_head": 1}


def test_others_must_suit_the_model_and_are_the_only_lessons(cnn, twos):
    with pytest.raises(ValueError, match="cannot take images of the shape"):
        hide(cnn, twos[0], 2, others=torch.rand(4, 3, 8, 8))
    with pytest.raises(ValueError, match="only one of the two"):
        edge.forget_class(cnn, twos[0], 2, others=twos[0], lessons=twos[0])
