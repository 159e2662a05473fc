"""How a call runs: its backend, workers, shards, checkpoint, progress bar and timings."""

import math
import secrets
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache
from typing import Any

from evolbrian.engine.backends import choose_backend, program_opener
from evolbrian.engine.checkpoint import Checkpoint, digest
from evolbrian.engine.job import Cost, Job
from evolbrian.engine.program import Plan
from evolbrian.engine.progress import progress_bar
from evolbrian.engine.remote import count_workers, run_remotely
from evolbrian.engine.workers import ProgramPool, as_completed, available_cores, local_workers
from evolbrian.errors import check_integer
from evolbrian.storage import PathLike

_LOCAL_SHARD_SECONDS = 0.05
_REMOTE_SHARD_SECONDS = 0.25
_LONGEST_SHARD_SECONDS = 5.0
_START_SECONDS = {"numpy": 2.0, "cpp": 0.005, "cuda": math.inf}  # what one more worker must save


class Execution:
    """A run that resumes takes the seed and the backend that its first attempt chose.

    A call may `choose` and `run` the same job several times, each with trials of its own.
    """

    def __init__(
        self,
        backend: str,
        workers: int | None,
        progress: bool,
        seed: int | None,
        executor: Any = None,
        out: PathLike | None = None,
    ) -> None:
        self.workers = None if workers is None else check_integer("workers", workers)
        self._asked = backend, self.workers
        self._trials_done = 0
        self.progress, self.executor, self.out = progress, executor, out
        self.checkpoint = None if out is None else Checkpoint(out)
        earlier = self.checkpoint.earlier if self.checkpoint else {}
        self.backend = earlier.get("backend", backend) if backend == "auto" else backend
        if seed is None:
            seed = earlier.get("seed", secrets.randbelow(2**31))
        self.seed = check_integer("seed", seed, minimum=0)
        self.note = ""
        self.seconds = {"build": 0.0, "run": 0.0}

    def choose[P: Plan](
        self, plan_for: Callable[[str], P], cost: Cost, trials: int, steps: int
    ) -> P:
        """Settle the backend and the number of workers, and give the plan for that backend."""

        def seconds(backend: str) -> float:
            return cost.seconds(backend, trials, steps, plan_for(backend).batch)

        is_local = self.executor is None
        if self._trials_done:  # more work may be worth a build, and other workers
            self.backend = self._asked[0] if self.backend == "numpy" else self.backend
            self.workers = self._asked[1]
        started = time.perf_counter()  # trying a GPU builds its program
        self.backend, self.note = choose_backend(
            self.backend,
            plan_for,
            seconds,
            cost.build_seconds,
            is_local=is_local,
            opener=program_opener,
        )
        self.seconds["build"] += time.perf_counter() - started
        start = cost.seconds(self.backend, 0, steps, 1)
        self.settle(self.backend, (seconds(self.backend) - start) / trials, trials)
        return plan_for(self.backend)

    def settle(self, backend: str, seconds_per_trial: float, trials: int) -> None:
        """Take this backend, and as many workers as the trials are worth."""
        self.backend, self._seconds_per_trial = backend, seconds_per_trial
        if self.note and self.progress:
            _say_once(self.note)
        if self.workers is None and self.executor is None:
            worth_starting = max(1, int(seconds_per_trial * trials / _START_SECONDS[backend]))
            self.workers = min(available_cores(), worth_starting)
        self.workers = min(self.workers or count_workers(self.executor), trials)

    def run(
        self,
        job: Job,
        trials: int,
        shard_of: Callable[[range], Any],
        collect: Callable[[range, Any], None],
    ) -> None:
        """Run every trial, passing each shard's result to `collect` as it finishes."""
        numbers = range(self._trials_done, self._trials_done + trials)  # among all of the call
        self._trials_done += trials
        with ExitStack() as stack:
            done = []
            if self.checkpoint:
                settings = {"seed": self.seed, "backend": self.backend}
                settings |= {f"trials from {numbers.start}" if numbers.start else "trials": trials}
                stack.enter_context(self.checkpoint.opened(job, settings))
                for part, result in self.checkpoint.finished(job, shard_of, numbers):
                    collect(part, result)
                    done.append(part)
            parts = [
                part for gap in _gaps(done, trials) for part in self._split(gap, job.plan.batch)
            ]
            workers = max(1, min(self.workers or 1, len(parts)))

            digests: dict[range, str] = {}

            def prepared(part: range) -> Any:
                shard = shard_of(part)
                if self.checkpoint:
                    digests[part] = digest(shard)
                return shard

            def tick(done: float) -> None:
                bar.update(done)

            started = time.perf_counter()
            if self.executor is None:
                opener = program_opener(job.plan, self.backend, in_parallel=workers > 1)
                pool = ProgramPool(job, opener)
                threads = stack.enter_context(local_workers(pool, workers))
                results = as_completed(
                    lambda part: threads.submit(lambda: pool.run(prepared(part), tick)),
                    deque(parts),
                    2 * workers,
                )
            else:
                results = run_remotely(
                    self.executor, job, self.backend, prepared, parts, workers, tick
                )
            built, total = time.perf_counter(), sum(map(len, parts)) * job.steps
            bar = stack.enter_context(progress_bar("Simulating", total, self.progress))
            for part, result in stack.enter_context(closing(results)):
                collect(part, result)
                if self.checkpoint:
                    self.checkpoint.keep(numbers[part.start : part.stop], digests.pop(part), result)
            self.seconds["build"] += built - started
            self.seconds["run"] += time.perf_counter() - built

    def _split(self, trials: range, batch: int) -> list[range]:
        """Shards of equal size, as many for each worker, that are worth a round trip each."""
        workers = self.workers or 1
        worthwhile = _LOCAL_SHARD_SECONDS if self.executor is None else _REMOTE_SHARD_SECONDS
        # Longer in a long run, which would otherwise keep a vast number of files.
        per_worker = self._seconds_per_trial * len(trials) / workers
        seconds = max(worthwhile, min(per_worker / 200, _LONGEST_SHARD_SECONDS))
        batches = max(1, int(seconds / (self._seconds_per_trial * batch)))
        count = min(len(trials), math.ceil(len(trials) / (batches * batch) / workers) * workers)
        edges = [trials.start + len(trials) * part // count for part in range(count + 1)]
        return list(map(range, edges, edges[1:]))

    def report(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "backend": self.backend,
            "backend_note": self.note,
            "workers": self.workers,
        }


def _gaps(done: list[range], trials: int) -> list[range]:
    ordered = sorted(done, key=lambda part: part.start)
    starts, stops = (
        [0, *(part.stop for part in ordered)],
        [*(part.start for part in ordered), trials],
    )
    return list(filter(None, map(range, starts, stops)))


@cache
def _say_once(note: str) -> None:
    print(note, file=sys.stderr)
