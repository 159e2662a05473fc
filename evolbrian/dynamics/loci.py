"""The curves that folds and Hopf points trace out in two parameters."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from evolbrian.dynamics.branches import EquilibriumTracer
from evolbrian.dynamics.hopf import criticality, first_lyapunov
from evolbrian.dynamics.tracing import FINISHED, Curve, Node
from evolbrian.flow.system import sorted_eigenvalues

_DIFFERENCE = 1e-6


class LocusTracer(EquilibriumTracer):
    """Equilibria at which one more condition on the eigenvalues holds."""

    type: str

    def condition(self, eigenvalues: np.ndarray) -> np.ndarray:
        """One number a row, in any common scale, that is zero on the curve."""
        raise NotImplementedError

    def special_points(self, curve: Curve) -> Iterator[tuple[str, np.ndarray]]:
        raise NotImplementedError

    def drawn(self, curve: Curve) -> np.ndarray:
        return curve.ys

    def residual(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = _DIFFERENCE * self.weights(y)
        around = np.vstack([y, y + np.diag(steps), y - np.diag(steps)])
        rates, slopes = self.system.linearise(*self.split(around), by=self.parameters)
        values = self.condition(sorted_eigenvalues(slopes[..., : self.state_count]))
        above, below = np.split(values[1:], 2)
        return np.append(rates[0], values[0]), np.vstack([slopes[0], (above - below) / (2 * steps)])


class FoldTracer(LocusTracer):
    type = "fold"

    def condition(self, eigenvalues: np.ndarray) -> np.ndarray:
        # The determinant, unlike the smallest eigenvalue, stays smooth where two of them meet.
        # Dividing by a typical modulus keeps it from overflowing.
        fast = np.sort(np.abs(eigenvalues[0]))[2:]
        return (eigenvalues / (np.median(fast) if len(fast) else 1)).prod(axis=-1).real

    def inspect(self, node: Node) -> None:
        super().inspect(node)
        # The product of all eigenvalues but the one at zero; it vanishes at a double zero.
        others = np.delete(node.eigenvalues, np.argmin(np.abs(node.eigenvalues)))
        if len(others):
            node.tests = np.array([np.sign(np.sign(others).prod().real) * np.abs(others).min()])

    def has_event(self, a: Node, b: Node) -> bool:
        return super().has_event(a, b) or self._reverses(a, b)

    def _reverses(self, a: Node, b: Node) -> bool:
        return bool((a.tangent[-2:] * b.tangent[-2:] / self.floors[-2:] ** 2).sum() < 0)

    def special_points(self, curve: Curve) -> Iterator[tuple[str, np.ndarray]]:
        for a, b in self.events(curve):
            if a.sides == b.sides and self._reverses(a, b):
                yield "cusp", (a.y + b.y) / 2
            elif a.sides == b.sides:
                yield "bogdanov-takens", interpolated(a, b, a.tests[0], b.tests[0])


class HopfTracer(LocusTracer):
    """Past a Bogdanov-Takens point the condition describes neutral saddles, so it stops there."""

    type = "hopf"

    def condition(self, eigenvalues: np.ndarray) -> np.ndarray:
        return critical_pair(eigenvalues).sum(axis=-1).real

    def inspect(self, node: Node) -> None:
        super().inspect(node)
        node.tests = critical_pair(node.eigenvalues).prod(keepdims=True).real  # omega squared

    def reason_to_stop(self, a: Node, b: Node) -> str | None:
        return FINISHED if b.tests[0] <= 0 else super().reason_to_stop(a, b)

    def drawn(self, curve: Curve) -> np.ndarray:
        return curve.ys[[node.tests[0] > 0 for node in curve.nodes]]

    def lyapunov(self, node: Node) -> float:
        state, changes = self.split(node.y)
        sizes = self.weights(node.y)[: self.state_count]
        return first_lyapunov(self.system, state, changes, sizes, np.sqrt(abs(node.tests[0])))

    def special_points(self, curve: Curve) -> Iterator[tuple[str, np.ndarray]]:
        for a, b in self.events(curve):
            if a.sides == b.sides:
                yield "bogdanov-takens", interpolated(a, b, a.tests[0], b.tests[0])
        nodes = [(node, self.lyapunov(node)) for node in curve.nodes if node.tests[0] > 0]
        clear = [(node, value) for node, value in nodes if criticality(value) != "degenerate"]
        for (a, before), (b, after) in pairwise(clear):
            # Where another eigenvalue passes zero, the coefficient changes sign through a pole.
            is_pole = (a.eigenvalues.prod().real > 0) != (b.eigenvalues.prod().real > 0)
            if before * after < 0 and not is_pole and a.sides == b.sides:
                yield "generalised hopf", self.locate(a, b, self.lyapunov).y


def critical_pair(eigenvalues: np.ndarray) -> np.ndarray:
    """The two eigenvalues, conjugate or both real, whose sum is nearest to zero."""
    first, second = np.triu_indices(eigenvalues.shape[-1], 1)
    pairs = np.stack([eigenvalues[..., first], eigenvalues[..., second]], axis=-1)
    sums = pairs.sum(axis=-1)
    nearest = np.argmin(np.where(sums.imag == 0, np.abs(sums), np.inf), axis=-1)
    return np.take_along_axis(pairs, nearest[..., None, None], axis=-2)[..., 0, :]


def interpolated(a: Node, b: Node, before: float, after: float) -> np.ndarray:
    return a.y + before / (before - after) * (b.y - a.y)
