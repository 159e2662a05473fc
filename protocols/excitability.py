"""The least current that makes AdEx fire: for a long step, and for ever shorter pulses."""

import matplotlib.pyplot as plt
from brian2 import ms

import evolbrian as eb

step = eb.rheobase("adex", duration=500 * ms)
pulses = eb.strength_duration("adex", widths=[0.2, 0.5, 1, 2, 5, 10, 20, 50, 100] * ms)
print(step, pulses, sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
step.plot(ax=left).set_title(f"First spike, from a rheobase of {step.rheobase.in_best_unit(3)}")
pulses.plot(ax=right).set_title(f"A chronaxie of {pulses.chronaxie / ms:.1f} ms")
figure.savefig("excitability.png")
plt.show()
