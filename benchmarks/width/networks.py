"""Networks of shapes that no kernel was tuned for, with weights that need float32."""

import subprocess
import sys
from dataclasses import dataclass, replace
from typing import Any

import brian2
import numpy as np
from brian2 import Hz, ms

import evolbrian as eb
from benchmarks.width.case import Call, Case


def _weights(random: np.random.Generator, *shape: int) -> np.ndarray:
    inputs = np.prod(shape[1:])
    return random.normal(0.5 / inputs, inputs**-0.5, shape).astype(np.float32)


def dense(random: np.random.Generator) -> eb.Network:
    return eb.Network(203, [eb.Dense(_weights(random, *shape)) for shape in [(517, 203), (7, 517)]])


def convolutional(random: np.random.Generator) -> eb.Network:
    first = eb.Conv(_weights(random, 7, 3, 3, 3), padding=1)
    second = eb.Conv(_weights(random, 13, 7, 5, 5), stride=2)
    return eb.Network((3, 31, 29), [first, second, eb.Dense(_weights(random, 11, 13 * 14 * 13))])


@dataclass(frozen=True)
class Task:
    make_network: Any = dense
    rate: int = 200
    input: str = "poisson"
    dtype: str = "float32"
    duration: int = 200
    record: tuple[str, ...] = ()

    def _inputs(self, trials: int) -> tuple[eb.Network, np.ndarray]:
        network = self.make_network(random := np.random.default_rng(0))
        return network, random.random((trials, *network.input_shape), np.float32)

    def classify(self, trials: int) -> Call:
        network, x = self._inputs(trials)
        options: dict[str, Any] = {"input": self.input, "dtype": self.dtype, "seed": 1}
        options |= {"rate": self.rate * Hz, "duration": self.duration * ms}
        return lambda: eb.classify(
            network, (x, np.zeros(trials)), "evol", record=self.record or None, **options
        ).output_counts.sum()

    def plain(self, trials: int) -> Call:
        """Stock `Synapses`, an image at a time. `build` only spares us writing their indices."""
        network, x = self._inputs(trials)
        length = self.duration * ms

        def script() -> int:
            brian2.prefs.core.default_float_dtype = np.dtype(self.dtype).type
            is_constant, values = self.input == "constant", x.reshape(trials, -1)
            if is_constant:  # its current is computed once, as evolbrian does
                values = network.layers[0].connections[0].apply(x) * self.rate / 1000
            shown = brian2.TimedArray(values, dt=length)
            rates = 0 * Hz if is_constant else f"shown(t, i)*{self.rate}*Hz"
            source = brian2.PoissonGroup(x[0].size, rates, dt=1 * ms)
            layers = eb.build(network, eb.Evol(), source)
            for group in layers:
                current = "; I = shown(t, i)" * (is_constant and group is layers[0])
                group.run_regularly(f"v = 0; E = 1{current}", dt=length)
            watched = list(layers) if self.record else [layers.output]
            spikes = [brian2.SpikeMonitor(group) for group in watched]
            traces = [brian2.StateMonitor(group, "v", True) for group in watched if self.record]
            objects = brian2.Network(source, layers, spikes, traces)
            objects.run(trials * length, namespace={"shown": shown})
            for monitor in (*spikes, *traces):
                monitor.get_states(units=False)
            return int(spikes[-1].num_spikes)

        return script

    def command(self, trials: int) -> Call:
        network, x = self._inputs(trials)
        network.save("network.npz")
        np.savez("data.npz", x=x, y=np.zeros(trials))
        return lambda: run_command("classify network.npz --data data.npz --neuron evol")

    def plain_process(self, trials: int) -> Call:
        script = self.plain(trials)
        return lambda: subprocess.check_call([sys.executable, "-c", "import brian2"]) or script()

    def case(self, usual: int) -> Case:
        return Case("trials", 1, usual, self.classify, self.plain)


def run_command(line: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "evolbrian", *line.split()], check=True, capture_output=True
    )


_RECORDING = Task(record=("v", "spikes"))
CASES = {
    "dense": Task().case(100),
    "conv": Task(convolutional).case(20),
    "1000-Hz": Task(rate=1000).case(50),
    "constant": Task(input="constant").case(100),
    "float64": Task(dtype="float64").case(100),
    "recording": Case(
        "ms",
        100,
        5000,
        lambda length: replace(_RECORDING, duration=length).classify(1),
        lambda length: replace(_RECORDING, duration=length).plain(1),
    ),
    "classify-command": Case("trials", 1, 100, Task().command, Task().plain_process),
}
