"""Export a classifier to ONNX, in float or int8, and run it by ONNX Runtime."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from unlearnkit._core.checks import Count, require_extra, validated
from unlearnkit._core.files import write_atomically
from unlearnkit.methods.classifier import in_batches, logits, predict
from unlearnkit.methods.copying import copy_of
from unlearnkit.methods.forget_set import check_images
from unlearnkit.methods.last_layer import is_multi_label, locate_head
from unlearnkit.vision.networks.storage import card_of, notes_of

TOLERANCE = 1e-3  # of a probability, in float
MULTI_LABEL = "multi_label_classification"  # the problem_type, in the words of transformers
AGREEMENT = 0.9  # the share of answers that int8 keeps without a warning


class OnnxModel(nn.Module):
    """An ONNX classifier that can be called, and measured, as a torch model is.

    Args:
        path: A file of :func:`export_onnx`.
        threads: The most threads that it computes with. By default it has one for each core.
    """

    def __init__(self, path: str | Path, *, threads: int | None = None) -> None:
        super().__init__()
        self.session = start_session(Path(path).expanduser().read_bytes(), path, threads)

    def forward(self, images: Tensor) -> Tensor:
        feed = {"images": images.float().contiguous().numpy(force=True)}
        return torch.from_numpy(self.session.run(["logits"], feed)[0])


@validated
def start_session(content: bytes, name: object, threads: Count | None) -> Any:
    """ONNX Runtime's session for a file's content, on the CPU."""
    require_extra("onnx", "onnxruntime")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or 0, 3
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower class
        raise ValueError(f"Cannot run {name}: {error} Export or copy it again.") from None


def export_onnx(
    model: nn.Module, path: str | Path, images: Tensor, *, int8: bool = False
) -> dict[str, float]:
    """Write a classifier as ONNX, after running the file on ``images`` beside the model.

    The graph takes ``images``, a batch of any size in [0, 1], and gives ``logits``. The model's
    card, if it has one, goes into the file's metadata. It needs the ``onnx`` extra.

    Args:
        model: Any classifier that torch can export. It is left as it was.
        path: The file, which is written atomically.
        images: Floats in [0, 1]. With ``int8`` they also set the range of each layer's values, so
            give a hundred or more that are like those the model will meet.
        int8: Quantise weights and activations to 8 bits. The last layer stays in float, since
            a forgotten class's very low logit would take most of its 256 levels.

    Returns:
        ``agreement``, the share of the images that get the model's answer, and ``difference``, the
        largest in any probability.

    Raises:
        ValueError: In float, a probability is off by over 0.001. Nothing is written.

    Warns:
        UserWarning: In int8, the agreement is below 0.9.
    """
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    images = check_images(images).cpu().float()
    model = copy_of(model).cpu().float().eval()
    expected = predict(model, images).softmax(dim=1)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "model.onnx")
        with _quietly():
            _trace(model, images, draft)
            if int8:
                _quantise(draft, images, spare_last=locate_head(model, images).name is not None)
        got = predict(OnnxModel(draft, threads=torch.get_num_threads()), images).softmax(dim=1)
        agreement = (got.argmax(dim=1) == expected.argmax(dim=1)).double().mean().item()
        difference = (got - expected).abs().max().item()
        if not difference <= (1 if int8 else TOLERANCE):
            raise ValueError(
                f"The exported model differs from the original by {difference:.3g} in a "
                "probability. Check that its forward pass has no randomness, branch or NaN."
            )
        if agreement < AGREEMENT:
            warnings.warn(
                f"The export gives the model's answer for only {agreement:.0%} of the images. "
                "Measure its accuracy before you use it.",
                stacklevel=2,
            )
        write_atomically(Path(path), draft.read_bytes())
    return {"agreement": agreement, "difference": difference}


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return logits(self.model, images)


def _trace(model: nn.Module, images: Tensor, file: Path) -> None:
    import onnx

    program = torch.onnx.export(
        _Logits(model).eval(),
        (images[[0, -1]],),  # two, since a batch of one would be taken as a constant
        input_names=["images"],
        output_names=["logits"],
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:  # the exporter notes the paths of the source files
        del node.metadata_props[:]
    if card := card_of(model):
        notes = notes_of(card)
        if is_multi_label(model):
            notes["problem_type"] = MULTI_LABEL
        onnx.helper.set_model_props(proto, notes)
    onnx.save(proto, file)


def _quantise(file: Path, images: Tensor, *, spare_last: bool) -> None:
    import onnx
    from onnxruntime.quantization import QuantType, quantize_static

    spared: list[str] = []  # the last layer, and all that follows it
    for node in onnx.load(file).graph.node if spare_last else ():
        if node.op_type in ("Gemm", "MatMul", "Conv"):
            spared.clear()
        spared.append(node.name)
    batches = ({"images": part.contiguous().numpy()} for part in in_batches(images))
    quantize_static(
        file,
        file,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        per_channel=True,
        activation_type=QuantType.QUInt8,
        reduce_range=True,  # or sums overflow on x86 processors without VNNI
        nodes_to_exclude=spared,
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser give much advice that is meant for their own developers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
