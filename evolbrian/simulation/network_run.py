"""Run chosen trials through a network under a protocol."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evolbrian.datasets import Dataset
from evolbrian.engine.execution import Execution
from evolbrian.engine.job import Cost
from evolbrian.engine.population import model_operations
from evolbrian.networks import INPUT, Network
from evolbrian.simulation.encoders import encoder
from evolbrian.simulation.network_job import NetworkJob, NetworkPlan, NetworkResult, NetworkShard
from evolbrian.simulation.protocol import Protocol
from evolbrian.synapses.layer import plan_layers

_WINDOW = 256
_TYPICAL_ACTIVITY = 0.15  # of the input rate
_CACHE_BYTES = 600_000  # the part of a core's second-level cache that a batch's state may take
_STATE_BYTES = 2**28
_RECORDING_BYTES = 2**25


@dataclass
class NetworkRun:
    network: Network
    protocol: Protocol
    dtype: type[np.floating]
    data: Dataset
    execution: Execution

    def __post_init__(self) -> None:
        self.encoder = encoder(self.protocol.input)
        self.layers = plan_layers(
            self.network, self.protocol.neurons, analog_input=not self.encoder
        )
        self.sizes = [self.network.size(name) for name in self.network.shapes]
        fan_outs = {
            name: np.zeros(self.network.size(name), np.int64) for name in self.network.shapes
        }
        self.wirings = [wiring for layer in self.layers for wiring in layer.wirings]
        for wiring in self.wirings:
            fan_outs[wiring.source] += wiring.fan_out()
        self.fan_outs = list(fan_outs.values())

    def run(
        self,
        items: np.ndarray,
        keys: np.ndarray,
        batch: int | None,
        record: dict[str, tuple[str, ...]],
    ) -> NetworkResult:
        """The merged result of `items`, with the synaptic operations of every group filled in."""
        steps, trials = self.protocol.steps, len(items)

        def plan_for(backend: str) -> NetworkPlan:
            recorded = sum(self.network.size(name) * len(names) for name, names in record.items())
            size = batch or (1 if record else self._batch_size(backend))
            size = min(
                size, trials if backend == "numpy" else size, max(1, 2**30 // max(self.sizes))
            )
            return NetworkPlan(
                self.protocol.dt,
                self.dtype,
                batch=size,
                window=int(np.clip(_RECORDING_BYTES // (4 * size * recorded + 1), 1, _WINDOW)),
                encoder=self.encoder,
                inputs=self.network.size(INPUT),
                layers=tuple(self.layers),
                uneven=tuple(bool(np.ptp(fan_out)) for fan_out in self.fan_outs),
                readout=self.protocol.readout,
                record=tuple(record.get(name, ()) for name in self.network.shapes),
            )

        plan = self.execution.choose(plan_for, self._cost(), trials, steps)
        job = NetworkJob.of(plan, self.network, self.fan_outs, self.protocol.rate, steps)
        merged = job.empty_result(trials)

        def shard_of(part: range) -> NetworkShard:
            chosen = items[part.start : part.stop]
            values = self.network.as_batch(self.data.values(chosen))
            return NetworkShard(values, self.data.y[chosen], keys[:, part.start : part.stop])

        def collect(part: range, result: NetworkResult) -> None:
            chosen = slice(part.start, part.stop)
            merged.counts[chosen], merged.predictions[chosen] = result.counts, result.predictions
            merged.correct[:] += result.correct
            merged.tally[:] += result.tally
            for name, trace in result.traces.items():
                merged.traces[name][chosen] = trace

        self.execution.run(job, trials, shard_of, collect)
        for number, fan_out in enumerate(self.fan_outs):
            if not plan.uneven[number]:
                merged.tally[:, number, 1] = merged.tally[:, number, 0] * fan_out[0]
        return merged

    def _batch_size(self, backend: str) -> int:
        """Large enough to share each read of the weights, if they overflow the cache; otherwise
        small enough that the state stays in it."""
        item_bytes = np.dtype(self.dtype).itemsize
        state = 3 * item_bytes * sum(self.sizes)
        weights = item_bytes * sum(int(np.prod(wiring.packed_shape)) for wiring in self.wirings)
        if backend == "numpy":
            return int(np.clip(4 * _CACHE_BYTES // state, 1, 1024))
        dense = item_bytes * sum(
            item.inputs * item.outputs for item in self.wirings if item.kind == "dense"
        )
        if dense > max(_CACHE_BYTES, 2 * state):
            return int(np.clip(min(weights // 2, _STATE_BYTES) // state, 1, 256))
        return int(np.clip((_CACHE_BYTES - min(weights, _CACHE_BYTES // 2)) // state, 1, 256))

    def _cost(self) -> Cost:
        neurons = sum(
            model_operations(layer.neuron) * size
            for layer, size in zip(self.layers, self.sizes[1:], strict=True)
        )
        activity = _TYPICAL_ACTIVITY * self.protocol.rate * self.protocol.dt
        synapses: Any = sum(fan_out.sum() for fan_out in self.fan_outs)
        code_objects = 2 * len(self.sizes) + 4 * len(self.wirings)
        return Cost(code_objects, neurons + 20 * self.sizes[0], activity * float(synapses))
