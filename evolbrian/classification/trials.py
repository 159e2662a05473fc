"""Which items of a data set are run, and what identifies each for its noise."""

from collections import Counter
from hashlib import blake2b
from numbers import Integral
from typing import Any

import numpy as np

from evolbrian.codegen.noise import trial_keys
from evolbrian.datasets import Dataset, EventDataset
from evolbrian.errors import SettingError, check_integer


def choose_trials(name: str, trials: Any, available: int) -> np.ndarray:
    """Item numbers from None (all), a count (the first ones) or a list of them."""
    if trials is None:
        return np.arange(available)
    if isinstance(trials, Integral | float):
        if check_integer(name, trials) > available:
            raise SettingError(f"{name} is {trials}, but there are only {available} items.")
        return np.arange(int(trials))
    items = np.asarray(trials)
    if items.ndim != 1 or items.dtype.kind not in "iu" or not len(items):
        raise SettingError(f"{name} must be a count or a list of item numbers, not {trials!r}.")
    if items.min() < 0 or items.max() >= available:
        raise SettingError(f"The item numbers in {name} must lie from 0 to {available - 1}.")
    return items


def noise_keys(data: Dataset | EventDataset, items: np.ndarray, seed: int) -> np.ndarray:
    """A trial is known by its content, so that shuffling the data only shuffles the results.

    Copies of an item are numbered, so that each gets its own noise.
    """
    digests, copies = np.empty((2, len(items)), np.uint64)
    seen: Counter[bytes] = Counter()
    for start in range(0, len(items), 256):
        chosen = items[start : start + 256]
        contents = data.values(chosen) if isinstance(data, Dataset) else data.as_values(chosen).x
        for index, values in enumerate(contents, start):
            digest = blake2b(values.tobytes(), digest_size=8).digest()
            digests[index], copies[index] = int.from_bytes(digest), seen[digest]
            seen[digest] += 1
    return trial_keys(seed, digests, copies)
