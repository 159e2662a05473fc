"""Newton's method for a periodic orbit, with the inside of each interval condensed away.

An orbit does not change if its mesh points slide along it. Each correction and each tangent is
given the sliding that makes it shortest, so a spike keeps its intervals while the pauses around it
stretch. That is what allows long steps.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg.lapack import dgesv, dptsv
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from evolbrian.dynamics.cycles.floquet import complements, product_eigenvalues
from evolbrian.dynamics.cycles.orbit import Mesh, Orbit, Scheme
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.flow.system import Changes

#: Of the last terms of the polynomials. The period and the mesh points are far more accurate.
TOLERANCE = 1e-6
CONVERGED = 3e-5  # the size of the last correction, whose square is the error that remains
MAX_INTERVALS = 800
_STRETCHING = 0.02  # the weight of a change in the logarithms of the lengths, against the states
_KINKED = 100  # intervals of an orbit that passes a corner
_LARGEST_DENSE = 160
_GROWTH, _DECAY = 3.0, 5.0  # e-folds that one interval can represent


@dataclass
class Problem:
    """The periodic orbits of a system, and how their differences are measured."""

    system: HybridSystem
    changes: Changes
    low: np.ndarray  # of each varied parameter
    high: np.ndarray
    floors: np.ndarray  # a variable counts in units of its range on the orbit, plus this
    #: The intervals that have been linearised so far, as a measure of work.
    work: int = 0

    @cached_property
    def widths(self) -> np.ndarray:
        return self.high - self.low

    def changes_at(self, values: np.ndarray) -> Changes:
        return {**self.changes, **dict(zip(self.system.varied, values, strict=True))}

    def scales(self, orbit: Orbit) -> np.ndarray:
        if orbit.scales is None:
            offsets = 0.1 * np.abs(orbit.mean) * ~self.system.angles
            orbit.scales = orbit.ranges + np.maximum(self.floors, offsets)
        return orbit.scales

    def amplitude(self, orbit: Orbit) -> float:
        return float((orbit.ranges / self.scales(orbit)).max())

    def metric(self, orbit: Orbit) -> np.ndarray:
        """The weight of each unknown in the square of a distance."""
        weights = np.zeros_like(orbit.y)
        states, lengths, values = orbit.mesh.split(weights)
        states[:, 0] = self.scales(orbit) ** -2 / len(lengths)
        lengths[:], values[:] = _STRETCHING / len(lengths), self.widths**-2
        return weights

    def axes(self, orbit: Orbit) -> np.ndarray:
        """The constraints that hold every parameter still."""
        rows = np.zeros((len(self.low), len(orbit.y)))
        rows[:, len(orbit.y) - len(self.low) :] = np.diag(1 / self.widths)
        return rows

    def clocks(self, orbit: Orbit) -> np.ndarray:
        """`HybridSystem.clock` at each node."""
        table = np.empty((*orbit.mesh.shape[:2], 1 + orbit.mesh.variables + len(self.low)))
        changes = self.changes_at(orbit.values)
        for refractory, part in orbit.mesh.flows:
            table[part] = self.system.clock(orbit.states[part], changes, refractory)
        return table

    def times(self, orbit: Orbit) -> np.ndarray:
        """The seconds at which the orbit passes the states of `orbit.finely`."""
        within = self.clocks(orbit)[..., 0] @ orbit.mesh.scheme.integral_to_fine.T
        within = (within - within[:, :1]) * orbit.lengths[:, None]
        times = within + np.append(0, np.cumsum(within[:-1, -1]))[:, None]
        return np.maximum.accumulate(times.ravel()).reshape(times.shape)

    def from_phase_zero(self, orbit: Orbit) -> Orbit:
        """Turned to start at the reset after its longest pause, or else at its first peak."""
        mesh = orbit.mesh
        if mesh.spikes:
            pauses = np.add.reduceat(orbit.lengths, mesh.firsts) * ~mesh.is_refractory[mesh.firsts]
            return orbit.starting_at(mesh.following[mesh.lasts[np.argmax(pauses)]])
        values = np.cos(orbit.finely[..., 0] - np.pi) if mesh.turns[0] else orbit.finely[..., 0]
        k, place = np.unravel_index(np.argmax(values), values.shape)
        place = np.clip(place, 1, values.shape[1] - 2)
        before, here, after = values[k, place - 1 : place + 2]
        shift = np.clip((before - after) / (2 * (before + after - 2 * here) - 1e-300), -1, 1)
        orbit, first = orbit.cut(k + (place + shift) / (values.shape[1] - 1))
        return orbit.starting_at(first)

    def _newton(self, orbit: Orbit, rows: np.ndarray) -> "tuple[Linearisation, np.ndarray, float]":
        """The equations near an orbit, its correction and tangents, and the correction's size."""
        self.work += orbit.mesh.size + 20
        linear = Linearisation(self, orbit, rows)
        steps = linear.solve()
        states, lengths, values = orbit.mesh.split(steps[0])
        size = max(
            np.abs(states / linear.scales).max() / (orbit.ranges / linear.scales).max(),
            0.2 * np.abs(lengths).max(),
            np.abs(values / self.widths).max(initial=0),
        )
        return linear, steps, size

    @np.errstate(all="ignore")
    def correct(
        self, guess: Orbit, rows: np.ndarray, converged: float = CONVERGED
    ) -> "Solution | None":
        """The orbit that differs from `guess` by nothing along `rows`, one for each parameter."""
        orbit, previous = guess, np.inf
        with suppress(np.linalg.LinAlgError):
            for count in range(1, 9):
                linear, steps, size = self._newton(orbit, rows)
                # A guess that does not converge at once is better made anew, from a shorter step.
                if not size < max(min(previous * (1.2 if count == 2 else 0.8), 1.0), converged):
                    break
                orbit, previous = Orbit(orbit.mesh, orbit.y + steps[0]), size
                if size < converged:
                    is_whole = self.amplitude(orbit) > 0.1 * self.amplitude(guess)
                    return Solution(self, orbit, steps[1:], linear, count) if is_whole else None
        return None

    @np.errstate(all="ignore")
    def _approached(self, orbit: Orbit) -> Orbit | None:
        """A guess that is close, by short corrections from one in which a slow variable drifts."""
        least = 0.1 * self.amplitude(orbit)  # an equilibrium also closes
        with suppress(np.linalg.LinAlgError):
            for _ in range(20):
                _, steps, size = self._newton(orbit, self.axes(orbit))
                if not size < 20 or self.amplitude(orbit) < least:
                    break
                stretch = np.abs(orbit.mesh.split(steps[0])[1]).max()
                orbit = Orbit(orbit.mesh, orbit.y + steps[0] / max(1, 4 * size, stretch))
                if size < 0.02:
                    return orbit
        return None

    def parts_needed(self, solution: "Solution", tolerance: float = TOLERANCE) -> np.ndarray:
        """Into how many parts to cut each interval, for the orbit and for its multipliers."""
        return np.maximum(self.roughness(solution.orbit, tolerance), solution.stiffness)

    def roughness(self, orbit: Orbit, tolerance: float = TOLERANCE) -> np.ndarray:
        least = 0.02 * self.amplitude(orbit) * self.scales(orbit)
        sizes = orbit.ranges + least
        # Where the orbit is slow, the same error in the state is a larger one in the time.
        arcs = (np.abs(orbit.states[:, -1] - orbit.states[:, 0]) / sizes).max(axis=1)
        tolerances = tolerance * np.outer(np.clip(30 * arcs, 1e-12 / tolerance, 1), sizes)
        parts = np.maximum(orbit.roughness(tolerances), 0.3)
        if self.system.system.switches[0]:
            # A corner would leave any small interval at the next step, so all are made small.
            is_kinked = np.diff(self.sides(orbit), axis=1).any(axis=(1, 2))
            if is_kinked.any():
                even = (arcs / arcs.sum() + orbit.lengths / orbit.lengths.sum()) / 2
                parts = np.maximum(
                    parts * ~is_kinked, even * _KINKED * (TOLERANCE / tolerance) ** 0.4
                )
        return parts

    def sides(self, orbit: Orbit) -> np.ndarray:
        """Which piece of each non-smooth function applies, at the states of `orbit.finely`."""
        sources, sides = self.system.system.switches
        if not sources:
            return np.zeros((1, 1, 0))
        states, count = np.moveaxis(orbit.finely, -1, 0), len(self.system.system.names)
        latched = dict(zip(self.system.names[count:], states[count:], strict=True))
        return sides(orbit.finely[..., :count], {**self.changes_at(orbit.values), **latched})

    @staticmethod
    def suits(mesh: Mesh, parts: np.ndarray) -> bool:
        """Whether a mesh is nowhere too coarse, and not wasteful."""
        return bool(parts.max() < 1.3 and parts.sum() + 2 * len(mesh.legs) > 0.7 * mesh.size)

    def remeshed(self, orbits: list[Orbit], parts: np.ndarray) -> list[Orbit]:
        """Orbits of one mesh on another, which starts where the phase is best defined."""
        orbit = orbits[0]
        if not orbit.mesh.spikes:
            speeds = orbit.mesh.scheme.derivative[0] @ orbit.states / self.scales(orbit)
            first = int(np.argmax(np.vecdot(speeds, speeds) / orbit.lengths))
            orbits, parts = [orbit.starting_at(first) for orbit in orbits], np.roll(parts, -first)
        return [orbit.redistributed(parts) for orbit in orbits]

    def polished(self, rough: Orbit, tolerance: float = TOLERANCE) -> "Solution | None":
        """The orbit at the parameters of a rough guess, on a mesh that resolves it."""
        if (guess := self._approached(rough)) is None:
            return None
        for _ in range(5):
            solution = self.correct(guess, self.axes(guess), min(tolerance, CONVERGED))
            if solution is None:
                return None
            parts = self.parts_needed(solution, tolerance)
            if parts.max() < 1.4 or parts.sum() > 2 * MAX_INTERVALS:
                break
            (guess,) = self.remeshed([solution.orbit], 1.1 * parts)
        return solution

    def shortest(self, solution: "Solution") -> "Solution":
        """The same orbit once round, if the solution goes round it twice."""
        orbit = solution.orbit
        mismatch, least = orbit.mismatch_of_halves(), 1e-4 * self.amplitude(orbit)
        if mismatch is None or np.abs(mismatch / self.scales(orbit)).max() > least:
            return solution
        half = self.polished(orbit.halved())
        return self.shortest(half) if half else solution


class Linearisation:
    """The equations near an orbit, reduced to its mesh points, its legs' lengths and parameters.

    States count in `scales`, parameters in their ranges and lengths by their logarithms.
    """

    def __init__(self, problem: Problem, orbit: Orbit, rows: np.ndarray) -> None:
        self.problem, self.orbit, self.rows = problem, orbit, rows
        self.scales = problem.scales(orbit)
        self.changes = problem.changes_at(orbit.values)
        self.units = np.concatenate([self.scales, problem.widths])
        #: How far the state moves in each interval, at the speed of each node.
        self.speeds = orbit.mesh.scheme.derivative @ orbit.states / self.scales
        self._condense()
        self._join()

    def _condense(self) -> None:
        """The change at each interval's nodes, by its start, the parameters, its length and 1."""
        orbit, mesh = self.orbit, self.orbit.mesh
        size, degree, n = mesh.size, mesh.scheme.degree, mesh.variables
        rates, slopes = np.empty((size, degree, n)), np.empty((size, degree, n, len(self.units)))
        for refractory, part in mesh.flows:
            rates[part], slopes[part] = self.problem.system.linearise(
                orbit.states[part, 1:], self.changes, refractory
            )
        factors = orbit.lengths[:, None, None] / self.scales
        rates *= factors
        slopes *= factors[..., None] * self.units
        #: The Jacobian at each node, times the length of its interval.
        self.jacobians = slopes[..., :n]
        by_nodes, by_start, diagonal = _stencil(mesh.scheme, n)
        matrices = np.empty((size, degree * n * degree * n))
        matrices[:] = by_nodes
        matrices[:, diagonal] -= self.jacobians.reshape(size, -1)
        sides = np.empty((size, degree, n, len(self.units) + 2))
        sides[..., :n], sides[..., n:-2] = by_start, slopes[..., n:]
        sides[..., -2], sides[..., -1] = rates, rates - self.speeds[:, 1:]
        self.responses = np.linalg.solve(
            matrices.reshape(size, degree * n, -1), sides.reshape(size, degree * n, -1)
        )

    def _join(self) -> None:
        """Each interval must lead to the next, through a reset if its leg ends with a spike."""
        orbit, mesh, n = self.orbit, self.orbit.mesh, self.orbit.mesh.variables
        ends = orbit.states[:, -1].copy()
        links = self.responses[:, -n:].copy()
        conditions = np.zeros((len(mesh.legs), links.shape[-1]))
        #: For each leg that ends with a spike: the derivatives of its threshold and of its reset.
        self.resets = np.zeros((len(mesh.legs), n + 1, n))
        for spike, legs in mesh.jumps:
            last = mesh.lasts[legs]
            table = self.problem.system.jump(spike, ends[last], self.changes)
            slopes = table[..., 1:] * self.units
            steepness = np.abs(slopes[:, 0, :n]).max(axis=1, keepdims=True)
            slopes[:, 0] /= steepness
            slopes[:, 1:] /= self.scales[:, None]
            self.resets[legs] = slopes[..., :n]
            chained = slopes[..., :n] @ links[last]
            chained[..., n:-2] += slopes[..., n:]
            chained[:, 0, -1] += table[:, 0, 0] / steepness[:, 0]
            conditions[legs], links[last], ends[last] = (
                chained[:, 0],
                chained[:, 1:],
                table[:, 1:, 0],
            )
        if not mesh.spikes:  # the end, and so the start, stays in the plane normal to the orbit
            along = self.speeds[-1, -1]
            conditions[0] = along @ links[-1] / np.abs(along).max()
            conditions[0, -1] = 0
        elif len(mesh.flows) > 1:
            timed = mesh.is_refractory[mesh.lasts]
            conditions[timed, -2] = 1
            conditions[timed, -1] = np.log(np.add.reduceat(orbit.lengths, mesh.firsts))[timed]
        ends[-1] -= mesh.turns
        links[..., -1] += (ends - orbit.states[mesh.following, 0]) / self.scales

        borders = [self._reduced(row) for row in self.rows]
        parts = [links[..., :-1].ravel(), conditions[:, :-1].ravel(), -np.ones(ends.size), *borders]
        self.entries = np.concatenate(parts)
        self.residual = np.concatenate([links[..., -1].ravel(), conditions[:, -1]])

    def _reduced(self, row: np.ndarray) -> np.ndarray:
        states, lengths, values = self.orbit.mesh.split(row)
        legs = np.add.reduceat(lengths, self.orbit.mesh.firsts)
        parts = [(states[:, 0] * self.scales).ravel(), legs, values * self.problem.widths]
        return _BORDER * np.concatenate(parts)

    def solve_reduced(self, sides: np.ndarray, transposed: bool = False) -> np.ndarray:
        size, (rows, columns, _) = len(sides), _pattern(self.orbit.mesh)
        if transposed:
            rows, columns = columns, rows
        if size <= _LARGEST_DENSE:
            matrix = np.zeros((size, size), order="F")
            matrix[rows, columns] = self.entries
            *_, solution, singular = dgesv(matrix, sides, overwrite_a=True)
            if singular:
                raise np.linalg.LinAlgError
            return solution
        try:
            matrix = csc_array((self.entries, (rows, columns)), shape=(size, size))
            return splu(matrix, permc_spec="NATURAL").solve(sides)
        except RuntimeError:
            raise np.linalg.LinAlgError from None

    def solve(self) -> np.ndarray:
        """Newton's correction, and then for each constraint the tangent that adds 1 to it alone."""
        count = self.orbit.mesh.parameters
        sides = np.zeros((len(self.residual) + count, 1 + count))
        sides[: len(self.residual), 0] = -self.residual
        sides[len(self.residual) :, 1:] = _BORDER * np.eye(count)
        steps = self._expanded(self.solve_reduced(sides), np.arange(1 + count) == 0)
        # The constraints must hold after the sliding, which the reduced equations do not see.
        overlaps = steps @ self.rows.T
        steps[1:] = np.linalg.inv(overlaps[1:]) @ steps[1:]
        steps[0] -= overlaps[0] @ steps[1:]
        return steps

    def free_direction(self) -> np.ndarray:
        """Where two families cross, the direction that the equations leave free."""
        size = len(self.residual) + self.orbit.mesh.parameters
        push = np.random.default_rng(0).normal(size=(size, 1))
        push[len(self.residual) :] = 0
        return self._expanded(self.solve_reduced(push), np.zeros(1))[0]

    def _expanded(self, reduced: np.ndarray, is_correction: np.ndarray) -> np.ndarray:
        mesh, n = self.orbit.mesh, self.orbit.mesh.variables
        inputs = np.empty((mesh.size, self.responses.shape[-1], reduced.shape[1]))
        inputs[:, :-1], inputs[:, -1] = reduced[_pattern(mesh)[2]], is_correction
        states = np.concatenate([inputs[:, :n], self.responses @ inputs], axis=1)
        states = states.reshape(*mesh.shape, -1).transpose(3, 0, 1, 2)
        slides = self._slides(inputs[:, :n], inputs[:, -2]).T
        stretches = slides[:, mesh.following] - slides
        moves = (slides[..., None] + stretches[..., None] * mesh.scheme.nodes)[..., None]
        states = (states + self.speeds * (moves / self.orbit.lengths[:, None, None])) * self.scales
        lengths = inputs[:, -2].T + stretches / self.orbit.lengths
        values = inputs[0, n:-2].T * self.problem.widths
        return np.concatenate([states.reshape(len(states), -1), lengths, values], axis=1)

    def _slides(self, starts: np.ndarray, stretches: np.ndarray) -> np.ndarray:
        """The time by which to slide each mesh point. Those at resets stay."""
        mesh, inverse = self.orbit.mesh, 1 / self.orbit.lengths
        rates, springs = self.speeds[:, 0] * inverse[:, None], _STRETCHING * inverse
        pull, stiffness = springs[:, None] * stretches, springs * inverse
        squares, lags = np.vecdot(rates, rates), np.vecmat(rates, starts)
        sides, diagonal = np.column_stack([pull - lags, squares]), squares + stiffness
        sides[1:, :-1] -= pull[:-1]
        diagonal[1:] += stiffness[:-1]
        sides[mesh.firsts] = stiffness[mesh.firsts] = stiffness[mesh.lasts] = 0
        solved = dptsv(diagonal, -stiffness[:-1], sides)[2]
        slides = solved[:, :-1]
        if mesh.spikes:
            return slides
        follows = 1 - solved[:, -1]  # a slide of the first point, which is free on a smooth orbit
        return slides - follows[:, None] * (lags.sum(axis=0) + squares @ slides) / (
            squares @ follows
        )


_BORDER = 1e-4  # keeps the dense rows from being early pivots, which would fill the matrix


@lru_cache
def _stencil(scheme: Scheme, variables: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The derivative's terms in the nodes and in the start, and where the Jacobians go."""
    unit = np.eye(variables)
    blocks = np.kron(np.eye(scheme.degree), np.ones_like(unit))
    by_start = -scheme.derivative[1:, 0, None, None] * unit
    return np.kron(scheme.derivative[1:, 1:], unit).ravel(), by_start, np.flatnonzero(blocks)


@lru_cache(maxsize=8)
def _pattern(mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and column of each entry, and the unknowns on which each interval depends."""
    points, legs = mesh.size * mesh.variables, len(mesh.legs)
    size = points + legs + mesh.parameters
    starts, values = np.arange(points).reshape(mesh.size, -1), np.arange(points + legs, size)
    inputs = np.column_stack([starts, np.tile(values, (mesh.size, 1)), points + mesh.leg_of])
    rows = [np.arange(points + legs).repeat(inputs.shape[1]), starts, values.repeat(size)]
    columns = [inputs.repeat(mesh.variables, axis=0), inputs[mesh.lasts], starts[mesh.following]]
    columns.append(np.tile(np.arange(size), mesh.parameters))
    return np.concatenate(rows, axis=None), np.concatenate(columns, axis=None), inputs


@dataclass
class Solution:
    """A converged orbit, with what is known near it."""

    problem: Problem
    orbit: Orbit
    tangents: np.ndarray
    linear: Linearisation
    iterations: int

    @cached_property
    def period(self) -> float:
        orbit = self.orbit
        if not orbit.mesh.spikes:
            return float(orbit.lengths.sum())
        return float(orbit.lengths @ self.problem.clocks(orbit)[..., 0] @ orbit.mesh.scheme.weights)

    @cached_property
    def stiffness(self) -> np.ndarray:
        """The parts that each interval needs to carry a disturbance rightly.

        Growth is always resolved. Decay is resolved as far as it takes to undo that growth, as on
        a canard; a faster one is damped, which is all that matters about it.
        """
        jacobians = self.linear.jacobians
        exponents = np.linalg.eigvals(jacobians[:, jacobians.shape[1] // 2])
        growth, pace = exponents.real.max(axis=1).clip(0), np.abs(exponents).max(axis=1)
        needed = min(1 / _DECAY, (growth.sum() + 15) / _GROWTH / (pace.sum() + 1e-300))
        turning = np.where(exponents.real > -_DECAY, np.abs(exponents.imag), 0).max(axis=1)
        return np.maximum(np.maximum(growth, turning) / _GROWTH, needed * pace)

    @cached_property
    @np.errstate(all="ignore")
    def multipliers(self) -> np.ndarray:
        """The Floquet multipliers by falling modulus, without the 1 of a shift along the orbit.

        That shift is taken out in each interval, where it is known well, and not at the end.
        """
        orbit, mesh, n = self.orbit, self.orbit.mesh, self.orbit.mesh.variables
        blocks = self.linear.responses[:, -n:, :n].copy()
        arrivals = mesh.scheme.derivative[-1] @ orbit.states / self.linear.scales
        directions = np.roll(arrivals, 1, axis=0)
        if mesh.spikes:
            for leg, first, last, table in zip(
                mesh.legs, mesh.firsts, mesh.lasts, self.linear.resets, strict=True
            ):
                if leg.spike:  # a disturbance arrives at the threshold early or late
                    onto = np.outer(arrivals[last], table[0] / (table[0] @ arrivals[last]))
                    blocks[last] = table[1:] @ (np.eye(n) - onto) @ blocks[last]
                else:  # a refractory period is part of the reset, as its length is fixed
                    for block in blocks[first : last + 1]:
                        blocks[first - 1] = block @ blocks[first - 1]
            changes = self.problem.changes_at(orbit.values)
            rates = self.problem.system.linearise(orbit.states[mesh.firsts, 0], changes)[0]
            directions[mesh.firsts] = rates / self.linear.scales
            blocks, directions = blocks[~mesh.is_refractory], directions[~mesh.is_refractory]
        bases = complements(directions)
        return product_eigenvalues(np.roll(bases, -1, axis=0).mT @ blocks @ bases)
