"""The regimes of a balanced network, with and without homeostasis of each cell's excitability.

The network is a small form of model A in Brunel (2000), J. Comput. Neurosci. 8, 183. `g` is the
strength of inhibition. With homeostasis, each spike lowers a cell's bias, which otherwise rises.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Hz, Network, NeuronGroup, SpikeMonitor, Synapses, ms, mV, second, seed

import evolbrian as eb

seed(1)
J, target = 0.2 * mV, 10 * Hz
cells = NeuronGroup(
    1000,
    """dv/dt = (bias - v)/(20*ms) : volt (unless refractory)
       dbias/dt = eta*target : volt""",
    threshold="v > 20*mV",
    reset="v = 10*mV; bias -= eta",
    refractory=2 * ms,
    method="euler",
    name="cells",
)
cells.v = "20*mV*rand()"
excitation = Synapses(cells[:800], cells, on_pre="v += J", delay=1.5 * ms)
inhibition = Synapses(cells[800:], cells, on_pre="v -= g*J", delay=1.5 * ms)
excitation.connect(i="k for k in sample(N_pre, size=80)")
inhibition.connect(i="k for k in sample(N_pre, size=20)")
network = Network(cells, excitation, inhibition, SpikeMonitor(cells, name="spikes"))


def last_second(trial: Any) -> dict[str, Any]:
    """The mean rate, and the variation of the population's count over that of Poisson spikes."""
    times = trial["spikes"].t / ms
    counts, _ = np.histogram(times, np.arange(5000, 6001, 2) - 0.05)
    return {"firing": counts.sum() / 1000 * Hz, "synchrony": counts.var() / max(counts.mean(), 1)}


drive = eb.Poisson(100 * Hz, J, sources=50, target="cells.v")  # 50 bring the mean to threshold
sweep = {"eta": [0, 0.5] * mV, "g": [2, 3, 4, 5, 6, 8], "sources": [45, 50, 60, 75, 100]}
result = eb.simulate(network, 6 * second, drive, sweep=sweep, measure=last_second, seed=1)

figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
for row, name in zip(axes, ["firing", "synchrony"], strict=True):
    for place, title in enumerate(["No homeostasis", "With homeostasis"]):
        result.plot(name, ax=row[place], eta=place).set_title(title)
        row[place].collections[0].set_clim(0, result[name].max())
figure.savefig("balanced_regimes.png")
plt.show()
