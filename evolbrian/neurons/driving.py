"""Derive a model whose parameter also receives a stimulus or synaptic input."""

from collections.abc import Mapping
from typing import Any

from brian2 import Equations
from brian2.utils.stringtools import word_substitute

from evolbrian.errors import ModelError
from evolbrian.neurons.checks import equations_text
from evolbrian.neurons.neuron import Neuron
from evolbrian.neurons.quantities import unit_name


def extended(neuron: Neuron, equations: str, parameters: Mapping[str, Any]) -> Neuron:
    """The model with more equations and parameters."""
    for name in parameters.keys() & {*neuron.equations, *neuron.parameters}:
        raise ModelError(f"evolbrian needs the name {name!r} here: rename it in {neuron.name}.")
    arguments = neuron.arguments()
    arguments["equations"] += f"\n{equations}"
    arguments["parameters"] |= parameters
    return Neuron(**arguments)


def base_name(parameter: str) -> str:
    """The name under which a driven parameter keeps its own value."""
    return f"{parameter}_base"


def driven(neuron: Neuron, parameter: str, expression: str) -> Neuron:
    """The model in which `parameter` is its own value plus `expression`, read once a step."""
    base, value = base_name(parameter), neuron.parameters[parameter]
    arguments = extended(neuron, "", {base: value}).arguments()
    others = Equations([item for name, item in neuron.equations.items() if name != parameter])
    arguments["equations"] = (
        f"{equations_text(others)}\n"
        f"{parameter} = {base} + {expression} : {unit_name(value.dim)} (constant over dt)"
    )
    del arguments["parameters"][parameter]
    arguments["initial"] = {
        name: word_substitute(start, {parameter: base}) if isinstance(start, str) else start
        for name, start in neuron.initial.items()
    }
    if neuron.input == parameter:
        arguments["input"] = base
    return Neuron(**arguments)
