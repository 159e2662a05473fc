"""Events as Tonic and the Heidelberg Digits keep them."""

from types import SimpleNamespace

import numpy as np
import pytest

import evolbrian as eb
from evolbrian.errors import DataError


def write_spikes(path, times, units, labels):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w") as file:
        for name, rows, dtype in [("times", times, np.float16), ("units", units, np.uint16)]:
            stored = file.create_dataset(f"spikes/{name}", len(rows), h5py.vlen_dtype(dtype))
            for number, row in enumerate(rows):
                stored[number] = np.array(row, dtype)
        file["labels"] = np.array(labels, np.uint16)
    return path


def test_the_layout_of_the_heidelberg_digits(tmp_path):
    write_spikes(tmp_path / "shd_train.h5", [[0.5]], [[699]], [19])
    test = write_spikes(tmp_path / "shd_test.h5", [[0.125, 0.25], [0.0625]], [[2, 2], [1]], [2, 1])
    data = eb.load_dataset(tmp_path)
    assert (data.shape, np.array(data.events(0)).tolist()) == ((700,), [[2, 2], [0.125, 0.25]])
    assert eb.load_dataset(test, "train").y.tolist() == [19]
    result = eb.classify(eb.Network(3, [eb.Dense(np.eye(3))]), test, backend="numpy")
    assert result.output_counts.tolist() == [[0, 0, 2], [0, 1, 0]]


def test_times_and_units_must_pair_up(tmp_path):
    with pytest.raises(DataError, match="differ in their lengths"):
        eb.load_dataset(write_spikes(tmp_path / "a.h5", [[0.5, 0.6]], [[1]], [0]))


class Items:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, item):
        return self.items[item]


class Camera(Items):
    """What evolbrian reads of a Tonic data set."""

    sensor_size = (4, 3, 2)
    targets = ()


def events(*rows):
    return np.array(list(rows), [("x", int), ("y", int), ("t", int), ("p", bool)])


def test_tonic_events():
    source = Camera([(events((3, 1, 2000, True)), "wave"), (events((0, 2, 0, False)), "clap")])
    data = eb.load_dataset(source)
    assert (data.shape, data.y.tolist(), data.classes) == ((2, 3, 4), [1, 0], ("clap", "wave"))
    assert np.array(data.events(0)).tolist() == [[12 + 4 + 3], [0.002]]


def test_tonic_frames_of_unequal_length_behind_a_cache():
    class Cached(Items):
        dataset = SimpleNamespace(sensor_size=(2, 1, 1))

    frames = np.array([[[3, 0]], [[1, 2]]], np.uint8)
    data = eb.load_dataset(Cached([(frames, 1), (frames[:1], 0), (frames, 0)]))
    assert data.values([1]).tolist() == [[[[3, 0]], [[0, 0]]]]
