"""A value that is given as text, such as "rates/2" or "rand()*10*mV"."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np
from brian2 import DEFAULT_FUNCTIONS, DimensionMismatchError
from brian2.core.namespace import DEFAULT_UNITS

from evolbrian.circuits.constants import PURE
from evolbrian.errors import ModelError, SettingError, unknown_name
from evolbrian.model.quantities import parse_quantity
from evolbrian.model.syntax import names_in, parse_expression

_BUILT_IN = {**DEFAULT_UNITS, "pi": np.pi, **{key: DEFAULT_FUNCTIONS[key].pyfunc for key in PURE}}


def work_out(text: str, names: Mapping[str, Any], size: int | None, random: Any) -> Any:
    """With units. `size` is that of each call of rand() or randn()."""
    draws = {"rand": lambda: random.random(size), "randn": lambda: random.standard_normal(size)}
    known = {**_BUILT_IN, **names, **draws}
    try:
        tree = parse_expression(text)  # admits only arithmetic
    except ModelError:
        return parse_quantity(text)  # such as "3 mV"
    for name in names_in(tree) - known.keys():
        raise SettingError(f"In {text!r}: {unknown_name('name', name, {*names, *draws})}")
    try:
        return eval(ast.unparse(tree), {"__builtins__": {}}, known)
    except (ArithmeticError, TypeError, ValueError, DimensionMismatchError) as error:
        raise SettingError(f"Cannot work out {text!r}: {error}") from None
