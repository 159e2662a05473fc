"""Lay the trials' outcomes on the axes of their sweep."""

from collections import defaultdict
from typing import Any

import numpy as np
import xarray as xr
from brian2 import Hz, get_dimensions, second

from evolbrian.circuits.sweeps.job import MEASURED, Outcomes
from evolbrian.circuits.sweeps.monitors import Monitor
from evolbrian.circuits.sweeps.result import CircuitSimulation
from evolbrian.engine.job import check_result_size
from evolbrian.errors import SettingError
from evolbrian.results.files import labelled
from evolbrian.results.simulation import Simulation
from evolbrian.simulation.grid import Grid

_REMEDY = "Keep less: name monitors in `record`, set spike_times=False, or give a `measure`."


class Gathering:
    """Where trials differ in their number of cells or spikes, NaN fills the rest."""

    def __init__(self, grid: Grid, monitors: dict[str, Monitor], seconds: float) -> None:
        self._grid, self._monitors, self._seconds = grid, monitors, seconds
        self._values: dict[str, dict[int, Any]] = defaultdict(dict)  # by name and trial
        self._bytes = self._trials = 0

    def collect(self, part: range, outcomes: Outcomes) -> None:
        for place, name, values in outcomes:
            earlier = self._values[name]
            label, column = name.split("/", 1)
            if column == "t" and label != MEASURED and not self._has_events(label) and earlier:
                if not np.array_equal(values, next(iter(earlier.values()))):
                    raise SettingError(f"The times of {label} differ by trial: give it a fixed dt.")
                continue
            earlier[part[place]] = values
            self._bytes += values.nbytes
        self._trials += len(part)
        # Early on, a sweep that would end at twice the limit is stopped.
        foreseen = self._bytes * self._grid.size / self._trials / 2
        check_result_size("The recordings", max(self._bytes, foreseen), _REMEDY)

    def _has_events(self, label: str) -> bool:
        return f"{label}/count" in self._values or (
            label in self._monitors and self._monitors[label].counts is not None
        )

    def result(self, attrs: dict[str, Any]) -> CircuitSimulation:
        data, monitors, coordinates = {}, {}, self._grid.coordinates()
        by_label: dict[str, dict[str, dict[int, Any]]] = defaultdict(dict)
        for name, values in self._values.items():
            label, column = name.split("/", 1)
            by_label[label][column] = values
        for name, values in by_label.pop(MEASURED, {}).items():
            if name in coordinates:
                raise SettingError(f"measure gives {name}, which is also an axis: rename it.")
            axes = range(next(iter(values.values())).ndim)
            data[name] = self._laid_out(name, values, *(f"{name}_{k}" for k in axes))
        for label, columns in by_label.items():
            variables, own = (self._events if "count" in columns else self._traces)(label, columns)
            monitors[label] = Simulation(variables, coordinates | own, attrs | {"monitor": label})
            if "firing_rate" in variables:
                rates = np.nanmean(variables["firing_rate"].values, axis=-1)
                data.setdefault(f"{label}_rate", labelled(self._grid.dims, rates, Hz.dim))
        return CircuitSimulation(xr.Dataset(data, coordinates, attrs), monitors)

    def _events(self, label: str, columns: dict[str, dict[int, Any]]) -> tuple[Any, Any]:
        counts = self._laid_out(label, columns.pop("count"), "neuron")
        variables = {
            "spike_count": counts,
            "firing_rate": labelled(counts.dims, counts.values / self._seconds, Hz.dim),
        }
        if cells := columns.pop("i", None):
            shape = self._grid.size, counts.shape[-1], int(np.nanmax(counts.values))
            check_result_size("The spike times", 8.0 * np.prod(shape) * len(columns), _REMEDY)
            padded = {name: np.full(shape, np.nan) for name in columns}
            for trial, fired in cells.items():
                order = np.argsort(fired.astype(np.min_scalar_type(shape[1])), kind="stable")
                is_used = np.arange(shape[2]) < np.bincount(fired, minlength=shape[1])[:, None]
                for name, values in columns.items():
                    padded[name][trial][is_used] = np.asarray(values[trial])[order]
            for name, values in columns.items():
                dimensions = get_dimensions(next(iter(values.values())))
                variables["spike_times" if name == "t" else f"spike_{name}"] = self._grid.laid_out(
                    padded[name], dimensions, "neuron", "spike"
                )
        return variables, {"neuron": labelled("neuron", np.arange(counts.shape[-1]))}

    def _traces(self, label: str, columns: dict[str, dict[int, Any]]) -> tuple[Any, Any]:
        (times,) = columns.pop("t").values()
        own = {"time": labelled("time", np.round(np.asarray(times), 12), second.dim)}
        variables = {}
        for name, values in columns.items():
            inner = ("neuron", "time")[-next(iter(values.values())).ndim :]
            key = f"{name}_trace" if name in self._grid.coordinates() else name
            variables[key] = self._laid_out(f"{label}.{name}", values, *inner)
        cells = self._monitors[label].cells if label in self._monitors else None
        if cells is not None and all(
            item.sizes["neuron"] == len(cells) for item in variables.values()
        ):
            own["neuron"] = labelled("neuron", cells)
        return variables, own

    def _laid_out(self, name: str, values: dict[int, Any], *inner: str) -> xr.Variable:
        kinds = {(item.ndim, get_dimensions(item)) for item in values.values()}
        if len(kinds) > 1:
            raise SettingError(f"{name} has other units or axes in some trials than in others.")
        shapes = {item.shape for item in values.values()}
        shape = self._grid.size, *map(max, zip(*shapes, strict=True))
        check_result_size(name, 8.0 * np.prod(shape), _REMEDY)
        is_full = len(shapes) == 1 and len(values) == self._grid.size
        dtype = next(iter(values.values())).dtype
        stacked = np.empty(shape, dtype) if is_full else np.full(shape, np.nan)
        while values:
            trial, item = values.popitem()
            place: Any = trial, *map(slice, item.shape)
            stacked[place] = item
        return self._grid.laid_out(stacked, kinds.pop()[1], *inner)
