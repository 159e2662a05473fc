"""The settings of a classification, with the defaults that suit the network."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from brian2 import Hz, ms, second

from evolbrian.classification.encoders import EVENTS, INPUTS, SEQUENCE
from evolbrian.classification.plan import READOUTS
from evolbrian.conversion.nir.neurons import SILENT, nir_kind, with_reset
from evolbrian.datasets import Dataset, EventDataset
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.engine.job import count_steps
from evolbrian.errors import DataError, SettingError, check_choice
from evolbrian.model import Neuron
from evolbrian.model.group import check_time_step
from evolbrian.model.quantities import positive_setting
from evolbrian.networks import Network
from evolbrian.neurons import find_neuron
from evolbrian.neurons.catalogue import BUILT_IN
from evolbrian.simulation.stimuli import check_rate
from evolbrian.synapses.layer import choose_neurons

#: The defaults of each named protocol. `start` is the potential of neurons that are
#: given by name in a normalised network: from half the threshold, a count is the rounded
#: activation rather than its floor.
PROTOCOLS: dict[str, dict[str, Any]] = {
    "paper": {
        "neuron": "evol",
        "reset": "value",
        "start": None,
        "input": "poisson",
        "rate": 200 * Hz,
        "duration": 200 * ms,
    },
    # What loses least in conversion: no input noise, and no charge thrown away at a reset.
    "lossless": {
        "neuron": "if",
        "reset": "subtract",
        "start": 0.5,
        "input": "constant",
        "rate": 1000 * Hz,
        "duration": 300 * ms,
    },
}
_OWN_INPUTS = {EventDataset: EVENTS, SequenceDataset: SEQUENCE}


@dataclass(frozen=True)
class Choices:
    """What the user stated of a protocol; None leaves it to the defaults."""

    protocol: str | None = None
    neuron: Any = None
    rule: str | None = None
    reset: str | None = None
    input: str | None = None
    rate: Any = None
    duration: Any = None
    dt: Any = None
    readout: str | None = None

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def protocol_for(self, network: Network) -> str:
        if self.protocol is not None and network.metadata.get("spiking"):
            raise SettingError("A network that was trained on spikes has a protocol of its own.")
        # A named model on hand-built weights is the paper's kind of experiment, not a conversion.
        is_named = self.neuron is not None or self.rule is not None
        usual = "paper" if is_named and "imported_from" not in network.metadata else "lossless"
        name = self.protocol or network.metadata.get("protocol", usual)
        return check_choice("protocol", name, PROTOCOLS)


@dataclass(frozen=True)
class Protocol:
    """Times and rates are in SI units."""

    neurons: dict[str, Neuron]
    input: str
    rate: float
    dt: float
    steps: int
    readout: str

    def counts_events(self, data: EventDataset) -> bool:
        """Whether the events of one step arrive together, as frames do in other libraries."""
        return data.length is not None or any(map(nir_kind, self.neurons.values()))

    def to_json(self) -> dict[str, Any]:
        described = {name: _describe(model) for name, model in self.neurons.items()}
        return {
            "neuron": " / ".join(dict.fromkeys(described.values())),
            "input": self.input,
            "rate_hz": self.rate,
            "duration_ms": round(self.steps * self.dt * 1e3, 9),
            "dt_ms": self.dt * 1e3,
            "readout": self.readout,
            "models": {name: model.to_json() for name, model in self.neurons.items()},
        }


def choose_protocol(
    network: Network,
    choices: Choices,
    data: Dataset | EventDataset | None = None,
    items: Any = None,
    *,
    is_normalised: bool = False,
) -> Protocol:
    """Merge tables of settings, of which the later win: the named protocol, what suits the
    chosen `items` of `data`, what the network was trained with, and what the user stated."""
    named = PROTOCOLS[choices.protocol_for(network)]
    neurons = _choose_models(network, choices, named | ({} if is_normalised else {"start": None}))
    stated = _trained_with(network) | choices.stated()
    dt = stated.get("dt", min(model.dt or 1 * ms for model in neurons.values()))
    step = positive_setting("dt", dt, second)
    for model in neurons.values():
        check_time_step(model, step)
    chosen = named | _suited_to(network, data, items, step, stated.get("duration")) | stated
    steps = count_steps("duration", chosen["duration"], step)
    rate = positive_setting("rate", chosen["rate"], Hz)
    check_rate(rate, step)
    kind = _choose_input(network, data, chosen["input"], choices)
    readout = _choose_readout(chosen.get("readout"), neurons[network.output.name])
    return Protocol(neurons, kind, rate, step, steps, readout)


def _trained_with(network: Network) -> dict[str, Any]:
    units = {"ms": ms, "hz": Hz}
    settings = {}
    for key, value in network.metadata.get("trained_with", {}).items():
        name, _, unit = key.partition("_")
        settings[name] = value * units[unit] if unit in units else value
    return settings


def _suited_to(
    network: Network, data: Any, items: Any, step: float, duration: Any
) -> dict[str, Any]:
    """Recordings and sequences run for as long as they last."""
    settings = {}
    if isinstance(data, SequenceDataset):
        settings["duration"] = data.steps * step * second
        own = network.output.neuron and nir_kind(network.output.neuron) and network.output.neuron.dt
        if own and not np.isclose(float(own), step, atol=0):
            raise SettingError(f"Frames of real values need the network's own dt of {own}.")
    if isinstance(data, EventDataset):
        if duration is None:
            items = range(len(data)) if items is None else items
            duration = data.steps(items, step) * step * second
        # An analog network takes the events' counts.
        steps = count_steps("duration", duration, step)
        settings = {"duration": duration, "rate": Hz / (steps * step)}
    if network.metadata.get("spiking"):
        settings["rate"] = Hz / max(step, float(getattr(network.output.neuron, "dt", None) or 0))
    return settings


def _choose_models(
    network: Network, choices: Choices, defaults: dict[str, Any]
) -> dict[str, Neuron]:
    """A model that is given by name has the protocol's reset and start, as the default has."""
    rule, reset, given = choices.rule, choices.reset, choices.neuron

    @cache
    def find(model: Any) -> Any:
        if not isinstance(model, str) or model.lower() not in BUILT_IN:
            return None if model is None else find_neuron(model, rule=rule, reset=reset)
        found = find_neuron(model, rule=rule, reset=reset or defaults["reset"])
        return found if defaults["start"] is None else found.with_parameters(v=defaults["start"])

    if isinstance(given, Mapping):
        found: Any = {layer: find(model) for layer, model in given.items()}
    else:
        found = list(map(find, given)) if isinstance(given, list | tuple) else find(given)
    neurons = choose_neurons(network, found, find("evol" if rule else defaults["neuron"]))
    if not network.metadata.get("spiking"):
        return neurons
    check_named_by_layer(network, given, rule)
    return {
        name: with_reset(model, reset, name, network.metadata)
        if reset and nir_kind(model)
        else model
        for name, model in neurons.items()
    }


def _choose_input(network: Network, data: Any, chosen: str, choices: Choices) -> str:
    own = next((name for kind, name in _OWN_INPUTS.items() if isinstance(data, kind)), None)
    if own and choices.input not in (None, own):
        raise SettingError(
            f"The data drives the network with its own {own}, not as {choices.input!r}."
        )
    if not own and not choices.input and chosen in _OWN_INPUTS.values():
        raise DataError(
            f"The network takes items with a time axis, as (steps, *{network.input_shape})."
        )
    return own or check_choice("input", chosen, INPUTS)


def check_named_by_layer(network: Network, neuron: Any, rule: str | None = None) -> None:
    """One model or rule for all layers would have no effect on layers that have their own."""
    if rule is not None or not isinstance(neuron, Mapping | list | tuple | None):
        raise SettingError(
            "This network was trained with its own neurons. To replace some, give a dictionary of "
            f"models by layer: {', '.join(layer.name for layer in network.layers)}."
        )


def _choose_readout(readout: str | None, output: Neuron) -> str:
    if readout is None and output.threshold == SILENT:
        return "input" if nir_kind(output) == "I" else "potential"
    readout = check_choice("readout", readout or "spikes", READOUTS)
    if readout != "spikes" and (summed := READOUTS[readout]) not in output.equations:
        raise SettingError(f'readout="{readout}" sums {summed}, which {output.name} does not have.')
    return readout


def _describe(model: Neuron) -> str:
    rule, reset = getattr(model, "rule", None), getattr(model, "reset_mode", None)
    details = [f"{rule} rule"] * bool(rule) + ["reset by subtraction"] * (reset == "subtract")
    return f"{model.name} ({', '.join(details)})" if details else model.name
