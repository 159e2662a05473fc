"""One layer of a network as a `NeuronGroup` that is updated within the step of its input."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from brian2 import Hz, NeuronGroup, Quantity

from evolbrian.errors import ModelError, unknown_name
from evolbrian.networks import INPUT, Connection, Layer, Network
from evolbrian.networks.windows import Shape
from evolbrian.neurons import BifurcationNeuron, Neuron, find_neuron
from evolbrian.neurons.driving import driven, extended
from evolbrian.neurons.group import declare_group
from evolbrian.neurons.quantities import unit_name
from evolbrian.synapses.wiring import Wiring, to_neurons

# Brian2's default schedule would delay a spike by one step a layer. Instead, each layer takes
# its turn after the sources have fired and before the resets, where monitors expect it.
SLOT = "after_thresholds"
_INBOX = "synaptic_input"


class Turn(IntEnum):
    """The order of a layer's operations within its turn."""

    SYNAPSES = 0
    BIAS = 2
    DELIVER = 3
    LATCH = 4
    CLEAR = 5
    UPDATE = 6
    THRESHOLD = 7
    NEXT_LAYER = 10


@dataclass(frozen=True)
class LayerPlan:
    """A layer's model, made ready for synapses, and its connections."""

    name: str
    shape: Shape
    neuron: Neuron
    variable: str  # what synapses add to
    scale: float  # what a weight of 1 adds, in SI units
    delivery: str  # code that moves the inbox to the model, if the model does not read it
    wirings: tuple[Wiring, ...]
    has_bias: bool

    def declare(self, trials: int, order: int, **options: Any) -> NeuronGroup:
        """The group for `trials` copies of the layer, with no value assigned yet."""
        group = declare_group(
            self.neuron,
            trials * int(np.prod(self.shape)),
            shared=options.pop("shared", self.neuron.single_valued) - {_INBOX},
            **options,
        )
        turns = [
            (group.subexpression_updater, Turn.LATCH),
            (group.state_updater, Turn.UPDATE),
            (group.thresholder["spike"], Turn.THRESHOLD),
        ]
        code = {}
        if self.has_bias:
            dimensions = group.variables[self.variable].dim
            group.variables.add_array("input_bias", size=len(group), dimensions=dimensions)
            group.variables.add_array("bias_rate", size=1, dimensions=Hz.dim, scalar=True)
            code[Turn.BIAS] = f"{self.variable} += input_bias*(bias_rate*dt)"
        if self.variable == _INBOX:
            code[Turn.DELIVER] = self.delivery
            code[Turn.CLEAR] = f"{_INBOX} = 0*{unit_name(self.neuron.dimensions(_INBOX))}"
        for turn, statement in code.items():
            if statement:
                name = f"{group.name}_{turn.name.lower()}"
                turns.append((group.run_regularly(statement, name=name), turn))
        for runner, turn in turns:
            if runner is not None:
                runner.when, runner.order = SLOT, order + turn
        return group

    def tiled(self, trials: int) -> Neuron:
        """The model with each array of values laid out for the neurons of `trials` copies."""
        values = {**self.neuron.parameters, **self.neuron.initial}
        arrays = {
            name: np.tile(self.per_neuron(name, value), trials)
            for name, value in values.items()
            if isinstance(value, Quantity) and value.ndim
        }
        return self.neuron.with_parameters(**arrays)

    def weights(self, wiring: Wiring, connection: Connection, dtype: Any) -> np.ndarray:
        packed = wiring.pack(connection, dtype)
        return packed if self.scale == 1 else packed * self.scale

    def biases(self, bias: np.ndarray, trials: int) -> np.ndarray:
        return np.tile(to_neurons(bias, self.shape), trials) * self.scale

    def per_neuron(self, name: str, value: Any) -> Any:
        """One value a neuron, from an array of the layer's shape or one value a channel."""
        if value.shape == self.shape[:1]:
            value = value.reshape(-1, *[1] * (len(self.shape) - 1))
        try:
            spread = np.broadcast_to(value, self.shape, subok=True)
        except ValueError:
            raise ModelError(
                f"{name} has the shape {value.shape}, but layer {self.name!r} has {self.shape}."
            ) from None
        return to_neurons(spread, self.shape)


def plan_layers(
    network: Network, neurons: Mapping[str, Neuron], *, analog_input: bool = False
) -> list[LayerPlan]:
    """With `analog_input`, what a layer gets from the input becomes part of its bias."""
    adapt = cache(_ready_for_synapses)
    plans = []
    for layer in network.layers:
        wirings = [Wiring.of(network, layer, connection) for connection in layer.connections]
        spiking = tuple(item for item in wirings if not (analog_input and item.source == INPUT))
        has_bias = network.bias(layer) is not None or len(spiking) < len(wirings)
        shape = network.shapes[layer.name]
        plans.append(LayerPlan(layer.name, shape, *adapt(neurons[layer.name]), spiking, has_bias))
    return plans


def _ready_for_synapses(neuron: Neuron) -> tuple[Neuron, str, float, str]:
    if neuron.threshold is None:
        raise ModelError(f"{neuron.name} has no threshold, so it cannot pass on spikes.")
    if neuron.name == BifurcationNeuron.__name__:  # by name, which a saved network keeps too
        raise ModelError(
            "The layers of a network do not couple the clusters of BifurcationNeuron. "
            "Use its `group` method and your own Synapses."
        )
    if neuron.input is None:
        raise ModelError(
            f"{neuron.name} has no I_syn, I or v: say with `input` what synapses add to."
        )
    unit = unit_name(neuron.dimensions(neuron.input))
    if neuron.input_scale is None and unit != "1":
        raise ModelError(
            f"{neuron.input} of {neuron.name} is in {unit}, but weights have no unit: "
            "say with `input_scale` what a weight of 1 adds to it."
        )
    scale = 1.0 if neuron.input_scale is None else float(neuron.input_scale)
    is_state = neuron.input in neuron.states
    if is_state and "unless refractory" not in neuron.equations[neuron.input].flags:
        return neuron, neuron.input, scale, ""
    with_inbox = extended(neuron, f"{_INBOX} : {unit}", {_INBOX: 0})
    if is_state:  # Brian2 then drops what arrives during the refractory period
        return with_inbox, _INBOX, scale, f"{neuron.input} += {_INBOX}"
    # A one-step pulse of the charge that 1 ms of this current would bring.
    return driven(with_inbox, neuron.input, f"{_INBOX}*(ms/dt)"), _INBOX, scale, ""


def choose_neurons(
    network: Network, neuron: Any, default: Neuron, **options: Any
) -> dict[str, Neuron]:
    """Each layer's model, from one model, a list with one a layer, or a dictionary by layer.

    A layer's own model gives way only to a list or to its name. `options` go to `find_neuron`.
    """
    names = [layer.name for layer in network.layers]
    if isinstance(neuron, list | tuple):
        if len(neuron) != len(names):
            raise ModelError(f"{len(neuron)} neuron models were given for {len(names)} layers.")
        neuron = dict(zip(names, neuron, strict=True))
    chosen = dict(neuron) if isinstance(neuron, Mapping) else {"default": neuron}
    if "output" not in names and "output" in chosen:
        chosen[names[-1]] = chosen.pop("output")
    for key in chosen.keys() - {*names, "default"}:
        raise ModelError(unknown_name("layer", key, [*names, "output", "default"]))
    find = cache(lambda model: find_neuron(model, **options))

    def model_of(layer: Layer) -> Neuron:
        if layer.name in chosen:
            return find(chosen[layer.name])
        if layer.neuron is not None:
            return layer.neuron
        return default if chosen.get("default") is None else find(chosen["default"])

    return {layer.name: model_of(layer) for layer in network.layers}
