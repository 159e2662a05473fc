"""What Brian2's input functions hide in their closures."""

from inspect import getclosurevars

from brian2 import BinomialFunction, TimedArray
from brian2.input.timedarray import _find_K


def binomial_law(function: BinomialFunction) -> tuple[str, tuple[float, float]]:
    """The law that it draws from, which for a large mean is a normal one, and its arguments."""
    given = getclosurevars(function.implementations["numpy"].get_code(None)).nonlocals
    if "loc" in given:
        return "normal", (float(given["loc"]), float(given["scale"]))
    return "binomial", (float(int(given["n"])), float(given["p"]))


def subdivisions(array: TimedArray, dt: float) -> int:
    """Brian2 rounds a time to this fraction of a sample, and only then down to a sample."""
    return int(_find_K(dt, array.dt))
