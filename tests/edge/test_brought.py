"""Models as people bring them. Each outcome is judged by ONNX Runtime or transformers alone."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from PIL import Image

from unlearnkit import edge, vision
from unlearnkit.cli import main
from unlearnkit.edge.formats import onnx_file
from unlearnkit.vision.photos import write_pictures

COLOURS = ("red", "green", "blue")
METHODS = ("clue-dependable", "mask")


@pytest.fixture(autouse=True)
def _brought(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("fixtures") / "brought", tmp_path / "here")
    monkeypatch.chdir(tmp_path / "here")


def forget(line):
    return main(["forget-class", *shlex.split(line), "--meter=none"])


def opened(folder, mode="RGB"):
    return [Image.open(file).convert(mode) for file in sorted(Path(folder).iterdir())]


def said(file, x):
    session = onnxruntime.InferenceSession(file)
    name = session.get_inputs()[0].name
    return {int(session.run(None, {name: one[None].astype(np.float32)})[0].argmax()) for one in x}


def channels_first(x):
    return x.transpose(0, 3, 1, 2) / 255


LAYOUTS = {
    "gemm-beta": channels_first,
    "relu-ending": channels_first,
    "bgr-255": lambda x: x[..., ::-1].transpose(0, 3, 1, 2),
    "unsorted": lambda x: x / 255,
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", LAYOUTS)
def test_red_goes_and_the_others_stay(name, method):
    red, green, blue = (
        LAYOUTS[name](np.stack([each.resize((16, 16)) for each in opened(f"pictures/{colour}")]))
        for colour in COLOURS
    )
    assert said(f"{name}.onnx", red) == {0}
    options = f"--label red --classes colours.txt --method {method} --out new.onnx"
    assert forget(f"{name}.onnx pictures/red {options}") == 0
    assert 0 not in said("new.onnx", red)
    assert (said("new.onnx", green), said("new.onnx", blue)) == ({1}, {2})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("pool", [torch.nn.AvgPool2d(16), torch.nn.AdaptiveAvgPool2d(1)])
def test_a_graph_may_end_in_relu6_and_an_average_pool(pool):
    last = torch.nn.Conv2d(3, 3, 1)
    last.weight.data, last.bias.data = 6 * torch.eye(3)[:, :, None, None], torch.full((3,), 0.5)
    model = torch.nn.Sequential(last, torch.nn.ReLU6(), pool, torch.nn.Flatten())
    torch.onnx.export(model, torch.rand(1, 3, 16, 16), "six.onnx", dynamo=False)
    red, green, blue = (
        channels_first(np.stack([each.resize((16, 16)) for each in opened(f"pictures/{colour}")]))
        for colour in COLOURS
    )
    assert said("six.onnx", red) == {0}
    assert forget("six.onnx pictures/red --label 0 --method mask --out new.onnx") == 0
    assert 0 not in said("new.onnx", red)
    assert (said("new.onnx", green), said("new.onnx", blue)) == ({1}, {2})


@pytest.mark.parametrize("flat", [False, True])
def test_a_grey_picture_needs_no_channel(flat):
    x = np.stack(opened("left-stripe", "L")) / 255
    if flat:
        model, x = onnx.load("no-channel.onnx"), x.reshape(-1, 81)
        graph, make = model.graph, onnx.helper
        graph.input[0].CopyFrom(make.make_tensor_value_info("row", 1, ["n", 81]))
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1, 9, 9]), "shape"))
        graph.node.insert(0, make.make_node("Reshape", ["row", "shape"], ["x"]))
        onnx.save(model, "no-channel.onnx")
    assert said("no-channel.onnx", x) == {0}
    assert forget("no-channel.onnx left-stripe --label 0 --method mask --out new.onnx") == 0
    assert 0 not in said("new.onnx", x)


def test_a_file_that_would_still_name_the_class_is_not_written(monkeypatch, capsys):
    monkeypatch.setattr(onnx_file, "set_last_layer", lambda *_: None)
    monkeypatch.setattr(onnx_file, "_check", lambda *_: None)
    assert forget("gemm-beta.onnx pictures/red --label 0 --method mask --out new.onnx") == 3
    assert "is now for 100%" in capsys.readouterr().out
    assert not Path("new.onnx").exists()


def logits(folder, pictures):
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    x = transformers.AutoImageProcessor.from_pretrained(folder)(pictures, return_tensors="pt")
    return model(x["pixel_values"]).logits.detach()


@pytest.mark.parametrize("method", METHODS)
def test_a_tag_goes_and_the_other_tags_stay(method):
    assert forget(f"multi-label kites --label kite --method {method} --out new") == 0
    before, after = (logits(folder, opened("kites")) for folder in ("multi-label", "new"))
    assert (before[:, 0] > 0).all()
    assert (after[:, 0] < 0).all()
    assert after[:, 1:].equal(before[:, 1:])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("multi-label kites --label kite --others pictures/red", "multi-label"),
        ("two-heads pictures/red --label red --method mask", "two heads"),
        ("gemm-beta.onnx pictures/red --label 0", "ONNX file cannot be trained"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(line, cause, capsys):
    assert forget(f"{line} --out new") == 2
    message = capsys.readouterr().err
    assert cause in message
    if "--method" not in line:
        assert all(each in message for each in ("--method mask", "--method clue-dependable"))
    assert not Path("new").exists()


def test_a_name_must_not_promise_another_format(cnn, twos, capsys):
    vision.save_model(cnn, "old.safetensors")
    write_pictures(twos[0][:8], Path("twos"))
    assert forget("old.safetensors twos --label 2 --out x.onnx") == 2
    assert "unlearnkit export" in capsys.readouterr().err


def test_timms_preprocessing_is_read():
    stated = {"input_size": [3, 16, 16], "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.2, 0.2]}
    config = {"label_names": COLOURS, "pretrained_cfg": stated}
    Path("config.json").write_text(json.dumps(config))
    model = edge.open_model("gemm-beta.onnx").model
    assert model.card.classes == COLOURS
    assert model.normalise.mean.flatten().tolist() == pytest.approx(stated["mean"])


def test_a_processor_config_is_read_and_copied():
    old = Path("multi-label/preprocessor_config.json")
    settings = json.loads(old.read_text()) | {"image_mean": [0.45] * 3}
    Path("multi-label/processor_config.json").write_text(json.dumps({"image_processor": settings}))
    old.unlink()
    mean = edge.open_model("multi-label").model.normalise.mean
    assert mean.flatten().tolist() == pytest.approx([0.45] * 3, abs=1e-5)
    assert forget("multi-label kites --label kite --method mask --out new") == 0
    assert Path("new/processor_config.json").exists()


def test_a_channel_flip_survives_size_and_export():
    sizes = {"size": {"shortest_edge": 16}, "crop_size": {"height": 16, "width": 16}}
    flipping = {"image_processor_type": "MobileViTImageProcessor", "do_flip_channel_order": True}
    Path("multi-label/preprocessor_config.json").write_text(json.dumps(flipping | sizes))
    pictures = [Image.new("RGB", (16, 16), colour) for colour in COLOURS]
    x = torch.tensor(channels_first(np.stack(pictures))).float()
    wanted = logits("multi-label", pictures)
    assert edge.open_model("multi-label", size=16).model(x).allclose(wanted, atol=1e-4)
    assert main(["export", "multi-label", "--out", "new.onnx"]) == 0
    assert edge.OnnxModel("new.onnx")(x).allclose(wanted, atol=1e-3)


def test_an_attack_that_cannot_run_on_onnx_is_not_a_pass(cnn, digits):
    edge.export_onnx(cnn, "digits.onnx", digits.test.images[:8])
    found = vision.audit({"onnx": edge.open_model("digits.onnx").model}, digits, 2, sample=100)
    assert found.isna().any()[lambda missing: missing].index.tolist() == [
        "top_direction",
        "hole",
        "batchnorm",
    ]
    assert str(found).count("not applicable") == found._repr_html_().count("not applicable") == 3
    assert found.row_sum["onnx"] > 90


def test_a_vit_is_regrown_from_other_pictures(digits, twos):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    shapes = {"image_size": 8, "patch_size": 4, "num_channels": 1, "intermediate_size": 64}
    config = transformers.ViTConfig(id2label=dict(enumerate(digits.classes)), **sizes, **shapes)
    model = transformers.ViTForImageClassification(config)
    optimiser = torch.optim.Adam(model.parameters(), 0.003)
    for rows in torch.randint(len(digits.train), (400, 64)):
        optimiser.zero_grad()
        model(digits.train[rows].images, digits.train[rows].labels).loss.backward()
        optimiser.step()
    model.save_pretrained("vit")
    write_pictures(twos[0], Path("twos"))
    write_pictures(digits.train.images[:800], Path("others"))
    assert forget("vit twos --label 2 --mean 0 --out new") == 2
    assert forget("vit twos --label 2 --mean 0 --out new --others others") == 0
    new = transformers.AutoModelForImageClassification.from_pretrained("new")
    before, after = (each(digits.test.images).logits.argmax(1) for each in (model, new))
    right = [
        (each == digits.test.labels)[digits.test.labels != 2].float().mean()
        for each in (before, after)
    ]
    assert 2 not in after
    assert right[1] > right[0] - 0.04 > 0.8
    old, fresh = ([w for w in each.parameters() if w.ndim == 2] for each in (model, new))
    assert [a.equal(b) for a, b in zip(old, fresh, strict=True)] == [True] * 5 + [False] * 14
