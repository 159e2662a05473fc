"""One slow job at a time, which gives way to the window."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager

type Job[T] = Callable[[Callable[[], None]], T]


class Background[T]:
    """A job often calls the `give_way` that it is given. There it waits while the window is
    drawing, since they would otherwise compete for the interpreter, or ends if it was replaced."""

    def __init__(self) -> None:
        self._future: Future[T] | None = None
        self._may_run = threading.Event()
        self._may_run.set()

    def start(self, job: Job[T]) -> None:
        future: Future[T] = Future()
        self._future = future

        def give_way() -> None:
            self._may_run.wait()
            if self._future is not future:
                raise CancelledError

        def work() -> None:
            try:
                future.set_result(job(give_way))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=work, name="evolbrian explorer", daemon=True).start()

    def cancel(self) -> None:
        self._future = None

    @property
    def is_busy(self) -> bool:
        return self._future is not None

    def take(self, wait: bool = False) -> T | None:
        """The result, once, if there is one."""
        future = self._future
        if future is None or not (wait or future.done()):
            return None
        try:
            return future.result()
        finally:
            self._future = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_running = self._may_run.is_set()
        self._may_run.clear()
        try:
            yield
        finally:
            if was_running:
                self._may_run.set()
