"""The lock on the output file of a long run or training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from evolbrian.errors import DataError, SettingError


@contextmanager
def sole_writer(path: Path, lock_file: Path) -> Iterator[None]:
    """Refuse a `path` that another run holds, or that cannot be written."""
    lock = FileLock(lock_file)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise SettingError(f"Another run is writing to {path}.") from None
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock_file.unlink(missing_ok=True)
        lock.release()
