"""SpikingJelly with its own IF neuron, which is less work than Evol."""

from collections.abc import Callable

import numpy as np
import torch
from spikingjelly.activation_based import encoding, functional, neuron
from torch import nn

from benchmarks.peers import SPIKE_PROBABILITY, STEPS, layers_of
from evolbrian import Network


def prepare(network: Network, batch: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    torch.set_grad_enabled(False)
    modules: list[nn.Module] = []
    for kind, matrix in layers_of(network):
        module: nn.Module = nn.AvgPool2d(2)
        if kind == "dense":
            modules.append(nn.Flatten())
            module = nn.Linear(matrix.shape[1], len(matrix), bias=False)
        elif kind == "conv":
            module = nn.Conv2d(matrix.shape[1], len(matrix), matrix.shape[2], bias=False)
        if kind != "pool":
            module.weight = nn.Parameter(torch.tensor(matrix))
        modules += [module, neuron.IFNode()]
    model = nn.Sequential(*modules).to(device).to(memory_format=torch.channels_last).eval()
    encoder = encoding.PoissonEncoder()

    def run(images: np.ndarray) -> np.ndarray:
        chance = torch.from_numpy(images).to(device) * SPIKE_PROBABILITY
        functional.reset_net(model)
        counts = model(encoder(chance))
        for _ in range(STEPS - 1):
            counts = counts + model(encoder(chance))
        return np.array(counts.cpu().numpy())

    return run
