"""A neuron model: Brian2 equation strings with checked parameters."""

from evolbrian.model.neuron import Neuron

__all__ = ["Neuron"]
