"""A function goes wherever a method's name does, and a builder wherever an architecture's does."""

from functools import partial

import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from unlearnkit import edge, vision

pytestmark = pytest.mark.filterwarnings("ignore::unlearnkit.NotForgottenWarning")
BRIEF = {"schedule": vision.Schedule(2, 32, 0.1), "forget_size": 32, "sample": 100}


def my_mask(model, images, labels, depth=torch.inf):
    model.head.bias.detach()[labels.unique()] = -depth
    images.zero_()  # none of which may reach the next row
    labels.zero_()
    return model


def plain(classes, channels):
    """A network with no BatchNorm."""
    layers = [nn.Conv2d(channels, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 16, classes))


def test_a_function_and_regrow_enter_the_comparison_and_the_audit(digits, cnn, twos):
    experiment = vision.prepare(digits, 2, **BRIEF)
    regrow = ("regrow", {"steps": 5, "lessons": digits.test.images[:20]})
    table = experiment.compare([my_mask, regrow]).drop(columns="seconds")
    assert list(table.index) == ["original", "retrain", "my_mask", "regrow", "drift", "mask"]
    assert table.loc["my_mask"].equals(table.loc["mask"])
    assert experiment.original.head.bias.isfinite().all()
    found = experiment.audit([my_mask, "mask"], sample=100)
    assert found.loc["my_mask"].equals(found.loc["mask"])
    assert edge.forget_class(cnn, twos[0], 2, method=my_mask).forgotten
    with pytest.raises(TypeError, match="must return a model"):
        experiment.run(lambda model, images, labels: None)


@pytest.fixture(scope="module")
def serial(digits):
    trials = ["bs", *vision.grid(my_mask, depth=[-1.0, 50.0])]
    options = {"trials": trials, "labels": ["2", 7], "seeds": [1], **BRIEF}
    return options, vision.sweep(digits, runner=vision.Runner(cache=False), **options)


def test_a_sweeps_cell_is_a_comparison_and_its_best_setting_has_the_least_gap(digits, serial):
    runs = serial[1]
    row = runs.query("label == '7' and model == 'bs'").iloc[0]
    expected = vision.prepare(digits, 7, seed=1, **BRIEF).run("bs")
    assert row["gap"] == pytest.approx(expected["gap"], abs=1)
    best = vision.best_settings(runs).set_index("model")
    assert best["settings"]["my_mask"] == '{"depth": 50.0}'
    assert list(vision.summary(runs).columns) == ["ua", "ra", "ta", "mia", "gap"]


def test_a_dask_cluster_gives_the_serial_rows(digits, serial):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        runs = vision.sweep(digits, runner=vision.Runner(cache=False, cluster=client), **serial[0])
    pd.testing.assert_frame_equal(*(each.drop(columns="seconds") for each in (runs, serial[1])))


def test_a_bad_sweep_stops_before_any_training(digits, monkeypatch):
    monkeypatch.setattr("unlearnkit.vision.experiment.train", None)
    for data, trials, options, message in [
        (digits, [("bs", {"epoch": 1})], {}, "Did you mean 'epochs'"),
        (digits, "bs", {"labels": "bird"}, "no class 'bird'"),
        (digits, "bs", {"seeds": []}, "Nothing to run"),
        (digits, "bs", {"architecture": lambda: None}, "classes, channels"),
        ([digits, digits], "bs", {}, "one name"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            vision.sweep(data, trials, **options)


def test_a_network_of_ones_own_trains_and_survives_fine_tuning(digits):
    model, retained = vision.train(digits, plain), digits.train[digits.train.labels != 2]
    yardstick = vision.Yardstick(digits, 2, model)
    assert yardstick.before["ta"] > 93
    assert yardstick.measure(vision.fine_tune(model, retained))["ta"] > 93
    with pytest.warns(UserWarning, match="took the accuracy on the retained images from"):
        vision.fine_tune(model, retained, learning_rate=2.0)
    with pytest.raises(TypeError, match="each of the 10 classes"):
        vision.train(digits, lambda classes, channels: plain(3, channels))


def test_two_networks_of_one_shape_do_not_share_a_checkpoint(digits, tmp_path):
    def other(classes, channels):
        return nn.Sequential(*plain(classes, channels), nn.Tanh())

    for build in (plain, other, plain):
        vision.train(digits, build, epochs=1, checkpoints=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_methods_with_retained_images_are_ordinary_rows(digits):
    def mine(model, images, labels, retained):
        assert set(retained.labels.tolist()) == set(range(10)) - {2}
        retained.pixels.zero_()
        return vision.forget(model, images, labels, method="mask")

    experiment, methods = vision.prepare(digits, 2), ["scrub", mine, "fine-tune", "ssd", "ga"]
    table = experiment.compare(methods)
    assert list(table.index[table["retain_data"]]) == ["retrain", "scrub", "mine", *methods[2:4]]
    retained = digits.train[digits.train.labels != 2].sample(10_000)
    direct = vision.scrub(experiment.original, experiment.images, 2, retained=retained)
    assert experiment.models["scrub"].head.weight.equal(direct.head.weight)
    assert table["ua"]["ssd"] < 10 < table["ua"]["original"]
    found = experiment.audit([mine, "mask"], sample=100)
    assert found["retain_data"].tolist() == [True, False]
    runs = vision.sweep(digits, ["ssd", "mask"], seeds=[0], **BRIEF)
    assert "ssd & " in vision.latex(runs)
    assert vision.summary(runs)["retain_data"].to_dict()["ssd"]
    with pytest.raises(ValueError, match="retained="):
        vision.forget(experiment.original, experiment.images, 2, method="scrub")


def test_models_that_one_has_already_are_not_trained_again(digits, cnn, monkeypatch):
    retrained = vision.train(digits, without=2, epochs=1)
    monkeypatch.setattr("unlearnkit.vision.experiment.train", lambda *_, **__: pytest.fail("no"))
    experiment = vision.prepare(digits, 2, original=cnn, retrained=retrained)
    assert (experiment.original, experiment.retrained) == (cnn, retrained)
    with pytest.raises(ValueError, match="one architecture"):
        vision.prepare(digits, 2, original=plain(10, 1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["traced", "loaded", "a part"])
def test_torchscript_works_or_is_refused_with_the_remedy(digits, cnn, twos, tmp_path, kind):
    script = torch.jit.trace(cnn, twos[0][:4])
    if kind != "traced":
        script.save(tmp_path / "model.pt")
        script = torch.jit.load(tmp_path / "model.pt")
    if kind == "a part":
        script = nn.Sequential(script, nn.Linear(10, 10))
    calls = [partial(vision.forget, script, *twos, method=m) for m in vision.METHODS]
    calls += [partial(vision.audit, {"mine": script}, digits, 2, sample=100)]
    calls += [partial(vision.Yardstick, digits, 2, script)]
    for call in calls:
        try:
            call()
        except (TypeError, ValueError) as error:
            assert "load_state_dict" in str(error)  # noqa: PT017


def test_a_tensor_dataset_is_refused_with_the_remedy(cnn, twos):
    dataset = TensorDataset(*twos)
    for call in (vision.prepare, vision.train, partial(vision.sweep, trials="mask")):
        with pytest.raises(TypeError, match=r"vision\.ImageData\("):
            call(dataset)
    with pytest.raises(TypeError, match=r"\.tensors"):
        vision.forget(cnn, dataset, 2)


def test_a_network_without_batchnorm_is_regrown_from_retained_images_in_a_comparison(digits):
    def plain(classes, channels):
        layers = [nn.Conv2d(channels, 8, 3), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU()]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, classes))

    run = vision.prepare(digits, 2, architecture=plain, schedule=vision.Schedule(1, 64, 0.05))
    row = run.compare(("regrow", {"steps": 2})).loc["regrow"]
    assert (row["retain_data"], row["ua"]) == (True, 0)
