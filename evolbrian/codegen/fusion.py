"""Merge pieces of Brian2 abstract code, such as an update, a threshold and a reset, into one.

Brian2 makes a pass over the neurons for each of them, and its threshold loop does not vectorise.
Here each assignment gets a fresh name and conditions become selections, which leaves one loop
with no branch that reads and writes each state variable once.
"""

import ast
import copy
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, Self

from brian2.parsing.sympytools import str_to_sympy
from brian2.utils.stringtools import get_identifiers

from evolbrian.codegen.functions import FUNCTIONS, INLINE, fused_name

RANDOM = {"rand": "_uniform", "randn": "_normal", "poisson": "_keyed_poisson"}

#: The code that stands for a random call, from the call's name and the code of its arguments.
type Draw = Callable[[str, list[str]], str]


def keyed_draws(sites: Iterator[int], step: str = "t_in_timesteps") -> Draw:
    """Hashes of the trial, the neuron, the step and the next of the `sites`; see noise.py."""

    def draw(function: str, arguments: list[str]) -> str:
        key = ["_key_a", "_key_b", "_neuron_idx", step, str(next(sites))]
        return f"{RANDOM[function]}({', '.join([*key, *arguments])})"

    return draw


@dataclass(frozen=True)
class Block:
    """Code in single-assignment form: temporaries in order, and what is stored at the end."""

    lines: dict[str, str]
    stores: dict[str, str]
    #: The temporaries that stand for integer, boolean or double-precision variables.
    dtypes: dict[str, Any]

    @property
    def text(self) -> str:
        return "\n".join(f"{name} = {code}" for name, code in (self.lines | self.stores).items())


class FusedCode:
    """Builds a `Block`.

    Args:
        stored: The variables that outlast the code, with their types; None is the usual float.
        subexpressions: Code by name, which is worked out afresh wherever the name is read.
        renamed: Code to read in place of some names.
    """

    def __init__(
        self,
        stored: Mapping[str, Any],
        subexpressions: Mapping[str, str],
        draw: Draw | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.draw = draw or keyed_draws(itertools.count())
        self._stored, self._subexpressions = stored, subexpressions
        self._latest = dict(renamed or {})
        self._read_since_assignment: dict[str, str] = {}
        self._lines: dict[str, str] = {}
        self._known: dict[str, str] = {}
        self._dtypes: dict[str, Any] = {}

    def fork(self, values: Mapping[str, str] | None = None, draw: Draw | None = None) -> Self:
        """A side calculation, in which some names have other values. It stores nothing."""
        fork = copy.copy(self)
        fork._latest = self._latest | {
            key: self.value(item) for key, item in (values or {}).items()
        }
        fork._read_since_assignment, fork.draw = {}, draw or self.draw
        return fork

    def value(self, expression: str) -> str:
        """A name for the value that the expression has at this point."""
        return self._temporary(self._rewritten(_parse(expression)))

    def assign(self, name: str, value: str, condition: str | None = None) -> None:
        """Give a variable a value that `value` named, where the named condition holds."""
        if condition is not None and name in self._stored:
            value = f"_select({condition}, {value}, {self._read(name)})"
        self._latest[name] = self._temporary(value, self._stored.get(name))
        self._read_since_assignment = {}

    def run(
        self, code: str, condition: str | None = None, clamps: Mapping[str, str] | None = None
    ) -> None:
        """Append statements. `clamps` names the flag without which a variable stays put."""
        for name, expression in statements(code):
            only_if = self._read(clamps[name]) if clamps and name in clamps else condition
            self.assign(name, self.value(expression), only_if)

    def finish(self, kept: set[str] | None = None) -> Block:
        """The code, storing the variables in `kept` (default: all) and those read a step later."""
        written = {name: latest for name, latest in self._latest.items() if name in self._stored}
        live: set[str] = set()
        pending = set(written if kept is None else kept & written.keys())
        while pending:
            live.add(name := pending.pop())
            pending |= get_identifiers(written.get(name) or self._lines.get(name, "")) - live
        lines, stores, dtypes = (
            {name: item for name, item in table.items() if name in live}
            for table in (self._lines, written, self._dtypes)
        )
        return Block(lines, stores, dtypes)

    def _read(self, name: str) -> str:
        if name in self._latest or name not in self._subexpressions:
            return self._latest.get(name, name)
        if name not in self._read_since_assignment:
            self._read_since_assignment[name] = self.value(self._subexpressions[name])
        return self._read_since_assignment[name]

    def _temporary(self, code: str, dtype: Any = None) -> str:
        """With no `dtype`, Brian2 infers the type, and also whether the value is scalar."""
        if dtype is None and code in self._lines:
            return code
        name = self._known.setdefault(f"{code} as {dtype}", f"_step_{len(self._known)}")
        self._lines[name] = code
        if dtype is not None:
            self._dtypes[name] = dtype
        return name

    def _rewritten(self, node: ast.expr) -> str:
        return ast.unparse(self._rewrite(node))

    def _rewrite(self, node: Any) -> Any:
        """A new tree, in which each elementary function's value has a name: integration methods
        tend to ask for it again."""
        match node:
            case ast.Name(id=name):
                return ast.Name(self._read(name))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self._call(name, list(map(self._rewritten, arguments)))
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return self._power(left, right)
            case ast.expr():
                return type(node)(
                    **{key: self._rewrite(item) for key, item in ast.iter_fields(node)}
                )
            case list():
                return list(map(self._rewrite, node))
        return node

    def _call(self, name: str, arguments: list[str]) -> ast.expr:
        if name in RANDOM:
            return _parse(self.draw(name, arguments))
        code = f"{fused_name(name) if name in FUNCTIONS else name}({', '.join(arguments)})"
        return ast.Name(self._temporary(code)) if code.startswith(INLINE) else _parse(code)

    def _power(self, left: ast.expr, right: ast.expr) -> ast.expr:
        """Compilers may only rewrite pow() under -ffast-math, which would cost determinism."""
        match left:  # SymPy splits exponentials like this, which can overflow too
            case ast.Call(func=ast.Name(id="exp"), args=[inner]):
                return self._call("exp", [self._rewritten(ast.BinOp(right, ast.Mult(), inner))])
        base, exponent = self._rewrite(left), self._rewrite(right)
        if any(isinstance(part, ast.Name) for part in ast.walk(exponent)):
            return ast.BinOp(base, ast.Pow(), exponent)
        power = _number(ast.unparse(exponent))
        if power == 0.5:
            return self._call("sqrt", [ast.unparse(base)])
        if power % 1:
            logarithm = ast.unparse(self._call("log", [ast.unparse(base)]))
            return self._call("exp", [f"{power!r} * {logarithm}"])
        if not 1 <= abs(power) <= 6:
            return ast.BinOp(base, ast.Pow(), exponent)
        product = reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), [base] * int(abs(power)))
        return product if power > 0 else ast.BinOp(ast.Constant(1.0), ast.Div(), product)


def statements(code: str) -> Iterator[tuple[str, str]]:
    """Each variable that is assigned, with its new value; `x += y` gives `x` and `x + y`."""
    for statement in ast.parse("\n".join(map(str.strip, code.splitlines()))).body:
        match statement:
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                yield name, ast.unparse(ast.BinOp(target, op, value))
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                yield name, ast.unparse(value)
            case _:
                raise ValueError(f"{ast.unparse(statement)} is no assignment.")


@lru_cache(4096)
def _parse(expression: str) -> ast.expr:
    return ast.parse(" ".join(expression.split()), mode="eval").body


@lru_cache(256)
def _number(arithmetic: str) -> float:
    return float(str_to_sympy(arithmetic))
