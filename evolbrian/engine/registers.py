"""Rewrite a step's CUDA code for a loop over steps, in which variables stay in registers.

Brian2's code reads each variable from its array and writes it back, and reads the clock once.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from brian2 import get_device
from brian2.utils.stringtools import get_identifiers

# Other indices, such as the row of a recording, change from step to step.
_ELEMENT = re.compile(r"(_ptr_array_\w+)\[(?:0|_idx|_trial_idx|_neuron_idx)\]")
_STORE = re.compile(rf"({_ELEMENT.pattern}) = ")
_DECLARATION = re.compile(r"const (\w+) (\w+) = (.*);")
_STEP = "(_stretch.first + _offset)"


class InRegisters(NamedTuple):
    scalar: str
    vector: str
    by_step: list[tuple[str, str]]  # the type and name of each scalar that depends on the time
    loads: dict[str, str]  # the array element that each register holds
    stores: dict[str, str]


def in_registers(
    scalar: str, vector: str, variables: Mapping[str, Any], added_to: Sequence[str]
) -> InRegisters:
    """`added_to` names the variables that the template changes before each step."""

    def pointer(name: str) -> str:
        return f"_ptr{get_device().get_array_name(variables[name])}"

    for name, value in (("t_in_timesteps", _STEP), ("t", f"({_STEP} * _stretch.dt)")):
        if name in variables:
            scalar, vector = (
                code.replace(f"{pointer(name)}[0]", value) for code in (scalar, vector)
            )

    timed, by_step = {"_offset"}, []
    inherited = get_identifiers(vector) - {name for _, name, _ in _DECLARATION.findall(vector)}
    for kind, name, expression in _DECLARATION.findall(scalar):
        if timed & get_identifiers(expression):
            timed.add(name)
            by_step += [(kind, name)] * (name in inherited)

    stores = {f"_held{pointer(name)}": f"{pointer(name)}[_idx]" for name in added_to}
    stores |= {f"_held{array}": element for element, array in _STORE.findall(vector)}
    loads = stores | {f"_held{found[1]}": found[0] for found in _ELEMENT.finditer(vector)}
    return InRegisters(scalar, _ELEMENT.sub(r"_held\1", vector), by_step, loads, stores)
