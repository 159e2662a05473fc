"""Fused code as a plain Python loop. For one neuron, that is twenty times as quick as NumPy.

The model's strings have been checked to hold nothing but arithmetic.
"""

import ast
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from brian2 import DEFAULT_CONSTANTS
from brian2.core.namespace import DEFAULT_UNITS

from evolbrian.codegen.functions import FUNCTIONS, fused_name
from evolbrian.codegen.fusion import Block
from evolbrian.codegen.hoisting import hoist_constants
from evolbrian.model.syntax import names_in

_COMMON = {"__builtins__": {}, "_range": range}
_QUICK = _COMMON | {"_pow": math.pow} | {fused_name(n): f.scalar for n, f in FUNCTIONS.items()}
# Python's floats raise where compiled code carries on with an infinity; NumPy's do not.
_TOLERANT = _QUICK | {"_pow": np.power}
_TOLERANT |= {fused_name(n): f.array for n, f in FUNCTIONS.items() if not n.startswith("_")}
_DEEPEST = 40  # Python's compiler recurses through an expression

_LOOP = """
def _run(_first, _steps, _keep, {arguments}):
    for t_in_timesteps in _range(_first, _first + _steps):
        t = t_in_timesteps*_dt
    return {carried}
"""


class ScalarLoop:
    """Runs a block for some steps.

    Args:
        fed: The names that have a value for each step, and not one for the whole loop.
    """

    def __init__(self, block: Block, fed: Collection[str] = ()) -> None:
        #: The variables that are kept step by step, and those that only have a last value.
        self.traced = [name for name in block.stores if name.startswith("_trace_")]
        self.carried = [name for name in block.stores if name not in self.traced]
        reads = "".join(f"{name} = {name}_each[t_in_timesteps - _first]\n" for name in fed)
        lines = "".join(f"{name} = {code}\n" for name, code in block.lines.items())
        row = "".join(f"{block.stores[name]}, " for name in self.traced)
        stores = "".join(f"{name} = {block.stores[name]}\n" for name in self.carried)
        body = _compacted(ast.parse(reads + lines + f"_keep(({row}))\n" * bool(row)).body, stores)

        defined = {*_QUICK, *block.lines, *fed, "_first", "_keep", "t", "t_in_timesteps"}
        names = set().union(*map(names_in, body), self.carried, {"_dt"}) - defined
        units = DEFAULT_UNITS | {name: item.value for name, item in DEFAULT_CONSTANTS.items()}
        self._units = {name: float(units[name]) for name in names & units.keys()}
        #: What `run` needs a value for. Each of `fed` is a list, under the name `NAME_each`.
        self.arguments = sorted(names - self._units.keys())
        carried = "".join(f"{name}, " for name in self.carried)
        source = _LOOP.format(arguments=", ".join(self.arguments), carried=f"({carried})")
        function: Any = ast.parse(source).body[0]
        ending = function.body.pop()
        function.body[0].body += body
        hoist_constants(function, {*self.carried, "_keep"})
        function.body.append(ending)
        code = compile(ast.Module([function], []), "<step>", "exec")
        self._quick, self._tolerant = (self._define(code, table) for table in (_QUICK, _TOLERANT))

    def _define(self, code: Any, functions: Mapping[str, Any]) -> Callable[..., Any]:
        exec(code, namespace := {**functions, **self._units})
        return namespace["_run"]  # type: ignore[no-any-return]

    def run(self, first: int, steps: int, values: Mapping[str, Any]) -> dict[str, Any]:
        """The last value of what is carried, and an array of each trace."""
        given = [values[name] for name in self.arguments]
        rows: list[float] = []
        try:
            last = self._quick(first, steps, rows.extend, *given)
        except (ArithmeticError, ValueError):
            given, rows = [np.float64(x) if type(x) is float else x for x in given], []
            with np.errstate(all="ignore"):
                last = self._tolerant(first, steps, rows.extend, *given)
        traces = np.array(rows, float).reshape(steps, -1).T
        return dict(zip([*self.carried, *self.traced], [*last, *traces], strict=True))


def _compacted(statements: list[Any], stores: str) -> list[ast.stmt]:
    """Put what is read once where it is read, so that a selection works out only its choice."""
    ending = ast.parse(stores).body
    nodes = (node for statement in (*statements, *ending) for node in ast.walk(statement))
    reads = Counter(n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
    # The stores come one after another, so none may read a variable itself.
    stored = set().union(*map(names_in, ending))
    pending: dict[str, ast.expr] = {}
    depths: dict[str, int] = {}

    class Inliner(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            return pending.get(node.id, node)

        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            self.generic_visit(node)
            if isinstance(node.op, ast.Pow):  # where ** would give a complex number, this raises
                return ast.Call(ast.Name("_pow", ast.Load()), [node.left, node.right], [])
            return node

        def visit_Call(self, node: ast.Call) -> ast.AST:
            self.generic_visit(node)
            return ast.IfExp(*node.args) if ast.unparse(node.func) == "_select" else node

    body = []
    for statement in statements:
        depth = 1 + max((depths.get(name, 0) for name in names_in(statement)), default=0)
        statement.value = Inliner().visit(statement.value)
        name = ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
        is_plain = isinstance(statement.value, ast.Name | ast.Constant)
        is_free = name.startswith("_step_") and name not in stored and depth < _DEEPEST
        if is_free and (is_plain or reads[name] == 1):
            pending[name], depths[name] = statement.value, depth
        else:
            body.append(statement)
    return body + ending
