"""Each protocol runs as it is, draws, and gives what theory or a plain calculation predicts."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from brian2 import Hz, Mohm, cm, ms, mV, pA, set_device, uA
from nbclient import NotebookClient
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq
from scipy.special import erfcx

import evolbrian as eb

PROTOCOLS = Path(__file__).parents[1] / "protocols"
ETA, GAMMA = 0.01, 0.6

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


@pytest.fixture
def ran(request, tmp_path, monkeypatch):
    """The variables of the protocol that the test is named after."""
    name = request.node.name.removeprefix("test_")
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: set_device("runtime"))
    variables = runpy.run_path(str(PROTOCOLS / f"{name}.py"), run_name="__main__")
    assert plt.imread(f"{name}.png").std() > 0.05
    plt.close("all")
    return SimpleNamespace(**variables)


def test_every_protocol_is_tested_and_listed():
    page = (PROTOCOLS.parent / "docs" / "protocols.md").read_text()
    for path in PROTOCOLS.glob("*.*"):
        assert f"test_{path.stem}" in globals()
        assert f"protocols/{path.name}" in page


def eps(t, tau=100):
    return 1 / (1 + np.exp(np.minimum(2 * t / tau - 1, 700)))


def evol_by_hand(currents, dt=1, eta=ETA, growth=lambda t: 1, subtract=False):
    """The steps on which a neuron with Eq. 4 and 7 fires; times are in ms."""
    v, gain, fired = 0, 1, []
    for step, current in enumerate(currents):
        v += dt * gain * current
        gain += dt * eta * (growth((step + 1) * dt) / gain + GAMMA * current)
        if v >= 1:
            v, gain = (v - 1) * subtract, gain - eta * (1 + GAMMA) * current
            fired.append(step)
    return np.array(fired)


def test_fi_curve(ran):
    inputs, rates = ran.inputs[10:], {name: rate.values[10:] for name, rate in ran.rates.items()}
    # An interval is up to a step of 0.1 ms longer than in continuous time.
    np.testing.assert_allclose(1000 / rates["IF"], 1 / inputs + 0.05, atol=0.051)
    np.testing.assert_allclose(1000 / rates["LIF"], -20 * np.log1p(-0.05 / inputs), atol=0.1)
    assert not ran.rates["LIF"][:6].any()
    for name, growth in {"Evol": lambda t: 1, "Adap-Evol": eps}.items():
        steps = evol_by_hand([inputs[10]] * 2000, 0.1, growth=growth)
        assert rates[name][10] == pytest.approx(
            1e4 / np.diff(steps[steps >= 1000]).mean(), rel=0.01
        )
    # Firing lasts down to the fold of cycles at 6.26; rest lasts up to the Hopf point at 9.78.
    up, down = ran.axon.data.rate.values
    assert (np.flatnonzero(down)[0] / 2, up[:20].any(), up[23:].all()) == (6.5, False, True)


def test_step_response(ran):
    def adex(t, state):  # ms, mV, pA
        v, w = state
        rise = 60 * np.exp((v + 50.4) / 2) - 30 * (v + 70.6) - w + 1000
        return [rise / 281, (4 * (v + 70.6) - w) / 144]

    def spike(t, state):
        return state[0] + 40.4

    spike.terminal, times, w = True, [50], 0
    while (run := solve_ivp(adex, (times[-1], 450), [-70.6, w], events=spike, rtol=1e-8)).status:
        times, w = [*times, run.t[-1]], run.y[1, -1] + 80.5
    np.testing.assert_allclose(np.diff(1e3 * ran.adex.spike_times), np.diff(times[1:]), atol=0.4)
    steps = evol_by_hand(np.repeat([0, 0.02, 0], [500, 4000, 500]), 0.1)
    np.testing.assert_allclose(ran.evol.spike_times, steps * 1e-4)


def test_homeostatic_recovery(ran):
    time = np.arange(5000)
    for current, gains, rates in zip([0.25, 1], ran.result.E.values, ran.rates, strict=True):
        decay = np.exp(-ETA * (1 + GAMMA) * current**2 * time)
        expected = 0.375 / current + (0.75 - 0.375 / current) * decay
        np.testing.assert_allclose(gains[3000:], expected, atol=0.02)
        assert rates[-10:].mean() == pytest.approx(375, abs=4)


def test_deprivation(ran):
    """The chance to fire is E I, so that E settles at the set point times <I> / <I**2>."""
    weights = ran.result["w"].values

    def settled(chance):
        mean = chance * weights.sum(axis=-1)
        return 0.375 * mean / (mean**2 + chance * (1 - chance) * (weights**2).sum(axis=-1))

    for chance, window in {0.1: slice(800, 1500), 0.05: slice(3000, None)}.items():
        errors = ran.gain.values[..., window].mean(axis=-1) / settled(chance) - 1
        assert abs(errors.mean()) < 0.015
        assert errors.std() < 0.025  # the noise of one cell in under a second
    assert ran.factor == pytest.approx(np.mean(settled(0.05) / settled(0.1)), rel=0.04)


def test_frequency_response(ran):
    s = 2j * np.pi * ran.frequencies
    corner = 1000 * ETA * (1 + GAMMA) * 0.5**2
    np.testing.assert_allclose(ran.responses["Adap-Evol"], s / (s + corner), atol=0.03)
    np.testing.assert_allclose(ran.responses["IF"], 1, atol=0.03)


def test_paired_pulses(ran):
    assert (ran.ratios["IF"] == 1).all()
    options = {"Evol": {"eta": 0.001}, "Adap-Evol": {"growth": lambda t: eps(t, 10)}}
    for name, own in options.items():
        for gap, ratio in zip(ran.gaps, ran.ratios[name].values, strict=True):
            steps = evol_by_hand(np.repeat([0.625, 0, 0.625], [96, gap, 96]), subtract=True, **own)
            assert ratio == np.sum(steps >= 96) / np.sum(steps < 96)
    assert ran.ratios["Adap-Evol"].max() < 1 < ran.ratios["Evol"].min()


def test_eigenvalue_sweep(ran):
    assert [(point.type, float(point.value)) for point in ran.diagram.points] == [
        ("branch", pytest.approx(0.5))
    ]
    np.testing.assert_allclose(ran.growth, 100 * (np.sqrt(ran.couplings / 2) - 0.5), atol=1)
    roots = np.sqrt(np.asarray(ran.rest.values) / 2)[:, None] * [1, -1]
    np.testing.assert_allclose(ran.rest.eigenvalues / Hz, 100 * (roots - 0.5), atol=1e-4)


@pytest.mark.slow
def test_delayed_xor(ran):
    pulses, right = ran.stream.inputs[:, :2], []
    cues = np.flatnonzero(ran.stream.inputs[:, 2])
    for start, cue in zip([0, *cues[:-1] + 4], cues, strict=True):
        plus, minus = pulses[start:cue].sum(axis=0)
        asked = [2 in (plus, minus), plus == minus == 1]
        answer = ran.spikes[cue : cue + 4].any(axis=0).tolist()
        right.append(answer == asked and not ran.spikes[start:cue].any())
    assert ran.accuracy == pytest.approx(100 * np.mean(right))
    assert ran.accuracy >= 99


def test_recurrent_network(ran):
    """As in deprivation, a cell's rate is the set point times <I>**2 / <I**2>."""
    rates = ran.rates(2, 4)
    arrivals = np.array([40 * rates[:, :4].mean(), 10 * rates[:, 4].mean()]) / 1000
    weights = np.array([0.05, -0.25])
    mean, variance = ran.drives + weights @ arrivals, weights**2 @ arrivals
    expected = 1000 * 0.03 / 1.03 * mean**2 / (mean**2 + variance)
    by_drive = [values.reshape(-1, 5, 20).mean(axis=(0, 2)) for values in (rates, expected)]
    np.testing.assert_allclose(*by_drive, rtol=0.025)
    assert rates.std() < ran.rates(0, 0.1).std() / 4


@pytest.mark.slow
def test_balanced_regimes(ran):
    """Brunel's Eq. 21 for the rate of the asynchronous state; potentials are in mV."""

    def excess(rate, g, sources):
        mean = 0.02 * 0.2 * (100 * sources + rate * (80 - 20 * g))
        spread = 0.2 * np.sqrt(0.02 * (100 * sources + rate * (80 + 20 * g**2)))
        passage, _ = quad(lambda u: erfcx(-u), (10 - mean) / spread, (20 - mean) / spread)
        return 1 / (0.002 + 0.02 * np.sqrt(np.pi) * passage) - rate

    plain, regulated = ran.result["firing"]
    for g, sources in (5, 75), (6, 100), (8, 75):
        expected = brentq(excess, 1, 200, (g, sources))
        assert plain.sel(g=g, sources=sources) == pytest.approx(expected, rel=0.08)
    assert plain.max() > 10 * plain.min()
    np.testing.assert_allclose(regulated, 10, rtol=0.1)


def test_lesion(ran):
    """A cell's rate is its gain times its mean input, which is linear in the others' rates."""
    set_point, (frozen, regulated) = 0.03 / 1.03, ran.rates.mean("repeat") / 1000
    before = float(frozen.sel(time=slice(4, 5)).mean())
    gain = before / (0.3 + (200 * 0.06 - 40 * 0.05) * before)
    after = gain * 0.3 / (1 - gain * (100 * 0.06 - 40 * 0.05))
    assert frozen.sel(time=slice(6, None)).mean() == pytest.approx(after, rel=0.05)
    assert after < 0.7 * before
    assert [before, regulated[-4:].mean()] == pytest.approx([set_point] * 2, rel=0.1)
    assert ran.result["spikes"].spike_times[..., :200, :].max() < 5


def test_stdp(ran):
    """The sum over all pairs. Within a step, a spike comes before the one that it evokes."""
    for repeat, change in enumerate(ran.change):
        busiest = int(ran.result["busiest"][repeat])
        evoked = ran.result["hidden"].spike_times.values[repeat, busiest]
        lags = 1e3 * (evoked - ran.result["inputs"].spike_times.values[repeat, ..., None])
        window = np.where(lags > -0.5, 1e-4, -0.5e-4) * np.exp(-abs(lags) / 20)
        expected = np.nansum(window, axis=(1, 2))
        assert expected.max() > 1e-3
        np.testing.assert_allclose(change, expected, atol=1e-9)
    assert (ran.result["outputs"].spike_count.argmax("neuron") == ran.data.y[0]).all()


@pytest.mark.slow
def test_own_network(ran):
    images, labels = ran.test
    logits = np.maximum(images.reshape(-1, 784) / 255 @ ran.features.T, 0) @ ran.readout.T
    analog = 100 * np.mean(logits.argmax(axis=1) == labels)
    for result in ran.results.values():
        assert result.ann_accuracy == pytest.approx(analog, abs=0.11)
        assert result.accuracy == pytest.approx(analog, abs=1.5)
    constant, *poisson = (result.time_to(75) for result in ran.results.values())
    assert 3 * constant < min(poisson)


def test_own_equations(ran):
    def gates(v):
        return 1 / (1 + np.exp((-20 - v) / 15)), 1 / (1 + np.exp((-25 - v) / 5))

    def current(v, n=None):  # that holds the potential at v
        m, steady = gates(v)
        return 8 * (v + 80) + 20 * m * (v - 60) + 10 * (steady if n is None else n) * (v + 90)

    def slope(v, n=None):
        return current(v + 1e-20j, n).imag * 1e20

    fold = current(brentq(slope, -70, -55))
    hopf = current(brentq(lambda v: slope(v, gates(v)[1]) + 1, -25, -10))  # the trace is zero
    assert [point.value / pA for point in ran.diagram.points] == pytest.approx([fold, hopf])
    assert [current(point.state["v"] / mV) for point in ran.equilibria] == pytest.approx(
        [0, 0, 0], abs=1e-6
    )
    np.testing.assert_array_equal(ran.curve.data.rate > 0, ran.currents / pA > fold)


@pytest.mark.slow
def test_tour(tmp_path):
    notebook = nbformat.read(PROTOCOLS / "tour.ipynb", as_version=4)
    checks = """
assert abs(settled - 375).max() < 4  # gamma / (1 + gamma)
assert abs(float(rate.rescale("Hz")) - float(sweep.firing_rate[0])) < 1e-6
assert np.allclose([float(p.value) for p in diagram.points], [0.33128, 1.41872], atol=1e-5)
assert all(abs(item.accuracy - item.ann_accuracy) < 3 for item in results.values())
"""
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3


def test_exact_rates(ran):
    leaky, axon, _ = ran.diagrams.values()
    (cycle,) = leaky.cycles_at(0.1)
    assert cycle.rate / Hz == pytest.approx(1e3 / (2 + 20 * np.log(2)))
    assert axon.bistable[0].low / (uA / cm**2) == pytest.approx(6.264221274)  # AUTO-07p


def test_phase_locking(ran):
    assert ran.cycle.period / ms == pytest.approx(14.6383, abs=1e-4)
    # A steady current is many small kicks, so the mean response is the slope of the f-I curve.
    below, above = (
        eb.limit_cycle("hodgkin-huxley", parameters={"I": I * uA / cm**2}) for I in (9.99, 10.01)
    )
    mean = np.trapezoid(ran.response.advance["v"] / (ms / mV), ran.response.phase)
    assert mean == pytest.approx(np.log(below.period / above.period) / 0.02, rel=1e-3)
    assert [state.lag for state in ran.pair.locked if state.stable] == [0, 0.5]


def test_bursting(ran):
    for burst in ran.bursts.values():
        (regime,) = burst.diagram.bistable
        slow = burst.states[burst.diagram.parameter.name]
        width = regime.high - regime.low
        assert regime.low - width < slow.min() < regime.low
        assert regime.high < slow.max() < regime.high + width


def adex_rates(t, state, current):
    v, w = state
    upswing = 2 * np.exp(min((v + 50.4) / 2, 20))
    return [(30 * (-70.6 - v + upswing) - w + current) / 281, (4 * (v + 70.6) - w) / 144]


@pytest.mark.slow
def test_excitability(ran):
    def highest(current):
        run = solve_ivp(
            adex_rates,
            (0, 200),
            [-70.6, 0],
            args=(current,),
            events=lambda t, y, _: y[0] + 40.4,
            max_step=0.5,
            method="LSODA",
        )
        return run.y[0].max()

    least = ran.step.rheobase / pA
    assert highest(0.998 * least) < -45 and highest(1.002 * least) > -40.4


@pytest.mark.slow
def test_sag_and_resonance(ran):
    assert ran.passive[40].input_resistance / Mohm == pytest.approx(1000 / 70, rel=0.01)
    hertz = np.linspace(1, 20, 2000)
    admittance = 0.281 * (s := 2j * np.pi * hertz) + 30 + 40 / (1 + 0.144 * s)
    assert ran.spectra[40].resonance / Hz == pytest.approx(
        hertz[abs(admittance).argmin()], rel=0.02
    )


@pytest.mark.slow
def test_voltage_clamp(ran):
    assert np.interp(
        0, ran.inactivation.voltage / mV + 62.3, ran.inactivation.availability
    ) == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
def test_kick_response(ran):
    assert ran.resonator.advance.min() < 0 < ran.integrator.advance.min()


@pytest.mark.slow
def test_spike_reliability(ran):
    assert ran.results["Frozen noise"].reliability > ran.results["Steady"].reliability + 0.2


@pytest.mark.slow
def test_burst_features(ran):
    for times, bursts in zip(ran.steps.spikes, ran.features.strict_burst_number, strict=True):
        assert bursts == 1 + (np.diff(times) > 0.02).sum()


@pytest.mark.slow
def test_fit_a_cell(ran):
    assert ran.result.scores(held_out=True)["spike_error"] <= 1


@pytest.mark.slow
def test_homeostasis_under_noise(ran):
    assert ran.rates["mean"].values == pytest.approx(5, rel=0.02)
    assert ran.rates["momentary"][-1] < 2.5


@pytest.mark.slow
def test_homeostatic_instability(ran):
    calm, swinging = (ran.rates[share][-20_000:-200] for share in (0.8, 1.2))
    assert calm.mean() == pytest.approx(5, rel=0.02) and calm.std() < 1 and swinging.std() > 3
