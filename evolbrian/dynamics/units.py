"""Ranges and states with their units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evolbrian.errors import SettingError, unknown_name
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.model.quantities import as_quantity, unit_name
from evolbrian.model.unit_symbols import as_expression, si_symbol
from evolbrian.results.axes import Axis, axis_of

type Span = tuple[float, float]


def given_axis(neuron: Neuron, name: str) -> Axis:
    """The unit that the model gives a name: that of its value, or else that of its declaration."""
    dimensions = neuron.dimensions(name)
    if dimensions.is_dimensionless or name in neuron.written_units:
        return axis_of(neuron, name)
    unit = unit_name(dimensions)
    return Axis.in_unit(name, unit if unit.isalpha() else as_expression(si_symbol(dimensions)))


def check_known(neuron: Neuron, name: str) -> None:
    known = [*neuron.parameters, *neuron.states]
    if name not in known:
        raise SettingError(unknown_name(f"parameter of {neuron.name}", name, known))


def si_span(neuron: Neuron, name: str, pair: Any) -> Span:
    """A `(low, high)` pair with the unit of `name`, in SI units."""
    check_known(neuron, name)
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise SettingError(f"The range of {name} must be a (low, high) pair, not {pair!r}.")
    label, dimensions = f"The range of {name}", neuron.dimensions(name)
    low, high = (np.asarray(as_quantity(label, end, dimensions, SettingError)) for end in pair)
    if low.ndim or high.ndim or not low < high:
        raise SettingError(f"{label} must run from a lower value to a higher one.")
    if high - low < 1e-9 * abs(high):
        raise SettingError(f"{label} is too narrow: its ends differ only past the ninth digit.")
    return float(low), float(high)


def si_spans(neuron: Neuron, ranges: Mapping[str, Any] | None) -> dict[str, Span]:
    if not isinstance(ranges, Mapping | None):
        raise SettingError(f'ranges must be a dictionary such as {{"v": (0, 1)}}, not {ranges!r}.')
    return {name: si_span(neuron, name, pair) for name, pair in (ranges or {}).items()}


def state_axes(system: System, samples: list[np.ndarray]) -> dict[str, Axis]:
    """Units that suit the samples, whose first columns are states."""
    count = len(system.names)
    states = np.vstack([system.start, *(rows[:, :count] for rows in samples)])
    usual = np.quantile(np.abs(states), 0.9, axis=0)
    return {name: axis_of(system.neuron, name, usual[k]) for k, name in enumerate(system.names)}


def named_state(variables: dict[str, Axis], states: np.ndarray) -> dict[str, Any]:
    return {name: axis.quantity(states.T[k]) for k, (name, axis) in enumerate(variables.items())}
