"""Choices for a model that does not state them: where it starts, and its sliders."""

import numpy as np
from brian2 import volt

from evolbrian.dynamics.search import ContinuumError, Search
from evolbrian.dynamics.stability import Equilibria
from evolbrian.dynamics.units import Span
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.results.axes import axis_of


def from_rest(system: System) -> Neuron:
    """Brian2 starts unset variables at zero, which for a potential is far from rest."""
    if not system.start.any():
        for point in Equilibria.at(system, _rests(system), {}):
            if point.stable and point.attainable:
                return system.neuron.with_parameters(**point.state)
    return system.neuron


def default_span(system: System, name: str, value: float) -> Span:
    dimensions = system.neuron.dimensions(name)
    if dimensions == volt.dim and not 0 < value < 0.01:
        return value - 0.03, value + 0.03
    if value > 0 and name == "I":
        return 0, 2.5 * value
    if value:
        return (value / 10, 2.5 * value) if value > 0 else (2 * value, -value / 2)
    reach = _effective_change(system, name) or axis_of(system.neuron, name).size
    return -reach / 4, reach


def _effective_change(system: System, name: str) -> float:
    """A round change of a parameter that shifts the first variable noticeably from rest."""
    state = next(iter(_rests(system)), system.start)
    slopes = system.linearise(state, {}, by=(name,))[1]
    with np.errstate(all="ignore"):
        try:
            shift = np.linalg.solve(slopes[:, :-1], slopes[:, -1])[0]
        except np.linalg.LinAlgError:
            return 0.0
        change = max(0.6 * abs(state[0]), 2 * system.sizes[0]) / abs(shift)
    return float(f"{change:.0e}") if np.isfinite(change) else 0.0


def _rests(system: System) -> np.ndarray:
    try:
        return Search(system, {}, starts=64).at({})
    except ContinuumError:
        return np.empty((0, len(system.names)))
