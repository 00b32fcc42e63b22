"""Pictures and class folders."""

import io

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from PIL import Image, ImageOps

from unlearnkit import vision
from unlearnkit.vision import photos
from unlearnkit.vision.data.images import hold_out


def read(picture, kind="PNG", size=8, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return photos.read_picture(io.BytesIO(file.getvalue()), (size, size), "it")


def write(root, counts):
    """Plain pictures, each as red as its folder's name is long."""
    for folder, count in counts.items():
        (root / folder).mkdir(parents=True)
        for number in range(count):
            red = 20 * len(folder.rpartition("/")[2])
            Image.new("RGB", (9 + number, 12), (red, number, 0)).save(
                root / folder / f"{number}.PNG"
            )


@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize(
    ("mode", "colour", "expected"),
    [
        ("RGB", (1, 2, 3), (1, 2, 3)),
        ("L", 7, (7, 7, 7)),
        ("1", 1, (255, 255, 255)),
        ("I;16", 128 * 257, (128, 128, 128)),
        ("RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("LA", (9, 255), (9, 9, 9)),
    ],
)
def test_each_mode_becomes_rgb(mode, colour, expected, scale):
    assert (expected == read(Image.new(mode, (20 * scale, 11 * scale), colour)).T).all()


@pytest.mark.parametrize("side", [16, 600])
@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "RGB"), ("PNG", "RGB"), ("PNG", "RGBA"), ("TIFF", "RGB"), ("WEBP", "RGB")],
)
def test_a_rotated_photo_is_set_upright(kind, mode, side):
    upright = Image.new(mode, (side, side), "black")
    upright.paste("white", (0, 0, side, side // 2))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    pixels = read(upright.rotate(90), kind, exif=exif)
    assert pixels[:, :3].min() > 220 > 35 > pixels[:, 5:].max()


def test_a_wide_picture_is_cut_and_not_squeezed():
    wide = Image.new("L", (64, 8))
    wide.paste(255, (20, 0, 44, 8))
    assert (read(wide) == 255).all()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_shrinking_early_changes_little(mode):
    coarse = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    large = Image.fromarray(coarse).resize((1200, 900), Image.Resampling.BICUBIC).convert(mode)
    slow = ImageOps.fit(large.convert("RGB"), (8, 8), Image.Resampling.BICUBIC)
    assert np.abs(read(large) - np.asarray(slow, int).transpose(2, 0, 1)).mean() < 3


def read_for_shape(folder, shape):
    return vision.read_class(folder, vision.wrap(vision.SmallCNN(2, shape[0]), ["a", "b"], shape))


def test_pictures_take_the_models_shape(tmp_path):
    Image.new("RGB", (50, 50), (255, 0, 0)).save(tmp_path / "red.png")
    torch.testing.assert_close(read_for_shape(tmp_path, (1, 4, 6)), torch.full((1, 1, 4, 6), 0.299))
    with pytest.raises(ValueError, match="1 or 3 channels"):
        read_for_shape(tmp_path, (2, 4, 6))


@pytest.mark.parametrize("channels", [1, 3])
def test_written_pictures_come_back(tmp_path, channels):
    images = (torch.arange(12 * channels * 6) % 256).view(12, channels, 2, 3) / 255
    photos.write_pictures(images, tmp_path / "new")
    back = read_for_shape(tmp_path, images.shape[1:])
    torch.testing.assert_close(back, images)


def test_class_folders_are_split_for_testing(tmp_path):
    write(tmp_path, {"cat": 10, "é $x$": 6})
    for junk in ("cat/._0.PNG", "cat/Thumbs.db", ".DS_Store", "README.txt"):
        (tmp_path / junk).write_text("junk")
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / "cat" / "notes.txt").write_text("junk")
    with pytest.warns(UserWarning, match=r"Left out 1 files.*notes\.txt"):
        data = vision.load(tmp_path, size=8)
    assert data.classes == ("cat", "é $x$")
    assert data.test.labels.bincount().tolist() == [2, 2]
    assert data.train.labels.bincount().tolist() == [8, 4]
    for split in (data.train, data.test):
        assert split.pixels[:, 0, 0, 0].equal((60 + 40 * split.labels).byte())


def test_a_given_split_is_kept_and_matched_by_name(tmp_path):
    write(tmp_path, {"Train/a": 3, "Train/bb": 2, "val/bb": 1})
    data = vision.load(str(tmp_path))
    assert (data.train.labels.tolist(), data.test.labels.tolist()) == ([0, 0, 0, 1, 1], [1])
    assert data.test.pixels.shape == (1, 3, 32, 32)


def test_a_class_may_be_called_train(tmp_path):
    write(tmp_path, {"bus": 2, "train": 2})
    assert vision.load(tmp_path).classes == ("bus", "train")


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({}, "found 0 class folders"),
        ({"a": 3}, "two or more classes"),
        ({"a": 3, "b": 0}, "b holds no picture"),
        ({"a": 3, "b": 1}, "'b' has one picture"),
        ({"train/a": 2, "train/b": 2, "test/B": 1}, "has the class 'B'"),
        ({"train/a": 2, "train/b": 2, "test": 1}, "has no class folders"),
    ],
)
def test_bad_layouts(tmp_path, counts, message):
    write(tmp_path, counts)
    with pytest.raises(ValueError, match=message):
        vision.load(tmp_path)


@pytest.mark.parametrize("keep", [0, 20, 50])
def test_a_damaged_picture_is_named(tmp_path, keep):
    write(tmp_path, {"a": 2, "b": 2})
    (tmp_path / "b/1.PNG").write_bytes((tmp_path / "b/1.PNG").read_bytes()[:keep])
    with pytest.raises(ValueError, match=r"Cannot read the picture .*b.1\.PNG"):
        vision.load(tmp_path)


def test_what_is_too_large_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    write(tmp_path, {"a": 2, "b": 2})
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda _: pytest.fail("decoded"))
    monkeypatch.setattr(photos, "PIXEL_LIMIT", 100)
    with pytest.raises(ValueError, match="over 100 pixels"):
        vision.load(tmp_path)
    monkeypatch.setattr(photos, "MEMORY_LIMIT", 1000)
    with pytest.raises(ValueError, match="Choose a smaller size"):
        vision.load(tmp_path)


@given(st.lists(st.integers(2, 20), min_size=1, max_size=6))
def test_holding_out_loses_nothing_and_leaves_each_class_in_both(counts):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    everything = vision.Split(torch.arange(len(labels)).byte().view(-1, 1, 1, 1), labels)
    train, test = hold_out(everything)
    assert test.labels.bincount().tolist() == np.ceil(np.array(counts) / 5).tolist()
    assert len(train.labels.unique()) == len(counts)
    ids = torch.cat([train.pixels, test.pixels]).flatten().long()
    assert sorted(ids.tolist()) == list(range(len(labels)))
    assert labels[ids].equal(torch.cat([train.labels, test.labels]))


RAMP = np.tile(np.linspace(0, 1, 16), (16, 1))


@pytest.mark.parametrize(
    ("kind", "white", "suffix"),
    [("f4", white, "tif") for white in (1, 255, 65535)]
    + [("u2", 2**bits - 1, suffix) for bits in (8, 10, 12, 16) for suffix in ("png", "tif")]
    + [("i4", 2**bits - 1, "tif") for bits in (8, 16, 24, 31)]
    + [(">u2", 65535, "tif")],
)
def test_a_deep_grey_ramp_keeps_its_range(tmp_path, kind, white, suffix):
    Image.fromarray((RAMP * white).astype(kind)).save(file := tmp_path / f"ramp.{suffix}")
    assert abs(photos.read_picture(file, (16, 16), "ramp") - 255 * RAMP).max() <= 1


def test_unsigned_32_bits(tmp_path):
    Image.fromarray((RAMP * (2**32 - 1)).astype("u4").view("i4")).save(file := tmp_path / "a.tif")
    tag = b"\x53\x01\x03\x00\x01\x00\x00\x00"  # the sample format: 2 is signed
    file.write_bytes(file.read_bytes().replace(tag + b"\x02", tag + b"\x01"))
    assert abs(photos.read_picture(file, (16, 16), "ramp") - 255 * RAMP).max() <= 1


@pytest.mark.parametrize("values", [RAMP - 0.5, RAMP * 3, RAMP * np.nan, RAMP + np.inf])
def test_floats_with_no_clear_white_are_refused(tmp_path, values):
    Image.fromarray(values.astype("f4")).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="Scale it to the range 0 to 1"):
        photos.read_picture(tmp_path / "a.tif", (16, 16), "a.tif")
