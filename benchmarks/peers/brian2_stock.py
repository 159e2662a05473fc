"""Brian2 in standalone mode with stock `Synapses`, an image at a time."""

import tempfile

import brian2
import numpy as np
from brian2 import Hz, ms

import evolbrian as eb
from benchmarks.peers import STEPS


def run(network: eb.Network, images: np.ndarray, device: str) -> tuple[np.ndarray, float]:
    """The output counts, and the seconds that Brian2 reports for its main loop alone."""
    brian2.prefs.core.default_float_dtype = np.float32
    with tempfile.TemporaryDirectory() as folder:
        if device == "cuda":
            eb.set_cuda_device(directory=folder)
        else:
            brian2.set_device("cpp_standalone", directory=folder)
        trial = STEPS * ms
        shown = brian2.TimedArray(images.reshape(len(images), -1) * 200 * Hz, dt=trial)
        source = brian2.PoissonGroup(images[0].size, "shown(t, i)", dt=1 * ms)
        layers = eb.build(network, eb.Evol(rule="released"), source)
        for group in layers:
            group.run_regularly("v = 0; E = 1", dt=trial)
        spikes = brian2.SpikeMonitor(layers.output)
        brian2.Network(source, layers, spikes).run(len(images) * trial, namespace={"shown": shown})
        counts = np.zeros((len(images), len(layers.output)), int)
        np.add.at(counts, (np.round(spikes.t / ms).astype(int) // STEPS, spikes.i[:]), 1)
        return counts, brian2.device._last_run_time
