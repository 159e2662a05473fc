"""Quantities of the Evol paper that follow from the traces of an IF, Evol or Adap-Evol neuron."""

import numpy as np
import xarray as xr

from evolbrian.model import Neuron
from evolbrian.neurons import AdapEvol


def _divides_by_eps(neuron: Neuron) -> bool:
    return isinstance(neuron, AdapEvol) and neuron.rule == "released"


def to_record(neuron: Neuron) -> list[str]:
    """What the functions below need."""
    return ["v", "E", "I_total"] + ["eps"] * _divides_by_eps(neuron)


def gain(neuron: Neuron, traces: xr.Dataset) -> xr.DataArray:
    """The factor of the input in Eq. 4, which is `1/C`."""
    if not _divides_by_eps(neuron):
        return traces["E"]
    return traces["E"] / traces["eps"].clip(1 / float(neuron.parameters["gain_max"]))


def potential_step(neuron: Neuron, traces: xr.Dataset) -> xr.DataArray:
    """The paper's `dv`: what a 1 ms step adds to the potential."""
    return gain(neuron, traces) * traces["I_total"]


def peak_potential(neuron: Neuron, traces: xr.Dataset) -> xr.DataArray:
    """The potential that meets the threshold. A trace has it only after the reset."""
    return traces["v"] + potential_step(neuron, traces)


def firing_probability(neuron: Neuron, traces: xr.Dataset, m: float) -> xr.DataArray:
    """Eq. 10, for a threshold of 1 and a reset to 0."""
    return -np.expm1(-m * peak_potential(neuron, traces))
