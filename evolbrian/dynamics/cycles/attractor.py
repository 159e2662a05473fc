"""`limit_cycle`: the motion that a model settles on at one set of parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from evolbrian.dynamics.cycles.collocation import Problem
from evolbrian.dynamics.cycles.cycle import Cycle
from evolbrian.dynamics.cycles.ends import Limits
from evolbrian.dynamics.cycles.settling import Run, starts
from evolbrian.dynamics.cycles.stretch import Node
from evolbrian.errors import ModelError
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.flow.system import System
from evolbrian.forms import Model, Values, as_neuron

_PATIENCE = 60_000  # steps, to find the one cycle that is asked for


def _settle(system: HybridSystem) -> tuple[Cycle | None, Run]:
    """The first stable cycle that a start leads to, or else the run from the first start."""
    nothing = np.zeros(0)
    problem = Problem(system, {}, nothing, nothing, 0.2 * system.sizes)
    limits, runs = Limits(problem, [], {}), []
    for state in starts(problem, nothing, [], is_thorough=False):
        runs.append(Run(problem, nothing, state))
        for guess, _ in runs[-1].guesses(_PATIENCE, lambda _: False):
            if jump := limits.jump_on(guess):
                raise ModelError(f"The cycle cannot be computed, because {jump} jumps along it.")
            solution = problem.polished(guess)
            if solution and Node.of(solution).is_stable and limits.clearance(solution.orbit)[0] > 0:
                return Cycle.of(problem.shortest(solution)), runs[-1]
        if runs[-1].steps > _PATIENCE:
            break
    return None, runs[0]


def limit_cycle(
    model: Model, *, parameters: Values | None = None, frozen: Iterable[str] = (), time: Any = None
) -> Cycle:
    """The stable cycle that a model settles on from its initial values, or else after a kick.

    The arguments are those of `continuation`, whose `cycles_at` also gives the unstable ones.

    Example:
        >>> limit_cycle("izhikevich", parameters={"I": 10})
        Izhikevich: a stable cycle of 44.8124 ms, with 1 spike(s)
    """
    neuron = as_neuron(model, parameters)
    cycle, run = _settle(HybridSystem(System(neuron, frozen, time)))
    if cycle is None:
        motion = "does not repeat itself" if run.steps > _PATIENCE else "comes to rest or diverges"
        raise ModelError(f"{neuron.name} {motion} with these parameters, so no cycle was found.")
    return cycle


def settled_course(system: HybridSystem) -> tuple[np.ndarray, np.ndarray]:
    """Times and states: one period of the model's cycle, or else the end of a long run."""
    cycle, run = _settle(system)
    if cycle is not None:
        return np.asarray(cycle.time), np.transpose([np.asarray(x) for x in cycle.states.values()])
    times, states = run.course()
    kept = slice(-_PATIENCE // 4, None)
    if not np.isfinite(states).all() or len(times) < 2:
        raise ModelError(f"{system.system.neuron.name} diverges with these parameters.")
    return times[kept] - times[kept][0], states[kept]
