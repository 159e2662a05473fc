"""Converted layers beside SpikingJelly, and the conversion of a ResNet-18, on one core.

    OMP_NUM_THREADS=1 python benchmarks/conversion_speed.py [layers] [resnet]

It needs torch, torchvision and spikingjelly.
"""

import sys
import time

import numpy as np
import torch
from brian2 import Hz, ms
from torch import nn

import evolbrian as eb

SHAPE, STEPS, ITEMS = (32, 32, 32), 32, 128
LAYERS = {
    "Padded 3x3": lambda: nn.Conv2d(32, 32, 3, padding=1),
    "Strided 3x3": lambda: nn.Conv2d(32, 64, 3, stride=2, padding=1),
    "Dilated 3x3": lambda: nn.Conv2d(32, 32, 3, padding=2, dilation=2),
    "Grouped 3x3, 4 groups": lambda: nn.Conv2d(32, 32, 3, padding=1, groups=4),
    "Depthwise 3x3": lambda: nn.Conv2d(32, 32, 3, padding=1, groups=32),
    "Max pool 2x2": lambda: nn.MaxPool2d(2),
    "Max pool 3x3, stride 2": lambda: nn.MaxPool2d(3, 2, 1),
}


def layers() -> None:
    """Each layer stands between a layer that constant input makes fire, and a dense output."""
    print("| Layer | Spikes a step in | evolbrian | SpikingJelly |  (microseconds an item a step)")
    for name, make in LAYERS.items():
        torch.manual_seed(0)
        layer, x = make(), torch.rand(ITEMS, 1, *SHAPE[1:])
        first = nn.Conv2d(1, SHAPE[0], 3, padding=1)
        last = nn.Linear(layer(first(x[:1])).numel(), 10)
        module = nn.Sequential(first, nn.ReLU(), layer, nn.ReLU(), nn.Flatten(), last)
        runs = [
            eb.classify(
                module,
                (x.numpy(), np.zeros(ITEMS)),
                duration=STEPS * ms,
                rate=1000 * Hz,
                calibration=x[:32],
                backend="cpp",
                workers=1,
            )
            for _ in range(2)
        ]
        ours = min(run.seconds["run"] for run in runs) / ITEMS
        activity = float(runs[0].spikes[1]) / STEPS / np.prod(SHAPE)
        theirs = min(
            _spikingjelly(first, layer, last, x[:batch], is_multistep)
            for batch, is_multistep in [(1, True), (4, False), (16, False)] * 2
        )
        print(
            f"| {name} | {activity:.2f} | {1e6 * ours / STEPS:.0f} | {1e6 * theirs / STEPS:.0f} |"
        )


@torch.inference_mode()
def _spikingjelly(
    first: nn.Module, layer: nn.Module, last: nn.Module, x: torch.Tensor, is_multistep: bool
) -> float:
    """Seconds an item. As in evolbrian, the constant input's current is computed once."""
    from spikingjelly.activation_based import neuron
    from spikingjelly.activation_based.layer import SeqToANNContainer

    def cells() -> nn.Module:
        return neuron.IFNode(v_reset=None, step_mode="m" if is_multistep else "s")

    wrap = SeqToANNContainer if is_multistep else nn.Sequential
    # Its max pooling is an OR of the spikes, with no neurons of its own.
    after = [] if isinstance(layer, nn.MaxPool2d) else [cells()]
    network = nn.Sequential(cells(), wrap(layer), *after, wrap(nn.Flatten(), last), cells()).eval()
    started = time.perf_counter()
    current = first(x)
    if is_multistep:
        network(current.expand(STEPS, *current.shape)).sum(0)
    else:
        sum(network(current) for _ in range(STEPS))
    return (time.perf_counter() - started) / len(x)


def resnet() -> None:
    from torchvision.models import resnet18

    torch.manual_seed(0)
    module, x = resnet18(num_classes=10), torch.rand(64, 3, 64, 64)
    for part in module.modules():
        part.momentum = None  # batch norm then takes its statistics from the one batch below
    with torch.no_grad():
        module(x)
    started = time.perf_counter()
    network = eb.load_network(module, input_shape=x.shape[1:])
    read = time.perf_counter()
    network = eb.normalise(network, x)
    print(
        f"ResNet-18 on 64x64 images: {sum(item.numel() for item in module.parameters()):,} weights"
    )
    print(f"read in {read - started:.1f} s, normalised in {time.perf_counter() - read:.1f} s")
    data = (x[:4].numpy(), np.zeros(4))
    result = eb.classify(network, data, backend="cpp", workers=1, report=True)
    lowest = min(figures["correlation"] for figures in result.report.layers.values())
    seconds = result.seconds
    print(f"built in {seconds['build']:.0f} s; {seconds['run'] / 4:.1f} s an image for 300 steps")
    print(f"lowest correlation of a layer's rates with its activations: {lowest:.3f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {"layers": layers, "resnet": resnet}
    for part in sys.argv[1:] or parts:
        parts[part]()
