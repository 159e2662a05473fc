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
        self._length = max(len(pending), 1 + int(wiring.delays.max(initial=0)))
        slots = 1 << (self._length - 1).bit_length()
        self._runs, self._singles = rings = np.zeros((2, slots, 3), np.int64)
        weakref.finalize(self, lambda: functions.release(address(rings), 2 * slots))
        fields = [*map(address, rings), slots - 1, 0, routes.start, routes.stop]
        self.structure = np.array([*fields, *map(address, wiring)], np.int64)
        sources, targets = arrays[routes.sources], arrays[routes.targets]
        for slot, synapses in zip(self._singles, pending, strict=False):
            if len(synapses):
                if not functions.reserve(address(slot), len(synapses)):
                    raise MemoryError
                slot[1] = len(synapses)
                _deliveries(slot).T[:] = synapses, targets[synapses], sources[synapses]

    def pending(self) -> list[np.ndarray]:
        places = (self.structure[_NOW] + np.arange(self._length)) % len(self._runs)
        found = [np.zeros(0, np.int32)] * self._length
        for step in np.flatnonzero(self._runs[places, 1] + self._singles[places, 1]):
            first, last, _ = _deliveries(self._runs[places[step]]).T
            lengths = last - first
            synapses = np.arange(lengths.sum()) + np.repeat(last - np.cumsum(lengths), lengths)
            if self.wiring.synapses is not None:
                synapses = self.wiring.synapses[synapses]
            singles = _deliveries(self._singles[places[step]])[:, 0]
            found[step] = np.concatenate([singles, synapses], dtype=np.int32)
        return found


def _deliveries(slot: np.ndarray) -> np.ndarray:
    items, size, _ = map(int, slot)
    memory = (ctypes.c_int32 * (3 * size)).from_address(items) if size else b""
    return np.frombuffer(memory, np.int32).reshape(-1, 3)
