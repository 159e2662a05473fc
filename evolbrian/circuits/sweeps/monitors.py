"""What a network's monitors record in a trial, and what a user's `measure` gets to see."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from brian2 import EventMonitor, PopulationRateMonitor, Quantity, StateMonitor, second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.circuits.circuit import Arrays
from evolbrian.circuits.sweeps.targets import own_variables
from evolbrian.errors import SettingError, unknown_name

_AUTOMATIC = re.compile(
    r"((?:spike|event|state|rate)monitor|(?:neuron|poisson|spikegenerator)group|synapses)(?:_(\d+))?"
)


class Column(NamedTuple):
    dimensions: Any
    empty: np.ndarray  # with no rows


class Monitor(NamedTuple):
    name: str  # Brian2's
    columns: dict[str, Column]
    counts: int | None  # the array of an event monitor
    cells: np.ndarray | None  # that a state monitor records


class Held(NamedTuple):
    """A variable of a group."""

    array: int
    dimensions: Any
    offset: int = 0


def labels(objects: Sequence[Any]) -> dict[str, Any]:
    """By name. Brian2 numbers unnamed objects across the whole process; here they count from 0."""
    found, counts = {}, Counter[str]()
    matches = [(_AUTOMATIC.fullmatch(item.name), item) for item in objects]
    for match, item in sorted(matches, key=lambda pair: int((pair[0] and pair[0][2]) or 0)):
        if match:
            found[match[1] + (f"_{counts[match[1]]}" if counts[match[1]] else "")] = item
            counts[match[1]] += 1
        else:
            found[item.name] = item
    return found


def find_monitors(objects: Mapping[str, Any], arrays: Arrays) -> dict[str, Monitor]:
    monitors = {}
    for label, item in sorted(objects.items()):
        if isinstance(item, EventMonitor | StateMonitor | PopulationRateMonitor):
            is_events, is_state = isinstance(item, EventMonitor), isinstance(item, StateMonitor)
            names = {*getattr(item, "record_variables", ["rate"]), *["t"] * (not is_events)}
            variables = {name: item.variables[name] for name in sorted(names)}
            monitors[label] = Monitor(
                item.name,
                {name: Column(v.dim, v.get_value()[:0].copy()) for name, v in variables.items()},
                arrays.number(item.variables["count"]) if is_events else None,
                np.array(item.record) if is_state else None,
            )
    return monitors


def find_groups(objects: Mapping[str, Any], arrays: Arrays) -> dict[str, dict[str, Held]]:
    groups = {}
    for label, item in objects.items():
        held = {name: Held(arrays.number(v), v.dim) for name, v in own_variables(item).items()}
        if hasattr(item, "N_incoming_post"):
            for name, side, group in ("i", "pre", item.source), ("j", "post", item.target):
                array = arrays.number(item.variables[f"_synaptic_{side}"])
                held[name] = Held(array, DIMENSIONLESS, getattr(group, "start", 0))
        if held:
            groups[label] = held
    return groups


def with_unit(values: Any, dimensions: Any) -> Any:
    return values if dimensions is DIMENSIONLESS else Quantity(values, dim=dimensions)


class Trial:
    """What `measure` gets. `trial[name]` has a monitor's data, or a group's final variables.

    Both have Brian2's names and units. `parameters` has the swept values and those of the call.
    """

    def __init__(
        self,
        recorded: Mapping[str, Mapping[str, Any]],
        groups: Mapping[str, Mapping[str, Held]],
        arrays: Sequence[np.ndarray],
        parameters: dict[str, Any],
        seconds: float,
    ) -> None:
        self.recorded, self._groups, self._arrays = recorded, groups, arrays
        self.parameters, self.duration = parameters, seconds * second

    def __getitem__(self, name: str) -> SimpleNamespace:
        if name in self.recorded:
            values = dict(self.recorded[name])
            total = {"num_spikes": int(values["count"].sum())} if "count" in values else {}
            return SimpleNamespace(**values, **total)
        if name not in self._groups:
            raise SettingError(unknown_name("object", name, [*self.recorded, *self._groups]))
        return SimpleNamespace(
            **{
                variable: with_unit(
                    self._arrays[array] - offset if offset else self._arrays[array], dimensions
                )
                for variable, (array, dimensions, offset) in self._groups[name].items()
            }
        )
