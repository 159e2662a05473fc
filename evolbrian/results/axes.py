"""The units in which results are kept, which are SI, and those in which they are shown."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from brian2 import Hz, Quantity, second, volt
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.model.quantities import parse_quantity
from evolbrian.model.unit_symbols import as_expression, si_symbol, suitable_unit

if TYPE_CHECKING:
    import xarray as xr

_USUAL = {volt.dim: "mV", second.dim: "ms", Hz.dim: "Hz"}


class Axis(NamedTuple):
    """A variable or parameter with the unit to show it in."""

    name: str
    unit: str  # as Brian2 writes it; empty for none
    size: float  # of that unit, in SI units
    dimensions: Any

    @classmethod
    def in_unit(cls, name: str, unit: str) -> "Axis":
        quantity = parse_quantity(unit or "1")
        return cls(name, unit, float(quantity), quantity.dim)

    @classmethod
    def suiting(cls, name: str, dimensions: Any, values: Any) -> "Axis":
        """In a unit that suits these SI values."""
        if dimensions is DIMENSIONLESS:
            return cls.in_unit(name, "")
        sizes = np.abs(np.asarray(values))
        largest = float(np.max(sizes, initial=0, where=np.isfinite(sizes)))
        return cls.in_unit(name, _USUAL.get(dimensions) or suitable_unit(dimensions, largest))

    @classmethod
    def of(cls, values: "xr.DataArray") -> "Axis":
        """The axis that `labelled` kept with the values, or else one that suits them."""
        name, symbol = values.attrs.get("long_name", values.name), values.attrs.get("units", "1")
        if "shown_in" in values.attrs:
            return cls.in_unit(name, values.attrs["shown_in"])
        try:
            dimensions = parse_quantity(as_expression(symbol)).dim
        except ModelError:
            return cls(name, symbol, 1.0, DIMENSIONLESS)  # such as "%"
        return cls.suiting(name, dimensions, values if values.dtype.kind in "fc" else 0)

    def labelled(self, dims: Any, si_values: Any) -> tuple[Any, np.ndarray, dict[str, str]]:
        """A variable or coordinate for a data set, from which `of` gets this axis back."""
        attrs = {"units": si_symbol(self.dimensions), "long_name": self.name, "shown_in": self.unit}
        return dims, np.asarray(si_values), attrs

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


TIME = Axis("time", "ms", 1e-3, second.dim)
RATE = Axis("firing rate", "Hz", 1.0, Hz.dim)
EIGENVALUES = Axis("eigenvalues", "1/ms", 1e3, Hz.dim)


def axis_of(neuron: Neuron, name: str, typical: Any = 0.0) -> Axis:
    """The unit that the model was written in, or else one that suits the `typical` SI values."""
    dimensions = second.dim if name == "t" else neuron.dimensions(name)
    written = neuron.written_units
    alike = (unit for other, unit in written.items() if neuron.dimensions(other) == dimensions)
    unit = written.get(name) or _USUAL.get(dimensions) or next(alike, None)
    if unit and not dimensions.is_dimensionless:
        return Axis.in_unit(name, unit)
    own = np.asarray(neuron.parameters.get(name, 0.0))
    return Axis.suiting(name, dimensions, np.append(np.asarray(typical), own))
