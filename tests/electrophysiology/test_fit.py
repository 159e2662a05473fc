"""Fits to data that SciPy made, and to real cells."""

import json

import numpy as np
import pytest
from brian2 import Hz, cm, mS, ms, mV, nS, pA, pF, second, uA, um
from cells import axon_rates, leaky, solve
from click.testing import CliRunner
from pytest import approx

import evolbrian as eb
from evolbrian.cli.main import commands
from evolbrian.electrophysiology import search
from evolbrian.errors import DataError, SettingError, SimulationError
from evolbrian.model.quantities import parse_quantity

ADEX = {"C": 170, "g_L": 9, "E_L": -66, "V_T": -48, "Delta_T": 2.6, "tau_w": 110, "a": 2.5}
ADEX |= {"b": 45, "V_r": -57}
LEAKY = {"C": (50 * pF, 500 * pF), "g_L": (2 * nS, 40 * nS)}


def adex_sweep(amplitude, times, C, g_L, E_L, V_T, Delta_T, tau_w, a, b, V_r):
    voltage, spikes, now, state = np.empty(len(times)), [], 0, [E_L, 0]
    for stop, current in ((50, 0), (450, amplitude), (600, 0)):

        def rates(t, state, current=current):
            v, w = state
            upswing = Delta_T * np.exp(min((v - V_T) / Delta_T, 20))
            return [(g_L * (E_L - v + upswing) - w + current) / C, (a * (v - E_L) - w) / tau_w]

        while now < stop:
            run = solve(
                rates, (now, stop), state, V_T + 5 * Delta_T, terminal=True, dense_output=True
            )
            within = (times >= now) & (times < run.t[-1])
            voltage[within] = run.sol(times[within])[0]
            now, state = run.t[-1], run.y[:, -1]
            if run.status:
                spikes.append(now)
                state = [V_r, state[1] + b]
    return voltage


def test_adex_is_recovered_from_noisy_traces():
    times, amplitudes = np.arange(0, 600, 0.1), np.array([-100, 120, 250, 400, 600])
    voltage = np.array([adex_sweep(amplitude, times, **ADEX) for amplitude in amplitudes])
    voltage += np.random.default_rng(0).normal(0, 0.1, voltage.shape)
    current = np.outer(amplitudes, (times > 49.99) & (times < 449.99))
    result = eb.fit("adex", eb.Recording(voltage * mV, current * pA, 0.1 * ms), seed=1)
    units = result.model.written_units
    found = {
        name: float(value / parse_quantity(units[name]))
        for name, value in result.parameters.items()
    }
    assert found == approx(ADEX, rel=0.02)


@pytest.mark.slow
def test_the_axon_is_recovered_with_its_area():
    times, amplitudes = np.arange(0, 60, 0.025), np.array([-4, 2, 8, 20])
    true = {"g_Na": 95, "g_K": 29, "g_L": 0.45, "E_L": -58}
    start = [-65, 0.0529, 0.5961, 0.3177]
    voltage = [solve(axon_rates(I, **true), (0, 60), start, t_eval=times).y[0] for I in amplitudes]
    current = np.outer(amplitudes, np.ones(len(times))) * (uA / cm**2 * 3000 * um**2)
    cell = eb.Recording(np.array(voltage) * mV, current, 0.025 * ms)
    result = eb.fit("hodgkin-huxley", cell, parameters={"C": "1 uF/cm^2"}, seed=1)
    units = {"area": um**2, "E_L": mV}
    found = {name: value / units.get(name, mS / cm**2) for name, value in result.parameters.items()}
    assert found == approx(true | {"area": 3000}, rel=0.02)
    assert list(eb.current_clamp(result.model, cell).spike_counts) == list(cell.spike_counts)


@pytest.fixture(scope="module")
def cell():
    """A leaky neuron of 120 pF and 14 nS, in closed form."""
    times, amplitudes = np.arange(0, 100, 0.1), np.array([[-50], [200], [320], [400], [600]])
    tau, targets = 120 / 14, amplitudes / 14
    periods = -tau * np.log(1 - np.clip(20 / targets, 0, 1 - 1e-15)) + 1e9 * (targets < 20)
    voltage = -70 - targets * np.expm1(-(np.maximum(times - 10, 0) % periods) / tau)
    spikes = [np.arange(10 + period, 100, period) * ms for period in periods[:, 0]]
    current = amplitudes * (times > 9.99)
    return eb.Recording(voltage * mV, current * pA, 0.1 * ms, spike_times=spikes)


def values(result):
    return result.parameters["C"] / pF, result.parameters["g_L"] / nS


@pytest.mark.parametrize("to", ["traces", "spikes"])
def test_either_target_is_enough(cell, to):
    result = eb.fit(leaky(), cell, LEAKY, to=to, hold_out=[3], evaluations=2000, seed=1)
    assert values(result) == approx((120, 14), rel=2e-3)
    assert list(result.data.held_out) == [False, False, False, True, False]
    assert result.scores(held_out=True)["spike_error"] == 0


def test_a_fit_to_features(cell):
    to = ["steady_state_voltage_stimend", "all_ISI_values"]
    result = eb.fit(leaky(), cell[[0, 4]], LEAKY, to=to, evaluations=1600, seed=1)
    assert values(result) == approx((120, 14), rel=0.05)


def test_held_out_sweeps_do_not_move_the_fit(cell):
    spikes = [times * second for times in cell.spikes]
    spoilt = eb.Recording(
        cell.voltage + [[0], [9], [0], [0], [0]] * mV, cell.current, 0.1 * ms, spike_times=spikes
    )
    first, second_ = (
        eb.fit(leaky(), item, LEAKY, hold_out=1, evaluations=640, seed=3) for item in (cell, spoilt)
    )
    assert values(first) == values(second_)
    assert second_.scores(held_out=True)["voltage_error"] == approx(0.009, rel=0.01)


def test_a_stopped_fit_resumes(cell, tmp_path, monkeypatch):
    losses, calls, stop_at = search.Comparison.loss, [], [12]

    def counted(*arguments):
        calls.append(1)
        if len(calls) in stop_at:
            raise KeyboardInterrupt
        return losses(*arguments)

    monkeypatch.setattr(search.Comparison, "loss", counted)
    options = {"evaluations": 1280, "out": tmp_path / "model.toml"}
    with pytest.raises(KeyboardInterrupt):
        eb.fit(leaky(), cell, LEAKY, seed=5, **options)
    with pytest.raises(SettingError, match=r"other settings \(recording\)"):
        eb.fit(leaky(), cell[1:], LEAKY, **options)
    resumed, spent = eb.fit(leaky(), cell, LEAKY, **options), len(calls)
    assert [path.name for path in tmp_path.iterdir()] == ["model.toml"]
    whole = eb.fit(leaky(), cell, LEAKY, seed=5, evaluations=1280)
    assert values(resumed) == values(whole) and len(calls) - spent == spent - 1
    assert eb.Neuron.from_file(options["out"]).parameters["C"] / pF == approx(values(whole)[0])


def test_constraints_bind_the_search(cell):
    bound = leaky(constraints=["C > 150*pF"])
    assert 150 < values(eb.fit(bound, cell, LEAKY, evaluations=1280, seed=1))[0] < 155
    with pytest.raises(SimulationError, match="constraints"):
        eb.fit(bound, cell, {"C": (50 * pF, 100 * pF), "g_L": LEAKY["g_L"]}, evaluations=128)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": None}, "Say which parameters"),
        ({"free": {"gL": LEAKY["g_L"]}}, "Did you mean 'g_L'"),
        ({"free": {"C": (1 * nS, 2 * nS)}}, "range of C must have the unit"),
        ({"hold_out": [5]}, "from 0 to 4"),
        ({"hold_out": range(5)}, "no sweep to fit"),
    ],
)
def test_a_mistake_is_named(cell, options, message):
    with pytest.raises(SettingError, match=message):
        eb.fit(leaky(), cell, **{"free": LEAKY} | options)


def test_a_recording_with_no_stimulus_is_refused(cell):
    with pytest.raises(DataError, match="has no stimulus"):
        eb.fit("adex", eb.Recording(cell.voltage, 0 * cell.current, 0.1 * ms))


def command(*words):
    result = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
    return json.loads(result.stdout)


def test_the_commands(cell, tmp_path):
    eb.save_model(leaky(), model := tmp_path / "leaky.toml")
    table = cell.to_pandas().rename(
        columns={"time": "t (s)", "voltage": "v (V)", "current": "I (A)"}
    )
    table.to_csv(data := tmp_path / "cell.csv", index=False)
    free = ["--free", "C", 50, "0.5 nF", "--free", "g_L", 2, 40, "--evaluations", 1280, "--seed", 1]
    outputs = ["--out", fitted := tmp_path / "fitted.toml", "--plot", tmp_path / "fit.png"]
    printed = command("fit", model, data, *free, "--hold-out", "1,3", *outputs, "--json")
    assert printed["parameters"] == approx({"C": 120, "g_L": 14}, rel=5e-3)
    assert [sweep["held_out"] for sweep in printed["sweeps"]] == [False, True, False, True, False]
    for key in ("spikes", "recorded_spikes"):
        assert [sweep[key] for sweep in printed["sweeps"]] == list(cell.spike_counts)
    both = command(
        "characterise", fitted, "--recording", data, "--out", tmp_path / "page.png", "--json"
    )
    assert both["units"]["input_resistance"] == "Mohm"
    for subject in ("cell", "model"):
        assert both[subject]["input_resistance"] == approx(1000 / 14, rel=5e-3)


@pytest.mark.slow
def test_a_page_has_the_usual_measurements():
    page = eb.characterise(leaky())
    assert not page.notes and len(page.plot().figure.axes) == 8
    assert float(page.data.rheobase[0]) * 1e12 == approx(200, rel=2e-3)
    assert page["phase response"].period * Hz == approx(0.02 * np.log(2), rel=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "spikes"), [("regular", 0.6), ("fast", 2)])
def test_adex_predicts_the_sweeps_of_a_real_cell_that_it_has_not_seen(shared, name, spikes):
    cell = eb.read_recording(shared(f"data/recordings/steps-{name}.abf"))
    result = eb.fit("adex", cell, hold_out=slice(1, None, 2), seed=1)
    unseen, replay = cell[1::2], eb.current_clamp(result.model, cell[1::2])
    assert np.abs(replay.spike_counts - unseen.spike_counts).mean() <= spikes
    errors = (replay.voltage - unseen.voltage[:, ::2])[unseen.spike_counts == 0] / mV
    assert name == "fast" or np.sqrt(np.mean(errors**2)) < 1
