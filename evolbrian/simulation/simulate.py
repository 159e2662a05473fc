"""`simulate`: one neuron model under a stimulus, across parameters and repeats."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from brian2 import second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.engine.execution import Execution
from evolbrian.engine.gpu import gpu_batch
from evolbrian.engine.job import Cost, check_result_size, count_steps, float_type
from evolbrian.engine.noise import trial_keys
from evolbrian.engine.population import KEYS, SPIKES, model_operations, model_values
from evolbrian.errors import check_choice
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.model import Neuron
from evolbrian.model.group import check_time_step
from evolbrian.model.quantities import positive_setting
from evolbrian.results.files import delivered, labelled, provenance
from evolbrian.results.simulation import Simulation
from evolbrian.simulation.grid import Grid, Sweep, swept_values
from evolbrian.simulation.stimulated import stimulate
from evolbrian.simulation.stimuli import as_stimuli
from evolbrian.simulation.sweep_job import (
    GROUP,
    SweepJob,
    SweepPlan,
    SweepResult,
    SweepShard,
    check_spike_times,
)
from evolbrian.simulation.sweep_settings import (
    RESERVED,
    array_stimuli,
    count_repeats,
    first_sample,
    swept_dimensions,
    traced_names,
)
from evolbrian.simulation.time_step import resolved
from evolbrian.storage import PathLike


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
        duration: The simulated time, with its unit.
        stimulus: A stimulus or a list of them; a number is constant, and an array has one value
            a step.
        record: The variables to trace; by default all state variables.
        sweep: Values by name, for parameters of the model or the stimulus, or for the initial
            value of a state variable. Each becomes an axis. `Points` pairs values instead.
        repeats: Runs with independent noise, along the axis `repeat`.
        parameters, initial: Other values for parameters, and for where state variables start.
        threshold: What counts as a spike in a model with no reset, such as "v > 0*mV".
        spike_times: False keeps only counts and rates, which saves memory in large sweeps.
        dt: The time step; by default the model's own. If it has none, 0.1 ms, divided further
            where a model with no reset needs that.
        record_dt: The time between samples; by default `dt`, before any such division.
        record_from: The time of the first sample; by default 0.
        seed: Fixes the noise. By default one is drawn, and kept in the result.
        dtype: "float64" or "float32".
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
    neuron = as_neuron(neuron, {**(parameters or {}), **(initial or {})}, swept_values(sweep))
    for name in initial or ():
        check_choice("state variable", name, neuron.states)
    neuron = counting_spikes(neuron, threshold)
    stated = neuron.dt if dt is None else dt
    step = DEFAULT_DT if stated is None else positive_setting("dt", stated, second)
    check_time_step(neuron, step)
    steps = count_steps("duration", duration, step)
    precision = float_type(dtype)
    execution = Execution(backend, workers, progress, seed, executor, out)

    stimulated = stimulate(neuron, as_stimuli(stimulus), steps * step * second)
    samples = array_stimuli(stimulated, steps, step)
    grid = Grid.of(sweep, count_repeats(repeats, samples), partial(swept_dimensions, stimulated))
    columns, cells = grid.columns(), grid.size
    parts = 1
    if stated is None:
        stimulated, parts = resolved(stimulated, columns, step)
        samples = {name: item.held_for(step) for name, item in samples.items()}
        steps = count_steps("duration", duration, step := step / parts)
    every = parts if record_dt is None else count_steps("record_dt", record_dt, step)
    traced = traced_names(
        stimulated.neuron, neuron.states if record is None or record is True else record
    )
    sample_steps = range(first_sample(record_from, step, steps), steps, every)
    size = len(traced) * cells * len(sample_steps) * np.dtype(precision).itemsize
    check_result_size("The traces", size, "Record fewer variables, or set record_dt.")

    model = stimulated.swept(columns, step).neuron
    values = model_values(model, GROUP)
    by_cell = {name: value for name, value in values.items() if _varies(model, name)}
    point, repeat = grid.identities()
    by_cell |= zip(KEYS, trial_keys(execution.seed, point, repeat), strict=True)
    wants_times = spike_times and neuron.threshold is not None

    def plan_for(chosen: str) -> SweepPlan:
        return SweepPlan(
            step,
            precision,
            *_batch_and_window(chosen, cells, len(traced) + len(samples)),
            neuron=_without_values(model),
            code=stimulated.code,
            start_code=stimulated.start_code,
            written=stimulated.values,
            samples=tuple((name, item.values.ndim == 2) for name, item in samples.items()),
            record=(*(stimulated.totals.get(n, n) for n in traced), *[SPIKES] * wants_times),
        )

    operations = model_operations(model, stimulated.code) + 8 * len(traced)
    plan = execution.choose(plan_for, Cost(operations / 30, operations), cells, steps)
    constants = {name: value for name, value in values.items() if name not in by_cell}
    traces = np.empty((len(traced), cells, len(sample_steps)), precision)
    counts, spike_steps = np.empty(cells, np.int64), {}

    def shard_of(part: range) -> SweepShard:
        chosen = slice(part.start, part.stop)
        return SweepShard({name: value[chosen] for name, value in by_cell.items()}, repeat[chosen])

    def collect(part: range, result: SweepResult) -> None:
        traces[:, part.start : part.stop] = result.traces
        counts[part.start : part.stop] = result.counts
        spike_steps[part.start] = result.spike_steps
        check_spike_times(wants_times * cells * int(result.counts.max()))

    execution.run(SweepJob(plan, constants, steps, samples, sample_steps), cells, shard_of, collect)

    coordinates, variables = grid.coordinates(), {}
    for name, trace in zip(traced, traces, strict=True):
        label = f"{name}_trace" if name in (*coordinates, *RESERVED) else name
        variables[label] = grid.laid_out(trace, model.dimensions(name), "time")
    if neuron.threshold is not None:
        variables["spike_count"] = grid.laid_out(counts, DIMENSIONLESS)
        variables["firing_rate"] = grid.laid_out(counts / (steps * step), second.dim**-1)
    if wants_times:
        padded = _padded(
            counts, np.concatenate([spike_steps[key] for key in sorted(spike_steps)]) * step
        )
        variables["spike_times"] = grid.laid_out(padded, second.dim, "spike")
    if traced:
        times = np.arange(sample_steps.start, steps, every) * step
        coordinates["time"] = labelled("time", np.round(times, 12), second.dim)
    settings = {
        "neuron": neuron.to_json(),
        "stimuli": [item.to_json() for item in stimulated.stimuli.values()],
        "duration_ms": steps * step * 1e3,
        "dt_ms": step * 1e3,
        "method": model.method,
        "dtype": precision.__name__,
    }
    return delivered(Simulation(variables, coordinates, provenance(settings, execution)), execution)


def _batch_and_window(backend: str, cells: int, windowed_arrays: int) -> tuple[int, int]:
    """Compiled backends have few sizes, so that most sweeps of a model share a build."""
    if backend == "numpy":  # it runs a whole batch even if a part is in use
        return math.ceil(cells / math.ceil(cells / 8192)), 256
    if backend == "cuda":
        return gpu_batch(1, trial_bytes=8 * 256 * (windowed_arrays + 1)), 256
    return (8, 8192) if cells <= 8 else (512, 256)


def _without_values(model: Neuron) -> Neuron:
    """Swept values reach a worker with its shards, so the plan need not carry them all."""
    values = model.parameters | model.initial
    return model.with_parameters(
        **{name: item[:1] for name, item in values.items() if np.ndim(item)}
    )


def _varies(model: Neuron, array: str) -> bool:
    name = array.removeprefix(f"{GROUP}.").removeprefix("_start_")
    return bool(np.ndim((model.parameters | model.initial)[name]))


def _padded(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    padded = np.full((len(counts), counts.max()), np.nan)
    padded[np.arange(padded.shape[1]) < counts[:, None]] = values
    return padded
