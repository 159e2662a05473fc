"""Make a network and a data set fit each other and a protocol."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from brian2 import second

from evolbrian.classification.encoders import check_range
from evolbrian.classification.protocol import Protocol
from evolbrian.conversion import load_network, normalise
from evolbrian.conversion.calibration import as_dataset, spread_over
from evolbrian.conversion.load import load_for_run
from evolbrian.conversion.nir.conventions import Undetermined
from evolbrian.conversion.normalisation import DEFAULT_METHOD, METHODS, with_ceiling
from evolbrian.conversion.pytorch import needs_input_shape
from evolbrian.datasets import Dataset, EventDataset, load_dataset
from evolbrian.datasets.encodings import encoding_from_json
from evolbrian.datasets.heidelberg import OpenEnded
from evolbrian.datasets.load import Data
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.errors import SettingError, check_choice
from evolbrian.networks import INPUT, Network


def open_pair(
    source: Any, data: Any, run: Mapping[str, Any] = {}, **options: Any
) -> tuple[Network, Data]:
    """`options` go to `load_network`, and so do settings of the `run` that the file leaves open."""
    items = load_dataset(data)
    if needs_input_shape(source):
        options["input_shape"] = (1, *items.shape) if len(items.shape) == 2 else items.shape
    try:
        network = load_for_run(source, run, **options)
    except Undetermined as error:
        if error.when_undriven is None or not isinstance(items, Dataset) or items.x.any():
            raise
        network = load_for_run(source, run, **options, **{error.setting: error.when_undriven})
    if network.metadata.get("byte_input") and not network.metadata.keys() & {
        "std",
        "normalisation",
    }:
        network = load_network(network, std=1 / 255)
    return network, as_input_of(network, items)


def as_input_of(network: Network, data: Data) -> Data:
    """For a network that was trained on spikes, an axis more than its input has is time."""
    if isinstance(data, OpenEnded):
        data = replace(data, shape=(network.size(INPUT),))
    if not network.metadata.get("spiking") or isinstance(data, SequenceDataset):
        return data
    if "encoding" in network.metadata:
        return encoding_from_json(network.metadata["encoding"]).encode(data)
    if isinstance(data, EventDataset) or not _has_time_axis(data.shape, network):
        return data
    if "trained_with" in network.metadata or data.x.min() < 0 or np.any(data.x % 1):
        return SequenceDataset(data.x, data.y, data.name, data.classes)
    dt = getattr(network.output.neuron, "dt", None)
    return replace(EventDataset.from_raster(data.x, data.y, dt, data.name), classes=data.classes)


def _has_time_axis(shape: tuple[int, ...], network: Network) -> bool:
    is_longer = len(shape) > 1 and shape[0] > 1 and math.prod(shape[1:]) == network.size(INPUT)
    return is_longer or shape[1:] == network.input_shape


def check_data(network: Network, data: Data, kind: str) -> None:
    network.as_batch(np.broadcast_to(0, (len(data), *data.shape)))
    if isinstance(data, Dataset):
        check_range(kind, data.x)


def analog_values(data: Data, items: np.ndarray, protocol: Protocol) -> np.ndarray:
    """What the analog network sees of the items. For events, that is their rate over `rate`."""
    if isinstance(data, Dataset):
        return data.values(items)
    duration = protocol.steps * protocol.dt
    return data.as_values(items, duration * second, protocol.rate * duration).x


@dataclass(frozen=True)
class Scaling:
    """What the user stated of the normalisation."""

    method: str | None = None
    percentile: float | None = None
    calibration: Any = None

    @property
    def is_stated(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def method_for(self, network: Network, protocol: str | None = None) -> str | None:
        """Only a foreign analog network is normalised unasked, and once: None says it has been.

        The paper's protocol runs DeepLearnToolbox networks as they are, as its authors do.
        """
        if not self.is_stated:
            if "normalisation" in network.metadata:
                return None
            origin = network.metadata.get("imported_from")
            if not origin or (protocol, origin) == ("paper", "mat") or not network.has_analog_form:
                return "none"
        method = check_choice("normalisation", self.method or DEFAULT_METHOD, METHODS)
        if self.percentile is not None and method not in ("percentile", "channel"):
            raise SettingError(f'A percentile goes with "percentile" or "channel", not {method!r}.')
        if self.calibration is not None and method in ("none", "model"):
            raise SettingError(f"The normalisation {method!r} takes no calibration.")
        return method

    def applied(
        self, network: Network, method: str | None, protocol: Protocol, data: Data
    ) -> Network:
        if method == "none":
            return network
        if method is not None:
            items: Any = data if self.calibration is None else as_dataset(self.calibration)
            if isinstance(items, EventDataset):
                items = analog_values(items, spread_over(items), protocol)
            network = normalise(network, items, method, percentile=self.percentile)
        # A reset to a value throws charge away, and the more so the faster a neuron fires.
        resets = {getattr(model, "reset_mode", None) for model in protocol.neurons.values()}
        spikes_a_step = 1 if resets == {"subtract"} else 0.5
        return with_ceiling(network, spikes_a_step / (protocol.rate * protocol.dt))
