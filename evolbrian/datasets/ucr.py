"""Tables of the UCR time series archive: one series a line, its label first."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from evolbrian.datasets.dataset import Dataset
from evolbrian.errors import DataError

MAX_TABLE_BYTES = 2**30
TABLE_SUFFIXES = (".tsv", ".txt", ".csv", "")
_NAME = re.compile(r"((?P<set>.*)[_-])?(?P<split>train|test)(\.tsv|\.txt|\.csv)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})(?![\d,])")  # not one of thousands
_LONGEST_COUNT = 8  # 0, 1, 2 ... up to here may be a series; beyond, it numbers the columns

type Row = tuple[int, list[str]]  # a line's number and its cells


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
    rows = _rows(files[split])
    labels = [_label(cells[0]) for _, cells in rows]
    others = (_rows(path, labels_only=True) for key, path in files.items() if key != split)
    classes = sorted(
        {*labels, *(_label(cells[0]) for table in others for _, cells in table)},
        key=lambda label: (0, float(label)) if _is_number(label) else (1, label),
    )
    numbers = {label: number for number, label in enumerate(classes)}
    y = np.array([numbers[label] for label in labels])
    return Dataset(_series(files[split], rows), y, name, tuple(classes))


def _rows(path: Path, labels_only: bool = False) -> list[Row]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise DataError(f"{path} is past the limit of {MAX_TABLE_BYTES >> 30} GB.")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"Cannot read {path} as UTF-8 text: {error}") from None
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), start=1)
        if line.strip(' \t,;"') and not line.startswith("#")
    ]
    if not lines:
        raise DataError(f"{path} has no series.")
    separator = next((mark for mark in "\t;," if mark in lines[-1][1].strip()), None)
    if separator in ("\t", ";") and "." not in text and _DECIMAL_COMMA.search(text):
        lines = [(number, line.replace(",", ".")) for number, line in lines]
    start, last = 0, _cells(lines[-1][1], separator)
    while start < len(lines) - 1 and _is_heading(_cells(lines[start][1], separator), last):
        start += 1
    return [
        (number, _cells(line[:1000] if labels_only else line, separator) or [""])
        for number, line in lines[start:]
    ]


def _cells(line: str, separator: str | None) -> list[str]:
    line = line.rstrip(f" {separator or ''}")
    if '"' in line:
        return next(
            csv.reader([line.lstrip(" ")], delimiter=separator or " ", skipinitialspace=True)
        )
    return line.split(separator)


def _is_heading(cells: list[str], below: list[str]) -> bool:
    """Whether a line at the top is a title, or names the columns of the series `below`."""
    names = [cell.strip() for cell in cells[1:]]
    if len(cells) != len(below) or not names:
        return not any(map(_is_number, cells))
    counts = any(names == list(map(str, range(first, first + len(names)))) for first in (0, 1))
    has_title = not _is_number(cells[0]) and _is_number(below[0])
    has_no_number = not any(_is_number(name.replace(",", ".")) for name in names)
    return (has_no_number and not _is_number(cells[0])) or (
        counts and (has_title or len(names) > _LONGEST_COUNT)
    )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _label(text: str) -> str:
    """1, 1.0 and 1.0000000e+00 are one label."""
    return f"{float(text) + 0:.15g}" if _is_number(text) else text.strip()


def _series(path: Path, rows: list[Row]) -> np.ndarray:
    x = np.empty((len(rows), len(rows[0][1]) - 1), np.float32)
    for series, (number, cells) in zip(x, rows, strict=True):
        where = f"Line {number} of {path}"
        if len(cells) < 2 or _label(cells[0]) in ("", "nan"):
            raise DataError(f"{where} must have a label and then values.")
        if len(cells) - 1 != len(series):
            raise DataError(
                f"{where} has {len(cells) - 1} values, but line {rows[0][0]} has {len(series)}. "
                "The file may be cut short."
            )
        try:
            with np.errstate(over="ignore"):
                series[:] = np.array(cells[1:], float)
        except ValueError:
            cell = next(cell for cell in cells[1:] if not _is_number(cell))
            advice = " Write decimals with a point, and no thousands." * ("," in cell)
            raise DataError(f"{where} has {cell!r}, which is not a number.{advice}") from None
        if not np.isfinite(series).all():
            raise DataError(
                f"{where} has a missing or infinite value. The archive has filled-in copies of "
                "such sets in Missing_value_and_variable_length_datasets_adjusted."
            )
    return x
