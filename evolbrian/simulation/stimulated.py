"""A model joined with its stimuli."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from brian2 import Quantity
from brian2.utils.stringtools import word_substitute

from evolbrian.errors import SettingError, unknown_name
from evolbrian.model import Neuron
from evolbrian.model.ports import Port, connect, extend
from evolbrian.model.quantities import as_quantity
from evolbrian.simulation.stimuli import Samples, Stimulus


@dataclass(frozen=True)
class Stimulated:
    """`neuron` has the stimuli's parameters too, under names such as `stimulus_amplitude`."""

    neuron: Neuron
    code: str  # runs at the start of each step
    start_code: str
    spike_code: str  # the part of `code` that delivers Poisson spikes
    values: tuple[str, ...]  # the variables that the code writes
    stimuli: dict[str, Stimulus]  # by the prefix of their names
    aliases: dict[str, str]  # what a sweep may call a parameter
    totals: dict[str, str]  # what to record for a parameter that is stimulated

    def swept(self, columns: dict[str, Quantity], dt: float) -> "Stimulated":
        """The same with one value a cell for some parameters."""
        neuron = self.neuron.with_parameters(
            **{self.aliases[name]: values for name, values in columns.items()}
        )
        for prefix, stimulus in self.stimuli.items():
            stimulus.check_values(own_values(neuron.parameters, prefix), dt)
        return replace(self, neuron=neuron)


def own_values(parameters: Mapping[str, Any], prefix: str) -> dict[str, np.ndarray]:
    """The parameters of one stimulus in SI units, under the names that it has for them."""
    return {
        name.removeprefix(prefix): np.asarray(value)
        for name, value in parameters.items()
        if name.startswith(prefix)
    }


def stimulate(neuron: Neuron, stimuli: list[Stimulus], duration: Quantity) -> Stimulated:
    parameters: dict[str, Quantity] = {}
    ports = []
    short_names: dict[str, list[str]] = {}
    code, start_code, spike_code, by_prefix = [], [], [], {}
    for number, stimulus in enumerate(stimuli, start=1):
        prefix = "stimulus_" if len(stimuli) == 1 else f"stimulus{number}_"
        by_prefix[prefix] = stimulus
        target = _target(neuron, stimulus)
        dimensions = neuron.dimensions(target)
        own = stimulus.defaults(duration) | stimulus.parameters | {"value": 0}
        for name, value in own.items():
            label = f"{name} of {type(stimulus).__name__}, which is added to {target},"
            wanted = stimulus.dimensions.get(name, dimensions)
            parameters[prefix + name] = as_quantity(label, value, wanted, SettingError)
            short_names.setdefault(name, []).append(prefix + name)
        if isinstance(stimulus, Samples):
            as_quantity("The array stimulus", stimulus.values.ravel()[:1], dimensions, SettingError)
        names = {name: prefix + name for name in own} | {"samples": f"_{prefix}samples"}
        code.append(word_substitute(stimulus.code, names))
        start_code.append(word_substitute(stimulus.start_code, names))
        spike_code += code[-1:] if stimulus.mode == "pulse" else []
        ports.append(Port(target, f"{prefix}value", stimulus.mode))

    values = tuple(short_names.pop("value", ()))
    aliases = {name: full[0] for name, full in short_names.items() if len(full) == 1}
    aliases |= {name: name for name in parameters if name not in values}
    aliases |= {name: name for name in (*neuron.parameters, *neuron.states)}
    model = extend(neuron, "", parameters) if parameters else neuron
    model, jumps, totals = connect(model, ports, latched=True)
    each_step, at_start, spikes = map("\n".join, ([*code, jumps], start_code, [*spike_code, jumps]))
    return Stimulated(model, each_step, at_start, spikes, values, by_prefix, aliases, totals)


def _target(neuron: Neuron, stimulus: Stimulus) -> str:
    target = stimulus.target or neuron.input
    known = [*neuron.parameters, *(neuron.states if stimulus.mode != "add" else ())]
    if target is None or target not in known:
        raise SettingError(
            f"{unknown_name('stimulus target', target, known)} Name one with target=..."
        )
    return target
