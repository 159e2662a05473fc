"""Run each point of a sweep for as long as it needs to settle."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from brian2 import Quantity, second
from brian2.utils.stringtools import get_identifiers

from evolbrian.dynamics.steadiness import Judge, Question, Verdict, Window, upstream
from evolbrian.errors import SettingError
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.model import Neuron
from evolbrian.model.ports import Port, connect, extend
from evolbrian.model.quantities import as_quantity, positive_setting
from evolbrian.model.values import UnknownAtStart, start_value
from evolbrian.simulation import Constant, Noise, Poisson, Samples, simulate
from evolbrian.simulation.grid import Points
from evolbrian.simulation.stimuli import as_stimuli

FIRST_SECONDS = 1.0
LONGEST_SECONDS = 1024.0
MOST_STEPS = {"numpy": 200_000}  # of one run, where it is not the usual limit
USUAL_MOST_STEPS = 50_000_000
_GROWTH = 4
_ORIGIN, _APPROACH = "approach_origin", "approach_time"
_SAMPLES = (64, 2**18)  # the fewest and most of a trace
_VALUES_TO_JUDGE = 2**22  # in the traces of a round, where only the judge reads them
_VALUES_AT_ONCE = 2**25

type Columns = dict[str, np.ndarray]  # SI values, with one row a point
type Measure = Callable[[Window, Verdict], Columns]


@dataclass(frozen=True)
class Lengths:
    """What the user stated, in seconds."""

    duration: float | None = None
    transient: float | None = None
    max_duration: float | None = None

    @classmethod
    def of(cls, duration: Any, transient: Any, max_duration: Any) -> "Lengths":
        if duration is not None and max_duration is not None:
            raise SettingError("Give duration or max_duration, not both.")
        stop, longest = (
            None if value is None else positive_setting(name, value, second)
            for name, value in (("duration", duration), ("max_duration", max_duration))
        )
        if transient is None:
            return cls(stop, None, longest)
        start = float(as_quantity("transient", transient, second.dim, SettingError))
        if not 0 <= start < (stop or longest or math.inf):
            raise SettingError("transient must be a part of the duration.")
        return cls(stop, start, longest)


@dataclass
class Outcome:
    """The last word on each point."""

    count: int
    values: Columns = field(default_factory=dict)  # what was measured
    ends: Columns = field(default_factory=dict)  # the states from which to go on
    attrs: dict[str, Any] = field(default_factory=dict)  # of the first run

    def __post_init__(self) -> None:
        self.settled, self.has_fired, self.runs_away = np.zeros((3, self.count), bool)
        self.run_time, self.time_scale = np.zeros((2, self.count))

    def keep(self, table: Columns, points: np.ndarray, found: Columns) -> None:
        """Rows of several values are padded with NaN."""
        for name, rows in found.items():
            kept = table.setdefault(name, np.zeros((self.count, *rows.shape[1:]), rows.dtype))
            if rows.ndim == 2:
                width = max(kept.shape[1], rows.shape[1])
                kept, rows = (
                    np.pad(part, [(0, 0), (0, width - part.shape[1])], constant_values=np.nan)
                    for part in (kept, rows)
                )
            kept[points] = rows
            table[name] = kept


class _Span(NamedTuple):
    start: float  # of the measurement
    stop: float


class Settler:
    """Runs a model in rounds, each four times as long as the last, of the points that still move.

    A round goes on from where the last one ended. If the time itself matters to the model or to a
    stimulus, it starts again instead.

    Args:
        options: For `simulate`.
    """

    def __init__(
        self, neuron: Neuron, question: Question, lengths: Lengths, options: dict[str, Any]
    ) -> None:
        self.neuron, self.question, self.lengths, self.options = neuron, question, lengths, options
        stimuli = as_stimuli(options.get("stimulus"))
        firing = get_identifiers(f"{neuron.threshold or ''} {neuron.refractory or ''}")
        read = upstream(neuron, [*neuron.states, *question.variables, *firing])
        self.is_noisy = bool(
            neuron.equations.stochastic_variables
            or {"rand", "randn", "poisson"} & read
            or any(isinstance(item, Noise | Poisson) for item in stimuli)
        )
        timed = [item for item in stimuli if not isinstance(item, Constant | Noise | Poisson)]
        self.is_timed = bool(timed) or "t" in read
        self.judge = Judge(neuron, question, self.is_noisy)
        driven = (item.target for item in stimuli if item.target in neuron.parameters)
        self._recorded = list(dict.fromkeys([*neuron.states, *question.variables, *driven]))
        dt = neuron.dt if options.get("dt") is None else options["dt"]
        usual = min(float(neuron.sample_dt or DEFAULT_DT), float(neuron.max_dt or math.inf))
        self._tick = usual if dt is None else positive_setting("dt", dt, second)
        self._first, self._is_fixed = self._first_duration(timed)
        self._model, self._approached, self._calls = neuron, "", 0

    def _first_duration(self, timed: list[Any]) -> tuple[float, bool]:
        """And whether it is the only one, as it is for a stimulus that has to last the run."""
        if self.lengths.duration is not None:
            return self.lengths.duration, True
        first = max(FIRST_SECONDS, 2 * (self.lengths.transient or 0))
        for item in timed:
            given = {name: float(value) for name, value in item.parameters.items()}
            if isinstance(item, Samples) or item.defaults(first * second).keys() - given.keys():
                return FIRST_SECONDS, True
            if "amplitude" in given and given.get("stop", 0) > FIRST_SECONDS / 2:
                return given["stop"], True
            cycles = 8 / given["frequency"] if given.get("frequency") else 0
            first = max(first, cycles, 2 * given.get("start", 0), 2 * given.get("stop", 0))
        return min(first, self.lengths.max_duration or math.inf), False

    def settle(self, columns: Columns, measure: Measure) -> Outcome:
        """Switch the values on at the start."""
        return self._settle(columns, measure, self._first)

    def from_both_ends(self, name: str, values: np.ndarray, measure: Measure) -> Outcome:
        """Move a parameter slowly to each value: first from the lowest, then from the highest."""
        if self.lengths.transient == 0:
            raise SettingError("transient must be a part of the duration.")
        if name not in self.neuron.identifiers:
            raise SettingError(f"Sweeping {name} would change nothing: the model does not use it.")
        # It slows as it arrives, because an attractor near its end is easily knocked away.
        approach = Port(name, f"({_ORIGIN} - {name})*clip(1.2 - 1.5*t/{_APPROACH}, 0, 1)**2")
        added = {_ORIGIN: self.neuron.parameters[name], _APPROACH: 1 * second}
        model = extend(self.neuron, "", added)
        self._model = connect(model, [approach], total="{}_approaching", latched=True).neuron
        self._approached = name

        ends, first = np.array([values.min(), values.max()]), self._first
        columns = {_ORIGIN: ends.repeat(len(values)), name: np.tile(values, 2)}
        if not self._is_fixed and not self.is_timed:
            origins = self._settle({_ORIGIN: ends, name: ends}, lambda *_: {}, first)
            for state, end in origins.ends.items():
                with suppress(UnknownAtStart):  # an end that never settles is no place to start
                    end = np.where(origins.settled, end, start_value(self.neuron, state))
                columns[state] = end.repeat(len(values))
            slowly = np.minimum(8 * origins.time_scale, origins.run_time)[origins.settled]
            first = min(slowly.max(initial=first), self._longest(origins.time_scale))
        return self._settle(columns, measure, first)

    def _longest(self, time_scales: np.ndarray) -> float:
        if self.lengths.max_duration is not None:
            return self.lengths.max_duration
        steps = MOST_STEPS.get(self.options.get("backend", "auto"), USUAL_MOST_STEPS)
        usual = LONGEST_SECONDS * (_GROWTH if self.is_noisy else 1)
        return min(max(usual, 100 * time_scales.max()), steps * self._tick)

    def _settle(self, columns: Columns, measure: Measure, first: float) -> Outcome:
        outcome = Outcome(len(next(iter(columns.values()))))
        points = np.arange(outcome.count)
        stop = first if self.lengths.duration else self._in_ticks(first)
        span = _Span(stop / 2 if self.lengths.transient is None else self.lengths.transient, stop)
        longest = None
        while True:
            samples = self._count_samples(span, len(points))
            # Spike times take room too, at some hundreds a second.
            size = len(points) * (samples * len(self._recorded) + 100 * span.stop)
            for part in np.array_split(points, min(len(points), math.ceil(size / _VALUES_AT_ONCE))):
                self._run(columns, part, span, samples, measure, outcome)
            points = np.flatnonzero(~outcome.settled & ~outcome.runs_away)
            if self._is_fixed or not len(points):
                return outcome
            # A variable that slows down without end must not keep moving the limit.
            longest = longest or self._longest(outcome.time_scale[points])
            stop = self._in_ticks(min(_GROWTH * stop, longest))
            if stop <= span.stop:
                return outcome
            span = _Span(stop / 2, stop)
            if not self.is_timed:
                arrived = {_ORIGIN: columns[self._approached]} if self._approached else {}
                columns = columns | outcome.ends | arrived

    def _in_ticks(self, time: float) -> float:
        return max(2, round(time / self._tick)) * self._tick

    def _count_samples(self, span: _Span, points: int) -> int:
        is_shown = bool(self.question.variables) and (
            self.question.pattern or not self.question.spikes
        )
        wanted = (
            _SAMPLES[1] if is_shown else _VALUES_TO_JUDGE // (points * len(self._recorded) or 1)
        )
        return min(
            int(np.clip(wanted, *_SAMPLES)), math.ceil((span.stop - span.start) / self._tick)
        )

    def _run(
        self,
        columns: Columns,
        points: np.ndarray,
        span: _Span,
        samples: int,
        measure: Measure,
        outcome: Outcome,
    ) -> None:
        own = {name: values[points] for name, values in columns.items()}
        result = self._simulate(own, span, samples)
        spikes = (
            result["spike_times"].values if self.question.spikes else np.empty((len(points), 0))
        )
        window = Window(
            *span,
            json.loads(result.attrs["settings"])["dt_ms"] / 1e3,
            result["time"].values,
            {
                name: result[f"{name}_trace" if f"{name}_trace" in result else name].values
                for name in self._recorded
            },
            spikes,
            own,
        )
        verdict = self.judge(window)
        outcome.attrs = outcome.attrs or {**result.attrs, "seed": self.options["seed"]}
        outcome.settled[points], outcome.runs_away[points] = verdict.settled, verdict.runs_away
        outcome.time_scale[points] = verdict.time_scale
        outcome.has_fired[points] |= np.isfinite(spikes).any(axis=-1)
        outcome.run_time[points] = span.stop + outcome.run_time[points] * (not self.is_timed)
        outcome.keep(outcome.values, points, measure(window, verdict))
        ends = {n: window.traces[n][:, -1] + verdict.nudges.get(n, 0) for n in self.neuron.states}
        outcome.keep(outcome.ends, points, ends)

    def _simulate(self, columns: Columns, span: _Span, samples: int) -> xr.Dataset:
        model, options = self._model, dict(self.options)
        if self._approached:
            model = model.with_parameters(**{_APPROACH: span.start * second})
        if self._calls:  # each has noise of its own, which the first seed fixes
            options["seed"] = int(
                np.random.default_rng([options["seed"], self._calls]).integers(2**31)
            )
        every = math.ceil((span.stop - span.start) / self._tick / samples - 1e-6)
        swept = {name: Quantity(item, dim=model.dimensions(name)) for name, item in columns.items()}
        result = simulate(
            model,
            span.stop * second,
            sweep=Points(swept),
            record=self._recorded,
            record_from=span.start * second,
            record_dt=every * self._tick * second,
            spike_times=self.question.spikes,
            **options,
        )
        if not self._calls:
            self.options = {**self.options, "seed": result.attrs["seed"]}
        self._calls += 1
        return result
