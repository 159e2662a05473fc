"""One periodic orbit, as a result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from brian2 import Quantity, second

from evolbrian.dynamics.cycles.collocation import Problem, Solution
from evolbrian.dynamics.cycles.orbit import Orbit
from evolbrian.dynamics.cycles.stretch import Node
from evolbrian.dynamics.tables import Column, Table, merged
from evolbrian.dynamics.units import named_state
from evolbrian.errors import check_choice
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.results import style
from evolbrian.results.axes import TIME, Axis, axis_of
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

FINE = 1e-8  # the tolerance of a single orbit's mesh


@dataclass(frozen=True, repr=False)
class Cycle(Result):
    """One period, from a reset or else from the peak of the first variable."""

    kind = "cycle"

    name: str
    variables: dict[str, Axis]
    time: Quantity  # closer where the orbit is fast; at a reset, the same time comes twice
    states: dict[str, Quantity]
    low: dict[str, Quantity]
    high: dict[str, Quantity]
    spike_times: Quantity
    #: By falling modulus, without the 1 that belongs to a shift along the orbit.
    multipliers: np.ndarray
    stable: bool
    solution: Solution | None = field(default=None, compare=False)

    @staticmethod
    def of(solution: Solution) -> "Cycle":
        problem = solution.problem
        solution = problem.polished(solution.orbit, FINE) or solution
        node = Node.of(solution)
        orbit = problem.from_phase_zero(solution.orbit)
        variables = orbit_axes(problem.system, [orbit])
        times = problem.times(orbit)
        # Neighbouring intervals share a point, unless a reset lies between them.
        is_kept = np.ones(times.shape, bool)
        is_kept[:, -1], is_kept[orbit.mesh.lasts, -1] = False, True
        spikes = np.interp(spike_places(problem, orbit), np.arange(times.size), times.ravel())
        low, high = (named_state(variables, row) for row in orbit.extremes)
        return Cycle(
            problem.system.system.neuron.name,
            variables,
            times[is_kept] * second,
            named_state(variables, orbit.finely[is_kept]),
            low,
            high,
            spikes * second,
            node.multipliers,
            node.is_stable,
            solution,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"solution": None}  # it holds compiled functions

    @property
    def period(self) -> Quantity:
        return self.time[-1]

    @property
    def rate(self) -> Quantity:
        """Spikes a second; for an orbit without spikes, its frequency."""
        return max(len(self.spike_times), 1) / self.period

    def __repr__(self) -> str:
        spikes = f", with {len(self.spike_times)} spike(s)" if len(self.spike_times) else ""
        kind = "a stable" if self.stable else "an unstable"
        return f"{self.name}: {kind} cycle of {TIME.text(self.period)}{spikes}"

    @property
    def data(self) -> "xr.Dataset":
        course, whole = _tables(self.variables, len(self.multipliers))
        variables = merged([(course, [self]), (whole, [self])])
        variables["spike_times"] = TIME.labelled("spike", self.spike_times)
        return dataset(variables, attrs={"name": self.name}).squeeze("cycle")

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        (data,) = parts
        variables = Table.axes(data, "time")
        course, whole = _tables(variables, data.sizes["mode"])
        (along,) = course.records(data)
        (fixed,) = whole.records(data.drop_dims(["time", "spike"]).expand_dims("cycle"))
        spikes = data.spike_times.values * second
        return cls(data.attrs["name"], variables, **along, **fixed, spike_times=spikes)

    def tables(self) -> "dict[str, xr.Dataset]":
        data = self.data
        return {"course": data[[name for name in data if "time" in data[name].dims]]}

    def plot(
        self, variable: str | None = None, against: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a variable, by default the first, against time or against another variable."""
        name = check_choice("variable", variable or next(iter(self.variables)), self.variables)
        x, y, along = TIME, self.variables[name], self.time
        if against is not None:
            x, along = (
                self.variables[check_choice("against", against, self.variables)],
                self.states[against],
            )
        ax = style.prepared(ax, x.label, y.label, self.name)
        ax.plot(
            x.shown(along),
            y.shown(self.states[name]),
            color=style.BLUE,
            ls="-" if self.stable else "--",
        )
        return ax


def _tables(variables: dict[str, Axis], modes: int) -> tuple[Table, Table]:
    course = [Column("time", "time", TIME), Column("states", "{}", variables)]
    whole = [
        Column("low", "{}_low", variables),
        Column("high", "{}_high", variables),
        Column("multipliers", "multipliers", complex, ("mode", modes)),
        Column("stable", "stable", bool),
    ]
    return Table("time", "", course, is_whole=True), Table("cycle", "", whole)


def orbit_axes(system: HybridSystem, orbits: Iterable[Orbit]) -> dict[str, Axis]:
    sizes = np.max([np.abs(orbit.mean) + orbit.ranges / 2 for orbit in orbits], axis=0)
    return {n: axis_of(system.system.neuron, n, sizes[k]) for k, n in enumerate(system.names)}


def overlaps(one: Any, other: Any) -> bool:
    """Whether two orbits have the same `low` and `high` values."""
    bounds = np.array(
        [[list(map(float, side.values())) for side in (x.low, x.high)] for x in (one, other)]
    )
    allowed = 1e-3 * np.ptp(bounds[0], axis=0) + 1e-7 * np.abs(bounds[0]).max(axis=0) + 1e-20
    return bool((np.abs(bounds[0] - bounds[1]) <= allowed).all())


def spike_places(problem: Problem, orbit: Orbit) -> np.ndarray:
    """The resets, or else the upward crossings of the threshold, as places in `orbit.finely`."""
    mesh, samples = orbit.mesh, orbit.finely.shape[1]
    if mesh.spikes:
        return (mesh.lasts[[bool(leg.spike) for leg in mesh.legs]] + 1.0) * samples - 1
    states = orbit.finely.reshape(-1, mesh.variables)
    excess = problem.system.level(states, problem.changes_at(orbit.values))
    at = np.flatnonzero((excess[:-1] <= 0) & (excess[1:] > 0))
    return at + excess[at] / (excess[at] - excess[at + 1])
