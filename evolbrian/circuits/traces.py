"""Find event-driven traces that follow the spikes of one neuron, and so can be kept once for it.

A spike then touches none of a synapse's traces, and computes no exponential. Whether a run may
use this also depends on values, which trace_values.py checks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from brian2 import Clock, Function
from brian2.codegen.translation import get_identifiers_recursively
from brian2.core.variables import AuxiliaryVariable, Constant, Subexpression, Variables
from brian2.parsing.statements import parse_statement

from evolbrian.circuits.circuit import Arrays, Circuit, Side, Trace, Traces
from evolbrian.circuits.constants import PURE, Constants
from evolbrian.codegen.blocks import Block, event_driven_update

ELAPSED = "_elapsed"


class _Line(NamedTuple):
    variable: str
    operator: str
    expression: str

    def __str__(self) -> str:
        return " ".join(self)


class Sharing(NamedTuple):
    """The blocks that replace those of one `Synapses`."""

    traces: Traces
    pathways: list[list[Block]]  # for each: the code of a synapse, then that of a source
    decays: list[Block]  # by one step


def traced_arrays(block: Block, arrays: Arrays) -> set[int]:
    synapses = block.owner
    names = [*synapses.event_driven.diff_eq_names, "lastupdate"]
    return {arrays.number(synapses.variables[name]) for name in names}


def share_traces(blocks: Sequence[Block], circuit: Circuit, arrays: Arrays) -> Sharing | None:
    """`blocks` are those of all the pathways that run, in their order."""
    if (pathways := _analyse(blocks)) is None:
        return None
    synapses = blocks[0].owner
    given = {name: v.item() for name, v in blocks[0].variables.items() if isinstance(v, Constant)}
    circuit.constants.append(Constants(synapses.name, given))
    traces = Traces(
        arrays.number(synapses.variables["lastupdate"]),
        arrays.number(synapses.clock.variables["t"]),
        len(circuit.constants) - 1,
        [pathway.side(arrays) for pathway in pathways],
    )
    return Sharing(
        traces,
        [[pathway.of_synapse(pathways), pathway.of_source()] for pathway in pathways],
        [pathway.one_step() for pathway in pathways if pathway.traces],
    )


class _Pathway:
    """With the traces that follow its sources. In the new code, each trace is a temporary."""

    def __init__(
        self, block: Block, traces: set[str], decay: list[_Line], changes: list[_Line]
    ) -> None:
        self._block, self._pathway = block, block.options["pathway"]
        self.traces, self._decay, self._changes = sorted(traces), decay, changes
        self.loads = [f"{name} = _now_{name}" for name in self.traces]
        self._stores = [f"_now_{name} = {name}" for name in self.traces]
        kept = Variables(self._pathway)
        for name in ["_last", *(f"_{when}_{name}" for name in traces for when in ("now", "then"))]:
            kept.add_array(name, size=self._pathway.source.stop, dtype=np.float64)
        self.kept = {**kept, **{name: AuxiliaryVariable(name, dtype=np.float64) for name in traces}}
        self.index = f"_{self._pathway.prepost}synaptic_idx"

    def of_synapse(self, pathways: list["_Pathway"]) -> Block:
        variables: dict[str, Any] = {}
        indices: dict[str, str] = {}
        lines: list[str] = []
        for item in pathways:
            variables |= item.kept | {item.index: self._block.owner.variables[item.index]}
            indices |= {f"_now_{name}": item.index for name in item.traces}
            lines += item.loads
        return self._block.rewritten([*lines, *_lines(self._pathway.code)], variables, indices)

    def of_source(self) -> Block:
        marks = [*(f"_then_{name} = {name}" for name in self.traces), "_last = t"]
        return self._block.rewritten(
            [*self.loads, *self._changes, *self._stores, *marks], self.kept
        )

    def one_step(self) -> Block:
        sizes = {"N": self._pathway.source.stop, ELAPSED: self._pathway.clock.dt_}
        variables = self.kept | {name: Constant(name, value) for name, value in sizes.items()}
        lines = [*self.loads, *self._decay, *self._stores]
        return self._block.rewritten(lines, variables, template="stateupdate")

    def side(self, arrays: Arrays) -> Side:
        own, kept = self._block.owner.variables, self.kept
        return Side(
            self._pathway.name,
            arrays.number(self._pathway.synapse_sources),
            arrays.number(kept["_last"]),
            [(line.variable, line.expression) for line in self._decay],
            {
                name: Trace(
                    *map(arrays.number, (own[name], kept[f"_now_{name}"], kept[f"_then_{name}"]))
                )
                for name in self.traces
            },
        )


def _analyse(blocks: Sequence[Block]) -> list[_Pathway] | None:
    """Each trace must belong to one pathway: that which writes it, or a trace that it follows."""
    synapses, pathways = blocks[0].owner, [block.options["pathway"] for block in blocks]
    names = set(synapses.event_driven.diff_eq_names)
    if (
        not isinstance(synapses.clock, Clock)
        or any(pathway.clock is not synapses.clock for pathway in pathways)
        or any(synapses.variables[name].dtype != np.float64 for name in names)
    ):
        return None
    update = _lines(event_driven_update(pathways[0], ELAPSED))
    codes = [_lines(pathway.code) for pathway in pathways]
    owned = [names & {line.variable for line in code} for code in codes]
    for name in sorted(names.difference(*owned)):
        followed = (own for own in owned if own and _needed_for(own | {name}, update, blocks[0]))
        next(followed, set()).add(name)
    if sorted(name for own in owned for name in own) != sorted(names):
        return None
    found = []
    for block, own, code in zip(blocks, owned, codes, strict=True):
        decay, changes = _needed_for(own, update, block), _of_source(own, code, block)
        if decay is None or changes is None:
            return None
        found.append(_Pathway(block, own, decay, changes))
    return found


def _lines(code: str) -> list[_Line]:
    texts = (part for line in code.splitlines() for part in line.partition("#")[0].split(";"))
    return [_Line(*parse_statement(text)[:3]) for text in texts if text.strip()]


def _varying(line: _Line, block: Block) -> set[str]:
    """What the line's result depends on, but for constants."""
    names = get_identifiers_recursively([line.expression], block.variables)
    names |= {line.variable} if line.operator != "=" else set()
    return {
        name
        for name in names
        if not isinstance(variable := block.variables.get(name), Constant | Subexpression)
        and not (isinstance(variable, Function) and name in PURE)
    }


def _needed_for(traces: set[str], update: list[_Line], block: Block) -> list[_Line] | None:
    """The lines that advance these traces, if they need nothing else."""
    wanted, lines = set(traces), []
    for line in reversed(update):
        if line.variable in wanted:
            wanted = wanted - {line.variable} | _varying(line, block)
            lines.append(line)
    names = get_identifiers_recursively([line.expression for line in lines], block.variables)
    has_subexpression = any(isinstance(block.variables.get(name), Subexpression) for name in names)
    is_plain = not has_subexpression and all(line.operator == "=" for line in lines)
    return lines[::-1] if is_plain and wanted <= traces | {ELAPSED} else None


def _of_source(traces: set[str], code: list[_Line], block: Block) -> list[_Line] | None:
    """The lines that change these traces, if they give the same for each synapse of a source."""
    equal, lines = set(traces), []
    for line in code:
        names = _varying(line, block)
        if "lastupdate" in {line.variable, *names}:
            return None
        if names <= equal and (line.variable in traces or line.variable not in block.variables):
            equal.add(line.variable)
            lines.append(line)
        elif line.variable in traces:
            return None
        else:
            equal.discard(line.variable)
    return lines
