"""Rates such as `(v + 40)/(1 - exp(-(v + 40)/10))`, written with `exprel`.

XPP takes 0/0 for 0 and runs on. Here it would be NaN, and a start of -40 is not rare.
"""

import ast
from collections.abc import Iterator
from itertools import product


def quotient(top: ast.expr, bottom: ast.expr) -> ast.expr:
    """`top/bottom`, with a factor cancelled that makes both vanish."""
    match sorted(_terms(bottom), key=lambda term: isinstance(term[0], ast.Call)):
        case [(ast.Constant(1), one), (ast.Call(ast.Name("exp"), [power]), sign)] if one == -sign:
            # The bottom is sign*power*exprel(power).
            (top_sign, above), (power_sign, below) = _factors(top), _factors(power)
            for (a, a_power), (b, b_power) in product(above, below):
                is_factor = a_power == b_power == 1 and not isinstance(a, ast.Constant)
                if is_factor and (ratio := _ratio(a, b)):
                    above.remove((a, 1))
                    below.remove((b, 1))
                    below.append((ast.Call(ast.Name("exprel"), [power], []), 1))
                    rest = [*above, *((factor, -exponent) for factor, exponent in below)]
                    return _product(sign * ratio * top_sign * power_sign, rest)
    return ast.BinOp(top, ast.Div(), bottom)


def _terms(tree: ast.expr, sign: int = 1) -> Iterator[tuple[ast.expr, int]]:
    match tree:
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
            yield from _terms(left, sign)
            yield from _terms(right, sign if isinstance(op, ast.Add) else -sign)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            yield from _terms(operand, -sign)
        case _:
            yield tree, sign


def _ratio(a: ast.expr, b: ast.expr) -> int:
    """1 or -1 if the sums have the same terms, with all signs equal or all opposite; else 0."""

    def spelt(tree: ast.expr, sign: int) -> list[tuple[str, int]]:
        return sorted((ast.unparse(term), own) for term, own in _terms(tree, sign))

    return next((sign for sign in (1, -1) if spelt(a, 1) == spelt(b, sign)), 0)


def _factors(tree: ast.expr, power: int = 1) -> tuple[int, list[tuple[ast.expr, int]]]:
    """The sign, and each factor with its power of 1 or -1."""
    match tree:
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
            first, some = _factors(left, power)
            second, others = _factors(right, power if isinstance(op, ast.Mult) else -power)
            return first * second, some + others
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            sign, factors = _factors(operand, power)
            return -sign, factors
    return 1, [(tree, power)]


def _product(sign: int, factors: list[tuple[ast.expr, int]]) -> ast.expr:
    tree = factors.pop(0)[0] if factors[0][1] > 0 else ast.Constant(1)
    for factor, power in factors:
        tree = ast.BinOp(tree, ast.Mult() if power > 0 else ast.Div(), factor)
    return tree if sign > 0 else ast.UnaryOp(ast.USub(), tree)
