"""Integrate-and-fire neurons, and the frame that the self-evolutionary ones share with them."""

from collections.abc import Mapping
from typing import Any, ClassVar

from brian2 import Hz, ms

from evolbrian.errors import ModelError, check_choice
from evolbrian.model.neuron import Neuron

RESETS = {"value": "v = v_reset", "subtract": "v -= v_thr - v_reset"}

# I_total is latched once a step, so that the reset sees the input that the update saw.
# With a time constant of 1 ms, a weight delivers the same charge at any time step.
_INPUT = """
dI_syn/dt = -I_syn/ms : 1
I_total = I + I_syn : 1 (constant over dt)
"""


class Integrator(Neuron):
    """A dimensionless potential that adds `drive` each millisecond and fires at `v_thr`."""

    positive: ClassVar[tuple[str, ...]] = ()
    non_negative: ClassVar[tuple[str, ...]] = ("leak", "t_ref")

    def __init__(
        self,
        *,
        drive: str,
        defaults: Mapping[str, Any],
        given: Mapping[str, Any],
        reset: str,
        equations: str = "",
        on_spike: str = "",
        initial: Mapping[str, Any] | None = None,
        bounds: Mapping[str, Any] | None = None,
    ) -> None:
        self.reset_mode = check_choice("reset", reset, RESETS)
        # Without `t_ref` the refractory bookkeeping is left out: it would double the state.
        refractory = "t_ref" in given
        if "refractory" in given:
            raise ModelError("The refractory period of the built-in models is called t_ref.")
        # One division by ms for the whole drive makes a 1 ms Euler step add it without rounding.
        potential = f"dv/dt = ({drive})/ms : 1" + (" (unless refractory)" if refractory else "")
        parameters = {"I": 0, "v_thr": 1, "v_reset": 0, **defaults}
        parameters |= {"t_ref": 0 * ms} if refractory else {}
        starts = {"v": "v_reset", **(initial or {})}
        super().__init__(
            potential + equations + _INPUT,
            threshold="v >= v_thr",
            reset=f"{RESETS[reset]}\n{on_spike}",
            refractory="t_ref" if refractory else None,
            parameters=parameters,
            initial=starts,
            bounds=bounds,
            constraints=[
                *(f"{name} > 0" for name in self.positive if name in parameters | starts),
                *(f"{name} >= 0" for name in self.non_negative if name in parameters),
                "v_thr > v_reset",
            ],
            method="euler",
            dt=1 * ms,
            max_dt=1 * ms,
        )
        vars(self).update(vars(self.with_parameters(**given)))


class IF(Integrator):
    """Integrate-and-fire neuron with the constant gain `E` = 1.

    Args:
        reset: "value" sets `v` to `v_reset`; "subtract" takes `v_thr - v_reset` from it.
        parameters: `I`, `E`, `v_thr`, `v_reset`, `leak`, and `t_ref` for a refractory period.
    """

    def __init__(self, *, reset: str = "value", **parameters: Any) -> None:
        super().__init__(
            drive="E*I_total - leak*ms*(v - v_reset)",
            defaults={"E": 1, "leak": 0 * Hz},
            given=parameters,
            reset=reset,
        )


class LIF(Integrator):
    """`IF` with a leak of time constant `tau`, 20 ms by default."""

    positive = ("tau",)

    def __init__(self, *, reset: str = "value", **parameters: Any) -> None:
        super().__init__(
            drive="E*I_total - ms/tau*(v - v_reset)",
            defaults={"E": 1, "tau": 20 * ms},
            given=parameters,
            reset=reset,
        )
