"""When and how a neuron fires: thresholds, spike features, phase response and reliability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from brian2 import ms, second

from evolbrian.electrophysiology.current_clamp import is_cell, recorded, steps
from evolbrian.electrophysiology.features import feature_axis, feature_values
from evolbrian.electrophysiology.measurement import Measurement, plain
from evolbrian.electrophysiology.preparation import Preparation
from evolbrian.electrophysiology.recording import Recording, with_unit
from evolbrian.errors import DataError, ModelError, SettingError, check_integer
from evolbrian.model.quantities import as_quantity, positive_setting
from evolbrian.results.axes import RATE, TIME, Axis
from evolbrian.simulation import Noise, Samples
from evolbrian.simulation.bench_stimuli import Kick, Pulse
from evolbrian.simulation.grid import Points

FEATURES = (
    *("spike_count", "time_to_first_spike", "all_ISI_values", "ISI_CV", "adaptation_index2"),
    *("AP_amplitude", "AP_begin_voltage", "spike_half_width", "AHP_depth_abs"),
    *("strict_burst_number", "spikes_per_burst", "strict_burst_mean_freq"),
)
_RUNGS, _MOST_LADDERS = 8, 6  # each rung doubles the current
_DIVISIONS, _REFINEMENTS = 32, 2
_LATEST_SPIKE = 0.05  # seconds after a pulse
_CYCLES = 6  # after a kick
_ORBIT_SECONDS = (0.5, 2, 8, 32)


def rheobase(subject: Any, duration: Any = 1 * second, **options: Any) -> Measurement:
    """The least current that brings a spike, as `rheobase`, with the `latency` of the first.

    For a model, it is that of a step of `duration` from rest, to 0.1%. For a recording, it is the
    least current at which a sweep first fired during its step or ramp.
    """
    length = positive_setting("duration", duration, second)

    def protocol(cell: Preparation) -> Recording:
        resting = cell.require_spikes().calm().at_rest()
        (least,) = least_currents(resting, np.array([length]), waiting=0)
        return steps(resting, cell.current.quantity(least * 2 ** np.linspace(0, 1, 8) ** 2), length)

    recording = recorded(subject, protocol, options).require("current", "Measuring the rheobase")
    epoch, found = recording.epochs()[0], []
    for current, times in zip(np.asarray(recording.current), recording.spikes, strict=True):
        places = times / recording.dt
        for place in places[(places >= epoch.start) & (places < epoch.stop + 1)][:1]:
            found.append((current[min(int(place), epoch.stop - 1)], place - epoch.start))
    if not found:
        raise DataError(f"{recording.name} never fires during its stimulus.")
    currents, latencies = np.array(sorted(found)).T
    axis = _current_axis(subject, options, recording)
    return Measurement.of(
        "Rheobase",
        recording.name,
        {"current": (axis, currents)},
        {"latency": (TIME._replace(name="latency"), latencies * recording.dt)},
        {"rheobase": (axis, currents[0])},
    )


def _current_axis(subject: Any, options: dict[str, Any], recording: Recording) -> Axis:
    own = None if is_cell(subject) else Preparation.of(subject, **options).current
    return (own or recording.axis("current"))._replace(name="current")


def strength_duration(model: Any, widths: Any = None, **options: Any) -> Measurement:
    """The least amplitude, `threshold`, at which a pulse of each `width` brings a spike.

    `rheobase` is that of the longest, and `chronaxie` the width that needs twice as much.
    """
    cell = Preparation.of(model, **options).require_spikes()
    given = np.geomspace(1e-4, 0.2, 16) * second if widths is None else widths
    lengths = np.unique(np.asarray(as_quantity("widths", given, second.dim, SettingError)))
    if lengths[0] <= 0:
        raise SettingError("widths must be positive.")
    least = least_currents(cell.calm().at_rest(), lengths, _LATEST_SPIKE)
    falling = -np.minimum.accumulate(np.log(least))
    chronaxie = np.interp(-np.log(2 * least[-1]), falling, np.log(lengths), left=np.nan)
    axis = cell.current._replace(name="threshold")
    return Measurement.of(
        "Strength and duration",
        cell.neuron.name,
        {"width": (TIME._replace(name="width"), lengths)},
        {"threshold": (axis, least)},
        {"rheobase": (axis, least[-1]), "chronaxie": (TIME, np.exp(chronaxie))},
        xscale="log",
        yscale="log",
    )


def least_currents(cell: Preparation, widths: np.ndarray, waiting: float) -> np.ndarray:
    """All widths at once: up a ladder of currents, then twice between the two rungs that matter."""

    def fires(amplitudes: np.ndarray, chosen: Any = slice(None)) -> np.ndarray:
        points = Points(
            stimulus_amplitude=cell.current.quantity(amplitudes.ravel()),
            stimulus_width=np.repeat(widths[chosen], amplitudes.shape[1]) * second,
        )
        pulse = Pulse(0, 0 * second, widths[0] * second, target=cell.input)
        run = cell.simulate(cell.whole(widths.max() + waiting), pulse, sweep=points, record=[])
        latest = np.repeat(widths[chosen], amplitudes.shape[1]) + (waiting or cell.interval)
        is_in_time = run.spike_times.values <= latest[:, None]
        return np.asarray(is_in_time.any(axis=1).reshape(amplitudes.shape))

    bottom = cell.usual_current * (1 + 0.01 / widths) / 2 ** (_RUNGS - 2)
    low, high = np.zeros(len(widths)), np.full(len(widths), np.nan)
    for _ in range(_MOST_LADDERS):
        if not (pending := np.flatnonzero(np.isnan(high))).size:
            break
        ladder = bottom[pending, None] * 2.0 ** np.arange(_RUNGS)
        fired = fires(ladder, pending)
        first = np.where(fired.any(axis=1), fired.argmax(axis=1), _RUNGS)
        edges = np.c_[low[pending], ladder, np.full(len(pending), np.nan)]
        low[pending], high[pending] = (edges[np.arange(len(pending)), first + k] for k in (0, 1))
        bottom *= 2**_RUNGS
    if np.isnan(high).any():
        raise ModelError(
            f"No current up to {cell.current.text(low.max())} makes {cell.neuron.name} fire."
        )
    for _ in range(2 * _REFINEMENTS):
        if (high - low <= 1e-3 * high).all():
            break
        edges = np.linspace(low, high, _DIVISIONS + 1, axis=1)
        fired = fires(edges[:, 1:])
        fired[:, -1] = True
        low, high = (edges[np.arange(len(widths)), fired.argmax(axis=1) + k] for k in (0, 1))
    return high


def spike_features(
    subject: Any,
    amplitudes: Any = None,
    duration: Any = 500 * ms,
    *,
    names: str | Sequence[str] = FEATURES,
    **options: Any,
) -> Measurement:
    """eFEL's features of spikes and bursts in each sweep, with the `firing_rate` of its step.

    A model gets steps of `amplitudes`, by default from its rheobase to three times that. A feature
    of each spike or burst is given as its mean.
    """
    length = positive_setting("duration", duration, second)

    def protocol(cell: Preparation) -> Recording:
        resting, chosen = cell.require_spikes().at_rest(), amplitudes
        if amplitudes is None:
            least = least_currents(resting.calm(), np.array([length]), waiting=0)
            chosen = cell.current.quantity(least * np.linspace(0.8, 3, 12))
        return steps(resting, chosen, length)

    recording = recorded(subject, protocol, options).require("current", "Measuring spike features")
    epoch = recording.epochs()[0]
    values = feature_values(recording, [names] if isinstance(names, str) else names, epoch)
    edges = np.array([epoch.start, epoch.stop]) * recording.dt
    rates = [
        np.diff(np.searchsorted(times, edges))[0] / np.ptp(edges) for times in recording.spikes
    ]
    curves = {name: (feature_axis(name, recording), row) for name, row in values.items()}
    return Measurement.of(
        "Spike features",
        recording.name,
        {"current": (_current_axis(subject, options, recording), recording.levels(epoch))},
        {"firing_rate": (RATE, rates), **curves},
        {},
        shown=["firing_rate"],
    )


def kick_response(model: Any, kick: Any = None, phases: int = 50, **options: Any) -> Measurement:
    """The `advance` of a regularly firing model's spikes, in periods, after a kick at each `phase`.

    `advance` is that of the sixth spike, and `first_advance` that of the next. The potential
    jumps by `kick`, by default 0.1 mV. Phase 0 is the spike.
    """
    cell, period = _on_its_orbit(Preparation.of(model, **options).require_spikes().calm())
    given = cell.voltage.quantity(0.1 * cell.millivolt) if kick is None else kick
    size = cell.amplitudes("kick", given, cell.voltage)
    places = (np.arange(check_integer("phases", phases, 2)) + 0.5) / phases
    # A short first step, which all runs share, so that their common error cancels.
    is_stated = cell.options.get("dt") or cell.neuron.dt
    fine = {} if is_stated else {"record_dt": cell.interval / 10 * second}
    duration = cell.whole((_CYCLES + 3.5) * period)
    unkicked = cell.simulate(duration, record=[], **fine).spike_times.values
    starts = unkicked[1] + places * period
    run = cell.simulate(
        duration,
        Kick(size, 0 * second, target=cell.potential),
        sweep={"stimulus_start": starts * second},
        record=[],
        **fine,
    )
    times = np.pad(run.spike_times.values, ((0, 0), (0, _CYCLES + 2)), constant_values=np.nan)
    first, last = ((unkicked[k] - times[:, k]) / period for k in (2, _CYCLES + 1))
    axis = plain("advance (periods)")
    return Measurement.of(
        "Phase response",
        cell.neuron.name,
        {"phase": (plain("phase"), places)},
        {"advance": (axis, last), "first_advance": (axis, first)},
        {"period": (TIME, period)},
    )


def _on_its_orbit(cell: Preparation) -> tuple[Preparation, float]:
    for seconds in _ORBIT_SECONDS:
        run = cell.simulate(cell.whole(seconds), record_dt=cell.whole(seconds / 50))
        intervals = np.diff(run.spike_times.values)[-_CYCLES:]
        is_late = len(intervals) == _CYCLES and run.spike_times[-1] > seconds - 2 * intervals[-1]
        cell = cell.with_parameters(**{n: with_unit(run[n])[-1] for n in cell.neuron.states})
        grid = cell.interval if cell.options.get("dt") or cell.neuron.dt else 0
        if is_late and np.ptp(intervals) <= 2e-3 * intervals.mean() + 1.01 * grid:
            return cell, float(intervals.mean())
    raise ModelError(
        f"{cell.neuron.name} does not fire regularly. Give it a current at which it does, as in "
        f"parameters={{'{cell.input}': ...}}."
    )


def reliability(
    subject: Any,
    stimulus: Noise | None = None,
    noise: Any = None,
    duration: Any = 1 * second,
    *,
    repeats: int = 20,
    precision: Any = 2 * ms,
    **options: Any,
) -> Measurement:
    """How alike the spikes are when one stimulus is repeated, from 0 to 1, and their mean `rate`.

    `reliability` is the mean correlation between pairs of sweeps, each smoothed by a Gaussian of
    the standard deviation `precision`. For a model, one draw of `stimulus` is frozen, and each
    repeat adds its own `noise`, a stimulus too, to any that the model has.
    """
    width = positive_setting("precision", precision, second)

    def protocol(cell: Preparation) -> Recording:
        if stimulus is None:
            raise SettingError(
                "A model needs a stimulus to freeze, such as Noise(sigma, mean, tau)."
            )
        length = cell.whole(positive_setting("duration", duration, second))
        drawn = cell.require_spikes().record(length, stimulus)
        frozen = Samples(drawn.current[0], drawn.dt * second, target=cell.input)
        seed = cell.options.get("seed")
        return cell.record(
            length,
            [frozen] if noise is None else [frozen, noise],
            repeats=check_integer("repeats", repeats, 2),
            seed=None if seed is None else seed + 1,
        )

    recording = recorded(subject, protocol, options)
    if is_cell(subject):
        current = np.asarray(recording.require("current", "Measuring reliability").current)
        if len(recording) < 2 or current.std(axis=0).mean() > 0.2 * current.std():
            raise DataError(f"{recording.name} must repeat one stimulus in two sweeps or more.")
    overlaps = np.array(
        [[_overlap(a, b, width) for a in recording.spikes] for b in recording.spikes]
    )
    norms = np.sqrt(np.diag(overlaps))
    correlations = overlaps / np.maximum(np.outer(norms, norms), 1e-300)
    pairs = correlations[np.triu_indices(len(recording), 1)]
    counts, edges = np.histogram(
        np.concatenate(recording.spikes), np.arange(0, recording.duration + width, width)
    )
    return Measurement.of(
        "Reliability",
        recording.name,
        {"time": (TIME, edges[:-1] + width / 2)},
        {"rate": (RATE, counts / (width * len(recording)))},
        {"reliability": (plain("reliability"), pairs.mean() if norms.any() else np.nan)},
    )


def _overlap(first: np.ndarray, second: np.ndarray, width: float) -> float:
    """The inner product of two smoothed spike trains, from the pairs that are near each other."""
    low, high = (np.searchsorted(second, first + sign * 10 * width) for sign in (-1, 1))
    total = 0.0
    for offset in range((high - low).max(initial=0)):
        is_near = low + offset < high
        gaps = first[is_near] - second[low[is_near] + offset]
        total += np.exp(-((gaps / (2 * width)) ** 2)).sum()
    return total
