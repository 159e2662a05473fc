"""Past a Hopf point of the averaged equations, a recurrent network's homeostasis oscillates."""

import matplotlib.pyplot as plt
from brian2 import Hz, Network, PopulationRateMonitor, Synapses, ms, second, seed

import evolbrian as eb

equations = "dv/dt = (I - v)/(20*ms) + 0.3*xi/sqrt(20*ms) : 1"
cell = eb.Neuron(equations, "v > 1", "v = 0", parameters={"I": 0.4}, dt=0.5 * ms)
averaged = eb.averaged_homeostasis(cell, 5 * Hz, 2 * second, tau_rate=200 * ms, seed=1)
(hopf,) = eb.continuation(averaged, "J", 0 * ms, 200 * ms).points

eb.set_device()
seed(1)
figure, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
rates, plastic = {}, eb.homeostatic(cell, 5 * Hz, 2 * second)
for share in (1.2, 0.8):
    model = eb.extend(
        plastic, "dr/dt = -r/(200*ms) : hertz", {"J": share * hopf.value}, current="J*r"
    )
    cells = model.group(4000)
    synapses = Synapses(cells, cells, on_pre="r += 1/(200*ms)/400", clock=cells.clock)
    synapses.connect(i="k for k in sample(N_pre, size=400)")
    Network(cells, synapses, monitor := PopulationRateMonitor(cells)).run(30 * second)
    rates[share] = monitor.smooth_rate(width=30 * ms) / Hz
    ax.plot(monitor.t, rates[share], label=f"J at {share:.0%} of the Hopf point")
ax.set(xlabel="Time (s)", ylabel="Firing rate (Hz)")
ax.legend()
figure.savefig("homeostatic_instability.png")
plt.show()
