"""Find the last layer of an ONNX classifier, and give it other weights. No other node changes."""

from typing import Any, NamedTuple

import onnx
from numpy.typing import NDArray

LAYERS = ("Gemm", "MatMul", "Conv")
# What may stand between that layer and an output.
ARITHMETIC = {"Add", "Mul", "Div"}  # with a constant: a bias, or a temperature
ACTIVATIONS = {"Sigmoid", "Relu", "LeakyRelu", "Clip"}  # ReLU6 is a Clip
AFTER = {*ARITHMETIC, *ACTIVATIONS, "Softmax", "LogSoftmax", "GlobalAveragePool", "ReduceMean"}
AFTER |= {"AveragePool", "Identity", "Dropout", "Cast", "Flatten", "Reshape", "Squeeze"}


class Ending(NamedTuple):
    """Where a graph makes its logits. The nodes are the graph's own."""

    output: str
    logits: str
    """The last value that is the logits or their softmax: what an activation gets, if any."""
    activation: str | None
    layer: onnx.NodeProto
    bias: tuple[onnx.NodeProto, int] | None
    """The node that adds the bias, and which of its inputs that is."""
    factors: dict[str, int]
    """The constants that scale the logits, each with its power: 1 to multiply, -1 to divide."""

    @property
    def transposed(self) -> bool:
        """Whether the weights lie as features × classes, unlike torch's."""
        return self.layer.op_type != "Conv" and not setting(self.layer, "transB", 0)


def setting(node: onnx.NodeProto, name: str, default: float) -> float:
    """A node's attribute."""
    values = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    return float(values.get(name, default))


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """What a caller must give. Old files list their weights among the inputs too."""
    weights = {each.name for each in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def find_ending(graph: onnx.GraphProto) -> Ending:
    """Walk back from each output to a linear layer, or raise ``ValueError`` with the obstacle."""
    varying = _varying(graph)
    endings, obstacle = [], ValueError("it has no output. Export it again")
    for output in graph.output:
        try:
            endings.append(_walk_back(graph, output.name, varying))
        except ValueError as error:
            obstacle = error
    if not endings:
        raise obstacle
    named = [each for each in endings if each.output == "logits"]
    layer = (named or endings)[0].layer
    if not named and any(each.layer != layer for each in endings):
        raise ValueError("several layers make its outputs. Call the classes' output logits")
    # If one layer gives both logits and their sigmoid, the sigmoid says how they are read.
    endings = [each for each in endings if each.layer == layer]
    return max(endings, key=lambda each: each.activation is not None)


def _varying(graph: onnx.GraphProto) -> set[str]:
    """The values that depend on the pictures. The nodes may be listed in any order."""
    varying, count = {each.name for each in inputs_of(graph)}, 0
    while len(varying) > count:
        count = len(varying)
        for node in graph.node:
            if varying.intersection(node.input):
                varying.update(filter(None, node.output))  # one that is left out has no name
    return varying


def _walk_back(graph: onnx.GraphProto, output: str, varying: set[str]) -> Ending:
    maker = {name: node for node in graph.node for name in node.output}
    logits, activation, bias = output, None, None
    factors: dict[str, int] = {}
    node = maker.pop(output, None)  # so that no node is met twice
    while node and node.op_type in AFTER and varying.intersection(node.input):
        place = [name in varying for name in node.input].index(True)
        if node.op_type in ACTIVATIONS:
            if bias or factors:
                break
            logits, activation = node.input[0], node.op_type
        elif node.op_type in ARITHMETIC:
            other = node.input[1 - place]
            if other in varying:
                raise ValueError(
                    f"its logits are not those of one last layer: a node {node.op_type} joins two "
                    "branches, as when a model has two heads. Export it with one head"
                )
            if node.op_type == "Add":
                bias = node, 1 - place
            else:
                factors[other] = 1 if node.op_type == "Mul" else -1
        node = maker.pop(node.input[place], None)

    if node and node.op_type in LAYERS and node.input[1] not in varying:
        own = (node, 2) if any(node.input[2:]) else None
        return Ending(output, logits, activation, node, bias or own, factors)
    remedy = "Export it so that it ends in that layer"
    if any("Quantize" in each.op_type for each in graph.node):
        remedy = "It is quantised, so forget in the float model, and quantise that again"
    obstacle = f"a {node.op_type}" if node else "no layer"
    raise ValueError(f"it ends in {obstacle}, and not in a linear layer of floats. {remedy}")


def set_last_layer(model: onnx.ModelProto, weight: NDArray[Any], bias: NDArray[Any]) -> None:
    """Put these values, in the graph's own shapes, in place of the old ones, which are removed."""
    graph = model.graph
    ending = find_ending(graph)
    layer, place = ending.layer, ending.bias
    for each in layer.attribute:
        if each.name in ("alpha", "beta"):  # a Gemm's factors, which the new values have in them
            each.f = 1.0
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
