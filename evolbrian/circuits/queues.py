"""A pathway's spikes on their way, as the compiled loop keeps them."""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from evolbrian.circuits.circuit import Routes
from evolbrian.circuits.wiring import Wiring

_NOW = 3  # its place in `Pathway`


def address(array: np.ndarray | None) -> int:
    return 0 if array is None else array.ctypes.data


class Queue:
    """`Pathway` of templates/pathways.h. `pending` has the synapses due in each step to come."""

    def __init__(
        self,
        routes: Routes,
        wiring: Wiring,
        arrays: Sequence[np.ndarray],
        pending: Sequence[np.ndarray],
        functions: Any,
    ) -> None:
        self.wiring = wiring
        self._length = max(len(pending), 1 + wiring.longest_delay)
        slots = 1 << (self._length - 1).bit_length()
        self._runs, self._singles = rings = np.zeros((2, slots, 3), np.int64)
        weakref.finalize(self, lambda: functions.release(address(rings), 2 * slots))
        fields = [*map(address, rings), slots - 1, 0, routes.start, routes.stop]
        self.structure = np.array([*fields, *map(address, wiring.tables)], np.int64)
        self.is_by_source = wiring.is_by_source
        sources, targets = arrays[routes.sources], arrays[routes.targets]
        for step, synapses in enumerate(pending):
            if not len(synapses):
                continue
            slot, columns = self._runs[step], self._as_runs(synapses, sources, routes.start)
            if columns is None:
                slot, self.is_by_source = self._singles[step], False
                columns = synapses, targets[synapses], sources[synapses]
            if not functions.reserve(address(slot), len(columns[0])):
                raise MemoryError
            slot[1] = len(columns[0])
            _deliveries(slot).T[:] = columns

    def _as_runs(self, synapses: np.ndarray, sources: np.ndarray, start: int) -> Any:
        """The first places, last places and sources, if these are whole rows of different cells."""
        rows, edges = self.wiring.rows, self.wiring.edges
        if not self.is_by_source or edges is None:
            return None
        cells = sources[synapses]
        cells = cells[np.flatnonzero(np.diff(cells, prepend=-1))]
        first, last = edges[rows[cells - start]], edges[rows[cells - start + 1]]
        is_whole = (last - first).sum() == len(synapses) and len(set(cells)) == len(cells)
        if is_whole and np.array_equal(self._synapses(first, last), synapses):
            return first, last, cells
        return None

    def _synapses(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        lengths = last - first
        places = np.arange(lengths.sum()) + np.repeat(last - np.cumsum(lengths), lengths)
        return places if self.wiring.synapses is None else self.wiring.synapses[places]

    def pending(self) -> list[np.ndarray]:
        places = (self.structure[_NOW] + np.arange(self._length)) % len(self._runs)
        found = [np.zeros(0, np.int32)] * self._length
        for step in np.flatnonzero(self._runs[places, 1] + self._singles[places, 1]):
            first, last, _ = _deliveries(self._runs[places[step]]).T
            singles = _deliveries(self._singles[places[step]])[:, 0]
            found[step] = np.concatenate([singles, self._synapses(first, last)], dtype=np.int32)
        return found


def _deliveries(slot: np.ndarray) -> np.ndarray:
    items, size, _ = map(int, slot)
    memory = (ctypes.c_int32 * (3 * size)).from_address(items) if size else b""
    return np.frombuffer(memory, np.int32).reshape(-1, 3)
