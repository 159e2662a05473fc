"""Find equilibria without a guess: Newton's method from many starts at once.

Variables such as gates follow explicitly from the others. Only the remaining "free" ones are
searched, which for most neurons leaves the potential alone.
"""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np
from brian2 import molar, volt
from sympy import prime

from evolbrian.dynamics.units import Span
from evolbrian.errors import ModelError
from evolbrian.flow.system import ENTRIES_AT_ONCE, Changes, System

_MAX_PAIRS = 40


class Search:
    """Equilibria of a system within `spans`, or at any scale for variables that have none."""

    def __init__(
        self,
        system: System,
        spans: Mapping[str, Span],
        *,
        starts: int = 256,
        iterations: int = 60,
    ) -> None:
        self.system, self.starts, self.iterations = system, starts, iterations
        for name in spans.keys() - set(system.names):
            raise ModelError(f"{name} has a range, but is not among {', '.join(system.names)}.")
        self.low, self.high = np.array([spans.get(n, (-np.inf, np.inf)) for n in system.names]).T
        for k, name in enumerate(system.names):
            if name not in spans and system.neuron.dimensions(name) == molar.dim:
                self.low[k] = -1e-9 * system.sizes[k]  # no concentration is negative
            if name not in spans:
                low, high = system.fixed_bounds(name)
                margin = 1e-9 * system.sizes[k]  # an equilibrium may lie on a bound
                self.low[k], self.high[k] = max(self.low[k], low - margin), high + margin
        self.wrapped = system.angles & np.isinf(self.low)
        self.levels: list[list[int]] = []
        self.free = np.arange(len(system.names))

    def at(self, changes: Changes) -> np.ndarray:
        """All equilibria that were found, one a row."""
        found = self.along(changes, None, np.zeros(1))[0]
        if len(found) > 1:  # a root between two close ones has a small basin
            pairs = combinations(found[:_MAX_PAIRS], 2)
            between = np.array([a + part * (b - a) for a, b in pairs for part in (0.3, 0.5, 0.7)])
            found = self._distinct(np.vstack([found, self._solve(between, changes)]))
        return found

    def along(self, changes: Changes, name: str | None, values: np.ndarray) -> list[np.ndarray]:
        """The equilibria at each value of a parameter."""

        def repeated(count: int) -> Changes:
            return changes if name is None else {**changes, name: np.repeat(values, count)}

        each = max(8, 48 // len(values))
        probes = self._guesses(each * len(values))
        slopes = self.system.linearise(probes, repeated(each))[1]
        self._choose_free(np.diagonal(slopes, axis1=1, axis2=2))
        if _is_singular_everywhere(slopes):
            self._refuse_continuum(probes, repeated(each))
            return [np.empty((0, len(self.low))) for _ in values]
        # Where Newton's method leads does not depend on the start of a variable that is linear.
        count = self.starts * min(len(self.free), max(self.system.enters_nonlinearly.sum(), 1), 4)
        guesses = self._guesses(count * len(values))
        guesses[::count], guesses[1::count] = self.system.start, 0
        roots = self._solve(guesses, repeated(count))
        return [self._distinct(part) for part in np.split(roots, len(values))]

    def _choose_free(self, diagonals: np.ndarray) -> None:
        system = self.system
        # A variable follows the others if it decays at a rate that cannot vanish.
        one_sign = np.minimum((diagonals > 0).sum(0), (diagonals < 0).sum(0)) == 0
        decays = one_sign & ((np.abs(diagonals) > 0).mean(0) > 0.5)
        hub_last = np.argsort(-system.dependence.sum(0), kind="stable")[::-1]
        needs = [set(np.flatnonzero(row).tolist()) - {k} for k, row in enumerate(system.dependence)]
        followers: set[int] = set()
        self.levels = []
        for k in hub_last[:-1].tolist():
            if decays[k] and system.is_linear_in_itself[k]:
                chosen = followers | {k}
                try:
                    self.levels = _levels({j: needs[j] & chosen for j in chosen})
                except CycleError:
                    continue
                followers = chosen
        self.free = np.array([k for k in range(len(needs)) if k not in followers])

    def _guesses(self, count: int) -> np.ndarray:
        """Evenly spread points. With no range, some at each scale that models are written in."""
        system, size = self.system, len(self.low)
        steps = np.sqrt([float(prime(k + 1)) for k in range(2 * size)])
        place, choice = np.split(np.outer(np.arange(1, count + 1), steps) % 1, 2, axis=1)
        is_voltage = np.array([system.neuron.dimensions(n) == volt.dim for n in system.names])
        signed = 2 * place - 1
        far = np.sign(signed) * 10 ** (13 * np.abs(signed) - 9)
        scaled = np.select(
            [choice < 0.15, is_voltage, choice < 0.35, choice < 0.55, choice < 0.7],
            [far, 12 * signed, place, 3 * signed, 20 * signed],
            120 * signed,
        )
        is_bounded = np.isfinite(self.high) & np.isfinite(self.low)
        low, high = np.where(is_bounded, self.low, 0), np.where(is_bounded, self.high, 0)
        return np.where(is_bounded, low + place * (high - low), scaled * system.sizes)

    def _with_followers(self, states: np.ndarray, changes: Changes) -> np.ndarray:
        for level in self.levels:
            states[:, level] = 0
            rates, slopes = self.system.linearise(states, changes)
            states[:, level] = -rates[:, level] / slopes[:, level, level]
        return states

    def _solve(self, guesses: np.ndarray, changes: Changes) -> np.ndarray:
        """The root that each guess leads to, or NaN."""
        roots = np.full_like(guesses, np.nan)
        parts = 1 + guesses.size * len(self.low) // ENTRIES_AT_ONCE
        for rows in np.array_split(np.arange(len(guesses)), parts):
            self._newton(guesses, changes, rows, roots)
        return np.where(self.wrapped, (roots + np.pi) % (2 * np.pi) - np.pi, roots)

    @np.errstate(all="ignore")
    def _newton(
        self, guesses: np.ndarray, changes: Changes, rows: np.ndarray, roots: np.ndarray
    ) -> None:
        states = guesses[rows]
        free, sizes = self.free, self.system.sizes[self.free]
        reach = np.abs(guesses[:, free]) + sizes
        for remaining in range(self.iterations - 1, -1, -1):
            active = {key: v[rows] if np.ndim(v) else v for key, v in changes.items()}
            rates, slopes = self.system.linearise(self._with_followers(states, active), active)
            step = -solve_each(slopes, rates)
            step[~rates.any(axis=1) & ~states[:, free].any(axis=1)] = 0  # singular, but exact
            moved, size = np.abs(step[:, free]), np.abs(states[:, free])
            # A multiple root is only approached slowly, and only as far as rounding allows.
            tolerance = 1e-10 * size + 1e-14 * sizes if remaining else 1e-7 * size + 1e-9 * sizes
            done = (moved <= tolerance).all(axis=1)
            roots[rows[done]] = (states + step)[done]
            excess = (moved / (0.5 * (size + reach[rows]))).max(axis=1, keepdims=True)
            states = states + step / np.maximum(excess, 1)
            going = ~done & np.isfinite(states).all(axis=1)
            states, rows = states[going], rows[going]
            if not len(rows):
                break

    def _distinct(self, roots: np.ndarray) -> np.ndarray:
        free = self.free
        roots = roots[((roots >= self.low) & (roots <= self.high)).all(axis=1)]
        kept = []
        while len(roots):
            kept.append(roots[0])
            gap = np.abs(roots - roots[0])
            gap = np.where(self.wrapped, np.minimum(gap, 2 * np.pi - gap), gap)[:, free]
            tolerance = 1e-6 * np.abs(roots[0, free]) + 1e-8 * self.system.sizes[free]
            roots = roots[(gap > tolerance).any(axis=1)]
        return np.array(sorted(kept, key=tuple)).reshape(-1, len(self.low))

    @np.errstate(all="ignore")
    def _refuse_continuum(self, states: np.ndarray, changes: Changes) -> None:
        sizes = self.system.sizes
        for _ in range(30):
            rates, slopes = map(np.nan_to_num, self.system.linearise(states, changes))
            rows = np.abs(slopes * sizes).max(axis=2, keepdims=True).clip(1e-300)
            inverse = np.linalg.pinv(np.nan_to_num(slopes * sizes / rows), rtol=1e-10)
            states = states - np.matvec(inverse, rates / rows[..., 0]) * sizes
        rates, slopes = self.system.linearise(states, changes)
        at_rest = np.abs(rates) <= 1e-12 * np.matvec(np.abs(slopes), sizes)
        if (at_rest & np.isfinite(rates) & (np.abs(states) < 1e3 * sizes)).all(axis=1).any():
            raise ContinuumError(
                f"The equilibria of {self.system.neuron.name} are not isolated: a variable, or a "
                "sum of variables, is conserved. Freeze it, or write one variable as a "
                "subexpression of the others."
            )


class ContinuumError(ModelError):
    """The equilibria form a line or a surface."""


def solve_each(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve a batch of linear systems, with NaN for the singular ones."""
    usable = np.isfinite(matrices).all(axis=(1, 2))
    try:
        result = np.linalg.solve(matrices, vectors[..., None])[..., 0]
    except np.linalg.LinAlgError:  # one singular system fails them all
        usable[usable] = np.linalg.slogdet(matrices[usable]).sign != 0
        result = np.empty_like(vectors)
        result[usable] = np.linalg.solve(matrices[usable], vectors[usable, :, None])[..., 0]
    return np.where(usable[:, None], result, np.nan)


def _levels(needs: Mapping[int, set[int]]) -> list[list[int]]:
    sorter, levels = TopologicalSorter(needs), []
    sorter.prepare()
    while sorter.is_active():
        levels.append(list(sorter.get_ready()))
        sorter.done(*levels[-1])
    return levels


def _is_singular_everywhere(slopes: np.ndarray) -> bool:
    slopes = slopes[np.isfinite(slopes).all(axis=(1, 2))][:48]
    for axis in (2, 1, 2, 1):  # even out the units
        slopes = slopes / np.abs(slopes).max(axis=axis, keepdims=True, initial=1e-300)
    return bool(len(slopes)) and bool(np.linalg.svdvals(slopes)[:, -1].max() < 1e-13)
