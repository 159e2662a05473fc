"""A converted network as ordinary Brian2 objects, with spike-timing-dependent plasticity added.

The rule is that of Song, Miller and Abbott (2000), Nature Neuroscience 3, 919, without bounds.
The band is one standard deviation over six presentations of one image.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Hz, Network, PoissonGroup, SpikeMonitor, ms

import evolbrian as eb

stdp = {
    "model": """dx_in/dt = -x_in/tau_stdp : 1 (event-driven)
                dx_out/dt = -x_out/tau_stdp : 1 (event-driven)""",
    "on_pre": "x_in += 1; w -= A_minus*x_out",
    "on_post": "x_out += 1; w += A_plus*x_in",
    "namespace": {"tau_stdp": 20 * ms, "A_plus": 1e-4, "A_minus": 0.5e-4},
}
data = eb.load_dataset("fashion-mnist")
image = data.values(0)
source = PoissonGroup(784, image.ravel() * 200 * Hz, dt=1 * ms)
layers = eb.build(eb.load_network("fashion-dense"), eb.Evol(), source, synapse_options=stdp)
first = layers.synapses[0]
watched = {"inputs": source, "hidden": layers[0], "outputs": layers[-1]}
monitors = [SpikeMonitor(group, name=name) for name, group in watched.items()]
before, pixels, cells = first.w[:].copy(), first.i[:].copy(), first.j[:].copy()


def learned(trial: Any) -> dict[str, Any]:
    """The change of the weights onto the busiest hidden neuron."""
    onto = cells == (busiest := np.argmax(trial["hidden"].count))
    change = trial[first.name].w[onto] - before[onto]
    return {"busiest": busiest, "change": np.bincount(pixels[onto], change, 784)}


network = Network(source, layers, monitors)
result = eb.simulate(network, 100 * ms, repeats=6, seed=1, measure=learned, record=list(watched))
change = result["change"].values

figure, axes = plt.subplots(1, 4, figsize=(14, 3.8), layout="constrained")
axes[0].imshow(image, cmap="gray")
axes[0].set(title=f"Input, of class {data.y[0]}", xticks=[], yticks=[])
result.plot("outputs", ax=axes[1])
limit = abs(change.mean(axis=0)).max()
shown = axes[2].imshow(change.mean(axis=0).reshape(28, 28), cmap="RdBu_r", vmin=-limit, vmax=limit)
axes[2].set(title="Onto the busiest hidden neuron", xticks=[], yticks=[])
figure.colorbar(shown, label="Change of weight")
shades = np.round(image.ravel() * 10) / 10
by_shade = np.array([change[:, shades == shade].mean(axis=1) for shade in np.unique(shades)])
mean, spread = by_shade.mean(axis=1), by_shade.std(axis=1)
axes[3].fill_between(np.unique(shades), mean - spread, mean + spread, alpha=0.3)
axes[3].plot(np.unique(shades), mean)
axes[3].set(xlabel="Brightness of the pixel", ylabel="Change of weight")
figure.savefig("stdp.png")
plt.show()
