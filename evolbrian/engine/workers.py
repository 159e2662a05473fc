"""Run a job's shards on local workers."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import Any

from evolbrian.engine.job import Job, Tick
from evolbrian.engine.program import Program, Set


def available_cores() -> int:
    """The cores that this process may use, which under a batch system is not all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ProgramPool:
    """Running programs of one job. Each gets the job's constants once, and then many shards."""

    def __init__(self, job: Job, open_program: Callable[[], Program]) -> None:
        self._job, self._open_program = job, open_program
        self._idle: queue.SimpleQueue[Program] = queue.SimpleQueue()
        self._all: list[Program] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def run(self, shard: Any, tick: Tick) -> Any:
        def tick_unless_closed(done: float) -> None:
            if self._is_closed:
                raise CancelledError
            tick(done)

        while True:
            try:
                program = self._idle.get_nowait()
                break
            except queue.Empty:
                self.add_program()
        result = self._job.run(program, shard, tick_unless_closed)
        self._idle.put(program)
        return result

    def add_program(self) -> None:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            self._all.append(program := self._open_program())
        program.execute([Set(*constant) for constant in self._job.constants.items()])
        self._idle.put(program)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for program in self._all:
            program.close()


def as_completed(
    submit: Callable[[range], Future[Any]], waiting: deque[range], in_flight: int
) -> Generator[tuple[range, Any]]:
    """Each shard with its result. Few are in flight, so memory does not grow with their number."""
    running: dict[Future[Any], range] = {}
    try:
        while waiting or running:
            while waiting and len(running) < in_flight:
                part = waiting.popleft()
                running[submit(part)] = part
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        for future in running:
            future.cancel()


@contextmanager
def local_workers(pool: ProgramPool, workers: int) -> Iterator[ThreadPoolExecutor]:
    """Threads, each with a started program. They only feed the programs, which do the work."""
    with ThreadPoolExecutor(workers, thread_name_prefix="evolbrian") as threads, closing(pool):
        for started in [threads.submit(pool.add_program) for _ in range(workers)]:
            started.result()
        yield threads
