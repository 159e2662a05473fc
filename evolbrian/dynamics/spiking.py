"""Diagrams of spiking and oscillation, each from one batched run of `simulate`.

They take a model and `parameters` as `continuation` does, measure after `transient` (by default
the first half of `duration`), and pass further options such as `dt` or `seed` to `simulate`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from brian2 import Hz, second

from evolbrian.dynamics.firing import REGIMES, Firing, late_mean, measure_firing
from evolbrian.dynamics.spiking_results import Curves, Envelope, RegimeMap, Scatter, SetPoint
from evolbrian.dynamics.units import Axis, axis_of, check_known
from evolbrian.errors import ModelError, SettingError, check_choice, unknown_name
from evolbrian.model import Neuron
from evolbrian.model.ports import Port, connect, extend
from evolbrian.model.quantities import as_quantity, positive_setting
from evolbrian.neurons.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.results.files import labelled
from evolbrian.simulation import simulate

_ORIGIN = "approach_origin"
_OWN_OPTIONS = ("duration", "transient", "hysteresis", "threshold", "parameters")
_PASSED_ON = {"stimulus", "dt", "seed", "dtype", "backend", "workers", "executor", "progress"}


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
            name: labelled((*swept, "spike")[: values.ndim], values, dimensions)
            for name, (values, dimensions) in variables.items()
        }
        coordinates = {name: self.result[name].variable for name in swept}
        return xr.Dataset(labelled_variables, coordinates, self.result.attrs)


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
    return Curves(run.neuron.name, run.axes, run.data(rate=(run.firing().rate, Hz.dim)))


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
    late, dimensions = run.late(name), run.neuron.dimensions(name)
    data = run.data(low=(late.min(axis=-1), dimensions), high=(late.max(axis=-1), dimensions))
    return Envelope(run.neuron.name, [*run.axes, axis_of(run.neuron, name, data["high"])], data)


def interval_diagram(model: Model, parameter: str, values: Any, **options: Any) -> Scatter:
    """Every interspike interval against a parameter, which shows period doubling and bursts."""
    run = _run(model, {parameter: values}, **options)
    times = run.result["spike_times"].values
    intervals = _packed(np.diff(np.where(times >= run.start, times, np.nan)))
    shown = Axis("interspike interval", "ms", 1e-3, second.dim)
    return Scatter(run.neuron.name, [*run.axes, shown], run.data(interval=(intervals, second.dim)))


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
    return Scatter(run.neuron.name, [*run.axes, shown], run.data(value=(after, shown.dimensions)))


def regime_map(model: Model, sweep: Values, **options: Any) -> RegimeMap:
    """The rate and the firing regime for every pair of values, as in `{"I": ..., "a": ...}`."""
    if not isinstance(sweep, Mapping) or len(sweep) != 2:
        raise SettingError('Give the values of two parameters, as in {"I": [...], "a": [...]}.')
    run = _run(model, sweep, **options)
    firing = run.firing()
    data = run.data(rate=(firing.rate, Hz.dim))
    data["regime"] = (data["rate"].dims, np.array(REGIMES)[firing.regime])
    return RegimeMap(run.neuron.name, run.axes, data)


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
        value=(mean, shown.dimensions),
        rate=(np.where(settled, run.firing().rate, np.nan), Hz.dim),
    )
    data["settled"] = (parameter, settled)
    return SetPoint(run.neuron.name, [*run.axes, shown], data)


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
