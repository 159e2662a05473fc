"""Play a recording's stimuli to many sets of parameters at once, again and again.

A batch is one sweep for all candidates, so that they share its stimulus. The programs stay open
between calls.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np
from brian2 import Quantity, second

from evolbrian.codegen.locating import HELD_FOR, IS_COARSE, WHEN
from evolbrian.codegen.noise import trial_keys
from evolbrian.codegen.step import SPIKES, Frame
from evolbrian.electrophysiology.preparation import Preparation
from evolbrian.electrophysiology.recording import Recording
from evolbrian.engine.backends import BACKENDS, program_opener
from evolbrian.engine.execution import Execution
from evolbrian.engine.job import Job, Tick
from evolbrian.engine.population import KEYS, TRIALS, model_values
from evolbrian.engine.program import Find, Pick, Program, Run, Set
from evolbrian.engine.recording import Reading, Trace, Turn, play, windows
from evolbrian.engine.toolchains import cpp_toolchain
from evolbrian.engine.workers import ProgramPool, available_cores, local_workers
from evolbrian.errors import BackendError, check_choice
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.model.ports import Port, connect, extend
from evolbrian.simulation import Samples
from evolbrian.simulation.sweep_job import GROUP, Cell, SweepPlan

POPULATION = 64
_WINDOW, _WINDOWS_A_REQUEST = 2048, 16
_LONGEST_STEP = 4e-4
_INJECTED, _SAMPLES = "injected_current", "_injected_samples"


class Response(NamedTuple):
    """Of all candidates to one sweep."""

    voltage: np.ndarray  # (samples, candidates); not finite where a run broke down
    spikes: np.ndarray  # (candidates, spikes): the first few more than the cell's, padded with NaN
    counts: np.ndarray


class Resolution(NamedTuple):
    halvings: int  # of the step
    every: int  # the steps between samples, before any halving


class _Shard(NamedTuple):
    values: dict[str, np.ndarray]
    current: np.ndarray  # one a step
    dt: float
    sampled: range
    most_spikes: int


@dataclass(frozen=True)
class _Sweep(Job):
    plan: SweepPlan

    def run(self, program: Program, shard: _Shard, tick: Tick) -> Response:
        cell = self.plan.cell
        voltage = np.empty((len(shard.sampled), POPULATION))
        trace = Trace(f"{GROUP}._trace_{cell.frame.record[0]}", shard.sampled, voltage)
        found: list[tuple[np.ndarray, Any]] = []

        def turns() -> Iterator[Turn]:
            yield list(map(Set._make, shard.values.items()))
            for window in windows(len(shard.current), _WINDOW):

                def take(places: np.ndarray, offsets: Any = 0, first: int = window.start) -> None:
                    found.append(
                        (
                            places.astype(np.uint8) % POPULATION,
                            first + places // POPULATION + offsets * 1.0,
                        )
                    )

                shape = len(window), POPULATION
                spikes: list[Any] = [Find(f"{GROUP}._trace_{SPIKES}", *shape)]
                spikes += [Pick(f"{GROUP}.{WHEN}", *shape)] * cell.locates_spikes
                yield [
                    Set(f"{GROUP}.{_SAMPLES}", shard.current[window.start : window.stop, None]),
                    Run(window.start, len(window), shard.dt),
                    *trace.readings(window),
                    Reading(spikes, take),
                ]
                tick(0)

        play(program, turns(), _WINDOWS_A_REQUEST)
        candidates, steps = (np.concatenate(part) for part in zip(*found, strict=True))
        counts = np.bincount(candidates, minlength=POPULATION)
        ranks = np.arange(shard.most_spikes)
        places = np.minimum((np.cumsum(counts) - counts)[:, None] + ranks, len(steps))
        order = np.append(np.argsort(candidates, kind="stable"), len(steps))
        times = np.append(steps, np.nan)[order[places]] * shard.dt
        return Response(voltage, np.where(ranks < counts[:, None], times, np.nan), counts)


class Candidates:
    """Use it in a `with` block. `names` are the parameters in which the candidates differ."""

    def __init__(
        self, cell: Preparation, recording: Recording, names: Sequence[str], execution: Execution
    ) -> None:
        self.recording, self.names, self._execution = recording, list(names), execution
        stated = cell.options.get("dt") or cell.neuron.dt
        #: Whether the step may be halved. If not, it is the model's own.
        self.can_refine = stated is None
        longest = min(_LONGEST_STEP, float(cell.neuron.max_dt or math.inf))
        self.dt = longest if self.can_refine else cell.interval
        self.steps = math.ceil(recording.duration / self.dt - 1e-6)
        zero = Quantity(0.0, dim=cell.current.dimensions)
        model = extend(cell.neuron, "", {_INJECTED: zero})
        model = connect(model, [Port(cell.input, _INJECTED)]).neuron
        if self.can_refine and model.reset and not model.method:
            model = model.derive(
                method="rk2"
            )  # the error is that of the spikes, whatever the order
        starts = {n: Quantity(0.0, dim=model.dimensions(n)) for n in model.states}
        own = starts | {n: v for n, v in model.initial.items() if not isinstance(v, str)}
        self._model = model.with_parameters(
            **{name: np.ones(1) * (own | model.parameters)[name] for name in names}
        )
        frame = Frame(before=f"{_INJECTED} = {_SAMPLES}", record=(cell.potential, SPIKES))
        self._cell = Cell(
            self._model,
            frame,
            (_INJECTED,),
            ((_SAMPLES, False),),
            locates_spikes=self.can_refine,
            holds_draws=self.can_refine,
        )
        self._current = cache(self._current_by_step)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        execution, plan = (
            self._execution,
            SweepPlan(DEFAULT_DT, np.float64, POPULATION, _WINDOW, self._cell),
        )
        if check_choice("backend", execution.backend, BACKENDS) == "auto":
            execution.backend = "cpp"  # a GPU would gain nothing on so few candidates
            try:
                cpp_toolchain()
            except BackendError as error:
                execution.backend = "numpy"
                execution.note = f"Fitting on NumPy, which is far slower. {error}"
                print(execution.note, file=sys.stderr)
        # With a spare program, a core has work while Python compares a response.
        usual = available_cores() + (execution.backend == "cpp")
        execution.workers = min(execution.workers or usual, len(self.recording))
        constants = model_values(self._model, GROUP) | {TRIALS: np.array(POPULATION)}
        # All candidates get the same noise, so that it does not rank them.
        constants |= zip(
            KEYS, trial_keys(execution.seed, *np.zeros((2, POPULATION), int)), strict=True
        )
        if self.can_refine:
            constants |= {
                f"{GROUP}.{IS_COARSE}": np.array(0),
                f"{GROUP}.{HELD_FOR}": np.array(DEFAULT_DT),
            }
        with ThreadPoolExecutor(1) as thread:  # the optimiser loads while the compiler runs
            thread.submit(import_module, "cmaes")
            opener = program_opener(plan, execution.backend, in_parallel=execution.workers > 1)
        self._pool = ProgramPool(_Sweep(plan, constants, self.steps), opener)
        self._threads = self._stack.enter_context(local_workers(self._pool, execution.workers))
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def times(self, resolution: Resolution) -> np.ndarray:
        """Those of the samples."""
        return np.arange(0, self.steps, resolution.every) * self.dt

    def run[T](
        self,
        values: np.ndarray,
        sweeps: Sequence[int],
        resolution: Resolution,
        digest: Callable[[int, Response], T],
    ) -> list[T]:
        """What `digest` makes of each sweep's response. `values` has a row for each candidate."""
        halvings, every = resolution
        arrays = {
            f"{GROUP}.{'_start_' * (name in self._model.states)}{name}": column
            for name, column in zip(
                self.names, np.resize(values, (POPULATION, len(self.names))).T, strict=True
            )
        }
        sampled = range(0, self.steps << halvings, every << halvings)

        def one(sweep: int) -> T:
            most = 2 * len(self.recording.spikes[sweep]) + 8
            current = self._current(sweep, halvings)
            shard = _Shard(arrays, current, self.dt / 2**halvings, sampled, most)
            with np.errstate(all="ignore"):
                return digest(sweep, self._pool.run(shard, lambda _: None))

        return list(self._threads.map(one, sweeps))

    def _current_by_step(self, sweep: int, halvings: int) -> np.ndarray:
        samples = Samples(self.recording.current[sweep], self.recording.dt * second)
        steps = range(self.steps << halvings)
        return np.ascontiguousarray(
            samples.rows(steps, self.dt / 2**halvings, np.zeros(1, int))[:, 0]
        )
