"""The numbers behind the panels: quick ones for each move, and slow ones for the diagram."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from evolbrian.dynamics.all_branches import trace_branches
from evolbrian.dynamics.diagram import BifurcationDiagram
from evolbrian.dynamics.firing import REGIMES, late_mean, measure_firing
from evolbrian.dynamics.one_parameter import as_diagram
from evolbrian.dynamics.plane import Plane
from evolbrian.dynamics.search import ContinuumError, Search
from evolbrian.dynamics.stability import Equilibria
from evolbrian.errors import ModelError
from evolbrian.flow.system import sorted_eigenvalues
from evolbrian.forms import counting_spikes

from .time_course import Course, Stepper
from .view import View

_SWEEP_VALUES = 41
_PATH_SAMPLES = 60

type GiveWay = Callable[[], None]


@dataclass(frozen=True)
class Outcome:
    """A time course, and what its second half settles to."""

    course: Course
    rate: float
    regime: str
    swing: tuple[float, float]  # of the first shown variable; NaN unless it oscillates
    set_point: float  # of the last shown variable; NaN while it still drifts


@dataclass(frozen=True)
class Snapshot:
    outcome: Outcome
    equilibria: Equilibria
    #: With no equilibrium, the eigenvalues of the Jacobian at moments along the time course.
    moving_eigenvalues: np.ndarray


@dataclass(frozen=True)
class Overview:
    """The model across the range of the diagram's parameter."""

    bifurcations: BifurcationDiagram | str  # or why there is none
    values: np.ndarray
    outcomes: list[Outcome]


class Calculator:
    """Holds what is derived once from the equations; the views it is given differ in values."""

    def __init__(self, view: View) -> None:
        self.system = view.system()
        self.plane = Plane(self.system, view.variables)
        self.search = Search(self.system, {}, starts=48, iterations=20)
        self.stepper = Stepper(counting_spikes(view.neuron))

    def outcome(self, view: View, give_way: GiveWay = lambda: None) -> Outcome:
        course = self.stepper.run(view.neuron, view.steps, view.dt, give_way)
        if course.diverged:
            return Outcome(course, np.nan, "diverges", (np.nan, np.nan), np.nan)
        late = np.array([course.traces[name][view.steps // 2 :] for name in view.variables])
        firing = measure_firing(course.spike_times, view.duration / 2, view.duration, view.dt)
        low, high = late[0].min(), late[0].max()
        crossings = np.count_nonzero(np.diff(late[0] > (low + high) / 2))
        swing = (low, high) if crossings > 1 else (np.nan, np.nan)
        regime, set_point = REGIMES[firing.regime], float(late_mean(late[-1]))
        return Outcome(course, float(firing.rate), regime, swing, set_point)

    def snapshot(self, view: View, outcome: Outcome) -> Snapshot:
        system, values, course = self.system, view.values, outcome.course
        states = np.empty((0, len(system.names)))
        with suppress(ContinuumError):
            states = self.search.at(values)
        moving = np.zeros(0, complex)
        if not len(states) and len(course.time):
            last = (len(course.time) - 1) // (2 if course.diverged else 1)
            moments = np.linspace(0, last, _PATH_SAMPLES).astype(int)
            path = np.stack([course.traces[name][moments] for name in system.names], axis=-1)
            slopes = system.linearise(path, values | {"t": course.time[moments]})[1]
            moving = sorted_eigenvalues(slopes).ravel()
        return Snapshot(outcome, Equilibria.at(system, states, values), moving)

    def overview(self, view: View, give_way: GiveWay) -> Overview:
        name, axis = view.parameter, view.sliders[view.parameter]
        span = view.spans[name]
        bifurcations: BifurcationDiagram | str = f"{name} moves no equilibrium"
        if self.system.uses(name):
            try:
                traced = trace_branches(self.system, name, span, {}, view.values, give_way)
                bifurcations = as_diagram(self.system, axis, span, traced)
            except ContinuumError:
                bifurcations = "the equilibria are not isolated"
        values, outcomes = [], []
        for value in np.linspace(span[0], span[1], _SWEEP_VALUES):
            with suppress(ModelError):  # outside the model's domain
                neuron = view.neuron.with_parameters(**{name: axis.quantity(value)})
                outcome = self.outcome(replace(view, neuron=neuron), give_way)
                outcomes.append(replace(outcome, course=_extremes(outcome.course)))
                values.append(value)
        return Overview(bifurcations, np.array(values), outcomes)


def _extremes(course: Course) -> Course:
    """Only the lowest and highest value of each trace, which is all that an overview needs."""
    traces = {
        n: np.sort(trace)[[0, -1] if len(trace) else []] for n, trace in course.traces.items()
    }
    return course._replace(time=course.time[:0], traces=traces)
