"""The spike-response form of the bifurcation neurons (BSNN, Eq. 7 to 9)."""

from typing import Any, NamedTuple

import numpy as np
from brian2 import Quantity, second
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.errors import SettingError
from evolbrian.model.quantities import as_quantity, positive_setting
from evolbrian.neurons.bifurcation import BifurcationNeuron
from evolbrian.neurons.eigen_lif import EigenLIF

_FIRST_WINDOW = 64


class Response(NamedTuple):
    u: np.ndarray  # at the start of each step, as a StateMonitor records it
    spike_times: Quantity


def spike_response(neuron: EigenLIF | BifurcationNeuron, Q: Any, dt: Any) -> Response:
    """The potential as the input since the last spike, filtered, plus the decaying reset.

    The kernel is `exp(-gamma s/tau)/tau` (for `EigenLIF`, `+gamma`); the paper's lacks `gamma`.
    The floor `u_min` of `BifurcationNeuron` is no part of this form. As in `simulate`, spikes are
    located within the step unless the model has a `dt` of its own.

    Args:
        Q: The model's subexpression `Q`, one value a step, held during the step.
        dt: The length of a step.
    """
    from scipy.signal import lfilter  # slow to import
    from scipy.special import exprel

    if not isinstance(neuron, EigenLIF | BifurcationNeuron):
        raise SettingError("The spike-response form is that of EigenLIF or BifurcationNeuron.")
    drive = np.asarray(as_quantity("Q", Q, DIMENSIONLESS, SettingError))
    values = [neuron.value(name) for name in ("gamma", "tau", "u_thr", "u_reset")]
    if drive.ndim != 1 or any(np.ndim(value) for value in (*values, neuron.initial["u"])):
        raise SettingError("spike_response takes one neuron, and one value of Q a step.")
    gamma, tau, threshold, reset = map(float, values)
    step = positive_setting("dt", dt, second)
    exponent = (gamma if isinstance(neuron, EigenLIF) else -gamma) * step / tau
    weight, decay = step / tau * exprel(exponent), np.exp(exponent)  # the kernel over one step

    u, spikes = np.empty(len(drive) + 1), []
    u[0] = reset if isinstance(neuron.initial["u"], str) else float(neuron.initial["u"])
    start, window = 0, _FIRST_WINDOW
    while start < len(drive):
        since = drive[start : start + window]
        refractory = u[start] * decay ** np.arange(1, len(since) + 1) if u[start] else 0
        potential = lfilter([weight], [1, -decay], since) + refractory
        crossings = np.flatnonzero(potential >= threshold)
        length = int(crossings[0]) + 1 if len(crossings) else len(since)
        u[start + 1 : start + length + 1] = potential[:length]
        start, window = start + length, max(_FIRST_WINDOW, 2 * length)
        if len(crossings):
            share, rest = 0.0, 0.0  # of the step: before the spike, and from the reset on
            if neuron.dt is None:
                before = min(u[start - 1], threshold)
                share = (threshold - before) / (u[start] - before + 1e-300)
                rest = 1 - share
            charge = drive[start - 1] * rest * step / tau * exprel(exponent * rest)
            u[start] = reset * decay**rest + charge
            spikes.append(start - 1 + share)
    return Response(u[:-1], np.array(spikes) * step * second)
