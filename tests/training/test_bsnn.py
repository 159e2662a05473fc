import json
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from brian2 import ms
from hypothesis import given, settings
from hypothesis import strategies as st
from support import wait_for

import evolbrian as eb
from evolbrian.datasets.encodings import Frames
from evolbrian.datasets.series_windows import POINTS, SeriesWindows
from evolbrian.datasets.splits import describe, nearest_neighbour_accuracy, training_and_test
from evolbrian.errors import DataError
from evolbrian.training.augmentation import distort


def bumps(count, seed, length=90):
    """One or two bumps, anywhere in the series."""
    generator = np.random.default_rng(seed)
    y, places = np.arange(count) % 2, generator.uniform(0.2, 0.7, (count, 1))
    t = np.linspace(0, 1, length) - places
    x = np.exp(-((t / 0.03) ** 2)) + y[:, None] * np.exp(-(((t - 0.12) / 0.03) ** 2))
    return x + 0.1 * generator.normal(size=x.shape), y


@settings(max_examples=25, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 40))
def test_xor_streams_follow_the_rules(seed, trials):
    stream = eb.delayed_xor(trials, seed)
    cues = np.flatnonzero(stream.inputs[:, 2])
    assert len(cues) == trials and set(np.diff(cues)) <= set(range(9, 16))
    ideal = np.zeros((len(stream.inputs), 2), bool)
    for before, cue in zip([-4, *cues], cues, strict=False):
        steps, signs = np.nonzero(stream.inputs[max(before, 0) : cue, :2])
        steps += max(before, 0)
        assert len(set(steps)) == len(signs) in (1, 2)
        assert before + 4 <= steps.min() and steps.max() <= cue - 2
        if len(signs) == 2:
            ideal[cue + seed % 4, int(signs[0] != signs[1])] = True
    assert stream.correct(ideal).all()
    assert stream.correct(0 * ideal).sum() == trials - ideal.sum()
    ideal[cues[-1] - 1, 0] = True
    assert stream.correct(ideal).tolist() == [True] * (trials - 1) + [False]


@pytest.mark.slow
def test_xor_is_learned():
    assert eb.train_bsnn("xor", seed=7).test_accuracy >= 99.5


def test_a_killed_command_resumes_and_reports_the_accuracy_of_the_saved_network(tmp_path):
    for split, (x, y) in {"TRAIN": bumps(24, 0), "TEST": bumps(100, 1)}.items():
        np.savetxt(tmp_path / f"Bumps_{split}.tsv", np.c_[2 * y - 1, x], delimiter="\t")
    out = tmp_path / "work" / "bsnn.npz"  # the name that it takes without --out
    out.parent.mkdir()
    command = [sys.executable, "-m", "evolbrian", "train", "bsnn", "--data", tmp_path]
    command += ["--hidden", "40", "--epochs", "400", "--json"]
    with subprocess.Popen([*command, "--seed", "3"], cwd=out.parent) as killed:
        wait_for(out.with_suffix(".npz.checkpoint").exists)
        killed.kill()
    assert killed.returncode == -signal.SIGKILL and not out.exists()
    printed = json.loads(subprocess.check_output(command, cwd=out.parent))
    assert printed["seed"] == 3
    assert printed["test_accuracy"] == eb.classify(out, tmp_path, progress=False).accuracy
    assert printed["test_accuracy"] > max(90, printed["nearest_neighbour_accuracy"])
    assert list(out.parent.iterdir()) == [out]
    with pytest.raises(DataError, match="series of 90 values"):
        eb.classify(out, bumps(4, 0, length=80))


def test_recordings_are_learned_from_their_frames():
    generator = np.random.default_rng(0)
    y = np.arange(120) % 3
    raster = (
        generator.random((120, 60, 6))
        < np.where(np.arange(6) // 2 == y[:, None], 0.3, 0.02)[:, None]
    )
    data = eb.EventDataset.from_raster(raster, y, 1 * ms)
    options = {"hidden": 16, "epochs": 40, "learning_rate": 0.02, "seed": 1, "progress": False}
    result = eb.train_bsnn(data, bifurcation=False, **options)
    assert result.test_accuracy > 90 and "96 training and 24 test" in result.data
    assert [len(layer.connections) for layer in result.network.layers] == [1, 1]

    neurons, steps = Frames(0.003, 20, 0.001).encode(data).spikes(5, 0.001)
    expected = np.argwhere(raster[5].reshape(20, 3, 6).any(axis=1).T)
    np.testing.assert_array_equal(np.c_[neurons, steps], expected)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(2, 3000), st.floats(1e-3, 1e4), st.floats(-100, 100))
def test_the_series_encoding_does_not_depend_on_the_unit(length, scale, offset):
    x, y = bumps(6, 0, length)
    products = []
    for data in (eb.Dataset(x, y), eb.Dataset(scale * (x + offset), y)):
        encoded = SeriesWindows.fit(data).encode(data)
        assert encoded.x.shape == (6, POINTS)
        values = encoded.values().reshape(6, -1)
        products.append(values @ values.T)  # the sign of a principal axis is arbitrary
    np.testing.assert_allclose(*products, atol=0.01 * products[0].max())


def test_distortion_moves_a_picture_a_little_and_all_its_channels_alike():
    picture = np.zeros((50, 2, 28, 28), np.float32)
    picture[..., 10:18, 10:18] = 1
    np.testing.assert_allclose(distort(picture, jax.random.key(0), strength=0), picture, atol=1e-5)
    moved = np.asarray(distort(picture, jax.random.key(0), order=0))
    assert set(moved.ravel()) == {0, 1} and (moved[:, 0] == moved[:, 1]).all()
    assert 0.5 < (moved * picture).sum() / picture.sum() < 0.9


def test_a_set_with_no_test_split_is_never_tested_on_its_training_items():
    training, test = training_and_test((np.arange(50)[:, None], np.arange(50) % 2), None, seed=1)
    assert sorted([*training.x.ravel(), *test.x.ravel()]) == list(range(50))
    assert np.bincount(test.y).tolist() == [5, 5]


def test_parts_of_known_sets_are_labelled(shared):
    part = next(shared("data/emnist").glob("emnist-digits-train-*-images*"))
    assert "only part of the set's 240,000" in describe(*training_and_test(part, None, 1))
    assert "part" not in describe(*training_and_test(shared("data/mnist"), None, 1))


def test_nearest_neighbour():
    x = np.array([[0.0, 0], [3, 3], [1, 1.4], [2, 1.1], [9, 9]])
    known, asked = eb.Dataset(x[:2], [0, 1]), eb.Dataset(x[2:], [0, 1, 0])
    assert nearest_neighbour_accuracy(known, asked) == pytest.approx(200 / 3)
