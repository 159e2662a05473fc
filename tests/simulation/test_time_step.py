"""Runs that state no time step, against closed forms and SciPy's event-locating solver."""

import json

import drawn_models
import numpy as np
import pytest
import xarray as xr
from brian2 import Hz, ms, mV, nA, pA, pF, second
from drawn_models import Drawn, as_neuron, exact_spikes
from pytest import approx
from scipy import integrate, special

import evolbrian as eb
from evolbrian.errors import SettingError, SimulationError

INTERNEURON = drawn_models.interneuron(lambda low, high: (low + high) / 2)
LEAKY = "dv/dt = (I - v)/(10*ms) : 1 (unless refractory)"


def leaky(equation=LEAKY, refractory=1.73 * ms, **options):
    return eb.Neuron(equation, "v > 1", "v = 0", refractory, {"I": 0}, **options)


def settings(result):
    return json.loads(result.attrs["settings"])


@pytest.mark.parametrize("seed", [*range(1000, 1007), *range(1008, 1016)])
def test_drawn_models_fire_as_scipy_says(seed):
    error, has_the_same_bursts, recorded = drawn_models.try_one(seed)
    assert recorded["spikes"] > 3
    assert error < 0.01 and has_the_same_bursts
    assert recorded["estimated_error"] <= 0.005


@pytest.mark.parametrize("method", [None, "exact", "euler", "heun", "exponential_euler"])
def test_every_point_of_a_sweep_has_its_period(method):
    drives = np.geomspace(1.01, 300, 20)
    model = leaky(method=method, refractory=0.13 * ms)
    run = eb.simulate(model, 120 * ms, sweep={"I": drives}, record=[])
    periods = 0.13 - 10 * np.log1p(-1 / drives)
    assert run.spike_times.diff("spike").mean("spike").values * 1e3 == approx(periods, rel=0.01)
    assert settings(run)["method"] == (method or "rk4")
    assert settings(run)["dt_ms"] < settings(run)["longest_dt_ms"] <= 0.1


def test_spikes_and_refractoriness_fall_between_the_steps(backend):
    drives = np.linspace(1.5, 3, 70)  # more than a vector, and too many for plain Python
    run = eb.simulate(leaky(), 60 * ms, sweep={"I": drives}, backend=backend)
    rise = -10 * np.log1p(-1 / drives)[:, None]
    assert settings(run)["dt_ms"] == 0.1
    assert run.spike_times[:, :4].values * 1e3 == approx(rise + np.arange(4) * (rise + 1.73), 1e-4)


def test_a_point_does_not_depend_on_the_rest_of_its_sweep():
    model = as_neuron(INTERNEURON)
    options = {"record": "v", "backend": "cpp"}
    alone = eb.simulate(model, 40 * ms, sweep={"I": [1.0]}, **options)
    among = eb.simulate(model, 40 * ms, sweep={"I": [0, 1.0, 90]}, workers=2, **options)
    xr.testing.assert_equal(alone.v, among.v.sel(I=[1.0]))
    assert among.time.values == approx(np.arange(400) * 1e-4)


@pytest.mark.parametrize(
    ("stimulus", "current", "jumps"),
    [
        (eb.Step(2, 150.03 * ms), lambda t: 2 * (t >= 150.03), [150.03]),
        (eb.Ramp(0, 4, 120 * ms), lambda t: max(t - 120, 0) / 20, []),
        (eb.Sine(40, 6000 * Hz, 2), None, []),  # too fast to matter, and to sample at 0.1 ms
        (np.repeat([0, 2], [1500, 500]), lambda t: 2 * (t >= 150), [150]),
        (eb.Samples(np.tile([0, 0, 6], 20_000), ms / 300), None, []),
    ],
)
def test_spikes_come_on_time_under_any_stimulus(stimulus, current, jumps):
    run = eb.simulate(as_neuron(INTERNEURON), 200 * ms, stimulus, record=[], backend="cpp")
    model = Drawn(**vars(INTERNEURON) | {"duration": 200})
    expected = exact_spikes(model, current or (lambda t: 2), jumps, 1e-7)
    assert len(expected) > 3
    assert run.spike_times.values * 1e3 == approx(expected, abs=0.01 * np.ptp(expected))


@pytest.mark.parametrize("dt", [None, 0.1 * ms, 1 * ms])
def test_a_pulse_between_two_steps_delivers_its_charge(dt):
    cell = eb.Neuron("dv/dt = I/C : volt", parameters={"I": 0 * pA, "C": 100 * pF})
    stops = [10.05, 10.07, 11.25] * ms
    run = eb.simulate(
        cell, 20 * ms, eb.Step(1 * nA, 10.03 * ms, 11 * ms), sweep={"stop": stops}, dt=dt
    )
    assert run.v[:, -1].values == approx(np.asarray((stops - 10.03 * ms) * 10 * mV / ms), rel=1e-4)


@pytest.mark.parametrize("method", [None, "euler"])
def test_an_oscillator_with_no_threshold_keeps_its_period_and_size(method):
    circle = "dx/dt = (x*(1 - x*x - y*y) - 8*y)/ms : 1\ndy/dt = (y*(1 - x*x - y*y) + 8*x)/ms : 1"
    run = eb.simulate(eb.Neuron(circle, initial={"x": 1}, method=method), 10 * ms)
    state = run.x.values + 1j * run.y.values
    assert abs(state[-1]) == approx(1, rel=0.01)
    assert np.unwrap(np.angle(state))[-1] == approx(8 * 9.9, rel=0.01)


def test_chaos_converges_in_its_statistics():
    rates = {"v": "0.04*v*v + 5*v + 140 - u + I", "u": "0.2*(2*v - u)"}
    model = Drawn(rates, {"v": -60, "u": -120}, 30, -99, 4000, {"v": "-56", "u": "u - 16"})
    run = eb.simulate(as_neuron(model), 100 * second, -99, record=[], backend="cpp")
    assert settings(run)["converged"] == "statistics" and settings(run)["dt_ms"] > 0.005
    expected = np.diff(exact_spikes(model, lambda t: -99, tolerance=1e-7))
    assert np.diff(run.spike_times).mean() * 1e3 == approx(expected.mean(), rel=0.04)


def siegert(mean, sigma, tau=0.01, pause=0.002):
    """The rate of a leaky neuron under white noise."""
    area, _ = integrate.quad(lambda x: special.erfcx(-x), -mean / sigma, (1 - mean) / sigma)
    return 1 / (pause + tau * np.sqrt(np.pi) * area)


@pytest.mark.parametrize(
    ("noise", "stimulus", "method"),
    [
        (" + 0.5*xi/sqrt(10*ms)", None, None),
        (" + 0.3*xi_1/sqrt(10*ms)", eb.Noise(0.4 * np.sqrt(10)), None),
        ("", eb.Noise(0.5 * np.sqrt(10)), None),
    ],
)
def test_the_rate_under_white_noise_is_siegerts(noise, stimulus, method):
    """At 0.1 ms, Brian2's own step fires 5% too slowly here."""
    model = leaky(LEAKY.replace(" :", f"{noise} :"), 2 * ms, method=method)
    options = {"repeats": 256, "seed": 1, "record": [], "backend": "cpp"}
    run = eb.simulate(model, 10 * second, stimulus, sweep={"I": [0.7, 1.2]}, **options)
    expected = [siegert(0.7, 0.5), siegert(1.2, 0.5)]
    assert run.firing_rate.mean("repeat").values == approx(expected, rel=0.01)
    assert settings(run)["converged"] == "statistics"


def test_one_noisy_run_shows_the_error_of_its_method():
    model = as_neuron(INTERNEURON, "euler")
    run = eb.simulate(model, 200 * ms, eb.Noise(0.02, 2), record=[], seed=1, backend="cpp")
    expected = np.diff(exact_spikes(INTERNEURON, lambda t: 2, tolerance=1e-7))[-1]
    assert np.diff(run.spike_times).mean() * 1e3 == approx(expected, rel=0.015)


def test_a_fast_noisy_variable_gets_its_variance():
    model = eb.Neuron("dx/dt = -x/(0.1*ms) + sqrt(2/(0.1*ms))*xi : 1")
    run = eb.simulate(model, 30 * ms, repeats=400, record_from=1 * ms, seed=2, backend="cpp")
    assert float(run.x.std()) == approx(1, rel=0.01)


def test_noise_is_the_same_on_every_backend(compiled):
    drive = [eb.Noise(1, 1), eb.Poisson(500 * Hz, 0.05, 4, target="v")]
    ours, on_arrays, plain = (
        eb.simulate(leaky(), 30 * ms, drive, repeats=repeats, seed=5, backend=backend)
        for backend, repeats in [(compiled, 20), ("numpy", 20), ("numpy", 3)]
    )
    assert ours.spike_count.min() > 0
    xr.testing.assert_allclose(ours, on_arrays, rtol=1e-6)
    xr.testing.assert_allclose(ours.v[:3], plain.v, rtol=1e-6)


def test_a_random_number_of_each_step_keeps_its_strength_at_a_finer_one():
    model = eb.Neuron(
        "dx/dt = kick/ms : 1\nkick = randn() : 1 (constant over dt)\ndy/dt = (1 - y)/(0.01*ms) : 1"
    )
    run = eb.simulate(model, 10 * ms, repeats=2000, seed=1, backend="cpp")
    assert settings(run)["dt_ms"] < 0.02
    assert float(run.x[:, -1].std()) == approx(0.1 * np.sqrt(99), rel=0.05)


def test_chance_differences_do_not_refine_a_sweep_for_ever():
    """Chances of firing are not shared between two steps, and a slow variable remembers them."""
    model = eb.Neuron("dw/dt = -w/second : 1", "rand() < rate*dt", "w += 1", None, {"rate": 1 * Hz})
    rates = np.linspace(5, 50, 2000) * Hz
    run = eb.simulate(model, 200 * ms, sweep={"rate": rates}, record_dt=50 * ms, seed=1)
    assert settings(run)["dt_ms"] > 0.005
    assert float(run.firing_rate.mean()) == approx(27.5, rel=0.03)


def test_a_map_keeps_brians_step():
    logistic = eb.Neuron("dx/dt = (3.2*x*(1 - x) - x)/dt : 1", initial={"x": 0.25})
    assert eb.simulate(logistic, 0.3 * ms).x.values == approx([0.25, 0.6, 0.768])


def test_a_stated_step_and_method_are_kept():
    recorded = settings(eb.simulate(as_neuron(INTERNEURON, "euler"), 1 * ms, 2, dt=0.1 * ms))
    assert (recorded["dt_ms"], recorded["method"]) == (0.1, "euler")
    assert "estimated_error" not in recorded


def test_any_duration_and_sampling_fit_a_step_that_is_not_stated():
    run = eb.simulate(leaky(), 1.05 * ms, 0.5, record_dt=0.03 * ms)
    assert run.v.values == approx(-0.5 * np.expm1(-np.arange(35) * 0.003))
    with pytest.raises(SettingError, match="whole number"):
        eb.simulate(leaky(), np.pi * ms)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dv/dt = I*(v*v + 1)/ms : 1"], r"v stopped being finite by t = 1\.\d+ ms at I = 1"),
        (["dv/dt = I/ms : 1\nw : 1", "v > 1", "w += 1"], "at I = 1.*nearly every step"),
    ],
)
def test_what_cannot_converge_is_an_error(arguments, message):
    model = eb.Neuron(*arguments, parameters={"I": 0})
    with pytest.raises(SimulationError, match=message):
        eb.simulate(model, 100 * ms, sweep={"I": [0, *[1] * 300]}, record=[], backend="cpp")


def test_float32_keeps_refractoriness_and_slow_variables():
    model = leaky(
        f"{LEAKY}\ndz/dt = (2 - z)/(10000*second) : 1", 2 * ms, initial={"z": 1}, dt=ms / 10
    )
    options = {"dtype": "float32", "record": "z", "record_dt": 100 * second, "backend": "cpp"}
    run = eb.simulate(model, 400 * second, 3, **options)
    assert np.ptp(np.diff(run.spike_times)) < 1e-9
    assert run.z.dtype == np.float32 and run.z.values == approx(2 - np.exp(-np.arange(4) / 100))


def test_a_stopped_run_resumes_in_any_round(tmp_path, monkeypatch):
    from evolbrian.simulation.sweep_job import SweepJob

    def run(**options):
        sweep = {"I": np.geomspace(1.1, 200, 30)}
        return eb.simulate(leaky(method="euler"), 50 * ms, sweep=sweep, workers=1, **options)

    halvings, original = [], SweepJob.run

    def watched(job, program, shard, tick):
        halvings.append(shard.halvings)
        if len(halvings) == 3:
            raise KeyboardInterrupt
        return original(job, program, shard, tick)

    expected = run(backend="cpp")
    monkeypatch.setattr(SweepJob, "run", watched)
    with pytest.raises(KeyboardInterrupt):
        run(backend="cpp", out=tmp_path / "run.npz")
    xr.testing.assert_equal(run(out=tmp_path / "run.npz"), expected)
    assert halvings[3] == halvings[2] and 0 not in halvings[1:]


def test_the_sample_after_a_spike_has_moved_on_from_the_reset():
    run = eb.simulate(leaky(refractory=None, equation=LEAKY.partition(" (unless")[0]), 30 * ms, 3)
    since_reset = run.time.values % (-0.01 * np.log1p(-1 / 3))
    assert run.v.values == approx(-3 * np.expm1(-since_reset / 0.01), abs=5e-4)


def test_a_very_stiff_model_converges():
    model = eb.Neuron("dx/dt = (y - x)/(0.005*us) : 1\ndy/dt = (1 - x)/ms : 1")
    run = eb.simulate(model, 1 * ms, backend="cpp")
    assert run.x.values == approx(-np.expm1(-np.arange(10) / 10), abs=1e-4)


def test_a_method_that_converges_too_slowly_gives_way():
    error, has_the_same_bursts, recorded = drawn_models.try_one(167)  # a delicate burster, by Euler
    assert error < 0.01 and has_the_same_bursts and recorded["method"] == "rk4"
