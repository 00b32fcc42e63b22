import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

from unlearnkit import vision
from unlearnkit._core import envelope
from unlearnkit.methods.copying import seeded
from unlearnkit.vision.networks import fitting
from unlearnkit.vision.networks.fitting import Schedule, muon_step
from unlearnkit.vision.networks.training import ARCHITECTURES


@pytest.fixture
def few(digits):
    return replace(digits, train=digits.train[:100])


def same(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


def test_the_small_network_learns_the_digits(cnn, digits):
    assert (cnn(digits.test.images).argmax(1) == digits.test.labels).float().mean() > 0.97


def test_bytes_are_predicted_as_the_images_that_they_stand_for(cnn, digits):
    assert vision.predict(cnn, digits.test.pixels).equal(vision.predict(cnn, digits.test.images))


def test_resnet20_has_the_published_size():
    model = vision.ResNet20()
    assert sum(p.numel() for p in model.parameters()) == 269_722  # He et al.: 0.27 million
    assert sum(isinstance(m, nn.Conv2d | nn.Linear) for m in model.modules()) == 20
    assert model(torch.rand(2, 3, 37, 21)).shape == (2, 10)


def test_retraining_owes_nothing_to_the_class(few):
    pixels = few.train.pixels.clone()
    pixels[few.train.labels == 2] = 255
    spoiled = replace(few, train=vision.Split(pixels, few.train.labels))
    same(*(vision.train(data, without="2", epochs=2) for data in (few, spoiled)))
    with pytest.raises(AssertionError):
        same(*(vision.train(data, epochs=2) for data in (few, spoiled)))


def test_the_update_is_torchs_sgd():
    with seeded(0):
        ours, x, y = nn.Linear(5, 3), torch.randn(12, 5), torch.randint(3, (12,))
        theirs = nn.Linear(5, 3)
    theirs.load_state_dict(ours.state_dict())
    fitting.fit(ours, x, y, Schedule(8, 12, 0.1, "steps", weight_decay=0.01), 0, None)
    optimiser = torch.optim.SGD(theirs.parameters(), 0.1, momentum=0.9, weight_decay=0.01)
    steps = torch.optim.lr_scheduler.MultiStepLR(optimiser, [4, 6])
    for _ in range(8):
        optimiser.zero_grad()
        nn.functional.cross_entropy(theirs(x), y).backward()
        optimiser.step()
        steps.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_schedules():
    paper, short = ARCHITECTURES["resnet20"].paper, ARCHITECTURES["resnet20"].short
    assert (paper.epochs, paper.batch_size, paper.learning_rate) == (182, 256, 0.1)
    factors = [paper.factor(epoch, 0.5) for epoch in (90, 91, 135, 136)]
    assert factors == pytest.approx([1, 0.1, 0.1, 0.01])
    assert [short.factor(*when) for when in ((0, 0), (0, 0.8), (7, 1))] == pytest.approx([0, 1, 0])


def test_muon_steps_nearly_along_the_polar_factor():
    direction = torch.randn(8, 4, 3, 3, generator=torch.Generator().manual_seed(0))
    direction *= torch.logspace(-1, 1, 8).view(8, 1, 1, 1)
    left, _, right = torch.linalg.svd(direction.flatten(1), full_matrices=False)
    weight = torch.zeros_like(direction)
    muon_step(weight, direction, 0.1)
    assert torch.cosine_similarity(weight.flatten(), -(left @ right).flatten(), dim=0) > 0.97
    assert weight.square().sum() == pytest.approx(8)


def test_augmentation_moves_and_mirrors_each_image():
    images = torch.zeros(400, 1, 8, 8)
    images[:, 0, 3, 2] = 1
    moved = Schedule(1, 1, 1, shift=1, flip=True).augment(images, 0, torch.Generator())
    places = {tuple(place) for place in moved.nonzero()[:, 2:].tolist()}
    assert places == {(y, x) for y in (2, 3, 4) for x in range(1, 7)}


@pytest.mark.parametrize("architecture", ["cnn", "resnet20"])
def test_an_interrupted_run_ends_on_the_same_weights(few, tmp_path, monkeypatch, architecture):
    write, written = envelope.write_atomically, []

    def write_and_stop(*arguments):
        write(*arguments)
        written.append(1)
        if len(written) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(envelope, "write_atomically", write_and_stop)
    with pytest.raises(KeyboardInterrupt):
        vision.train(few, architecture, epochs=3, checkpoints=tmp_path)
    resumed = vision.train(few, architecture, epochs=3, checkpoints=tmp_path)
    assert len(written) == 3
    same(resumed, vision.train(few, architecture, epochs=3))


def test_no_other_run_resumes_a_checkpoint(few, digits, tmp_path):
    other = replace(digits, train=vision.Split(255 - few.train.pixels, few.train.labels))
    for data, change in [
        (few, {}),
        (other, {}),
        (few, {"seed": 1}),
        (few, {"learning_rate": 0.01}),
    ]:
        vision.train(data, epochs=1, checkpoints=tmp_path, **change)
    assert len(list(tmp_path.iterdir())) == 4


def test_a_damaged_checkpoint_is_named_and_kept(few, tmp_path):
    vision.train(few, epochs=1, checkpoints=tmp_path)
    (path,) = tmp_path.iterdir()
    for content in (
        path.read_bytes()[:-9],
        path.read_bytes().replace(b'"epochs": "1"', b'"epochs": "0"'),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"Cannot resume from .*{path.name}"):
            vision.train(few, epochs=1, checkpoints=tmp_path)
        assert path.read_bytes() == content


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_each_format_is_found_and_resumed(tmp_path, version):
    """The fixture holds the first of these two epochs, from weights that were all 0."""
    shutil.copytree(
        Path(__file__).parents[1] / "fixtures" / f"checkpoints-{version}", tmp_path / "kept"
    )
    request = torch.eye(2), torch.arange(2), Schedule(2, 2, 0.5), 0
    resumed, whole = nn.Linear(2, 2), nn.Linear(2, 2)
    for parameter in whole.parameters():
        nn.init.zeros_(parameter)
    fitting.fit(resumed, *request, tmp_path / "kept")
    fitting.fit(whole, *request, None)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "resnet"}, "Did you mean 'resnet20'"),
        ({"without": 10}, "no class 10"),
        ({"without": range(10)}, "0 images are left"),
        ({"schedule": "long"}, "short, paper"),
        ({"epochs": 0}, "epochs must be"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"device": "cuda:99"}, "'cuda:99' cannot be used"),
        ({"learning_rate": 1e30}, "Lower learning_rate"),
    ],
)
def test_bad_settings(few, settings, message):
    with pytest.raises((ValueError, FloatingPointError), match=message):
        vision.train(few, **settings)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_training_and_each_method_on_a_gpu(digits):
    table = vision.prepare(digits, 2, device="cuda").compare()
    assert table["outcome"]["clue-dependable"] == "suppressed"
