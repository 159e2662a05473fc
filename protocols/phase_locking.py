"""From a cell's phase response to the lags at which two such cells lock.

Hodgkin and Huxley's axon is delayed by an early kick and advanced by a late one. Joined by a weak
gap junction, two of them fire together or in turn, whichever they start nearer to.
"""

import matplotlib.pyplot as plt
from brian2 import cm, mS, uA

import evolbrian as eb

cycle = eb.limit_cycle("hodgkin-huxley", parameters={"I": 10 * uA / cm**2})
response = eb.phase_response(cycle)
pair = eb.interaction(cycle, {"I": "g*(v_pre - v)"}, namespace={"g": 0.005 * mS / cm**2})
print(cycle, response, pair, sep="\n")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
cycle.plot(ax=left).set_title("One period")
response.plot(ax=middle).set_title("Phase response")
pair.plot(right).set_title("Two cells with a gap junction")
figure.savefig("phase_locking.png")
plt.show()
