"""`phase_response`: how a cycle answers small kicks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from brian2 import Quantity, second

from evolbrian.dynamics.cycles.attractor import limit_cycle
from evolbrian.dynamics.cycles.collocation import Linearisation, Solution
from evolbrian.dynamics.cycles.cycle import Cycle, spike_places
from evolbrian.dynamics.tables import Column, Table, merged
from evolbrian.dynamics.units import named_state
from evolbrian.errors import SettingError, check_choice
from evolbrian.forms import Model, Values
from evolbrian.results import style
from evolbrian.results.axes import TIME, Axis
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

_SAMPLES = 4000  # of the adjoint, times the number of variables
PHASE = Axis.in_unit("phase", "")


class Adjoint(NamedTuple):
    """Along one period, with a reset's time twice."""

    times: np.ndarray
    states: np.ndarray
    advances: np.ndarray  # seconds for each SI unit of a kick
    is_refractory: np.ndarray
    spikes: np.ndarray

    @staticmethod
    def of(solution: Solution) -> "Adjoint":
        """How the period answers a jump at each mesh point, by the transposed equations."""
        problem = solution.problem
        orbit = problem.from_phase_zero(solution.orbit)
        durations = np.ptp(problem.times(orbit), axis=1)
        shares = (durations / durations.sum() + 1 / len(durations)) / 2
        orbit = orbit.redistributed(np.ceil(_SAMPLES / max(orbit.mesh.variables, 2) * shares))
        mesh, n = orbit.mesh, orbit.mesh.variables
        linear = Linearisation(problem, orbit, problem.axes(orbit))

        weighted = (
            problem.clocks(orbit)[:, 1:]
            * np.outer(orbit.lengths, mesh.scheme.weights[1:])[..., None]
        )
        by_inputs = np.vecmat(
            (weighted[..., 1 : n + 1] * linear.scales).reshape(mesh.size, -1), linear.responses
        )
        by_legs = np.add.reduceat(by_inputs[:, -2] + weighted[..., 0].sum(axis=1), mesh.firsts)
        gradient = np.concatenate([by_inputs[:, :n].ravel(), by_legs, np.zeros(mesh.parameters)])
        solved = linear.solve_reduced(gradient[:, None], transposed=True)[:, 0]
        joints, conditions = solved[: mesh.size * n].reshape(-1, n), solved[mesh.size * n :]

        # Each leg ends with one more sample, just before its reset.
        arrivals = joints[mesh.lasts]
        for _, legs in mesh.jumps:
            arrivals[legs] = np.vecmat(
                np.column_stack([conditions[legs], arrivals[legs]]), linear.resets[legs]
            )
        times, ends = problem.times(orbit), mesh.lasts + 1
        advances = np.insert(np.roll(joints, 1, axis=0), ends, arrivals, axis=0) / linear.scales
        is_refractory = np.insert(mesh.is_refractory, ends, mesh.is_refractory[mesh.lasts])
        advances[np.ix_(is_refractory, problem.system.is_clamped)] = 0
        return Adjoint(
            np.insert(times[:, 0], ends, times[mesh.lasts, -1]),
            np.insert(orbit.states[:, 0], ends, orbit.states[mesh.lasts, -1], axis=0),
            advances,
            is_refractory,
            np.interp(spike_places(problem, orbit), np.arange(times.size), times.ravel()),
        )

    def at(self, table: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.stack(
            [np.interp(times % self.times[-1], self.times, x) for x in table.T], axis=-1
        )


@dataclass(frozen=True, repr=False)
class PhaseResponse(Result):
    kind = "phase response"

    name: str
    variables: dict[str, Axis]
    period: Quantity
    phase: np.ndarray  # from 0 to 1, as `Cycle.time` runs through its period
    states: dict[str, Quantity]
    #: By variable: how much earlier all later spikes come, for each unit of a small kick.
    advance: dict[str, Quantity]

    def __repr__(self) -> str:
        name = next(iter(self.variables))
        axis, curve = _per(self.variables[name]), self.advance[name]
        return (
            f"{self.name}: a cycle of {TIME.text(self.period)}, which a kick in {name} advances by "
            f"{axis.shown(curve.min()):.4g} to {axis.text(curve.max(), 4)}"
        )

    @staticmethod
    def _table(variables: dict[str, Axis]) -> Table:
        advance = Column("advance", "{}_advance", {n: _per(axis) for n, axis in variables.items()})
        columns = [Column("phase", "phase", PHASE), Column("states", "{}", variables), advance]
        return Table("phase", "", columns, is_whole=True)

    @property
    def data(self) -> "xr.Dataset":
        variables = merged([(self._table(self.variables), [self])])
        return dataset(variables, attrs={"name": self.name, "period": float(self.period)})

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        (data,) = parts
        variables = Table.axes(data, "phase")
        (fields,) = cls._table(variables).records(data)
        fields["phase"] = np.asarray(fields["phase"])
        return cls(data.attrs["name"], variables, data.attrs["period"] * second, **fields)

    def plot(self, variable: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the response to a kick in one variable, by default the first."""
        name = check_choice("variable", variable or next(iter(self.variables)), self.variables)
        y = _per(self.variables[name])
        ax = style.prepared(ax, "phase", y.label, self.name)
        ax.axhline(0, color=style.GREY, lw=1)
        ax.plot(self.phase, y.shown(self.advance[name]), color=style.BLUE, lw=2)
        ax.set_xlim(0, 1)
        return ax


def _per(axis: Axis) -> Axis:
    unit = axis.unit if axis.unit.isalpha() else f"({axis.unit})"
    return Axis.in_unit(f"advance by {axis.name}", f"ms/{unit}" if axis.unit else "ms")


def cycle_of(
    model: Model | Cycle, parameters: Values | None, frozen: Iterable[str]
) -> tuple[Cycle, Solution]:
    if not isinstance(model, Cycle):
        model = limit_cycle(model, parameters=parameters, frozen=frozen)
    elif parameters or frozen:
        raise SettingError("A cycle has its parameters already. Give the model to change them.")
    if model.solution is None:
        raise SettingError(
            "A cycle that was saved has lost its equations. Give its model, or take it anew from "
            "its diagram's cycles_at."
        )
    return model, model.solution


def phase_response(
    model: Model | Cycle, *, parameters: Values | None = None, frozen: Iterable[str] = ()
) -> PhaseResponse:
    """The infinitesimal phase response curve of a cycle, or of the one that a model settles on.

    Example:
        >>> phase_response("dx/dt = (2 - cos(x))/ms : 1")
        Neuron: a cycle of 3.6276 ms, which a kick in x advances by 0.3333 to 1 ms
    """
    cycle, solution = cycle_of(model, parameters, frozen)
    adjoint, variables = Adjoint.of(solution), cycle.variables
    advance = named_state({name: _per(axis) for name, axis in variables.items()}, adjoint.advances)
    phase, states = adjoint.times / adjoint.times[-1], named_state(variables, adjoint.states)
    return PhaseResponse(cycle.name, variables, cycle.period, phase, states, advance)
