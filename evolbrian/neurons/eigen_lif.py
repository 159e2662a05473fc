"""The leaky integrate-and-fire neuron whose eigenvalue may have either sign (BSNN, Eq. 1)."""

from typing import Any

import numpy as np
from brian2 import Hz, Quantity

from evolbrian.neurons.linear import LinearNeuron

_EQUATIONS = """
du/dt = (gamma*u + Q)/tau : 1
Q = u_rest + R*I : 1
"""


class EigenLIF(LinearNeuron):
    """Eq. 1, with the eigenvalue `gamma/tau`. A leak is a negative `gamma`, unlike in Eq. 3 and 6.

    Args:
        parameters: `I`, `gamma`, `tau`, `R`, `u_rest`, `u_thr`, `u_reset`, and the initial `u`.
    """

    def __init__(self, **parameters: Any) -> None:
        super().__init__(
            _EQUATIONS,
            {"I": 0, "gamma": -1, "R": 1, "u_rest": 0},
            parameters,
            threshold="u >= u_thr",
            reset="u = u_reset",
            initial={"u": "u_reset"},
            method="rk4",  # Brian2's exact solution divides by gamma
            input="u",
        )

    def frequency(self) -> Quantity:
        """The firing rate under constant input, in closed form. Array parameters broadcast."""
        gamma, threshold, reset = map(self.value, ("gamma", "u_thr", "u_reset"))
        drive = self.value("u_rest") + self.value("R") * self.value("I")
        at_reset = drive + gamma * reset
        fires = (at_reset > 0) & (drive + gamma * threshold > 0)
        with np.errstate(all="ignore"):
            # The rate at the speed of the reset, times a factor that is smooth through gamma = 0.
            growth = gamma * (threshold - reset) / at_reset
            factor = np.where(growth == 0, 1, growth / np.log1p(growth))
            rate = factor * at_reset / (self.value("tau") * (threshold - reset))
        return np.where(fires, rate, 0)[()] * Hz
