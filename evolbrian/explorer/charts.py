"""What a panel shows, as numbers and words. The page and the saved figure both draw these."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from evolbrian.dynamics.units import Span
from evolbrian.explorer.defaults import rounded_outward
from evolbrian.explorer.view import Focus, Move
from evolbrian.results import style
from evolbrian.results.axes import Axis

_REACH = 11  # pixels from a mark within which a click is on it
_STRETCHES = 900  # of a thinned trace
_CELLS = 700  # along each side, of the grid on which a long path is thinned


class Look(NamedTuple):
    shape: Literal["line", "circle", "square", "diamond", "triangle", "plus", "x", "tick", "cell"]
    colour: str = style.INK
    size: float = 1.5  # the width of a line or of a marker, in pixels
    dash: Literal["solid", "dashed", "dotted"] = "solid"
    is_hollow: bool = False
    is_behind: bool = False

    @property
    def depth(self) -> int:
        """Marks are drawn in this order."""
        return 0 if self.shape == "cell" else 1 if self.is_behind else 2 + (self.shape != "line")


GUIDE = Look("line", "#c9ced4", 1, is_behind=True)
PRESENT = Look("line", style.GREEN, 1.5, is_behind=True)
PREDICTED = Look("line", style.INK, 1.2, "dashed")


def dot(is_stable: bool, colour: str = style.INK, size: float = 10) -> Look:
    return Look("circle", colour, size, is_hollow=not is_stable)


@dataclass
class Mark:
    """Points, or a line with NaN between its pieces, in SI units."""

    look: Look
    x: Any
    y: Any
    label: str = ""  # in the legend and on hover; a guide has none
    #: Where a click leads, from its place along the mark: 2.5 is between points 2 and 3.
    lead: Callable[[float], Move] | None = None
    cell: tuple[float, float] = (0, 0)  # the width and height of each cell
    is_in_legend: bool = True

    def __post_init__(self) -> None:
        self.x, self.y = (np.ravel(np.asarray(side, float)) for side in (self.x, self.y))


@dataclass
class Chart:
    x: Axis
    y: Axis
    x_span: Span
    y_span: Span
    marks: list[Mark]
    #: Where a click on no mark leads.
    lead: Callable[[float, float], Move] | None = None

    def clicked(self, x: float, y: float, pixels: tuple[float, float]) -> Move | None:
        """`pixels` is the size of the chart. A marker wins over a line that runs through it."""
        scales = np.divide(pixels, [np.ptp(self.x_span), np.ptp(self.y_span)])
        hits = []
        for mark in self.marks:
            if mark.lead and len(mark.x):
                offsets = np.column_stack([mark.x - x, mark.y - y]) * scales
                is_line = mark.look.shape == "line" and len(offsets) > 1
                distance, place = _nearest(offsets, is_line)
                if distance <= (_REACH if is_line else mark.look.size / 2 + 3):
                    hits.append((is_line, distance, place, mark.lead))
        if hits:
            *_, place, lead = min(hits, key=lambda hit: hit[:2])
            return lead(place)
        return self.lead(x, y) if self.lead else None

    def drawn(self) -> dict[tuple[Look, str], Mark]:
        """One mark for each look and label, in the units that are shown, from back to front."""
        groups: dict[tuple[Look, str], list[Mark]] = {}
        for mark in sorted(self.marks, key=lambda mark: mark.look.depth):
            groups.setdefault((mark.look, mark.label), []).append(mark)
        merged = {}
        for (look, label), marks in groups.items():
            gap = [np.nan] * (look.shape == "line" and len(marks) > 1)
            x = np.concatenate([np.append(mark.x, gap) for mark in marks]) / self.x.size
            y = np.concatenate([np.append(mark.y, gap) for mark in marks]) / self.y.size
            cell = marks[0].cell[0] / self.x.size, marks[0].cell[1] / self.y.size
            merged[look, label] = Mark(look, x, y, label, cell=cell)
        return merged

    def add_guide(self, look: Look, x: float | None = None, y: float | None = None) -> None:
        """A line right across, which reaches far enough to outlast a pan."""
        low, high = self.y_span if y is None else self.x_span
        across = [low - 3 * (high - low), high + 3 * (high - low)]
        self.marks.append(Mark(look, [x, x], across) if y is None else Mark(look, across, [y, y]))


def _nearest(offsets: np.ndarray, is_line: bool) -> tuple[float, float]:
    """The distance of a mark from the origin, and the place along it that is nearest."""
    along = np.zeros(len(offsets))
    if is_line:
        steps, offsets = np.diff(offsets, axis=0), offsets[:-1]
        along = (-np.vecdot(offsets, steps) / (np.vecdot(steps, steps) + 1e-300)).clip(0, 1)
        offsets = offsets + along[:, None] * steps
    distances = np.nan_to_num(np.hypot(*offsets.T), nan=np.inf)
    nearest = int(distances.argmin())
    return float(distances[nearest]), nearest + float(along[nearest])


class Landmark(NamedTuple):
    """A special point in the list beside a diagram."""

    look: Look
    name: str
    place: str
    move: Move
    detail: str = ""


@dataclass
class Panel:
    title: str
    charts: list[Chart] = field(default_factory=list)  # one above the other
    remark: str = ""  # the answer in a few words
    warnings: list[str] = field(default_factory=list)  # what is missing or doubtful
    notes: list[str] = field(default_factory=list)
    landmarks: list[Landmark] = field(default_factory=list)
    #: What the panel can show, by name. `remark` names the present one.
    alternatives: dict[str, Focus] = field(default_factory=dict)

    def legend(self) -> dict[str, Look]:
        marks = (mark for chart in self.charts for mark in chart.marks)
        return {
            mark.label: mark.look
            for mark in marks
            if mark.label and mark.is_in_legend and np.isfinite(mark.y).any()
        }


def limits(axis: Axis, values: Iterable[Any]) -> Span:
    """Round limits that hold the values. Rounding noise stays a flat line."""
    numbers = np.concatenate([np.zeros(0), *(np.ravel(np.asarray(v, float)) for v in values)])
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    largest = max(-low, high)
    least = 0.1 * largest if largest > 1e-9 * axis.size else 2 * axis.size
    room = max(0.04 * (high - low), (least - (high - low)) / 2)
    return rounded_outward(low - room, high + room, parts=10)


def extremes_of_stretches(trace: np.ndarray) -> np.ndarray:
    """Indices that keep the shape of a long trace against time."""
    width = len(trace) // _STRETCHES
    if width < 3:
        return np.arange(len(trace))
    padded = np.pad(trace, (0, -len(trace) % width), mode="edge").reshape(-1, width)
    extremes = np.stack([padded.argmin(axis=1), padded.argmax(axis=1)], axis=1)
    places = (extremes + width * np.arange(len(padded))[:, None]).clip(max=len(trace) - 1)
    return np.union1d(places, [0, len(trace) - 1])


def visible_path(points: np.ndarray, box: Sequence[Span], jumps: np.ndarray) -> np.ndarray:
    """A path without the steps that would add no ink, and broken before each index in `jumps`.

    Every line that is left is a step of the path, to within a pixel: there are no chords.
    """
    low, high = np.transpose(box)
    cells = ((points - low) / (high - low) * _CELLS).clip(-_CELLS, 2 * _CELLS).astype(np.int64)
    codes = (cells + _CELLS) @ [1, 3 * _CELLS + 1]
    is_jump = np.zeros(len(points) + 1, bool)
    is_jump[jumps] = True
    moves = np.append(True, np.diff(codes) != 0) | is_jump[:-1] | is_jump[1:]
    points, codes, is_jump = points[moves], codes[moves], is_jump[:-1][moves]
    flows = np.flatnonzero(~is_jump[1:])
    steps = codes[flows] * (3 * _CELLS + 1) ** 2 + codes[flows + 1]
    new = np.sort(flows[np.unique(steps, return_index=True)[1]])
    if not len(new):
        return points[:1]
    ends = np.flatnonzero(np.append(np.diff(new) > 1, True))
    closings = np.stack([points[new[ends] + 1], np.full((len(ends), 2), np.nan)], axis=1)
    return np.insert(points[new], np.repeat(ends + 1, 2), closings.reshape(-1, 2), axis=0)
