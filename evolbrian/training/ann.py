"""`train_ann`: a ReLU network that keeps its accuracy when its units become spiking neurons."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from evolbrian.classification.preparation import check_data
from evolbrian.conversion.architecture import parse_architecture
from evolbrian.datasets import Dataset, EventDataset, load_dataset
from evolbrian.datasets.labels import count_classes, output_labels, with_outputs
from evolbrian.errors import DataError, SettingError, check_choice, check_integer
from evolbrian.networks import Network
from evolbrian.storage import PathLike
from evolbrian.training.ann_objective import ann_problem, weights_of
from evolbrian.training.checkpoint import Checkpoint
from evolbrian.training.initial import random_network
from evolbrian.training.loop import fit
from evolbrian.training.schedule import Schedule

#: The hidden layers of the Evol paper's two networks.
PAPER_NETWORKS = {"dense": "1200-1200", "conv": "12c5-2s-64c5-2s"}
_FEWEST_UPDATES = 2000  # a small data set takes more epochs


class Defaults(NamedTuple):
    epochs: int
    batch_size: int
    shift: float
    spikes: int


#: Dense layers overfit, so they get more noise; kernels have few weights, and it holds them back.
DEFAULTS = {"dense": Defaults(32, 512, 0.4, 4), "conv": Defaults(16, 256, 0.0, 10)}


def train_ann(
    architecture: str,
    data: Any,
    *,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float = 0.2,
    weight_decay: float = 0.01,
    dropout: float = 0.2,
    shift: float | None = None,
    spikes: int | None = None,
    validation: float | None = None,
    patience: int | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> Network:
    """Train a ReLU network without biases, for `classify` to run on spiking neurons as it is.

    Args:
        architecture: "dense" or "conv" for the Evol paper's networks, fitted to the data's shape
            and classes; or a string such as "28x28-12c5-2s-64c5-2s-10o".
        data: What `load_dataset` opens; its training split is used. Values from 0 to 1 are
            trained for Poisson input, others for constant input.
        epochs: 32 by default, or 16 with a convolution; more, if that is under 2,000 updates.
        batch_size: 512, or 256 with a convolution.
        learning_rate: At the start, in units of each layer's initial weights.
        dropout: The share of each hidden dense layer that is silenced at random.
        shift: The chance that an image moves by a pixel, along each axis: 0.4, or 0 with a
            convolution.
        spikes: An input of 1 fires from this many to ten times as many spikes in a training
            trial: 4, or 10 with a convolution. Fewer give sooner answers, more give better ones.
        validation: The share of the items to hold out; the epoch that does best on them is kept.
            0 by default, or 0.1 with `patience`.
        patience: Stop after this many epochs without a better validation result.
        seed: Fixes all that is random. By default one is drawn, and kept in the metadata.
        out: A file for the network. Until it is written, the same call resumes a stopped run.
        progress: False hides the progress bar.
    """
    checkpoint = Checkpoint(out)
    items = load_dataset(data, "train")
    architecture = _spelt_out(architecture, items)
    has_kernels = any(stage.kind == "conv" for stage in parse_architecture(architecture)[1])
    usual = DEFAULTS["conv" if has_kernels else "dense"]
    batch_size = usual.batch_size if batch_size is None else check_integer("batch_size", batch_size)
    if epochs is None:
        epochs = max(usual.epochs, math.ceil(_FEWEST_UPDATES / max(1, len(items) // batch_size)))
    if validation is None:
        validation = 0.1 if patience else 0.0
    schedule = Schedule(
        epochs, batch_size, learning_rate, checkpoint.seed(seed), validation, patience,
        weight_decay=weight_decay,
    )  # fmt: skip
    start = random_network(architecture, schedule.seed)
    values, kind = _inputs(items, start)
    classes = output_labels(start, values, to_train=True)
    values = with_outputs(values, classes)
    recipe = {
        "architecture": architecture,
        "dropout": _share("dropout", dropout),
        "shift": _share("shift", usual.shift if shift is None else shift),
        "spikes": usual.spikes if spikes is None else check_integer("spikes", spikes),
        "input": kind,
    }
    connections: list[Any] = [layer.connections[0] for layer in start.layers]
    found = fit(ann_problem(connections, values, recipe), schedule, checkpoint, progress)
    trained = [
        item if matrix is None else replace(item, weights=matrix.astype(np.float16))
        for item, matrix in zip(connections, weights_of(found.parameters), strict=True)
    ]
    record = {"data": items.name, "items": len(items), **recipe, **found.record}
    metadata: dict[str, Any] = {
        "name": checkpoint.out.stem if checkpoint.out else architecture,
        "protocol": "paper",
        "classes": list(classes),
        "training": record,
    }
    if kind == "constant":
        metadata["trained_with"] = {"input": kind, "rate_hz": 200.0, "dt_ms": 1.0}
    return checkpoint.deliver(Network(start.input_shape, trained, metadata))


def _spelt_out(architecture: str, items: Dataset | EventDataset) -> str:
    if not isinstance(architecture, str):
        raise SettingError('Give the architecture as text, such as "conv" or "784-100-10".')
    if not architecture.strip().isalpha():
        return architecture
    hidden = PAPER_NETWORKS[check_choice("architecture", architecture.strip(), PAPER_NETWORKS)]
    return f"{'x'.join(map(str, items.shape))}-{hidden}-{count_classes(items)}o"


def _share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise SettingError(f"{name} is a share from 0 to below 1, not {value!r}.")
    return float(value)


def _inputs(items: Dataset | EventDataset, network: Network) -> tuple[Dataset, str]:
    """The items in the network's shape, and the kind of input that they can drive it with."""
    if isinstance(items, EventDataset):
        items = items.as_values()
        # Without biases the scale is free, so the busiest inputs of a recording stand for 1.
        busiest = np.median(items.x.reshape(len(items), -1).max(axis=1))
        items = replace(items, x=np.minimum(items.x / max(busiest, 1), 1))
    check_data(network, items, "constant")
    if len(np.unique(items.y)) < 2:
        raise DataError(
            f"All items of {items.name} have the same label: there is nothing to learn."
        )
    is_rate = items.x.dtype == np.uint8 or 0 <= items.x.min() <= items.x.max() <= 1
    return replace(items, x=network.as_batch(items.x)), "poisson" if is_rate else "constant"
