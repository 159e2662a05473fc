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

    def __contains__(self, name: str) -> bool:
        return name in self.given or name in self.derived

    def evaluated(self, changes: Mapping[tuple[str, str], Any]) -> dict[str, Any]:
        """A namespace for `evaluate`, with the values that `changes` has by group and name."""
        given = {name: changes.get((self.owner, name), value) for name, value in self.given.items()}
        # NumPy's numbers divide by zero as compiled code does.
        names = _HELPERS | PURE | {name: np.asarray(value)[()] for name, value in given.items()}
        for name, (expression, dtype) in self.derived.items():
            names[name] = np.asarray(evaluate(expression, names), dtype)[()]
        return names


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
