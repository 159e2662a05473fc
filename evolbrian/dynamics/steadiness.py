"""Whether a run has settled: at rest, on a cycle, or irregular with steady statistics.

A change that is seen within the run counts for as much as the model's slowest time scale would make
of it, so that a slow drift does not pass for a steady state.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from brian2.utils.stringtools import get_identifiers

from evolbrian.dynamics.firing import cycle_of
from evolbrian.errors import ModelError
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.model.syntax import names_in, parse_statements

FOREVER = 1e5  # seconds
_NEAR = 1e-3  # an equilibrium, as a share of each variable's size
_SLOWEST_GROWTH = 1e-3  # a second, of what counts as an instability
_BLOCKS = 16
_ENOUGH_CYCLES = 200  # for the statistics of a run with no noise
_LOW_RATE = 15  # Hz; a noisy rate below it need not be known more closely than this one
_MOMENTS = 5  # at which the time scales are taken


class Window(NamedTuple):
    """The measured part of some runs, in SI units. Each array has one row a run."""

    start: float
    stop: float
    dt: float  # by which a spike time may be off
    time: np.ndarray  # of the samples, evenly spaced
    traces: dict[str, np.ndarray]  # of the states, and of parameters that a stimulus moves
    spike_times: np.ndarray  # from the beginning of the run, padded with NaN
    parameters: dict[str, np.ndarray]  # those in which the runs differ

    @property
    def length(self) -> float:
        return self.stop - self.start

    @property
    def late_spikes(self) -> np.ndarray:
        return np.where(self.spike_times >= self.start, self.spike_times, np.nan)


@dataclass(frozen=True)
class Question:
    """What has to settle, and how closely."""

    spikes: bool = True
    variables: tuple[str, ...] = ()  # without `spikes`, the swing of the first is the answer
    pattern: bool = False  # each interval matters, and not only the rate
    drift: float = 0.005  # that may remain, as a share of the answer
    scatter: float = 0.01  # the standard error of an irregular rate, as a share of it


@dataclass
class Verdict:
    """Each array has one entry a run."""

    settled: np.ndarray
    oscillates: np.ndarray  # steadily, with no spikes
    time_scale: np.ndarray  # the slowest, in seconds
    runs_away: np.ndarray
    rate: np.ndarray  # over whole cycles, where the spikes repeat; NaN elsewhere
    #: What moves a run off the unstable equilibrium on which it sits; zero for the other runs.
    nudges: dict[str, np.ndarray] = field(default_factory=dict)


class Judge:
    """Judges windows of runs of one model.

    Args:
        is_noisy: Whether the model or a stimulus is random.
    """

    def __init__(self, neuron: Neuron, question: Question, is_noisy: bool = False) -> None:
        self.neuron, self.question, self.is_noisy = neuron, question, is_noisy
        self._thresholded = upstream(neuron, get_identifiers(neuron.threshold or ""), direct=True)
        roots = {*question.variables, *(self._thresholded if question.spikes else ())}
        self.names = [name for name in neuron.states if name in upstream(neuron, roots)]
        resets = parse_statements(neuron.reset or "")
        self._forgetful = {name for name, value in resets if name not in names_in(value)}
        self.system: System | None = None
        with suppress(ModelError):  # with no smooth flow, the run alone has to tell
            self.system = System(neuron, set(neuron.states) - set(self.names), time=0)

    @np.errstate(all="ignore")
    def __call__(self, window: Window) -> Verdict:
        count = len(window.spike_times)
        scales = dict(self._time_scales(window))
        remembered = [scales[name] for name in self.names if name not in self._forgetful]
        finite = np.nan_to_num(np.array(remembered).reshape(-1, count), posinf=0)
        slowest = finite.max(axis=0, initial=0)
        allowed = self.question.drift / np.maximum(1, 2 * slowest / window.length)
        is_long = window.length >= 10 * slowest
        is_firing = np.isfinite(window.late_spikes).any(axis=-1)

        steady, oscillates = np.zeros((2, count), bool)
        verdict = Verdict(
            steady, oscillates, slowest, self._runs_away(window), np.full(count, np.nan)
        )
        if self.question.spikes:
            cycle = cycle_of(window.late_spikes, window.start, window.stop, window.dt)
            steady = (cycle.drift <= allowed) & (not self.is_noisy or cycle.drift == 0)
            verdict.rate[steady] = cycle.rate[steady]
            if self.question.pattern:
                steady &= cycle.mismatch <= 2 * allowed
            for run in np.flatnonzero(~steady & is_long).tolist():
                steady[run] = self._scatters_steadily(window, run, allowed[run])
        quiet = np.flatnonzero(~is_firing & (not (self.is_noisy and self.question.spikes)))
        rests, sits = self._at_rest(window, quiet, verdict.nudges)
        for name in [*self.question.variables, *self._watched][:1] if len(quiet) else ():
            moving = quiet[~rests[quiet] & ~sits[quiet]]
            trace = window.traces[name][moving]
            oscillates[moving] = self._swings_steadily(trace, allowed[moving], is_long[moving])
        verdict.settled = rests | (steady | oscillates) & ~self._drifts(window, scales)
        return verdict

    @property
    def _watched(self) -> list[str]:
        return [name for name in self.names if name in self._thresholded] or self.names

    def _sample(self, window: Window, runs: Any, sample: int) -> tuple[np.ndarray, dict[str, Any]]:
        """The states of the flow at one sample, and all else that it reads."""
        assert self.system is not None
        changes = {name: values[runs] for name, values in window.parameters.items()}
        changes |= {name: trace[runs, sample] for name, trace in window.traces.items()}
        states = np.stack([changes[name] for name in self.system.names], axis=-1).astype(float)
        return states, changes | {"t": window.time[sample]}

    def _time_scales(self, window: Window) -> Iterator[tuple[str, np.ndarray]]:
        """How long each variable remembers a push: 0 if it is constant, and perhaps forever."""
        names, memories = [], []
        if self.system is not None:
            names = self.system.names
            for sample in np.linspace(0, len(window.time) - 1, _MOMENTS).astype(int):
                slopes = self.system.linearise(*self._sample(window, slice(None), sample))[1]
                inverse = np.linalg.inv(_leaky(slopes))
                memories.append(np.abs(np.diagonal(inverse, axis1=-2, axis2=-1)))
            typical = np.median(memories, axis=0)
        for name in self.names:
            scale = typical[:, names.index(name)] if name in names else np.inf
            scale = np.where(scale < FOREVER / 2, scale, np.inf)
            yield name, np.where(np.ptp(window.traces[name], axis=-1) > 0, scale, 0)

    def _size(self, name: str, values: np.ndarray) -> np.ndarray:
        system = self.system
        is_known = system is not None and name in system.names
        usual = system.sizes[system.names.index(name)] if system and is_known else 0
        return np.abs(values) + 0.01 * usual

    def _runs_away(self, window: Window) -> np.ndarray:
        """Whether a variable grows so fast that a longer run would overflow."""
        runs_away = np.zeros(len(window.spike_times), bool)
        for name in self.names:
            first, last = np.abs(window.traces[name][:, [0, -1]].T)
            runs_away |= (last > 1e9) & (last > 1e3 * first)
        return runs_away

    def _drifts(self, window: Window, scales: dict[str, np.ndarray]) -> np.ndarray:
        """Whether a slow variable is still on its way, even if the answer does not show it yet."""
        drifts = np.zeros(len(window.spike_times), bool)
        for name in set(self.names) - self._forgetful:
            scale = scales[name]
            # A potential that comes back to its threshold at each spike goes nowhere.
            is_caught = np.isinf(scale) & (name in self._thresholded and bool(self.neuron.reset))
            runs = np.flatnonzero((5 * scale > window.length) & ~is_caught)
            trace = window.traces[name][runs]
            earlier, later = (_Swing.of(half) for half in _halves(trace))
            change = np.minimum(np.abs(later.mean - earlier.mean), earlier.shift(later))
            to_come = change * np.clip(2 * scale[runs] / window.length, 1, FOREVER)
            drifts[runs] |= (change > 0.1 * np.ptp(trace, axis=-1)) & (
                to_come > self.question.drift * self._size(name, later.mean)
            )
        return drifts

    def _at_rest(
        self, window: Window, runs: np.ndarray, nudges: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each run stays at a stable equilibrium, and whether at an unstable one."""
        rests, sits = np.zeros((2, len(window.spike_times)), bool)
        for name in self.names:
            trace = window.traces[name][runs]
            late = trace if name in self.question.variables else _halves(trace)[1]
            slack = _NEAR * self._size(name, trace[:, -1]) * (self.system is not None)
            runs = runs[np.ptp(late, axis=-1) <= slack]
        if self.system is None or not len(runs):
            rests[runs] = True
            return rests, sits
        system, names = self.system, self.system.names
        states, changes = self._sample(window, runs, -1)
        sizes = np.transpose([self._size(name, states[:, k]) for k, name in enumerate(names)])
        is_constant = np.transpose([np.ptp(window.traces[n][runs], axis=-1) == 0 for n in names])
        at_bound = is_constant & [name in self.neuron.bounds for name in names]

        def newton(states: np.ndarray, time: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rates, slopes = system.linearise(states, changes | {"t": time})
            rates, slopes = np.where(at_bound, 0, rates), np.where(at_bound[..., None], 0, slopes)
            step = -np.linalg.solve(_leaky(slopes), rates[..., None])[..., 0]
            return step, np.abs(step / sizes).max(axis=-1), slopes

        step, distance, _ = newton(states, changes["t"])
        _, left, slopes = newton(states + step, changes["t"])
        # Just past a fold a run lingers as if at rest, but Newton's method finds nothing there.
        is_near = (distance <= _NEAR) & (left <= 0.1 * distance + 1e-3 * _NEAR)
        is_near &= system.attainable(states + 0.9 * step, changes)
        # Equations that read the time may yet move a state that is still for now.
        for time in np.geomspace(window.stop, FOREVER, 200 * system.uses("t")):
            is_near &= newton(states, time)[1] <= _NEAR
        runs, slopes, sizes = runs[is_near], slopes[is_near], sizes[is_near]
        is_stable = np.linalg.eigvals(slopes).real.max(axis=-1, initial=0) < _SLOWEST_GROWTH
        rests[runs], sits[runs] = is_stable, ~is_stable
        nudges |= {name: np.zeros(len(rests)) for name in names}
        for run, matrix, size in zip(*(a[~is_stable] for a in (runs, slopes, sizes)), strict=True):
            values, vectors = np.linalg.eig(matrix)
            away = vectors[:, values.real.argmax()] / size
            nudge = 2 * _NEAR * size * (away / away[np.abs(away).argmax()]).real
            for name, part in zip(names, nudge, strict=True):
                nudges[name][run] = part
        return rests, sits

    def _scatters_steadily(self, window: Window, run: int, allowed: float) -> bool:
        """Whether irregular spikes have a rate that stays, and that their number pins down."""
        times = window.spike_times[run][np.isfinite(window.spike_times[run])]
        intervals = np.diff(times[times >= window.start])
        are_many = len(intervals) >= _ENOUGH_CYCLES
        if not are_many and not self.is_noisy:
            return False
        if are_many and self.question.pattern:
            spreads = np.array([part.std() for part in np.array_split(intervals, _BLOCKS)])
            if not _has_no_trend(spreads, 0.1 * spreads.mean()):
                return False
        # Counting parts of intervals too keeps whole numbers from hiding a small trend.
        edges = np.linspace(window.start, window.stop, _BLOCKS + 1)
        passed = np.interp(
            edges, np.r_[0, times, window.stop], np.r_[-0.5, : len(times), len(times) - 0.5]
        )
        rates = np.diff(passed) / np.diff(edges)
        error = max(rates.std(ddof=1) / np.sqrt(_BLOCKS), 1 / window.length)
        wanted = self.question.scatter * max(rates.mean(), _LOW_RATE * self.is_noisy)
        return bool(error <= wanted and _has_no_trend(rates, allowed * rates.mean()))

    def _swings_steadily(self, trace: np.ndarray, allowed: np.ndarray, is_long: np.ndarray) -> Any:
        if trace.shape[-1] < _BLOCKS:
            return False
        earlier, later = (_Swing.of(half) for half in _halves(trace))
        crossings = np.count_nonzero(np.diff(trace > later.mean[:, None]), axis=-1)
        # Extremes need only one cycle, and smooth averages need no sample at a sharp peak.
        moments = np.hypot(later.mean - earlier.mean, later.spread - earlier.spread) / later.spread
        extremes = earlier.shift(later) / (later.high - later.low)
        repeats = (np.minimum(moments, 2 * extremes) <= allowed) & (crossings >= 4)
        each = trace.shape[-1] // _BLOCKS
        blocks = _Swing.of(trace[:, : each * _BLOCKS].reshape(len(trace), _BLOCKS, each))
        irregular = is_long & (crossings >= 2 * _ENOUGH_CYCLES)
        for values in (blocks.mean, blocks.spread):
            irregular &= _has_no_trend(values, allowed * later.spread)
            irregular &= values.std(axis=-1) <= 0.2 * later.spread
        return irregular | (repeats & (not self.is_noisy))


class _Swing(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, trace: np.ndarray) -> "_Swing":
        """Weights that fade at both ends make the averages blind to a part of a cycle."""
        weights = np.hanning(trace.shape[-1] + 2)[1:-1] ** 2
        mean = trace @ (weights := weights / weights.sum())
        spread = np.sqrt((trace - mean[..., None]) ** 2 @ weights)
        return cls(trace.min(axis=-1), trace.max(axis=-1), mean, spread)

    def shift(self, other: "_Swing") -> np.ndarray:
        return np.maximum(np.abs(other.low - self.low), np.abs(other.high - self.high))


def _halves(trace: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    half = max(1, trace.shape[-1] // 2)
    return trace[..., :half], trace[..., -half:]


def _leaky(slopes: np.ndarray) -> np.ndarray:
    """Jacobians that have an inverse even where a variable never forgets."""
    return slopes - np.eye(slopes.shape[-1]) / FOREVER


def _has_no_trend(blocks: np.ndarray, allowed: Any) -> Any:
    """Whether the halves differ by no more than chance, which neighbouring blocks measure."""
    earlier, later = (half.mean(axis=-1) for half in _halves(blocks))
    chance = np.sqrt(2 * np.mean(np.diff(blocks) ** 2, axis=-1) / _BLOCKS)
    return np.abs(later - earlier) <= 3.5 * chance + allowed


def upstream(neuron: Neuron, names: Iterable[str], direct: bool = False) -> set[str]:
    """These names and all that can affect them; with `direct`, only through subexpressions."""
    equations = neuron.equations
    sources = {name: set(equations[name].identifiers) for name in equations.subexpr_names}
    if not direct:
        firing = get_identifiers(f"{neuron.threshold or ''} {neuron.refractory or ''}")
        for name in neuron.states:
            limits = " ".join(filter(None, neuron.bounds.get(name, ())))
            sources[name] = {*equations[name].identifiers, *get_identifiers(limits)}
            sources[name] |= firing if "unless refractory" in equations[name].flags else set()
        for name, value in parse_statements(neuron.reset or ""):
            sources.setdefault(name, set()).update(names_in(value), firing)
    found: set[str] = set()
    new = set(names)
    while new:
        found |= new
        new = set().union(*(sources.get(name, ()) for name in new)) - found
    return found
