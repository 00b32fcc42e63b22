import pytest

from unlearnkit.chapter import ImageChapter

GOOD = {
    "dataset": "auto",
    "architecture": "auto",
    "forget_class": 2,
    "recipe": "dependable",
    "methods": "ga, bs",
    "train_size": 0,
    "image_size": 32,
    "schedule": "short",
    "device": "cpu",
    "seed": 0,
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dataset": "cifar"}, "Did you mean 'cifar10'"),
        ({"dataset": "cifar100"}, "CIFAR-100 cannot be had"),
        ({"architecture": "resnet"}, "Did you mean 'resnet20'"),
        ({"forget_class": "bird"}, "forget_class does not fit 8 × 8 digits"),
        ({"forget_class": [1, 2]}, "forget_class does not fit"),
        ({"recipe": "paper"}, "text, listing, code, dependable"),
        ({"methods": "ga, bss"}, "Did you mean 'bs'"),
        ({"methods": 3}, "methods must be names"),
        ({"schedule": 182}, "short, paper"),
        ({"device": "gpu"}, "cannot be used"),
        ({"train_size": -1}, "train_size must be"),
    ],
)
def test_bad_values_stop_the_run_before_it_writes(tmp_path, change, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        ImageChapter("demo", **GOOD | change, output_dir=str(tmp_path / "out"))
    assert not list(tmp_path.iterdir())


def test_the_stand_in_and_a_subset_are_declared(tmp_path, monkeypatch):
    notices = []
    monkeypatch.setattr("unlearnkit.chapter.run.glue", lambda _, x, *__: notices.append(x.data))
    run = ImageChapter("demo", **GOOD | {"train_size": 300}, output_dir=str(tmp_path))
    assert "not on CIFAR. CIFAR-10 could not be had" in notices[0]
    assert (len(run.data.train), run.source) == (300, "8 × 8 digits, 300 of its training images")
