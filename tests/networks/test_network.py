import zipfile

import brian2
import numpy as np
import pytest
from brian2 import ms
from hypothesis import given, settings
from hypothesis import strategies as st
from support import REFERENCE, connections, every_kind_of_layer, networks

import evolbrian as eb
from evolbrian.errors import DataError, ModelError

SHAPE = (4, 6, 7)


def by_definition(connection, x):
    """One output value at a time."""
    window = connection.window
    out = np.zeros(connection.output_shape(x.shape))
    for channel, row, column in np.ndindex(out.shape):
        taps = {
            (i, j): (
                row * window.stride[0] + i * window.dilation[0] - window.padding[0],
                column * window.stride[1] + j * window.dilation[1] - window.padding[2],
            )
            for i, j in np.ndindex(window.size)
        }
        inside = {
            tap: at
            for tap, at in taps.items()
            if 0 <= at[0] < x.shape[1] and 0 <= at[1] < x.shape[2]
        }
        if isinstance(connection, eb.Conv):
            depth = connection.weights.shape[1]
            first = channel // (len(out) // connection.groups) * depth
            value = sum(
                x[first : first + depth, *at] @ connection.weights[channel, :, *tap]
                for tap, at in inside.items()
            )
        elif isinstance(connection, eb.MaxPool):
            value = max(x[channel, *at] for at in inside.values())
        else:
            value = sum(x[channel, *at] for at in inside.values())
            value /= np.broadcast_to(connection.divisor, out.shape[1:])[row, column]
        out[channel, row, column] = value
    return out


@settings(max_examples=40)
@given(st.sampled_from(["conv", "average", "max"]).flatmap(lambda kind: connections(SHAPE, kind)))
def test_windows_follow_their_definition(connection):
    x = np.random.default_rng(0).normal(size=SHAPE)
    np.testing.assert_allclose(
        connection.apply(x[None])[0], by_definition(connection, x), atol=1e-12
    )


def test_forward_applies_relu_to_all_but_the_last_layer():
    network = eb.Network(2, [eb.Dense([[1, -1], [-1, 1]], bias=[0, 0.5]), eb.Dense([[-1, -2]])])
    assert network.forward([[3, 1], [0, 1]]).tolist() == [[-2], [-3]]


@pytest.mark.parametrize(("name", "accuracy"), [("fashion-dense", 90.8), ("fashion-conv", 91.7)])
def test_reference_networks_have_their_analog_accuracy(name, accuracy):
    data = eb.load_dataset("fashion-mnist")
    predictions = eb.load_network(REFERENCE[name]).forward(data.values()).argmax(axis=1)
    assert 100 * np.mean(predictions == data.y) == pytest.approx(accuracy, abs=0.05)


@settings(max_examples=15)
@given(networks(depth=3))
def test_saving_keeps_the_forward_pass(tmp_path_factory, network):
    path = tmp_path_factory.mktemp("saved") / "a b é.npz"
    network.save(path)
    x = np.random.default_rng(0).random((2, *network.input_shape))
    np.testing.assert_array_equal(eb.load_network(path).forward(x), network.forward(x))


def test_saving_keeps_names_models_and_recurrence(tmp_path):
    layers = list(every_kind_of_layer().layers)
    layers[-1] = eb.Layer(*layers[-1].connections, name="out; }", neuron=eb.LIF(I=np.arange(7)))
    network = eb.Network((3, 9, 11), layers, {"name": "mine"})
    network.save(tmp_path / "net.npz")
    loaded = eb.load_network(tmp_path / "net.npz")
    assert repr(loaded) == repr(network)
    assert loaded.is_recurrent
    assert loaded.output.neuron.to_json() == network.output.neuron.to_json()


def test_a_pickle_inside_a_file_is_never_run(tmp_path):
    eb.Network(2, [eb.Dense(np.eye(2))]).save(tmp_path / "net.npz")
    with zipfile.ZipFile(tmp_path / "net.npz", "a") as archive, archive.open("x.npy", "w") as entry:
        np.save(entry, np.array([{}]), allow_pickle=True)
    with pytest.raises(DataError, match="Cannot read"):
        eb.load_network(tmp_path / "net.npz")


def test_truncated_and_newer_files_are_refused(tmp_path, monkeypatch):
    path, network = tmp_path / "net.npz", eb.Network(2, [eb.Dense(np.eye(2))])
    network.save(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match="Cannot read"):
        eb.load_network(path)
    with monkeypatch.context() as patch:
        patch.setattr("evolbrian.storage.FORMAT_VERSION", 99)
        network.save(path)
    with pytest.raises(DataError, match="format version 99"):
        eb.load_network(path)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fill_the_disk(file, array, **options):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    eb.Network(2, [eb.Dense(np.eye(2))]).save(tmp_path / "net.npz")
    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    with pytest.raises(DataError, match="No space left"):
        eb.Network(3, [eb.Dense(np.eye(3))]).save(tmp_path / "net.npz")
    assert eb.load_network(tmp_path / "net.npz").input_shape == (2,)
    assert [path.name for path in tmp_path.iterdir()] == ["net.npz"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: eb.Network(3, [eb.Dense(np.ones((3, 2)))]), r"'dense1'.*\(3, 2\) \(out, in\)"),
        (lambda: eb.Network(3, [eb.Conv(np.ones((1, 1, 2, 2)))]), "channels, rows, columns"),
        (lambda: eb.Network((2, 5, 5), [eb.Conv(np.ones((1, 1, 2, 2)))]), "2 channel"),
        (lambda: eb.Network((1, 2, 2), [eb.AveragePool(3)]), "does not fit"),
        (lambda: eb.Network(2, [eb.Dense(np.eye(2), bias=[1, 2, 3])]), "bias of shape"),
        (lambda: eb.Network(2, [eb.Dense(np.eye(2), source="inptu")]), "Did you mean 'input'"),
        (lambda: eb.Network((1, 9999, 9999), [eb.AveragePool(1)]), "limit"),
        (lambda: eb.Dense([[np.nan]]), "NaN"),
        (lambda: eb.Conv(np.ones((1, 1, 2, 2)), stride=0), "stride"),
    ],
)
def test_wrong_descriptions_are_named(make, message):
    with pytest.raises(ModelError, match=message):
        make()


def test_channels_last_data_is_not_silently_reshaped():
    with pytest.raises(DataError, match="Put the channels first"):
        eb.Network(SHAPE, [eb.AveragePool(2)]).forward(np.zeros((1, 6, 7, 4)))


def delayed_network():
    """Input 0 arrives after 3 ms, and the layer's own spikes come back after 1 + 4 ms."""
    echo = eb.Dense([[1.0]], source="cell", delay=4 * ms)
    forward = eb.Dense([[1.0, 0]], delay="3*ms"), eb.Dense([[0, 1.0]])
    return eb.Network(2, [eb.Layer(*forward, echo, name="cell")])


@pytest.mark.parametrize(
    "neuron", [eb.IF(), eb.Neuron("dv/dt = -v/(9*ms) : 1", "v > 0.5", "v = 0", dt=ms)]
)
def test_connections_have_delays(neuron, backend, tmp_path):
    delayed_network().save(tmp_path / "delays.npz")
    raster = np.zeros((2, 15, 2))
    raster[0, 1, 0] = raster[1, 2, 1] = 1
    data = eb.EventDataset.from_raster(raster, [0, 0], ms)
    options = {"record": "spikes", "record_trials": 2, "batch": 1, "backend": backend}
    spikes = eb.classify(tmp_path / "delays.npz", data, neuron, **options).traces["cell"].spikes
    assert [np.flatnonzero(row).tolist() for row in spikes.values] == [[4, 9, 14], [2, 7, 12]]


@pytest.mark.parametrize("synapses", ["stock", "shared"])
def test_delays_hold_in_a_users_script(synapses):
    source = brian2.SpikeGeneratorGroup(2, [0], [1] * ms, dt=ms)
    layers = eb.build(delayed_network(), eb.IF(), source, synapses=synapses)
    monitor = brian2.SpikeMonitor(layers.output)
    brian2.Network(source, layers, monitor).run(15 * ms)
    assert np.round(monitor.t / ms).tolist() == [4, 9, 14]
