import numpy as np
import pytest
import xarray as xr
from brian2 import Hz, ms
from hypothesis import given, settings
from support import (
    ODD_THRESHOLD,
    REFERENCE,
    VECTORS,
    every_kind_of_layer,
    networks,
    reference_network,
    reference_neuron,
    run_built,
    small_task,
)

import evolbrian as eb
from evolbrian.errors import SimulationError


@pytest.mark.parametrize("name", VECTORS["expected"])
def test_the_authors_vectors(name, backend):
    data, expected = (np.array(VECTORS["inputs"]), np.zeros(6, int)), VECTORS["expected"][name]
    result = eb.classify(
        reference_network(), data, reference_neuron(name), rate=1000 * Hz, duration=61 * ms,
        record=["spikes", "v", "E"], record_trials=6, batch=1, dtype="float64", backend=backend,
    )  # fmt: skip
    for layer in range(3):
        traces = result.traces[f"dense{layer + 1}"]
        assert traces.spikes[:, :60].sum("time").values.tolist() == expected["spike_counts"][layer]
        for variable in expected.keys() - {"spike_counts"}:
            np.testing.assert_allclose(
                traces[variable][:, 60], expected[variable][layer], atol=1e-7
            )


#: Accuracy and spikes an image at 100 and 200 ms, from independent PyTorch, JAX and NumPy programs.
TABLE = {
    ("fashion-dense", "if"): [(89.7, 2004), (90.4, 4108)],
    ("fashion-dense", "evol"): [(89.8, 3562), (90.3, 9550)],
    ("fashion-dense", "adap-evol"): [(89.6, 10251), (90.0, 35538)],
    ("fashion-conv", "if"): [(84.5, 12990), (87.4, 24547)],
    ("fashion-conv", "evol"): [(84.2, 22023), (86.2, 54581)],
    ("fashion-conv", "adap-evol"): [(75.2, 65292), (74.6, 201911)],
}


@pytest.mark.large
@pytest.mark.parametrize(("model", "neuron"), TABLE)
def test_the_reference_networks_on_all_test_images(model, neuron, compiled):
    result = eb.classify(
        REFERENCE[model], "fashion-mnist", neuron, rule="released", seed=1, backend=compiled
    )
    assert len(result) == 10_000
    spikes = result.data.spikes.drop_sel(layer="input").sum("layer").cumsum("time")
    for time, (accuracy, count) in zip([0.1, 0.2], TABLE[model, neuron], strict=True):
        assert result.accuracy_over_time.sel(time=time) == pytest.approx(accuracy, abs=0.7)
        assert spikes.sel(time=time) == pytest.approx(count, rel=0.02)


def assert_acts_as_stock_synapses(network, backend):
    x = np.random.default_rng(0).random((3, *network.input_shape))
    neuron = eb.IF(v_thr=ODD_THRESHOLD, reset="subtract")
    result = eb.classify(
        network, (x, [0] * 3), neuron, duration=40 * ms, record="spikes", record_trials=3,
        batch=2, seed=1, dtype="float64", backend=backend,
    )  # fmt: skip
    layers, expected = run_built(network, neuron, result.traces["input"].spikes.values, "stock")
    for name, raster in expected.items():
        np.testing.assert_array_equal(result.traces[name].spikes, raster, err_msg=name)
        np.testing.assert_allclose(
            result.data.spikes.sel(layer=name), raster.reshape(3, 40, -1).sum(2).mean(0)
        )
    np.testing.assert_array_equal(result.output_counts, raster.sum(axis=1).reshape(3, -1))
    return result, layers, expected


def test_every_kind_of_layer_acts_as_stock_synapses(backend):
    result, layers, rasters = assert_acts_as_stock_synapses(every_kind_of_layer(), backend)
    assert all(0.01 < raster.mean() < 0.95 for raster in rasters.values())
    for name, group in layers.groups.items():
        counts = np.moveaxis(rasters[name].sum(axis=1), 1, -1).ravel()
        crossed = sum(
            counts[item.i[:]].sum() for item in layers.synapses if item.source.name == group.name
        )
        assert result.synaptic_operations.sel(layer=name) == pytest.approx(crossed / 3)


@settings(max_examples=6)
@given(network=networks(depth=4).filter(lambda network: len(network.layers) > 2))
def test_random_networks_act_as_stock_synapses(network, compiled):
    assert_acts_as_stock_synapses(network, compiled)


def classify_small(data=None, neuron="adap-evol", **options):
    network, default = small_task()
    return eb.classify(
        network, data or default, neuron, **({"seed": 7, "duration": 270 * ms} | options)
    )


def test_results_depend_on_neither_batch_nor_workers_nor_order(backend):
    (x, y), order = small_task()[1], np.random.default_rng(0).permutation(24)
    first = classify_small(backend=backend, workers=1)
    assert len(np.unique(first.output_counts)) > 20
    xr.testing.assert_equal(first.data, classify_small(backend=backend, batch=5, workers=2).data)
    shuffled = classify_small((x[order], y[order]), backend=backend)
    np.testing.assert_array_equal(shuffled.output_counts, first.output_counts[order])
    chosen = classify_small(backend=backend, trials=[9, 2])
    np.testing.assert_array_equal(chosen.output_counts, first.output_counts[[9, 2]])
    assert (classify_small(backend=backend, seed=8).output_counts != first.output_counts).any()


def test_backends_agree(compiled):
    """In float64 no potential of this run falls within rounding of the threshold."""
    neuron = eb.AdapEvol(t_ref=2 * ms)
    ours, numpy = (
        classify_small(neuron=neuron, dtype="float64", batch=5, backend=name)
        for name in (compiled, "numpy")
    )
    xr.testing.assert_equal(ours.data, numpy.data)


ECHO = eb.Network(3, [eb.Dense(np.eye(3))])


def test_poisson_input_is_binomial_and_copies_get_their_own_noise():
    data = (np.tile([0, 0.25, 1], (2000, 1)), np.zeros(2000, int))
    counts = eb.classify(
        ECHO, data, "if", rate=400 * Hz, duration=50 * ms, seed=1, backend="numpy"
    ).output_counts
    chances = np.array([0, 0.1, 0.4])
    np.testing.assert_allclose(counts.mean(axis=0), 50 * chances, rtol=0.03)
    np.testing.assert_allclose(counts.var(axis=0), 50 * chances * (1 - chances), rtol=0.1)
    assert abs(np.corrcoef(counts[:, 1], counts[:, 2])[0, 1]) < 0.07


@pytest.mark.parametrize("kind", ["regular", "constant"])
def test_noiseless_input_gives_exact_counts(kind, backend):
    network = eb.Network(3, [eb.Dense(np.eye(3), bias=[0.25, 0, 0])])
    result = eb.classify(
        network, ([[0, 0.375, 1]], [2]), "if", input=kind, reset="subtract", rate=500 * Hz,
        duration=80 * ms, backend=backend,
    )  # fmt: skip
    assert result.output_counts.tolist() == [[10, 15, 40]]


def test_measures_follow_their_definitions():
    """Neuron 0 spikes at steps 4, 8, ... Neuron 1 is late, at steps 8, 16, ..., or ties with it."""
    x = np.array([[0.25, 0.125, 0], [0.25, 0.25, 0], [0, 0.125, 0], [0, 0, 0]])
    result = eb.classify(
        ECHO,
        (x, [0, 1, 1, 0]),
        "if",
        input="regular",
        rate=1000 * Hz,
        duration=10 * ms,
        backend="numpy",
    )
    assert result.accuracy_over_time.values.tolist() == [0] * 3 + [25] * 4 + [50] * 3
    assert result.predictions.tolist() == [0, 0, 1, -1]
    assert (result.accuracy, result.ann_accuracy) == (50, 75)
    assert (result.matching_time, result.time_to(20), result.time_to(60)) == (8 * ms, 4 * ms, None)
    assert result.spikes.values.tolist() == [2, 2]
    assert result.synaptic_operations.values.tolist() == [6, 0]


def test_the_summed_readout_ranks_negative_outputs(backend):
    network = eb.Network(3, [eb.Dense(-np.eye(3))])
    result = eb.classify(
        network, ([[0.5, 0.2, 0.9]], [1]), readout="input", duration=5 * ms, backend=backend
    )
    assert (result.accuracy, result.output_counts.sum()) == (100, 0)


def test_defaults_suit_the_network():
    def used(*arguments):
        settings = eb.classify(*arguments, trials=1, duration=2 * ms, backend="numpy").settings
        return settings["neuron"], settings["input"], settings["rate_hz"]

    data = ([[0, 1, 0]], [1])
    assert used("fashion-conv", "fashion-mnist") == ("Evol (paper rule)", "poisson", 200)
    assert used(ECHO, data, "lif") == ("LIF", "poisson", 200)
    assert used(ECHO, data) == ("IF (reset by subtraction)", "constant", 1000)


def test_results_save_whole(tmp_path):
    result = classify_small(
        record={"output": "E", "conv1": ["spikes", "I_total"]},
        record_trials=[5, 3],
        duration=9 * ms,
        backend="numpy",
    )
    assert result.traces["conv1"].spikes.dims == ("trial", "time", "channel", "row", "column")
    assert result.traces["dense3"].trial.values.tolist() == [5, 3]
    result.save(tmp_path / "result.npz")
    loaded = eb.load_result(tmp_path / "result.npz")
    xr.testing.assert_identical(loaded.data, result.data)
    for layer, traces in result.traces.items():
        xr.testing.assert_identical(loaded.traces[layer], traces)
    assert (loaded.settings["seed"], loaded.versions["evolbrian"]) == (7, eb.__version__)
    np.testing.assert_array_equal(loaded.plot().lines[0].get_ydata(), result.accuracy_over_time)


def test_overflow_is_an_error_that_names_the_layer(backend):
    with pytest.raises(SimulationError, match="of layer 'conv1' stopped being finite"):
        classify_small(neuron=eb.AdapEvol(I=-1e38, E_min=2, E=2), backend=backend)


X, Y = np.full((2, 3), 0.5), [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": (np.ones((2, 4)), Y)}, r"items of shape \(3,\)"),
        ({"data": (X * [1, np.nan, 1], Y)}, "Item 0 of x holds a NaN"),
        ({"data": (X * 400, Y)}, "Divide them by 255"),
        ({"data": (X * 400, Y), "input": "constant"}, "divide them by 255"),
        ({"data": (-X, Y)}, "values from 0 to 1"),
        ({"data": (X, [0, 3])}, "label 3"),
        ({"data": (X, [0])}, "2 items"),
        ({"data": "fashion-mnst"}, "Did you mean 'fashion-mnist'"),
        ({"rate": 1500 * Hz}, r"rate \* dt is 1.5"),
        ({"rate": 200}, "rate must have the unit hertz"),
        ({"dt": 2 * ms}, "at most 1. ms"),
        ({"input": "poison"}, "Did you mean 'poisson'"),
        ({"neuron": [eb.IF(), eb.IF()]}, "2 neuron models were given for 1 layers"),
        ({"trials": 3}, "only 2 items"),
        ({"record": "w"}, "variable to record 'w'"),
        ({"record": "v", "trials": 1, "record_trials": [1]}, "not among the trials"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        eb.classify(ECHO, **({"data": (X, Y), "neuron": "evol"} | arguments))


@pytest.mark.parametrize("neuron", ["if", "lif", "evol", eb.IF(), {"output": eb.AdapEvol()}])
def test_naming_a_neuron_for_an_imported_network_changes_the_neuron_alone(neuron):
    network, data = eb.load_network([np.eye(2)], layout="torch"), (0.9 * np.eye(2), [0, 1])
    default, named, paper = (
        eb.classify(network, data, backend="numpy", **options).settings
        for options in ({}, {"neuron": neuron}, {"neuron": neuron, "protocol": "paper"})
    )
    others = ["input", "rate_hz", "duration_ms", "dt_ms", "normalise"]
    assert [default[key] for key in others] == ["constant", 1000, 300, 1, "channel"]
    assert [named[key] for key in others] == [default[key] for key in others]
    assert [paper[key] for key in others] == ["poisson", 200, 200, 1, "channel"]
    assert (named["models"] == default["models"]) == (neuron == "if")


def test_constant_input_costs_the_operations_of_a_spike_on_every_step():
    network = eb.Network((1, 3, 3), [eb.Conv(np.ones((2, 1, 2, 2)))])
    x = np.array([[[1, 0, 0], [0, 1, 0], [0, 0, 0]]], float)  # in one window, and in four
    for kind in ("constant", "regular"):
        result = eb.classify(network, (x, [0]), input=kind, duration=7 * ms, backend="numpy")
        assert result.synaptic_operations.sel(layer="input") == 7 * 2 * (1 + 4)
