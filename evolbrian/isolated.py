"""Files whose libraries can crash or hang on a damaged one, read in a child process.

Nothing here imports Brian2, which would treble the time that the child takes to start.
"""

import faulthandler
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from evolbrian.engine.processes import PythonChild
from evolbrian.errors import BackendError, DataError, import_extra
from evolbrian.storage import check_unpacked_size

_PATIENCE_SECONDS = 20  # and one more for each MB


def open_nir(path: Path) -> Any:
    import_extra("nir", "convert")
    return _in_child(_nir_graph, path, "NIR")


def open_mat(path: Path) -> dict[str, Any]:
    return dict(_in_child(_matlab_variables, path, "MATLAB"))


def _in_child(read: Callable[[Path], Any], path: Path, kind: str) -> Any:
    seconds = _PATIENCE_SECONDS + path.stat().st_size / 2**20
    with closing(PythonChild()) as child:
        try:
            return child.call(_guarded, read, path, kind, seconds)
        except BackendError:
            raise DataError(
                f"Cannot read {path} as a {kind} file: it is damaged, or too large for the memory."
            ) from None


def _guarded(read: Callable[[Path], Any], path: Path, kind: str, seconds: float) -> Any:
    faulthandler.dump_traceback_later(seconds, exit=True)  # ends even a loop in C
    try:
        return read(path)
    except DataError:
        raise
    except Exception as error:  # a damaged file gives every kind
        cause = str(error) or "it has a part that the installed library does not know."
        raise DataError(f"Cannot read {path} as a {kind} file: {cause}") from None


def _nir_graph(path: Path) -> Any:
    import h5py
    import nir

    sizes: list[int] = []
    with h5py.File(path) as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    check_unpacked_size(path, sum(sizes))
    # Its type check fails on older files and grouped convolutions; ours follows.
    return nir.read(path, type_check=False)


def _matlab_variables(path: Path) -> Any:
    from scipy.io import loadmat

    try:
        return loadmat(path, struct_as_record=False)
    except NotImplementedError:
        raise DataError(f"{path} has MATLAB's 7.3 format. Save it again with -v7.") from None
