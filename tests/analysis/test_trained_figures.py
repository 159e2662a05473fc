"""The figures of trained networks, with networks whose accuracy is known in the resume folder."""

import sys

import numpy as np
import pytest
from datasets.writers import idx_bytes, write
from evolbrian.analysis import regenerate, xor
from evolbrian.analysis.catalogue import CATALOGUE

import evolbrian as eb


def leave(folder, name, weights, **metadata):
    """A one-layer network, where an earlier call would have left the one that it trained."""
    layer = eb.Layer(eb.Dense(np.array(weights, float)), neuron=eb.IF())
    network = eb.Network(np.shape(weights)[1], [layer], {"spiking": True} | metadata)
    network.save(folder / "resume" / "networks" / f"{name}.npz")


def make(name, folder):
    return eb.figures(name, folder, full=True, data=folder, backend="numpy", progress=False)[name]


def test_xor_scores_each_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(xor, "TRIALS", 60)
    for seed in (1, 2, 3):
        leave(tmp_path, f"xor-bsnn-seed{seed}", [[0, 0, 1], [0, 0, 0]])  # says + at every cue
        leave(tmp_path, f"xor-control-seed{seed}", np.zeros((2, 3)))  # says nothing
    numbers = make("delayed-xor", tmp_path).numbers
    for seed, rows in numbers["scores"].groupby("seed"):
        inputs = eb.delayed_xor(60, [seed, 5]).inputs
        pulses = np.array(
            [part.sum(0)[:2] for part in np.split(inputs, np.flatnonzero(inputs[:, 2]))[:-1]]
        )
        equal, single = pulses.max(1) == 2, pulses.sum(1) == 1
        assert list(rows.accuracy_percent) == pytest.approx(
            [100 * equal.mean(), 100 * single.mean()]
        )
    assert np.array_equal(numbers["stream"]["BSNN +"], numbers["stream"].go)


def test_series_table_has_controls_and_names_what_is_missing(tmp_path):
    random, folder = np.random.default_rng(0), tmp_path / "ucr" / "GunPoint"
    folder.mkdir(parents=True)
    sets = {}
    for split, count in (("TRAIN", 12), ("TEST", 40)):
        x, y = np.eye(4)[random.integers(4, size=count)], np.arange(count) % 2
        x *= random.uniform(0.5, 1, (count, 1)).round(4)
        np.savetxt(folder / f"GunPoint_{split}.tsv", np.c_[y + 1, x], "%g", "\t")
        sets[split] = x, y
    leave(tmp_path, "ucr-GunPoint-12-bsnn-seed1", [[1, 1, 0, 0], [0, 0, 1, 1]])
    leave(tmp_path, "ucr-GunPoint-12-control-seed1", [[1, 1, 1, 1], [0, 0, 0, 0]])
    result = make("bsnn-series", tmp_path)
    (known, labels), (x, y) = sets.values()
    nearest = labels[np.linalg.norm(x[:, None] - known, axis=2).argmin(1)]
    expected = [100 * np.mean(x.argmax(1) // 2 == y), 50, 100 * np.mean(nearest == y)]
    assert list(result.numbers["scores"].accuracy_percent) == pytest.approx(expected)
    assert result.summary()["Paper's BSNN"].tolist() == ["98.7", "98.7"]
    assert len(result.numbers.settings["missing"]) == 24
    assert "Yoga" in result.numbers.caption


def test_part_of_an_image_set_is_labelled_so(tmp_path):
    shown = np.arange(20) % 4
    for split in ("train", "t10k"):
        files = {"images-idx3": 255 * np.eye(4)[shown].reshape(-1, 2, 2), "labels-idx1": shown % 3}
        for role, array in files.items():
            write(tmp_path / "mnist" / f"{split}-{role}-ubyte", idx_bytes(array))
    leave(tmp_path, "mnist-20-bsnn-seed1", np.eye(4)[:3])  # silent on a quarter
    leave(tmp_path, "mnist-20-control-seed1", np.eye(4)[:3] * [1, 0, 0, 0])
    (row,) = make("bsnn-images", tmp_path).summary().values.tolist()
    assert row == ["mnist (part)", "20 / 20", "75.00", "25.00", "99.22", "95.72"]


def test_without_the_extra_the_others_still_finish(monkeypatch):
    for module in [name for name in sys.modules if name.startswith("evolbrian.training")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "optax", None)
    few = {name: CATALOGUE[name] for name in ("delayed-xor", "bsnn-series", "epsilon")}
    monkeypatch.setattr(regenerate, "CATALOGUE", few)
    results = eb.figures()
    assert list(results) == ["epsilon"]
    assert "[train]" in results.skipped["delayed-xor"]
    assert "--full" in results.skipped["bsnn-series"]
