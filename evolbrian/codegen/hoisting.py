"""Move what does not change out of a generated Python loop, since Python will not."""

import ast
from collections import Counter
from typing import Any

from evolbrian.model.syntax import names_in


def hoist_constants(function: Any, varying: set[str]) -> None:
    """Work out constants such as `10*mV` before the loop that ends the function.

    `varying` names what is carried from step to step or changes by itself, as a random draw does.
    """
    loop = function.body.pop()
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    stores = Counter(node.id for node in names if isinstance(node.ctx, ast.Store))
    changing = varying | stores.keys()
    known: dict[str, str] = {}

    class Hoister(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            is_arithmetic = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call)
            if not is_arithmetic or names_in(node) & changing:
                return self.generic_visit(node)
            if (code := ast.unparse(node)) not in known:
                known[code] = f"_constant_{len(known)}"
                function.body += ast.parse(f"{known[code]} = {code}").body
            return ast.Name(known[code], ast.Load())

    statements, loop.body = loop.body, []
    for statement in map(Hoister().visit, statements):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if not (
                stores[name] > 1 or name in varying or names_in(value) & changing
            ):
                changing.remove(name)
                function.body.append(statement)
            case _:
                loop.body.append(statement)
    function.body.append(loop)
    ast.fix_missing_locations(function)
