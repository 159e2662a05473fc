"""The stimuli of the patch-clamp bench: pulses, chirps, kicks, conductances and clamps."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from brian2 import Hz, Quantity, second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.errors import ModelError, SettingError
from evolbrian.forms import Model, as_neuron
from evolbrian.model import Neuron
from evolbrian.model.ports import extend
from evolbrian.model.quantities import as_quantity, unit_name
from evolbrian.simulation.stimuli import Stimulus, share_between, steps_until

_DIMENSIONS = Stimulus.dimensions | {"width": second.dim, "count": DIMENSIONLESS}


class Pulse(Stimulus):
    """`amplitude` from `start`, for `width`."""

    dimensions: ClassVar[dict[str, Any]] = _DIMENSIONS

    def __init__(self, amplitude: Any, start: Any, width: Any, *, target: str = "I") -> None:
        code = f"value = amplitude*{share_between('start', '(start + width)')}"
        super().__init__(code, target, amplitude=amplitude, start=start, width=width)

    def check_values(self, values: Mapping[str, np.ndarray], dt: float) -> None:
        super().check_values(values, dt)
        if np.any(values["width"] <= 0):
            raise SettingError("width of Pulse must be positive.")


class Train(Stimulus):
    """Pulses of `amplitude` and `width` at `frequency` from `start` on, and at most `count`."""

    dimensions: ClassVar[dict[str, Any]] = _DIMENSIONS

    def __init__(
        self,
        amplitude: Any,
        frequency: Any,
        width: Any,
        count: Any = None,
        start: Any = 0 * second,
        *,
        target: str = "I",
    ) -> None:
        def time_on(steps: str) -> str:
            """In periods, up to that step."""
            periods = f"({steps} - {steps_until('start')})*dt*frequency"
            cycles = f"clip({periods}, 0.0, {'inf' if count is None else 'count'})"
            whole, duty = f"floor({cycles})", "width*frequency"
            return f"({whole}*{duty} + clip({cycles} - {whole}, 0.0, {duty}))"

        share = f"({time_on('t_in_timesteps + 1')} - {time_on('t_in_timesteps')})/(dt*frequency)"
        own = {"frequency": frequency, "width": width, "count": count, "start": start}
        super().__init__(f"value = amplitude*{share}", target, amplitude=amplitude, **own)

    def check_values(self, values: Mapping[str, np.ndarray], dt: float) -> None:
        super().check_values(values, dt)
        duty = values["width"] * values["frequency"]
        if np.any((duty <= 0) | (duty > 1 + 1e-9)):
            raise SettingError("width of Train must be positive, and at most 1/frequency.")
        if np.any((count := values.get("count", np.ones(1))) % 1) or np.any(count < 0):
            raise SettingError("count of Train must be a whole number, and not negative.")


class Chirp(Stimulus):
    """A sine whose frequency rises evenly from `first` at `start` to `last` at `stop` (default:
    the end). It is zero before and after."""

    dimensions: ClassVar[dict[str, Any]] = _DIMENSIONS | dict.fromkeys(["first", "last"], Hz.dim)

    def __init__(
        self,
        amplitude: Any,
        first: Any,
        last: Any,
        start: Any = 0 * second,
        stop: Any = None,
        *,
        target: str = "I",
    ) -> None:
        cycles = "(t - start)*(first + (last - first)*(t - start)/(2*(stop - start)))"
        code = f"value = amplitude*sin(2*pi*{cycles})*{share_between('start', 'stop')}"
        super().__init__(
            code, target, amplitude=amplitude, first=first, last=last, start=start, stop=stop
        )

    def defaults(self, duration: Quantity) -> dict[str, Quantity]:
        return {"stop": duration}

    def check_values(self, values: Mapping[str, np.ndarray], dt: float) -> None:
        super().check_values(values, dt)
        for name in ("first", "last"):
            if np.any((values[name] < 0) | (values[name] * dt >= 0.5)):
                raise SettingError(
                    f"At dt = {dt * second}, {name} must be from 0 to {0.5 / dt:g} Hz."
                )


class Kick(Stimulus):
    """The state variable `target` jumps by `amplitude` at `start`."""

    mode = "pulse"

    def __init__(self, amplitude: Any, start: Any, *, target: str = "v") -> None:
        # Between two steps, each gets the more of it the nearer it is.
        share = f"clip(1 - abs(t_in_timesteps - {steps_until('start')}), 0.0, 1.0)"
        super().__init__(f"value = amplitude*{share}", target, amplitude=amplitude, start=start)


class Clamp(Stimulus):
    """Holds the state variable `target` at `level`. Each stage of a run may have its own."""

    mode = "hold"

    def __init__(self, level: Any, *, target: str = "v") -> None:
        super().__init__("value = level", target, level=level)


def with_conductance(
    model: Model, name: str, reversal: Any, tau: Any = None, *, variable: str = "v"
) -> Neuron:
    """The model with a conductance `name`, which any stimulus can take as its `target`.

    It adds `name*(E_name - v)` to `I`, where `E_name` is `reversal`. With `tau` it decays, with the
    parameter `tau_name`, and spikes make it jump: those of `Poisson`, `Kick` or synapses.
    """
    model = model if isinstance(model, Neuron) else as_neuron(model)
    if "I" not in model.parameters:
        raise ModelError(f"{model.name} has no parameter I for the current of {name} to add to.")
    volts = model.dimensions(variable)
    unit = unit_name(model.dimensions("I") / volts)
    values = {f"E_{name}": as_quantity("reversal", reversal, volts)}
    equation = f"{name} : {unit}"
    if tau is not None:
        values[f"tau_{name}"] = as_quantity("tau", tau, second.dim)
        equation = f"d{name}/dt = -{name}/tau_{name} : {unit}"
    extended = extend(
        model, equation, values | {name: 0}, current=f"{name}*(E_{name} - {variable})"
    )
    return extended.derive(
        constraints=[*model.constraints, *[f"tau_{name} > 0"] * (tau is not None)]
    )
