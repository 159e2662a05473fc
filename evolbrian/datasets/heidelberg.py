"""Spikes in the HDF5 layout of the Spiking Heidelberg Digits (Cramer et al. 2022)."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evolbrian.datasets.events import MICROSECOND, EventDataset
from evolbrian.errors import DataError
from evolbrian.isolated import open_hdf5

HDF5_SUFFIXES = (".h5", ".hdf5")
_CHANNELS = 700
_PARTS = ("spikes/times", "spikes/units", "labels")
_SPLIT = re.compile(r"(?<![a-z])(train|test)(?=\.h(df)?5$)", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class OpenEnded(EventDataset):
    """The file does not state its number of channels, so a network's own may replace it."""


def hdf5_split(path: Path) -> str | None:
    """The split that a file's name states."""
    match = _SPLIT.search(path.name)
    return match and match[1].lower()


def read_heidelberg(path: Path, name: str) -> EventDataset:
    arrays = open_hdf5(path).arrays
    if not arrays.keys() >= set(_PARTS):
        raise DataError(f"{path} must hold {', '.join(_PARTS)}, as the Heidelberg Digits do.")
    times, units, labels = (arrays[part] for part in _PARTS)
    if not times.ndim or list(map(np.shape, times)) != list(map(np.shape, np.atleast_1d(units))):
        raise DataError(f"The times and the units of {path} differ in their lengths.")
    recordings = [
        # The times are float16, in which microseconds would overflow.
        np.rec.fromarrays(
            [np.atleast_1d(t).astype(float) / MICROSECOND, np.atleast_1d(x)], names="t,x"
        )
        for t, x in zip(times, units, strict=True)
    ]
    highest = max((int(item["x"].max(initial=0)) for item in recordings), default=0)
    return OpenEnded(recordings, labels, (max(_CHANNELS, highest + 1),), name)
