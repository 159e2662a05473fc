"""Hold the potential, and measure the currents that flow."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from brian2 import Quantity, ms, second
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str

from evolbrian.electrophysiology.current_clamp import is_cell, recorded
from evolbrian.electrophysiology.measurement import Measurement, plain
from evolbrian.electrophysiology.preparation import Preparation, without_noise
from evolbrian.electrophysiology.recording import Recording, with_unit
from evolbrian.errors import DataError, ModelError, SettingError, check_choice
from evolbrian.model import Neuron
from evolbrian.model.ports import Port, connect, extend
from evolbrian.model.quantities import as_quantity, positive_setting, unit_name
from evolbrian.model.values import UnknownAtStart, start_value
from evolbrian.results.axes import Axis
from evolbrian.simulation import Step

TOTAL = "I_clamp"
_SAMPLES = 5000  # of a step, so that a peak within its first millisecond shows
_TEST_SECONDS = 0.02


def clamped(model: Any, **options: Any) -> Neuron:
    """The model with its potential as a parameter, which any stimulus can take as its `target`.

    `I_clamp` is the current that holds it there, outward positive, without the capacitive current.
    If the model names no currents, each conductance such as `g_Na` gets one, `I_Na`.
    """
    return _clamp(Preparation.of(model, **options))[0].neuron


def _clamp(cell: Preparation) -> tuple[Preparation, list[str]]:
    """Also the names of the single currents."""
    neuron, potential = without_noise(cell.neuron), cell.potential
    if cell.responsiveness == "0" or "Derivative" in cell.responsiveness:
        raise ModelError(f"{cell.input} must enter the equation of {potential}, to clamp it.")
    ampere = cell.current.dimensions
    if (
        cell.input != "I" and "I" in neuron.parameters
    ):  # a fitted model's own currents have I's unit
        ampere = neuron.dimensions("I")
    rate = dict(neuron.equations.get_substituted_expressions())[potential].code
    subexpressions = [name for name in neuron.equations if name in neuron.equations.subexpr_names]
    named = [
        name
        for name in subexpressions
        if neuron.dimensions(name) == ampere and (not ampere.is_dimensionless or name[0] in "Ii")
    ]
    codes = {TOTAL: rate}
    for name in () if named else neuron.parameters:
        suffix = re.fullmatch(r"g(?:_?bar)?_?(\w+)", name)
        if suffix and neuron.dimensions(name) == ampere / neuron.dimensions(potential):
            symbol = str_to_sympy(name)
            codes[f"I_{suffix[1]}"] = sympy_to_str(symbol * sympy.diff(str_to_sympy(rate), symbol))
    unit = unit_name(cell.current.dimensions)
    lines = [f"{name} = -({code})/({cell.responsiveness}) : {unit}" for name, code in codes.items()]
    silent = neuron.derive(threshold=None, reset=None, refractory=None)
    held = connect(extend(silent, "\n".join(lines)), [Port(potential, mode="hold")]).neuron
    return replace(cell, neuron=held), [*named, *list(codes)[1:]]


def voltage_clamp(
    model: Any,
    levels: Any = None,
    duration: Any = 100 * ms,
    *,
    holding: Any = None,
    test: Any = None,
    **options: Any,
) -> Recording:
    """Steps of the potential, with the total `current` and each named one in `currents`.

    Args:
        levels: One for each sweep; by default from -100 to 50 mV, or to where the model resets.
        holding: The potential before and after, at which the model has settled; by default its
            initial one.
        test: A potential to step to for 20 ms after each level.
    """
    return _family(Preparation.of(model, **options), levels, duration, holding, test)


def _family(cell: Preparation, levels: Any, duration: Any, holding: Any, test: Any) -> Recording:
    voltage = cell.voltage
    if levels is None:
        spread = np.arange(-100, 51, 5) + (0 if cell.millivolt != 0.01 else 50)
        levels = voltage.quantity(spread * cell.millivolt)
        if cell.neuron.reset and cell.neuron.threshold:  # its equations end there
            with suppress(UnknownAtStart):
                at_levels = cell.neuron.with_parameters(**{cell.potential: levels})
                levels = levels[start_value(at_levels, cell.neuron.threshold) + 0 * spread == 0]
    length = positive_setting("duration", duration, second)
    held, names = _clamp(cell)
    if holding is not None:
        held = held.with_parameters(
            **{cell.potential: cell.amplitudes("holding", holding, voltage)}
        )
    base = held.neuron.parameters[cell.potential]
    start, stop = cell.whole(length / 10), cell.whole(length / 10) + cell.whole(length)
    stimuli = [Step(0, start, stop, target=cell.potential)]
    end = stop + start
    if test is not None:
        end = stop + cell.whole(_TEST_SECONDS)
        size = cell.amplitudes("test", test, voltage) - base
        stimuli.append(Step(size, stop, target=cell.potential))
    sizes = cell.amplitudes("levels", levels, voltage).reshape(-1) - base
    is_stated = cell.options.get("dt") or cell.neuron.dt
    parts = 1 if is_stated else int(np.clip(_SAMPLES * cell.interval / length, 1, 10))
    run = held.at_rest().simulate(
        end,
        stimuli,
        sweep={f"stimulus{'1' * (test is not None)}_amplitude": sizes},
        record=[cell.potential, TOTAL, *names],
        record_dt=cell.interval / parts * second,
    )
    return Recording(
        with_unit(run[cell.potential]),
        with_unit(run[TOTAL]),
        cell.interval / parts * second,
        clamp="voltage",
        currents={name: with_unit(run[name]) for name in names},
        name=cell.neuron.name,
    )


def iv_curve(
    subject: Any,
    levels: Any = None,
    duration: Any = 100 * ms,
    *,
    holding: Any = None,
    **options: Any,
) -> Measurement:
    """The `steady` current in the last tenth of each step, and its `peak`, against `voltage`.

    Each named current has its steady value under its own name, and its peak as `NAME_peak`.
    """
    recording = recorded(
        subject, lambda cell: _family(cell, levels, duration, holding, None), options
    ).require("voltage", "An I-V curve")
    epoch, axis = recording.epochs()[0], recording.axis("current")
    curves = {"steady": (axis, _steady(recording.current, epoch))}
    curves["peak"] = (axis, _peaks(recording.current, epoch))
    for name, traces in recording.currents.items():
        own = axis if traces.dim == axis.dimensions else Axis.suiting(name, traces.dim, traces)
        curves |= {
            name: (own, _steady(traces, epoch)),
            f"{name}_peak": (own, _peaks(traces, epoch)),
        }
    return Measurement.of(
        "I-V curve",
        recording.name,
        {"voltage": (recording.axis("voltage"), recording.levels(epoch))},
        curves,
        {},
        shown=["steady", *(n for n in recording.currents if curves[n][0] is axis)]
        if recording.currents
        else ["steady", "peak"],
    )


def activation_curve(
    subject: Any,
    current: str | None = None,
    levels: Any = None,
    duration: Any = 100 * ms,
    *,
    reversal: Any = None,
    holding: Any = None,
    **options: Any,
) -> Measurement:
    """The peak conductance in each step as a share of the largest, `activation`, with the
    `half_voltage` and `slope` of a Boltzmann function.

    Args:
        current: A named current, or by default the total.
        reversal: Its reversal potential; for `I_Na` of a model, by default `E_Na`.
    """
    if reversal is None and current and not is_cell(subject):
        parameters, suffix = Preparation.of(subject, **options).neuron.parameters, current[1:]
        names = (f"{head}{tail}" for head in "EV" for tail in (suffix, suffix.lstrip("_")))
        reversal = next((parameters[name] for name in names if name in parameters), None)
    recording = recorded(
        subject, lambda cell: _family(cell, levels, duration, holding, None), options
    ).require("voltage", "An activation curve")
    traces, epoch = _traces(recording, current), recording.epochs()[0]
    if reversal is None:
        raise SettingError("Give the reversal potential of the current, as in reversal=50*mV.")
    voltages = recording.levels(epoch)
    force = voltages - float(as_quantity("reversal", reversal, recording.voltage.dim, SettingError))
    is_driven = np.abs(force) > 0.01 * np.ptp(voltages)
    # Below the holding potential, the peak is the tail of what was open before.
    is_below = voltages < recording.levels(range(max(epoch.start, 1)))
    flowing = np.where(is_below, _steady(traces, epoch), _peaks(traces, epoch))
    return _gating(
        "activation", recording, voltages[is_driven], flowing[is_driven] / force[is_driven]
    )


def inactivation_curve(
    subject: Any,
    current: str | None = None,
    levels: Any = None,
    duration: Any = 500 * ms,
    *,
    test: Any = None,
    holding: Any = None,
    **options: Any,
) -> Measurement:
    """The peak current at the potential `test` (by default 0 mV) after a step to each level, as a
    share of the largest, `availability`, with the `half_voltage` and `slope` of a Boltzmann."""

    def protocol(cell: Preparation) -> Recording:
        usual = cell.voltage.quantity(np.arange(-120, -19, 5) * cell.millivolt)
        chosen = usual if levels is None else levels
        return _family(cell, chosen, duration, holding, 0 if test is None else test)

    recording = recorded(subject, protocol, options).require("voltage", "An inactivation curve")
    if len(epochs := recording.epochs()) < 2 or np.ptp(recording.levels(epochs[1])) > 0.05 * np.ptp(
        recording.levels(epochs[0])
    ):
        raise DataError(f"{recording.name} needs steps that are each followed by one test step.")
    peaks = _peaks(_traces(recording, current), epochs[1])
    return _gating("availability", recording, recording.levels(epochs[0]), peaks)


def _traces(recording: Recording, current: str | None) -> Quantity:
    if current is None:
        return recording.current
    return recording.currents[check_choice("current", current, recording.currents)]


def _steady(traces: Quantity, epoch: range) -> np.ndarray:
    last = np.asarray(traces)[:, epoch.stop - max(len(epoch) // 10, 1) : epoch.stop]
    return np.asarray(np.nanmean(last, axis=1))


def _peaks(traces: Quantity, epoch: range) -> np.ndarray:
    part = np.nan_to_num(np.asarray(traces)[:, epoch.start : epoch.stop])
    return np.asarray(part[np.arange(len(part)), np.abs(part).argmax(axis=1)])


def _gating(
    name: str, recording: Recording, voltages: np.ndarray, sizes: np.ndarray
) -> Measurement:
    from scipy.optimize import least_squares  # slow to import
    from scipy.special import expit

    if len(voltages) < 4 or not sizes.any():
        raise DataError(f"The curve needs a current at four levels or more in {recording.name}.")
    shares, span = sizes / sizes[np.abs(sizes).argmax()], np.ptp(voltages)

    def boltzmann(values: np.ndarray) -> np.ndarray:
        top, half, steepness = values
        return np.asarray(top * expit((voltages / span - half) * steepness))

    guess = [1, voltages[np.abs(shares - 0.5).argmin()] / span, 10 if name == "activation" else -10]
    best = least_squares(lambda values: boltzmann(values) - shares, guess).x
    axis = recording.axis("voltage")
    return Measurement.of(
        name.capitalize(),
        recording.name,
        {"voltage": (axis, voltages)},
        {name: (plain(name), shares), "boltzmann": (plain(name), boltzmann(best))},
        {"half_voltage": (axis, best[1] * span), "slope": (axis, span / best[2])},
    )
