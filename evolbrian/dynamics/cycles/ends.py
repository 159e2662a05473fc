"""The ways in which a family of orbits ends."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evolbrian.dynamics.branches import Event
from evolbrian.dynamics.cycles.collocation import Problem
from evolbrian.dynamics.cycles.orbit import Orbit, highest
from evolbrian.dynamics.cycles.stretch import Node, Stretch
from evolbrian.dynamics.units import Span

HOPF, HOMOCLINIC, SNIC, GRAZING = "hopf", "homoclinic", "SNIC", "grazing"
EDGE, CLOSED, BARRIER, JUMP = "edge of range", "closed", "bound", "jump"
ENDLESS, MERGED, NEUTRAL_FAMILY = "infinite period", "spikes meet", "neutral"
STALLED, TOO_LONG, TOO_UNSTABLE = "stalled", "work limit", "too unstable"

_STILL = 2e-7  # of the range: the parameter has reached its limit if a step moves it less


class End(NamedTuple):
    type: str
    node: Node  # the last one that was computed
    value: float  # the limit of the parameter
    period: float
    detail: str = ""

    @staticmethod
    def at(kind: str, node: Node, detail: str = "") -> "End":
        return End(kind, node, node.value, node.period, detail)


class Limits:
    """Tells whether an orbit is one that the neuron can run, and what its family tends to."""

    def __init__(self, problem: Problem, events: list[Event], spans: Mapping[str, Span]) -> None:
        self.problem, self.system = problem, problem.system
        self.folds = [event.node.y for event in events if event.type == "fold"]
        self.barrier_names, self._barriers = self.system.barriers(spans)

    def clearance(self, orbit: Orbit) -> tuple[float, str]:
        """How far the orbit keeps from an early spike or a barrier, and the nearest barrier."""
        changes, nearest = self.problem.changes_at(orbit.values), (np.inf, "")
        if self.system.thresholds:
            nearest = -self._early_spike(orbit), ""
        if self.barrier_names:  # an orbit may lie on a bound, as a gate that stays at 0 does
            room = 1e-7 - highest(self._barriers(orbit.finely, changes))
            nearest = min(nearest, (room.min(), self.barrier_names[room.argmin()]))
        return nearest

    def _early_spike(self, orbit: Orbit) -> float:
        """Positive if a threshold is crossed before the end of a leg."""
        mesh, changes = orbit.mesh, self.problem.changes_at(orbit.values)
        excess = self.system.excess(orbit.finely, changes)
        sizes = np.ptp(excess, axis=(0, 1)) + 1e-3 * np.abs(excess).max(axis=(0, 1))
        is_blocked = self.system.is_blocked(orbit.finely, changes)[..., 0] > 0
        for leg, first, last in zip(mesh.legs, mesh.firsts, mesh.lasts, strict=True):
            part, own = slice(first, last + 1), list(leg.spike)
            if leg.spike:
                if (np.abs(excess[last, -1, own]) > 1e-6 * sizes[own]).any():
                    return 1.0  # spikes that were simultaneous have come apart
                # Over the time that is left, a leg's own excess ends at its slope, and not at 0.
                lengths = orbit.lengths[part] / orbit.lengths[part].sum()
                later = np.append(np.cumsum(lengths[:0:-1])[::-1], 0)
                left = later[:, None] + np.outer(lengths, 1 - mesh.scheme.fine)
                left[-1, -1] = 1
                slopes = mesh.scheme.derivative[-1] @ self.system.excess(
                    orbit.states[last], changes
                )
                excess[part, :, own] = (excess[part, :, own] - excess[last, -1, own]) / left[
                    ..., None
                ]
                excess[last, -1, own] = -slopes[own] / lengths[-1]
                blocked = np.minimum.accumulate(is_blocked[part].ravel())
                excess[part][blocked.reshape(len(lengths), -1)] = np.nan
            elif leg.refractory:
                excess[part] = np.nan
        return float(np.nan_to_num(highest(excess / sizes), nan=1).max())

    def jump_on(self, orbit: Orbit) -> str:
        """The code at which the rates jump along the orbit, as opposed to having a corner."""
        sides = self.problem.sides(orbit)
        k, place, piece = np.nonzero(np.diff(sides, axis=1))
        if not len(k):
            return ""
        pairs = np.array([orbit.finely[k, place], orbit.finely[k, place + 1]])
        rates, slopes = self.system.linearise(pairs, self.problem.changes_at(orbit.values))
        steepest = np.abs(slopes[..., : pairs.shape[-1]]).max(axis=0)
        allowed = 3 * np.matvec(steepest, np.abs(pairs[1] - pairs[0]))
        allowed += 1e-3 * np.abs(rates).max(axis=(0, 1))
        jumps = piece[(np.abs(rates[1] - rates[0]) > allowed).any(axis=1)]
        return self.system.system.switches[0][jumps[0]] if len(jumps) else ""

    def collision(self, stretch: Stretch) -> End | None:
        """Where the orbits of a stretch stop being possible."""
        if source := self.jump_on(stretch.stop.orbit):
            return End.at(JUMP, stretch.start, source)
        if self.clearance(stretch.stop.orbit)[0] > 0:
            return None

        def room(node: Node) -> float:
            return self.clearance(node.orbit)[0]

        found = stretch.locate(self.problem, room, lambda node: abs(room(node)) < 1e-9)
        if found is None or abs(room(found[1])) > 1e-4:
            return End.at(STALLED, stretch.start)
        node = found[1]
        if barrier := self.clearance(node.orbit)[1]:
            return End.at(BARRIER, node, barrier)
        is_at_rest = self.distance(node.orbit, self.nearest_rest(node.orbit)[0]) < 1e-7
        return End(GRAZING, node, node.value, np.inf if is_at_rest else node.period)

    def asymptote(self, nodes: list[Node]) -> End | None:
        """The end that the last nodes of a family have all but reached, as a time runs out."""
        if len(nodes) < 3:
            return None
        last, width = nodes[-1], self.problem.widths[0]
        moves = np.abs(np.diff([node.value for node in nodes[-3:]])) / width
        if moves[-1] > 1e-4:
            return None
        growth = np.diff(np.log([node.period for node in nodes[-3:]]))
        if last.orbit.mesh.spikes:
            shortest = [self._shortest_leg(node.orbit) for node in (*nodes[-3:], nodes[0])]
            if (moves < -1e-5 * np.diff(shortest[:3])).all() and shortest[2] < shortest[3] - 3:
                return End.at(MERGED, last)
        if not (growth > 0).all():
            return None
        for fold in self.folds:
            before, after = nodes[-2].value - fold[-1], last.value - fold[-1]
            # Past a fold on the orbit, the period goes as one over the root of the distance.
            if (
                0 < after / (before or 1) < 1
                and abs(after) < 3e-6 * width
                and 1.7 < np.log(before / after) / growth[-1] < 2.4
                and self.distance(last.orbit, fold[:-1]) < 0.02
            ):
                return End(SNIC, last, fold[-1], np.inf)
        drift = (moves / growth).max()
        if drift > 500 * _STILL:
            return None
        state, eigenvalues = self.nearest_rest(last.orbit)
        distance = self.distance(last.orbit, state)
        # A canard also passes an equilibrium closely at a standing parameter, but comes no closer.
        is_closing = distance < min(2e-3, 0.6 * self.distance(nodes[-3].orbit, state))
        if (is_closing and drift < _STILL) or distance < 1e-8:
            is_reached = self.system.thresholds or (eigenvalues.real < 0).any()
            if is_reached and (eigenvalues.real > 1e-3 / last.period).any():
                return End(HOMOCLINIC, last, last.value, np.inf)
            if self.system.thresholds and np.abs(eigenvalues).max() * last.period > 5:
                return End(GRAZING, last, last.value, np.inf)  # the rest lies on the threshold
        if drift < _STILL and last.period > 1e3 * min(node.period for node in nodes):
            return End(ENDLESS, last, last.value, np.inf)
        return None

    @staticmethod
    def _shortest_leg(orbit: Orbit) -> float:
        mesh = orbit.mesh
        lengths = np.add.reduceat(orbit.lengths, mesh.firsts)
        return float(np.log(lengths[~mesh.is_refractory[mesh.firsts]].min()))

    def distance(self, orbit: Orbit, state: np.ndarray) -> float:
        count = len(state)
        offsets = orbit.finely[..., :count] - state
        angles = self.system.angles[:count]
        offsets = np.where(angles, (offsets + np.pi) % (2 * np.pi) - np.pi, offsets)
        distances = np.abs(offsets / self.problem.scales(orbit)[:count]).max(axis=-1)
        return float(np.nan_to_num(distances.min(), nan=np.inf))

    @np.errstate(all="ignore")
    def nearest_rest(self, orbit: Orbit) -> tuple[np.ndarray, np.ndarray]:
        """The equilibrium beside the slowest point, and its eigenvalues; NaN if there is none."""
        scales, changes = self.problem.scales(orbit), self.problem.changes_at(orbit.values)
        states = orbit.states[~orbit.mesh.is_refractory].reshape(-1, len(scales))
        speeds = np.abs(self.system.linearise(states, changes)[0] / scales).max(axis=1)
        state = states[np.argmin(speeds)]
        for _ in range(8):
            rates, slopes = self.system.linearise(state, changes)
            jacobian = slopes[:, : len(scales)] * scales / scales[:, None]
            if not np.isfinite(jacobian).all():
                break
            step = np.linalg.lstsq(jacobian, rates / scales)[0]
            is_root = np.abs(jacobian @ step - rates / scales).max() <= 1e-9 * speeds.max()
            state = state - step * scales
            if np.abs(step).max() < 1e-10 and is_root and jacobian.any():
                return state, np.linalg.eigvals(jacobian)
        return state * np.nan, state * np.nan
