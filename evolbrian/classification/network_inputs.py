"""How the input of a batch of trials reaches a network's program."""

from typing import Any, NamedTuple

import numpy as np

from evolbrian.classification.network_plan import EVENTS, NetworkPlan, group_name
from evolbrian.datasets import Dataset
from evolbrian.engine.analog_drive import ANALOG
from evolbrian.engine.program import Coded, Flags, Set
from evolbrian.networks import INPUT, Connection, Network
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
                own = [c for c in layer.connections if (c.source, c.target) == (INPUT, target)]
                if (bias := network.bias(layer, target)) is None:
                    bias = np.zeros(planned.shape)
                if not plan.analog:
                    analog.append(AnalogInput(array, own, bias, scale))
                    continue
                constants[f"{array}_base"] = planned.biases(target, bias, 1)
                for index, item in enumerate(own):
                    weights = planned.weights(Wiring.of(network, layer, item), item, np.float64)
                    constants[f"{array}_weights_{index}"] = weights
        return cls(rate * plan.dt, analog), constants

    def commands(
        self, plan: NetworkPlan, values: np.ndarray, part: slice, first: int, steps: int
    ) -> list[Set]:
        """For the trials `part` of a shard's values, in the window that starts at `first`."""
        if plan.has_events:
            return [_events(plan, values, part, first, steps)]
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


def _events(plan: NetworkPlan, values: np.ndarray, part: slice, first: int, steps: int) -> Set:
    start, stop = np.searchsorted(values[0], [part.start, part.stop])
    spikes = values[:, start:stop]
    trial, neuron, step = spikes[:, (first <= spikes[2]) & (spikes[2] < first + steps)]
    width = (part.stop - part.start) * plan.inputs
    places = (step - first) * width + (trial - part.start) * plan.inputs + neuron
    return Set(f"{group_name(0)}.{EVENTS}", Flags((steps, width), places))
