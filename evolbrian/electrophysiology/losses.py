"""How far the responses of candidates are from a cell's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from brian2 import Quantity, second

from evolbrian.electrophysiology.candidates import POPULATION, Response
from evolbrian.electrophysiology.features import feature_values
from evolbrian.electrophysiology.recording import Recording

TRACES, SPIKES = "traces", "spikes"
_BEFORE_SPIKE, _AFTER_SPIKE = 0.002, 0.004  # seconds of a trace that are not compared
_LARGEST_MILLIVOLTS = 30  # of a sample's error, so that a misplaced spike counts for little
# Beside a spike too many in every sweep, and a millivolt in the sweeps that have none:
_TIMING_WEIGHT, _BETWEEN_SPIKES_WEIGHT = 0.5, 0.2
_UNDEFINED_FEATURE = 3  # in units of its spread


class Terms(NamedTuple):
    """Of one sweep, by candidate."""

    spikes: np.ndarray
    voltage: np.ndarray
    features: np.ndarray


class Comparison:
    """A recording on the grid of `times`, as the model's potential would show it.

    Args:
        to: "traces", "spikes" and the names of features.
        scale: The model's potential for each unit of the cell's.
        millivolt: In the unit of the model's potential.
    """

    def __init__(
        self,
        recording: Recording,
        times: np.ndarray,
        to: Sequence[str],
        scale: float,
        millivolt: float,
    ) -> None:
        self.recording, self.times, self.to = recording, times, to
        self._scale, self._millivolt = scale, millivolt
        traces = np.asarray(recording.voltage)
        self.voltage = scale * np.array([np.interp(times, recording.times, row) for row in traces])
        #: When each sweep ends, and which of its samples lie below threshold.
        self.ends = [
            recording.duration - recording.dt * np.isfinite(row[::-1]).argmax() for row in traces
        ]
        self.compared = []
        for row, spikes in zip(self.voltage, recording.spikes, strict=True):
            before, after = (
                np.searchsorted(spikes, times + s) for s in (-_AFTER_SPIKE, _BEFORE_SPIKE)
            )
            self.compared.append(np.flatnonzero(np.isfinite(row) & (before == after)))
        self._names = [name for name in to if name not in (TRACES, SPIKES)]
        if self._names:
            self._epoch = recording.epochs()[0]
            self._features = self._table(recording, self._epoch)

    def counts(self, sweep: int, response: Response) -> np.ndarray:
        """Of the spikes up to where the sweep ends."""
        is_late = response.spikes >= self.ends[sweep]
        return np.where(is_late.any(axis=1), is_late.argmax(axis=1), response.counts)

    def millivolts(self, sweep: int, response: Response) -> np.ndarray:
        """The errors of the compared samples, as (samples, candidates)."""
        places = self.compared[sweep]
        errors = response.voltage[places] - self.voltage[sweep, places, None]
        errors /= self._millivolt
        return np.clip(errors, -_LARGEST_MILLIVOLTS, _LARGEST_MILLIVOLTS, out=errors)

    def terms(self, sweep: int, response: Response) -> Terms:
        recorded, end = self.recording.spikes[sweep], self.ends[sweep]
        spikes, voltage = np.zeros((2, POPULATION))
        if SPIKES in self.to:
            # The area between the two running counts, which a late and a missing spike both add to.
            wanted = np.pad(
                recorded, (0, response.spikes.shape[1] - len(recorded)), constant_values=end
            )
            timing = np.abs(np.fmin(response.spikes, end) - wanted).sum(axis=1) / end
            spikes = np.abs(self.counts(sweep, response) - len(recorded)) + _TIMING_WEIGHT * timing
        if TRACES in self.to and len(self.compared[sweep]):
            errors = self.millivolts(sweep, response)
            squares = np.einsum("ij,ij->j", errors, errors) / len(errors)
            voltage = np.abs(errors).mean(axis=0) if len(recorded) else np.sqrt(squares)
        is_sound = np.isfinite(response.voltage[-1])
        features = self._features_of(sweep, response, is_sound) if self._names else np.zeros(0)
        return Terms(np.where(is_sound, spikes, np.inf), voltage, features)

    def loss(self, sweeps: Sequence[int], terms: Sequence[Terms]) -> np.ndarray:
        spikes, voltage, features = map(np.array, zip(*terms, strict=True))
        total = spikes.mean(axis=0)
        fires = self.recording.spike_counts[sweeps] > 0
        for chosen, weight in ((~fires, 1), (fires, _BETWEEN_SPIKES_WEIGHT)):
            total += weight * voltage[chosen].mean(axis=0) if chosen.any() else 0
        if self._names:
            total += self._feature_loss(self._features[sweeps], features)
        return np.nan_to_num(total, nan=np.inf, posinf=np.inf)

    def residuals(self, sweep: int, response: Response) -> np.ndarray:
        """In millivolts and milliseconds, as (residuals, candidates), for least squares."""
        recorded = self.recording.spikes[sweep]
        parts = [self.millivolts(sweep, response)] if TRACES in self.to else []
        if SPIKES in self.to:
            times = np.fmin(response.spikes[:, : len(recorded)], self.ends[sweep])
            parts.append(1e3 * (times - recorded).T)
        return np.nan_to_num(np.concatenate(parts), nan=_LARGEST_MILLIVOLTS)

    def as_recording(
        self, voltages: np.ndarray, spikes: list[np.ndarray], current: Any, name: str = ""
    ) -> Recording:
        """Responses in the units of the cell."""
        voltage = Quantity(voltages / self._scale, dim=self.recording.voltage.dim)
        kept = [times[np.isfinite(times)] * second for times in spikes]
        dt = self.times[1] * second
        return Recording(voltage, current, dt, spike_times=kept, name=name)

    def _table(self, recording: Recording, epoch: range) -> np.ndarray:
        return np.array(list(feature_values(recording, self._names, epoch).values())).T

    def _features_of(self, sweep: int, response: Response, is_sound: np.ndarray) -> np.ndarray:
        table = np.full((POPULATION, len(self._names)), np.nan)
        if (chosen := is_sound & (response.counts <= response.spikes.shape[1])).any():
            voltages = response.voltage.T[chosen]
            runs = self.as_recording(voltages, list(response.spikes[chosen]), 0 * voltages)
            ends = (
                round(n * self.recording.dt / runs.dt)
                for n in (self._epoch.start, self._epoch.stop)
            )
            table[chosen] = self._table(runs, range(*ends))
        return table

    @staticmethod
    def _feature_loss(wanted: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Each feature counts in units of its spread over the sweeps."""
        known = np.ma.masked_invalid(wanted)
        spread = np.maximum(known.std(axis=0), 0.05 * np.abs(known).mean(axis=0)).filled(1) + 1e-300
        errors = np.log1p(np.abs(found - wanted[:, None]) / spread)
        errors = np.where(np.isnan(found), _UNDEFINED_FEATURE, errors)
        return np.asarray(np.where(np.isnan(wanted[:, None]), 0, errors).mean(axis=(0, 2)))
