"""How the firing rate follows a sinusoidal input. Homeostasis cancels slow changes: a high-pass.

Linearised, Adap-Evol has the response s / (s + k), with k = eta (1 + gamma) I**2.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Hz, second

import evolbrian as eb

mean, depth = 0.5, 0.2
frequencies = np.array([0.1, 0.2, 0.4, 0.7, 1, 2, 4, 7, 10, 20])  # whole cycles in 10 s
models = {
    "IF": eb.IF(E=0.75, reset="subtract"),
    "Adap-Evol": eb.AdapEvol(reset="subtract"),
}

responses = {}
for name, model in models.items():
    stimulus = eb.Sine(depth * mean, 1 * Hz, offset=mean)
    result = eb.simulate(model, 12 * second, stimulus, sweep={"frequency": frequencies * Hz})
    spikes = result.spike_times.where(result.spike_times >= 2)  # once the gain has settled
    # The spike train's Fourier component: its relative modulation, over that of the input.
    phases = 2 * np.pi * result.frequency * spikes
    responses[name] = 2 * (np.sin(phases) + 1j * np.cos(phases)).mean("spike") / depth

figure, (top, bottom) = plt.subplots(2, figsize=(6, 5), sharex=True, layout="constrained")
for name, response in responses.items():
    top.semilogx(frequencies, abs(response), "o-", label=name)
    bottom.semilogx(frequencies, np.angle(response, deg=True), "o-")
top.set(ylabel="Gain", ylim=(0, 1.1))
top.legend()
bottom.set(xlabel="Frequency (Hz)", ylabel="Phase lead (degrees)")
figure.savefig("frequency_response.png")
plt.show()
