"""Protocols for single neurons and for networks, and their results."""

from evolbrian.simulation.classification import Classification
from evolbrian.simulation.classify import classify
from evolbrian.simulation.results import load_result, save_result
from evolbrian.simulation.simulate import simulate
from evolbrian.simulation.stimuli import Constant, Noise, Poisson, Ramp, Samples, Sine, Step

__all__ = [
    "Classification",
    "Constant",
    "Noise",
    "Poisson",
    "Ramp",
    "Samples",
    "Sine",
    "Step",
    "classify",
    "load_result",
    "save_result",
    "simulate",
]
