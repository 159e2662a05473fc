"""Put the families that were followed into records with units, and their early ends into words."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from brian2 import second

from evolbrian.dynamics.all_branches import Traced
from evolbrian.dynamics.cycles import ends
from evolbrian.dynamics.cycles.all_families import FamilySearch
from evolbrian.dynamics.cycles.atlas import Atlas
from evolbrian.dynamics.cycles.crossings import BRANCHING, DOUBLING, UNRESOLVED
from evolbrian.dynamics.cycles.cycle import orbit_axes, overlaps, spike_places
from evolbrian.dynamics.cycles.ends import End
from evolbrian.dynamics.cycles.family import MAX_MULTIPLIER, Family
from evolbrian.dynamics.cycles.records import CycleFamily, CyclePoint
from evolbrian.dynamics.diagram import BifurcationDiagram
from evolbrian.dynamics.units import Span, named_state
from evolbrian.errors import ModelError
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.flow.system import System
from evolbrian.results.axes import TIME, Axis

_POINT_ENDS = (ends.HOMOCLINIC, ends.SNIC, ends.GRAZING)
#: What to say of an end, and whether points may be missing because of it.
_ENDINGS = {
    ends.STALLED: ("could not be followed past {place}, with a period of {period}", True),
    ends.TOO_LONG: ("was given up at {place}, with a period of {period}", True),
    ends.BARRIER: ("reaches {detail} at {place}", False),
    ends.JUMP: ("was left at {place}, where it runs into the jump of {detail}", True),
    ends.ENDLESS: ("slows down without bound towards {place}", False),
    ends.MERGED: ("ends at {place}, where two spikes meet", False),
    ends.NEUTRAL_FAMILY: ("is neither stable nor unstable at {place}, as around a centre", False),
}


def with_cycles(
    diagram: BifurcationDiagram,
    system: System,
    traced: Traced,
    spans: Mapping[str, Span],
    effort: float,
) -> BifurcationDiagram:
    """The diagram of the equilibria in `traced`, completed by the periodic orbits."""
    try:
        hybrid = HybridSystem(system, [diagram.parameter.name])
    except ModelError as error:
        note = f"No cycles were looked for. {error}"
        return replace(diagram, notes=[*diagram.notes, note], cycles_converged=False)
    problem = FamilySearch.along(hybrid, diagram.span, traced, {})
    search = FamilySearch(problem, traced, spans, effort)
    search.run()
    stretches = [stretch for family in search.families for stretch in family.stretches]
    variables = diagram.variables
    if stretches:
        swinging = orbit_axes(hybrid, [stretch.stop.orbit for stretch in stretches])
        # A variable that rests at 0 has no unit that suits it yet.
        resting = {
            n
            for b in diagram.branches
            for n, x in b.states.items()
            if np.abs(np.asarray(x)).max() > 1e-9 * swinging[n].size
        }
        variables = {n: variables[n] if n in resting else axis for n, axis in swinging.items()}
    report = Report(search, diagram.parameter, variables)
    notes = dict(report.notes())
    return replace(
        diagram,
        variables=variables,
        notes=[*diagram.notes, *notes],
        families=report.families(),
        cycle_points=report.points(),
        cycles_converged=not any(notes.values()),
        atlas=Atlas.of(problem, stretches) if stretches else None,
    )


class Report(NamedTuple):
    """Describes the outcome of a search."""

    search: FamilySearch
    parameter: Axis
    variables: dict[str, Axis]

    def families(self) -> list[CycleFamily]:
        return [self._family(family) for family in self.search.families]

    def _family(self, family: Family) -> CycleFamily:
        nodes = [stretch.start for stretch in family.stretches] + [family.stretches[-1].stop]
        stable = [stretch.stable for stretch in family.stretches] + [family.stretches[-1].stable]
        rows = [
            (node, node.value, node.period, flag) for node, flag in zip(nodes, stable, strict=True)
        ]
        for end, side in zip(family.ends, (0, -1), strict=True):
            if (end.value, end.period) != rows[side][1:3] and end.type != ends.CLOSED:
                rows.insert(side and len(rows), (end.node, end.value, end.period, stable[side]))
        orbits = [row[0].orbit for row in rows]
        low, high = np.transpose([orbit.extremes for orbit in orbits], (1, 0, 2))
        problem = self.search.problem
        return CycleFamily(
            self.parameter.quantity([row[1] for row in rows]),
            np.array([row[2] for row in rows]) * second,
            named_state(self.variables, np.array([orbit.states[0, 0] for orbit in orbits])),
            named_state(self.variables, low),
            named_state(self.variables, high),
            np.array([row[0].multipliers for row in rows]),
            np.array([row[3] for row in rows]),
            np.array([len(spike_places(problem, orbit)) for orbit in orbits]),
            family.doublings,
            *(end.type for end in family.ends),
        )

    def points(self) -> list[CyclePoint]:
        points: list[CyclePoint] = []
        for number, family in enumerate(self.search.families):
            found = [
                End.at(c.type, c.node)
                for c in _telling(family)
                if c.type not in (BRANCHING, UNRESOLVED)
            ]
            for end in [*found, *(end for end in family.ends if end.type in _POINT_ENDS)]:
                point = self._point(end, number)
                if not any(self._is_same(point, other) for other in points):
                    points.append(point)
        return sorted(points, key=lambda point: float(point.value))

    def _is_same(self, one: CyclePoint, other: CyclePoint) -> bool:
        """A family that was given up may be met again from its other end."""
        gap = abs(float(one.value - other.value)) / self.search.problem.widths[0]
        is_alike = one.is_endless or abs(one.period / other.period - 1) < 1e-4
        return one.type == other.type and gap < 1e-6 and is_alike and overlaps(one, other)

    def _point(self, end: End, family: int) -> CyclePoint:
        node, is_zero = end.node, abs(end.value) < 1e-10 * self.search.problem.widths[0]
        states = (node.orbit.states[0, 0], *node.orbit.extremes)
        state, low, high = (named_state(self.variables, row) for row in states)
        place, period = self.parameter.quantity(0.0 if is_zero else end.value), node.period * second
        return CyclePoint(
            end.type,
            place,
            period,
            state,
            low,
            high,
            node.multipliers,
            family,
            end.period == np.inf,
        )

    def _place(self, value: float) -> str:
        return f"{self.parameter.name} = {self.parameter.text(value, 5)}"

    def notes(self) -> Iterator[tuple[str, bool]]:
        """Sentences, and whether each tells of a failure."""
        search = self.search
        for family in search.families:
            for end in family.ends:
                if end.type in _ENDINGS:
                    yield self._ending(end)
            for crossing in _telling(family):
                place = self._place(crossing.node.value)
                if crossing.type == BRANCHING:
                    yield f"A family of cycles branches at {place}, as a symmetry breaks.", False
                elif crossing.type == UNRESOLVED:
                    yield (
                        f"Cycles change their stability near {place}, too abruptly to say how.",
                        True,
                    )
        if any(end.type == ends.TOO_UNSTABLE for f in search.families for end in f.ends):
            limit = f"{MAX_MULTIPLIER:.0e}".replace("+", "")
            yield (
                f"Cycles that come from no Hopf point are left where a multiplier passes {limit}.",
                False,
            )
        for kind, value in search.unstarted:
            origin = {ends.HOPF: "Hopf point", DOUBLING: DOUBLING}.get(kind, "branching")
            yield (
                f"The cycles from the {origin} at {self._place(value)} could not be started.",
                True,
            )
        for cause, value in search.unfollowed.items():
            yield f"An oscillation at {self._place(value)} could not be followed{cause}.", True
        if gaps := search.unexplained():
            listed = ", ".join(
                " to ".join(self.parameter.text(v, 4) for v in gap) for gap in gaps[:3]
            )
            where = f"{self.parameter.name} from {listed}{' and elsewhere' * (len(gaps) > 3)}"
            yield f"No stable state was found for {where}.", False
        if search.is_cut_short:
            yield "There may be more families of cycles: narrow the range, or raise `effort`.", True

    def _ending(self, end: End) -> tuple[str, bool]:
        pattern, is_failure = _ENDINGS[end.type]
        words = {"place": self._place(end.value), "period": TIME.text(end.node.period, 4)}
        return f"A family of cycles {pattern.format(**words, detail=end.detail)}.", is_failure


def _telling(family: Family) -> list[Any]:
    """The crossings of a family. Among doubled orbits, only those beside stable ones matter."""
    if not family.doublings:
        return family.crossings
    borders = [a.stop for a, b in pairwise(family.stretches) if a.stable or b.stable]
    return [crossing for crossing in family.crossings if crossing.node in borders]
