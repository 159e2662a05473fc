"""Orbits through resets, against closed forms and a solver that locates events."""

import numpy as np
import pytest
from brian2 import Hz, ms, mV, nA, pA
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, newton

import evolbrian as eb


def points(diagram):
    assert diagram.cycles_converged
    return [
        (point.type, pytest.approx(float(point.value), abs=1e-6)) for point in diagram.cycle_points
    ]


def until_spike(rates, start, level):
    def event(_, state):
        return state[0] - level

    event.terminal = True
    run = solve_ivp(rates, (0, 1e4), start, "DOP853", events=event, rtol=1e-12, atol=1e-12)
    return run.t[-1], run.y[:, -1]


@settings(max_examples=6)
@given(st.integers(1, 40), st.sampled_from([0, 0.5, 4]), st.sampled_from([-2, 0, 0.9]))
def test_the_f_i_curve_of_a_leaky_neuron(tau, pause, reset):
    equations = f"dv/dt = (I - v)/({tau}*ms) : 1 (unless refractory)"
    neuron = eb.Neuron(equations, "v > 1", f"v = {reset}", pause * ms, {"I": 0})
    diagram = eb.continuation(neuron, "I", 0, 4)
    assert points(diagram) == [("grazing", 1)] and diagram.excitability == 1
    assert not diagram.bistable
    (family,) = diagram.families
    drive = np.asarray(family.values)
    clear = drive > 1.001
    periods = pause + tau * np.log((drive[clear] - reset) / (drive[clear] - 1))
    assert (family.periods / ms)[clear] == pytest.approx(periods, rel=1e-6)
    assert family.stable.all() and family.rates.min() == 0 * Hz


def test_the_refractory_period_can_be_the_parameter():
    diagram = eb.continuation(eb.LIF(I=0.1, t_ref=1 * ms), "t_ref", 0, 5 * ms)
    (family,) = diagram.families
    assert (family.periods - family.values) / ms == pytest.approx(20 * np.log(2))
    assert sorted(family.values[[0, -1]] / ms) == pytest.approx([0, 5])


@pytest.mark.parametrize(("reset", "end"), [(-50, ("SNIC", 0)), (0.5, ("homoclinic", -0.25))])
def test_a_quadratic_neuron(reset, end):
    neuron = eb.Neuron("dv/dt = (I + v**2)/ms : 1", "v > 50", f"v = {reset}", parameters={"I": 0})
    diagram = eb.continuation(neuron, "I", -1, 1)
    assert points(diagram) == [end] and diagram.excitability == 1 + (reset > 0)
    (cycle,) = diagram.cycles_at(0.25)
    assert cycle.period / ms == pytest.approx(2 * (np.arctan(100) - np.arctan(2 * reset)), 1e-9)
    assert [float(r.low) for r in diagram.bistable] == pytest.approx([-0.25] * (reset > 0))


def test_eigen_lif_matches_its_closed_form_through_a_zero_eigenvalue():
    diagram = eb.continuation(eb.EigenLIF(I=1.5), "gamma", -2, 2)
    assert points(diagram) == [("grazing", -1.5)]
    (family,) = diagram.families
    clear = family.values > -1.499
    exact = eb.EigenLIF(I=1.5, gamma=family.values[clear]).frequency()
    assert family.rates[clear] / exact == pytest.approx(1, rel=1e-6)


def test_izhikevich_doubles_where_its_reset_map_has_a_slope_of_minus_one():
    diagram = eb.continuation("izhikevich", "d", 0.8, 0.89, parameters={"I": 10, "c": -55})

    def rates(_, s):
        return [0.04 * s[0] ** 2 + 5 * s[0] + 150 - s[1], 0.02 * (0.2 * s[0] - s[1])]

    assert [point.type for point in diagram.cycle_points] == ["period doubling"] * 2
    for spikes, point in enumerate(diagram.cycle_points, 1):

        def lap(u, d=float(point.value), spikes=spikes):
            total = 0
            for _ in range(spikes):
                time, state = until_spike(rates, [-55, u], 30)
                total, u = total + time, state[1] + d
            return u, total

        u = newton(lambda u: lap(u)[0] - u, float(point.state["u"]), tol=1e-10)
        assert (lap(u + 1e-4)[0] - lap(u - 1e-4)[0]) / 2e-4 == pytest.approx(-1, abs=1e-5)
        assert point.period / ms == pytest.approx(lap(u)[1], rel=1e-7)
    assert [len(c.spike_times) for c in diagram.cycles_at(0.888) if c.stable] == [4]


@pytest.mark.parametrize("cutoff", ["V_T + 5*Delta_T", "20*mV"])
def test_adex_at_any_cutoff(cutoff):
    neuron = eb.Neuron.from_file(eb.neurons.catalogue.MODEL_FOLDER / "adex.toml")
    diagram = eb.continuation(neuron.derive(threshold=f"v > {cutoff}"), "I", 0.7 * nA, 1 * nA)
    (cycle,) = diagram.cycles_at(800 * pA)

    def by_voltage(v, s):  # from -45 mV on, where time is a poor coordinate
        dv, dw = rates(0, [v, s[1]])
        return [1 / dv, dw / dv]

    def rates(_, s):
        v, w = s
        spike = 60 * np.exp((v + 50.4) / 2)
        return [(30 * (-70.6 - v) + spike - w + 800) / 281, (4 * (v + 70.6) - w) / 144]

    start = float(cycle.states["w"][0] / pA)
    time, (v, w) = until_spike(rates, [-70.6, start], -45)
    top = 20 if "mV" in cutoff else -40.4
    time, w = solve_ivp(by_voltage, (v, top), [time, w], "DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
    assert (time, w + 80.5) == pytest.approx((cycle.period / ms, start), rel=1e-7)
    assert cycle.high["v"] / mV == pytest.approx(top)


def test_a_variable_that_decays_through_the_refractory_period_has_its_multiplier():
    equations = """
    dv/dt = (I - v - w)/(10*ms) : 1 (unless refractory)
    dw/dt = -w/(30*ms) : 1
    count : 1
    """
    neuron = eb.Neuron(equations, "v > 1", "v = 0; w += 0.4; count += 1", 3 * ms, {"I": 0})
    (cycle,) = eb.continuation(neuron, "I", 1.5, 3).cycles_at(2)

    def lap(w):
        time, state = until_spike(
            lambda _, s: [(2 - s[0] - s[1]) / 10, -s[1] / 30], [0, w * np.exp(-0.1)], 1
        )
        return state[1] + 0.4, time + 3

    w = brentq(lambda w: lap(w)[0] - w, 0.4, 2, xtol=1e-13)
    assert (cycle.period / ms, float(cycle.high["w"])) == pytest.approx((lap(w)[1], w), rel=1e-8)
    slope = (lap(w + 1e-4)[0] - lap(w - 1e-4)[0]) / 2e-4
    assert cycle.multipliers == pytest.approx([slope], rel=1e-5)


def test_a_resonator_stops_firing_where_its_orbit_grazes_the_threshold():
    equations = "dv/dt = (I - 0.1*v - w)/ms : 1\ndw/dt = (v - 0.1*w)/ms : 1"
    neuron = eb.Neuron(equations, "v > 1", "v = 0; w = 0", parameters={"I": 0})
    # v = I (0.1 + exp(-t/10) (sin t - 0.1 cos t))/1.01 has its first peak at t = pi/2.
    peak = (0.1 + np.exp(-np.pi / 20)) / 1.01
    assert points(eb.continuation(neuron, "I", 0, 3)) == [("grazing", 1 / peak)]


def test_a_subthreshold_oscillation_ends_where_it_touches_the_threshold():
    equations = "dx/dt = (x*g - y)/ms : 1\ndy/dt = (y*g + x)/ms : 1\ng = p - x**2 - y**2 : 1"
    neuron = eb.Neuron(equations, "x > 0.5", "x = 0; y = 0", parameters={"p": 0})
    assert points(eb.continuation(neuron, "p", -1, 1)) == [("grazing", 0.25)]


def test_a_pair_of_bifurcation_neurons_fires_in_turn_and_together():
    pair = eb.BifurcationCluster([0.4, 0.4], spiking=True)
    tau = float(pair.parameters["tau"] / ms)
    diagram = eb.continuation(pair, "I", 0.5, 2)
    together, alternating = sorted(diagram.cycles_at(1), key=lambda c: len(c.spike_times))
    assert together.period / ms == pytest.approx(10 * tau * np.log(1 / 0.9), rel=1e-8)

    def missing(time):  # the sum and the difference decay by themselves, from u = (x, 0) to (1, x)
        slow, fast = np.exp(-0.1 * time), np.exp(-0.9 * time)
        x = 1 / (1 + fast)
        return 20 + (x - 20) * slow - (1 + x)

    assert alternating.period / ms == pytest.approx(2 * tau * brentq(missing, 0.01, 9), rel=1e-8)
