"""Where the multipliers of a family cross the unit circle.

Only the multipliers decide. The turns of the parameter do not: near a homoclinic orbit and along a
canard, it stands so still that its rounding errors would pass for folds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evolbrian.dynamics.cycles.collocation import Linearisation, Problem
from evolbrian.dynamics.cycles.stretch import Node, Stretch

FOLD, DOUBLING, TORUS = "fold of cycles", "period doubling", "torus"
BRANCHING, UNRESOLVED = "branching", "unresolved"
CRITICAL = {FOLD: 1.0, DOUBLING: -1.0}
MOVING = 1e-6  # of the parameter's range, in a step of length 1: less may be noise
# A multiplier this large at both ends of a step passes 1 and -1 right where the parameter turns.
_ABRUPT = 1e6
BLUR = 1e-5  # a multiplier that stays this close to the circle may cross it by its error alone


class Crossing(NamedTuple):
    type: str
    node: Node
    part: float = 1.0  # of its stretch


def determinant(multipliers: np.ndarray, critical: float) -> float:
    """A smooth function of the orbit that changes sign as a multiplier passes `critical`."""
    offsets = multipliers - critical
    size = min(np.log(np.abs(offsets) + 1e-300).sum(), 600)
    return float(np.sign(np.sign(offsets).prod().real) * np.exp(size))


def is_complex(multipliers: np.ndarray) -> np.ndarray:
    return np.abs(multipliers.imag) > 1e-5 * np.abs(multipliers)


class Signs(NamedTuple):
    """What the multipliers of one orbit say about a crossing nearby."""

    determinants: np.ndarray  # for a fold and a doubling, on a logarithmic scale far from 0
    distances: (
        np.ndarray
    )  # from 1, from -1, of a pair from the circle; signed, and stretched far off
    outside: int
    spirals: int  # those outside that are complex

    @staticmethod
    def of(node: Node) -> "Signs":
        values = node.multipliers
        determinants = np.arcsinh([determinant(values, critical) for critical in (1, -1)])
        nearest = np.abs(values - [[1], [-1]]).min(axis=1, initial=1) * np.sign(determinants)
        radii = np.abs(values[is_complex(values)]) - 1
        circle = radii[np.argmin(np.abs(radii))].clip(max=1) if len(radii) else np.nan
        distances = np.append(nearest, circle)
        distances = -np.sign(distances) * np.log1p(-np.abs(distances).clip(max=0.99))
        return Signs(determinants, distances, node.unstable, int((radii > 0).sum()))


def boldness(a: Signs, b: Signs) -> float:
    """Above 1, the multipliers change too much in a step to tell what happened in it."""
    flips = int((a.determinants * b.determinants < 0).sum())
    change = abs(b.outside - a.outside)
    is_plain = change == flips == 1 and a.spirals == b.spirals if flips else change in (0, 2)
    allowed = 0.6 + 0.7 * np.minimum(np.abs(a.determinants), np.abs(b.determinants))
    bold = float((np.abs(b.determinants - a.determinants) / allowed).max())
    return bold if is_plain else max(bold, 1.5)


def may_touch(problem: Problem, stretch: Stretch, signs: list[Signs]) -> bool:
    """Whether a multiplier that nears the circle could cross it and return within the stretch.

    `signs` are those of the last nodes, up to the two of the stretch.
    """
    distances = np.array([each.distances for each in signs])
    sizes, side = np.abs(distances), np.sign(distances[-1])
    is_nearing = ((sizes[1:] < 0.7 * sizes[:-1]) & (sizes[1:] < 2.5) & (sizes[1:] > BLUR)).any(
        axis=0
    )
    is_nearing &= distances[-2] * side > 0
    if not is_nearing.any() or (node := stretch.at(problem, 0.5, 1e-3)) is None:
        return False
    before, middle, after = sizes[-2], Signs.of(node).distances * side, sizes[-1]
    sag = 2 * (before + after) - 4 * middle  # of the parabola through the three
    lowest = before - (sag + before - after) ** 2 / (4 * sag)
    is_dip = (sag > np.abs(after - before)) & (lowest < 0.5 * np.minimum(before, after))
    return bool((is_nearing & is_dip).any())


def crossings(problem: Problem, stretch: Stretch) -> list[Crossing]:
    """In the order in which the family meets them."""
    return sorted(_crossings(problem, stretch), key=lambda crossing: crossing.part)


def _crossings(problem: Problem, stretch: Stretch) -> Iterator[Crossing]:
    a, b = stretch.start, stretch.stop
    flips = 0
    for kind, critical in CRITICAL.items():
        if (determinant(a.multipliers, critical) > 0) == (determinant(b.multipliers, critical) > 0):
            continue
        flips += 1
        turns = a.tangent[-1] * b.tangent[-1] < -((MOVING * problem.widths[0]) ** 2)
        if max(gap(a, critical), gap(b, critical)) > BLUR or (kind == FOLD and turns):
            yield _real_crossing(problem, stretch, kind)
    if abs(a.unstable - b.unstable) > flips:
        k = min(a.unstable, b.unstable) + flips

        def growth(node: Node) -> float:
            return float(np.log(np.abs(node.multipliers[k]) + 1e-300))

        if max(abs(growth(a)), abs(growth(b))) > BLUR:
            part, node = stretch.locate(problem, growth, lambda n: abs(growth(n)) < 1e-8) or (1, b)
            is_torus = abs(growth(node)) < 1e-4 and is_complex(node.multipliers)[k]
            yield Crossing(TORUS if is_torus else UNRESOLVED, node, part)


def gap(node: Node, critical: float) -> float:
    return float(np.abs(node.multipliers - critical).min(initial=np.inf))


def _real_crossing(problem: Problem, stretch: Stretch, kind: str) -> Crossing:
    a, b, critical = stretch.start, stretch.stop, CRITICAL[kind]
    before, after = (node.tangent[-1] / problem.widths[0] for node in (a, b))
    is_moving = min(abs(before), abs(after)) > MOVING
    sizes = [abs(determinant(node.multipliers, critical)) for node in (a, b)]
    if is_moving and before * after < 0 and min(sizes) > _ABRUPT:
        turn = stretch.locate(
            problem,
            lambda node: node.tangent[-1],
            lambda node: abs(node.tangent[-1]) < 1e-7 * problem.widths[0],
        )
        return Crossing(kind, turn[1], turn[0]) if turn else Crossing(UNRESOLVED, b)
    close = 2e-7 * min(1, gap(a, critical) + gap(b, critical))
    # A determinant that changes by orders of magnitude is better interpolated by its logarithm.
    size = 3 * min(sizes) + 1e-300
    part, node = stretch.locate(
        problem,
        lambda node: float(np.arcsinh(determinant(node.multipliers, critical) / size)),
        lambda node: gap(node, critical) < close,
    ) or (1, b)
    if not gap(node, critical) < 0.02:
        return Crossing(UNRESOLVED, node, part)
    if kind != FOLD:
        return Crossing(kind, node, part)
    # With a symmetry, the parameter runs straight on through a multiplier of 1.
    if is_moving:
        branches = before * after > 0 and (node.value - a.value) * (b.value - node.value) >= 0
    else:
        branches = _is_singular(problem, stretch, node)
    return Crossing(BRANCHING if branches else FOLD, node, part)


def _is_singular(problem: Problem, stretch: Stretch, node: Node) -> bool:
    """Whether the equations leave a second direction free, which they do not at a fold."""
    far = max(stretch.start, stretch.stop, key=lambda end: gap(end, 1))
    rows = stretch.guess(problem, 0.5)[1]
    try:
        here, there = (
            problem.metric(n.orbit) @ Linearisation(problem, n.orbit, rows).free_direction() ** 2
            for n in (node, far)
        )
    except np.linalg.LinAlgError:
        return True
    return bool(here / there > max(1e3, min(gap(far, 1), 1) / (gap(node, 1) + 1e-9)))
