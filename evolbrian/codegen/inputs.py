"""What Brian2's input functions hide in their closures."""

from inspect import getclosurevars

from brian2 import BinomialFunction, TimedArray
from brian2.input.timedarray import _find_K


def binomial_settings(function: BinomialFunction) -> dict[str, float]:
    """`n` and `p`, or the `loc` and `scale` of the normal distribution that stands in for them."""
    sample = function.implementations["numpy"].get_code(None)
    settings = {name: float(value) for name, value in getclosurevars(sample).nonlocals.items()}
    assert settings.keys() in ({"n", "p"}, {"loc", "scale"}), "BinomialFunction has changed"
    return settings


def subdivisions(array: TimedArray, dt: float) -> int:
    """Brian2 rounds a time to this fraction of a sample, and only then down to a sample."""
    return int(_find_K(dt, array.dt))
