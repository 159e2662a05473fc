"""What `simulate` can apply to a neuron. A stimulus is Brian2 code with parameters of its own,
so that they can be swept like those of the model."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from brian2 import Hz, Quantity, TimedArray, second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.errors import SettingError, check_integer
from evolbrian.model.ports import Mode
from evolbrian.model.quantities import as_quantity, positive_setting, to_json

MAX_SPIKES_PER_STEP = 700


def steps_until(time: str) -> str:
    """Code for a time in steps, which is whole if only a rounding error stands in the way."""
    return f"floor({time}/dt*1048576 + 0.5)/1048576"


def share_between(start: str, stop: str | None) -> str:
    """Code for the part of this step that lies between two times, so that no charge is lost."""
    after = "clip(t_in_timesteps + 1 - {}, 0.0, 1.0)".format
    return f"({after(steps_until(start))} - {after(steps_until(stop)) if stop else 0})"


class Stimulus:
    """Adds `value` to the model's parameter `target`, which is `I` by default.

    `code` sets `value` at each step, and `start_code` before the first. The value is held for the
    step, so one that jumps within it should be its mean.
    """

    #: Parameters not listed here have the unit of the target.
    dimensions: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(["start", "stop", "tau"], second.dim),
        **dict.fromkeys(["frequency", "rate"], Hz.dim),
        **dict.fromkeys(["phase", "sources"], DIMENSIONLESS),
    }
    mode: Mode = "add"
    is_instant = False  # it acts once, at the start of its stage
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
        code = f"value = amplitude*{share_between('start', None if stop is None else 'stop')}"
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


class Setting(Stimulus):
    """What a stage does to a parameter, or at its start to a state variable."""

    def __init__(self, amplitude: Any, target: str, *, is_state: bool) -> None:
        code = "value = amplitude - target"
        if is_state:
            self.mode, self.is_instant = "pulse", True
            code = "value = (amplitude - target)*int(t_in_timesteps >= 0 and t_in_timesteps < 1)"
        super().__init__(code, target, amplitude=amplitude)


class Samples(Stimulus):
    """Given values, each held for `dt`: by default the stated time step, or else the usual time
    between the samples of a trace. A matrix has one row a repeat."""

    def __init__(self, values: Any, dt: Any = None, *, target: str = "I") -> None:
        super().__init__("value = samples", target)
        self.values = as_quantity("The array stimulus", values, error=SettingError)
        if self.values.ndim not in (1, 2) or not self.values.size:
            raise SettingError("An array stimulus has the shape (samples,) or (repeats, samples).")
        self.dt = None if dt is None else positive_setting("dt", dt, second)
        self.start = 0.0

    def spanning(self, start: float, stop: float, usual_dt: float) -> "Samples":
        """The same for this part of a run, which it must fill."""
        placed = copy.copy(self)
        placed.start, placed.dt = start, self.dt or usual_dt
        given = self.values.shape[-1]
        # The last step may begin on the last sample.
        needed = math.floor(max(stop - start - usual_dt, 0) / placed.dt + 1e-6) + 1
        # Too many samples with no dt of their own suggest that they were meant for a finer one.
        if given < needed or (self.dt is None and given > needed + 1):
            raise SettingError(
                f"The array stimulus has {given} samples, but the run needs {needed} of "
                f"{placed.dt * second} each. Samples(values, dt=...) sets their length."
            )
        return placed

    def rows(self, steps: range, dt: float, repeats: np.ndarray) -> np.ndarray:
        """The mean over each step, with a column for each of the repeats if they differ."""
        values = np.atleast_2d(np.asarray(self.values))
        times = np.arange(steps.start, steps.stop + 1) * dt - self.start
        edges = np.clip(times / (self.dt or dt), 0, values.shape[1])
        first = np.minimum((edges[:-1] + 1e-6).astype(int), values.shape[1] - 1)
        last = np.maximum((edges[1:] - 1e-6).astype(int), first)
        part = values[repeats if self.values.ndim == 2 else [0], first[0] : last[-1] + 1].T
        rows = part[first - first[0]]
        if (is_mixed := last > first).any():
            sums = np.cumsum(part, axis=0)
            low, high = first[is_mixed], last[is_mixed]
            before = (edges[:-1][is_mixed] - low - 1)[:, None] * part[low - first[0]]
            after = (high + 1 - edges[1:][is_mixed])[:, None] * part[high - first[0]]
            total = sums[high - first[0]] - sums[low - first[0]] - before - after
            rows[is_mixed] = total / np.diff(edges)[is_mixed, None]
        return np.asarray(rows)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"values": to_json(self.values), "dt": self.dt}


def count_repeats(repeats: int | None, stimuli: Iterable[Stimulus]) -> int | None:
    """An array stimulus that is a matrix has a row for each."""
    arrays = (item.values for item in stimuli if isinstance(item, Samples))
    counts = {len(values) for values in arrays if values.ndim == 2}
    if repeats is not None:
        counts.add(check_integer("repeats", repeats))
    if len(counts) > 1:
        raise SettingError(f"repeats and the rows of the array stimuli differ: {sorted(counts)}.")
    return counts.pop() if counts else None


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
