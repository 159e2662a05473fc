"""Rates and regimes from spike times, and set points from traces."""

from typing import NamedTuple

import numpy as np

REGIMES = ("silent", "transient", "tonic", "irregular", "bursting")
_TONIC_SPREAD = 1.15
_BURST_RATIO = 3.0
_SETTLED = 0.01


class Firing(NamedTuple):
    rate: np.ndarray  # in Hz
    regime: np.ndarray  # an index into REGIMES


def measure_firing(spike_times: np.ndarray, start: float, stop: float, dt: float) -> Firing:
    """Describe the firing from `start` on. The last axis holds the spikes, padded with NaN."""
    late = np.where(spike_times >= start, spike_times, np.nan)
    count = np.isfinite(late).sum(axis=-1)
    intervals = np.diff(late, axis=-1)
    longest = np.fmax.reduce(intervals, axis=-1, initial=0)
    shortest = np.fmin.reduce(intervals, axis=-1, initial=np.inf)
    first = np.fmin.reduce(late, axis=-1, initial=stop)
    last = np.fmax.reduce(late, axis=-1, initial=start)
    ever = np.isfinite(spike_times).sum(axis=-1)

    # Firing goes on if the silence at the end is no longer than those that came before.
    pauses = np.fmax.reduce(np.diff(spike_times, axis=-1), axis=-1, initial=0)
    goes_on = (count > 0) & (stop - last <= 1.5 * pauses + dt)
    # It may have started late, as it does just past a Hopf point, but must be more than a burst.
    is_steady = (
        (count > 1) & (stop - last <= 1.5 * longest + dt) & (last - first > (stop - start) / 4)
    )
    # Intervals resolve a rate far more finely than a count does.
    with np.errstate(all="ignore"):
        rate = np.where(is_steady, (count - 1) / (last - first), count / (stop - start))
        rate = np.where(
            is_steady, _over_whole_cycles(late[..., 1:], intervals, longest, rate), rate
        )
        rate = np.where(goes_on & (count == 1), 1 / pauses, rate)
    longest = np.where(is_steady, longest, pauses)
    regime = np.select(
        [
            ever == 0,
            ~goes_on,
            longest <= _TONIC_SPREAD * shortest + 1.5 * dt,
            longest < _BURST_RATIO * shortest,
        ],
        range(4),
        default=4,
    )
    return Firing(rate, regime)


def late_mean(traces: np.ndarray) -> np.ndarray:
    """The mean of the second half of each trace, or NaN if that of the first half differs."""
    earlier, later = (half.mean(axis=-1) for half in np.array_split(traces, 2, axis=-1))
    return np.where(np.abs(later - earlier) <= _SETTLED * np.abs(later), later, np.nan)


def _over_whole_cycles(
    ends: np.ndarray, intervals: np.ndarray, longest: np.ndarray, otherwise: np.ndarray
) -> np.ndarray:
    """The rate from the first long pause to the last, so that no burst is counted in part."""
    if not ends.shape[-1]:
        return otherwise
    is_pause = intervals >= 0.9 * longest[..., None]
    first = is_pause.argmax(axis=-1, keepdims=True)
    last = ends.shape[-1] - 1 - is_pause[..., ::-1].argmax(axis=-1, keepdims=True)
    length = (np.take_along_axis(ends, last, -1) - np.take_along_axis(ends, first, -1))[..., 0]
    # Irregular firing has no cycles, and its longest pauses may be close together.
    covers = length > 0.5 * np.nansum(intervals, axis=-1)
    return np.where(covers, (last - first)[..., 0] / length, otherwise)
