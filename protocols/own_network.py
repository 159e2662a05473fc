"""Import a network of your own, and compare ways to run it by accuracy, time and operations.

For a file, write `eb.load_network("model.onnx", mean=..., std=...)`. So that the script runs as it
is, it first makes a small stand-in: random features with a least-squares readout.
"""

import matplotlib.pyplot as plt
import numpy as np
from brian2 import ms

import evolbrian as eb

data = eb.load_dataset("fashion-mnist")  # the bundled test set, which is split again here
training, test = (data.x[:9000], data.y[:9000]), (data.x[9000:], data.y[9000:])
features = np.random.default_rng(1).normal(0, 0.05, (300, 784))
activity = np.maximum(data.values(slice(9000)).reshape(-1, 784) @ features.T, 0)
readout = np.linalg.lstsq(activity, np.eye(10)[training[1]])[0].T

network = eb.normalise(eb.load_network([features, readout], "28x28-300-10"), training)
print(network)
protocols: dict[str, dict] = {
    "IF, constant input": {},  # the default, which loses least
    "IF, Poisson input": {"protocol": "paper", "neuron": eb.IF()},
    "Evol, Poisson input": {"protocol": "paper", "neuron": eb.Evol()},
}

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
results = {}
for name, options in protocols.items():
    result = results[name] = eb.classify(network, test, duration=200 * ms, seed=1, **options)
    print(f"{name}: {result.accuracy:.1f}% in {result.seconds['run']:.2f} s")
    result.plot(left, label=name)
    operations = result.data.synaptic_operations.sum("layer").cumsum("time")
    right.semilogx(operations, result.accuracy_over_time)
for ax in (left, right):
    ax.axhline(result.ann_accuracy, color="black", linestyle=":", label="Analog network")
left.legend()
right.set(xlabel="Synaptic operations per image")
figure.savefig("own_network.png")
plt.show()
