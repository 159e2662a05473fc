"""Hand-written PyTorch: one step under `torch.compile`, with TF32 and CUDA graphs on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.peers import SPIKE_PROBABILITY, STEPS, layers_of, shapes_of
from evolbrian import Network


def prepare(network: Network, batch: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = True
    layers = [(kind, torch.tensor(matrix, device=device)) for kind, matrix in layers_of(network)]

    def state(shape: tuple[int, ...]) -> Any:
        layout = torch.channels_last if len(shape) == 3 else torch.contiguous_format
        tensor = torch.empty((batch, *shape), device=device, memory_format=layout)
        torch._dynamo.mark_static_address(tensor)
        return tensor

    states = [(state(shape), state(shape)) for shape in shapes_of(network)]
    chance, counts = state(network.input_shape), state(shapes_of(network)[-1])

    @torch.compile(dynamic=False, mode="reduce-overhead" if device == "cuda" else None)
    def step() -> None:
        x = (torch.rand_like(chance) < chance).float()
        for (kind, matrix), (v, E) in zip(layers, states, strict=True):
            if kind == "dense":
                I = functional.linear(x.flatten(1), matrix)
            else:
                I = functional.conv2d(x, matrix) if kind == "conv" else functional.avg_pool2d(x, 2)
            charged = v + E * I
            x = (charged >= 1).float()
            E.copy_((E + 0.01 * (1 / E + I * (0.6 + 0.4 * x))).clamp(min=0.01))
            v.copy_(charged * (1 - x))
        counts.add_(x)

    def run(images: np.ndarray) -> np.ndarray:
        chance.copy_(torch.from_numpy(images)).mul_(SPIKE_PROBABILITY)
        counts.zero_()
        for v, E in states:
            v.zero_()
            E.fill_(1)
        for _ in range(STEPS):
            step()
        return np.array(counts.cpu().numpy())

    return run
