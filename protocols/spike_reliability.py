"""A fluctuating current fixes the times of spikes, which drift apart under a steady one."""

import matplotlib.pyplot as plt
from brian2 import ms, pA

import evolbrian as eb

own_noise = eb.Noise(60 * pA, tau=1 * ms)
results = {
    name: eb.reliability("adex", eb.Noise(sigma, 900 * pA, 3 * ms), own_noise, seed=1)
    for name, sigma in {"Steady": 0 * pA, "Frozen noise": 500 * pA}.items()
}

figure, axes = plt.subplots(2, figsize=(8, 4), sharex=True, sharey=True, layout="constrained")
for ax, (name, result) in zip(axes, results.items(), strict=True):
    result.plot(ax=ax).set_title(f"{name}: a reliability of {result.reliability:.2f}")
figure.savefig("spike_reliability.png")
plt.show()
