"""SymPy functions for the parts of Brian2's language that SymPy cannot differentiate safely."""

import math
from typing import Any

import numpy as np
import scipy
import sympy

_SERIES_BELOW = 0.1
_SERIES_TERMS = 10


class Piece(sympy.Function):
    """A function that is constant between jumps. Its value tells which smooth piece applies."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class positive(Piece):
    """1 where the argument is above 0, else 0."""


class whole_part(Piece):
    """The argument rounded down."""


class logistic(sympy.Function):
    """1/(1 + exp(-x)), whose derivative does not turn into inf/inf where it saturates."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self * logistic(-self.args[0])


class exprel(sympy.Function):
    """(exp(x) - 1)/x. Brian2's own turns into 0/0 at x = 0 when it is differentiated."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self * exprel_log_slope(self.args[0])


class exprel_log_slope(sympy.Function):
    """The derivative of log(exprel(x)), which lies between 0 and 1."""

    is_real = True


def sign(x: Any) -> Any:
    return positive(x) - positive(-x)


def clip(x: Any, low: Any, high: Any) -> Any:
    below = 0 if low.has(sympy.oo, -sympy.oo) else positive(low - x)
    above = 0 if high.has(sympy.oo, -sympy.oo) else positive(x - high)
    return x * (1 - below - above) + (below and below * low) + (above and above * high)


def _exprel(x: Any) -> Any:
    safe = x + 1e-300 * (x == 0)
    return np.expm1(safe) / safe


def _exprel_log_slope(x: Any) -> Any:
    def series() -> Any:
        slope = 0.0
        for k in range(_SERIES_TERMS, 0, -1):
            slope = slope * x + k / math.factorial(k + 1)
        return slope / _exprel(x)

    direct = -1 / np.expm1(-x) - np.reciprocal(x * 1.0)
    small = abs(x) < _SERIES_BELOW
    if not isinstance(small, np.ndarray):
        return series() if small else direct
    return np.where(small, series(), direct) if small.any() else direct


#: The values of the functions above, for `lambdify`.
NUMERIC = {
    "positive": lambda x: np.heaviside(x, 0.0),
    "whole_part": np.floor,
    "logistic": lambda x: scipy.special.expit(x),  # imported at its first use
    "exprel": _exprel,
    "exprel_log_slope": _exprel_log_slope,
}
