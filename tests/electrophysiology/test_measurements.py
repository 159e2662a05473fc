"""Each measurement against a closed form or SciPy."""

import numpy as np
import pytest
from brian2 import Hz, Mohm, cm, ms, mV, nS, pA, second, uA
from cells import axon_rates, gates, leaky, resonator, solve
from pytest import approx
from scipy.linalg import expm
from scipy.signal import chirp

import evolbrian as eb
from evolbrian.errors import DataError, ModelError, SettingError


def test_the_thresholds_of_a_leaky_neuron_follow_lapicque():
    curve = eb.strength_duration(leaky(), [0.15, 2, 10, 14, 20, 200] * ms)
    expected = 200 / -np.expm1(-curve.width / (20 * ms))
    assert curve.threshold / pA == approx(expected, rel=2e-3)
    assert curve.chronaxie / ms == approx(20 * np.log(2), rel=2e-3)
    step = eb.rheobase(leaky(), 30 * ms, parameters={"I": 50 * pA})
    assert step.rheobase / pA == approx(150 / -np.expm1(-1.5), rel=2e-3)


def test_the_rheobase_of_a_model_with_its_own_step_and_no_units():
    assert eb.rheobase(eb.LIF(), 400 * ms).rheobase == approx(0.05, rel=2e-3)


def test_the_rheobase_of_the_axon_is_scipys():
    rest = solve(axon_rates(0), (0, 300), [-65, 0.05, 0.6, 0.32]).y[:, -1]
    found = eb.rheobase("hodgkin-huxley", 30 * ms).rheobase / (uA / cm**2)
    spikes = (
        solve(axon_rates(found * share), (0, 30), rest).t_events[0] for share in (0.997, 1.002)
    )
    assert list(map(len, spikes)) == [0, 1]


def test_a_passive_membrane():
    result = eb.passive_properties(leaky())
    assert result.input_resistance / Mohm == approx(100, rel=1e-3)
    assert result.time_constant / ms == approx(20, rel=1e-3)
    assert (result.resting_potential / mV, result.sag / mV) == approx((-70, 0), abs=1e-3)


def test_the_sag_and_impedance_of_a_resonator():
    result = eb.passive_properties(resonator(), -100 * pA)
    matrix = np.array([[-0.05, -1 / 200, -0.5], [0.3, -0.01, 0], [0, 0, 0]])  # mV, pA and ms
    course = expm(matrix * np.arange(0, 100, 0.05)[:, None, None])[:, 0, 2]
    assert result.input_resistance / Mohm == approx(25, rel=1e-3)
    assert result.sag / mV == approx(-2.5 - course.min(), rel=1e-3)

    def exact(hertz):
        s = 2j * np.pi * hertz
        return 1 / (200e-12 * s + 10e-9 + 30e-9 / (1 + 0.1 * s))

    result = eb.impedance(resonator(), 50 * Hz, 2 * second)
    assert np.asarray(result.impedance) == approx(np.abs(exact(result.frequency / Hz)), rel=5e-3)
    assert result.phase == approx(np.angle(exact(result.frequency / Hz)), abs=0.01)
    fine = np.linspace(1, 20, 2000)
    assert result.resonance / Hz == approx(fine[np.abs(exact(fine)).argmax()], rel=0.01)
    assert np.isnan(eb.impedance(leaky(), 50 * Hz, 1 * second).resonance)


def test_the_currents_of_the_clamped_axon():
    levels = np.array([-90, -40, 0, 30])
    family = eb.voltage_clamp("hodgkin-huxley", levels * mV, 20 * ms, holding=-80 * mV)
    epoch = family.epochs()[0]
    for sweep, level in enumerate(levels):
        m, h, n = gates(level, np.arange(len(epoch)) * family.dt * 1e3, gates(-80))
        sodium, potassium = 120 * m**3 * h * (level - 50), 36 * n**4 * (level + 77)
        expected = [sodium + potassium + 0.3 * (level + 54.4), sodium, potassium]
        traces = [family.current, family.currents["I_Na"], family.currents["I_K"]]
        found = [trace[sweep, epoch.start : epoch.stop] / (uA / cm**2) for trace in traces]
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=0.01)


def test_the_gating_curves_of_the_axon():
    levels = np.arange(-100, 41, 10)
    n = np.hstack([gates(level) for level in levels])[2]
    curve = eb.iv_curve("hodgkin-huxley", levels * mV)
    assert curve.I_K / (uA / cm**2) == approx(36 * n**4 * (levels + 77), rel=1e-3, abs=1e-3)
    activation = eb.activation_curve("hodgkin-huxley", "I_K", levels * mV)
    assert activation.activation == approx(n**4 / n[-1] ** 4, abs=1e-3)
    inactivation = eb.inactivation_curve("hodgkin-huxley", "I_Na", levels[:9] * mV, 80 * ms)
    times = np.arange(0, 5, 0.005)
    peaks = [(m**3 * h).max() for m, h, _ in (gates(0, times, gates(v)) for v in levels[:9])]
    assert inactivation.availability == approx(peaks / np.max(peaks), abs=3e-3)


def test_a_boltzmann_gate_gives_back_its_parameters():
    model = eb.Neuron(
        """dv/dt = (I - I_M)/(100*pF) : volt
        I_M = 5*nS*p*(v + 90*mV) : amp
        dp/dt = (1/(1 + exp(-(v + 35*mV)/(7*mV))) - p)/(4*ms) : 1""",
        parameters={"I": 0 * pA},
        initial={"v": -70 * mV},
    )
    result = eb.activation_curve(model, "I_M", reversal=-90 * mV)
    assert (result.half_voltage / mV, result.slope / mV) == approx((-35, 7), rel=1e-3)
    ramp = eb.simulate(
        eb.clamped(model), 2 * second, eb.Ramp(0 * mV, 70 * mV, target="v"), record="I_clamp"
    )
    assert float(ramp.I_clamp[-1]) * 1e12 == approx(450 / (1 + np.exp(-5)), rel=1e-3)


def test_the_kick_response_of_a_leaky_neuron():
    result = eb.kick_response(leaky(), 0.2 * mV, 10, parameters={"I": 300 * pA})
    period = 20 * np.log(3)
    gap = 30 * np.exp(-result.phase * period / 20)
    assert result.period / ms == approx(period, rel=1e-4)
    assert result.advance == approx(20 * np.log(gap / (gap - 0.2)) / period, rel=5e-3)
    assert result.first_advance == approx(result.advance, rel=5e-3)


@pytest.mark.slow
def test_the_kick_response_of_the_axon_is_scipys():
    result = eb.kick_response("hodgkin-huxley", 0.5 * mV, 4, parameters={"I": 10 * uA / cm**2})
    orbit = solve(axon_rates(10), (0, 150), [-65, 0.05, 0.6, 0.32])
    period, start = np.diff(orbit.t_events[0])[-1], orbit.y_events[0][-1]
    for phase, advance in zip(result.phase[2:], result.advance[2:], strict=True):
        state = solve(axon_rates(10), (0, phase * period), start).y[:, -1] + [0.5, 0, 0, 0]
        sixth = solve(axon_rates(10), (phase * period, 6.5 * period), state).t_events[0][-1]
        assert advance == approx(6 - sixth / period, rel=0.01)


def test_the_reliability_of_jittered_spikes():
    random = np.random.default_rng(1)
    spikes = np.arange(0.05, 20, 0.05) + random.normal(0, 0.002, (12, 399))
    current = np.tile(random.normal(size=2010), (12, 1)) * pA
    recording = eb.Recording(None, current, 10 * ms, spike_times=spikes * second)
    assert eb.reliability(recording).reliability == approx(0.5**0.5, rel=0.02)


def test_a_frozen_stimulus_is_the_same_in_each_repeat():
    rough, steady = (eb.Noise(sigma * pA, 250 * pA, 3 * ms) for sigma in (200, 0))
    options = {"duration": 500 * ms, "repeats": 8, "seed": 1}
    assert eb.reliability(leaky(), rough, **options).reliability == approx(1)
    noise = eb.Noise(30 * pA)
    found = [
        eb.reliability(leaky(), item, noise, **options).reliability for item in (rough, steady)
    ]
    assert 1 > found[0] > found[1] + 0.2


def test_the_features_of_a_leaky_neuron():
    result = eb.spike_features(leaky(), [100, 300, 600] * pA)
    intervals = -20 * np.log(1 - 200 / np.array([300, 600]))
    assert list(result.spike_count) == [0, *(500 // intervals)]
    assert result.all_ISI_values[1:] / ms == approx(intervals, rel=2e-3)
    assert result.time_to_first_spike[1:] / ms == approx(intervals, abs=0.1)
    assert np.isnan(result.AP_amplitude).all()  # a reset has no shape


def test_the_features_of_bursts_and_of_action_potentials():
    spikes = (np.arange(100, 900, 200)[:, None] + [0, 5, 10]).ravel()
    times = np.arange(0, 1000, 0.05)
    voltage = -65 + 100 * np.exp(-((times[:, None] - spikes) ** 2) / (2 * 0.4**2)).sum(axis=1)
    cell = eb.Recording(voltage * mV, 50 * (abs(times - 500) < 450) * pA, 0.05 * ms)
    names = ["strict_burst_number", "spikes_per_burst", "peak_voltage", "spike_half_width"]
    result = eb.spike_features(cell, names=names)
    assert (result.strict_burst_number, result.spikes_per_burst) == (4, 3)
    assert result.peak_voltage / mV == approx(35, abs=0.01)
    assert result.spike_half_width / ms == approx(2.355 * 0.4, rel=0.02)


@pytest.mark.parametrize(
    ("measure", "error", "message"),
    [
        (lambda: eb.passive_properties(leaky(), parameters={"I": 300 * pA}), ModelError, "holding"),
        (lambda: eb.kick_response(leaky()), ModelError, "does not fire regularly"),
        (lambda: eb.rheobase(resonator()), ModelError, "no threshold"),
        (lambda: eb.rheobase(leaky(), varaible="v"), SettingError, "Did you mean 'variable'"),
        (
            lambda: eb.current_clamp(leaky(), [1] * mV),
            SettingError,
            "amplitudes must have the unit",
        ),
        (
            lambda: eb.spike_features(leaky(), 0.3e3 * pA, names="AP_heigth"),
            SettingError,
            "AP_height",
        ),
        (lambda: eb.iv_curve(eb.current_clamp(leaky(), 9 * pA)), DataError, "is in current clamp"),
    ],
)
def test_what_cannot_be_measured_is_named(measure, error, message):
    with pytest.raises(error, match=message):
        measure()


CAPACITOR = eb.Neuron("dv/dt = I/(100*pF) : volt", parameters={"I": 0 * pA})


@pytest.mark.parametrize("dt", [None, 0.25 * ms])
def test_pulses_deliver_their_charge_whatever_the_step(dt):
    pulse = eb.Pulse(1000 * pA, 1.03 * ms, 1 * ms)
    run = eb.simulate(CAPACITOR, 5 * ms, pulse, sweep={"width": [0.01, 0.37] * ms}, dt=dt)
    # An edge is placed to 2**-20 of a step, and a step brings up to 2.5 mV.
    assert run.v[:, -1].values * 1e3 == approx([0.1, 3.7], abs=2.5 * 2**-20)
    train = eb.Train(1000 * pA, 300 * Hz, 0.13 * ms, count=4, start=2.01 * ms)
    run = eb.simulate(CAPACITOR, 30 * ms, train, sweep={"count": [0, 4, 99]}, dt=dt)
    assert run.v[:, -1].values * 1e3 == approx([0, 5.2, 11.7])
    assert float(run.v[1].sel(time=0.005)) * 1e3 == approx(1.3)
    run = eb.simulate(CAPACITOR, 5 * ms, eb.Kick(3 * mV, 1.03 * ms), dt=dt)
    assert run.v.sel(time=[0.0005, 0.002]).values * 1e3 == approx([0, 3])


def test_a_chirp_is_scipys():
    run = eb.simulate(CAPACITOR, 200 * ms, eb.Chirp(5 * pA, 10 * Hz, 90 * Hz), record="I")
    assert run.I.values * 1e12 == approx(5 * chirp(run.time.values, 10, 0.2, 90, phi=-90), abs=1e-6)


def test_a_conductance_pulls_toward_its_reversal():
    model = eb.with_conductance(leaky(), "g_i", -90 * mV)
    run = eb.simulate(model, 30 * ms, eb.Step(30 * nS, target="g_i"))
    assert run.v.values * 1e3 == approx(-85 + 15 * np.exp(-run.time.values / 0.005), abs=1e-3)
    synaptic = eb.with_conductance(leaky(), "g_e", 0 * mV, tau=3 * ms)
    run = eb.simulate(synaptic, 20 * ms, eb.Kick(5 * nS, 0 * ms, target="g_e"))
    expected = solve(lambda t, v: (-10 * (v + 70) - 5 * np.exp(-t / 3) * v) / 200, (0, 19.9), [-70])
    assert float(run.v[-1]) * 1e3 == approx(expected.y[0, -1], abs=1e-3)


def test_each_stage_may_clamp_at_its_own_level():
    stages = [eb.Stage(20 * ms, eb.Clamp(level * mV)) for level in (-65, 0)]
    run = eb.simulate("hodgkin-huxley", stages, record="n")
    assert float(run.n.sel(time=0.022)) == approx(gates(0, 2, gates(-65))[2, 0], rel=1e-3)
    assert run.spike_count == 0
