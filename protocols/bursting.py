"""Why a cell bursts: its trajectory over the diagram of its fast variables (Rinzel 1987).

In both models the slow variable carries the rest to a fold, where spiking starts, and the spikes
carry it back to a homoclinic orbit, where spiking stops.
"""

import matplotlib.pyplot as plt

import evolbrian as eb

bursts = {
    "Hindmarsh-Rose": eb.fast_slow("hindmarsh-rose", "z", parameters={"r": 0.002}),
    "Pre-Botzinger pacemaker": eb.fast_slow("butera", "h"),
}

figure, axes = plt.subplots(1, 2, figsize=(12, 4.4), layout="constrained")
for (title, burst), ax in zip(bursts.items(), axes, strict=True):
    print(burst)
    burst.plot(ax=ax).set_title(title)
figure.savefig("bursting.png")
plt.show()
