"""Two equal pulses of current: the spikes that the second evokes, over those of the first.

Evol is facilitated, because its gain grows even at rest. Adap-Evol is depressed by pulses that
drive it past its set point, and without input it does not recover.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import ms

import evolbrian as eb

width, amplitude, duration = 96, 0.625, 700  # times in ms
gaps = np.array([10, 20, 50, 100, 200, 350, 500])
models = {
    "IF": eb.IF(reset="subtract"),
    "Evol": eb.Evol(eta=0.001 / ms, reset="subtract"),
    "Adap-Evol": eb.AdapEvol(tau=10 * ms, reset="subtract"),
}

time = np.arange(duration)
onsets = (width + gaps)[:, None]
is_first = time < width
is_second = (time >= onsets) & (time < onsets + width)
pulses = eb.Samples(amplitude * (is_first | is_second), dt=1 * ms)  # each row is a repeat

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
ratios = {}
for name, model in models.items():
    result = eb.simulate(model, duration * ms, pulses, record="E")
    early = (result.spike_times < width / 1000).sum("spike")
    ratios[name] = (result.spike_count - early) / early
    left.plot(time, result.E.sel(repeat=4), label=name)
    right.plot(gaps, ratios[name], "o-", label=name)
for start in (0, width + gaps[4]):
    left.axvspan(start, start + width, color="0.9")
left.set(xlabel="Time (ms)", ylabel="Gain E", title=f"A gap of {gaps[4]} ms")
right.set(xlabel="Gap (ms)", ylabel="Paired-pulse ratio")
right.legend()
figure.savefig("paired_pulses.png")
plt.show()
