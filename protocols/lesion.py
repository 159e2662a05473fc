"""A lesion silences half of the excitatory cells, and the survivors' gains restore their rate.

For comparison, the gains are frozen at the lesion. Bands are one standard deviation over five
random networks.
"""

import matplotlib.pyplot as plt
from brian2 import Network, PopulationRateMonitor, SpikeMonitor, Synapses, ms, second

import evolbrian as eb

gamma = 0.03  # the set point is gamma / (1 + gamma) spikes a millisecond: 29 Hz


def circuit() -> Network:
    model = eb.AdapEvol(I=0.3, gamma=gamma, E=0.05, t_onset=-1 * second, reset="subtract")
    cells = model.with_parameters(eta=2e-3 / ms).group(500, name="cells")
    cells.v = "rand()"
    excitation = Synapses(cells[:400], cells, on_pre="I_syn += 0.06", delay=2 * ms, dt=1 * ms)
    inhibition = Synapses(cells[400:], cells, on_pre="I_syn -= 0.05", delay=1 * ms, dt=1 * ms)
    excitation.connect(i="k for k in sample(N_pre, size=200)")
    inhibition.connect(i="k for k in sample(N_pre, size=40)")
    survivors = PopulationRateMonitor(cells[200:], name="survivors")
    return Network(cells, excitation, inhibition, survivors, SpikeMonitor(cells, name="spikes"))


lesion = eb.Stage(10 * second, parameters={"cells[:200].active": False, "eta": 2e-3 / ms})
sweep = {"stage2_eta": [0, 2e-3] / ms}
result = eb.simulate(circuit, [eb.Stage(5 * second), lesion], sweep=sweep, repeats=5, seed=1)
rates = result["survivors"].rate.coarsen(time=250).mean()

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
result.plot("spikes", ax=left, stage2_eta=1).set_xlim(4700, 5500)
for rate, label in zip(rates, ["Gains frozen", "Homeostasis"], strict=True):
    mean, spread = rate.mean("repeat"), rate.std("repeat")
    right.fill_between(rate.time, mean - spread, mean + spread, alpha=0.3)
    right.plot(rate.time, mean, label=label)
right.axhline(1000 * gamma / (1 + gamma), color="black", linestyle=":", label="Set point")
right.set(xlabel="Time (s)", ylabel="Rate of the survivors (Hz)", ylim=(0, None))
right.legend()
figure.savefig("lesion.png")
plt.show()
