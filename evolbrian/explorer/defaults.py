"""Choices for a model that does not state them: where it starts, its ranges, its duration."""

import math

import numpy as np
from brian2 import volt

from evolbrian.dynamics.plane import Plane, default_box
from evolbrian.dynamics.search import ContinuumError, Search
from evolbrian.dynamics.stability import Equilibria
from evolbrian.dynamics.units import Span
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.results.axes import axis_of


def from_rest(neuron: Neuron) -> Neuron:
    """Brian2 starts unset variables at zero, which for a potential is far from rest."""
    system = System(neuron, time=0)
    for point in Equilibria.at(system, rests_of(system), {}):
        if point.stable and point.attainable:
            return neuron.with_parameters(**point.state)
    return neuron


def default_spans(system: System, names: list[str]) -> dict[str, Span]:
    """For parameters, and for state variables, whose ranges also frame the phase plane."""
    rests, first, spans = rests_of(system), system.names[0], {}
    for name in names:
        if name in system.names:
            box = default_box(Plane(system, list(dict.fromkeys([first, name]))), rests, {})
            span = box[int(name != first)]
        else:
            span = _parameter_span(system, name, rests)
        spans[name] = rounded_outward(*span)
    return spans


def time_scales(system: System) -> np.ndarray:
    """The time in which each variable forgets its start, in seconds; 0 if it does not."""
    decays = np.abs(np.diagonal(system.linearise(system.start, {})[1]))
    return np.divide(1, decays, out=np.zeros(len(decays)), where=decays > 1e-3)


def default_duration(system: System) -> float:
    longest = 30_000 * float(system.neuron.dt) if system.neuron.dt else 60
    slowest = time_scales(system).max()
    enough = min(12 * slowest, max(2, 2.5 * slowest)) or 0.3  # a burst takes about `slowest`
    return round_step(np.clip(enough, min(0.1, longest), longest))


def round_step(size: float) -> float:
    """The largest of 1, 2, 5, 10, 20... that is no more than `size`."""
    power = math.floor(math.log10(size) + 1e-9)
    return next(x for digit in (5, 2, 1) if (x := float(f"{digit}e{power}")) <= size * 1.00001)


def rounded_outward(low: float, high: float, parts: int = 20) -> Span:
    step = round_step((high - low) / parts)
    ends = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    return float(f"{ends[0]:.12g}"), float(f"{ends[1]:.12g}")


def _parameter_span(system: System, name: str, rests: np.ndarray) -> Span:
    value = float(system.values[name])
    if system.neuron.dimensions(name) == volt.dim and not 0 < value < 0.01:
        return value - 0.03, value + 0.03
    if value > 0 and name == "I":
        return 0, 2.5 * value
    if value:
        return (value / 5, 2.5 * value) if value > 0 else (2 * value, -value / 2)
    reach = _effective_change(system, name, rests) or axis_of(system.neuron, name).size
    return -reach / 4, reach


def _effective_change(system: System, name: str, rests: np.ndarray) -> float:
    """A round change of a parameter that shifts the first variable noticeably from rest."""
    state = next(iter(rests), system.start)
    slopes = system.linearise(state, {}, by=(name,))[1]
    with np.errstate(all="ignore"):
        try:
            shift = np.linalg.solve(slopes[:, :-1], slopes[:, -1])[0]
        except np.linalg.LinAlgError:
            return 0.0
        change = max(0.6 * abs(state[0]), 2 * system.sizes[0]) / abs(shift)
    return float(f"{change:.0e}") if np.isfinite(change) else 0.0


def rests_of(system: System) -> np.ndarray:
    try:
        return Search(system, {}, starts=64).at({})
    except ContinuumError:
        return np.empty((0, len(system.names)))
