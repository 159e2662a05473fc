"""What several test modules share: reference data, random networks and scripts."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import brian2
import numpy as np
from brian2 import ms
from hypothesis import strategies as st

import evolbrian as eb

#: Computed by the Evol authors' MATLAB code: a 12-9-7-4 network, six inputs, 60 steps.
VECTORS = json.loads((Path(__file__).parent / "data" / "evol-vectors.json").read_text())

#: Conventionally trained networks, whose results independent programs have computed. Unlike the
#: bundled networks, they never change.
REFERENCE = {path.stem: path for path in (Path(__file__).parent / "data" / "reference").iterdir()}

#: No sum of the weights below comes near this threshold, so the order of summing cannot matter.
ODD_THRESHOLD = 0.98713


def reference_network():
    return eb.Network(12, [eb.Dense(weights) for weights in VECTORS["weights"]])


def reference_neuron(name):
    return {
        "if": eb.IF(),
        "evol": eb.Evol(rule="released"),
        "adap-evol": eb.AdapEvol(rule="released"),
    }[name]


def run_script(code, folder, *arguments, **options):
    """Run Python code as a user's script, with no `__main__` guard, and return what it prints."""
    script = Path(folder, "script.py")
    script.write_text(
        f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n{textwrap.dedent(code)}"
    )
    done = subprocess.run(
        [sys.executable, script, *arguments], cwd=folder, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def small_task(trials=24, seed=0):
    """A small network with Poisson-ready data. Tests share it, and so share its build."""
    random = np.random.default_rng(seed)
    network = eb.Network(
        (1, 7, 7),
        [
            eb.Conv(
                random.normal(0.1, 0.3, (5, 1, 3, 3)), padding=1, bias=random.normal(0, 0.1, 5)
            ),
            eb.AveragePool(2),
            eb.Dense(random.normal(0.05, 0.3, (3, 45))),
        ],
    )
    x = random.random((trials, 7, 7)).astype(np.float32)
    return network, (x, random.integers(0, 3, trials))


def eighths(random, *shape):
    return random.integers(-3, 7, shape) / 8


@st.composite
def windows(draw, shape, dilated):
    """Sliding-window arguments that fit `shape`, with the kernel's size."""
    size, stride, padding, dilation = [], [], [], []
    for extent in shape[1:]:
        size.append(draw(st.integers(1, min(extent, 4))))
        dilation.append(draw(st.integers(1, 2)) if dilated and 2 * size[-1] - 1 <= extent else 1)
        stride.append(draw(st.integers(1, 3)))
        padding += [draw(st.integers(0, size[-1] - 1)) for _ in range(2)]
    return size, {
        "stride": stride,
        "padding": padding,
        **({"dilation": dilation} if dilated else {}),
    }


@st.composite
def connections(draw, shape, kind=None):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    kind = kind or draw(st.sampled_from(["conv", "conv", "average", "max", "dense"]))
    if kind == "dense" or len(shape) == 1:
        outputs = draw(st.sampled_from([1, 3, 17, 33, 100, 257, 530]))
        weights = eighths(random, outputs, int(np.prod(shape))) / 4
        return eb.Dense(weights, bias=eighths(random, outputs) if draw(st.booleans()) else None)
    size, options = draw(windows(shape, dilated=kind == "conv"))
    if kind == "conv":
        groups = draw(st.sampled_from([n for n in range(1, shape[0] + 1) if shape[0] % n == 0]))
        filters = groups * draw(st.sampled_from([1, 2, 3, 9, 21][: 5 if groups < 4 else 2]))
        bias = eighths(random, filters) if draw(st.booleans()) else None
        weights = eighths(random, filters, shape[0] // groups, *size)
        return eb.Conv(weights, groups=groups, bias=bias, **options)
    if kind == "max":
        return eb.MaxPool(size, **options)
    counted = eb.AveragePool(size, **options).window.coverage(shape)
    return eb.AveragePool(size, divisor=counted if draw(st.booleans()) else None, **options)


@st.composite
def networks(draw, depth=2):
    shape = input_shape = tuple(draw(st.integers(1, most)) for most in (4, 9, 9))
    layers = []
    for _ in range(draw(st.integers(1, depth))):
        layers.append(draw(connections(shape)))
        shape = layers[-1].output_shape(shape)
    return eb.Network(input_shape, layers)


def every_kind_of_layer():
    """Odd shapes on every path through the kernels, with a residual and a recurrent connection."""
    random = np.random.default_rng(5)

    def conv(*shape, **options):
        return eb.Conv(eighths(random, *shape) / 2, **options)

    uncounted = eb.AveragePool(3, stride=2, padding=1).window.coverage((13, 9, 11))
    layers = [
        eb.Layer(conv(13, 3, 3, 5, padding=(1, 2), bias=eighths(random, 13) / 4), name="wide"),
        eb.Layer(
            conv(13, 1, 3, 3, groups=13, padding=1), conv(13, 3, 1, 1, source="input"), name="sum"
        ),
        eb.Layer(eb.AveragePool(3, stride=2, padding=1, divisor=uncounted), name="mean"),
        conv(140, 13, 2, 2, dilation=(2, 1), stride=(1, 2), padding=(0, 1, 1, 0)),
        conv(18, 70, 2, 1, groups=2),
        eb.MaxPool(2, stride=1, padding=(1, 0, 0, 1)),
        eb.AveragePool(2),
        eb.Layer(
            eb.Dense(eighths(random, 301, 18) / 4),
            eb.Dense(-np.abs(eighths(random, 301, 301)) / 256, source="loop"),
            eb.Dense(eighths(random, 301, 297) / 32, source="input"),
            name="loop",
        ),
        eb.Dense(eighths(random, 7, 301) / 32, bias=eighths(random, 7) / 8),
    ]
    return eb.Network((3, 9, 11), layers)


def generator_of(spikes):
    """A source that replays `spikes`, given as (trials, steps, ...) at 1 ms a step."""
    flat = np.swapaxes(spikes, 0, 1).reshape(spikes.shape[1], -1)
    steps, neurons = np.nonzero(flat)
    return brian2.SpikeGeneratorGroup(flat.shape[1], neurons, steps * ms, dt=1 * ms)


def monitored(network, neuron, spikes, synapses):
    """Layers that `spikes` drive, their monitors, and all that a Brian2 network needs."""
    source = generator_of(spikes)
    layers = eb.build(network, neuron, source, synapses=synapses, batch=len(spikes))
    monitors = {name: brian2.SpikeMonitor(group) for name, group in layers.groups.items()}
    return layers, monitors, [source, layers, *monitors.values()]


def rasters(layers, monitors, steps):
    """Each layer's spikes as (trials, steps, *its shape)."""
    by_layer = {}
    for name, monitor in monitors.items():
        flags = np.zeros((steps, len(layers[name])), bool)
        flags[np.round(monitor.t / ms).astype(int), monitor.i[:]] = True
        by_layer[name] = np.stack([layers.to_shape(name, row) for row in flags], axis=1)
    return by_layer


def run_built(network, neuron, spikes, synapses):
    layers, monitors, objects = monitored(network, neuron, spikes, synapses)
    brian2.Network(*objects).run(spikes.shape[1] * ms, namespace={})
    return layers, rasters(layers, monitors, spikes.shape[1])
