"""Everything that decides what the explorer shows."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from brian2 import Quantity, second

from evolbrian.dynamics.plane import choose_variables
from evolbrian.dynamics.units import Span, si_spans
from evolbrian.errors import ModelError, SettingError, SimulationError, check_choice
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.model.group import check_time_step
from evolbrian.model.quantities import positive_setting
from evolbrian.results.axes import Axis, axis_of
from evolbrian.simulation import simulate

from .defaults import default_span, from_rest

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
    dt: float
    caption: str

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
    dt: Any = None,
) -> View:
    """Check the choices that were made, and make the others."""
    neuron = neuron.for_groups()
    names = [name for name in neuron.parameters if name in neuron.identifiers]
    if not names:
        raise ModelError(f"{neuron.name} has no parameter to explore.")
    step = positive_setting(
        "dt", dt if dt is not None else neuron.dt or DEFAULT_DT * second, second
    )
    check_time_step(neuron, step)
    length = _DEFAULT_STEPS * step
    if duration is not None:
        length = positive_setting("duration", duration, second)
    if not 10 <= length / step <= MAX_STEPS:
        raise SettingError(f"duration must be 10 to {MAX_STEPS:,} steps of {step * second}.")
    system = System(neuron, time=length * second)
    given = si_spans(neuron, ranges)
    for name in given:
        check_choice("slider", name, names)
    inputs = sorted(names, key=lambda name: (name != "I", not name.lower().startswith("i")))
    parameter = check_choice("parameter", parameter or inputs[0], names)
    spans = {}
    for name in dict.fromkeys([parameter, *names]):
        value = float(neuron.parameters[name])
        low, high = given.get(name) or default_span(system, name, value)
        spans[name] = min(low, value), max(high, value)
    neuron = from_rest(system)
    if dt is None and neuron.dt is None:
        trials = {parameter: Quantity(spans[parameter], dim=neuron.dimensions(parameter))}
        with suppress(ModelError, SimulationError):
            run = simulate(neuron, 1000 * step * second, sweep=trials, seed=0, progress=False)
            settings = json.loads(run.attrs["settings"])
            step = settings["dt_ms"] / 1e3
            if not neuron.equations.is_stochastic:
                neuron = neuron.derive(method=settings["method"])
        length = min(length, 3 * _DEFAULT_STEPS * step) if duration is None else length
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
        step,
        str(caption),
    )
