"""The result of a continuation in one parameter."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from brian2 import Quantity

from evolbrian.dynamics.units import Span
from evolbrian.errors import check_choice
from evolbrian.results import style
from evolbrian.results.axes import Axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES: list[dict[str, Any]] = [
    {"color": style.INK, "ls": "--", "lw": 1.2, "label": "unstable"},
    {"color": style.INK, "lw": 2, "label": "stable"},
    {"color": style.GREY, "ls": ":", "lw": 1.2, "label": "past the threshold or a bound"},
]


@dataclass(frozen=True)
class BifurcationPoint:
    type: str  # "fold", "hopf" or "branch"
    value: Quantity
    state: dict[str, Quantity]
    eigenvalues: Quantity
    attainable: bool  # False past the threshold of a reset, or outside a bound
    #: Of a Hopf point: "subcritical", "supercritical" or "degenerate".
    criticality: str | None = None
    #: Of a Hopf point: the frequency of the oscillation that is born there.
    frequency: Quantity | None = None

    @property
    def description(self) -> str:
        name = "branch point" if self.type == "branch" else style.spelled(self.type)
        return f"{self.criticality} {name}" if self.criticality else name


@dataclass(frozen=True)
class Branch:
    """Equilibria along a curve. Each array has one entry a point."""

    values: Quantity
    states: dict[str, Quantity]
    eigenvalues: Quantity  # by falling real part
    stable: np.ndarray
    attainable: np.ndarray


@dataclass(frozen=True, repr=False)
class BifurcationDiagram:
    name: str
    parameter: Axis
    span: Span
    variables: dict[str, Axis]
    branches: list[Branch]
    points: list[BifurcationPoint]
    #: What was assumed, and where a branch ends before the range does.
    notes: list[str]
    #: False if a branch could not be followed to its end, so that points may be missing.
    converged: bool

    def __repr__(self) -> str:
        lines = [f"{self.name}: {len(self.branches)} branch(es) in {self.parameter.name}"]
        for point in self.points:
            place = self.parameter.text(point.value)
            lines.append(f"  {point.description} at {place}{style.remark(point.attainable)}")
        return "\n".join([*lines, *self.notes])

    def plot(self, variable: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw one state variable, by default the first, against the parameter."""
        name = check_choice("variable", variable or next(iter(self.variables)), self.variables)
        x, y = self.parameter, self.variables[name]
        ax = style.prepared(ax, x.label, y.label, self.name)
        for branch in self.branches:
            for kind, part in style.runs(np.where(branch.attainable, branch.stable, 2)):
                ax.plot(
                    x.shown(branch.values)[part], y.shown(branch.states[name])[part], **_LINES[kind]
                )
        for point in self.points:
            marker = {**style.POINT_STYLES[point.type], "ls": "", "ms": 7, "zorder": 5}
            if point.criticality == "subcritical":
                marker |= {"markerfacecolor": "white", "markeredgewidth": 1.8}
            ax.plot(
                x.shown(point.value), y.shown(point.state[name]), label=point.description, **marker
            )
        if not self.branches:
            style.say_empty(ax, "no equilibrium found")
        elif limits := self._limits_without_poles(name):
            ax.set_ylim(y.shown(limits))
        ax.set_xlim(x.shown(self.span))
        style.add_legend(ax)
        return ax

    def _limits_without_poles(self, name: str) -> Span | None:
        """A branch that runs to infinity would flatten the rest of the picture."""
        values = [np.asarray(branch.values) for branch in self.branches]
        states = np.concatenate([np.asarray(branch.states[name]) for branch in self.branches])
        widths = np.concatenate([np.abs(np.gradient(column)) for column in values])
        usual = np.quantile(states, [0.05, 0.95], weights=widths + 1e-300, method="inverted_cdf")
        if np.ptp(states) <= 20 * np.ptp(usual) or not np.ptp(usual):
            return None
        return style.padded([*usual, *(float(point.state[name]) for point in self.points)], 0.2)
