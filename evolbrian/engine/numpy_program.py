"""A plan on Brian2's NumPy target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolbrian.engine.borrowing import runtime_device
from evolbrian.engine.processes import PythonChild
from evolbrian.engine.program import Check, Command, Find, Get, Plan, Run, Set
from evolbrian.synapses.runner import TemplateRunner


class NumpyProgram:
    def __init__(self, plan: Plan) -> None:
        with runtime_device(plan.dtype):
            self._assembly = plan.assemble()
            network = self._assembly.network()
            network._clocks = {self._assembly.clock}  # as `Network.run` sets it
            network.before_run({})
        self._objects = [
            item for item in network.sorted_objects if isinstance(item, TemplateRunner)
        ]
        self._dt = plan.dt

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        results: list[Any] = []
        for command in commands:
            match command:
                case Set(array, values):
                    # NumPy also runs the unused part of a batch, so it gets copies of real trials.
                    rows, table = np.atleast_2d(values), self._table(array)
                    table[: len(rows)] = rows.take(np.arange(table.shape[1]), axis=1, mode="wrap")
                case Run(first, steps):
                    self._run(first, steps)
                case Get(array, rows, columns):
                    results.append(self._table(array)[:rows, :columns].copy())
                case Find(array, rows, columns):
                    results.append(np.flatnonzero(self._table(array)[:rows, :columns]))
                case Check():
                    states = (name for name, port in self._assembly.ports.items() if port.is_state)
                    broken = (name for name in states if not np.isfinite(self._table(name)).all())
                    results.append(next(broken, None))
        return results

    def _table(self, array: str) -> np.ndarray:
        port = self._assembly.ports[array]
        return np.asarray(port.variable.get_value()).reshape(-1, port.width)

    def _run(self, first: int, steps: int) -> None:
        """Brian2's loop, without the code generation that `Network.run` repeats on each call."""
        clock = self._assembly.clock.variables
        timestep, t = clock["timestep"].get_value(), clock["t"].get_value()
        with np.errstate(all="ignore"):  # `Check` reports what matters
            timestep[0], t[0] = first, first * self._dt
            calls = [call for item in self._objects for call in item.numpy_calls()]
            for step in range(first, first + steps):
                timestep[0], t[0] = step, step * self._dt
                for call in calls:
                    call()

    def close(self) -> None:
        pass


_in_this_worker: list[NumpyProgram] = []


def _open(plan: Plan) -> None:
    _in_this_worker.append(NumpyProgram(plan))


def _execute(commands: Sequence[Command]) -> list[Any]:
    return _in_this_worker[0].execute(commands)


class NumpyWorker(PythonChild):
    """A `NumpyProgram` in a process of its own, so that several can use several cores."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._unopened: Plan | None = plan

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        if self._unopened is not None:
            self.call(_open, self._unopened)
            self._unopened = None
        return list(self.call(_execute, commands))
