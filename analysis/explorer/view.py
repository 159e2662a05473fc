"""Everything that decides what the explorer shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from brian2 import second, volt

from evolbrian.dynamics.plane import choose_variables
from evolbrian.dynamics.search import ContinuumError, Search
from evolbrian.dynamics.symbolic import DEFAULT_DT
from evolbrian.dynamics.system import System
from evolbrian.dynamics.units import Axis, Span, axis_of, si_spans
from evolbrian.errors import ModelError, SettingError, check_choice
from evolbrian.neurons import Neuron
from evolbrian.neurons.quantities import positive_setting

DIAGRAMS = ("bifurcation", "frequency", "set point")
MAX_STEPS = 1_000_000
_DEFAULT_STEPS = 3000


@dataclass
class View:
    neuron: Neuron  # with the present values of the sliders
    parameter: str  # on the horizontal axis of the diagram
    diagram: str
    variables: list[str]  # of the time course and the phase plane
    spans: dict[str, Span]  # of the sliders
    sliders: dict[str, Axis]
    duration: float
    caption: str

    @property
    def dt(self) -> float:
        return float(self.neuron.dt or DEFAULT_DT)

    @property
    def steps(self) -> int:
        return round(self.duration / self.dt)

    @property
    def values(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.neuron.parameters.items()}

    def axis(self, name: str, typical: Any) -> Axis:
        """The unit for any name: that of a slider of the same kind, which a saved view keeps."""
        own = axis_of(self.neuron, name, typical)
        alike = (axis for axis in self.sliders.values() if axis.dimensions == own.dimensions)
        return self.sliders.get(name) or next(alike, own)._replace(name=name)

    def system(self) -> System:
        """A model that depends on time is analysed as it is at the end of the time course."""
        return System(self.neuron, time=self.duration * second)


def make_view(
    neuron: Neuron,
    parameter: str | None = None,
    ranges: Any = None,
    x: str | None = None,
    y: str | None = None,
    duration: Any = None,
    diagram: str | None = None,
    caption: str = "",
) -> View:
    """Check the choices that were made, and make the others."""
    names = [name for name in neuron.parameters if name in neuron.identifiers]
    if not names:
        raise ModelError(f"{neuron.name} has no parameter to explore.")
    dt = float(neuron.dt or DEFAULT_DT)
    length = (
        _DEFAULT_STEPS * dt if duration is None else positive_setting("duration", duration, second)
    )
    if not 10 <= length / dt <= MAX_STEPS:
        raise SettingError(f"duration must be 10 to {MAX_STEPS:,} steps of {dt * second}.")
    system = System(neuron, time=length * second)
    given = si_spans(neuron, ranges)
    for name in given:
        check_choice("slider", name, names)
    inputs = sorted(names, key=lambda name: (name != "I", not name.lower().startswith("i")))
    parameter = check_choice("parameter", parameter or inputs[0], names)
    spans = {}
    for name in dict.fromkeys([parameter, *names]):
        value = float(neuron.parameters[name])
        low, high = given.get(name) or _default_span(system, name, value)
        spans[name] = min(low, value), max(high, value)
    if diagram is None:
        diagram = "frequency" if neuron.reset else "bifurcation"
    return View(
        neuron,
        parameter,
        check_choice("diagram", diagram, DIAGRAMS),
        choose_variables(system, x, y),
        spans,
        {name: axis_of(neuron, name, span) for name, span in spans.items()},
        length,
        str(caption),
    )


def _default_span(system: System, name: str, value: float) -> Span:
    dimensions = system.neuron.dimensions(name)
    if dimensions == volt.dim and not 0 < value < 0.01:
        return value - 0.03, value + 0.03
    if value:
        return (value / 10, 2.5 * value) if value > 0 else (2 * value, -value / 2)
    reach = _effective_change(system, name) or axis_of(system.neuron, name).size
    return -reach / 4, reach


def _effective_change(system: System, name: str) -> float:
    """A round change of a parameter that shifts the first variable noticeably from rest."""
    try:
        state = next(iter(Search(system, {}, starts=64).at({})), system.start)
    except ContinuumError:
        state = system.start
    slopes = system.linearise(state, {}, by=(name,))[1]
    with np.errstate(all="ignore"):
        try:
            shift = np.linalg.solve(slopes[:, :-1], slopes[:, -1])[0]
        except np.linalg.LinAlgError:
            return 0.0
        change = max(0.6 * abs(state[0]), 2 * system.sizes[0]) / abs(shift)
    return float(f"{change:.0e}") if np.isfinite(change) else 0.0
