"""Hand-written SciPy: spikes as a sparse matrix. Dense layers only."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from benchmarks.peers import SPIKE_PROBABILITY, STEPS, layers_of
from evolbrian import Network


def prepare(network: Network, batch: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    weights = [np.ascontiguousarray(matrix.T) for _, matrix in layers_of(network)]
    random = np.random.default_rng(1)

    def run(images: np.ndarray) -> np.ndarray:
        chance = images.reshape(batch, -1) * SPIKE_PROBABILITY
        v = [np.zeros((batch, matrix.shape[1]), np.float32) for matrix in weights]
        gains = [np.ones_like(potential) for potential in v]
        counts = np.zeros(v[-1].shape, int)
        for _ in range(STEPS):
            spikes = np.flatnonzero(random.random(chance.shape, np.float32) < chance)
            for matrix, potential, E in zip(weights, v, gains, strict=True):
                size = len(matrix)
                starts = np.searchsorted(spikes, np.arange(batch + 1) * size)
                ones = np.ones(len(spikes), np.float32)
                I = csr_array((ones, spikes % size, starts), shape=(batch, size)) @ matrix
                potential += E * I
                spikes = np.flatnonzero(potential >= 1)
                potential.ravel()[spikes] = 0
                E += 0.01 / E + 0.006 * I
                E.ravel()[spikes] += 0.004 * I.ravel()[spikes]
                np.maximum(E, 0.01, out=E)
            counts.ravel()[spikes] += 1
        return counts

    return run
