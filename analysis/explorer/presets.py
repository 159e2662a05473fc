"""Views that are ready to teach with."""

from collections.abc import Callable
from functools import partial
from typing import Any

from evolbrian.forms import Model, Values, as_neuron
from evolbrian.model import Neuron
from evolbrian.neurons import AdapEvol, BifurcationCluster, EigenLIF, Evol

from .view import View, make_view


def _classic(name: str, **values: Any) -> Callable[[], Neuron]:
    return partial(as_neuron, name, values)


_EVOL_RANGES = {"v_reset": (-1, 0.5), "v_thr": (0.6, 3), "leak": (0, "200*Hz")}

PRESETS: dict[str, tuple[Callable[[], Neuron], dict[str, Any]]] = {
    "fitzhugh-nagumo": (
        _classic("fitzhugh-nagumo", I=0.5),
        {
            "ranges": {"I": (0, 2), "a": (-1, 1.5), "b": (0.1, 3), "epsilon": (0.02, 0.5)},
            "duration": "250*ms",
            "caption": "Rest gives way to oscillation between two Hopf points. "
            "Raise b past 1 to fold the branch.",
        },
    ),
    "morris-lecar": (
        _classic("morris-lecar", I="100*uA/cm**2"),
        {
            "ranges": {
                "I": (0, "300*uA/cm**2"),
                "V1": ("-20*mV", "20*mV"),
                "V3": ("-20*mV", "30*mV"),
            }
            | {"V2": ("8*mV", "40*mV"), "V4": ("10*mV", "50*mV")},
            "duration": "500*ms",
            "caption": "Firing starts at a finite rate, at a subcritical Hopf point. "
            "With V3 = 12 mV and V4 = 17 mV it starts slowly, at a fold.",
        },
    ),
    "hodgkin-huxley": (
        _classic("hodgkin-huxley", I="12*uA/cm**2"),
        {
            "ranges": {"I": (0, "200*uA/cm**2"), "C": ("0.7*uF/cm**2", "4*uF/cm**2")},
            "duration": "80*ms",
            "caption": "A subcritical Hopf point starts the firing, and a supercritical one ends "
            "it in depolarisation block.",
        },
    ),
    "izhikevich": (
        _classic("izhikevich", I=10),
        {
            "ranges": {"I": (0, 20), "a": (0.005, 0.15), "b": (0.1, 0.3), "c": (-75, -45)}
            | {"d": (0, 10)},
            "duration": "600*ms",
            "caption": "The reset shapes the pattern: c = -50 with d = 2 gives bursts.",
        },
    ),
    "adex": (
        _classic("adex", I="800*pA"),
        {
            "ranges": {"I": (0, "1500*pA"), "a": ("-10*nS", "80*nS"), "V_r": ("-80*mV", "-44*mV")},
            "duration": "600*ms",
            "caption": "Each spike adds b to the adaptation current. "
            "Raise V_r to -48 mV for bursts.",
        },
    ),
    "evol": (
        partial(Evol, I=0.4),
        {
            "ranges": _EVOL_RANGES | {"I": (0.25, 1.5)},
            "duration": "2*second",
            "diagram": "set point",
            "caption": "Homeostasis: the gain E settles at 1/I, where one step of input just "
            "reaches the threshold.",
        },
    ),
    "adap-evol": (
        partial(AdapEvol, I=0.6),
        {
            "ranges": _EVOL_RANGES | {"I": (0.4, 2), "t_onset": (0, "1*second")},
            "duration": "2*second",
            "caption": "Once eps has decayed, the rate settles at gamma/(1 + gamma) spikes a "
            "millisecond, whatever the input.",
        },
    ),
    "eigen-lif": (
        partial(EigenLIF, I=0.8, gamma=-0.5),
        {
            "parameter": "gamma",
            "ranges": {"gamma": (-1, 1), "I": (0, 3), "u_reset": (-1, 0.5), "u_thr": (0.6, 3)},
            "duration": "200*ms",
            "caption": "The eigenvalue is gamma/tau. The rate rises with it, and smoothly "
            "through zero.",
        },
    ),
    "bsnn-cluster": (
        partial(BifurcationCluster, (0.9, 0.5), cubic=0.5, u_1=0.3, u_2=-0.1),
        {
            "parameter": "lambda_1",
            "ranges": {"lambda_1": (0, 1.5), "lambda_2": (0, 1.5), "cubic": (0, 2)}
            | {name: (-0.3, 0.3) for name in ("I", "g_1", "g_2")},
            "duration": "400*ms",
            "caption": "Past lambda_1 lambda_2 = gamma\u00b2 an eigenvalue is positive, and the "
            "pair holds a memory.",
        },
    ),
}


def model_of(model: Model, parameters: Values | None = None) -> Neuron:
    """The neuron of a preset, or any other model."""
    return as_neuron(PRESETS[name][0]() if (name := preset_name(model)) else model, parameters)


def preset_name(model: Model) -> str | None:
    return model.lower() if isinstance(model, str) and model.lower() in PRESETS else None


def view_of(model: Model, parameters: Values | None = None, **choices: Any) -> View:
    """A preset with the given choices in place of its own, or a view of any other model."""
    preset = PRESETS[name][1] if (name := preset_name(model)) else {}
    given = {key: value for key, value in choices.items() if value is not None}
    if isinstance(given.get("ranges"), dict):
        given["ranges"] = preset.get("ranges", {}) | given["ranges"]
    return make_view(model_of(model, parameters), **preset | given)
