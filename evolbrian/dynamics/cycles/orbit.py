"""A closed orbit as polynomials on a mesh, and the mesh that suits it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import legendre

from evolbrian.flow.hybrid import Leg

_SAMPLES = 24  # of an interval, in the search for extremes


class Scheme:
    """Radau IIA collocation on [0, 1]. Unlike Gauss's, it damps a stiff gate as the model does."""

    def __init__(self, degree: int) -> None:
        self.degree = degree
        roots = legendre.legroots([0] * (degree - 1) + [-1, 1]).real
        #: The start of an interval, and then the collocation points, the last of which is its end.
        self.nodes = np.concatenate([[0], (roots[:-1] + 1) / 2, [1]])
        self.to_legendre = np.linalg.inv(legendre.legvander(2 * self.nodes - 1, degree))
        slopes = legendre.legder(self.to_legendre, scl=2)
        self.derivative = legendre.legvander(2 * self.nodes - 1, degree - 1) @ slopes
        self.weights = self.to_legendre[0]  # of the mean over an interval
        self.fine = np.linspace(0, 1, _SAMPLES + 1)
        self.to_fine = self.basis(self.fine)
        areas = legendre.legint(self.to_legendre, lbnd=-1, scl=0.5)
        self.integral_to_fine = legendre.legvander(2 * self.fine - 1, degree + 1) @ areas

    def basis(self, places: np.ndarray) -> np.ndarray:
        """Weights on the values at the nodes that give the values at `places`."""
        return legendre.legvander(2 * places - 1, self.degree) @ self.to_legendre


_scheme = cache(Scheme)


class Mesh:
    """The layout of an orbit: its legs, and how many intervals each has."""

    def __init__(
        self, legs: tuple[Leg, ...], counts: np.ndarray, turns: np.ndarray, parameters: int
    ) -> None:
        #: `turns` is what the angles among the variables gain in one period.
        self.legs, self.counts, self.turns, self.parameters = legs, counts, turns, parameters
        self.size, self.variables = int(counts.sum()), len(turns)
        # A high degree means few intervals, but the work in each grows with its cube.
        self.scheme = _scheme(7 if self.variables <= 8 else 5)
        self.lasts = np.cumsum(counts) - 1
        self.firsts = self.lasts - counts + 1
        self.leg_of = np.repeat(np.arange(len(legs)), counts)
        self.is_refractory = np.array([leg.refractory for leg in legs])[self.leg_of]
        self.spikes = sum(bool(leg.spike) for leg in legs)
        self.shape = (self.size, self.scheme.degree + 1, self.variables)
        self.following = np.roll(np.arange(self.size), -1)

    def split(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states at the nodes, the logarithms of the intervals' lengths, and the parameters."""
        end = len(y) - self.parameters
        return y[: end - self.size].reshape(self.shape), y[end - self.size : end], y[end:]

    @cached_property
    def flows(self) -> list[tuple[bool, np.ndarray | slice]]:
        """Whether a flow is the refractory one, and its intervals."""
        if not self.is_refractory.any():
            return [(False, slice(None))]
        return [(kind, np.flatnonzero(self.is_refractory == kind)) for kind in (False, True)]

    @cached_property
    def jumps(self) -> list[tuple[tuple[int, ...], np.ndarray]]:
        """Each kind of spike, and the legs that end with it."""
        kinds = dict.fromkeys(leg.spike for leg in self.legs if leg.spike)
        return [(kind, np.flatnonzero([leg.spike == kind for leg in self.legs])) for kind in kinds]


@dataclass
class Orbit:
    """The mesh moves with the orbit: the lengths of its intervals are among the unknowns `y`."""

    mesh: Mesh
    y: np.ndarray
    scales: np.ndarray | None = None  # kept here by `Problem.scales`

    def __reduce__(self) -> tuple[type, tuple[Mesh, np.ndarray]]:
        return Orbit, (self.mesh, self.y)

    def __post_init__(self) -> None:
        self.states, self.log_lengths, self.values = self.mesh.split(self.y)

    @staticmethod
    def of(mesh: Mesh, states: np.ndarray, lengths: np.ndarray, values: np.ndarray) -> "Orbit":
        return Orbit(mesh, np.concatenate([states.ravel(), np.log(lengths), values]))

    @cached_property
    def lengths(self) -> np.ndarray:
        """On the clock of each interval's flow."""
        return np.exp(self.log_lengths)

    @cached_property
    def ranges(self) -> np.ndarray:
        columns = self.states.reshape(-1, self.mesh.variables).T.copy()
        return columns.max(axis=1) - columns.min(axis=1)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.lengths @ (self.mesh.scheme.weights @ self.states) / self.lengths.sum()

    @cached_property
    def finely(self) -> np.ndarray:
        """The states at evenly spaced places of each interval."""
        return self.mesh.scheme.to_fine @ self.states

    @cached_property
    def extremes(self) -> np.ndarray:
        """The lowest and the highest value of each variable."""
        both = highest(np.concatenate([-self.finely, self.finely], axis=2))
        return both.reshape(2, -1) * [[-1], [1]]

    def at(self, places: np.ndarray) -> np.ndarray:
        """The states at places that count in intervals."""
        index = np.minimum(places.astype(int), self.mesh.size - 1)
        return np.vecmat(self.mesh.scheme.basis(places - index), self.states[index])

    def roughness(self, tolerances: np.ndarray) -> np.ndarray:
        """Into how many parts each interval must be cut for its last terms to be negligible."""
        scheme = self.mesh.scheme
        terms = (np.abs(scheme.to_legendre[-2:] @ self.states) / tolerances[:, None]).max(axis=2)
        # The term before the last stands in where the last happens to vanish.
        before = (terms[:, 0] / 10) ** (1 / (scheme.degree - 1))
        return np.maximum(before, terms[:, 1] ** (1 / scheme.degree))

    def redistributed(self, parts: np.ndarray) -> "Orbit":
        """The same orbit on a mesh that gives each of its intervals so many `parts`."""
        old = self.mesh
        totals = np.add.reduceat(parts, old.firsts)
        counts = np.maximum(np.ceil(totals - 1e-6), 2).astype(int)
        mesh = Mesh(old.legs, counts, old.turns, old.parameters)
        # Each leg has its own unit interval, so that rounding cannot move a reset.
        shares = np.append(0, np.cumsum(parts / totals[old.leg_of]))
        shares[old.lasts + 1] = np.arange(len(counts)) + 1
        within = (np.arange(mesh.size) - mesh.firsts[mesh.leg_of]) / counts[mesh.leg_of]
        edges = np.append(mesh.leg_of + within, len(counts))
        indices, times = np.arange(old.size + 1), np.append(0, np.cumsum(self.lengths))
        ends = np.interp(np.interp(edges, shares, indices), indices, times)
        lengths = np.diff(ends)
        places = np.interp(ends[:-1, None] + lengths[:, None] * old.scheme.nodes, times, indices)
        first, last = old.firsts[mesh.leg_of, None], old.lasts[mesh.leg_of, None]
        states = self.at(places.clip(first, last + 1 - 1e-12))
        return Orbit.of(mesh, states, lengths, self.values)

    def starting_at(self, first: int) -> "Orbit":
        """Turned to start with another interval; if it has resets, with the first of a leg."""
        old = self.mesh
        order = np.roll(np.arange(old.size), -first)
        legs = np.roll(np.arange(len(old.legs)), -old.leg_of[first])
        mesh = Mesh(tuple(old.legs[k] for k in legs), old.counts[legs], old.turns, old.parameters)
        states = self.states[order] + (order < first)[:, None, None] * old.turns
        return Orbit.of(mesh, states, self.lengths[order], self.values)

    def cut(self, place: float) -> tuple["Orbit", int]:
        """A smooth orbit with one more mesh point, and the interval that starts there."""
        old = self.mesh
        k = min(int(place), old.size - 1)
        share, nodes = np.clip(place - k, 1e-6, 1 - 1e-6), old.scheme.nodes
        halves = old.scheme.basis(np.array([share * nodes, share + (1 - share) * nodes]))
        states = np.concatenate([self.states[:k], halves @ self.states[k], self.states[k + 1 :]])
        lengths = np.insert(self.lengths, k, self.lengths[k])
        lengths[k : k + 2] *= share, 1 - share
        mesh = Mesh(old.legs, old.counts + 1, old.turns, old.parameters)
        return Orbit.of(mesh, states, lengths, self.values), k + 1

    def doubled(self) -> "Orbit":
        """Twice round."""
        old = self.mesh
        legs, counts = (
            (old.legs * 2, np.tile(old.counts, 2)) if old.spikes else (old.legs, 2 * old.counts)
        )
        states = np.concatenate([self.states, self.states + old.turns])
        mesh = Mesh(legs, counts, 2 * old.turns, old.parameters)
        return Orbit.of(mesh, states, np.tile(self.lengths, 2), self.values)

    def halved(self) -> "Orbit":
        """The first half, closed: a guess at the orbit from which a doubled one was born."""
        old = self.mesh
        if old.spikes:
            legs = old.legs[: len(old.legs) // 2]
            whole, counts = self, old.counts[: len(legs)]
        else:
            times = np.append(0, np.cumsum(self.lengths))
            whole, count = self.cut(np.interp(times[-1] / 2, times, np.arange(len(times))))
            legs, counts = old.legs, np.array([count])
        mesh = Mesh(legs, counts, old.turns / 2, old.parameters)
        return Orbit.of(mesh, whole.states[: mesh.size], whole.lengths[: mesh.size], self.values)

    def mismatch_of_halves(self) -> np.ndarray | None:
        """What tells the first half of the orbit from the second; None if they cannot be alike."""
        mesh = self.mesh
        if mesh.spikes:
            half = len(mesh.legs) // 2
            if mesh.legs[:half] != mesh.legs[half:]:
                return None
            ends = np.hstack([self.states[mesh.firsts, 0], self.states[mesh.lasts, -1]])
            return (ends[:half] - ends[half:]).reshape(-1, mesh.variables)
        if (np.round(mesh.turns / (2 * np.pi)) % 2).any():
            return None
        times = np.append(0, np.cumsum(self.lengths))
        laps, later = np.divmod(times[:-1] + times[-1] / 2, times[-1])
        others = self.at(np.interp(later, times, np.arange(mesh.size + 1)))
        return self.states[:, 0] - others - np.outer(laps - 0.5, mesh.turns)


def highest(samples: np.ndarray) -> np.ndarray:
    """The maximum of smooth functions, given as `Orbit.finely` is, by a parabola at each peak.

    Samples that are NaN do not count.
    """
    before, here, after = samples[:, :-2], samples[:, 1:-1], samples[:, 2:]
    bend = before + after - 2 * here
    with np.errstate(all="ignore"):
        shift = (before - after) / (2 * bend)
        peaks = np.where((bend < 0) & (np.abs(shift) <= 1), here - bend * shift**2 / 2, here)
    return np.fmax.reduce(np.concatenate([peaks, samples], axis=1), axis=(0, 1))
