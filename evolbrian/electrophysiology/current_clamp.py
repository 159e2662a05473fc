"""Inject current, into a model or as it was into a cell, and measure the passive response."""

from collections.abc import Callable
from typing import Any

import numpy as np
from brian2 import Hz, ms, second

from evolbrian.electrophysiology.features import feature_values
from evolbrian.electrophysiology.measurement import Measurement, plain
from evolbrian.electrophysiology.preparation import Preparation
from evolbrian.electrophysiology.readers import is_recording_file, read_recording
from evolbrian.electrophysiology.recording import Recording
from evolbrian.errors import DataError, ModelError, SettingError
from evolbrian.model.quantities import positive_setting
from evolbrian.model.unit_symbols import si_symbol
from evolbrian.results.axes import RATE, TIME, Axis
from evolbrian.simulation import Samples, Step
from evolbrian.simulation.bench_stimuli import Chirp

_STEP_SECONDS = (0.5, 2, 8, 32)
_DEFLECTION = 10  # millivolts, which the default step of `passive_properties` aims at
_MOST_RESCALINGS = 4
_BANDS = 200


def recorded(
    subject: Any, protocol: Callable[[Preparation], Recording], options: dict[str, Any]
) -> Recording:
    """A cell's sweeps as they are, or a model's response to the protocol."""
    if not is_cell(subject):
        return protocol(Preparation.of(subject, **options))
    for name in options:
        raise SettingError(f"{name} is for models: a recording is measured as it is.")
    return read_recording(subject)


def is_cell(subject: Any) -> bool:
    return (
        isinstance(subject, Recording) or is_recording_file(subject) or hasattr(subject, "segments")
    )


def current_clamp(
    model: Any, amplitudes: Any, duration: Any = 500 * ms, **options: Any
) -> Recording:
    """A model's response to steps of `duration` from rest, with a fifth of that on each side.

    Args:
        amplitudes: One for each sweep. Or a recording, whose stimuli are played to the model as
            it starts, so that the two can be compared sweep by sweep.
        options: As for all measurements: `parameters`, `variable`, `target`, `threshold`, and
            `dt`, `seed`, `backend`, `workers`, `executor` and `progress` for `simulate`.
    """
    cell = Preparation.of(model, **options)
    if not is_cell(amplitudes):
        return steps(cell.at_rest(), amplitudes, positive_setting("duration", duration, second))
    recording = read_recording(amplitudes).require("current", "A replay")
    if recording.current.dim != cell.current.dimensions:
        raise ModelError(
            f"{cell.input} of {cell.neuron.name} is in {si_symbol(cell.current.dimensions)}, but "
            f"the current of {recording.name} is in {si_symbol(recording.current.dim)}."
        )
    stimulus = Samples(recording.current, recording.dt * second, target=cell.input)
    return cell.record(cell.whole(recording.duration - cell.interval * 0.999), stimulus)


def steps(cell: Preparation, amplitudes: Any, length: float) -> Recording:
    start, stop = cell.whole(length / 5), cell.whole(length / 5) + cell.whole(length)
    sweep = {"stimulus_amplitude": cell.amplitudes("amplitudes", amplitudes).reshape(-1)}
    return cell.record(start + stop, Step(0, start, stop, target=cell.input), sweep=sweep)


def passive_properties(subject: Any, amplitude: Any = None, **options: Any) -> Measurement:
    """`resting_potential`, `input_resistance`, `time_constant`, `sag` and `sag_ratio`.

    They come from the hyperpolarising steps of a recording: the sag from the largest, and the
    resistance and time constant from the smallest. A model gets a step of `amplitude` (by default
    for about 10 mV) and a hundredth of it, for as long as it takes to settle.
    """
    recording = recorded(
        subject, lambda cell: _passive_steps(cell.calm().at_rest(), amplitude), options
    )
    epoch = recording.require("current", "Measuring passive properties").epochs()[0]
    sizes = recording.levels(epoch) - recording.levels(range(max(epoch.start, 1)))
    is_silent = [not (times < epoch.stop * recording.dt).any() for times in recording.spikes]
    usable = np.flatnonzero((sizes < -0.002 * np.abs(sizes).max()) & is_silent)
    if not usable.size or not epoch.start:
        raise DataError(f"{recording.name} has no hyperpolarising step from rest without spikes.")
    smallest, largest = usable[np.argsort(-sizes[usable])[[0, -1]]]
    names = ["voltage_base", "steady_state_voltage_stimend", "minimum_voltage"]
    base, steady, lowest = feature_values(recording[[smallest, largest]], names, epoch).values()
    voltage = recording.axis("voltage")
    resistance = (steady[0] - base[0]) / sizes[smallest]
    ohms = _resistance_axis("input resistance", recording, resistance)
    onset = np.asarray(recording.voltage)[smallest, epoch.start : epoch.stop] - base[0]
    sag = max(steady[1] - lowest[1], 0)
    return Measurement.of(
        "Passive properties",
        recording.name,
        {"time": (TIME, recording.times)},
        {"voltage": (voltage, np.asarray(recording.voltage)[largest])},
        {
            "resting_potential": (
                voltage,
                np.median(feature_values(recording, names[:1], epoch)[names[0]]),
            ),
            "input_resistance": (ohms, resistance),
            "time_constant": (TIME, _time_constant(onset) * recording.dt),
            "sag": (voltage, sag),
            "sag_ratio": (plain("sag ratio"), sag / (base[1] - lowest[1])),
        },
    )


def _passive_steps(cell: Preparation, amplitude: Any) -> Recording:
    is_given = amplitude is not None
    size = float(cell.amplitudes("amplitude", amplitude)) if is_given else -cell.usual_current / 100
    if size >= 0:
        raise SettingError("amplitude must be negative: the step has to hyperpolarise.")
    lengths, rescalings = list(_STEP_SECONDS), 0 if is_given else _MOST_RESCALINGS
    while lengths:
        recording = steps(cell, cell.current.quantity([size / 100, size]), lengths[0])
        epoch, trace = recording.epochs()[0], np.asarray(recording.voltage)[1]
        response = trace[epoch.start : epoch.stop] - trace[0]
        drift, shortfall = (
            np.ptp(response[len(response) // 2 :]),
            _DEFLECTION * cell.millivolt / (abs(response[-1]) or np.nan),
        )
        if not drift < 1e-3 * abs(response[-1]):
            lengths.pop(0)
        elif rescalings and not 0.8 < shortfall < 1.25:
            size, rescalings = size * shortfall, rescalings - 1
        else:
            return recording
    raise ModelError(
        f"{cell.neuron.name} does not settle within a step of {_STEP_SECONDS[-1]} s: has it a leak?"
    )


def _resistance_axis(name: str, recording: Recording, values: Any) -> Axis:
    specific = Axis.in_unit(name, "kohm*cm**2")
    dimensions = recording.voltage.dim / recording.current.dim
    return specific if dimensions == specific.dimensions else Axis.suiting(name, dimensions, values)


def _time_constant(onset: np.ndarray) -> float:
    """In samples, of one exponential from a tenth of the way to the trough until the trough."""
    from scipy.optimize import minimize_scalar  # slow to import

    smooth = np.convolve(onset, np.full(width := len(onset) // 200 + 1, 1 / width), "valid")
    first, last = (int(np.argmax(smooth <= share * smooth.min())) for share in (0.1, 0.95))
    part = onset[first : last + width + 2]
    times = np.arange(len(part))

    def misfit(logarithm: float) -> float:
        basis = np.c_[np.ones(len(part)), np.exp(-times / np.exp(logarithm))]
        return float(np.sum((part - basis @ np.linalg.lstsq(basis, part)[0]) ** 2))

    return float(np.exp(minimize_scalar(misfit, bounds=(-1, np.log(10 * len(part)))).x))


def impedance(
    subject: Any, highest: Any = 200 * Hz, duration: Any = 5 * second, **options: Any
) -> Measurement:
    """`impedance` and `phase` against `frequency`, with `resonance` and `quality`.

    `quality` is the peak over the impedance at the lowest frequency. A recording may have any
    stimulus that holds the frequencies, such as a chirp. A model gets a small chirp of `duration`.
    """
    top, length = (
        positive_setting("highest", highest, Hz),
        positive_setting("duration", duration, second),
    )

    def protocol(cell: Preparation) -> Recording:
        # With both signs, the even part of a nonlinear response cancels.
        sweep = {
            "stimulus_amplitude": cell.current.quantity(
                np.array([-1, 1]) * cell.usual_current / 1e3
            )
        }
        chirp = Chirp(0, 0 * Hz, 1.1 * top * Hz, stop=cell.whole(length), target=cell.input)
        return cell.calm().at_rest().record(cell.whole(2 * length), chirp, sweep=sweep)

    recording = recorded(subject, protocol, options).require("current", "Measuring impedance")
    silent = recording.spike_counts == 0
    if not silent.any():
        raise DataError(f"{recording.name} fires in every sweep, so it has no linear response.")
    voltage, current = (
        np.fft.rfft(np.nan_to_num(rows - rows[:, :1]))[:, 1:]
        for rows in (np.asarray(item)[silent] for item in (recording.voltage, recording.current))
    )
    frequencies = np.fft.rfftfreq(len(recording.times), recording.dt)[1:]
    power, cross = (np.abs(current) ** 2).sum(axis=0), (voltage * current.conj()).sum(axis=0)
    power, cross = (item * (frequencies <= top) for item in (power, cross))
    bands = np.searchsorted(np.geomspace(frequencies[0], top, _BANDS), frequencies)
    counts, total = np.bincount(bands), np.bincount(bands, power)
    is_driven = total > 0.01 * counts * np.quantile(power[frequencies <= top], 0.95)

    def by_band(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(bands, values)[is_driven] / total[is_driven])

    centres, ratio = by_band(power * frequencies), by_band(cross.real) + 1j * by_band(cross.imag)
    size, peak = np.abs(ratio), int(np.abs(ratio).argmax())
    ohms = _resistance_axis("impedance", recording, size)
    is_resonant = size[peak] > 1.005 * size[0]
    return Measurement.of(
        "Impedance",
        recording.name,
        {"frequency": (RATE._replace(name="frequency"), centres)},
        {"impedance": (ohms, size), "phase": (plain("phase (rad)"), np.angle(ratio))},
        {
            "resonance": (RATE, _vertex(centres, size, peak) if is_resonant else np.nan),
            "quality": (plain("quality"), size[peak] / size[0]),
        },
        shown=["impedance"],
        xscale="log",
    )


def _vertex(places: np.ndarray, heights: np.ndarray, peak: int) -> float:
    if not 0 < peak < len(places) - 1:
        return float(places[peak])
    curvature, slope, _ = np.polyfit(places[peak - 1 : peak + 2], heights[peak - 1 : peak + 2], 2)
    return float(-slope / (2 * curvature))
