"""Two neurons that promote each other, as the coupling of one passes through the bifurcation.

After Zhang and Zhou, "Bifurcation Spiking Neural Network", Eq. 3 to 5. The eigenvalues are
(-gamma ± sqrt(lambda_1 lambda_2)) / tau, so rest is lost at lambda_1 lambda_2 = gamma**2.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Hz, ms

import evolbrian as eb

cluster = eb.BifurcationCluster([0.1, 0.5], gamma=0.5, cubic=1, tau=10 * ms, u_1=1e-3, u_2=1e-3)
couplings = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 1.1])

diagram = eb.continuation(cluster, "lambda_1", 0.05, 1.2)
print(diagram)
rest = min(diagram.branches, key=lambda branch: abs(branch.states["u_1"]).max())

result = eb.simulate(cluster, 600 * ms, sweep={"lambda_1": couplings}, record="u_1")
early = result.u_1.sel(time=slice(0.05, 0.1))  # while u is small
growth = np.polyfit(early.time, np.log(early).T, deg=1)[0]

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
left.plot(rest.values, np.real(rest.eigenvalues / Hz), color="black")
left.plot(couplings, growth, "o", label="Simulated growth rate")
left.axhline(0, color="0.7", zorder=0)
left.set(xlabel="lambda_1", ylabel="Eigenvalues at rest (1/s)")
left.legend()
diagram.plot("u_1", middle)
right.semilogy(1e3 * result.time, result.u_1.T, label=couplings)
right.set(xlabel="Time (ms)", ylabel="u_1", ylim=(1e-9, 2))
right.legend(title="lambda_1", loc="center left", bbox_to_anchor=(1, 0.5))
figure.savefig("eigenvalue_sweep.png")
plt.show()
