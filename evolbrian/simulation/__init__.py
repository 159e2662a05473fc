"""`simulate`: single neurons under stimuli, across a grid of values."""

from evolbrian.simulation.simulate import simulate
from evolbrian.simulation.stimuli import Constant, Noise, Poisson, Ramp, Samples, Sine, Step

__all__ = [
    "Constant",
    "Noise",
    "Poisson",
    "Ramp",
    "Samples",
    "Sine",
    "Step",
    "simulate",
]
