"""The diagram of the model across one parameter, with the present point marked."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from evolbrian.results import style
from evolbrian.results.axes import Axis

from .panels import Panel, place_equilibria
from .results import Outcome, Overview, Snapshot
from .view import View


class DiagramPanel(Panel):
    def __init__(
        self, ax: Axes, view: View, shown: list[Axis], limits: np.ndarray, overview: Overview | None
    ) -> None:
        """`limits` are those of the first shown variable in the other panels."""
        ax.clear()
        self.kind, self.x = view.diagram, view.sliders[view.parameter]
        self.y = shown[-1 if self.kind == "set point" else 0]
        y_label = {"frequency": "firing rate (Hz)", "set point": f"settled {self.y.label}"}
        title = f"{self.kind.capitalize()} diagram"
        super().__init__(ax, title, self.x.label, y_label.get(self.kind, self.y.label))
        self.status, self.limits = "", self.y.shown(limits)
        if overview is not None and self.kind == "bifurcation":
            self._draw_bifurcations(overview)
        elif overview is not None:
            self._draw_measurements(view, overview)
        ax.set_xlim(self.x.shown(view.spans[view.parameter]))
        ax.set_autoscaley_on(False)
        self.cursor = self.line(color=style.GREEN, lw=1.5, transform=ax.get_xaxis_transform())
        self.rests = self.markers()

    def _draw_bifurcations(self, overview: Overview) -> None:
        ax, diagram = self.ax, overview.bifurcations
        edges = self.y.shown([outcome.swing for outcome in overview.outcomes]).reshape(-1, 2)
        swings = edges[:, 1] - edges[:, 0] > 0.03 * np.ptp(self.limits)
        if swings.any():
            across = np.repeat(self.x.shown(overview.values[swings]), 2)
            ax.plot(
                across, edges[swings].ravel(), ".", color=style.BLUE, label="extremes of the run"
            )
        if isinstance(diagram, str):
            style.say_empty(ax, diagram)
            return
        replace(diagram, variables={self.y.name: self.y}).plot(ax=ax)
        ax.set_ylim(ax.get_ylim())
        style.add_legend(ax, fontsize=8, frameon=True, framealpha=0.8, edgecolor="none")
        self.status = "" if diagram.converged else "incomplete: no convergence"

    def _draw_measurements(self, view: View, overview: Overview) -> None:
        if self.kind == "frequency" and view.neuron.threshold is None:
            style.say_empty(self.ax, "the model has no threshold")
            return
        heights = [self._height(outcome) for outcome in overview.outcomes]
        self.ax.plot(self.x.shown(overview.values), heights, ".-", color=style.BLUE, lw=1.2)
        self.ax.set_ylim(style.padded([0, *heights] if self.kind == "frequency" else heights))
        if np.isnan(heights).all():
            style.say_empty(self.ax, "not settled within the time course")

    def _height(self, outcome: Outcome) -> float:
        return outcome.rate if self.kind == "frequency" else self.y.shown(outcome.set_point)

    def show(self, view: View, snapshot: Snapshot, is_stale: bool) -> None:
        here = self.x.shown(view.values[self.x.name])
        self.cursor.set_data([here, here], [0, 1])
        if self.kind == "bifurcation":
            place_equilibria(
                self.rests, snapshot, lambda p: (here, self.y.shown(p.state[self.y.name]))
            )
        elif self.kind == "set point" or view.neuron.threshold is not None:
            self.rests[True].set_data([here], [self._height(snapshot.outcome)])
        self.remark.set_text("updating ..." if is_stale else self.status)
