"""XPP's formulas as Brian2's expressions, with the file's functions written out.

XPP's order of operations is kept. It is not Python's: a comparison binds as tightly as a power, `&`
as a product and `|` as a sum, and all go from left to right.
"""

import ast
import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from evolbrian.errors import unknown_name
from evolbrian.model.syntax import names_in, parse_expression
from evolbrian.model.values import COMPARISONS
from evolbrian.model.xpp.quotients import quotient
from evolbrian.model.xpp.statements import NAME, NUMBER, Declaration, Line, number_in

MAX_TERMS = 20_000  # of one formula, with its functions written out

_TOO_LONG = f"the formula has more than the limit of {MAX_TERMS:,} terms."
_TINY = 1e-3
_TOKEN = re.compile(rf"\s*({NUMBER}|{NAME}|\*\*|[<>=!]=|\S)", re.ASCII)
_SUMS = {"+": ast.Add, "-": ast.Sub}
_TESTS = {"<": ast.Lt, ">": ast.Gt, "<=": ast.LtE, ">=": ast.GtE, "==": ast.Eq, "!=": ast.NotEq}
_SAME = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "log10", "sqrt", "abs")
# In terms of the arguments a and b.
_FUNCTIONS = {
    **{name: f"{name}(a)" for name in (*_SAME, "sign", "ceil")},
    **{f"a{name}": f"arc{name}(a)" for name in ("sin", "cos", "tan")},
    "ln": "log(a)",
    "flr": "floor(a)",
    "max": "clip(a, b, inf)",
    "min": "clip(a, -inf, b)",
    "mod": "a - b*floor(a/b)",
    "atan2": "arctan(a/(b + 1e-30*int(abs(b) < 1e-40))) + pi*int(b < 0)*(1 - 2*int(a < 0))",
    "ran": "a*rand()",
    "normal": "a + b*randn()",
}
_MISSING = ("erf", "erfc", "besselj", "bessely", "besseli", "lgamma", "poisson", "hom_bcs")
_PARTIAL = (
    "exp",
    "exprel",
    "log",
    "log10",
    "sqrt",
    "arcsin",
    "arccos",
    "sinh",
    "cosh",
)  # finite at 1


class Scope(NamedTuple):
    """What the names of a file mean. Keys are in lower case."""

    values: Mapping[str, ast.expr]
    functions: Mapping[str, Declaration]
    note: Callable[[str], None]


def translated(line: Line, scope: Scope) -> ast.expr:
    try:
        tree = sized(_Parser(line, scope, {}, (), iter(range(MAX_TERMS))).whole(), line)
        ast.unparse(tree)  # a long sum is a deep tree too
        return tree
    except RecursionError:
        raise line.error("the formula is nested too deeply.") from None


def sized(tree: ast.expr, line: Line) -> ast.expr:
    """Writing out a definition that uses another twice doubles the length, at each level."""
    if next(islice(ast.walk(tree), MAX_TERMS, None), None) is not None:
        raise line.error(_TOO_LONG)
    return tree


def number(value: float) -> ast.expr:
    """Small whole numbers stay so, because SymPy treats only those as exact powers."""
    if value < 0:
        return ast.UnaryOp(ast.USub(), number(-value))
    return ast.Constant(int(value) if value < 1000 and value == int(value) else float(value))


def filled(template: str, **parts: ast.expr) -> ast.expr:
    return substituted(parse_expression(template), parts)


def substituted(tree: ast.expr, parts: Mapping[str, ast.expr]) -> ast.expr:
    if isinstance(tree, ast.Name):
        return parts.get(tree.id, tree)
    return _rebuilt(tree, lambda child: substituted(child, parts))


def _rebuilt(tree: ast.expr, change: Callable[[ast.expr], ast.expr]) -> ast.expr:
    match tree:
        case ast.BinOp(left=left, op=op, right=right):
            return ast.BinOp(change(left), op, change(right))
        case ast.UnaryOp(op=op, operand=operand):
            return ast.UnaryOp(op, change(operand))
        case ast.Call(func=function, args=arguments):
            return ast.Call(function, list(map(change, arguments)), [])
        case ast.Compare(left=left, ops=ops, comparators=[right]):
            return ast.Compare(change(left), ops, [change(right)])
    return tree


def _constant(tree: ast.expr) -> float | None:
    match tree:
        case ast.Constant(value=int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return None if (inner := _constant(operand)) is None else -inner
    return None


def _compared(left: ast.expr, test: type[ast.cmpop], right: ast.expr) -> ast.expr:
    """1 or 0. SymPy would make True or False of a comparison of numbers, and fail on it."""
    if test is ast.Eq:
        return filled("1 - a", a=_compared(left, ast.NotEq, right))
    a, b = _constant(left), _constant(right)
    if a is not None and b is not None:
        return number(COMPARISONS[test][0](a, b))
    return filled("int(a)", a=ast.Compare(left, [test()], [right]))


def _truth(tree: ast.expr) -> ast.expr:
    is_test = isinstance(tree, ast.Call) and ast.unparse(tree.func) == "int"
    return tree if is_test else _compared(tree, ast.NotEq, number(0))


def _guarded(tree: ast.expr, is_used: ast.expr) -> ast.expr:
    """A branch that is finite where it is not used. Brian2 works out both, and 0*NaN is NaN."""

    def safe(operand: ast.expr) -> ast.expr:
        is_fixed = _constant(operand) is not None or ast.unparse(operand) == "ms"
        return operand if is_fixed else filled("used*x + (1 - used)", used=is_used, x=operand)

    match tree := _rebuilt(tree, lambda child: _guarded(child, is_used)):
        case ast.BinOp(op=ast.Div()):
            tree.right = safe(tree.right)
        case ast.BinOp(op=ast.Pow(), right=power) if _constant(power) not in range(1000):
            tree.left = safe(tree.left)
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _PARTIAL:
            tree.args = [safe(argument)]
    return tree


class _Parser:
    """One formula, or the body of a function with `arguments` filled in."""

    def __init__(
        self,
        line: Line,
        scope: Scope,
        arguments: Mapping[str, ast.expr],
        callers: tuple[str, ...],
        calls_left: Iterator[int],
    ) -> None:
        self.line, self.scope, self.arguments = line, scope, arguments
        self.callers, self.calls_left = callers, calls_left
        self.tokens = ["", *reversed(_TOKEN.findall(line.text.strip().removesuffix(";")))]
        self.bare_test: ast.expr | None = None  # the last comparison, if it has no brackets

    def whole(self) -> ast.expr:
        tree = self._sum()
        self._expect("")
        return tree

    def _take(self, *choices: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1].lower() in choices else None

    def _expect(self, wanted: str) -> None:
        if self._take(wanted) is None:
            raise self._unexpected(repr(wanted) if wanted else "an operator")

    def _unexpected(self, wanted: str) -> Exception:
        found = repr(self.tokens[-1]) if self.tokens[-1] else "its end"
        return self.line.error(
            f"expected {wanted} in {self.line.text.strip()[:60]!r}, not {found}."
        )

    def _sum(self) -> ast.expr:
        tree = self._product()
        while sign := self._take("+", "-", "|"):
            if sign == "|":
                either = filled("a + b", a=_truth(tree), b=_truth(self._product()))
                tree = _compared(either, ast.Gt, number(0))
            else:
                tree = ast.BinOp(self._operand(tree), _SUMS[sign](), self._operand(self._product()))
        return tree

    def _product(self) -> ast.expr:
        tree = self._signed(self._power)
        while sign := self._take("*", "/", "&"):
            if sign == "&":
                both = filled("a*b", a=_truth(tree), b=_truth(self._signed(self._power)))
                tree = _compared(both, ast.Gt, number(0))
            else:
                left, right = self._operand(tree), self._operand(self._signed(self._power))
                tree = quotient(left, right) if sign == "/" else ast.BinOp(left, ast.Mult(), right)
        return tree

    def _operand(self, tree: ast.expr) -> ast.expr:
        if tree is self.bare_test:
            self.scope.note(
                f"line {self.line.number}: as in XPP, a comparison comes before the arithmetic "
                "beside it, so t>a+b is (t>a)+b."
            )
        return tree

    def _signed(self, part: Callable[[], ast.expr]) -> ast.expr:
        if sign := self._take("-", "+"):
            operand = self._operand(self._signed(part))
            return ast.UnaryOp(ast.USub(), operand) if sign == "-" else operand
        return part()

    def _power(self) -> ast.expr:
        tree = self._atom()
        while sign := self._take("^", "**", *_TESTS):
            right = self._signed(self._atom)
            if sign in _TESTS:
                tree = self.bare_test = _compared(tree, _TESTS[sign], right)
            elif (a := _constant(tree)) is None or (b := _constant(right)) is None:
                tree = ast.BinOp(tree, ast.Pow(), right)
            else:
                try:
                    tree = number(math.pow(a, b))
                except (ValueError, OverflowError):
                    raise self.line.error(
                        f"{a:g} to the power {b:g} has no finite value."
                    ) from None
        return tree

    def _bracketed(self) -> list[ast.expr]:
        self._expect("(")
        parts = [self._sum()]
        while self._take(","):
            parts.append(self._sum())
        self._expect(")")
        self.bare_test = None
        return parts

    def _single(self) -> ast.expr:
        tree, *others = self._bracketed()
        if others:
            raise self.line.error("a comma belongs only between the arguments of a function.")
        return tree

    def _atom(self) -> ast.expr:
        token = self.tokens[-1]
        if token == "(":
            return self._single()
        if re.fullmatch(NUMBER, token, re.ASCII):
            return number(number_in(self.line._replace(text=self.tokens.pop()), token))
        if not re.fullmatch(NAME, token, re.ASCII):
            raise self._unexpected("a name or a number")
        key = self.tokens.pop().lower()
        if self.tokens[-1] == "(":
            if next(self.calls_left, None) is None:
                raise self.line.error(_TOO_LONG)
            return sized(self._choice() if key == "if" else self._call(token), self.line)
        for table in (self.arguments, self.scope.values):
            if key in table:
                return table[key]
        raise self.line.error(unknown_name("name", token, self.scope.values))

    def _choice(self) -> ast.expr:
        test = _truth(self._single())
        self._expect("then")
        first = self._single()
        self._expect("else")
        second, other = self._single(), filled("1 - a", a=test)
        match test:
            # A file's own way round 0/0 would be a jump to the analyses, and exprel needs none.
            case ast.Call(args=[ast.Compare(ast.Call(ast.Name("abs")), [comparison], [limit])]):
                usual = second if isinstance(comparison, ast.Lt | ast.LtE) else first
                if 0 < (_constant(limit) or 0) <= _TINY and "exprel" in names_in(usual):
                    return usual
        branches = {"a": _guarded(first, test), "b": _guarded(second, other)}
        return filled("test*a + other*b", test=test, other=other, **branches)

    def _call(self, name: str) -> ast.expr:
        key, given = name.lower(), self._bracketed()
        own = self.scope.functions.get(key)
        if not own and key not in (*_FUNCTIONS, "heav", "not"):
            if key in _MISSING:
                raise self.line.error(f"the function {name} is not supported: Brian2 lacks it.")
            if key in self.scope.values or key in self.arguments:
                raise self.line.error(f"{name} is not a function. To multiply, write {name}*(...).")
            known = [*self.scope.functions, *_FUNCTIONS, "heav"]
            raise self.line.error(unknown_name("function", name, known))
        template = _FUNCTIONS.get(key, "a")
        names = own.arguments if own else sorted(names_in(parse_expression(template)) & {"a", "b"})
        if len(given) != len(names):
            raise self.line.error(f"{name} takes {len(names)} argument(s), not {len(given)}.")
        arguments = dict(zip(names, given, strict=True))
        if not own:
            test = {"heav": ast.GtE, "not": ast.Eq}.get(key)
            return _compared(given[0], test, number(0)) if test else filled(template, **arguments)
        if key in self.callers:
            raise own.line.error(f"the function {name} calls itself.")
        arguments = {f"arg{k}": tree for k, tree in enumerate(given, start=1)} | arguments
        return _Parser(
            own.line, self.scope, arguments, (*self.callers, key), self.calls_left
        ).whole()
