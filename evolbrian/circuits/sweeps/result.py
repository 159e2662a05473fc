"""What `simulate` returns for a circuit."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from evolbrian.errors import SettingError, check_choice, unknown_name
from evolbrian.results import style
from evolbrian.results.axes import Axis
from evolbrian.results.export import Recorded
from evolbrian.results.simulation import Simulation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CircuitSimulation(Recorded):
    """`result[name]` is a monitor's data, or a variable of `data`.

    `data` has what `measure` gave, and the mean rate of each spike monitor as `NAME_rate`.
    """

    kind = "circuit"

    def __init__(self, data: xr.Dataset, monitors: dict[str, Simulation]) -> None:
        self._data, self.monitors = data, monitors

    @property
    def data(self) -> xr.Dataset:
        return self._data

    @property
    def attrs(self) -> dict[Any, Any]:
        return self._data.attrs

    def __iter__(self) -> Iterator[str]:
        return iter([*self.monitors, *map(str, self._data)])

    def __getitem__(self, name: str) -> Any:
        if name not in self.monitors and name not in self._data.variables:
            raise SettingError(unknown_name("monitor or measure", name, self))
        return self.monitors[name] if name in self.monitors else self._data[name]

    def __repr__(self) -> str:
        return f"<CircuitSimulation of {dict(self._data.sizes)} with {', '.join(self)}>"

    def parts(self) -> list[xr.Dataset]:
        return [self._data, *self.monitors.values()]

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        data, *rest = parts
        return cls(data, {part.attrs["monitor"]: Simulation.from_parts([part]) for part in rest})

    def recordings(self) -> list[xr.Dataset]:
        if not self.monitors:
            raise SettingError("The result holds no monitor's data: ask for it with `record`.")
        return [part.assign_coords(monitor=name) for name, part in self.monitors.items()]

    def runs(self) -> xr.Dataset:
        return self._data[[name for name in self._data if set(self._data[name].dims) <= self._axes]]

    def annotations(self, run: xr.Dataset) -> dict[str, Any]:
        return super().annotations(run.drop_vars("monitor"))

    def to_pandas(self, table: str | None = None) -> Any:
        has_spikes = any("spike_times" in part for part in self.monitors.values())
        return super().to_pandas(table or ("spikes" if has_spikes else "runs"))

    @property
    def _axes(self) -> set[str]:
        return set(json.loads(self.attrs["settings"])["axes"])

    def plot(self, show: str | None = None, ax: "Axes | None" = None, **place: int) -> "Axes":
        """Draw a monitor in one trial, by default the first; or a variable of `data`.

        Spikes are a raster under their rate. `place` picks the trial by position, as `repeat=2`.
        A variable is its mean over the repeats: a line with a band of one deviation, or a map.
        """
        rasters = [name for name, part in self.monitors.items() if "spike_times" in part]
        choices = [*rasters, *self]
        name = check_choice("thing to plot", show or choices[0], choices)
        for axis in place:
            check_choice("axis", axis, self._axes)
        if name not in self.monitors:
            return _summary(self._data[name].isel(place), ax)
        trial = self.monitors[name].isel(dict.fromkeys(self._axes, 0) | place)
        ax = Simulation.from_parts([trial]).plot(ax=ax)
        if name in rasters:
            ax.set_ylabel("neuron")
        return ax


def _summary(values: xr.DataArray, ax: "Axes | None") -> "Axes":
    y = Axis.of(values)
    if set(values.dims) <= {"repeat"}:
        values = values.rename(repeat="run") if values.ndim else values.expand_dims("run")
    if "repeat" not in values.dims:
        values = values.expand_dims("repeat")
    mean, spread = y.shown(values.mean("repeat")), y.shown(values.std("repeat"))
    axes = [values[axis] for axis in values.dims if axis != "repeat"]
    if len(axes) > 2:
        raise SettingError(f"{values.name} has {len(axes)} axes: pick a place on all but two.")
    x = Axis.of(axes[0])
    if len(axes) == 2:
        ax = style.prepared(ax, x.label, (other := Axis.of(axes[1])).label)
        mesh = ax.pcolormesh(x.shown(axes[0]), other.shown(axes[1]), np.transpose(mean))
        ax.figure.colorbar(mesh, ax=ax, label=y.label)
        return ax
    ax = style.prepared(ax, x.label, y.label)
    ax.fill_between(x.shown(axes[0]), mean - spread, mean + spread, color=style.BLUE, alpha=0.25)
    ax.plot(x.shown(axes[0]), mean, "o-", color=style.BLUE, markersize=3)
    return ax
