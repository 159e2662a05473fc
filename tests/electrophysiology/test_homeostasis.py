import brian2
import numpy as np
import pytest
from brian2 import Hz, cm, ms, mV, nS, pA, second, uA
from cells import leaky
from pytest import approx
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import erfcx

import evolbrian as eb
from evolbrian.errors import ModelError


@pytest.fixture
def device():
    eb.set_device()
    brian2.seed(1)
    yield
    brian2.set_device("runtime")


def late_rates(model, duration, stimulus, sweep, **options):
    run = eb.simulate(model, duration, stimulus, sweep=sweep, record=[], seed=1, **options)
    return (run.spike_times > float(duration) / 4).sum("spike").values / (0.75 * float(duration))


@pytest.mark.parametrize("sigma", [0, 1])
@pytest.mark.parametrize(
    ("name", "drive", "dt"),
    [("adex", 200 * pA, 0.1 * ms), ("hodgkin-huxley", 3 * uA / cm**2, 0.025 * ms)],
)
def test_the_target_is_met_over_a_tenfold_range_of_drive(name, drive, dt, sigma):
    model = eb.homeostatic(name, 5 * Hz, 2 * second)
    drives = [1, 3, 10] * drive
    sweep = eb.Points(mean=drives, sigma=sigma * drives)
    rates = late_rates(model, 60 * second, eb.Noise(0, 0, 5 * ms), sweep, dt=dt)
    assert rates == approx(5, rel=0.05)


def test_the_papers_weighting_misses_under_noise_alone():
    model = eb.homeostatic("adex", 5 * Hz, 2 * second, weighting="momentary")
    noise, sweep = eb.Noise(0, 500 * pA, 5 * ms), {"sigma": [0, 500] * pA}
    steady, noisy = late_rates(model, 60 * second, noise, sweep, dt=0.1 * ms)
    assert steady == approx(5, rel=0.02) and noisy < 2.5


def test_the_gain_of_a_silent_neuron_grows_with_the_stated_time_scale():
    run = eb.simulate(eb.homeostatic(leaky(), 5 * Hz, 1 * second), 1 * second, 10 * pA)
    assert run.E.values == approx(np.exp(run.time.values), rel=1e-3)


def test_an_input_that_the_model_lacks_is_named():
    with pytest.raises(ModelError, match=r"Unknown input 'I'.*`inputs`"):
        eb.homeostatic(eb.Neuron("dv/dt = -v/ms : 1", "v > 1", "v = 0"), 5 * Hz)


NOISY = leaky(equations="dv/dt = (g_L*(E_L - v) + I)/C + 4*mV*xi/sqrt(20*ms) : volt")


def siegert(current):
    limits = (np.array([0, 20]) - current / 10) / 4
    return 1 / (0.02 * np.pi**0.5 * quad(lambda u: erfcx(-u), *limits)[0])


def test_the_averaged_equations_turn_unstable_where_siegerts_formula_says():
    averaged = eb.averaged_homeostasis(NOISY, 5 * Hz, 2 * second, tau_rate=100 * ms, seed=1)
    drive = brentq(lambda current: siegert(current) - 5, 100, 200)
    exponent = (siegert(drive * 1.001) - siegert(drive * 0.999)) / (0.002 * 5)
    assert averaged.parameters["I_target"] / pA == approx(drive, rel=0.01)
    assert averaged.parameters["exponent"] == approx(exponent, rel=0.05)
    (hopf,) = eb.continuation(averaged, "J", 0 * pA / Hz, 20 * pA / Hz).points
    share = 1 / exponent + 0.1 / 2  # of the input that is recurrent, where the trace is zero
    assert (hopf.type, hopf.value / (pA / Hz)) == (
        "hopf",
        approx(drive / 5 * share / (1 - share), rel=0.06),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "drive", "weight"),
    [("adex", 200 * pA, 1 * nS), ("hodgkin-huxley", 3 * uA / cm**2, 0.01 * brian2.mS / cm**2)],
)
def test_the_target_is_met_in_a_recurrent_network(device, name, drive, weight):
    model = eb.homeostatic(name, 5 * Hz, 2 * second)
    model = eb.with_conductance(model, "g_e", 0 * mV, 5 * ms)
    cells = eb.with_conductance(model, "g_i", -80 * mV, 10 * ms).group(48)
    cells.I = np.geomspace(1, 10, 48)[np.random.default_rng(1).permutation(48)] * drive
    values = {"namespace": {"weight": weight}, "clock": cells.clock}
    exciting = brian2.Synapses(cells[:38], cells, on_pre="g_e += weight", **values)
    inhibiting = brian2.Synapses(cells[38:], cells, on_pre="g_i += 4*weight", **values)
    exciting.connect(p=0.4)
    inhibiting.connect(p=0.4)
    spikes = brian2.SpikeMonitor(cells)
    brian2.Network(cells, exciting, inhibiting, spikes).run(80 * second)
    assert np.bincount(spikes.i[spikes.t > 20 * second]) / 60 == approx(5, rel=0.05)


@pytest.mark.slow
def test_the_cuba_network_meets_its_target_with_no_scale_factor(device):
    cuba = eb.Neuron(
        """dv/dt = (ge + gi - (v + 49*mV))/(20*ms) : volt (unless refractory)
        dge/dt = -ge/(5*ms) : volt
        dgi/dt = -gi/(10*ms) : volt""",
        "v > -50*mV",
        "v = -60*mV",
        5 * ms,
        initial={"v": "-60*mV + 10*mV*rand()"},
    )
    cells = eb.homeostatic(cuba, 4 * Hz, 2 * second, inputs=["ge", "gi"]).group(4000)
    exciting = brian2.Synapses(cells[:3200], cells, on_pre="ge += 1.62*mV")
    inhibiting = brian2.Synapses(cells[3200:], cells, on_pre="gi -= 9*mV")
    exciting.connect(p=0.02)
    inhibiting.connect(p=0.02)
    spikes = brian2.SpikeMonitor(cells)
    brian2.Network(cells, exciting, inhibiting, spikes).run(30 * second)
    rates = np.bincount(spikes.i[spikes.t > 10 * second], minlength=4000) / 20
    assert rates == approx(4, rel=0.05)
