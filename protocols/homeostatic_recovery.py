"""After its input falls or rises, Adap-Evol returns to gamma / (1 + gamma) spikes a millisecond.

With reset by subtraction the rate is E I, so the recovery is exponential, with the time constant
1 / (eta (1 + gamma) I**2).
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import second

import evolbrian as eb

gamma, before, changes = 0.6, 0.5, [-0.25, 0.5]
result = eb.simulate(
    eb.AdapEvol(gamma=gamma, I=before, reset="subtract"),
    duration=8 * second,
    stimulus=eb.Step(0, start=3 * second),
    sweep={"amplitude": changes},
    record="E",
)
edges = np.arange(0, 8.01, 0.1)  # seconds
rates = [np.histogram(times, edges)[0] / 0.1 for times in result.spike_times.fillna(-1)]

figure, (top, bottom) = plt.subplots(2, figsize=(7, 5), sharex=True, layout="constrained")
for change, rate in zip(changes, rates, strict=True):
    top.stairs(rate, edges, baseline=None, label=f"Input from {before} to {before + change}")
    bottom.plot(result.time, result.E.sel(amplitude=change))
top.axhline(1000 * gamma / (1 + gamma), color="black", linestyle=":", label="Set point")
top.set(ylabel="Firing rate (Hz)", ylim=(0, None))
top.legend()
bottom.set(xlabel="Time (s)", ylabel="Gain E", ylim=(0, None))
figure.savefig("homeostatic_recovery.png")
plt.show()
