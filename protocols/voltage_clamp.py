"""Hodgkin and Huxley's experiment on their own model: currents, I-V curves and gating curves."""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import ms, mV

import evolbrian as eb

steps = eb.voltage_clamp("hodgkin-huxley", np.arange(-90, 41, 10) * mV, 15 * ms, holding=-90 * mV)
curve = eb.iv_curve(steps)
activation = eb.activation_curve(steps, "I_Na", reversal=50 * mV)
inactivation = eb.inactivation_curve("hodgkin-huxley", "I_Na", duration=50 * ms)
print(activation, inactivation, sep="\n")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
steps.plot(ax=left).set_title("The total current")
curve.plot("I_Na_peak", middle, label="Peak sodium")
curve.plot("I_K", middle, color="C1", label="Late potassium").legend()
activation.plot("activation", right)
inactivation.plot("availability", right, color="C1").set(ylabel="share", title="Sodium channels")
right.legend()
figure.savefig("voltage_clamp.png")
plt.show()
