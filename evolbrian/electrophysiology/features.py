"""Features of spikes and bursts, as eFEL defines them."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from brian2 import volt

from evolbrian.electrophysiology.recording import SPIKE_LEVEL, Recording
from evolbrian.errors import DataError, SettingError, import_extra, unknown_name
from evolbrian.results.axes import Axis

_ONE_AT_A_TIME = threading.Lock()
_MARK_MILLIVOLTS = 10
_SHAPES = ("AP_", "AHP_", "peak_voltage", "spike_half_width", "min_AHP")
_UNITS = {"mV": "mV", "ms": "ms", "Hz": "Hz", "s": "second", "V/s": "mV/ms", "mV/ms": "mV/ms"}


def feature_axis(name: str, recording: Recording) -> Axis:
    unit = import_extra("efel.units", "ephys").get_unit(name)
    unit = _UNITS.get(unit, "")
    if recording.voltage.dim != volt.dim:
        unit = {"mV": "", "mV/ms": "1/ms"}.get(unit, unit)
    return Axis.in_unit(name.replace("_", " "), unit)


def feature_values(
    recording: Recording, names: Sequence[str], epoch: range
) -> dict[str, np.ndarray]:
    """In SI units, with one for each sweep: the mean over its spikes or bursts, or else NaN."""
    efel = import_extra("efel", "ephys")
    known = efel.get_feature_names()
    for name in set(names) - set(known):
        raise SettingError(unknown_name("feature of eFEL", name, known))
    if np.isnan(np.asarray(recording.voltage)).all():
        raise DataError(f"{recording.name} has no voltage to take features from.")
    voltages = np.asarray(recording.voltage) * (1e3 if recording.voltage.dim == volt.dim else 1)
    level = 1e3 * SPIKE_LEVEL
    if not (has_shapes := _shows_its_spikes(voltages)):  # eFEL gets a mark for each
        level = float(np.nanmax(voltages)) + _MARK_MILLIVOLTS
        for trace, times in zip(voltages, recording.spikes, strict=True):
            places = np.minimum(np.round(times / recording.dt).astype(int), len(trace) - 1)
            trace[places] = level + _MARK_MILLIVOLTS
    start = max(epoch.start, 1) * recording.dt * 1e3
    stop = min(epoch.stop, len(recording.times) - 1) * recording.dt * 1e3
    span = {"stim_start": [start], "stim_end": [stop]}
    # eFEL counts spikes after the stimulus too, so it sees only this one.
    end = min(len(recording.times), epoch.stop + int(0.005 / recording.dt) + 2)
    times = recording.times[:end] * 1e3
    traces = [
        {"T": times[np.isfinite(trace)], "V": trace[np.isfinite(trace)], **span}
        for trace in voltages[:, :end]
    ]
    settings = {"Threshold": level, "interp_step": min(recording.dt * 1e3, 0.1)}
    settings |= {"strict_stiminterval": True, "ignore_first_ISI": False}
    with _settled(efel, settings), warnings.catch_warnings(action="ignore"):
        found = efel.get_feature_values(traces, list(names), raise_warnings=False)
    values = {}
    for name in names:
        is_defined = has_shapes or not name.startswith(_SHAPES)
        means = [_mean(sweep[name]) if is_defined else np.nan for sweep in found]
        values[name] = np.array(means) * feature_axis(name, recording).size
    return values


@contextmanager
def _settled(efel: Any, settings: dict[str, Any]) -> Iterator[None]:
    """eFEL has one set of settings and one trace at a time. The user's own settings come back."""
    with _ONE_AT_A_TIME:
        before = {name: getattr(efel.get_settings(), name) for name in settings}
        try:
            for setting in settings.items():
                efel.set_setting(*setting)
            yield
        finally:
            for setting in before.items():
                efel.set_setting(*setting)


def _shows_its_spikes(millivolts: np.ndarray) -> bool:
    """The trace of a model with a reset stays low, or falls most of the way in one sample."""
    low, high = np.nanmin(millivolts), np.nanmax(millivolts)
    return bool(
        low < 1e3 * SPIKE_LEVEL < high and np.nanmin(np.diff(millivolts)) > (low - high) / 2
    )


def _mean(values: Any) -> float:
    return np.nan if values is None or not len(values) else float(np.mean(values))
