"""Self-evolutionary neurons (Zhang et al., "Self-Evolutionary Neuron Model for Fast-Response
Spiking Neural Networks"), whose gain `E` is the inverse of a plastic capacitance."""

import math
from collections.abc import Mapping
from typing import Any

from brian2 import Hz, ms

from evolbrian.errors import check_choice
from evolbrian.neurons.integrators import Integrator

# The factor of O in Eq. 7. The authors' MATLAB code differs from their paper here.
RULES = {"paper": "-(1 + gamma)", "released": "(1 - gamma)"}

# Eq. 9, arranged so that the exponential underflows in a long run instead of overflowing.
_EPS = """
eps_odds = exp(steepness*(0.5 - (t + dt - t_onset)/tau)) : 1
eps = eps_odds/(1 + eps_odds) : 1
"""
_INPUT = "m*I_total/(v_thr - v_reset)"

# At a low set point, one spike takes more from E than E holds. A firm floor would forgive the
# rest, and so raise the rate. Once eps has faded, E owes it instead, and the gain is zero until
# the input has repaid it.
_MAY_OWE = "int(gamma < 0.1 and eps < 0.001)"
_OWING = {
    "gain": "clip(E, 0, inf)",
    "growth": "eps/E_floored",
    "floor": f"E_min - {_MAY_OWE}*(E_min + (1 + gamma)*eta*ms*clip({_INPUT}, 0, inf))",
    "equations": _EPS + "E_floored = clip(E, E_min, inf) : 1\n",
}


class SelfEvolving(Integrator):
    """Eq. 4 and 7, with the pieces that the variants change as arguments."""

    positive = ("tau", "E", "E_min", "m", "steepness", "gain_max")
    non_negative = (*Integrator.non_negative, "eta", "gamma")

    def __init__(
        self,
        *,
        rule: str,
        reset: str,
        given: Mapping[str, Any],
        gain: str = "E",
        growth: str = "1/E",
        floor: str = "E_min",
        equations: str = "",
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.rule = check_choice("rule", rule, RULES)
        responsive = "int(not_refractory)*" if "t_ref" in given else ""  # R(t) of Eq. 5
        super().__init__(
            drive=f"{gain}*I_total - leak*ms*(v - v_reset)",
            equations=f"\ndE/dt = eta*({growth} + {responsive}gamma*{_INPUT}) : 1{equations}",
            # A spike is an impulse, so its jump is sized by 1 ms whatever the time step.
            on_spike=f"E += {RULES[rule]}*eta*ms*{_INPUT}",
            defaults={"eta": 0.01 / ms, "gamma": 0.6, "m": 1, "leak": 0 * Hz, "E_min": 0.01}
            | dict(defaults or {}),
            given=given,
            reset=reset,
            initial={"E": 1},
            bounds={"E": (floor, None)},
        )


class Evol(SelfEvolving):
    """The Evol neuron.

    Args:
        rule: "paper" is Eq. 7, which is homeostatic; "released" is the authors' code.
        reset: "value" sets `v` to `v_reset`; "subtract" takes `v_thr - v_reset` from it.
        parameters: `I`, `eta`, `gamma`, `m`, `E_min`, `v_thr`, `v_reset`, `leak`, the initial
            `E`, and `t_ref` for a refractory period.
    """

    def __init__(self, *, rule: str = "paper", reset: str = "value", **parameters: Any) -> None:
        super().__init__(rule=rule, reset=reset, given=parameters)


class AdapEvol(SelfEvolving):
    """Evol with the factor `eps(t)` of Eq. 9, which decays from `t_onset` on.

    Under the paper's rule `eps` scales the growth of `E`. Under the released rule the input is
    divided by it, up to a gain of `gain_max`. Adds the parameters `tau`, `steepness` and `t_onset`.
    Unless `E_min` is given, the floor of `E` gives way to a set point with `gamma` below 0.1.
    """

    def __init__(self, *, rule: str = "paper", reset: str = "value", **parameters: Any) -> None:
        defaults = {"tau": 100 * ms, "steepness": 2, "t_onset": 0 * ms}
        variant: dict[str, Any] = {"growth": "eps/E", "equations": _EPS, "defaults": defaults}
        if rule == "released":
            variant |= {"gain": "E/clip(eps, 1/gain_max, 1)", "growth": "1/E"}
            defaults["gain_max"] = 1e6
        elif "E_min" not in parameters:
            variant |= _OWING
        super().__init__(rule=rule, reset=reset, given=parameters, **variant)


def set_point_constant(gamma: float, eps: float) -> tuple[float, float]:
    """`E I` and the spikes a step at which a constant input `I` leaves `E` at rest.

    The neuron fires on every nth step while `1/n <= E I < 1/(n - 1)`. `E` comes to rest on the
    edge at which the drift changes sign, and there mixes the two rates.
    """
    n = 1 if eps else math.floor((1 + gamma) / gamma)
    return 1 / n, (eps * n + gamma) / (1 + gamma)
