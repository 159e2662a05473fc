"""A time series as a short sequence of views, each at several scales around one position."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from evolbrian.datasets.dataset import Dataset
from evolbrian.datasets.events import EventDataset
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.errors import DataError

POINTS = 256  # every series is resampled to this length
_MOST_FITTED = 2000


@dataclass(frozen=True)
class SeriesWindows:
    """Each step looks at the next position of the series, and gives these views:

    - windows of each of the `spans`, which are shares of the length, averaged down to a few taps;
    - the same windows of the series' difference from the mean training series;
    - the leading principal components of the whole series;
    - cosines of the position.

    The arrays, which `fit` finds, whiten each view in part and set its size.
    """

    length: int
    steps: int
    spans: list[float]
    mean: Any  # (POINTS,)
    level: Any  # (spans,): the mean of each window
    window_axes: Any  # (2 * spans, taps, taps)
    whole_axes: Any  # (POINTS, components)
    positions: Any  # (steps, cosines)

    @classmethod
    def fit(cls, data: Dataset) -> "SeriesWindows":
        steps, taps, spans, components, cosines = 32, 16, [1 / 16, 1 / 6, 0.4, 1.0], 32, 8
        x = _resampled(data.values(slice(None, None, 1 + len(data) // _MOST_FITTED)))
        windows = np.einsum("br,stkr->sbtk", x, _windows(steps, taps, tuple(spans)), optimize=True)
        level = windows.mean(axis=(1, 2, 3))
        shapes = windows - level[:, None, None, None]
        differences = windows - windows.mean(axis=1, keepdims=True)
        window_axes = [
            size * _axes(view.reshape(-1, taps), taps, whitening=0.6)
            for size, views in ((0.8, shapes), (0.65, differences))
            for view in views
        ]
        whole_axes = _axes(x - x.mean(axis=0), components, whitening=0.7)
        positions = 1.4 * np.cos(np.pi * np.outer(_centres(steps), np.arange(1, cosines + 1)))
        arrays = (x.mean(axis=0), level, np.array(window_axes), whole_axes, positions)
        return cls(data.shape[0], steps, spans, *(array.tolist() for array in arrays))

    @property
    def view_sizes(self) -> list[int]:
        views, taps, _ = np.shape(self.window_axes)
        return [*[taps] * views, len(self.whole_axes[0]), len(self.positions[0])]

    def encode(self, data: Dataset | EventDataset) -> SequenceDataset:
        if not isinstance(data, Dataset) or data.shape != (self.length,):
            raise DataError(
                f"The network was trained on series of {self.length} values, but the data's "
                f"items have the shape {data.shape}."
            )
        x = _resampled(data.values()).astype(np.float32)
        return SequenceDataset(x, data.y, data.name, data.classes, self.expand)

    def expand(self, x: Any) -> Any:
        """From (items, POINTS) to (items, steps, values), in NumPy or JAX."""
        xp = x.__array_namespace__()
        mean, axes = np.array(self.mean), np.array(self.window_axes)
        windows = _windows(self.steps, axes.shape[1], tuple(self.spans))
        # The mean goes first: in some sets the series differ only in their third digit.
        x = x - mean
        differences = (x @ windows.reshape(-1, POINTS).T).reshape(len(x), *windows.shape[:3])
        shapes = differences + (windows @ mean - np.reshape(self.level, (-1, 1, 1)))
        local = xp.moveaxis(xp.concatenate([shapes, differences], axis=1) @ axes, 1, 2)
        parts = [
            local.reshape(len(x), self.steps, -1),
            (x @ np.array(self.whole_axes))[:, None],
            np.array(self.positions),
        ]
        spread = [xp.broadcast_to(part, (len(x), self.steps, part.shape[-1])) for part in parts]
        return xp.concatenate(spread, axis=2)


def _centres(steps: int) -> np.ndarray:
    return (np.arange(steps) + 0.5) / steps


def _means_between(x: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean of each series between edges, given as shares of its length. Its ends are held."""
    length, widths = x.shape[1], np.diff(edges)[..., None]
    samples = math.ceil(2 * widths.max() * length)
    places = np.clip(
        (edges[..., :-1, None] + _centres(samples) * widths) * length - 0.5, 0, length - 1
    )
    means = [np.interp(places, np.arange(length), series).mean(axis=-1) for series in x]
    return np.array(means)


def _resampled(x: np.ndarray) -> np.ndarray:
    return _means_between(x, np.linspace(0, 1, POINTS + 1))


@cache
def _windows(steps: int, taps: int, spans: tuple[float, ...]) -> np.ndarray:
    """The share of each point in each tap, as (spans, steps, taps, POINTS)."""
    offsets = np.outer(spans, np.linspace(-0.5, 0.5, taps + 1))
    edges = _centres(steps)[:, None] + offsets[:, None]
    return np.ascontiguousarray(np.moveaxis(_means_between(np.eye(POINTS), edges), 0, -1))


def _axes(values: np.ndarray, count: int, whitening: float) -> np.ndarray:
    """Principal axes as columns, scaled so that the projections' mean square is 1. A `whitening`
    of 1 would give each the same variance. Axes along which nothing varies are zero."""
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
    if variances[0] <= 1e-20:
        return 0 * axes
    shares = np.maximum(variances / variances[0], 0)
    scales = (shares > 1e-9) * (shares + 1e-4) ** (-whitening / 2)
    return axes * scales / np.sqrt(np.mean(scales**2 * variances))
