"""`simulate`, which stands above both the neurons' and the circuits' sweeps."""

from collections.abc import Callable, Sequence
from typing import Any

from brian2 import Network
from brian2.core.namespace import get_local_namespace

from evolbrian import simulation
from evolbrian.engine.execution import Execution
from evolbrian.errors import SettingError
from evolbrian.forms import Model, Values
from evolbrian.model import Neuron
from evolbrian.simulation.grid import Sweep
from evolbrian.simulation.stages import as_stages
from evolbrian.storage import PathLike

# What a circuit's own objects settle, and how.
_OWN_TO_CIRCUITS = {
    "threshold": "its groups have theirs",
    "dt": "its clocks have theirs",
    "record_dt": "give a monitor its own dt",
    "record_from": "select the times from the result",
}


def simulate(
    neuron: Model | Network | Callable[..., Any],
    duration: Any,
    stimulus: Any = None,
    *,
    record: str | Sequence[str] | bool | None = None,
    sweep: Sweep = None,
    repeats: int | None = None,
    parameters: Values | None = None,
    initial: Values | None = None,
    threshold: str | None = None,
    measure: Callable[[Any], Any] | None = None,
    spike_times: bool = True,
    dt: Any = None,
    record_dt: Any = None,
    record_from: Any = None,
    seed: int | None = None,
    dtype: Any = "float64",
    backend: str = "auto",
    workers: int | None = None,
    executor: Any = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> Any:
    """Simulate a neuron or a circuit for every combination of the swept values, in one run.

    Args:
        neuron: A model, a built-in name, a TOML model file, Brian2 `Equations` or a `NeuronGroup`.
            Or a circuit: a Brian2 `Network`, or a function that builds one.
        duration: The simulated time, with its unit, or a list of `Stage`s.
        stimulus: A stimulus or a list of them; a number is constant, and an array has one value
            a sample.
        record: The variables to trace; by default all state variables. For a circuit, the
            monitors to keep; by default all, or none with `measure`.
        sweep: Values by name, for parameters of the model or the stimulus, or for the initial
            value of a state variable. Each becomes an axis. `Points` pairs values instead.
            A circuit has names such as "tau" and "cells[:10].I", and its function's arguments.
        repeats: Runs with independent noise, along the axis `repeat`.
        parameters, initial: Other values for parameters, and for where state variables start.
        threshold: What counts as a spike in a model with no reset, such as "v > 0*mV".
        measure: For a circuit, a function that reduces each trial to numbers, or a dict of them.
        spike_times: False keeps only counts and rates, which saves memory in large sweeps.
        dt: The time step; by default the model's own. If it has none, the step is halved for each
            neuron until its run has converged, and `attrs["settings"]` has the estimated error.
        record_dt: The time between samples; by default `dt` if there is one, else mostly 0.1 ms.
        record_from: The time of the first sample; by default 0.
        seed: Fixes the noise. By default one is drawn, and kept in the result.
        dtype: Of the traces: "float64", or "float32" for half the memory.
        backend: "auto", "numpy", "cpp" or "cuda".
        workers: Processes to use; by default as many cores as the work is worth.
        executor: A `concurrent.futures` executor, a Dask client or a scheduler's address.
        out: A file for the result. Until it is written, finished shards are kept beside it, so
            that the same call resumes a run that was stopped.
        progress: False hides the progress bar and the note about the backend.

    Returns:
        The traces, sampled at the start of each step, with `spike_count`, `firing_rate` and
        `spike_times` (padded with NaN). Values are in SI units, which `attrs["units"]` names.
        For a circuit, `result[name]` has that for each monitor, and what `measure` gave.

    Example:
        >>> from brian2 import ms
        >>> simulate("if", 100 * ms, sweep={"I": [0.25, 0.5]}, progress=False).spike_count.values
        array([25, 50])
    """
    arguments = dict(locals())
    is_model_class = isinstance(neuron, type) and issubclass(neuron, Neuron)
    if not isinstance(neuron, Network) and (is_model_class or not callable(neuron)):
        if arguments.pop("measure") is not None:
            raise SettingError("measure is for circuits: work on the result of a neuron instead.")
        return simulation.simulate(**arguments)

    # A sweep of neurons need not wait for these.
    from evolbrian.circuits.sweeps.protocol import Protocol
    from evolbrian.circuits.sweeps.simulate import simulate_circuit

    for name, remedy in _OWN_TO_CIRCUITS.items():
        if arguments[name] is not None:
            raise SettingError(f"A circuit takes no {name}: {remedy}.")
    if dtype != "float64":
        raise SettingError("A circuit takes no dtype: set Brian2's core.default_float_dtype.")
    if measure is not None and not callable(measure):
        raise SettingError(f"measure must be a function of a trial, not {measure!r}.")
    names = [record] if isinstance(record, str) else record
    protocol = Protocol(
        as_stages(duration),
        stimulus,
        values={**(parameters or {}), **(initial or {})},
        swept={},
        namespace=get_local_namespace(level=1),
        record=None if names is True or (names is None and not measure) else tuple(names or ()),
        spike_times=spike_times,
        measure=measure,
    )
    execution = Execution(backend, workers, progress, seed, executor, out)
    return simulate_circuit(neuron, protocol, sweep, repeats, execution)
