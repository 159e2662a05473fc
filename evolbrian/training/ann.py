"""`train_ann`: a ReLU network that keeps its accuracy when its units become spiking neurons."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from evolbrian.datasets import Dataset, EventDataset, load_dataset
from evolbrian.errors import DataError, SettingError, check_choice, check_integer
from evolbrian.networks import Network
from evolbrian.simulation.preparation import check_data
from evolbrian.storage import PathLike
from evolbrian.training.ann_objective import ann_problem, weights_of
from evolbrian.training.checkpoint import Checkpoint
from evolbrian.training.initial import random_network
from evolbrian.training.loop import fit
from evolbrian.training.schedule import Schedule

#: The hidden layers of the Evol paper's two networks.
PAPER_NETWORKS = {"dense": "1200-1200", "conv": "12c5-2s-64c5-2s"}
EPOCHS = 20
_FEWEST_UPDATES = 2000  # a small data set takes more epochs


def train_ann(
    architecture: str,
    data: Any,
    *,
    epochs: int | None = None,
    batch_size: int = 512,
    learning_rate: float = 0.2,
    weight_decay: float = 0.01,
    dropout: float = 0.2,
    shift: float = 0.2,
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
        epochs: 20 by default, and more if that makes fewer than 2,000 updates.
        learning_rate: At the start, in units of each layer's initial weights.
        dropout: The share of each hidden dense layer that is silenced at random.
        shift: The chance that an image moves by a pixel, along each axis.
        validation: The share of the items to hold out; the epoch that does best on them is kept.
            0 by default, or 0.1 with `patience`.
        patience: Stop after this many epochs without a better validation result.
        seed: Fixes all that is random. By default one is drawn, and kept in the metadata.
        out: A file for the network. Until it is written, the same call resumes a stopped run.
        progress: False hides the progress bar.
    """
    checkpoint = Checkpoint(out)
    items = load_dataset(data, "train")
    if epochs is None:
        per_epoch = max(1, len(items) // check_integer("batch_size", batch_size))
        epochs = max(EPOCHS, math.ceil(_FEWEST_UPDATES / per_epoch))
    if validation is None:
        validation = 0.1 if patience else 0.0
    schedule = Schedule(
        epochs, batch_size, learning_rate, checkpoint.seed(seed), validation, patience,
        weight_decay=weight_decay,
    )  # fmt: skip
    architecture = _spelt_out(architecture, items)
    start = random_network(architecture, schedule.seed)
    values, kind = _inputs(items, start)
    recipe = {
        "architecture": architecture,
        "dropout": _share("dropout", dropout),
        "shift": _share("shift", shift),
        "input": kind,
    }
    connections = [layer.connections[0] for layer in start.layers]
    found = fit(ann_problem(connections, values, recipe), schedule, checkpoint, progress)
    trained = [
        item if matrix is None else replace(item, weights=matrix.astype(np.float16))
        for item, matrix in zip(connections, weights_of(found.parameters), strict=True)
    ]
    record = {"data": items.name, "items": len(items), **recipe, **found.record}
    metadata: dict[str, Any] = {
        "name": checkpoint.out.stem if checkpoint.out else architecture,
        "protocol": "paper",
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
    return f"{'x'.join(map(str, items.shape))}-{hidden}-{items.y.max() + 1}o"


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
