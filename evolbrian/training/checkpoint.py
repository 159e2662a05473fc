"""The state of an unfinished training, kept beside its output file until that is written."""

import secrets
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import jax

from evolbrian.engine.outputs import sole_writer
from evolbrian.errors import SettingError
from evolbrian.networks import Network
from evolbrian.storage import PathLike, check_output, load_archive, save_archive, user_path

_KIND = "training checkpoint"
_LARGEST_TIME_SHARE = 0.05


class Checkpoint:
    """With no output file, it keeps nothing. `inputs` are the arguments that may name files."""

    def __init__(self, out: PathLike | None = None, inputs: Iterable[Any] = ()) -> None:
        self.out = None if out is None else user_path(out)
        self.path = Path(f"{self.out}.checkpoint")
        self._header: dict[str, Any] = {}
        self._arrays: dict[str, Any] = {}
        self._due = 0.0
        check_output(out, "network", inputs)
        if self.out and self.path.exists():
            self._header, self._arrays = load_archive(self.path, _KIND)

    def seed(self, given: int | None) -> int:
        """The given seed, else that of the run to resume, else a new one."""
        if given is not None:
            return given
        return int(self._header.get("settings", {}).get("seed", secrets.randbelow(2**31)))

    def held(self) -> AbstractContextManager[None]:
        return sole_writer(self.out, Path(f"{self.path}.lock")) if self.out else nullcontext()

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
