"""A plan on Brian2's NumPy target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolbrian.codegen.borrowing import runtime_device
from evolbrian.codegen.private import set_clocks
from evolbrian.engine.processes import PythonChild
from evolbrian.engine.program import Check, Command, Find, Get, Pick, Plan, Program, Run, Set
from evolbrian.synapses.runner import TemplateRunner


class ArrayProgram:
    """Obeys commands on arrays that are NumPy's."""

    def table(self, array: str) -> np.ndarray:
        raise NotImplementedError

    def run(self, command: Run) -> None:
        raise NotImplementedError

    def states(self) -> list[str]:
        """The arrays that `Check` looks at."""
        return []

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        results: list[Any] = []
        for command in commands:
            match command:
                case Set(array, values):
                    # NumPy also runs the unused part of a batch, so it gets copies of real trials.
                    rows, table = np.atleast_2d(values), self.table(array)
                    table[: len(rows)] = rows.take(np.arange(table.shape[1]), axis=1, mode="wrap")
                case Run():
                    self.run(command)
                case Get(array, rows, columns, first, every):
                    results.append(self.table(array)[first::every][:rows, :columns].copy())
                case Find(array, rows, columns):
                    results.append(np.flatnonzero(self.table(array)[:rows, :columns]))
                case Pick(array, rows, columns):
                    picked = self.table(array)[np.divmod(results[-1], columns)]
                    results.append(picked.astype(np.float32))
                case Check():
                    broken = (n for n in self.states() if not np.isfinite(self.table(n)).all())
                    results.append(next(broken, None))
        return results

    def close(self) -> None:
        pass


class NumpyProgram(ArrayProgram):
    def __init__(self, plan: Plan) -> None:
        with runtime_device(plan.dtype):
            self._assembly = plan.assemble()
            network = self._assembly.network()
            set_clocks(network, {self._assembly.clock})
            network.before_run({})
        self._objects = [
            item for item in network.sorted_objects if isinstance(item, TemplateRunner)
        ]
        self._dt = plan.dt

    def table(self, array: str) -> np.ndarray:
        port = self._assembly.ports[array]
        return np.asarray(port.variable.get_value()).reshape(-1, port.width)

    def states(self) -> list[str]:
        return [name for name, port in self._assembly.ports.items() if port.is_state]

    def run(self, command: Run) -> None:
        """Brian2's loop, without the code generation that `Network.run` repeats on each call."""
        first, steps, dt = command.first, command.steps, command.dt or self._dt
        clock = self._assembly.clock.variables
        timestep, t = clock["timestep"].get_value(), clock["t"].get_value()
        with np.errstate(all="ignore"):  # `Check` reports what matters
            timestep[0], t[0], clock["dt"].get_value()[0] = first, first * dt, dt
            calls = [call for item in self._objects for call in item.numpy_calls()]
            for step in range(first, first + steps):
                timestep[0], t[0] = step, step * dt
                for call in calls:
                    call()


def open_uncompiled(plan: Plan) -> Program:
    return plan.in_plain_python() or NumpyProgram(plan)


_in_this_worker: list[Program] = []


def _open(plan: Plan) -> None:
    _in_this_worker.append(open_uncompiled(plan))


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
