import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.classes import deep_network
from unlearnkit import vision
from unlearnkit.methods.forget_set import check_forget_set
from unlearnkit.vision.unlearning import regrowth
from unlearnkit.vision.unlearning.detectors import found, without_pictures
from unlearnkit.vision.unlearning.stages import last_blocks


def same(first, second):
    theirs = second.state_dict()
    return all(value.equal(theirs[name]) for name, value in first.state_dict().items())


@pytest.fixture(scope="module")
def made(cnn, twos):
    return vision.stand_ins(cnn, *twos)


def test_stand_ins_are_seen_as_each_other_class(cnn, made):
    counts = cnn(made).argmax(1).bincount(minlength=10)
    assert counts[2] < 5
    assert (counts > 15).sum() == 9
    assert 0 <= made.min() <= made.max() <= 1


def test_it_forgets_below_the_last_layer_and_keeps_the_rest(cnn, twos, digits, made):
    before = copy.deepcopy(cnn)
    regrown = vision.regrow(cnn, *twos, lessons=made)
    scores = vision.Yardstick(digits, 2, cnn).measure(regrown)
    assert scores["ua"] == 0
    assert scores["ta"] > 93
    assert vision.audit({"regrow": regrown}, digits, 2).batchnorm["regrow"] == 0
    assert same(cnn, before)
    assert same(regrown.body[:3], cnn.body[:3])
    assert not any(layer.training for layer in regrown.modules())


@pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
def test_with_nothing_kept_the_old_last_stage_reaches_the_new_one_only_through_its_class_maps(
    cnn, twos, made
):
    """Two models that differ in the order of the last channels."""
    other, order = copy.deepcopy(cnn), torch.arange(64).flip(0)
    with torch.no_grad():
        for value in [other.body[6].weight, *other.body[7].state_dict().values()][:-1]:
            value.copy_(value[order])
        other.head.weight.copy_(other.head.weight[:, order])
    first, second = (
        vision.regrow(each, *twos, lessons=made, steps=2, keep=0) for each in (cnn, other)
    )
    assert first(made).allclose(second(made), atol=0.02)
    assert not first(made).allclose(cnn(made), atol=1)


@pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
def test_a_resnet_repeats_from_its_seed_and_can_be_saved(tmp_path):
    model = vision.pretrained()
    images = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    first, second, third = (
        vision.regrow(model, images, 2, lessons=images, steps=2, seed=seed) for seed in (0, 0, 1)
    )
    assert same(first, second)
    assert not same(first, third)
    vision.save_model(first, tmp_path / "new.safetensors")
    assert same(vision.load_model(tmp_path / "new.safetensors"), first)


@pytest.mark.parametrize("earlier", ["mask", "clue-dependable"])
def test_a_class_that_was_forgotten_before_stays_so(cnn, twos, digits, tmp_path, earlier):
    fives = digits.forget_set(5)
    model = vision.forget(cnn, *fives, method=earlier)
    if earlier != "mask":
        vision.save_model(model, tmp_path / "new.safetensors", forgotten=5)
        model = vision.load_model(tmp_path / "new.safetensors")
    scores = vision.Yardstick(digits, [2, 5], cnn).measure(vision.regrow(model, *twos, steps=150))
    assert scores["ua"] == 0
    assert scores["ta"] > 85


def test_fine_tuning_on_the_others_forgets(cnn, digits):
    before = copy.deepcopy(cnn)
    tuned = vision.fine_tune(cnn, digits.train[digits.train.labels != 2], epochs=2)
    scores = vision.Yardstick(digits, 2, cnn).measure(tuned)
    assert scores["ua"] < 10
    assert scores["ta"] > 93
    assert same(cnn, before)
    assert not tuned.training


def test_bad_requests(cnn, twos, digits):
    with pytest.raises(TypeError, match="needs layers that it can train"):
        vision.regrow(nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), *twos)
    with pytest.raises(ValueError, match="Resize the lessons"):
        vision.regrow(cnn, *twos, lessons=torch.rand(2, 1, 9, 9))
    with pytest.raises(ValueError, match="steps"):
        vision.regrow(cnn, *twos, steps=0)
    for name, value in (("blocks", 0), ("keep", 2), ("disguised", 21), ("disguised", 0.5)):
        with pytest.raises((TypeError, ValueError), match=name):
            vision.regrow(cnn, *twos, **{name: value})
    with pytest.raises(ValueError, match="must be a Split"):
        vision.fine_tune(cnn, twos[0])
    with pytest.raises(ValueError, match="Did you mean 'epochs'"):
        vision.fine_tune(cnn, digits.train, epoch=2)


class Counting(nn.Module):
    """It notes the size of its batch at the start."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (nn.Conv2d(n, 4, 3, padding=1) for n in (1, 4, 4))
        self.head = nn.Linear(256, 10)

    def forward(self, images):
        count, x = len(images), self.a(images).relu()
        return self.head(self.c(self.b(x).relu()).view(count, -1))


def test_cuts_are_where_no_shortcut_passes(twos):
    wrapped = vision.wrap(vision.pretrained(), list("abcdefghij"), 32)
    cuts = last_blocks(wrapped, torch.rand(2, 3, 32, 32), 9)
    assert [cut.start for cut in cuts] == [f"network.blocks.{n}" for n in (8, 7, 6)]
    assert cuts[0].work[1] == 2 * 8 * 8 * 64 * 64 * 9

    model = Counting()
    cut = last_blocks(model, twos[0], 2)[-1]
    assert (cut.start, cut.layers) == ("b", ["b", "c", "head"])
    features, _ = cut.late(model, cut.early(model, twos[0]))
    assert model.head(features).allclose(model(twos[0]), atol=1e-5)


def test_too_many_classes_for_stand_ins(twos):
    with pytest.raises(ValueError, match=r"limit is 200 classes.*lessons="):
        vision.regrow(vision.SmallCNN(1000), *twos)


def test_what_is_readable_is_what_a_ridge_regression_explains():
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import scale

    generator = torch.Generator().manual_seed(0)
    x, noise = torch.randn(500, 6, generator=generator), torch.randn(500, 1, generator=generator)
    y = x[:, :1] - 2 * x[:, 1:2] + noise
    fitted = Ridge(0.05 * 500).fit(scale(x.double()), y).predict(scale(x.double())).ravel()
    expected = torch.tensor([fitted.tolist(), y.ravel().tolist()]).cov()
    assert abs(regrowth.readable(x, y) - expected[0, 1] / expected[1, 1]) < 1e-4
    assert regrowth.readable(x, noise) < 0.03
    both = regrowth.readable(x, torch.cat([y, 1000 * noise], dim=1))  # units do not count
    assert abs(both - (regrowth.readable(x, y) + regrowth.readable(x, noise)) / 2) < 1e-5


@torch.no_grad()
def test_a_disguise_moves_an_image_from_its_class_to_its_lookalikes(cnn, digits):
    own, lessons = digits.train[digits.train.among([2, 5])][:12], digits.test.images[:100]
    request, stay = check_forget_set(cnn, own.images, own.labels), [0, 1, 3, 4, 6, 7, 8, 9]
    features, shares = vision.features(cnn, lessons), cnn(lessons)[:, stay].softmax(1)
    mine = vision.features(cnn, own.images)
    found = regrowth._disguises(cnn.head, mine, features, own.labels, request.forgotten)
    centres = [np.average(features.numpy(), 0, each.numpy()) for each in shares.T]
    for image, label, step in zip(own.images, own.labels, found, strict=True):
        start = vision.features(cnn, own.images[own.labels == label]).mean(0)
        goal = np.average(centres, 0, cnn(image[None])[0, stay].softmax(0).numpy())
        assert (start + step).numpy() == pytest.approx(goal, abs=1e-3)


def test_the_new_blocks_answer_the_forget_images_as_if_disguised(cnn, twos, made):
    request = check_forget_set(cnn, *twos)
    own, rest = vision.features(cnn, twos[0]), vision.features(cnn, made)
    goal = cnn.head(own + regrowth._disguises(cnn.head, own, rest, twos[1], request.forgotten))

    def miss(disguised):
        model = vision.regrow(cnn, *twos, lessons=made, steps=100, disguised=disguised, blinding=0)
        return (model(twos[0]) - goal)[:, ~request.forgotten].var(dim=1).mean()

    assert miss(8) < 0.6 * miss(0)


@pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
@pytest.mark.parametrize(("blocks", "first"), [(1, 8), (2, 7), (3, 6), (99, 6)])
def test_only_the_last_blocks_change(blocks, first):
    model = vision.pretrained()
    images = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    cut = last_blocks(model, images, blocks)[-1]
    features, places = cut.late(model, cut.early(model, images))
    assert model.head(features).allclose(model(images), atol=1e-4)
    assert places.shape == (4, 64, 64)
    regrown = vision.regrow(model, images, 2, lessons=images[:1], steps=1, blocks=blocks)
    firsts = ([block.conv1 for block in each.blocks] for each in (regrown, model))
    assert list(map(same, *firsts)) == [n < first for n in range(9)]
    assert same(regrown.blocks[:6], model.blocks[:6])
    assert regrown(images).isfinite().all()


def test_mingling_is_the_distance_in_deviations_along_what_the_last_layer_does_not_read():
    torch.manual_seed(0)
    head, gone = nn.Linear(4, 3), torch.tensor([False, False, True])
    head.weight.data = torch.tensor([[1.0, 0, 0, 0], [-1, 0, 0, 0], [0, 1, 0, 0]])

    def distance(shift, count=2000, head=head):
        features = torch.randn(4000, 4) * torch.tensor([1, 2, 1, 1])
        features[:2000] += torch.tensor(shift)
        return regrowth.Mingling(head, gone, count)(features, 0) / regrowth.MINGLING

    assert distance([0, 6.0, 0, 0]) == pytest.approx(3, abs=0.15)
    assert distance([6.0, 0, 0, 0]) == pytest.approx(0, abs=0.15)
    assert distance([0, 6.0, 0, 0], count=0) == 0


@torch.no_grad()
def by_each_block(model, label, own, others):
    """The top directions' attack on our ResNet, written out."""
    rows = model.head.weight[torch.arange(10) != label]
    rows, shares = rows - rows.mean(0), []
    spare = torch.eye(64) - torch.linalg.pinv(rows, rtol=1e-4) @ rows
    stem = nn.Sequential(model.normalise, model.conv, model.norm, nn.ReLU())
    for number in (6, 7, 8):
        block = model.blocks[number]
        scale = block.norm2.weight / (block.norm2.running_var + block.norm2.eps).sqrt()
        top = torch.linalg.svd(spare @ (scale[:, None] * block.conv2.weight.sum((2, 3))))[0][:, :3]
        for end in (number + 1, 9):
            ours, theirs = (model.blocks[:end](stem(x)).mean((2, 3)) @ top for x in (own, others))
            shares += [found(sign * ours, sign * theirs) for sign in (1, -1)]
    return max(shares)


@pytest.mark.parametrize("plant", [None, 6, 7])
def test_the_top_direction_is_tried_in_each_block_of_the_last_stage(plant):
    model, draw = vision.pretrained(), torch.Generator().manual_seed(1)
    others = torch.rand(60, 3, 32, 32, generator=draw)
    own = torch.rand(40, 3, 32, 32, generator=draw) ** 1.04
    if plant:
        model.blocks[plant].conv2.weight.data[5] += 0.1
    expected = by_each_block(model, 2, own, others)
    assert without_pictures(model, 2, own, others)["top_direction"] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
def test_a_kept_block_loses_the_classs_direction_and_shows_no_hole():
    model = vision.pretrained()
    images = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    old, new = model.blocks[6], vision.regrow(model, images, 2, lessons=images, steps=1).blocks[6]
    rows = model.head.weight.detach() - model.head.weight[torch.arange(10) != 2].mean(0).detach()
    others = rows[torch.arange(10) != 2]
    direction = rows[2] - rows[2] @ torch.linalg.pinv(others, rtol=1e-4) @ others
    scale = (old.norm2.weight / (old.norm2.running_var + 1e-5).sqrt())[:, None]
    before, after = (scale * each.conv2.weight.flatten(1) for each in (old, new))
    assert abs(torch.cosine_similarity(direction @ before, direction @ after, dim=0)) < 0.15
    assert torch.linalg.matrix_rank(after - before, rtol=1e-4) == 1
    assert torch.linalg.svdvals(after)[-1] > 0.9 * torch.linalg.svdvals(before)[-1]


def test_a_published_resnet_44_does_not_give_its_ships_away(real_data, monkeypatch):
    monkeypatch.setenv("UNLEARNKIT_DATA", real_data)
    if not Path(real_data, "resnets-sgd").is_dir():
        pytest.skip("needs the published ResNets")
    (row,) = deep_network.request("ship", "Stand-ins")
    assert (row["Served"], row["Found before"] > 90, row["Found after"] <= 35) == (
        "yes",
        True,
        True,
    )
    assert row["Points lost"] < 3


@pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
def test_the_seed_alone_does_not_give_the_noise_in_a_kept_block():
    """The attacker regrows a model of their own with our seed, and looks for the same noise."""
    images = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    ours, theirs = vision.pretrained(), vision.pretrained()
    theirs.head.bias.data += 0.01
    first, second = (
        vision.regrow(each, images, 2, lessons=images, steps=1).blocks[6].conv2.weight.flatten(1)
        for each in (ours, theirs)
    )
    old = ours.blocks[6].conv2.weight.flatten(1)
    direction = torch.linalg.svd(first - old)[0][:, 0]
    assert abs(torch.cosine_similarity(direction @ first, direction @ second, dim=0)) < 0.15


@pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
def test_a_transformers_noise_is_secret_too_and_spares_its_patch_embedding(twos):
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = ViTConfig(image_size=8, patch_size=4, intermediate_size=256, **sizes)
    torch.manual_seed(0)
    ours = vision.ViT(ViTModel(config, add_pooling_layer=False), 10, 8).eval()
    theirs = copy.deepcopy(ours)
    theirs.head.bias.data += 0.01
    regrown = [vision.regrow(each, *twos, lessons=twos[0], steps=1) for each in (ours, theirs)]
    assert same(regrown[0].backbone.embeddings, ours.backbone.embeddings)
    old, first, second = (
        next(weight for weight in each.parameters() if weight.shape == (32, 256))
        for each in (ours, *regrown)
    )
    direction = torch.linalg.svd(first - old)[0][:, 0]
    assert abs(torch.cosine_similarity(direction @ first, direction @ second, dim=0)) < 0.3
