"""A branch of equilibria in one parameter, and the bifurcations on it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evolbrian.dynamics.search import Search
from evolbrian.dynamics.tracing import (
    EVENT_STEP,
    UNBOUNDED,
    Curve,
    Node,
    Tracer,
)
from evolbrian.dynamics.units import Span
from evolbrian.flow.system import Changes, System, sorted_eigenvalues


class Event(NamedTuple):
    type: str  # "fold", "hopf", "branch", or "corner" for a jump in stability
    node: Node
    frequency: float = 0.0  # of a Hopf point, in radians a second
    source: str = ""  # the non-smooth code that it is due to


class EquilibriumTracer(Tracer):
    """The unknowns are the state, followed by the parameters in `varied`."""

    def __init__(
        self,
        system: System,
        varied: Mapping[str, Span],
        changes: Changes,
        search: Search,
        samples: np.ndarray,
    ) -> None:
        """`samples` are equilibria, from which the sizes of the variables are taken."""
        self.system, self.parameters, self.changes = system, tuple(varied), changes
        low, high = np.array(list(varied.values())).T
        magnitudes = np.abs(samples)
        largest = magnitudes.max(axis=0)
        floors = np.maximum(np.median(magnitudes, axis=0), 1e-2 * largest)
        floors = np.where(largest > 1e-12 * system.sizes, floors, system.sizes)
        limits = np.full(len(floors) + len(low), np.inf)
        limits[search.free] = 1e4 * np.maximum(largest, system.sizes)[search.free]
        super().__init__(
            np.append(floors, high - low),
            np.append(search.low, low),
            np.append(search.high, high),
            limits,
            np.append(search.wrapped, [False] * len(low)),
            len(floors),
        )

    def split(self, y: np.ndarray) -> tuple[np.ndarray, Changes]:
        count = self.state_count
        values = dict(zip(self.parameters, y.T[count:], strict=True))
        return y[..., :count], {**self.changes, **values}

    def residual(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.system.linearise(*self.split(y), by=self.parameters)

    def inspect(self, node: Node) -> None:
        count = self.state_count
        node.eigenvalues = sorted_eigenvalues(node.slopes[:count, :count])
        sources, sides = self.system.switches
        node.sides = tuple(sides(*self.split(node.y))) if sources else ()


class BranchTracer(EquilibriumTracer):
    """Watches the real parts of the eigenvalues themselves, so a neutral saddle is no event."""

    def inspect(self, node: Node) -> None:
        super().inspect(node)
        # The margin keeps rounding from making a centre look like a run of Hopf points.
        node.tests = node.eigenvalues.real - 1e-11 * np.abs(node.eigenvalues)

    def has_event(self, a: Node, b: Node) -> bool:
        return super().has_event(a, b) or _turns(a, b)

    def is_vertical(self, node: Node) -> bool:
        return bool(abs(node.tangent[-1]) < 1e-11 * self.floors[-1])

    def reason_to_stop(self, a: Node, b: Node) -> str | None:
        if self.is_vertical(a) and self.is_vertical(b):
            return UNBOUNDED
        return super().reason_to_stop(a, b)

    def bifurcations(self, curve: Curve) -> Iterator[Event]:
        steady: list[list[Node]] = []  # stretches in which a real eigenvalue reaches zero
        nodes = curve.nodes
        for place, (a, b) in enumerate(pairwise(nodes)):
            if not self.has_event(a, b) or (self.is_vertical(a) and self.is_vertical(b)):
                continue
            crossing = _crossing(a, b)
            if a.sides != b.sides:
                source = self.system.switches[0][np.argmax(np.not_equal(a.sides, b.sides))]
                if _turns(a, b) or len(crossing):
                    kind = "fold" if _turns(a, b) else "corner"
                    yield Event(kind, self._corner(a), source=source)
                continue
            if _passes_pole(a, b, nodes[max(place - 3, 0)], nodes[min(place + 4, len(nodes) - 1)]):
                yield Event("corner", a, source="an eigenvalue")
                continue
            oscillating = [k for k in crossing if _oscillates(a, k) and _oscillates(b, k)]
            for k in oscillating:
                node = self.locate(a, b, _real_part(k))
                yield Event("hopf", node, abs(node.eigenvalues[k].imag))
            if _turns(a, b) or len(crossing) > len(oscillating):
                # Rounding can make the tests flicker right at a branch point.
                if steady and self.distance(steady[-1][1].y, a.y) < EVENT_STEP:
                    steady[-1][1] = b
                else:
                    steady.append([a, b])
        for a, b in steady:
            changed = _crossing(a, b)
            real = [k for k in changed if not (_oscillates(a, k) and _oscillates(b, k))]
            if real:
                kind = "fold" if _turns(a, b) and len(real) == 1 else "branch"
                yield Event(kind, self.locate(a, b, _real_part(real[0])))
            elif _turns(a, b):  # the tip of a pitchfork
                yield Event("branch", self.locate(a, b, lambda node: node.tangent[-1]))

    def _corner(self, before: Node) -> Node:
        """The place, within a short step, at which another piece of the model takes over."""
        y, sides = before.y, self.system.switches[1]
        for step in EVENT_STEP * 0.5 ** np.arange(30):
            if tuple(sides(*self.split(ahead := y + step * before.tangent))) == before.sides:
                y = ahead
        return replace(before, y=y)

    def offshoots(self, node: Node) -> Iterator[np.ndarray]:
        """Points on the branches that cross the traced one at a branch point."""
        weights = self.weights(node.y)
        along = node.tangent / weights
        plane = self.directions(node.y, 2) / weights
        across = plane - np.outer(plane @ along, along)
        heading = across[np.argmax(np.linalg.norm(across, axis=1))]
        heading = heading / np.linalg.norm(heading) * weights
        for side in (heading, -heading):
            found = self.correct(node.y + 2e-3 * side, side)
            is_inside = found and (found.y > self.low).all() and (found.y < self.high).all()
            if found and is_inside and abs(found.y[-1] - node.y[-1]) > 1e-11 * weights[-1]:
                yield found.y


def _crossing(a: Node, b: Node) -> list[int]:
    """The eigenvalues whose real part changes sign."""
    return np.flatnonzero((a.tests > 0) != (b.tests > 0)).tolist()


def _turns(a: Node, b: Node) -> bool:
    return bool((a.tangent[-1] > 0) != (b.tangent[-1] > 0))


def _passes_pole(a: Node, b: Node, earlier: Node, later: Node) -> bool:
    """Eigenvalues also change sign through infinity, as when a time constant does."""
    near, far = ([np.abs(n.eigenvalues).max() for n in pair] for pair in ((a, b), (earlier, later)))
    return bool(min(near) > 1.2 * max(far))


def _oscillates(node: Node, k: int) -> bool:
    """A repeated real eigenvalue can come back with an imaginary part of rounding size."""
    return bool(
        abs(node.eigenvalues[k].imag)
        > 1e-2 * abs(node.eigenvalues[k].real) + 1e-10 * abs(node.eigenvalues).max()
    )


def _real_part(k: int) -> Callable[[Node], float]:
    return lambda node: node.eigenvalues[k].real
