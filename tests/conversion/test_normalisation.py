import numpy as np
import pytest
from brian2 import Hz, ms
from hypothesis import given
from hypothesis import strategies as st

import evolbrian as eb
from evolbrian.conversion.calibration import Peaks
from evolbrian.errors import SettingError

RANDOM = np.random.default_rng(1)
X = RANDOM.random((40, 1, 8, 8))


def weights(gain=1.0, offset=0.0):
    """A convolution whose channels differ in scale, a max pool and two dense layers."""
    random = np.random.default_rng(2)
    kernels = random.normal(size=(4, 1, 3, 3)) * np.reshape([1, 2, 1, 3], (4, 1, 1, 1))
    hidden, last = random.normal(size=(12, 36)), random.normal(size=(4, 12))
    partial = eb.load_network([kernels * gain, np.full(4, gain), hidden, last], "8x8-4c3-2m-12-4o")
    centre = partial.forward(X).mean(axis=0)
    return [kernels * gain, np.full(4, gain), hidden, last, offset - centre]


def imported(gain=1.0, offset=0.0):
    return eb.load_network(weights(gain, offset), "8x8-4c3-2m-12-4o")


def labelled(network):
    return X, network.forward(X).argmax(1)


def run(network, data, **options):
    return eb.classify(network, data, backend="numpy", seed=0, **options)


def test_max_brings_each_hidden_layer_to_the_ceiling():
    peaks = eb.normalise(imported(30), X, "max", ceiling=2).activations(X)
    assert [peaks[name].max() for name in ("conv1", "pool2", "dense3")] == pytest.approx([2] * 3)


def test_percentile_and_channel_bring_their_percentile_to_one():
    def level(values):
        return np.percentile(values[values > 0], 90, method="inverted_cdf")

    layer = eb.normalise(imported(), X, "percentile", percentile=90).activations(X)["conv1"]
    assert level(layer) == pytest.approx(1, rel=1e-3)
    channels = eb.normalise(imported(), X, "channel", percentile=90).activations(X)["conv1"]
    assert [level(channels[:, k]) for k in (1, 3)] == pytest.approx([1, 1], rel=1e-2)


def test_model_needs_no_data_and_its_bound_is_reached():
    first, second = np.array([[2.0, -1, 3], [1, 1, -9]]), np.array([[1.0, -1]])
    network = eb.normalise(
        eb.Network(3, [eb.Dense(first, bias=[1, 0]), eb.Dense(second)]), method="model"
    )
    corners = np.array(list(np.ndindex(2, 2, 2)), float)
    assert [values.max() for values in network.activations(corners).values()] == pytest.approx(
        [1] * 3
    )


@given(seed=st.integers(0, 99), percentile=st.floats(1, 100), chunks=st.integers(1, 5))
def test_streamed_percentiles_equal_those_of_all_the_values(seed, percentile, chunks):
    values = np.random.default_rng(seed).normal(size=(20, 3, 7)).clip(0)
    peaks = Peaks(percentile, len(values))
    for chunk in np.array_split(values, chunks):
        peaks.add(chunk)
    for channel, found in zip(values.swapaxes(0, 1), peaks.levels(), strict=True):
        positive = channel[channel > 0]
        assert (
            np.mean(positive > found)
            <= 1 - percentile / 100 + 1e-9
            < np.mean(positive >= found) + 2e-9
        )


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-3, 0), (1e3, 0), (1, -500)])
def test_the_default_works_at_any_scale_and_with_negative_logits(gain, offset):
    network = imported(gain, offset)
    assert offset == 0 or network.forward(X).max() < 0
    result = run(network, labelled(network))
    assert len(set(result.predictions)) > 2
    assert result.accuracy >= 95
    assert result.settings["normalise"] == "channel"


@pytest.mark.parametrize("pools", [[eb.MaxPool(6)], [eb.MaxPool(2), eb.AveragePool(3)]])
def test_classes_that_come_out_of_a_pool_keep_one_scale(pools):
    network = eb.Network((1, 8, 8), [eb.Conv(weights()[0]), *pools])
    before, after = (np.diff(item.forward(X)) for item in (network, eb.normalise(network, X)))
    np.testing.assert_allclose(after / after.std(), before / before.std(), atol=1e-6)


def test_model_copes_with_negative_logits():
    network = eb.Network(2, [eb.Dense(np.array([[-1.0, -2], [-2, -1]]), bias=[-5, -5])])
    assert run(network, (np.eye(2), [0, 1]), normalise="model").accuracy == 100


def test_classes_in_output_maps_are_numbered_as_the_logits():
    network = eb.Network((2, 1, 3), [eb.Conv(np.ones((2, 1, 1, 1)), groups=2)])
    result = run(network, (np.eye(6), np.arange(6)), duration=5 * ms)
    assert (result.accuracy, result.predictions.tolist()) == (100, list(range(6)))
    np.testing.assert_array_equal(result.output_counts, 5 * np.eye(6))


def test_calibration_reads_neither_labels_nor_order_nor_the_number_of_trials():
    network, order = imported(), RANDOM.permutation(len(X))
    counts = run(network, labelled(network), duration=30 * ms).output_counts
    shuffled = run(network, (X[order], np.zeros(len(X))), duration=30 * ms, trials=9)
    np.testing.assert_array_equal(shuffled.output_counts, counts[order[:9]])


def test_normalising_beforehand_gives_the_same_spikes_at_any_rate():
    network, options = imported(), {"neuron": "evol", "rate": 100 * Hz, "duration": 50 * ms}
    expected = run(network, labelled(network), **options).output_counts
    found = run(eb.normalise(network, X), labelled(network), **options).output_counts
    assert expected.sum() > 100
    np.testing.assert_array_equal(found, expected)


def test_none_and_hand_built_networks_keep_their_weights():
    matrix, data = np.array([[0.25, 0], [0, -1], [0.5, 0]]), (np.ones((1, 2)), [2])
    for network, options in [
        (eb.load_network({"fc.weight": matrix}), {"normalise": "none"}),
        (eb.Network(2, [eb.Dense(matrix)]), {}),
    ]:
        result = run(network, data, duration=20 * ms, **options)
        assert result.output_counts.tolist() == [[5, 0, 10]]
        assert result.settings["normalise"] == "none"


def test_biases_and_standardisation_follow_the_input_rate():
    network = eb.load_network({"w": [[0.5], [0.25]], "b": [0.25, 0.5]}, mean=0.5, std=0.5)
    options = {"input": "regular", "duration": 400 * ms, "normalise": "none"}
    for rate in (250, 1000):
        counts = run(network, ([[1.0]], [0]), rate=rate * Hz, **options).output_counts
        np.testing.assert_allclose(counts, 0.75 * rate * 0.4, atol=1)


def test_a_signed_maximum_spikes_as_its_analog_form():
    kernels, bias, *others = weights()
    norm = [np.array([1, -1, -2, 1.0]), np.ones(4), np.zeros(4), np.ones(4)]
    network = eb.load_network([kernels, bias, *norm, *others], "8x8-4c3-relu-bn-2m-12-4o")
    report = run(network, labelled(network), report=True).report
    assert min(figures["correlation"] for figures in report.layers.values()) > 0.98


def test_the_report_counts_silent_and_saturated_neurons(tmp_path, backend):
    hidden = eb.Dense(np.array([[-1.0], [0.001], [0.5], [3]]))
    network = eb.Network(1, [hidden, eb.Dense(np.zeros((2, 4)))])
    options = {"duration": 100 * ms, "report": True, "out": tmp_path / "result.npz"}
    eb.classify(network, ([[1.0]], [0]), backend=backend, **options)
    report = eb.load_result(tmp_path / "result.npz").report
    correlation = np.corrcoef([0, 0.001, 0.5, 3], [0, 0, 0.5, 1])[0, 1]
    expected = {"correlation": correlation, "silent": 0.5, "ann_silent": 0.25, "saturated": 0.25}
    assert report.layers["dense1"] == pytest.approx(expected)
    assert report.layers["dense2"]["correlation"] is None
    assert "50.0%" in repr(report)
    assert [ax.get_title() for ax in report.plot().axes] == ["dense1", "dense2"]


@pytest.mark.parametrize(
    "options",
    [
        {"normalise": "mean"},
        {"percentile": 0},
        {"normalise": "none", "calibration": X},
        {"normalise": "max", "percentile": 99},
    ],
)
def test_wrong_settings_are_refused(options):
    with pytest.raises(SettingError):
        run(imported(), labelled(imported()), **options)


def test_a_foreign_export_spikes_at_its_analog_accuracy(shared):
    pytest.importorskip("onnx")
    result = eb.classify(
        shared("models/cntk.onnx"), shared("data/mnist"), trials=1000, backend="cpp"
    )
    assert result.accuracy >= result.ann_accuracy - 1 >= 97
