"""Make a network and a data set fit each other and a protocol."""

from typing import Any

import numpy as np
from brian2 import second

from evolbrian.conversion import load_network, normalise
from evolbrian.conversion.calibration import MAX_ITEMS, as_dataset
from evolbrian.conversion.normalisation import DEFAULT_METHOD, METHODS
from evolbrian.conversion.pytorch import needs_input_shape
from evolbrian.datasets import Dataset, EventDataset, load_dataset
from evolbrian.errors import DataError, SettingError, check_choice
from evolbrian.networks import Network
from evolbrian.simulation.encoders import check_range
from evolbrian.simulation.protocol import Protocol

type Data = Dataset | EventDataset


def open_pair(source: Any, data: Any, **options: Any) -> tuple[Network, Data]:
    """`options` go to `load_network`."""
    items = load_dataset(data)
    if needs_input_shape(source):
        options["input_shape"] = (1, *items.shape) if len(items.shape) == 2 else items.shape
    network = load_network(source, **options)
    if network.metadata.get("byte_input") and not network.metadata.keys() & {
        "std",
        "normalisation",
    }:
        network = load_network(network, std=1 / 255)
    # For a network that was trained on spikes, an axis more than its input has is time.
    model = network.output.neuron if network.metadata.get("spiking") else None
    if model and isinstance(items, Dataset) and items.shape[1:] == network.input_shape:
        items = EventDataset.from_raster(items.x, items.y, model.dt, items.name)
    return network, items


def check_data(network: Network, data: Data, kind: str) -> None:
    network.as_batch(np.broadcast_to(0, (len(data), *data.shape)))
    if isinstance(data, Dataset):
        check_range(kind, data.x)
    if (highest := data.y.max()) >= (classes := network.size(network.output.name)):
        raise DataError(
            f"The data has the label {highest}, but the network's classes are 0 to {classes - 1}."
        )


def analog_values(data: Data, items: np.ndarray, protocol: Protocol) -> np.ndarray:
    """What the analog network sees of the items. For events, that is their rate over `rate`."""
    if isinstance(data, Dataset):
        return data.values(items)
    duration = protocol.steps * protocol.dt
    return data.as_values(items, duration * second, protocol.rate * duration).x


def choose_method(
    network: Network, method: str | None, percentile: float | None, is_paper: bool = False
) -> str:
    """Only a foreign analog network is normalised unasked, and only once.

    The paper's protocol runs DeepLearnToolbox networks as they are, as its authors do.
    """
    if method is None:
        origin = network.metadata.get("imported_from")
        is_foreign = origin is not None and not (is_paper and origin == "mat")
        is_raw = is_foreign and "normalisation" not in network.metadata
        is_wanted = percentile is not None or (is_raw and network.has_analog_form)
        method = DEFAULT_METHOD if is_wanted else "none"
    if check_choice("normalisation", method, METHODS) not in ("percentile", "channel") and (
        percentile is not None
    ):
        raise SettingError(f'A percentile goes with "percentile" or "channel", not {method!r}.')
    return method


def normalised_for(
    network: Network, protocol: Protocol, method: str, data: Any, percentile: float | None
) -> Network:
    if method == "none":
        return network
    data = as_dataset(data)
    if isinstance(data, EventDataset):
        spread = np.unique(np.linspace(0, len(data) - 1, MAX_ITEMS).astype(int))
        data = analog_values(data, spread, protocol)
    # A reset to a value throws charge away, and the more so the faster a neuron fires.
    resets = {getattr(model, "reset_mode", None) for model in protocol.neurons.values()}
    ceiling = (1 if resets == {"subtract"} else 0.5) / (protocol.rate * protocol.dt)
    return normalise(network, data, method, percentile=percentile, ceiling=ceiling)
