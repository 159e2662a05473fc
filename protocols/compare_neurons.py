"""IF, Evol and Adap-Evol neurons classify Fashion-MNIST in the two bundled networks.

After Zhang et al., "Self-Evolutionary Neuron Model for Fast-Response Spiking Neural Networks",
with the rule of the authors' released code. Prints a table and draws results/compare_neurons.png.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from brian2 import Hz, ms

import evolbrian as eb

trials = int(sys.argv[1]) if len(sys.argv) > 1 else None  # None: all 10,000 test images
target = 85  # percent; a fixed goal, because a network that gets worse earns a shorter MT
neurons = {
    "IF": (eb.IF(), "#0072B2"),
    "Evol": (eb.Evol(rule="released"), "#E69F00"),
    "Adap-Evol": (eb.AdapEvol(rule="released"), "#009E73"),
}
row = "{:15}{:11}{:>9}{:>8}{:>9}{:>14}{:>16}".format

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
print(
    row(
        "Network", "Neuron", "ANN (%)", "FA (%)", "MT (ms)", f"To {target}% (ms)", "Spikes an image"
    )
)
for network, ax in zip(["fashion-dense", "fashion-conv"], axes, strict=True):
    for name, (neuron, colour) in neurons.items():
        result = eb.classify(
            network,
            "fashion-mnist",
            neuron,
            rate=200 * Hz,
            duration=200 * ms,
            trials=trials,
            seed=1,
        )
        times = (result.matching_time, result.time_to(target))
        print(
            row(
                network,
                name,
                f"{result.ann_accuracy:.1f}",
                f"{result.accuracy:.1f}",
                *("never" if time is None else f"{time / ms:.0f}" for time in times),
                f"{result.spikes.drop_sel(layer='input').sum():,.0f}",
            ),
            flush=True,
        )
        result.plot(ax, label=name, color=colour)
    ax.axhline(result.ann_accuracy, color="0.4", linestyle=":", label="Analog network")
    ax.set(title=f"{network}, {len(result):,} images", xlim=(0, 200), ylim=(0, 100))
    ax.label_outer()
axes[0].legend(loc="lower right", frameon=False)

Path("results").mkdir(exist_ok=True)
figure.savefig("results/compare_neurons.png", dpi=130)
print("The plot is in results/compare_neurons.png")
