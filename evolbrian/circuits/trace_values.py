"""Move event-driven traces between their synapses and the neurons that keep them for a run."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evolbrian.circuits.circuit import Side, Traces
from evolbrian.circuits.constants import evaluate
from evolbrian.circuits.traces import ELAPSED

_CHUNK = 2**15  # synapses; keeps the temporaries small
_ROUNDING = 1e-12


def take_from_synapses(traces: Traces, arrays: Sequence[np.ndarray], names: dict[str, Any]) -> bool:
    """Says whether each neuron's synapses agree. If not, they must keep their own traces."""
    updated, t = arrays[traces.lastupdate], arrays[traces.t][0]
    if not updated.max(initial=t) <= t:
        return False
    for side in traces.sides:
        arrays[side.last][:] = -np.inf
        own = {name: arrays[trace.own] for name, trace in side.traces.items()}
        if len(updated) and all(item.min() == item.max() for item in (updated, *own.values())):
            first = {name: values[0] for name, values in own.items()}  # as before a first run
            for name, found in _decayed(side, first, t - updated[0], names).items():
                arrays[side.traces[name].now][:] = found
            continue
        is_known = np.zeros(len(arrays[side.last]), bool)
        for trace in side.traces.values():
            arrays[trace.now][:] = 0
        for part in _chunks(len(updated)):
            cells = arrays[side.cells][part]
            values = {name: item[part] for name, item in own.items()}
            is_new = ~is_known[cells]
            is_known[cells] = True
            for name, found in _decayed(side, values, t - updated[part], names).items():
                now = arrays[side.traces[name].now]
                now[cells[is_new]] = found[is_new]
                if not (abs(now[cells] - found) <= _ROUNDING * abs(found) + 1e-290).all():
                    return False
    return True


def give_to_synapses(traces: Traces, arrays: Sequence[np.ndarray], names: dict[str, Any]) -> None:
    """Leave each synapse as Brian2 would have: with its traces as of its last event."""
    for part in _chunks(len(arrays[traces.lastupdate])):
        updated = arrays[traces.lastupdate][part]
        cells = [arrays[side.cells][part] for side in traces.sides]
        spikes = [arrays[side.last][own] for side, own in zip(traces.sides, cells, strict=True)]
        latest = np.maximum.reduce([updated, *spikes])
        for side, own, spiked in zip(traces.sides, cells, spikes, strict=True):
            has_fired = spiked > -np.inf
            values = {
                name: np.where(has_fired, arrays[trace.then][own], arrays[trace.own][part])
                for name, trace in side.traces.items()
            }
            elapsed = latest - np.where(has_fired, spiked, updated)
            for name, found in _decayed(side, values, elapsed, names).items():
                arrays[side.traces[name].own][part] = np.where(elapsed > 0, found, values[name])
        updated[:] = latest


def _chunks(size: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, size, _CHUNK))


def _decayed(
    side: Side, values: dict[str, np.ndarray], elapsed: np.ndarray, names: dict[str, Any]
) -> dict[str, np.ndarray]:
    names = names | values | {ELAPSED: elapsed}
    for variable, expression in side.decay:
        names[variable] = evaluate(expression, names)
    return {name: names[name] for name in values}
