"""Spikes and traces as pandas tables, and as Neo objects for Elephant and its kin."""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from evolbrian.engine.job import check_result_size
from evolbrian.errors import SettingError, check_choice, import_extra
from evolbrian.results.result import Result, rows, with_units

if TYPE_CHECKING:
    import neo

MAX_NEO_OBJECTS = 1_000_000  # each takes a few kilobytes


class Recorded(Result):
    """A result with spikes and traces, whose tables are "spikes", "traces" and "runs"."""

    __slots__ = ()

    def recordings(self) -> list[xr.Dataset]:
        """One data set with `spike_times`, or one a layer with `spikes` and the axis `neuron`."""
        raise NotImplementedError

    def runs(self) -> xr.Dataset:
        """The numbers of which each run has one."""
        raise NotImplementedError

    def annotations(self, run: xr.Dataset) -> dict[str, Any]:
        """What tells one run's segment from the others."""
        return {str(name): _quantity(item) for name, item in run.coords.items() if not item.ndim}

    def to_pandas(self, table: str | None = None) -> pd.DataFrame:
        kind = check_choice("table", table or "spikes", ["spikes", "traces", "runs"])
        if kind == "runs":
            parts = [self.runs()]
        else:
            parts = [_only(part, kind) for part in self.recordings()]
            parts = [part for part in parts if part.data_vars]
            if not parts:
                raise SettingError(f"The result holds no {kind}: ask for them with `record`.")
        if kind == "traces":
            cells = sum(item.size * (item.ndim + 1) for part in parts for item in part.values())
            check_result_size("The table", 8.0 * cells, "Select a part of the result first.")
        frame = pd.concat(map(_spike_rows if kind == "spikes" else _rows, parts), ignore_index=True)
        frame.attrs["units"] = {"time": "s"} if kind == "spikes" else {}
        return with_units(frame, parts)

    def to_neo(self) -> "neo.Block":
        neo = import_extra("neo", "neo")
        parts, attrs = self.recordings(), self.data.attrs
        if "settings" not in attrs:
            raise SettingError("Expected a whole result: this one has lost its attributes.")
        settings = json.loads(attrs["settings"])
        duration = settings["duration_ms"] / 1e3
        runs = _run_axes(parts[0])
        shape = tuple(parts[0].sizes[axis] for axis in runs)
        each = sum(len(part) + part.sizes.get("neuron", 0) for part in parts)
        if (objects := each * math.prod(shape)) > MAX_NEO_OBJECTS:
            raise SettingError(
                f"The result makes {objects:,} Neo objects, past the limit of {MAX_NEO_OBJECTS:,}. "
                "Record or select less, or use to_pandas."
            )
        segments: list[Any] = []
        for place in np.ndindex(*shape):
            chosen = [part.isel(dict(zip(runs, place, strict=True))) for part in parts]
            segment = neo.Segment(index=len(segments))
            segment.annotations.update(self.annotations(chosen[0]))
            segment.spiketrains = [train for part in chosen for train in _trains(part, duration)]
            segment.analogsignals = [
                signal for part in chosen for signal in _signals(part, settings["dt_ms"] / 1e3)
            ]
            segments.append(segment)
        block = neo.Block(name="evolbrian", settings=attrs["settings"], seed=attrs["seed"])
        block.segments = segments
        return block


def _run_axes(part: xr.Dataset) -> list[Any]:
    inner = ["time", "neuron"] if "layer" in part.attrs else ["time", "spike"]
    inner += ["neuron"] * ("monitor" in part.attrs)
    return [axis for axis in part.dims if axis not in inner]


def _only(part: xr.Dataset, kind: str) -> xr.Dataset:
    spikes = ["spikes"] if "layer" in part.attrs else ["spike_times"]
    traces = [name for name in part if "time" in part[name].coords and name not in spikes]
    return part[traces if kind == "traces" else [name for name in spikes if name in part]]


def _rows(part: xr.Dataset) -> pd.DataFrame:
    inner = [name for name in ("neuron", "time") if name in part.dims]
    return rows(part, [*_run_axes(part), *inner])


def _spike_rows(part: xr.Dataset) -> pd.DataFrame:
    """Built from the spikes alone, since a row for every step would be far larger."""
    (values,) = part.values()
    is_raster = values.name == "spikes"
    values = values.transpose(..., "time" if is_raster else "spike")
    found = np.nonzero(values.values if is_raster else np.isfinite(values.values))
    columns = {name: item.item() for name, item in values.coords.items() if not item.ndim}
    for axis, places in zip(values.dims[:-1], found, strict=False):
        columns[axis] = values[axis].values[places]
        along = (name for name, item in values.coords.items() if item.dims == (axis,))
        columns |= {name: values[name].values[places] for name in along}
    columns["time"] = values["time"].values[found[-1]] if is_raster else values.values[found]
    return pd.DataFrame(columns)


def _quantity(values: xr.DataArray) -> Any:
    unit = values.attrs.get("units", "1")
    if unit == "1" and not values.ndim:
        return values.item()
    return import_extra("quantities", "neo").Quantity(values.values, _spelt_for_neo(unit))


def _spelt_for_neo(unit: str) -> str:
    """Files of the first release write a product with spaces, as in "m^-2 A"."""
    return "dimensionless" if unit == "1" else "*".join(unit.replace("*", " ").split())


def _trains(run: xr.Dataset, duration: float) -> Iterator["neo.SpikeTrain"]:
    from neo import SpikeTrain

    for values in _only(run, "spikes").values():
        if "monitor" in run.attrs:
            for neuron, times in enumerate(values.values):
                labels = {"monitor": run.attrs["monitor"], "neuron": neuron}
                yield SpikeTrain(times[np.isfinite(times)], duration, "s", **labels)
            continue
        if values.name == "spike_times":
            yield SpikeTrain(values.values[np.isfinite(values.values)], duration, "s")
            continue
        layer, times = run.attrs["layer"], run["time"].values
        for neuron, fired in enumerate(values.transpose("neuron", "time").values.astype(bool)):
            name = f"{layer} {neuron}"
            yield SpikeTrain(times[fired], duration, "s", name=name, layer=layer, neuron=neuron)


def _signals(run: xr.Dataset, dt: float) -> Iterator["neo.AnalogSignal"]:
    from neo import AnalogSignal
    from quantities import s

    for name, values in _only(run, "traces").items():
        times = np.atleast_1d(values["time"].values)
        values = values.transpose("time", ..., missing_dims="ignore")
        period = times[1] - times[0] if len(times) > 1 else dt
        if not len(times) or period <= 0 or not np.allclose(np.diff(times), period, atol=0):
            raise SettingError("Neo's signals need evenly spaced times: select them with a slice.")
        yield AnalogSignal(
            values.values.reshape(len(times), -1).astype(np.result_type(values.dtype, np.float32)),
            _spelt_for_neo(values.attrs.get("units", "1")),
            t_start=times[0] * s,
            sampling_period=round(period, 12) * s,
            name=name,
            **{key: run.attrs[key] for key in ("layer", "monitor") if key in run.attrs},
        )
