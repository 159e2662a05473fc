"""Traces of a network's variables for chosen trials."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from brian2 import second

from evolbrian.classification.plan import group_name
from evolbrian.classification.run import NetworkRun
from evolbrian.classification.trials import choose_trials
from evolbrian.codegen.step import SPIKES
from evolbrian.engine.job import check_result_size
from evolbrian.errors import SettingError, unknown_name
from evolbrian.networks import INPUT
from evolbrian.results.files import labelled
from evolbrian.synapses.wiring import to_shape

type Recording = dict[str, tuple[str, ...]]


def choose_recording(
    run: NetworkRun, record: Any, record_trials: Any, items: np.ndarray
) -> tuple[Recording, np.ndarray]:
    """The variables to trace by layer, and the places among `items` of the trials to trace."""
    if not record:
        return {}, items[:0]
    available = {INPUT: [SPIKES]} if run.encoder else {}
    for layer in run.layers:
        available[layer.name] = [SPIKES, *layer.neuron.equations, *layer.neuron.parameters]
    if isinstance(record, Mapping):
        aliases = {"output": run.network.output.name} | {name: name for name in available}
        for name in record.keys() - aliases.keys():
            raise SettingError(unknown_name("layer", name, aliases))
        recorded = {
            aliases[key]: _known(names, available[aliases[key]]) for key, names in record.items()
        }
    else:
        names = _known(record, [name for known in available.values() for name in known])
        recorded = {
            layer: tuple(filter(known.__contains__, names)) for layer, known in available.items()
        }

    if isinstance(record_trials, Integral):
        places = choose_trials("record_trials", record_trials, len(items))
    else:
        wanted = choose_trials("record_trials", record_trials, len(run.data))
        for item in np.setdiff1d(wanted, items):
            raise SettingError(f"record_trials has the item {item}, which is not among the trials.")
        order = np.argsort(items, kind="stable")
        places = order[np.searchsorted(items, wanted, sorter=order)]
    item_bytes = np.dtype(run.dtype).itemsize
    size = sum(
        run.network.size(layer) * (1 if name == SPIKES else item_bytes)
        for layer, names in recorded.items()
        for name in names
    )
    check_result_size("The traces", size * len(places) * run.protocol.steps, "Record less.")
    return {layer: names for layer, names in recorded.items() if names}, places


def _known(names: Any, known: list[str]) -> tuple[str, ...]:
    chosen = tuple(dict.fromkeys([names] if isinstance(names, str) else names))
    for name in set(chosen) - set(known):
        raise SettingError(unknown_name("variable to record", name, set(known)))
    return chosen


def label_traces(
    run: NetworkRun, recorded: Recording, items: np.ndarray, traces: Mapping[str, np.ndarray]
) -> dict[str, xr.Dataset]:
    times = np.round(np.arange(run.protocol.steps) * run.protocol.dt, 12)
    coordinates = {"trial": items, "time": labelled("time", times, second.dim)}
    models = {layer.name: layer.neuron for layer in run.layers}
    by_layer = {}
    for number, (layer, shape) in enumerate(run.network.shapes.items()):
        dims = (
            "trial",
            "time",
            *(("channel", "row", "column") if len(shape) == 3 else ("neuron",)),
        )
        variables = {}
        for name in recorded.get(layer, ()):
            values = to_shape(traces[f"{group_name(number)}._trace_{name}"], shape, layer != INPUT)
            units = () if name == SPIKES else (models[layer].dimensions(name),)
            variables[name] = labelled(dims, values, *units)
        if variables:
            by_layer[layer] = xr.Dataset(variables, coordinates, {"layer": layer})
    return by_layer
