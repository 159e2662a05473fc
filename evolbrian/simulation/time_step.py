"""Resolve a model that states no time step, under the stimuli and the sweep of one call."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from brian2 import Quantity, second

from evolbrian.engine.population import model_structure
from evolbrian.errors import ModelError
from evolbrian.flow.steps import StepFinder, can_be_stiff
from evolbrian.flow.system import Changes, System
from evolbrian.simulation.stimulated import Stimulated, own_values

_MOST_CORNERS = 16
_KEPT_FINDERS = 16
#: By structure, because a loop of calls would spend most of its time on deriving the Jacobian.
_finders: dict[str, StepFinder] = {}


def resolved(
    stimulated: Stimulated, axes: dict[str, Quantity], dt: float
) -> tuple[Stimulated, int]:
    """The model with a method, and into how many steps to divide `dt`."""
    neuron = stimulated.neuron
    if not can_be_stiff(neuron):
        return stimulated, 1
    key = repr((model_structure(neuron), stimulated.spike_code))
    if key not in _finders:
        try:
            finder = StepFinder(neuron, System(neuron, time=0 * second), stimulated.spike_code)
        except ModelError:  # a model that cannot be linearised keeps Brian2's defaults
            return stimulated, 1
        if len(_finders) >= _KEPT_FINDERS:
            _finders.clear()
        _finders[key] = finder
    finder = _finders[key]
    parts = finder.parts(neuron, list(_trials(stimulated, axes)), dt)
    return replace(stimulated, neuron=finder.with_method(neuron)), parts


def _trials(stimulated: Stimulated, axes: dict[str, Quantity]) -> Iterator[Changes]:
    """The corners of the sweep, with all stimuli held at their highest and at their lowest."""
    ends = {
        stimulated.aliases[name]: sorted({float(axis.max()), float(axis.min())}, reverse=True)
        for name, axis in axes.items()
    }
    stride = 2 ** len(ends) // _MOST_CORNERS | 1  # odd, so that each axis shows both its ends
    for corner in islice(product(*ends.values()), 0, None, stride):
        changes = dict(zip(ends, corner, strict=True))
        values = stimulated.neuron.parameters | changes
        extremes = {
            f"{prefix}value": stimulus.extremes(own_values(values, prefix))
            for prefix, stimulus in stimulated.stimuli.items()
        }
        for side in (max, min) if extremes else (max,):
            yield changes | {name: float(side(pair)) for name, pair in extremes.items()}
