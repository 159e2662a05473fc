"""Evaluations a second of an AdEx fit, beside a Brian2 standalone loop with `run_args`.

    python -m benchmarks.fitting RECORDING

An evaluation is one set of parameters on the even sweeps. The peer builds once, runs all the
candidates of a generation in one group, and sums their errors in the model. Builds do not count,
and only evolbrian's time includes its optimiser. The peer has no OpenMP, which slows it here.
"""

import sys
import tempfile
import time
from collections.abc import Callable

import brian2
import numpy as np
from brian2 import ms, second

import evolbrian as eb
from evolbrian.electrophysiology.candidates import POPULATION
from evolbrian.electrophysiology.ranges import OWN_RANGES, Ranges
from evolbrian.neurons import find_neuron

GENERATIONS = 10
_EQUATIONS = """
dv/dt = (g_L*(E_L - v) + g_L*Delta_T*exp((v - V_T)/Delta_T) - w + current(t, sweep))/C : volt
dw/dt = (a*(v - E_L) - w)/tau_w : amp
derror/dt = (v - voltage(t, sweep))**2/second : volt**2
sweep : integer (constant)
"""


def standalone(cell: eb.Recording, folder: str) -> Callable[[], float]:
    """Build the peer, and give the function that times it."""
    brian2.set_device("cpp_standalone", build_on_run=False)
    model = find_neuron("adex")
    ranges = Ranges.of(model, OWN_RANGES["AdEx"])
    declared = (
        f"{name} : {brian2.get_unit(model.dimensions(name))!r} (constant)" for name in ranges.names
    )
    every = round(1e-4 / cell.dt)
    namespace = {
        name: brian2.TimedArray(getattr(cell, name)[:, ::every].T, every * cell.dt * second)
        for name in ("voltage", "current")
    }
    group = brian2.NeuronGroup(
        POPULATION * len(cell),
        _EQUATIONS + "\n".join(declared),
        threshold=model.threshold,
        reset=model.reset,
        method="euler",
        namespace=namespace,
        dt=0.1 * ms,
    )
    group.sweep = np.repeat(np.arange(len(cell)), POPULATION)
    spikes = brian2.SpikeMonitor(group)
    brian2.Network(group, spikes).run(cell.duration * second)
    device = brian2.get_device()
    device.build(folder, run=False, with_output=False)
    fitted = np.array([200e-12, 8e-9, -0.063, -0.05, 0.005, 0.2, 3e-9, 40e-12, -0.065])

    def rate() -> float:
        random, started = np.random.default_rng(1), time.perf_counter()
        for _ in range(GENERATIONS):
            values = np.tile(fitted * random.uniform(0.95, 1.05, (POPULATION, 9)), (len(cell), 1))
            named = ranges.named(values)
            named["v"] = named["E_L"]
            device.run(
                run_args={getattr(group, n): v.copy() for n, v in named.items()}, with_output=False
            )
            group.error[:], spikes.spike_trains()
        return GENERATIONS * POPULATION / (time.perf_counter() - started)

    return rate


def main() -> None:
    cell = eb.read_recording(sys.argv[1])[::2]
    for label, workers in (("one core", 1), ("all cores", None)):
        result = eb.fit("adex", cell, seed=1, workers=workers)
        rate = result.settings["evaluations"] / result.data.attrs["run_seconds"]
        print(f"evolbrian, {label}: {rate:,.0f}")
    with tempfile.TemporaryDirectory() as folder:
        print(f"Brian2: {standalone(cell, folder)():,.0f}")


if __name__ == "__main__":
    main()
