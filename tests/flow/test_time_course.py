import numpy as np
import pytest
from brian2 import ms, second
from evolbrian.analysis.explorer.presets import PRESETS, model_of

import evolbrian as eb
from evolbrian.flow.time_course import Stepper

CLAMPED = """
dv/dt = (drive - v)/tau : 1 (unless refractory)
dw/dt = (v - w)/tau : 1
drive = 2 + sin(t/ms) - w/2 : 1
"""
OTHERS = {
    "exact": eb.Neuron("dv/dt = (2 - v)/tau : 1", "v > 1", "v = 0", parameters={"tau": 5 * ms}),
    **{
        f"refractory {method}": eb.Neuron(
            CLAMPED, "v > 1", "v = drive/9; w += 0.1", 2 * ms, {"tau": 3 * ms}, method=method
        )
        for method in ("rk4", "exponential_euler")
    },
    "released": eb.AdapEvol(rule="released", reset="subtract", I=0.3, t_ref=2 * ms),
    "latched": eb.BifurcationNeuron(latched=True, I=1, u_others=0.3),
    "spiking cluster": eb.BifurcationCluster([0.9, "t/second"], spiking=True, I=0.8, u_2=0.5),
    "overflow": eb.Neuron("dv/dt = 1/(1 + exp(a - v))/ms + 1/ms : 1", parameters={"a": 760}),
}


@pytest.mark.parametrize("name", [*PRESETS, *OTHERS])
def test_the_time_course_takes_the_same_steps_as_simulate(name):
    neuron = OTHERS[name] if name in OTHERS else model_of(name)
    dt = float(neuron.dt or 0.1 * ms)
    course = Stepper(neuron).run(neuron, 600, dt)
    expected = eb.simulate(neuron, 600 * dt * second, backend="numpy")
    assert not course.diverged
    for state in neuron.states:
        assert course.traces[state] == pytest.approx(expected[state].values, rel=1e-7, abs=1e-20)
    if neuron.threshold:
        assert len(course.spike_times)
        assert course.spike_times == pytest.approx(expected.spike_times.values)


def test_noise_has_the_variance_of_the_process():
    equation = "dv/dt = -v/tau + sqrt(2/tau)*xi : 1"
    neuron = eb.Neuron(equation, parameters={"tau": 2 * ms})
    assert np.var(Stepper(neuron).run(neuron, 100_000, 1e-4).traces["v"]) == pytest.approx(1, 0.08)


@pytest.mark.parametrize("rate", ["v**2 + 1", "-1 + 0.1*sqrt(v + 1)", "-1 + 0.1*(v + 1)**0.3"])
def test_a_run_ends_where_it_stops_being_finite(rate):
    neuron = eb.Neuron(f"dv/dt = ({rate})/ms : 1", method="euler")
    course = Stepper(neuron).run(neuron, 1000, 1e-4)
    assert course.diverged and 0.9e-3 < course.time[-1] < 3e-3
