"""COBA and Brunel of standard.py in ANNarchy and NEST, in float64 on one thread."""

import time
from typing import Any

import numpy as np

_ANNARCHY = {
    "coba": {
        "equations": [
            "20*dv/dt = -40 - v - g_exc*v - g_inh*(v + 80)",
            "5*dg_exc/dt = -g_exc",
            "10*dg_inh/dt = -g_inh",
        ],
        "spike": "v > -50",
        "reset": "v = -60",
        "refractory": 5.0,
    },
    "brunel": {
        "equations": ["v = (v + g_exc - g_inh + 0.1*Binomial(1000, 0.002))*0.9950124791926823"],
        "spike": "v > 20",
        "reset": "v = 10",
        "refractory": 2.0,
    },
}
# Cells, inputs to each, the two weights, and the delay in ms.
_WIRING = {"coba": (4000, 80, 0.6, 6.7, 0.1), "brunel": (12500, 1250, 0.1, 0.5, 1.5)}


def _starts(name: str, cells: int) -> np.ndarray:
    return np.random.default_rng(1).normal(-55, 2, cells) if name == "coba" else np.zeros(cells)


def in_annarchy(name: str, folder: str) -> dict[str, Any]:
    import ANNarchy

    n, inputs, excitation, inhibition, delay = _WIRING[name]
    network = ANNarchy.Network(dt=0.1, seed=1)
    cells = network.create(n, ANNarchy.Neuron(**_ANNARCHY[name]))
    cells.v = _starts(name, n)
    for sources, target, weight in (
        (cells[: n * 4 // 5], "exc", excitation),
        (cells[n * 4 // 5 :], "inh", inhibition),
    ):
        network.connect(sources, cells, target).fixed_probability(inputs / n, weight, delay)
    spikes = network.monitor(cells, "spike")
    network.compile(directory=folder, silent=True)
    started = time.perf_counter()
    network.simulate(1000.0)
    seconds = time.perf_counter() - started
    return {"loop": seconds, "rate": sum(map(len, spikes.get("spike").values())) / n}


def in_nest(name: str, folder: str) -> dict[str, Any]:
    import nest

    n, inputs, excitation, inhibition, delay = _WIRING[name]
    nest.resolution, nest.local_num_threads = 0.1, 1
    if name == "coba":  # a leak of 10 nS, which is the unit of the weights
        model, scale = "iaf_cond_exp", 10
        values = {"C_m": 200, "g_L": 10, "E_L": -40, "V_th": -50, "V_reset": -60, "t_ref": 5}
        values |= {"E_ex": 0, "E_in": -80, "tau_syn_ex": 5, "tau_syn_in": 10}
    else:
        model, scale = "iaf_psc_delta", 1
        values = {"tau_m": 20, "E_L": 0, "V_th": 20, "V_reset": 10, "t_ref": 2}
    cells = nest.Create(model, n, {key: float(value) for key, value in values.items()})
    cells.V_m = _starts(name, n)
    for sources, weight in (cells[: n * 4 // 5], excitation), (cells[n * 4 // 5 :], -inhibition):
        rule = {"rule": "fixed_indegree", "indegree": inputs * len(sources) // n}
        nest.Connect(sources, cells, rule, {"weight": scale * weight, "delay": delay})
    if name == "brunel":
        drive = nest.Create("poisson_generator", params={"rate": 20_000.0})
        nest.Connect(drive, cells, syn_spec={"weight": 0.1, "delay": delay})
    nest.Connect(cells, spikes := nest.Create("spike_recorder"))
    nest.Prepare()
    started = time.perf_counter()
    nest.Run(1000.0)
    return {"loop": time.perf_counter() - started, "rate": spikes.n_events / n}
