"""The one way into a model: stimuli, synapses, added currents and clamps all use a port."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from brian2 import Quantity, second
from brian2.utils.stringtools import get_identifiers, word_substitute

from evolbrian.errors import ModelError, unknown_name
from evolbrian.model.checks import equations_text
from evolbrian.model.neuron import Neuron
from evolbrian.model.quantities import unit_name
from evolbrian.model.values import start_value

type Mode = Literal["add", "pulse", "hold"]

TOTAL = "{}_with_input"


class Port(NamedTuple):
    """`expression` reaches `target`, a parameter or a state variable.

    | mode  | A parameter is read as                  | A state variable                    |
    |-------|-----------------------------------------|-------------------------------------|
    | add   | itself plus the expression              | has it added to its rate of change  |
    | pulse | the same, with 1 ms of it in each step  | jumps by it in each step            |
    | hold  | the expression                          | is clamped to it                    |

    A state variable that is held with no expression becomes a parameter, at its initial value.
    """

    target: str
    expression: str | None = None
    mode: Mode = "add"


class Connected(NamedTuple):
    neuron: Neuron
    code: str  # the jumps of state variables, which the caller runs before each update
    totals: dict[str, str]  # by parameter, the subexpression that the model now reads for it


def connect(
    neuron: Neuron,
    ports: Iterable[Port],
    *,
    total: str | None = TOTAL,
    latched: bool = False,
    readers: Collection[str] | None = None,
) -> Connected:
    """The model with these inputs. A parameter stays one, so that it can be set and swept.

    Args:
        total: The pattern of the name for a parameter with its inputs; None gives it no name.
        latched: Whether totals are worked out only once a step.
        readers: The equations that read the totals; by default all.
    """
    terms: dict[str, list[str]] = {}
    jumps = []
    for port in sorted(ports, key=lambda port: port.mode != "hold"):
        target, expression = port.target, " ".join((port.expression or "").split())
        if target in neuron.parameters and expression:
            if port.mode == "hold":
                terms[target] = []
            pulse = "*(ms/dt)" if port.mode == "pulse" else ""
            term = expression if expression.isidentifier() else f"({expression})"
            terms.setdefault(target, [target]).append(term + pulse)
        elif target in neuron.parameters:
            continue  # it is held already
        elif target not in neuron.states:
            known = [*neuron.parameters, *neuron.states]
            raise ModelError(unknown_name(f"input of {neuron.name}", target, known))
        elif port.mode == "pulse":
            jumps.append(f"{target} += {expression}")
        else:
            neuron = (_held if port.mode == "hold" else _pushed)(neuron, target, expression)
    sums = {target: " + ".join(parts) for target, parts in terms.items()}
    totals = {} if total is None else {target: _unused(neuron, total, target) for target in sums}
    flag = " (constant over dt)" * latched
    definitions = [
        f"{name} = {sums[target]} : {unit_name(neuron.dimensions(target))}{flag}"
        for target, name in totals.items()
    ]
    if sums:
        inline = {target: f"({code})" for target, code in sums.items()}
        neuron = _reading(neuron, totals or inline, definitions, readers)
    return Connected(neuron, "\n".join(jumps), totals)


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
    if current is not None and "I" not in neuron.parameters:
        raise ModelError(f"{neuron.name} has no parameter I for the current to add to.")
    check_unused(neuron, parameters or {})
    own = equations_text(neuron.equations)
    extended = neuron.derive(equations=f"{own}\n{equations}", parameters=parameters or {})
    if current is None:
        return extended
    # The new equations, which the current may depend on, go on reading I alone.
    port = Port("I", current)
    return connect(extended, [port], total=None, readers=neuron.equations.names).neuron


def rewritten(
    neuron: Neuron, replacements: Mapping[str, str], readers: Collection[str] | None = None
) -> str:
    """The model's equations, of which `readers` (by default all) read other code for some names."""
    lines = _lines(neuron)
    for name in lines if readers is None else readers:
        head, sign, body = lines[name].partition(" = ")
        lines[name] = f"{head}{sign}{word_substitute(body, replacements)}"
    return "\n".join(lines.values())


def check_unused(neuron: Neuron, names: Iterable[str]) -> None:
    for name in set(names) & {*neuron.equations, *neuron.parameters}:
        raise ModelError(f"The name {name!r} is needed here, but {neuron.name} has it: rename one.")


def rate_name(state: str) -> str:
    """The subexpression that holds the rate at which a clamped variable would change."""
    return f"d{state}_dt"


def _unused(neuron: Neuron, pattern: str, target: str) -> str:
    name = pattern.format(target)
    while name in neuron.equations or name in neuron.parameters:
        name += "_again"
    return name


def _reading(
    neuron: Neuron,
    replacements: dict[str, str],
    definitions: list[str],
    readers: Collection[str] | None,
) -> Neuron:
    """Initial values and constraints go on reading the parameters themselves."""

    def replaced(code: str | None) -> str | None:
        return code and word_substitute(code, replacements)

    return neuron.derive(
        equations="\n".join([rewritten(neuron, replacements, readers), *definitions]),
        threshold=replaced(neuron.threshold),
        reset=replaced(neuron.reset),
        refractory=replaced(neuron.refractory),
        bounds={name: tuple(map(replaced, pair)) for name, pair in neuron.bounds.items()},
    )


def _lines(neuron: Neuron) -> dict[str, str]:
    return dict(zip(neuron.equations, equations_text(neuron.equations).splitlines(), strict=True))


def _with_equation(neuron: Neuron, name: str, lines: str) -> str:
    return "\n".join((_lines(neuron) | {name: lines}).values())


def _pushed(neuron: Neuron, state: str, rate: str) -> Neuron:
    equation = neuron.equations[state]
    flags = "".join(f" ({flag})" for flag in equation.flags if flag == "unless refractory")
    total = f"{equation.expr.code} + ({rate})" if equation.expr else rate
    line = f"d{state}/dt = {total} : {unit_name(equation.dim)}{flags}"
    return neuron.derive(equations=_with_equation(neuron, state, line))


def _held(neuron: Neuron, state: str, expression: str) -> Neuron:
    equation = neuron.equations[state]
    statements = re.split(r"[;\n]", neuron.reset or "")
    changes: dict[str, Any] = {
        "reset": "\n".join(s for s in statements if not re.match(rf"\s*{state}\b", s)),
        "initial": {state: None},
        "bounds": {state: None},
    }
    if not expression:
        value = Quantity(start_value(neuron, state), dim=equation.dim)
        equations = _with_equation(neuron, state, f"{state} : {unit_name(equation.dim)}")
        return neuron.derive(equations=equations, parameters={state: value}, **changes)
    if state in get_identifiers(neuron.threshold or ""):  # a clamped cell does not fire
        changes |= dict.fromkeys(["threshold", "reset", "refractory"])
    lines = f"{state} = {expression} : {unit_name(equation.dim)}"
    if equation.expr:
        check_unused(neuron, [rate_name(state)])
        # Brian2 allows noise only in a differential equation.
        calm = dict.fromkeys(equation.stochastic_variables, "(0*second**-0.5)")
        rate = word_substitute(equation.expr.code, calm)
        lines += f"\n{rate_name(state)} = {rate} : {unit_name(equation.dim / second.dim)}"
    return neuron.derive(
        equations=_with_equation(neuron, state, lines),
        constraints=[item for item in neuron.constraints if state not in get_identifiers(item)],
        input=None if neuron.input == state else neuron.input,
        **changes,
    )
