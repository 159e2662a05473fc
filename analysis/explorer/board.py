"""The figure of one view: its layout, and the panels in it."""

from collections.abc import Callable
from textwrap import fill
from typing import Any

from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from evolbrian.dynamics.plane import Plane, rate_axis
from evolbrian.results import style

from . import limits
from .controls import WIDTH, Controls
from .diagram_panel import DiagramPanel
from .layers import Region
from .panels import EigenvaluePanel, PhasePanel, TimePanel
from .results import Overview, Snapshot
from .view import View

SIZE = (13.0, 7.6)
PLOTS = "the plots"  # no parameter can have this name
_FAINT = "#5f6872"
_HINT = (
    "Click the diagram to go there, the phase plane to start there, or a parameter's name to "
    "make it the diagram's."
)


class Board:
    def __init__(
        self,
        figure: Figure,
        view: View,
        plane: Plane,
        first: Snapshot,
        on_move: Callable[[str, float], None],
        actions: dict[str, Callable[[], None]],
    ) -> None:
        figure.clear()
        figure.set(facecolor="white", layout_engine="none")
        self.view, self.plane = view, plane
        self.controls = Controls(figure, view, on_move, actions)
        plain: dict[str, Any] = {"parse_math": False, "color": style.INK, "va": "center"}
        figure.text(0.018, 0.94, fill(view.neuron.name, 22), size=15, weight="bold", **plain)
        figure.text(WIDTH + 0.02, 0.965, view.caption, size=10.5, **plain)
        figure.text(WIDTH + 0.02, 0.935, self._assumptions(), size=9, **{**plain, "color": _FAINT})

        traces = first.outcome.course.traces
        self.shown = [view.axis(name, traces[name]) for name in view.variables]
        left, right, width = WIDTH + 0.065, 0.69, 0.295
        count = len(self.shown)
        rows = [
            figure.add_axes(
                (left, 0.875 - (n + 1) * 0.33 / count, width + 0.01, 0.33 / count - 0.012 * n)
            )
            for n in range(count)
        ]
        self.time = TimePanel(rows, view, self.shown)
        phase_axes = self.shown if count == 2 else [*self.shown, rate_axis(self.shown[0])]
        self.phase = PhasePanel(figure.add_axes((right, 0.545, width, 0.33)), plane, phase_axes)
        self.eigenvalues = EigenvaluePanel(figure.add_axes((right, 0.105, width, 0.32)))
        self.diagram = DiagramPanel(
            figure.add_axes((left, 0.105, width + 0.01, 0.32)),
            view,
            self.shown,
            self.phase.box[0],
            None,
        )
        self.message = self.eigenvalues.add(
            self.eigenvalues.ax.text(
                WIDTH + 0.02, 0.018, _HINT, transform=figure.transFigure, size=9, **plain
            )
        )
        self.say(None)

    def _assumptions(self) -> str:
        system, notes = self.plane.system, []
        if others := [system.names[k] for k in self.plane.others]:
            listed = ", ".join(others) if len(others) < 6 else "the other variables"
            notes.append(f"Nullclines take {listed} at steady state.")
        if system.notes:
            notes += ["For the analysis:", *system.notes]
        return " ".join([f"Steps of {self.view.dt * 1e3:g} ms.", *notes])

    def say(self, text: str | None) -> None:
        """Show a message in place of the hint."""
        self.message.set(text=text or _HINT, color=style.ORANGE if text else _FAINT)

    def show_buttons(self, is_visible: bool) -> None:
        """The buttons and the hint are of no use in a saved figure."""
        for artist in (self.message, *(button.ax for button in self.controls.buttons.values())):
            artist.set_visible(is_visible)

    def regions(self) -> dict[str, Region]:
        panels = (self.time, self.phase, self.eigenvalues, self.diagram)
        moving = [artist for panel in panels for artist in panel.moving]
        regions = {PLOTS: (Bbox.from_extents(WIDTH, 0, 1, 1), moving)}
        for name, row in self.controls.rows.items():
            if artists := self.controls.artists(name):
                regions[name] = row, artists
        return regions

    def show(self, snapshot: Snapshot, is_stale: bool) -> None:
        self.time.show(snapshot)
        self.phase.show(self.view, snapshot)
        self.eigenvalues.show(snapshot)
        self.diagram.show(self.view, snapshot, is_stale)

    def holds(self, snapshot: Snapshot) -> bool:
        eigenvalues = limits.present_eigenvalues(snapshot)
        in_box = limits.holds_states(self.phase.box, self.view, snapshot)
        return in_box and self.eigenvalues.holds(eigenvalues)

    def fit(self, snapshot: Snapshot, overview: Overview | None) -> None:
        box = limits.state_box(self.view, self.plane, snapshot, overview)
        self.time.fit(box)
        self.phase.fit(box)
        self.eigenvalues.fit(*limits.eigenvalue_extent(snapshot, overview))
        self.diagram = DiagramPanel(self.diagram.ax, self.view, self.shown, box[0], overview)
        self.controls.show()
