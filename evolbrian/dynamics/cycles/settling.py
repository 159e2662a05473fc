"""Simulate from a state until the motion repeats, to have a guess at a stable orbit."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.integrate import LSODA
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize import brentq

from evolbrian.dynamics.cycles.collocation import Problem
from evolbrian.dynamics.cycles.orbit import Mesh, Orbit
from evolbrian.flow.hybrid import Leg

MAX_SPIKES = 64  # or peaks, in one period
_ROUGH = 0.03  # now and then a guess may come while a slow variable still drifts
_ACCURACY = 1e-5
_STEPS_AT_ONCE = 40
_STEPS_AN_INTERVAL = 6
_LONGEST = 1e7  # seconds
_TOGETHER = 1e-4  # thresholds that are this close to being crossed fire at once


@dataclass
class Part:
    """A smooth part of a run, at the steps of the solver."""

    leg: Leg
    times: list[float] = field(default_factory=list)
    states: list[np.ndarray] = field(default_factory=list)


class Run:
    """One trajectory, with its spikes located."""

    def __init__(self, problem: Problem, values: np.ndarray, state: np.ndarray) -> None:
        self.problem, self.system, self.values = problem, problem.system, values
        self.changes, self.first = problem.changes_at(values), state
        self.parts: list[Part] = []
        self.steps = 0
        self._watched = self.system.watcher(self.changes)

    def guesses(
        self, steps: int, is_known: Callable[[np.ndarray], bool]
    ) -> Iterator[tuple[Orbit, float]]:
        """Ever better guesses, with how closely they repeat, until the latest states are known."""
        fine, next_rough, laps = 0.02, 0, list[float]()
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for _ in self._advance():
                part = self.parts[-1]
                recent = np.array(part.states[-_STEPS_AT_ONCE:])
                # An oscillation that slows down or speeds up steadily is still on its way.
                is_drifting = len(laps) > 2 and abs(np.sign(np.diff(laps)).mean()) == 1
                is_over = self.steps > steps * (1 + 3 * is_drifting)
                if is_over or not np.isfinite(recent).all() or is_known(recent):
                    return
                tolerance = _ROUGH if self.steps >= next_rough else fine
                if guess := self._spiking(tolerance) if part.leg.spike else self._smooth(tolerance):
                    yield guess, tolerance
                    if tolerance == _ROUGH:
                        laps.append(guess.lengths.sum())
                        next_rough = (3 * self.steps + 1) // 2 + 1500
                    else:
                        fine /= 8

    def course(self) -> tuple[np.ndarray, np.ndarray]:
        """The times in seconds, and the states."""
        steps = []
        for part in self.parts:
            clocks = self.system.clock(np.array(part.states), self.changes, part.leg.refractory)
            steps.append(np.append(0, np.diff(part.times) * (clocks[1:, 0] + clocks[:-1, 0]) / 2))
        return np.cumsum(np.concatenate(steps)), np.concatenate([p.states for p in self.parts])

    def _advance(self) -> Iterator[None]:
        """Pauses after each spike, and after so many steps without one."""
        system, state = self.system, self.first
        while True:
            solver = self._start(state, Leg(), _LONGEST)
            part, is_armed = self.parts[-1], False
            pause = _STEPS_AT_ONCE
            while not part.leg.spike:
                if not self._step(solver):
                    return
                if system.thresholds:
                    is_blocked, *excess = self._watched(solver.y)
                    if max(excess) <= 0:
                        is_armed = is_armed or not is_blocked
                    elif is_armed:
                        self._locate_spike(solver)
                    elif not is_blocked:
                        return  # it would fire at every step
                if len(part.times) >= pause and not part.leg.spike:
                    pause += max(_STEPS_AT_ONCE, pause // 4)
                    yield
            yield
            state = system.jump(part.leg.spike, part.states[-1], self.changes)[1:, 0]
            if system.is_refractory_after_spikes:
                solver = self._start(state, Leg(refractory=True), 1.0)
                while solver.status == "running":
                    self._step(solver)
                state = solver.y

    def _start(self, state: np.ndarray, leg: Leg, end: float) -> LSODA:
        self.parts.append(Part(leg, [0.0], [state]))
        rates = self.system.stepper(self.changes, leg.refractory)
        floors = 0.1 * _ACCURACY * self.problem.floors
        return LSODA(
            lambda _, x: rates(x), 0.0, state, end, rtol=_ACCURACY, atol=floors, first_step=1e-9
        )

    def _step(self, solver: LSODA) -> bool:
        solver.step()
        self.steps += 1
        part = self.parts[-1]
        if solver.t > part.times[-1]:
            part.times.append(solver.t)
            part.states.append(solver.y)
            return solver.status == "running"
        return False

    def _locate_spike(self, solver: LSODA) -> None:
        part, course = self.parts[-1], solver.dense_output()

        def excess(time: float) -> np.ndarray:
            return np.array(self._watched(course(time))[1:])

        start, stop = part.times[-2:]
        if excess(start).max() < 0:
            stop = brentq(lambda t: excess(t).max(), start, stop, xtol=1e-7 * (stop - start))
        stop = max(stop, start + 1e-6 * (part.times[-1] - start))
        part.times[-1], part.states[-1] = stop, course(stop)
        depths = np.abs(self.system.excess(part.states[0], self.changes))
        near = excess(stop) >= min(excess(stop).max(), 0) - _TOGETHER * depths
        part.leg = Leg(tuple(np.flatnonzero(near).tolist()))

    def _leeway(self, tolerance: float) -> np.ndarray:
        sizes = self.problem.floors + np.abs(self.parts[-1].states[-1]) * ~self.system.angles
        return 0.3 * sizes if tolerance == _ROUGH else 1e-3 * self.problem.floors

    def _spiking(self, tolerance: float) -> Orbit | None:
        """The last spikes, if they end where an earlier one did."""
        stride = 1 + self.system.is_refractory_after_spikes
        spikes = [k for k, part in enumerate(self.parts) if part.leg.spike][-MAX_SPIKES - 1 :]
        if len(spikes) < 3:
            return None
        ends = np.array([self.parts[k].states[-1] for k in spikes])
        lengths = np.log([self.parts[k].times[-1] for k in spikes])
        scales = np.ptp([*ends, *(self.parts[k].states[0] for k in spikes)], axis=0)
        marks = np.column_stack([ends / (scales + self._leeway(tolerance)), lengths / 3])
        count = _first_return(marks, tolerance)
        if not count or self.parts[spikes[-1 - count]].leg != self.parts[-1].leg:
            return None
        parts = self.parts[spikes[-1 - count] + stride :]
        if stride == 2:
            parts.append(self.parts[spikes[-1 - count] + 1])
        return self._orbit(parts, np.zeros(len(scales)))

    def _smooth(self, tolerance: float) -> Orbit | None:
        """The last lap, if it ends where an earlier one did: at a peak, or after a whole turn."""
        part = self.parts[-1]
        times, states = np.array(part.times), np.array(part.states)
        rates = self.system.linearise(states, self.changes)[0]
        scales = np.ptp(states[len(states) // 2 :], axis=0) + 1e-4 * self.problem.floors
        turning = np.flatnonzero(self.system.angles & (scales > 2 * np.pi))
        if len(turning):
            marker = np.sin(states[:, turning[0]])
        else:
            marker = rates[:, np.argmax(self.system.leads * scales / self.problem.floors)]
        at = np.flatnonzero((marker[:-1] > 0) & (marker[1:] <= 0))[-MAX_SPIKES - 1 :]
        if len(at) < 2 or not np.isfinite(rates).all():
            return None
        moments = times[at] + np.diff(times)[at] * marker[at] / (marker[at] - marker[at + 1])
        course = CubicHermiteSpline(times[at[0] :], states[at[0] :], rates[at[0] :])
        marks = course(moments)
        turns = 2 * np.pi * np.round((marks[-1] - marks) / (2 * np.pi)) * self.system.angles
        count = _first_return((marks + turns) / (scales + self._leeway(tolerance)), tolerance)
        if not count:
            return None
        start, stop = moments[-1 - count], moments[-1]
        inner = times[at[-1 - count] + 2 : at[-1]]
        lap = Part(Leg(), [start, *inner, stop], list(course([start, *inner, stop])))
        if (np.ptp(lap.states, axis=0) < 0.3 * scales).all():
            return None  # it is spiralling in
        return self._orbit([lap], turns[-1 - count])

    def _orbit(self, parts: list[Part], turns: np.ndarray) -> Orbit:
        counts = np.array([max(2, len(part.times) // _STEPS_AN_INTERVAL) for part in parts])
        mesh = Mesh(tuple(part.leg for part in parts), counts, turns, len(self.values))
        states, lengths = [], []
        for part, count in zip(parts, counts, strict=True):
            times, points = np.array(part.times), np.array(part.states)
            rates = self.system.linearise(points, self.changes, part.leg.refractory)[0]
            first = int(np.searchsorted(times - times[0], 1e-4 * np.ptp(times)))
            first = min(first, len(times) // 3)
            steps = np.linspace(first, len(times) - 1, count + 1)
            edges = np.append(times[0], np.interp(steps[1:], np.arange(len(times)), times))
            lengths.append(np.diff(edges))
            nodes = edges[:-1, None] + np.outer(lengths[-1], mesh.scheme.nodes)
            states.append(CubicHermiteSpline(times, points, rates)(nodes))
        return Orbit.of(mesh, np.concatenate(states), np.concatenate(lengths), self.values)


def starts(
    problem: Problem, values: np.ndarray, equilibria: list[np.ndarray], is_thorough: bool
) -> Iterator[np.ndarray]:
    """The model's own start, then states far from rest, such as the one after a spike."""
    system, changes = problem.system, problem.changes_at(values)
    uneven = np.cos(np.arange(len(system.names)) ** 2)  # identical cells must not start alike
    kick = 4 * system.sizes * (np.arange(len(uneven)) == np.argmax(system.leads))
    base = equilibria[0] if equilibria else system.start
    states = [system.start + 1e-2 * uneven * problem.floors, base + kick]
    if system.thresholds:
        states.insert(1, system.jump((0,), base, changes)[1:, 0])
    if len(system.thresholds) > 1:  # cells that fire together, and in turn
        states += [system.start, system.start + 0.3 * uneven * system.sizes]
    states += [state + 0.2 * kick for state in equilibria[2:]]  # a cycle may ring an upper rest
    if is_thorough:
        states += [state + 0.03 * uneven * problem.floors for state in equilibria]
    for state in states:
        if system.thresholds and (excess := system.excess(state, changes)).max() >= 0:
            state = system.jump((int(excess.argmax()),), state, changes)[1:, 0]
        if np.isfinite(state).all():
            yield state


def _first_return(marks: np.ndarray, tolerance: float) -> int:
    """How many marks back the last one was nearly met before, or 0."""
    misses = np.abs(marks[-2::-1] - marks[-1]).max(axis=1)
    return int(np.argmax(misses < tolerance)) + 1 if (misses < tolerance).any() else 0
