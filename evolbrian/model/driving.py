"""Derive a model whose parameter also receives a stimulus or synaptic input."""

from collections.abc import Iterable, Mapping
from typing import Any

from brian2 import Equations
from brian2.utils.stringtools import word_substitute

from evolbrian.errors import ModelError
from evolbrian.model.checks import equations_text
from evolbrian.model.neuron import Neuron
from evolbrian.model.quantities import unit_name


def extend(
    neuron: Neuron,
    equations: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    current: str | None = None,
) -> Neuron:
    """A model with more equations and parameters, such as synaptic currents.

    Args:
        current: An expression that is added to `I` wherever the model reads that parameter.

    Example:
        >>> from evolbrian import Evol
        >>> extend(Evol(), "dge/dt = -ge/tau_e : 1", {"tau_e": "5*ms"}, current="ge").states
        ('v', 'E', 'I_syn', 'ge')
    """
    parameters = parameters or {}
    if current is not None and "I" not in neuron.parameters:
        raise ModelError(f"{neuron.name} has no parameter I for the current to add to.")
    _check_unused(neuron, parameters)
    total = {} if current is None else {"I": f"(I + ({' '.join(current.split())}))"}
    return _rewritten(neuron, total, equations, parameters)


def with_input(neuron: Neuron, parameter: str, inbox: str, total: str) -> Neuron:
    """The model that reads `total` for `parameter`: that plus the charge of 1 ms of `inbox`."""
    _check_unused(neuron, [inbox, total])
    unit = unit_name(neuron.dimensions(parameter))
    pulse = f"{total} = {parameter} + {inbox}*(ms/dt) : {unit} (constant over dt)"
    return _rewritten(neuron, {parameter: total}, f"{inbox} : {unit}\n{pulse}", {inbox: 0})


def _rewritten(
    neuron: Neuron, replacements: dict[str, str], equations: str, parameters: Mapping[str, Any]
) -> Neuron:
    """A replaced parameter stays one, so that it can still be set on a group, or swept."""
    arguments = neuron.arguments()
    lines = (line.partition(" = ") for line in arguments["equations"].splitlines())
    own = (head + sign + word_substitute(body, replacements) for head, sign, body in lines)
    arguments["equations"] = "\n".join([*own, equations])
    for part in ("threshold", "reset", "refractory"):
        arguments[part] = arguments[part] and word_substitute(arguments[part], replacements)
    arguments["parameters"] |= parameters
    return Neuron(**arguments)


def _check_unused(neuron: Neuron, names: Iterable[str]) -> None:
    for name in set(names) & {*neuron.equations, *neuron.parameters}:
        raise ModelError(f"The name {name!r} is needed here, but {neuron.name} has it: rename one.")


def base_name(parameter: str) -> str:
    """The name under which a driven parameter keeps its own value."""
    return f"{parameter}_base"


def driven(neuron: Neuron, parameter: str, expression: str) -> Neuron:
    """The model in which `parameter` is its own value plus `expression`, read once a step."""
    base, value = base_name(parameter), neuron.parameters[parameter]
    _check_unused(neuron, [base])
    arguments = neuron.arguments()
    arguments["parameters"][base] = value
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
