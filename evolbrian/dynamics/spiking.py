"""Diagrams of spiking and oscillation, each from one batched run of `simulate`.

They take a model and `parameters` as `continuation` does, measure after `transient` (by default
the first half of `duration`), and pass further options such as `dt` or `seed` to `simulate`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from brian2 import second

from evolbrian.dynamics.firing import REGIMES, Firing, late_mean, measure_firing
from evolbrian.dynamics.units import check_known
from evolbrian.errors import ModelError, SettingError, check_choice, unknown_name
from evolbrian.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.model import Neuron
from evolbrian.model.ports import Port, connect, extend
from evolbrian.model.quantities import as_quantity, positive_setting
from evolbrian.results import style
from evolbrian.results.axes import RATE, Axis, axis_of
from evolbrian.results.result import Result
from evolbrian.simulation import simulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ORIGIN = "approach_origin"
_OWN_OPTIONS = ("duration", "transient", "hysteresis", "threshold", "parameters")
_PASSED_ON = {"stimulus", "dt", "seed", "dtype", "backend", "workers", "executor", "progress"}
_DIRECTIONS: dict[str, dict[str, Any]] = {
    "up": {"color": style.BLUE, "marker": ">", "label": "from below"},
    "down": {"color": style.ORANGE, "marker": "<", "label": "from above", "mfc": "none", "ms": 7},
}
_REGIME_COLOURS = ("#eef0f2", "#b7d9ee", style.BLUE, style.PURPLE, style.ORANGE)


@dataclass(frozen=True, repr=False)
class Simulated(Result):
    data: xr.Dataset

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        return cls(*parts)

    @property
    def name(self) -> str:
        return str(self.data.attrs["name"])

    @property
    def axes(self) -> list[Axis]:
        """The swept parameters, then what was measured."""
        measured = next(iter(self.data.values()))
        swept = [self.data[name] for name in measured.dims if name not in ("direction", "spike")]
        return [Axis.of(item) for item in (*swept, measured)]

    def __repr__(self) -> str:
        return f"{self.name}\n{self.data!r}"

    def _prepared(self, ax: "Axes | None", y_label: str) -> tuple["Axes", np.ndarray]:
        x = self.axes[0]
        return style.prepared(ax, x.label, y_label, self.name), x.shown(self.data[x.name])

    def _draw(self, ax: "Axes", x: np.ndarray, values: np.ndarray, **look: Any) -> None:
        """One line, or one for each direction."""
        looks = _DIRECTIONS.values() if values.ndim == 2 else [{"color": style.BLUE, "marker": "o"}]
        order = np.argsort(x)
        for row, own in zip(np.atleast_2d(values), looks, strict=True):
            ax.plot(x[order], row[order], **{"ms": 4, "lw": 1, **own, **look})
        style.add_legend(ax)


class Curves(Simulated):
    """`data.rate`."""

    kind = "rate curve"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        ax, x = self._prepared(ax, "firing rate (Hz)")
        self._draw(ax, x, self.data["rate"].values)
        return ax


class Envelope(Simulated):
    """`data.low` and `data.high`."""

    kind = "envelope"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Pass the axes of a bifurcation diagram to add the oscillations to it."""
        y = self.axes[1]
        ax, x = self._prepared(ax, y.label)
        for edge in ("low", "high"):
            self._draw(ax, x, y.shown(self.data[edge]), ls="", zorder=1)
        return ax


class Scatter(Simulated):
    """`data.interval` or `data.value`, along the axis `spike` and padded with NaN."""

    kind = "spike diagram"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        y = self.axes[1]
        ax, x = self._prepared(ax, y.label)
        (values,) = map(y.shown, self.data.values())
        across = np.repeat(x, values.shape[-1])
        ax.plot(across, values.ravel(), ".", ms=2, mew=0, color=style.INK, rasterized=True)
        if not values.size:
            style.say_empty(ax, "no spikes after the transient")
        return ax


class SetPoint(Simulated):
    """`data.value`, `data.rate` and `data.settled`."""

    kind = "set point"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        y = self.axes[1]
        ax, x = self._prepared(ax, f"set point of {y.label}")
        drifting = x[~self.data["settled"].values]
        if len(drifting):
            look: dict[str, Any] = {"color": style.GREY, "transform": ax.get_xaxis_transform()}
            ax.plot(drifting, np.full(len(drifting), 0.03), "x", label="not settled", **look)
        self._draw(ax, x, y.shown(self.data["value"]))
        rate = ax.twinx()
        rate.plot(x, self.data["rate"], "s", ms=4, color=style.ORANGE, mfc="none")
        rate.set_ylim(0, 1.1 * np.nanmax([1, *self.data["rate"].values]))
        rate.set_ylabel("firing rate (Hz)", color=style.ORANGE)
        rate.spines["top"].set_visible(False)
        ax.yaxis.label.set_color(style.BLUE)
        return ax


class RegimeMap(Simulated):
    """`data.rate` and `data.regime`."""

    kind = "regime map"

    def plot(self, show: str = "regime", ax: "Axes | None" = None) -> "Axes":
        """Draw the "regime" or the "rate"."""
        from matplotlib.colors import ListedColormap

        y = self.axes[1]
        values = self.data[check_choice("map", show, ("regime", "rate"))]
        ax, x = self._prepared(ax, y.label)
        up = y.shown(self.data[y.name])
        grid = np.sort(x), np.sort(up)
        cells = values.values[np.ix_(np.argsort(x), np.argsort(up))].T
        if show == "rate":
            mesh = ax.pcolormesh(*grid, cells, cmap="magma", rasterized=True)
            ax.figure.colorbar(mesh, ax=ax, label="firing rate (Hz)")
            return ax
        codes = np.argmax(cells[..., None] == np.array(REGIMES), axis=-1)
        colours = ListedColormap(_REGIME_COLOURS)
        mesh = ax.pcolormesh(*grid, codes, cmap=colours, vmin=-0.5, vmax=4.5, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax).set_ticks(range(len(REGIMES)), labels=REGIMES)
        return ax


@dataclass
class Run:
    """A sweep that has been simulated."""

    neuron: Neuron
    axes: list[Axis]
    result: xr.Dataset
    start: float  # of the measurement, in seconds
    stop: float

    @property
    def dt(self) -> float:
        return json.loads(self.result.attrs["settings"])["dt_ms"] / 1e3

    def firing(self) -> Firing:
        return measure_firing(self.result["spike_times"].values, self.start, self.stop, self.dt)

    def late(self, variable: str) -> np.ndarray:
        trace = self.result.get(f"{variable}_trace", self.result[variable])
        return trace.values[..., np.searchsorted(trace["time"].values, self.start) :]

    def data(self, **variables: tuple[np.ndarray, Any]) -> xr.Dataset:
        """Values with their dimensions, on the axes of the sweep and perhaps one of spikes."""
        swept = [
            name for name in ("direction", *(a.name for a in self.axes)) if name in self.result.dims
        ]
        labelled_variables = {
            name: axis.labelled((*swept, "spike")[: values.ndim], values)
            for name, (values, axis) in variables.items()
        }
        coordinates: dict[str, Any] = {name: self.result[name].variable for name in swept}
        coordinates |= {a.name: a.labelled(a.name, self.result[a.name]) for a in self.axes}
        attrs = {**self.result.attrs, "name": self.neuron.name}
        return xr.Dataset(labelled_variables, coordinates, attrs)


def fi_curve(
    model: Model, parameter: str, values: Any, *, hysteresis: bool = True, **options: Any
) -> Curves:
    """The firing rate against a parameter.

    With `hysteresis`, each value is approached once from the lowest and once from the highest,
    along the axis `direction`. Without, the parameter is switched on at the start. `options` are
    `duration`, `transient`, `threshold`, `parameters`, and those of `simulate` such as `dt`.

    Example:
        >>> fi_curve("if", "I", [0.25, 0.5], hysteresis=False, progress=False).data.rate.values
        array([250., 500.])
    """
    run = _run(model, {parameter: values}, hysteresis=hysteresis, **options)
    return Curves(run.data(rate=(run.firing().rate, RATE)))


def envelope(
    model: Model,
    parameter: str,
    values: Any,
    variable: str | None = None,
    *,
    hysteresis: bool = True,
    **options: Any,
) -> Envelope:
    """The lowest and highest value of a variable, by default the first, against a parameter."""
    run = _run(model, {parameter: values}, [variable], False, hysteresis=hysteresis, **options)
    name = variable or run.neuron.states[0]
    late = run.late(name)
    shown = axis_of(run.neuron, name, late.max(axis=-1))
    return Envelope(run.data(low=(late.min(axis=-1), shown), high=(late.max(axis=-1), shown)))


def interval_diagram(model: Model, parameter: str, values: Any, **options: Any) -> Scatter:
    """Every interspike interval against a parameter, which shows period doubling and bursts."""
    run = _run(model, {parameter: values}, **options)
    times = run.result["spike_times"].values
    intervals = _packed(np.diff(np.where(times >= run.start, times, np.nan)))
    shown = Axis("interspike interval", "ms", 1e-3, second.dim)
    return Scatter(run.data(interval=(intervals, shown)))


def reset_diagram(
    model: Model, parameter: str, values: Any, variable: str, **options: Any
) -> Scatter:
    """The value of a variable just after each reset, against a parameter."""
    run = _run(model, {parameter: values}, [variable], **options)
    late, times = run.late(variable), run.result["time"].values
    steps = np.searchsorted(times[-late.shape[-1] :], run.result["spike_times"].values + run.dt / 2)
    is_recorded = (steps > 0) & (steps < late.shape[-1])
    after = np.take_along_axis(late, np.where(is_recorded, steps, 0), axis=-1)
    after = _packed(np.where(is_recorded, after, np.nan))
    shown = axis_of(run.neuron, variable, after)._replace(name=f"{variable} after the reset")
    return Scatter(run.data(value=(after, shown)))


def regime_map(model: Model, sweep: Values, **options: Any) -> RegimeMap:
    """The rate and the firing regime for every pair of values, as in `{"I": ..., "a": ...}`."""
    if not isinstance(sweep, Mapping) or len(sweep) != 2:
        raise SettingError('Give the values of two parameters, as in {"I": [...], "a": [...]}.')
    run = _run(model, sweep, **options)
    firing = run.firing()
    data = run.data(rate=(firing.rate, RATE))
    data["regime"] = (data["rate"].dims, np.array(REGIMES)[firing.regime])
    return RegimeMap(data)


def set_point(
    model: Model,
    parameter: str,
    values: Any,
    variable: str = "E",
    *,
    duration: Any = 120 * second,
    **options: Any,
) -> SetPoint:
    """Where homeostasis takes a slow variable and the rate. A run that still drifts gives NaN."""
    run = _run(model, {parameter: values}, [variable], duration=duration, **options)
    mean = late_mean(run.late(variable))
    settled, shown = np.isfinite(mean), axis_of(run.neuron, variable, mean)
    data = run.data(
        value=(mean, shown),
        rate=(np.where(settled, run.firing().rate, np.nan), RATE),
    )
    data["settled"] = (parameter, settled)
    return SetPoint(data)


def _run(
    model: Model,
    sweep: Values,
    record: Any = (),
    needs_spikes: bool = True,
    *,
    duration: Any = 1 * second,
    transient: Any = None,
    hysteresis: bool = False,
    threshold: str | None = None,
    parameters: Values | None = None,
    **options: Any,
) -> Run:
    for name in sorted(options.keys() - _PASSED_ON):
        raise SettingError(unknown_name("option", name, [*_PASSED_ON, *_OWN_OPTIONS]))
    swept = {n: as_quantity(n, v, error=SettingError).reshape(-1) for n, v in sweep.items()}
    for name, values in swept.items():
        if not values.size:
            raise SettingError(f"Give one or more values of {name}.")
    neuron = as_neuron(model, parameters, {name: values[-1] for name, values in swept.items()})
    for name in swept:
        check_known(neuron, name)
        neuron.with_parameters(**{name: swept[name]})  # refuses values outside the model's domain
    simulated = counting_spikes(neuron, threshold)
    if needs_spikes and simulated.threshold is None:
        raise ModelError(f"{neuron.name} has no threshold. Give one, as in threshold='v > 0*mV'.")
    record = [check_choice("variable", n or neuron.states[0], neuron.equations) for n in record]
    stop = positive_setting("duration", duration, second)
    start = (
        stop / 2
        if transient is None
        else float(as_quantity("transient", transient, second.dim, SettingError))
    )
    if not 0 <= start < stop or (hysteresis and not start):
        raise SettingError("transient must be a part of the duration.")
    options |= {"record": record, "spike_times": needs_spikes}
    if hysteresis:
        result = _from_both_ends(simulated, swept, stop, start, options)
    else:
        result = simulate(simulated, stop * second, sweep=swept, **options)
    return Run(neuron, [axis_of(neuron, n, v) for n, v in swept.items()], result, start, stop)


def _from_both_ends(
    neuron: Neuron, swept: Values, stop: float, transient: float, options: Values
) -> xr.Dataset:
    """Hold the parameter at an end, move it slowly to its value, and let the neuron settle."""
    ((name, values),) = swept.items()
    if name not in neuron.parameters:
        raise SettingError(f"{name} is a state variable, so it needs hysteresis=False.")
    if name not in neuron.identifiers:
        raise SettingError(f"Sweeping {name} would change nothing: the model does not use it.")
    part = "approach_time"
    # It slows as it arrives, because an attractor near its end is easily knocked away.
    approach = Port(name, f"({_ORIGIN} - {name})*clip(1.2 - 1.5*t/{part}, 0, 1)**2")
    model = extend(neuron, "", {_ORIGIN: values[0], part: transient * second})
    model = connect(model, [approach], total="{}_approaching", latched=True).neuron
    sweep = {_ORIGIN: [values.min(), values.max()], name: values}
    result = simulate(model, stop * second, **{**options, "sweep": sweep})
    return result.rename({_ORIGIN: "direction"}).assign_coords(direction=["up", "down"])


def _packed(values: np.ndarray) -> np.ndarray:
    """Move the NaN of each row to its end, and drop the columns that hold nothing else."""
    is_gap = np.isnan(values)
    packed = np.take_along_axis(values, np.argsort(is_gap, axis=-1, kind="stable"), axis=-1)
    return packed[..., : (~is_gap).sum(axis=-1).max()]
