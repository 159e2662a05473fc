"""Sets of the UCR time series archive: a table for each split."""

import re
from collections.abc import Iterable
from pathlib import Path

from evolbrian.datasets.dataset import Dataset
from evolbrian.datasets.labels import numbered, sorted_labels
from evolbrian.datasets.tables import open_table
from evolbrian.errors import DataError

TABLE_SUFFIXES = (".tsv", ".txt", ".csv", ".ts", "")
_NAME = re.compile(
    r"((?P<set>.*)[_-])?(?P<split>train|test)(\.tsv|\.txt|\.csv|\.ts)?", re.IGNORECASE
)


def table_split(path: Path) -> str | None:
    """The split that a file's name states."""
    match = _NAME.fullmatch(path.name)
    return match and match["split"].lower()


def read_ucr_set(paths: Iterable[Path], split: str, name: str, like: Path | None = None) -> Dataset:
    """The classes are those of both splits."""
    sets: dict[Path, dict[str, Path]] = {}
    for path in sorted(paths, key=lambda path: (path != like, path.suffix != ".tsv")):
        if match := _NAME.fullmatch(path.name):
            files = sets.setdefault(path.parent / f"{match['set']}_", {})
            files.setdefault(match["split"].lower(), path)
    chosen = [files for files in sets.values() if like is None or like in files.values()]
    if len(chosen) > 1:
        raise DataError(f"{name} has {len(chosen)} sets. Give the folder or the file of one.")
    files = chosen[0] if chosen else {split: like or Path(name)}
    if split not in files:
        raise DataError(f"{name} has no table whose name ends in _{split.upper()}.")
    table = open_table(files[split])
    others = (open_table(path) for key, path in files.items() if key != split)
    classes = sorted_labels(set(table.labels).union(*(other.labels for other in others)), name)
    return Dataset(table.series(), numbered(table.labels, classes), name, classes)
