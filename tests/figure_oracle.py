"""The Evol paper's networks in plain NumPy, from the table in docs/models.md and without Brian2."""

from dataclasses import dataclass

import numpy as np
from brian2 import Hz, ms

import evolbrian as eb


@dataclass
class Cells:
    """`model` is "IF", "Evol" or "Adap-Evol". `step` takes the input and gives the spikes."""

    model: str
    rule: str = "released"
    tau: float = 100
    E: float = 1
    m: float = 1
    subtract: bool = False
    v: float = 0
    t: int = 0

    def step(self, I):
        self.t += 1
        eps = 1 / (1 + np.exp(2 * self.t / self.tau - 1)) if self.model == "Adap-Evol" else 1
        is_released = self.rule == "released"
        self.gain = self.E / eps if is_released else self.E
        self.dv = self.gain * I
        self.peak = self.v + self.dv
        fired = self.peak >= 1
        self.v = np.where(fired, self.peak - 1 if self.subtract else 0, self.peak)
        if self.model != "IF":
            growth, on_spike = (1, 0.4) if is_released else (eps, -1.6)
            self.E = self.E + 0.01 * (growth / self.E + self.m * I * (0.6 + on_spike * fired))
            self.E = np.maximum(self.E, 0.01)
        return fired


def input_spikes(data, items, rate, steps, seed):
    """The Poisson spikes that `classify` gives these items, as (steps, items, 1, 28, 28)."""
    blank = eb.Network((1, 28, 28), [eb.Dense(np.zeros((10, 784)))])
    options = {"trials": items, "record": {"input": "spikes"}, "record_trials": items}
    options |= {"rate": rate * Hz, "duration": steps * ms, "seed": seed, "backend": "cpp"}
    spikes = eb.classify(blank, data, eb.IF(), **options).traces["input"].spikes
    return spikes.values.swapaxes(0, 1)


def run(network, inputs, labels, readout="spikes", **model):
    """Accuracy by step, spikes an item as (steps, layers), and each layer's `dv` and gain."""
    layers = [Cells(**model) for _ in network.layers]
    accuracy, spikes, traces, votes = [], [], [], 0
    for signal in inputs:
        signal = signal.reshape(len(signal), *network.input_shape)
        spikes.append([signal.sum() / len(signal)])
        for layer, cells in zip(network.layers, layers, strict=True):
            current = layer.connections[0].apply(signal.astype(float))
            signal = cells.step(current)
            spikes[-1].append(signal.sum() / len(signal))
        votes = votes + (signal if readout == "spikes" else current)
        accuracy.append(100 * np.mean((votes.argmax(1) == labels) & votes.any(1)))
        traces.append([(cells.dv, cells.gain + 0 * cells.dv) for cells in layers])
    return np.array(accuracy), np.array(spikes), traces


def time_to(accuracy, level):
    """The first time in ms from which accuracy never falls under `level`."""
    holds = np.minimum.accumulate(np.asarray(accuracy)[::-1])[::-1] >= level - 1e-9
    return 1 + holds.argmax() if holds.any() else np.nan
