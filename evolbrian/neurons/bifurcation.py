"""The network neuron whose coupling is gated by its input (BSNN, Eq. 6)."""

from typing import Any

from brian2 import ms

from evolbrian.neurons.linear import LinearNeuron

# Synapses add W to I_syn and U to gate_syn. At dt = 1 ms each holds this step's input alone.
_EQUATIONS = """
du/dt = (-gamma*u + Q)/tau : 1
Q = lam*u_others + tanh(I + I_syn + b) : 1
lam = lam_max/(1 + exp(-(gate + gate_syn + c))) : 1
dI_syn/dt = -I_syn/ms : 1
dgate_syn/dt = -gate_syn/ms : 1
u_others : 1
"""


class BifurcationNeuron(LinearNeuron):
    """Eq. 6, in which `u_others` is the mean potential of the other members of the cluster.

    Groups and the layers of a network couple their clusters. Elsewhere, as in `simulate`, the
    model is one neuron and `u_others` is a parameter.

    Args:
        cluster_size: Consecutive neurons of a group form clusters of this size.
        latched: Whether the others see a neuron's potential at its last spike, as the paper
            words it, instead of its present one.
        parameters: `gamma`, `tau`, the steady inputs `I` and `gate` with their biases `b` and `c`,
            `lam_max` (0 uncouples a neuron), `u_thr`, `u_reset` and the floor `u_min`.
    """

    def __init__(self, *, cluster_size: int = 2, latched: bool = False, **parameters: Any) -> None:
        #: The variable that the other members of the cluster read.
        self.promoting = "u_spike" if latched else "u"
        defaults = {"I": 0, "gate": 0, "gamma": 0.5, "tau": 1 * ms, "b": 0, "c": 0, "lam_max": 1}
        super().__init__(
            _EQUATIONS + "u_spike : 1" * latched,
            defaults | {"u_min": -1},
            parameters,
            threshold="u >= u_thr",
            reset="u_spike = u\n" * latched + "u = u_reset",
            initial={"u": "u_reset"},
            bounds={"u": ("u_min", None)},
            constraints=["gamma >= 0", "lam_max >= 0"],
            method="euler",
            dt=1 * ms,
            max_dt=1 * ms,
            cluster_size=cluster_size,
            cluster_means={"u_others": self.promoting},
        )
