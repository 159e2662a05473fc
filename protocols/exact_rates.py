"""Firing rates from periodic orbits: exact, and with the unstable parts that no run can show."""

import matplotlib.pyplot as plt
from brian2 import cm, ms, uA

import evolbrian as eb

diagrams = {
    "Leaky, with a refractory period": eb.continuation(eb.LIF(t_ref=2 * ms), "I", 0, 0.2),
    "Hodgkin-Huxley": eb.continuation("hodgkin-huxley", "I", 5 * uA / cm**2, 15 * uA / cm**2),
    "Izhikevich, doubling as its reset grows": eb.continuation(
        "izhikevich", "d", 0.8, 0.89, parameters={"I": 10, "c": -55}
    ),
}

figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for (title, diagram), ax in zip(diagrams.items(), axes, strict=True):
    print(diagram)
    diagram.plot("period" if "doubling" in title else "rate", ax).set_title(title)
figure.savefig("exact_rates.png")
plt.show()
