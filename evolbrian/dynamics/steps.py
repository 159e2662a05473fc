"""A method and a time step for a model that states neither.

Brian2's defaults, Euler at 0.1 ms, diverge on Hodgkin-Huxley and slow its relatives by a third.
"""

import copy
from collections.abc import Sequence

import numpy as np
from brian2 import Quantity

from evolbrian.dynamics.stability import sorted_eigenvalues
from evolbrian.dynamics.system import Changes, System
from evolbrian.dynamics.time_course import Stepper
from evolbrian.neurons import Neuron

_TRIAL_STEPS = 1000
_REFINEMENTS = (1, 2, 4, 10, 20, 40, 100)


def is_plain_flow(neuron: Neuron) -> bool:
    return not (neuron.reset or neuron.equations.is_stochastic)


def with_stable_steps(
    neuron: Neuron, system: System, trials: Sequence[Changes], dt: float
) -> tuple[Neuron, float]:
    """A copy with a method, and the longest part of `dt` that resolves it in all the trials."""
    neuron = copy.copy(neuron)
    if neuron.method is None and is_plain_flow(neuron) and system.enters_nonlinearly.any():
        neuron.method = "rk2"
    stepper = Stepper(neuron)
    is_always_stable = neuron.method in (None, "exact", "exponential_euler")

    def resolves(changes: Changes, step: float) -> bool:
        trial = copy.copy(neuron)
        for name, value in changes.items():  # unchecked: a slider may end outside the domain
            table = trial.parameters if name in trial.parameters else trial.initial
            table[name] = Quantity(value, dim=neuron.dimensions(name))
        course = stepper.run(trial, _TRIAL_STEPS, step)
        if course.diverged or is_always_stable or not is_plain_flow(neuron):
            return not course.diverged
        path = np.stack([course.traces[name][::3] for name in system.names], axis=-1)
        slopes = system.linearise(path, {**changes, "t": course.time[::3]})[1]
        return bool(np.nanmax(np.abs(sorted_eigenvalues(slopes)), initial=0) * step < 1)

    steps = (dt / parts for parts in _REFINEMENTS)
    return neuron, next((step for step in steps if all(resolves(t, step) for t in trials)), dt)
