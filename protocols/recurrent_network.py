"""Adap-Evol neurons in a plain Brian2 network of excitatory and inhibitory cells.

The cells get unequal drives. Each one's gain brings its rate close to the common set point,
and a little below it where the input fluctuates most against its mean.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Network, SpikeMonitor, Synapses, ms, prefs, second, seed

import evolbrian as eb

prefs.codegen.target = "numpy"  # too small to repay compiling
seed(1)

gamma = 0.03  # the set point is gamma / (1 + gamma) spikes a millisecond: 29 Hz
# With its onset in the past, eps is zero from the start, and only homeostasis moves the gain.
model = eb.AdapEvol(gamma=gamma, E=0.05, t_onset=-1 * second, reset="subtract")
cells = model.group(500, dt=1 * ms)
cells.I = "0.4 + 0.8*(i % 100)/100"
cells.v = "rand()"

# Synapses add to I_syn, since v += w would bypass the gain.
excitation = Synapses(cells[:400], cells, on_pre="I_syn += 0.05", delay=2 * ms, dt=1 * ms)
inhibition = Synapses(cells[400:], cells, on_pre="I_syn -= 0.25", delay=1 * ms, dt=1 * ms)
excitation.connect(p=0.1)
inhibition.connect(p=0.1)
spikes = SpikeMonitor(cells)
Network(cells, excitation, inhibition, spikes).run(4 * second, namespace={})


def rates(start: float, stop: float) -> np.ndarray:
    """Each cell's rate in Hz, between two times in seconds."""
    inside = (spikes.t_ >= start) & (spikes.t_ < stop)
    return np.bincount(spikes.i[inside], minlength=len(cells)) / (stop - start)


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
late = spikes.t > 3.8 * second
left.scatter(spikes.t_[late], spikes.i[late], s=1, c=np.where(spikes.i[late] < 400, "C0", "C3"))
left.set(xlabel="Time (s)", ylabel="Cell (inhibitory from 400)")
right.plot(cells.I[:], rates(0, 0.1), ".", color="0.6", label="First 100 ms")
right.plot(cells.I[:], rates(2, 4), ".", label="2 to 4 s")
right.axhline(1000 * gamma / (1 + gamma), color="black", linestyle=":", label="Set point")
right.set(xlabel="Drive I", ylabel="Firing rate (Hz)", ylim=(0, None))
right.legend()
figure.savefig("recurrent_network.png")
plt.show()
