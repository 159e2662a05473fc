"""Spikes and traces as pandas tables, and as Neo objects for Elephant and its kin."""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from evolbrian.classification.classification import Classification
from evolbrian.engine.job import check_result_size
from evolbrian.errors import SettingError, check_choice, import_extra

if TYPE_CHECKING:
    import neo

MAX_NEO_OBJECTS = 1_000_000  # each takes a few kilobytes
_MAP = ("channel", "row", "column")

type Result = xr.Dataset | Classification


def to_pandas(result: Result, table: str = "spikes") -> pd.DataFrame:
    """One table of what `simulate` or `classify` returned, in SI units.

    Args:
        table: "spikes" has a row a spike; "traces" a row a neuron and sample; "runs" a row a run
            of `simulate`, with its count and rate, or a trial of `classify`, with its prediction.

    The first columns say whose row it is: the sweep's axes and `repeat`; or `layer`, `trial` and
    `neuron`, which counts a map by channel, row and column. `attrs["units"]` names the units.
    """
    kind = check_choice("table", table, ["spikes", "traces", "runs"])
    if kind == "runs":
        parts = [_runs(result)]
    else:
        parts = [_only(part, kind) for part in _recordings(result)]
        parts = [part for part in parts if part.data_vars]
        if not parts:
            raise SettingError(f"The result holds no {kind}: ask for them with `record`.")
    if kind == "traces":
        cells = sum(item.size * (item.ndim + 1) for part in parts for item in part.values())
        check_result_size("The table", 8.0 * cells, "Select a part of the result first.")
    frame = pd.concat(map(_spike_rows if kind == "spikes" else _rows, parts), ignore_index=True)
    frame.attrs["units"] = {"time": "s"} if kind == "spikes" else {}
    for part in parts:
        for name in frame.columns.intersection(list(part.variables)):
            if "units" in part[name].attrs:
                frame.attrs["units"][name] = part[name].attrs["units"]
    return frame


def to_neo(result: Result) -> "neo.Block":
    """A block with a segment for each run of `simulate`, or each recorded trial of `classify`.

    A segment is annotated with its place in the sweep, or with `trial`, `label` and `prediction`.
    It has a spike train for each neuron, and an analog signal for each variable of each layer,
    with one channel a neuron.
    """
    neo = import_extra("neo", "neo")
    parts = _recordings(result)
    source = result.data if isinstance(result, Classification) else result
    settings = json.loads(source.attrs["settings"])
    duration = settings["duration_ms"] / 1e3
    runs = _run_axes(parts[0])
    shape = tuple(parts[0].sizes[axis] for axis in runs)
    objects = sum(len(part) + part.sizes.get("neuron", 1) * ("spikes" in part) for part in parts)
    if (objects := objects * math.prod(shape)) > MAX_NEO_OBJECTS:
        raise SettingError(
            f"The result makes {objects:,} Neo objects, past the limit of {MAX_NEO_OBJECTS:,}. "
            "Record or select less, or use to_pandas."
        )
    segments: list[Any] = []
    for place in np.ndindex(*shape):
        chosen = [part.isel(dict(zip(runs, place, strict=True))) for part in parts]
        segment = neo.Segment(index=len(segments))
        segment.annotations.update(_annotations(result, chosen[0]))
        segment.spiketrains = [train for part in chosen for train in _trains(part, duration)]
        segment.analogsignals = [
            signal for part in chosen for signal in _signals(part, settings["dt_ms"] / 1e3)
        ]
        segments.append(segment)
    block = neo.Block(
        name="evolbrian", settings=source.attrs["settings"], seed=source.attrs["seed"]
    )
    block.segments = segments
    return block


def _checked(result: Any) -> Any:
    if not isinstance(result, Classification) and not (
        isinstance(result, xr.Dataset) and "settings" in result.attrs
    ):
        raise SettingError(
            f"Expected a whole result of simulate or classify, not this {type(result).__name__}."
        )
    return result


def _recordings(result: Result) -> list[xr.Dataset]:
    """One data set a layer, whose maps are flattened to the axis `neuron`."""
    if not isinstance(_checked(result), Classification):
        return [result]  # type: ignore[list-item]
    if not result.traces:
        raise SettingError('Nothing was recorded: call classify with record=["spikes", "v"].')
    parts = []
    for layer, part in result.traces.items():
        if "neuron" not in part.dims:
            part = part.stack(neuron=_MAP, create_index=False)
        parts.append(part.assign_coords(layer=layer, neuron=np.arange(part.sizes["neuron"])))
    return parts


def _run_axes(part: xr.Dataset) -> list[Any]:
    inner = ("time", "neuron") if "layer" in part.attrs else ("time", "spike")
    return [axis for axis in part.dims if axis not in inner]


def _only(part: xr.Dataset, kind: str) -> xr.Dataset:
    spikes = ["spikes"] if "layer" in part.attrs else ["spike_times"]
    traces = [name for name in part if "time" in part[name].coords and name not in spikes]
    return part[traces if kind == "traces" else [name for name in spikes if name in part]]


def _runs(result: Result) -> xr.Dataset:
    if isinstance(_checked(result), Classification):
        return result.data[[name for name in result.data if result.data[name].dims == ("trial",)]]
    if "spike_count" not in result:  # type: ignore[operator]
        raise SettingError("The model has no threshold, so its runs have no counts or rates.")
    return result[["spike_count", "firing_rate"]]  # type: ignore[index]


def _rows(part: xr.Dataset) -> pd.DataFrame:
    fixed = [name for name in part.coords if not part[name].ndim]
    axes = [*fixed, *_run_axes(part), *(name for name in ("neuron", "time") if name in part.dims)]
    part = part.expand_dims(fixed or ([] if axes else ["run"]))
    return part.to_dataframe(list(dict.fromkeys(axes)) or None).reset_index(drop=not axes)


def _spike_rows(part: xr.Dataset) -> pd.DataFrame:
    """Built from the spikes alone, since a row for every step would be far larger."""
    (values,) = part.values()
    is_raster = values.name == "spikes"
    values = values.transpose(..., "time" if is_raster else "spike")
    found = np.nonzero(values.values if is_raster else np.isfinite(values.values))
    columns = {name: item.item() for name, item in values.coords.items() if not item.ndim}
    for axis, places in zip(values.dims[:-1], found, strict=False):
        columns[axis] = values[axis].values[places]
    columns["time"] = values["time"].values[found[-1]] if is_raster else values.values[found]
    return pd.DataFrame(columns)


def _annotations(result: Result, run: xr.Dataset) -> dict[str, Any]:
    if isinstance(result, Classification):
        trial = result.data.isel(
            trial=np.argmax(result.data["trial"].values == run["trial"].item())
        )
        return {name: trial[name].item() for name in ("trial", "label", "prediction")}
    return {str(name): _quantity(item) for name, item in run.coords.items() if not item.ndim}


def _quantity(values: xr.DataArray) -> Any:
    unit = values.attrs.get("units", "1")
    if unit == "1" and not values.ndim:
        return values.item()
    return import_extra("quantities", "neo").Quantity(values.values, _spelt_for_neo(unit))


def _spelt_for_neo(unit: str) -> str:
    """Brian2 writes a product with spaces, as in "m^-2 A"."""
    return "dimensionless" if unit == "1" else "*".join(unit.replace("*", " ").split())


def _trains(run: xr.Dataset, duration: float) -> Iterator["neo.SpikeTrain"]:
    from neo import SpikeTrain

    for values in _only(run, "spikes").values():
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
        period = times[1] - times[0] if len(times) > 1 else dt
        if not len(times) or period <= 0 or not np.allclose(np.diff(times), period, atol=0):
            raise SettingError("Neo's signals need evenly spaced times: select them with a slice.")
        yield AnalogSignal(
            values.values.reshape(len(times), -1).astype(np.result_type(values.dtype, np.float32)),
            _spelt_for_neo(values.attrs.get("units", "1")),
            t_start=times[0] * s,
            sampling_period=round(period, 12) * s,
            name=name,
            **({"layer": run.attrs["layer"]} if "layer" in run.attrs else {}),
        )
