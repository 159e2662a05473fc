"""The curves that the special points of cycles trace out in two parameters.

With two parameters the orbits form a surface. A step goes along the curve within it, and the secant
method then goes across, back to where the curve's test is zero.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evolbrian.dynamics.all_branches import Traced
from evolbrian.dynamics.cycles import ends
from evolbrian.dynamics.cycles.all_families import FamilySearch
from evolbrian.dynamics.cycles.collocation import MAX_INTERVALS, Problem, Solution
from evolbrian.dynamics.cycles.crossings import CRITICAL, TORUS, determinant, is_complex
from evolbrian.dynamics.cycles.ends import End, Limits
from evolbrian.dynamics.cycles.orbit import Mesh, Orbit
from evolbrian.dynamics.cycles.stretch import unit
from evolbrian.dynamics.units import Span
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.flow.system import System

_MAX_STEP, _MIN_STEP = 0.15, 1e-4
_MAX_MOVE = 0.03  # of a parameter's range
_MAX_WORK = 60_000
_NUDGE, _CONVERGED = 1e-5, 3e-8


class CycleCurve(NamedTuple):
    type: str
    rows: np.ndarray  # the period, one state of the orbit, and both parameters
    failures: list[np.ndarray]  # the parameters past which it could not be followed


class Foothold(NamedTuple):
    """A point of a curve, with two directions of length 1 in the surface of orbits."""

    solution: Solution
    along: np.ndarray
    across: np.ndarray
    slope: float  # of the test, across


@dataclass
class CurveTracer:
    limits: Limits
    seed: End

    @property
    def problem(self) -> Problem:
        return self.limits.problem

    def test(self, solution: Solution) -> float:
        kind = self.seed.type
        if self.seed.period == np.inf:  # stands in for the limit
            return float(np.log(solution.period / self.seed.node.period))
        if kind == ends.GRAZING:
            return self.limits.clearance(solution.orbit)[0]
        if kind == TORUS:
            logs = np.log(np.abs(solution.multipliers[is_complex(solution.multipliers)]))
            return float(logs[np.argmin(np.abs(logs))]) if len(logs) else np.nan
        return determinant(solution.multipliers, CRITICAL[kind])

    def foothold(self, guess: Orbit, rows: np.ndarray, slope: float) -> Foothold | None:
        """From a guess to the curve, moving along the second of the `rows` only."""
        problem, last = self.problem, None
        for _ in range(8):
            if (solution := problem.correct(guess, rows, _CONVERGED)) is None:
                return None
            value = self.test(solution)
            if last is not None and value != last[0]:
                slope = (value - last[0]) / last[1]
            shift = -value / slope
            if not abs(shift) < _MAX_STEP:
                return None
            if abs(shift) < 1e-7:
                return self._oriented(solution, rows, value)
            guess = Orbit(guess.mesh, solution.orbit.y + shift * solution.tangents[1])
            last = value, shift
        return None

    def _oriented(self, solution: Solution, rows: np.ndarray, value: float) -> Foothold | None:
        problem, orbit = self.problem, solution.orbit
        metric, slopes = problem.metric(orbit), []
        first = unit(problem, orbit, solution.tangents[0])
        second = solution.tangents[1] - (metric * first) @ solution.tangents[1] * first
        basis = np.array([first, unit(problem, orbit, second)])
        for direction in basis:
            near = problem.correct(
                Orbit(orbit.mesh, orbit.y + _NUDGE * direction), rows, _CONVERGED
            )
            slopes.append((self.test(near) - value) / _NUDGE if near else np.nan)
        if not 0 < (steepest := np.hypot(*slopes)) < np.inf:
            return None
        across, along = np.array([slopes, [slopes[1], -slopes[0]]]) @ basis / steepest
        return Foothold(solution, along * np.sign(rows[0] @ along), across, steepest)

    @np.errstate(all="ignore")
    def trace(self, orbit: Orbit, rows: np.ndarray) -> CycleCurve:
        start = self.problem.correct(orbit, rows, _CONVERGED)
        here = None if start is None else self._oriented(start, rows, self.test(start))
        if here is None:
            return CycleCurve(self.seed.type, np.zeros((0, 0)), [orbit.values])
        forward, last = self._follow(here)
        backward, first = (
            ([], last) if last == ends.CLOSED else self._follow(here._replace(along=-here.along))
        )
        stops = [
            part[-1][-2:]
            for part, end in ((forward, last), (backward, first))
            if end == ends.STALLED
        ]
        return CycleCurve(self.seed.type, np.array([*backward[:0:-1], *forward]), stops)

    def _follow(self, here: Foothold) -> tuple[list[np.ndarray], str]:
        problem, step = self.problem, 0.02
        rows, budget = [_row(here.solution)], problem.work + _MAX_WORK
        while step > _MIN_STEP * problem.amplitude(here.solution.orbit) and problem.work < budget:
            orbit, heading = here.solution.orbit, here.along[-2:]
            rooms = (np.where(heading > 0, problem.high, problem.low) - orbit.values) / heading
            rooms[heading == 0] = np.inf
            if rooms.min() < 1e-8:
                return rows, ends.EDGE
            lengths = np.abs(orbit.mesh.split(here.along)[1]).max()
            moves = np.abs(heading / problem.widths).max()
            step = min(step, _MAX_STEP, _MAX_MOVE / moves, 0.5 / lengths, rooms.min())
            step = min(step, 0.25 * problem.amplitude(orbit))  # it must not pass through size 0
            constraints = problem.metric(orbit) * np.array([here.along, here.across])
            if step == rooms.min():
                constraints[0] = problem.axes(orbit)[rooms.argmin()] * np.sign(
                    heading[rooms.argmin()]
                )
            ahead = self.foothold(
                Orbit(orbit.mesh, orbit.y + step * here.along), constraints, here.slope
            )
            if ahead is None or not self._is_acceptable(here, ahead):
                step /= 2
                continue
            if self._is_over(ahead):
                if step < 5e-3:
                    return rows, "finished"
                step /= 3
                continue
            rows.append(_row(ahead.solution))
            if len(rows) > 5 and passes(np.array(rows[-2:]), rows[0], problem.widths):
                return [*rows[:-1], rows[0]], ends.CLOSED
            orbit = ahead.solution.orbit
            is_slow = rows[-1][0] > 100 * min(row[0] for row in rows)
            if problem.amplitude(orbit) < 0.02 or is_slow or orbit.mesh.size > MAX_INTERVALS:
                return rows, "finished"  # at a Hopf point, or at a homoclinic orbit
            here, step = self._remeshed(ahead), 1.6 * step
        # A pair of multipliers that meets on the real axis ends a curve of torus points.
        is_resonant = (
            self.seed.type == TORUS and min(np.abs(here.solution.multipliers**2 - 1)) < 0.1
        )
        return rows, "finished" if is_resonant else ends.STALLED

    def _is_acceptable(self, here: Foothold, ahead: Foothold) -> bool:
        problem, orbit = self.problem, ahead.solution.orbit
        places = (orbit.values - problem.low) / problem.widths
        cosine = problem.metric(orbit) @ (here.along * ahead.along)
        is_resolved = problem.parts_needed(ahead.solution).max() < 2.2
        return bool(cosine > 0.9 and np.abs(places - 0.5).max() < 0.5 + 1e-9 and is_resolved)

    def _is_over(self, at: Foothold) -> bool:
        orbit = at.solution.orbit
        if self.seed.period == np.inf:
            # The period is long enough while a yet longer one would not move the curve.
            moves = np.array([at.along[-2:], at.across[-2:]]) / self.problem.widths
            drift = abs(np.linalg.det(moves)) / np.linalg.norm(moves[0]) / at.slope
            if (
                drift > 1e-4
                or not self.limits.distance(orbit, self.limits.nearest_rest(orbit)[0]) < 0.1
            ):
                return True
        return self.seed.type != ends.GRAZING and self.limits.clearance(orbit)[0] <= 0

    def _remeshed(self, here: Foothold) -> Foothold:
        problem, orbit = self.problem, here.solution.orbit
        parts = problem.parts_needed(here.solution)
        if problem.suits(orbit.mesh, parts):
            return here
        nearby = [Orbit(orbit.mesh, orbit.y + 1e-6 * way) for way in (here.along, here.across)]
        guess, *nearby = problem.remeshed([orbit, *nearby], 1.1 * parts)
        rows = problem.metric(guess) * np.array(
            [unit(problem, guess, near.y - guess.y) for near in nearby]
        )
        return self.foothold(guess, rows, here.slope) or here


def _row(solution: Solution) -> np.ndarray:
    return np.concatenate([[solution.period], solution.orbit.states[0, 0], solution.orbit.values])


def passes(rows: np.ndarray, row: np.ndarray, widths: np.ndarray) -> bool:
    """Whether a curve runs through a point's parameters, with about its period."""
    chords, offsets = np.diff(rows[:, -2:], axis=0) / widths, (row[-2:] - rows[:-1, -2:]) / widths
    lengths = np.linalg.norm(chords, axis=1).clip(1e-12)
    parts = (np.vecdot(chords, offsets) / lengths**2).clip(0, 1)
    gaps = np.linalg.norm(offsets - parts[:, None] * chords, axis=1)
    periods = rows[:-1, 0] + parts * np.diff(rows[:, 0])
    return bool(((gaps < 0.05 * lengths + 1e-4) & ~(np.abs(periods / row[0] - 1) > 0.03)).any())


class CurveSearch:
    """Takes the special points of diagrams along lines through a rectangle, and follows them."""

    def __init__(self, system: System, box: Mapping[str, Span], spans: Mapping[str, Span]) -> None:
        self.box, self.spans = box, spans
        self.both = HybridSystem(system, list(box))
        self.single = {name: HybridSystem(system, [name]) for name in box}
        self.curves: list[CycleCurve] = []

    def cut(self, along: str, held: Mapping[str, float], traced: Traced) -> None:
        line = FamilySearch.along(self.single[along], self.box[along], traced, held)
        search = FamilySearch(line, traced, self.spans, effort=0.5)
        search.run(max_doublings=0)
        low, high = np.array(list(self.box.values())).T
        problem = replace(line, system=self.both, changes={}, low=low, high=high)
        for seed in _seeds(search):
            old, tangent = seed.node.orbit, seed.node.tangent
            place = [held.get(name, seed.node.value) for name in self.box]
            mesh = Mesh(old.mesh.legs, old.mesh.counts, old.mesh.turns, 2)
            orbit = Orbit(mesh, np.append(old.y[:-1], place))
            row = np.array([np.nan if seed.period == np.inf else seed.period, *place])
            known = (c.rows for c in self.curves if c.type == seed.type and len(c.rows) > 1)
            if not any(passes(rows, row, problem.widths) for rows in known):
                is_moving = np.array([name == along for name in self.box])
                across = problem.metric(orbit) * np.append(tangent[:-1], tangent[-1] * is_moving)
                rows = np.array([problem.axes(orbit)[is_moving.argmin()], across])
                self._add(CurveTracer(Limits(problem, [], self.spans), seed).trace(orbit, rows))

    def _add(self, new: CycleCurve) -> None:
        """A curve with a longer period can reach further than a known one, which it replaces."""
        widths = np.ptp(list(self.box.values()), axis=1)

        def is_replaced(old: CycleCurve) -> bool:
            if old.type != new.type or min(len(old.rows), len(new.rows)) < 2:
                return False
            middle = old.rows[len(old.rows) // 2]
            return passes(
                new.rows,
                np.append(np.nan if new.type == ends.HOMOCLINIC else middle[0], middle[-2:]),
                widths,
            )

        self.curves = [old for old in self.curves if not is_replaced(old)] + [new]


def _seeds(search: FamilySearch) -> Iterator[End]:
    """A SNIC lies on a curve of folds. A family that was given up has too many points."""
    for family in search.families:
        if not family.doublings and all(end.type != ends.TOO_LONG for end in family.ends):
            yield from (
                End.at(c.type, c.node) for c in family.crossings if c.type in (*CRITICAL, TORUS)
            )
            yield from (end for end in family.ends if end.type in (ends.HOMOCLINIC, ends.GRAZING))
