"""One trial: set its values, run its stages, and read what it recorded."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from brian2 import get_dimensions
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.circuits.sweeps.formulas import work_out
from evolbrian.circuits.sweeps.monitors import Trial, with_unit
from evolbrian.circuits.sweeps.protocol import Protocol
from evolbrian.circuits.sweeps.runners import InPlace, OnCopies, Progress
from evolbrian.circuits.sweeps.setup import Start
from evolbrian.circuits.sweeps.stimulation import REPEAT
from evolbrian.circuits.sweeps.targets import Constant, Switch, Target, Variable
from evolbrian.errors import SettingError, SimulationError
from evolbrian.model.quantities import as_quantity

type Undo = Callable[[], Any]


class TrialRun:
    """`swept` has this trial's values."""

    def __init__(
        self,
        runner: OnCopies | InPlace,
        protocol: Protocol,
        swept: Mapping[str, Any],
        seed: int,
        repeat: int,
    ) -> None:
        self._runner, self._layout, self._protocol = runner, runner.layout, protocol
        self._swept, self._seed, self._repeat = swept, seed, repeat
        self._values = {k: v for k, v in protocol.values.items() if k not in swept} | dict(swept)
        known = {**protocol.namespace, **self._values}
        self._names = {
            name: known[name]
            for name in protocol.formula_names & known.keys()
            if not isinstance(known[name], str) and not callable(known[name])
        }
        self._constants: dict[tuple[str, str], Any] = {}
        self._idle = set(self._layout.idle)

    @cached_property
    def _random(self) -> np.random.Generator:
        """For formulas, which like a function's wiring are the same at each point of a repeat."""
        return np.random.default_rng([self._seed, self._repeat])

    def run(self, progress: Progress) -> Trial:
        layout, runner = self._layout, self._runner
        for monitor in layout.monitors.values():
            if monitor.counts is not None and runner.arrays[monitor.counts].any():
                runner.arrays[monitor.counts][:] = 0
        self._set({**self._values, REPEAT: self._repeat})
        undo: list[Undo] = []
        for number, stretch in enumerate(layout.stretches):
            while undo:
                undo.pop()()
            undo = self._set(self._protocol.stage_values(number, self._swept))
            for start in stretch.starts:
                self._start(start)
            runner.run(stretch, self._constants, self._idle | stretch.idle, progress)
            self._check_finite(self._protocol.stages[number][2])
        duration = self._protocol.duration
        return Trial(self._recorded(), layout.groups, runner.arrays, self._values, duration)

    def _set(self, values: Mapping[str, Any]) -> list[Undo]:
        return [
            self._assign(name, target, value)
            for name, value in values.items()
            for target in self._layout.targets.get(name, ())
        ]

    def _assign(self, name: str, target: Target, given: Any) -> Undo:
        match target:
            case Variable(array, cells, variable, dimensions, is_state):
                whole = self._runner.arrays[array]
                old = whole[cells].copy()
                names = {
                    variable: with_unit(old, dimensions),
                    "i": np.arange(len(old)),
                    "N": len(old),
                }
                new = np.asarray(self._value(name, given, dimensions, names, len(old)))
                if whole.dtype.kind != "f" and (new != new.astype(whole.dtype)).any():
                    raise SettingError(f"{name} holds values of type {whole.dtype}, not {given!r}.")
                whole[cells] = new
                return (lambda: None) if is_state else lambda: self._put(array, cells, old)
            case Constant(owner, constant, first):
                old = self._constants.get((owner, constant), first)
                value = self._value(name, given, get_dimensions(first), {constant: old}, None)
                is_flag = np.asarray(first).dtype == bool
                self._constants[owner, constant] = bool(value) if is_flag else value
                return partial(self._constants.__setitem__, (owner, constant), old)
            case Switch(objects):
                idle = self._idle
                is_on = self._value(name, given, DIMENSIONLESS, {}, None)
                self._idle = idle - objects if is_on else idle | objects
                return partial(setattr, self, "_idle", idle)

    def _put(self, array: int, cells: slice, values: np.ndarray) -> None:
        self._runner.arrays[array][cells] = values

    def _value(
        self, name: str, given: Any, dimensions: Any, own: dict[str, Any], size: int | None
    ) -> Any:
        if isinstance(given, str):
            given = work_out(given, self._names | own, size, self._random)
        value = as_quantity(name, given, dimensions, SettingError)
        if value.ndim and value.shape != (size,):
            raise SettingError(f"{name} takes {size or 'one'} value(s), not {value.size}.")
        return value

    def _start(self, start: Start) -> None:
        changed = {name: value for (_, name), value in self._constants.items()}
        array = self._runner.arrays[start.array]
        array[:] = work_out(start.formula, start.names | changed, len(array), self._random)

    def _check_finite(self, seconds: float) -> None:
        for name, array in self._layout.states.items():
            if not np.isfinite(self._runner.arrays[array]).all():
                values = "".join(f", with {key} = {value}" for key, value in self._swept.items())
                raise SimulationError(
                    f"{name} stopped being finite by t = {seconds:g} s{values}. "
                    "Check the parameters, or try a smaller dt or another method."
                )

    def _recorded(self) -> dict[str, dict[str, Any]]:
        recorded: dict[str, dict[str, Any]] = {}
        for label, monitor in self._layout.monitors.items():
            recorded[label] = values = {}
            for name, (dimensions, empty) in monitor.columns.items():
                rows = np.concatenate([empty, *self._runner.rows(monitor.name, name)])
                if name == "t" and self._layout.start:
                    rows = np.round(rows - self._layout.start, 12)
                values[name] = with_unit(rows.T, dimensions)
            if monitor.counts is not None:
                values["count"] = self._runner.arrays[monitor.counts].copy()
        return recorded
