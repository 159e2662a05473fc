"""The readers of one step: plain Python and NumPy, against Brian2's own run of the same model."""

import brian2
import numpy as np
import pytest
from brian2 import ms

import evolbrian as eb
from evolbrian.errors import SimulationError
from evolbrian.neurons import find_neuron

CLAMPED = """
dv/dt = (drive - v)/tau : 1 (unless refractory)
dcount/dt = (v - count)/tau : 1
drive = 2 + sin(t/ms) - count/2 : 1
"""
FUNCTIONS = """
dv/dt = (1 + abs(sin(v))**1.5 + sign(v - 0.3)*arctan(v)/9 + exprel(-v) + log1p(v*v))/(9*ms) : 1
dw/dt = (floor(3*v) + ceil(v) + int(-3*v) + v % 0.3 + v//0.4 + 2**v + clip(v, 0.2, 0.6))/ms : 1
"""
MODELS = {
    **{name: find_neuron(name).for_groups() for name in ("hodgkin-huxley", "izhikevich")},
    "exact": eb.Neuron("dv/dt = (2 - v)/tau : 1", "v > 1", "v = 0", parameters={"tau": 5 * ms}),
    **{
        f"refractory {method}": eb.Neuron(
            CLAMPED, "v > 1", "v = drive/9; count += 0.1", 2 * ms, {"tau": 3 * ms}, method=method
        )
        for method in ("rk4", "exponential_euler")
    },
    "functions": eb.Neuron(FUNCTIONS, "v > 1 and not w < 0", "v = 0.01", method="euler"),
    "released": eb.AdapEvol(rule="released", reset="subtract", I=0.3, t_ref=2 * ms),
    "spiking cluster": eb.BifurcationCluster([0.9, "t/second"], spiking=True, I=0.8, u_2=0.5),
    "overflow": eb.Neuron("dv/dt = 1/(1 + exp(a - v))/ms + 1/ms : 1", parameters={"a": 720}),
}
MODELS["izhikevich"] = MODELS["izhikevich"].with_parameters(I=10)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", MODELS)
def test_one_neuron_and_many_take_brians_steps(name):
    neuron = MODELS[name]
    dt = neuron.dt or 0.1 * ms
    group = neuron.group(1, dt=dt)
    traces = brian2.StateMonitor(group, neuron.states, True)
    spikes = [brian2.SpikeMonitor(group)] if neuron.threshold else []
    brian2.Network(group, traces, spikes).run(600 * dt, namespace={})
    for repeats in (1, 20):
        run = eb.simulate(neuron, 600 * dt, dt=dt, repeats=repeats, backend="numpy").isel(repeat=-1)
        for state in neuron.states:
            expected = np.asarray(getattr(traces, state))[0]
            assert run[state].values == pytest.approx(expected, rel=1e-7, abs=1e-20)
        for monitor in spikes:
            assert run.spike_times.values == pytest.approx(monitor.t_[:])
            counted = eb.simulate(neuron, 600 * dt, dt=dt, spike_times=False, backend="numpy")
            assert counted.spike_count == monitor.num_spikes


@pytest.mark.parametrize(
    "rate", ["v**2 + 1", "-1 + 0.1*sqrt(v + 1)", "-1 + 0.1*(v + 1)**(1.3 + v/9)"]
)
def test_what_would_raise_in_python_stops_being_finite(rate):
    neuron = eb.Neuron(f"dv/dt = ({rate})/ms : 1", method="euler", dt=0.1 * ms)
    with pytest.raises(SimulationError, match="v stopped being finite") as caught:
        eb.simulate(neuron, 1000 * ms, backend="numpy")
    assert caught.value.time < 0.06
