"""A circuit as plain data: generated kernels, and where the values that they need come from.

Arrays are known by their number in a list that is kept apart. It can hold Brian2's own arrays, for
a script, or copies, for a trial on any thread or machine.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evolbrian.circuits.constants import Constants


@dataclass(frozen=True)
class Address:
    array: int
    offset: int | None = None


@dataclass(frozen=True)
class Length:
    array: int
    less: int = 0


@dataclass(frozen=True)
class Value:
    """An expression of one block's constants."""

    constants: int
    expression: str
    is_integer: bool


@dataclass(frozen=True)
class Law:
    """A distribution of counts, by its name in counts.py."""

    name: str
    arguments: tuple[Value | float, ...]


@dataclass(frozen=True)
class Routes:
    """A synaptic pathway. Its spikes come from `sources`, which lie between `start` and `stop`."""

    sources: int
    targets: int
    delays: int
    start: int
    stop: int
    dt: float
    has_state: bool  # whether its code needs to know which synapse a spike has reached
    name: str


@dataclass(frozen=True)
class Column:
    """The buffer of one of a monitor's variables."""

    monitor: str
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]  # of a row


@dataclass(frozen=True)
class Recording:
    monitor: str
    columns: tuple[Column, ...]
    rows_a_step: int  # at most


type Cell = Address | Length | Value | Law | Routes | Column | Recording | int | float


class Operation(NamedTuple):
    names: tuple[str, ...]  # of the objects whose work it does
    clock: int
    code: str | None  # None if Python runs it
    cells: tuple[Cell, ...] = ()
    #: It runs only if the circuit's `traces` of this number are, or are not, kept by neuron.
    variant: tuple[int, bool] | None = None


class Trace(NamedTuple):
    """The arrays of a trace: of each synapse, and of each neuron now and after its last spike."""

    own: int
    now: int
    then: int


class Side(NamedTuple):
    """The traces that follow the spikes of one pathway's sources."""

    pathway: str
    cells: int  # the source of each synapse
    last: int  # the time at which each source's last spike arrived
    decay: list[tuple[str, str]]  # assignments
    traces: dict[str, Trace]


class Traces(NamedTuple):
    """The event-driven variables of one `Synapses`, where neurons can keep them."""

    lastupdate: int
    t: int
    constants: int
    sides: list[Side]


class Ticking(NamedTuple):
    """A clock: the arrays of its step, of its time and, for an EventClock, of all its times."""

    step: int
    t: int
    times: int | None
    dt: float


@dataclass
class Circuit:
    clocks: list[Ticking] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    constants: list[Constants] = field(default_factory=list)
    traces: list[Traces] = field(default_factory=list)
    written: set[int] = field(default_factory=set)  # the arrays that kernels change
    sites: int = 0  # the random calls in its code

    def parts[T](self, kind: type[T]) -> list[T]:
        cells = (cell for operation in self.operations for cell in operation.cells)
        return list(dict.fromkeys(cell for cell in cells if isinstance(cell, kind)))

    @cached_property
    def recordings(self) -> list[Recording]:
        return self.parts(Recording)


class Arrays:
    """Numbers Brian2's variables, and arrays of our own, in the order of their first use."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._numbers: dict[int, int] = {}

    def number(self, item: Any) -> int:
        if id(item) not in self._numbers:
            self._numbers[id(item)] = len(self.items)
            self.items.append(item)
        return self._numbers[id(item)]

    def values(self) -> list[np.ndarray]:
        """Views, which hold until one of Brian2's variables is resized."""
        return [item if isinstance(item, np.ndarray) else item.get_value() for item in self.items]


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % 64)
