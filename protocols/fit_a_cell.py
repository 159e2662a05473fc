"""Fit AdEx to the even sweeps of a cell, and test it on the odd ones.

An Izhikevich neuron stands in for the cell. For your own: cell = eb.read_recording("cell.abf").
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import ms, mV, pA, second

import evolbrian as eb

steps = eb.current_clamp("izhikevich", np.arange(-4, 16, 2), 400 * ms)
cell = eb.Recording(steps.voltage * mV, steps.current * 25 * pA, steps.dt * second)

result = eb.fit("adex", cell, hold_out=slice(1, None, 2), seed=1)
print(result, eb.characterise(result.model, cell), sep="\n")
eb.save_model(result.model, "fitted.toml")

figure, ax = plt.subplots(figsize=(8, 7), layout="constrained")
result.plot(ax=ax)
figure.savefig("fit_a_cell.png")
plt.show()
