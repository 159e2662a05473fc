"""Exact steps of linear equations, as abstract code that holds for all values of the parameters.

For dx/dt = A x + b, each entry of b is taken as the value of one more variable that never changes.
A step is then a product with the exponential of the enlarged matrix. Nothing in it divides by an
eigenvalue, or by the difference of two.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import sympy
from brian2 import Equations
from brian2.equations.codestrings import is_constant_over_dt
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str
from brian2.stateupdaters.base import UnsupportedEquationsException
from brian2.utils.stringtools import get_identifiers

# Exact to rounding for time constants as short as the step, to 1e-8 for those a hundred times
# shorter, and stable for ten thousand times.
_SQUARINGS, _DEGREE = 12, 4
_MOST_PRODUCTS = 4000  # in the generated code; six variables that all feed each other stay below
_DT = sympy.Symbol("dt", real=True, positive=True)
_RESPONSIVE = "int(not_refractory)"

type Terms = dict[str | None, Any]  # the factor of each variable; None has the rest
type Matrix = dict[tuple[int, int], str]  # the code of the entries that are not zero


def exact_code(equations: Equations, variables: Any) -> str:
    rates = _rates(equations, variables)
    code, flag = _Code(), str_to_sympy(_RESPONSIVE)
    dt = variables["dt"].get_value()[0] if "dt" in variables else None
    # As two systems, the coefficients of neither depend on a neuron's refractoriness.
    updates = []
    for responsive in (sympy.S.One, sympy.S.Zero):
        system = {n: _terms(rate.xreplace({flag: responsive}), rates) for n, rate in rates.items()}
        for factor in (factor for terms in system.values() for factor in terms.values()):
            if not is_constant_over_dt(factor, variables, dt):
                raise UnsupportedEquationsException(f"{factor} changes within a step.")
        updates.append(_updates(system, code))
    active, resting = updates
    for name in rates:
        if active[name] != resting[name]:
            active[name] = f"{_RESPONSIVE}*({active[name]}) + (1 - {_RESPONSIVE})*({resting[name]})"
    return code.finish(active)


def exponential_euler_code(equations: Equations, variables: Any) -> str:
    """Each variable takes the exact step that it would if the others stood still."""
    updates = {}
    for name, rate in _rates(equations, variables).items():
        slope = _terms(rate, [name]).get(name, sympy.S.Zero)
        slowing = f"*exprel({sympy_to_str(slope * _DT)})" if slope != 0 else ""
        updates[name] = f"{name} + ({sympy_to_str(rate * _DT)}){slowing}"
    return _Code().finish(updates)


def _rates(equations: Equations, variables: Any) -> dict[str, Any]:
    if equations.is_stochastic:
        raise UnsupportedEquationsException("This method cannot integrate noise.")
    substituted = equations.get_substituted_expressions(variables)
    return {name: str_to_sympy(rate.code, variables) for name, rate in substituted}


def _terms(expression: Any, names: Collection[str]) -> Terms:
    def varies(part: Any) -> bool:
        return any(symbol.name in names for symbol in part.free_symbols)

    if not varies(expression):
        return {None: expression}
    if expression.is_Symbol:
        return {expression.name: sympy.S.One}
    if expression.is_Add:
        total: Terms = defaultdict(lambda: sympy.S.Zero)
        for part in expression.args:
            for name, factor in _terms(part, names).items():
                total[name] += factor
        return dict(total)
    if expression.is_Mul and len(varying := list(filter(varies, expression.args))) == 1:
        rest = sympy.Mul(*(part for part in expression.args if not varies(part)))
        return {name: rest * factor for name, factor in _terms(varying[0], names).items()}
    raise UnsupportedEquationsException(f"{expression} is not linear in {', '.join(names)}.")


class _Code:
    """Temporaries, each assigned once, so that Brian2 finds those that all neurons share."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self.products = 0

    def name(self, expression: str) -> str:
        if expression.isidentifier():
            return expression
        return self._names.setdefault(expression, f"_linear_{len(self._names)}")

    def finish(self, updates: dict[str, str]) -> str:
        lines = [f"_{name} = {update}" for name, update in updates.items()]
        needed = set(get_identifiers(" ".join(updates.values())))
        for expression, name in reversed(self._names.items()):
            if name in needed:
                lines.insert(0, f"{name} = {expression}")
                needed |= get_identifiers(expression)
        return "\n".join([*lines, *(f"{name} = _{name}" for name in updates)])


def _updates(system: dict[str, Terms], code: _Code) -> dict[str, str]:
    names = list(system)
    if all(terms.keys() == {None} for terms in system.values()):  # Euler's step, to the last bit
        return {n: sympy_to_str(_DT * system[n][None] + str_to_sympy(n)) for n in names}
    values, matrix = list(names), {}
    for row, terms in enumerate(system.values()):
        for name, factor in terms.items():
            if factor != 0 and name is None:
                matrix[row, len(values)] = "dt"
                values.append(code.name(sympy_to_str(factor)))
            elif factor != 0 and name is not None:
                matrix[row, names.index(name)] = code.name(sympy_to_str(factor * _DT))
    sums = defaultdict(list)
    for (row, column), entry in sorted(_exponential(matrix, len(values), code).items()):
        sums[row].append(f"{entry}*{values[column]}".removeprefix("1*"))
    return {name: " + ".join(sums[row]) for row, name in enumerate(names)}


def _exponential(matrix: Matrix, size: int, code: _Code) -> Matrix:
    """In closed form where no more than one link joins two variables, and else by squaring."""
    links = np.zeros((size, size), bool)
    for row, column in matrix:
        links[row, column] = row != column
    reach = links.copy()
    for between in range(size):
        reach |= np.outer(reach[:, between], reach[between])
    indirect = reach @ reach  # by a path of two links or more
    general = _by_squaring(matrix, code) if indirect.any() else {}

    result = {}
    for row, column in np.argwhere(reach | np.eye(size, dtype=bool)).tolist():
        own, other = matrix.get((row, row)), matrix.get((column, column))
        if indirect[row, column]:
            entry = "1 + " * (row == column) + general[row, column]
        elif row == column:
            entry = f"exp({own})" if own else "1"
        elif own and other and own != other:  # written so that no factor can overflow
            gap = code.name(f"abs({own} - {other})")
            entry = f"{matrix[row, column]}*exp(({own} + {other} + {gap})/2)*exprel(-{gap})"
        elif own or other:
            entry = f"{matrix[row, column]}*{'exp' if own == other else 'exprel'}({own or other})"
        else:
            entry = matrix[row, column]
        result[row, column] = entry if entry == "1" else code.name(entry)
    return result


def _by_squaring(matrix: Matrix, code: _Code) -> Matrix:
    """The exponential less the identity: in that form, scaling down too far loses no digits."""
    small = {place: code.name(f"{entry}*{0.5**_SQUARINGS!r}") for place, entry in matrix.items()}
    series = {
        place: code.name(f"{entry}/{math.factorial(_DEGREE)}") for place, entry in small.items()
    }
    for power in reversed(range(1, _DEGREE)):
        series = _multiply_add(small, series, 1 / math.factorial(power), code)
    for _ in range(_SQUARINGS):
        series = _multiply_add(series, series, 2.0, code)
    return series


def _multiply_add(left: Matrix, right: Matrix, factor: float, code: _Code) -> Matrix:
    """left @ right + factor * left"""
    sums = defaultdict(list, {place: [f"{factor!r}*{entry}"] for place, entry in left.items()})
    rows = defaultdict(list)
    for (row, column), entry in right.items():
        rows[row].append((column, entry))
    for (row, between), entry in left.items():
        for column, other in rows[between]:
            sums[row, column].append(f"{entry}*{other}")
        code.products += len(rows[between])
        if code.products > _MOST_PRODUCTS:
            raise UnsupportedEquationsException("Too many variables feed each other for 'exact'.")
    return {place: code.name(" + ".join(terms)) for place, terms in sums.items()}
