"""Check what a call of `simulate` asks to sweep, repeat and record."""

import math
from typing import Any

import numpy as np
from brian2 import second
from brian2.utils.stringtools import get_identifiers

from evolbrian.engine.population import SPIKES
from evolbrian.errors import SettingError, check_integer, unknown_name
from evolbrian.model import Neuron
from evolbrian.model.quantities import as_quantity
from evolbrian.simulation.stimulated import Stimulated
from evolbrian.simulation.stimuli import Samples

RESERVED = ("time", "repeat", "spike", "spike_count", "spike_times", "firing_rate")


def swept_dimensions(stimulated: Stimulated, name: str) -> Any:
    if name not in stimulated.aliases:
        raise SettingError(unknown_name("parameter to sweep", name, stimulated.aliases))
    parameter, neuron = stimulated.aliases[name], stimulated.neuron
    if name in RESERVED:
        raise SettingError(f"The result needs the name {name!r}: rename the parameter.")
    if parameter not in (*neuron.identifiers, *neuron.states, *get_identifiers(stimulated.code)):
        raise SettingError(f"Sweeping {name} would change nothing: the model does not use it.")
    return neuron.dimensions(parameter)


def first_sample(record_from: Any, dt: float, steps: int) -> int:
    time = as_quantity(
        "record_from", 0 if record_from is None else record_from, second.dim, SettingError
    )
    if time.ndim or not 0 <= (first := math.ceil(float(time) / dt - 1e-6)) < steps:
        raise SettingError(f"record_from must be a time within the run, not {record_from!r}.")
    return first


def traced_names(model: Neuron, record: Any) -> list[str]:
    names = dict.fromkeys(
        [record] if isinstance(record, str) else () if record is False else record
    )
    names.pop(SPIKES, None)  # they come anyway
    known = [*model.equations, *model.parameters]
    for name in names.keys() - set(known):
        raise SettingError(unknown_name("variable to record", name, known))
    return list(names)


def array_stimuli(stimulated: Stimulated, steps: int, dt: float) -> dict[str, Samples]:
    samples = {
        f"_{prefix}samples": stimulus
        for prefix, stimulus in stimulated.stimuli.items()
        if isinstance(stimulus, Samples)
    }
    for stimulus in samples.values():
        given, needed = stimulus.values.shape[-1], stimulus.indices(np.array(steps - 1), dt) + 1
        # Too many samples with no dt of their own suggest that they were meant for a finer one.
        if given < needed or (stimulus.dt is None and given > needed + 1):
            raise SettingError(
                f"The array stimulus has {given} samples, but the run needs {needed} of "
                f"{(stimulus.dt or dt) * second} each. Samples(values, dt=...) sets their length."
            )
    return samples


def count_repeats(repeats: int | None, samples: dict[str, Samples]) -> int | None:
    counts = {len(item.values) for item in samples.values() if item.values.ndim == 2}
    if repeats is not None:
        counts.add(check_integer("repeats", repeats))
    if len(counts) > 1:
        raise SettingError(f"repeats and the rows of the array stimuli differ: {sorted(counts)}.")
    return counts.pop() if counts else None
