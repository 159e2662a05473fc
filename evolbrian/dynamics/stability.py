"""`equilibria` and `jacobian`: where a model rests, and whether it stays there."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sympy
from brian2 import Hz, Quantity

from evolbrian.dynamics.search import Search
from evolbrian.dynamics.units import named_state, si_spans, state_axes
from evolbrian.flow.symbolic import symbol
from evolbrian.flow.system import Changes, System, derivative, sorted_eigenvalues
from evolbrian.forms import Model, Values, as_neuron
from evolbrian.results import style
from evolbrian.results.axes import EIGENVALUES, Axis
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

_AXIS = "equilibrium"


@dataclass(frozen=True)
class Equilibrium:
    state: dict[str, Quantity]
    eigenvalues: Quantity  # by falling real part
    #: "stable node", "stable focus", "unstable node", "unstable focus", "saddle", "saddle-focus",
    #: or, where the eigenvalues do not decide, "centre" or "non-hyperbolic".
    kind: str
    attainable: bool  # False past the threshold of a reset, or outside a bound

    @property
    def stable(self) -> bool:
        return self.kind.startswith("stable")


class Equilibria(list[Equilibrium], Result):
    """A list of equilibria, in the order of the first variable."""

    kind = "equilibria"

    def __init__(
        self, points: Iterable[Equilibrium], name: str, variables: dict[str, Axis], notes: list[str]
    ) -> None:
        super().__init__(points)
        self.name, self.variables, self.notes = name, variables, notes

    @classmethod
    def at(cls, system: System, states: np.ndarray, changes: Changes) -> Self:
        found = cls([], system.neuron.name, state_axes(system, [states]), system.notes)
        for state in states:
            slopes = system.linearise(state, changes)[1]
            eigenvalues = sorted_eigenvalues(slopes)
            nearby = system.linearise(state + 1e-6 * (np.abs(state) + 1e-2 * system.sizes), changes)
            # The root of a fold is only known roughly, and so is its eigenvalue of zero.
            doubt = 0.1 * np.abs(sorted_eigenvalues(nearby[1]).real - eigenvalues.real)
            kind = classify(eigenvalues, doubt)
            attainable = bool(system.attainable(state, changes))
            found.append(
                Equilibrium(named_state(found.variables, state), eigenvalues * Hz, kind, attainable)
            )
        return found

    @property
    def data(self) -> "xr.Dataset":
        """Each state variable, `kind`, `stable`, `attainable` and `eigenvalues`."""
        values = np.array([np.asarray(point.eigenvalues) for point in self], complex)
        own = {
            "kind": (_AXIS, np.array([point.kind for point in self], str)),
            "stable": (_AXIS, np.array([point.stable for point in self], bool)),
            "attainable": (_AXIS, np.array([point.attainable for point in self], bool)),
            "eigenvalues": EIGENVALUES.labelled(
                (_AXIS, "mode"), values.reshape(len(self), len(self.variables))
            ),
        }
        states = {
            f"{name}_state" if name in (*own, _AXIS, "mode") else name: axis.labelled(
                _AXIS, [float(point.state[name]) for point in self]
            )
            for name, axis in self.variables.items()
        }
        return dataset(states | own, attrs={"name": self.name, "notes": json.dumps(self.notes)})

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        (data,) = parts
        states = [item for item in data.values() if item.dtype.kind == "f"]
        variables = {axis.name: axis for axis in map(Axis.of, states)}
        columns = (data[name].values for name in ("eigenvalues", "kind", "attainable"))
        points = [
            Equilibrium(named_state(variables, state), values * Hz, str(kind), bool(attainable))
            for state, values, kind, attainable in zip(np.transpose(states), *columns, strict=True)
        ]
        return cls(points, data.attrs["name"], variables, json.loads(data.attrs["notes"]))

    def tables(self) -> "dict[str, xr.Dataset]":
        data = self.data
        return {"equilibria": data.drop_dims("mode"), "eigenvalues": data[["eigenvalues"]]}

    def __repr__(self) -> str:
        lines = [f"{self.name}: {len(self)} {'equilibrium' if len(self) == 1 else 'equilibria'}"]
        for point in self:
            values = (f"{n} = {self.variables[n].text(x)}" for n, x in point.state.items())
            lines.append(f"  {point.kind} at {', '.join(values)}{style.remark(point.attainable)}")
        return "\n".join([*lines, *self.notes])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the eigenvalues of each equilibrium in the complex plane."""
        ax = style.prepared(ax, "real part (1/ms)", "imaginary part (1/ms)", self.name)
        ax.axvline(0, color=style.GREY, lw=1)
        name, axis = next(iter(self.variables.items()))
        for point in self:
            per_ms = np.asarray(point.eigenvalues) / 1e3
            label = f"{point.kind} at {name} = {axis.text(point.state[name], 4)}"
            ax.plot(per_ms.real, per_ms.imag, "o" if point.stable else "X", ms=8, label=label)
        if not self:
            style.say_empty(ax, "no equilibrium found")
        style.add_legend(ax)
        return ax


def equilibria(
    model: Model,
    ranges: Values | None = None,
    *,
    parameters: Values | None = None,
    frozen: Iterable[str] = (),
    time: Any = None,
) -> Equilibria:
    """The equilibria of a model, with their eigenvalues and stability class.

    `ranges` gives `(low, high)` by state variable; the others are searched at every scale.
    The other arguments are those of `continuation`.

    Example:
        >>> [point.kind for point in equilibria("dx/dt = (x - x**3)/ms : 1")]
        ['stable node', 'unstable node', 'stable node']
    """
    neuron = as_neuron(model, parameters)
    system = System(neuron, frozen, time)
    return Equilibria.at(system, Search(system, si_spans(neuron, ranges)).at({}), {})


def jacobian(model: Model, *, parameters: Mapping[str, Any] | None = None) -> sympy.Matrix:
    """The symbolic Jacobian in SI units. Rows and columns follow the differential equations."""
    system = System(as_neuron(model, parameters), time=0)
    return sympy.Matrix([[derivative(f, symbol(x)) for x in system.names] for f in system.rates])


def classify(eigenvalues: np.ndarray, doubt: Any = 0.0) -> str:
    real = eigenvalues.real
    rounding = 1e-11 * np.abs(eigenvalues) + 1e-15 * np.abs(eigenvalues).max()
    rotates = np.abs(eigenvalues.imag) > 1e-7 * np.abs(eigenvalues)
    neutral = ~(np.abs(real) > rounding + doubt)
    if neutral.any():
        return "centre" if neutral.all() and rotates.all() else "non-hyperbolic"
    if (real < 0).all() or (real > 0).all():
        return f"{'stable' if real[0] < 0 else 'unstable'} {'focus' if rotates.any() else 'node'}"
    return "saddle-focus" if rotates.any() else "saddle"
