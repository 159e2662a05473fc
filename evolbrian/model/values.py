"""The values that a model has before it runs, and the constraints on them."""

import ast
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from brian2 import DEFAULT_CONSTANTS, DEFAULT_FUNCTIONS
from brian2.core.namespace import DEFAULT_UNITS

from evolbrian.errors import ModelError
from evolbrian.model.definition import Definition
from evolbrian.model.quantities import ARITHMETIC
from evolbrian.model.syntax import parse_expression

# For each comparison: its test, how to say it, and how to say it of zero.
COMPARISONS: dict[type, tuple[Callable[..., Any], str, str]] = {
    ast.Gt: (operator.gt, "be above", "be positive"),
    ast.GtE: (operator.ge, "not be below", "not be negative"),
    ast.Lt: (operator.lt, "be below", "be negative"),
    ast.LtE: (operator.le, "not be above", "not be positive"),
    ast.NotEq: (operator.ne, "differ from", "not be zero"),
}
_parsed = lru_cache(1024)(parse_expression)


class UnknownAtStart(ModelError):
    """The value is random, or depends on a neuron's place in its group."""


def start_value(model: Definition, code: str) -> np.ndarray:
    """An expression's value in SI units, with the state variables at their initial values."""
    with np.errstate(all="ignore"):
        return np.asarray(_value(model, _parsed(code), frozenset()), float)


def _value(model: Definition, node: ast.expr, pending: frozenset[str]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Name(id=name):
            return _named(model, name, pending)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in ARITHMETIC:
            return ARITHMETIC[type(op)](_value(model, operand, pending))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in ARITHMETIC:
            return ARITHMETIC[type(op)](_value(model, left, pending), _value(model, right, pending))
        case ast.Compare(ops=[op], left=left, comparators=[right]) if type(op) in COMPARISONS:
            sides = (_value(model, side, pending) for side in (left, right))
            return COMPARISONS[type(op)][0](*sides) * 1.0
        case ast.Call(func=ast.Name(id=name), args=parts) if DEFAULT_FUNCTIONS[name].stateless:
            return DEFAULT_FUNCTIONS[name].pyfunc(*(_value(model, p, pending) for p in parts))
    raise UnknownAtStart(f"{ast.unparse(node)} has no value before {model.name} runs.")


def _named(model: Definition, name: str, pending: frozenset[str]) -> Any:
    value: Any
    if name in model.parameters:
        value = model.parameters[name]
    elif name in model.states:  # one that starts from itself reads the 0 that Brian2 gives it
        value = 0 if name in pending else model.initial.get(name, 0)
    elif name in model.equations.subexpr_names:
        value = model.equations[name].expr.code
    elif name in DEFAULT_CONSTANTS:
        value = DEFAULT_CONSTANTS[name].value
    elif name in DEFAULT_UNITS or name == "t":
        value = DEFAULT_UNITS.get(name, 0)
    else:
        raise UnknownAtStart(f"{name} has no value before {model.name} runs.")
    if isinstance(value, str):
        return _value(model, _parsed(value), pending | {name})
    return np.asarray(value, float)


def check_constraints(model: Definition) -> None:
    """Refuse values outside the model's domain."""
    for constraint in model.constraints:
        try:
            holds = start_value(model, constraint).all()
        except UnknownAtStart:
            continue
        except ValueError:
            raise ModelError(f"In {constraint!r}, arrays of {model.name} differ in size.") from None
        if not holds:
            raise ModelError(f"{_in_words(constraint)} in {model.name}.")


def _in_words(constraint: str) -> str:
    comparison: Any = _parsed(constraint)
    left, right = ast.unparse(comparison.left), ast.unparse(comparison.comparators[0])
    _, relation, of_zero = COMPARISONS[type(comparison.ops[0])]
    return f"{left} must {of_zero}" if right == "0" else f"{left} must {relation} {right}"
