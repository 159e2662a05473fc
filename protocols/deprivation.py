"""Input deprivation: the gain E scales all of a cell's synapses alike, and its rate recovers.

After the experiment of Turrigiano et al. (1998), Nature 391, 892. The weights w never change: what
grows is the effect of each, E w. Bands are one standard deviation over six random circuits.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Hz, Network, PoissonGroup, PopulationRateMonitor, StateMonitor, Synapses, ms

import evolbrian as eb


def circuit() -> Network:
    inputs = PoissonGroup(400, 100 * Hz, dt=1 * ms, name="inputs")
    cells = eb.AdapEvol(reset="subtract").group(20)
    synapses = Synapses(inputs, cells, "w : 1", on_pre="I_syn += w", dt=1 * ms, name="synapses")
    synapses.connect(i="k for k in sample(N_pre, size=200)")
    synapses.w = "0.04*exp(0.5*randn())"
    rate = PopulationRateMonitor(cells, name="rate")
    return Network(inputs, cells, synapses, rate, StateMonitor(cells, "E", True, name="gain"))


def weights(trial: Any) -> dict[str, Any]:
    return {"w": trial["synapses"].w.reshape(20, 200)}  # by cell


stages = [eb.Stage(1500 * ms), eb.Stage(2500 * ms, parameters={"inputs.rates": "rates/2"})]
result = eb.simulate(circuit, stages, repeats=6, seed=1, measure=weights, record=["rate", "gain"])

rate, gain = result["rate"].rate.coarsen(time=50).mean(), result["gain"].E
control, deprived = (gain.values[..., step, None] * result["w"].values for step in (1499, -1))
factor = deprived.sum() / control.sum()

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
for axes, values in (left, rate), (middle, gain.mean("neuron")):
    mean, spread = values.mean("repeat"), values.std("repeat")
    axes.fill_between(values.time, mean - spread, mean + spread, alpha=0.3)
    axes.plot(values.time, mean)
    axes.set(xlabel="Time (s)", ylim=(0, None))
left.set(ylabel="Firing rate (Hz)", title="Input halves at 1.5 s")
middle.set(ylabel="Mean gain E")
right.ecdf(control.ravel(), label="Control")
right.ecdf(deprived.ravel(), label="Deprived")
right.ecdf(deprived.ravel() / factor, color="k", linestyle=":", label=f"Deprived / {factor:.2f}")
right.set(xlabel="Effective weight E w", ylabel="Share of synapses")
right.set_xlim(0, np.percentile(deprived, 99.5))
right.legend()
figure.savefig("deprivation.png")
plt.show()
