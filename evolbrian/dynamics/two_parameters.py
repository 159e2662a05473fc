"""`bifurcation_curves`: folds and Hopf points in the plane of two parameters."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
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
from evolbrian.errors import SettingError
from evolbrian.flow.system import System
from evolbrian.forms import Model, Values, as_neuron
from evolbrian.results import style
from evolbrian.results.axes import Axis, axis_of
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

# Curves are picked up where they cross these lines of the rectangle, in either direction.
_CUTS = (0.002, 0.2718, 0.5142, 0.7389, 0.998)


@dataclass(frozen=True)
class Locus:
    """A curve of one `type`, with arrays for values, or one special point, with numbers."""

    type: str
    values: dict[str, Quantity]
    state: dict[str, Quantity]


@dataclass(frozen=True, repr=False)
class BifurcationCurves(Result):
    kind = "bifurcation curves"

    name: str
    parameters: list[Axis]
    spans: list[Span]
    variables: dict[str, Axis]
    curves: list[Locus]  # "fold" or "hopf"
    points: list[Locus]  # "cusp", "bogdanov-takens" or "generalised hopf"
    notes: list[str]
    converged: bool

    def __repr__(self) -> str:
        kinds = [curve.type for curve in self.curves]
        lines = [f"{self.name}: {kinds.count('fold')} fold and {kinds.count('hopf')} Hopf curve(s)"]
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
        parameters, states = (
            [Axis.of(item) for item in Table("place", "", []).stored(data, column)]
            for column in ("{0}", "{}")
        )
        variables = {axis.name: axis for axis in states}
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
) -> BifurcationCurves:
    """Follow the fold and Hopf curves in a rectangle such as `{"I": (0, 2), "b": (0.1, 3)}`.

    The other arguments are those of `continuation`.
    """
    if not isinstance(varied, Mapping) or len(varied) != 2:
        raise SettingError('Give the ranges of two parameters, as in {"I": (0, 2), "b": (0, 1)}.')
    some_values = {
        name: pair[-1] for name, pair in varied.items() if isinstance(pair, tuple | list)
    }
    neuron = as_neuron(model, parameters, some_values)
    box, spans = si_spans(neuron, varied), si_spans(neuron, ranges)
    system = system_varying(neuron, list(box), frozen, time, False)
    axes = [axis_of(neuron, name, span) for name, span in box.items()]
    seeds: dict[str, list[np.ndarray]] = {"fold": [], "hopf": []}
    cuts = list(_cuts(system, box, spans))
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

    def locus(kind: str, y: np.ndarray) -> Locus:
        values = named_state({axis.name: axis for axis in axes}, y[..., -2:])
        return Locus(kind, values, named_state(variables, y))

    return BifurcationCurves(
        neuron.name,
        axes,
        list(box.values()),
        variables,
        [locus(*curve) for curve in curves],
        [locus(*point) for point in points],
        list(dict.fromkeys([*system.notes, *(text for text, _ in problems)])),
        not any(failed for _, failed in problems),
    )


def _cuts(system: System, box: Mapping[str, Span], spans: Mapping[str, Span]) -> Iterator[Traced]:
    """One-parameter diagrams along lines through the rectangle."""
    for along, held in permutations(box):
        low, high = box[held]
        for place in _CUTS:
            yield trace_branches(
                system, along, box[along], spans, {held: low + place * (high - low)}
            )
