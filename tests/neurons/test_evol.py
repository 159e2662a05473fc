import brian2
import numpy as np
import pytest
from brian2 import Hz, ms, second
from hypothesis import given, settings
from hypothesis import strategies as st
from support import run_script

import evolbrian as eb
from evolbrian.errors import SettingError


def by_the_table(currents, adaptive, rule, gamma):
    """The update rules, one 1 ms step at a time, written without Brian2."""
    v, E, states = 0.0, 1.0, []
    for step, I in enumerate(currents, start=1):
        states.append((v, E))
        eps = 1 / (1 + np.exp(2 * step / 100 - 1)) if adaptive else 1
        v += E * I / (eps if rule == "released" else 1)
        fired = v >= 1
        if rule == "paper":
            E += 0.01 * (eps / E + I * (gamma - (1 + gamma) * fired))
        else:
            E += 0.01 * (1 / E + I * (gamma + (1 - gamma) * fired))
        v, E = 0.0 if fired else v, max(E, 0.01)
    return np.transpose(states)


@settings(max_examples=12)
@given(
    st.booleans(),
    st.sampled_from(["paper", "released"]),
    st.floats(0, 1),
    st.sampled_from([0.5, 100]),
    st.integers(0, 99),
)
def test_one_millisecond_steps_follow_the_table(adaptive, rule, gamma, spread, seed):
    currents = np.random.default_rng(seed).normal(0.3, spread, 120)
    model = (eb.AdapEvol if adaptive else eb.Evol)(rule=rule, gamma=gamma)
    result = eb.simulate(model, 120 * ms, currents, backend="numpy")
    np.testing.assert_allclose(
        [result.v, result.E], by_the_table(currents, adaptive, rule, gamma), rtol=1e-8, atol=1e-9
    )


CURRENTS = [0.1, 0.3, 1.0, 2.0]


def test_evol_settles_at_the_inverse_of_its_input():
    result = eb.simulate(eb.Evol(), 40 * second, sweep={"I": CURRENTS}, record="E", backend="cpp")
    settled = result.E.sel(time=slice(38, None)).mean("time")
    np.testing.assert_allclose(settled, 1 / np.array(CURRENTS), rtol=0.02)


def test_adap_evol_settles_at_a_rate_set_by_gamma():
    sweep = {"I": CURRENTS, "gamma": [0.6, 0.25]}
    result = eb.simulate(eb.AdapEvol(), 60 * second, sweep=sweep, record=[], backend="cpp")
    late = (result.spike_times >= 50).sum("spike") / 10_000
    np.testing.assert_allclose(late, [[0.375, 0.2]] * 4, atol=0.003)


def test_the_released_rule_has_no_set_point():
    result = eb.simulate(eb.Evol(rule="released", I=1), 2 * second, record="E", backend="numpy")
    assert (np.diff(result.E) > 0.01).all()  # firing at every step adds eta * (1/E + I)


def test_gain_is_floored_and_the_released_gain_is_capped():
    assert eb.simulate(eb.Evol(I=-500), 20 * ms, backend="numpy").E.min() == 0.01
    model = eb.AdapEvol(rule="released", I=-1e-9, eta=0 * Hz)
    v = eb.simulate(model, 6 * second, record="v", dtype="float32", backend="numpy").v.values
    assert np.diff(v)[-1] == pytest.approx(-1e-9 * 1e6, rel=1e-2)


@pytest.mark.parametrize("dt", [1 * ms, 0.1 * ms])
def test_a_weight_delivers_the_same_charge_through_default_synapses(dt):
    source = brian2.SpikeGeneratorGroup(1, [0, 0], [2, 5] * ms, dt=dt)
    cells = eb.IF().group(1, dt=dt)
    synapses = brian2.Synapses(source, cells, on_pre="I_syn += 0.3", dt=dt)
    synapses.connect()
    brian2.Network(source, cells, synapses).run(40 * ms)
    assert cells.v[0] == pytest.approx(0.6)


def test_homeostasis_holds_in_a_users_network_at_a_finer_step():
    """E is stationary only if the input at spikes is gamma / (1 + gamma) of all the input."""
    cells = eb.AdapEvol(tau=10 * ms, eta=0.1 / ms).group(20, dt=0.1 * ms)
    source = brian2.PoissonGroup(200, 500 * Hz)
    synapses = brian2.Synapses(source, cells, on_pre="I_syn += 0.01")
    synapses.connect()
    spikes = brian2.SpikeMonitor(cells)
    brian2.seed(1)
    brian2.Network(source, cells, synapses, spikes).run(600 * ms)
    assert np.sum(spikes.t > 300 * ms) / (20 * 0.3) == pytest.approx(375, rel=0.03)


@pytest.mark.parametrize("hertz", [2, 5, 40])
def test_the_default_floor_does_not_bind_at_a_cortical_set_point(hertz):
    sweep = {"I": [0.1, 0.5, 2, 10], "gamma": [hertz / (1000 - hertz)]}
    spikes = eb.simulate(eb.AdapEvol(), 300 * second, sweep=sweep, record=[]).spike_times
    np.testing.assert_allclose((spikes > 250).sum("spike") / 50, hertz, rtol=0.02)


def test_a_stated_floor_is_firm():
    result = eb.simulate(eb.AdapEvol(I=2, gamma=0.005, E_min=0.02), 2 * second, backend="numpy")
    assert result.E.min() == 0.02


def test_leak_and_subtraction():
    assert eb.simulate(eb.IF(I=0.375, reset="subtract"), 80 * ms, backend="numpy").spike_count == 30
    for model in (eb.LIF(I=0.04), eb.IF(I=0.04, leak=50 * Hz)):
        v = eb.simulate(model, 100 * ms, backend="numpy").v
        np.testing.assert_allclose(v, 0.8 * (1 - 0.95 ** np.arange(100)), atol=1e-12)


def test_refractory_neurons_neither_charge_nor_adapt_to_input():
    result = eb.simulate(eb.Evol(I=1.5, t_ref=4 * ms), 12 * ms, backend="numpy")
    np.testing.assert_allclose(result.spike_times, [0, 0.004, 0.008])
    E = result.E.values
    assert E[2] == pytest.approx(E[1] + 0.01 / E[1])


def test_steps_above_one_millisecond_are_refused():
    with pytest.raises(SettingError, match=r"at most 1\. ms"):
        eb.simulate(eb.Evol(), 10 * ms, dt=2 * ms)
    clock = brian2.Clock(1 * ms)
    cells = eb.Evol().group(1, clock=clock)
    clock.dt = 2 * ms
    with pytest.raises(brian2.BrianObjectException) as raised:
        brian2.Network(cells).run(4 * ms)
    assert "at most 1. ms" in str(raised.value.__cause__)


@pytest.mark.parametrize(
    "target", ["cpp_standalone", pytest.param("cython", marks=pytest.mark.slow)]
)
def test_groups_agree_across_brian_targets(target, tmp_path):
    script = """
        from brian2 import *
        import evolbrian as eb
        if sys.argv[1] == "cpp_standalone":
            set_device("cpp_standalone")
        prefs.codegen.target = "cython" if sys.argv[1] == "cython" else "numpy"
        prefs.codegen.runtime.cython.cache_dir = "cython"
        cells = eb.AdapEvol(rule="released", t_ref=1*ms).group(3)
        cells.I = [-40, 0.1, 0.7]
        run(80*ms)
        print(*cells.v[:], *cells.E[:])
    """
    ours, numpy = (
        np.array(run_script(script, tmp_path, name).split(), float) for name in (target, "numpy")
    )
    np.testing.assert_allclose(ours, numpy, rtol=1e-6)
