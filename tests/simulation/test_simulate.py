import json
import os

import brian2
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from brian2 import Hz, ms, mV, nA, second
from scipy import special, stats

import evolbrian as eb
from evolbrian.errors import SettingError, SimulationError

ADEX = """
dv/dt = (g_L*(E_L - v) + g_L*slope*exp((v - V_T)/slope) + I - w)/C : volt (unless refractory)
dw/dt = (a*(v - E_L) - w)/tau_w : amp
gate = 1/(1 + cosh(v/(20*mV))**2) + tanh(w/nA) : 1
ceiling : volt
"""
ADEX_VALUES = {"g_L": 30 * brian2.nS, "E_L": -70 * mV, "slope": 2 * mV, "V_T": -50 * mV}
ADEX_VALUES |= {"C": 281 * brian2.pF, "a": 4 * brian2.nS, "tau_w": 144 * ms, "b": 0.08 * nA}
FIRING = {
    "threshold": "v > ceiling",
    "reset": "v = E_L; w += b; ceiling += 0.1*mV",
    "refractory": 2 * ms,
}

#: Its potential shows the input of the step before.
PROBE = eb.Neuron("dv/dt = (I - v)/ms : 1", parameters={"I": 0}, method="euler", dt=1 * ms)


def test_own_equations_match_a_plain_brian_script(backend):
    currents = [0.5, 0.9, 1.5] * nA
    starts = {"v": "E_L", "ceiling": -45 * mV}
    model = eb.Neuron(
        ADEX, parameters=ADEX_VALUES | {"I": 0 * nA}, initial=starts, method="rk2", **FIRING
    )
    names = ["v", "w", "gate"]
    result = eb.simulate(
        model, 60 * ms, sweep={"I": currents}, record=names, dt=0.1 * ms, backend=backend
    )

    cells = brian2.NeuronGroup(3, ADEX + "I : amp", method="rk2", namespace=ADEX_VALUES, **FIRING)
    cells.I, cells.v, cells.ceiling = currents, -70 * mV, -45 * mV
    traces, spikes = brian2.StateMonitor(cells, names, True), brian2.SpikeMonitor(cells)
    brian2.Network(cells, traces, spikes).run(60 * ms)
    assert spikes.count[2] > spikes.count[1] > spikes.count[0] == 0
    for name in names:
        np.testing.assert_allclose(
            result[name], np.asarray(getattr(traces, name)), rtol=1e-9, atol=1e-20
        )
    for index, times in spikes.spike_trains().items():
        np.testing.assert_allclose(result.spike_times[index].dropna("spike"), times / second)
    units = [result[name].attrs["units"] for name in ("v", "w", "I", "time", "firing_rate")]
    assert units == ["V", "A", "A", "s", "Hz"]


def test_a_grid_lands_on_its_axes(backend):
    """More cells than a batch holds, and more steps than a window."""
    currents, starts = np.arange(1, 40) / 64, np.arange(15) / 16
    sweep = {"I": currents, "v": starts}
    model = eb.IF(reset="subtract")
    result = eb.simulate(
        model, 300 * ms, sweep=sweep, record="v", record_dt=7 * ms, backend=backend
    )
    charge = starts[:, None] + currents[:, None, None] * np.arange(0, 300, 7)
    assert result.v_trace.dims == ("I", "v", "time")
    np.testing.assert_array_equal(result.v_trace, charge % 1)
    np.testing.assert_array_equal(result.spike_count, np.floor(starts + 300 * currents[:, None]))
    np.testing.assert_array_equal(result.spike_times.count("spike"), result.spike_count)
    np.testing.assert_allclose(result.spike_times.sel(I=1 / 8, v=0.5)[:2], [0.003, 0.011])


TIMES = np.arange(50)


@pytest.mark.parametrize(
    ("stimulus", "expected"),
    [
        (0.3, 0.3 + 0 * TIMES),
        (eb.Step(2, 10 * ms, 29 * ms), 2 * ((TIMES >= 10) & (TIMES < 29))),
        (eb.Ramp(1, 3, start=10 * ms), np.interp(TIMES, [10, 50], [1, 3])),
        (eb.Sine(2, 40 * Hz, offset=1, phase=0.5), 1 + 2 * np.sin(2 * np.pi * 0.04 * TIMES + 0.5)),
        (TIMES**2.0, TIMES**2),
        (eb.Samples([4, 5, 6, 7, 8], dt=10 * ms), 4 + TIMES // 10),
        ([eb.Constant(1), eb.Step(2, 5 * ms)], 1 + 2 * (TIMES >= 5)),
    ],
)
def test_stimuli_add_to_the_models_own_current(stimulus, expected):
    result = eb.simulate(
        PROBE.with_parameters(I=10), 50 * ms, stimulus, record=["I", "v"], backend="numpy"
    )
    np.testing.assert_allclose(result.I, 10 + expected, atol=1e-12)
    np.testing.assert_allclose(result.v[1:], 10 + expected[:-1], atol=1e-12)


def test_stimulus_parameters_can_be_swept():
    sweep = {"amplitude": [1, 2], "start": [1, 3] * ms, "I": [10]}
    result = eb.simulate(PROBE, 4 * ms, eb.Step(0), sweep=sweep, record="I", backend="numpy")
    assert result.I_trace.sel(amplitude=2, start=0.003, I=10).values.tolist() == [10, 10, 10, 12]


def noisy(backend, **options):
    model = eb.Neuron(
        "dx/dt = -x/(5*ms) + sqrt(2/(5*ms))*xi : 1\nu = rand() : 1 (constant over dt)",
        parameters=dict.fromkeys(["white", "slow", "spikes_in", "given"], 0),
        initial={"x": "randn()"},
        dt=0.1 * ms,
        method="euler",
    )
    stimuli = [
        eb.Noise(2, mean=1, target="white"),
        eb.Noise(3, tau=4 * ms, target="slow"),
        eb.Poisson(500 * Hz, 0.1, sources=60, target="spikes_in"),
        eb.Samples(np.arange(200 * 300).reshape(200, 300), target="given"),
    ]
    names = ["x", "u", *model.parameters]
    return eb.simulate(model, 30 * ms, stimuli, record=names, backend=backend, **options)


def test_noise_has_its_distribution(backend):
    result = noisy(backend, seed=3)
    np.testing.assert_array_equal(result.given, np.arange(200 * 300).reshape(200, 300))
    assert stats.kstest(result.u.values.ravel(), "uniform").pvalue > 1e-3
    assert (
        stats.kstest(result.white.values.ravel(), stats.norm(1, 2 * np.sqrt(10)).cdf).pvalue > 1e-3
    )
    counts = np.round(result.spikes_in.values.ravel()).astype(int)
    np.testing.assert_allclose(
        np.bincount(counts)[:8] / counts.size, stats.poisson.pmf(range(8), 3), atol=0.006
    )
    for trace, sigma, tau in [(result.slow.values, 3, 40), (result.x.values, 1, 50)]:
        assert trace.std() == pytest.approx(sigma, rel=0.07)
        assert np.diff(trace).var() / (2 * sigma**2) == pytest.approx(1 / tau, rel=0.04)
    u, white = result.u.values, result.white.values
    for a, b in [(u[1:], u[:-1]), (u[:, 1:], u[:, :-1]), (u, white), (white[:, 1:], white[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015


def test_a_seed_fixes_the_noise_on_every_backend(compiled):
    first = noisy(compiled, seed=np.int64(3), workers=1)
    xr.testing.assert_equal(first, noisy(compiled, seed=3, workers=3))
    xr.testing.assert_allclose(first, noisy("numpy", seed=3), rtol=1e-9, atol=1e-9)
    drawn = noisy(compiled)
    assert abs(np.corrcoef(first.u.values.ravel(), drawn.u.values.ravel())[0, 1]) < 0.03
    xr.testing.assert_equal(drawn, noisy(compiled, seed=drawn.attrs["seed"]))


def test_poisson_spikes_reach_the_synaptic_current():
    drive = eb.Poisson(100 * Hz, weight=0.01, sources=10)
    result = eb.simulate(eb.IF(v_thr=1e9), 200 * ms, drive, repeats=200, seed=1, backend="numpy")
    assert result.v[:, -1].mean() == pytest.approx(0.01 * 199, rel=0.02)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elementary_functions_are_accurate(compiled, dtype, monkeypatch):
    monkeypatch.setattr(
        "evolbrian.simulation.sweep._PRECISION", np.dtype(dtype).type
    )  # as networks do
    functions = {name: getattr(np, name) for name in ("exp", "expm1", "tanh", "cosh")}
    functions |= {
        "exprel": special.exprel,
        "log": lambda x: np.log(np.abs(x) + np.array(1e-30, dtype)),
    }
    lines = [
        f"of_{name} = {name}({'abs(x) + 1e-30' if name == 'log' else 'x'}) : 1"
        for name in functions
    ]
    widest = 85 if dtype == "float32" else 705
    sizes = np.concatenate([np.geomspace(1e-12, widest, 700), np.linspace(0.5, 2, 100)])
    x = np.concatenate([-sizes, [0], sizes]).astype(dtype).astype(float)
    model = eb.Neuron("\n".join(lines), parameters={"x": 0})
    names = [f"of_{name}" for name in functions]
    result = eb.simulate(
        model, 0.1 * ms, sweep={"x": x}, record=names, dt=0.1 * ms, backend=compiled
    )
    for name, function in functions.items():
        np.testing.assert_allclose(
            result[f"of_{name}"][:, 0], function(x), rtol=4 * np.finfo(dtype).eps, err_msg=name
        )


def test_a_state_that_stops_being_finite_is_an_error(backend):
    model = eb.Neuron("dv/dt = exp(v)/ms : 1", method="euler", dt=0.1 * ms)
    with pytest.raises(
        SimulationError, match=r"v stopped being finite by t = (25\.6 m|51\.2 m|0\.8192 )s"
    ):
        eb.simulate(model, 1 * second, record=[], backend=backend)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"duration": 100}, "duration must have the unit second"),
        ({"duration": 10.5 * ms}, "not a whole number of steps"),
        ({"duration": -1 * ms}, "positive"),
        ({"duration": 1e9 * second}, "limit"),
        ({"record": ["V"]}, "Did you mean 'v'"),
        ({"sweep": {"gama": [1]}}, "Did you mean 'gamma'"),
        ({"sweep": {"eta": [1, 2]}}, "eta must have the unit hertz"),
        ({"sweep": {"gamma": [0.5, -1]}}, "gamma must not be negative"),
        ({"sweep": {"I": [1, np.nan]}}, "finite"),
        ({"sweep": {"I": []}}, "one or more"),
        ({"sweep": {"I": range(9999), "gamma": range(9999)}}, "limit"),
        ({"sweep": {"I": range(99999)}, "duration": 100 * second}, "record_dt"),
        ({"stimulus": eb.Step(1 * nA)}, "amplitude of Step.*no unit"),
        ({"stimulus": eb.Step(1, 5 * ms, 2 * ms)}, "after start"),
        ({"stimulus": eb.Step(1, target="J")}, "stimulus target 'J'"),
        ({"stimulus": eb.Poisson(2000 * Hz, 1)}, r"rate \* dt is 2"),
        ({"stimulus": np.ones(7)}, "has 7 samples, but the run needs 10"),
        ({"stimulus": np.ones(100)}, "has 100 samples"),
        ({"stimulus": np.ones((2, 10)), "repeats": 3}, "differ"),
        ({"sweep": eb.Points(I=[1, 2], gamma=[1])}, "equally many"),
        ({"sweep": [eb.Points(I=[1]), {"I": [1]}]}, "I twice"),
        ({"initial": {"gamma": 1}}, "state variable .gamma"),
        ({"record_from": 10 * ms}, "within the run"),
        ({"backend": "c++"}, "Unknown backend"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        eb.simulate(eb.Evol(), **({"duration": 10 * ms} | arguments))


def test_sweeping_an_unused_parameter_is_refused():
    with pytest.raises(SettingError, match="would change nothing"):
        eb.simulate(
            eb.Neuron("dv/dt = -v/ms : 1", parameters={"I": 0}), 1 * ms, sweep={"I": [1, 2]}
        )


def test_results_save_with_their_settings(tmp_path):
    result = eb.simulate(
        eb.Evol(), 20 * ms, eb.Noise(1), sweep={"I": [0, 1]}, repeats=2, out=tmp_path / "r.npz"
    )
    loaded = eb.load_result(tmp_path / "r.npz")
    xr.testing.assert_identical(loaded, result)
    assert os.listdir(tmp_path) == ["r.npz"]
    assert json.loads(loaded.attrs["versions"])["brian2"] == brian2.__version__
    assert eb.Neuron.from_json(json.loads(loaded.attrs["settings"])["neuron"]).name == "Evol"
    result.to_netcdf(tmp_path / "r.nc", engine="scipy")


def test_brian_habits_work():
    tau = 10 * ms  # found among the caller's variables, as Brian2 does
    equations = brian2.Equations("dv/dt = (I - v)/tau : 1\nI : 1")
    halves = brian2.TimedArray([0, 1], dt=10 * ms)
    result = eb.simulate(equations, 20 * ms, [halves, 0.5], record=True)
    time = result.time.values * second
    expected = 0.5 * -np.expm1(-time / tau) - np.expm1(-(time / tau - 1).clip(0))
    np.testing.assert_allclose(result.v, expected, atol=1e-12)
    assert "v" not in eb.simulate("if", 2 * ms, record=False)


def test_a_threshold_with_no_reset_counts_crossings():
    wave = "dv/dt = 2*pi*10*Hz*cos(2*pi*10*Hz*t) : 1\nabove = v - 0.5 : 1\nluck = rand() : 1"
    wave += " (constant over dt)"
    assert eb.simulate(eb.Neuron(wave, "above > 0"), 300 * ms).spike_count == 3
    assert eb.simulate(eb.Neuron(wave, "luck < 9 + v"), 3 * ms).spike_count == 30


def test_too_many_spike_times_stop_the_run_early(monkeypatch):
    monkeypatch.setattr("evolbrian.engine.job.MAX_RESULT_BYTES", 2**16)
    with pytest.raises(SettingError, match="spike_times=False"):
        eb.simulate(eb.IF(I=1), 2_000_000 * second, record=[], backend="numpy")


@pytest.mark.parametrize("form", [eb.Points, pd.DataFrame])
def test_paired_values_lie_along_one_axis(form):
    pairs = form({"I": [0.25, 0.5, 0.125], "v_thr": [1, 4, 2]})
    result = eb.simulate("if", 96 * ms, sweep=[pairs, {"E": [1, 2]}], record=[])
    assert result.spike_count.dims == ("point", "E")
    assert result.spike_count.values.tolist() == [[24, 48], [12, 24], [6, 12]]
    assert result.v_thr.values.tolist() == [1, 4, 2]


def test_a_call_can_change_values_and_threshold():
    wave = eb.Neuron("dx/dt = w*y : 1\ndy/dt = -w*x : 1", parameters={"w": 1 * Hz})
    changes = {"parameters": {"w": 20 * np.pi * Hz}, "initial": {"y": 2}, "threshold": "x > 1"}
    times = eb.simulate(wave, 300 * ms, **changes).spike_times
    np.testing.assert_allclose(times, (np.arange(3) + 1 / 12) / 10, atol=1e-4)


def test_recording_can_start_late(backend):
    options = {"record_from": 9001 * ms, "record_dt": 300 * ms, "backend": backend}
    result = eb.simulate(eb.IF(I=1, v_thr=1e9), 10 * second, **options)
    assert result.v.values.tolist() == [9001, 9301, 9601, 9901]
    np.testing.assert_allclose(result.time, result.v / 1000)
