"""Neuron models: Brian2 equation strings with checked parameters."""

from evolbrian.neurons.catalogue import find_neuron
from evolbrian.neurons.evol import AdapEvol, Evol
from evolbrian.neurons.integrators import IF, LIF
from evolbrian.neurons.neuron import Neuron

__all__ = ["IF", "LIF", "AdapEvol", "Evol", "Neuron", "find_neuron"]
