"""The state of an unfinished training, kept beside its output file until that is written."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock, Timeout

from evolbrian.errors import DataError, SettingError
from evolbrian.networks import Network
from evolbrian.storage import PathLike, holds_other_arrays, load_archive, save_archive, user_path

_KIND = "training checkpoint"
_LARGEST_TIME_SHARE = 0.05


class Checkpoint:
    """With no output file, it keeps nothing."""

    def __init__(self, out: PathLike | None = None) -> None:
        self.out = None if out is None else user_path(out)
        self.path = Path(f"{self.out}.checkpoint")
        self._header: dict[str, Any] = {}
        self._arrays: dict[str, Any] = {}
        self._due = 0.0
        if self.out and self.out.is_dir():
            raise SettingError(f"{out} is a folder: name a file for the network.")
        if self.out and holds_other_arrays(self.out, "network"):
            raise SettingError(f"{out} holds something other than a network: name another file.")
        if self.out and self.path.exists():
            self._header, self._arrays = load_archive(self.path, _KIND)

    def seed(self, given: int | None) -> int:
        """The given seed, else that of the run to resume, else a new one."""
        if given is not None:
            return given
        return int(self._header.get("settings", {}).get("seed", secrets.randbelow(2**31)))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Fails at once, not after hours of training, if the output cannot be written."""
        if self.out is None:
            yield
            return
        lock = FileLock(f"{self.path}.lock")
        try:
            self.out.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            raise SettingError(f"Another training is writing to {self.out}.") from None
        except OSError as error:
            raise DataError(f"Cannot write {self.out}: {error.strerror}.") from None
        try:
            yield
        finally:
            Path(lock.lock_file).unlink(missing_ok=True)
            lock.release()

    def restore(self, settings: dict[str, Any], like: Any) -> tuple[Any, dict[str, Any]] | None:
        """The arrays, in the structure of `like`, and the progress of an earlier attempt."""
        if not self._header:
            return None
        for name, value in settings.items():
            if self._header["settings"].get(name) != value:
                raise SettingError(
                    f"{self.path} holds an unfinished training with other settings ({name}). "
                    "Repeat its settings to resume it, or delete it to start again."
                )
        arrays = jax.tree.unflatten(jax.tree.structure(like), list(self._arrays.values()))
        return arrays, self._header["progress"]

    @property
    def is_due(self) -> bool:
        return self.out is not None and time.monotonic() >= self._due

    def keep(self, settings: dict[str, Any], arrays: Any, progress: dict[str, Any]) -> None:
        started = time.monotonic()
        leaves = {f"leaf_{k}": leaf for k, leaf in enumerate(jax.tree.leaves(arrays))}
        save_archive(self.path, _KIND, {"settings": settings, "progress": progress}, leaves)
        self._due = started + max(2.0, (time.monotonic() - started) / _LARGEST_TIME_SHARE)

    def deliver(self, network: Network) -> Network:
        if self.out is not None:
            network.save(self.out)
            self.path.unlink(missing_ok=True)
        return network
