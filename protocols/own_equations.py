"""From your own equations to their phase plane, bifurcations and f-I curve.

The persistent sodium plus potassium model of Izhikevich (2007), "Dynamical Systems in
Neuroscience", Fig. 4.1a. Its rest ends in a fold on the limit cycle, so firing starts at 0 Hz.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import ms, mV, nS, pA, pF

import evolbrian as eb

cell = eb.Neuron(
    """
    dv/dt = (I - g_L*(v - E_L) - g_Na*m_inf*(v - E_Na) - g_K*n*(v - E_K))/C : volt
    dn/dt = (n_inf - n)/tau : 1
    m_inf = 1/(1 + exp((-20*mV - v)/(15*mV))) : 1
    n_inf = 1/(1 + exp((-25*mV - v)/(5*mV))) : 1
    """,
    parameters={"I": "0 pA", "C": 1 * pF, "tau": 1 * ms}
    | {"g_L": 8 * nS, "g_Na": 20 * nS, "g_K": 10 * nS}
    | {"E_L": -80 * mV, "E_Na": 60 * mV, "E_K": -90 * mV},
    initial={"v": "-66 mV"},
    method="rk4",
    dt=0.02 * ms,
)
equilibria = eb.equilibria(cell)
diagram = eb.continuation(cell, "I", -20 * pA, 250 * pA)
currents = np.linspace(4, 8, 41) * pA
curve = eb.fi_curve(
    cell, "I", currents, threshold="v > -20*mV", duration=400 * ms, hysteresis=False
)
print(equilibria, diagram, sep="\n")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
eb.phase_plane(cell, ranges={"v": (-85 * mV, 20 * mV), "n": (-0.05, 0.7)}).plot(ax=left)
diagram.plot("v", middle)
curve.plot(right)
figure.savefig("own_equations.png")
plt.show()
