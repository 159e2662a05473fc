"""The time course, the phase plane and the eigenvalues.

`show` changes only a panel's `moving` artists, which are redrawn over a stored background.
`fit` changes the axes, and so needs the whole figure drawn again.
"""

from collections import Counter
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from evolbrian.dynamics.plane import ARROWS, NULLCLINE_COLOURS, Plane, draw_arrows, unit_arrows
from evolbrian.results import style
from evolbrian.results.axes import Axis

from .results import Snapshot
from .time_course import Course
from .view import View

_GRID = 56
_MAX_POINTS = 2000


class Panel:
    def __init__(self, ax: Axes, title: str, x_label: str, y_label: str) -> None:
        self.ax = style.prepared(ax, x_label, y_label)
        self.moving: list[Artist] = []
        ax.set_title(title, loc="left", fontsize=11, fontweight="bold", color=style.INK, y=1.01)
        ax.tick_params(labelsize=9, color=style.GREY)
        ax.spines[:].set_color(style.GREY)
        ax.locator_params(nbins=5)
        self.remark = self.add(
            ax.text(1, 1.01, "", transform=ax.transAxes, ha="right", va="bottom", parse_math=False)
        )
        self.remark.set(fontsize=10, color=style.INK)

    def add[A: Artist](self, artist: A) -> A:
        artist.set_animated(True)
        self.moving.append(artist)
        return artist

    def line(self, ax: Axes | None = None, **look: Any) -> Line2D:
        return self.add((ax or self.ax).plot([], [], scalex=False, scaley=False, **look)[0])

    def markers(self) -> dict[bool, Line2D]:
        """For equilibria, by whether they are stable."""
        return {True: self.line(**style.STABLE_MARKER), False: self.line(**style.UNSTABLE_MARKER)}


def place_equilibria(markers: dict[bool, Line2D], snapshot: Snapshot, place: Any) -> None:
    for is_stable, line in markers.items():
        points = [place(point) for point in snapshot.equilibria if point.stable == is_stable]
        line.set_data(*np.reshape(points, (-1, 2)).T)


def thinned(trace: np.ndarray) -> np.ndarray:
    """Indices that keep the shape of a long trace: the extremes of each short stretch."""
    width = 2 * len(trace) // _MAX_POINTS
    if width < 4:
        return np.arange(len(trace))
    stretches = trace[: len(trace) // width * width].reshape(-1, width)
    extremes = np.stack([stretches.argmin(axis=1), stretches.argmax(axis=1)], axis=1)
    return np.sort(extremes + width * np.arange(len(stretches))[:, None]).ravel()


def set_path(line: Line2D, course: Course, across: np.ndarray, up: np.ndarray) -> None:
    """Firing every few steps would fill the panel with ink as a line, so it is drawn as dots."""
    is_dense = 15 * len(course.spike_times) > len(course.time)
    line.set(ls="" if is_dense else "-", marker="." if is_dense else "", ms=2.5, mew=0)
    line.set_data(across, up)


class TimePanel(Panel):
    def __init__(self, rows: list[Axes], view: View, axes: list[Axis]) -> None:
        super().__init__(rows[0], "Time course", "", axes[0].label)
        self.rows, self.axes, self.has_spikes = rows, axes, view.neuron.threshold is not None
        self.traces = []
        for ax, axis, colour in zip(rows, axes, NULLCLINE_COLOURS, strict=False):
            if ax is not self.ax:
                Panel(ax, "", "", axis.label)
                self.ax.tick_params(labelbottom=False)
            ax.set_xlim(0, view.duration * 1e3)
            ax.locator_params(axis="y", nbins=3)
            self.traces.append(self.line(ax, color=colour, lw=1.3))
        rows[-1].set_xlabel("time (ms)")
        ticks = self.ax.get_xaxis_transform()
        self.spikes = self.line(marker="|", ls="", ms=5, color=style.INK, transform=ticks)

    def fit(self, box: np.ndarray) -> None:
        for ax, axis, side in zip(self.rows, self.axes, box, strict=False):
            ax.set_ylim(axis.shown(side))

    def show(self, snapshot: Snapshot) -> None:
        outcome, course = snapshot.outcome, snapshot.outcome.course
        for line, axis in zip(self.traces, self.axes, strict=False):
            kept = thinned(trace := course.traces[axis.name])
            set_path(line, course, course.time[kept] * 1e3, axis.shown(trace[kept]))
        spikes = course.spike_times[:: 1 + len(course.spike_times) // _MAX_POINTS]
        self.spikes.set_data(spikes * 1e3, np.full(len(spikes), 0.96))
        if course.diverged:
            self.remark.set_text(
                f"not finite after {len(course.time) and course.time[-1] * 1e3:.4g} ms"
            )
        elif outcome.rate:
            self.remark.set_text(f"{outcome.regime}, {outcome.rate:.4g} Hz")
        else:
            self.remark.set_text(outcome.regime if self.has_spikes else "")


class PhasePanel(Panel):
    def __init__(self, ax: Axes, plane: Plane, axes: list[Axis]) -> None:
        self.plane, self.axes, self.is_line = plane, axes, len(plane.shown) == 1
        super().__init__(
            ax, "Phase line" if self.is_line else "Phase plane", *(a.label for a in axes)
        )
        self.sizes = np.array([axis.size for axis in axes])
        # Each point of the grid costs a Jacobian of the whole model.
        self.resolution = int(np.clip(6 * _GRID // len(plane.system.names), 12, _GRID))
        self.box = np.array([[0.0, 1.0], [0.0, 1.0]])
        still = np.zeros((ARROWS, ARROWS, 2))
        self.arrows = self.add(draw_arrows(ax, still, still))
        self.nullclines = [
            self.line(color=colour, lw=2, label=f"d{axis.name}/dt" + " = 0" * (not self.is_line))
            for axis, colour in zip(axes[: len(plane.shown)], NULLCLINE_COLOURS, strict=False)
        ]
        self.path = self.line(color=style.INK, lw=1)
        self.start = self.line(marker="+", ms=9, color=style.INK)
        self.rests = self.markers()
        if self.is_line:
            ax.axhline(0, color=style.GREY, lw=1)
        ax.legend(
            handles=self.nullclines, loc="lower right", bbox_to_anchor=(1, 0.99), ncols=2,
            frameon=False, fontsize=9, borderaxespad=0, handlelength=1.2, columnspacing=1,
        )  # fmt: skip

    def fit(self, box: np.ndarray) -> None:
        self.box = box
        self.ax.set(xlim=box[0] / self.sizes[0], ylim=box[1] / self.sizes[1])

    def show(self, view: View, snapshot: Snapshot) -> None:
        values, (x, y), course = view.values, self.axes, snapshot.outcome.course
        traces = course.traces
        grid, rates = self.plane.field(self.box, ARROWS, values)
        self.arrows.set_offsets(places := grid.reshape(-1, 2) / self.sizes)
        self.arrows.XY = places
        self.arrows.set_UVC(*(unit_arrows(rates, self.box).reshape(-1, 2) / self.sizes).T)
        lines = self.plane.nullclines(self.box, self.resolution, values)
        for artist, points in zip(self.nullclines, lines, strict=True):
            artist.set_data(*(points / self.sizes).T)
        kept = thinned(traces[x.name])
        across = x.shown(traces[x.name][kept])
        up = 0 * across if self.is_line else y.shown(traces[y.name][kept])
        # A reset is a jump, and no part of the flow.
        spikes = course.spike_times if view.neuron.reset else course.spike_times[:0]
        jumps = np.searchsorted(kept, spikes / view.dt + 0.5)
        set_path(self.path, course, np.insert(across, jumps, np.nan), np.insert(up, jumps, np.nan))
        self.start.set_data(across[:1], up[:1])
        place_equilibria(
            self.rests,
            snapshot,
            lambda p: (x.shown(p.state[x.name]), y.shown(p.state.get(y.name, 0))),
        )


class EigenvaluePanel(Panel):
    def __init__(self, ax: Axes) -> None:
        super().__init__(ax, "Eigenvalues", "real part (1/ms)", "imaginary part (1/ms)")
        ax.axhline(0, color=style.GREY, lw=0.6)
        ax.axvline(0, color=style.GREY, lw=1)
        self.unstable = ax.axvspan(0, 1, color=style.ORANGE, alpha=0.08, lw=0)
        self.along_path = self.line(marker="o", ls="", ms=4, mew=0, color=style.BLUE, alpha=0.5)
        self.rests = self.markers()

    def fit(self, eigenvalues: np.ndarray, leading: float) -> None:
        """Fast eigenvalues would squeeze the `leading` real parts, so the axis compresses them."""
        ax, per_ms = self.ax, eigenvalues / 1e3
        width = max(leading / 1e3, 1e-2 * np.abs(per_ms).max(initial=0)) or 1e-3
        low, high = style.padded([*per_ms.real, -0.3 * width, 0.5 * width])
        height = 1.2 * np.nanmax([*np.abs(per_ms.imag), 0.5 * width])
        if high - low > 8 * width:
            ax.set_xscale("asinh", linear_width=width)
            low, high = 1.3 * low, 1.5 * np.nanmax([*per_ms.real, 0.5 * width])
            powers = 10.0 ** np.arange(np.ceil(np.log10(width)), np.log10(high - low) + 1)
            powers = powers[:: 1 + len(powers) // 5]
            ax.xaxis.set_major_locator(FixedLocator([*-powers, 0, *powers]))
            ax.xaxis.set_minor_locator(NullLocator())
            ax.xaxis.set_major_formatter("{x:g}")
        else:
            ax.set_xscale("linear")
            ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.set(xlim=(low, high), ylim=(-height, height))
        self.unstable.set_width(high)

    def holds(self, eigenvalues: np.ndarray) -> bool:
        (low, high), height = self.ax.get_xlim(), self.ax.get_ylim()[1]
        per_ms = eigenvalues / 1e3
        return not ((per_ms.real < low) | (per_ms.real > high) | (per_ms.imag > height)).any()

    def show(self, snapshot: Snapshot) -> None:
        for is_stable, line in self.rests.items():
            rows = [p.eigenvalues for p in snapshot.equilibria if p.stable == is_stable]
            per_ms = np.ravel([np.asarray(row) for row in rows]) / 1e3
            line.set_data(per_ms.real, per_ms.imag)
        per_ms = snapshot.moving_eigenvalues / 1e3
        self.along_path.set_data(per_ms.real, per_ms.imag)
        kinds = Counter(point.kind for point in snapshot.equilibria)
        text = ", ".join(kind if n == 1 else f"{n} \u00d7 {kind}" for kind, n in kinds.items())
        self.remark.set_text(
            shorten(text or "along the run: no equilibrium", 44, placeholder=" ...")
        )
