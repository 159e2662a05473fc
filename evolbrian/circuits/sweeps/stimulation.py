"""Our stimuli as Brian2 objects that act on a group of the user's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from brian2 import Network, NeuronGroup, Quantity, TimedArray, second
from brian2.core.variables import Variables
from brian2.groups.group import CodeRunner
from brian2.utils.stringtools import word_substitute

from evolbrian.circuits.sweeps.protocol import Applied, Name
from evolbrian.circuits.sweeps.targets import find_variables
from evolbrian.errors import SettingError
from evolbrian.model.quantities import as_quantity
from evolbrian.simulation.stimuli import Samples, steps_until

REPEAT = "stimulus_repeat"  # the name under which the code finds the row of an array stimulus
_FAR = 10**6  # an order that comes before, or after, all of the user's


@dataclass
class Stimulation:
    """A stimulus on one group. It is added to a parameter for the length of each step."""

    applied: Applied
    target: Any  # the variable
    value: Any = None  # the variable that holds the stimulus of each cell
    runners: list[CodeRunner] = field(default_factory=list)
    names: dict[str, Any] = field(default_factory=dict)  # that its code needs
    start_code: str = ""


def stimulate(network: Network, applied: Applied, swept: Mapping[str, Any]) -> list[Stimulation]:
    """`swept` has the stimulus's parameters under their full names."""
    stimulus, kind = applied.stimulus, type(applied.stimulus).__name__
    if stimulus.target is None or stimulus.mode not in ("add", "pulse"):
        raise SettingError(f'In a circuit, {kind} must add to a variable, as in target="cells.v".')
    name, found = Name.parse(stimulus.target), []
    for group, variable in find_variables(network, name, required=f"the target of {kind}"):
        if not isinstance(group, NeuronGroup) and not hasattr(group, "thresholder"):
            raise SettingError(f"The target of {kind} must belong to a group of cells.")
        states = getattr(getattr(group, "equations", None), "diff_eq_names", ())
        if stimulus.mode == "add" and name.variable in states:
            raise SettingError(f"{kind} is added to a parameter, but {stimulus.target} is a state.")
        found.append(item := Stimulation(applied, variable))
        item.names = _names(item, float(network.t), group.clock.dt_, swept)
        _add_runners(item, group if name.cells is None else group[name.cells], network.schedule)
    return found


def _names(item: Stimulation, now: float, dt: float, swept: Mapping[str, Any]) -> dict[str, Any]:
    (stimulus, prefix, _, start, stop), dimensions = item.applied, item.target.dim
    names: dict[str, Any] = {f"{prefix}origin": (now + start) * second}
    checked = {}
    for name, value in (stimulus.defaults((stop - start) * second) | stimulus.parameters).items():
        label = f"{name} of {type(stimulus).__name__}, which is added to {stimulus.target},"
        wanted = stimulus.dimensions.get(name, dimensions)
        names[prefix + name] = as_quantity(label, value, wanted, SettingError)
        checked[name] = np.asarray(swept.get(prefix + name, value))
    stimulus.check_values(checked, dt)
    if isinstance(stimulus, Samples):
        values = as_quantity("The array stimulus", stimulus.values, dimensions, SettingError)
        steps, rows = range(round((stop - start) / dt)), np.arange(len(np.atleast_2d(values)))
        means = stimulus.spanning(0, stop - start, dt).rows(steps, dt, rows)
        names[f"{prefix}samples"] = TimedArray(Quantity(means, dim=dimensions), dt * second)
        names[REPEAT] = 0.0
    return names


def _add_runners(item: Stimulation, group: Any, schedule: list[str]) -> None:
    stimulus, prefix, target = item.applied.stimulus, item.applied.prefix, item.target
    value, before, origin = (prefix + name for name in ("value", "before", "origin"))
    is_matrix = isinstance(stimulus, Samples) and stimulus.values.ndim == 2
    names = {name.removeprefix(prefix): name for name in (*item.names, value)}
    names["samples"] = f"{prefix}samples(t, {f'int({REPEAT})' if is_matrix else 0})"
    times = {"t": f"(t - {origin})", "t_in_timesteps": f"(t_in_timesteps - {steps_until(origin)})"}
    code = word_substitute(word_substitute(stimulus.code, names), times)
    item.start_code = word_substitute(stimulus.start_code, names).partition("=")[2]
    place, name = int(prefix.strip("stimul_")) - _FAR, target.name
    if stimulus.mode == "pulse":
        steps = [(f"{code}\n{name} += {value}", "synapses", 0)]
    else:
        # What a network_operation has set in between is kept.
        kept = f"int({name} != {before} + {value})"
        steps = [
            (f"{code}\n{before} = {name}\n{name} += {value}", f"before_{schedule[0]}", place),
            (f"{name} = {kept}*{name} + (1 - {kept})*{before}", f"after_{schedule[-1]}", -place),
        ]
    for number, (text, when, order) in enumerate(steps):
        label = f"{prefix}{target.owner.name}_{number}"
        runner = CodeRunner(
            group, "stateupdate", text, "", None, group.clock, when, order, label, check_units=False
        )
        runner.kept_group = group  # a subgroup has no other owner
        runner.variables = Variables(runner)
        size, index = (1, "0") if target.scalar else (len(group), "_idx")
        for array in value, before:
            if item.runners:
                runner.variables.add_reference(array, item.runners[0], index=index)
            else:
                runner.variables.add_array(array, size, dtype=target.dtype, scalar=target.scalar)
                runner.variables.indices[array] = index
        item.runners.append(runner)
    item.value = item.runners[0].variables[value]
