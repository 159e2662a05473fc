"""Numbers with units: read from text, checked, and written to JSON."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from brian2 import Quantity, Unit, get_dimensions, get_unit
from brian2.core.namespace import DEFAULT_UNITS
from brian2.units.fundamentalunits import (
    DIMENSIONLESS,
    Dimension,
    DimensionMismatchError,
    get_or_create_dimension,
)

from evolbrian.errors import EvolbrianError, ModelError, SettingError, unknown_name
from evolbrian.model.syntax import parse_expression, plain_text
from evolbrian.model.unit_symbols import si_symbol

_NUMBER_BEFORE_UNIT = re.compile(
    r"(?<![\w.])((?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))\s*(?=[A-Za-z])"
)
# Brian2 leaves out symbols that could clash with variables; in a value they cannot clash.
_SYMBOLS = {"s": "second", "V": "volt", "A": "amp", "S": "siemens", "F": "farad", "Ohm": "ohm"}
_UNITS = DEFAULT_UNITS | {
    prefix + symbol: DEFAULT_UNITS[prefix + name]
    for symbol, name in _SYMBOLS.items()
    for prefix in ("", "m", "u", "n", "p", "k", "M")
}
_BASE_UNITS = ("m", "kg", "s", "A", "K", "mol", "cd")
ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def written_unit(text: str) -> str | None:
    """The unit of a value without its numbers: 'uA/cm**2' for '10*uA/cm**2'."""
    unit = _unit_of(_parse_value(text))
    return None if unit is None else ast.unparse(unit).replace(" ", "")


def _unit_of(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Name(id=name) if name in _UNITS:
            return node
        case ast.UnaryOp(operand=part) | ast.BinOp(op=ast.Add() | ast.Sub(), left=part):
            return _unit_of(part)
        case ast.BinOp(op=ast.Pow(), left=base, right=exponent):
            return (unit := _unit_of(base)) and ast.BinOp(unit, ast.Pow(), exponent)
        case ast.BinOp(op=op, left=left, right=right):
            first, second = _unit_of(left), _unit_of(right)
            if second is None or (first is None and isinstance(op, ast.Mult)):
                return first or second
            return ast.BinOp(first or ast.Constant(1), op, second)
    return None


def parse_quantity(text: str) -> Quantity:
    """Read '20*ms', '20 ms' or '1.5*uF/cm**2' by walking its syntax tree."""
    try:
        return _quantity(_value_of(_parse_value(text)))
    except (DimensionMismatchError, ArithmeticError, TypeError) as error:
        raise ModelError(f"Cannot work out {text!r}: {error}") from None


def _quantity(value: Any, dimensions: Dimension | None = None) -> Quantity:
    """A float copy that stays a Quantity even when it is one number with no unit."""
    checked = Quantity(value, dim=dimensions, force_quantity=True)
    return Quantity(np.array(checked, dtype=float), dim=checked.dim, force_quantity=True)


def _parse_value(text: str) -> ast.expr:
    text = plain_text(text).strip().replace("\u03bc", "u").replace("^", "**")
    return parse_expression(_NUMBER_BEFORE_UNIT.sub(r"\1*", text))


def _value_of(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id="pi"):
            return np.pi
        case ast.Name(id=name):
            if name not in _UNITS:
                raise ModelError(unknown_name("unit", name, _UNITS))
            return 1.0 * _UNITS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in ARITHMETIC:
            return ARITHMETIC[type(op)](_value_of(operand))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in ARITHMETIC:
            return ARITHMETIC[type(op)](_value_of(left), _value_of(right))
    raise ModelError(f"{ast.unparse(node)!r} is not a number with a unit.")


def as_quantity(
    name: str,
    value: Any,
    dimensions: Dimension | None = None,
    error: type[EvolbrianError] = ModelError,
) -> Quantity:
    """Turn a number, array, quantity or text into a finite quantity of the given dimensions."""
    try:
        if isinstance(value, list | tuple) and any(isinstance(item, str) for item in value):
            value = [parse_quantity(item) if isinstance(item, str) else item for item in value]
        parsed = parse_quantity(value) if isinstance(value, str) else value
        quantity = _quantity(list(parsed) if isinstance(parsed, range) else parsed)
    except ModelError as cause:
        raise error(f"{name}: {cause}") from None
    except (TypeError, ValueError, DimensionMismatchError):
        raise error(f"{name} must be a number, or numbers of one unit, not {value!r}.") from None
    if not np.isfinite(np.asarray(quantity)).all():
        raise error(f"{name} must be finite, not {value!r}.")
    if dimensions is not None and quantity.dim != dimensions:
        if quantity.dim is DIMENSIONLESS and not np.asarray(quantity).any():
            return _quantity(np.asarray(quantity), dimensions)  # zero is zero in any unit
        wanted = "no unit" if dimensions is DIMENSIONLESS else f"the unit {_readable(dimensions)}"
        raise error(f"{name} must have {wanted}, but is {value!r}.")
    return quantity


def positive_setting(name: str, value: Any, unit: Quantity) -> float:
    """A single positive duration, rate or the like, in SI units."""
    quantity = np.asarray(as_quantity(name, value, get_dimensions(unit), SettingError))
    if quantity.ndim or quantity <= 0:
        raise SettingError(f"{name} must be one positive value, not {value!r}.")
    return float(quantity)


def unit_name(dimensions: Dimension) -> str:
    """The SI unit as Brian2's equations write it: 'volt', 'hertz', '1'."""
    if dimensions is DIMENSIONLESS:
        return "1"
    # Brian2 also remembers each unit that a script has used, in a form that equations cannot hold.
    name = repr(get_unit(dimensions))
    return name if name.isalpha() and name in DEFAULT_UNITS else repr(Unit(1.0, dim=dimensions))


def _powers(dimensions: Dimension) -> list[float]:
    return [float(dimensions.get_dimension(base)) for base in _BASE_UNITS]


def _readable(dimensions: Dimension) -> str:
    return name if (name := unit_name(dimensions)).isalpha() else si_symbol(dimensions)


def to_json(value: Any) -> Any:
    """Replace each quantity in nested dictionaries by its SI value and dimension exponents."""
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, Quantity):
        return {"SI value": np.asarray(value).tolist(), "dimensions": _powers(value.dim)}
    return value


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "SI value" in value:
        dimensions = get_or_create_dimension(value["dimensions"])
        return _quantity(value["SI value"], dimensions)
    return {key: from_json(item) for key, item in value.items()}
