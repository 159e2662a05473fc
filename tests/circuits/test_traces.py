"""Neurons keep event-driven traces where that changes nothing, and only there."""

import brian2 as b
import numpy as np
import pytest
from brian2 import ms
from circuit_support import assert_as_in_brian2, states

from evolbrian.circuits import machine

PAIRS = {
    "model": """w : 1
                dx/dt = -x/tau : 1 (event-driven)
                dy/dt = (z - y)/(6*ms) : 1 (event-driven)
                dz/dt = -z/(3*ms) : 1 (event-driven)""",
    "on_pre": "w = clip(w - 0.1*y + 0.01*x, 0, 0.1); x += 0.1; v += w",
    "on_post": "z = 0.3  # the nearest spike alone\nw = clip(w + 0.1*x, 0, 0.1)",
}
DEPLETING = {
    "model": "w : 1\ndx/dt = (1 - x)/tau : 1 (event-driven)\ndy/dt = -y/(4*ms) : 1 (event-driven)",
    "on_pre": "y += 0.3*(1 - y); released = x*y; x -= released; v += w*released",
}


def vary(name, values):
    return lambda synapses: setattr(synapses, name, values)


CASES = {  # the synapses, what is done before each run, and whether each run shares
    "pairs": (PAIRS, [None, None, vary("w", 0.02)], [True] * 3),
    "depleting": (DEPLETING, [vary("x", "0.5 + 0.01*i"), None], [True] * 2),
    "unequal start": (PAIRS, [None, vary("x", "0.01*j")], [True, False]),
    "unequal delays": (PAIRS, [vary("delay", "(j % 2)*ms"), vary("delay", 1 * ms)], [False] * 2),
    "new delay": (PAIRS, [None, vary("delay", 2.5 * ms), None], [True] * 3),
    "new tau": (PAIRS, [None, vary("namespace", {"tau": 7 * ms})], [True, False]),
    "new synapses": (PAIRS, [None, lambda s: s.connect(j="i")], [True, False]),
    "depends on w": (PAIRS | {"on_post": "z += w"}, [None], [False]),
    "written by both": (PAIRS | {"on_post": "z += 0.1; x = 0"}, [None], [False]),
    "coupled sides": (PAIRS | {"on_pre": "x += 0.1; y *= 0.5; v += w*y"}, [None], [False]),
}
QUICK = ("pairs", "unequal start", "unequal delays", "new delay", "new tau")  # one build


@pytest.mark.parametrize(
    "case",
    [case if case in QUICK else pytest.param(case, marks=pytest.mark.slow) for case in CASES],
)
def test_traces_match_brian2(case, monkeypatch):
    settings, changes, expected = CASES[case]
    returned, give = [], machine.give_to_synapses
    monkeypatch.setattr(
        machine, "give_to_synapses", lambda *items: (returned.append(1), give(*items))
    )

    def script():
        b.seed(2)
        model = "dv/dt = (0.8 + i/20.0 - v)/(3*ms) : 1"
        cells = b.NeuronGroup(40, model, threshold="v > 1", reset="v = 0", name="cells")
        synapses = b.Synapses(cells[1:30], cells[2:], name="synapses", **settings)
        synapses.connect(p=0.5)
        synapses.w, synapses.delay, cells.v = 0.01, 1.5 * ms, "rand()"
        network, shared = b.Network(cells, synapses, b.SpikeMonitor(cells, name="spikes")), []
        for change in changes:
            returned.clear()
            if change:
                change(synapses)
            network.run(9 * ms, namespace={} if synapses.namespace else {"tau": 5 * ms})
            shared.append(bool(returned))
        script.shared = shared
        return states(network)

    assert np.ptp(assert_as_in_brian2(script)["synapses.x"]) > 0
    assert script.shared == expected
