import tarfile

import numpy as np
import pytest
from brian2 import ms
from datasets.writers import event_bytes, write
from hypothesis import given
from hypothesis import strategies as st

import evolbrian as eb
from evolbrian.errors import DataError, SettingError


def test_five_bytes_are_an_event(tmp_path):
    write(tmp_path / "Test/7/00001.bin", event_bytes((3, 33, 1, 2**23 - 1), (0, 2, 0, 1500)))
    write(tmp_path / "Test/2/00002.bin", event_bytes((0, 240, 0, 0), (1, 0, 0, 8)))
    write(tmp_path / "Train/5/00001.bin", event_bytes((0, 0, 0, 0)))
    data = eb.load_dataset(tmp_path)
    assert (data.y.tolist(), eb.load_dataset(tmp_path, "train").y.tolist()) == ([7, 2], [5])
    neurons, times = data.events(0)
    assert neurons.tolist() == [34 * 34 + 33 * 34 + 3, 2 * 34]
    np.testing.assert_allclose(times, [8.388607, 0.0015])
    np.testing.assert_allclose(data.events(1)[1], [8200e-6])


@pytest.mark.parametrize("content", [b"", bytes(7), event_bytes((34, 0, 0, 0))])
def test_a_damaged_recording_is_named(tmp_path, content):
    write(tmp_path / "3/00009.bin", content)
    with pytest.raises(DataError, match=r"00009\.bin"):
        eb.load_dataset(tmp_path).events(0)


@given(events=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9000)), max_size=30))
def test_each_event_takes_the_first_free_step(events):
    taken = set()
    for neuron, time in sorted(events):
        step = time // 1000
        while (neuron, step) in taken:
            step += 1
        taken.add((neuron, step))
    recording = np.array(events, [("x", int), ("t", int)])
    found = eb.EventDataset([recording], [0], (3,)).spikes(0, 1e-3)
    assert list(zip(*found, strict=True)) == sorted(taken)


def test_events_drive_the_input_over_many_windows_and_batches(backend):
    raster = np.random.default_rng(0).random((5, 600, 2, 2, 3)) < 0.1
    data = eb.EventDataset.from_raster(raster, np.zeros(5), 1 * ms)
    result = eb.classify(
        eb.Network((2, 2, 3), [eb.Dense(np.eye(12))]), data, backend=backend, batch=2
    )
    np.testing.assert_array_equal(result.output_counts, raster.sum(axis=1).reshape(5, 12))
    np.testing.assert_allclose(result.data["spikes"][:, 0], raster.sum(axis=(0, 2, 3, 4)) / 5)
    assert (result.settings["input"], result.settings["duration_ms"]) == ("events", 600)


def test_an_analog_network_takes_the_counts_of_events():
    raster = np.zeros((2, 100, 1))
    raster[0, :90:3], raster[1, :90:9] = 1, 1
    network = eb.load_network({"w": [[1.0], [0]], "b": [0, 20]})
    data = eb.EventDataset.from_raster(raster, [0, 1], 1 * ms)
    result = eb.classify(network, data, backend="numpy", readout="input")
    assert (result.ann_accuracy, result.accuracy) == (100, 100)
    with pytest.raises(SettingError, match="own events"):
        eb.classify(network, data, input="poisson")


def test_the_spiking_cnn_reads_n_mnist(shared, tmp_path):
    pytest.importorskip("nir")
    with tarfile.open(shared("data/n-mnist.tar.xz")) as archive:
        archive.extractall(
            tmp_path, (item for item in archive if "Test" in item.name), filter="data"
        )
    result = eb.classify(shared("models/cnn_sinabs.nir"), tmp_path / "n-mnist", backend="cpp")
    assert len(result) == 100
    assert result.accuracy >= 95
