"""NIR's neurons as Brian2 equations.

NIR states differential equations, but neither a time step nor the size of a spike. The libraries
that write it take Euler steps in which a spike is a current of 1 for one step, and so do these.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from brian2 import ms, second

from evolbrian.conversion.algebra import by_channel
from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.networks.windows import Shape
from evolbrian.neurons.integrators import RESETS

DEFAULT_STEP = 1e-4  # of NIR's own examples, snnTorch and SpikingJelly
SILENT = "False"  # the threshold of neurons that only integrate

_DRIVE = "I_total = I + bias : 1\n"
_INTEGRATING = _DRIVE + "dv/dt = r*I_total/step : 1"
_LEAKY = _DRIVE + "dv/dt = (v_leak - v + r*I_total)/tau : 1"
# The potential sees the current of the same step, as in the libraries.
_CURRENT_BASED = (
    _DRIVE
    + "dI_syn/dt = (w_in*I_total - I_syn)/tau_syn : 1\n"
    + "dv/dt = (v_leak - v + r*(I_syn + (w_in*I_total - I_syn)*(dt/tau_syn)))/tau_mem : 1"
)
_CUBA = ("tau_syn", "tau_mem", "r", "v_leak", "w_in")
#: By NIR type: the equations, and the parameters that do not concern spiking.
MODELS = {
    "IF": (_INTEGRATING, ("r",)),
    "I": (_INTEGRATING, ("r",)),
    "LIF": (_LEAKY, ("tau", "r", "v_leak")),
    "LI": (_LEAKY, ("tau", "r", "v_leak")),
    "CubaLIF": (_CURRENT_BASED, _CUBA),
    "CubaLI": (_CURRENT_BASED, _CUBA),
}
_PER_SECOND = 100  # an IF neuron's r is 1 / dt in some libraries, and near 1 in the others


def infer_step(nodes: Iterable[Any]) -> float:
    """The time step in the file's unit, where its parameters give it away."""
    hints, longest = [], 0.0
    for node in nodes:
        r, tau = node.r, getattr(node, "tau", getattr(node, "tau_mem", None))
        if tau is None and np.min(r) >= _PER_SECOND:
            hints.append(1 / r)
        elif tau is not None:
            longest = max(longest, float(np.min(tau)))
            if np.min(r) > 1:  # r = tau / dt makes a spike add its whole weight
                hints.append(tau / r)
    steps = np.concatenate([np.zeros(0), *map(np.ravel, hints)])
    if len(steps) and np.allclose(steps, steps[0], rtol=1e-3, atol=0):
        return float(f"{steps[0]:.3g}")
    # Time constants of 1 and more count steps, and integrators have no time scale at all.
    return 1.0 if longest >= 1 or not longest else DEFAULT_STEP


def make_neuron(node: Any, bias: np.ndarray, dt: float, time_unit: float) -> Neuron:
    """`bias` has the layer's shape. `time_unit` is the length of the file's unit in seconds."""
    kind = type(node).__name__
    equations, names = MODELS[kind]
    values = {name: getattr(node, name) for name in names}
    spikes = kind.endswith("F")
    if spikes:
        values |= {"v_thr": node.v_threshold, "v_reset": node.v_reset}
    parameters = {name: _fitted(name, value, bias.shape) for name, value in values.items()}
    limit = None
    for name in filter(lambda name: name.startswith("tau"), names):
        parameters[name] = parameters[name] * time_unit * second
        limit = min(limit or np.inf, float(np.min(parameters[name])))
        if limit < dt * (1 - 1e-5):
            raise ModelError(
                f"its {name} of {limit * second} is below the time step of {dt * second}. "
                "Give the step that the network was trained with as `dt`."
            )
    if equations is _INTEGRATING:
        is_per_second = np.min(parameters["r"]) >= _PER_SECOND
        parameters["r"] = parameters["r"] * (dt / time_unit if is_per_second else 1)
        parameters["step"] = dt * second
    return Neuron(
        equations,
        "v > v_thr" if spikes else SILENT,
        RESETS["value"] if spikes else None,
        parameters={"I": 0, "bias": _fitted("bias", bias, bias.shape), **parameters},
        method="euler",
        dt=dt * second,
        max_dt=limit and max(limit, dt) * second,
        input="I",
        input_scale=dt * second / ms,
        name=f"NIR {kind}",
    )


def nir_kind(neuron: Neuron) -> str | None:
    """The NIR type that a model was read from."""
    kind = neuron.name.removeprefix("NIR ")
    return kind if kind in MODELS and kind != neuron.name else None


def with_reset(neuron: Neuron, reset: str) -> Neuron:
    """An imported model with another reset: NIR cannot say that a network was trained so."""
    if neuron.threshold == SILENT:
        return neuron
    return neuron.derive(reset=RESETS[reset])


def _fitted(name: str, value: Any, shape: Shape) -> Any:
    """One number, one a channel or one a neuron: the first of these that holds the values."""
    values = np.asarray(value, float)
    if values.size and not np.ptp(values):
        return values.flat[0]
    if values.size == np.prod(shape):
        values = values.reshape(shape)
    elif values.size == shape[0]:
        return values.reshape(-1)
    else:
        raise ModelError(f"its {name} has the shape {values.shape}, but its input has {shape}.")
    channels = by_channel(values, shape)
    return values if channels is None else channels
