"""`simulate`: one neuron model under a stimulus, across parameters and repeats."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from brian2 import second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.codegen.step import SPIKES
from evolbrian.engine.execution import Execution
from evolbrian.engine.job import float_type
from evolbrian.errors import SettingError, check_choice, unknown_name
from evolbrian.forms import Model, Values, as_neuron, counting_spikes
from evolbrian.model import Neuron
from evolbrian.results.files import delivered, labelled, provenance
from evolbrian.results.simulation import Simulation
from evolbrian.simulation.grid import Grid, Sweep, swept_values
from evolbrian.simulation.stages import as_stages
from evolbrian.simulation.stimulated import applied_stimuli, stimulate
from evolbrian.simulation.stimuli import count_repeats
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
    """For one neuron model; `evolbrian.simulating` has the public call and its arguments."""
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
    grid = Grid.of(
        sweep, count_repeats(repeats, stimulated.samples.values()), stimulated.dimensions_to_sweep
    )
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
