"""What `simulate` returns."""

import json
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from evolbrian.errors import SettingError, check_choice
from evolbrian.results import style
from evolbrian.results.axes import RATE, TIME, Axis
from evolbrian.results.export import Recorded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 10  # lines that colours and a legend can tell apart
_MOST_LINES = 200
_RATE_BINS = 100
_SOURCES = {"spikes": "spike_times", "firing_rate": "firing_rate"}


class Simulation(Recorded, xr.Dataset):
    """An xarray `Dataset` that can also plot, save and export itself."""

    __slots__ = ()
    kind = "simulation"

    @property
    def data(self) -> xr.Dataset:
        return self

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        (data,) = parts
        return cls(data.data_vars, data.coords, data.attrs)

    @property
    def plot(self) -> "_Plot":  # type: ignore[override]
        return _Plot(self)

    def to_pandas(self, table: str | None = None) -> Any:
        """With no `table`, a selection that has one axis or none converts as any `Dataset` does."""
        if table is None and len(self.dims) <= 1:
            return xr.Dataset.to_pandas(self)
        return super().to_pandas(table)

    def recordings(self) -> list[xr.Dataset]:
        return [self]

    def runs(self) -> xr.Dataset:
        if "spike_count" not in self:
            raise SettingError("The model has no threshold, so its runs have no counts or rates.")
        return self[["spike_count", "firing_rate"]]


class _Plot:
    """Call it for the usual picture. Its attributes, such as `scatter`, are xarray's."""

    def __init__(self, result: Simulation) -> None:
        self._result = result
        self._settings = json.loads(result.attrs.get("settings", "{}"))

    def __getattr__(self, name: str) -> Any:
        return getattr(xr.Dataset(self._result.data_vars).plot, name)

    def __call__(self, show: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw a recorded variable, the "spikes" as a raster under their rate, or "firing_rate".

        The default is the first variable of a few runs, and the spikes of many.
        """
        result = self._result
        traces = [str(name) for name in result if "time" in result[name].dims]
        others = [shown for shown, source in _SOURCES.items() if source in result]
        is_few = bool(traces) and result[traces[0]].size <= _MOST_NAMED * result.sizes["time"]
        choices = [*traces, *others] if is_few else [*others[:1], *traces, *others[1:]]
        if not choices:
            raise SettingError("The result holds nothing to plot: ask for traces with `record`.")
        match check_choice("thing to plot", show or choices[0], choices):
            case "spikes":
                return self._raster(ax)
            case "firing_rate":
                return self._rates(ax)
            case name:
                return self._lines(result[name], "time", Axis.of(result[name]), ax)

    @property
    def _title(self) -> str:
        return str(self._settings.get("neuron", {}).get("name", ""))

    def _lines(self, values: xr.DataArray, along: Any, y: Axis, ax: "Axes | None") -> "Axes":
        x = Axis.of(values[along])
        ax = style.prepared(ax, x.label, y.label, self._title)
        lines = values.transpose(..., along).values.reshape(-1, values.sizes[along])
        if len(lines) > _MOST_NAMED:
            some = lines[:: -(-len(lines) // _MOST_LINES)]
            ax.plot(x.shown(values[along]), y.shown(some).T, color=style.BLUE, lw=0.6, alpha=0.3)
            return ax
        for line, name in zip(lines, _run_names(values, along), strict=True):
            ax.plot(x.shown(values[along]), y.shown(line), lw=1, label=name)
        style.add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
        return ax

    def _rates(self, ax: "Axes | None") -> "Axes":
        rates = self._result["firing_rate"]
        if set(rates.dims) > {"repeat"}:
            rates = rates.mean("repeat")
        if not rates.ndim:
            rates = rates.expand_dims("run")
        ax = self._lines(rates, rates.dims[0], RATE, ax)
        for line in ax.lines:
            line.set(marker="o", markersize=3)
        return ax

    def _raster(self, ax: "Axes | None") -> "Axes":
        times = self._result["spike_times"].transpose(..., "spike")
        count = int(np.prod(times.shape[:-1]))
        spikes = TIME.shown(times.values.reshape(count, times.sizes["spike"]))
        run, place = np.nonzero(np.isfinite(spikes))
        end = self._settings.get("duration_ms") or spikes[run, place].max(initial=1)
        is_new = ax is None
        ax = style.prepared(ax, TIME.label, "run" if count > _MOST_NAMED else "")
        look = {"ms": np.clip(150 / count, 1, 12), "mew": 0.8, "rasterized": len(run) > 10_000}
        ax.plot(spikes[run, place], run, "|", color=style.INK, **look)
        ax.set(xlim=(0, end), ylim=(-0.5, count - 0.5))
        if count <= _MOST_NAMED:
            ax.set_yticks(range(count), _run_names(times, "spike"), parse_math=False)
        if not len(run):
            style.say_empty(ax, "no spikes")
        top = style.prepared(ax.inset_axes((0, 1.05, 1, 0.3), sharex=ax), "", "rate (Hz)")
        bins = int(np.clip(len(run) // 10, 1, _RATE_BINS))
        counts, edges = np.histogram(spikes[run, place], bins, (0, end))
        rate = counts / count / (np.diff(edges) * TIME.size)
        top.stairs(rate, edges, fill=True, color=style.BLUE)
        top.tick_params(labelbottom=False)
        top.set_title(self._title if is_new else "", parse_math=False)
        return ax


def _run_names(values: xr.DataArray, along: Any) -> list[str]:
    """Such as "I = 2 nA, repeat = 0", for each run in the order of the other axes."""
    runs = values.sum(along)
    columns = [
        (Axis.of(item), item.broadcast_like(runs).transpose(*runs.dims).values.ravel())
        for item in runs.coords.values()
        if item.ndim
    ]
    return [
        ", ".join(
            f"{axis.name} = {column[k] if column.dtype.kind in 'UOT' else axis.text(column[k], 4)}"
            for axis, column in columns
        )
        for k in range(runs.size)
    ]
