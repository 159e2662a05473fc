"""Batches of trials through a network."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from brian2 import NeuronGroup

from evolbrian.engine.job import Job, Tick
from evolbrian.engine.population import (
    KEYS,
    SPIKES,
    TALLY,
    TRIALS,
    Batch,
    model_structure,
    model_values,
)
from evolbrian.engine.program import Assembly, Check, Command, Get, Plan, Program, Run, Set
from evolbrian.engine.readout import PREDICTIONS, Readout
from evolbrian.networks import INPUT, Connection, Network
from evolbrian.neurons import Neuron
from evolbrian.neurons.group import declare_group
from evolbrian.synapses.build import schedule
from evolbrian.synapses.cluster_means import cluster_means
from evolbrian.synapses.inlets import Target
from evolbrian.synapses.layer import LayerPlan, Turn
from evolbrian.synapses.projection import Projection, weights_name
from evolbrian.synapses.wiring import to_neurons

# What each readout sums over time. The class with the highest sum is the prediction.
READOUTS = {"spikes": "int(_spiked)", "input": "I_total", "potential": "v"}
_EVENTS = "_events"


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
        return encoder, self.has_events, self.has_sequences, self.inputs, layers, measures

    def add_objects(self, assembly: Assembly) -> None:
        batch = Batch(self, assembly, tally_columns=2 * len(self.names))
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
            # An inbox may still hold recurrent spikes of the last trial.
            emptied = (f"{item.variable} = 0" for item in layer.inlets.values() if item.is_inbox)
            self._fuse(batch, number, group, layer.neuron, "\n".join(emptied))
            assembly.objects.extend(cluster_means(group, layer.neuron, self.batch))
            groups[layer.name] = group
        for number, layer in enumerate(self.layers):
            target = groups[layer.name]
            for index, wiring in enumerate(layer.wirings):
                turn = schedule(self.layers, number, wiring.source, 0)
                source, variable = groups[wiring.source], layer.inlets[wiring.target].variable
                assembly.objects.append(Projection(source, target, variable, wiring, index, **turn))
                assembly.expose(target, weights_name(index))
        score = "_count" if self.readout == "spikes" else "_summed"
        assembly.objects.append(Readout(batch, groups[self.names[-1]], score))

    def _fuse(
        self, batch: Batch, number: int, group: NeuronGroup, neuron: Neuron, start_code: str = ""
    ) -> None:
        batch.prepare(group)
        if self.uneven[number]:
            batch.add_array(group, "_fan_out", self.sizes[number], np.int32)
        counters: dict[str, tuple[str, Any]] = {}
        if number in self.counted:
            counters["_count"] = (READOUTS["spikes"], np.int32)
        if number == len(self.layers) and self.readout != "spikes":
            counters["_summed"] = (READOUTS[self.readout], None)
        if number == 0 and self.has_events:
            batch.add_array(group, _EVENTS, len(group), bool, self.window, index="_row_idx")
            group.run_regularly(f"p = int({_EVENTS})", when="before_start", name="events")
        batch.fuse(
            group,
            neuron,
            record=self.record[number],
            counters=counters,
            start_code=start_code,
            tally_column=2 * number,
        )


class NetworkShard(NamedTuple):
    # (trials, *input shape), with steps as a second axis for sequences; or the trial, neuron and
    # step of input spikes.
    values: np.ndarray
    labels: np.ndarray
    keys: np.ndarray


class NetworkResult(NamedTuple):
    counts: np.ndarray  # (trials, neurons of the counted groups)
    predictions: np.ndarray
    correct: np.ndarray  # by step
    tally: np.ndarray  # (steps, groups, 2): spikes, and their synapses where `uneven`
    traces: Mapping[str, np.ndarray] = {}  # by array name: (trials, steps, neurons)


class AnalogInput(NamedTuple):
    """What a layer gets from input that is not made of spikes, which is computed beforehand."""

    number: int
    target: Target
    connections: list[Connection]
    bias: np.ndarray | None


@dataclass(frozen=True)
class NetworkJob(Job):
    result_type = NetworkResult

    plan: NetworkPlan
    rate: float
    analog_inputs: list[AnalogInput]

    @classmethod
    def of(
        cls,
        plan: NetworkPlan,
        network: Network,
        fan_outs: list[np.ndarray],
        rate: float,
        steps: int,
    ) -> "NetworkJob":
        constants: dict[str, np.ndarray] = {}
        analog_inputs = []
        for number, (layer, planned) in enumerate(zip(network.layers, plan.layers, strict=True), 1):
            group = group_name(number)
            constants |= model_values(planned.tiled(plan.batch), group)
            analog = [
                item for item in layer.connections if not plan.encoder and item.source == INPUT
            ]
            spiking = [item for item in layer.connections if item not in analog]
            for index, (wiring, connection) in enumerate(
                zip(planned.wirings, spiking, strict=True)
            ):
                constants[f"{group}.{weights_name(index)}"] = planned.weights(
                    wiring, connection, plan.dtype
                )
            for target, inlet in planned.inlets.items():
                bias = network.bias(layer, target)
                if inlet.bias:
                    constants[f"{group}.bias_rate"] = np.array([rate])
                if inlet.is_analog:
                    own = [item for item in analog if item.target == target]
                    analog_inputs.append(AnalogInput(number, target, own, bias))
                elif bias is not None:
                    constants[f"{group}.{inlet.bias}"] = planned.biases(target, bias, plan.batch)
        for number, fan_out in enumerate(fan_outs):
            if plan.uneven[number]:
                constants[f"{group_name(number)}._fan_out"] = fan_out
        return cls(plan, constants, steps, rate, analog_inputs)

    def empty_result(self, trials: int) -> NetworkResult:
        plan = self.plan
        return NetworkResult(
            counts=np.empty((trials, sum(plan.sizes[plan.counted.start :])), np.int32),
            predictions=np.empty(trials, np.int32),
            correct=np.zeros(self.steps, np.int64),
            tally=np.zeros((self.steps, len(plan.sizes), 2), np.int64),
            traces={
                name: np.empty(
                    (trials, self.steps, size),
                    bool if name.endswith(f"_trace_{SPIKES}") else plan.dtype,
                )
                for name, size in plan.traced.items()
            },
        )

    def run(self, program: Program, shard: NetworkShard, tick: Tick) -> NetworkResult:
        plan, trials = self.plan, len(shard.labels)
        result = self.empty_result(trials)
        stretches = [
            (slice(start, min(start + plan.batch, trials)), *window)
            for start in range(0, trials, plan.batch)
            for window in self.windows()
        ]
        # A short trial's batches share a request; a long one reports after each window.
        is_streamed = plan.traced or plan.has_events or plan.has_sequences
        is_light = self.steps <= 4 * plan.window and not is_streamed
        per_request = len(stretches) if is_light else 1
        for index in range(0, len(stretches), per_request):
            chosen = stretches[index : index + per_request]
            commands = [item for stretch in chosen for item in self._commands(shard, *stretch)]
            replies = iter(program.execute(commands))
            for part, first, steps in chosen:
                self._collect(result, replies, shard, part, first, steps)
                tick(steps * (part.stop - part.start))
        return result

    def _commands(self, shard: NetworkShard, part: slice, first: int, steps: int) -> list[Command]:
        plan, trials = self.plan, part.stop - part.start
        return [
            *(self._inputs(shard, part) if first == 0 else ()),
            *([self._events(shard, part, first, steps)] if plan.has_events else ()),
            *(self._sequences(shard, part, first, steps) if plan.has_sequences else ()),
            Run(first, steps),
            Check(),
            Get(PREDICTIONS, steps, trials),
            Get(TALLY, steps, 2 * len(plan.sizes)),
            *(Get(f"{group_name(k)}._count", 1, trials * plan.sizes[k]) for k in plan.counted),
            *(Get(name, steps, trials * size) for name, size in plan.traced.items()),
        ]

    def _inputs(self, shard: NetworkShard, part: slice) -> list[Command]:
        trials = part.stop - part.start
        commands: list[Command] = [Set(TRIALS, trials), *map(Set, KEYS, shard.keys[:, part])]
        if self.plan.has_events or self.plan.has_sequences:
            return commands
        values = shard.values[part]
        if self.plan.encoder is not None:
            probabilities = values.reshape(-1) * self.plan.dtype(self.rate * self.plan.dt)
            commands.append(Set(f"{group_name(0)}.p", probabilities))
        return commands + self._analog(values, rows=1)

    def _sequences(self, shard: NetworkShard, part: slice, first: int, steps: int) -> list[Command]:
        given = shard.values[part, first : first + steps].swapaxes(0, 1)
        values = np.zeros((steps, *given.shape[1:]))  # a sequence that has ended sends nothing
        values[: len(given)] = given
        return self._analog(values.reshape(-1, *values.shape[2:]), rows=steps)

    def _analog(self, values: np.ndarray, rows: int) -> list[Command]:
        commands: list[Command] = []
        for number, target, connections, bias in self.analog_inputs:
            layer = self.plan.layers[number - 1]
            # In float64, so that the order in which BLAS sums a batch is lost in rounding.
            drive: Any = sum(item.apply(values.astype(float, copy=False)) for item in connections)
            drive = to_neurons(drive + (0 if bias is None else bias), layer.shape)
            array = f"{group_name(number)}.{layer.inlets[target].bias}"
            commands.append(Set(array, drive.reshape(rows, -1) * layer.scale(target)))
        return commands

    def _events(self, shard: NetworkShard, part: slice, first: int, steps: int) -> Command:
        start, stop = np.searchsorted(shard.values[0], [part.start, part.stop])
        spikes = shard.values[:, start:stop]
        trial, neuron, step = spikes[:, (first <= spikes[2]) & (spikes[2] < first + steps)]
        flags = np.zeros((steps, part.stop - part.start, self.plan.inputs), bool)
        flags[step - first, trial - part.start, neuron] = True
        return Set(f"{group_name(0)}.{_EVENTS}", flags.reshape(steps, -1))

    def _collect(
        self,
        result: NetworkResult,
        replies: Any,
        shard: NetworkShard,
        part: slice,
        first: int,
        steps: int,
    ) -> None:
        if (broken := next(replies)) is not None:
            group, variable = broken.split(".")
            layer = self.plan.names[int(group.rpartition("_")[2])]
            raise self.not_finite(f"{variable} of layer {layer!r}", first + steps)
        when, predictions = slice(first, first + steps), next(replies)
        result.correct[when] += (predictions == shard.labels[part]).sum(axis=1)
        result.predictions[part] = predictions[-1]
        result.tally[when] += next(replies).reshape(steps, -1, 2)
        counts = [next(replies).reshape(-1, self.plan.sizes[k]) for k in self.plan.counted]
        result.counts[part] = np.hstack(counts)
        for name, size in self.plan.traced.items():
            result.traces[name][part, when] = next(replies).reshape(steps, -1, size).swapaxes(0, 1)
