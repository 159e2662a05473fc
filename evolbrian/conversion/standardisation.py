"""Fold the input's `(x - mean) / std` into the layers that read it."""

from dataclasses import replace
from typing import Any

import numpy as np

from evolbrian.conversion.algebra import along_channels, compact, rescaled
from evolbrian.errors import SettingError
from evolbrian.networks import INPUT, Layer, MaxPool, Network


def fold_standardisation(network: Network, mean: Any, std: Any) -> Network:
    """The network that does to `x` what this one does to `(x - mean) / std`.

    Padding stands for the standardised zero, so the bias of a padded layer differs at its border.
    """
    centre = _per_input("mean", 0 if mean is None else mean, network)
    spread = _per_input("std", 1 if std is None else std, network)
    if spread.min() <= 0:
        raise SettingError(f"std must be positive, not {std!r}.")
    if not centre.any() and np.all(spread == 1):
        return network
    if network.metadata.keys() & {"mean", "normalisation", "spiking"}:
        raise SettingError(
            "mean and std go with a trained analog network. This one has them folded in already, "
            "is normalised, or was trained on spikes."
        )
    black = np.broadcast_to(-centre / spread, network.input_shape)[None]

    def folded(connection: Any, layer: Layer) -> Any:
        if connection.source != INPUT:
            return connection
        if isinstance(connection, MaxPool):
            raise SettingError(f"Layer {layer.name!r} has no weights to fold mean and std into.")
        bias, old = connection.apply(black)[0], connection.bias
        if old is not None:
            bias = bias + (old if old.shape == bias.shape else along_channels(old, bias.shape))
        scaled = rescaled(connection, network.input_shape, before=1 / spread)
        return replace(scaled, bias=compact(bias, bias.shape))

    layers = [
        Layer(
            *(folded(item, layer) for item in layer.connections),
            name=layer.name,
            neuron=layer.neuron,
        )
        for layer in network.layers
    ]
    stated = {"mean": centre.reshape(-1).tolist(), "std": spread.reshape(-1).tolist()}
    return Network(network.input_shape, layers, network.metadata | stated)


def _per_input(name: str, value: Any, network: Network) -> np.ndarray:
    """One number, one a channel or one an input value, made to broadcast against the input."""
    shape = network.input_shape
    try:
        values = np.asarray(value, float)
    except (TypeError, ValueError):
        raise SettingError(f"{name} must be a number or a list of them, not {value!r}.") from None
    if not np.isfinite(values).all():
        raise SettingError(f"{name} must be finite, not {value!r}.")
    if values.size in (1, shape[0]):
        return along_channels(values, shape)
    if values.size == network.size(INPUT):
        return network.as_batch(values[None])[0]
    if values.size == shape[-1] < shape[0]:  # a dense network for images with channels last
        return values.reshape(-1)
    raise SettingError(f"{name} has {values.size} values, but the input has the shape {shape}.")
