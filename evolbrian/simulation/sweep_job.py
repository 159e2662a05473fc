"""Many copies of one neuron, each with its own parameters and noise."""

from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from evolbrian.engine.job import Job, Tick, check_result_size
from evolbrian.engine.population import SPIKES, TRIALS, Batch, model_structure
from evolbrian.engine.program import Assembly, Check, Command, Find, Get, Plan, Program, Run, Set
from evolbrian.model import Neuron
from evolbrian.model.group import declare_group
from evolbrian.simulation.stimuli import Samples

GROUP = "cells"
_CELL_STEPS_PER_REQUEST = 2**20
_WIDEST_VECTOR = 64


@dataclass(frozen=True)
class SweepPlan(Plan):
    neuron: Neuron
    code: str
    start_code: str
    written: tuple[str, ...]  # the parameters that `code` sets
    samples: tuple[tuple[str, bool], ...]  # each array stimulus, and whether cells differ in it
    record: tuple[str, ...]

    @property
    def granule(self) -> int:
        """Whole vectors of spike flags: a remainder would run slowly, and be slow to compile."""
        return _WIDEST_VECTOR if self.batch % _WIDEST_VECTOR == 0 else 1

    def structure(self) -> Any:
        stimuli = (self.code, self.start_code, self.written, self.samples)
        return model_structure(self.neuron), stimuli, self.record

    def add_objects(self, assembly: Assembly) -> None:
        batch = Batch(self, assembly)
        group = declare_group(
            self.neuron,
            self.batch,
            shared=self.neuron.single_valued - set(self.written),
            clock=assembly.clock,
            name=GROUP,
        )
        batch.prepare(group)
        for name, by_cell in self.samples:
            width, index = (self.batch, "_row_idx") if by_cell else (1, "_window_idx")
            batch.add_array(group, name, width, rows=self.window, index=index)
        group.run_regularly(self.code, when="before_start", order=-1, name="stimuli")
        counters = {} if SPIKES in self.record else {"_count": ("int(_spiked)", np.int32)}
        batch.fuse(
            group, self.neuron, record=self.record, counters=counters, start_code=self.start_code
        )


def check_spike_times(count: int) -> None:
    """Their number is known only as they come, so the run stops once it is too large."""
    check_result_size("The spike times", 8.0 * count, "Set spike_times=False.")


class SweepShard(NamedTuple):
    values: dict[str, np.ndarray]  # the arrays with one entry a cell
    repeats: np.ndarray


class SweepResult(NamedTuple):
    traces: np.ndarray  # (variables, cells, samples)
    counts: np.ndarray
    spike_steps: np.ndarray  # cell by cell, in order of time


@dataclass(frozen=True)
class SweepJob(Job):
    result_type = SweepResult

    plan: SweepPlan
    samples: dict[str, Samples]
    sample_steps: range

    @property
    def traced(self) -> list[str]:
        return [name for name in self.plan.record if name != SPIKES]

    def run(self, program: Program, shard: SweepShard, tick: Tick) -> SweepResult:
        cells, size = len(shard.repeats), self.plan.batch
        samples = len(self.sample_steps)
        traces = np.empty((len(self.traced), cells, samples), self.plan.dtype)
        parts = (slice(first, first + size) for first in range(0, cells, size))
        spikes = [self._run_batch(program, shard, part, traces[:, part], tick) for part in parts]
        return SweepResult(traces, *map(np.concatenate, zip(*spikes, strict=True)))

    def _run_batch(
        self, program: Program, shard: SweepShard, part: slice, traces: np.ndarray, tick: Tick
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill `traces`, and give the cells' spike counts and the steps of their spikes."""
        cells, sampled = len(shard.repeats[part]), self.sample_steps
        filled = cells + -cells % self.plan.granule  # with copies of real cells, which stay finite
        repeats = np.resize(shard.repeats[part], filled)
        spikes, total = [np.zeros(0, np.int64)], 0
        own = (Set(name, np.resize(values[part], filled)) for name, values in shard.values.items())
        program.execute([Set(TRIALS, filled), *own])
        windows = self.windows()
        per_request = max(1, min(16, _CELL_STEPS_PER_REQUEST // (cells * self.plan.window)))
        for chosen in batched(windows, per_request):
            commands = [
                item for window in chosen for item in self._commands(*window, repeats, cells)
            ]
            replies = iter(program.execute(commands))
            for first, steps in chosen:
                if (broken := next(replies)) is not None:
                    raise self.not_finite(broken.removeprefix(f"{GROUP}."), first + steps)
                done = len(range(sampled.start, first, sampled.step))
                for trace, name in zip(traces, self.traced, strict=True):
                    kept = next(replies)[
                        sampled.start + done * sampled.step - first :: sampled.step
                    ]
                    if not np.isfinite(kept).all():
                        raise self.not_finite(name, first + steps)
                    trace[:, done:][:, : len(kept)] = kept.T
                if SPIKES in self.plan.record:
                    spikes.append(next(replies).astype(np.int64) + first * cells)
                    check_spike_times(total := total + len(spikes[-1]))
                tick(steps * cells)
        step, cell = np.divmod(np.concatenate(spikes), cells)
        if SPIKES in self.plan.record:
            counts = np.bincount(cell, minlength=cells)
        else:
            ((counts,),) = program.execute([Get(f"{GROUP}._count", 1, cells)])
        by_cell = np.argsort(cell.astype(np.min_scalar_type(cells)), kind="stable")
        return counts, step[by_cell].astype(np.int32)

    def _commands(self, first: int, steps: int, repeats: np.ndarray, cells: int) -> list[Command]:
        commands: list[Command] = []
        for name, stimulus in self.samples.items():
            indices = stimulus.indices(np.arange(first, first + steps), self.plan.dt)
            values = np.asarray(stimulus.values)[..., indices]
            rows = values[repeats].T if values.ndim == 2 else values[:, None]
            commands.append(Set(f"{GROUP}.{name}", rows))
        commands += [Run(first, steps), Check()]
        commands += [Get(f"{GROUP}._trace_{name}", steps, cells) for name in self.traced]
        if SPIKES in self.plan.record:
            commands.append(Find(f"{GROUP}._trace_{SPIKES}", steps, cells))
        return commands
