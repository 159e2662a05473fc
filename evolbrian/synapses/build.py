"""`build`: a network as groups and synapses for the user's own Brian2 script."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from brian2 import (
    BrianObject,
    Group,
    Hz,
    NeuronGroup,
    PoissonGroup,
    SpikeSource,
    Synapses,
    get_device,
)

from evolbrian.errors import ModelError, SettingError, check_choice, check_integer, unknown_name
from evolbrian.model.coupling import couple
from evolbrian.model.group import assign_values, shareable, timing
from evolbrian.model.quantities import positive_setting
from evolbrian.networks import INPUT, Network
from evolbrian.neurons import Evol
from evolbrian.synapses.cluster_means import cluster_means
from evolbrian.synapses.layer import SLOT, LayerPlan, Turn, choose_neurons, plan_layers
from evolbrian.synapses.projection import Projection, refuse_bursts, weights_name
from evolbrian.synapses.stock import check_synapse_count, prepare_for_standalone, stock_synapses
from evolbrian.synapses.wiring import to_shape

MAX_GROUP_SIZE = 2**31 - 2  # Brian2 numbers neurons with 32-bit integers


class Layers(BrianObject):
    """The Brian2 objects of a network. `run` and `brian2.Network` take it as one object.

    Index it by position or by name to get a layer's `NeuronGroup`.
    """

    add_to_magic_network = True

    def __init__(self, network: Network, source: Group, name: str) -> None:
        super().__init__(clock=source.clock, name=name)
        self.network = network
        self.source = source
        self.groups: dict[str, NeuronGroup] = {}
        #: `Synapses` or projections, in the order of the layers and their connections.
        self.synapses: list[Any] = []

    @property
    def output(self) -> NeuronGroup:
        return self[-1]

    def __getitem__(self, key: int | str) -> NeuronGroup:
        if not isinstance(key, str):
            return list(self.groups.values())[key]
        if key not in self.groups:
            raise ModelError(unknown_name("layer", key, self.groups))
        return self.groups[key]

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[NeuronGroup]:
        return iter(self.groups.values())

    def after_run(self) -> None:
        if hasattr(device := get_device(), "synapses"):  # a standalone device, about to build
            for item in self.synapses:
                if isinstance(item, Synapses):
                    prepare_for_standalone(item, device)

    def to_shape(self, layer: str, values: Any) -> np.ndarray:
        """Arrange one value a neuron, such as spike counts, as (trials, *the layer's shape)."""
        shape = self.network.shapes[layer]
        return to_shape(np.asanyarray(values).reshape(-1, self.network.size(layer)), shape)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {len(group)}" for name, group in self.groups.items())
        return f"Layers({sizes})"


def schedule(
    plans: Sequence[LayerPlan], number: int, source: str, first_order: int
) -> dict[str, Any]:
    """When a connection of layer `number` runs: in its turn, or last if it is recurrent."""
    if source in (plan.name for plan in plans[number:]):
        return {"when": "end", "order": 0}
    return {"when": SLOT, "order": first_order + number * Turn.NEXT_LAYER + Turn.SYNAPSES}


def build(
    network: Network,
    neuron: Any = None,
    source: Group | None = None,
    *,
    synapses: str = "stock",
    rate: Any = 200 * Hz,
    batch: int = 1,
    synapse_options: Mapping[str, Any] | None = None,
    name: str = "layers*",
) -> Layers:
    """Make the groups and synapses of a network on the active Brian2 device.

    Args:
        network: What `load_network` returns.
        neuron: A model for all layers (Evol by default), a list with one a layer, or a
            dictionary by layer name, in which "output" and "default" are allowed too.
        source: The spiking group that feeds the network, one neuron an input value, in the order
            channel, row, column. The layers share its clock. By default a silent `PoissonGroup`,
            with the models' step.
        synapses: "stock" gives `Synapses` with the weights in `w`; "shared" keeps one copy of
            the weights, which is faster and smaller but allows no `synapse_options`.
        rate: The input rate that stands for the value 1. It scales the biases.
        batch: Independent copies of the network, one after the other in every group.
        synapse_options: For stock synapses: `model` and `on_pre` lines to add, and other
            arguments of `Synapses`, such as `on_post` and `delay`.
    """
    if not isinstance(network, Network):
        raise SettingError(f"build takes a network, as load_network returns it, not {network!r}.")
    is_stock = check_choice("kind of synapses", synapses, ["stock", "shared"]) == "stock"
    if synapse_options and not is_stock:
        raise SettingError('synapse_options need synapses="stock".')
    if check_integer("batch", batch) * max(map(network.size, network.shapes)) > MAX_GROUP_SIZE:
        raise SettingError(
            f"A batch of {batch} passes Brian2's limit of {MAX_GROUP_SIZE:,} neurons."
        )
    bias_rate = positive_setting("rate", rate, Hz)
    inputs, neurons = batch * network.size(INPUT), choose_neurons(network, neuron, default=Evol())
    refuse_bursts(neurons.values(), "A Brian2 script")
    steps = [model.dt for model in neurons.values() if model.dt is not None]
    silent = partial(PoissonGroup, inputs, 0 * Hz, **timing(min(steps, default=None)))
    feed = silent() if source is None else _checked(source, inputs)
    plans = plan_layers(network, neurons, float(feed.clock.dt))
    if is_stock:
        wirings = [wiring for plan in plans for wiring in plan.wirings]
        check_synapse_count(batch * sum(int(wiring.fan_out().sum()) for wiring in wirings))

    layers = Layers(network, feed, name)
    if source is None:
        layers.contained_objects.append(layers.source)
    first_order = _order_after(layers.source)
    for number, (plan, layer) in enumerate(zip(plans, network.layers, strict=True)):
        model = plan.tiled(batch)
        group = layers.groups[plan.name] = plan.declare(
            batch,
            first_order + number * Turn.NEXT_LAYER,
            shared=shareable(model, True) - {"I"},
            clock=layers.clock,
            name=f"{layers.name}_{number}",
        )
        assign_values(model, group)
        for target, inlet in plan.inlets.items():
            if (bias := network.bias(layer, target)) is not None:
                group.variables[inlet.bias].set_value(plan.biases(target, bias, batch))
                group.variables["bias_rate"].set_value(bias_rate)
        if is_stock:
            couple(model, group, batch)
        else:
            group.contained_objects.extend(cluster_means(group, model, batch))

    groups = {INPUT: layers.source, **layers.groups}
    for number, (plan, layer) in enumerate(zip(plans, network.layers, strict=True)):
        for index, (wiring, connection) in enumerate(
            zip(plan.wirings, layer.connections, strict=True)
        ):
            variable = plan.inlets[wiring.target].variable
            ends = (groups[wiring.source], groups[plan.name], variable, wiring, index)
            turn = schedule(plans, number, wiring.source, first_order)
            if is_stock:
                options = {**turn, **(synapse_options or {})}
                made = stock_synapses(*ends, connection, plan.scale(wiring.target), **options)
            else:
                made = Projection(*ends, **turn)
                weights = groups[plan.name].variables[weights_name(index)]
                weights.set_value(plan.weights(wiring, connection, weights.dtype))
            layers.synapses.append(made)
    layers.contained_objects.extend([*layers, *layers.synapses])
    return layers


def _checked(source: Any, inputs: int) -> Group:
    if not isinstance(source, SpikeSource) or "_spikespace" not in source.variables:
        raise SettingError(f"source must be a Brian2 group that spikes, not {source!r}.")
    if len(source) != inputs:
        raise SettingError(f"The network needs a source of {inputs} neurons, not {len(source)}.")
    return source


def _order_after(source: Any) -> int:
    """The first free place in the slot, which matters if the source is another network's layer."""
    thresholder: Any = getattr(getattr(source, "source", source), "thresholder", {}).get("spike")
    is_layer = thresholder is not None and thresholder.when == SLOT
    return int(thresholder.order + Turn.NEXT_LAYER) if is_layer else 0
