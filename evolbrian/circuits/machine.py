"""A compiled circuit that is bound to arrays, and so can run."""

import ctypes
import math
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from evolbrian.circuits.circuit import (
    Address,
    Cell,
    Circuit,
    Column,
    Law,
    Length,
    Recording,
    Routes,
    Traces,
    Value,
)
from evolbrian.circuits.constants import Evaluated
from evolbrian.circuits.counts import LAWS
from evolbrian.circuits.library import Library
from evolbrian.circuits.queues import Queue, address
from evolbrian.circuits.trace_values import give_to_synapses, take_from_synapses
from evolbrian.circuits.wiring import Wiring, wire

FINISHED, PAUSED = -1, -2
_BUFFER_BYTES = 2**19


class _Loop(ctypes.Structure):
    """`Loop` of templates/loop.h."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("clocks", "operations", "clock_count", "count")),
        *((name, ctypes.c_int64) for name in ("next", "key_a", "key_b", "tick", "must_pause")),
        *((name, ctypes.c_int64) for name in ("is_out_of_memory", "is_profiled")),
        *((name, ctypes.c_double) for name in ("t", "seconds_between_pauses")),
    )


class Noise(NamedTuple):
    """Random numbers are a hash of two key words, a count of steps, the cell and the call."""

    key_a: int = 0
    key_b: int = 0
    tick: int = 0


class _Recorder:
    def __init__(self, recording: Recording) -> None:
        columns = recording.columns
        row_bytes = sum(item.dtype.itemsize * math.prod(item.shape) for item in columns)
        full = _BUFFER_BYTES // max(row_bytes, 1)
        self.structure = (ctypes.c_int64 * 2)(0, full)
        rows = full + recording.rows_a_step
        self.buffers = {item.name: np.empty((rows, *item.shape), item.dtype) for item in columns}


class Machine:
    """After `bind`, each `advance` runs to the end, to a pause or to an operation of Python's."""

    def __init__(self, circuit: Circuit, library: Library, noise: Noise) -> None:
        self.circuit, self._library = circuit, library
        self.loop = _Loop(seconds_between_pauses=0.02, **noise._asdict())
        self._address, self._advance = ctypes.addressof(self.loop), library.functions.advance
        self.queues: dict[str, Queue] = {}
        self._recorders = {item.monitor: _Recorder(item) for item in circuit.recordings}
        self._clocks = np.zeros((len(circuit.clocks) + 1, 6), np.int64)  # the last is never due
        self._returns: list[Callable[[], None]] = []
        self._operations = np.zeros((len(circuit.operations), 4), np.int64)
        self.loop.clocks, self.loop.clock_count = address(self._clocks), len(circuit.clocks)
        self.loop.operations, self.loop.count = address(self._operations), len(self._operations)

    def connect(
        self,
        routes: Routes,
        arrays: Sequence[np.ndarray],
        pending: Sequence[np.ndarray],
        wiring: Wiring | None = None,
    ) -> None:
        """Give a pathway its queue. The cells point to it after the next `bind`."""
        wiring = wiring or wire(routes, arrays)
        self.queues[routes.name] = Queue(routes, wiring, arrays, pending, self._library.functions)

    def bind(
        self,
        arrays: Sequence[np.ndarray],
        last_steps: Sequence[int],
        changes: Mapping[tuple[str, str], Any] | None = None,
        idle: Collection[str] = (),
    ) -> None:
        """`changes` has other values for constants, and `idle` names the objects to leave out."""
        self._arrays = list(arrays)  # all that the cells point to
        addresses = [address(array) for array in arrays]

        @cache
        def values(scope: int) -> Evaluated:
            return self.circuit.constants[scope].evaluated(changes or {})

        def number(item: Value | float) -> Any:
            if isinstance(item, Value):
                return values(item.constants)[item.expression]
            return item

        def word(cell: Cell) -> int:
            match cell:
                case Address(array, offset):
                    return addresses[array] + (offset or 0) * arrays[array].itemsize
                case Length(array, less):
                    return len(arrays[array]) - less
                case Value():
                    return _whole(number(cell)) if cell.is_integer else _bits(number(cell))
                case Law(name, arguments):
                    limits, *rest = LAWS[name](*(float(number(item)) for item in arguments))
                    table = np.array([address(limits), len(limits), *map(_bits, rest)], np.int64)
                    self._arrays += [limits, table]
                    return address(table)
                case Routes():
                    return address(self.queues[cell.name].structure)
                case Recording():
                    return ctypes.addressof(self._recorders[cell.monitor].structure)
                case Column():
                    return address(self._recorders[cell.monitor].buffers[cell.name])
            return _bits(cell) if isinstance(cell, float) else cell

        for row, clock, last in zip(
            self._clocks[:-1], self.circuit.clocks, last_steps, strict=True
        ):
            times = 0 if clock.times is None else addresses[clock.times]
            row[:5] = addresses[clock.step], addresses[clock.t], times, _bits(clock.dt), last
        variants = {
            None,
            *enumerate(
                self._share(item, values(item.constants).names) for item in self.circuit.traces
            ),
        }
        for row, item in zip(self._operations, self.circuit.operations, strict=True):
            is_on = item.variant in variants and item.names[0] not in idle
            self._arrays.append(cells := np.array([*map(word, item.cells * is_on)], np.int64))
            kernel = self._library.kernels[item.code] if item.code else 0
            row[:3] = kernel, address(cells), address(self._clocks[item.clock if is_on else -1])

    def _share(self, traces: Traces, names: dict[str, Any]) -> bool:
        """Let neurons keep these traces until `settle`, if that gives the same result."""
        is_whole = all(self.queues[side.pathway].is_by_source for side in traces.sides)
        if is_shared := is_whole and take_from_synapses(traces, self._arrays, names):
            self._returns.append(partial(give_to_synapses, traces, self._arrays, names))
        return is_shared

    def settle(self) -> None:
        """Bring every array up to date. The machine needs a `bind` before it advances again."""
        while self._returns:
            self._returns.pop()()

    def advance(self) -> int:
        """FINISHED, PAUSED or the number of the operation that Python must run next."""
        status: int = self._advance(self._address)
        if status < 0:
            self.loop.must_pause = 0
            if self.loop.is_out_of_memory:
                raise MemoryError("There is no memory left for the spikes on their way.")
        return status

    def recorded(self) -> Iterator[tuple[str, int, dict[str, np.ndarray]]]:
        """Each monitor's new rows: their number, and views that hold until the next `advance`."""
        for monitor, recorder in self._recorders.items():
            if rows := recorder.structure[0]:
                recorder.structure[0] = 0
                yield monitor, rows, {name: item[:rows] for name, item in recorder.buffers.items()}

    @property
    def noise(self) -> Noise:
        return Noise(self.loop.key_a, self.loop.key_b, self.loop.tick)

    @property
    def seconds(self) -> list[float]:
        """Spent in each kernel, if the loop is profiled."""
        return list(self._operations[:, 3].view(float))


def _bits(value: Any) -> int:
    return int(struct.unpack("q", struct.pack("d", value))[0])


def _whole(value: Any) -> int:
    """What does not fit becomes the least integer, as in compiled code."""
    return int(value) if abs(float(value)) < 2**63 else -(2**63)
