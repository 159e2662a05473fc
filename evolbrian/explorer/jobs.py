"""The numbers behind the panels, from the functions that scripts call.

Each job's key holds only what its result depends on, so that a diagram outlasts a move along it.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from brian2 import second

import evolbrian as eb
from evolbrian.dynamics.plane import Plane
from evolbrian.dynamics.search import ContinuumError, Search
from evolbrian.dynamics.stability import Equilibria
from evolbrian.dynamics.units import Span
from evolbrian.errors import ModelError, SimulationError
from evolbrian.explorer.calculator import Job
from evolbrian.explorer.defaults import round_step
from evolbrian.explorer.view import View
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.flow.system import System, sorted_eigenvalues
from evolbrian.model import Neuron

ARROWS = 13
_GRID = 48
_SWEEP_VALUES, _SET_POINTS, _MAP_VALUES = 41, 15, 25
_QUICK_SAMPLES = 100_000  # a longer time course is a slow job
_FEWEST_SAMPLES, _MOST_SAMPLES = 2000, 500_000
_ALONG_THE_PARAMETER = ("bifurcation", "frequency")
_QUIET = {"seed": 0, "progress": False}  # the same noise at each move


class Course(NamedTuple):
    time: np.ndarray
    traces: dict[str, np.ndarray]
    spike_times: np.ndarray
    failure: str  # why it ends early, if it does


class Fate(NamedTuple):
    regime: str
    is_settled: bool
    rate: float = 0
    swing: Span = (0, 0)  # of the first variable that is shown, in an oscillation with no spikes


class Portrait(NamedTuple):
    places: np.ndarray  # of the arrows
    rates: np.ndarray
    nullclines: list[np.ndarray]
    box: np.ndarray


def _key(view: View, changes: Mapping[str, float], *more: Hashable) -> Hashable:
    return view.source, view.frozen, frozenset(changes.items()), *more


def _apart_from(view: View, *names: str | None) -> dict[str, float]:
    """The changes that a diagram across `names` depends on: not those, and not the start."""
    left_out = {*names, *view.moving}
    return {name: value for name, value in view.changes.items() if name not in left_out}


def _moment(view: View) -> float:
    """A model that depends on the time is analysed as it is at the end of the time course."""
    return view.duration if "t" in view.source.neuron.identifiers else 0


def course(view: View) -> Job:
    key = _key(
        view, view.changes, view.duration, view.dt, repr(view.stimulus and view.stimulus.to_json())
    )
    samples = view.duration / _sample_interval(view) * len(view.neuron.states)
    return Job(_course, key, (view,), lane="runs" if samples > _QUICK_SAMPLES else None, rank=0)


def _sample_interval(view: View) -> float:
    unstated = min(DEFAULT_DT, round_step(view.duration / _FEWEST_SAMPLES))
    step = view.dt or float(view.neuron.dt or unstated)
    return step * np.ceil(view.duration / step / _MOST_SAMPLES)


def _course(view: View) -> Course:
    """A run that stops being finite is shown for as long as it is."""
    interval, failure = _sample_interval(view), ""
    options = _QUIET | {"dt": view.dt and view.dt * second, "record_dt": interval * second}
    samples = max(2, round(view.duration / interval))
    while True:
        try:
            run = eb.simulate(view.neuron, samples * interval * second, view.stimulus, **options)
            break
        except SimulationError as error:
            sound = 0.98 * (error.time or 0) / interval if not failure else 0
            failure, samples = failure or str(error), int(min(sound, samples - 1)) or samples // 2
            if samples < 2:
                raise
    traces = {n: run[f"{n}_trace" if f"{n}_trace" in run else n].values for n in view.neuron.states}
    spikes = run["spike_times"].values if "spike_times" in run else np.zeros(0)
    return Course(run["time"].values, traces, spikes[np.isfinite(spikes)], failure)


@lru_cache(maxsize=16)
def _flow(model: Neuron, moment: float) -> tuple[System, Search]:
    """Derived once from the equations, because that takes longer than a move may."""
    system = System(model, time=moment * second)
    return system, Search(system, {}, starts=48, iterations=25)


def _flow_of(view: View) -> tuple[System, Search, dict[str, float]]:
    system, search = _flow(view.source.holding(view.frozen), _moment(view))
    return system, search, _apart_from(view)


def equilibria(view: View) -> Job:
    return Job(_equilibria, _key(view, _apart_from(view), _moment(view)), (view,), lane=None)


def _equilibria(view: View) -> Equilibria:
    system, search, changes = _flow_of(view)
    states = np.empty((0, len(system.names)))
    with suppress(ContinuumError):
        states = search.at(changes)
    return Equilibria.at(system, states, changes)


def eigenvalues_at(view: View, state: Mapping[str, float]) -> Job:
    point = tuple(state[name] for name in view.moving)
    key = _key(view, _apart_from(view), _moment(view), point)
    return Job(_eigenvalues_at, key, (view, point), lane=None)


def _eigenvalues_at(view: View, point: tuple[float, ...]) -> np.ndarray:
    system, _, changes = _flow_of(view)
    return sorted_eigenvalues(system.linearise(np.array(point), changes)[1])


def portrait(view: View, x_span: Span, y_span: Span | None) -> Job:
    """On a phase line, a `y_span` of None is chosen to suit the rate."""
    key = _key(view, _apart_from(view), _moment(view), view.variables, x_span, y_span)
    return Job(_portrait, key, (view, x_span, y_span), lane=None)


def _portrait(view: View, x_span: Span, y_span: Span | None) -> Portrait:
    system, _, changes = _flow_of(view)
    plane, box = Plane(system, list(view.variables)), np.array([x_span, y_span or (0, 1)], float)
    # Each point of the grid costs a Jacobian of the whole model.
    resolution = int(np.clip(5 * _GRID // len(system.names), 12, _GRID))
    inner = box + np.ptp(box, axis=1, keepdims=True) * [0.5, -0.5] / ARROWS
    return Portrait(
        *plane.field(inner, ARROWS, changes), plane.nullclines(box, resolution, changes), box
    )


def state_in_plane(view: View, place: Mapping[str, float]) -> dict[str, float]:
    """With the other variables at their steady states, which is where the nullclines have them."""
    if len(place) < len(view.moving):
        with suppress(ModelError):
            neuron = view.with_values(place).neuron
            for point in eb.equilibria(neuron, frozen=place, time=_moment(view) * second)[:1]:
                return {**place, **{name: float(value) for name, value in point.state.items()}}
    return dict(place)


def _has_orbits(view: View) -> bool:
    """A model with a longest step, as the Evol paper's have, is not meant as a smooth flow."""
    return view.neuron.max_dt is None


def continuation(view: View, name: str, span: Span, cycles: bool) -> Job:
    changes, cycles = _apart_from(view, name), cycles and _has_orbits(view)
    key = _key(view, changes, _moment(view), name, span, cycles)
    call = Job(_continuation, key, (view, changes, name, span, cycles))
    return Job(_kept, key, (call,), rank=int(cycles))


@lru_cache(maxsize=8)
def _kept(job: Job) -> Any:
    """A diagram stays in the process that made it too, where its orbits are quick to find."""
    return job.run()


def _continuation(
    view: View, changes: Mapping[str, float], name: str, span: Span, cycles: bool
) -> Any:
    neuron, ends = view.neuron_with(changes), view.axis(name).quantity(span)
    return eb.continuation(neuron, name, *ends, time=_moment(view) * second, cycles=cycles)


def cycles(view: View) -> Job:
    """The periodic orbits at the present values, from the diagram that holds these."""
    value, zoom = view.value(view.parameter), view.zoom.get("diagram.x")
    is_zoomed = zoom and view.diagram in _ALONG_THE_PARAMETER and zoom[0] <= value <= zoom[1]
    span = zoom if zoom and is_zoomed else view.span(view.parameter)
    diagram = continuation(view, view.parameter, span, cycles=True)
    if not _has_orbits(view):
        return Job(list, (), (), lane=None)
    return Job(_cycles, (diagram.key, value), (*diagram.arguments, value), rank=2)


def _cycles(diagram: Job, value: float) -> list[Any]:
    found = _kept(diagram)
    if isinstance(found, Exception) or not found.families:
        return []
    return list(found.cycles_at(found.parameter.quantity(value)))


def curves(view: View, spans: Mapping[str, Span], cycles: bool) -> Job:
    changes, cycles = _apart_from(view, *spans), cycles and _has_orbits(view)
    key = _key(view, changes, _moment(view), *spans.items(), cycles)
    return Job(_curves, key, (view, changes, spans, cycles), rank=3 * cycles)


def _curves(
    view: View, changes: Mapping[str, float], spans: Mapping[str, Span], cycles: bool
) -> Any:
    varied = {name: tuple(view.axis(name).quantity(span)) for name, span in spans.items()}
    neuron, time = view.neuron_with(changes), _moment(view) * second
    return eb.bifurcation_curves(neuron, varied, time=time, cycles=cycles)


def _sweep(function: Any, view: View, spans: Mapping[str, Span], *more: Hashable) -> Job:
    changes = _apart_from(view, *spans)
    key = _key(view, changes, view.dt, *spans.items(), *more)
    return Job(function, key, (view, changes, spans, *more))


def _allowed(view: View, changes: Mapping[str, float], name: str, span: Span, count: int) -> Any:
    """Evenly spaced values, less those that the model's constraints refuse."""
    values = []
    for value in np.linspace(span[0], span[1], count):
        with suppress(ModelError):
            view.neuron_with({**changes, name: value})
            values.append(value)
    return view.axis(name).quantity(values)


def _options(view: View) -> dict[str, Any]:
    return _QUIET | {"workers": 1} | ({"dt": view.dt * second} if view.dt else {})


def rates(view: View, span: Span) -> Job:
    return _sweep(_rates, view, {view.parameter: span})


def _rates(view: View, changes: Mapping[str, float], spans: Mapping[str, Span]) -> Any:
    ((name, span),) = spans.items()
    values = _allowed(view, changes, name, span, _SWEEP_VALUES)
    return eb.fi_curve(view.neuron_with(changes), name, values, **_options(view))


def set_points(view: View, span: Span) -> Job:
    return _sweep(_set_points, view, {view.parameter: span}, view.variables[-1])


def _set_points(
    view: View, changes: Mapping[str, float], spans: Mapping[str, Span], variable: str
) -> Any:
    ((name, span),) = spans.items()
    values = _allowed(view, changes, name, span, _SET_POINTS)
    return eb.set_point(view.neuron_with(changes), name, values, variable, **_options(view))


def regimes(view: View, spans: Mapping[str, Span]) -> Job:
    return _sweep(_regimes, view, spans)


def _regimes(view: View, changes: Mapping[str, float], spans: Mapping[str, Span]) -> Any:
    sweep = {n: _allowed(view, changes, n, span, _MAP_VALUES) for n, span in spans.items()}
    return eb.regime_map(view.neuron_with(changes), sweep, **_options(view))


def fate(view: View) -> Job:
    """What the run settles to, however long that takes."""
    return Job(_fate, _key(view, view.changes, view.dt, view.variables[0]), (view,), "runs")


def _fate(view: View) -> Fate:
    name, options = view.parameter, _options(view) | {"hysteresis": False}
    here = view.neuron, name, view.axis(name).quantity([view.value(name)])
    if view.neuron.threshold:
        firing = eb.fi_curve(*here, **options).data
        if (regime := firing["regime"].item()) != "oscillating":
            return Fate(regime, firing["settled"].item(), rate=firing["rate"].item())
    data = eb.envelope(*here, view.variables[0], **options).data
    swing = data["low"].item(), data["high"].item()
    is_still = np.ptp(swing) < 1e-3 * np.ptp(view.spans[view.variables[0]])
    regime = "silent" if is_still and not view.neuron.threshold else "oscillating"
    return Fate(regime, data["settled"].item(), swing=swing)
