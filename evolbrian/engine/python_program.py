"""A few neurons with no synapses, one after another in plain Python."""

from collections.abc import Collection
from typing import Any

import numpy as np

from evolbrian.codegen.scalar import ScalarLoop
from evolbrian.engine.numpy_program import ArrayProgram
from evolbrian.engine.population import TRIALS
from evolbrian.engine.program import Plan, Run

MOST_CELLS = 16  # beyond about so many, NumPy is quicker


class PythonProgram(ArrayProgram):
    """It has the arrays of the plan's compiled program, each made at its first use.

    Args:
        loops: For the start of a trial, and for its steps.
        fed: The variables that have a row for each step of a window.
    """

    def __init__(
        self, plan: Plan, group: str, loops: tuple[ScalarLoop, ScalarLoop], fed: Collection[str]
    ) -> None:
        self._plan, self._group, self._fed = plan, group, fed
        self._start, self._advance = loops
        self._arrays: dict[str, np.ndarray] = {}

    def table(self, array: str) -> np.ndarray:
        name = array.partition(".")[2]
        if name not in self._arrays:
            rows = self._plan.window if name in (*self._fed, *self._advance.traced) else 1
            self._arrays[name] = np.zeros((rows, self._plan.batch))
        return self._arrays[name]

    def states(self) -> list[str]:
        return [f"{self._group}.{name}" for name in self._advance.carried if name[0] != "_"]

    def run(self, command: Run) -> None:
        first, steps, dt = command.first, command.steps, command.dt or self._plan.dt
        for cell in range(int(self.table(TRIALS)[0, 0])):
            if first == 0:
                self._loop(self._start, cell, Run(0, 1, dt))
            carried = [self._own(name)[0, cell] for name in self._advance.carried]
            if np.isfinite(carried).all():  # it would never recover, and is slow
                self._loop(self._advance, cell, Run(first, steps, dt))

    def _own(self, name: str) -> np.ndarray:
        return self.table(f"{self._group}.{name}")

    def _loop(self, loop: ScalarLoop, cell: int, run: Run) -> None:
        values: dict[str, Any] = {name: self._own(name).item(0, cell) for name in loop.arguments}
        values |= {f"{name}_each": self._own(name)[:, cell].tolist() for name in self._fed}
        values |= {"_dt": run.dt, "_neuron_idx": 0}
        for name, value in loop.run(run.first, run.steps, values).items():
            self._own(name)[: np.size(value), cell] = value
