"""A model's code as SymPy expressions in SI units.

Brian2's `str_to_sympy` is not used: it leaves `clip` and `int` without derivatives, and its
floats make SymPy split exp(x + 2.0), which hides removable singularities.
"""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import sympy
from brian2.core.namespace import DEFAULT_UNITS

from evolbrian.codegen.functions import FUNCTIONS
from evolbrian.codegen.symbols import Piece, positive, sign, whole_part
from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.model.quantities import ARITHMETIC
from evolbrian.model.syntax import parse_expression, parse_statements

DEFAULT_DT = 1e-4


_SYMBOLIC = {name: forms.symbolic for name, forms in FUNCTIONS.items() if forms.symbolic}
# Conditions are 0 or 1.
_OPERATORS: dict[type, Callable[..., Any]] = {
    **ARITHMETIC,
    ast.FloorDiv: lambda a, b: whole_part(a / b),
    ast.Mod: lambda a, b: a - b * whole_part(a / b),
    ast.Gt: lambda a, b: positive(a - b),
    ast.Lt: lambda a, b: positive(b - a),
    ast.GtE: lambda a, b: 1 - positive(b - a),
    ast.LtE: lambda a, b: 1 - positive(a - b),
    ast.NotEq: lambda a, b: sign(a - b) ** 2,
    ast.Eq: lambda a, b: 1 - sign(a - b) ** 2,
    ast.And: operator.mul,
    ast.Or: lambda a, b: a + b - a * b,
    ast.Not: lambda a: 1 - a,
}
_CONSTANTS = {"pi": sympy.pi, "e": sympy.E, "inf": sympy.oo}


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def _exact(number: float) -> sympy.Rational:
    return sympy.Rational(f"{float(number):.15g}")


class Translator:
    """Turns a model's expressions into SymPy, with subexpressions written out and noise at 0."""

    def __init__(self, neuron: Neuron, refractory: bool = False) -> None:
        self.neuron = neuron
        #: The code that each jump or corner came from.
        self.sources: dict[Piece, str] = {}
        self._known: dict[str, Any] = {
            **_CONSTANTS,
            "not_refractory": sympy.Integer(not refractory),
            "dt": _exact(DEFAULT_DT if neuron.dt is None else neuron.dt),
            **dict.fromkeys(neuron.equations.stochastic_variables, sympy.S.Zero),
            **{name: symbol(name) for name in ("t", *neuron.states, *neuron.parameters)},
        }

    def __call__(self, code: str) -> sympy.Expr:
        expression = self._translate(parse_expression(code))
        if expression.has(sympy.zoo, sympy.nan, sympy.I):
            raise ModelError(f"{' '.join(code.split())!r} has no real, finite value.")
        return expression

    def assignments(self, code: str) -> dict[str, sympy.Expr]:
        """What each name holds after the statements, in terms of the state before them."""
        values: dict[sympy.Symbol, sympy.Expr] = {}
        for name, node in parse_statements(code):
            values[symbol(name)] = self._translate(node).xreplace(values)
            self._known.setdefault(name, symbol(name))  # a temporary variable
        return {target.name: value for target, value in values.items()}

    def _translate(self, node: ast.expr) -> Any:
        value = self._value(node)
        if isinstance(node, ast.Call | ast.Compare) or isinstance(
            getattr(node, "op", None), ast.Mod | ast.FloorDiv
        ):
            for piece in value.atoms(Piece):
                self.sources.setdefault(piece, ast.unparse(node))
        return value

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return _exact(number)
            case ast.Name(id=name):
                return self._named(name)
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](self._translate(operand))
            case (
                ast.BinOp(op=op, left=left, right=right)
                | ast.Compare(ops=[op], left=left, comparators=[right])
            ):
                return _OPERATORS[type(op)](self._translate(left), self._translate(right))
            case ast.BoolOp(op=op, values=values):
                return reduce(_OPERATORS[type(op)], map(self._translate, values))
            case ast.Call(func=ast.Name(id="int"), args=[ast.Compare() | ast.BoolOp() as inner]):
                return self._translate(inner)
            case ast.Call(func=ast.Name(id=name), args=arguments) if name in _SYMBOLIC:
                return _SYMBOLIC[name](*map(self._translate, arguments))
        raise ModelError(
            f"{self.neuron.name} cannot be analysed, because {ast.unparse(node)} is random. "
            "Write noise with xi, which the analysis sets to zero."
        )

    def _named(self, name: str) -> Any:
        if name not in self._known:
            if name in self.neuron.equations.subexpr_names:
                self._known[name] = self(self.neuron.equations[name].expr.code)
            elif name in DEFAULT_UNITS:
                self._known[name] = _exact(DEFAULT_UNITS[name])
            else:
                raise ModelError(
                    f"{self.neuron.name} cannot be analysed, because it depends on {name!r}. "
                    "Replace that by a parameter."
                )
        return self._known[name]
