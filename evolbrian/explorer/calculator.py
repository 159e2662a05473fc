"""Results by job. Slow jobs run in processes of their own, and stop when nobody waits for them."""

import os
import signal
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from evolbrian.engine.processes import PythonChild
from evolbrian.errors import BackendError, EvolbrianError

_KEPT_RESULTS = 24  # of each function
_REST_SECONDS = 0.12  # slow work starts when its wish has stood for this long
_IDLE_SECONDS = 300  # after which a process ends, as for a notebook's cell that was run again
_ONE_AT_A_TIME = threading.RLock()  # Brian2 generates code on one global device


@dataclass(frozen=True)
class Job:
    """A call whose result depends on nothing but `key`."""

    function: Callable[..., Any]
    key: Hashable
    arguments: tuple[Any, ...] = field(compare=False)
    #: The process for a slow job, so that a run never waits for a diagram; None for a quick one.
    lane: Literal["runs", "diagrams"] | None = field(default="diagrams", compare=False)
    rank: int = field(default=1, compare=False)  # in a lane, lower ones go first

    def run(self) -> Any:
        """The result, or the error that says why there is none."""
        try:
            return self.function(*self.arguments)
        except EvolbrianError as error:
            return error


class Calculator:
    """Shared by all views of one explorer, and by their threads."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.is_closed = False
        self._results: dict[Callable[..., Any], OrderedDict[Job, Any]] = {}
        self._wishes: dict[Callable[[], None], list[Job]] = {}
        self._lanes: dict[str, _Lane] = {}

    def known(self, job: Job) -> Any:
        """The result, or None if it has not been worked out."""
        with self.changed:
            kept = self._results.get(job.function, OrderedDict())
            if job in kept:
                kept.move_to_end(job)
            return kept.get(job)

    def result(self, job: Job) -> Any:
        """Wait for the result. Unless a page has started the lanes, work it out here."""
        if job.lane and self._lanes and self.known(job) is None:
            self.wish(arrival := (arrived := threading.Event()).set, [job])
            while self.known(job) is None and not self.is_closed:
                arrived.wait(0.2)
            self.wish(arrival, [])
        if (result := self.known(job)) is None:
            with _ONE_AT_A_TIME:
                self.keep(job, result := job.run())
        return result

    def wish(self, on_arrival: Callable[[], None], jobs: list[Job]) -> None:
        """Replace the slow jobs that the owner of `on_arrival` waits for."""
        with self.changed:
            self._wishes[on_arrival] = jobs
            if not jobs:
                del self._wishes[on_arrival]
            for name in {job.lane for job in jobs if job.lane} - self._lanes.keys():
                self._lanes[name] = _Lane(self, name)
            for lane in self._lanes.values():
                lane.stop_if_unwanted()
            self.changed.notify_all()

    def wanted(self, lane: str) -> list[Job]:
        """The most urgent first."""
        with self.changed:
            jobs = [job for jobs in self._wishes.values() for job in jobs if job.lane == lane]
            return sorted((job for job in jobs if self.known(job) is None), key=lambda j: j.rank)

    def keep(self, job: Job, result: Any) -> None:
        with self.changed:
            kept = self._results.setdefault(job.function, OrderedDict())
            kept[job] = result
            if len(kept) > _KEPT_RESULTS:
                kept.popitem(last=False)
            for on_arrival in [key for key, jobs in self._wishes.items() if job in jobs]:
                on_arrival()

    def close(self) -> None:
        with self.changed:
            self.is_closed = True
            self.changed.notify_all()
            for lane in self._lanes.values():
                lane.close()


class _Lane:
    """A process that works through the wanted jobs of one kind, and is replaced if it dies."""

    def __init__(self, calculator: Calculator, name: str) -> None:
        self._calculator, self._wanted = calculator, partial(calculator.wanted, name)
        self._child: PythonChild | None = None
        self._process = 0
        self._running: Job | None = None
        threading.Thread(target=self._work, name=f"explorer {name}", daemon=True).start()

    def stop_if_unwanted(self) -> None:
        if self._running and self._running not in self._wanted():
            with suppress(OSError):
                os.kill(self._process, signal.SIGINT)

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _work(self) -> None:
        calculator = self._calculator
        while wanted := self._wait_for_jobs():
            job, result = wanted[0], None
            try:
                child = self._child or self._start()
                time.sleep(_REST_SECONDS)  # so that a drag does not start job after job
                with calculator.changed:
                    self._running = next((job for job in self._wanted() if job in wanted), None)
                if self._running:
                    (result,) = child.call(_run_unless_stopped, job := self._running)
            except (BackendError, OSError, ValueError) as error:
                with calculator.changed:
                    self.close()
                result = None if calculator.is_closed else BackendError(str(error))
            with calculator.changed:
                self._running = None
                if result is not None:
                    calculator.keep(job, result)

    def _wait_for_jobs(self) -> list[Job]:
        """Empty once the calculator is closed."""
        calculator = self._calculator
        with calculator.changed:
            while not calculator.changed.wait_for(
                lambda: calculator.is_closed or self._wanted(), _IDLE_SECONDS
            ):
                self.close()
            return [] if calculator.is_closed else self._wanted()

    def _start(self) -> PythonChild:
        with self._calculator.changed:
            if self._calculator.is_closed:
                raise BackendError("The explorer was closed.")
            self._child = child = PythonChild()
        self._process = child.call(_prepare)
        return child


def _prepare() -> int:
    signal.signal(signal.SIGINT, lambda *_: None)
    return os.getpid()


def _run_unless_stopped(job: Job) -> tuple[Any]:
    """In a tuple, because the caller would raise an error that came bare."""

    def stop(*_: Any) -> None:
        signal.signal(signal.SIGINT, lambda *_: None)
        raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, stop)
        try:
            return (job.run(),)
        finally:
            signal.signal(signal.SIGINT, lambda *_: None)
    except KeyboardInterrupt:
        return (None,)
    except Exception as error:  # a fault in one analysis must not end the others
        return (BackendError(f"The computation failed with {error!r}."),)


class Inquiry:
    """What a panel asks for its results. Unless it waits, slow ones that are missing are None."""

    def __init__(self, calculator: Calculator, waits: bool = True) -> None:
        self.calculator, self.waits = calculator, waits
        self.missing: list[Job] = []
        self.found: dict[Job, Any] = {}

    def __call__(self, job: Job) -> Any:
        if self.waits or not job.lane:
            result = self.calculator.result(job)
        elif (result := self.calculator.known(job)) is None:
            self.missing.append(job)
            return None
        self.found[job] = result
        return result
