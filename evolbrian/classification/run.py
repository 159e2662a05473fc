"""Run chosen trials through a network under a protocol."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evolbrian.classification.encoders import encoder
from evolbrian.classification.job import NetworkJob, NetworkResult, NetworkShard
from evolbrian.classification.plan import NetworkPlan
from evolbrian.classification.protocol import Protocol
from evolbrian.datasets import Dataset, EventDataset
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.engine.cuda import has_tensor_cores
from evolbrian.engine.execution import Execution
from evolbrian.engine.gpu import gpu_batch
from evolbrian.engine.job import Cost
from evolbrian.engine.population import model_operations
from evolbrian.errors import BackendError
from evolbrian.networks import INPUT, Network
from evolbrian.synapses.intake import STRETCH, Intake, plan_intakes
from evolbrian.synapses.layer import plan_layers
from evolbrian.synapses.projection import BURST
from evolbrian.synapses.wiring import Wiring, neuron_numbers

_WINDOW = 256
_RECORDING_BYTES = 2**25
_CACHE_BYTES = 600_000  # the part of a core's second-level cache that a batch may take
_MAX_STATE_BYTES = 2**27
_MAX_GROUP_SIZE = 2**30  # well inside Brian2's 32-bit indices
_TYPICAL_ACTIVITY = 0.15  # of the input rate


@dataclass
class NetworkRun:
    network: Network
    protocol: Protocol
    dtype: type[np.floating]
    data: Dataset | EventDataset
    execution: Execution
    items: np.ndarray  # all that may be run

    def __post_init__(self) -> None:
        data, dt = self.data, self.protocol.dt
        #: Input neurons fire once a step, so several events at once go in as analog input.
        self.is_crowded = (
            isinstance(data, EventDataset)
            and self.protocol.counts_events(data)
            and any(data.is_crowded(item, dt) for item in self.items)
        )
        self.encoder = None if self.is_crowded else encoder(self.protocol.input)
        self.layers = plan_layers(
            self.network, self.protocol.neurons, dt, analog_input=not self.encoder
        )
        self.sizes = [self.network.size(name) for name in self.network.shapes]
        fan_outs = {
            name: np.zeros(self.network.size(name), np.int64) for name in self.network.shapes
        }
        self.analog_fan_out = fan_outs[INPUT].copy()
        for layer, planned in zip(self.network.layers, self.layers, strict=True):
            for wiring in (Wiring.of(self.network, layer, item) for item in layer.connections):
                is_spiking = wiring in planned.wirings
                total = fan_outs[wiring.source] if is_spiking else self.analog_fan_out
                total += wiring.fan_out()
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
        has_events = isinstance(self.data, EventDataset) and not self.is_crowded
        has_sequences = isinstance(self.data, SequenceDataset) or self.is_crowded
        streamed = has_events * self.sizes[0] + has_sequences * 4 * sum(self.sizes)
        recorded = sum(self.network.size(name) * len(names) for name, names in record.items())

        def plan_for(backend: str) -> NetworkPlan:
            on_gpu = backend == "cuda"
            if on_gpu and any(BURST in layer.neuron.states for layer in self.layers):
                raise BackendError("Neurons that fire several spikes a step run only on the CPU.")
            tensor_cores = on_gpu and self.dtype is np.float32 and has_tensor_cores()
            intakes = plan_intakes(self.layers, tensor_cores=tensor_cores) if on_gpu else ()
            wanted = 1 if record else batch
            size = self._batch_size(backend, intakes, streamed, wanted)
            size = min(size, trials) if backend == "numpy" else size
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

        plan = self.execution.choose(plan_for, self._cost(), trials, steps)
        job = NetworkJob.of(plan, self.network, self.fan_outs, self.protocol.rate, steps)
        merged = job.empty_result(trials)

        analog_work: dict[range, np.ndarray] = {}

        def shard_of(part: range) -> NetworkShard:
            chosen = items[part.start : part.stop]
            inputs, labels = self._inputs(chosen), self.neuron_of[self.data.y[chosen]]
            if self.encoder is None:
                analog_work[part] = self._analog_work(inputs)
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
        merged.tally[:, 0] += sum(analog_work.values())
        return merged

    def _analog_work(self, inputs: np.ndarray) -> np.ndarray:
        """By step, the input's spikes and operations. A value other than 0 uses its synapses."""
        work = np.zeros((self.protocol.steps, 2), np.int64)
        if self.is_crowded:
            _, neurons, steps = inputs
            for column, weights in enumerate([None, self.analog_fan_out[neurons]]):
                work[:, column] = np.bincount(steps, weights, len(work))
            return work
        used = np.count_nonzero(inputs, axis=0).reshape(-1, self.sizes[0]) @ self.analog_fan_out
        steps = len(used) if isinstance(self.data, SequenceDataset) else len(work)
        work[:steps, 1] = used[: len(work)]
        return work

    def _batch_size(
        self, backend: str, intakes: Sequence[Intake], streamed: int, wanted: int | None
    ) -> int:
        """It does not depend on the number of trials, so that runs share one build.

        `streamed` counts the values of input that a trial gets anew at each step.
        """
        layers, sizes = self.layers, self.sizes
        item_bytes = np.dtype(self.dtype).itemsize
        state = 3 * item_bytes * sum(sizes)
        wirings = [wiring for layer in layers for wiring in layer.wirings]
        weights = item_bytes * sum(math.prod(wiring.packed_shape) for wiring in wirings)
        dense = item_bytes * sum(
            item.inputs * item.outputs for item in wirings if item.kind == "dense"
        )
        # The words that a trial adds to the arrays of a stretch, for its input and the readout.
        words = [
            two - one
            for intake in intakes
            for (_, one, _), (_, two, _) in zip(intake.arrays(1), intake.arrays(2), strict=True)
        ]
        words += [STRETCH * sizes[-1], STRETCH * streamed] * (backend == "cuda")
        if wanted is not None:
            size = wanted
        elif backend == "cuda":
            arrays = max(len(layer.neuron.equations) for layer in layers) + 4
            size = gpu_batch(sum(sizes), item_bytes * (arrays * sum(sizes) + sum(words)), weights)
        elif backend == "numpy":
            size = min(4 * _CACHE_BYTES // state, 1024)
        elif dense > max(_CACHE_BYTES, 2 * state):
            # Large enough to share each read of the weights, which overflow the cache anyway.
            size = min(min(weights // 3, _MAX_STATE_BYTES) // state, 256)
        else:
            size = min((_CACHE_BYTES - min(weights, _CACHE_BYTES // 2)) // state, 256)
        return max(1, min(size, _MAX_GROUP_SIZE // max(sizes + words)))

    def _cost(self) -> Cost:
        operations = [20, *(model_operations(layer.neuron) for layer in self.layers)]
        synapses = sum(int(fan_out.sum()) for fan_out in self.fan_outs)
        input_chance = self.protocol.rate * self.protocol.dt
        return Cost(
            code_objects=2 * len(self.sizes) + 4 * sum(len(layer.wirings) for layer in self.layers),
            neuron_operations=float(np.dot(operations, self.sizes)),
            synaptic_operations=_TYPICAL_ACTIVITY * input_chance * synapses,
        )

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
        queue = not self.is_crowded
        spikes = [np.array(self.data.spikes(item, self.protocol.dt, queue=queue)) for item in items]
        trials = np.repeat(np.arange(len(items)), [part.shape[1] for part in spikes])
        table = np.vstack([trials, np.hstack(spikes)])
        return table[:, table[2] < self.protocol.steps].astype(np.int32)
