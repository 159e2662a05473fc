"""`eigenvalues_over_time`: the eigenvalues of a model's equations along a recorded run."""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from brian2 import Hz, NeuronGroup, Quantity, StateMonitor, second

from evolbrian.errors import SettingError
from evolbrian.flow.symbolic import symbol
from evolbrian.flow.system import ENTRIES_AT_ONCE, System, derivative, sorted_eigenvalues
from evolbrian.forms import Model, as_neuron
from evolbrian.model import Neuron
from evolbrian.neurons import BifurcationNeuron
from evolbrian.results import style
from evolbrian.results.axes import EIGENVALUES, TIME
from evolbrian.results.result import PlainResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class EigenvalueTraces(PlainResult):
    kind = "eigenvalue traces"

    @property
    def time(self) -> Quantity:
        return self.data["time"].values * second

    @property
    def eigenvalues(self) -> Quantity:
        """By run (or neuron, or cluster), then by time, then by falling real part."""
        return self.data["eigenvalues"].values * Hz

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the real parts, with the leading one of each run in colour."""
        ax = style.prepared(ax, "time (ms)", "real part of the eigenvalues (1/ms)", self.name)
        time, real = np.asarray(self.time) * 1e3, np.asarray(self.eigenvalues).real / 1e3
        ax.axhline(0, color=style.INK, lw=0.8)
        for run in real.reshape(-1, *real.shape[-2:]):
            ax.plot(time, run[:, 1:], color=style.GREY, lw=1)
            ax.plot(time, run[:, 0], lw=2)
        return ax


def eigenvalues_over_time(model: Model, recording: xr.Dataset | StateMonitor) -> EigenvalueTraces:
    """The eigenvalues of the Jacobian at each recorded moment.

    Args:
        model: The model that was run.
        recording: A result of `simulate`, or a `StateMonitor`. It must hold the variables that
            the Jacobian depends on, and any parameter that a stimulus or synapses change.
            For a group of `BifurcationNeuron`, the result has the eigenvalues of each cluster.
    """
    if isinstance(recording, StateMonitor):
        time, known = np.asarray(recording.t), _monitored(recording)
        neuron = as_neuron(model, varied=dict.fromkeys(known, 0))
        shape: tuple[int, ...] = (len(recording.record), len(time))
        dims: tuple[Any, ...] = ("neuron", "time")
        coordinates: Any = {"neuron": np.array(recording.record)}
    elif isinstance(recording, xr.Dataset) and "time" in recording.dims:
        time, (known, like) = recording["time"].values, _simulated(recording)
        shape, dims, coordinates = like.shape, like.dims, like.coords
        neuron = as_neuron(model, varied=dict.fromkeys(known, 0))
    else:
        raise SettingError("recording must be a StateMonitor, or a result of simulate with traces.")
    system = System(neuron, time=0)
    known["t"] = time

    def evaluate(slopes: list[Any]) -> Iterator[np.ndarray]:
        needed = {str(item) for slope in slopes for item in slope.free_symbols}
        missing = needed & _unrecorded(neuron, recording)
        if missing:
            raise SettingError(
                f"The eigenvalues depend on {', '.join(sorted(missing))}: record that too."
            )
        changes = {
            name: np.broadcast_to(known[name], shape).ravel() for name in needed & known.keys()
        }
        count, function = math.prod(shape), system.compile(slopes)
        chunk = max(1, ENTRIES_AT_ONCE // len(slopes))
        for start in range(0, count, chunk):
            part = {name: values[start : start + chunk] for name, values in changes.items()}
            states = np.zeros((min(chunk, count - start), len(system.names)))
            for k, name in enumerate(system.names):
                states[:, k] = part.get(name, 0)
            yield function(states, part)

    if isinstance(neuron, BifurcationNeuron) and isinstance(recording, StateMonitor):
        slopes = [derivative(system.rates[0], symbol(name)) for name in ("u", "u_others")]
        own, coupling = np.vstack(list(evaluate(slopes))).T.reshape(2, *shape)
        values = _cluster_eigenvalues(neuron, recording, own, coupling)
        dims, coordinates = ("cluster", "time"), {}
    else:
        size = len(system.names)
        slopes = [derivative(rate, symbol(x)) for rate in system.rates for x in system.names]
        parts = [sorted_eigenvalues(part.reshape(-1, size, size)) for part in evaluate(slopes)]
        values = np.vstack(parts).reshape(*shape, size)
    variables = {"eigenvalues": EIGENVALUES.labelled((*dims, "mode"), values)}
    coordinates = {**coordinates, "time": TIME.labelled("time", time)}
    return EigenvalueTraces(xr.Dataset(variables, coordinates, {"name": neuron.name}))


def _monitored(monitor: StateMonitor) -> dict[str, np.ndarray]:
    """The traces, and the present value in each neuron of every parameter that has none."""
    if not len(monitor.t):
        raise SettingError("The monitor holds nothing yet: run the simulation first.")
    source = monitor.source
    group = getattr(source, "source", source)
    known = {}
    for name in group.user_equations.parameter_names:
        column = np.broadcast_to(source.state(name, use_units=False)[:], len(source))
        known[name] = column[monitor.record][:, None]
    return known | {name: np.asarray(getattr(monitor, name)) for name in monitor.record_variables}


def _simulated(result: xr.Dataset) -> tuple[dict[str, np.ndarray], xr.DataArray]:
    """The traces and the swept parameters, with the axes of a trace; and one trace."""
    traces = {str(name): item for name, item in result.data_vars.items() if "time" in item.dims}
    like = next(iter(traces.values()))
    known = {str(name): item for name, item in like.coords.items() if name != "time"}
    known |= {name.removesuffix("_trace"): item for name, item in traces.items()}
    return {n: item.broadcast_like(like).values for n, item in known.items()}, like


def _unrecorded(neuron: Neuron, recording: xr.Dataset | StateMonitor) -> set[str]:
    """What changes during the run, as far as can be told, but has no trace."""
    if isinstance(recording, StateMonitor):
        return set(neuron.states) - set(recording.record_variables)
    stimuli = json.loads(recording.attrs.get("settings", "{}")).get("stimuli", [])
    traced = {str(name).removesuffix("_trace") for name in recording.data_vars}
    return {*neuron.states, *(stimulus["target"] for stimulus in stimuli)} - traced


def _cluster_eigenvalues(
    neuron: BifurcationNeuron, monitor: StateMonitor, own: np.ndarray, coupling: np.ndarray
) -> np.ndarray:
    """Those of the matrix L of each cluster; NaN stands in for members that the last one lacks."""
    count, size = len(monitor.source), neuron.cluster_size
    if not isinstance(monitor.source, NeuronGroup) or not np.array_equal(
        monitor.record, range(count)
    ):
        raise SettingError("The eigenvalues of clusters need the whole group: use record=True.")
    if neuron.promoting != "u":
        coupling = 0 * coupling  # a latched potential does not change between spikes
    values = np.full((-(-count // size), own.shape[1], min(size, count)), np.nan, complex)
    for row, start in zip(values, range(0, count, size), strict=True):
        diagonal, rest = (part[start : start + size].T[..., None] for part in (own, coupling))
        identity = np.eye(members := diagonal.shape[1])
        matrices = diagonal * identity + rest * (1 - identity) / max(members - 1, 1)
        row[:, :members] = sorted_eigenvalues(matrices)
    return values
