"""Bifurcation neurons learn to remember two signed pulses, and to compare them on a cue.

After Zhang and Zhou, "Bifurcation Spiking Neural Network", Fig. 3. Equal signs ask for +, opposite
signs for -, and a lone pulse for silence. Needs the train extra, and trains for about 15 seconds.
"""

import matplotlib.pyplot as plt
import numpy as np

import evolbrian as eb

network = eb.train_bsnn("xor", seed=1).network  # bifurcation=False trains the control
stream = eb.delayed_xor(500, seed=2)
spikes = eb.answer_xor(network, stream)  # one Brian2 run, with no reset between trials
accuracy = 100 * stream.correct(spikes).mean()

steps = stream.starts[14]
figure, (top, bottom) = plt.subplots(2, figsize=(9, 3.6), sharex=True, layout="constrained")
top.eventplot([np.flatnonzero(line) for line in stream.inputs[:steps].T], linelengths=0.7)
top.set(ylabel="Input", yticks=[0, 1, 2], yticklabels=["+", "-", "go"])
top.set_title(f"{accuracy:.1f}% of {len(stream.cues)} trials are correct")
bottom.imshow(stream.targets[:steps].T, cmap="Greys", vmax=5, aspect="auto", origin="lower")
bottom.eventplot([np.flatnonzero(line) for line in spikes[:steps].T], linelengths=0.7, color="C3")
bottom.set(xlabel="Time (ms)", ylabel="Output\n(grey: asked for)", xlim=(-1, steps))
bottom.set(yticks=[0, 1], yticklabels=["+", "-"])
figure.savefig("delayed_xor.png")
plt.show()
