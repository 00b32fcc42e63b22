"""Read an ONNX classifier, and write it back.

Nothing is converted. ONNX Runtime computes the features, and only the last layer is held in torch.
"""

import ast
import json
import math
from collections.abc import Sequence
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unlearnkit.edge.formats.base import ModelFile
from unlearnkit.edge.formats.export import MULTI_LABEL, start_session
from unlearnkit.edge.formats.onnx_graph import (
    Ending,
    find_ending,
    inputs_of,
    set_last_layer,
    setting,
)
from unlearnkit.edge.formats.preprocessing import (
    CONFIG,
    PROCESSORS,
    Known,
    Processor,
    config_facts,
    dressed,
    has_processor,
    in_order,
    with_size,
)
from unlearnkit.methods.classifier import in_batches
from unlearnkit.methods.copying import seeded
from unlearnkit.methods.last_layer import Features, LastLayer, pool
from unlearnkit.vision.networks.storage import require_card

KEY, VERSION = "unlearnkit", 1  # our note in the file's metadata
LIMIT = 2**31 - 2**20  # bytes: the most that one ONNX file holds
RANGES = {  # ONNX's names for the ranges of pixels, and the values of black and white in each
    "nominalrange_0_255": (0, 255),
    "nominalrange_16_235": (16, 235),
    "normalized_0_1": (0, 1),
    "normalized_1_1": (-1, 1),
}


class _Runner:
    """Feeds a graph with images as torch has them, whatever its own layout, type and batch."""

    def __init__(self, proto: onnx.ModelProto, wanted: Sequence[str], path: Path) -> None:
        outputs = [each.name for each in proto.graph.output]
        hidden = sorted(set(wanted) - set(outputs))
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in hidden)
        content = proto.SerializeToString()
        del proto.graph.output[len(outputs) :]
        self.session = start_session(content, path, torch.get_num_threads())

        (given,) = inputs_of(proto.graph)
        self.name = given.name
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        # A batch or a side of 0 is one of any size.
        self.batch, *sides = (max(0, dim.dim_value) for dim in given.type.tensor_type.shape.dim)
        self.shape = self.sides = sides
        self.channels_last = len(sides) == 3 and sides[2] in (1, 3) and sides[0] not in (1, 3)
        if self.channels_last:
            self.shape = [sides[2], *sides[:2]]
        elif len(sides) == 2:  # a grey picture
            self.shape = [1, *sides]
        elif len(sides) == 1:  # a grey picture in one row, which is taken for a square if it can be
            side = math.isqrt(sides[0])
            self.shape = [1, side, side] if side**2 == sides[0] else [1, 0, 0]

    def __call__(self, names: list[str], images: Tensor) -> list[Any]:
        """These values of the graph, for at most one batch."""
        if self.channels_last:
            images = images.movedim(1, 3)
        images = images.flatten(1, -len(self.sides))  # into as many sides as the graph has
        values = images.cpu().numpy()
        values = (255 * values).round() if self.dtype == np.uint8 else values
        values = np.resize(values, (self.batch or len(values), *values.shape[1:]))
        try:
            return list(self.session.run(names, {self.name: values.astype(self.dtype)}))
        except Exception as error:  # its errors share no narrower class
            raise ValueError(f"ONNX Runtime cannot run the model: {error} Check --size.") from None

    def each(self, name: str, images: Tensor) -> Tensor:
        """One value of the graph, for each of any number of images."""
        parts = images.split(self.batch) if self.batch else in_batches(images)
        return torch.cat([torch.tensor(self([name], x)[0])[: len(x)].float() for x in parts])


def open_onnx(path: Path, given: Known) -> ModelFile:
    """A file with one input, of pictures, that ends in a linear layer of floats."""
    try:
        proto = onnx.load(path)
        if proto.ByteSize() > LIMIT:
            raise ValueError("it is larger than 2 GiB. Use the model that it was exported from")
        ranks = [len(each.type.tensor_type.shape.dim) for each in inputs_of(proto.graph)]
        if ranks not in ([2], [3], [4]):
            raise ValueError("its inputs are not one batch of pictures. Give an image classifier")
        ending = find_ending(proto.graph)
        configs = _beside(path, CONFIG)
        beside = config_facts(configs[0]) if configs else {}
        stated = _stated(proto)
    except Exception as error:  # nor do those of protobuf and onnx
        raise ValueError(f"Cannot open {path} as an ONNX classifier: {error}.") from None

    layer_input, weight_name = ending.layer.input[:2]
    constants = [weight_name, *ending.factors]
    if ending.bias:
        node, slot = ending.bias
        constants.append(node.input[slot])
    runner = _Runner(proto, [layer_input, ending.logits, *constants], path)
    facts = _facts(runner, beside, stated, given, path)
    with seeded(0):
        probe = torch.rand(1, *facts["image_shape"])
    weight, *factors = runner(constants, probe)
    bias = factors.pop() if ending.bias else np.zeros(1)
    head, scale = _head(ending, weight, bias, factors)
    width = head.in_features  # copies of the model share this function, so it must not hold head

    def features(images: Tensor) -> Tensor:
        return _as_rows(runner.each(layer_input, images), width)

    network = LastLayer(Features(features), head)
    _check(network, probe, runner.each(ending.logits, probe), path)
    model = dressed(network, {"classes": list(map(str, range(head.out_features)))} | facts, path)
    sigmoid = ending.activation == "Sigmoid"
    model.multi_label |= sigmoid
    model.rectified = bool(ending.activation) and not sigmoid

    def pack(edited: Any) -> list[bytes]:
        new = deepcopy(proto)
        rows = (edited.network.head.weight.detach().cpu() / scale[:, None]).numpy()
        rows = (rows.T if ending.transposed else rows).reshape(weight.shape)
        shift = (edited.network.head.bias.detach().cpu() / scale).numpy()
        shift = shift.reshape(bias.shape if bias.size > 1 else -1)
        set_last_layer(new, rows.astype(weight.dtype), shift.astype(weight.dtype))
        _note(new, edited)
        written = _Runner(new, [ending.logits], path).each(ending.logits, probe)
        _check(edited.network, probe, written, path)
        return [new.SerializeToString()]

    def run(contents: list[bytes], images: Tensor) -> Tensor:
        written = _Runner(onnx.load_from_string(contents[0]), [], path)
        outputs = written.each(ending.output, model.prepare(images)).flatten(1)
        return outputs.logit() if sigmoid else outputs

    return ModelFile(model, (path,), pack, suffix=".onnx", run=run)


def _head(
    ending: Ending, weight: NDArray[Any], bias: NDArray[Any], factors: list[NDArray[Any]]
) -> tuple[nn.Linear, Tensor]:
    """The last layer with all its factors multiplied in, and those that stay in the graph."""
    rows = torch.tensor(weight.T if ending.transposed else weight).flatten(1).float()
    shift = torch.tensor(bias).flatten().float()
    scale = torch.ones(len(rows))
    for factor, power in zip(factors, ending.factors.values(), strict=True):
        scale = scale * torch.tensor(factor).flatten().float() ** power
    beta = setting(ending.bias[0], "beta", 1) if ending.bias else 1
    with seeded(0):
        head = nn.Linear(rows.shape[1], len(rows))
    head.weight.data = (scale[:, None] * setting(ending.layer, "alpha", 1) * rows).contiguous()
    head.bias.data = scale * beta * shift
    return head, scale


def _as_rows(values: Tensor, width: int) -> Tensor:
    """A row for each image. Maps that have more values than ``width`` are averaged."""
    return (values if values[0].numel() == width else pool(values)).flatten(1)


@torch.no_grad()
def _check(network: Any, probe: Tensor, theirs: Tensor, path: Path) -> None:
    """The file's logits must be our logits, or their softmax. If not, the graph was misread."""
    classes, width = network.head.weight.shape
    theirs = _as_rows(theirs, classes)
    if network.features(probe).shape[1] == width and theirs.shape[1] == classes:
        ours = network(probe)
        forms = ((ours, 0.02), (ours.softmax(dim=1), 1e-4), (ours.log_softmax(dim=1), 0.02))
        if any(theirs.allclose(form, rtol=0.02, atol=slack) for form, slack in forms):
            return
    raise ValueError(
        f"The output of {path} is not that of its last linear layer, nor a softmax of it. Export "
        "the model so that it ends there."
    )


def _facts(
    runner: _Runner,
    beside: Known,
    stated: Known,
    given: Known,
    path: Path,
) -> Known:
    """All that is known. The user overrules the file, which overrules the files beside it."""
    channels = runner.shape[0] or 3
    facts = dict(beside)
    processor = next(filter(has_processor, _beside(path, *PROCESSORS)), None)
    if runner.dtype == np.uint8:  # such a graph normalises for itself
        stated = stated | {"mean": 0.0, "std": 1.0}
    elif processor and ("mean" not in given or find_spec("transformers")):
        facts |= Processor(processor.parent, channels).facts()
    facts |= stated
    if all(runner.shape):
        facts["image_shape"] = runner.shape
    facts |= given

    if len(runner.sides) == 1 and runner.sides[0]:
        sides = facts.get("size") or facts.get("image_shape", [0, 0, 0])[1:]
        if sides[0] * sides[-1] != runner.sides[0]:
            raise ValueError(
                f"{path} takes a row of {runner.sides[0]} values. If they are a grey picture, give "
                "its height and width as --size. If it is in colour, their order is not known: "
                "export the model so that it takes channels × height × width."
            )
    return with_size(facts, channels, path)


def _stated(proto: onnx.ModelProto) -> Known:
    """What the file's metadata says of the model. Each later source overrules the earlier."""
    notes = {each.key.lower(): each.value for each in proto.metadata_props}
    facts: Known = {}
    if pixels := notes.get("image.bitmappixelformat"):
        facts["bgr"] = pixels.lower().startswith("bgr")
    if span := notes.get("image.nominalpixelrange"):
        if span.lower() not in RANGES:
            raise ValueError(f"its pixel range {span} is none of ONNX's. Correct its metadata")
        black, white = RANGES[span.lower()]
        facts |= {"mean": -black / (white - black), "std": 1 / (white - black)}
    if notes.get("problem_type") == MULTI_LABEL:
        facts["multi_label"] = True
    for key in ("id2label", "labels", "names", "classes"):
        if notes.get(key, "").startswith(("[", "{")):
            facts["classes"] = in_order(ast.literal_eval(notes[key]))
    if {"classes", "image_shape", "forgotten"} <= notes.keys():  # of export_onnx
        facts |= {name: json.loads(notes[name]) for name in ("classes", "image_shape", "forgotten")}
        facts |= {"mean": 0.0, "std": 1.0, "bgr": False}
    if KEY in notes:
        facts |= json.loads(notes[KEY])
        if facts.pop("format_version") > VERSION:
            raise ValueError("a newer unlearnkit wrote it. Upgrade unlearnkit")
    return facts


def _note(proto: onnx.ModelProto, model: Any) -> None:
    """Put in the metadata what the next request must know, with no file beside this one."""
    card = require_card(model)
    notes = {each.key: each.value for each in proto.metadata_props}
    ours = {name: each.flatten().tolist() for name, each in model.normalise.named_buffers()}
    notes[KEY] = json.dumps({"format_version": VERSION} | vars(card) | ours)
    if "forgotten" in notes:
        notes["forgotten"] = json.dumps(card.forgotten)
    if model.bgr:
        notes.setdefault("Image.BitmapPixelFormat", "Bgr8")
    if model.multi_label:
        notes["problem_type"] = MULTI_LABEL
    onnx.helper.set_model_props(proto, notes)


def _beside(path: Path, *names: str) -> list[Path]:
    """The model's files of these names. On the Hub, the graph lies below them, in ``onnx/``."""
    folder = path.absolute().parent
    folders = (folder, folder.parent) if folder.name == "onnx" else (folder,)
    return [each / name for name in names for each in folders if (each / name).is_file()]
