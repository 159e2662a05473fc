"""Admit only arithmetic from users' strings, before Brian2 or a compiler sees them."""

import ast
import re
import unicodedata

from evolbrian.errors import ModelError

MAX_CHARACTERS = 100_000
MAX_EXPONENT = 1000

_ARITHMETIC = (
    *(ast.Name, ast.Load, ast.Constant, ast.Call, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.UAdd, ast.USub),
    *(ast.And, ast.Or, ast.Not, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\s*([-+*/]?)=(?!=)(.*)", re.ASCII | re.DOTALL)


def plain_text(text: str) -> str:
    """Drop comments, and replace the typographic signs that come with text pasted from papers."""
    signs = str.maketrans({"\u2212": "-", "\u00d7": "*", "\u00b7": "*", "\u00b2": "**2"})
    text = unicodedata.normalize("NFKC", text.translate(signs))
    return "\n".join(line.partition("#")[0].rstrip() for line in text.splitlines())


def parse_expression(text: str) -> ast.expr:
    text = " ".join(text.split())
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"An expression is longer than the limit of {MAX_CHARACTERS} characters.")
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = " 'lambda' is reserved: rename it." if re.search(r"\blambda\b", text) else ""
        raise ModelError(f"Cannot read the expression {text!r}.{hint}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.BitXor):
            raise ModelError(f"In {text!r}, write powers with ** instead of ^.")
        if not _is_arithmetic(node):
            raise ModelError(f"Only arithmetic on names and numbers is allowed in {text!r}.")
    return tree


def _is_arithmetic(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value=value):
            return isinstance(value, int | float)
        case ast.Call(func=function):
            return isinstance(function, ast.Name)
        case ast.Compare(ops=comparisons):
            return len(comparisons) == 1
        case ast.BinOp(op=ast.Pow(), left=base, right=exponent) if not names_in(exponent):
            # Python and SymPy would work on a tower such as 9**9**9 for hours.
            parts = [*ast.walk(exponent), *([] if names_in(base) else ast.walk(base))]
            numbers = [part.value for part in ast.walk(exponent) if isinstance(part, ast.Constant)]
            return not any(isinstance(part, ast.Pow) for part in parts) and all(
                isinstance(number, int | float) and number <= MAX_EXPONENT for number in numbers
            )
    return isinstance(node, _ARITHMETIC)


def names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def parse_statements(text: str) -> list[tuple[str, ast.expr]]:
    """Split code into (variable, new value) pairs; `x += y` becomes `x` and `x + y`."""
    statements = []
    for line in filter(None, map(str.strip, re.split(r"[;\n]", plain_text(text)))):
        match = _ASSIGNMENT.fullmatch(line)
        if not match:
            raise ModelError(f"{line!r} is not an assignment such as 'v = v_reset' or 'w += b'.")
        name, operator, value = match.groups()
        tree = parse_expression(value)
        statements.append(
            (name, parse_expression(f"{name} {operator} ({value})") if operator else tree)
        )
    return statements
