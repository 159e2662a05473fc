"""Phase responses against small kicks, and interactions against closed forms and coupled cells."""

import pickle

import numpy as np
import pytest
from brian2 import ms, mV, nA, pA
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import evolbrian as eb

PRECISE = {"method": "DOP853", "rtol": 1e-11, "atol": 1e-12}
SHEARED = """
dx/dt = (x - 3*y - (x - q*y)*(x**2 + y**2))/ms : 1
dy/dt = (3*x + y - (q*x + y)*(x**2 + y**2))/ms : 1
"""


def spike_time(rates, state, level, count, reset=None):
    """When the first variable crosses `level` upwards for the `count`th time."""

    def event(_, s):
        return s[0] - level

    event.direction, event.terminal, now = 1, 1 if reset else count, 0
    for _ in range(count if reset else 1):
        run = solve_ivp(rates, (now, 1e5), state, events=event, **PRECISE)
        arrival = run.t[-1]
        pause, state = reset(run.y[:, -1]) if reset else (0, None)
        now = arrival + pause
    return arrival


def assert_matches_kicks(response, units, arrival):
    scales = np.array([float(unit) for unit in units])
    states = np.transpose([np.asarray(x) for x in response.states.values()]) / scales
    advances = np.transpose([np.asarray(z) for z in response.advance.values()]) * scales * 1e3
    for at in np.searchsorted(response.phase, [0.3, 0.65, 0.9]):
        kicks = 1e-5 * np.diag(np.ptp(states, axis=0))
        measured = [arrival(states[at] - kick) - arrival(states[at] + kick) for kick in kicks]
        errors = measured / (2 * np.diag(kicks)) - advances[at]
        assert np.abs(errors / np.abs(advances).max(axis=0)).max() < 1e-4


def test_morris_lecar_answers_small_kicks_as_its_adjoint_says():
    def rates(_, s):
        v, w = s
        calcium = 2.2 * (1 + np.tanh((v + 1.2) / 18)) * (v - 120)
        gate = 0.04 * ((1 + np.tanh((v - 2) / 30)) / 2 - w) * np.cosh((v - 2) / 60)
        return [(100 - 2 * (v + 60) - 8 * w * (v + 84) - calcium) / 20, gate]

    response = eb.phase_response("morris-lecar", parameters={"I": "100*uA/cm**2"})
    assert_matches_kicks(response, [mV, 1], lambda state: spike_time(rates, state, 0, 3))
    assert response.states["v"][0] == response.states["v"].max()


def test_adex_answers_small_kicks_through_its_reset_and_refractory_period():
    neuron = eb.Neuron(
        """
        dv/dt = (30*nS*(2*mV*exp((v + 50*mV)/(2*mV)) - v - 70*mV) - w + I)/(281*pF) : volt
            (unless refractory)
        dw/dt = (4*nS*(v + 70*mV) - w)/(40*ms) : amp
        """,
        "v > -40*mV",
        "v = -60*mV; w += 80*pA",
        3 * ms,
        {"I": 0.8 * nA, "v": -70 * mV},
    )

    def rates(_, s):
        v, w = s
        return [(30 * (2 * np.exp((v + 50) / 2) - v - 70) - w + 800) / 281, (4 * (v + 70) - w) / 40]

    def reset(s):
        return 3, [-60, 40 + (s[1] + 40) * np.exp(-3 / 40)]

    response = eb.phase_response(neuron)
    assert_matches_kicks(response, [mV, pA], lambda s: spike_time(rates, s, -40, 14, reset))
    is_held = response.phase < 2.9 * ms / response.period
    assert not response.advance["v"][is_held].any() and response.advance["w"][is_held].all()


@settings(max_examples=4)
@given(st.floats(-1.5, 1.5), st.floats(0, 2))
def test_a_sheared_circle_has_its_closed_forms(q, delay):
    cycle = eb.limit_cycle(SHEARED, parameters={"q": q, "x": 1})
    response, omega = eb.phase_response(cycle), 3 - q
    angle = 2 * np.pi * response.phase
    exact = (-np.sin(angle) - q * np.cos(angle)) / omega
    assert response.advance["x"] / ms == pytest.approx(exact, abs=1e-4)

    pair = eb.interaction(cycle, {"x": "0.01*(x_pre - x_post)/ms"}, delay=delay * ms)
    lead = 2 * np.pi * pair.lag - omega * delay
    exact = 0.005 * (np.sin(lead) - q * (np.cos(lead) - 1)) / omega
    assert pair.speedup == pytest.approx(exact, abs=1e-6)
    attracts = np.cos(omega * delay) - q * np.sin(omega * delay) > 0
    assert [(s.lag, s.stable) for s in pair.locked] == [(0, attracts), (0.5, not attracts)]


def test_two_leaky_neurons_lock_where_their_interaction_says():
    neuron = eb.Neuron(
        "dv/dt = (1.2 - v + s)/ms : 1\nds/dt = 6*(z - s)/ms : 1\ndz/dt = -6*z/ms : 1",
        "v > 1",
        "v = 0",
    )
    pair = eb.interaction(neuron, on_pre="z += 0.006")
    leading, _ = [state for state in pair.locked if state.stable]

    def rates(_, y):
        v, s, z = y.reshape(3, 2)
        return np.concatenate([1.2 - v + s, 6 * (z - s), -6 * z])

    def event(_, y):
        return y[:2].max() - 1

    def drift(lag):  # of the lag in one period, once the synapses have settled
        event.terminal, times = True, [0.0]
        y = np.array([0, 1.2 * (1 - 6.0**-lag), 0, 0, 0, 0])
        for _ in range(7):
            run = solve_ivp(rates, (times[-1], 99), y, events=event, **PRECISE)
            y, fired = run.y[:, -1], run.y[:2, -1].argmax()
            y[fired], y[5 - fired] = 0, y[5 - fired] + 0.006
            times.append(run.t[-1])
        lags = np.diff(times)[[3, 5]] / (np.array(times)[[5, 7]] - np.array(times)[[3, 5]])
        return lags[1] - lags[0]

    assert drift(leading.lag - 0.01) > 0 > drift(leading.lag + 0.01)
    assert drift(0.25) == pytest.approx(float(pair.drift[100] * pair.period), rel=0.02)


def test_a_burst_runs_between_the_fold_and_the_homoclinic_orbit_of_its_fast_variables():
    burst = eb.fast_slow("hindmarsh-rose", "z", parameters={"I": 2, "r": 0.002})
    # The reference for the fast pair has its points at I - z.
    (fold,), (homoclinic,) = burst.diagram.points, burst.diagram.cycle_points
    assert [float(fold.value), float(homoclinic.value)] == pytest.approx([2 - 5 / 27, 2.0856009])

    def rates(_, s):
        x, y, z = s
        return [y - x**3 + 3 * x**2 - z + 2, 1 - 5 * x**2 - y, 0.002 * (4 * (x + 1.6) - z)]

    states = np.array([np.asarray(x) for x in burst.states.values()])
    run = solve_ivp(rates, (0, burst.time[-1] / ms), states[:, 0], dense_output=True, **PRECISE)
    assert run.sol(burst.time / ms) == pytest.approx(states, abs=1e-3)


def test_an_irregular_burster_and_one_with_a_reset_have_their_pictures():
    chaotic = eb.fast_slow("hindmarsh-rose", "z", parameters={"I": 3.25})
    assert 2.9 < chaotic.states["z"].min() < 3.1 < 3.3 < chaotic.states["z"].max() < 3.5
    chattering = eb.fast_slow("izhikevich", "u", (-10, 5), parameters={"I": 10, "c": -50, "d": 2})
    # dv/dt vanishes at the reset value for u = 0, and has a double root for u = -6.25.
    assert [
        (p.type, float(p.value))
        for p in (*chattering.diagram.points, *chattering.diagram.cycle_points)
    ] == [
        ("fold", pytest.approx(-6.25)),
        ("homoclinic", pytest.approx(0, abs=1e-5)),
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: eb.limit_cycle("izhikevich"), "comes to rest"),
        (lambda c: eb.phase_response(c, parameters={"q": 1}), "has its parameters"),
        (lambda c: eb.phase_response(pickle.loads(pickle.dumps(c))), "lost its equations"),
        (lambda c: eb.interaction(c), "Give a coupling"),
        (lambda c: eb.interaction(c, {"z": "x_pre/ms"}), "Unknown variable or parameter"),
        (lambda c: eb.interaction(c, {"x": "x_pre"}), "In the coupling"),
        (lambda c: eb.interaction(c, {"x": "g*x_pre/ms"}), "In the coupling.*'g'"),
        (lambda c: eb.interaction(c, on_pre="x += 1"), "meets no threshold"),
        (lambda c: eb.interaction(c, {"x": "x_pre/ms"}, delay=-1 * ms), "0 or more"),
        (lambda c: eb.fast_slow("hindmarsh-rose", "Z"), "Did you mean 'z'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        call(eb.limit_cycle(SHEARED, parameters={"q": 0, "x": 1}))
