"""The parts of a block's code that hold for a whole run. Python works them out, once."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
from brian2 import DEFAULT_FUNCTIONS

_NUMPY_NAMES = (
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "exp", "expm1"),
    *("log", "log10", "log1p", "sqrt", "ceil", "floor", "abs", "sign", "clip"),
)


def _start_of_step(step: Any, dt: float) -> float:
    """The least x for which timestep(x, dt) >= step, given that timestep rounds toward zero."""
    return float((step - (step <= 0) - 1e-3) * dt)


#: Brian2's functions that give the same result on each call, without units.
PURE: dict[str, Any] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES},
    **{name: DEFAULT_FUNCTIONS[name].pyfunc for name in ("exprel", "int")},
    "timestep": DEFAULT_FUNCTIONS["timestep"].implementations["numpy"].get_code(None),
}
_HELPERS = {"__builtins__": {}, "_power": np.float_power, "_start_of_step": _start_of_step}


@dataclass
class Constants:
    owner: str  # the name of the group
    given: dict[str, Any] = field(default_factory=dict)
    derived: dict[str, tuple[str, Any]] = field(default_factory=dict)  # expression and dtype
    _last: "Evaluated | None" = None

    def __contains__(self, name: str) -> bool:
        return name in self.given or name in self.derived

    def evaluated(self, changes: Mapping[tuple[str, str], Any]) -> "Evaluated":
        """With the values that `changes` has by group and name. Most trials repeat the last's."""
        values = (changes.get((self.owner, name), value) for name, value in self.given.items())
        given = [np.asarray(value).item() for value in values]
        if (last := self._last) is None or last.given != given:
            last = self._last = Evaluated(self, given)
        return last

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}


class Evaluated(dict[str, Any]):
    """Gives the value of any expression. `names` is its namespace for `evaluate`."""

    def __init__(self, constants: Constants, given: list[Any]) -> None:
        self.given = given
        # NumPy's numbers divide by zero as compiled code does.
        numbers = (np.asarray(value)[()] for value in given)
        self.names = _HELPERS | PURE | dict(zip(constants.given, numbers, strict=True))
        for name, (expression, dtype) in constants.derived.items():
            self.names[name] = np.asarray(evaluate(expression, self.names), dtype)[()]

    def __missing__(self, expression: str) -> Any:
        value = self[expression] = evaluate(expression, self.names)
        return value


def evaluate(expression: str, names: dict[str, Any]) -> Any:
    """`expression` is Brian2's abstract code, which its NumPy target runs in the same way."""
    with np.errstate(all="ignore"):
        return eval(_compiled(expression), names)


class _FloatPowers(ast.NodeTransformer):
    """NumPy refuses 2**-1."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.op, ast.Pow):
            return ast.Call(ast.Name("_power", ast.Load()), [node.left, node.right], [])
        return node


@lru_cache(maxsize=4096)
def _compiled(expression: str) -> CodeType:
    tree = _FloatPowers().visit(ast.parse(expression, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<constant>", "eval")
