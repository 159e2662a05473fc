"""How a BSNN is built and trained for each kind of data."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from brian2 import ms

from evolbrian.datasets import Dataset, EventDataset
from evolbrian.datasets.encodings import Encoding, Frames, encoding_to_json
from evolbrian.datasets.labels import count_classes
from evolbrian.datasets.series_windows import SeriesWindows
from evolbrian.datasets.xor import DelayedXor
from evolbrian.errors import DataError
from evolbrian.networks import Network
from evolbrian.neurons import IF, BifurcationNeuron
from evolbrian.training.augmentation import SeriesChanges, distort
from evolbrian.training.bsnn_network import bsnn_network

_FRAMES = 20
_XOR_SEGMENT = 40  # steps, which hold three trials


class Design(NamedTuple):
    """What the user may change in the network of any recipe."""

    seed: int
    bifurcation: bool
    hidden: list[int] | None
    neuron: dict[str, Any]  # for the hidden layers' BifurcationNeuron

    def network(
        self,
        shape: Any,
        hidden: list[int],
        classes: int,
        encoding: Encoding | None = None,
        **options: Any,
    ) -> Network:
        sizes = [*(self.hidden or hidden), classes]
        network = bsnn_network(
            shape, sizes, self.seed, bifurcation=self.bifurcation, **options | self.neuron
        )
        if encoding is not None:
            network.metadata["encoding"] = encoding_to_json(encoding)
        return network


class Recipe(NamedTuple):
    network: Network
    data: Any
    options: dict[str, Any]  # of `train`


def for_images(data: Dataset, design: Design) -> Recipe:
    """Any values from 0 to 1, shown as Poisson input. Only pictures are distorted."""
    output = BifurcationNeuron(lam_max=0, b=0.8)
    network = design.network(
        data.shape, [500, 500], count_classes(data), output=output, gain=2, b=0.3
    )
    is_picture = len(data.shape) > 1 and min(data.shape[-2:]) >= 16
    options = {
        "duration": 16 * ms,
        "test_duration": 64 * ms,
        "augment": partial(distort, strength=0.7) if is_picture else None,
    }
    return Recipe(network, data, _pictures(data) | options)


def for_events(data: EventDataset, design: Design) -> Recipe:
    """Recordings are cut into 20 frames, which take a step each."""
    milliseconds = data.steps(range(0, len(data), 1 + len(data) // 200), 1e-3)
    frames = Frames(math.ceil(milliseconds / _FRAMES) * 1e-3, _FRAMES, 1e-3)
    output = BifurcationNeuron(lam_max=0, b=0.8)
    network = design.network(
        data.shape, [500, 500], count_classes(data), frames, output=output, gain=2, b=0.3
    )
    augment = partial(distort, strength=0.7, order=0) if len(data.shape) > 1 else None
    return Recipe(network, data, _pictures(data) | {"augment": augment})


def _pictures(data: Dataset | EventDataset) -> dict[str, Any]:
    batch = 128 if len(data) >= 5000 else 32
    return {
        "learn": ["b", "c"],
        "batch_size": batch,
        "epochs": max(30, _epochs_for(1500, len(data), batch)),
        "learning_rate": 2e-3,
        "weight_decay": 0.05,
        "validation": 0.05 if len(data) >= 5000 else 0,
    }


def for_series(data: Dataset, design: Design) -> Recipe:
    """Many of these sets are too small to spare items for validation."""
    if len(data.shape) != 1 or len(data) < 2:
        raise DataError(
            f"Series must be (items, values) with two items or more, not {data.x.shape}."
        )
    windows = SeriesWindows.fit(data)
    series = windows.encode(data)
    network = design.network(series.shape, [200], count_classes(data), windows, output=IF(), b=0.2)
    updates = int(np.clip(8 * len(data), 1500, 8000))
    options = {
        "learn": ["b", "c"],
        "readout": "input",
        "sharpness": 12,
        "augment": SeriesChanges(windows, series.x),
        "batch_size": 32,
        "epochs": _epochs_for(updates, len(data), 32),
        "learning_rate": 1e-2,
        "weight_decay": 0.05,
        "validation": 0,
    }
    return Recipe(network, series, options)


def for_xor(stream: DelayedXor, design: Design) -> Recipe:
    """Trains on stretches of the stream. The control needs a slower leak to hold a sign."""
    output = BifurcationNeuron(lam_max=0, b=0.2)
    hidden: Any = {"gamma": 0.5, "b": 0.2} if design.bifurcation else {"gamma": 0.1, "b": 0}
    network = design.network((3,), [64, 64], 2, output=output, gain=2, **hidden)
    # tanh is below 1, so an output fires on every second step at most.
    wanted = stream.targets
    wanted[stream.cues] = wanted[stream.cues + 2] = False
    starts = stream.starts[stream.starts + _XOR_SEGMENT <= len(wanted)]
    steps = starts[:, None] + np.arange(_XOR_SEGMENT)
    options = {
        "loss": "trace",
        "learn": ["b", "c"],
        "batch_size": 32,
        "epochs": 12,
        "learning_rate": 1e-2,
        "validation": 0,
    }
    return Recipe(network, (stream.inputs[steps], wanted[steps]), options)


def _epochs_for(updates: int, items: int, batch: int) -> int:
    return math.ceil(updates / max(1, items // batch))
