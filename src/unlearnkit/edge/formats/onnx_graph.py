"""Find the last layer of an ONNX classifier, and give it other weights. No other node changes."""

from typing import Any, NamedTuple

import onnx
from numpy.typing import NDArray

LAYERS = ("Gemm", "MatMul", "Conv")
# What may stand between that layer and an output.
AFTER = {"Add", "Softmax", "LogSoftmax", "GlobalAveragePool", "ReduceMean"}
AFTER |= {"Identity", "Dropout", "Cast", "Flatten", "Reshape", "Squeeze"}


class Ending(NamedTuple):
    """Where a graph makes its logits. The nodes are the graph's own."""

    output: str
    layer: onnx.NodeProto
    bias: tuple[onnx.NodeProto, int] | None
    """The node that adds the bias, and which of its inputs that is."""

    @property
    def transposed(self) -> bool:
        """Whether the weights lie as features × classes, unlike torch's."""
        turned = any(each.name == "transB" and each.i for each in self.layer.attribute)
        return self.layer.op_type != "Conv" and not turned


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """What a caller must give. Old files list their weights among the inputs too."""
    weights = {each.name for each in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def find_ending(graph: onnx.GraphProto) -> Ending:
    """Walk back from each output to a linear layer, or raise ``ValueError`` with the obstacle."""
    maker = {name: node for node in graph.node for name in node.output}
    varying = {each.name for each in inputs_of(graph)}
    for node in graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)

    endings, obstacle = {}, "no layer"
    for output in graph.output:
        last, bias = maker.get(output.name), None
        while last and last.op_type in AFTER and varying.intersection(last.input):
            place = [name in varying for name in last.input].index(True)
            if last.op_type == "Add" and last.input[1 - place] not in varying:
                bias = last, 1 - place
            last = maker.get(last.input[place])
        if last and last.op_type in LAYERS and last.input[1] not in varying:
            own = (last, 2) if any(last.input[2:]) else None
            endings[last.output[0]] = Ending(output.name, last, bias or own)
        elif last:
            obstacle = f"a {last.op_type}"
    named = [each for each in endings.values() if each.output == "logits"]
    if not endings:
        raise ValueError(
            f"it ends in {obstacle}, and not in a linear layer of floats. If it is quantised, "
            "forget in the float model, and quantise that again"
        )
    if len(endings) > 1 and not named:
        raise ValueError("several layers make its outputs. Call the classes' output logits")
    return (named or list(endings.values()))[0]


def set_last_layer(model: onnx.ModelProto, weight: NDArray[Any], bias: NDArray[Any]) -> None:
    """Put these values, in the graph's own shapes, in place of the old ones, which are removed."""
    graph = model.graph
    _, layer, place = find_ending(graph)
    if place is None and layer.op_type == "MatMul":  # which has no input for a bias
        result, layer.output[0] = layer.output[0], f"{layer.output[0]}.unbiased"
        after = list(graph.node).index(layer) + 1
        graph.node.insert(after, onnx.helper.make_node("Add", [layer.output[0], ""], [result]))
        place = graph.node[after], 1
    elif place is None:
        layer.input[2:], place = [""], (layer, 2)

    for (node, slot), values in (((layer, 1), weight), (place, bias)):
        name, node.input[slot] = node.input[slot], ""
        if not (name and _drop(graph, name)):  # another node still reads it
            name = f"{node.output[0]}.input{slot}"
        node.input[slot] = name
        graph.initializer.append(tensor := onnx.numpy_helper.from_array(values, name))
        if model.ir_version < 4:
            graph.input.append(
                onnx.helper.make_tensor_value_info(name, tensor.data_type, values.shape)
            )


def _drop(graph: onnx.GraphProto, name: str) -> bool:
    """Remove a constant that nothing reads, with all that served only to make it."""
    if any(name in node.input for node in graph.node):
        return False
    parts: Any
    for parts in (graph.initializer, graph.input, graph.value_info):
        for row in reversed([row for row, each in enumerate(parts) if each.name == name]):
            del parts[row]
    for row in [row for row, node in enumerate(graph.node) if list(node.output) == [name]]:
        for source in graph.node.pop(row).input:
            _drop(graph, source)
    return True
