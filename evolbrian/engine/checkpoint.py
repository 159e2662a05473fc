"""The finished shards of a run, kept beside its output file until that is written."""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from evolbrian import __version__
from evolbrian.engine.job import Job
from evolbrian.engine.outputs import sole_writer
from evolbrian.errors import DataError, SettingError
from evolbrian.model import Neuron
from evolbrian.storage import PathLike, check_output, read_arrays, replacing, user_path

_INPUTS = "inputs_digest"
_OWN_FILES = re.compile(r"settings\.json|lock|\d+-\d+\.npz|\..+\.partial")


class Checkpoint:
    def __init__(self, out: PathLike) -> None:
        check_output(out, "result")
        self.folder = user_path(f"{os.fspath(out)}.shards")
        self._settings_file = self.folder / "settings.json"
        #: What an earlier, unfinished run was started with.
        self.earlier: dict[str, Any] = {}
        self._settings: dict[str, Any] = {}
        if self.folder.is_dir():
            for path in self.folder.glob("[!.]*"):
                if not _OWN_FILES.fullmatch(path.name):
                    raise SettingError(
                        f"{self.folder} holds {path.name}: name another output file."
                    )
        if any(self.folder.glob("*.npz")):
            try:
                self.earlier = json.loads(self._settings_file.read_text())
            except (OSError, ValueError):
                raise self._refusal("settings that cannot be read") from None

    @contextmanager
    def opened(self, job: Job, settings: dict[str, Any]) -> Iterator[None]:
        """Hold the folder, and refuse to mix the shards of different runs."""
        plan = job.plan
        others = {field.name: getattr(job, field.name) for field in dataclasses.fields(job)[1:]}
        if not self._settings:  # the later jobs of a call follow from its first
            settings = settings | {
                "version of evolbrian": __version__,
                "duration": job.steps * plan.dt,
                "model or recording": digest((plan.structure(), plan.dt, plan.dtype)),
                "parameters, weights or input": digest(others),
            }
        for name, value in settings.items():
            if self.earlier.get(name, value) != value:
                raise self._refusal(f"other settings ({name})")
        # Later trials of the call may be worth another backend.
        self._settings = settings = self._settings | settings
        self.earlier.pop("backend", None)
        with sole_writer(self.folder, self.folder / "lock"):
            try:
                with replacing(self._settings_file, None) as scratch:
                    scratch.write_text(json.dumps(settings))
                yield
            finally:
                if not any(self.folder.glob("*.npz")):
                    self.discard()

    def finished(
        self, job: Job, shard_of: Callable[[range], Any], numbers: range
    ) -> Iterator[tuple[range, Any]]:
        """The shards among the trials with these `numbers`, counted from the first of them."""
        for path in sorted(self.folder.glob("[0-9]*-[0-9]*.npz")):
            start, stop = map(int, path.stem.split("-"))
            if start not in numbers:
                continue
            part = range(start - numbers.start, stop - numbers.start)
            try:
                arrays = read_arrays(path)
            except DataError:  # cut short by a power failure
                path.unlink()
                continue
            if arrays.pop(_INPUTS) != digest(shard_of(part)):
                raise self._refusal("other data or swept values")
            yield part, job.result_type(**arrays)

    def keep(self, part: range, inputs: str, result: Any) -> None:
        """`inputs` is the digest of the shard."""
        arrays = {
            name: value
            for name, value in result._asdict().items()
            if not isinstance(value, Mapping)
        }
        path = self.folder / f"{part.start}-{part.stop}.npz"
        with replacing(path, None) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays, **{_INPUTS: inputs})

    def discard(self) -> None:
        with suppress(OSError):
            for path in self.folder.iterdir():
                if _OWN_FILES.fullmatch(path.name):
                    path.unlink()
            self.folder.rmdir()

    def _refusal(self, reason: str) -> SettingError:
        return SettingError(
            f"{self.folder} holds an unfinished run with {reason}. "
            "Repeat that run to finish it, choose another output file, or delete the folder."
        )


def digest(value: Any) -> str:
    """A fingerprint of nested containers, plain objects and arrays."""
    if isinstance(value, np.ndarray):
        content = f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, Neuron):
        return digest(value.to_json())
    elif isinstance(value, Mapping):
        return digest(list(value.items()))
    elif isinstance(value, list | tuple):
        content = " ".join(map(digest, value)).encode()
    elif hasattr(value, "__dict__") and not isinstance(value, type):
        return digest(vars(value))
    else:
        content = repr(value).encode()
    return hashlib.sha256(content).hexdigest()
