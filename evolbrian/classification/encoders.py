"""How values become the input of a network. `p` is value * rate * dt: the spikes a step."""

from functools import cache

import numpy as np

from evolbrian.errors import DataError
from evolbrian.model import Neuron

EVENTS = "events"  # the input of recordings, for which `p` is 1 on the step of an event
SEQUENCE = "sequence"  # like constant input, but with other values on each step
_THRESHOLDS = {
    "poisson": "rand() < p",
    "regular": "floor((timestep(t, dt) + 1)*p) > floor(timestep(t, dt)*p)",
    EVENTS: "p > 0",
}
#: The ways in which values can drive a network.
INPUTS = ("poisson", "regular", "constant")


@cache
def encoder(kind: str) -> Neuron | None:
    """The model of the input neurons; analog input has none."""
    if kind not in _THRESHOLDS:
        return None
    return Neuron("p : 1", _THRESHOLDS[kind], parameters={"p": [0]}, name=f"{kind} input")


def check_range(kind: str, x: np.ndarray) -> None:
    """`x` is as a `Dataset` stores it, so bytes are in range."""
    if x.dtype in (np.uint8, np.bool_):
        return
    low, high = x.min(), x.max()
    if kind == SEQUENCE:
        return
    if kind != "constant" and (low < 0 or high > 1):
        hint = (
            "Divide them by 255."
            if low >= 0 and 1 < high <= 255
            else 'Give the raw values with mean and std, rescale them, or use input="constant".'
        )
        raise DataError(
            f"{kind} input needs values from 0 to 1, but they span {low:g} to {high:g}. {hint}"
        )
    if low >= 0 and 16 < high <= 255 and np.array_equal(x[:16], np.floor(x[:16])):
        raise DataError(
            f"The values look like pixels up to {high:g}: divide them by 255, or use uint8."
        )
