"""Batches of trials through a network: the commands that feed its program and read it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from evolbrian.classification.plan import EVENTS, NetworkPlan, group_name
from evolbrian.codegen.step import SPIKES
from evolbrian.datasets import Dataset
from evolbrian.engine.analog_drive import ANALOG
from evolbrian.engine.job import Job, Tick
from evolbrian.engine.population import (
    KEYS,
    TALLY,
    TRIALS,
    model_values,
)
from evolbrian.engine.program import Check, Coded, Command, Flags, Get, Program, Run, Set
from evolbrian.engine.readout import CORRECT, LABELS, PREDICTIONS
from evolbrian.engine.recording import Reading, Trace, Turn, play, windows
from evolbrian.networks import INPUT, Connection, Conv, Dense, Network
from evolbrian.networks.windows import Shape
from evolbrian.synapses.projection import weights_name
from evolbrian.synapses.wiring import Wiring, to_neurons

_BYTE_VALUES = Dataset(np.arange(256, dtype=np.uint8)[None], np.zeros(1)).values()[0]


class AnalogInput(NamedTuple):
    """What a layer gets from input that is not made of spikes, which is computed beforehand."""

    array: str
    connections: list[Connection]
    bias: np.ndarray
    scale: float

    def weigh(self, values: np.ndarray) -> np.ndarray:
        # In float64, so that the order in which BLAS sums a batch is lost in rounding.
        drive: Any = sum(item.apply(values.astype(float)) for item in self.connections)
        return to_neurons(drive + self.bias, self.bias.shape) * self.scale


class NetworkInputs(NamedTuple):
    chance: float  # of a spike in a step, at the value 1
    analog: list[AnalogInput]  # what the program does not weigh itself
    shape: Shape

    @classmethod
    def of(
        cls, plan: NetworkPlan, network: Network, rate: float
    ) -> tuple["NetworkInputs", dict[str, np.ndarray]]:
        """With the constants that the program needs to weigh analog input."""
        analog, constants = [], {}
        for number, (layer, planned) in enumerate(zip(network.layers, plan.layers, strict=True), 1):
            for target, inlet in planned.inlets.items():
                if not inlet.is_analog:
                    continue
                array, scale = f"{group_name(number)}.{inlet.bias}", planned.scale(target)
                own = [c for c in layer.connections if (c.source, c.inlet) == (INPUT, target)]
                if (bias := network.bias(layer, target)) is None:
                    bias = np.zeros(planned.shape)
                if not plan.analog:
                    analog.append(AnalogInput(array, own, bias, scale))
                    continue
                constants[f"{array}_base"] = planned.biases(target, bias, 1)
                for index, item in enumerate(own):
                    weights = planned.weights(Wiring.of(network, layer, item), item, np.float64)
                    constants[f"{array}_weights_{index}"] = weights
        return cls(rate * plan.dt, analog, network.input_shape), constants

    def commands(
        self, plan: NetworkPlan, values: np.ndarray, part: slice, first: int, steps: int
    ) -> list[Set]:
        """For the trials `part` of a shard's values, in the window that starts at `first`."""
        if plan.has_events:
            return [Set(f"{group_name(0)}.{EVENTS}", _events(plan, values, part, first, steps))]
        if plan.has_sequences and values.dtype == np.int32:  # events, several in a step
            flags = _events(plan, values, part, first, steps)
            counts = np.bincount(flags.places, minlength=math.prod(flags.shape))
            return self._analog(plan, counts.reshape(-1, *self.shape) / self.chance, rows=steps)
        if plan.has_sequences:
            given = values[part, first : first + steps].swapaxes(0, 1)
            padded = np.zeros((steps, *given.shape[1:]), values.dtype)  # after its end, nothing
            padded[: len(given)] = given
            return self._analog(plan, padded.reshape(-1, *padded.shape[2:]), rows=steps)
        if first:
            return []
        if plan.encoder is None:
            return self._analog(plan, values[part], rows=1)
        return [Set(f"{group_name(0)}.p", _scaled(values[part].ravel(), plan.dtype(self.chance)))]

    def _analog(self, plan: NetworkPlan, values: np.ndarray, rows: int) -> list[Set]:
        if plan.analog:
            return [Set(f"control.{ANALOG}", _scaled(values.reshape(rows, -1), 1))]
        values = np.asarray(_scaled(values, 1))
        return [Set(item.array, item.weigh(values).reshape(rows, -1)) for item in self.analog]


def _scaled(values: np.ndarray, factor: Any) -> Coded | np.ndarray:
    return Coded(values, _BYTE_VALUES * factor) if values.dtype == np.uint8 else values * factor


def _events(plan: NetworkPlan, values: np.ndarray, part: slice, first: int, steps: int) -> Flags:
    start, stop = np.searchsorted(values[0], [part.start, part.stop])
    spikes = values[:, start:stop]
    trial, neuron, step = spikes[:, (first <= spikes[2]) & (spikes[2] < first + steps)]
    width = (part.stop - part.start) * plan.inputs
    places = (step - first) * width + (trial - part.start) * plan.inputs + neuron
    return Flags((steps, width), places)


class NetworkShard(NamedTuple):
    # (trials, *input shape), with steps as a second axis for sequences; or the trial, neuron and
    # step of input spikes. Bytes stand for what they do in a `Dataset`.
    values: np.ndarray
    labels: np.ndarray
    keys: np.ndarray


class NetworkResult(NamedTuple):
    counts: np.ndarray  # (trials, neurons of the counted groups)
    predictions: np.ndarray
    correct: np.ndarray  # by step
    tally: np.ndarray  # (steps, groups, 2): spikes, and their synapses where `uneven`
    traces: Mapping[str, np.ndarray] = {}  # by array name: (trials, steps, neurons)


@dataclass(frozen=True)
class NetworkJob(Job):
    result_type = NetworkResult

    plan: NetworkPlan
    inputs: NetworkInputs

    @classmethod
    def of(
        cls,
        plan: NetworkPlan,
        network: Network,
        fan_outs: list[np.ndarray],
        rate: float,
        steps: int,
    ) -> "NetworkJob":
        inputs, constants = NetworkInputs.of(plan, network, rate)
        for number, (layer, planned) in enumerate(zip(network.layers, plan.layers, strict=True), 1):
            group = group_name(number)
            constants |= model_values(planned.tiled(plan.batch), group)
            spiking = [item for item in layer.connections if plan.encoder or item.source != INPUT]
            for index, (wiring, connection) in enumerate(
                zip(planned.wirings, spiking, strict=True)
            ):
                if plan.intakes and (intake := plan.intakes[number - 1]).feeds[index].is_product:
                    scale = planned.scale(wiring.target)
                    arrays = intake.split(index, cast(Dense | Conv, connection).weights, scale)
                else:
                    arrays = {weights_name(index): planned.weights(wiring, connection, plan.dtype)}
                constants |= {f"{group}.{name}": values for name, values in arrays.items()}
            for target, inlet in planned.inlets.items():
                bias = network.bias(layer, target)
                if inlet.bias:
                    constants[f"{group}.bias_rate"] = np.array([rate])
                if bias is not None and not inlet.is_analog:
                    constants[f"{group}.{inlet.bias}"] = planned.biases(target, bias, plan.batch)
        for number, fan_out in enumerate(fan_outs):
            if plan.uneven[number]:
                constants[f"{group_name(number)}._fan_out"] = fan_out
        return cls(plan, constants, steps, inputs)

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
        turns = (
            self._turn(shard, result, slice(start, min(start + plan.batch, trials)), window, tick)
            for start in range(0, trials, plan.batch)
            for window in windows(self.steps, plan.window)
        )
        # A short trial's batches share a request; a long one reports after each window.
        is_streamed = plan.traced or plan.has_events or plan.has_sequences
        is_light = self.steps <= 4 * plan.window and not is_streamed
        play(program, turns, 4 * trials if is_light else 1)
        return result

    def _turn(
        self, shard: NetworkShard, result: NetworkResult, part: slice, window: range, tick: Tick
    ) -> Turn:
        plan, trials, steps = self.plan, part.stop - part.start, len(window)

        def take(
            broken: str | None, correct: Any, predicted: Any, tally: Any, *counts: Any
        ) -> None:
            if broken is not None:
                group, variable = broken.split(".")
                layer = plan.names[int(group.rpartition("_")[2])]
                raise self.not_finite(f"{variable} of layer {layer!r}", window.stop * plan.dt)
            result.correct[window.start : window.stop] += correct[0]
            result.predictions[part] = predicted[0]
            result.tally[window.start : window.stop] += tally.reshape(steps, -1, 2)
            result.counts[part] = np.hstack([item.reshape(trials, -1) for item in counts])
            tick(steps * trials)

        start = [Set(TRIALS, trials), Set(LABELS, shard.labels[part])]
        start += map(Set, KEYS, shard.keys[:, part])
        measures: list[Command] = [
            Check(),
            Get(CORRECT, 1, steps),
            Get(PREDICTIONS, 1, trials),
            Get(TALLY, steps, 2 * len(plan.sizes)),
            *(Get(f"{group_name(k)}._count", 1, trials * plan.sizes[k]) for k in plan.counted),
        ]
        traces = (
            Trace(name, range(self.steps), values[part].swapaxes(0, 1))
            for name, values in result.traces.items()
        )
        return [
            *(start if window.start == 0 else ()),
            *self.inputs.commands(plan, shard.values, part, window.start, steps),
            Run(window.start, steps),
            Reading(measures, take),
            *(reading for trace in traces for reading in trace.readings(window)),
        ]
