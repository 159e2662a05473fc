"""Remake the graphs in this folder, and the spikes that four libraries give for them.

`from-LIBRARY-*.nir` are the libraries' exports. `to-LIBRARY-*.nir` are evolbrian's, which the
libraries import and run. `expected.npz` has the input frames and the output spikes of each step.

pip install torch torchvision snntorch norse spikingjelly nirtorch; pip install --no-deps sinabs
python tests/data/nir/remake.py
"""

from pathlib import Path

import nir
import norse.torch as norse
import numpy as np
import sinabs.layers
import sinabs.nir
import snntorch
import torch
from brian2 import ms
from snntorch.export_nir import export_to_nir
from snntorch.import_nir import import_from_nir
from spikingjelly.activation_based import functional, neuron, nir_exchange
from torch import nn

import evolbrian as eb

FOLDER = Path(__file__).parent
STEPS, ITEMS = 30, 3
RANDOM = np.random.default_rng(0)
EXPECTED = {}


def dense(inputs, outputs, gain=1.0):
    """Eighths, so that potentials often meet their threshold exactly."""
    layer = nn.Linear(inputs, outputs)
    layer.weight.data = torch.tensor(gain * RANDOM.integers(-2, 8, (outputs, inputs)) / 8).float()
    layer.bias.data = torch.tensor(gain * RANDOM.integers(0, 2, outputs) / 8).float()
    return layer


def frames(*shape, mean=0.4):
    return torch.tensor(RANDOM.poisson(mean, (ITEMS, STEPS, *shape))).float()


def keep(name, graph, x, spikes):
    graph.infer_types()  # sinabs leaves open the shapes that nir 1.0.8 must write
    nir.write(FOLDER / f"{name}.nir", graph)
    EXPECTED[f"{name} x"], EXPECTED[f"{name} y"] = (
        x.numpy().astype("i1"),
        spikes.numpy().astype("i1"),
    )
    print(name, int(spikes.sum()), int(spikes.max()))


def stepped(call, x):
    """`call(frame, state)` gives the spikes and the next state."""
    state, spikes = None, []
    for frame in x.swapaxes(0, 1):
        fired, state = call(frame, state)
        spikes.append(fired.reshape(len(x), -1))
    return torch.stack(spikes, 1)


def from_snntorch():
    def leaky(size, beta, **options):
        return snntorch.Leaky(
            torch.ones(size) * beta, torch.ones(size), init_hidden=True, **options
        )

    def synaptic(size, **options):
        ones = torch.ones(size)
        return snntorch.Synaptic(0.5 * ones, 0.8 * ones, ones, init_hidden=True, **options)

    for reset, mechanism in {"subtract": "subtract", "value": "zero"}.items():
        options = {"reset_mechanism": mechanism}
        loop = snntorch.RLeaky(0.9, linear_features=5, init_hidden=True, **options)
        hidden = {
            "leaky": leaky(5, torch.tensor([0.6, 0.9, 1.0, 1.2, -0.1]), **options),
            "synaptic": synaptic(5, **options),
            "recurrent": loop,
        }
        for name, first in hidden.items():
            last = leaky(3, 1.0 if name == "synaptic" else 0.7, **options)
            model, x = nn.Sequential(dense(4, 5, 0.93), first, dense(5, 3, 1.93), last), frames(4)
            spikes = stepped(lambda frame, _, model=model: (model(frame), None), x)
            keep(f"from-snntorch-{name}-{reset}", export_to_nir(model, x[0, 0]), x, spikes)


def from_norse():
    def vectors(size, **values):
        return {key: torch.full((size,), float(value)) for key, value in values.items()}

    leaky = {"tau_mem_inv": 200, "v_th": 0.3, "v_leak": 0.1}
    cells = {
        "box": lambda n: norse.LIFBoxCell(norse.LIFBoxParameters(**vectors(n, **leaky))),
        "lif": lambda n: norse.LIFCell(norse.LIFParameters(**vectors(n, tau_syn_inv=400, **leaky))),
        "iaf": lambda n: norse.IAFCell(norse.IAFParameters(**vectors(n, v_th=1))),
    }
    for name, cell in cells.items():
        model, x = norse.SequentialState(dense(4, 5), cell(5), dense(5, 3), cell(3)), frames(4)
        keep(f"from-norse-{name}", norse.to_nir(model, x[0, 0]), x, stepped(model, x))


def from_sinabs():
    def flat(model, x):
        return model(x.flatten(0, 1)).reshape(ITEMS, STEPS, -1)

    conv, options = nn.Conv2d(2, 2, 2, bias=False), {"batch_size": ITEMS}
    conv.weight.data = dense(8, 2).weight.data.reshape(2, 2, 2, 2)
    layers = sinabs.layers
    model = nn.Sequential(
        conv, layers.IAFSqueeze(**options), layers.SumPool2d(2), nn.Flatten(), dense(8, 3, 0.5),
        layers.IAFSqueeze(**options),
    )  # fmt: skip
    x = frames(2, 5, 5)
    spikes = flat(model, x)
    keep("from-sinabs-iaf", sinabs.nir.to_nir(model, x[:, 0]), x, spikes)

    def cell(size):
        return layers.LIFSqueeze(
            tau_mem=torch.full((size,), 4.0), spike_threshold=torch.ones(size), **options
        )

    model, x = nn.Sequential(dense(4, 5, 8), cell(5), dense(5, 3, 8), cell(3)), frames(4)
    spikes = flat(model, x)
    keep("from-sinabs-lif", sinabs.nir.to_nir(model, x[:, 0]), x, spikes)


def from_spikingjelly():
    cells = {
        "if": lambda: neuron.IFNode(v_reset=-0.25),
        "lif": lambda: neuron.LIFNode(tau=4.0, v_threshold=0.3, v_reset=-0.1),
        "cuba": lambda: neuron.CUBALIFNode(),
    }
    for name, cell in cells.items():
        model, x = nn.Sequential(dense(4, 5), cell(), dense(5, 3), cell()), frames(4)
        spikes = stepped(lambda frame, _, model=model: (model(frame), None), x)
        functional.reset_net(model)
        keep(
            f"from-spikingjelly-{name}",
            nir_exchange.export_to_nir(model, x[:, 0], dt=1e-3),
            x,
            spikes,
        )


def to_libraries():
    """The network is saved too. Its weights are positive, since sinabs bounds the potential."""
    conv = eb.Conv(RANDOM.integers(1, 4, (2, 1, 2, 2)) / 16, bias=[0, 1 / 16])
    last = eb.Dense(RANDOM.integers(1, 3, (3, 8)) / 16)
    network = eb.Network((1, 5, 5), [conv, eb.AveragePool(2), last])
    network.save(FOLDER / "network.npz")

    def in_steps(importer):
        def run(graph, x):
            return torch.cat([stepped(importer(graph), item[None]) for item in x])

        return run

    def in_sinabs(graph, x):
        model = sinabs.nir.from_nir(graph, batch_size=ITEMS)
        return model(x.flatten(0, 1))[0].reshape(ITEMS, STEPS, -1)

    runs = {
        "snntorch": in_steps(import_from_nir),
        "norse": in_steps(norse.from_nir),
        "spikingjelly": in_steps(nir_exchange.import_from_nir),
        "nir": in_steps(lambda graph: nir_exchange.import_from_nir(graph, dt=1e-3)),
        "sinabs": in_sinabs,
    }
    for library, run in runs.items():
        for name, model in {"if": eb.IF(), "lif": eb.LIF(tau=7 * ms, v_thr=0.43)}.items():
            if (library, name) == ("sinabs", "lif"):
                continue
            path, x = FOLDER / f"to-{library}-{name}.nir", frames(1, 5, 5, mean=1.5).clamp(max=1)
            eb.to_nir(network, path, neuron="if" if name == "if" else model, library=library)
            spikes = run(nir.read(path), x)
            EXPECTED[f"{path.stem} x"], EXPECTED[f"{path.stem} y"] = (
                x.numpy().astype("i1"),
                spikes.numpy().astype("i1"),
            )
            print(path.stem, int(spikes.sum()), int(spikes.max()))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for make in (from_snntorch, from_norse, from_sinabs, from_spikingjelly, to_libraries):
        make()
    np.savez_compressed(FOLDER / "expected.npz", **EXPECTED)
