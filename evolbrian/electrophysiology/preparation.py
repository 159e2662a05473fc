"""A model made ready for the bench: its potential, its input, its rest, and how to run it."""

import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy
from brian2 import Quantity, second, volt
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str

from evolbrian.electrophysiology.recording import Recording, with_unit
from evolbrian.errors import ModelError, SettingError, unknown_name
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.model import Neuron
from evolbrian.model.ports import rewritten
from evolbrian.model.quantities import as_quantity, positive_setting
from evolbrian.model.values import UnknownAtStart, start_value
from evolbrian.results.axes import Axis, axis_of
from evolbrian.simulation import simulate

#: The input of a fitted model that takes amperes where its own `I` does not.
CELL_CURRENT = "I_cell"
_PASSED_ON = ("dt", "seed", "backend", "workers", "executor", "progress")
_SETTLING_SECONDS = (0.25, 1, 4, 16, 64)
_STILL = 1e-5  # of the size of a variable, over the second half of a run


@dataclass(frozen=True)
class Preparation:
    neuron: Neuron
    potential: str
    input: str
    options: dict[str, Any]  # of `simulate`

    @classmethod
    def of(
        cls,
        model: Model,
        /,
        *,
        parameters: Values | None = None,
        variable: str | None = None,
        target: str | None = None,
        threshold: str | None = None,
        **options: Any,
    ) -> Self:
        own = list(inspect.signature(cls.of).parameters)[1:-1]
        for name in options.keys() - set(_PASSED_ON):
            raise SettingError(unknown_name("option", name, [*own, *_PASSED_ON]))
        neuron = counting_spikes(as_neuron(model, parameters), threshold)
        neuron.refuse_timed_arrays("a measurement")
        moving = [name for name in neuron.states if name in neuron.equations.diff_eq_names]
        variable = variable or next((n for n in ("v", "V", "vm", *moving) if n in moving), "v")
        if variable not in moving:
            raise SettingError(unknown_name("membrane potential", variable, moving))
        target = target or (CELL_CURRENT if CELL_CURRENT in neuron.parameters else "I")
        if target not in neuron.parameters:
            hint = unknown_name("input", target, neuron.parameters)
            raise SettingError(f"{hint} Name the parameter that takes the current with target=...")
        return cls(neuron, variable, target, options)

    def with_parameters(self, **values: Any) -> Self:
        return replace(self, neuron=self.neuron.with_parameters(**values))

    def simulate(self, duration: Any, stimulus: Any = None, **options: Any) -> Any:
        return simulate(self.neuron, duration, stimulus, **self.options | options)

    def record(self, duration: Any, stimulus: Any, **options: Any) -> Recording:
        """A sweep for each run. The current is what the stimulus adds to the model's own."""
        run = self.simulate(duration, stimulus, record=[self.potential, self.input], **options)
        voltage, current = (
            with_unit(run[name]).reshape(-1, run.sizes["time"])
            for name in (self.potential, self.input)
        )
        spikes = [np.zeros(0)] * len(voltage)
        if "spike_times" in run and run.sizes["spike"]:
            spikes = [
                row[np.isfinite(row)] for row in run.spike_times.values.reshape(len(voltage), -1)
            ]
        return Recording(
            voltage,
            current - self.neuron.parameters[self.input],
            float(run.time[1]) * second,
            spike_times=[times * second for times in spikes],
            name=self.neuron.name,
        )

    @property
    def interval(self) -> float:
        """The time between samples, of which every duration is a multiple."""
        stated = self.options.get("dt") or self.neuron.dt
        return DEFAULT_DT if stated is None else positive_setting("dt", stated, second)

    def whole(self, seconds: float) -> Quantity:
        return np.ceil(seconds / self.interval - 1e-6) * self.interval * second

    @property
    def voltage(self) -> Axis:
        return axis_of(self.neuron, self.potential)

    @property
    def current(self) -> Axis:
        return axis_of(self.neuron, self.input, self.usual_current)

    def amplitudes(self, name: str, values: Any, axis: Axis | None = None) -> Quantity:
        return as_quantity(name, values, (axis or self.current).dimensions, SettingError)

    @cached_property
    def millivolt(self) -> float:
        """What a millivolt is to the potential, which may count them, or run from 0 to 1."""
        if self.neuron.dimensions(self.potential) == volt.dim:
            return 1e-3
        return 1.0 if abs(self._at_start(self.potential) or 0) > 20 else 0.01

    @cached_property
    def responsiveness(self) -> str:
        """Code for the potential's rate of change for each unit of input: 1/C."""
        rates = dict(self.neuron.equations.get_substituted_expressions())
        rate = str_to_sympy(rates[self.potential].code)
        return str(sympy_to_str(sympy.diff(rate, str_to_sympy(self.input))))

    @cached_property
    def usual_current(self) -> float:
        """A scale to start searches from: what moves the potential by a millivolt a millisecond."""
        slope = None if "Derivative" in self.responsiveness else self._at_start(self.responsiveness)
        own = abs(float(self.neuron.parameters[self.input]))
        return (
            1e3 * self.millivolt / abs(slope)
            if slope
            else own or axis_of(self.neuron, self.input).size
        )

    def _at_start(self, code: str) -> float | None:
        try:
            return float(start_value(self.neuron, code))
        except UnknownAtStart:
            return None

    def require_spikes(self) -> Self:
        if self.neuron.threshold is None:
            raise ModelError(
                f"{self.neuron.name} has no threshold. Give one, as in threshold='v > 0*mV'."
            )
        return self

    def calm(self) -> Self:
        """The same without its noise."""
        return replace(self, neuron=without_noise(self.neuron))

    def at_rest(self) -> Self:
        """The same, starting where it settles with no stimulus."""
        if self.neuron.equations.is_stochastic:
            return self.with_parameters(**_numbers(self.calm().at_rest().neuron.initial))
        states, cell = self.neuron.states, self
        for seconds in _SETTLING_SECONDS if states else ():
            run = cell.simulate(self.whole(seconds), record_dt=self.whole(seconds / 200))
            late = run.isel(time=slice(run.sizes["time"] // 2, None))
            if "spike_times" in run and (run.spike_times > seconds / 2).sum() > 2:
                break
            sizes = {name: np.abs(run[name].values).max() for name in states}
            moving = {n for n in states if np.ptp(late[n].values) > _STILL * sizes[n] + 1e-30}
            if self.potential in states and not np.ptp(run[self.potential].values):
                return cell  # what still moves, as Evol's gain does, has no rest to reach
            cell = cell.with_parameters(**{name: with_unit(late[name])[-1] for name in states})
            if not moving:
                return cell
        if not states:
            return self
        raise ModelError(
            f"{self.neuron.name} does not come to rest. Give it a holding current, as in "
            f"parameters={{'{self.input}': ...}}."
        )


def without_noise(neuron: Neuron) -> Neuron:
    calm = dict.fromkeys(neuron.equations.stochastic_variables, "(0*second**-0.5)")
    return neuron.derive(equations=rewritten(neuron, calm)) if calm else neuron


def _numbers(values: Values) -> Values:
    return {name: value for name, value in values.items() if not isinstance(value, str)}
