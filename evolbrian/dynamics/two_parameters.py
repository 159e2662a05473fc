"""`bifurcation_curves`: the bifurcations of a model in the plane of two parameters."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import permutations, product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from brian2 import Quantity

from evolbrian.dynamics.all_branches import Traced, is_covered, trace_branches
from evolbrian.dynamics.loci import FoldTracer, HopfTracer
from evolbrian.dynamics.one_parameter import early_ends, system_varying
from evolbrian.dynamics.search import Search
from evolbrian.dynamics.tables import Column, Table, merged
from evolbrian.dynamics.tracing import STALLED, Curve
from evolbrian.dynamics.units import Span, named_state, si_spans, state_axes
from evolbrian.errors import ModelError, SettingError
from evolbrian.flow.system import System
from evolbrian.forms import Model, Values, as_neuron
from evolbrian.results import style
from evolbrian.results.axes import TIME, Axis, axis_of
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

    from evolbrian.dynamics.cycles.loci import CycleCurve

# Curves are picked up where they cross these lines of the rectangle, in either direction.
_CUTS = (0.002, 0.2718, 0.5142, 0.7389, 0.998)
_BORN = {"generalised hopf": "fold of cycles", "bogdanov-takens": "homoclinic"}

type Line = tuple[str, str, float]  # the parameter along it, the other, and its place from 0 to 1


@dataclass(frozen=True)
class Locus:
    """A curve of one `type`, with arrays for values, or one special point, with numbers."""

    type: str
    values: dict[str, Quantity]
    state: dict[str, Quantity]  # for cycles, one point of the orbit
    period: Quantity | None = None  # of cycles


@dataclass(frozen=True, repr=False)
class BifurcationCurves(Result):
    kind = "bifurcation curves"

    name: str
    parameters: list[Axis]
    spans: list[Span]
    variables: dict[str, Axis]
    curves: list[Locus]  # "fold", "hopf", or a type of `CyclePoint`
    points: list[Locus]  # "cusp", "bogdanov-takens" or "generalised hopf"
    notes: list[str]
    converged: bool

    def __repr__(self) -> str:
        kinds = [curve.type for curve in self.curves]
        lines = [f"{self.name}: {kinds.count('fold')} fold and {kinds.count('hopf')} Hopf curve(s)"]
        for kind in dict.fromkeys(curve.type for curve in self.curves if curve.period is not None):
            lines.append(f"  {kinds.count(kind)} curve(s) of the type {kind}")
        for point in self.points:
            place = (f"{a.name} = {a.text(point.values[a.name])}" for a in self.parameters)
            lines.append(f"  {style.spelled(point.type)} at {', '.join(place)}")
        return "\n".join([*lines, *self.notes])

    @property
    def data(self) -> "xr.Dataset":
        curves, points = _tables(self.parameters, self.variables).values()
        attrs = {key: json.dumps(getattr(self, key)) for key in ("spans", "notes", "converged")}
        variables = merged([(curves, self.curves), (points, self.points)])
        return dataset(variables, attrs={"name": self.name, **attrs})

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        (data,) = parts
        parameters = list(Table.axes(data, "place", "{0}").values())
        variables = Table.axes(data, "place")
        curves, points = (
            [Locus(**fields) for fields in table.records(data)]
            for table in _tables(parameters, variables).values()
        )
        spans, notes, converged = (
            json.loads(data.attrs[key]) for key in ("spans", "notes", "converged")
        )
        spans = [tuple(span) for span in spans]
        return cls(
            data.attrs["name"], parameters, spans, variables, curves, points, notes, converged
        )

    def tables(self) -> "dict[str, xr.Dataset]":
        data, tables = self.data, _tables(self.parameters, self.variables)
        return {name: table.flat(data) for name, table in tables.items()}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        x, y = self.parameters
        ax = style.prepared(ax, x.label, y.label, self.name)
        for locus in (*self.curves, *self.points):
            look = {**style.POINT_STYLES[locus.type], "ls": "", "ms": 8, "mec": "white"}
            if np.ndim(locus.values[x.name]):
                look |= {"ls": "-", "lw": 2, "marker": ""}
            place = (axis.shown(locus.values[axis.name]) for axis in self.parameters)
            ax.plot(*place, label=style.spelled(locus.type), **look)
        if not self.curves:
            style.say_empty(ax, "no fold or Hopf point found")
        ax.set(xlim=x.shown(self.spans[0]), ylim=y.shown(self.spans[1]))
        style.add_legend(ax)
        return ax


def _tables(parameters: list[Axis], variables: dict[str, Axis]) -> dict[str, Table]:
    place = [
        Column("values", "{0}", {a.name: a for a in parameters}),
        Column("state", "{}", variables),
        Column("period", "period", TIME._replace(name="period")),
    ]
    return {
        "curves": Table(
            "place", "", [*place, Column("type", "type", str, is_constant=True)], "curve"
        ),
        "points": Table("point", "point_", [*place, Column("type", "type", str)]),
    }


def bifurcation_curves(
    model: Model,
    varied: Values,
    *,
    parameters: Values | None = None,
    ranges: Values | None = None,
    frozen: Iterable[str] = (),
    time: Any = None,
    cycles: bool = True,
) -> BifurcationCurves:
    """Follow the curves of bifurcations in a rectangle such as `{"I": (0, 2), "b": (0.1, 3)}`.

    The other arguments are those of `continuation`.
    """
    if not isinstance(varied, Mapping) or len(varied) != 2:
        raise SettingError('Give the ranges of two parameters, as in {"I": (0, 2), "b": (0, 1)}.')
    some_values = {
        name: pair[-1] for name, pair in varied.items() if isinstance(pair, tuple | list)
    }
    neuron = as_neuron(model, parameters, some_values)
    box, spans = si_spans(neuron, varied), si_spans(neuron, ranges)
    system = system_varying(neuron, list(box), frozen, time, cycles)
    axes = [axis_of(neuron, name, span) for name, span in box.items()]
    seeds: dict[str, list[np.ndarray]] = {"fold": [], "hopf": []}
    lines = [(along, held, place) for along, held in permutations(box) for place in _CUTS]
    traced = {line: _cut(system, box, spans, line) for line in lines}
    cuts = list(traced.values())
    for cut in cuts:
        for event in cut.events:
            if cut.tracer and event.type in seeds and not event.source:
                state, changes = cut.tracer.split(event.node.y)
                seeds[event.type].append(np.append(state, [changes[name] for name in box]))
    problems = []
    if any(cut.lost or any(STALLED in c.ends for c in cut.curves) for cut in cuts):
        problems.append(("Some equilibria could not be followed, so curves may be missing.", True))

    curves: list[tuple[str, np.ndarray]] = []
    points: list[tuple[str, np.ndarray]] = []
    for family in (FoldTracer, HopfTracer):
        if not seeds[family.type]:
            continue
        samples = np.array([cut.tracer.floors[:-1] for cut in cuts if cut.tracer])
        tracer = family(system, box, {}, Search(system, spans), samples)
        found: list[Curve] = []
        for seed in seeds[family.type]:
            if is_covered(tracer, found, seed):
                continue
            if (curve := tracer.trace(seed)) is None or len(curve.nodes) < 2:
                text = f"The {style.spelled(family.type)} point at {axes[0].name} = "
                problems.append((f"{text}{axes[0].text(seed[-2])} could not be continued.", True))
                continue
            found.append(curve)
            curves.append((family.type, tracer.drawn(curve)))
            for kind, y in tracer.special_points(curve):
                if not any(kind == k and tracer.distance(y, other) < 1e-4 for k, other in points):
                    points.append((kind, y))
        problems += early_ends(tracer, found, axes)

    variables = state_axes(system, [ys for _, ys in curves])
    turning: list[CycleCurve] = []
    if cycles:
        try:
            turning = _cycle_curves(system, box, spans, traced, points)
        except ModelError as error:
            problems.append((f"No cycles were looked for. {error}", False))
    for kind, _, failures in turning:
        for values in failures:
            place = ", ".join(
                f"{a.name} = {a.text(x, 5)}" for a, x in zip(axes, values, strict=True)
            )
            problems.append(
                (f"A curve of the type {kind} could not be followed past {place}.", False)
            )

    def locus(kind: str, y: np.ndarray, period: Any = None) -> Locus:
        values = named_state({axis.name: axis for axis in axes}, y[..., -2:])
        return Locus(kind, values, named_state(variables, y), period)

    return BifurcationCurves(
        neuron.name,
        axes,
        list(box.values()),
        variables,
        [locus(*curve) for curve in curves]
        + [
            locus(kind, ys[:, 1:], TIME.quantity(ys[:, 0]))
            for kind, ys, _ in turning
            if len(ys) > 1
        ],
        [locus(*point) for point in points],
        list(dict.fromkeys([*system.notes, *(text for text, _ in problems)])),
        not any(failed for _, failed in problems),
    )


def _held(box: Mapping[str, Span], line: Line) -> dict[str, float]:
    _, name, place = line
    return {name: box[name][0] + place * (box[name][1] - box[name][0])}


def _cut(system: System, box: Mapping[str, Span], spans: Mapping[str, Span], line: Line) -> Traced:
    """The one-parameter diagram along a line through the rectangle."""
    return trace_branches(system, line[0], box[line[0]], spans, _held(box, line))


def _cycle_curves(
    system: System,
    box: Mapping[str, Span],
    spans: Mapping[str, Span],
    cuts: Mapping[Line, Traced],
    points: list[tuple[str, np.ndarray]],
) -> "list[CycleCurve]":
    from evolbrian.dynamics.cycles.loci import CurveSearch  # SciPy's solvers take long to load

    search = CurveSearch(system, box, spans)
    for line, traced in cuts.items():
        if line[2] in _CUTS[::2]:
            search.cut(line[0], _held(box, line), traced)
    # A curve that is born at a special point may be too short to meet any of those lines.
    low, high = np.array(list(box.values())).T
    for kind, y in points:
        for (axis, (held, along)), offset in product(enumerate(permutations(box)), (-0.03, 0.03)):
            born = [
                c.rows[:, -2:] for c in search.curves if c.type == _BORN.get(kind) and len(c.rows)
            ]
            if kind not in _BORN or any(
                (np.abs(rows - y[-2:]) / (high - low)).max(axis=1).min() < 0.03 for rows in born
            ):
                break
            line = (along, held, (y[axis - 2] - low[axis]) / (high - low)[axis] + offset)
            if 0 < line[2] < 1:
                search.cut(along, _held(box, line), _cut(system, box, spans, line))
    return search.curves
