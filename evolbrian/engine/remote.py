"""Run a job's shards on a `concurrent.futures` executor or a Dask cluster.

A remote worker runs the same `ProgramPool` as a local one. It builds for its own processor,
in its own cache, and shares no file with the caller.
"""

import os
import pickle
import socket
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from evolbrian.engine.backends import program_opener
from evolbrian.engine.builds import source_digest
from evolbrian.engine.job import Job, Tick
from evolbrian.engine.workers import ProgramPool, as_completed, available_cores
from evolbrian.errors import BackendError, SettingError, import_extra

_IDLE_SECONDS = 5.0
_DASK_IN_FLIGHT = 256  # workers may still be waiting in a batch queue, so theirs is no guide


@dataclass
class _Resident:
    """A job that this worker process holds, until it has had no shard for a while."""

    pool: ProgramPool
    turn: AbstractContextManager[Any]  # a GPU runs one program, so its shards wait in line
    running: int = 0
    expiry: threading.Timer | None = None


_residents: dict[str, _Resident] = {}
_residents_lock = threading.Lock()


def _run_shard(token: str, packed_job: bytes | None, shard: Any) -> Any:
    """The shard's result, or None if this worker must be sent the job first."""
    with _residents_lock:
        if token not in _residents:
            if packed_job is None:
                return None
            digest, backend, job = pickle.loads(packed_job)  # from the caller, never from a file
            if digest != source_digest():
                raise BackendError("A worker has another version of evolbrian than this machine.")
            opener = program_opener(job.plan, backend, in_parallel=False)
            turn = threading.Lock() if backend == "cuda" else nullcontext()
            _residents[token] = _Resident(ProgramPool(job, opener), turn)
        resident = _residents[token]
        resident.running += 1
        if resident.expiry is not None:
            resident.expiry.cancel()
    try:
        with resident.turn:
            return resident.pool.run(shard, lambda done: None)
    finally:
        with _residents_lock:
            resident.running -= 1
            if not resident.running:
                resident.expiry = threading.Timer(_IDLE_SECONDS, _evict, [token])
                resident.expiry.daemon = True
                resident.expiry.start()


def _evict(token: str) -> None:
    with _residents_lock:
        if token in _residents and not _residents[token].running:
            _residents.pop(token).pool.close()


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "get_executor")


def _gpu_in_use() -> tuple[str, str]:
    """Programs take the first GPU that their worker sees."""
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


def _one_worker_a_gpu(client: Any) -> list[str]:
    """The workers to use if some share a GPU; else none, which leaves the choice to Dask."""
    client.wait_for_workers(1)
    gpus = client.run(_gpu_in_use)
    chosen = list({gpu: worker for worker, gpu in gpus.items()}.values())
    return chosen if len(chosen) < len(gpus) else []


def count_workers(executor: Any) -> int:
    if isinstance(executor, Executor):
        return int(getattr(executor, "_max_workers", available_cores()))
    with _connected(executor) as client:
        return max(1, sum(client.nthreads().values()))


@contextmanager
def _connected(executor: Any) -> Iterator[Any]:
    """The executor itself, or a Dask client if it is a scheduler's address."""
    if isinstance(executor, Executor) or _is_dask(executor):
        yield executor
        return
    if not isinstance(executor, str):
        raise SettingError(
            "executor must be a concurrent.futures executor, a Dask client or the address of a "
            f"Dask scheduler, not {executor!r}."
        )
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(executor, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise BackendError(f"Cannot reach a Dask scheduler at {executor}: {error}") from None
    with client:
        yield client


def run_remotely(
    executor: Any,
    job: Job,
    backend: str,
    shard_of: Callable[[range], Any],
    parts: list[range],
    workers: int,
    tick: Tick,
) -> Generator[tuple[range, Any]]:
    token, packed = uuid.uuid4().hex, pickle.dumps((source_digest(), backend, job))
    with _connected(executor) as target:
        if _is_dask(target):
            # As the result of a task, the job goes once to each worker, and outlives any of them.
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # "large graph"
                payload = target.submit(bytes, packed, pure=False)
            chosen = _one_worker_a_gpu(target) if backend == "cuda" else []
            # Others may stand in for a chosen worker that dies. They would also steal shards that
            # wait, so none may wait.
            where = {"workers": chosen, "allow_other_workers": True} if chosen else {}
            in_flight = len(chosen) or max(_DASK_IN_FLIGHT, 2 * workers)
            target, with_job = target.get_executor(pure=False, **where), len(parts)
        else:
            # An executor cannot address a worker: the first shards carry the job, as does any
            # that comes back from a worker without it.
            payload, in_flight, with_job = packed, 2 * workers, workers
        carrying = set(parts[:with_job])

        def submit(part: range) -> Future[Any]:
            sent = payload if part in carrying else None
            return target.submit(_run_shard, token, sent, shard_of(part))

        waiting = deque(parts)
        try:
            for part, result in as_completed(submit, waiting, in_flight):
                if result is None:
                    carrying.add(part)
                    waiting.appendleft(part)
                else:
                    tick(len(part) * job.steps)
                    yield part, result
        except BrokenExecutor as error:
            raise BackendError(f"A worker of the executor died: {error}") from error
