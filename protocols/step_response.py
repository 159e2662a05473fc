"""A step of current: AdEx slows down as it adapts, and Evol speeds up as its gain grows."""

import matplotlib.pyplot as plt
from brian2 import ms, nA

import evolbrian as eb

start, stop, duration = 50 * ms, 450 * ms, 500 * ms
adex = eb.simulate("adex", duration, eb.Step(1 * nA, start, stop))
evol = eb.simulate(eb.Evol(), duration, eb.Step(0.02, start, stop), dt=0.1 * ms)

figure, axes = plt.subplots(3, 2, figsize=(9, 6), sharex=True, layout="constrained")
columns = {
    "AdEx": (adex, {"v (mV)": 1e3 * adex.v, "Adaptation w (pA)": 1e12 * adex.w}),
    "Evol": (evol, {"v": evol.v, "Gain E": evol.E}),
}
for column, (name, (result, traces)) in zip(axes.T, columns.items(), strict=True):
    for ax, (label, trace) in zip(column, traces.items(), strict=False):
        ax.plot(1e3 * trace.time, trace, linewidth=1)
        ax.set_ylabel(label)
    spikes = result.spike_times  # results are in SI units
    column[2].plot(1e3 * spikes[1:], 1 / spikes.diff("spike"), "o-")
    column[2].set(xlabel="Time (ms)", ylabel="1 / interval (Hz)", ylim=(0, 80))
    column[0].set_title(name)
figure.savefig("step_response.png")
plt.show()
