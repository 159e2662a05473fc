"""How far a run differs from the same run at twice its step.

Spikes are compared one by one, and the traces of neurons that have fallen silent sample by sample.
Under noise or chaos two runs may part however short the step, so their statistics are compared too.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

TOLERANCE = 0.005
_BLOCKS = 8  # a run is cut into so many, whose scatter tells that of a statistic
MANY_CELLS = 16
_FIRST_SPIKES = 3
_FIRST_SWINGS = 4
_EVEN_PROBES, _EARLY_PROBES, _EARLY_RATIO = 256, 64, 8


class Course(NamedTuple):
    """What is compared of a batch of neurons."""

    spike_times: np.ndarray  # (cells, spikes), padded with NaN
    probes: np.ndarray  # (variables, cells, probes)


class Difference(NamedTuple):
    """By cell. Errors are relative."""

    error: np.ndarray
    early_error: np.ndarray  # before chaos has had time to part the runs
    #: As (cells, statistics, 3): the change of each, the variance of that change, and its size.
    statistics: np.ndarray


def probed_steps(steps: int) -> list[range]:
    """Steps all over the run, in order, and ever closer together toward its start."""
    strides = [max(1, steps // _EVEN_PROBES)]
    while strides[0] > 1:
        strides.insert(0, max(1, strides[0] // _EARLY_RATIO))
    ends = [*(_EARLY_PROBES * stride for stride in strides[:-1]), steps]
    return list(map(range, [0, *ends], ends, strides))


def compare(fine: Course, coarse: Course, times: np.ndarray, stop: float, dt: float) -> Difference:
    """`times` are those of the probes, and `stop` is the end of the run."""
    width = max(fine.spike_times.shape[1], coarse.spike_times.shape[1], 1)
    ours, theirs = (_widened(course.spike_times, width) for course in (fine, coarse))
    with np.errstate(all="ignore"):
        error, early_error = _of_spikes(ours, theirs, stop, dt)
        last = np.fmax.reduce(np.fmax(ours, theirs), axis=1, initial=-1)
        if (silent := np.flatnonzero(last < 0.75 * stop)).size and len(fine.probes):
            is_after = times > last[silent, None]
            late, early = _of_traces(fine.probes[:, silent], coarse.probes[:, silent], is_after)
            error[silent] = np.maximum(error[silent], late)
            early_error[silent] = np.maximum(early_error[silent], early)
    return Difference(error, early_error, np.zeros((len(error), 1 + 2 * len(fine.probes), 3)))


def with_statistics(
    difference: Difference, fine: Course, coarse: Course, chosen: np.ndarray, stop: float
) -> Difference:
    """Those of the `chosen` cells: the firing rate, and the mean and spread of each variable."""
    ours, theirs = (_spikes_by_block(course.spike_times[chosen], stop) for course in (fine, coarse))
    changes, sizes = [ours - theirs], [ours.sum(axis=1)]
    even = min(_EVEN_PROBES - _EARLY_PROBES // _EARLY_RATIO, fine.probes.shape[2])
    if count := even // _BLOCKS * _BLOCKS:
        pairs = np.stack([course.probes[:, chosen, -count:] for course in (fine, coarse)], axis=1)
        for pair in pairs.reshape(*pairs.shape[:3], _BLOCKS, count // _BLOCKS):
            scores = _scores(pair)
            for moment in (scores, scores**2 / 2):
                changes.append((moment[0] - moment[1]).mean(axis=-1) / _BLOCKS)
                sizes.append(np.ones(len(chosen)))
    for number, (change, size) in enumerate(zip(changes, sizes, strict=True)):
        variance = _BLOCKS * change.var(axis=1, ddof=1)
        difference.statistics[chosen, number] = np.c_[change.sum(axis=1), variance, size]
    return difference


def biases(statistics: np.ndarray, false_alarms: float) -> np.ndarray:
    """The sign of each statistic's change where chance does not explain it, else 0.

    They are given as (groups, cells, statistics, 3), and summed over the cells of each group.
    """
    groups, cells, count, _ = statistics.shape
    change, variance, size = np.moveaxis(statistics.sum(axis=1), -1, 0)
    freedom = (_BLOCKS - 1) * cells
    if cells >= MANY_CELLS:  # these are independent, which the blocks of a run may not be
        variance, freedom = cells * statistics[..., 0].var(axis=1, ddof=1), cells - 1
    scatter = -special.stdtrit(freedom, false_alarms / (2 * count * groups)) * np.sqrt(variance)
    return np.where(np.abs(change) > TOLERANCE * size + scatter, np.sign(change), 0)


def statistical_error(pooled: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(pooled[..., 0]) / np.maximum(pooled[..., 2], 1)).max(axis=-1))


def _scores(pair: np.ndarray) -> np.ndarray:
    """Two runs in units of their spread; if one explodes, in units of the other's."""
    with np.errstate(all="ignore"):
        means, spreads = pair.mean(axis=(2, 3)), pair.std(axis=(2, 3))
        mean = np.where(spreads[0] <= spreads[1], *means)[:, None, None]
        spread = np.fmin(spreads.mean(axis=0), 100 * np.fmin(*spreads))[:, None, None]
        return np.asarray(np.clip((pair - mean) / (spread + 1e-6 * np.abs(mean) + 1e-300), -20, 20))


def _widened(times: np.ndarray, width: int) -> np.ndarray:
    return np.pad(times, ((0, 0), (0, width - times.shape[1])), constant_values=np.nan)


def _of_spikes(
    fine: np.ndarray, coarse: np.ndarray, stop: float, dt: float
) -> tuple[np.ndarray, np.ndarray]:
    ours, theirs = (np.diff(times, axis=1, prepend=0) for times in (fine, coarse))
    changes, lengths = ours - theirs, np.maximum(ours, theirs) + dt
    # A single interval may be off by twice as much as their sum.
    each = np.abs(changes) / (2 * lengths)
    drift = np.abs(np.nansum(changes[:, 1:], axis=1)) / (np.nansum(lengths[:, 1:], axis=1) + dt)
    # A spike that only one run has would come after the end in the other, at the earliest.
    lone = np.where(np.isnan(fine) != np.isnan(coarse), 1 - np.fmax(fine, coarse) / stop, each)
    early = np.fmax.reduce(lone[:, :_FIRST_SPIKES], axis=1, initial=0)
    return np.fmax(np.fmax.reduce(lone, axis=1, initial=0), drift), early


def _of_traces(
    fine: np.ndarray, coarse: np.ndarray, is_compared: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As a part of the way that a variable has come, so that an oscillation is judged by its
    period and not by its phase at the end."""
    extent = np.ptp(fine, axis=2, keepdims=True) + 1e-6 * np.abs(fine[..., -1:]) + 1e-300
    travelled = np.abs(np.diff(fine, axis=2, prepend=fine[..., :1])).cumsum(axis=2)
    errors = is_compared * np.minimum(np.abs(fine - coarse) / (extent + travelled / 4), 1)
    early = errors * (travelled <= _FIRST_SWINGS * extent)
    return errors.max(axis=(0, 2)), early.max(axis=(0, 2))


def _spikes_by_block(times: np.ndarray, stop: float) -> np.ndarray:
    """With the part of an interval that lies in each, which whole spikes would round away."""
    rows, edges = np.arange(len(times))[:, None], np.linspace(0, stop, _BLOCKS + 1)[1:]
    passed = np.stack([(times < edge).sum(axis=1) for edge in edges], axis=1)
    marks = np.pad(times, ((0, 0), (2, 1)), constant_values=((0, 0), (0, np.nan)))
    earlier, last, coming = (marks[rows, passed + offset] for offset in range(3))
    interval = np.where(np.isnan(coming), last - earlier, coming - last)
    under_way = np.where(interval > 0, np.minimum((edges - last) / (interval + 1e-300), 1), 0)
    return np.diff(passed + under_way, axis=1, prepend=0)
