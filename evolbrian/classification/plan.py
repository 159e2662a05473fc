"""The Brian2 objects that run a batch of trials through a network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from brian2 import NeuronGroup

from evolbrian.codegen.step import Frame
from evolbrian.engine.analog_drive import ANALOG, AnalogDrive
from evolbrian.engine.population import (
    Batch,
    Links,
    model_structure,
)
from evolbrian.engine.program import Assembly, Plan
from evolbrian.engine.readout import Readout
from evolbrian.model import Neuron
from evolbrian.model.group import declare_group
from evolbrian.networks import INPUT
from evolbrian.synapses.build import schedule
from evolbrian.synapses.cluster_means import cluster_means
from evolbrian.synapses.intake import Intake
from evolbrian.synapses.layer import LayerPlan, Turn
from evolbrian.synapses.projection import BURST, Projection, weights_name
from evolbrian.synapses.wiring import Wiring

# What each readout sums over time. The class with the highest sum is the prediction.
READOUTS = {"spikes": "int(_spiked)", "input": "I_total", "potential": "v"}
EVENTS = "_events"


def summed_readout(readout: str) -> dict[str, tuple[str, Any]]:
    """The output layer's counter for a readout that does not count spikes."""
    return {} if readout == "spikes" else {"_summed": (READOUTS[readout], None)}


def group_name(number: int) -> str:
    """Groups go by number, so that no text of the user's reaches generated code. 0 is the input."""
    return f"layer_{number}"


@dataclass(frozen=True)
class NetworkPlan(Plan):
    encoder: Neuron | None
    inputs: int
    layers: tuple[LayerPlan, ...]
    uneven: tuple[bool, ...]  # by group: whether its neurons differ in their number of synapses
    readout: str
    record: tuple[tuple[str, ...], ...]  # by group
    has_events: bool = False
    has_sequences: bool = False  # analog input that changes from step to step
    counts_all: bool = False  # the spikes of every layer's neurons, and not only the output's
    intakes: tuple[Intake, ...] = ()  # by layer, if layers gather their own input
    analog: tuple[tuple[Wiring, ...], ...] = ()  # by layer, if the program weighs analog input

    @cached_property
    def names(self) -> list[str]:
        return [INPUT, *(layer.name for layer in self.layers)]

    @cached_property
    def sizes(self) -> list[int]:
        return [self.inputs, *(math.prod(layer.shape) for layer in self.layers)]

    @cached_property
    def counted(self) -> range:
        """The groups whose neurons count their spikes."""
        return range(1 if self.counts_all else len(self.layers), len(self.names))

    @cached_property
    def traced(self) -> dict[str, int]:
        """The arrays that hold recordings, with the neurons that each has in a trial."""
        return {
            f"{group_name(number)}._trace_{name}": size
            for number, (names, size) in enumerate(zip(self.record, self.sizes, strict=True))
            for name in names
        }

    def structure(self) -> Any:
        layers = [vars(item) | {"neuron": model_structure(item.neuron)} for item in self.layers]
        encoder = self.encoder and model_structure(self.encoder)
        measures = (self.uneven, self.readout, self.record, self.counts_all)
        inputs = (encoder, self.has_events, self.has_sequences, self.inputs)
        return inputs, layers, measures, self.intakes, self.analog

    def add_objects(self, assembly: Assembly) -> None:
        batch = Batch(self, assembly, tally_columns=2 * len(self.names), in_step=not self.intakes)
        groups: dict[str, NeuronGroup] = {}
        if self.encoder is not None:
            groups[INPUT] = declare_group(
                self.encoder,
                self.batch * self.inputs,
                shared=(),
                clock=assembly.clock,
                name=group_name(0),
            )
            self._fuse(batch, 0, groups[INPUT], self.encoder)
        for number, layer in enumerate(self.layers, start=1):
            order = (number - 1) * Turn.NEXT_LAYER
            group = layer.declare(
                self.batch,
                order,
                analog_rows=self.window if self.has_sequences else None,
                clock=assembly.clock,
                name=group_name(number),
            )
            for name in filter(None, (inlet.bias for inlet in layer.inlets.values())):
                assembly.expose(group, name, rows=group.variables[name].size // len(group))
                assembly.expose(group, "bias_rate")
            sources = [groups[wiring.source] for wiring in layer.wirings if self.intakes]
            self._fuse(batch, number, group, layer.neuron, sources)
            assembly.objects.extend(cluster_means(group, layer.neuron, self.batch))
            groups[layer.name] = group
        if self.analog:
            self._weigh(batch, groups)
        if not self.intakes:
            self._project(assembly, groups)
        assembly.objects.append(Readout(batch, groups[self.names[-1]], self._score))

    @property
    def _score(self) -> str:
        return "_count" if self.readout == "spikes" else "_summed"

    def _weigh(self, batch: Batch, groups: dict[str, NeuronGroup]) -> None:
        rows = self.window if self.has_sequences else 1
        batch.add_array(batch.control, ANALOG, self.batch * self.inputs, np.float32, rows)
        for layer, wirings in zip(self.layers, self.analog, strict=True):
            for target, inlet in layer.inlets.items():
                if own := [wiring for wiring in wirings if wiring.target == target]:
                    drive = AnalogDrive(
                        batch, groups[layer.name], inlet.bias, own, is_steady=not self.has_sequences
                    )
                    batch.assembly.objects.append(drive)

    def _project(self, assembly: Assembly, groups: dict[str, NeuronGroup]) -> None:
        for number, layer in enumerate(self.layers):
            target = groups[layer.name]
            for index, wiring in enumerate(layer.wirings):
                turn = schedule(self.layers, number, wiring.source, 0)
                source, variable = groups[wiring.source], layer.inlets[wiring.target].variable
                assembly.objects.append(Projection(source, target, variable, wiring, index, **turn))
                assembly.expose(target, weights_name(index))

    def _fuse(
        self,
        batch: Batch,
        number: int,
        group: NeuronGroup,
        neuron: Neuron,
        sources: Sequence[NeuronGroup] = (),
    ) -> None:
        batch.prepare(group)
        if self.uneven[number]:
            batch.add_array(group, "_fan_out", self.sizes[number], np.int32)
        is_output = number == len(self.layers)
        counters = summed_readout(self.readout) if is_output else {}
        if number in self.counted:
            each = f"*int({BURST})" if BURST in neuron.states else ""
            counters["_count"] = (READOUTS["spikes"] + each, np.int32)
        frame = self.layers[number - 1].frame() if number else Frame(size=self.inputs)
        if number == 0 and self.has_events:
            batch.add_array(group, EVENTS, len(group), bool, self.window, index="_row_idx")
            frame = replace(frame, before=f"p = int({EVENTS})")
        intake = self.intakes[number - 1] if number and self.intakes else None
        batch.fuse(
            group,
            neuron,
            replace(frame, record=self.record[number], counters=counters),
            Links(2 * number, self._score if is_output else None, intake, sources),
        )
