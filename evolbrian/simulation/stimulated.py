"""A model joined with its stimuli."""

from dataclasses import dataclass, replace

import numpy as np
from brian2 import Quantity
from brian2.utils.stringtools import word_substitute

from evolbrian.errors import SettingError, unknown_name
from evolbrian.neurons import Neuron
from evolbrian.neurons.driving import base_name, driven, extend
from evolbrian.neurons.quantities import as_quantity
from evolbrian.simulation.stimuli import Poisson, Samples, Stimulus


@dataclass(frozen=True)
class Stimulated:
    """`neuron` has the stimuli's parameters too, under names such as `stimulus_amplitude`."""

    neuron: Neuron
    code: str  # runs at the start of each step
    start_code: str
    values: tuple[str, ...]  # the variables that the code writes
    stimuli: dict[str, Stimulus]  # by the prefix of their names
    aliases: dict[str, str]  # what a sweep may call a parameter

    def swept(self, columns: dict[str, Quantity], dt: float) -> "Stimulated":
        """The same with one value a cell for some parameters."""
        neuron = self.neuron.with_parameters(
            **{self.aliases[name]: values for name, values in columns.items()}
        )
        for prefix, stimulus in self.stimuli.items():
            own = {
                name.removeprefix(prefix): np.asarray(value)
                for name, value in neuron.parameters.items()
                if name.startswith(prefix)
            }
            stimulus.check_values(own, dt)
        return replace(self, neuron=neuron)


def stimulate(neuron: Neuron, stimuli: list[Stimulus], duration: Quantity) -> Stimulated:
    parameters: dict[str, Quantity] = {}
    terms: dict[str, list[str]] = {}
    short_names: dict[str, list[str]] = {}
    code, start_code, by_prefix = [], [], {}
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
        if target in neuron.states:
            code.append(f"{target} += {prefix}value")
        else:  # a spike is a pulse of the charge that 1 ms of this current would bring
            pulse = "*(ms/dt)" if isinstance(stimulus, Poisson) else ""
            terms.setdefault(target, []).append(f"{prefix}value{pulse}")

    values = tuple(short_names.pop("value", ()))
    aliases = {name: full[0] for name, full in short_names.items() if len(full) == 1}
    aliases |= {name: name for name in parameters if name not in values}
    aliases |= {
        name: base_name(name) if name in terms else name
        for name in (*neuron.parameters, *neuron.states)
    }
    model = extend(neuron, "", parameters) if parameters else neuron
    for target, added in terms.items():
        model = driven(model, target, " + ".join(added))
    return Stimulated(model, "\n".join(code), "\n".join(start_code), values, by_prefix, aliases)


def _target(neuron: Neuron, stimulus: Stimulus) -> str:
    target = stimulus.target or neuron.input
    known = [*neuron.parameters, *(neuron.states if isinstance(stimulus, Poisson) else ())]
    if target is None or target not in known:
        raise SettingError(
            f"{unknown_name('stimulus target', target, known)} Name one with target=..."
        )
    return target
