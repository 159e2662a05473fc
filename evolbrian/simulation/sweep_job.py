"""Many copies of one neuron, each with its own parameters and noise."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from evolbrian.codegen.locating import HELD_FOR, IS_COARSE, WHEN, locating_step_of
from evolbrian.codegen.scalar import ScalarLoop
from evolbrian.codegen.step import SPIKES, Frame, StepCode, step_of
from evolbrian.engine.job import Job, Tick, check_result_size
from evolbrian.engine.population import TRIALS, Batch, model_structure
from evolbrian.engine.program import Assembly, Check, Find, Get, Pick, Plan, Program, Run, Set
from evolbrian.engine.python_program import MOST_CELLS, PythonProgram
from evolbrian.engine.recording import Reading, Trace, Turn, play, windows
from evolbrian.model import Neuron
from evolbrian.model.group import declare_group
from evolbrian.simulation.agreement import (
    TOLERANCE,
    Course,
    Difference,
    compare,
    probed_steps,
    with_statistics,
)
from evolbrian.simulation.stimuli import Samples
from evolbrian.simulation.timing import Timing

GROUP = "cells"
_CELL_STEPS_PER_REQUEST = 2**20
_WIDEST_VECTOR = 64
_FEW_SPIKES = 16


@dataclass(frozen=True)
class Cell:
    """The structure of one trial. Two are equal if their code would be."""

    neuron: Neuron = field(compare=False, repr=False)
    frame: Frame = field(compare=False)
    written: tuple[str, ...]  # the parameters that the stimuli set
    samples: tuple[tuple[str, bool], ...]  # each array stimulus, and whether cells differ in it
    locates_spikes: bool
    holds_draws: bool
    structure: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "structure", repr((model_structure(self.neuron), self.frame)))


@lru_cache(32)  # a loop of short calls would spend most of its time on these two
def _code(cell: Cell) -> StepCode:
    if cell.locates_spikes:
        return locating_step_of(cell.neuron, cell.frame, holds_draws=cell.holds_draws)
    return step_of(cell.neuron, cell.frame)


@lru_cache(32)
def _loops(cell: Cell) -> tuple[ScalarLoop, ScalarLoop]:
    return ScalarLoop(_code(cell).start), ScalarLoop(_code(cell).advance, dict(cell.samples))


@dataclass(frozen=True)
class SweepPlan(Plan):
    """Each run gives its own time step, so that one build serves them all."""

    cell: Cell

    @property
    def granule(self) -> int:
        """Whole vectors of spike flags: a remainder would run slowly, and be slow to compile."""
        return _WIDEST_VECTOR if self.batch % _WIDEST_VECTOR == 0 else 1

    def structure(self) -> Any:
        return repr(self.cell)

    def in_plain_python(self) -> Program | None:
        if self.batch > MOST_CELLS:
            return None
        return PythonProgram(self, GROUP, _loops(self.cell), dict(self.cell.samples))

    def add_objects(self, assembly: Assembly) -> None:
        batch, cell = Batch(self, assembly), self.cell
        shared = cell.neuron.single_valued - set(cell.written)
        group = declare_group(
            cell.neuron, self.batch, shared=shared, clock=assembly.clock, name=GROUP
        )
        batch.prepare(group)
        for name, by_cell in cell.samples:
            width, index = (self.batch, "_row_idx") if by_cell else (1, "_window_idx")
            batch.add_array(group, name, width, rows=self.window, index=index)
        batch.add(group, cell.neuron, _code(cell))


def check_spike_times(count: int) -> None:
    """Their number is known only as they come, so the run stops once it is too large."""
    check_result_size("The spike times", 8.0 * count, "Set spike_times=False.")


class SweepShard(NamedTuple):
    values: dict[str, np.ndarray]  # the arrays with one entry a cell
    repeats: np.ndarray
    halvings: int  # of the time step

    def chosen(self, cells: Any) -> "SweepShard":
        values = {name: column[cells] for name, column in self.values.items()}
        return SweepShard(values, self.repeats[cells], self.halvings)


class SweepResult(NamedTuple):
    traces: np.ndarray  # (variables, cells, samples)
    counts: np.ndarray
    spike_times: np.ndarray  # cell by cell, in order of time
    # For a step that is not stated: the parts of a `Difference`, and what broke down when.
    error: np.ndarray
    early_error: np.ndarray
    statistics: np.ndarray
    breakdown: np.ndarray


@dataclass(frozen=True)
class SweepJob(Job):
    result_type = SweepResult

    plan: SweepPlan
    timing: Timing
    samples: dict[str, Samples]
    traced: tuple[str, ...]
    probed: tuple[str, ...]  # the variables by which the step is judged
    trace_dtype: type[np.floating]
    keeps_spike_times: bool
    is_noisy: bool

    def run(self, program: Program, shard: SweepShard, tick: Tick) -> SweepResult:
        cells, size = len(shard.repeats), self.plan.batch
        traces = np.zeros((len(self.traced), cells, len(self.timing.sampled)), self.trace_dtype)
        run = self._as_stated if self.timing.is_stated else self._checked
        parts = (slice(first, first + size) for first in range(0, cells, size))
        results = [run(program, shard.chosen(part), traces[:, part], tick) for part in parts]
        return SweepResult(traces, *map(np.concatenate, zip(*results, strict=True)))

    def _as_stated(
        self, program: Program, batch: SweepShard, traces: np.ndarray, tick: Tick
    ) -> tuple[np.ndarray, ...]:
        run = _Pass(self, batch, 1, tick)
        run.play(program, traces)
        if run.breakdown:
            raise self.not_finite(*run.breakdown)
        self._check_finite(traces)
        return run.counts, run.spike_times, *[np.zeros(0)] * 3, np.zeros((0, 2), str)

    def _checked(
        self, program: Program, batch: SweepShard, traces: np.ndarray, tick: Tick
    ) -> tuple[np.ndarray, ...]:
        """The coarse run comes first: where it breaks down, the fine one could not be judged."""
        cells, parts = len(batch.repeats), 2**batch.halvings
        error, early_error = np.full((2, cells), np.inf)
        statistics = np.zeros((cells, 1 + 2 * len(self.probed), 3))
        counts, times = np.zeros(cells, np.int64), np.zeros(0)
        last = coarse = _Pass(self, batch, parts / 2, lambda done: tick(done / 3), is_coarse=True)
        coarse.play(program)
        if (sound := np.flatnonzero(coarse.is_sound)).size:
            last = fine = _Pass(self, batch.chosen(sound), parts, lambda done: tick(done / 1.5))
            own = traces if len(sound) == cells else traces[:, sound]
            fine.play(program, own)
            self._check_finite(own if fine.is_sound.all() else own[:, fine.is_sound])
            if own is not traces:
                traces[:, sound] = own
            difference = self._compare(fine.course(), coarse.course(sound), fine)
            error[sound] = np.where(fine.is_sound, difference.error, np.inf)
            early_error[sound] = np.where(fine.is_sound, difference.early_error, np.inf)
            statistics[sound] = difference.statistics
            counts[sound], times = fine.counts, fine.spike_times
        breakdown = coarse.breakdown or last.breakdown
        breakdowns = np.array([breakdown] if breakdown else [], str).reshape(-1, 2)
        kept = times if self.keeps_spike_times else times[:0]
        return counts, kept, error, early_error, statistics, breakdowns

    def _compare(self, fine: Course, coarse: Course, run: "_Pass") -> Difference:
        stop, times = self.timing.duration, np.concatenate(run.probed) * run.dt
        difference = compare(fine, coarse, times, stop, self.timing.dt)
        doubtful = np.flatnonzero(run.is_sound & (self.is_noisy | (difference.error > TOLERANCE)))
        if not len(doubtful):
            return difference
        return with_statistics(difference, fine, coarse, doubtful, stop)

    def _check_finite(self, traces: np.ndarray) -> None:
        """A subexpression may fail while the state variables hold."""
        for name, trace in zip(self.traced, traces, strict=True):
            if not (is_finite := np.isfinite(trace).all(axis=0)).all():
                step = self.timing.sampled[int(np.argmin(is_finite))]
                raise self.not_finite(name, step * self.timing.dt)


class _Pass:
    """One run of a batch, with each step of the job's timing divided into `parts`."""

    def __init__(
        self, job: SweepJob, batch: SweepShard, parts: float, tick: Tick, *, is_coarse: bool = False
    ) -> None:
        self._job, self._batch, self._parts, self._tick = job, batch, parts, tick
        self._is_coarse, self._cells = is_coarse, len(batch.repeats)
        self.dt, self.steps = job.timing.dt / parts, int(np.ceil(job.timing.steps * parts))
        self.is_sound = np.ones(self._cells, bool)
        #: The first thing that stopped being finite, and by when.
        self.breakdown: tuple[str, float] | None = None
        self._is_state_broken = False
        self._spikes: list[tuple[np.ndarray, np.ndarray]] = [(np.zeros(0, np.uint16), np.zeros(0))]
        self._spike_total = 0
        stride = 1 if is_coarse else 2
        shared = probed_steps((self.steps + stride - 1) // stride)
        self.probed = [range(r.start * stride, r.stop * stride, r.step * stride) for r in shared]
        self._probes = np.zeros((len(job.probed), self._cells, sum(map(len, self.probed))))

    def play(self, program: Program, traces: np.ndarray | None = None) -> None:
        plan, cells = self._job.plan, self._cells
        per_request = max(1, min(16, _CELL_STEPS_PER_REQUEST // (cells * plan.window)))
        play(program, self._turns(self._recorders(traces)), per_request)
        if "_count" in plan.cell.frame.counters:
            ((self.counts,),) = program.execute([Get(f"{GROUP}._count", 1, cells)])

    @property
    def _spikes_are_listed(self) -> bool:
        return SPIKES in self._job.plan.cell.frame.record

    def _recorders(self, traces: np.ndarray | None) -> list[Trace]:
        job, recorders = self._job, []
        if traces is not None:
            edges = job.timing.sampled
            sampled = range(*(int(n * self._parts) for n in (edges.start, edges.stop, edges.step)))
            for name, trace in zip(job.traced, traces, strict=True):
                recorders.append(Trace(f"{GROUP}._trace_{name}", sampled, trace.T))
        ends = list(itertools.accumulate(map(len, self.probed)))
        for name, probes in zip(job.probed, self._probes, strict=True):
            parts = np.split(probes.T, ends[:-1])
            recorders += map(Trace, itertools.repeat(f"{GROUP}._trace_{name}"), self.probed, parts)
        return recorders

    def _turns(self, recorders: list[Trace]) -> Iterator[Turn]:
        job, cells = self._job, self._cells
        # The rest of a vector gets copies of real cells, which stay as finite as these.
        filled = self._batch.chosen(np.arange(cells + -cells % job.plan.granule) % cells)
        inputs: Turn = [Set(TRIALS, len(filled.repeats)), *map(Set._make, filled.values.items())]
        if not job.timing.is_stated:
            inputs.append(Set(f"{GROUP}.{IS_COARSE}", self._is_coarse))
            inputs.append(Set(f"{GROUP}.{HELD_FOR}", job.timing.interval))
        for window in windows(self.steps, job.plan.window):
            if not self.is_sound.any() or (self.breakdown and job.timing.is_stated):
                return
            for name, stimulus in job.samples.items():
                inputs.append(
                    Set(f"{GROUP}.{name}", stimulus.rows(window, self.dt, filled.repeats))
                )
            yield [
                *inputs,
                Run(window.start, len(window), self.dt),
                *self._checks(window),
                *(reading for recorder in recorders for reading in recorder.readings(window)),
                *([self._spike_reading(window)] if self._spikes_are_listed else []),
            ]
            inputs = []

    def _checks(self, window: range) -> list[Reading]:
        """Only once something has broken down is it worth asking in which cells."""

        def take(broken: str | None) -> None:
            self._tick(len(window) * self._cells / self._parts)
            if broken is not None and not self._is_state_broken:
                self._is_state_broken = True
                self.breakdown = broken.removeprefix(f"{GROUP}."), window.stop * self.dt

        # Under noise, a short run that has exploded might otherwise pass for an unlucky one.
        largest = 1e30 if self._job.is_noisy else np.inf

        def take_states(*states: np.ndarray) -> None:
            self.is_sound &= (np.abs(np.concatenate(states)) < largest).all(axis=0)

        readings = [Reading([Check()], take)]
        is_asked = self._is_state_broken or window.stop == self.steps or self._cells == 1
        states = self._job.plan.cell.neuron.states
        if is_asked and states and not self._job.timing.is_stated:
            readings.append(
                Reading([Get(f"{GROUP}.{n}", 1, self._cells) for n in states], take_states)
            )
        return readings

    def _spike_reading(self, window: range) -> Reading:
        def take(places: np.ndarray, offsets: Any = 0) -> None:
            if not len(places):
                return
            steps, cells = np.divmod(places, self._cells)
            times = (steps + np.float64(window.start) + offsets) * self.dt
            if not self._job.timing.is_stated:
                # A step that is far too long can fire on every other step, and fill the memory.
                counts = np.bincount(cells, minlength=self._cells)
                self.is_sound &= counts <= max(len(window) // 4, _FEW_SPIKES)
                is_kept = self.is_sound[cells] & (times < self._job.timing.duration)
                cells, times = cells[is_kept], times[is_kept]
            self._spikes.append((cells.astype(np.min_scalar_type(self._cells)), times))
            self._spike_total += len(times)
            check_spike_times(self._spike_total)

        shape = len(window), self._cells
        commands: list[Any] = [Find(f"{GROUP}._trace_{SPIKES}", *shape)]
        commands += [Pick(f"{GROUP}.{WHEN}", *shape)] * (not self._job.timing.is_stated)
        return Reading(commands, take)

    @cached_property
    def _fired(self) -> np.ndarray:
        return np.concatenate([cells for cells, _ in self._spikes])

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self._fired, minlength=self._cells)

    @cached_property
    def spike_times(self) -> np.ndarray:
        times = np.concatenate([times for _, times in self._spikes])
        return times[np.argsort(self._fired, kind="stable")]

    def course(self, cells: Any = slice(None)) -> Course:
        return Course(padded(self.counts, self.spike_times)[cells], self._probes[:, cells])


def padded(counts: np.ndarray, values: np.ndarray, width: int = 0) -> np.ndarray:
    """Rows of so many of the values each, filled up with NaN to at least `width`."""
    rows = np.full((len(counts), counts.max(initial=width)), np.nan)
    rows[np.arange(rows.shape[1]) < counts[:, None]] = values
    return rows
