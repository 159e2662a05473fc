"""Run the cells of a sweep: once at a stated time step, or else until each has converged."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from brian2 import second
from brian2.utils.stringtools import get_identifiers

from evolbrian.codegen.fusion import RANDOM
from evolbrian.codegen.locating import DEFAULT_METHOD
from evolbrian.codegen.noise import trial_keys
from evolbrian.codegen.step import SPIKES, Frame
from evolbrian.engine.execution import Execution
from evolbrian.engine.gpu import gpu_batch
from evolbrian.engine.job import Cost, check_result_size
from evolbrian.engine.population import KEYS, model_operations, model_values
from evolbrian.engine.python_program import MOST_CELLS
from evolbrian.errors import SettingError, SimulationError
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.model import Neuron
from evolbrian.simulation.agreement import Difference
from evolbrian.simulation.grid import Grid
from evolbrian.simulation.refinement import Refinement, most_halvings
from evolbrian.simulation.stimulated import Stimulated
from evolbrian.simulation.sweep_job import (
    GROUP,
    Cell,
    SweepJob,
    SweepPlan,
    SweepResult,
    SweepShard,
    check_spike_times,
    padded,
)
from evolbrian.simulation.timing import Timing, names_in_steps

_LOCATING_OPERATIONS = 40
_HALVINGS_OF_A_NAMED_METHOD = 8  # past these, rk4 reaches the same solution far sooner
_PRECISION = np.float64  # in float32 a slow variable would stall, so only traces are kept in that


@dataclass(frozen=True)
class Recording:
    """What the caller wants back."""

    traced: tuple[str, ...]
    spike_times: bool
    dtype: type[np.floating]


class SweepRun:
    """After `run`, it holds `traces`, `counts` and `spike_times`, with a row for each cell."""

    def __init__(
        self,
        stimulated: Stimulated,
        grid: Grid,
        timing: Timing,
        recording: Recording,
        execution: Execution,
    ) -> None:
        shape = len(recording.traced), grid.size, len(timing.sampled)
        size = math.prod(shape) * np.dtype(recording.dtype).itemsize
        check_result_size("The traces", size, "Record fewer variables, or set record_dt.")
        self.traces = np.empty(shape, recording.dtype)
        self.counts = np.zeros(grid.size, np.int64)
        self._stimulated, self._grid = stimulated.swept(grid.columns()), grid
        self._timing, self._recording, self._execution = timing, recording, execution
        self.model = model = self._stimulated.neuron
        self.method = model.method or (None if timing.is_stated else DEFAULT_METHOD)

        values = model_values(model, GROUP)
        point, repeats = grid.identities()
        by_cell = {name: value for name, value in values.items() if _varies(model, name)}
        self._constants = {name: value for name, value in values.items() if name not in by_cell}
        by_cell |= zip(KEYS, trial_keys(execution.seed, point, repeats), strict=True)
        self._all = SweepShard(by_cell, repeats, 0)
        names = names_in_steps(model) | get_identifiers(stimulated.code)
        self._is_noisy = model.equations.is_stochastic or bool(names & RANDOM.keys())
        self._traced = tuple(stimulated.totals.get(name, name) for name in recording.traced)
        self._probed = self._choose_probed()
        self._cell = self._make_cell()
        self._spike_times: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._breakdown: tuple[str, float] | None = None
        #: How the time step came out, for the settings of the result.
        self.accuracy: dict[str, Any] = {"dt_ms": timing.dt * 1e3, "method": self.method}

    def run(self) -> None:
        if self._timing.is_stated:
            self._stimulated.check_values(self._timing.dt)
            self._round(0, np.arange(self._grid.size))
            return
        allowed, refinement = self._allowed_halvings(), None
        if self.method != DEFAULT_METHOD:
            with suppress(SimulationError):
                refinement = self._refine(allowed[: _HALVINGS_OF_A_NAMED_METHOD + 1])
            if refinement is None:
                self.method, self.model = DEFAULT_METHOD, self.model.derive(method=DEFAULT_METHOD)
                self._cell = self._make_cell()
        refinement = refinement or self._refine(allowed)
        self.accuracy |= {
            "method": self.method,
            "dt_ms": self._timing.dt * 1e3 / 2 ** int(refinement.halvings.max()),
            "longest_dt_ms": self._timing.dt * 1e3 / 2 ** int(refinement.halvings.min()),
            "estimated_error": float(f"{refinement.errors.max():.3g}"),
            "converged": "statistics" if refinement.is_statistical.any() else "trajectories",
        }

    def _refine(self, allowed: range) -> Refinement:
        repeats = (self._grid.repeats or 1) if self._is_noisy else None
        refinement = Refinement(self._grid.size, allowed, str(self.method), repeats)
        for halvings, cells in refinement.rounds():
            if halvings not in allowed:
                raise self._failure(halvings - 1, cells[0], refinement.errors[cells[0]])
            refinement.judge(halvings, cells, self._round(halvings, cells))
        return refinement

    @property
    def spike_times(self) -> np.ndarray:
        """Padded with NaN."""
        times = np.full((len(self.counts), self.counts.max()), np.nan)
        for cells, counts, values in self._spike_times:  # a later round replaces an earlier one
            times[cells] = padded(counts, values, times.shape[1])[:, : times.shape[1]]
        return times

    def _choose_probed(self) -> tuple[str, ...]:
        """The recorded variables with a differential equation, or all if none of them has one."""
        if self._timing.is_stated or not self._traced:
            return ()
        smooth = [name for name in self.model.states if name in self.model.equations.diff_eq_names]
        return tuple([name for name in smooth if name in self._traced] or smooth)

    def _make_cell(self) -> Cell:
        stimulated, is_stated = self._stimulated, self._timing.is_stated
        # To judge a step takes the times of the spikes, even if the caller wants only their number.
        fires = self.model.threshold is not None
        lists = fires and (self._recording.spike_times or not is_stated)
        frame = Frame(
            start=stimulated.start_code,
            before=stimulated.code,
            record=(*dict.fromkeys([*self._traced, *self._probed]), *[SPIKES] * lists),
            counters={"_count": ("int(_spiked)", np.int32)} if fires and not lists else {},
        )
        return Cell(
            _without_values(self.model),
            frame,
            stimulated.values,
            tuple((name, item.values.ndim == 2) for name, item in stimulated.samples.items()),
            locates_spikes=not is_stated,
            holds_draws=not is_stated and "dt" not in names_in_steps(stimulated.bare),
        )

    def _allowed_halvings(self) -> range:
        """From the first at which the stimuli are resolved."""
        most = most_halvings(self._timing.steps)
        for halvings in range(most):
            with suppress(SettingError):
                self._stimulated.check_values(2 * self._timing.dt / 2**halvings)
                return range(halvings, most + 1)
        self._stimulated.check_values(2 * self._timing.dt / 2**most)
        return range(most, most + 1)

    def _round(self, halvings: int, cells: np.ndarray) -> Difference:
        timing, recording = self._timing, self._recording
        arrays = len(self._cell.frame.record) + len(self._cell.samples)

        nominal = min(DEFAULT_DT, float(self.model.max_dt or DEFAULT_DT))

        @cache
        def plan_for(backend: str) -> SweepPlan:
            count = len(cells) if backend == "numpy" else self._grid.size
            return SweepPlan(nominal, _PRECISION, *_sizes(backend, count, arrays), self._cell)

        operations = model_operations(self.model, self._stimulated.code, self.method) + 8 * arrays
        operations += _LOCATING_OPERATIONS * (not timing.is_stated)
        cost = Cost(operations / 30, operations, is_plain=len(cells) <= MOST_CELLS)
        steps = timing.steps if timing.is_stated else (3 * timing.steps << halvings) // 2
        job = SweepJob(
            self._execution.choose(plan_for, cost, len(cells), steps),
            self._constants,
            timing.steps,
            timing,
            self._stimulated.samples,
            self._traced,
            self._probed,
            recording.dtype,
            recording.spike_times,
            self._is_noisy,
        )
        judged = 0 if timing.is_stated else len(cells)
        statistics = np.empty((judged, 1 + 2 * len(self._probed), 3))
        difference = Difference(np.empty(judged), np.empty(judged), statistics)
        if len(cells) == self._grid.size:
            self._spike_times.clear()
        self._breakdown = None

        def shard_of(part: range) -> SweepShard:
            return self._all.chosen(cells[part.start : part.stop])._replace(halvings=halvings)

        def collect(part: range, result: SweepResult) -> None:
            places = slice(part.start, part.stop)
            own = places if len(cells) == self._grid.size else cells[places]
            self.traces[:, own], self.counts[own] = result.traces, result.counts
            if recording.spike_times:
                self._spike_times.append((cells[places], result.counts, result.spike_times))
                check_spike_times(self._grid.size * int(result.counts.max()))
            for name, column in difference._asdict().items() if judged else ():
                column[places] = getattr(result, name)
            for name, time in result.breakdown:
                self._breakdown = str(name), float(time)

        self._execution.run(job, len(cells), shard_of, collect)
        return difference

    def _failure(self, halvings: int, cell: int, error: float) -> SimulationError:
        values = (f"{name} = {column[cell]}" for name, column in self._grid.columns().items())
        where = f" at {listed}" if (listed := ", ".join(values)) else ""
        step = f"{self._timing.dt / 2**halvings * 1e6:.3g} us"
        if math.isinf(error) and self._breakdown:
            name, time = self._breakdown
            return SimulationError(
                f"{name} stopped being finite by t = {time * second}{where}, even with a time step "
                f"of {step}. Check the equations and the parameters.",
                time,
            )
        cause = "it fires on nearly every step: does its reset leave the threshold?"
        if math.isfinite(error):
            cause = f"the last halving changed it by {error:.1%}."
        return SimulationError(
            f"{self.model.name} does not converge{where}. With the shortest time step, {step}, "
            + cause
        )


def _sizes(backend: str, cells: int, windowed_arrays: int) -> tuple[int, int]:
    """The batch and the window. Compiled backends have few, so that sweeps share a build."""
    if backend == "numpy":  # it runs a whole batch even if a part is in use
        return math.ceil(cells / math.ceil(cells / 8192)), 512 if cells <= MOST_CELLS else 256
    if backend == "cuda":
        return gpu_batch(1, trial_bytes=8 * 256 * (windowed_arrays + 1)), 256
    return (8, 8192) if cells <= 8 else (512, 256)


def _without_values(model: Neuron) -> Neuron:
    """Swept values reach a worker with its shards, so the plan need not carry them all."""
    values = model.parameters | model.initial
    return model.with_parameters(
        **{name: item[:1] for name, item in values.items() if np.ndim(item)}
    )


def _varies(model: Neuron, array: str) -> bool:
    name = array.removeprefix(f"{GROUP}.").removeprefix("_start_")
    return bool(np.ndim((model.parameters | model.initial)[name]))
