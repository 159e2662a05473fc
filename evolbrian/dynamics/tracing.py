"""Pseudo-arclength continuation of the curve G(y) = 0, for G from n + 1 unknowns to n.

Lengths are relative: a state counts in units of its own size, and a parameter in units of its
range, so that the steps do not depend on the units of the model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

MAX_STEP = 0.01
EVENT_STEP = 2e-5  # whatever happens along the curve is bracketed by a step this short
MIN_STEP = 1e-10
MAX_NODES = 20_000
_MIN_COSINE = 0.995


@dataclass
class Node:
    y: np.ndarray
    tangent: np.ndarray  # in the units of y, and of relative length 1
    slopes: np.ndarray
    #: Numbers whose changes of sign are events. Steps resolve their shape near zero.
    tests: np.ndarray = field(default_factory=lambda: np.zeros(0))
    sides: Any = ()  # which piece of each non-smooth function applies
    eigenvalues: np.ndarray = field(default_factory=lambda: np.zeros(0))


@dataclass
class Curve:
    nodes: list[Node]
    #: Why it stops short at its first and last node; None at the edge of the range.
    ends: tuple[str | None, str | None]

    def __post_init__(self) -> None:
        self.ys = np.array([node.y for node in self.nodes])


CLOSED, UNBOUNDED, STALLED, FINISHED = "closed", "unbounded", "stalled", "finished"


@dataclass
class Tracer:
    """Subclasses define the curve, and what to watch along it."""

    floors: np.ndarray  # the least size of each unknown; for a parameter, its range
    low: np.ndarray
    high: np.ndarray
    limits: np.ndarray  # a state past this size counts as infinite
    angles: np.ndarray
    state_count: int

    def residual(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """G and its Jacobian."""
        raise NotImplementedError

    def inspect(self, node: Node) -> None:
        """Fill in the node's tests, sides and eigenvalues."""
        raise NotImplementedError

    def has_event(self, a: Node, b: Node) -> bool:
        return a.sides != b.sides or bool(((a.tests > 0) != (b.tests > 0)).any())

    def reason_to_stop(self, a: Node, b: Node) -> str | None:
        return UNBOUNDED if (np.abs(b.y) > self.limits).any() else None

    def weights(self, y: np.ndarray) -> np.ndarray:
        weights = self.floors.copy()
        count = self.state_count
        weights[:count] = np.maximum(weights[:count], np.abs(y[:count]))
        weights[self.angles] = 1
        return weights

    def distance(self, a: np.ndarray, b: np.ndarray) -> float:
        return float(np.linalg.norm(self._offsets(a, b) / self.weights(a)))

    def _offsets(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not self.angles.any():
            return a - b
        return np.where(self.angles, (a - b + np.pi) % (2 * np.pi) - np.pi, a - b)

    @np.errstate(all="ignore")
    def correct(self, guess: np.ndarray, direction: np.ndarray) -> Node | None:
        """The point of the curve in the plane through `guess` that is normal to `direction`."""
        weights, y = self.weights(guess), guess
        matrix, right = np.empty((len(y), len(y))), np.zeros((len(y), 2))
        matrix[-1], right[-1, 1] = direction / weights, 1
        previous = np.inf
        for _ in range(12):
            values, slopes = self.residual(y)
            scaled = slopes * weights
            rows = np.abs(scaled).max(axis=1)
            matrix[:-1], right[:-1, 0] = scaled / rows[:, None], -values / rows
            try:
                step, tangent = np.linalg.solve(matrix, right).T
            except np.linalg.LinAlgError:
                return None
            size = np.abs(step).max()
            stagnates = size > 0.9 * previous
            if size < 1e-12 or (stagnates and size < 1e-9):
                node = Node(y + step * weights, tangent / np.linalg.norm(tangent) * weights, slopes)
                self.inspect(node)
                # Beside a corner the iteration can hop between two pieces, and be on neither.
                return None if stagnates and node.sides else node
            if stagnates or not np.isfinite(size):
                return None
            y, previous = y + step * weights, size
        return None

    def directions(self, y: np.ndarray, count: int = 1) -> np.ndarray:
        """The directions in which G changes least; the last is the tangent of a regular curve."""
        weights = self.weights(y)
        scaled = np.nan_to_num(self.residual(y)[1] * weights, posinf=0, neginf=0)
        if count == 1:  # at a branch point a whole row may vanish, and must stay small
            scaled /= np.abs(scaled).max(axis=1, keepdims=True).clip(1e-300)
        return np.linalg.svd(scaled).Vh[-count:] * weights

    def trace(self, seed: np.ndarray) -> Curve | None:
        """Follow the curve both ways from a point on it."""
        direction = self.directions(seed)[0]
        ahead, behind = self.correct(seed, direction), self.correct(seed, -direction)
        if ahead is None or behind is None:
            return None
        forward, last = self._follow(ahead)
        if last == CLOSED:
            return Curve(forward, (None, None))
        backward, first = self._follow(behind)
        for node in backward:
            node.tangent = -node.tangent
        return Curve(backward[:0:-1] + forward, (first, last))

    @np.errstate(all="ignore")
    def _follow(self, start: Node) -> tuple[list[Node], str | None]:
        nodes, step, trend, growth = [start], EVENT_STEP, None, 2.0
        while len(nodes) < MAX_NODES:
            last = nodes[-1]
            room, edge = self._room(last)
            if room < 1e-9:
                return nodes, None
            step = min(step, room)
            # On the last step the correction slides along the edge.
            normal = (
                last.tangent if step < room else last.tangent * (np.arange(len(last.y)) == edge)
            )
            node = self.correct(last.y + step * last.tangent, normal)
            if node is None or not self._is_acceptable(last, node, step, trend):
                step, growth = step / 2, 1.1
                if step >= MIN_STEP:
                    continue
                if room < EVENT_STEP:
                    return nodes, None
                if (node := self._round_corner(last)) is None:
                    return nodes, STALLED
                step = EVENT_STEP / 2
            if len(nodes) > 5 and self._passes(last.y, node.y, start.y):
                if self.distance(last.y, start.y) > EVENT_STEP and self.has_event(last, start):
                    step /= 2
                    continue
                end = last.y + self._offsets(start.y, last.y)
                return [*nodes, replace(start, y=end)], CLOSED
            nodes.append(node)
            if reason := self.reason_to_stop(last, node):
                return nodes, reason
            trend = (node.tests - last.tests) / step
            step = min(growth * step, MAX_STEP, max(0.9 * _to_zero(node.tests, trend), EVENT_STEP))
            growth = min(1.4 * growth, 4)
        return nodes, STALLED

    def _room(self, node: Node) -> tuple[float, int]:
        """The step that reaches the edge of the range, and the unknown whose edge that is."""
        steps = (np.where(node.tangent > 0, self.high, self.low) - node.y) / node.tangent
        steps[node.tangent == 0] = np.inf
        return float(steps.min()), int(steps.argmin())

    def _is_acceptable(self, a: Node, b: Node, step: float, trend: np.ndarray | None) -> bool:
        weights = self.weights(b.y)
        old, new = a.tangent / weights, b.tangent / weights
        if old @ new < _MIN_COSINE * np.linalg.norm(old):
            return False
        if np.linalg.norm((b.y - a.y) / weights - step * old) > 0.1 * step + 1e-9:
            return False
        if step <= EVENT_STEP:
            return True
        if self.has_event(a, b):
            return False
        if trend is None:
            return True
        # A test that bends near zero could cross it twice within the step.
        surprise = np.abs(b.tests - a.tests - trend * step)
        return bool((surprise <= 0.25 * np.maximum(np.abs(a.tests), np.abs(b.tests))).all())

    def _round_corner(self, last: Node) -> Node | None:
        """The first point past a corner of a piecewise smooth model."""
        if not last.sides:
            return None
        beyond = last.y + 1e-7 * last.tangent
        direction = self.directions(beyond)[0]
        for heading in (direction, -direction):
            node = self.correct(beyond + EVENT_STEP / 2 * heading, heading)
            if node and node.sides != last.sides and self.distance(node.y, last.y) < EVENT_STEP:
                return node
        return None

    def _passes(self, a: np.ndarray, b: np.ndarray, y: np.ndarray) -> bool:
        return self.distance(y, b) < 2 * MAX_STEP and self.covers(np.array([a, b]), y, slack=0)

    def covers(
        self, ys: np.ndarray, y: np.ndarray, slack: float = 1e-3, roughly: bool = False
    ) -> bool:
        """Whether the point `y` lies on the stretch of curve through the points `ys`."""
        weights = self.weights(y)
        chords, offsets = np.diff(ys, axis=0) / weights, self._offsets(y, ys[:-1]) / weights
        lengths = np.linalg.norm(chords, axis=1).clip(1e-100)
        parts = np.vecdot(chords, offsets) / lengths**2
        if slack:
            parts = parts.clip(-slack, 1 + slack)
        gaps = np.linalg.norm(offsets - parts[:, None] * chords, axis=1)
        near = (gaps < 0.1 * lengths + 1e-8) & (np.abs(parts - 0.5) <= 0.5 + 2 * slack)
        if roughly:
            return bool(near.any())
        for k in np.flatnonzero(near):
            direction = chords[k] / lengths[k] * weights
            node = self.correct(ys[k] + parts[k] * chords[k] * weights, direction)
            if gaps[k] < 1e-8 or (node and self.distance(node.y, y) < 1e-6):
                return True
        return False

    def events(self, curve: Curve) -> Iterator[tuple[Node, Node]]:
        """The short steps in which something changes."""
        return (pair for pair in pairwise(curve.nodes) if self.has_event(*pair))

    def locate(self, a: Node, b: Node, test: Callable[[Node], float]) -> Node:
        """The zero of `test` within a short step, by false position."""
        direction, length = a.tangent, self.distance(a.y, b.y)
        best = a
        for _ in range(4):
            before, after = test(a), test(b)
            part = np.clip(before / (before - after), 0, 1) if before != after else 0.5
            guess = a.y + part * (b.y - a.y)
            node = self.correct(guess, direction)
            if node is None or self.distance(node.y, guess) > 0.1 * length:
                return replace(a, y=guess)  # at a branch point there is nothing to correct onto
            a, b = (node, b) if (test(node) > 0) == (before > 0) else (a, node)
            best = node
        return best


def _to_zero(tests: np.ndarray, trend: np.ndarray) -> float:
    """How far it is to the next event, if the tests keep their trend."""
    return float((-tests / trend)[tests * trend < 0].min(initial=np.inf))
