"""State updaters against the matrix exponential, at the values where Brian2's own divide by 0."""

import brian2
import numpy as np
import pytest
from brian2 import Equations, ms
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.special import exprel

import evolbrian as eb
from evolbrian.model.methods import state_updater

# Few values, so that equal and zero rates are common.
_ENTRIES = st.sampled_from([0.0, -1.0, -1.0 + 1e-13, 1e-18, 0.5, -0.1, 2.0])


@settings(max_examples=25, deadline=None)
@given(st.data())
def test_an_exact_step_is_the_matrix_exponential(data):
    size = data.draw(st.integers(1, 4))
    places = [(row, column) for row in range(size) for column in range(size + 1)]
    entries = data.draw(st.dictionaries(st.sampled_from(places), _ENTRIES, min_size=size))
    names = [*(f"x{k}" for k in range(size)), "1"]
    rates = (
        " + ".join(f"a{r}{c}*{names[c]}" for r, c in entries if r == row) for row in range(size)
    )
    equations = "\n".join(f"dx{k}/dt = {rate or 0} : 1" for k, rate in enumerate(rates))
    start, matrix = np.append(np.arange(1.0, size + 1), 1), np.zeros((size + 1, size + 1))
    matrix[tuple(zip(*entries, strict=True))] = list(entries.values())
    scope = {"exp": np.exp, "exprel": exprel, "dt": 0.7, **dict(zip(names, start, strict=True))}
    scope |= {f"a{r}{c}": value for (r, c), value in entries.items()}
    exec(state_updater("exact")(Equations(equations)), scope)
    expected = expm(0.7 * matrix) @ start
    np.testing.assert_allclose([scope[name] for name in names], expected, rtol=1e-10, atol=1e-12)


def by_simulate(model, duration, name, values):
    return eb.simulate(model, duration + model.dt, sweep={name: values}).v.values[:, -1]


def by_group(model, duration, name, values):
    cells = model.with_parameters(**{name: values}).group(len(values))
    brian2.Network(cells).run(duration, namespace={})
    return cells.v[:]


@pytest.mark.parametrize("run", [by_simulate, by_group])
def test_an_alpha_synapse_may_have_any_time_constant(run):
    model = eb.Neuron(
        "dv/dt = (g - v)/(10*ms) : 1\ndg/dt = (x - g)/tau : 1\ndx/dt = -x/tau : 1",
        parameters={"tau": 5 * ms, "x": 1},
        dt=0.5 * ms,
    )
    taus = np.array([0.001, 5, 10 - 1e-12, 10])
    matrices = [[[-0.1, 0.1, 0], [0, -1 / tau, 1 / tau], [0, 0, -1 / tau]] for tau in taus]
    expected = expm(20 * np.array(matrices))[:, 0, 2]
    np.testing.assert_allclose(run(model, 20 * ms, "tau", taus * ms), expected, rtol=1e-9)


@pytest.mark.parametrize("run", [by_simulate, by_group])
@pytest.mark.parametrize("method", [None, "exponential_euler"])
def test_a_leak_may_pass_through_zero(run, method):
    model = eb.Neuron("dv/dt = (0.1 - g*v)/ms : 1", parameters={"g": 1}, method=method, dt=1 * ms)
    leaks = np.array([-0.03, -3e-18, 0, 0.03])
    np.testing.assert_allclose(run(model, 10 * ms, "g", leaks), exprel(-10 * leaks), rtol=1e-12)


def test_variables_that_go_on_during_refractoriness_see_the_resting_ones():
    equations = "dv/dt = (2 - v)/(10*ms) : 1 (unless refractory)\ndw/dt = (v - w)/(10*ms) : 1"
    model = eb.Neuron(equations, "v > 1", "v = 0.5; w = 0", 10 * ms, {"v": 1.5}, dt=1 * ms)
    result = eb.simulate(model, 8 * ms)
    np.testing.assert_allclose(result.w[1:], -0.5 * np.expm1(-np.arange(7) / 10), atol=1e-15)
    np.testing.assert_array_equal(result.v[1:], 0.5)


@pytest.mark.parametrize("run", [by_simulate, by_group])
@pytest.mark.parametrize("method", [None, "rk2", "rk4", "heun", "exponential_euler", "exact"])
def test_exprel_of_a_shifted_argument_is_one_at_its_singularity(run, method):
    model = eb.Neuron(
        "dv/dt = 1/exprel(x + 2.0)/ms : 1", parameters={"x": 0}, method=method, dt=1 * ms
    )
    np.testing.assert_allclose(run(model, 2 * ms, "x", [-2, -1]), [2, 2 / np.expm1(1)])
