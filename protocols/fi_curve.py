"""Firing rate against input: integrators, and the bistable range of Hodgkin and Huxley's axon."""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import cm, ms, uA

import evolbrian as eb

inputs = np.linspace(0, 0.3, 31)
models = {"IF": eb.IF(), "LIF": eb.LIF(), "Evol": eb.Evol(), "Adap-Evol": eb.AdapEvol()}

# The gain of Evol never stops moving, so its curve belongs to a window: here 100 to 200 ms.
rates = {
    name: eb.fi_curve(
        model, "I", inputs, duration=200 * ms, dt=0.1 * ms, hysteresis=False
    ).data.rate
    for name, model in models.items()
}
axon = eb.fi_curve("hodgkin-huxley", "I", np.linspace(0, 15, 31) * uA / cm**2)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for name, rate in rates.items():
    left.plot(inputs, rate, label=name)
left.set(xlabel="Input (thresholds per ms)", ylabel="Firing rate (Hz)", title="Integrators")
left.legend()
axon.plot(right).set_title("Hodgkin-Huxley")
figure.savefig("fi_curve.png")
plt.show()
