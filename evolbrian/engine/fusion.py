"""Merge a group's update, threshold and reset into one block of Brian2 abstract code.

Brian2 makes a pass over the neurons for each of them, and its threshold loop does not vectorise.
Here each assignment gets a fresh name and conditions become selections, which leaves one loop
with no branch that reads and writes each state variable once.
"""

import ast
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from brian2 import Group, prefs
from brian2.core.variables import ArrayVariable, Subexpression

from evolbrian.model.quantities import parse_quantity
from evolbrian.model.syntax import names_in, parse_expression, parse_statements

_RANDOM = {"rand": "_uniform", "randn": "_normal", "poisson": "_keyed_poisson"}
_VECTORISED = {"exp", "expm1", "exprel", "log", "tanh", "cosh"}


class FusedCode:
    """Abstract code in single-assignment form.

    `sites` numbers the places that draw random numbers, across all groups of a program.
    """

    def __init__(self, group: Group, sites: Iterator[int], places: int) -> None:
        self._variables = group.variables
        self._sites = sites
        # `i` and `N` must not reveal a trial's place in the batch.
        # Under another name, dt stays double in brian2cuda too.
        self._latest = {"i": "_neuron_idx", "N": str(places), "dt": "_dt"}
        self._lines: dict[str, str] = {}
        self._known: dict[str, str] = {}
        #: The temporaries that stand for integer, boolean or double-precision variables.
        self.dtypes: dict[str, Any] = {}

    def value(self, expression: str | ast.expr) -> str:
        """A name for the value that the expression has at this point of the step."""
        tree = parse_expression(expression) if isinstance(expression, str) else expression
        rewritten = _Rewriter(self._read, self._sites).visit(tree)
        return self._temporary(ast.unparse(_CallNamer(self._temporary).visit(rewritten)))

    def assign(self, name: str, value: str, condition: str | None = None) -> None:
        """Give a variable a value that `value` named, where the named condition holds."""
        variable = self._variables.get(name)
        is_stored = isinstance(variable, ArrayVariable)
        if condition is not None and is_stored:
            value = f"_select({condition}, {value}, {self._read(name)})"
        self._latest[name] = self._temporary(value, variable.dtype if is_stored else None)

    def run(self, code: str, condition: str | None = None, *, respect_clamps: bool = True) -> None:
        """Append statements. Variables marked `unless refractory` stay put while refractory."""
        for name, expression in parse_statements(code):
            clamp = getattr(self._variables.get(name), "conditional_write", None)
            only_if = self._read(clamp.name) if clamp is not None and respect_clamps else condition
            self.assign(name, self.value(expression), only_if)

    def finish(self, kept: set[str] | None = None) -> str:
        """The code, storing the variables in `kept` (default: all) and those read a step later."""
        written = {
            name: latest
            for name, latest in self._latest.items()
            if isinstance(self._variables.get(name), ArrayVariable) and name not in ("i", "dt")
        }
        live: set[str] = set()
        pending = set(written if kept is None else kept & written.keys())
        while pending:
            name = pending.pop()
            live.add(name)
            source = written.get(name) or self._lines.get(name)
            pending |= names_in(ast.parse(source or "0")) - live
        lines = {**self._lines, **written}
        return "\n".join(f"{name} = {code}" for name, code in lines.items() if name in live)

    def _read(self, name: str) -> str:
        if isinstance(variable := self._variables.get(name), Subexpression):
            return self.value(variable.expr)
        return self._latest.get(name, name)

    def _temporary(self, code: str, dtype: Any = None) -> str:
        if dtype == prefs.core.default_float_dtype:
            dtype = None  # Brian2 infers this type, and also whether the value is scalar
        if dtype is None and code in self._lines:
            return code
        name = self._known.setdefault(f"{code} as {dtype}", f"_step_{len(self._known)}")
        self._lines[name] = code
        if dtype is not None:
            self.dtypes[name] = dtype
        return name


class _CallNamer(ast.NodeTransformer):
    """Names each elementary function's value, which integration methods tend to ask for again."""

    def __init__(self, temporary: Callable[[str], str]) -> None:
        self.temporary = temporary

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        code = ast.unparse(node)
        return ast.Name(self.temporary(code)) if code.startswith("_inline_") else node


class _Rewriter(ast.NodeTransformer):
    def __init__(self, read: Callable[[str], str], sites: Iterator[int]) -> None:
        self.read, self.sites = read, sites

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self.read(node.id))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = ast.unparse(node.func)
        arguments = [self.visit(argument) for argument in node.args]
        if function in _RANDOM:
            key = ("_key_a", "_key_b", "_neuron_idx", "t_in_timesteps", str(next(self.sites)))
            function, arguments = _RANDOM[function], [*map(ast.Name, key), *arguments]
        elif function in _VECTORISED:
            function = f"_inline_{function}"
        return ast.Call(ast.Name(function), arguments, [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        """Compilers may only rewrite pow() under -ffast-math, which would cost determinism."""
        self.generic_visit(node)
        if not isinstance(node.op, ast.Pow):
            return node
        base, exponent = (f"({ast.unparse(side)})" for side in (node.left, node.right))
        if isinstance(node.left, ast.Call) and ast.unparse(node.left.func) == "_inline_exp":
            # SymPy splits exponentials like this, which can overflow too.
            return parse_expression(f"_inline_exp({exponent}*({ast.unparse(node.left.args[0])}))")
        if names_in(node.right):
            return node
        power = float(parse_quantity(exponent))
        if power == 0.5:
            return parse_expression(f"sqrt{base}")
        if power % 1:
            return parse_expression(f"_inline_exp({power!r}*_inline_log{base})")
        if not 1 <= abs(power) <= 6:
            return node
        product = reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), [node.left] * int(abs(power)))
        return product if power > 0 else ast.BinOp(ast.Constant(1.0), ast.Div(), product)
