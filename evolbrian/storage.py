"""Writing files without losing any, and the .npz container of networks and results."""

import glob
import json
import mmap
import os
import shutil
import struct
import time
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.errors import DataError, SettingError

FORMAT_VERSION = 1
HEADER_KEY = "evolbrian"
MAX_BYTES = 16 * 2**30

_ZIP_ENTRY = struct.Struct("<26x2H")  # ends with the lengths of its name and its extra field
_BULK_BYTES = 2**20
_ABANDONED_AFTER_SECONDS = 600
# Documents that hold one of our figures carry its stamp too: pdfTeX's and Inkscape's.
_SIGNS_OF_REUSE = (b"/PTEX.", b"inkscape:version")
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError, MemoryError, SyntaxError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)

type PathLike = str | os.PathLike[str]


def user_path(path: PathLike) -> Path:
    """The path as a shell would read it, with ~ for the home folder."""
    return Path(os.path.expanduser(path))


def stamp(kind: str) -> str:
    """The text by which an output that is no archive is known again. It must hold it unpacked."""
    return f"A {kind} saved by evolbrian."


def check_output(path: PathLike | None, kind: str, inputs: Iterable[Any] = ()) -> None:
    """Refuse to replace anything but an earlier output of this `kind` that is no input.

    `inputs` are the arguments of the call; those that are not paths are passed over.
    """
    if path is None or not os.path.exists(target := user_path(path)):
        return
    if target.is_dir():
        raise SettingError(f"{path} is a folder: name a file for the {kind}.")
    for source in (user_path(item) for item in inputs if isinstance(item, str | os.PathLike)):
        if os.path.exists(source) and target.samefile(source):
            raise SettingError(
                f"{path} is an input of this call: name another file for the {kind}."
            )
    if target.is_file() and target.stat().st_size and not _is_earlier_output(target, kind):
        raise SettingError(
            f"{path} holds something other than a {kind} that evolbrian saved: "
            "name another file, or delete it."
        )


def _is_earlier_output(path: Path, kind: str) -> bool:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:2] != b"PK":
                is_reused = any(data.find(sign) >= 0 for sign in _SIGNS_OF_REUSE)
                return data.find(stamp(kind).encode()) >= 0 and not is_reused
            # The header is the first member, so an archive that was cut short is known too.
            start = _ZIP_ENTRY.size + sum(_ZIP_ENTRY.unpack_from(data))
            header = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data[start : start + 4096], 512)
            return f'{{"kind": "{kind}", "format_version"'.encode() in header
    except (OSError, struct.error, zlib.error):
        return False


@contextmanager
def replacing(path: PathLike, kind: str | None) -> Iterator[Path]:
    """Give a scratch path that replaces `path` on success, so that a failure loses nothing.

    Only an earlier output of the same `kind` is replaced. None is for a file that the caller
    knows to be its own, as in the cache. As with a plain write, a link is followed, and the file
    keeps its permissions.
    """
    if kind is not None:
        check_output(path, kind)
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
    with replacing(path, kind) as scratch, scratch.open("wb") as file:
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
