"""The container of saved networks and results: an .npz of arrays with a JSON header."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.errors import DataError

FORMAT_VERSION = 1
HEADER_KEY = "evolbrian"
MAX_BYTES = 16 * 2**30

_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)

type PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path that replaces `path` on success, so that a failure loses nothing."""
    target = Path(path)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise DataError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def save_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    text = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **header})
    entries = {HEADER_KEY: np.frombuffer(text.encode(), np.uint8), **arrays}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **entries)
        file.flush()
        os.fsync(file.fileno())


def read_arrays(path: PathLike) -> dict[str, np.ndarray]:
    """Read every array of an .npz file, in stored order, without unpickling."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise DataError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GB.")
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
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
