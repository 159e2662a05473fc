"""Models that state no time step. Euler at 0.1 ms fires a quarter too slowly on the one here."""

import json

import numpy as np
import pytest
from brian2 import Hz, ms
from scipy.integrate import solve_ivp
from scipy.special import exprel

import evolbrian as eb

#: Wang and Buzsaki (1996), in mV and ms.
EQUATIONS = """
dv/dt = (I + kick - 35*m**3*h*(v - 55) - 9*n**4*(v + 90) - 0.1*(v + 65))/ms : 1
m = 1/(1 + 4*exp(-(v + 60)/18)*exprel(-(v + 35)/10)) : 1
dh/dt = 5*(0.07*exp(-(v + 58)/20)*(1 - h) - h/(1 + exp(-(v + 28)/10)))/ms : 1
dn/dt = 5*(0.1/exprel(-(v + 34)/10)*(1 - n) - 0.125*exp(-(v + 44)/80)*n)/ms : 1
dkick/dt = -kick/(5*ms) : 1
"""
START = {"v": -64, "h": 0.78, "n": 0.09}


def interneuron(equations=EQUATIONS, **options):
    return eb.Neuron(equations, "v > 0", parameters={"I": 0}, initial=START, **options)


def exact_spikes(current, duration):
    def rates(t, state):
        v, h, n = state
        m = 1 / (1 + 4 * np.exp(-(v + 60) / 18) * exprel(-(v + 35) / 10))
        return [
            current(t) - 35 * m**3 * h * (v - 55) - 9 * n**4 * (v + 90) - 0.1 * (v + 65),
            5 * (0.07 * np.exp(-(v + 58) / 20) * (1 - h) - h / (1 + np.exp(-(v + 28) / 10))),
            5 * (0.1 / exprel(-(v + 34) / 10) * (1 - n) - 0.125 * np.exp(-(v + 44) / 80) * n),
        ]

    def crossing(t, state):
        return state[0]

    crossing.direction = 1
    start = list(START.values())
    course = solve_ivp(rates, (0, duration), start, events=crossing, rtol=1e-8, max_step=0.5)
    return course.t_events[0]


def step_of(result):
    return json.loads(result.attrs["settings"])["dt_ms"]


@pytest.mark.parametrize(
    ("stimulus", "sweep", "current"),
    [
        (None, {"I": [0, 2]}, lambda t: 2),
        (eb.Step(2, 150 * ms), {}, lambda t: 2 * (t >= 150)),
        (eb.Step(0, 150 * ms), {"amplitude": [-1, 2]}, lambda t: 2 * (t >= 150)),
        (eb.Ramp(0, 4, 120 * ms), {}, lambda t: max(t - 120, 0) / 20),
        (eb.Sine(2, 2 * Hz), {}, lambda t: 2 * np.sin(np.pi * t / 250)),
        (np.repeat([0, 2], [1500, 500]), {}, lambda t: 2 * (t >= 150)),
    ],
)
def test_spikes_come_on_time_under_any_stimulus(stimulus, sweep, current):
    result = eb.simulate(interneuron(), 200 * ms, stimulus, sweep=sweep, record="v", backend="cpp")
    times = np.atleast_2d(result.spike_times)[-1] * 1e3
    expected = exact_spikes(current, 200)
    assert len(expected) > 3
    np.testing.assert_allclose(times, expected, atol=0.01 * np.ptp(expected))
    np.testing.assert_allclose(result.time, np.arange(2000) * 1e-4)


def test_poisson_input_to_a_state_variable_is_tried_too():
    drive = eb.Poisson(20 * Hz, 0.2, 100, target="kick")
    driven, resting = (eb.simulate(interneuron(), 1 * ms, item, seed=1) for item in (drive, None))
    assert step_of(driven) < step_of(resting) == 0.1


def test_a_noisy_model_keeps_its_rate():
    noisy = interneuron(EQUATIONS.replace(")/ms : 1", ")/ms + 0.01*xi/sqrt(ms) : 1", 1))
    result = eb.simulate(noisy.with_parameters(I=2), 200 * ms, record=(), seed=1, backend="cpp")
    expected = np.diff(exact_spikes(lambda t: 2, 200))[-1]
    assert np.diff(result.spike_times).mean() * 1e3 == pytest.approx(expected, rel=0.03)


def test_a_stated_step_and_method_are_kept():
    model = interneuron(method="euler").with_parameters(I=2)
    settings = json.loads(eb.simulate(model, 1 * ms, dt=0.1 * ms).attrs["settings"])
    assert (settings["dt_ms"], settings["method"]) == (0.1, "euler")


def test_each_call_is_judged_by_its_own_values():
    model = eb.Neuron("dx/dt = (1 - x**3)/tau : 1", parameters={"tau": 10 * ms})
    results = [
        eb.simulate(model.with_parameters(tau=tau), 1 * ms) for tau in [10, 0.1, 10] * ms
    ]  # the fastest rate is 3/tau
    assert list(map(step_of, results)) == pytest.approx([0.1, 0.025, 0.1])
