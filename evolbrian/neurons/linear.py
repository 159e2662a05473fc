"""What the neurons of Zhang and Zhou's "Bifurcation Spiking Neural Network" share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from brian2 import ms

from evolbrian.model.neuron import Neuron


class LinearNeuron(Neuron):
    """A dimensionless potential `u` that is linear between spikes."""

    def __init__(
        self, equations: str, defaults: Mapping[str, Any], given: Mapping[str, Any], **options: Any
    ) -> None:
        firing = {"u_thr": 1, "u_reset": 0} if options.get("threshold") else {}
        own = options.pop("constraints", ())
        super().__init__(
            equations,
            parameters={"tau": 10 * ms, **defaults, **firing},
            constraints=["tau > 0", *["u_thr > u_reset"] * bool(firing), *own],
            **options,
        )
        vars(self).update(vars(self.with_parameters(**given)))

    def value(self, name: str) -> np.ndarray:
        """A parameter in SI units."""
        return np.asarray(self.parameters[name])
