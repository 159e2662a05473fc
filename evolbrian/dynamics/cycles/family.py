"""Follow one family of periodic orbits by pseudo-arclength, from a node to an end."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from evolbrian.dynamics.cycles import ends
from evolbrian.dynamics.cycles.collocation import MAX_INTERVALS, Problem, Solution
from evolbrian.dynamics.cycles.crossings import (
    BLUR,
    DOUBLING,
    Crossing,
    Signs,
    boldness,
    crossings,
    gap,
    may_touch,
)
from evolbrian.dynamics.cycles.ends import End, Limits
from evolbrian.dynamics.cycles.orbit import Orbit
from evolbrian.dynamics.cycles.stretch import Node, Stretch, unit

MAX_STEP = 0.2
MAX_MULTIPLIER = 1e10
_MAX_CROSSINGS = 12  # within a stretch that gains no range
_MAX_MOVE = 0.05  # of the parameter's range
_MAX_STRETCH = 0.8  # e-folds of an interval's length
_MAX_TURN = 0.5  # radians
_EVENT_STEP = 2e-3  # within a step this short, each change of sign counts as one crossing
_MIN_STEP = 1e-6


@dataclass
class Family:
    stretches: list[Stretch]
    crossings: list[Crossing]
    ends: tuple[End, End]
    doublings: int = 0  # how many lie between it and a family that was found by itself


@dataclass
class Path:
    """What has been followed in one direction."""

    stretches: list[Stretch] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)


class Follower:
    """One walk along a family.

    A family that `is_secondary`, as it comes from no Hopf point, can end in a period doubling. It
    is given up where it is wildly unstable: in chaos, such families have no end.
    """

    def __init__(
        self,
        limits: Limits,
        start: Solution,
        start_within: Callable[[Stretch], Node | None],
        is_secondary: bool,
    ) -> None:
        self.limits, self.problem = limits, limits.problem
        self.start_within, self.is_secondary = start_within, is_secondary
        self.path, self.nodes = Path(), [Node.of(start)]
        self.here, self.signs = self.nodes[0], [Signs.of(self.nodes[0])]
        self.bend: np.ndarray | float = 0.0  # the change of the tangent for each unit of length
        self.widest = 0.0  # of the gaps between the halves of the orbits
        self._remesh(start)

    @np.errstate(all="ignore")
    def walk(self, step: float, patience: float) -> End:
        """Go on until an end, or until so much `Problem.work` has gained next to no range.

        A canard takes long but ends. A family that winds from point to point may never do so.
        """
        problem, covered = self.problem, [self.here.value] * 2
        budget = problem.work + patience
        while self._spent(patience) < budget and self.here.orbit.mesh.size <= MAX_INTERVALS:
            reach = [min(covered[0], self.here.value), max(covered[1], self.here.value)]
            if np.ptp(reach) > np.ptp(covered) + 0.03 * problem.widths[0]:
                covered, budget = reach, self._spent(patience) + patience
            here = self.here
            if (room := self._room()) < 1e-9:
                return End.at(ends.EDGE, here)
            gaps = self._gaps(here.orbit)
            step = min(step, self._longest_step(gaps))
            solution, step = self._advance(step, room)
            node = solution and Node.of(solution)
            if not solution or not node or not np.isfinite(node.multipliers).all():
                strain = 2.0
            else:
                signs, parts = Signs.of(node), problem.parts_needed(solution)
                strain = self._strain(node, step, gaps, parts)
                if step > _EVENT_STEP * min(1, 10 * problem.amplitude(here.orbit)):
                    strain = max(strain, boldness(self.signs[-1], signs))
                    if strain <= 1 and may_touch(
                        problem, Stretch(here, node), [*self.signs, signs]
                    ):
                        strain = 1.5
            if not solution or not node or not strain <= 1:
                if step < _MIN_STEP:
                    is_edge = min(self._to_edges(here.value)) < 1e-5
                    return End.at(ends.EDGE if is_edge else ends.STALLED, here)
                step *= np.clip(0.7 / strain, 0.25, 0.6) if strain > 1 else 0.4
                continue
            if end := self._record(node, gaps):
                return end
            self.bend = (node.tangent - here.tangent) / step
            self.here, self.signs = node, [self.signs[-1], signs]
            self._remesh(solution, parts)
            step *= min(0.75 / max(strain, 0.3), 2.5 if solution.iterations < 5 else 0.9)
        return End.at(ends.TOO_LONG, self.here)

    def _spent(self, patience: float) -> float:
        return self.problem.work + len(self.path.crossings) * patience / _MAX_CROSSINGS

    def _to_edges(self, value: float) -> np.ndarray:
        problem = self.problem
        return np.append(value - problem.low, problem.high - value) / problem.widths

    def _room(self) -> float:
        """The step that reaches the edge of the range."""
        heading = self.here.tangent[-1] / self.problem.widths[0]
        if abs(heading) < 1e-12:
            return np.inf
        return float(self._to_edges(self.here.value)[int(heading > 0)] / abs(heading))

    def _gaps(self, orbit: Orbit) -> dict[str, np.ndarray]:
        """What vanishes where the family meets an equilibrium, or an orbit of half the period."""
        mesh, gaps = orbit.mesh, {}
        if not mesh.spikes and not mesh.turns.any():
            gaps[ends.HOPF] = orbit.states[:, 0] - orbit.mean
        if self.is_secondary and (mismatch := orbit.mismatch_of_halves()) is not None:
            gaps[DOUBLING] = mismatch
        scales = self.problem.scales(self.here.orbit)
        return {kind: (gap / scales).ravel() / np.sqrt(len(gap)) for kind, gap in gaps.items()}

    def _longest_step(self, gaps: dict[str, np.ndarray]) -> float:
        orbit, tangent = self.here.orbit, self.here.tangent
        _, lengths, values = orbit.mesh.split(np.abs(tangent))
        rate = max(lengths.max() / _MAX_STRETCH, values[0] / self.problem.widths[0] / _MAX_MOVE)
        for now, soon in zip(
            gaps.values(),
            self._gaps(Orbit(orbit.mesh, orbit.y + 1e-6 * tangent)).values(),
            strict=True,
        ):
            growth = (soon - now) @ now / (now @ now) / 1e-6
            rate = max(rate, -growth / 0.7, growth / 3)  # past zero, it would retrace itself
        return 1 / max(rate, 1 / MAX_STEP)

    def _advance(self, step: float, room: float) -> tuple[Solution | None, float]:
        problem, orbit, tangent = self.problem, self.here.orbit, self.here.tangent
        step = min(step, room)
        guess = Orbit(orbit.mesh, orbit.y + step * tangent + step**2 / 2 * self.bend)
        rows = problem.metric(orbit)[None] * tangent
        if step == room or min(self._to_edges(guess.values[0])) < 0:
            # On the last step the correction slides along the edge.
            is_upper = guess.values[0] > (problem.low[0] + problem.high[0]) / 2
            guess.values[:] = problem.high if is_upper else problem.low
            rows = problem.axes(orbit) * (1 if is_upper else -1)
        solution = problem.correct(guess, rows)
        if solution and min(self._to_edges(solution.orbit.values[0])) < -1e-12:
            return None, step
        return solution, step

    def _strain(
        self, node: Node, step: float, gaps: dict[str, np.ndarray], parts: np.ndarray
    ) -> float:
        """Above 1, the step may have left the family, or outgrown its mesh."""
        here, metric = self.here, self.problem.metric(self.here.orbit)
        after = self._gaps(node.orbit)
        if any(
            after[kind] @ gap < 0.05 * gap @ gap for kind, gap in gaps.items() if gap @ gap < 0.01
        ):
            return 2.0
        cosine = metric @ (here.tangent * node.tangent) / np.sqrt(metric @ node.tangent**2)
        miss = np.sqrt(metric @ (node.orbit.y - here.orbit.y - step * here.tangent) ** 2) / step
        turn = max(np.arccos(min(cosine, 1)), 1.5 * miss) / _MAX_TURN
        if step < 10 * _MIN_STEP and self.problem.system.system.switches[0]:
            turn /= 3  # the family has a corner wherever a node passes one of the model
        if parts.max() > 1.4 and self.limits.clearance(node.orbit)[0] <= 0:
            return 1.5  # on a coarse mesh, a ripple can touch the threshold
        return float(max(turn, parts.max() - 0.85))

    def _record(self, node: Node, gaps: dict[str, np.ndarray]) -> End | None:
        """Add a step to the path, up to the end of the family if that lies within it."""
        problem, here = self.problem, self.here
        end = self.limits.collision(Stretch(here, node))
        if end and end.node is here:
            return end
        if not end and len(self.nodes) > 3 and (back := self.start_within(Stretch(here, node))):
            end = End.at(ends.CLOSED, back)
        stretch = Stretch(here, end.node if end else node)
        found = crossings(problem, stretch)
        stops = [here, *(crossing.node for crossing in found), stretch.stop]
        for a, b in pairwise(stops):
            plain = a if a is here else b if b is stretch.stop else Stretch(a, b).at(problem, 0.5)
            self.path.stretches.append(Stretch(a, b, bool(plain and plain.is_stable)))
        self.path.crossings += found
        self.nodes.append(node)
        if end or (end := self.limits.asymptote(self.nodes)):
            return end
        if self.is_secondary and np.abs(node.multipliers).max(initial=0) > MAX_MULTIPLIER:
            return End.at(ends.TOO_UNSTABLE, node)
        recent = self.nodes[-4:]
        is_upright = np.ptp([n.value for n in recent]) < 1e-8 * problem.widths[0]
        if len(recent) == 4 and is_upright and all(gap(n, 1) < BLUR for n in recent):
            return End.at(ends.NEUTRAL_FAMILY, node)
        return self._vanishing(node, gaps)

    def _vanishing(self, node: Node, before: dict[str, np.ndarray]) -> End | None:
        for kind, remainder in self._gaps(node.orbit).items():
            size = float(np.linalg.norm(remainder))
            if kind == DOUBLING:
                self.widest = max(self.widest, size)
            if size < 0.8 * np.linalg.norm(before[kind]):
                # The parameter and the period are parabolas in the gap, which gives their limits.
                share = size**2 / (before[kind] @ before[kind] - size**2)
                move = (node.value - self.here.value) * share
                slowing = (node.period - self.here.period) * share
                small = 0.01 if kind == ends.HOPF else min(0.01, 0.2 * self.widest)
                is_near = (
                    abs(move) < 1e-4 * self.problem.widths[0] and abs(slowing) < 3e-3 * node.period
                )
                if size < small / 100 or (size < small and is_near):
                    return End(kind, node, node.value + move, node.period + slowing)
        return None

    def _remesh(self, solution: Solution, parts: np.ndarray | None = None) -> None:
        """Move to a better mesh, if the present one is too coarse somewhere or wasteful."""
        problem, here = self.problem, self.here
        parts = problem.parts_needed(solution) if parts is None else parts
        mesh = here.orbit.mesh
        if problem.suits(mesh, parts):
            return
        # The neighbour, moved to the new mesh likewise, tells which way is ahead.
        ahead = Orbit(mesh, here.orbit.y + 1e-6 * here.tangent)
        guess, ahead = problem.remeshed([here.orbit, ahead], 1.1 * parts)
        heading = unit(problem, guess, ahead.y - guess.y)
        rows = problem.metric(guess)[None] * heading
        if min(self._to_edges(here.value)) < 1e-9:
            rows = problem.axes(guess) * np.sign(heading[-1])
        if moved := problem.correct(guess, rows, 1e-3):
            tangent = unit(problem, moved.orbit, moved.tangents[0])
            self.here, self.bend = replace(here, orbit=moved.orbit, tangent=tangent), 0.0


def start_along(problem: Problem, origin: Node, step: float) -> Solution | None:
    """The first orbit of a family that is born at `origin`, close enough to miss nothing."""
    rows = problem.metric(origin.orbit)[None] * origin.tangent
    while step > 10 * _MIN_STEP:
        guess = Orbit(origin.orbit.mesh, origin.orbit.y + step * origin.tangent)
        solution = problem.correct(guess, rows)
        if solution is None:
            step /= 4
            continue
        move = abs(solution.orbit.values[0] - origin.value) / problem.widths[0]
        miss = np.sqrt(problem.metric(guess) @ (solution.orbit.y - guess.y) ** 2) / step
        if move < 1e-4 and miss < 0.2:
            return solution
        step /= np.clip(max(np.sqrt(move / 5e-5), miss / 0.1), 2, 10)
    return None
