"""A network as a NIR graph, or a refusal that says what NIR cannot hold."""

import math
from typing import Any

import numpy as np
from brian2 import Hz, ms, second

from evolbrian.conversion.algebra import along_channels, by_channel, ungrouped
from evolbrian.conversion.nir.neurons import MODELS, nir_kind
from evolbrian.errors import ModelError, import_extra
from evolbrian.model import Neuron
from evolbrian.model.quantities import positive_setting
from evolbrian.networks import INPUT, AveragePool, Connection, Conv, Dense, Network
from evolbrian.networks.windows import Shape
from evolbrian.neurons import IF, LIF, find_neuron
from evolbrian.neurons.integrators import RESETS
from evolbrian.storage import PathLike, replacing, stamp

KIND = "NIR graph"


def to_nir(
    network: Network, path: PathLike | None = None, *, neuron: Any = "if", rate: Any = None
) -> Any:
    """The network as a `nir.NIRGraph`, which is also written to `path` if one is given.

    Args:
        neuron: `IF` or `LIF` with reset to a value, for the layers that have no model.
        rate: The input rate that stands for the value 1, which scales the biases. By default
            one spike a step.
    """
    nir = import_extra("nir", "convert")
    default = find_neuron(neuron)
    models = {layer.name: layer.neuron or default for layer in network.layers}
    dt = min(float(model.dt or 1 * ms) for model in models.values())
    per_step = 1.0 if rate is None else positive_setting("rate", rate, Hz) * dt
    # Layer names become paths inside the file, and must not meet the two fixed names.
    keys = {
        name: f"{number}_{name.replace('/', '_')}" for number, name in enumerate(network.shapes)
    }
    keys[INPUT] = "input"
    nodes = {"input": nir.Input(np.array(network.input_shape))}
    edges = [(keys[network.output.name], "output")]
    for layer in network.layers:
        shape, key, bias = network.shapes[layer.name], keys[layer.name], network.bias(layer)
        try:
            nodes[key], current = _neurons(nir, models[layer.name], shape, dt)
            current = current + (0 if bias is None else bias * per_step)
            for index, connection in enumerate(layer.connections):
                source = str(connection.source)
                chain = _chain(nir, connection, network.shapes[source], current * (index == 0))
                names = [f"{key}_{index}_{type(node).__name__.lower()}" for node in chain]
                nodes |= dict(zip(names, chain, strict=True))
                edges += zip([keys[source], *names], [*names, key], strict=True)
        except ModelError as error:
            raise ModelError(f"NIR cannot hold layer {layer.name!r}: {error}") from None
    nodes["output"] = nir.Output(np.array(network.shapes[network.output.name]))
    # nir's own check of shapes fails on kernels that are not square.
    graph = nir.NIRGraph(nodes, edges, metadata={"dt": dt, "source": stamp(KIND)}, type_check=False)
    if path is not None:
        with replacing(path, KIND) as scratch:
            nir.write(scratch, graph)
    return graph


def _neurons(nir: Any, model: Neuron, shape: Shape, dt: float) -> tuple[Any, np.ndarray]:
    """The node, and the constant current that the model has besides its synapses."""

    def spread(value: Any) -> np.ndarray:
        array = np.asarray(value, float)
        array = along_channels(array, shape) if array.shape == shape[:1] else array
        return np.broadcast_to(array, shape).copy()

    kind, values = nir_kind(model), {name: spread(v) for name, v in model.parameters.items()}
    if kind is None and type(model) not in (IF, LIF):
        raise ModelError(f"it has only IF, LIF and CubaLIF neurons, and no {model.name}.")
    if model.refractory or model.reset not in (None, RESETS["value"]):
        raise ModelError("its neurons have no refractory period and no reset by subtraction.")
    starts = (
        values[start] if isinstance(start, str) else start for start in model.initial.values()
    )
    if any(np.any(start) for start in starts):
        raise ModelError("its neurons always start at 0.")
    if kind is not None:
        fields = {name: values[name] for name in MODELS[kind][1]}
        if "v_thr" in values:
            fields |= {"v_threshold": values["v_thr"], "v_reset": values["v_reset"]}
        return getattr(nir, kind)(**fields), values["I"] + values["bias"]
    if not math.isclose(dt, 1e-3):
        raise ModelError(
            f"it has one time step, but {model.name} has 1 ms and others {dt * second}."
        )
    # NIR fires above the threshold, and these models at it.
    below = np.nextafter(values["v_thr"].astype(np.float32), -np.inf).astype(float)
    fields = {"v_threshold": below, "v_reset": values["v_reset"]}
    leak = 1 / values["tau"] if "tau" in values else values["leak"]
    if not leak.any():
        return nir.IF(r=values["E"], **fields), values["I"]
    if not leak.all():
        raise ModelError("the neurons of a layer must all leak, or none.")
    r = values["E"] / (leak * dt)
    return nir.LIF(tau=1 / leak, r=r, v_leak=values["v_reset"], **fields), values["I"]


def _chain(nir: Any, connection: Connection, source: Shape, bias: np.ndarray) -> list[Any]:
    if connection.target is not None:
        raise ModelError(f"its neurons have one input, and no {connection.target} besides.")
    if isinstance(connection, Dense):
        flatten = [nir.Flatten({"input": np.array(source)}, 0, -1)] if len(source) > 1 else []
        return [*flatten, nir.Affine(np.array(connection.weights), bias)]
    if not isinstance(connection, Conv | AveragePool):
        raise ModelError("it has no max pooling.")
    top, bottom, left, right = connection.padding
    if (top, left) != (bottom, right):
        raise ModelError("it has no padding that differs between opposite sides.")
    channels = by_channel(bias, bias.shape)
    if channels is None:
        raise ModelError("it has one bias a channel, but `mean` with padding needs one a position.")
    if isinstance(connection, Conv):
        # Written out in full, because nir's own check of shapes refuses groups.
        weights = np.array(ungrouped(connection).weights)
        geometry = (connection.stride, (top, left), connection.dilation)
        return [nir.Conv2d(source[1:], weights, *geometry, groups=1, bias=channels)]
    if channels.any():
        raise ModelError("its pooling has no bias.")
    window = [np.array(pair) for pair in (connection.size, connection.stride, (top, left))]
    if np.all(connection.divisor == math.prod(connection.size)):
        return [nir.AvgPool2d(*window)]
    return [nir.SumPool2d(*window), nir.Scale(np.ones(bias.shape) / connection.divisor)]
