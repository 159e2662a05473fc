"""A built standalone program, driven through its standard streams (see templates/serve.h)."""

import json
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.engine.processes import Child
from evolbrian.engine.program import Check, Coded, Command, Find, Flags, Get, Pick, Run, Set

_HEADER = struct.Struct("6qd")
_SET, _RUN, _GET, _FIND, _CHECK, _SET_CODED, _SET_FLAGS, _PICK = range(8)


def _header(
    operation: int,
    array: int,
    rows: int,
    columns: int,
    *,
    first: int = 0,
    every: int = 1,
    dt: float = 0,
) -> bytes:
    return _HEADER.pack(operation, array, rows, columns, first, every, dt)


class CompiledProgram(Child):
    def __init__(self, executable: Path) -> None:
        super().__init__([executable])
        self._arrays: dict[str, tuple[int, np.dtype]] = {}

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        if not self._arrays:
            listed = json.loads(self.receive())
            self._arrays = {name: (k, np.dtype(dtype)) for k, (name, dtype) in enumerate(listed)}
        self.send(b"".join(part for command in commands for part in self._encode(command)))
        reply, offset = self.receive(), 0
        results: list[Any] = []
        for command in commands:
            if isinstance(command, Set | Run):
                continue
            (count,) = struct.unpack_from("q", reply, offset)
            offset += 8
            if isinstance(command, Check):
                results.append(None if count < 0 else list(self._arrays)[count])
                continue
            dtype = self._arrays[command.array][1] if not isinstance(command, Find) else np.int32
            values = np.frombuffer(reply, dtype, count, offset)
            offset += -(-values.nbytes // 8) * 8
            results.append(values.reshape(command.rows, -1) if isinstance(command, Get) else values)
        return results

    def _encode(self, command: Command) -> list[bytes | memoryview]:
        match command:
            case Set(array, Coded(codes, table)):
                index, dtype = self._arrays[array]
                header = _header(_SET_CODED, index, 1, codes.size)
                return [header, np.asarray(table, dtype).data, np.ascontiguousarray(codes).data]
            case Set(array, Flags(shape, places)):
                header = _header(_SET_FLAGS, self._arrays[array][0], *shape)
                return [header, struct.pack("q", len(places)), places.astype(np.uint32).data]
            case Set(array, values):
                index, dtype = self._arrays[array]
                rows = np.atleast_2d(np.ascontiguousarray(values, dtype))
                return [_header(_SET, index, *rows.shape), rows.data]
            case Run(first, steps, dt):
                return [_header(_RUN, 0, first, steps, dt=dt)]
            case Get(array, rows, columns, first, every):
                index = self._arrays[array][0]
                return [_header(_GET, index, rows, columns, first=first, every=every)]
            case Find(array, rows, columns) | Pick(array, rows, columns):
                operation = _FIND if isinstance(command, Find) else _PICK
                return [_header(operation, self._arrays[array][0], rows, columns)]
        return [_header(_CHECK, 0, 0, 0)]
