"""The state updater of a model, which Brian2 takes as a `method`.

Brian2's own give 0/0 where a leak is zero, where two time constants are equal, and at the
removable singularity of `exprel(x + 2.0)`.
"""

from dataclasses import dataclass
from typing import Any

from brian2 import Equations, StateUpdateMethod
from brian2.equations.codestrings import Expression
from brian2.equations.equations import SingleEquation
from brian2.stateupdaters.base import UnsupportedEquationsException
from brian2.utils.stringtools import word_substitute

from evolbrian.model.exact import exact_code, exponential_euler_code

_AUTOMATIC = ("exact", "euler", "heun")
_OWN = {"exact": exact_code, "linear": exact_code, "exponential_euler": exponential_euler_code}
_HIDDEN = "_exprel"  # SymPy leaves a function that it does not know as it is


def state_updater(method: str | None) -> Any:
    """For a method's name, or with None exact if the model is linear, else Euler or Heun."""
    return method if method and method.startswith("gsl") else Updater(method)


@dataclass(frozen=True)
class Updater(StateUpdateMethod):
    method: str | None

    def __call__(
        self, equations: Equations, variables: Any = None, method_options: Any = None
    ) -> str:
        hidden = Equations([_without_exprel(equation) for equation in equations.values()])
        *others, last = [self.method] if self.method else _AUTOMATIC
        for method in others:
            try:
                return _code(method, hidden, variables or {}, method_options)
            except UnsupportedEquationsException:
                continue
        return _code(last, hidden, variables or {}, method_options)


def _code(method: str, equations: Equations, variables: Any, options: Any) -> str:
    if method in _OWN:
        code = _OWN[method](equations, variables)
    else:
        code = StateUpdateMethod.stateupdaters[method](equations, variables, options)
    return str(word_substitute(code, {_HIDDEN: "exprel"}))


def _without_exprel(old: SingleEquation) -> SingleEquation:
    if old.expr is None or "exprel" not in old.expr.identifiers:
        return old
    expression = Expression(word_substitute(old.expr.code, {"exprel": _HIDDEN}))
    return SingleEquation(old.type, old.varname, old.dim, old.var_type, expression, old.flags)
