"""Work that splits into independent shards of trials."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from brian2 import Quantity, second

from evolbrian.engine.program import Plan, Program
from evolbrian.errors import SettingError, SimulationError
from evolbrian.model.quantities import positive_setting

MAX_STEPS = 2**31 - 1
MAX_RESULT_BYTES = 8 * 2**30

# To start, to call a code object, and for one operation of a neuron and of a synapse.
_SECONDS = {
    "numpy": (0.1, 10e-6, 0.5e-9, 0.5e-9),
    "cpp": (0.002, 2e-8, 1e-11, 2e-11),
    "cuda": (0.6, 4e-7, 1.3e-13, 1.2e-13),  # fitted on an H200
}

_PLAIN_SECONDS = 0.003, 1.2e-8  # to start, and for one operation in plain Python

type Tick = Callable[[float], None]  # reports finished trial-steps; raises when the run is stopped


class Cost(NamedTuple):
    """A rough measure of one step of one trial, used to choose a backend and a shard size."""

    code_objects: float
    neuron_operations: float
    synaptic_operations: float = 0
    is_plain: bool = False  # without a compiler, it runs in plain Python and not on NumPy

    def build_seconds(self, backend: str) -> float:
        if backend == "cuda":
            return 4.0
        return 1.5 if self.synaptic_operations else 0.5 + 0.06 * self.code_objects

    def seconds(self, backend: str, trials: int, steps: int, batch: int) -> float:
        """The time that one worker would take."""
        if backend == "numpy" and self.is_plain:
            return _PLAIN_SECONDS[0] + _PLAIN_SECONDS[1] * steps * trials * self.neuron_operations
        start, call, neuron, synapse = _SECONDS[backend]
        per_trial = neuron * self.neuron_operations + synapse * self.synaptic_operations
        return start + steps * (-(-trials // batch) * self.code_objects * call + trials * per_trial)


@dataclass(frozen=True)
class Job:
    """A plan with the values that all its trials share. It is sent once to each worker."""

    result_type: ClassVar[Any]  # a named tuple of arrays

    plan: Plan
    constants: dict[str, np.ndarray]
    steps: int

    def run(self, program: Program, shard: Any, tick: Tick) -> Any:
        raise NotImplementedError

    def not_finite(self, what: str, time: float) -> SimulationError:
        advice = ' or dtype="float64"' if self.plan.dtype is np.float32 else ""
        return SimulationError(
            f"{what} stopped being finite by t = {time * second}. "
            f"Check the parameters, or try a smaller dt or another method{advice}.",
            time,
        )


def count_steps(name: str, duration: Quantity, dt: float) -> int:
    steps = positive_setting(name, duration, second) / dt
    if steps > MAX_STEPS:
        raise SettingError(f"{name} = {duration} is more than the limit of {MAX_STEPS:,} steps.")
    if abs(steps - round(steps)) > 1e-6 or steps < 0.5:
        raise SettingError(f"{name} = {duration} is not a whole number of steps of {dt * second}.")
    return round(steps)


def check_result_size(what: str, size: float, remedy: str) -> None:
    if size > MAX_RESULT_BYTES:
        raise SettingError(
            f"{what} would take {size / 2**30:,.1f} GB, past the limit of "
            f"{MAX_RESULT_BYTES >> 30} GB. {remedy}"
        )


def float_type(dtype: Any) -> type[np.floating]:
    for allowed in (np.float32, np.float64):
        if dtype in (allowed, allowed.__name__) or (dtype is float and allowed is np.float64):
            return allowed
    raise SettingError(f'dtype must be "float32" or "float64", not {dtype!r}.')
