"""`simulate`: one neuron model under a stimulus, across parameters and repeats."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from brian2 import second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.codegen.step import SPIKES
from evolbrian.engine.execution import Execution
from evolbrian.engine.job import float_type
from evolbrian.errors import SettingError, check_choice, check_integer, unknown_name
from evolbrian.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.model import Neuron
from evolbrian.results.files import delivered, labelled, provenance
from evolbrian.results.simulation import Simulation
from evolbrian.simulation.grid import Grid, Sweep, swept_values
from evolbrian.simulation.stages import as_stages
from evolbrian.simulation.stimulated import Stimulated, applied_stimuli, stimulate
from evolbrian.simulation.sweep import Recording, SweepRun
from evolbrian.simulation.timing import Timing
from evolbrian.storage import PathLike

_RESERVED = ("time", "repeat", "spike", "spike_count", "spike_times", "firing_rate")


def simulate(
    neuron: Model,
    duration: Any,
    stimulus: Any = None,
    *,
    record: str | Sequence[str] | bool | None = None,
    sweep: Sweep = None,
    repeats: int | None = None,
    parameters: Values | None = None,
    initial: Values | None = None,
    threshold: str | None = None,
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
) -> Simulation:
    """Simulate a model for every combination of the swept values, in one run.

    Args:
        neuron: A model, a built-in name, a TOML model file, Brian2 `Equations` or a `NeuronGroup`.
        duration: The simulated time, with its unit, or a list of `Stage`s.
        stimulus: A stimulus or a list of them; a number is constant, and an array has one value
            a sample.
        record: The variables to trace; by default all state variables.
        sweep: Values by name, for parameters of the model or the stimulus, or for the initial
            value of a state variable. Each becomes an axis. `Points` pairs values instead.
        repeats: Runs with independent noise, along the axis `repeat`.
        parameters, initial: Other values for parameters, and for where state variables start.
        threshold: What counts as a spike in a model with no reset, such as "v > 0*mV".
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

    Example:
        >>> from brian2 import ms
        >>> simulate("if", 100 * ms, sweep={"I": [0.25, 0.5]}, progress=False).spike_count.values
        array([25, 50])
    """
    swept = swept_values(sweep)
    for name in swept.keys() & _RESERVED:
        raise SettingError(f"The result needs the name {name!r}: rename the parameter.")
    neuron = as_neuron(neuron, {**(parameters or {}), **(initial or {})}, swept)
    for name in initial or ():
        check_choice("state variable", name, neuron.states)
    neuron = counting_spikes(neuron, threshold)
    stages = as_stages(duration)
    timing = Timing.of(neuron, stages[-1][2] * second, dt, record_dt, record_from)
    execution = Execution(backend, workers, progress, seed, executor, out)
    stimulated = stimulate(neuron, applied_stimuli(neuron, stimulus, stages), timing)
    grid = Grid.of(sweep, _count_repeats(repeats, stimulated), stimulated.dimensions_to_sweep)
    traced = _traced(
        stimulated.neuron, neuron.states if record is None or record is True else record
    )
    recording = Recording(traced, spike_times and neuron.threshold is not None, float_type(dtype))
    run = SweepRun(stimulated, grid, timing, recording, execution)
    run.run()

    coordinates, variables = grid.coordinates(), {}
    for name, trace in zip(traced, run.traces, strict=True):
        label = f"{name}_trace" if name in (*coordinates, *_RESERVED) else name
        variables[label] = grid.laid_out(trace, run.model.dimensions(name), "time")
    if neuron.threshold is not None:
        variables["spike_count"] = grid.laid_out(run.counts, DIMENSIONLESS)
        variables["firing_rate"] = grid.laid_out(run.counts / timing.duration, second.dim**-1)
    if recording.spike_times:
        variables["spike_times"] = grid.laid_out(run.spike_times, second.dim, "spike")
    if traced:
        times = np.arange(timing.sampled.start, timing.steps, timing.sampled.step) * timing.dt
        coordinates["time"] = labelled("time", np.round(times, 12), second.dim)
    settings = {
        "neuron": neuron.to_json(),
        "stimuli": stimulated.to_json(),
        "duration_ms": timing.duration * 1e3,
        **run.accuracy,
        "dtype": recording.dtype.__name__,
    }
    return delivered(Simulation(variables, coordinates, provenance(settings, execution)), execution)


def _traced(model: Neuron, record: Any) -> tuple[str, ...]:
    names = dict.fromkeys(
        [record] if isinstance(record, str) else () if record is False else record
    )
    names.pop(SPIKES, None)  # they come anyway
    known = [*model.equations, *model.parameters]
    for name in names.keys() - set(known):
        raise SettingError(unknown_name("variable to record", name, known))
    return tuple(names)


def _count_repeats(repeats: int | None, stimulated: Stimulated) -> int | None:
    counts = {len(item.values) for item in stimulated.samples.values() if item.values.ndim == 2}
    if repeats is not None:
        counts.add(check_integer("repeats", repeats))
    if len(counts) > 1:
        raise SettingError(f"repeats and the rows of the array stimuli differ: {sorted(counts)}.")
    return counts.pop() if counts else None
