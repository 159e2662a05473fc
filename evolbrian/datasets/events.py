"""Labelled recordings of events, which drive a network's input neurons directly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from brian2 import second

from evolbrian.datasets.dataset import Dataset, class_indices
from evolbrian.errors import DataError
from evolbrian.model.quantities import positive_setting
from evolbrian.networks.windows import Shape

MICROSECOND = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class EventDataset:
    """Recordings from a sensor of `shape`, and their classes `y`, counted from 0.

    A recording is a structured array as Tonic has them: `t` in microseconds, and `p`, `y` and `x`
    for a shape of (polarities, rows, columns), or `x` alone for (channels,).
    """

    recordings: Sequence[np.ndarray]
    y: np.ndarray
    shape: Shape
    name: str = "events"
    #: The length of every recording in seconds, if it is known.
    length: float | None = None
    #: As in a `Dataset`.
    classes: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not len(self.recordings) or not 1 <= len(self.shape) <= 3:
            raise DataError("Events need at least one recording, and a shape of one to three axes.")
        object.__setattr__(self, "y", class_indices(np.asarray(self.y), len(self.recordings)))

    @classmethod
    def from_raster(cls, x: Any, y: Any, dt: Any, name: str = "raster") -> "EventDataset":
        """Events from the spike counts of each time step, as (items, steps, *shape)."""
        counts, step = np.asarray(x), positive_setting("dt", dt, second)
        if counts.ndim < 3 or counts.min() < 0 or np.any(counts % 1):
            raise DataError("A raster holds whole numbers of spikes, as (items, steps, *shape).")
        names = ["t", *_axes(counts.shape[2:])]
        recordings = []
        for item in counts:
            found = np.nonzero(item)
            when, *place = (np.repeat(axis, item[found].astype(int)) for axis in found)
            recordings.append(np.rec.fromarrays([when * (step / MICROSECOND), *place], names=names))
        return cls(recordings, y, counts.shape[2:], name, counts.shape[1] * step)

    def __len__(self) -> int:
        return len(self.recordings)

    def events(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """The input neuron of each event, in the order of `shape`, and its time in seconds."""
        recording = self.recordings[item]
        try:
            places = [np.asarray(recording[axis], int) for axis in _axes(self.shape)]
            neurons = np.ravel_multi_index(places, self.shape)
            times = recording["t"] * MICROSECOND
        except (LookupError, ValueError):
            raise DataError(
                f"Recording {item} of {self.name} must have the fields t, "
                f"{', '.join(_axes(self.shape))}, with every event inside {self.shape}."
            ) from None
        if not np.all(np.isfinite(times) & (times >= 0)):
            raise DataError(f"Recording {item} of {self.name} has a negative or missing time.")
        return neurons, times

    def steps(self, items: Any, dt: float) -> int:
        """How many steps hold all the events of the chosen recordings."""
        if self.length is not None:
            return max(1, math.ceil(self.length / dt - 1e-6))
        return 1 + max(int(_step_of(self.events(item)[1].max(initial=0), dt)) for item in items)

    def spikes(self, item: int, dt: float, *, queue: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The neuron and the step of each spike.

        With `queue`, a neuron fires once a step, so an event that finds its step taken waits.
        """
        neurons, times = self.events(item)
        steps = _step_of(times, dt)
        if not queue:
            return neurons, steps
        # One long time line on which each neuron has its own stretch.
        stretch = int(steps.max(initial=0)) + len(steps) + 1
        line, rank = np.sort(neurons * stretch + steps), np.arange(len(steps))
        return np.divmod(np.maximum.accumulate(line - rank) + rank, stretch)

    def is_crowded(self, item: int, dt: float) -> bool:
        """Whether some neuron has several events in one step."""
        neurons, steps = self.spikes(item, dt, queue=False)
        places = np.sort(steps * math.prod(self.shape) + neurons)
        return bool(np.any(places[1:] == places[:-1]))

    def as_values(self, items: Any = None, duration: Any = None, unit: float = 1) -> Dataset:
        """The number of events of each input neuron up to `duration`, in multiples of `unit`."""
        chosen: Any = np.arange(len(self)) if items is None else np.asarray(items)
        end = np.inf if duration is None else positive_setting("duration", duration, second)
        counts = np.empty((len(chosen), math.prod(self.shape)), np.float32)
        for row, item in zip(counts, chosen, strict=True):
            neurons, times = self.events(item)
            row[:] = np.bincount(neurons[times < end], minlength=len(row)) / unit
        return Dataset(counts.reshape(-1, *self.shape), self.y[chosen], self.name, self.classes)

    def __repr__(self) -> str:
        return f"EventDataset({self.name!r}, {len(self)} recordings of shape {self.shape})"


def _axes(shape: Shape) -> list[str]:
    return ["p", "y", "x"][-len(shape) :]


def _step_of(times: Any, dt: float) -> np.ndarray:
    return np.floor(times / dt + 1e-6).astype(np.int64)  # an event on a step's edge starts it
