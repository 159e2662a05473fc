"""Evaluates Brian2's abstract code on JAX or NumPy arrays.

Python numbers are folded as the code is read. At dt = 1 ms that finds, for example, that
`I_syn - I_syn*dt/ms` is 0, so that such a variable need not be carried through time.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from evolbrian.codegen.functions import FUNCTIONS, INLINE
from evolbrian.errors import ModelError

_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Pow: operator.pow, ast.Mod: operator.mod, ast.FloorDiv: operator.floordiv},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne},
}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)


class Interpreter:
    """The values of code in single-assignment form, each computed when it is first read.

    `given` supplies the names that `lines` does not define.
    """

    def __init__(self, lines: Mapping[str, ast.expr], given: Mapping[str, Any]) -> None:
        self.lines, self.values = lines, dict(given)

    def __getitem__(self, name: str) -> Any:
        if name not in self.values:
            self.values[name] = self.evaluate(self.lines[name])
        return self.values[name]

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self[name]
            case (
                ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div())
                | ast.UnaryOp(op=ast.USub() | ast.UAdd())
            ):
                return _product(*self._term(node))
            case ast.UnaryOp(operand=operand):
                return self.call("logical_not", self.evaluate(operand))
            case ast.BoolOp(op=op, values=parts):
                name = "logical_and" if isinstance(op, ast.And) else "logical_or"
                return reduce(lambda a, b: self.call(name, a, b), map(self.evaluate, parts))
            case (
                ast.BinOp(left=left, op=op, right=right)
                | ast.Compare(left=left, ops=[op], comparators=[right])
            ):
                return _OPERATORS[type(op)](self.evaluate(left), self.evaluate(right))
        assert isinstance(node, ast.Call)
        name = ast.unparse(node.func).removeprefix(INLINE)
        return self.call(name, *map(self.evaluate, node.args))

    def call(self, name: str, *arguments: Any) -> Any:
        xp = jnp if any(isinstance(item, jax.Array) for item in arguments) else np
        traced = FUNCTIONS[name].traced if name in FUNCTIONS else None
        if traced is None and not hasattr(xp, name):
            raise ModelError(f"Training cannot follow the function {name.rpartition('_')[2]}().")
        with np.errstate(all="ignore"):
            result = traced(xp, *arguments) if traced else getattr(xp, name)(*arguments)
        return result.item() if all(map(is_number, arguments)) else result

    def _term(self, node: ast.expr) -> tuple[float, Any]:
        """The value as a number times an array, which is None if the number is all of it."""
        match node:
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
                factor, array = self._term(operand)
                return -factor if isinstance(op, ast.USub) else factor, array
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                (a, x), (b, y) = self._term(left), self._term(right)
                if a * b == 0:
                    return 0.0, None
                return a * b, y if x is None else x if y is None else x * y
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                (a, x), (b, y) = self._term(left), self._term(right)
                factor = self.call("divide", a, b)
                if factor == 0 or y is None:
                    return factor, x if factor else None
                return factor, (1 if x is None else x) / y
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
                (a, x), (b, y) = self._term(left), self._term(right)
                b = -b if isinstance(op, ast.Sub) else b
                if x is y:
                    return a + b, x if a + b else None
                if a == 0 or b == 0:
                    return (a, x) if b == 0 else (b, y)
                return 1.0, _product(a, x) + _product(b, y)
        value = self.evaluate(node)
        if is_number(value):
            return float(value), None
        return 1.0, value if jnp.issubdtype(value.dtype, jnp.floating) else value * 1.0

    def degree(self, node: ast.expr, step: Callable[[Any, Any], Any]) -> Any:
        """A condition as a number. `step(holds, margin)` gives that of each inequality."""
        match node:
            case ast.Name(id=name) if name in self.lines:
                return self.degree(self.lines[name], step)
            case ast.BoolOp(op=ast.And(), values=parts):
                return math.prod(self.degree(part, step) for part in parts)
            case ast.BoolOp(values=parts):
                return 1 - math.prod(1 - self.degree(part, step) for part in parts)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return 1 - self.degree(operand, step)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                is_clock = ast.unparse(left).startswith("timestep(")
                if not is_clock and not isinstance(op, ast.Eq | ast.NotEq):
                    excess = self.evaluate(left) - self.evaluate(right)
                    is_above = isinstance(op, ast.Gt | ast.GtE)
                    return step(self.evaluate(node), excess if is_above else -excess)
        return self.evaluate(node) * 1.0


def _product(factor: float, array: Any) -> Any:
    return factor if array is None else array if factor == 1 else factor * array
