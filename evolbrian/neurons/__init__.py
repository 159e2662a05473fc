"""The built-in families of neuron models."""

from evolbrian.neurons.bifurcation import BifurcationNeuron
from evolbrian.neurons.catalogue import find_neuron
from evolbrian.neurons.cluster import BifurcationCluster
from evolbrian.neurons.eigen_lif import EigenLIF
from evolbrian.neurons.evol import AdapEvol, Evol
from evolbrian.neurons.integrators import IF, LIF
from evolbrian.neurons.response import spike_response

__all__ = [
    "IF",
    "LIF",
    "AdapEvol",
    "BifurcationCluster",
    "BifurcationNeuron",
    "EigenLIF",
    "Evol",
    "find_neuron",
    "spike_response",
]
