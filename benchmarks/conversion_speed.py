"""Converted layers beside SpikingJelly, and the conversion of a ResNet-18, on one core.

It needs torch, torchvision and spikingjelly.
"""

import argparse
import copy
import json
import resource
import time
from typing import Any

import numpy as np
import torch
from brian2 import ms
from torch import nn

import evolbrian as eb
from benchmarks.measuring import measure
from evolbrian.cli.output import print_table

SHAPE, STEPS, ITEMS = (32, 32, 32), 32, 128
LAYERS: dict[str, Any] = {
    "Padded 3x3": lambda: nn.Conv2d(32, 32, 3, padding=1),
    "Strided 3x3": lambda: nn.Conv2d(32, 64, 3, stride=2, padding=1),
    "Dilated 3x3": lambda: nn.Conv2d(32, 32, 3, padding=2, dilation=2),
    "Grouped 3x3, 4 groups": lambda: nn.Conv2d(32, 32, 3, padding=1, groups=4),
    "Depthwise 3x3": lambda: nn.Conv2d(32, 32, 3, padding=1, groups=32),
    "Max pool 2x2": lambda: nn.MaxPool2d(2),
    "Max pool 3x3, stride 2": lambda: nn.MaxPool2d(3, 2, 1),
}


def time_layer(name: str) -> dict[str, Any]:
    """The layer stands between one that constant input makes fire, and a dense output."""
    torch.manual_seed(0)
    layer, x = LAYERS[name](), torch.rand(ITEMS, 1, *SHAPE[1:])
    first = nn.Conv2d(1, SHAPE[0], 3, padding=1)
    last = nn.Linear(layer(first(x[:1])).numel(), 10)
    module = nn.Sequential(first, nn.ReLU(), layer, nn.ReLU(), nn.Flatten(), last)
    network = eb.normalise(eb.load_network(module, input_shape=x.shape[1:]), x[:32])
    data = (x.numpy(), np.zeros(ITEMS))
    runs = [eb.classify(network, data, duration=STEPS * ms, backend="cpp") for _ in range(2)]
    theirs = min(
        _spikingjelly(copy.deepcopy(module).to(memory_format=order), x[:batch], is_multistep)
        for order in (torch.contiguous_format, torch.channels_last)
        for batch, is_multistep in [(1, True), (4, False), (16, False)] * 2
    )
    ours = min(run.seconds["run"] for run in runs) / ITEMS
    return {
        "Spikes a step in": f"{float(runs[0].spikes[1]) / STEPS / np.prod(SHAPE):.2f}",
        "evolbrian": f"{1e6 * ours / STEPS:.0f}",
        "SpikingJelly": f"{1e6 * theirs / STEPS:.0f}",
    }


@torch.inference_mode()
def _spikingjelly(module: nn.Sequential, x: torch.Tensor, is_multistep: bool) -> float:
    """Seconds an item. As in evolbrian, the constant input's current is computed once."""
    from spikingjelly.activation_based import neuron
    from spikingjelly.activation_based.layer import SeqToANNContainer

    def cells() -> nn.Module:
        return neuron.IFNode(v_reset=None, step_mode="m" if is_multistep else "s")

    first, _, layer, _, _, last = module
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


def time_resnet() -> dict[str, Any]:
    from torchvision.models import resnet18

    torch.manual_seed(0)
    module, x = resnet18(num_classes=10), torch.rand(64, 3, 64, 64)
    for part in module.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = None  # it then takes its statistics from the one batch below
    with torch.no_grad():
        module(x)
    started = time.perf_counter()
    network = eb.load_network(module, input_shape=x.shape[1:])
    read = time.perf_counter()
    network = eb.normalise(network, x)
    normalised = time.perf_counter()
    result = eb.classify(network, (x[:4].numpy(), np.zeros(4)), backend="cpp", report=True)
    return {
        "Weights": f"{sum(item.numel() for item in module.parameters()):,}",
        "Read (s)": f"{read - started:.1f}",
        "Normalise (s)": f"{normalised - read:.1f}",
        "Build (s)": f"{result.seconds['build']:.1f}",
        "Run (s an image)": f"{result.seconds['run'] / len(result):.2f}",
        "Lowest correlation": f"{float(result.data['correlation'].min()):.3f}",
        "Peak memory of Python (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["layers", "resnet"], default="layers")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure == ["resnet"]:
        print(json.dumps(time_resnet()))
    elif arguments.measure:
        print(json.dumps({name: time_layer(name) for name in LAYERS}))
    elif arguments.part == "resnet":
        print_table(measure(__spec__.name, ["resnet"], cores=1).items())
    else:
        print("Microseconds an item a step")
        results = measure(__spec__.name, ["layers"], cores=1)
        if "failure" in results:
            raise SystemExit(results["failure"])
        rows = [[name, *figures.values()] for name, figures in results.items()]
        print_table([["Layer", *results[rows[0][0]]], *rows])


if __name__ == "__main__":
    main()
