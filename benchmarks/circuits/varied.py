"""Twenty circuits that each lean on another feature or size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import brian2 as b
import numpy as np
from brian2 import Hz, Network, NeuronGroup, Synapses, ms

import evolbrian as eb
from benchmarks.circuits.standard import coba, traub_cells

STDP: dict[str, Any] = {
    "model": """w : 1
                dx/dt = -x/(20*ms) : 1 (event-driven)
                dy/dt = -y/(20*ms) : 1 (event-driven)""",
    "on_pre": "v += w; x += 1e-4; w = clip(w - y, 0, 0.004)",
    "on_post": "y += 1.05e-4; w = clip(w + x, 0, 0.004)",
}
_DEPLETING: dict[str, Any] = {
    "model": "dx/dt = (1 - x)/(200*ms) : 1 (event-driven)\nw : 1",
    "on_pre": "v += w*x; x *= 0.7",
}
_CONDUCTING: dict[str, Any] = {
    "model": "ds/dt = -s/(50*ms) : 1 (clock-driven)\nw : 1\nI_post = w*s*(2 - v_post) : 1 (summed)",
    "on_pre": "s += 1",
    "method": "euler",
}


def _cells(n: int, term: str = "0", **options: Any) -> NeuronGroup:
    model = f"dv/dt = (drive + I - v + {term})/(20*ms) : 1 (unless refractory)\ndrive : 1\nI : 1"
    cells = NeuronGroup(
        n, model, threshold="v > 1", reset="v = 0", refractory=2 * ms, method="euler", **options
    )
    cells.v, cells.drive = "rand()", "1.02 + 0.3*rand()"
    return cells


def recurrent(
    cells: Callable[[], Any] = lambda: _cells(4000),
    inputs: int = 100,
    delay: str = "",
    beside: Callable[[Any], Any] = lambda cells: (),
    **synapses: Any,
) -> Network:
    group = cells()
    links = Synapses(group, group, clock=group.clock, **(synapses or {"on_pre": "v -= 0.002"}))
    links.connect(p=inputs / len(group))
    if "w" in links.variables:
        links.w = "0.002*rand()"
    if delay:
        links.delay = delay
    return Network(group, links, beside(group), b.SpikeMonitor(group, name="spikes"))


def plastic(n: int = 200) -> Network:
    """The circuit of the sweep."""
    return recurrent(
        partial(_cells, n),
        n // 10,
        beside=lambda c: b.PoissonInput(c, "v", 100, 10 * Hz, 0.01),
        **STDP,
    )


def _fed(source: Any, cells: Any) -> list[Any]:
    links = Synapses(source, cells, on_pre="v += 0.005")
    links.connect(p=50 / len(source))
    return [source, links]


def _generator(cells: Any) -> list[Any]:
    times = np.random.default_rng(1).integers(0, 1000, 2000) * 0.1 * ms
    return _fed(b.SpikeGeneratorGroup(2000, np.arange(2000), times, period=100 * ms), cells)


def _timed() -> NeuronGroup:
    table = b.TimedArray(0.2 * np.random.default_rng(1).random((200, 4000)), dt=5 * ms)
    return _cells(4000, "table(t, i)", namespace={"table": table})


def _scaling(cells: Any) -> tuple[()]:
    cells.run_regularly("drive += 0.001*(0.5 - v)", dt=10 * ms)
    return ()


def _monitors(cells: Any) -> list[Any]:
    return [b.StateMonitor(cells, "v", range(500)), b.PopulationRateMonitor(cells)]


def _adex() -> NeuronGroup:
    model = """dv/dt = (0.9 - v + 0.1*exp((v - 0.8)/0.1) - a)/(10*ms) : 1
               da/dt = (0.1*v - a)/(100*ms) : 1"""
    cells = NeuronGroup(4000, model, threshold="v > 1.2", reset="v = 0; a += 0.05", method="rk2")
    cells.v = "rand()"
    return cells


def _hodgkin_huxley() -> NeuronGroup:
    cells = traub_cells(20)
    cells.v, cells.ge = "(5*randn() - 65)*mV", "(15*randn() + 40)*nS"
    return cells


def _evol() -> NeuronGroup:
    cells = eb.AdapEvol(I=0.3, gamma=0.03, E=0.1).group(4000, dt=0.1 * ms)
    cells.v = "rand()"
    return cells


def _coupled(term: str) -> dict[str, Any]:
    return {"model": f"I_post = 0.002*{term} : 1 (summed)"}


_THOUSAND = partial(_cells, 1000)
VARIED: dict[str, Callable[[], Network]] = {
    "one cell": partial(recurrent, partial(_cells, 1), 1),
    "COBA, 100 cells": partial(coba, 100),
    "COBA, 80,000 cells": partial(coba, 80_000),
    "Hodgkin-Huxley, 20 cells": partial(recurrent, _hodgkin_huxley, 5, on_pre="ge += 6*nS"),
    "unequal delays": partial(recurrent, delay="5*ms*rand()", model="w : 1", on_pre="v -= w"),
    "dense": partial(recurrent, _THOUSAND, 1000, model="w : 1", on_pre="v -= 0.1*w"),
    "STDP": partial(recurrent, **STDP),
    "STDP with unequal delays": partial(recurrent, delay="5*ms*rand()", **STDP),
    "short-term depression": partial(recurrent, **_DEPLETING),
    "unreliable synapses": partial(recurrent, on_pre="v -= 0.004*int(rand() < 0.5)"),
    "clock-driven synapses": partial(recurrent, _THOUSAND, 20, **_CONDUCTING),
    "gap junctions": partial(recurrent, _THOUSAND, 20, **_coupled("(v_pre - v_post)")),
    "sine coupling": partial(recurrent, _THOUSAND, 20, **_coupled("sin(6.28*(v_pre - v_post))")),
    "white noise": partial(recurrent, partial(_cells, 4000, "0.1*sqrt(ms)*xi")),
    "PoissonGroup": partial(recurrent, beside=lambda c: _fed(b.PoissonGroup(4000, 20 * Hz), c)),
    "spike generator": partial(recurrent, beside=_generator),
    "TimedArray and two clocks": partial(recurrent, _timed, beside=_scaling),
    "monitors": partial(recurrent, _THOUSAND, beside=_monitors),
    "AdEx with rk2": partial(recurrent, _adex),
    "Adap-Evol": partial(recurrent, _evol, on_pre="I_syn -= 0.002"),
}
