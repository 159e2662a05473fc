"""A converted network as ordinary Brian2 objects, with spike-timing-dependent plasticity added.

The rule is that of Song, Miller and Abbott (2000), Nature Neuroscience 3, 919, without bounds.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import Hz, Network, PoissonGroup, SpikeMonitor, ms, prefs, seed

import evolbrian as eb

prefs.codegen.target = "numpy"  # too short to repay compiling
seed(1)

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
before = first.w[:].copy()
inputs, hidden, outputs = SpikeMonitor(source), SpikeMonitor(layers[0]), SpikeMonitor(layers[-1])
Network(source, layers, inputs, hidden, outputs).run(100 * ms)

change = np.zeros((784, len(layers[0])))
change[first.i[:], first.j[:]] = first.w[:] - before
busiest = np.argmax(hidden.count)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
left.imshow(image, cmap="gray")
left.set(title=f"Input, of class {data.y[0]}", xticks=[], yticks=[])
middle.plot(outputs.t / ms, outputs.i, "|")
middle.set(xlabel="Time (ms)", ylabel="Output neuron", xlim=(0, 100), ylim=(-0.5, 9.5))
limit = abs(change[:, busiest]).max()
shown = right.imshow(change[:, busiest].reshape(28, 28), cmap="RdBu_r", vmin=-limit, vmax=limit)
right.set(title="Onto the busiest hidden neuron", xticks=[], yticks=[])
figure.colorbar(shown, label="Change of weight")
figure.savefig("stdp.png")
plt.show()
