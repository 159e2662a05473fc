"""Rewrite rate functions so that they and their derivatives are finite wherever they should be."""

import sympy

from evolbrian.codegen.symbols import exprel, logistic


def well_conditioned(expression: sympy.Expr) -> sympy.Expr:
    """The same function, with x/(exp(x) - 1) as 1/exprel(x) and sigmoids as `logistic`."""
    expression = expression.replace(lambda part: part.is_Mul, _without_zero_over_zero)
    return expression.replace(lambda part: part.is_Pow and part.exp.is_negative, _as_logistic)


def _exponential_sum(expression: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr] | None:
    """`(a, b, x)` if the expression is `a + b*exp(x)`."""
    if expression.is_Add and len(expression.args) == 2:
        for constant, term in (expression.args, expression.args[::-1]):
            for factor in sympy.Mul.make_args(term):
                if isinstance(factor, sympy.exp) and not constant.has(sympy.exp):
                    size = sympy.Mul(*(f for f in sympy.Mul.make_args(term) if f != factor))
                    return constant, size, factor.args[0]
    return None


def _without_zero_over_zero(product: sympy.Expr) -> sympy.Expr:
    for factor in product.args:
        base, power = factor.as_base_exp()
        parts = _exponential_sum(base) if power in (1, -1) else None
        if parts is None or parts[0] + parts[1] != 0:
            continue
        _, size, x = parts
        # The sum is size*x*exprel(x): look for a factor on the other side that x cancels.
        for other in product.args:
            root, other_power = other.as_base_exp()
            if other_power != -power or root.has(sympy.Function):
                continue
            if root.free_symbols & x.as_numer_denom()[0].free_symbols:
                ratio = sympy.cancel(x / root)
                if ratio.as_numer_denom()[1].free_symbols <= x.as_numer_denom()[1].free_symbols:
                    rest = sympy.Mul(
                        *(part for part in product.args if part not in (factor, other))
                    )
                    mended = rest * (size * ratio * exprel(x)) ** power
                    return _without_zero_over_zero(mended) if mended.is_Mul else mended
    return product


def _as_logistic(power: sympy.Expr) -> sympy.Expr:
    parts = _exponential_sum(power.base)
    if parts is None or not (parts[0].is_positive and parts[1].is_positive):
        return power
    constant, size, x = parts
    return (logistic(-x - sympy.log(size / constant)) / constant) ** -power.exp
