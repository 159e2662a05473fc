"""Under noise, Evol's Eq. 7 settles far below its set point; with the input's mean it does not."""

import matplotlib.pyplot as plt
from brian2 import Hz, ms, pA, second

import evolbrian as eb

sigmas = [0, 100, 200, 400, 800] * pA
noise, rates = eb.Noise(0, mean=500 * pA, tau=5 * ms), {}
for weighting in ("momentary", "mean"):
    model = eb.homeostatic("adex", 5 * Hz, tau=2 * second, weighting=weighting)
    run = eb.simulate(model, 60 * second, noise, sweep={"sigma": sigmas}, record=[], seed=1)
    rates[weighting] = (run.spike_times > 20).sum("spike") / 40

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(sigmas / pA, rates["momentary"], "o-", label="The momentary input, as in Eq. 7")
ax.plot(sigmas / pA, rates["mean"], "o-", label="Its running mean, our extension")
ax.axhline(5, color="black", linestyle=":", label="Target")
ax.set(xlabel="Noise on 500 pA (pA)", ylabel="Firing rate (Hz)", ylim=(0, 6))
ax.legend()
figure.savefig("homeostasis_under_noise.png")
plt.show()
