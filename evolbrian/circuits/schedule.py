"""Turn a network's objects, in their order, into the operations of a circuit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from brian2 import BrianObject, Clock, EventClock

from evolbrian.circuits.circuit import Arrays, Circuit, Operation, Ticking
from evolbrian.circuits.kernel import Kernel, Unsupported
from evolbrian.circuits.kernels import write_kernel
from evolbrian.codegen.blocks import OVER_ALL_CELLS, Block, block_of, runs_python


@dataclass
class _Work:
    """What one operation will do. With no blocks it is Python's, and may touch anything."""

    objects: list[BrianObject]
    blocks: list[Block]
    read: set[int]
    written: set[int]

    def commutes_with(self, other: "_Work") -> bool:
        clashes = self.written & (other.read | other.written) or other.written & self.read
        return bool(self.blocks and other.blocks and not clashes)


class Schedule:
    """`left` has the objects that Brian2's own code must run, each with the reason."""

    def __init__(self, objects: Sequence[BrianObject], clocks: list[Any], *, fuse: bool) -> None:
        self.circuit, self.arrays = Circuit(), Arrays()
        self.left: dict[BrianObject, str] = {}
        self.circuit.clocks = [self._ticking(clock) for clock in clocks]
        works: list[_Work] = []
        for item in objects:
            if item.active and (item.code_objects or runs_python(item)):
                work = self._work(item)
                if not (fuse and self._join(work, works)):
                    works.append(work)
        for work in works:
            kernel = Kernel(self.circuit, self.arrays)
            code = write_kernel(kernel, work.blocks) if work.blocks else None
            names, clock = [item.name for item in work.objects], work.objects[0].clock
            operation = Operation(tuple(names), clocks.index(clock), code, tuple(kernel.cells))
            self.circuit.operations.append(operation)
            self.circuit.written |= work.written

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
                return _Work([item], [block], read, written)
            if item.code_objects:
                raise Unsupported(f"is a {type(item).__name__} with a template of its own")
        except Unsupported as reason:
            self.left[item] = str(reason)
        except RecursionError:
            self.left[item] = "has an expression that is nested too deeply"
        return _Work([item], [], set(), set())

    def _join(self, work: _Work, earlier: list[_Work]) -> bool:
        """Add a pass over a group to an earlier one, if nothing between them can tell."""
        if not work.blocks or work.blocks[0].template not in OVER_ALL_CELLS:
            return False
        for other in reversed(earlier):
            if (
                other.blocks
                and other.blocks[-1].template == "stateupdate"
                and other.blocks[-1].owner.id == work.blocks[0].owner.id
                and other.objects[0].clock is work.objects[0].clock
                and self._draft(other.blocks + work.blocks).is_independent
            ):
                other.objects += work.objects
                other.blocks += work.blocks
                other.read |= work.read
                other.written |= work.written
                return True
            if not work.commutes_with(other):
                break
        return False
