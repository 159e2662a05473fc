"""How the connections of a layer reach the variables of its model."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from evolbrian.errors import ModelError, unknown_name
from evolbrian.model import Neuron
from evolbrian.model.ports import TOTAL, Port, connect, extend
from evolbrian.model.quantities import unit_name
from evolbrian.networks.connections import Delayed, Target

MAX_DELAY_STEPS = 250


class Inlet(NamedTuple):
    variable: str  # what synapses add to
    is_inbox: bool  # it is emptied after each step, and is not a variable of the model's own
    delivery: str  # code that moves the inbox to the model, if the model does not read it
    is_scaled: bool  # a weight of 1 adds the model's `input_scale`
    bias: str  # the array of its bias, if it has one
    is_analog: bool = False  # the bias also holds what the input sends


def with_inlets(
    neuron: Neuron, targets: Sequence[Target], dt: float
) -> tuple[Neuron, dict[Target, Inlet]]:
    """The model, made ready for synapses onto each of the targets."""
    if neuron.threshold is None:
        raise ModelError(f"{neuron.name} has no threshold, so it cannot pass on spikes.")
    neuron.refuse_timed_arrays("a layer")
    inlets: dict[Target, Inlet] = {}
    delayed = sorted((item for item in set(targets) if isinstance(item, Delayed)), key=str)
    names = {item.target if isinstance(item, Delayed) else item for item in targets}
    for number, name in enumerate(sorted(names, key=lambda name: (name is None, name))):
        suffix = "" if name is None else f"_{number}"
        neuron, inlets[name] = _with_inlet(neuron, name, suffix)
        steps = {item: round(item.seconds / dt) for item in delayed if item.target == name}
        if steps:
            neuron, inlets[name], line = _with_line(
                neuron, inlets[name], max(steps.values()), suffix
            )
            for index, (item, count) in enumerate(steps.items()):
                bias = f"delayed_bias{suffix}_{index}"
                inlets[item] = Inlet(line[count], False, "", inlets[name].is_scaled, bias)
    return neuron, inlets


def _with_line(neuron: Neuron, inlet: Inlet, steps: int, suffix: str) -> tuple[Neuron, Inlet, Any]:
    """A variable for each step of delay. What they hold moves one closer to the inlet each step."""
    if steps > MAX_DELAY_STEPS:
        raise ModelError(f"A delay of {steps} steps is past the limit of {MAX_DELAY_STEPS}.")
    line = [f"input{suffix}_due_in_{count}" for count in range(steps + 1)]
    unit = unit_name(neuron.dimensions(inlet.variable))
    shift = [f"{near} = {far}" for near, far in pairwise([*line, f"0*{unit}"])]
    code = "\n".join([f"{inlet.variable} += {line[0]}", *shift, inlet.delivery])
    # A reset that names them makes them states, with no equations for the method to solve.
    longer = neuron.derive(
        equations="\n".join([neuron.arguments()["equations"], *(f"{x} : {unit}" for x in line)]),
        reset="\n".join([neuron.reset or "", *(f"{name} = {name}" for name in line)]),
    )
    return longer, inlet._replace(delivery=code), line


@lru_cache(16)  # the layers of a network mostly share one model
def _with_inlet(neuron: Neuron, target: str | None, suffix: str) -> tuple[Neuron, Inlet]:
    name, known = target or neuron.input, [*neuron.states, *neuron.parameters]
    if name is None:
        raise ModelError(
            f"{neuron.name} has no I_syn, I or v: say with `input` what synapses add to."
        )
    if name not in known:
        raise ModelError(unknown_name(f"target variable of {neuron.name}", name, known))
    unit, scale = unit_name(neuron.dimensions(name)), neuron.input_scale
    if unit != "1" and (scale is None or unit_name(scale.dim) != unit):
        raise ModelError(
            f"{name} of {neuron.name} is in {unit}, but weights have no unit: "
            "say with `input_scale` what a weight of 1 adds to it."
        )
    is_scaled, bias = unit != "1" or name == neuron.input, f"input_bias{suffix}"
    if name in neuron.states and "unless refractory" not in neuron.equations[name].flags:
        return neuron, Inlet(name, False, "", is_scaled, bias)  # each synapse makes its own jump
    # Through an inbox, Brian2 drops what arrives during the refractory period.
    inbox = f"synaptic_input{suffix}"
    with_inbox = extend(neuron, f"{inbox} : {unit}", {inbox: 0})
    pulsed = connect(with_inbox, [Port(name, inbox, "pulse")], total=TOTAL + suffix, latched=True)
    return pulsed.neuron, Inlet(inbox, True, pulsed.code, is_scaled, bias)
