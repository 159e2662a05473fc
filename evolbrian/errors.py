"""The errors that a user can cause, and the checks that many modules share."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from importlib import import_module
from numbers import Integral
from types import ModuleType
from typing import Any


class EvolbrianError(Exception):
    """Base of every error whose message tells the user what to change."""


class ModelError(EvolbrianError, ValueError):
    """A neuron model or a network is not well defined."""


class DataError(EvolbrianError, ValueError):
    """A file or a data set cannot be used."""


class SettingError(EvolbrianError, ValueError):
    """An argument has a wrong value or unit."""


class BackendError(EvolbrianError, RuntimeError):
    """A compiler, a GPU or an extra is missing, or a generated program failed."""


class SimulationError(EvolbrianError, ArithmeticError):
    """A state variable stopped being finite, by `time` seconds, or a run did not converge."""

    def __init__(self, message: str, time: float | None = None) -> None:
        super().__init__(message)
        self.time = time


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Word the message for a name that is not among `known`, with the likely fix."""
    return _unknown_name(kind, repr(name), str(name), frozenset(known))


@lru_cache(maxsize=64)  # a start such as v = "v_reset" is first tried as a unit, for each model
def _unknown_name(kind: str, shown: str, name: str, known: frozenset[str]) -> str:
    names = sorted(known)
    by_lower_case = {known_name.lower(): known_name for known_name in names}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    guess = f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
    listing = f" Known: {', '.join(names)}." if 0 < len(names) <= 30 else ""
    return f"Unknown {kind} {shown}.{guess}{listing}"


def check_choice(kind: str, name: Any, known: Iterable[str]) -> str:
    names = list(known)
    if name not in names:
        raise SettingError(unknown_name(kind, name, names))
    return str(name)


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        shown = value if isinstance(value, Integral) else repr(value)
        raise SettingError(f"{name} must be a whole number of at least {minimum}, not {shown}.")
    return int(value)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra supplies it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise BackendError(
            f"{error.name} is not installed. In the evolbrian folder, run: pip install '.[{extra}]'"
        ) from None
