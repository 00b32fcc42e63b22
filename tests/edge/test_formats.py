"""Models of other makers go in, and come out so that their own runtimes load them."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from onnx import helper, numpy_helper
from PIL import Image
from torch import nn

from unlearnkit import edge, vision
from unlearnkit.cli import main

FIXTURES = Path(__file__).with_name("fixtures")
COLOURS = {"red": (200, 40, 40), "green, verdant": (40, 200, 40), "blue": (40, 40, 200)}
NAMES = list(COLOURS)
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
STATED = "--mean 0.4 0.5 0.6 --std 0.2 0.25 0.3 --classes names.txt"


@pytest.fixture(autouse=True)
def _pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        Path("all", name.split(",")[0]).mkdir(parents=True)
        for number in range(8):
            pixels = (colour + random.integers(-40, 40, (30, 44, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(Path("all", name.split(",")[0], f"{number}.png"))
    Path("names.txt").write_bytes("\r\n".join([*NAMES, ""]).encode("utf-8-sig"))


def forget(line, label="red"):
    model, *rest = shlex.split(line)
    usual = ["--label", label, "--meter=none", "--method=clue-dependable"]
    return main(["forget-class", model, f"all/{label}", *usual, *rest])


def pictures():
    files = [Path("all", n.split(",")[0], f"{i}.png") for n in NAMES for i in range(8)]
    return [Image.open(file).convert("RGB") for file in files]


TRUTH = np.repeat([0, 1, 2], 8)


def graph(ending, *, batch="n", side=8, last=False, kind=np.float32, ir=9):
    """A classifier that names a picture's strongest colour."""
    node, weight = helper.make_node, 3 * np.eye(3) + 0.01 * np.arange(9).reshape(3, 3)
    weights = {"w": weight[..., None, None] if ending == "conv" else weight}
    weights |= {} if "bare" in ending else {"b": np.array([0.1, 0.2, 0.3])}
    nodes = [
        node("Cast", ["x"], ["floats"], to=onnx.TensorProto.FLOAT),
        node("Transpose", ["floats"], ["maps"], perm=[0, 3, 1, 2] if last else [0, 1, 2, 3]),
        node("GlobalAveragePool", ["maps"], ["pooled"]),
        node("Flatten", ["pooled"], ["h"]),
    ]
    nodes += {
        "gemm": [node("Gemm", ["h", "w", "b"], ["y"], transB=1)],
        "bare gemm": [node("Gemm", ["h", "w"], ["y"])],
        "bare matmul": [node("MatMul", ["h", "w"], ["y"])],
        "softmax": [
            node("Transpose", ["w"], ["turned"]),
            node("MatMul", ["h", "turned"], ["product"]),
            node("Add", ["b", "product"], ["z"]),
            node("Softmax", ["z"], ["y"]),
        ],
        "conv": [
            node("Conv", ["maps", "w", "b"], ["z"]),
            node("GlobalAveragePool", ["z"], ["mean"]),
            node("Flatten", ["mean"], ["y"]),
        ],
        "tanh": [node("Gemm", ["h", "w", "b"], ["z"]), node("Tanh", ["z"], ["y"])],
        "sigmoid": [node("Gemm", ["h", "w", "b"], ["z"]), node("Sigmoid", ["z"], ["y"])],
        "temperature": [
            node("Gemm", ["h", "w", "b"], ["z"]),
            node("Constant", [], ["t"], value_float=2.0),
            node("Div", ["z", "t"], ["y"]),
        ],
        "scaled": [node("Gemm", ["h", "w", "b"], ["y"], alpha=3.0)],
    }[ending]
    shape = [batch, side, side, 3] if last else [batch, 3, side, side]
    info, floats = helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    inputs = [info("x", helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)]
    inputs += [info(name, floats, each.shape) for name, each in weights.items() if ir < 4]
    tensors = [numpy_helper.from_array(v.astype(np.float32), k) for k, v in weights.items()]
    made = helper.make_graph(nodes, "colours", inputs, [info("y", floats, [batch, 3])], tensors)
    opset = helper.make_opsetid("", 8 if ir < 4 else 17)
    return helper.make_model(made, ir_version=ir, opset_imports=[opset])


def answers(file, last=False, kind=np.float32):
    """By ONNX Runtime alone."""
    x = np.stack([each.resize((8, 8)) for each in pictures()])
    x = (x if kind is np.uint8 else (x / 255 - MEAN) / STD).astype(kind)
    session = onnxruntime.InferenceSession(file)
    x = x if last else x.transpose(0, 3, 1, 2)
    return np.concatenate([session.run(None, {"x": one[None]})[0] for one in x]).argmax(1)


@pytest.mark.parametrize("method", ["clue-dependable", "mask"])
@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("gemm", {}),
        ("gemm", {"batch": 1, "ir": 3}),
        ("bare gemm", {"last": True, "kind": np.float16}),
        ("bare matmul", {}),
        ("softmax", {}),
        ("conv", {}),
        ("scaled", {}),
        ("sigmoid", {}),
        ("temperature", {}),
    ],
)
def test_an_onnx_file_comes_back_with_only_its_last_layer_changed(ending, options, method):
    old = graph(ending, **options)
    helper.set_model_props(old, {"author": "someone"})
    onnx.save(old, "old.onnx")
    layout = {key: options[key] for key in ("last", "kind") if key in options}
    assert (answers("old.onnx", **layout) == TRUTH).all()
    assert forget(f"old.onnx --out new.onnx {STATED} --method {method}") == 0
    got, new = answers("new.onnx", **layout), onnx.load("new.onnx")
    assert 0 not in got
    assert (got[8:] == TRUTH[8:]).all()
    onnx.checker.check_model(new)
    assert (new.graph.input[0], new.graph.output) == (old.graph.input[0], old.graph.output)
    assert new.metadata_props[0].value == "someone"
    assert len(new.graph.initializer) == 2  # so the old weights are gone

    assert forget("new.onnx --out newer.onnx", "green") == 0  # it remembers all that was stated
    assert (answers("newer.onnx", **layout) == 2).all()


def test_bytes_go_in_as_they_are_and_labels_come_from_the_metadata():
    old = graph("gemm", kind=np.uint8, last=True, side="any")
    helper.set_model_props(old, {"names": str(dict(enumerate(NAMES)))})
    onnx.save(old, "old.onnx", save_as_external_data=True, size_threshold=0)
    assert forget("old.onnx --out new.onnx --size 8 --method mask") == 0
    assert set(answers("new.onnx", True, np.uint8)) == {1, 2}


def test_labels_and_preprocessing_come_from_the_files_beside_it():
    Path("repo/onnx").mkdir(parents=True)
    onnx.save(graph("gemm", side="any"), "repo/onnx/model.onnx")
    Path("repo/config.json").write_text(json.dumps({"id2label": dict(enumerate(NAMES))}))
    processor(8).save_pretrained("repo")
    model = edge.open_model("repo/onnx/model.onnx").model
    assert model.card == vision.Card(tuple(NAMES), (3, 8, 8))
    assert model.normalise.std.flatten().tolist() == pytest.approx(STD, abs=1e-5)


def test_a_file_that_an_earlier_release_wrote_opens():
    model = edge.open_model(FIXTURES / "onnx-note-1.onnx").model
    assert model.card == vision.Card(tuple(NAMES), (3, 8, 8), (0,))
    assert model.normalise.mean.flatten().tolist() == pytest.approx(MEAN)
    assert vision.predict(model, vision.read_class("all/blue", model)).argmax(1).eq(2).all()


@pytest.mark.parametrize(
    ("ending", "options", "flags", "message"),
    [
        ("tanh", {}, "", "ends in a Tanh"),
        ("gemm", {"side": "any"}, "", "Give --size"),
        ("gemm", {"side": 8000}, "", "the limit is"),
        ("gemm", {}, "--size 9", "Check --size"),
        ("gemm", {}, "--std 0", "std must be above 0"),
        ("gemm", {}, "--mean 1 2", "mean must be one number, or 3"),
        ("gemm", {}, "--method bs --max-damage 100", "needs gradients"),
        ("gemm", {}, "--method regrow", "ONNX file cannot be trained"),
        ("gemm", {}, "--out new.safetensors", "Call it new.onnx"),
        ("gemm", {}, "--out old.onnx", "also an input"),
    ],
)
def test_what_cannot_be_done_to_an_onnx_file_is_explained(ending, options, flags, message, capsys):
    onnx.save(graph(ending, **options), "old.onnx")
    assert forget(f"old.onnx --out new.onnx {STATED} {flags}") == 2
    assert message in capsys.readouterr().err
    assert not Path("new.onnx").exists()


def test_a_file_that_is_no_onnx(capsys):
    Path("old.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    assert forget("old.onnx --out new.onnx") == 2
    assert "Cannot open old.onnx" in capsys.readouterr().err


def processor(side):
    return transformers.ConvNextImageProcessorPil(
        size={"shortest_edge": side}, crop_pct=0.8, image_mean=MEAN, image_std=STD
    )


def save_classifier(kind, dtype=torch.float32):
    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(NAMES))}
    if kind == "vit":
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.ViTConfig(image_size=32, intermediate_size=16, **sizes, **names)
    else:
        sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
        config = transformers.ResNetConfig(layer_type="basic", **sizes, **names)
    model = transformers.AutoModelForImageClassification.from_config(config)
    x = processor(32)(pictures(), return_tensors="pt")["pixel_values"]
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x).logits, torch.tensor(TRUTH)).backward()
        optimiser.step()
    model.to(dtype).save_pretrained("old")
    processor(32).save_pretrained("old")


def loaded(folder):
    """By transformers alone."""
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    x = transformers.AutoImageProcessor.from_pretrained(folder)(pictures(), return_tensors="pt")
    return model, model(x["pixel_values"].to(model.dtype)).logits.detach()


@pytest.mark.parametrize(("kind", "dtype"), [("vit", torch.bfloat16), ("resnet", torch.float32)])
def test_a_hugging_face_folder_comes_back_as_one(kind, dtype):
    save_classifier(kind, dtype)
    assert forget("old --out new --others all --report new/report.json") == 0
    (old, before), (new, after) = loaded("old"), loaded("new")
    assert before.argmax(1).tolist() == TRUTH.tolist()
    assert 0 not in after.argmax(1)
    assert after.argmax(1)[8:].tolist() == TRUTH[8:].tolist()
    assert (new.dtype, new.config.id2label) == (dtype, old.config.id2label)
    changed = [k for k, v in new.state_dict().items() if not v.equal(old.state_dict()[k])]
    assert {name.split(".")[0] for name in changed} == {"classifier"}
    name = "preprocessor_config.json"
    assert Path("new", name).read_bytes() == Path("old", name).read_bytes()
    report = json.loads(Path("new/report.json").read_text())
    assert (report["damage"]["pictures"], report["damage"]["after"]) == (16, 1)
    assert report["depth"].startswith("Only the last layer")

    assert forget("new --out newer", "green") == 0
    assert (loaded("newer")[1].argmax(1) == 2).all()
    assert json.loads(Path("newer/config.json").read_text())["unlearnkit_forgotten"] == [0, 1]


def test_a_folder_that_an_earlier_release_wrote_keeps_its_request_in_force():
    folder = FIXTURES / "hugging-face-note-1"
    assert edge.open_model(folder).model.card == vision.Card(tuple(NAMES), (3, 32, 32), (0,))
    assert forget(f"{shlex.quote(str(folder))} --out new", "green") == 0
    assert (loaded("new")[1].argmax(1) == 2).all()


def test_pictures_reach_it_as_its_own_processor_gives_them():
    save_classifier("resnet")
    model = edge.open_model("old").model
    ours = vision.predict(model, vision.read_class("all/red", model))
    assert ours.allclose(loaded("old")[1][:8], atol=1e-4)


def test_a_hugging_face_resnet_can_be_regrown(monkeypatch):
    monkeypatch.setattr("unlearnkit.edge.request.MOST_FOUND", 1)  # any feature tells red
    save_classifier("resnet")
    assert forget("old --out new --method regrow --steps 60 --others all") == 0
    (old, _), (new, after) = loaded("old"), loaded("new")
    assert after.argmax(1)[8:].tolist() == TRUTH[8:].tolist()
    kept = [k for k, v in new.state_dict().items() if v.equal(old.state_dict()[k])]
    assert {k for k in old.state_dict() if "stages.1" not in k and "classifier" not in k} <= {*kept}
    assert not [name for name in kept if "stages.1" in name and name.endswith("weight")]


def test_what_cannot_be_done_to_a_folder_is_explained(capsys):
    save_classifier("vit")
    transformers.AutoModel.from_pretrained("old").save_pretrained("backbone")
    Path("used/onnx").mkdir(parents=True)
    Path("used/onnx/model.onnx").touch()
    for line, message in {
        "old --out old": "also an input",
        "old --out used": "may still know the class",
        "old --out names.txt": "cannot be written",
        "old --out new --method regrow": "regrow cannot",
        "old --out new --size 5000": "the limit is",
        "backbone --out new": "no weights for classifier",
        "all --out new": "Cannot open all as a Hugging Face",
        "all/model --out new": "There is no file",
    }.items():
        assert forget(line) == 2
        assert message in capsys.readouterr().err
    processor(50_000).save_pretrained("old")
    assert forget("old --out new") == 2
    assert "the limit is" in capsys.readouterr().err
    assert not Path("new").exists()


def test_a_module_of_your_own_goes_in_and_comes_out():
    mine = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
    mine[2].weight.data = 3 * torch.eye(3)
    model = vision.wrap(mine, NAMES, 8, mean=MEAN, std=STD)
    images = vision.read_class("all/red", model)
    normal = (images - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
    assert model(images).allclose(mine(normal))
    new = edge.forget_class(model, images, "red", method="mask").model.network
    assert type(new) is nn.Sequential
    assert new(normal).argmax(1).ne(0).all()
    assert mine(normal).argmax(1).eq(0).all()
    with pytest.raises(ValueError, match="3 outputs, and 2 names"):
        vision.wrap(mine, NAMES[:2], 8)


def test_of_large_pictures_only_a_few_batches_are_used():
    mine, counts = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3)), []
    mine[2].weight.data = 3 * torch.eye(3)
    model = vision.wrap(mine, NAMES, 224)
    images = torch.rand(64, 3, 224, 224) * torch.tensor([1, 0.2, 0.2]).view(3, 1, 1)
    with mine[0].register_forward_hook(lambda _, x, __: counts.append(len(x[0]))):
        outcome = edge.forget_class(model, images, "red", method="clue-dependable")
    assert (sum(counts), max(counts)) == (36 + 6 + 4, 6)
    assert outcome.model(images).argmax(1).ne(0).all()


@pytest.mark.parametrize("spare", [0, 100])
def test_no_picture_runs_through_the_body_twice(cnn, digits, twos, spare):
    counts, others = [], digits.test.images[:spare] if spare else None
    with cnn.body.register_forward_hook(lambda _, x, __: counts.append(len(x[0]))):
        outcome = edge.forget_class(cnn, twos[0][:64], 2, method="clue-dependable", others=others)
    assert sum(counts) <= 64 + 32 + 4 + (spare + 2 if spare else 0)
    direct = vision.forget(cnn, twos[0][:64], 2, method="clue-dependable")
    direct = edge.seal(direct, (2,), twos[0], centre=True)
    assert outcome.model.head.weight.allclose(direct.head.weight, atol=1e-5)
