"""Find the families of periodic orbits in a range, with no starting point given."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from evolbrian.dynamics.all_branches import Traced
from evolbrian.dynamics.branches import Event
from evolbrian.dynamics.cycles import ends
from evolbrian.dynamics.cycles.collocation import Linearisation, Problem, Solution
from evolbrian.dynamics.cycles.crossings import BRANCHING, DOUBLING, Crossing, gap
from evolbrian.dynamics.cycles.ends import End, Limits
from evolbrian.dynamics.cycles.family import MAX_MULTIPLIER, Family, Follower, start_along
from evolbrian.dynamics.cycles.orbit import Mesh, Orbit
from evolbrian.dynamics.cycles.settling import Run, starts
from evolbrian.dynamics.cycles.stretch import Node, Stretch, unit
from evolbrian.dynamics.units import Span
from evolbrian.flow.hybrid import HybridSystem, Leg
from evolbrian.flow.system import Changes

MAX_DOUBLINGS = 2
# Where in the range to simulate: off round values, at which bifurcations tend to lie.
_PLACES = (0.5142, 0.9718, 0.0282, 0.2389, 0.7611)
_BRIEF, _PATIENT = 1200, 10_000  # steps of a run, where an attractor is known and where none is
_FIRST_STEP = 0.01
_VISIBLE = 0.03  # of the range
# In units of `Problem.work`, some 60,000 of which take a second. A chaotic model has no end of
# families, so work must pay: a family must gain range, and the search must find stable orbits.
_PATIENCE, _SEARCH_WORK = 150_000, 25_000
_REWARD = 250_000  # for stable orbits across the whole range


class FamilySearch:
    """Starts at each Hopf point, at each period doubling, and from simulated orbits."""

    def __init__(
        self, problem: Problem, traced: Traced, spans: Mapping[str, Span], effort: float = 1
    ) -> None:
        self.problem, self.system = problem, problem.system
        self.traced, self.effort = traced, effort
        self.spans, self.limits = spans, Limits(problem, traced.events, spans)
        self.families: list[Family] = []
        #: Points at which a family is born that could not be started.
        self.unstarted: list[tuple[str, float]] = []
        #: By its cause, a value at which a simulation repeated itself but led to no orbit.
        self.unfollowed: dict[str, float] = {}
        self.is_cut_short = False
        self._reached: list[Event] = []
        self._branchings: list[tuple[Family, Crossing]] = []
        self._branched: set[Node] = set()
        self._restless = 0  # places at which a long simulation settled on nothing
        self._budget = np.inf

    @staticmethod
    def along(system: HybridSystem, span: Span, traced: Traced, changes: Changes) -> Problem:
        low, high = np.array(span)[:, None]
        return Problem(system, changes, low, high, _floors(system, traced))

    def run(self, max_doublings: int = MAX_DOUBLINGS) -> None:
        problem = self.problem
        for event in self.traced.events:
            if event.type == "hopf" and not any(event is other for other in self._reached):
                origin = self._hopf_node(event)
                if self.limits.clearance(origin.orbit)[0] > 0:
                    self._grow(End.at(ends.HOPF, origin), 0)
        self._budget = problem.work + self.effort * _SEARCH_WORK * (
            3 if self.system.thresholds else 1
        )
        # What the neuron does comes first: orbits that are stable over a range that can be seen.
        visited: list[float] = []
        self._follow_branchings(max_doublings, _VISIBLE)
        while self.system.may_oscillate and (value := self._unexplored(visited)) is not None:
            if len(visited) >= len(_PLACES) and self._is_spent():
                break
            visited.append(value)
            self._simulate(value)
            self._follow_branchings(max_doublings, _VISIBLE)
        self._follow_branchings(max_doublings, 0)

    def _is_spent(self) -> bool:
        self.is_cut_short |= self.problem.work >= self._budget
        return self.problem.work >= self._budget

    def _follow_branchings(self, max_doublings: int, least: float) -> None:
        """Those of the families that are stable over the `least` part of the range."""
        for family, crossing in self._branchings:  # grows on the way
            node = crossing.node
            is_stable = any(s.stable for s in family.stretches if node in (s.start, s.stop))
            is_first = not least and ends.HOPF in (end.type for end in family.ends)
            is_wanted = is_first or (is_stable and self._stable_share(family) >= least)
            is_allowed = crossing.type == BRANCHING or family.doublings < max_doublings
            if is_wanted and is_allowed and node not in self._branched and not self._is_spent():
                self._branched.add(node)
                self._branch_off(family, crossing)

    def _stable_share(self, family: Family) -> float:
        covered = sum(abs(b.value - a.value) for a, b, is_stable in family.stretches if is_stable)
        return float(covered / self.problem.widths[0])

    def _walk(self, follower: Follower) -> End:
        patience = self.effort * _PATIENCE / (10 if follower.is_secondary else 1)
        return follower.walk(3 * _FIRST_STEP, patience)

    def _hopf_node(self, event: Event) -> Node:
        """The orbit of no size, and the ellipse along which it grows."""
        problem, period = self.problem, 2 * np.pi / event.frequency
        state = np.append(event.node.y[:-1], self.system.start[len(event.node.y) - 1 :])
        slopes = self.system.linearise(state, problem.changes_at(event.node.y[-1:]))[1]
        values, vectors = np.linalg.eig(slopes[:, :-1])
        critical = np.argmin(np.abs(values - 1j * event.frequency))
        mesh = Mesh((Leg(),), np.array([6]), np.zeros(len(state)), 1)
        phases = 2 * np.pi * (np.arange(6)[:, None] + mesh.scheme.nodes) / 6
        ellipse = (vectors[:, critical] * np.exp(1j * phases[..., None])).real
        lengths = np.full(6, period / 6)
        orbit = Orbit.of(mesh, np.broadcast_to(state, mesh.shape), lengths, event.node.y[-1:])
        tangent = unit(problem, orbit, np.append(ellipse, np.zeros(7)))
        multipliers = np.exp((np.delete(values, critical) * period).real.clip(max=200)) * np.exp(
            1j * np.delete(values, critical).imag * period
        )
        return Node(orbit, tangent, period, multipliers[np.argsort(-np.abs(multipliers))])

    def _grow(self, birth: End, doublings: int) -> None:
        """Follow the family that leaves a Hopf point, a doubling or a branching."""
        problem, origin = self.problem, birth.node
        start = start_along(problem, origin, _FIRST_STEP)
        if start is None:
            self.unstarted.append((birth.type, birth.value))
            return
        if not problem.low[0] <= start.orbit.values[0] <= problem.high[0]:
            return
        follower = Follower(
            self.limits, start, lambda _: None, is_secondary=birth.type != ends.HOPF
        )
        first = follower.nodes[0]
        if self._is_known(first):
            return
        if collision := self.limits.collision(Stretch(origin, first)):
            first, end = collision.node, collision
        else:
            end = self._walk(follower)
        stretches = [Stretch(origin, first, first.is_stable), *follower.path.stretches]
        self._add(Family(stretches, follower.path.crossings, (birth, end), doublings))

    def _spread(self, seed: Solution) -> None:
        """Follow the family both ways from one of its orbits."""
        first = Node.of(seed)
        ahead = Follower(self.limits, seed, lambda s: self._twin(s, first), is_secondary=True)
        last = self._walk(ahead)
        stretches, found, start = ahead.path.stretches, ahead.path.crossings, last
        if last.type != ends.CLOSED:
            reverse = replace(seed, tangents=-seed.tangents)
            behind = Follower(self.limits, reverse, lambda _: None, is_secondary=True)
            start = self._walk(behind)
            back = [Stretch(b, a, stable) for a, b, stable in reversed(behind.path.stretches)]
            stretches, found = back + stretches, behind.path.crossings[::-1] + found
        doubled = int(any(end.type == DOUBLING for end in (start, last)))
        self._add(Family(stretches or [Stretch(first, first, True)], found, (start, last), doubled))
        for end in (start, last):
            if end.type == ends.EDGE and not doubled:
                self._look_beyond(end.node)

    def _look_beyond(self, edge: Node) -> None:
        """A family may turn just outside the range, and come back as an unstable one."""
        low, high, width = self.problem.low, self.problem.high, self.problem.widths
        # A parameter seldom has a meaning past zero.
        wider = replace(
            self.problem,
            low=low - width if low[0] < 0 else np.maximum(low - width, low / 10),
            high=high + width if high[0] > 0 else np.minimum(high + width, high / 10),
        )
        if self._is_spent() or not wider.low[0] < edge.value < wider.high[0]:
            return
        if solution := wider.correct(edge.orbit, wider.metric(edge.orbit)[None] * edge.tangent):
            follower = Follower(
                Limits(wider, [], self.spans),
                solution,
                lambda stretch: stretch.stop if low[0] < stretch.stop.value < high[0] else None,
                is_secondary=True,
            )
            end = follower.walk(3 * _FIRST_STEP, _PATIENCE / 30)
            if end.type == ends.CLOSED:
                self._try(end.node.orbit)

    def _add(self, family: Family) -> None:
        self.families.append(family)
        self._budget += self.effort * _REWARD * self._stable_share(family)
        start, stop = (self._joined(family, end) for end in family.ends)
        family.ends = start, stop
        is_whole = all(end.type != ends.TOO_LONG for end in family.ends)
        for crossing in family.crossings if is_whole else []:
            # Beside a huge multiplier, the new orbits would be too unstable to be followed.
            is_mild = np.abs(crossing.node.multipliers).max() ** 2 < MAX_MULTIPLIER / 1e4
            if is_mild and (
                crossing.type == BRANCHING
                or (crossing.type == DOUBLING and gap(crossing.node, -1) < 0.02)
            ):
                self._branchings.append((family, crossing))
        for end in family.ends:
            if end.type == DOUBLING and not self._doubling_at(end):
                self._try(end.node.orbit.halved())
        start, stop = (
            end._replace(value=at.value)
            if end.type == DOUBLING and (at := self._doubling_at(end))
            else end
            for end in family.ends
        )
        family.ends = start, stop
        for end in family.ends:
            origin = self._doubling_at(end) if end.type == DOUBLING else None
            for parent in self.families:
                if any(crossing.node is origin for crossing in parent.crossings):
                    family.doublings = parent.doublings + 1

    def _joined(self, family: Family, end: End) -> End:
        """An end that lies at a known Hopf point, continued into it."""
        if end.type != ends.HOPF:
            return end
        orbit, scales = end.node.orbit, self.problem.scales(end.node.orbit)
        for event in self.traced.events:
            y, count = event.node.y, len(event.node.y) - 1
            if (
                event.type == "hopf"
                and self._is_near(end, y[-1], 2 * np.pi / event.frequency)
                and np.abs((orbit.mean[:count] - y[:-1]) / scales[:count]).max() < 0.02
            ):
                point = self._hopf_node(event)
                if orbit.ranges.any():
                    states = np.broadcast_to(point.orbit.mean, orbit.states.shape)
                    lengths = orbit.lengths * point.period / end.node.period
                    tip = Orbit.of(orbit.mesh, states, lengths, y[-1:])
                    heading = np.append(orbit.states - orbit.mean, np.zeros(orbit.mesh.size + 1))
                    point = replace(point, orbit=tip, tangent=unit(self.problem, tip, heading))
                    if end is family.ends[1]:
                        family.stretches.append(Stretch(end.node, point, end.node.is_stable))
                    else:
                        family.stretches.insert(0, Stretch(point, end.node, end.node.is_stable))
                self._reached.append(event)
                return End.at(ends.HOPF, point)
        return end

    def _is_near(self, end: End, value: float, period: float) -> bool:
        is_level = abs(end.value - value) < 3e-4 * self.problem.widths[0]
        return is_level and abs(end.period / period - 1) < 0.01

    def _doubling_at(self, end: End) -> Node | None:
        nodes = [c.node for f in self.families for c in f.crossings if c.type == DOUBLING]
        near = [node for node in nodes if self._is_near(end, node.value, 2 * node.period)]
        return min(near, key=lambda node: abs(node.value - end.value), default=None)

    def _branch_off(self, family: Family, crossing: Crossing) -> None:
        node, problem = crossing.node, self.problem
        is_doubling = crossing.type == DOUBLING
        orbit, along = node.orbit, node.tangent
        if is_doubling:
            arrived = (end for other in self.families for end in other.ends if end.type == DOUBLING)
            if any(self._doubling_at(end) is node for end in arrived):
                return
            orbit = node.orbit.doubled()
            along = Orbit(node.orbit.mesh, node.orbit.y + node.tangent).doubled().y - orbit.y
            node = Node(orbit, along, 2 * node.period, node.multipliers**2)
        else:  # the tangent at a branching is as ill-defined as the one that is sought
            stretch = next(s for s in family.stretches if node in (s.start, s.stop))
            along = stretch.stop.orbit.y - stretch.start.orbit.y
        try:
            free = Linearisation(
                problem, orbit, problem.metric(orbit)[None] * along
            ).free_direction()
        except np.linalg.LinAlgError:
            self.unstarted.append((crossing.type, node.value))
            return
        origin = replace(node, tangent=unit(problem, orbit, free))
        self._grow(End.at(crossing.type, origin), family.doublings + is_doubling)

    def _twin(self, stretch: Stretch, node: Node) -> Node | None:
        """The orbit of a stretch that is the same as that of `node`."""
        periods, mesh = sorted([stretch.start.period, stretch.stop.period]), node.orbit.mesh
        if stretch.start.orbit.mesh.spikes != mesh.spikes:
            return None
        if not 0.95 * periods[0] < node.period < 1.05 * periods[1]:
            return None
        scales = np.where(self.system.angles, np.inf, self.problem.scales(node.orbit))
        tolerance = 1e-3 * self.problem.amplitude(node.orbit) * scales
        for other in stretch.crossings(self.problem, node.value):
            misses = np.abs(other.orbit.extremes - node.orbit.extremes)
            if abs(other.period / node.period - 1) < 1e-4 and (misses < tolerance).all():
                return other
        return None

    def _is_known(self, node: Node) -> bool:
        return any(self._twin(s, node) for family in self.families for s in family.stretches)

    def _try(self, guess: Orbit) -> None:
        if solution := self.problem.polished(guess):
            self._take(solution, must_be_stable=False)

    def _take(self, solution: Solution, must_be_stable: bool) -> bool:
        """Whether an orbit is one to keep. Its family is followed if it is new."""
        if not np.isfinite(solution.multipliers).all():
            return False
        solution = self.problem.shortest(solution)
        node = Node.of(solution)
        if (must_be_stable and not node.is_stable) or self.limits.clearance(node.orbit)[0] <= 0:
            return False
        if not self._is_known(node):
            self._spread(solution)
        return True

    def _equilibria(self, value: float) -> Iterator[tuple[np.ndarray, bool]]:
        """Roughly where they lie, and whether each is stable."""
        changes, latched = self.problem.changes_at(np.array([value])), self.system.start
        for curve in self.traced.curves:
            offsets = curve.ys[:, -1] - value
            for k in np.flatnonzero(offsets[:-1] * offsets[1:] < 0):
                share = offsets[k] / (offsets[k] - offsets[k + 1])
                state = (curve.ys[k] + share * (curve.ys[k + 1] - curve.ys[k]))[:-1]
                if self.system.system.attainable(state, changes):
                    is_stable = bool((curve.nodes[k].eigenvalues.real < 0).all())
                    yield np.append(state, latched[len(state) :]), is_stable

    def _attractors(self, value: float) -> list[np.ndarray]:
        """Points on each stable equilibrium and orbit that is known."""
        found = [state[None] for state, is_stable in self._equilibria(value) if is_stable]
        for family in self.families:
            for stretch in family.stretches:
                before, after = stretch.start.value - value, stretch.stop.value - value
                if stretch.stable and before * after < 0:
                    orbit = stretch.guess(self.problem, before / (before - after))[0]
                    found.append(orbit.finely.reshape(-1, orbit.mesh.variables))
        return found

    def _simulate(self, value: float) -> None:
        floors, attractors = self.problem.floors, self._attractors(value)
        resting = sorted((state for state, _ in self._equilibria(value)), key=tuple)

        def is_known(states: np.ndarray) -> bool:
            for points in attractors:
                scales = np.ptp(points, axis=0) + (0.1 if len(points) > 1 else 3) * floors
                misses = np.abs(states[:-25:-8, None] - points) / scales
                if misses.max(axis=2).min(axis=1).max() < 0.02:
                    return True
            return False

        for state in starts(self.problem, np.array([value]), resting, not attractors):
            run = Run(self.problem, np.array([value]), state)
            steps = _BRIEF if attractors else _PATIENT
            for guess, tolerance in run.guesses(steps, is_known):
                if jump := self.limits.jump_on(guess):
                    self.unfollowed.setdefault(f", because {jump} jumps along it", value)
                    return
                # Identical cells keep in step even if that is unstable.
                is_in_step = any(len(leg.spike) > 1 for leg in guess.mesh.legs)
                solution = self.problem.polished(guess)
                if solution and self._take(solution, must_be_stable=not is_in_step):
                    attractors = self._attractors(value)
                    break
                if tolerance < 1e-4:
                    if solution is None:
                        self.unfollowed.setdefault("", value)
                    break
            self.problem.work += run.steps
            if not attractors and run.steps > _PATIENT:
                self._restless += 1
                return

    def _pieces(self) -> list[Span]:
        """The ranges between the special points, widest first."""
        problem = self.problem
        marks = [problem.low[0], problem.high[0], *(e.node.y[-1] for e in self.traced.events)]
        for family in self.families:
            marks += [end.value for end in family.ends] + [c.node.value for c in family.crossings]
        pieces = sorted(pairwise(sorted(marks)), key=lambda pair: pair[0] - pair[1])
        return [(low, high) for low, high in pieces if high - low > 2e-3 * problem.widths[0]]

    def _unexplored(self, visited: list[float]) -> float | None:
        """Where to simulate next: at fixed places, then between the special points."""
        low, width = self.problem.low[0], self.problem.widths[0]
        if len(visited) < len(_PLACES):
            return low + _PLACES[len(visited)] * width
        for start, stop in self._pieces() if self._restless < 3 else []:
            middle = start + 0.4858 * (stop - start)
            is_new = not any(start < value < stop for value in visited)
            if is_new and (stop - start > 0.03 * width or not self._attractors(middle)):
                return middle
        return None

    def unexplained(self) -> list[Span]:
        """The ranges with no known stable state, in a model that has an orbit somewhere."""
        gaps: list[Span] = []
        was_open = False
        for low, high in sorted(self._pieces()) if self.families or self._restless else []:
            is_open = not self._attractors(low + 0.4858 * (high - low))
            if is_open:
                gaps.append((gaps.pop()[0] if was_open else low, high))
            was_open = is_open
        return gaps


def _floors(system: HybridSystem, traced: Traced) -> np.ndarray:
    """A fifth of each variable's size, which for one that rests at 0 follows from the others."""
    floors, count = system.sizes.copy(), len(system.system.names)
    if traced.tracer is not None:
        floors[:count] = traced.tracer.floors[:count]
    for event in traced.events:
        if event.type == "hopf":
            values, vectors = np.linalg.eig(event.node.slopes[:, :count])
            swing = np.abs(vectors[:, np.argmin(np.abs(values - 1j * event.frequency))])
            leads = system.leads[:count] & (swing > 0)
            if leads.any():
                floors[:count] = np.maximum(
                    floors[:count], swing * (floors[:count][leads] / swing[leads]).min()
                )
    return 0.2 * floors
