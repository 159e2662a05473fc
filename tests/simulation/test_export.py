import numpy as np
import pytest
import quantities as pq
from brian2 import Hz, ms, nA
from elephant import statistics
from hypothesis import given, settings
from hypothesis import strategies as st
from support import small_task

import evolbrian as eb
from evolbrian.errors import SettingError


@pytest.fixture(scope="module")
def sweep():
    """With a constant input of 1/k, an IF neuron fires on every k-th step."""
    return eb.simulate(eb.IF(), 40 * ms, sweep={"I": [0, 0.25, 0.5]}, repeats=2, record="v")


@pytest.fixture(scope="module")
def classified():
    network, data = small_task()
    return eb.classify(
        network, data, "if", duration=30 * ms, record=["spikes", "v"], record_trials=[5, 2],
        seed=1, backend="numpy",
    )  # fmt: skip


def test_elephant_measures_a_sweep(sweep):
    segments = eb.to_neo(sweep).segments
    assert [item.annotations for item in segments[1:3]] == [
        {"I": 0, "repeat": 1},
        {"I": 0.25, "repeat": 0},
    ]
    rates = [statistics.mean_firing_rate(item.spiketrains[0]).rescale("Hz") for item in segments]
    np.testing.assert_allclose(rates, [0, 0, 250, 250, 500, 500])
    np.testing.assert_allclose(statistics.isi(segments[2].spiketrains[0]).magnitude, 0.004)
    (signal,) = segments[2].analogsignals
    assert (signal.name, signal.sampling_period) == ("v", 1 * pq.ms)
    assert signal.magnitude[:, 0].tolist() == [0, 0.25, 0.5, 0.75] * 10


def test_a_sweep_as_tables(sweep):
    spikes = eb.to_pandas(sweep)
    assert list(spikes) == ["I", "repeat", "time"]
    np.testing.assert_allclose(
        spikes.query("I == 0.25 and repeat == 1").time, np.arange(3, 40, 4) / 1000
    )
    traces = eb.to_pandas(sweep, "traces")
    assert (list(traces), len(traces)) == (["I", "repeat", "time", "v"], 240)
    assert traces.query("I == 0.5 and repeat == 0").v.tolist() == [0, 0.5] * 20
    runs = eb.to_pandas(sweep, "runs")
    assert runs.firing_rate.tolist() == [0, 0, 250, 250, 500, 500]
    assert runs.attrs["units"]["firing_rate"] == "Hz"


def test_one_run_and_a_selection(sweep):
    alone = eb.simulate(eb.IF(I=0.5), 6 * ms, record="v")
    assert eb.to_pandas(alone).to_dict("list") == {"time": [0.001, 0.003, 0.005]}
    assert eb.to_pandas(alone, "runs").values.tolist() == [[3, 500]]
    assert eb.to_pandas(alone, "traces").v.tolist() == [0, 0.5] * 3
    assert len(eb.to_neo(alone).segments[0].spiketrains[0]) == 3

    part = sweep.sel(I=0.25, repeat=0, time=slice(0.01, None, 2))
    (segment,) = eb.to_neo(part).segments
    (signal,) = segment.analogsignals
    assert (signal.t_start, signal.sampling_period) == (10 * pq.ms, 2 * pq.ms)
    assert segment.annotations["I"] == 0.25
    assert set(eb.to_pandas(part).I) == set(eb.to_pandas(part, "traces").I) == {0.25}


def test_a_classification_keeps_each_neuron_in_its_place(classified):
    segments = eb.to_neo(classified).segments
    spikes, traces = eb.to_pandas(classified), eb.to_pandas(classified, "traces")
    assert list(spikes) == ["layer", "trial", "neuron", "time"]
    assert segments[1].annotations == {
        "trial": 2,
        "label": small_task()[1][1][2],
        "prediction": classified.predictions[2],
    }
    outputs = segments[0].filter(layer="dense3", objects="SpikeTrain")
    assert list(map(len, outputs)) == classified.output_counts[5].tolist()

    maps = classified.traces["conv1"].sel(trial=2)
    channel, row, column = np.unravel_index(maps.spikes.sum("time").values.argmax(), (5, 7, 7))
    cell, number = (
        maps.isel(channel=channel, row=row, column=column),
        49 * channel + 7 * row + column,
    )
    times = cell.time.values[cell.spikes.values > 0]
    assert len(times) > 1
    query = f"layer == 'conv1' and trial == 2 and neuron == {number}"
    np.testing.assert_array_equal(spikes.query(query).time, times)
    np.testing.assert_array_equal(traces.query(query).v, cell.v)
    np.testing.assert_array_equal(segments[1].filter(name=f"conv1 {number}")[0].magnitude, times)
    np.testing.assert_array_equal(segments[1].analogsignals[0].magnitude[:, number], cell.v)
    assert eb.to_pandas(classified, "runs").prediction.tolist() == classified.predictions.tolist()


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("volt", pq.V),
        ("amp/meter**2", pq.A / pq.m**2),
        ("siemens/meter**2", pq.S / pq.m**2),
        ("mmolar", pq.mol / pq.m**3),
        ("volt/second", pq.V / pq.s),
        ("ohm", pq.ohm),
        ("kelvin*volt", pq.K * pq.V),
    ],
)
def test_units_carry_over(unit, expected):
    model = eb.Neuron(f"dx/dt = -x/ms : {unit}", initial={"x": f"2*{unit}"})
    (signal,) = eb.to_neo(eb.simulate(model, 1 * ms)).segments[0].analogsignals
    assert signal.rescale(expected).magnitude[0, 0] == pytest.approx(2)


def test_a_swept_value_keeps_its_unit():
    block = eb.to_neo(eb.simulate("adex", 1 * ms, sweep={"I": [0.5] * nA}))
    assert block.segments[0].annotations["I"].rescale("pA").item() == pytest.approx(500)


@settings(max_examples=5)
@given(st.integers(0, 2**16), st.integers(1, 4))
def test_no_spike_is_lost(seed, repeats):
    result = eb.simulate(eb.IF(), 20 * ms, eb.Poisson(200 * Hz, 0.6), repeats=repeats, seed=seed)
    counts = result.spike_count.values.tolist()
    assert [len(item.spiketrains[0]) for item in eb.to_neo(result).segments] == counts
    assert np.bincount(eb.to_pandas(result)["repeat"], minlength=repeats).tolist() == counts


def test_what_is_missing_is_named(sweep):
    network, data = small_task()
    with pytest.raises(SettingError, match="record="):
        eb.to_neo(eb.classify(network, data, duration=1 * ms, backend="numpy"))
    with pytest.raises(SettingError, match="no traces"):
        eb.to_pandas(sweep.drop_vars("v"), "traces")
    with pytest.raises(SettingError, match="DataArray"):
        eb.to_pandas(sweep.v)
    with pytest.raises(SettingError, match="evenly spaced"):
        eb.to_neo(sweep.isel(time=[0, 1, 5]))
