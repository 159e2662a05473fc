"""The Brian2 functions that fused code calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from brian2 import Function

from evolbrian.engine import noise


def _function(numpy: Callable[..., Any], name: str, arguments: int, return_type: str) -> Function:
    """`name` is defined by a header in templates/."""
    function = Function(
        numpy,
        arg_units=[None] * arguments,
        return_unit=1,
        arg_types=["any"] * arguments,
        return_type=return_type,
    )
    function.implementations.add_implementation("numpy", numpy)
    for target in ("cpp", "cuda"):
        alias = {"hashdefine_code": f"#define _evolbrian_{name} evolbrian::{name}"}
        function.implementations.add_implementation(target, alias, name=f"_evolbrian_{name}")
    return function


_ELEMENTARY = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "tanh", "cosh")},
    "exprel": lambda x: scipy.special.exprel(x),  # imported at its first use
}
FUNCTIONS = {
    "_select": _function(np.where, "select", 3, "highest"),
    "_uniform": _function(noise.uniform, "uniform", 5, "float"),
    "_normal": _function(noise.normal, "normal", 5, "float"),
    "_keyed_poisson": _function(noise.poisson, "poisson", 6, "float"),
    **{f"_inline_{name}": _function(item, name, 1, "float") for name, item in _ELEMENTARY.items()},
}
