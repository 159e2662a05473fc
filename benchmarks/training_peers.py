"""The BSNN as the users of snnTorch and SpikingJelly would write it.

Neither has Eq. 6, so it is added to their own neurons. Both do each layer's matrix product for all
steps at once, which is their faster way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import evolbrian as eb


def _input(u: torch.Tensor, drive: torch.Tensor, gate: torch.Tensor | None) -> torch.Tensor:
    """All of Eq. 6 but the leak, for pairs."""
    if gate is None:
        return drive
    return drive + gate * u.view(len(u), -1, 2).flip(2).view_as(u)


def snntorch_layer() -> Callable[..., torch.Tensor]:
    import snntorch

    surrogate = snntorch.surrogate.fast_sigmoid(slope=3)
    leaky = snntorch.Leaky(0.5, spike_grad=surrogate, reset_mechanism="none")

    def run(drives: torch.Tensor, gates: Any) -> torch.Tensor:
        u, spikes = torch.zeros_like(drives[0]), []
        for drive, gate in zip(drives, gates, strict=True):
            fired, u = leaky.to(u.device)(_input(u, drive, gate), u)
            u = (u * (1 - fired.detach())).clamp(min=-1)
            spikes.append(fired)
        return torch.stack(spikes)

    return run


def spikingjelly_layer() -> Callable[..., torch.Tensor]:
    from spikingjelly.activation_based import neuron, surrogate

    class Bifurcation(neuron.SimpleBaseNode):
        def neuronal_charge(self, x: Any) -> None:
            u = self.v.clamp(min=-1)  # type: ignore[has-type]
            self.v = 0.5 * u + _input(u, *x)

    node = Bifurcation(surrogate_function=surrogate.SoftSign(alpha=3.0), detach_reset=True)

    def run(drives: torch.Tensor, gates: Any) -> torch.Tensor:
        node.v = torch.zeros_like(drives[0])
        return torch.stack([node(pair) for pair in zip(drives, gates, strict=True)])

    return run


def torch_step(
    library: str, network: eb.Network, data: eb.Dataset, steps: int, device: str
) -> Callable[[int], float]:
    run = {"snntorch": snntorch_layer, "spikingjelly": spikingjelly_layer}[library]()
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")  # as in JAX
    layers = torch.nn.ModuleList()
    for layer in network.layers:
        weights = np.vstack([getattr(item, "weights") for item in layer.connections])  # noqa: B009
        linear = torch.nn.Linear(*weights.shape[::-1])
        linear.weight.data = torch.tensor(weights)
        linear.bias.data[:] = 0.8 * (layer is network.output)
        layers.append(linear.to(device))
    optimiser = torch.optim.Adam(layers.parameters(), 1e-3, fused=True)

    def step() -> torch.Tensor:
        values, labels = (torch.tensor(item, device=device) for item in (data.values(), data.y))
        x = (torch.rand(steps, *values.shape, device=device) < values).float()
        for linear in layers[:-1]:
            drives, gates = linear(x).chunk(2, dim=2)
            x = run(drives.tanh(), gates.sigmoid())
        counts = run(layers[-1](x).tanh(), [None] * steps).sum(0)
        loss = torch.nn.functional.cross_entropy(counts * (16 / steps), labels)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(layers.parameters(), 1.0)
        optimiser.step()
        return loss.detach()

    return lambda count: float(sum(step() for _ in range(count)))
