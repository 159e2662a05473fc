"""Sets of the UCR time series archive: a table for each split."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from evolbrian.datasets.dataset import Dataset
from evolbrian.datasets.tables import Table, sorted_labels
from evolbrian.errors import DataError

TABLE_SUFFIXES = (".tsv", ".txt", ".csv", "")
_NAME = re.compile(r"((?P<set>.*)[_-])?(?P<split>train|test)(\.tsv|\.txt|\.csv)?", re.IGNORECASE)


def table_split(path: Path) -> str | None:
    """The split that a file's name states."""
    match = _NAME.fullmatch(path.name)
    return match and match["split"].lower()


def read_ucr_set(paths: Iterable[Path], split: str, name: str, like: Path | None = None) -> Dataset:
    """Classes are numbered in the order of their labels, over both splits."""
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
    table = Table(files[split])
    others = (Table(path) for key, path in files.items() if key != split)
    classes = sorted_labels(set(table.labels).union(*(other.labels for other in others)), name)
    numbers = {label: number for number, label in enumerate(classes)}
    y = np.array([numbers[label] for label in table.labels])
    return Dataset(table.series(), y, name, tuple(classes))
