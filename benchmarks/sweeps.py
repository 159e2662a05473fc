"""`simulate` on a GPU, beside the plain brian2cuda script for the same sweep.

brian2cuda runs with its default flags, and with its parameters as constants.
"""

import argparse
import json
import os
import tempfile
import time
from typing import Any

import brian2
import numpy as np
from brian2 import ms, mV

import evolbrian as eb
from benchmarks.measuring import measure
from evolbrian.cli.output import print_table
from evolbrian.engine.workers import available_cores

MODELS: dict[str, dict[str, Any]] = {
    "Izhikevich": {
        "equations": "dv/dt = (0.04*v**2 + 5*v + 140 - u + I)/ms : 1\ndu/dt = a*(0.2*v - u)/ms : 1",
        "threshold": "v >= 30",
        "reset": "v = -65; u += 8",
        "method": "euler",
        "parameters": {"a": 0.02, "I": 0},
        "initial": {"v": -65, "u": -13},
    },
    "noisy LIF": {
        "equations": "dv/dt = (I/10 - v)/tau + 0.2*xi/sqrt(tau) : 1 (unless refractory)",
        "threshold": "v > 1",
        "reset": "v = 0",
        "refractory": 2 * ms,
        "method": "euler",
        "parameters": {"tau": 10 * ms, "I": 0},
    },
    "Hodgkin-Huxley": {
        "equations": """
            dv/dt = (120*m**3*h*(50*mV - v) + 36*n**4*(-77*mV - v) + leak + I*mV)/ms : volt
            leak = 0.3*(-54.4*mV - v) : volt
            dm/dt = ((1 - m)/exprel(-(v + 40*mV)/(10*mV)) - 4*m*exp(-(v + 65*mV)/(18*mV)))/ms : 1
            dh/dt = (0.07*(1 - h)*exp(-(v + 65*mV)/(20*mV)) - h/(1 + exp(-v/(10*mV) - 3.5)))/ms : 1
            dn/dt = (0.1*(1 - n)/exprel(-(v + 55*mV)/(10*mV)) - n*closing)/ms : 1
            closing = 0.125*exp(-(v + 65*mV)/(80*mV)) : 1""",
        "threshold": "v > 0*mV",
        "refractory": "v > 0*mV",
        "method": "exponential_euler",
        "parameters": {"I": 0},
        "initial": {"v": -65 * mV, "m": 0.05, "h": 0.6, "n": 0.32},
    },
}
# model, cells, duration in ms, whether v is traced
CASES = [
    ("Izhikevich", 1000, 1000, True),
    ("Izhikevich", 1_000_000, 1000, False),
    ("noisy LIF", 100_000, 1000, False),
    ("Hodgkin-Huxley", 100_000, 1000, False),
]


def time_evolbrian(model: str, currents: np.ndarray, duration: Any, traced: bool) -> dict[str, Any]:
    options: dict[str, Any] = {"seed": 1, "backend": "cuda"}

    def call() -> tuple[float, Any]:
        started = time.perf_counter()
        neuron = eb.Neuron(**MODELS[model], dt=0.1 * ms)
        result = eb.simulate(
            neuron, duration, sweep={"I": currents}, record=["v"] * traced, **options
        )
        return time.perf_counter() - started, result

    eb.simulate  # noqa: B018 - imports are not timed, for Brian2 either
    (first, _), (again, result) = call(), call()
    return {"first": first, "again": again, "spikes": int(result.spike_count.sum())}


def time_brian(model: str, currents: np.ndarray, duration: Any, traced: bool) -> dict[str, Any]:
    started = time.perf_counter()
    eb.set_cuda_device(directory=os.path.join(os.environ["EVOLBRIAN_CACHE"], "project"))
    arguments = dict(MODELS[model])
    constants, initial = dict(arguments.pop("parameters")), arguments.pop("initial", {})
    del constants["I"]
    equations = arguments.pop("equations") + "\nI : 1 (constant)"
    cells = brian2.NeuronGroup(len(currents), equations, namespace=constants, **arguments)
    cells.set_states({"I": currents, **initial})
    spikes = brian2.SpikeMonitor(cells)
    traces = [brian2.StateMonitor(cells, "v", record=True)] if traced else []
    brian2.Network(cells, spikes, traces).run(duration, namespace={})
    first = time.perf_counter() - started
    started = time.perf_counter()
    brian2.device.run(with_output=False)
    results = [spikes.i[:], spikes.t[:], *(monitor.v[:] for monitor in traces)]
    return {"first": first, "again": time.perf_counter() - started, "spikes": len(results[0])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        contender, model, cells, duration, traced = options.measure
        timer = time_evolbrian if contender == "evolbrian" else time_brian
        with tempfile.TemporaryDirectory() as os.environ["EVOLBRIAN_CACHE"]:
            currents = np.linspace(15, 0, cells)
            print(json.dumps(timer(model, currents, duration * ms, traced)))
        return
    rows: list[list[Any]] = [
        ["model", "cells", "ms", "trace", "", "first (s)", "again (s)", "spikes"]
    ]
    for case in (CASES[index] for index in options.cases):
        for contender in ("evolbrian", "brian2cuda"):
            result = measure(__spec__.name, [contender, *case], available_cores())
            times = [f"{result.get(key, np.nan):.2f}" for key in ("first", "again")]
            rows.append([*case, contender, *times, result.get("spikes", result.get("failure"))])
    print_table(rows)


if __name__ == "__main__":
    main()
