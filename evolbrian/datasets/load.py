"""Open a data set, whatever its source."""

from pathlib import Path
from typing import Any

from evolbrian.datasets.dataset import Dataset
from evolbrian.errors import DataError, unknown_name
from evolbrian.storage import read_arrays

_BUNDLED = {"fashion-mnist": Path(__file__).parent / "bundled" / "fashion-mnist-test.npz"}


def load_dataset(source: Any) -> Dataset:
    """The test items of a data set: a name, an .npz file with `x` and `y`, or an (x, y) pair."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, tuple | list) and len(source) == 2:
        return Dataset(*source)
    if not isinstance(source, str | Path):
        raise DataError("Give data as a name, a path or an (x, y) pair.")
    path = _BUNDLED.get(str(source), Path(source))
    if not path.exists():
        raise DataError(f"No such file. {unknown_name('data set', str(source), _BUNDLED)}")
    arrays = read_arrays(path)
    if not {"x", "y"} <= arrays.keys():
        raise DataError(f"{path} must hold the arrays x and y, but has: {', '.join(arrays)}.")
    return Dataset(arrays["x"], arrays["y"], name=Path(source).name)
