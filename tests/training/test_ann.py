import json
import shlex

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brian2 import Hz, ms
from click.testing import CliRunner

import evolbrian as eb
from evolbrian.cli.main import commands
from evolbrian.errors import DataError, SettingError
from evolbrian.training.ann_counts import CountModel, Trials
from evolbrian.training.ann_objective import shifted
from evolbrian.training.initial import random_network
from evolbrian.training.muon import equalised

MIXED = "10x10-4c3-2s-6c2p1-2m-20-8"


def draw(network, x, rate, steps, gain, **options):
    connections = [layer.connections[0] for layer in network.layers]
    weights = [getattr(item, "weights", None) for item in connections]
    trials = Trials(*(jnp.full((len(x), 1), float(value)) for value in (rate, steps, 1 / gain)))
    model = CountModel(connections, **options)
    return jax.jit(model.draw)(weights, network.as_batch(x), trials, jax.random.key(0))


def test_the_exact_model_is_the_ann():
    network, x = random_network(MIXED, 1), np.random.default_rng(0).random((3, 10, 10), "f")
    _, charge = draw(network, x, 0.1, 50, 1, is_exact=True, is_poisson=False)
    np.testing.assert_allclose(charge / 5, network.logits(x), atol=1e-5)


def test_input_counts_are_binomial():
    counts, _ = draw(random_network("1-2", 0), np.full((20_000, 1), 0.5, "f"), 0.6, 50, 1)
    assert (counts.mean(), counts.var()) == pytest.approx((50 * 0.3, 50 * 0.3 * 0.7), rel=0.02)


@pytest.mark.parametrize(("rate", "steps", "gain"), [(0.2, 150, 1), (0.2, 100, 30), (1, 30, 3)])
def test_drawn_counts_are_closer_to_simulated_ones_than_the_anns(rate, steps, gain):
    network = random_network("10x10-6c3-2s-60-2", 2)
    x = np.repeat(np.random.default_rng(0).random((1, 10, 10), "f"), 30, axis=0)
    result = eb.classify(
        network, (x, [0] * 30), eb.IF(E=gain), rate=1000 * rate * Hz, duration=steps * ms,
        record={"dense3": "spikes"}, record_trials=30, seed=1, backend="numpy",
    )  # fmt: skip
    simulated = result.traces["dense3"].spikes.sum("time").mean("trial").values
    drawn = np.mean(draw(network, x, rate, steps, gain)[0], axis=0)
    analog = network.activations(x[:1])["dense3"][0] * rate * steps * gain**3
    assert simulated.max() > 5
    assert np.corrcoef(drawn, simulated)[0, 1] > 0.95
    assert np.abs(drawn - simulated).mean() < np.abs(analog - simulated).mean() / 1.5


@pytest.mark.parametrize("shape", [(10, 50), (64, 3, 5, 5), (100, 7), (257, 300)])
def test_muon_keeps_an_updates_directions_and_equalises_their_sizes(shape):
    update = np.random.default_rng(0).normal(size=shape) + 0.5
    block = slice(86) if len(update) > 128 else slice(None)
    before, after = (
        np.reshape(item, (len(update), -1))[block] for item in (update, equalised(update))
    )
    left, _, right = np.linalg.svd(before, full_matrices=False)
    sizes = left.T @ after @ right.T / (0.2 * max(before.shape) ** 0.5)
    np.testing.assert_allclose(sizes, np.eye(len(sizes)), atol=0.35)
    np.testing.assert_allclose(sizes, np.diag(np.diag(sizes)), atol=1e-3)


def test_a_shift_moves_an_image_by_at_most_a_pixel():
    images = np.zeros((2000, 1, 3, 3))
    images[:, 0, 1, 1] = 1
    places = np.mean(shifted(images, jax.random.key(0), 0.4), axis=(0, 1))
    np.testing.assert_allclose(places, np.outer([0.2, 0.6, 0.2], [0.2, 0.6, 0.2]), atol=0.03)


def test_a_trained_network_keeps_its_accuracy_on_every_neuron():
    data = eb.load_dataset("fashion-mnist")
    x = data.x[:, 1::2, 1::2]
    network = eb.train_ann("14x14-60-10", (x[:9000], data.y[:9000]), epochs=15, seed=0)
    assert all(network.bias(layer) is None for layer in network.layers)
    test = x[9500:], data.y[9500:]
    means = np.array([x[data.y == label].mean(axis=0) for label in range(10)])
    nearest_mean = np.linalg.norm(test[0][:, None] - means, axis=(2, 3)).argmin(axis=1)
    for neuron in ["if", "adap-evol"]:
        result = eb.classify(network, test, neuron, rule="released", seed=1, backend="numpy")
        assert result.ann_accuracy > 100 * np.mean(nearest_mean == test[1]) + 8
        assert result.accuracy > result.ann_accuracy - 3  # 500 items: a point is noise


def bars(count, seed):
    """Noisy images of a horizontal or a vertical bar."""
    random = np.random.default_rng(seed)
    x, y = random.random((count, 6, 6)) * 0.2, random.integers(0, 2, count)
    for image, label, place in zip(x, y, random.integers(1, 5, count), strict=True):
        (image.T if label else image)[place] = 1
    return x, y


def test_the_command_tests_and_records_how_to_repeat_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = bars(200, 0)
    np.savez("my bars.npz", x=x, y=y)
    arguments = ["train", "ann", "6x6-6c3-2s-2", "--data", "my bars.npz", "--epochs", "150"]
    printed = json.loads(CliRunner().invoke(commands, [*arguments, "--json"]).stdout)
    assert (printed["test_accuracy"], printed["ann_accuracy"]) == (100, 100)
    assert printed["training"]["items"] == 160  # the others are the test

    again = shlex.split(printed["training"]["command"])[1:]
    assert "ann-2.npz" in CliRunner().invoke(commands, again).stdout
    first, second = (eb.load_network(name) for name in ("ann.npz", "ann-2.npz"))
    np.testing.assert_array_equal(first.logits(x), second.logits(x))
    assert first.output.connections[0].weights.dtype == np.float16


def test_signed_values_are_trained_and_run_as_constant_input():
    x = np.random.default_rng(0).normal(size=(300, 4))
    y = x[:, 0] > x[:, 1]
    network = eb.train_ann("4-16-2", (x[:200], y[:200]), epochs=200, seed=0)
    result = eb.classify(network, (x[200:], y[200:]), backend="numpy")
    assert result.settings["input"] == "constant"
    assert result.accuracy > 90


def test_recordings_of_events_are_learnt():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 60)
    raster = random.random((60, 100, 6)) < np.array([[0.2, 0.05] * 3, [0.05, 0.2] * 3])[y, None]
    events = eb.EventDataset.from_raster(raster.astype(int), y, 1 * ms)
    network = eb.train_ann("6-12-2", events, epochs=200, seed=0)
    assert eb.classify(network, events, backend="numpy").accuracy > 95


@pytest.mark.parametrize(
    ("architecture", "labels", "options", "error", "message"),
    [
        ("5x5-2", [0, 1], {}, DataError, "takes items of shape"),
        ("6x6-2", [0, 2], {}, DataError, "label 2"),
        ("6x6-2", [1, 1], {}, DataError, "same label"),
        ("6x6-2", [0, 1], {"dropout": 1}, SettingError, "dropout"),
        ("cnov", [0, 1], {}, SettingError, "Did you mean 'conv'"),
    ],
)
def test_a_mistake_is_named(architecture, labels, options, error, message):
    with pytest.raises(error, match=message):
        eb.train_ann(architecture, (bars(2, 0)[0], labels), **options)
