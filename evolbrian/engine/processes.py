"""Child processes that never outlive the call that started them."""

import atexit
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any, cast

from evolbrian.errors import BackendError, EvolbrianError

# The parent's import path goes first, so that the child finds the very same evolbrian.
_BOOTSTRAP = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from evolbrian.engine.processes import serve_calls; serve_calls(sys.argv[1])"
)


class Child:
    """A process that answers requests on its standard streams and ends when they close."""

    def __init__(self, command: Sequence[str | os.PathLike[str]], **options: Any) -> None:
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
            # Its own session keeps Ctrl-C for the parent, which then stops everything in order.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,
                **options,
            )
        except OSError as error:
            raise BackendError(f"Cannot start {command[0]}: {error.strerror}.") from None
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)

    def send(self, *parts: bytes | memoryview) -> None:
        size = sum(memoryview(part).nbytes for part in parts)
        try:
            self._requests.writelines([size.to_bytes(8, sys.byteorder), *parts])
            self._requests.flush()
        except (OSError, ValueError):
            raise self._failure() from None

    def receive(self) -> bytes:
        size = int.from_bytes(self._read(8), sys.byteorder)
        return self._read(size)

    def _read(self, size: int) -> bytes:
        data = self._replies.read(size)
        if len(data) < size:
            raise self._failure()
        return data

    def _failure(self) -> BackendError:
        status = self._process.wait()
        self._log.seek(0)
        output = self._log.read().decode(errors="replace").strip()[-2000:]
        cause = "was killed, perhaps for lack of memory" if status == -9 else f"ended ({status})"
        return BackendError(f"A worker process {cause}.\n{output}".strip())

    def close(self) -> None:
        if self._process.poll() is None:
            if os.name == "posix":
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)  # a compiler may be running
            self._process.kill()
        self._process.wait()
        for stream in (self._requests, self._replies, self._log):
            with suppress(OSError):
                stream.close()


class PythonChild(Child):
    """A fresh interpreter. Unlike `multiprocessing`, it never imports the user's script."""

    def __init__(self, **options: Any) -> None:
        # Brian2 and compilers remove their temporary files only when they end by themselves.
        self._scratch = tempfile.TemporaryDirectory(prefix="evolbrian-", ignore_cleanup_errors=True)
        ours = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TMPDIR": self._scratch.name}
        command = [sys.executable, "-P", "-c", _BOOTSTRAP, self._scratch.name]
        super().__init__(command, env=os.environ | ours, **options)
        pickle.dump([os.path.abspath(entry) for entry in sys.path], self._requests)

    def close(self) -> None:
        super().close()
        self._scratch.cleanup()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.send(pickle.dumps((function, arguments)))
        result = pickle.loads(self.receive())  # from our own child, never from a file
        if isinstance(result, EvolbrianError):
            raise result
        return result


def _end_with_parent(scratch: str) -> None:
    """A parent that is killed cannot stop this process and its compiler, so they watch for it."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.1)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # its own group: see `Child`


def serve_calls(scratch: str) -> None:
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    threading.Thread(target=_end_with_parent, args=[scratch], daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever Brian2 prints must not reach the replies
    while header := sys.stdin.buffer.read(8):
        request = sys.stdin.buffer.read(int.from_bytes(header, sys.byteorder))
        function, arguments = pickle.loads(request)
        try:
            reply = pickle.dumps(function(*arguments))
        except EvolbrianError as error:
            reply = pickle.dumps(error)
        except Exception as error:
            # Brian2 wraps the informative error in one that names only an object.
            cause = traceback.format_exception(error.__cause__ or error, limit=-1, chain=False)
            reply = pickle.dumps(BackendError(f"A worker failed: {cause[-1]}{cause[1]}"))
        replies.write(len(reply).to_bytes(8, sys.byteorder) + reply)
        replies.flush()
