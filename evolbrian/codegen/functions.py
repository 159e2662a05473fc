"""The table of functions: what each one that abstract code may call is to each of its readers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy
import sympy
from brian2 import Function

from evolbrian.codegen import noise, symbols

#: Fused code calls the function of our own headers by this prefix and the name.
INLINE = "_inline_"


class Forms(NamedTuple):
    scalar: Callable[..., Any]  # for Python's floats; it may raise where the others give inf or NaN
    array: Callable[..., Any]  # for NumPy
    symbolic: Callable[..., Any] | None = None  # for SymPy, with a derivative
    traced: Callable[..., Any] | None = None  # given NumPy or JAX first, with a finite gradient
    header: str = ""  # its name in engine/templates, if it has a form there that vectorises
    arguments: int = 1


def _elementary(name: str, symbolic: Any = None, *, has_header: bool = False) -> Forms:
    short = name.replace("arc", "a")
    return Forms(
        getattr(math, short),
        getattr(np, name),
        symbolic or getattr(sympy, short),
        lambda xp, x: getattr(xp, name)(x),
        name * has_header,
    )


def _on_arrays(scalar: Callable[..., Any], traced: Callable[..., Any], symbolic: Any) -> Forms:
    return Forms(scalar, lambda *arguments: traced(np, *arguments), symbolic, traced)


def _draw(draw: Callable[..., Any], arguments: int = 5, *, is_traced: bool = False) -> Forms:
    traced = (lambda xp, *key: draw(*key)) if is_traced else None
    return Forms(noise.for_one_neuron(draw), draw, None, traced, draw.__name__, arguments)


def _traced_exp(xp: Any, x: Any) -> Any:
    # Kept just below overflow, where the gradient of a sigmoid would be 0 times infinity.
    return xp.exp(xp.minimum(x, 0.95 * math.log(xp.finfo(xp.result_type(x, 1.0)).max)))


def _traced_exprel(xp: Any, x: Any) -> Any:
    is_small = abs(x) < 1e-4
    safe = xp.where(is_small, 1, x)  # or the unused branch would give the gradient 0/0
    return xp.where(is_small, 1 + x / 2 + x * x / 6, xp.expm1(safe) / safe)


FUNCTIONS: dict[str, Forms] = {
    **{name: _elementary(name) for name in ("sqrt", "sin", "cos", "tan", "sinh")},
    **{name: _elementary(name) for name in ("arcsin", "arccos", "arctan")},
    **{name: _elementary(name, has_header=True) for name in ("log", "tanh", "cosh")},
    "exp": _elementary("exp", has_header=True)._replace(traced=_traced_exp),
    "expm1": _elementary("expm1", lambda x: sympy.exp(x) - 1, has_header=True),
    "log10": _elementary("log10", lambda x: sympy.log(x) / sympy.log(10)),
    "log1p": _elementary("log1p", lambda x: sympy.log(1 + x)),
    "floor": _elementary("floor", symbols.whole_part),
    "ceil": _elementary("ceil", lambda x: -symbols.whole_part(-x)),
    "exprel": Forms(
        lambda x: math.expm1(x) / x if x else 1.0,
        lambda x: scipy.special.exprel(x),  # imported at its first use
        symbols.exprel,
        _traced_exprel,
        "exprel",
    ),
    "abs": _on_arrays(abs, lambda xp, x: xp.abs(x), lambda x: x * symbols.sign(x)),
    "sign": _on_arrays(lambda x: (x > 0) - (x < 0), lambda xp, x: xp.sign(x), symbols.sign),
    "clip": _on_arrays(
        lambda x, low, high: low if x < low else high if x > high else x,
        lambda xp, x, low, high: xp.clip(x, low, high),
        symbols.clip,
    ),
    "int": _on_arrays(
        int,
        lambda xp, x: xp.trunc(x * 1.0),
        lambda x: symbols.sign(x) * symbols.whole_part(x * symbols.sign(x)),
    ),
    "timestep": _on_arrays(
        lambda t, dt: int((t + 1e-3 * dt) / dt),
        lambda xp, t, dt: xp.floor((t + 1e-3 * dt) / dt),
        lambda t, dt: symbols.whole_part(t / dt + sympy.Rational(1, 1000)),
    ),
    "_select": Forms(
        lambda condition, yes, no: yes if condition else no,
        np.where,
        traced=lambda xp, condition, yes, no: xp.where(condition, yes, no),
        header="select",
        arguments=3,
    ),
    "_uniform": _draw(noise.uniform, is_traced=True),
    "_normal": _draw(noise.normal, is_traced=True),
    "_keyed_poisson": _draw(noise.poisson, 6),
    "_shared_normal": _draw(noise.shared_normal, 6),
}


def fused_name(name: str) -> str:
    """Brian2 has its own idea of the elementary functions, so ours go by another name."""
    return INLINE + name if FUNCTIONS[name].header and not name.startswith("_") else name


def _for_brian(name: str) -> Function:
    forms = FUNCTIONS[name]
    function = Function(
        forms.array,
        arg_units=[None] * forms.arguments,
        return_unit=1,
        arg_types=["any"] * forms.arguments,
        return_type="highest" if name == "_select" else "float",
    )
    function.implementations.add_implementation("numpy", forms.array)
    alias = {"hashdefine_code": f"#define _evolbrian_{forms.header} evolbrian::{forms.header}"}
    for target in ("cpp", "cuda"):
        function.implementations.add_implementation(
            target, alias, name=f"_evolbrian_{forms.header}"
        )
    return function


#: What Brian2 needs to know besides its own functions, to generate fused code.
NAMESPACE = {fused_name(name): _for_brian(name) for name in FUNCTIONS if FUNCTIONS[name].header}
