"""A method and a time step for a model that states neither.

Brian2's defaults, Euler at 0.1 ms, diverge on Hodgkin-Huxley and slow its relatives by a third.
"""

import copy
from collections.abc import Sequence

import numpy as np
from brian2 import Quantity

from evolbrian.flow.system import Changes, System, sorted_eigenvalues
from evolbrian.flow.time_course import Stepper
from evolbrian.model import Neuron

_TRIAL_STEPS = 1000  # before refinement
_MOST_TRIAL_STEPS = 10_000
_SAMPLES = 333
_REFINEMENTS = (1, 2, 4, 10, 20, 40, 100)
# The longest step, as a part of the fastest time scale. With noise, methods are of first order.
_STEP_LIMIT, _NOISY_STEP_LIMIT = 1.0, 0.25


def can_be_stiff(neuron: Neuron) -> bool:
    """A reset cuts off the fast part of a spike, and some methods are stable at any step."""
    return not neuron.reset and neuron.method not in ("exact", "exponential_euler")


class StepFinder:
    """Tries a model in short runs. `code` runs at the start of each step."""

    def __init__(self, neuron: Neuron, system: System, code: str = "") -> None:
        self.method, self._system = neuron.method, system
        is_noisy = neuron.equations.is_stochastic
        self._must_resolve = can_be_stiff(neuron) and (
            neuron.method is not None or bool(system.enters_nonlinearly.any())
        )
        if self._must_resolve and not (neuron.method or is_noisy):
            self.method = "rk2"
        self._limit = _NOISY_STEP_LIMIT if is_noisy else _STEP_LIMIT
        self._stepper = Stepper(self.with_method(neuron), code)

    def with_method(self, neuron: Neuron) -> Neuron:
        changed = copy.copy(neuron)
        changed.method = self.method
        return changed

    def parts(self, neuron: Neuron, trials: Sequence[Changes], dt: float) -> int:
        """Into how many steps to divide `dt`, so that they resolve the model in all the trials."""
        needed = 1
        for trial in trials:  # one that nothing resolves blows up by itself, and so has no say
            finer = (parts for parts in _REFINEMENTS if parts >= needed)
            needed = next((n for n in finer if self._resolves(neuron, trial, dt, n)), needed)
        return needed

    def _resolves(self, neuron: Neuron, changes: Changes, dt: float, parts: int) -> bool:
        trial = copy.copy(neuron)
        for name, value in changes.items():  # unchecked: a slider may end outside the domain
            table = trial.parameters if name in trial.parameters else trial.initial
            table[name] = Quantity(value, dim=neuron.dimensions(name))
        steps = min(_TRIAL_STEPS * parts, _MOST_TRIAL_STEPS)
        course = self._stepper.run(trial, steps, dt / parts)
        if course.diverged or not self._must_resolve:
            return not course.diverged
        sampled = slice(None, None, steps // _SAMPLES)
        path = np.stack([course.traces[name][sampled] for name in self._system.names], axis=-1)
        values = {name: float(value) for name, value in trial.parameters.items()}
        slopes = self._system.linearise(path, values | {"t": course.time[sampled]})[1]
        fastest = np.nanmax(np.abs(sorted_eigenvalues(slopes)), initial=0)
        return bool(fastest * dt / parts < self._limit)
