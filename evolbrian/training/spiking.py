"""`train`: backpropagation through time, for layers of any neuron model."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brian2 import Hz, ms

from evolbrian.classification.preparation import as_input_of, check_data
from evolbrian.classification.protocol import (
    Choices,
    Protocol,
    check_named_by_layer,
    choose_protocol,
)
from evolbrian.conversion import load_network
from evolbrian.datasets import Dataset, EventDataset, load_dataset
from evolbrian.datasets.labels import output_labels, with_outputs
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.engine.job import check_result_size, count_steps, float_type
from evolbrian.errors import DataError, SettingError, check_choice
from evolbrian.model.quantities import positive_setting
from evolbrian.networks import Layer, Network
from evolbrian.neurons import LIF
from evolbrian.storage import PathLike
from evolbrian.synapses.layer import choose_neurons
from evolbrian.synapses.projection import refuse_bursts
from evolbrian.training.batches import fingerprint, reader
from evolbrian.training.checkpoint import Checkpoint
from evolbrian.training.connections import is_quick_in_loops
from evolbrian.training.initial import random_network
from evolbrian.training.learnables import Learn
from evolbrian.training.loop import Problem, fit
from evolbrian.training.losses import count_loss, trace_loss
from evolbrian.training.schedule import Schedule
from evolbrian.training.unrolled import Unrolled

type Augment = Callable[[jax.Array, jax.Array], jax.Array]

# These stay true of a network whose weights have changed.
_KEPT_METADATA = ("name", "classes", "channels_last", "mean", "std", "encoding", "trained_with")
_ARRAYS_A_NEURON = 8


def train(
    network: Any,
    data: Any,
    neuron: Any = None,
    *,
    learn: Learn = (),
    loss: str = "count",
    input: str | None = None,
    rate: Any = None,
    duration: Any = None,
    dt: Any = None,
    readout: str | None = None,
    test_duration: Any = None,
    sharpness: float | None = None,
    augment: Augment | None = None,
    epochs: int = 10,
    batch_size: int = 64,
    learning_rate: float = 2e-3,
    validation: float = 0.1,
    patience: int | None = None,
    weight_decay: float = 0.0,
    clip: float = 1.0,
    seed: int | None = None,
    dtype: Any = "float32",
    out: PathLike | None = None,
    progress: bool = True,
) -> Network:
    """Train a spiking network with surrogate gradients. `classify` then runs it as it was trained.

    Args:
        network: An architecture string such as "784-100-10", which starts from random weights;
            or a network, or anything that `load_network` opens, which starts from its own.
        data: Anything that `load_dataset` opens; its training split is used. Items with an axis
            more than the input are sequences, (steps, *input shape).
        neuron: As for `classify`. By default the layers' own models, or `LIF`.
        learn: Parameters of the models to learn besides weights and biases, with one value for
            each neuron or channel; or a dictionary of them by layer.
        loss: "count" is the cross-entropy of what the readout sums. For "trace", `data` is a pair
            `(x, targets)`, with the readout wanted on each step as (items, steps, outputs).
        input, rate, duration, dt, readout: As for `classify`. Items with no time axis are by
            default shown as Poisson input at 1000 Hz for 25 ms.
        test_duration: The default duration of `classify` for the result, if not that of the
            training. A longer one averages out the input's noise.
        sharpness: For "count", the logit of an output that fires on every step.
        augment: `augment(x, key)` changes a batch of training items, in JAX.
        epochs, batch_size, learning_rate: Of AdamW, whose rate decays to zero along a cosine.
        validation: The share of items to hold out. The weights that do best on them are kept.
        patience: Stop after this many validation checks with no better result.
        weight_decay, clip: The decay of the weights, and the largest norm of the gradient.
        seed: Fixes all that is random. By default one is drawn, and kept in the metadata.
        out: A file for the network. Until it is written, a checkpoint is kept beside it, so that
            the same call resumes a training that was stopped.

    Example:
        >>> network = train("784-100-10", "mnist", LIF(), learn="tau", epochs=2)  # doctest: +SKIP
    """
    checkpoint, precision = Checkpoint(out, [network]), float_type(dtype)
    schedule = Schedule(
        epochs, batch_size, learning_rate, checkpoint.seed(seed), validation, patience, clip,
        weight_decay,
    )  # fmt: skip
    network = _with_neurons(_open(network, schedule.seed), neuron)
    targets = None
    if check_choice("loss", loss, ["count", "trace"]) == "trace":
        data, targets = _with_traces(data)
    data = as_input_of(network, load_dataset(data, "train"))
    given = Choices(input=input, rate=rate, duration=duration, dt=dt, readout=readout)
    protocol, settings = _protocol(network, data, given)
    if test_duration is not None:
        steps = count_steps("test_duration", test_duration, protocol.dt)
        settings["duration_ms"] = round(steps * protocol.dt * 1e3, 9)
    check_data(network, data, protocol.input)
    if targets is None:
        network.metadata["classes"] = list(output_labels(network, data, to_train=True))
        data = with_outputs(data, network.metadata["classes"])
    neurons = protocol.steps * min(batch_size, len(data)) * sum(map(network.size, network.shapes))
    size = neurons * _ARRAYS_A_NEURON * np.dtype(precision).itemsize
    check_result_size("A batch", size, "Lower batch_size, or shorten the duration.")

    with jax.enable_x64(precision is np.float64):
        unrolled = Unrolled(network, protocol, learn, precision)
        problem = spiking_problem(unrolled, data, targets, sharpness, augment)
        found = fit(problem, schedule, checkpoint, progress)
    record = {"data": data.name, "loss": loss, **found.record}
    metadata = network.metadata | {"trained_with": settings, "training": record}
    layers = unrolled.learnables.layers(found.parameters)
    return checkpoint.deliver(Network(network.input_shape, layers, metadata))


def spiking_problem(
    unrolled: Unrolled,
    data: Dataset | EventDataset,
    targets: np.ndarray | None = None,
    sharpness: float | None = None,
    augment: Augment | None = None,
) -> Problem:
    network, protocol = unrolled.network, unrolled.protocol
    score: Any = trace_loss
    if targets is None:
        default = 16.0 if protocol.readout == "spikes" else 4.0
        sharpness = default if sharpness is None else positive_setting("sharpness", sharpness, 1)
        targets, score = data.y, partial(count_loss, sharpness=sharpness)
    elif targets.shape[1:] != (wanted := (protocol.steps, network.size(network.output.name))):
        raise DataError(f"Each target must be {wanted} (steps, outputs), not {targets.shape[1:]}.")
    read = reader(network, data, protocol)

    def objective(tree: Any, batch: Any, key: jax.Array, is_training: bool) -> Any:
        (x, wanted), (noise_key, augment_key) = batch, jax.random.split(key)
        x = x.astype(unrolled.dtype)
        if augment and is_training:
            x = augment(x, augment_key)  # it also expands the items, if they need that
        elif isinstance(data, SequenceDataset):
            x = data.expand(x)
        keys = jax.random.bits(noise_key, (2, len(x)), jnp.uint32).view(jnp.int32)
        return score(unrolled(tree, x, keys).readout, wanted)

    first = unrolled.learnables.first(unrolled.dtype)
    identity = {
        "data": (fingerprint(data), targets),
        "neurons or input": protocol.to_json(),
        "layers or learn": (repr(network), str(jax.tree.structure(first))),
        "loss": (score is trace_loss, sharpness, augment is None),
    }

    def batch(items: np.ndarray) -> Any:
        return read(items), targets[items]

    return Problem(first, len(data), batch, objective, identity, is_quick_in_loops(network))


def _open(source: Any, seed: int) -> Network:
    is_architecture = isinstance(source, str) and re.match(r"\s*\d[^.]*$", source)
    if is_architecture and not Path(source).exists():
        return random_network(source, seed)
    return load_network(source)


def _with_neurons(network: Network, neuron: Any) -> Network:
    if network.metadata.get("spiking"):
        check_named_by_layer(network, neuron)
    neurons = choose_neurons(network, neuron, LIF())
    refuse_bursts(neurons.values(), "Training")
    layers = [
        Layer(*layer.connections, name=layer.name, neuron=neurons[layer.name])
        for layer in network.layers
    ]
    kept = {key: network.metadata[key] for key in _KEPT_METADATA if key in network.metadata}
    return Network(network.input_shape, layers, {"spiking": True, "trained_with": {}} | kept)


def _with_traces(data: Any) -> tuple[Dataset, np.ndarray]:
    if not isinstance(data, tuple | list) or len(data) != 2 or np.ndim(data[1]) != 3:
        raise SettingError(
            'loss="trace" takes the data as (x, targets), with targets of three axes.'
        )
    targets = np.asarray(data[1])
    if targets.dtype.kind not in "fiub" or not np.isfinite(targets).all():
        raise DataError("The targets must be finite numbers.")
    return Dataset(data[0], np.zeros(len(targets), int)), targets.astype(float)


def _protocol(network: Network, data: Any, given: Choices) -> tuple[Protocol, Any]:
    """The protocol, and what `classify` needs to repeat it."""
    has_time = isinstance(data, EventDataset | SequenceDataset)
    if not has_time and not network.metadata["trained_with"]:
        defaults: dict[str, Any] = {"input": "poisson", "rate": 1000 * Hz, "duration": 25 * ms}
        given = Choices(**defaults | given.stated())
    protocol = choose_protocol(network, given, data)
    settings = protocol.to_json()
    kept = ["input", "rate_hz", "dt_ms", "readout"]
    # Recordings and sequences otherwise run for as long as they last.
    if given.duration is not None or "duration_ms" in network.metadata["trained_with"]:
        kept.append("duration_ms")
    return protocol, {name: settings[name] for name in kept}
