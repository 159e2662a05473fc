"""What `simulate` can apply to a neuron. A stimulus is Brian2 code with parameters of its own,
so that they can be swept like those of the model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from brian2 import Hz, Quantity, TimedArray, second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.errors import SettingError
from evolbrian.model.ports import Mode
from evolbrian.model.quantities import as_quantity, positive_setting, to_json

MAX_SPIKES_PER_STEP = 700

# These compare steps, because t itself is off by a rounding error.
_AFTER_START = "timestep(t, dt) >= timestep(start, dt)"
_BEFORE_STOP = "timestep(t, dt) < timestep(stop, dt)"


class Stimulus:
    """Adds `value` to the model's parameter `target`, which is `I` by default.

    `code` sets `value` at each step, and `start_code` before the first.
    """

    #: Parameters not listed here have the unit of the target.
    dimensions: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(["start", "stop", "tau"], second.dim),
        **dict.fromkeys(["frequency", "rate"], Hz.dim),
        **dict.fromkeys(["phase", "sources"], DIMENSIONLESS),
    }
    mode: ClassVar[Mode] = "add"
    start_code = ""

    def __init__(self, code: str, target: str | None, **parameters: Any) -> None:
        self.code, self.target = code, target
        self.parameters = {
            name: as_quantity(name, value, self.dimensions.get(name), SettingError)
            for name, value in parameters.items()
            if value is not None
        }
        for name, value in self.parameters.items():
            if value.ndim:
                raise SettingError(f"{name} must be one value: put several in `sweep`.")

    def defaults(self, duration: Quantity) -> dict[str, Quantity]:
        """Parameters that follow from the length of the run unless they were given."""
        return {}

    def check_values(self, values: Mapping[str, np.ndarray], dt: float) -> None:
        """Refuse values, in SI units and perhaps swept, that make no sense."""
        for name in values.keys() & {"start", "sigma", "rate", "sources", "frequency"}:
            if np.any(values[name] < 0):
                raise SettingError(f"{name} of {type(self).__name__} must not be negative.")
        if "stop" in values and np.any(values["stop"] <= values["start"]):
            raise SettingError(f"stop of {type(self).__name__} must come after start.")
        if "tau" in values and np.any(values["tau"] <= 0):
            raise SettingError(f"tau of {type(self).__name__} must be positive.")

    def extremes(self, values: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        """The two ends of the range of `value`, at which a time step is tried."""
        return 0, values.get("amplitude", 0)

    def to_json(self) -> dict[str, Any]:
        return {"type": type(self).__name__, "target": self.target, **to_json(self.parameters)}

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({values})"


class Constant(Stimulus):
    """`amplitude` throughout."""

    def __init__(self, amplitude: Any, *, target: str = "I") -> None:
        super().__init__("value = amplitude", target, amplitude=amplitude)


class Step(Stimulus):
    """`amplitude` from `start` until `stop`, or until the end."""

    def __init__(
        self, amplitude: Any, start: Any = 0 * second, stop: Any = None, *, target: str = "I"
    ) -> None:
        is_on = _AFTER_START if stop is None else f"{_AFTER_START} and {_BEFORE_STOP}"
        code = f"value = amplitude*int({is_on})"
        super().__init__(code, target, amplitude=amplitude, start=start, stop=stop)


class Ramp(Stimulus):
    """`first` until `start`, then a line to `last` at `stop` (default: the end), where it stays."""

    def __init__(
        self, first: Any, last: Any, start: Any = 0 * second, stop: Any = None, *, target: str = "I"
    ) -> None:
        code = "value = first + (last - first)*clip((t - start)/(stop - start), 0, 1)"
        super().__init__(code, target, first=first, last=last, start=start, stop=stop)

    def defaults(self, duration: Quantity) -> dict[str, Quantity]:
        return {"stop": duration}

    def extremes(self, values: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        return values["first"], values["last"]


class Sine(Stimulus):
    """`offset + amplitude * sin(2 pi frequency t + phase)`."""

    def __init__(
        self, amplitude: Any, frequency: Any, offset: Any = 0, phase: Any = 0, *, target: str = "I"
    ) -> None:
        code = "value = offset + amplitude*sin(2*pi*frequency*t + phase)"
        super().__init__(
            code, target, amplitude=amplitude, frequency=frequency, offset=offset, phase=phase
        )

    def check_values(self, values: Mapping[str, np.ndarray], dt: float) -> None:
        super().check_values(values, dt)
        if np.any(values["frequency"] * dt >= 0.5):
            raise SettingError(f"At dt = {dt * second}, frequency must be below {0.5 / dt:g} Hz.")

    def extremes(self, values: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        return values["offset"] - values["amplitude"], values["offset"] + values["amplitude"]


class Noise(Stimulus):
    """Gaussian noise around `mean`.

    With `tau`, an Ornstein-Uhlenbeck process of standard deviation `sigma`. Without, white noise
    whose average over 1 ms has the standard deviation `sigma`, whatever the time step.
    """

    def __init__(self, sigma: Any, mean: Any = 0, tau: Any = None, *, target: str = "I") -> None:
        code = "value = mean + sigma*sqrt(ms/dt)*randn()"
        if tau is not None:
            self.start_code = "value = mean + sigma*randn()"
            code = (
                "value = mean + (value - mean)*exp(-dt/tau) + sigma*sqrt(-expm1(-2*dt/tau))*randn()"
            )
        super().__init__(code, target, sigma=sigma, mean=mean, tau=tau)

    def extremes(self, values: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        return values["mean"] - values["sigma"], values["mean"] + values["sigma"]


class Poisson(Stimulus):
    """Spikes of `sources` Poisson neurons, through synapses of `weight` onto the model's input."""

    mode = "pulse"

    def __init__(
        self, rate: Any, weight: Any, sources: Any = 1, *, target: str | None = None
    ) -> None:
        code = "value = weight*poisson(sources*rate*dt)"
        super().__init__(code, target, rate=rate, weight=weight, sources=sources)

    def check_values(self, values: Mapping[str, np.ndarray], dt: float) -> None:
        super().check_values(values, dt)
        check_rate(float(values["rate"].max()), dt)
        if np.any(values["sources"] * values["rate"] * dt > MAX_SPIKES_PER_STEP):
            raise SettingError(
                f"Poisson input is limited to {MAX_SPIKES_PER_STEP} spikes a step: reduce dt."
            )


class Samples(Stimulus):
    """Given values, each held for `dt` (default: one step). A matrix has one row a repeat."""

    def __init__(self, values: Any, dt: Any = None, *, target: str = "I") -> None:
        super().__init__("value = samples", target)
        self.values = as_quantity("The array stimulus", values, error=SettingError)
        if self.values.ndim not in (1, 2) or not self.values.size:
            raise SettingError("An array stimulus has the shape (samples,) or (repeats, samples).")
        self.dt = None if dt is None else positive_setting("dt", dt, second)

    def held_for(self, dt: float) -> "Samples":
        """The same, with `dt` as the length of a sample unless it has its own."""
        return Samples(self.values, (self.dt or dt) * second)

    def indices(self, steps: np.ndarray, dt: float) -> np.ndarray:
        """The sample that each step reads."""
        return steps if self.dt is None else (steps * (dt / self.dt) + 1e-6).astype(int)

    def extremes(self, values: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        return float(self.values.min()), float(self.values.max())

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"values": to_json(self.values), "dt": self.dt}


def check_rate(rate: float, dt: float) -> None:
    if rate * dt > 1 + 1e-9:
        raise SettingError(
            f"rate * dt is {rate * dt:g}, but a neuron fires at most once a step: "
            f"at dt = {dt * second} the highest rate is {1 / dt:g} Hz."
        )


def as_stimuli(stimulus: Any) -> list[Stimulus]:
    """A stimulus or a list of them. A number is a `Constant`, and an array is `Samples`."""
    if stimulus is None:
        return []
    is_list = isinstance(stimulus, list | tuple)
    if is_list and (not stimulus or any(isinstance(i, Stimulus | TimedArray) for i in stimulus)):
        return [item for part in stimulus for item in as_stimuli(part)]
    if isinstance(stimulus, Stimulus):
        return [stimulus]
    if isinstance(stimulus, TimedArray):
        return [Samples(Quantity(stimulus.values.T, dim=stimulus.dim), stimulus.dt * second)]
    if callable(stimulus):
        raise SettingError("A stimulus cannot be a function: give its values as an array.")
    return [Samples(stimulus) if np.ndim(stimulus) else Constant(stimulus)]
