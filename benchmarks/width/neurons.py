"""Single neurons and sweeps in float64: at 0.1 ms, and with no step stated."""

from functools import partial
from typing import Any

import brian2
import numpy as np
from brian2 import ms, second

import evolbrian as eb
from benchmarks.sweeps import MODELS
from benchmarks.width.case import Call, Case


def _currents(cells: int) -> np.ndarray:
    return np.linspace(15, 0, cells)


def simulated(model: str, cells: int, duration: Any = second, record: Any = ()) -> Call:
    sweep = {"I": _currents(cells)}
    return lambda: eb.simulate(
        eb.Neuron(**MODELS[model], dt=0.1 * ms), duration, sweep=sweep, record=record, seed=1
    ).spike_count.sum()


def converged(model: str, cells: int) -> Call:
    arguments, sweep = MODELS[model] | {"method": None}, {"I": _currents(cells)}
    return lambda: eb.simulate(
        eb.Neuron(**arguments), second, sweep=sweep, record=[], seed=1
    ).spike_count.sum()


def _plain_network(model: str, cells: int, record: Any = (), **stepping: Any) -> tuple[Any, ...]:
    """Constants are in the namespace, where Brian2 compiles them in."""
    arguments = MODELS[model] | stepping
    constants, initial = dict(arguments.pop("parameters")), arguments.pop("initial", {})
    del constants["I"]
    equations = arguments.pop("equations") + "\nI : 1 (constant)"
    group = brian2.NeuronGroup(cells, equations, namespace=constants, **arguments)
    group.set_states({"I": _currents(cells), **initial})
    spikes = brian2.SpikeMonitor(group)
    traces = [brian2.StateMonitor(group, name, record=True) for name in record]
    return brian2.Network(group, spikes, traces), group, spikes, traces


def plain(
    model: str, cells: int, duration: Any = second, record: Any = (), **stepping: Any
) -> Call:
    def script() -> int:
        network, _, spikes, traces = _plain_network(model, cells, record, **stepping)
        network.run(duration, namespace={})
        for monitor in (spikes, *traces):
            monitor.get_states(units=False)
        return int(spikes.num_spikes)

    return script


def rates(cells: int) -> Call:
    return lambda: eb.fi_curve(
        eb.Neuron(**MODELS["Hodgkin-Huxley"], dt=0.1 * ms), "I", _currents(cells), hysteresis=False
    ).data.rate.sum()


def loop(calls: int) -> Call:
    """As in an optimiser, which needs each result before it makes the next call."""

    def script() -> Any:
        neuron = eb.Neuron(**MODELS["Izhikevich"], dt=0.1 * ms)
        results = (
            eb.simulate(neuron.with_parameters(I=current), 500 * ms, record="v")
            for current in _currents(calls)
        )
        return sum(int(result.spike_count) for result in results)

    return script


def plain_loop(calls: int) -> Call:
    def script() -> int:
        network, group, spikes, (trace,) = _plain_network("Izhikevich", 1, ["v"])
        if is_standalone := hasattr(device := brian2.get_device(), "project_dir"):
            device.build_on_run = False
            network.run(500 * ms, namespace={})
            device.build("project", run=False, with_output=False)
        else:
            network.store()
        total = 0
        for current in _currents(calls):
            if is_standalone:
                device.run(run_args={group.I: current}, with_output=False)
            else:
                network.restore()
                group.I = current
                network.run(500 * ms, namespace={})
            total += len(spikes.t[:]) * len(trace.v[:])
        return total

    return script


def _sweep(model: str, usual: int, record: Any = ()) -> Case:
    ours, peer = (partial(way, model, record=record) for way in (simulated, plain))
    return Case("cells", 10, usual, ours, peer)


def _converged(model: str, usual: int, method: str, dt: Any) -> Case:
    """At this step, Brian2 comes about as near to the exact rates as we do, or not yet."""
    return Case(
        "cells", 10, usual, partial(converged, model), partial(plain, model, method=method, dt=dt)
    )


CASES = {
    "neuron": Case(
        "ms",
        500,
        10_000,
        lambda length: simulated("Izhikevich", 1, length * ms, ["v"]),
        lambda length: plain("Izhikevich", 1, length * ms, ["v"]),
    ),
    "loop": Case("calls", 3, 50, loop, plain_loop),
    "sweep": _sweep("Izhikevich", 10_000),
    "traces": _sweep("Izhikevich", 300, ["v"]),
    "noise": _sweep("noisy LIF", 2000),
    "converged": _converged("Izhikevich", 10_000, "rk2", 0.005 * ms),
    "converged-HH": _converged("Hodgkin-Huxley", 300, "rk4", 0.025 * ms),
    "converged-noise": _converged("noisy LIF", 2000, "euler", 0.01 * ms),
    "f-I": Case("cells", 10, 300, rates, partial(plain, "Hodgkin-Huxley")),
}
