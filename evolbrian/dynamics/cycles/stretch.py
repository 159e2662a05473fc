"""The orbits of a family that lie between two known ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from evolbrian.dynamics.cycles.collocation import CONVERGED, Problem, Solution
from evolbrian.dynamics.cycles.orbit import Orbit

NEUTRAL = 1e-7  # a multiplier this close to the unit circle is on neither side of it


@dataclass(eq=False)
class Node:
    """One orbit of a family."""

    orbit: Orbit
    tangent: np.ndarray  # of length 1
    period: float
    multipliers: np.ndarray

    @staticmethod
    def of(solution: Solution) -> "Node":
        orbit, tangents = solution.orbit, solution.tangents
        tangent = unit(solution.problem, orbit, tangents[0]) if len(tangents) else orbit.y * 0
        return Node(orbit, tangent, solution.period, solution.multipliers)

    @property
    def value(self) -> float:
        return float(self.orbit.values[0])

    @cached_property
    def unstable(self) -> int:
        """The number of directions in which a disturbance grows."""
        return int((np.abs(self.multipliers) > 1).sum())

    @property
    def is_stable(self) -> bool:
        return bool((np.abs(self.multipliers) < 1 - NEUTRAL).all())


def unit(problem: Problem, orbit: Orbit, direction: np.ndarray) -> np.ndarray:
    return direction / np.sqrt(problem.metric(orbit) @ direction**2)


class Stretch(NamedTuple):
    """Two neighbours on the same mesh."""

    start: Node
    stop: Node
    stable: bool = False

    def guess(self, problem: Problem, part: float) -> tuple[Orbit, np.ndarray]:
        """The orbit so far along the cubic through both ends, and the row to correct it with."""
        a, b = self.start, self.stop
        chord = b.orbit.y - a.orbit.y
        row = problem.metric(a.orbit) * chord
        length = np.sqrt(row @ chord)
        before, after = (np.copysign(length, row @ n.tangent) * n.tangent - chord for n in (a, b))
        y = a.orbit.y + part * chord + part * (1 - part) * ((1 - part) * before - part * after)
        return Orbit(a.orbit.mesh, y), row[None] / length

    def at(self, problem: Problem, part: float, converged: float = CONVERGED / 30) -> Node | None:
        solution = problem.correct(*self.guess(problem, part), converged)
        return None if solution is None else Node.of(solution)

    def locate(
        self, problem: Problem, test: Callable[[Node], float], is_close: Callable[[Node], bool]
    ) -> tuple[float, Node] | None:
        """Where `test`, which has unlike signs at the ends, is zero or `is_close` to it."""
        known = {0.0: self.start, 1.0: self.stop}

        def tested(part: float) -> float:
            if part not in known:
                low, high = max(k for k in known if k < part), min(k for k in known if k > part)
                node = Stretch(known[low], known[high]).at(problem, (part - low) / (high - low))
                if node is None:
                    raise _Lost
                known[part] = node
            return 0.0 if is_close(known[part]) else test(known[part])

        try:
            part = brentq(tested, 0, 1, xtol=1e-11, maxiter=60, disp=False)
        except ValueError:
            return None
        except _Lost:  # where two families cross, Newton's method fails right beside the point
            sizes = {part: abs(test(node)) for part, node in known.items()}
            part = min(sizes, key=sizes.__getitem__)
            if sizes[part] > 1e-3 * max(sizes[0], sizes[1]):
                return None
        return part, known[part]

    def crossings(self, problem: Problem, value: float) -> list[Node]:
        """The orbit at this value of the parameter, if the stretch has one."""
        if (self.start.value - value) * (self.stop.value - value) > 0:
            return []
        width = problem.widths[0]
        found = self.locate(
            problem, lambda node: node.value - value, lambda n: abs(n.value - value) < 1e-12 * width
        )
        return [found[1]] if found else []


class _Lost(Exception):
    pass
