"""The network neuron whose coupling is gated by its input (BSNN, Eq. 6)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from brian2 import NeuronGroup, Synapses, ms

from evolbrian.errors import ModelError, check_integer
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

    `group` couples the neurons of each cluster. Elsewhere, as in `simulate`, the model is one
    neuron and `u_others` is a parameter.

    Args:
        cluster_size: Consecutive neurons of a group form clusters of this size.
        latched: Whether the others see a neuron's potential at its last spike, as the paper
            words it, instead of its present one.
        parameters: `gamma`, `tau`, the steady inputs `I` and `gate` with their biases `b` and `c`,
            `lam_max` (0 uncouples a neuron), `u_thr`, `u_reset` and the floor `u_min`.
    """

    def __init__(self, *, cluster_size: int = 2, latched: bool = False, **parameters: Any) -> None:
        self.cluster_size = check_integer("cluster_size", cluster_size)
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
            method="euler",
            dt=1 * ms,
            max_dt=1 * ms,
        )

    def check_values(self) -> None:
        super().check_values()
        for name in ("gamma", "lam_max"):
            if np.any(self.value(name) < 0):
                raise ModelError(f"{name} must not be negative in {self.name}.")

    def clusters(self, n: int) -> np.ndarray:
        """The cluster of each of `n` neurons. The last takes the remainder, and may be smaller."""
        return np.arange(n) // self.cluster_size

    def group(self, n: int, *, shared: Iterable[str] | bool = (), **options: Any) -> NeuronGroup:
        """A plain `NeuronGroup` that carries the coupling of its clusters with it."""
        if shared is True:
            shared = self.single_valued
        cells = super().group(n, shared=set(shared or ()) - {"u_others"}, **options)
        # Summing each cluster once and handing the sum back takes 2 n synapses at any size.
        cluster_of, neurons = self.clusters(n), np.arange(n)
        common: dict[str, Any] = {"clock": cells.clock, "namespace": {}}
        sums = NeuronGroup(
            int(cluster_of[-1]) + 1,
            "total : 1\nothers : 1 (constant)",
            order=cells.order - 1,
            name=f"{cells.name}_clusters",
            **common,
        )
        sums.others = np.maximum(np.bincount(cluster_of) - 1, 1)
        gathering = f"total_post = {self.promoting}_pre : 1 (summed)"
        gather = Synapses(cells, sums, gathering, name=f"{cells.name}_gather", **common)
        gather.connect(i=neurons, j=cluster_of)
        sharing = f"u_others_post = (total_pre - {self.promoting}_post)/others_pre : 1 (summed)"
        share = Synapses(sums, cells, sharing, name=f"{cells.name}_share", **common)
        share.connect(i=cluster_of, j=neurons)
        cells.contained_objects.extend([sums, gather, share])
        return cells
