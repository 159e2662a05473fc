"""One layer of a network as a `NeuronGroup` that is updated within the step of its input."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from brian2 import Hz, NeuronGroup, Quantity

from evolbrian.codegen.step import Frame
from evolbrian.errors import ModelError, unknown_name
from evolbrian.model import Neuron
from evolbrian.model.group import declare_group
from evolbrian.model.quantities import unit_name
from evolbrian.networks import INPUT, Connection, Layer, Network
from evolbrian.networks.connections import Target
from evolbrian.networks.windows import Shape
from evolbrian.neurons import find_neuron
from evolbrian.synapses.inlets import Inlet, with_inlets
from evolbrian.synapses.wiring import Wiring, to_neurons

# Brian2's default schedule would delay a spike by one step a layer. Instead, each layer takes
# its turn after the sources have fired and before the resets, where monitors expect it.
SLOT = "after_thresholds"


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
    inlets: Mapping[Target, Inlet]
    wirings: tuple[Wiring, ...]

    @property
    def per_neuron_parameters(self) -> set[str]:
        """The parameters that synapses or clusters write to."""
        inboxes = {inlet.variable for inlet in self.inlets.values() if inlet.is_inbox}
        return inboxes | self.neuron.cluster_means.keys()

    def scale(self, target: Target) -> float:
        """What a weight of 1 adds, in SI units."""
        scale = self.neuron.input_scale
        return float(scale) if scale is not None and self.inlets[target].is_scaled else 1.0

    def code(self) -> dict[Turn, str]:
        """What the layer runs in a step besides its model. It reads each bias and `bias_rate`."""
        code: dict[Turn, str] = defaultdict(str)
        for inlet in self.inlets.values():
            if inlet.bias:
                code[Turn.BIAS] += f"{inlet.variable} += {inlet.bias}*(bias_rate*dt)\n"
            if inlet.delivery:
                code[Turn.DELIVER] += f"{inlet.delivery}\n"
            if inlet.is_inbox:
                unit = unit_name(self.neuron.dimensions(inlet.variable))
                code[Turn.CLEAR] += f"{inlet.variable} = 0*{unit}\n"
        return dict(code)

    def frame(self) -> Frame:
        """The same code around a fused step."""
        code = defaultdict(str, self.code())
        return Frame(
            size=int(np.prod(self.shape)),
            start=code[Turn.CLEAR],  # an inbox may still hold recurrent spikes of the last trial
            before=code[Turn.BIAS] + code[Turn.DELIVER],
            after=code[Turn.CLEAR],
        )

    def declare(
        self, trials: int, order: int, *, analog_rows: int | None = None, **options: Any
    ) -> NeuronGroup:
        """The group for `trials` copies of the layer, with no value assigned yet.

        With `analog_rows`, analog input changes over time, and its arrays hold so many steps.
        """
        group = declare_group(
            self.neuron,
            trials * int(np.prod(self.shape)),
            shared=options.pop("shared", self.neuron.single_valued) - self.per_neuron_parameters,
            **options,
        )
        turns = [
            (group.subexpression_updater, Turn.LATCH),
            (group.state_updater, Turn.UPDATE),
            (group.thresholder["spike"], Turn.THRESHOLD),
        ]
        for inlet in self.inlets.values():
            if inlet.bias:
                layout: dict[str, Any] = {"size": len(group)}
                if inlet.is_analog and analog_rows:
                    layout = {"size": len(group) * analog_rows, "index": "_row_idx"}
                dimensions = self.neuron.dimensions(inlet.variable)
                group.variables.add_array(inlet.bias, dimensions=dimensions, **layout)
        if Turn.BIAS in (code := self.code()):
            group.variables.add_array("bias_rate", size=1, dimensions=Hz.dim, scalar=True)
        for turn, statements in code.items():
            name = f"{group.name}_{turn.name.lower()}"
            turns.append((group.run_regularly(statements, name=name), turn))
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
        packed, scale = wiring.pack(connection, dtype), self.scale(wiring.target)
        return packed if scale == 1 else packed * scale

    def biases(self, target: Target, bias: np.ndarray, trials: int) -> np.ndarray:
        return np.tile(to_neurons(bias, self.shape), trials) * self.scale(target)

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
    network: Network, neurons: Mapping[str, Neuron], dt: float, *, analog_input: bool = False
) -> list[LayerPlan]:
    """With `analog_input`, what a layer gets from the input becomes part of its bias."""
    plans = []
    for layer in network.layers:
        wirings = [Wiring.of(network, layer, connection) for connection in layer.connections]
        analog = [item for item in wirings if analog_input and item.source == INPUT]
        neuron, inlets = with_inlets(neurons[layer.name], [item.target for item in wirings], dt)
        for target, inlet in inlets.items():
            if any(item.target == target for item in analog):
                inlets[target] = inlet._replace(is_analog=True)
            elif network.bias(layer, target) is None:
                inlets[target] = inlet._replace(bias="")
        spiking = tuple(item for item in wirings if item not in analog)
        plans.append(LayerPlan(layer.name, network.shapes[layer.name], neuron, inlets, spiking))
    return plans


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
    find = cache(lambda model: find_neuron(model, **options).for_groups())

    def model_of(layer: Layer) -> Neuron:
        if layer.name in chosen:
            return find(chosen[layer.name])
        if layer.neuron is not None:
            return layer.neuron.for_groups()
        return default if chosen.get("default") is None else find(chosen["default"])

    return {layer.name: model_of(layer) for layer in network.layers}
