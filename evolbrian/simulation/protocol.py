"""The settings of a classification, with the defaults that suit the network."""

from dataclasses import dataclass
from typing import Any

from brian2 import Hz, ms, second

from evolbrian.engine.job import count_steps
from evolbrian.errors import SettingError, check_choice
from evolbrian.networks import Network
from evolbrian.neurons import Neuron, find_neuron
from evolbrian.neurons.group import check_time_step
from evolbrian.neurons.quantities import positive_setting
from evolbrian.simulation.encoders import INPUTS
from evolbrian.simulation.network_job import READOUTS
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
    readout: str,
) -> Protocol:
    """The paper's protocol for its networks or when a model is named; else what converts best."""
    is_paper = neuron is not None or rule is not None or network.metadata.get("protocol") == "paper"
    defaults = PAPER if is_paper else LOSSLESS
    default = find_neuron(defaults["neuron"], rule=rule, reset=reset or defaults["reset"])
    neurons = choose_neurons(network, neuron, default, rule=rule, reset=reset)
    if dt is None:
        dt = min(model.dt or 1 * ms for model in neurons.values())
    step = positive_setting("dt", dt, second)
    for model in neurons.values():
        check_time_step(model, step)
    frequency = positive_setting("rate", defaults["rate"] if rate is None else rate, Hz)
    check_rate(frequency, step)
    output = neurons[network.output.name]
    if check_choice("readout", readout, READOUTS) == "input" and "I_total" not in output.equations:
        raise SettingError(f'readout="input" sums I_total, which {output.name} does not have.')
    return Protocol(
        neurons,
        check_choice("input", input or defaults["input"], INPUTS),
        frequency,
        step,
        count_steps("duration", defaults["duration"] if duration is None else duration, step),
        readout,
    )


def _describe(model: Neuron) -> str:
    rule, reset = getattr(model, "rule", None), getattr(model, "reset_mode", None)
    details = [f"{rule} rule"] * bool(rule) + ["reset by subtraction"] * (reset == "subtract")
    return f"{model.name} ({', '.join(details)})" if details else model.name
