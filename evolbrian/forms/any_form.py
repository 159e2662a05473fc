"""Take a model in any of the forms that Brian2 users have it."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from brian2 import (
    DEFAULT_CONSTANTS,
    DEFAULT_FUNCTIONS,
    Equations,
    NeuronGroup,
    Subgroup,
    TimedArray,
)
from brian2.core.namespace import DEFAULT_UNITS
from brian2.utils.stringtools import get_identifiers

from evolbrian.errors import ModelError, SettingError
from evolbrian.forms.groups import group_arguments
from evolbrian.model.checks import check_all_used, equations_text, parse_equations
from evolbrian.model.model_file import read_model_file
from evolbrian.model.neuron import Neuron
from evolbrian.model.quantities import as_quantity
from evolbrian.neurons.catalogue import find_neuron
from evolbrian.storage import PathLike

type Model = Neuron | Equations | NeuronGroup | Subgroup | PathLike
type Values = Mapping[str, Any]

_SUPPLIED = {*DEFAULT_FUNCTIONS, *DEFAULT_CONSTANTS, *DEFAULT_UNITS, "t", "dt", "i", "N"}
_SUPPLIED |= {"lastspike", "not_refractory"}


def as_neuron(
    model: Model, parameters: Values | None = None, varied: Values | None = None
) -> Neuron:
    """One neuron with `parameters` applied. `varied` fills in those that the caller will set."""
    given, varied = dict(parameters or {}), dict(varied or {})
    if isinstance(model, NeuronGroup | Subgroup):
        neuron = _from_brian(group_arguments(model, given | varied), given, varied)
    elif isinstance(model, Equations) or (isinstance(model, str) and re.search(r"/dt\s*=", model)):
        neuron = _from_brian({"equations": parse_equations(model)}, given, varied)
    elif isinstance(model, str | Path) and Path(model).suffix:
        arguments = read_model_file(model, [*given, *varied])
        try:
            neuron = _define(arguments)
            check_all_used(neuron)
        except ModelError as error:
            raise ModelError(f"{model}: {error}") from None
    else:
        neuron = find_neuron(model)
    arrays = {name: given.pop(name) for name in given.keys() & neuron.timed_arrays.keys()}
    neuron = (neuron.derive(parameters=arrays) if arrays else neuron).with_parameters(**given)
    for name, value in (neuron.parameters | neuron.initial).items():
        if np.ndim(value) and name not in varied:
            raise ModelError(f"{name} holds an array. Give one value, or sweep over them.")
    return neuron


def counting_spikes(neuron: Neuron, threshold: str | None = None) -> Neuron:
    """The model with one spike for each crossing of its threshold, or of the given one.

    With no reset or refractory period, Brian2 would count every step of an action potential.
    """
    if threshold is not None and neuron.reset:
        raise SettingError(f"{neuron.name} resets at its own threshold, so it takes no other.")
    if threshold is None and (neuron.reset or neuron.refractory or not _is_crossed(neuron)):
        return neuron
    condition = threshold or neuron.threshold
    return neuron.derive(threshold=condition, refractory=condition)


def _is_crossed(neuron: Neuron) -> bool:
    """Whether the threshold is a level for the state, as opposed to a chance of firing."""
    codes = {name: item.expr.code for name, item in neuron.equations.items() if item.expr}
    names = get_identifiers(neuron.threshold or "")
    for name in reversed([item.varname for item in neuron.equations.ordered]):
        if name in names & neuron.equations.subexpr_names:
            names |= get_identifiers(codes[name])
    return bool(names & set(neuron.states)) and not names & {"rand", "randn", "poisson"}


def _define(arguments: dict[str, Any]) -> Neuron:
    """A model with no unit at all, not even for time, is taken to count time in ms."""
    try:
        return Neuron(**arguments)
    except ModelError:
        if _mentions_units(arguments):
            raise
    text = equations_text(parse_equations(arguments["equations"]))
    timed = re.sub(r"(?m)^(d\w+/dt = )(.*)( : 1)", r"\1(\2)/ms\3", text)
    name = f"{arguments.get('name', 'Neuron')} (time in ms)"
    return Neuron(**{**arguments, "equations": timed, "name": name})


def _mentions_units(arguments: dict[str, Any]) -> bool:
    equations = parse_equations(arguments["equations"])
    given = arguments.get("parameters", {})
    values = (v if isinstance(v, TimedArray) else as_quantity(n, v) for n, v in given.items())
    dimensions = [item.dim for item in (*equations.values(), *values)]
    has_units = not all(dimension.is_dimensionless for dimension in dimensions)
    return has_units or bool(equations.identifiers & {*DEFAULT_UNITS, "t", "dt"})


def _from_brian(arguments: dict[str, Any], given: Values, varied: Values) -> Neuron:
    """Brian2's objects leave their constants to a namespace, or to the caller's variables."""
    equations = arguments["equations"]
    codes = [arguments.get(key) for key in ("threshold", "reset", "refractory")]
    used = equations.identifiers.union(*(get_identifiers(c) for c in codes if isinstance(c, str)))
    assigned = set(re.findall(r"(?m)(?:^|;)\s*(\w+)\s*=(?!=)", arguments.get("reset") or ""))
    external = used - equations.names - equations.stochastic_variables - assigned - _SUPPLIED
    namespace = {**_callers_variables(), **varied, **arguments.pop("namespace", {}), **given}
    values = {name: namespace[name] for name in sorted(external) if name in namespace}
    for name, value in values.items():
        if callable(value) and not isinstance(value, TimedArray):
            raise ModelError(
                f"{name} is a {type(value).__name__}, which a model cannot hold. Write it out as "
                "a subexpression, or replace it by a parameter."
            )
    return _define(arguments | {"parameters": arguments.get("parameters", {}) | values})


def _callers_variables() -> dict[str, Any]:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("evolbrian."):
        frame = frame.f_back
    return {**frame.f_globals, **frame.f_locals} if frame else {}
