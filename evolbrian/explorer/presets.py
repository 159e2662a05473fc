"""Views that are ready to teach with."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from evolbrian.model import Neuron
from evolbrian.neurons import BifurcationCluster


class Preset(NamedTuple):
    values: dict[str, Any]
    choices: dict[str, Any]  # arguments of `explore`
    make: Callable[[], Neuron] | None = None  # if it is not the built-in model of that name


_EVOL_RANGES: dict[str, Any] = {"v_reset": (-1, 0.5), "v_thr": (0.6, 3), "leak": (0, "200*Hz")}
_EVOL_RANGES |= {"v": (-0.1, 1.1), "E": (0.1, 3)}

PRESETS: dict[str, Preset] = {
    "fitzhugh-nagumo": Preset(
        {"I": 0.5},
        {
            "ranges": {"I": (0, 2), "a": (-1, 1.5), "b": (0.1, 3), "epsilon": (0.02, 0.5)},
            "duration": "250*ms",
            "second": "b",
            "caption": "Rest gives way to oscillation between two Hopf points. "
            "Raise b past 1 to fold the branch.",
        },
    ),
    "morris-lecar": Preset(
        {"I": "100*uA/cm**2"},
        {
            "ranges": {
                "I": (0, "300*uA/cm**2"),
                "V1": ("-20*mV", "20*mV"),
                "V3": ("-20*mV", "30*mV"),
            }
            | {"V2": ("8*mV", "40*mV"), "V4": ("10*mV", "50*mV")},
            "duration": "500*ms",
            "second": "V3",
            "caption": "Firing starts at a finite rate, at a subcritical Hopf point. "
            "With V3 = 12 mV and V4 = 17 mV it starts slowly, at a fold.",
        },
    ),
    "hodgkin-huxley": Preset(
        {"I": "12*uA/cm**2"},
        {
            "ranges": {"I": (0, "200*uA/cm**2"), "C": ("0.7*uF/cm**2", "4*uF/cm**2")},
            "duration": "100*ms",
            "second": "g_Na",
            "caption": "A subcritical Hopf point starts the firing, and a supercritical one ends "
            "it in depolarisation block.",
        },
    ),
    "izhikevich": Preset(
        {"I": 10},
        {
            "ranges": {"I": (0, 20), "a": (0.005, 0.15), "b": (0.1, 0.3), "c": (-75, -45)}
            | {"d": (0, 10)},
            "duration": "600*ms",
            "second": "c",
            "caption": "The reset shapes the pattern: c = -50 with d = 2 gives bursts.",
        },
    ),
    "adex": Preset(
        {"I": "800*pA"},
        {
            "ranges": {"I": (0, "1500*pA"), "a": ("-10*nS", "80*nS"), "V_r": ("-80*mV", "-44*mV")},
            "duration": "600*ms",
            "second": "a",
            "caption": "Each spike adds b to the adaptation current. "
            "Raise V_r to -48 mV for bursts.",
        },
    ),
    "hindmarsh-rose": Preset(
        {"I": 2},
        {
            "ranges": {"I": (1, 4), "z": (1, 3)},
            "y": "z",
            "duration": "500*ms",
            "diagram": "fast-slow",
            "caption": "The slow variable z sweeps the fast ones from a fold, where a burst "
            "begins, to a homoclinic orbit, where it ends.",
        },
    ),
    "evol": Preset(
        {"I": 0.4},
        {
            "ranges": _EVOL_RANGES | {"I": (0.25, 1.5)},
            "duration": "2*second",
            "diagram": "set point",
            "caption": "Homeostasis: the gain E settles at 1/I, where one step of input just "
            "reaches the threshold.",
        },
    ),
    "adap-evol": Preset(
        {"I": 0.6},
        {
            "ranges": _EVOL_RANGES
            | {"I": (0.4, 2), "gamma": (0.25, 1.65), "t_onset": (0, "1*second")},
            "duration": "2*second",
            "parameter": "gamma",
            "diagram": "set point",
            "caption": "Once eps has decayed, the rate settles at gamma/(1 + gamma) spikes a "
            "millisecond, whatever the input.",
        },
    ),
    "eigen-lif": Preset(
        {"I": 0.8, "gamma": -0.5},
        {
            "parameter": "gamma",
            "ranges": {"gamma": (-1, 1), "I": (0, 3), "u_reset": (-1, 0.5), "u_thr": (0.6, 3)}
            | {"u": (-0.5, 1.5)},
            "duration": "200*ms",
            "caption": "The eigenvalue is gamma/tau. The rate rises with it, and smoothly "
            "through zero.",
        },
    ),
    "bsnn-cluster": Preset(
        {},
        {
            "parameter": "lambda_1",
            "ranges": {"lambda_1": (0, 1.5), "lambda_2": (0, 1.5), "cubic": (0, 2)}
            | {name: (-0.3, 0.3) for name in ("I", "g_1", "g_2")}
            | {name: (-1.5, 1.5) for name in ("u_1", "u_2")},
            "duration": "400*ms",
            "diagram": "eigenvalues",
            "caption": "Past lambda_1 lambda_2 = gamma\u00b2 an eigenvalue is positive, and the "
            "pair holds a memory.",
        },
        partial(BifurcationCluster, (0.9, 0.5), cubic=0.5, u_1=0.3, u_2=-0.1),
    ),
}


def preset_name(model: Any) -> str | None:
    return model.lower() if isinstance(model, str) and model.lower() in PRESETS else None
