"""Turn a network's objects, in their order, into the operations of a circuit."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from brian2 import BrianObject, Clock, EventClock

from evolbrian.circuits.circuit import Arrays, Circuit, Operation, Ticking
from evolbrian.circuits.kernel import Kernel, Unsupported
from evolbrian.circuits.kernels import write_kernel
from evolbrian.circuits.traces import share_traces, traced_arrays
from evolbrian.codegen.blocks import OVER_ALL_CELLS, Block, block_of, runs_python


@dataclass(eq=False)
class _Work:
    """What one operation will do. With no blocks it is Python's, and may touch anything."""

    names: list[str]
    clock: Any
    blocks: list[Block]
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    variant: tuple[int, bool] | None = None

    def commutes_with(self, other: "_Work") -> bool:
        clashes = self.written & (other.read | other.written) or other.written & self.read
        return bool(self.blocks and other.blocks and not clashes)


class Schedule:
    """`left` has the objects that Brian2's own code must run, each with the reason."""

    def __init__(
        self, objects: Sequence[BrianObject], clocks: list[Any], apart: Collection[str] = ()
    ) -> None:
        """The objects named in `apart` keep operations of their own, to be timed or switched."""
        self.circuit, self.arrays = Circuit(), Arrays()
        self.written_by: dict[str, set[int]] = {}
        self._clocks, self._apart = clocks, apart
        self.left: dict[BrianObject, str] = {}
        self.circuit.clocks = [self._ticking(clock) for clock in clocks]
        works: list[_Work] = []
        for item in objects:
            if item.active and (item.code_objects or runs_python(item)):
                work = self._work(item)
                self.written_by[item.name] = set(work.written)
                if item.name in apart or not self._join(work, works):
                    works.append(work)
        if all(work.blocks for work in works):  # Python may look at any trace
            self._share_traces(works)
        for work in works:
            self._add(work)

    def _add(self, work: _Work) -> None:
        kernel = Kernel(self.circuit, self.arrays)
        code = write_kernel(kernel, work.blocks) if work.blocks else None
        names, clock = tuple(work.names), self._clocks.index(work.clock)
        self.circuit.operations.append(
            Operation(names, clock, code, tuple(kernel.cells), work.variant)
        )
        self.circuit.written |= {array for array, _ in kernel.writes}

    def _share_traces(self, works: list[_Work]) -> None:
        """Add a second form of the pathways whose traces nothing else touches."""
        by_synapses = defaultdict(list)
        for work in works:
            if work.blocks[0].template == "synapses" and work.blocks[0].owner.event_driven:
                by_synapses[work.blocks[0].owner.name].append(work)
        for pathways in by_synapses.values():
            blocks = [work.blocks[0] for work in pathways]
            touched = (work.read | work.written for work in works if work not in pathways)
            if traced_arrays(blocks[0], self.arrays) & set().union(*touched):
                continue
            if sharing := share_traces(blocks, self.circuit, self.arrays):
                number = len(self.circuit.traces)
                self.circuit.traces.append(sharing.traces)
                for work, blocks in zip(pathways, sharing.pathways, strict=True):
                    work.variant = number, False
                    place = works.index(work) + 1
                    works.insert(
                        place, _Work(work.names, work.clock, blocks, variant=(number, True))
                    )
                name = f"{blocks[0].owner.name}_traces"
                works[place + 1 : place + 1] = (
                    _Work([name], work.clock, [block], variant=(number, True))
                    for block in sharing.decays
                )

    def _ticking(self, clock: Any) -> Ticking:
        if type(clock) not in (Clock, EventClock):
            raise Unsupported(f"{clock.name} is a clock of the script's own kind")
        step, t = (self.arrays.number(clock.variables[name]) for name in ("timestep", "t"))
        self.circuit.written |= {step, t}
        if isinstance(clock, EventClock):
            return Ticking(step, t, self.arrays.number(clock.variables["times"]), 0.0)
        return Ticking(step, t, None, clock.dt_)

    def _draft(self, blocks: list[Block]) -> Kernel:
        kernel = Kernel(Circuit(), self.arrays)
        write_kernel(kernel, blocks)
        return kernel

    def _work(self, item: BrianObject) -> _Work:
        try:
            if runs_python(item) and item.code_objects:
                raise Unsupported("has a run method of its own")
            if block := block_of(item):
                draft = self._draft([block])
                read, written = ({array for array, _ in s} for s in (draft.reads, draft.writes))
                return _Work([item.name], item.clock, [block], read, written)
            if item.code_objects:
                raise Unsupported(f"is a {type(item).__name__} with a template of its own")
        except Unsupported as reason:
            self.left[item] = str(reason)
        except RecursionError:
            self.left[item] = "has an expression that is nested too deeply"
        return _Work([item.name], item.clock, [])

    def _join(self, work: _Work, earlier: list[_Work]) -> bool:
        """Add a pass over a group to an earlier one, if nothing between them can tell."""
        if not work.blocks or work.blocks[0].template not in OVER_ALL_CELLS:
            return False
        for other in reversed(earlier):
            if (
                other.blocks
                and other.names[0] not in self._apart
                and other.blocks[-1].template == "stateupdate"
                and other.blocks[-1].owner.id == work.blocks[0].owner.id
                and other.clock is work.clock
                and self._draft(other.blocks + work.blocks).is_independent
            ):
                other.names += work.names
                other.blocks += work.blocks
                other.read |= work.read
                other.written |= work.written
                return True
            if not work.commutes_with(other):
                break
        return False
