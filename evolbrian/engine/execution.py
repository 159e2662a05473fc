"""How a call runs: its backend, workers, shards, progress bar and timings."""

import math
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from evolbrian.engine.backends import choose_backend, program_opener
from evolbrian.engine.job import Cost, Job
from evolbrian.engine.program import Plan
from evolbrian.engine.workers import ProgramPool, available_cores, run_locally
from evolbrian.errors import check_integer

with warnings.catch_warnings(action="ignore"):  # a notebook without widgets gets the text bar
    from tqdm.auto import tqdm

_SHARD_SECONDS = 0.05
_START_SECONDS = {"numpy": 2.0, "cpp": 0.005}  # of one more worker


@dataclass
class Execution:
    backend: str
    workers: int | None
    progress: bool
    note: str = ""
    seconds: dict[str, float] = field(default_factory=lambda: {"build": 0.0, "run": 0.0})

    def choose[P: Plan](
        self, plan_for: Callable[[str], P], cost: Cost, trials: int, steps: int
    ) -> P:
        """Settle the backend and the number of workers, and give the plan for that backend."""
        seconds = cost.numpy_seconds(trials, steps, plan_for("numpy").batch)
        self.backend, self.note = choose_backend(self.backend, plan_for, seconds)
        if self.note and self.progress:
            _say_once(self.note)
        if self.backend != "numpy":
            seconds = cost.compiled_seconds(trials, steps)
        if self.workers is None:
            worth_starting = max(1, int(seconds / _START_SECONDS[self.backend]))
            self.workers = min(available_cores(), worth_starting)
        self.workers = min(check_integer("workers", self.workers), trials)
        self._seconds_per_trial = seconds / trials
        return plan_for(self.backend)

    def split(self, trials: int, batch: int) -> list[range]:
        """Shards of equal size, as many for each worker, that are worth a round trip each."""
        workers = self.workers or 1
        batches = max(1, int(_SHARD_SECONDS / (self._seconds_per_trial * batch)))
        count = min(trials, math.ceil(trials / (batches * batch) / workers) * workers)
        edges = [trials * part // count for part in range(count + 1)]
        return list(map(range, edges, edges[1:]))

    def run(
        self,
        job: Job,
        trials: int,
        shard_of: Callable[[range], Any],
        collect: Callable[[range, Any], None],
    ) -> None:
        """Run every trial, passing each shard's result to `collect` as it finishes."""
        parts = self.split(trials, job.plan.batch)
        workers = min(self.workers or 1, len(parts))
        started = time.perf_counter()
        pool = ProgramPool(job, program_opener(job.plan, self.backend, in_parallel=workers > 1))
        built = time.perf_counter()
        with (
            tqdm(
                total=trials * job.steps,
                bar_format="Simulating {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
                delay=1,
                leave=False,
                disable=not self.progress or not _is_watched(),
            ) as bar,
            closing(run_locally(pool, shard_of, parts, workers, bar.update)) as results,
        ):
            for part, result in results:
                collect(part, result)
        self.seconds["build"] += built - started
        self.seconds["run"] += time.perf_counter() - built

    def report(self) -> dict[str, Any]:
        return {"backend": self.backend, "backend_note": self.note, "workers": self.workers}


def _is_watched() -> bool:
    """A bar would only clutter a log file."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@cache
def _say_once(note: str) -> None:
    print(note, file=sys.stderr)
