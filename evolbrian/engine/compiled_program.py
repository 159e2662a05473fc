"""A built standalone program, driven through its standard streams (see templates/serve.h)."""

import json
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.engine.processes import Child
from evolbrian.engine.program import Check, Command, Find, Get, Run, Set

_HEADER = struct.Struct("4q")  # operation, array, and two counts
_SET, _RUN, _GET, _FIND, _CHECK = range(5)


class CompiledProgram(Child):
    def __init__(self, executable: Path) -> None:
        super().__init__([executable])
        self._arrays: dict[str, tuple[int, np.dtype]] = {}

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        if not self._arrays:
            listed = json.loads(self.receive())
            self._arrays = {name: (k, np.dtype(dtype)) for k, (name, dtype) in enumerate(listed)}
        self.send(b"".join(map(self._encode, commands)))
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
            dtype = self._arrays[command.array][1] if isinstance(command, Get) else np.int32
            values = np.frombuffer(reply, dtype, count, offset)
            offset += -(-values.nbytes // 8) * 8
            results.append(values.reshape(command.rows, -1) if isinstance(command, Get) else values)
        return results

    def _encode(self, command: Command) -> bytes:
        match command:
            case Set(array, values):
                index, dtype = self._arrays[array]
                rows = np.atleast_2d(np.asarray(values, dtype))
                return _HEADER.pack(_SET, index, *rows.shape) + rows.tobytes()
            case Run(first, steps):
                return _HEADER.pack(_RUN, 0, first, steps)
            case Get(array, rows, columns) | Find(array, rows, columns):
                operation = _GET if isinstance(command, Get) else _FIND
                return _HEADER.pack(operation, self._arrays[array][0], rows, columns)
        return _HEADER.pack(_CHECK, 0, 0, 0)
