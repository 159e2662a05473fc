"""A table of labelled series, as archives, spreadsheets and pandas write it."""

import csv
import re
import unicodedata
from pathlib import Path
from typing import NoReturn

import numpy as np

from evolbrian.datasets.labels import as_label, is_number
from evolbrian.errors import DataError

MAX_TABLE_BYTES = 2**30
_DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})(?![\d,])")  # not one of thousands
_LONGEST_COUNT = 8  # 0, 1, 2 ... up to here may be a series; beyond, it numbers the columns
_LABEL_TITLES = ("label", "labels", "class", "target", "category")
_ROW_NUMBER_TITLES = ("", "unnamed: 0")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")


class Table:
    """One series a line. Its label comes first, unless the header names another column."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lines, self._separator = _lines(path)
        start, last = 0, _cells(lines[-1][1], self._separator)
        titles: list[str] = []
        while start < len(lines) - 1 and _is_heading(
            cells := _cells(lines[start][1], self._separator), last
        ):
            titles = [cell.strip().lower() for cell in cells] if len(cells) == len(last) else titles
            start += 1
        first = int(len(titles) > 2 and titles[0] in _ROW_NUMBER_TITLES and _counts(lines[start:]))
        column = next((k for k, title in enumerate(titles) if title in _LABEL_TITLES), first)
        self._numbers = [number for number, _ in lines[start:]]
        rows = [self._split(number, line, first, column) for number, line in lines[start:]]
        self.labels, self._rests = map(list, zip(*rows, strict=True))
        if self.labels[-1].lower() in _SUMMARIES and self.labels.count(self.labels[-1]) == 1:
            raise DataError(f"Line {lines[-1][0]} of {path} sums up the others: remove it.")

    def _split(self, number: int, line: str, first: int, column: int) -> tuple[str, str]:
        """A line's label, and its values as text."""
        mark = self._separator or " "
        cells = _cells(line, self._separator, splits=column + 1)
        label = as_label(cells.pop(column)) if column < len(cells) else ""
        if '"' in line:  # a quoted "1,5" must stay one cell
            cells = [f'"{cell}"' if mark in cell else cell for cell in cells]
        rest = mark.join(cells[first:])
        if label in ("", "nan") or not rest:
            raise DataError(f"Line {number} of {self.path} must have a label and then values.")
        if is_number(label) and not float(label).is_integer():
            raise DataError(
                f"Line {number} of {self.path} has the label {label}, which looks like a value. "
                "Put labels in the first column, or head theirs with `label`."
            )
        return label, rest

    def series(self) -> np.ndarray:
        try:
            x = np.loadtxt(
                self._rests, np.float32, comments=None, delimiter=self._separator, ndmin=2
            )
        except ValueError as error:
            self._blame(error)
        for row in np.flatnonzero(~np.isfinite(x).all(axis=1)):
            raise DataError(
                f"Line {self._numbers[row]} of {self.path} has a missing or infinite value. "
                "The UCR archive has filled-in copies of such sets in "
                "Missing_value_and_variable_length_datasets_adjusted."
            )
        return x

    def _blame(self, error: ValueError) -> NoReturn:
        length = len(_cells(self._rests[0], self._separator))
        for number, rest in zip(self._numbers, self._rests, strict=True):
            cells, where = _cells(rest, self._separator), f"Line {number} of {self.path}"
            for cell in (cell for cell in cells if not is_number(cell)):
                advice = " Write decimals with a point, and no thousands." * ("," in cell)
                raise DataError(f"{where} has {cell!r}, which is not a number.{advice}")
            if len(cells) != length:
                raise DataError(
                    f"{where} has {len(cells)} values, but line {self._numbers[0]} has {length}. "
                    "The file may be cut short."
                )
        raise DataError(f"Cannot read {self.path}: {error}")


class TsTable(Table):
    """As aeon and sktime write: `@` lines, then a series a line, with `:` after each channel."""

    def __init__(self, path: Path) -> None:
        self.path, self._separator = path, ","
        lines = [(number, line.strip()) for number, line in _lines(path)[0]]
        header = {" ".join(line.lower().split()[:2]) for _, line in lines if line[0] == "@"}
        if "@timestamps true" in header or "@classlabel true" not in header:
            raise DataError(f"{path} must state `@classLabel true`, and have no time stamps.")
        rows = [(number, line.split(":")) for number, line in lines if line[0] not in "@%"]
        if not rows:
            raise DataError(f"{path} has no series.")
        self._channels = len(rows[0][1]) - 1
        for number, (*channels, label) in rows:
            lengths = {channel.count(",") for channel in channels}
            if len(channels) != self._channels or len(lengths) != 1 or not label.strip():
                raise DataError(
                    f"Line {number} of {path} must have {self._channels or 1} channel(s) of one "
                    "length, and then a label. The file may be cut short."
                )
        self._numbers = [number for number, _ in rows]
        self.labels = [as_label(cells[-1]) for _, cells in rows]
        self._rests = [",".join(cells[:-1]).replace("?", "nan") for _, cells in rows]

    def series(self) -> np.ndarray:
        x = super().series()
        return x.reshape(len(x), self._channels, -1) if self._channels > 1 else x


def open_table(path: Path) -> Table:
    return TsTable(path) if path.suffix.lower() == ".ts" else Table(path)


def _lines(path: Path) -> tuple[list[tuple[int, str]], str | None]:
    """The lines that hold anything, with their numbers, and what separates their cells."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise DataError(f"{path} is past the limit of {MAX_TABLE_BYTES >> 30} GB.")
        with path.open(encoding="utf-8-sig") as file:
            plain = (unicodedata.normalize("NFKC", line).replace("\u2212", "-") for line in file)
            lines = [
                (number, line.removesuffix("\n"))
                for number, line in enumerate(plain, start=1)
                if line.strip(' \t,;"\n') and not line.startswith("#")
            ]
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"Cannot read {path} as UTF-8 text: {error}") from None
    if not lines:
        raise DataError(f"{path} has no series.")
    separator = next((mark for mark in "\t;," if mark in lines[-1][1].strip()), None)
    may_have_commas = separator in ("\t", ";") and not any("." in line for _, line in lines)
    if may_have_commas and any(_DECIMAL_COMMA.search(line) for _, line in lines):
        lines = [(number, line.replace(",", ".")) for number, line in lines]
    return lines, separator


def _counts(lines: list[tuple[int, str]]) -> bool:
    """Whether each line starts with a number of its own, as pandas writes its index."""
    starts = {re.split(r"[\t;,]", line[:30])[0] for _, line in lines}
    return len(starts) == len(lines) and all(start.strip('"').isdecimal() for start in starts)


def _cells(line: str, separator: str | None, splits: int = -1) -> list[str]:
    line = line.rstrip(f" {separator or ''}")
    if '"' in line:
        return next(
            csv.reader([line.lstrip(" ")], delimiter=separator or " ", skipinitialspace=True)
        )
    return line.split(separator, splits)


def _is_heading(cells: list[str], below: list[str]) -> bool:
    """Whether a line at the top is a title, or names the columns of the series `below`."""
    names = [cell.strip() for cell in cells[1:]]
    if len(cells) != len(below) or not names:
        return not any(map(is_number, cells))
    counts = any(names == list(map(str, range(first, first + len(names)))) for first in (0, 1))
    has_title = not is_number(cells[0]) and is_number(below[0])
    if cells[-1].strip().lower() in _LABEL_TITLES or names[0].lower() in _LABEL_TITLES:
        return True
    has_no_number = not any(is_number(name.replace(",", ".")) for name in names)
    return (has_no_number and not is_number(cells[0])) or (
        counts and (has_title or len(names) > _LONGEST_COUNT)
    )
