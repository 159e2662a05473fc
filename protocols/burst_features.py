"""eFEL's features of a chattering neuron, across current steps."""

import matplotlib.pyplot as plt
from brian2 import ms

import evolbrian as eb

steps = eb.current_clamp("izhikevich", [5, 7, 9, 11], 400 * ms, parameters={"c": -50, "d": 2})
features = eb.spike_features(
    steps, names=["spike_count", "strict_burst_number", "spikes_per_burst"]
)
print(features)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
steps[-1].plot(ax=left).set_title("The largest step")
features.plot("strict_burst_number", right, label="Bursts")
features.plot("spikes_per_burst", right, color="C1", label="Spikes in each")
right.set_ylabel("number")
right.legend()
figure.savefig("burst_features.png")
plt.show()
