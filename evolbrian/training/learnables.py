"""What training may change in a network, as a tree of arrays, and the network that results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from brian2 import Quantity

from evolbrian.errors import ModelError, SettingError, unknown_name
from evolbrian.model import Neuron
from evolbrian.networks import Layer, Network
from evolbrian.networks.windows import Shape
from evolbrian.synapses.wiring import to_neurons

type Learn = str | Sequence[str] | Mapping[str, str | Sequence[str]]


class _Parameter(NamedTuple):
    """Learned as a change from its first value, so that one learning rate suits every unit."""

    first: np.ndarray  # one value a channel, or the shape of the layer
    is_factor: bool  # it is multiplied by exp(change), and so keeps its sign
    unit: float

    def value(self, change: Any, xp: Any = jnp) -> Any:
        change, first = change.reshape(self.first.shape), self.first.astype(change.dtype)
        return first * xp.exp(change) if self.is_factor else first + self.unit * change


class Learnables:
    """Every weight and bias, and the parameters that `learn` names, with one value a channel."""

    def __init__(self, network: Network, neurons: Mapping[str, Neuron], learn: Learn) -> None:
        self.network, self.neurons = network, neurons
        self._parameters = {
            layer: {name: _parameter(neurons[layer], name, network.shapes[layer]) for name in names}
            for layer, names in _by_layer(learn, neurons).items()
        }

    def first(self, dtype: Any) -> dict[str, Any]:
        return {
            layer.name: {
                "weights": [
                    item.weights.astype(dtype) if hasattr(item, "weights") else None
                    for item in layer.connections
                ],
                "biases": [
                    None if item.bias is None else item.bias.astype(dtype).ravel()
                    for item in layer.connections
                ],
                "changes": {
                    name: np.zeros(parameter.first.size, dtype)
                    for name, parameter in self._parameters[layer.name].items()
                },
            }
            for layer in self.network.layers
        }

    def model_values(self, layer: str, tree: Any) -> dict[str, Any]:
        """The learned parameters, with one value a neuron."""
        return {
            name: self.per_neuron(layer, parameter.value(tree[layer]["changes"][name]))
            for name, parameter in self._parameters[layer].items()
        }

    def per_neuron(self, layer: str, values: Any) -> Any:
        shape = self.network.shapes[layer]
        if values.size in (1, shape[0]):
            values = jnp.broadcast_to(values.reshape(-1, *[1] * (len(shape) - 1)), shape)
        return to_neurons(values.reshape(shape), shape)

    def layers(self, tree: Any) -> list[Layer]:
        layers = []
        for layer in self.network.layers:
            own, model, connections = tree[layer.name], self.neurons[layer.name], []
            for item, weights, bias in zip(
                layer.connections, own["weights"], own["biases"], strict=True
            ):
                changed = {} if weights is None else {"weights": weights}
                if bias is not None:
                    changed["bias"] = bias.reshape(item.bias.shape)
                connections.append(replace(item, **changed))
            values = {
                name: Quantity(
                    parameter.value(own["changes"][name].astype(float), np), model.dimensions(name)
                )
                for name, parameter in self._parameters[layer.name].items()
            }
            neuron = model.with_parameters(**values)
            layers.append(Layer(*connections, name=layer.name, neuron=neuron))
        return layers


def _by_layer(learn: Learn, neurons: Mapping[str, Neuron]) -> dict[str, list[str]]:
    def listed(names: str | Sequence[str]) -> list[str]:
        return [names] if isinstance(names, str) else list(names)

    if isinstance(learn, Mapping):
        for layer in learn.keys() - neurons.keys():
            raise SettingError(unknown_name("layer", layer, neurons))
        return {layer: listed(learn.get(layer, ())) for layer in neurons}
    known = {name for model in neurons.values() for name in model.parameters}
    for name in set(listed(learn)) - known:
        raise SettingError(unknown_name("parameter to learn", name, known))
    return {
        layer: [name for name in listed(learn) if name in model.parameters]
        for layer, model in neurons.items()
    }


def _parameter(neuron: Neuron, name: str, shape: Shape) -> _Parameter:
    if name not in neuron.parameters:
        raise SettingError(unknown_name(f"parameter of {neuron.name}", name, neuron.parameters))
    value = neuron.parameters[name]
    is_whole = name in neuron.equations and neuron.equations[name].var_type != "float"
    if is_whole or name in neuron.cluster_means or name == neuron.refractory:
        raise SettingError(f"{name} of {neuron.name} has no gradient, so it cannot be learned.")
    first = np.asarray(value, float)
    first = first if first.shape == shape else np.broadcast_to(first, shape[:1])
    has_sign = _is_refused(neuron, name, Quantity(-np.where(first, first, 1e3), value.dim))
    if first.all() and (has_sign or not value.is_dimensionless):
        return _Parameter(first, True, 1.0)
    scale = neuron.input_scale
    if not has_sign and value.is_dimensionless:
        return _Parameter(first, False, 1.0)
    if not has_sign and scale is not None and scale.dim == value.dim:
        return _Parameter(first, False, float(scale))
    raise SettingError(f"To learn {name} of {neuron.name}, start it at a typical value, not at 0.")


def _is_refused(neuron: Neuron, name: str, value: Quantity) -> bool:
    try:
        neuron.with_parameters(**{name: value})
    except ModelError:
        return True
    return False
