import json

import onnx
import pytest
import torch
from torch import nn

from unlearnkit import edge, vision


def test_the_resnet_in_float_for_any_batch(tmp_path):
    model, file = vision.pretrained(without=2).train(), tmp_path / "model.onnx"
    images = torch.rand(6, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert edge.export_onnx(model, file, images[:1])["agreement"] == 1
    assert model.training
    for batch in (images[1:2], images[1:]):
        expected = vision.predict(model, batch)
        torch.testing.assert_close(edge.OnnxModel(file)(batch), expected, rtol=0, atol=1e-3)
    notes = {each.key: json.loads(each.value) for each in onnx.load(file).metadata_props}
    assert (notes["classes"][2], notes["forgotten"]) == ("bird", [2])
    assert b"models.py" not in file.read_bytes()


@pytest.mark.parametrize("method", ["clue-dependable", "mask"])
def test_int8_keeps_the_class_forgotten_and_the_others_known(tmp_path, cnn, digits, twos, method):
    model, file = edge.forget_class(cnn, twos[0], 2, method=method).model, tmp_path / "model.onnx"
    edge.export_onnx(model, file, digits.train.sample(200).images, int8=True)
    yardstick = vision.Yardstick(digits, 2, cnn)
    scores = yardstick.measure(edge.OnnxModel(file))
    assert (scores["ua"], scores["forget_test"]) == (0, 0)
    assert vision.outcome(scores, yardstick.before) == "suppressed"
    assert file.stat().st_size < 2 * sum(weight.numel() for weight in cnn.parameters())


class TwoFaced(nn.Linear):
    def forward(self, images):
        logits = super().forward(images.flatten(1))
        return -logits if torch.compiler.is_exporting() else logits


def test_an_export_that_differs_is_not_written(tmp_path, twos):
    with pytest.raises(ValueError, match="differs from the original"):
        edge.export_onnx(TwoFaced(64, 10), tmp_path / "model.onnx", twos[0])
    assert not list(tmp_path.iterdir())


def test_bad_input(tmp_path, cnn, twos):
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        edge.export_onnx(cnn, tmp_path / "model.onnx", 255 * twos[0])
    (tmp_path / "model.onnx").write_text("junk")
    with pytest.raises(ValueError, match="Export or copy it again"):
        edge.OnnxModel(tmp_path / "model.onnx")
