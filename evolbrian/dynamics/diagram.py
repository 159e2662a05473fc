"""The result of a continuation in one parameter."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from brian2 import Quantity

from evolbrian.dynamics import regimes
from evolbrian.dynamics.cycles.records import CycleFamily, CyclePoint
from evolbrian.dynamics.tables import Column, Table, merged
from evolbrian.dynamics.units import Span
from evolbrian.errors import SettingError, check_choice
from evolbrian.model.quantities import as_quantity
from evolbrian.results import style
from evolbrian.results.axes import EIGENVALUES, RATE, TIME, Axis
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

    from evolbrian.dynamics.cycles.atlas import Atlas
    from evolbrian.dynamics.cycles.cycle import Cycle

_PERIOD, _FREQUENCY = TIME._replace(name="period"), RATE._replace(name="frequency")
_CYCLE_LINES: list[dict[str, Any]] = [
    {"color": style.BLUE, "ls": "--", "lw": 1.2, "label": "unstable cycles"},
    {"color": style.BLUE, "lw": 2, "label": "stable cycles"},
]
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
class BifurcationDiagram(Result):
    kind = "bifurcation diagram"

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
    families: list[CycleFamily] = field(default_factory=list)
    cycle_points: list[CyclePoint] = field(default_factory=list)
    #: False if a family could not be followed to its end, and None if none was looked for.
    cycles_converged: bool | None = None
    atlas: "Atlas | None" = field(default=None, compare=False)

    def cycles_at(self, value: Any) -> "list[Cycle]":
        """Every orbit of the families at this value of the parameter, by rising period."""
        if self.cycles_converged is None:
            raise SettingError("This diagram was computed without its cycles.")
        name, (low, high) = self.parameter.name, self.span
        place = np.asarray(as_quantity(name, value, self.parameter.dimensions, SettingError))
        if place.ndim or not low - 1e-12 * (high - low) <= place <= high + 1e-12 * (high - low):
            raise SettingError(
                f"{name} must be one value from {self.parameter.text(low)} to "
                f"{self.parameter.text(high)}, the range of this diagram."
            )
        return self.atlas.cycles_at(float(place.clip(low, high))) if self.atlas else []

    @cached_property
    def _resting(self) -> list[Span]:
        spans = [
            span
            for branch in self.branches
            for span, _ in regimes.stable_spans(branch.values, branch.stable & branch.attainable)
        ]
        points: list[BifurcationPoint | CyclePoint] = [*self.points, *self.cycle_points]
        marks = [*self.span, *(float(point.value) for point in points)]
        return regimes.snapped(spans, marks, self.span[1] - self.span[0])

    @property
    def bistable(self) -> list[regimes.Regime]:
        """The ranges in which more than one state is stable."""
        return regimes.coexisting(self._resting, self.families, self.parameter.quantity(1))

    @property
    def onset(self) -> regimes.Onset | None:
        """Where the rest at the low end of the range gives way to an oscillation, if it does."""
        return regimes.onset(self._resting, self.families, self.span, self.parameter.quantity(1))

    @property
    def excitability(self) -> int | None:
        return self.onset.excitability if self.onset else None

    def remarks(self) -> list[str]:
        """What the diagram says of the model's behaviour, and then its notes."""
        x, lines = self.parameter, []
        if self.cycles_converged is not None:
            for regime in self.bistable:
                word = "Bistable" if regime.equilibria + regime.cycles == 2 else "Multistable"
                span = f"{x.shown(regime.low):.6g} to {x.text(regime.high)}"
                lines.append(f"{word} for {x.name} from {span}: {regime.description}.")
        if onset := self.onset:
            lines.append(
                f"Excitability of class {onset.excitability}: at {x.name} = {x.text(onset.value)}, "
                f"rest gives way to an oscillation of {RATE.text(onset.rate, 3)}."
            )
        return lines + self.notes

    def __repr__(self) -> str:
        x, count = self.parameter, len(self.families)
        cycles = f" and {count} {'family' if count == 1 else 'families'} of cycles" * bool(count)
        lines = [f"{self.name}: {len(self.branches)} branch(es){cycles} in {x.name}"]
        rows = [(p.value, p.description, style.remark(p.attainable)) for p in self.points]
        rows += [(p.value, p.type, "") for p in self.cycle_points]
        for value, name, remark in sorted(rows, key=lambda row: float(row[0])):
            lines.append(f"  {name} at {x.text(value)}{remark}")
        return "\n".join([*lines, *self.remarks()])

    @property
    def data(self) -> "xr.Dataset":
        records = (self.branches, self.points, self.families, self.cycle_points)
        attrs = {
            "name": self.name,
            "span": json.dumps(self.span),
            "notes": json.dumps(self.notes),
            "converged": json.dumps([self.converged, self.cycles_converged]),
        }
        return dataset(
            merged(list(zip(self._tables().values(), records, strict=True))), attrs=attrs
        )

    def _tables(self) -> dict[str, Table]:
        resting = self.branches[0].states if self.branches else self.variables
        return _tables(
            self.parameter, {name: self.variables[name] for name in resting}, self.variables
        )

    def parts(self) -> "list[xr.Dataset]":
        return [self.data, self.atlas.to_part()] if self.atlas else [self.data]

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        data, atlas = parts[0], None
        if len(parts) > 1:
            from evolbrian.dynamics.cycles.atlas import Atlas

            atlas = Atlas.from_part(parts[1])
        resting, variables = Table.axes(data, "equilibrium"), Table.axes(data, "cycle")
        parameter = Axis.of(data["value"])
        types = (Branch, BifurcationPoint, CycleFamily, CyclePoint)
        records: list[Any] = [
            [record(**fields) for fields in table.records(data)]
            for record, table in zip(
                types, _tables(parameter, resting, variables).values(), strict=True
            )
        ]
        span, notes, converged = (
            json.loads(data.attrs[key]) for key in ("span", "notes", "converged")
        )
        branches, points, families, cycle_points = records
        return cls(
            data.attrs["name"], parameter, tuple(span), variables, branches, points,
            notes, converged[0], families, cycle_points, converged[1], atlas,
        )  # fmt: skip

    def tables(self) -> "dict[str, xr.Dataset]":
        data = self.data
        return {name: table.flat(data) for name, table in self._tables().items()}

    def plot(self, variable: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw a state variable, by default the first, or the "period" or "rate" of the cycles."""
        choices = [*self.variables, "period", "rate"]
        name = check_choice("variable", variable or choices[0], choices)
        x = self.parameter
        y = self.variables.get(name) or {"period": _PERIOD, "rate": RATE}[name]
        ax = style.prepared(ax, x.label, y.label, self.name)
        self._draw_cycles(ax, name, y)
        if name not in self.variables:
            periods = [np.asarray(family.periods) for family in self.families]
            shortest = max((column.min() for column in periods), default=np.inf)
            is_steep = name == "period" and ax.get_ylim()[1] > y.shown(10 * shortest)
            ax.set_ylim(0, y.shown(10 * shortest) if is_steep else None)
        elif self.branches and name in self.branches[0].states:
            self._draw_equilibria(ax, name, y)
        if not ax.lines:
            style.say_empty(ax, f"no {'equilibrium' if name in self.variables else 'cycle'} found")
        ax.set_xlim(x.shown(self.span))
        style.add_legend(ax)
        return ax

    def _draw_cycles(self, ax: "Axes", name: str, y: Axis) -> None:
        x = self.parameter
        for number, family in enumerate(self.families):
            if name in self.variables:
                curves = [family.low[name], family.high[name]]
            else:
                curves = [family.periods if name == "period" else family.rates]
            for stable, part in style.runs(family.stable):
                for curve in curves:
                    ax.plot(
                        x.shown(family.values)[part],
                        y.shown(curve)[part],
                        **_CYCLE_LINES[int(stable)],
                    )
            for point in (point for point in self.cycle_points if point.family == number):
                # Along a canard many orbits share a value, and at an end the period is infinite.
                misses = np.abs(np.asarray(family.values - point.value))
                at = np.lexsort((np.asarray(family.periods) != float(point.period), misses))[0]
                marker = {**style.POINT_STYLES[point.type], "ls": "", "ms": 6, "zorder": 5}
                heights = [y.shown(curve[at]) for curve in curves]
                ax.plot([x.shown(point.value)] * len(curves), heights, label=point.type, **marker)

    def _draw_equilibria(self, ax: "Axes", name: str, y: Axis) -> None:
        x = self.parameter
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
        if limits := self._limits_without_poles(name):
            ax.set_ylim(y.shown(limits))

    def _limits_without_poles(self, name: str) -> Span | None:
        """A branch that runs to infinity would flatten the rest of the picture."""
        values = [np.asarray(branch.values) for branch in self.branches]
        states = np.concatenate([np.asarray(branch.states[name]) for branch in self.branches])
        widths = np.concatenate([np.abs(np.gradient(column)) for column in values])
        usual = np.quantile(states, [0.05, 0.95], weights=widths + 1e-300, method="inverted_cdf")
        if np.ptp(states) <= 20 * np.ptp(usual) or not np.ptp(usual):
            return None
        kept = [*usual, *(float(point.state[name]) for point in self.points)]
        kept += [
            float(end) for f in self.families for end in (f.low[name].min(), f.high[name].max())
        ]
        return style.padded(kept, 0.2)


def _tables(
    parameter: Axis, resting: dict[str, Axis], variables: dict[str, Axis]
) -> dict[str, Table]:
    """`variables` may go past `resting`, by those that only a reset changes."""
    eigenvalues = Column("eigenvalues", "eigenvalues", EIGENVALUES, ("mode", len(resting)))
    attainable, stable = Column("attainable", "attainable", bool), Column("stable", "stable", bool)
    point = [Column("type", "type", str), Column("value", "value", parameter)]
    orbit = [
        Column("low", "{}_low", variables),
        Column("high", "{}_high", variables),
        Column("multipliers", "multipliers", complex, ("multiplier", len(variables) - 1)),
    ]
    branch = [Column("values", "value", parameter), Column("states", "{}", resting), stable]
    hopf = [Column("criticality", "criticality", str), Column("frequency", "frequency", _FREQUENCY)]
    family = [
        *(branch[0], Column("periods", "period", _PERIOD), Column("states", "{}", variables)),
        *(*orbit, stable, Column("spikes", "spikes", int)),
        Column("doublings", "doublings", int, is_constant=True),
        *(Column(end, end, str, is_constant=True) for end in ("start", "end")),
    ]
    special = [Column("period", "period", _PERIOD), Column("state", "{}", variables), *orbit]
    return {
        "equilibria": Table("equilibrium", "", [*branch, attainable, eigenvalues], "branch"),
        "points": Table(
            "point",
            "point_",
            [*point, Column("state", "{}", resting), attainable, eigenvalues, *hopf],
        ),
        "cycles": Table("cycle", "cycle_", family, "family"),
        "cycle points": Table(
            "cycle_point",
            "cycle_point_",
            [
                *point,
                *special,
                Column("family", "family", int),
                Column("is_endless", "endless", bool),
            ],
        ),
    }
