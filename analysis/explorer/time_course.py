"""One neuron's run at a given step, which ends where it diverges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evolbrian.codegen.scalar import ScalarLoop
from evolbrian.codegen.step import SPIKES, Frame, step_of
from evolbrian.engine.population import model_operations, model_values
from evolbrian.engine.recording import windows
from evolbrian.model import Neuron


class Course(NamedTuple):
    time: np.ndarray
    traces: dict[str, np.ndarray]
    spike_times: np.ndarray
    diverged: bool  # the traces then end where they stopped being finite


class Stepper:
    """Runs a model with any values of its parameters. Noise is the same in every run."""

    def __init__(self, neuron: Neuron) -> None:
        code = step_of(neuron, Frame(record=(*neuron.states, SPIKES)))
        self._advance, self._starts = ScalarLoop(code.advance), dict[tuple[str, ...], ScalarLoop]()
        self.operations = model_operations(neuron)

    def run(
        self, neuron: Neuron, steps: int, dt: float, give_way: Callable[[], None] = lambda: None
    ) -> Course:
        values = {name[1:]: value.item() for name, value in model_values(neuron, "").items()}
        values |= {"_dt": dt, "_neuron_idx": 0, "_key_a": 0, "_key_b": 0}
        if (
            names := tuple(values)
        ) not in self._starts:  # a click turns an expression into a number
            self._starts[names] = ScalarLoop(step_of(neuron).start)
        values |= self._starts[names].run(
            0, 1, dict.fromkeys(self._starts[names].arguments, 0.0) | values
        )
        parts = []
        for window in windows(steps, 512):
            give_way()
            values |= self._advance.run(window.start, len(window), values)
            parts.append([values[f"_trace_{name}"] for name in (*neuron.states, SPIKES)])
            if not np.isfinite(parts[-1]).all():
                break
        table = np.hstack(parts)
        is_sound = (np.abs(table) < 1e100).all(axis=0)
        count = steps if is_sound.all() else int(np.argmin(is_sound))
        *traces, fired = table[:, :count]
        named = dict(zip(neuron.states, traces, strict=True))
        return Course(np.arange(count) * dt, named, np.flatnonzero(fired) * dt, count < steps)
