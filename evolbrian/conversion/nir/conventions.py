"""What NIR leaves open, and each library settles in its own way: the time step and the reset.

No file names its library, but each exporter leaves marks: its number type, and what it puts in `r`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from brian2 import second

from evolbrian.errors import SettingError, check_choice
from evolbrian.model.quantities import positive_setting
from evolbrian.neurons.integrators import RESETS
from evolbrian.storage import stamp

KIND = "NIR graph"
#: With the time step that its importer assumes. "nir" is the specification, which has none.
LIBRARIES = {"nir": None, "norse": 1e-3, "sinabs": 1.0, "snntorch": 1e-4, "spikingjelly": 1e-4}
_STEP_SECONDS = 1e-3  # what one step lasts, where a file has no time scale or counts in steps
_PER_SECOND = 100  # an IF neuron's r is 1 / dt in some libraries, and near 1 in the others
_TAUS = ("tau", "tau_mem", "tau_syn")
_TRACED_INPUTS = {"input_1", "x", "x_seq"}  # as SpikingJelly's exporter names the input node


class Undetermined(SettingError):
    """The file leaves open what only the user knows."""

    def __init__(self, setting: str, message: str, when_undriven: Any = None) -> None:
        super().__init__(message)
        self.setting = setting
        #: A value that is as good as any while no input comes, if the network then rests.
        self.when_undriven = when_undriven


@dataclass(frozen=True)
class Convention:
    library: str | None  # None where the marks are not certain
    subtracts_as: str | None  # the only library that writes such a file and can subtract
    reset: str
    dt: float
    time_unit: float  # the length of the file's unit of time, in seconds
    has_rates: bool  # an integrator's `r` is known to be per second

    def is_per_second(self, r: Any) -> bool:
        """Whether the `r` of an integrator is a rate, and not its gain in one step."""
        return self.has_rates or bool(np.min(r) >= _PER_SECOND)


def settle(
    nodes: Mapping[str, Any], metadata: Any, library: str | None, dt: Any, reset: str | None
) -> Convention:
    """The convention of a graph's nodes, from what the user and the file state."""
    metadata = metadata if isinstance(metadata, dict) else {}
    neurons = {name: node for name, node in nodes.items() if hasattr(node, "r")}
    taus = _flat(getattr(node, key, ()) for node in neurons.values() for key in _TAUS)
    taus = taus[np.isfinite(taus) & (taus > 0)]
    step = float(metadata.get("dt") or _step_within(neurons, taus) or 0)
    is_ours = metadata.get("source") == stamp(KIND)
    likely = "nir" if "dt" in metadata else _likely_library(neurons, taus, step)
    if library is not None:
        library = likely = check_choice("library", library, LIBRARIES)
    elif is_ours and metadata.get("library") in ("sinabs", "spikingjelly"):
        library = likely = metadata["library"]
    elif likely != "nir":
        library = _certain_library(nodes, neurons, likely, taus)

    step = step or (1e-4 if library == "snntorch" else 0)
    counts_steps = step >= 1
    seconds = _STEP_SECONDS if counts_steps else step
    if dt is not None:
        seconds = positive_setting("dt", dt, second)
    elif not step:
        raise Undetermined(
            "dt",
            "The NIR graph does not determine its time step. Give the one that the network was "
            "trained with as `dt` (--nir-dt).",
            min(_STEP_SECONDS, taus.min()) * second if _rests(nodes) else None,
        )
    # snnTorch has no time of its own, so another dt only says how long its steps last.
    time_unit = seconds / step if counts_steps or library == "snntorch" else 1.0
    is_too_short = len(taus) and taus.min() < seconds * (1 - 1e-5) and not step
    if is_too_short and (library == "norse" or (library is None and _is_single(neurons))):
        library, time_unit = "norse", 1 / seconds  # it writes tau times dt
    if reset is None and library == "snntorch" and any(map(_fires, neurons.values())):
        raise Undetermined(
            "reset",
            'snnTorch does not write how its neurons reset. Give reset="subtract" (--reset), '
            'which is its default, or "value" for reset_mechanism="zero".',
        )
    reset = check_choice("reset", reset or ("subtract" if library == "sinabs" else "value"), RESETS)
    has_rates = library == "spikingjelly" or (is_ours and metadata.get("library") != "norse")
    return Convention(library, library or likely, reset, seconds, time_unit, has_rates)


def _flat(arrays: Any) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.ravel(np.asarray(item, float)) for item in arrays)])


def _fires(node: Any) -> bool:
    return hasattr(node, "v_threshold")


def _is_single(neurons: Mapping[str, Any]) -> bool:
    """PyTorch's float32 passes through all exporters but SpikingJelly's. People write float64."""
    return any(np.asarray(node.r).dtype == np.float32 for node in neurons.values())


def _step_within(neurons: Mapping[str, Any], taus: np.ndarray) -> float | None:
    """The time step in the file's unit, where its parameters give it away."""
    hints = []
    for node in neurons.values():
        r, tau = _flat([node.r]), getattr(node, "tau", getattr(node, "tau_mem", None))
        if tau is None and r.min() >= _PER_SECOND:
            hints.append(1 / r)
        elif tau is not None and np.any(r != 1):  # r = tau / dt makes a spike add its whole weight
            r, tau = np.broadcast_arrays(r, _flat([tau]))
            is_telling = np.isfinite(tau) & (r != 0)
            hints.append(tau[is_telling] / r[is_telling])
    steps = _flat(hints)
    is_agreed = len(steps) and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    if is_agreed and 0 < steps[0] <= 1.001 * taus.max(initial=0 if len(taus) else np.inf):
        return float(f"{steps[0]:.5g}")
    # Time constants of 1 and more count steps, and integrators have no time scale at all.
    return 1.0 if not len(taus) or taus.max() >= 1 else None


def _likely_library(neurons: Mapping[str, Any], taus: np.ndarray, step: float) -> str | None:
    kinds = {type(node).__name__ for node in neurons.values()}
    r = _flat(node.r for node in neurons.values())
    if kinds and kinds <= {"LIF", "CubaLIF"} and (np.isclose(step, 1e-4) or np.isinf(r).all()):
        return "snntorch"
    return "sinabs" if step == 1 and kinds and np.all(r == 1) else None


def _certain_library(
    nodes: Mapping[str, Any], neurons: Mapping[str, Any], likely: str | None, taus: np.ndarray
) -> str | None:
    is_single = _is_single(neurons)
    if likely == "snntorch" and (is_single or all(name.endswith(".lif") for name in neurons)):
        return likely
    if not is_single:
        inputs = {name for name, node in nodes.items() if type(node).__name__ == "Input"}
        return "spikingjelly" if inputs & _TRACED_INPUTS else None
    if likely != "sinabs":
        return None
    # Norse writes its IAF neurons in the same way, but cannot export these nodes.
    if len(taus) or any(type(node).__name__ in ("Flatten", "SumPool2d") for node in nodes.values()):
        return likely
    raise Undetermined(
        "library",
        "sinabs and Norse write the same IF neurons, but sinabs fires several spikes a step and "
        'subtracts. Give `library` of load_network (--nir-library): "sinabs", "norse", or "nir" '
        "for the specification.",
    )


def _rests(nodes: Mapping[str, Any]) -> bool:
    return not any(
        np.any(getattr(node, "bias", 0))
        or (_fires(node) and np.any(getattr(node, "v_leak", 0) >= node.v_threshold))
        for node in nodes.values()
    )
