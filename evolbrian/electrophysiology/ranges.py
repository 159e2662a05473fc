"""Which parameters a fit may change, and within what."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from brian2 import Quantity

from evolbrian.dynamics.units import si_span
from evolbrian.errors import SettingError
from evolbrian.model import Neuron
from evolbrian.model.values import UnknownAtStart, start_value

_LEAK = {"g_L": ("0.01 mS/cm^2", "5 mS/cm^2"), "E_L": ("-90 mV", "-30 mV")}
_EVOL = {"leak": ("1 Hz", "500 Hz"), "eta": ("0.01 Hz", "100 Hz"), "gamma": (0.001, 1)}
#: By the name of a built-in model: wide enough for cells from the cortex and the hippocampus.
OWN_RANGES: dict[str, dict[str, tuple[Any, Any]]] = {
    "AdEx": {
        "C": ("10 pF", "1000 pF"),
        "g_L": ("0.5 nS", "100 nS"),
        "E_L": ("-90 mV", "-40 mV"),
        "V_T": ("-70 mV", "-25 mV"),
        "Delta_T": ("0.3 mV", "12 mV"),
        "tau_w": ("3 ms", "1000 ms"),
        "a": ("-10 nS", "30 nS"),
        "b": ("0.1 pA", "500 pA"),
        "V_r": ("-85 mV", "-35 mV"),
    },
    "Hodgkin-Huxley": {
        "g_Na": ("20 mS/cm^2", "400 mS/cm^2"),
        "g_K": ("5 mS/cm^2", "120 mS/cm^2"),
        "C": ("0.5 uF/cm^2", "2 uF/cm^2"),
        **_LEAK,
    },
    "Morris-Lecar": {
        "g_Ca": ("1 mS/cm^2", "12 mS/cm^2"),
        "g_K": ("2 mS/cm^2", "30 mS/cm^2"),
        "V3": ("-15 mV", "25 mV"),
        "V4": ("8 mV", "40 mV"),
        "phi": ("0.005/ms", "1/ms"),
        **_LEAK,
    },
    "Izhikevich": {"a": (0.001, 0.3), "b": (-0.1, 0.4), "c": (-75, -40), "d": (0.02, 30)},
    "FitzHugh-Nagumo": {
        "a": (0.3, 1.2),
        "b": (0.1, 1),
        "epsilon": (0.01, 0.3),
        "tau": ("0.1 ms", "10 ms"),
    },
    "IF": {"leak": ("1 Hz", "500 Hz"), "v": (-1, 0.99)},
    "LIF": {"tau": ("2 ms", "500 ms"), "v_reset": (-3, 0.9)},
    "Evol": _EVOL,
    "AdapEvol": _EVOL,
}
_LOGARITHMIC_FROM = 3  # the ratio of two positive ends


@dataclass(frozen=True)
class Ranges:
    """The search runs in the unit cube, which this maps to SI values."""

    neuron: Neuron
    names: list[str]
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, neuron: Neuron, free: Mapping[str, Any]) -> Self:
        for name in free:
            if name in neuron.parameters and name not in neuron.identifiers:
                raise SettingError(
                    f"Fitting {name} would change nothing: the model does not use it."
                )
        low, high = np.array([si_span(neuron, *item) for item in free.items()]).T
        return cls(neuron, list(free), low, high)

    @property
    def _is_logarithmic(self) -> np.ndarray:
        return np.asarray((self.low > 0) & (self.high >= _LOGARITHMIC_FROM * self.low))

    def values(self, points: np.ndarray) -> np.ndarray:
        """Beyond the cube it is mirrored, so that the search needs no bounds of its own."""
        inside = 1 - np.abs(points % 2 - 1)
        with np.errstate(all="ignore"):
            geometric = self.low * (self.high / self.low) ** inside
        return np.where(self._is_logarithmic, geometric, self.low + (self.high - self.low) * inside)

    def named(self, values: np.ndarray) -> dict[str, Quantity]:
        return {
            name: Quantity(column, dim=self.neuron.dimensions(name), force_quantity=True)
            for name, column in zip(self.names, values.T, strict=True)
        }

    def are_allowed(self, values: np.ndarray) -> np.ndarray:
        """By the model's constraints."""
        trial, allowed = copy.copy(self.neuron), np.ones(len(values), bool)
        for name, column in self.named(values).items():
            (trial.parameters if name in trial.parameters else trial.initial)[name] = column
        for constraint in trial.constraints:
            try:
                allowed &= start_value(trial, constraint) > 0
            except UnknownAtStart:
                continue
        return allowed
