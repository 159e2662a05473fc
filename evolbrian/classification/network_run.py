"""Run chosen trials through a network under a protocol."""

from dataclasses import dataclass

import numpy as np

from evolbrian.classification.encoders import encoder
from evolbrian.classification.network_job import NetworkJob, NetworkResult, NetworkShard
from evolbrian.classification.network_plan import NetworkPlan
from evolbrian.classification.protocol import Protocol
from evolbrian.classification.sizing import batch_size, step_cost
from evolbrian.datasets import Dataset, EventDataset
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.engine.cuda import has_tensor_cores
from evolbrian.engine.execution import Execution
from evolbrian.networks import INPUT, Network
from evolbrian.synapses.intake import STRETCH, plan_intakes
from evolbrian.synapses.layer import plan_layers
from evolbrian.synapses.wiring import Wiring, neuron_numbers

_WINDOW = 256
_RECORDING_BYTES = 2**25


@dataclass
class NetworkRun:
    network: Network
    protocol: Protocol
    dtype: type[np.floating]
    data: Dataset | EventDataset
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
        for wiring in (wiring for layer in self.layers for wiring in layer.wirings):
            fan_outs[wiring.source] += wiring.fan_out()
        self.fan_outs = list(fan_outs.values())
        #: The output neuron of each class: maps are numbered in another order than their logits.
        self.neuron_of = neuron_numbers(self.layers[-1].shape, channels_last=True).reshape(-1)

    def run(
        self,
        items: np.ndarray,
        keys: np.ndarray,
        batch: int | None,
        record: dict[str, tuple[str, ...]],
        counts_all: bool = False,
    ) -> NetworkResult:
        """The merged result of `items`, with the synaptic operations of every group filled in."""
        steps, trials = self.protocol.steps, len(items)
        has_events = isinstance(self.data, EventDataset)
        has_sequences = isinstance(self.data, SequenceDataset)
        streamed = has_events * self.sizes[0] + has_sequences * 4 * sum(self.sizes)
        recorded = sum(self.network.size(name) * len(names) for name, names in record.items())

        def plan_for(backend: str) -> NetworkPlan:
            on_gpu = backend == "cuda"
            tensor_cores = on_gpu and self.dtype is np.float32 and has_tensor_cores()
            intakes = plan_intakes(self.layers, tensor_cores=tensor_cores) if on_gpu else ()
            wanted = 1 if record else batch
            size = batch_size(
                backend, self.layers, intakes, self.sizes, streamed, self.dtype, trials, wanted
            )
            shortest = STRETCH if on_gpu and not record else 1
            window = _RECORDING_BYTES // (4 * size * (recorded + streamed) + 1)
            return NetworkPlan(
                self.protocol.dt,
                self.dtype,
                batch=size,
                window=int(np.clip(window, shortest, _WINDOW)),
                encoder=self.encoder,
                inputs=self.network.size(INPUT),
                layers=tuple(self.layers),
                uneven=tuple(bool(np.ptp(fan_out)) for fan_out in self.fan_outs),
                readout=self.protocol.readout,
                record=tuple(record.get(name, ()) for name in self.network.shapes),
                has_events=has_events,
                has_sequences=has_sequences,
                counts_all=counts_all,
                intakes=intakes,
                analog=self._analog_wirings() if on_gpu and not self.encoder else (),
            )

        cost = step_cost(
            self.layers, self.sizes, self.fan_outs, self.protocol.rate * self.protocol.dt
        )
        plan = self.execution.choose(plan_for, cost, trials, steps)
        job = NetworkJob.of(plan, self.network, self.fan_outs, self.protocol.rate, steps)
        merged = job.empty_result(trials)

        def shard_of(part: range) -> NetworkShard:
            chosen = items[part.start : part.stop]
            inputs, labels = self._inputs(chosen), self.neuron_of[self.data.y[chosen]]
            return NetworkShard(inputs, labels, keys[:, part.start : part.stop])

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

    def _analog_wirings(self) -> tuple[tuple[Wiring, ...], ...]:
        """By layer; none if the input meets max pooling, which is no weighted sum."""
        network = self.network
        wirings = tuple(
            tuple(Wiring.of(network, layer, c) for c in layer.connections if c.source == INPUT)
            for layer in network.layers
        )
        return () if any(item.kind == "max" for own in wirings for item in own) else wirings

    def _inputs(self, items: np.ndarray) -> np.ndarray:
        if isinstance(self.data, SequenceDataset):
            values = self.data.values(items)
            steps = self.network.as_batch(values.reshape(-1, *self.data.shape))
            return steps.reshape(len(items), -1, *self.network.input_shape)
        if isinstance(self.data, Dataset):
            is_bytes = self.data.x.dtype == np.uint8
            return self.network.as_batch(
                self.data.x[items] if is_bytes else self.data.values(items)
            )
        spikes = [np.array(self.data.spikes(item, self.protocol.dt)) for item in items]
        trials = np.repeat(np.arange(len(items)), [part.shape[1] for part in spikes])
        table = np.vstack([trials, np.hstack(spikes)])
        return table[:, table[2] < self.protocol.steps].astype(np.int32)
