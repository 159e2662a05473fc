"""Synapses that keep one copy of the weights for all positions and all trials of a batch."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from brian2 import Group, NeuronGroup, prefs
from scipy.sparse import csr_array

from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.model.group import on_gpu
from evolbrian.synapses.runner import TemplateRunner
from evolbrian.synapses.wiring import Wiring, to_neurons, to_shape

#: A state variable that says how many spikes a neuron fired at once, where it can be several.
BURST = "burst_size"


def refuse_bursts(neurons: Iterable[Neuron], where: str) -> None:
    if any(BURST in neuron.states for neuron in neurons):
        raise ModelError(
            f"{where} has one spike a step, but these neurons fire several, as in sinabs. Open the "
            'file with library="nir" and reset="subtract" to fire the others in later steps.'
        )


def weights_name(index: int) -> str:
    """The variable of the target group that holds the weights of its connection `index`."""
    return f"_weights_{index}"


class Projection(TemplateRunner):
    """Adds the weights of each spike of `source` to `variable` of `target`.

    Both groups hold the same number of trials, one after the other. Arrays are variables of
    the target, so that Brian2's `store` and `restore` cover them.
    """

    def __init__(
        self,
        source: Group,
        target: NeuronGroup,
        variable: str,
        wiring: Wiring,
        index: int,
        **schedule: Any,
    ) -> None:
        self.wiring = wiring
        self.trials = len(target) // wiring.outputs
        self.first_source = int(getattr(source, "start", 0))
        owned: dict[str, tuple[str, int, Any]] = {
            "_weights": (weights_name(index), math.prod(wiring.packed_shape), None)
        }
        if wiring.kind == "max":
            owned["_counts"] = (f"_counts_{index}", len(source), np.int32)
            owned["_leaders"] = (f"_leaders_{index}", len(target), np.int32)
        arrays = {"_source_spikespace": (source, "_spikespace"), "_target": (target, variable)}
        if on_gpu() and "_fired" in source.variables:  # a fused group keeps flags already
            arrays = {"_flags": (source, "_fired"), "_target": (target, variable)}
        elif on_gpu():
            owned["_flags"] = (f"_flags_{index}", len(source), bool)
        self.has_bursts = BURST in source.variables
        if self.has_bursts:
            arrays["_burst"] = (source, BURST)
        for name, size, dtype in owned.values():
            target.variables.add_array(
                name, size=size, dtype=dtype or prefs.core.default_float_dtype
            )
        arrays |= {alias: (target, name) for alias, (name, _, _) in owned.items()}
        super().__init__(
            target,
            "projection",
            arrays,
            name=f"{target.name}_projection_{index}",
            template_kwds={
                "wiring": wiring,
                "trials": self.trials,
                "first_source": self.first_source,
                # Other sources may list spikes out of order, or those of a larger group.
                "in_order": isinstance(source, NeuronGroup),
            },
            **schedule,
        )

    def run_numpy(self) -> None:
        wiring = self.wiring
        if wiring.kind == "max" and self.timestep == 0:
            self.array("_counts")[:] = self.array("_leaders")[:] = 0
        spikespace = self.array("_source_spikespace")
        spikes = spikespace[: spikespace[-1]] - self.first_source
        spikes = spikes[(spikes >= 0) & (spikes < self.trials * wiring.inputs)]
        if self.has_bursts:
            spikes = np.repeat(spikes, self.array("_burst")[spikes].astype(int))
        if len(spikes):
            target = self.array("_target").reshape(self.trials, -1)
            target += self._dense(spikes) if wiring.kind == "dense" else self._windowed(spikes)

    def _dense(self, spikes: np.ndarray) -> np.ndarray:
        tiles = self.array("_weights").reshape(self.wiring.packed_shape)
        if self.trials == 1:
            return tiles[:, spikes].sum(axis=1).ravel()[: self.wiring.outputs]
        fired = csr_array(
            (np.ones(len(spikes), tiles.dtype), np.divmod(spikes, self.wiring.inputs)),
            shape=(self.trials, self.wiring.inputs),
        )
        return np.hstack([fired @ tile for tile in tiles])[:, : self.wiring.outputs]

    def _windowed(self, spikes: np.ndarray) -> np.ndarray:
        wiring, weights = self.wiring, self.array("_weights")
        if wiring.kind == "max":
            fired = self.array("_counts")
        else:
            fired = np.zeros(self.trials * wiring.inputs, weights.dtype)
        np.add.at(fired, spikes, fired.dtype.type(1))
        x = to_shape(fired.reshape(self.trials, -1), wiring.source_shape, wiring.channels_last)
        if wiring.kind == "conv":
            added = wiring.window.correlate(x, wiring.unpack_kernels(weights))
        elif wiring.kind == "average":
            added = wiring.window.total(x) * weights.reshape(wiring.packed_shape)
        else:
            leaders = to_shape(self.array("_leaders").reshape(self.trials, -1), wiring.target_shape)
            highest = wiring.window.maximum(x)
            added = (highest > leaders) * weights.reshape(wiring.packed_shape)
            leaders[:] = highest
        return to_neurons(added, wiring.target_shape)
