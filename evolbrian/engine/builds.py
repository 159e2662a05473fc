"""The cache of compiled programs.

An entry is one executable, named by its plan, its toolchain and its checksum, and put in place by
a rename. A killed build or a damaged file therefore only ever costs another build.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import brian2
from filelock import FileLock

from evolbrian.cache import builds_folder
from evolbrian.engine.program import Plan
from evolbrian.engine.toolchains import Toolchain
from evolbrian.errors import BackendError

MAX_CACHE_BYTES = 512 * 2**20
_ROOM_FOR_A_BUILD = 16 * 2**20
_ABANDONED_AFTER_SECONDS = 24 * 3600


def find_build(plan: Plan, toolchain: Callable[[], Toolchain]) -> Path | None:
    """`toolchain` runs the compiler, so it is called only if the plan has some build."""
    return _find(plan_key(plan), toolchain)


def _find(key: str, toolchain: Callable[[], Toolchain]) -> Path | None:
    for folder in (builds_folder(), *_scratch_folders):
        for entry in folder.glob(f"{key}-*.program"):
            with suppress(OSError):
                if entry.name == _name(key, toolchain(), entry) and os.access(entry, os.X_OK):
                    with suppress(OSError):
                        entry.touch()  # marks it as recently used
                    return entry
    return None


def ensure_build(plan: Plan, toolchain: Toolchain) -> Path:
    """The plan's executable; it is compiled unless the cache has it."""
    from evolbrian.engine.generate import generate_and_compile  # too slow for a script's device

    return cached_build(
        plan_key(plan), toolchain, lambda project: generate_and_compile(plan, toolchain, project)
    )


def cached_build(key: str, toolchain: Toolchain, make: Callable[[Path], Path]) -> Path:
    """The entry for `key`. If there is none, `make` builds its file in the folder that it gets."""
    if found := _find(key, lambda: toolchain):
        return found
    folder = builds_folder()
    try:
        folder = _writable_folder()
        with FileLock(folder / f"{key}.lock"):
            if found := _find(key, lambda: toolchain):  # another process got there first
                return found
            with tempfile.TemporaryDirectory(prefix="building-", dir=folder) as project:
                built = make(Path(project))
                entry = built.replace(folder / _name(key, toolchain, built))
    except OSError as error:
        raise BackendError(f"Cannot build in {folder}: {error.strerror}.") from error
    _prune(folder)
    return Path(entry)


def clear_builds() -> None:
    shutil.rmtree(builds_folder(), ignore_errors=True)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def key_of(*parts: object) -> str:
    """Each part must have a faithful `repr`."""
    return _digest(repr(parts).encode())


def _name(key: str, toolchain: Toolchain, program: Path) -> str:
    return f"{key}-{key_of(toolchain)}-{_digest(program.read_bytes())}.program"


def plan_key(plan: Plan) -> str:
    shape = (type(plan), plan.dt, plan.dtype, plan.batch, plan.window, plan.structure())
    return key_of(shape, brian2.__version__, source_digest())


@cache
def source_digest() -> str:
    """Changes with any code that shapes a program, which a version number would not."""
    package = Path(__file__).parents[1]
    files = (
        path
        for part in ("classification", "codegen", "engine", "model", "simulation", "synapses")
        for path in (package / part).rglob("*.*")
        if path.suffix in (".py", ".h", ".cpp", ".cu", ".jinja")
    )
    return _digest(b"".join(path.read_bytes() for path in sorted(files)))


_scratch_folders: list[Path] = []


def _writable_folder() -> Path:
    """The cache, or a folder for the life of this process if the cache is read-only or full."""
    with suppress(OSError):
        builds_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=builds_folder()):
            if shutil.disk_usage(builds_folder()).free > _ROOM_FOR_A_BUILD:
                return builds_folder()
    if not _scratch_folders:
        _scratch_folders.append(Path(tempfile.mkdtemp(prefix="evolbrian-")))
        atexit.register(shutil.rmtree, _scratch_folders[0], ignore_errors=True)
    return _scratch_folders[0]


def _prune(folder: Path) -> None:
    """Drop the least recently used programs past the bound, and what killed builds left."""
    with suppress(OSError):  # another process may be pruning too
        entries = sorted(
            ((path.stat(), path) for path in folder.iterdir()), key=lambda item: -item[0].st_mtime
        )
        total = 0
        for status, path in entries:
            is_old = time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS
            total += status.st_size
            if path.is_dir():
                if is_old:
                    shutil.rmtree(path)
            elif total > MAX_CACHE_BYTES if path.suffix == ".program" else is_old:
                path.unlink()
