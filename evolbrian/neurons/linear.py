"""What the neurons of Zhang and Zhou's "Bifurcation Spiking Neural Network" share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from brian2 import ms

from evolbrian.errors import ModelError
from evolbrian.model.neuron import Neuron


class LinearNeuron(Neuron):
    """A dimensionless potential `u` that is linear between spikes."""

    def __init__(
        self, equations: str, defaults: Mapping[str, Any], given: Mapping[str, Any], **options: Any
    ) -> None:
        firing = {"u_thr": 1, "u_reset": 0} if options.get("threshold") else {}
        super().__init__(equations, parameters={"tau": 10 * ms, **defaults, **firing}, **options)
        vars(self).update(vars(self.with_parameters(**given)))

    def value(self, name: str) -> np.ndarray:
        """A parameter in SI units."""
        return np.asarray(self.parameters[name])

    def check_values(self) -> None:
        if np.any(self.value("tau") <= 0):
            raise ModelError(f"tau must be positive in {self.name}.")
        if self.threshold and np.any(self.value("u_thr") <= self.value("u_reset")):
            raise ModelError(f"u_thr must be above u_reset in {self.name}.")
