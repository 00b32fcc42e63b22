"""Read an ONNX classifier, and write it back.

Nothing is converted. ONNX Runtime computes the features, and only the last layer is held in torch.
"""

import ast
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from unlearnkit.edge.export import start_session
from unlearnkit.edge.formats.base import ModelFile
from unlearnkit.edge.formats.onnx_graph import find_ending, inputs_of, set_last_layer
from unlearnkit.edge.formats.preprocessing import PROCESSOR, Processor, dressed, with_size
from unlearnkit.edge.last_layer import Features, LastLayer
from unlearnkit.methods._support.copying import seeded
from unlearnkit.vision.networks.storage import require_card

KEY, VERSION = "unlearnkit", 1  # our note in the file's metadata
LIMIT = 2**31 - 2**20  # bytes: the most that one ONNX file holds


class _Runner:
    """Feeds a graph with images as torch has them, whatever its own layout, type and batch."""

    def __init__(self, content: bytes, given: onnx.ValueInfoProto, path: Path) -> None:
        self.session, self.name = start_session(content, path, torch.get_num_threads()), given.name
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        self.batch, *sides = (max(0, dim.dim_value) for dim in given.type.tensor_type.shape.dim)
        self.channels_last = sides[2] in (1, 3) and sides[0] not in (1, 3)
        self.shape = [sides[2], *sides[:2]] if self.channels_last else sides  # 0 is any size

    def __call__(self, names: list[str], images: Tensor) -> list[Any]:
        """These values of the graph, for at most one batch."""
        values = images.cpu().numpy().transpose((0, 2, 3, 1) if self.channels_last else range(4))
        values = (255 * values).round() if self.dtype == np.uint8 else values
        values = np.resize(values, (self.batch or len(values), *values.shape[1:]))
        try:
            return list(self.session.run(names, {self.name: values.astype(self.dtype)}))
        except Exception as error:  # its errors share no narrower class
            raise ValueError(f"ONNX Runtime cannot run the model: {error} Check --size.") from None

    def each(self, name: str, images: Tensor) -> Tensor:
        """One value of the graph, for each of any number of images."""
        parts = images.split(self.batch or len(images))
        return torch.cat([torch.tensor(self([name], x)[0])[: len(x)].float() for x in parts])


def open_onnx(path: Path, given: dict[str, Any]) -> ModelFile:
    """A file with one input, of pictures, that ends in a linear layer of floats."""
    try:
        proto = onnx.load(path)
        if proto.ByteSize() > LIMIT:
            raise ValueError("it is larger than 2 GiB. Use the model that it was exported from")
        inputs = inputs_of(proto.graph)
        if [len(each.type.tensor_type.shape.dim) for each in inputs] != [4]:
            raise ValueError("its inputs are not one batch of pictures. Give an image classifier")
        ending = find_ending(proto.graph)
        stated = _stated(proto, path)
    except Exception as error:  # nor do those of protobuf and onnx
        raise ValueError(f"Cannot open {path} as an ONNX classifier: {error}.") from None

    wanted = [
        *ending.layer.input[:2],
        *([ending.bias[0].input[ending.bias[1]]] if ending.bias else []),
    ]
    count = len(proto.graph.output)
    hidden = [name for name in wanted if name not in [each.name for each in proto.graph.output]]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in hidden)
    run = _Runner(proto.SerializeToString(), inputs[0], path)
    del proto.graph.output[count:]

    channels = run.shape[0] or 3
    if run.dtype == np.uint8:  # such a graph normalises for itself
        stated |= {"mean": 0.0, "std": 1.0}
    elif "mean" not in given and (folder := _beside(path, PROCESSOR)):
        stated = Processor(folder, channels).facts() | stated
    stated |= {"image_shape": run.shape} if all(run.shape) else {}
    facts = with_size(stated | given, channels, path)
    with seeded(0):
        probe = torch.rand(1, *facts["image_shape"])
        weight, *bias = run(wanted[1:], probe)
        rows = torch.tensor(weight.T if ending.transposed else weight).flatten(1).float()
        head = nn.Linear(rows.shape[1], len(rows))
    head.weight.data = rows.contiguous()
    head.bias.data = torch.zeros(len(rows)) + (torch.tensor(bias[0]).flatten() if bias else 0)

    def features(images: Tensor) -> Tensor:
        found = run.each(wanted[0], images)
        maps = found.ndim == 4 and found[0].numel() != rows.shape[1]
        return found.mean(dim=(2, 3)) if maps else found.flatten(1)

    network = LastLayer(Features(features), head)
    _check(network, probe, run.each(ending.output, probe), path)
    model = dressed(network, {"classes": list(map(str, range(len(rows))))} | facts, path)

    def pack(edited: Any) -> list[bytes]:
        new, card = onnx.ModelProto(), require_card(edited)
        new.CopyFrom(proto)
        values, shift = (each.detach().cpu().numpy() for each in edited.network.head.parameters())
        values = (values.T if ending.transposed else values).reshape(weight.shape)
        shift = shift.reshape(bias[0].shape if bias and bias[0].size > 1 else -1)
        set_last_layer(new, values.astype(weight.dtype), shift.astype(weight.dtype))
        notes = {each.key: each.value for each in new.metadata_props}
        ours = {name: each.flatten().tolist() for name, each in edited.normalise.named_buffers()}
        notes[KEY] = json.dumps({"format_version": VERSION} | vars(card) | ours)
        notes |= {"forgotten": json.dumps(card.forgotten)} if "forgotten" in notes else {}
        onnx.helper.set_model_props(new, notes)
        content = new.SerializeToString()
        written = _Runner(content, inputs[0], path).each(ending.output, probe)
        _check(edited.network, probe, written, path)
        return [content]

    return ModelFile(model, (path,), pack)


@torch.no_grad()
def _check(network: Any, probe: Tensor, theirs: Tensor, path: Path) -> None:
    """The file's output must be our logits, or their softmax. If not, the graph was misread."""
    theirs, seen = theirs.flatten(1), network.features(probe)
    if seen.shape[1] == network.head.in_features and theirs.shape[1] == network.head.out_features:
        ours = network(probe)
        forms = ((ours, 0.02), (ours.softmax(dim=1), 1e-4), (ours.log_softmax(dim=1), 0.02))
        if any(theirs.allclose(form, rtol=0.02, atol=slack) for form, slack in forms):
            return
    raise ValueError(
        f"The output of {path} is not that of its last linear layer, nor a softmax of it. Export "
        "the model so that it ends there."
    )


def _stated(proto: onnx.ModelProto, path: Path) -> dict[str, Any]:
    """What the file's metadata says of the model, and the ``config.json`` that Optimum writes."""
    notes, facts = {each.key: each.value for each in proto.metadata_props}, {}
    if KEY in notes:
        facts = json.loads(notes[KEY])
        if facts.pop("format_version") > VERSION:
            raise ValueError("a newer unlearnkit wrote it. Upgrade unlearnkit")
    elif {"classes", "image_shape", "forgotten"} <= notes.keys():  # of export_onnx
        facts = {name: json.loads(notes[name]) for name in ("classes", "image_shape", "forgotten")}
        facts |= {"mean": 0.0, "std": 1.0}
    else:
        folder = _beside(path, "config.json")
        names = (
            json.loads((folder / "config.json").read_bytes()).get("id2label") if folder else None
        )
        for key in ("id2label", "labels", "names", "classes"):
            if notes.get(key, "").startswith(("[", "{")):
                names = ast.literal_eval(notes[key])
        if isinstance(names, dict):
            names = [names[key] for key in sorted(names, key=int)]
        facts = {"classes": list(map(str, names))} if names else {}
    return facts


def _beside(path: Path, name: str) -> Path | None:
    """The folder that has this file of the model's. On the Hub, the graph lies in ``onnx/``."""
    folder = path.absolute().parent
    folders = (folder, folder.parent) if folder.name == "onnx" else (folder,)
    return next((each for each in folders if (each / name).is_file()), None)
