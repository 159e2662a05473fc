"""Sweeps of one cell or model, each with its stimulus."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from brian2 import Quantity, second, volt

from evolbrian.errors import DataError, SettingError, check_choice
from evolbrian.model.quantities import as_quantity, parse_quantity, positive_setting
from evolbrian.model.unit_symbols import as_expression
from evolbrian.results import style
from evolbrian.results.axes import TIME, Axis
from evolbrian.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLAMPS = ("current", "voltage")
SPIKE_LEVEL, _REARMED = -0.02, -0.025  # in volts; the first is eFEL's
_SMALLEST_RESET = 0.004  # no membrane falls so far within one sample
_SHORTEST_PLATEAU = 5e-4


class Recording(Result):
    """`voltage` and `current` have a row for each sweep, and a sample each `dt`.

    Args:
        voltage: None if only the spikes are known. A shorter sweep ends in NaN.
        spike_times: A list for each sweep. By default, the upward crossings of -20 mV or, in the
            trace of a model that is reset before it gets there, its resets.
        clamp: Which of the two was imposed, "current" or "voltage".
        currents: Named parts of the current, by name.
    """

    kind = "recording"

    def __init__(
        self,
        voltage: Any,
        current: Any,
        dt: Any,
        *,
        spike_times: Sequence[Any] | None = None,
        clamp: str = "current",
        currents: Mapping[str, Any] | None = None,
        name: str = "the recording",
    ) -> None:
        self.clamp, self.name = check_choice("clamp", clamp, CLAMPS), name
        self.dt = positive_setting("dt", dt, second)
        self.current = _rows("current", current)
        if voltage is None and spike_times is None:
            raise SettingError("A recording needs its voltage, or else its spike_times.")
        unknown = np.full(self.current.shape, np.nan) * volt
        self.voltage = unknown if voltage is None else _rows("voltage", voltage)
        self.currents = {key: _rows(key, item) for key, item in (currents or {}).items()}
        if self.voltage.shape != self.current.shape:
            raise SettingError(
                f"voltage has the shape {self.voltage.shape}, but current {self.current.shape}."
            )
        if not np.isfinite(np.asarray(self.command)).all():
            raise DataError(f"The stimulus of {name} has values that are missing or not finite.")
        if spike_times is None:
            spike_times = self._detected_spikes()
        if len(spike_times) != len(self):
            raise SettingError(f"spike_times must have a list for each of the {len(self)} sweeps.")
        #: In seconds, for each sweep.
        self.spikes = [
            np.sort(np.asarray(as_quantity("spike_times", times, second.dim, SettingError)).ravel())
            for times in spike_times
        ]

    def __len__(self) -> int:
        return len(self.current)

    def __getitem__(self, sweeps: Any) -> Self:
        """Some of the sweeps, counted from 0."""
        try:
            chosen = np.atleast_1d(np.arange(len(self))[sweeps])
        except IndexError:
            raise SettingError(
                f"{self.name} has the sweeps 0 to {len(self) - 1}, not {sweeps!r}."
            ) from None
        return type(self)(
            self.voltage[chosen],
            self.current[chosen],
            self.dt * second,
            spike_times=[self.spikes[sweep] * second for sweep in chosen],
            clamp=self.clamp,
            currents={key: item[chosen] for key, item in self.currents.items()},
            name=self.name,
        )

    def __repr__(self) -> str:
        sweeps = f"{len(self)} sweeps of {TIME.text(self.duration)}"
        return f"Recording({self.name}: {sweeps} in {self.clamp} clamp)"

    @property
    def command(self) -> Quantity:
        return self.current if self.clamp == "current" else self.voltage

    @property
    def times(self) -> np.ndarray:
        return np.arange(self.current.shape[1]) * self.dt

    @property
    def duration(self) -> float:
        return float(self.current.shape[1] * self.dt)

    @property
    def spike_counts(self) -> np.ndarray:
        return np.array([len(times) for times in self.spikes])

    def require(self, clamp: str, purpose: str) -> Self:
        if self.clamp != clamp:
            raise DataError(
                f"{purpose} needs a recording in {clamp} clamp, but {self.name} is in "
                f"{self.clamp} clamp."
            )
        if not np.asarray(self.command).any() or (
            len(self) > 1 and not np.ptp(np.asarray(self.command))
        ):
            raise DataError(f"{self.name} has no stimulus: its {clamp} never changes.")
        return self

    def epochs(self) -> list[range]:
        """The samples of each stretch in which no sweep's command changes, after the first change.

        A command with no such stretch, such as a chirp, is one epoch.
        """
        command = np.asarray(self.command)
        # A command that was measured has noise, which is no change.
        steps = np.abs(np.diff(command, axis=1)).max(axis=0)
        noise = 5 * np.median(steps)
        changes = np.flatnonzero(steps > (noise if noise < 0.2 * steps.max() else 0)) + 1
        edges = [*(changes if changes.size else [0]), command.shape[1]]
        stretches = map(range, edges, edges[1:])
        long = [item for item in stretches if len(item) * self.dt >= _SHORTEST_PLATEAU]
        is_steps = long and long[0].start - edges[0] <= len(long[0])
        return long if is_steps else [range(edges[0], edges[-1])]

    def levels(self, epoch: range) -> np.ndarray:
        """The command of each sweep in an epoch, in SI units."""
        return np.asarray(self.command)[:, epoch.start : epoch.stop].mean(axis=1)

    def axis(self, name: str) -> Axis:
        values = self.voltage if name == "voltage" else self.current
        return Axis.suiting(name, values.dim, np.asarray(values)[:, :: 1 + values.size // 10**5])

    def _detected_spikes(self) -> list[Quantity]:
        if self.clamp == "voltage":
            return [np.zeros(0) * second] * len(self)
        if self.voltage.dim != volt.dim:
            raise SettingError("Give the voltage a unit, or give spike_times.")
        traces = np.asarray(self.voltage)
        find = _crossings if (traces >= SPIKE_LEVEL).any() else _resets
        return [find(trace) * self.dt * second for trace in traces]

    @property
    def data(self) -> xr.Dataset:
        both = ("sweep", "time")
        spikes = np.full((len(self), self.spike_counts.max()), np.nan)
        spikes[np.arange(spikes.shape[1]) < self.spike_counts[:, None]] = np.concatenate(
            self.spikes
        )
        traces = {"voltage": self.voltage, "current": self.current, **self.currents}
        variables = {
            key: self.axis(key if key == "voltage" else "current")
            ._replace(name=key)
            .labelled(both, values)
            for key, values in traces.items()
        }
        variables["spike_times"] = TIME.labelled(("sweep", "spike"), spikes)
        coordinates = {
            "sweep": ("sweep", np.arange(len(self)), {"units": "1"}),
            "time": TIME.labelled("time", self.times),
        }
        attrs = {"clamp": self.clamp, "name": self.name, "dt": self.dt}
        return xr.Dataset(variables, coordinates, attrs)

    def tables(self) -> dict[str, xr.Dataset]:
        data = self.data
        return {"traces": data.drop_vars("spike_times"), "spikes": data[["spike_times"]]}

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        (data,) = parts
        traces = {str(key): with_unit(data[key]) for key in data if key != "spike_times"}
        return cls(
            traces.pop("voltage"),
            traces.pop("current"),
            data.attrs["dt"] * second,
            spike_times=[row[np.isfinite(row)] * second for row in data.spike_times.values],
            clamp=data.attrs["clamp"],
            currents=traces,
            name=data.attrs["name"],
        )

    def plot(self, show: str | None = None, ax: "Axes | None" = None, **line: Any) -> "Axes":
        """Draw the response of each sweep, or else "voltage", "current" or a named current."""
        traces = {"voltage": self.voltage, "current": self.current, **self.currents}
        show = check_choice("trace", show or CLAMPS[self.clamp == "current"], traces)
        axis = Axis.suiting(show, traces[show].dim, np.asarray(traces[show]))
        ax = style.prepared(ax, TIME.label, axis.label, self.name)
        for sweep, trace in enumerate(axis.shown(traces[show])):
            shade: dict[str, Any] = {
                "color": style.BLUE,
                "alpha": 0.35 + 0.65 * (sweep + 1) / len(self),
                "lw": 0.8,
            }
            ax.plot(TIME.shown(self.times), trace, **shade | line)
        return ax


def with_unit(values: xr.DataArray) -> Quantity:
    unit = parse_quantity(as_expression(values.attrs.get("units", "1")))
    return Quantity(values.values, dim=unit.dim, force_quantity=True)


def _rows(name: str, values: Any) -> Quantity:
    try:
        given = Quantity(values, force_quantity=True)
        rows = np.atleast_2d(np.asarray(given, float))
    except (TypeError, ValueError):
        raise SettingError(f"{name} must be an array with a row for each sweep.") from None
    if rows.ndim != 2 or not len(rows) or rows.shape[1] < 2:
        raise SettingError(f"{name} must have a row of samples for each sweep, not {rows.shape}.")
    return Quantity(rows, dim=given.dim, force_quantity=True)


def _crossings(trace: np.ndarray) -> np.ndarray:
    """In samples. Noise on a slow flank must not make one spike two."""
    decided = np.flatnonzero((trace >= SPIKE_LEVEL) | (trace < _REARMED))
    is_high = trace[decided] >= SPIKE_LEVEL
    after = decided[1:][is_high[1:] & ~is_high[:-1]]
    return after - (trace[after] - SPIKE_LEVEL) / (trace[after] - trace[after - 1])


def _resets(trace: np.ndarray) -> np.ndarray:
    """A fall within one sample after a rise, which does not go on and is not undone at once."""
    steps = np.diff(trace)
    least = max(_SMALLEST_RESET, 10 * np.nanmedian(np.abs(steps)))
    falls = np.flatnonzero(steps[1:-1] < -least) + 1
    is_alone = np.abs(steps[falls + 1]) < -steps[falls] / 3
    return falls[is_alone & (steps[falls - 1] > steps[falls] / 3)] + 0.5
