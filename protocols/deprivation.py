"""Input deprivation: the gain E scales all of a cell's synapses alike, and its rate recovers.

After the experiment of Turrigiano et al. (1998), Nature 391, 892. The weights w never change: what
grows is the effect of each, E w.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import (
    Hz,
    Network,
    PoissonGroup,
    PopulationRateMonitor,
    StateMonitor,
    Synapses,
    ms,
    prefs,
    second,
    seed,
)

import evolbrian as eb

prefs.codegen.target = "numpy"  # too small to repay compiling
seed(1)

inputs = PoissonGroup(400, 100 * Hz, dt=1 * ms)
cells = eb.AdapEvol(reset="subtract").group(20, dt=1 * ms)
synapses = Synapses(inputs, cells, "w : 1", on_pre="I_syn += w", dt=1 * ms)
synapses.connect(p=0.5)
synapses.w = "0.04*exp(0.5*randn())"
rate, gain = PopulationRateMonitor(cells), StateMonitor(cells, "E", record=True)
network = Network(inputs, cells, synapses, rate, gain)

network.run(1.5 * second)
control = cells.E[synapses.j[:]] * synapses.w[:]
inputs.rates = 50 * Hz
network.run(2.5 * second)
deprived = cells.E[synapses.j[:]] * synapses.w[:]
factor = deprived.sum() / control.sum()

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
left.plot(rate.t[25::50] / second, (rate.rate / Hz).reshape(-1, 50).mean(axis=1))
left.set(
    xlabel="Time (s)", ylabel="Firing rate (Hz)", ylim=(0, None), title="Input halves at 1.5 s"
)
middle.plot(gain.t / second, gain.E.T, color="C0", linewidth=0.4)
middle.set(xlabel="Time (s)", ylabel="Gain E of each cell", ylim=(0, None))
right.ecdf(control, label="Control")
right.ecdf(deprived, label="Deprived")
right.ecdf(deprived / factor, color="black", linestyle=":", label=f"Deprived / {factor:.2f}")
right.set(xlabel="Effective weight E w", ylabel="Share of synapses")
right.set_xlim(0, np.percentile(deprived, 99.5))
right.legend()
figure.savefig("deprivation.png")
plt.show()
