"""Families of periodic orbits and their special points, as a diagram holds them."""

from dataclasses import dataclass

import numpy as np
from brian2 import Quantity


@dataclass(frozen=True)
class CyclePoint:
    #: "fold of cycles", "period doubling", "torus", "homoclinic", "SNIC" or "grazing".
    type: str
    value: Quantity
    period: Quantity
    state: dict[str, Quantity]  # one point of the orbit
    low: dict[str, Quantity]
    high: dict[str, Quantity]
    multipliers: np.ndarray
    family: int  # its place in `families`
    #: Whether the period grows without bound here. The fields above, but for `value`, are then
    #: those of the last orbit that was computed.
    is_endless: bool


@dataclass(frozen=True)
class CycleFamily:
    """Periodic orbits along a curve. Each array has one entry an orbit."""

    values: Quantity
    periods: Quantity  # infinite at an end such as a SNIC
    states: dict[str, Quantity]  # one point of each orbit
    low: dict[str, Quantity]
    high: dict[str, Quantity]
    #: By falling modulus, without the 1 that belongs to a shift along the orbit.
    multipliers: np.ndarray
    stable: np.ndarray  # at a bifurcation, that of the orbits after it
    spikes: np.ndarray  # in one period: resets, or else upward crossings of the threshold
    doublings: int  # how many period doublings lead to it
    #: How it ends at its first and last orbit: "hopf", "edge of range", "closed", a type of
    #: `CyclePoint`, or a word that a note explains.
    start: str
    end: str

    @property
    def rates(self) -> Quantity:
        """Spikes a second; for an orbit without spikes, its frequency."""
        return np.maximum(self.spikes, 1) / self.periods
