"""Rates and regimes from spike times."""

from typing import NamedTuple

import numpy as np

REGIMES = ("silent", "transient", "tonic", "irregular", "bursting", "oscillating")
_TONIC_SPREAD = 1.15
_BURST_RATIO = 3.0
_LAGS_TRIED = 8


class Firing(NamedTuple):
    rate: np.ndarray  # in Hz
    regime: np.ndarray  # an index into REGIMES


class Cycle(NamedTuple):
    """How closely a train matches itself a number of spikes later. Infinite if it cannot tell."""

    rate: np.ndarray  # over that many spikes
    drift: np.ndarray  # by what share the time that they take varies
    mismatch: np.ndarray  # by what share an interval differs from its counterpart, at most


def cycle_of(spike_times: np.ndarray, start: float, stop: float, dt: float) -> Cycle:
    """For rows of spikes between `start` and `stop`, with NaN before and after them.

    The lag is up to half of the train, and leads from one of its longest pauses to another.
    """
    times = packed(spike_times)
    count, intervals = np.isfinite(times).sum(axis=-1), np.diff(times)
    longest = np.fmax.reduce(intervals, axis=-1, initial=0)
    edges = np.maximum(times[:, 0] - start, stop - np.fmax.reduce(times, axis=-1))
    best = Cycle(*np.full((3, len(times)), np.inf))
    runs = np.flatnonzero((count > 2) & (edges <= 1.05 * longest + dt))
    if not len(runs):
        return best
    places = np.arange(times.shape[-1])
    is_pause = intervals[runs] >= 0.9 * longest[runs, None] - dt
    lags = places[:-1] - is_pause.argmax(axis=-1)[:, None]
    lags = np.where(is_pause & (2 * lags < count[runs, None]), lags, 0)
    for _ in range(_LAGS_TRIED):
        lag = lags.max(axis=-1)
        is_open = (lag > 0) & (best.mismatch[runs] > 1e-3)
        runs, lag, lags = runs[is_open], lag[is_open, None], lags[is_open]
        lags[lags == lag] = 0
        later = np.take_along_axis(times[runs], np.minimum(places + lag, places[-1]), axis=-1)
        spans = np.where(places + lag <= places[-1], later - times[runs], np.nan)
        mean = np.nanmean(spans, axis=-1)
        drift = (np.nanmax(spans, axis=-1) - np.nanmin(spans, axis=-1) - 1.01 * dt).clip(0) / mean
        mismatch = np.nanmax(
            (np.abs(np.diff(spans)) - 2.01 * dt).clip(0) / intervals[runs], axis=-1
        )
        is_better = drift < best.drift[runs]
        best.mismatch[runs] = np.minimum(best.mismatch[runs], mismatch)
        best.drift[runs[is_better]] = drift[is_better]
        best.rate[runs[is_better]] = (lag[:, 0] / mean)[is_better]
    return best


def packed(values: np.ndarray) -> np.ndarray:
    """Move the NaN of each row to its end, and drop the columns that hold nothing else but one."""
    is_kept = ~np.isnan(values)
    counts = is_kept.sum(axis=-1)
    rows = np.full((*counts.shape, counts.max(initial=1)), np.nan)
    rows[np.arange(rows.shape[-1]) < counts[..., None]] = values[is_kept]
    return rows


def noisy_regimes(spike_times: np.ndarray) -> np.ndarray:
    """For rows of spikes under noise, which gives any long train a few extreme intervals."""
    regimes = []
    for row in spike_times:
        intervals = np.sort(np.diff(row[np.isfinite(row)]))
        rare = max(2, len(intervals) // 50)
        usual = intervals[rare:-rare]
        spread = intervals.std() / intervals.mean() if len(usual) > 1 else 1.0
        if np.any(usual[1:] >= _BURST_RATIO * usual[:-1]) or (spread > 1.5 and len(usual) > 30):
            regimes.append("bursting")
        else:
            regimes.append("tonic" if 3 * spread <= _TONIC_SPREAD - 1 else "irregular")
    return np.array([REGIMES.index(name) for name in regimes], int)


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
