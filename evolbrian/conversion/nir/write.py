"""A network as a NIR graph, or a refusal that says what NIR cannot hold."""

import copy
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from brian2 import Hz, ms, second

from evolbrian.conversion.algebra import along_channels, as_conv, by_channel, rescaled, ungrouped
from evolbrian.conversion.nir.conventions import KIND, LIBRARIES
from evolbrian.conversion.nir.neurons import GAINS, MODELS, nir_kind, with_gains
from evolbrian.errors import ModelError, SettingError, check_choice, import_extra
from evolbrian.model import Neuron
from evolbrian.model.quantities import positive_setting
from evolbrian.networks import INPUT, AveragePool, Connection, Conv, Dense, Layer, Network
from evolbrian.networks.windows import Shape
from evolbrian.neurons import IF, LIF, find_neuron
from evolbrian.neurons.integrators import RESETS
from evolbrian.storage import PathLike, check_output, replacing, stamp
from evolbrian.synapses.projection import BURST

_ENDLESS_STEPS = 1e9  # a time constant whose decay is 1 in float32
#: The types of neurons that a library's importer runs rightly.
_KINDS = {
    "norse": ("IF", "LIF", "CubaLIF"),
    "sinabs": ("IF",),
    "snntorch": ("IF", "LIF", "CubaLIF"),
    "spikingjelly": ("IF", "LIF", "CubaLIF"),
}


def to_nir(
    network: Network,
    path: PathLike | None = None,
    *,
    neuron: Any = "if",
    rate: Any = None,
    library: str | None = None,
) -> Any:
    """The network as a `nir.NIRGraph`, which is also written to `path` if one is given.

    Args:
        neuron: `IF` or `LIF` with reset to a value, for the layers that have no model.
        rate: The input rate that stands for the value 1, which scales the biases. By default
            one spike a step.
        library: "snntorch", "norse", "sinabs" or "spikingjelly": write what its importer, with
            its default settings, runs step for step. By default the specification is followed.
    """
    nir = import_extra("nir", "convert")
    if not isinstance(network, Network):
        raise SettingError(f"to_nir takes a network, as load_network returns it, not {network!r}.")
    check_output(path, KIND)
    # Only sinabs can run what came from it.
    library = library or ("sinabs" if network.metadata.get("library") == "sinabs" else "nir")
    subtracts = check_choice("library", library, LIBRARIES) == "sinabs" and isinstance(neuron, str)
    default = find_neuron(neuron, reset="subtract" if subtracts else None)
    models = {layer.name: layer.neuron or default for layer in network.layers}
    dt = min(float(model.dt or 1 * ms) for model in models.values())
    per_step = 1.0 if rate is None else positive_setting("rate", rate, Hz) * dt
    writer = _Writer(nir, network, library, dt, per_step)
    # Layer names become paths inside the file, and must not meet the two fixed names.
    keys = {
        name: f"{number}_{name.replace('/', '_')}" for number, name in enumerate(network.shapes)
    }
    keys[INPUT] = "input"
    nodes = {"input": nir.Input(np.array(network.input_shape))}
    edges = [(keys[network.output.name], "output")]
    for layer in network.layers:
        key = keys[layer.name]
        try:
            nodes[key], chains = writer.nodes_of(layer, models[layer.name])
        except ModelError as error:
            holder = "NIR" if library == "nir" else f"NIR for {library}"
            raise ModelError(f"{holder} cannot hold layer {layer.name!r}: {error}") from None
        for index, (connection, chain) in enumerate(zip(layer.connections, chains, strict=True)):
            names = [f"{key}_{index}_{type(node).__name__.lower()}" for node in chain]
            nodes |= dict(zip(names, chain, strict=True))
            edges += zip([keys[str(connection.source)], *names], [*names, key], strict=True)
    nodes["output"] = nir.Output(np.array(network.shapes[network.output.name]))
    metadata = {"dt": writer.step, "library": library, "source": stamp(KIND)}
    graph = nir.NIRGraph(nodes, edges, metadata=metadata, type_check=False)
    _warn_if_rejected(nir, graph)
    if path is not None:
        with replacing(path, KIND) as scratch:
            nir.write(scratch, graph)
    return graph


def _warn_if_rejected(nir: Any, graph: Any) -> None:
    """nir's own check of shapes fails on right graphs too, as with kernels that are not square."""
    try:
        nir.NIRGraph({key: copy.copy(node) for key, node in graph.nodes.items()}, [*graph.edges])
    except (ValueError, TypeError, AssertionError) as error:
        warnings.warn(
            f"nir.read will reject this graph unless it is given type_check=False: {error}",
            stacklevel=3,
        )


@dataclass
class _Writer:
    nir: Any
    network: Network
    library: str
    dt: float
    per_step: float  # the spikes a step that stand for the value 1

    @property
    def step(self) -> float:
        """What a step lasts in the file."""
        return LIBRARIES[self.library] or self.dt

    def nodes_of(self, layer: Layer, model: Neuron) -> tuple[Any, list[list[Any]]]:
        """The node of neurons, and for each connection the nodes that lead to it."""
        shape = self.network.shapes[layer.name]
        kind, fields, current = self._in_steps(model, shape)
        gain = np.ones(1)
        if self.library != "nir":
            kind, fields, gain = self._for_library(kind, fields)
        for key in fields.keys() & GAINS.keys():
            fields[key] = fields[key] * self.step
        if kind in ("IF", "I"):
            fields["r"] = fields["r"] / (1 if self.library == "norse" else self.step)
        chains = []
        biases: dict[Any, np.ndarray] = {None: current}
        for item in layer.connections:
            if (bias := self.network.bias(layer, item.inlet)) is not None:
                biases[item.inlet] = bias * self.per_step + (current if item.inlet is None else 0)
        for item in layer.connections:
            bias = biases.pop(item.inlet, 0 * current) * along_channels(gain, shape)
            chains.append(self._chain_of(item, bias, gain))
        if np.any(biases.get(None, 0)):
            raise ModelError("its constant current needs a connection with no delay.")
        return getattr(self.nir, kind)(**fields), chains

    def _chain_of(self, connection: Connection, bias: np.ndarray, gain: np.ndarray) -> list[Any]:
        source, delay = self.network.shapes[str(connection.source)], connection.delay
        if self.library != "nir" and delay is not None:
            raise ModelError("it has no delays.")
        if self.library != "nir" and isinstance(connection, AveragePool):  # which not all import
            connection = replace(as_conv(connection, source[0]), target=connection.target)
        if np.any(gain != 1) and isinstance(connection, Dense | Conv):
            connection = rescaled(connection, source, after=gain)
        chain = _chain(self.nir, connection, source, bias)
        return (
            chain if delay is None else [*chain, self.nir.Delay(np.full(bias.shape, float(delay)))]
        )

    def _in_steps(self, model: Neuron, shape: Shape) -> tuple[str, dict[str, Any], np.ndarray]:
        """The node's type and fields with time in steps, and the model's own constant current."""

        def spread(value: Any) -> np.ndarray:
            array = np.asarray(value, float)
            array = along_channels(array, shape) if array.shape == shape[:1] else array
            return np.broadcast_to(array, shape).copy()

        kind = nir_kind(model)
        stated = with_gains(model.parameters, self.dt) if kind else model.parameters
        values = {name: spread(value) for name, value in stated.items()}
        if kind is None and type(model) not in (IF, LIF):
            raise ModelError(f"it has only IF, LIF and CubaLIF neurons, and no {model.name}.")
        self._check_reset(model)
        rest = values.get("v_leak", values.get("v_reset", 0))
        for name, start in model.initial.items():
            start = values.get(start, np.nan) if isinstance(start, str) else spread(start)
            if np.any(start != (rest if name == "v" else 0)):
                raise ModelError("its neurons always start at rest.")
        fields = {}
        if "v_thr" in values:
            threshold, fires_at_it = values["v_thr"], ">=" in str(model.threshold)
            if fires_at_it != (self.library in ("sinabs", "spikingjelly")):
                towards = -np.inf if fires_at_it else np.inf
                threshold = np.nextafter(threshold.astype(np.float32), towards).astype(float)
            fields = {"v_threshold": threshold, "v_reset": values["v_reset"]}
        if kind is not None:
            values |= {"r": values["gain"], "w_in": values.get("gain_syn", values["gain"])}
            for key in GAINS.keys() & values.keys():
                values[key] = values[key] / self.dt
                values[GAINS[key]] = values[GAINS[key]] * values[key]
            fields |= {key: values[key] for key in MODELS[kind]}
            return kind, fields, values["I"] + values["bias"]
        if not math.isclose(self.dt, 1e-3):
            raise ModelError(
                f"it has one time step, but {model.name} has 1 ms and others {self.dt * second}."
            )
        decay = self.dt / values["tau"] if "tau" in values else self.dt * values["leak"]
        if not decay.any():
            return "IF", fields | {"r": values["E"]}, values["I"]
        if not decay.all():
            raise ModelError("the neurons of a layer must all leak, or none.")
        fields |= {"tau": 1 / decay, "r": values["E"] / decay, "v_leak": values["v_reset"]}
        return "LIF", fields, values["I"]

    def _check_reset(self, model: Neuron) -> None:
        if self.library == "sinabs":
            if model.refractory or "v -= " not in str(model.reset):
                raise ModelError("its neurons reset by subtraction, and have no refractory period.")
        elif BURST in model.states:
            raise ModelError("only sinabs fires several spikes a step.")
        elif model.refractory or model.reset not in (None, RESETS["value"]):
            raise ModelError(
                "its neurons reset to a value at once, with no subtraction or refractory period."
            )

    def _for_library(self, kind: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any], Any]:
        """Importers ignore or refuse `r`, so the weights must take the gain that is given back."""
        if kind not in _KINDS[self.library]:
            raise ModelError(f"it imports no {kind} neurons.")
        if self.library == "spikingjelly":
            for key in (key for key in fields if key not in GAINS.values() and np.ptp(fields[key])):
                raise ModelError(f"the neurons of a layer must have one {key}.")
        elif np.any(fields["v_reset"]) or np.any(fields.get("v_leak", 0)):
            raise ModelError("its neurons rest at 0, and reset to 0.")
        ones = np.ones_like(fields["r"])
        if kind == "IF" and self.library == "snntorch":  # it would give IF neurons a leak
            endless = {"tau": _ENDLESS_STEPS * ones, "r": _ENDLESS_STEPS * fields["r"]}
            kind, fields = "LIF", fields | endless | {"v_leak": 0 * ones}
        wanted = {"r": ones} | {GAINS[key]: fields[key] for key in GAINS if key in fields}
        if (self.library, kind) == ("norse", "LIF"):
            wanted["r"] = ones
        gain = by_channel(math.prod(fields[key] / wanted[key] for key in wanted), ones.shape)
        if gain is None:
            raise ModelError("the neurons of a channel must have one gain.")
        return kind, fields | wanted, gain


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
