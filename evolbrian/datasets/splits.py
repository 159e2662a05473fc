"""A training set with its test set."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from evolbrian.datasets.dataset import Dataset
from evolbrian.datasets.labels import are_counts, labels_of, numbered
from evolbrian.datasets.load import Data, load_dataset
from evolbrian.errors import DataError

_HELD_OUT = 0.2
_FULL_SIZES = {
    "emnist-balanced": (112_800, 18_800),
    "emnist-digits": (240_000, 40_000),
    "n-?mnist": (60_000, 10_000),
    "mnist": (60_000, 10_000),
}


def training_and_test(source: Any, test: Any, seed: int) -> tuple[Data, Data]:
    """A source that is not split in two gives a fifth of each class as its test set."""
    training = load_dataset(source, "train")
    testing = load_dataset(source if test is None else test, "test")
    if test is None and _are_the_same(training, testing):
        order = np.random.default_rng([seed, 6]).permutation(len(training))
        by_class = order[np.argsort(training.y[order], kind="stable")]
        held_out = np.sort(by_class[round(0.5 / _HELD_OUT) :: round(1 / _HELD_OUT)])
        if not len(held_out):
            raise DataError(f"{training.name} has too few items to hold some out for a test.")
        return _chosen(training, np.setdiff1d(order, held_out)), _chosen(training, held_out)
    if type(training) is not type(testing) or training.shape != testing.shape:
        raise DataError(f"The test set, {testing!r}, does not go with {training!r}.")
    names = training.classes or tuple(map(str, range(training.y.max() + 1)))
    if testing.classes or are_counts(names):  # each file numbers the words that it has
        labels = labels_of(testing)
        for label in sorted(set(labels) - set(names)):
            raise DataError(f"The test set has the label {label!r}, which the training set lacks.")
        testing = replace(testing, y=numbered(labels, names), classes=training.classes)
    elif testing.y.max() >= len(names):
        raise DataError(
            f"The test set has the class {testing.y.max()}, which the training set lacks."
        )
    return training, testing


def _are_the_same(one: Data, other: Data) -> bool:
    if not np.array_equal(one.y, other.y):
        return False
    if isinstance(one, Dataset) and isinstance(other, Dataset):
        return np.array_equal(one.x, other.x)
    return np.array_equal(*(getattr(part, "recordings", [0])[0] for part in (one, other)))


def _chosen(data: Data, items: np.ndarray) -> Data:
    if isinstance(data, Dataset):
        return replace(data, x=data.x[items], y=data.y[items])
    return replace(data, recordings=[data.recordings[item] for item in items], y=data.y[items])


def describe(training: Data, test: Data) -> str:
    """Results on part of a known set cannot be compared with published ones, so it says so."""
    text = f"{training.name}, {len(training):,} training and {len(test):,} test items"
    known = (
        full
        for name, full in _FULL_SIZES.items()
        if re.search(rf"\b{name}\b", training.name.lower())
    )
    full = next(known, (0, 0))
    is_part = len(training) < full[0] or len(test) < full[1]
    return text + f" (only part of the set's {full[0]:,} and {full[1]:,})" * is_part


def nearest_neighbour_accuracy(training: Any, test: Any) -> float:
    """The percentage of test items that have the class of the Euclidean nearest training item."""
    known = training.values().reshape(len(training), -1)
    parts = np.array_split(
        test.values().reshape(len(test), -1), 1 + len(test) * len(known) // 2**24
    )
    nearest = np.concatenate([cdist(part, known, "sqeuclidean").argmin(axis=1) for part in parts])
    return float(100 * np.mean(training.y[nearest] == test.y))
