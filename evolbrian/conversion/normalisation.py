"""Scale each layer so that its activations fit the rates at which a neuron can fire.

ReLU commutes with a positive factor, so dividing a layer by one, and multiplying what reads it
by the same, leaves the analog network's predictions as they were.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from evolbrian.conversion.algebra import along_channels, compact, rescaled
from evolbrian.conversion.calibration import Peaks, calibration_items
from evolbrian.errors import ModelError, SettingError, check_choice
from evolbrian.networks import INPUT, AveragePool, Conv, Dense, Layer, MaxPool, Network
from evolbrian.networks.connections import Pool

METHODS = ("none", "model", "max", "percentile", "channel")
DEFAULT_METHOD = "channel"
PERCENTILE = 99.9
# A channel that hardly fired in calibration may do so later, so its gain is limited.
_MAX_CHANNEL_GAIN = 4
# The weakest winner of the calibration gets this share of the output's range.
_WEAKEST_WINNER = 0.1

type Scales = dict[str, np.ndarray]  # by layer: one value a channel, or one for all


def normalise(
    network: Network,
    data: Any = None,
    method: str = DEFAULT_METHOD,
    *,
    percentile: float | None = None,
    ceiling: float | None = None,
) -> Network:
    """A network with the same analog predictions whose activations reach up to `ceiling`.

    Args:
        data: Items to calibrate on: an array, or what `load_dataset` opens. Labels are not read.
        method: What becomes `ceiling`. "max": a layer's highest activation. "percentile": that
            percentile of its positive ones. "channel": the same for each channel. "model": the
            most that the weights allow for inputs up to 1, which needs no data. "none": nothing.
        percentile: 99.9 by default.
        ceiling: An activation of 1 makes a neuron fire at the input rate. By default it is 1,
            and `classify` moves it to suit its rate.
    """
    if check_choice("normalisation", method, METHODS) == "none":
        return network
    if not network.has_analog_form:
        raise ModelError("A recurrent or spike-trained network has no activations to normalise.")
    percentile = PERCENTILE if percentile is None else percentile
    if not 0 < percentile <= 100 or not (ceiling is None or 0 < ceiling < np.inf):
        raise SettingError("percentile must lie above 0 and up to 100, and ceiling above 0.")
    stated: dict[str, Any] = {"method": method, "ceiling": ceiling}
    if method == "model":
        output = _centred(network) or network.output
        scales = _bounds(Network(network.input_shape, [*network.layers[:-1], output]))
    else:
        if data is None:
            raise SettingError(f'The normalisation "{method}" needs data to calibrate on.')
        level = 100 if method == "max" else percentile
        items = calibration_items(network, data)
        scales, output = _calibrated(network, items, level, method == "channel")
        stated |= {"percentile": level, "items": len(items)}
    scales = {name: scale / (ceiling or 1) for name, scale in scales.items()}
    return _rebuilt(network, output, scales, stated)


def with_ceiling(network: Network, ceiling: float) -> Network:
    """Set the ceiling of a network that was normalised without one."""
    stated = network.metadata.get("normalisation")
    if stated is None or stated["ceiling"] is not None:
        return network
    scales = dict.fromkeys(network.shapes, np.full(1, 1 / ceiling))
    return _rebuilt(network, network.output, scales, stated | {"ceiling": ceiling})


def _rebuilt(network: Network, output: Layer, scales: Scales, stated: dict[str, Any]) -> Network:
    scales = scales | {INPUT: np.ones(1)}
    for layer in network.layers:  # counts have no weight that could change their scale
        for source in (item.source for item in layer.connections if isinstance(item, MaxPool)):
            scales[layer.name] = scales[str(source)]
    layers = [_scaled(network, layer, scales) for layer in (*network.layers[:-1], output)]
    metadata = network.metadata | {"normalisation": stated}
    metadata.pop("output_function", None)
    return Network(network.input_shape, layers, metadata)


def _scaled(network: Network, layer: Layer, scales: Scales) -> Layer:
    shape, connections = network.shapes[layer.name], []
    for item in layer.connections:
        source = network.shapes[str(item.source)]
        before = along_channels(scales[str(item.source)], source)
        connections.append(rescaled(item, source, before, 1 / scales[layer.name]))
    if (bias := network.bias(layer)) is not None:
        bias = compact(bias / along_channels(scales[layer.name], shape), shape)
        connections[0] = replace(connections[0], bias=bias)
    return Layer(*connections, name=layer.name, neuron=layer.neuron)


def _bounds(network: Network) -> Scales:
    """The input of each layer if all that excites it is at its own bound (Diehl et al. 2015)."""
    scales = {INPUT: np.ones(1)}
    for layer in network.layers:
        bias = network.bias(layer)
        total: Any = 0 if bias is None else bias
        for item in layer.connections:
            if isinstance(item, Dense | Conv):
                item = replace(item, weights=np.maximum(item.weights, 0))
            source = str(item.source)
            total = total + item.apply(np.full((1, *network.shapes[source]), scales[source]))
        scales[layer.name] = _positive(total.max())
    return scales


def _calibrated(
    network: Network, items: np.ndarray, level: float, by_channel: bool
) -> tuple[Scales, Layer]:
    hidden = network.layers[:-1]
    whole = {layer.name: Peaks(level, len(items)) for layer in hidden}
    apart = whole.keys() - _pooled_into_output(network) if by_channel else ()
    channels = {name: Peaks(level, len(items)) for name in apart}
    logits = []
    for values in network.activation_chunks(items):
        logits.append(values[network.output.name].reshape(len(values[INPUT]), -1))
        for name, peaks in whole.items():
            peaks.add(values[name][:, None])
        for name, peaks in channels.items():
            peaks.add(values[name])
    if not all(np.isfinite(chunk).all() for chunk in logits):
        raise ModelError("The network's activations overflow on the calibration data.")
    scales = {INPUT: np.ones(1)}
    for layer in hidden:
        scale, first = _positive(whole[layer.name].levels()), layer.connections[0]
        if layer.name in channels:
            levels = channels[layer.name].levels()
            scale = np.where(levels > 0, np.maximum(levels, scale / _MAX_CHANNEL_GAIN), scale)
        if isinstance(first, AveragePool):  # it has one divisor for all channels
            source = scales[str(first.source)]
            scale = source * np.max(scale / source)
        scales[layer.name] = scales[str(first.source)] if isinstance(first, MaxPool) else scale
    output, scales[network.output.name] = _lifted_output(network, np.concatenate(logits))
    return scales, output


def _pooled_into_output(network: Network) -> set[str | None]:
    """Classes keep their order only under one common scale, and pooling cannot restore one."""
    names: set[str | None] = {network.output.name}
    for layer in reversed(network.layers):
        if layer.name in names:
            names |= {item.source for item in layer.connections if isinstance(item, Pool)}
    return names


def _centred(network: Network) -> Layer | None:
    """A dense output layer less its mean over the classes, whose winner is never negative.

    Adding the same to all classes changes no prediction, even if it depends on the input.
    """
    layer = network.output
    dense = [item for item in layer.connections if isinstance(item, Dense)]
    if len(dense) < len(layer.connections) or network.size(layer.name) == 1:
        return None
    connections = (
        replace(
            item,
            weights=item.weights - item.weights.mean(axis=0),
            bias=None if item.bias is None else item.bias - item.bias.mean(),
        )
        for item in dense
    )
    return Layer(*connections, name=layer.name, neuron=layer.neuron)


def _lifted_output(network: Network, logits: np.ndarray) -> tuple[Layer, np.ndarray]:
    """The output layer with its winning logits made positive, and the highest of them."""
    layer, winners = network.output, logits.max(axis=1)
    leads = winners - logits.mean(axis=1)
    if leads.max() < np.ptp(winners) and (centred := _centred(network)):
        layer, winners = centred, leads
    low, high = float(winners.min()), float(winners.max())
    lift = _WEAKEST_WINNER * (max(high - low, float(leads.max())) or 1) - low
    first, *others = layer.connections
    lifted = replace(first, bias=lift if first.bias is None else first.bias.astype(float) + lift)
    return Layer(lifted, *others, name=layer.name, neuron=layer.neuron), _positive(high + lift)


def _positive(scale: Any) -> np.ndarray:
    """A layer that never fires keeps its scale."""
    return np.where(np.ravel(scale) > 0, np.ravel(scale), 1).astype(float)
