"""Open an ONNX file, and walk its graph from the input to the output."""

from collections.abc import Iterable, Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.conversion.onnx.node import Node, describe
from evolbrian.conversion.onnx.operators import apply
from evolbrian.conversion.signal import Final, Signal, trace
from evolbrian.errors import DataError, ModelError, import_extra, unknown_name
from evolbrian.networks import Network
from evolbrian.networks.windows import Shape

MIN_OPSET = 7
_UINT8 = 2  # in TensorProto
_STANDARD_DOMAINS = ("", "ai.onnx")
# What a node with impossible attributes or inputs raises in NumPy or the reference evaluator.
_MALFORMED = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)


def read_onnx(path: Path, input_shape: Shape | None = None, output: str | None = None) -> Network:
    model = _open(path)
    versions = [item.version for item in model.opset_import if item.domain in _STANDARD_DOMAINS]
    if not model.graph.output or not versions:
        raise DataError(f"{path} holds no ONNX graph. It may be cut short.")
    if (opset := max(versions)) < MIN_OPSET:
        raise ModelError(f"The file has opset {opset}. Export it with {MIN_OPSET} or later.")
    graph = model.graph
    target = _choose_output(graph, output)
    try:
        constants = _initializers(graph)
    except _MALFORMED as error:
        raise DataError(f"{path} has damaged weights: {error}") from None
    needed = {name for proto in _ancestors(graph, [target]) for name in _reads(proto)} | {target}
    inputs = [item for item in graph.input if item.name in needed - constants.keys()]
    if len(inputs) != 1:
        raise ModelError(f"A network has one input, not {[item.name for item in inputs]}.")
    batch, shape = _input_shape(inputs[0], input_shape)

    def read(signal: Signal) -> Network:
        batched = signal.reshaped(1, *shape) if batch else signal
        values = constants | {inputs[0].name: batched}
        (result,) = _run(graph, [target], values, partial(Node, opset=opset, batch=batch))
        if not isinstance(result, Signal | Final):
            raise ModelError(f"The output {target!r} does not depend on the input.")
        return result.finish()

    network = trace(shape, read)
    if inputs[0].type.tensor_type.elem_type == _UINT8:
        network.metadata["byte_input"] = True  # it takes 0 to 255, where data sets give 0 to 1
    return network


def _open(path: Path) -> Any:
    onnx = import_extra("onnx", "convert")
    from google.protobuf.message import DecodeError

    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        raise DataError(f"{path} is past ONNX's limit of 2 GB. Store its weights externally.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise DataError(f"{path} is not an ONNX file, or it is cut short.") from None
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise DataError(f"{path} keeps its weights in a file beside it: {error}") from None
    if model.functions:
        model = import_extra("onnx.inliner", "convert").inline_local_functions(model)
    return model


def _initializers(graph: Any) -> dict[str, Any]:
    from onnx.numpy_helper import to_array

    return {tensor.name: to_array(tensor) for tensor in graph.initializer}


def _choose_output(graph: Any, output: str | None) -> str:
    names = [item.name for item in graph.output]
    if output is None and len(names) > 1:
        raise ModelError(f"The graph has the outputs {names}. Choose one with `output`.")
    tensors = {name for proto in graph.node for name in proto.output}
    if output is not None and output not in tensors:
        raise ModelError(unknown_name("output", output, tensors))
    return str(output or names[0])


def _input_shape(value: Any, given: Shape | None) -> tuple[int, Shape]:
    """The batch size (1 if it is free, 0 if there is no such axis) and the shape of an item."""
    dims = [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]
    if len(dims) == 1 or (len(dims) > 1 and tuple(dims) == given):
        batch, item = 0, dims
    else:
        batch, item = max([*dims[:1], 1]), dims[1:]
    if item and all(item):
        if given is not None and np.prod(given) != np.prod(item):
            raise ModelError(f"The input has the shape {tuple(item)}, not {given}.")
        return batch, tuple(item)
    if given is None:
        shown = tuple(length or "?" for length in item)
        raise ModelError(
            f"The input {value.name!r} has the open shape {shown}: give `input_shape`."
        )
    if len(item) == len(given) + 1 and 1 in item:  # images without their lone channel axis
        given = (1, *given) if item[0] == 1 else (*given, 1)
    return batch, given


def _reads(proto: Any) -> Iterator[str]:
    """The names that a node reads, those in its branches included."""
    yield from filter(None, proto.input)
    for attribute in proto.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _ancestors(graph: Any, targets: Iterable[str]) -> list[Any]:
    """The nodes that the targets depend on, each after its inputs."""
    makers = {name: index for index, proto in enumerate(graph.node) for name in proto.output}
    sources: dict[int, list[int]] = {}
    waiting = [makers[name] for name in targets if name in makers]
    while waiting:
        if (index := waiting.pop()) not in sources:
            sources[index] = [makers[name] for name in _reads(graph.node[index]) if name in makers]
            waiting += sources[index]
    try:
        return [graph.node[index] for index in TopologicalSorter(sources).static_order()]
    except CycleError as error:
        raise ModelError(f"{describe(graph.node[error.args[1][0]])} feeds itself.") from None


def _run(graph: Any, targets: list[str], values: dict[str, Any], make_node: Any) -> list[Any]:
    nodes = _ancestors(graph, targets)
    last_reader = {name: proto for proto in nodes for name in _reads(proto)}
    for proto in nodes:
        try:
            if proto.domain not in _STANDARD_DOMAINS:
                raise ModelError(f"operators of the domain {proto.domain!r} are not supported.")
            for name in set(filter(None, proto.input)) - values.keys():
                raise ModelError(f"its input {name!r} is missing, or is one that spikes lack.")
            inputs = [values[name] if name else None for name in proto.input]
            node = make_node(proto, inputs)
            results = _branch(node, values, make_node) if node.kind == "If" else apply(node)
        except _MALFORMED as error:
            cause = error if isinstance(error, ModelError) else f"it is malformed: {error}"
            raise ModelError(f"Cannot convert {describe(proto)}: {cause}") from None
        values.update(zip(proto.output, results, strict=False))
        for name in set(proto.input) - {"", *targets}:
            if last_reader[name] is proto:
                del values[name]
    for name in set(targets) - values.keys():
        raise ModelError(f"No supported node computes the output {name!r}.")
    return [values[name] for name in targets]


def _branch(node: Node, values: dict[str, Any], make_node: Any) -> list[Any]:
    """PyTorch writes `squeeze` with a free batch size as a choice that shapes decide."""
    if not isinstance(node.inputs[0], np.ndarray):
        raise ModelError("its choice depends on the data.")
    graph = node.attributes["then_branch" if node.inputs[0].item() else "else_branch"]
    targets = [item.name for item in graph.output]
    return _run(graph, targets, values | _initializers(graph), make_node)
