"""NIR's neurons as Brian2 equations.

NIR states differential equations, but neither a time step nor the size of a spike. The libraries
that write it take Euler steps in which a spike is a current of 1 for one step, and so do these.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from brian2 import second

from evolbrian.conversion.algebra import by_channel
from evolbrian.conversion.nir.conventions import Convention
from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.networks.windows import Shape
from evolbrian.neurons.integrators import RESETS
from evolbrian.synapses.projection import BURST

SILENT = "False"  # the threshold of neurons that only integrate
NO_LEAK = 2.0**60  # steps: a time constant that stands for none among neurons that have one

_CUBA = ("tau_syn", "tau_mem", "r", "v_leak", "w_in")
#: By NIR type: the fields that do not concern spiking.
MODELS = {
    **dict.fromkeys(("IF", "I"), ("r",)),
    **dict.fromkeys(("LIF", "LI"), ("tau", "r", "v_leak")),
    **dict.fromkeys(("CubaLIF", "CubaLI"), _CUBA),
}
#: Each time constant, with the factor of the input that it filters.
GAINS = {"tau": "r", "tau_mem": "r", "tau_syn": "w_in"}


def make_neuron(node: Any, bias: np.ndarray, convention: Convention, name: str) -> Neuron:
    """`bias` has the shape of the layer `name`."""
    kind, dt = type(node).__name__, convention.dt
    values = {key: np.asarray(getattr(node, key), float) for key in MODELS[kind]}
    if kind in ("LIF", "LI") and np.isinf(values["tau"]).all():
        kind, values = kind[1:], {"r": np.where(np.isinf(values["r"]), 1, values["r"])}
    elif kind in ("IF", "I") and convention.is_per_second(values["r"]):
        values["r"] = values["r"] * dt / convention.time_unit
    for key in [key for key in GAINS if key in values]:
        values[key], values[GAINS[key]] = _filter(key, values[key], values[GAINS[key]], convention)
    if kind.endswith("F"):
        values |= {"v_thr": node.v_threshold, "v_reset": node.v_reset}
    parameters = {key: _fitted(key, x, bias.shape) for key, x in {"bias": bias, **values}.items()}
    parameters |= {key: parameters[key] * second for key in GAINS if key in parameters}
    is_subtracting = convention.reset == "subtract"
    library = convention.subtracts_as if is_subtracting else convention.library
    return _model(
        kind, parameters | {"I": 0}, dt * second, _Firing(library, convention.reset, name)
    )


def _filter(name: str, tau: Any, gain: Any, convention: Convention) -> tuple[Any, Any]:
    """The time constant in seconds and the gain with which an Euler step does as the library."""
    dt, library = convention.dt, convention.library
    tau, gain = np.broadcast_arrays(tau * convention.time_unit, gain)
    if library == "snntorch":  # it clamps the decay of a step to [0, 1], but exports it as it is
        tau = np.where(tau < 0, np.inf, np.maximum(tau, dt))
        gain = tau / dt
    elif library == "sinabs":  # it decays exactly
        tau = dt / -np.expm1(-dt / tau)
    elif library == "norse" and name == "tau_syn":  # a spike adds its whole weight to the current
        gain = tau / dt
    if not tau.min() >= dt * (1 - 1e-5):
        raise ModelError(
            f"its {name} of {tau.min() * second} is below the time step of {dt * second}. Give the "
            'step that the network was trained with as `dt`, and for Norse library="norse".'
        )
    is_endless = np.isinf(tau)
    endless_gain = NO_LEAK * np.where(np.isinf(gain), 1, gain)
    return np.where(is_endless, NO_LEAK * dt, tau), np.where(is_endless, endless_gain, gain)


class _Firing(NamedTuple):
    library: str | None
    reset: str
    layer: str


def with_gains(parameters: Mapping[str, Any], dt: float) -> dict[str, Any]:
    """In place of `r` and `w_in`, what a weight of 1 adds in a step: exactly 1, if it is meant to.

    Networks with whole weights meet their thresholds exactly, where rounding would move spikes.
    """
    values = {key: value for key, value in parameters.items() if key != "step"}
    for factor, gain in {"r": "gain", "w_in": "gain_syn"}.items():
        if factor in values:
            taus = [values[key] for key in GAINS if GAINS[key] == factor and key in values]
            # Transposed, so that one value a channel meets one a neuron.
            steps = np.asarray(taus[0]).T / dt if taus else 1
            ratio = (np.asarray(values.pop(factor)).T / steps).T
            values[gain] = np.where(np.isclose(ratio, 1, rtol=1e-6, atol=0), 1, ratio)
    return values


def _model(kind: str, parameters: Mapping[str, Any], dt: Any, firing: _Firing) -> Neuron:
    """Each equation is a change in one step, over dt, so that an Euler step adds it as it is."""
    parameters, reset = with_gains(parameters, float(dt)), RESETS[firing.reset]
    share = f"(dt*{1 / float(dt)!r}*Hz)"  # of the network's own step, in a run with a finer one
    arriving = f"(charge + (I + bias)*{share})"
    lines = ["dcharge/dt = -charge/dt : 1", f"I_total = {arriving}/{share} : 1 (constant over dt)"]
    change = f"gain*{arriving}" + " + (v_leak - v)*(dt/tau)" * ("tau" in parameters)
    if kind.startswith("Cuba"):
        # The potential sees the current of the same step, as in the libraries.
        growth = f"gain_syn*{arriving} - I_syn*(dt/tau_syn)"
        change = f"gain*(I_syn + ({growth}))*{share} + (v_leak - v)*(dt/tau_mem)"
        lines.append(f"dI_syn/dt = ({growth})/dt : 1")
    is_delayed = firing.reset == "subtract" or kind == "CubaLIF" or firing.layer.endswith(".lif")
    if kind.endswith("F") and firing.library == "snntorch" and is_delayed:
        # It resets in the next step, after the decay. Only Leaky's reset to zero comes before.
        subtracting = f"{change} - has_fired*(v_thr - v_reset)"
        zeroing = f"(1 - has_fired)*({change}) + has_fired*(v_reset - v)"
        change, reset = subtracting if firing.reset == "subtract" else zeroing, "has_fired = 1"
        lines.append("dhas_fired/dt = -has_fired/dt : 1")
    elif kind.endswith("F") and firing.library == "sinabs":
        after = f"v -= {BURST}*v_thr" if firing.reset == "subtract" else reset
        reset = f"{BURST} = floor(v/v_thr)\n{after}"
        lines.append(f"{BURST} : 1")
    threshold = "v >= v_thr" if firing.library in ("sinabs", "spikingjelly") else "v > v_thr"
    taus = [float(np.min(parameters[key])) for key in GAINS if key in parameters]
    rest = next((key for key in ("v_leak", "v_reset") if key in parameters), 0)
    return Neuron(
        "\n".join([f"dv/dt = ({change})/dt : 1", *lines]),
        threshold if kind.endswith("F") else SILENT,
        reset if kind.endswith("F") else None,
        parameters=parameters,
        initial={"v": rest},
        method="euler",
        dt=dt,
        max_dt=max(min(taus), float(dt)) * second if taus else None,
        input="charge",
        name=f"NIR {kind}",
    )


def nir_kind(neuron: Neuron) -> str | None:
    """The NIR type that a model was read from."""
    kind = neuron.name.removeprefix("NIR ")
    return kind if kind in MODELS and kind != neuron.name else None


def with_reset(neuron: Neuron, reset: str, layer: str, metadata: dict[str, Any]) -> Neuron:
    """An imported model with another reset: NIR cannot say that a network was trained so."""
    library = metadata.get("subtracts_as" if reset == "subtract" else "library")
    firing = _Firing(library, reset, layer)
    return _model(str(nir_kind(neuron)), neuron.parameters, neuron.dt, firing)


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
