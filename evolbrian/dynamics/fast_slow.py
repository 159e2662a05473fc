"""`fast_slow`: a burst, drawn over the diagram of its fast variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from brian2 import Quantity

from evolbrian.dynamics.cycles.attractor import settled_course
from evolbrian.dynamics.diagram import BifurcationDiagram
from evolbrian.dynamics.one_parameter import continuation
from evolbrian.dynamics.tables import Column, Table, merged
from evolbrian.dynamics.units import named_state
from evolbrian.errors import SettingError, unknown_name
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.flow.system import System
from evolbrian.forms import Model, Values, as_neuron
from evolbrian.results import style
from evolbrian.results.axes import TIME, Axis, axis_of
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class FastSlow(Result):
    kind = "fast-slow"

    diagram: BifurcationDiagram  # of the fast variables, with the slow one as its parameter
    variables: dict[str, Axis]
    time: Quantity
    states: dict[str, Quantity]  # of the whole model

    def __repr__(self) -> str:
        x = self.diagram.parameter
        slow = self.states[x.name]
        span = f"from {x.shown(slow.min()):.6g} to {x.text(slow.max())}"
        return f"{self.diagram!r}\nIn the whole model, {x.name} runs {span}."

    @staticmethod
    def _table(variables: dict[str, Axis]) -> Table:
        columns = [Column("time", "time", TIME), Column("states", "{}", variables)]
        return Table("time", "", columns, is_whole=True)

    @property
    def data(self) -> "xr.Dataset":
        """The trajectory. The diagram has its own."""
        return dataset(merged([(self._table(self.variables), [self])]))

    def parts(self) -> "list[xr.Dataset]":
        return [self.data, *self.diagram.parts()]

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        variables = Table.axes(parts[0], "time")
        (fields,) = cls._table(variables).records(parts[0])
        return cls(BifurcationDiagram.from_parts(parts[1:]), variables, **fields)

    def tables(self) -> "dict[str, xr.Dataset]":
        return {"course": self.data, **self.diagram.tables()}

    def plot(self, variable: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw a fast variable, by default the first, against the slow one."""
        x, fast = self.diagram.parameter, self.diagram.variables
        name = variable or next(iter(fast))
        if name not in fast:
            raise SettingError(unknown_name("fast variable", name, fast))
        ax = self.diagram.plot(name, ax)
        course = x.shown(self.states[x.name]), fast[name].shown(self.states[name])
        ax.plot(*course, color=style.ORANGE, lw=0.8, label="whole model")
        style.add_legend(ax, frameon=True, edgecolor="none")
        return ax


def fast_slow(
    model: Model, slow: str | Sequence[str], span: Any = None, *, parameters: Values | None = None
) -> FastSlow:
    """The diagram of the fast variables against a slow one, and the settled motion of them all.

    Args:
        slow: The slow variable. Of several, the others are held at their means.
        span: Its `(low, high)`; by default twice as wide as the trajectory.
    """
    neuron = as_neuron(model, parameters)
    system = HybridSystem(System(neuron))
    names = [slow] if isinstance(slow, str) else list(slow)
    for name in names or [""]:
        if name not in system.names:
            raise SettingError(unknown_name("state variable", name, system.names))
    times, rows = settled_course(system)
    variables = {n: axis_of(neuron, n, rows[:, k]) for k, n in enumerate(system.names)}
    states = named_state(variables, rows)
    if span is None:
        values = rows[:, system.names.index(names[0])]
        low, high = style.padded(values, 0.5, system.sizes[system.names.index(names[0])])
        # A gate or a concentration has no meaning below zero.
        span = variables[names[0]].quantity(
            [max(low, values.min() / 10) if values.min() > 0 else low, high]
        )
    means = np.trapezoid(rows, times, axis=0) / (times[-1] - times[0])
    held = {name: variables[name].quantity(means[system.names.index(name)]) for name in names[1:]}
    start = {name: states[name][0] for name in system.names}
    if np.ndim(span) != 1 or len(span) != 2:
        raise SettingError(f"span must be a (low, high) pair, not {span!r}.")
    diagram = continuation(neuron, names[0], *span, parameters=start | held, frozen=names[1:])
    return FastSlow(diagram, variables, TIME.quantity(times), states)
