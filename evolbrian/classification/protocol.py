"""The settings of a classification, with the defaults that suit the network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from brian2 import Hz, ms, second

from evolbrian.classification.encoders import EVENTS, INPUTS, SEQUENCE
from evolbrian.classification.network_plan import READOUTS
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
from evolbrian.simulation.stimuli import check_rate
from evolbrian.synapses.layer import choose_neurons

PAPER = {
    "neuron": "evol",
    "reset": "value",
    "input": "poisson",
    "rate": 200 * Hz,
    "duration": 200 * ms,
}
# What loses least in conversion: no input noise, and no charge thrown away at a reset.
LOSSLESS = {
    "neuron": "if",
    "reset": "subtract",
    "input": "constant",
    "rate": 1000 * Hz,
    "duration": 300 * ms,
}


@dataclass(frozen=True)
class Protocol:
    """Times and rates are in SI units."""

    neurons: dict[str, Neuron]
    input: str
    rate: float
    dt: float
    steps: int
    readout: str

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


def follows_paper(network: Network, neuron: Any, rule: str | None) -> bool:
    return neuron is not None or rule is not None or network.metadata.get("protocol") == "paper"


def choose_protocol(
    network: Network,
    neuron: Any,
    *,
    rule: str | None,
    reset: str | None,
    input: str | None,
    rate: Any,
    duration: Any,
    dt: Any,
    readout: str | None = None,
    is_normalised: bool = False,
    data: Dataset | EventDataset | None = None,
    items: Any = None,
) -> Protocol:
    """The paper's protocol for its networks or when a model is named; else what converts best.

    A network from `train` has as its defaults the settings that it was trained with. Recordings
    and sequences run for as long as the chosen `items` of `data` last.
    """
    own = {EventDataset: EVENTS, SequenceDataset: SEQUENCE}
    own_input = next((name for kind, name in own.items() if isinstance(data, kind)), None)
    trained = network.metadata.get("trained_with", {})
    is_paper = follows_paper(network, neuron, rule)
    defaults = PAPER if is_paper else LOSSLESS
    default = find_neuron(defaults["neuron"], rule=rule, reset=reset or defaults["reset"])
    if is_normalised and not is_paper:
        # From half the threshold, a count is the rounded activation rather than its floor.
        default = default.with_parameters(v=0.5)
    neurons = choose_neurons(network, neuron, default, rule=rule, reset=reset)
    if is_spike_trained := bool(network.metadata.get("spiking")):
        check_named_by_layer(network, neuron, rule)
        neurons = {
            name: with_reset(model, reset) if reset and nir_kind(model) else model
            for name, model in neurons.items()
        }
    if dt is None and trained:
        dt = trained["dt_ms"] * ms
    elif dt is None:
        dt = min(model.dt or 1 * ms for model in neurons.values())
    step = positive_setting("dt", dt, second)
    for model in neurons.values():
        check_time_step(model, step)
    if duration is None and "duration_ms" in trained:
        duration = trained["duration_ms"] * ms
    elif duration is None and isinstance(data, EventDataset):
        duration = data.steps(range(len(data)) if items is None else items, step) * step * second
    elif duration is None and isinstance(data, SequenceDataset):
        duration = data.steps * step * second
    elif duration is None:
        duration = defaults["duration"]
    steps = count_steps("duration", duration, step)
    if rate is None and trained:
        rate = trained["rate_hz"] * Hz
    elif rate is None and is_spike_trained:
        rate = Hz / max(step, float(getattr(network.output.neuron, "dt", None) or 0))
    elif rate is None:  # an analog network for events takes their counts
        rate = Hz / (steps * step) if own_input == EVENTS else defaults["rate"]
    frequency = positive_setting("rate", rate, Hz)
    check_rate(frequency, step)
    if own_input and input not in (None, own_input):
        raise SettingError(
            f"The data drives the network with its own {own_input}, not as {input!r}."
        )
    if not own_input and not input and trained.get("input") in (EVENTS, SEQUENCE):
        raise DataError(
            f"The network takes items with a time axis, as (steps, *{network.input_shape})."
        )
    kind = own_input or check_choice(
        "input", input or trained.get("input", defaults["input"]), INPUTS
    )
    readout = readout or trained.get("readout")
    output = neurons[network.output.name]
    return Protocol(neurons, kind, frequency, step, steps, _choose_readout(readout, output))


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
