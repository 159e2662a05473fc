"""Adap-Evol neurons in a plain Brian2 network of excitatory and inhibitory cells.

The cells get unequal drives. Each one's gain brings its rate close to the common set point,
and a little below it where the input fluctuates most against its mean. Bands are one standard
deviation over five random networks.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Network, SpikeMonitor, Synapses, ms, second

import evolbrian as eb

gamma = 0.03  # the set point is gamma / (1 + gamma) spikes a millisecond: 29 Hz
drives = np.linspace(0.4, 1.2, 100, endpoint=False)


def circuit() -> Network:
    # With its onset in the past, eps is zero from the start, and only homeostasis moves the gain.
    model = eb.AdapEvol(gamma=gamma, E=0.05, t_onset=-1 * second, reset="subtract")
    cells = model.group(500)
    cells.I, cells.v = np.tile(drives, 5), "rand()"
    # Synapses add to I_syn, since v += w would bypass the gain.
    excitation = Synapses(cells[:400], cells, on_pre="I_syn += 0.05", delay=2 * ms, dt=1 * ms)
    inhibition = Synapses(cells[400:], cells, on_pre="I_syn -= 0.25", delay=1 * ms, dt=1 * ms)
    excitation.connect(i="k for k in sample(N_pre, size=40)")
    inhibition.connect(i="k for k in sample(N_pre, size=10)")
    return Network(cells, excitation, inhibition, SpikeMonitor(cells, name="spikes"))


result = eb.simulate(circuit, 4 * second, repeats=5, seed=1)


def rates(start: float, stop: float) -> np.ndarray:
    """In Hz between two times in seconds, by network, then by cell with one drive, then drive."""
    times = result["spikes"].spike_times
    counts = ((times >= start) & (times < stop)).sum("spike")
    return counts.values.reshape(5, 5, 100) / (stop - start)


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
result.plot("spikes", ax=left).set(xlim=(3800, 4000), ylabel="Cell (inhibitory from 400)")
for start, stop, colour in (0, 0.1, "0.5"), (2, 4, "C0"):
    by_network = rates(start, stop).mean(axis=1)
    mean, spread = by_network.mean(axis=0), by_network.std(axis=0)
    right.fill_between(drives, mean - spread, mean + spread, color=colour, alpha=0.3)
    right.plot(drives, mean, color=colour, label=f"{start} to {stop} s")
right.axhline(1000 * gamma / (1 + gamma), color="black", linestyle=":", label="Set point")
right.set(xlabel="Drive I", ylabel="Firing rate (Hz)", ylim=(0, None))
right.legend()
figure.savefig("recurrent_network.png")
plt.show()
