"""Files whose libraries can crash or hang on a damaged one, read in a child process.

Nothing here imports Brian2, which would treble the time that the child takes to start.
"""

import faulthandler
import io
import zipfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evolbrian.engine.processes import PythonChild
from evolbrian.errors import BackendError, DataError, import_extra
from evolbrian.storage import check_unpacked_size

_PATIENCE_SECONDS = 20  # and one more for each MB


def open_nir(path: Path) -> Any:
    import_extra("nir", "convert")
    return _in_child(_nir_graph, path, "a NIR file")


class Hdf5(NamedTuple):
    """By path within the file. The attributes of the file itself are under ""."""

    arrays: dict[str, Any]
    attributes: dict[str, dict[str, Any]]


def open_hdf5(path: Path, member: str | None = None) -> Hdf5:
    """With `member`, `path` is a zip archive that holds the file under that name."""
    import_extra("h5py", "convert")
    return Hdf5(*_in_child(partial(_hdf5_content, member=member), path, "an HDF5 file"))


def open_mat(path: Path) -> dict[str, Any]:
    return dict(_in_child(_matlab_variables, path, "a MATLAB file"))


def _in_child(read: Callable[[Path], Any], path: Path, kind: str) -> Any:
    seconds = _PATIENCE_SECONDS + path.stat().st_size / 2**20
    with closing(PythonChild()) as child:
        try:
            return child.call(_guarded, read, path, kind, seconds)
        except BackendError:
            raise DataError(
                f"Cannot read {path} as {kind}: it is damaged, or too large for the memory."
            ) from None


def _guarded(read: Callable[[Path], Any], path: Path, kind: str, seconds: float) -> Any:
    faulthandler.dump_traceback_later(seconds, exit=True)  # ends even a loop in C
    try:
        return read(path)
    except DataError:
        raise
    except Exception as error:  # a damaged file gives every kind
        cause = str(error) or "it has a part that the installed library does not know."
        raise DataError(f"Cannot read {path} as {kind}: {cause}") from None


def _nir_graph(path: Path) -> Any:
    import h5py
    import nir

    sizes: list[int] = []
    with h5py.File(path) as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    check_unpacked_size(path, sum(sizes))
    # Its type check fails on older files and grouped convolutions; ours follows.
    return nir.read(path, type_check=False)


def _hdf5_content(path: Path, member: str | None) -> Any:
    import h5py

    source: Any = path
    if member is not None:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive.getinfo(member).file_size)
            source = io.BytesIO(archive.read(member))
    with h5py.File(source) as file:
        items = {"": file}
        file.visititems(items.__setitem__)  # it follows no links, and so opens no other file
        arrays = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
        if any(item.external or item.is_virtual for item in arrays.values()):
            raise DataError(f"{path} takes its numbers from other files.")
        check_unpacked_size(path, sum(item.nbytes for item in arrays.values()))
        attributes = {name: dict(item.attrs) for name, item in items.items()}
        return {name: item[...] for name, item in arrays.items()}, attributes


def _matlab_variables(path: Path) -> Any:
    from scipy.io import loadmat

    try:
        return loadmat(path, struct_as_record=False)
    except NotImplementedError:
        raise DataError(f"{path} has MATLAB's 7.3 format. Save it again with -v7.") from None
