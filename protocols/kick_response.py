"""A kick always hastens an integrator's next spike, but can delay that of a resonator."""

import matplotlib.pyplot as plt

import evolbrian as eb

integrator = eb.kick_response("adex", parameters={"I": "600 pA", "a": "0 nS", "b": "0 pA"})
resonator = eb.kick_response("hodgkin-huxley", parameters={"I": "10 uA/cm^2"})

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
integrator.plot("advance", ax, label="Exponential integrate-and-fire")
resonator.plot("advance", ax, color="C1", label="Hodgkin-Huxley")
ax.axhline(0, color="grey", linewidth=0.5)
ax.set_title("After a kick of 0.1 mV")
ax.legend()
figure.savefig("kick_response.png")
plt.show()
