"""`equilibria` and `jacobian`: where a model rests, and whether it stays there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from brian2 import Hz, Quantity

from evolbrian.dynamics import style
from evolbrian.dynamics.search import Search
from evolbrian.dynamics.units import Axis, named_state, si_spans, state_axes
from evolbrian.flow.symbolic import symbol
from evolbrian.flow.system import Changes, System, derivative, sorted_eigenvalues
from evolbrian.neurons.forms import Model, Values, as_neuron

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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


class Equilibria(list[Equilibrium]):
    """A list of equilibria, in the order of the first variable."""

    def __init__(self, system: System, states: np.ndarray, changes: Changes) -> None:
        self.name, self.notes = system.neuron.name, system.notes
        self.variables: dict[str, Axis] = state_axes(system, [states])
        for state in states:
            slopes = system.linearise(state, changes)[1]
            eigenvalues = sorted_eigenvalues(slopes)
            nearby = system.linearise(state + 1e-6 * (np.abs(state) + 1e-2 * system.sizes), changes)
            # The root of a fold is only known roughly, and so is its eigenvalue of zero.
            doubt = 0.1 * np.abs(sorted_eigenvalues(nearby[1]).real - eigenvalues.real)
            kind = classify(eigenvalues, doubt)
            attainable = bool(system.attainable(state, changes))
            self.append(
                Equilibrium(named_state(self.variables, state), eigenvalues * Hz, kind, attainable)
            )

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
    return Equilibria(system, Search(system, si_spans(neuron, ranges)).at({}), {})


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
