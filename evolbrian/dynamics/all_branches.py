"""Find every branch of equilibria in a range, with no starting point given."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evolbrian.dynamics.branches import BranchTracer, Event
from evolbrian.dynamics.search import Search
from evolbrian.dynamics.tracing import (
    EVENT_STEP,
    FINISHED,
    MAX_STEP,
    STALLED,
    Curve,
    Node,
    Tracer,
)
from evolbrian.dynamics.units import Span
from evolbrian.flow.system import Changes, System

MAX_BRANCHES = 100
_OVERHANG = 3e-6  # of the range, and more than the outermost places below are short of its ends
_SAME_PLACE = 5 * EVENT_STEP
# Where in the range to look for equilibria: at both ends, and between them off round values,
# at which bifurcations of textbook models tend to lie.
_PLACES = np.concatenate([(np.arange(24) + 0.4142) / 24, [1 - 1e-6, 1e-6]])
# A briefer search at more places catches small closed branches.
_FINE_PLACES = (np.arange(128) + 0.7183) / 128


class Traced(NamedTuple):
    tracer: BranchTracer | None  # None if there is no equilibrium
    curves: list[Curve]
    events: list[Event]
    lost: list[np.ndarray]  # equilibria from which no branch was followed


def trace_branches(
    system: System,
    parameter: str,
    span: Span,
    spans: Mapping[str, Span],
    changes: Changes,
) -> Traced:
    inner_span, span = span, _with_overhang(system, parameter, span, changes)
    search = Search(system, spans, starts=64, iterations=40)
    brief = Search(system, spans, starts=12, iterations=25)
    seeds, spare = (
        _seeds(finder, changes, parameter, span[0] + places * (span[1] - span[0]))
        for finder, places in ((search, _PLACES), (brief, _FINE_PLACES))
    )
    if not seeds and not spare:
        return Traced(None, [], [], [])
    # An end of the range is often a pole, such as a time constant of 0.
    margin = 1e-3 * (span[1] - span[0])
    inner = [y for y in seeds if span[0] + margin < y[-1] < span[1] - margin]
    samples = np.array(inner or spare or seeds)[:, :-1]
    tracer = BranchTracer(system, {parameter: span}, changes, search, samples)
    traced = Traced(tracer, [], [], [])
    _follow_seeds(tracer, seeds, traced)
    for y in spare:  # nearly all are on a known branch, which a quick look settles
        if not any(tracer.covers(curve.ys, y, roughly=True) for curve in traced.curves):
            _follow_seeds(tracer, [y], traced)
    traced.lost[:] = [y for y in traced.lost if not is_covered(tracer, traced.curves, y)]
    # Where more than two branches meet, some cannot be followed into the point itself.
    meetings = [event.node.y for event in traced.events if event.type == "branch"]
    for curve in traced.curves:
        first, last = (
            FINISHED
            if end == STALLED and any(_is_beside(tracer, y, at) for at in meetings)
            else end
            for end, y in zip(curve.ends, curve.ys[[0, -1]], strict=True)
        )
        curve.ends = first, last
    return _within(traced, inner_span)


def _with_overhang(system: System, parameter: str, span: Span, changes: Changes) -> Span:
    """The range and a little more, so that a point at its end lies inside; but not past a pole."""
    overhang, ends = _OVERHANG * (span[1] - span[0]), []
    probe = system.start + 0.37 * system.sizes
    for end, outward in zip(span, (-overhang, overhang), strict=True):
        values = {**changes, parameter: np.array([end, end + outward])}
        linear = system.linearise(np.array([probe, probe]), values, (parameter,))
        # A rate that vanishes with the parameter makes a whole line of equilibria there.
        is_regular = np.isfinite(linear[1]).all() and (linear[1][0, :, :-1].any(axis=1)).all()
        ends.append(end + outward * bool(is_regular))
    return ends[0], ends[1]


def _within(traced: Traced, span: Span) -> Traced:
    """What lies in the overhang is dropped, or moved to the end of the range."""
    slack = 1e-8 * (span[1] - span[0])

    def is_inside(y: np.ndarray) -> bool:
        return bool(span[0] - slack <= y[-1] <= span[1] + slack)

    curves = []
    for curve in traced.curves:
        if (curve.ys[:, -1] > span[0]).any() and (curve.ys[:, -1] < span[1]).any():
            first, last = (
                end if is_inside(y) else None
                for end, y in zip(curve.ends, curve.ys[[0, -1]], strict=True)
            )
            nodes = [_clipped(traced.tracer, node, span) for node in curve.nodes]
            curves.append(Curve(nodes, (first, last)))
    events = [event for event in traced.events if is_inside(event.node.y)]
    return Traced(traced.tracer, curves, events, [y for y in traced.lost if is_inside(y)])


def _clipped(tracer: BranchTracer | None, node: Node, span: Span) -> Node:
    if tracer is None or span[0] <= node.y[-1] <= span[1]:
        return node
    at_end = np.append(node.y[:-1], np.clip(node.y[-1], *span))
    across = np.append(np.zeros(tracer.state_count), tracer.floors[-1])
    moved = tracer.correct(at_end, across * np.sign(node.tangent[-1]))
    return (
        moved if moved and tracer.distance(moved.y, at_end) < MAX_STEP else replace(node, y=at_end)
    )


def _seeds(search: Search, changes: Changes, name: str, values: np.ndarray) -> list[np.ndarray]:
    found = search.along(changes, name, values)
    return [np.append(x, value) for value, rows in zip(values, found, strict=True) for x in rows]


def _follow_seeds(tracer: BranchTracer, seeds: list[np.ndarray], traced: Traced) -> None:
    across = np.append(np.zeros(tracer.state_count), tracer.floors[-1])
    for rough in seeds:  # grows at branch points
        seed = node.y if (node := tracer.correct(rough, across)) else rough
        if (np.abs(seed) > tracer.limits).any() or is_covered(tracer, traced.curves, seed):
            continue
        curve = tracer.trace(seed) if len(traced.curves) < MAX_BRANCHES else None
        if curve is None or len(curve.nodes) < 2:
            traced.lost.append(seed)
            continue
        traced.curves.append(curve)
        for event in tracer.bifurcations(curve):
            if not any(_is_same(tracer, event, known) for known in traced.events):
                traced.events.append(event)
                if event.type == "branch":
                    seeds.extend(tracer.offshoots(event.node))


def is_covered(tracer: Tracer, curves: list[Curve], y: np.ndarray) -> bool:
    return any(tracer.covers(curve.ys, y) for curve in curves)


def _is_beside(tracer: Tracer, y: np.ndarray, point: np.ndarray) -> bool:
    """The arms of a pitchfork leave it sideways, so the parameter must be closer than the state."""
    is_level = abs(y[-1] - point[-1]) < _SAME_PLACE * tracer.floors[-1]
    return bool(is_level) and tracer.distance(y, point) < 10 * MAX_STEP


def _is_same(tracer: Tracer, one: Event, other: Event) -> bool:
    tolerance = _SAME_PLACE if one.type == "branch" else 1e-7
    return (
        one.type == other.type
        and tracer.distance(one.node.y, other.node.y) < tolerance
        and math.isclose(one.frequency, other.frequency, rel_tol=1e-3)
    )
