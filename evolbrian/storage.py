"""The container of saved networks and results: an .npz of arrays with a JSON header."""

import glob
import json
import os
import shutil
import time
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.errors import DataError

FORMAT_VERSION = 1
HEADER_KEY = "evolbrian"
MAX_BYTES = 16 * 2**30

_BULK_BYTES = 2**20
_ABANDONED_AFTER_SECONDS = 600
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, MemoryError, SyntaxError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)

type PathLike = str | os.PathLike[str]


def user_path(path: PathLike) -> Path:
    """The path as a shell would read it, with ~ for the home folder."""
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path that replaces `path` on success, so that a failure loses nothing.

    As with a plain write, a link is followed, and the file keeps its permissions.
    """
    target = Path(os.path.realpath(user_path(path)))
    stem = f".{target.name[:50]}"
    scratch = target.with_name(f"{stem}.{uuid.uuid4().hex[:8]}.partial")
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise DataError(f"Cannot write {path}: it is read-only, or not a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink(missing_ok=True)
            for left in target.parent.glob(f"{glob.escape(stem)}.????????.partial"):
                if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    left.unlink()  # of a save that was killed


def save_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    try:
        text = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **header})
    except TypeError as error:
        raise DataError(f"Cannot save this {kind}'s metadata: {error}.") from None
    entries = {HEADER_KEY: np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path) as scratch, scratch.open("wb") as file:
        with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
            for name, value in entries.items():
                array = np.asarray(value)
                # Traces and weights hardly shrink, and packing them takes longer than a run.
                is_bulk = array.dtype.kind == "f" and array.nbytes > _BULK_BYTES
                archive.compression = zipfile.ZIP_STORED if is_bulk else zipfile.ZIP_DEFLATED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        file.flush()
        os.fsync(file.fileno())


def holds_other_arrays(path: PathLike, kind: str) -> bool:
    """Whether the file is an archive, such as a data set, that is not a saved `kind`."""
    try:
        with zipfile.ZipFile(user_path(path)) as archive:
            if f"{HEADER_KEY}.npy" not in archive.namelist():
                return True
            return bool(json.loads(_member(archive, f"{HEADER_KEY}.npy").tobytes())["kind"] != kind)
    except (*_DAMAGE, KeyError, TypeError):
        return False


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member)
        if member.read(1):  # only the end of a member checks its CRC
            raise ValueError(f"{name} is longer than its header says.")
    return array


def check_unpacked_size(path: PathLike, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GB.")


def read_arrays(path: PathLike) -> dict[str, np.ndarray]:
    """Read every array of an .npz file, in stored order, without unpickling."""
    try:
        with zipfile.ZipFile(user_path(path)) as archive:
            check_unpacked_size(path, sum(entry.file_size for entry in archive.infolist()))
            return {
                name.removesuffix(".npy"): _member(archive, name) for name in archive.namelist()
            }
    except DataError:
        raise
    except _DAMAGE as error:
        raise DataError(f"Cannot read {path} as an .npz file: {error}") from error


def load_archive(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = read_arrays(path)
    try:
        header = json.loads(arrays.pop(HEADER_KEY).tobytes())
        found, version = header["kind"], int(header["format_version"])
    except (KeyError, ValueError, TypeError):
        raise DataError(f"{path} is not a {kind} that evolbrian saved.") from None
    if found != kind:
        raise DataError(f"{path} holds a {found}, not a {kind}.")
    if version > FORMAT_VERSION:
        raise DataError(f"{path} has format version {version}: upgrade evolbrian to open it.")
    return header, arrays
