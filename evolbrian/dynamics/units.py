"""The units in which results are shown, and ranges given with units."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from brian2 import Hz, Quantity, second, volt

from evolbrian.errors import SettingError, unknown_name
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.model.quantities import as_quantity, parse_quantity, unit_name

type Span = tuple[float, float]


class Axis(NamedTuple):
    """A variable or parameter with the unit to show it in."""

    name: str
    unit: str  # as Brian2 writes it; empty for none
    size: float  # of that unit, in SI units
    dimensions: Any

    @property
    def symbol(self) -> str:
        return self.unit.replace("**2", "\u00b2").replace("**3", "\u00b3")

    @property
    def label(self) -> str:
        return f"{self.name} ({self.symbol})" if self.unit else self.name

    def shown(self, value: Any) -> Any:
        """A quantity or SI value as a plain number in this unit."""
        return np.asarray(value) / self.size

    def text(self, value: Any, digits: int = 6) -> str:
        return f"{self.shown(value):.{digits}g} {self.symbol}".rstrip().replace(" 1/", "/")

    def quantity(self, si_value: Any) -> Quantity:
        return Quantity(si_value, dim=self.dimensions)


def axis_of(neuron: Neuron, name: str, typical: Any = 0.0) -> Axis:
    """The unit that the model was written in, or else one that suits the `typical` SI values."""
    dimensions = second.dim if name == "t" else neuron.dimensions(name)
    usual = {volt.dim: "mV", second.dim: "ms", Hz.dim: "Hz"}
    if dimensions.is_dimensionless:
        return Axis(name, "", 1.0, dimensions)
    written = neuron.written_units
    alike = (unit for other, unit in written.items() if neuron.dimensions(other) == dimensions)
    if unit := written.get(name) or usual.get(dimensions) or next(alike, None):
        return Axis(name, unit, float(parse_quantity(unit)), dimensions)
    values = np.abs(np.append(np.asarray(typical), np.asarray(neuron.parameters.get(name, 0.0))))
    largest = values[np.isfinite(values)].max()
    best = Quantity(largest or 1.0, dim=dimensions).get_best_unit()
    for unit in (str(best).replace("^", "**").replace(" ", "*"), repr(best)):
        try:
            if (parsed := parse_quantity(unit)).dim == dimensions:
                return Axis(name, unit, float(parsed), dimensions)
        except ValueError:
            continue
    return Axis(name, unit_name(dimensions), 1.0, dimensions)


def given_axis(neuron: Neuron, name: str) -> Axis:
    """The unit that the model gives a name: that of its value, or else that of its declaration."""
    dimensions = neuron.dimensions(name)
    if dimensions.is_dimensionless or name in neuron.written_units:
        return axis_of(neuron, name)
    return Axis(name, unit_name(dimensions), 1.0, dimensions)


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
