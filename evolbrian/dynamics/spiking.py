"""Diagrams of spiking and oscillation, from batched runs of `simulate`.

They take a model and `parameters` as `continuation` does. With no `duration`, each point runs until
it has settled. Further options, such as `dt` or `seed`, go to `simulate`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from brian2 import second

from evolbrian.dynamics.firing import (
    REGIMES,
    measure_firing,
    noisy_regimes,
    packed,
)
from evolbrian.dynamics.settling import Columns, Lengths, Measure, Outcome, Settler
from evolbrian.dynamics.steadiness import Question, Verdict, Window
from evolbrian.dynamics.units import check_known
from evolbrian.errors import ModelError, SettingError, check_choice, unknown_name
from evolbrian.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.model.checks import equations_text
from evolbrian.model.ports import Port, check_unused, connect
from evolbrian.model.quantities import as_quantity, unit_name
from evolbrian.results import style
from evolbrian.results.axes import RATE, TIME, Axis, axis_of
from evolbrian.results.result import PlainResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_PATTERN = Question(pattern=True, scatter=0.05)
_LATCH = "value_at_reset"
_TIMES = ("duration", "transient", "max_duration")
_OWN_OPTIONS = (*_TIMES, "hysteresis", "threshold", "parameters")
_PASSED_ON = {"stimulus", "dt", "seed", "dtype", "backend", "workers", "executor", "progress"}
_DIRECTIONS: dict[str, dict[str, Any]] = {
    "up": {"color": style.BLUE, "marker": ">", "label": "from below"},
    "down": {"color": style.ORANGE, "marker": "<", "label": "from above", "mfc": "none", "ms": 7},
}
_REGIME_COLOURS = ("#eef0f2", "#b7d9ee", style.BLUE, style.PURPLE, style.ORANGE, style.GREEN)
_UNSETTLED: dict[str, Any] = {"marker": "x", "ls": "", "color": "#c0152f", "label": "not settled"}


class Simulated(PlainResult):
    """`data` has the coordinates `settled` and `run_time`, with one entry a point."""

    @property
    def axes(self) -> list[Axis]:
        """The swept parameters, then what was measured."""
        measured = next(iter(self.data.values()))
        swept = [self.data[name] for name in measured.dims if name not in ("direction", "spike")]
        return [Axis.of(item) for item in (*swept, measured)]

    def __repr__(self) -> str:
        moving, count = int((~self.data["settled"]).sum()), self.data["settled"].size
        remark = f": {moving} of {count} points have not settled" if moving else ""
        return f"{self.name}{remark}\n{self.data!r}"

    def _prepared(self, ax: "Axes | None", y_label: str) -> tuple["Axes", np.ndarray]:
        x = self.axes[0]
        return style.prepared(ax, x.label, y_label, self.name), x.shown(self.data[x.name])

    def _draw(self, ax: "Axes", x: np.ndarray, values: np.ndarray, **look: Any) -> None:
        """One line, or one for each direction."""
        looks = _DIRECTIONS.values() if values.ndim == 2 else [{"color": style.BLUE, "marker": "o"}]
        order = np.argsort(x)
        for row, own in zip(np.atleast_2d(values), looks, strict=True):
            ax.plot(x[order], row[order], **{"ms": 4, "lw": 1, **own, **look})
        self._mark_unsettled(ax, x, values)

    def _mark_unsettled(self, ax: "Axes", x: np.ndarray, heights: np.ndarray | None = None) -> None:
        """At their heights, or else along the foot of the plot."""
        moving = ~self.data["settled"].values
        across = np.broadcast_to(x, moving.shape)[moving]
        if moving.any() and heights is None:
            foot = ax.get_xaxis_transform()
            ax.plot(across, np.full(len(across), 0.03), transform=foot, **_UNSETTLED)
        elif moving.any() and heights is not None:
            ax.plot(across, heights[moving], ms=9, zorder=4, **_UNSETTLED)
        style.add_legend(ax, frameon=bool(moving.any()))


class Curves(Simulated):
    """`data.rate`, with the coordinate `regime`."""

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

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        return super().to_pandas(table).dropna(ignore_index=True)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        y = self.axes[1]
        ax, x = self._prepared(ax, y.label)
        (values,) = map(y.shown, self.data.values())
        across = np.broadcast_to(x[:, None], values.shape).ravel()
        ax.plot(across, values.ravel(), ".", ms=2, mew=0, color=style.INK, rasterized=True)
        if np.isnan(values).all():
            style.say_empty(ax, "no spikes after the transient")
        self._mark_unsettled(ax, x)
        return ax


class SetPoint(Simulated):
    """`data.value` and `data.rate`, which are NaN where they have not settled."""

    kind = "set point"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        y = self.axes[1]
        ax, x = self._prepared(ax, f"set point of {y.label}")
        self._draw(ax, x, y.shown(self.data["value"]))
        self._mark_unsettled(ax, x)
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
            ax.figure.colorbar(mesh, ax=ax, label=RATE.label)
        else:
            codes = np.argmax(cells[..., None] == np.array(REGIMES), axis=-1)
            look: dict[str, Any] = {"cmap": ListedColormap(_REGIME_COLOURS), "rasterized": True}
            mesh = ax.pcolormesh(*grid, codes, vmin=-0.5, vmax=len(REGIMES) - 0.5, **look)
            ax.figure.colorbar(mesh, ax=ax).set_ticks(range(len(REGIMES)), labels=REGIMES)
        across, along = np.nonzero(~self.data["settled"].values)
        if len(across):
            size = np.clip(200 / max(cells.shape), 3, 8)
            edged = {"marker": "X", "ms": size, "mec": "white", "mew": size / 12}
            ax.plot(x[across], up[along], **_UNSETTLED | edged)
            style.add_legend(ax, frameon=True)
        return ax


class _Sweep:
    """A model, the values to run it at, and the options of a diagram."""

    def __init__(self, model: Model, sweep: Values, options: dict[str, Any]) -> None:
        for name in sorted(options.keys() - {*_PASSED_ON, *_OWN_OPTIONS}):
            raise SettingError(unknown_name("option", name, [*_PASSED_ON, *_OWN_OPTIONS]))
        swept = {n: as_quantity(n, v, error=SettingError).reshape(-1) for n, v in sweep.items()}
        for name, values in swept.items():
            if not values.size:
                raise SettingError(f"Give one or more values of {name}.")
        neuron = as_neuron(model, options.get("parameters"), {n: v[-1] for n, v in swept.items()})
        for name in swept:
            check_known(neuron, name)
            neuron.with_parameters(**{name: swept[name]})  # refuses values outside its domain
        held = [Port(name, mode="hold") for name in swept if name in neuron.states]
        self.neuron = counting_spikes(connect(neuron, held).neuron, options.get("threshold"))
        self.swept = {name: np.asarray(values) for name, values in swept.items()}
        self.hysteresis = bool(options.get("hysteresis"))
        if self.hysteresis and len(swept) > 1:
            raise SettingError("hysteresis needs a diagram in one parameter.")
        self.lengths = Lengths.of(*map(options.get, _TIMES))
        self.options = {name: options[name] for name in options.keys() & _PASSED_ON}

    def variable(self, name: str | None) -> str:
        first = next(iter(self.neuron.states), None)
        return check_choice("variable", name or first, self.neuron.equations)

    def settler(self, question: Question) -> Settler:
        if question.spikes and self.neuron.threshold is None:
            raise ModelError(
                f"{self.neuron.name} has no threshold. Give one, as in threshold='v > 0*mV'."
            )
        return Settler(self.neuron, question, self.lengths, self.options)

    def run(self, settler: Settler, measure: Measure) -> Outcome:
        if self.hysteresis:
            return settler.from_both_ends(*next(iter(self.swept.items())), measure)
        grids = np.meshgrid(*self.swept.values(), indexing="ij")
        return settler.settle(dict(zip(self.swept, map(np.ravel, grids), strict=True)), measure)

    def firing(self, question: Question) -> xr.Dataset:
        """The rate and the regime."""
        settler = self.settler(question)

        def measure(window: Window, verdict: Verdict) -> Columns:
            found = _firing(window, verdict)
            if settler.is_noisy:
                goes_on = found["regime"] >= REGIMES.index("tonic")
                found["regime"][goes_on] = noisy_regimes(window.late_spikes[goes_on])
            found["regime"][verdict.oscillates] = REGIMES.index("oscillating")
            return found

        outcome = self.run(settler, measure)
        regimes = np.array(REGIMES)[outcome.values["regime"]]
        regimes[(regimes == "silent") & outcome.has_fired] = "transient"
        outcome.values["regime"] = regimes
        return self.data(outcome, rate=RATE, regime=None)

    def data(self, outcome: Outcome, **axes: Axis | None) -> xr.Dataset:
        """What was measured under these names, on the axes of the sweep and perhaps of spikes."""
        coordinates: dict[str, Any] = {"direction": ["up", "down"]} if self.hysteresis else {}
        shape = (*[2] * self.hysteresis, *map(len, self.swept.values()))
        for name, values in self.swept.items():
            if name in (*axes, *coordinates, "settled", "run_time", "spike"):
                raise SettingError(f"The result needs the name {name!r}: rename the parameter.")
            coordinates[name] = axis_of(self.neuron, name, values).labelled(name, values)
        dims, variables = tuple(coordinates), {}
        for name, axis in axes.items():
            values = outcome.values[name]
            values = (packed(values) if values.ndim > 1 else values).reshape(
                shape + (-1,) * (values.ndim - 1)
            )
            own = (*dims, "spike")[: values.ndim]
            variables[name] = axis.labelled(own, values) if axis else (own, values)
        coordinates["settled"] = (dims, outcome.settled.reshape(shape))
        run_time = Axis("run time", "second", 1.0, second.dim)
        coordinates["run_time"] = run_time.labelled(dims, outcome.run_time.reshape(shape))
        return xr.Dataset(variables, coordinates, {**outcome.attrs, "name": self.neuron.name})


def fi_curve(
    model: Model, parameter: str, values: Any, *, hysteresis: bool = True, **options: Any
) -> Curves:
    """The firing rate against a parameter, or against a state variable that is held still.

    With `hysteresis`, each value is approached once from the lowest and once from the highest,
    along the axis `direction`. Without, the parameter is switched on at the start. `options` are
    `duration`, `transient`, `max_duration`, `threshold`, `parameters`, and those of `simulate`
    such as `dt`.

    Example:
        >>> curve = fi_curve("if", "I", [0.25, 0.5], hysteresis=False, progress=False)
        >>> curve.data.rate.values.round(6), curve.data.settled.values
        (array([250., 500.]), array([ True,  True]))
    """
    sweep = _Sweep(model, {parameter: values}, options | {"hysteresis": hysteresis})
    return Curves(sweep.firing(Question()).set_coords("regime"))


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
    sweep = _Sweep(model, {parameter: values}, options | {"hysteresis": hysteresis})
    name = sweep.variable(variable)

    def measure(window: Window, verdict: Verdict) -> Columns:
        return {"low": window.traces[name].min(axis=-1), "high": window.traces[name].max(axis=-1)}

    outcome = sweep.run(sweep.settler(Question(spikes=False, variables=(name,))), measure)
    shown = axis_of(sweep.neuron, name, outcome.values["high"])
    return Envelope(sweep.data(outcome, low=shown, high=shown))


def interval_diagram(model: Model, parameter: str, values: Any, **options: Any) -> Scatter:
    """Every interspike interval against a parameter, which shows period doubling and bursts."""
    sweep = _Sweep(model, {parameter: values}, options)

    def measure(window: Window, verdict: Verdict) -> Columns:
        return {"interval": packed(np.diff(window.late_spikes))}

    outcome = sweep.run(sweep.settler(_PATTERN), measure)
    return Scatter(sweep.data(outcome, interval=TIME._replace(name="interspike interval")))


def reset_diagram(
    model: Model, parameter: str, values: Any, variable: str, **options: Any
) -> Scatter:
    """The value of a variable just after each reset, against a parameter."""
    sweep = _Sweep(model, {parameter: values}, options)
    neuron, name = sweep.neuron, sweep.variable(variable)
    if neuron.threshold is not None:
        # The variable moves on between samples, but a copy of it waits for the next one.
        check_unused(neuron, [_LATCH])
        copy = f"{_LATCH} : {unit_name(neuron.dimensions(name))}"
        sweep.neuron = neuron.derive(
            equations=f"{equations_text(neuron.equations)}\n{copy}",
            reset=f"{neuron.reset or ''}\n{_LATCH} = {name}",
        )

    def measure(window: Window, verdict: Verdict) -> Columns:
        samples = np.searchsorted(window.time, window.late_spikes + 0.999 * window.dt)
        is_sampled = np.diff(samples, append=len(window.time)) > 0
        after = np.take_along_axis(window.traces[_LATCH], samples * is_sampled, axis=-1)
        return {
            "value": packed(np.where(is_sampled & np.isfinite(window.late_spikes), after, np.nan))
        }

    outcome = sweep.run(sweep.settler(replace(_PATTERN, variables=(name,))), measure)
    shown = axis_of(neuron, name, outcome.values["value"])
    return Scatter(sweep.data(outcome, value=shown._replace(name=f"{name} after the reset")))


def regime_map(model: Model, sweep: Values, **options: Any) -> RegimeMap:
    """The rate and the firing regime for every pair of values, as in `{"I": ..., "a": ...}`."""
    if not isinstance(sweep, Mapping) or len(sweep) != 2:
        raise SettingError('Give the values of two parameters, as in {"I": [...], "a": [...]}.')
    grid = _Sweep(model, sweep, options)
    return RegimeMap(grid.firing(Question(scatter=0.05)))


def set_point(
    model: Model, parameter: str, values: Any, variable: str = "E", **options: Any
) -> SetPoint:
    """Where homeostasis takes a slow variable and the rate. A run that still drifts gives NaN."""
    sweep = _Sweep(model, {parameter: values}, options)
    name = sweep.variable(variable)

    def measure(window: Window, verdict: Verdict) -> Columns:
        mean = np.array_split(window.traces[name], 2, axis=-1)[-1].mean(axis=-1)
        return {"value": mean, "rate": _firing(window, verdict)["rate"]}

    outcome = sweep.run(sweep.settler(Question(variables=(name,), drift=0.01)), measure)
    for column in outcome.values.values():
        column[~outcome.settled] = np.nan
    shown = axis_of(sweep.neuron, name, outcome.values["value"])
    return SetPoint(sweep.data(outcome, value=shown, rate=RATE))


def _firing(window: Window, verdict: Verdict) -> Columns:
    firing = measure_firing(window.spike_times, window.start, window.stop, window.dt)
    return {
        "rate": np.where(np.isfinite(verdict.rate), verdict.rate, firing.rate),
        "regime": firing.regime,
    }
