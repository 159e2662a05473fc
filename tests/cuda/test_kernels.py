"""The kernels that run a stretch of steps, against the C++ backend and against float64."""

import numpy as np
import pytest
import xarray as xr
from brian2 import Hz, ms
from support import ODD_THRESHOLD, eighths, every_kind_of_layer

import evolbrian as eb
from evolbrian.datasets import EventDataset
from evolbrian.datasets.sequences import SequenceDataset

pytestmark = pytest.mark.cuda


def feed_forward(network):
    """The network without its recurrent connections."""
    layers = [
        eb.Layer(*(c for c in layer.connections if c.source != layer.name), name=layer.name)
        for layer in network.layers
    ]
    return eb.Network(network.input_shape, layers)


def assert_equals_cpp(network, data, neuron, **options):
    ours, cpp = (
        eb.classify(network, data, neuron, seed=1, backend=backend, **options)
        for backend in ("cuda", "cpp")
    )
    assert (cpp.spikes.drop_sel(layer="input") > 0).all()
    xr.testing.assert_equal(ours.data, cpp.data)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_kind_of_layer_gives_the_results_of_cpp(dtype):
    """Its weights sum exactly in any order. The last batch and the last stretch are partial."""
    network = feed_forward(every_kind_of_layer())
    x = np.random.default_rng(0).integers(0, 256, (4, *network.input_shape), np.uint8)
    neuron = eb.Evol(rule="released", v_thr=ODD_THRESHOLD, reset="subtract")
    assert_equals_cpp(network, (x, [0, 1, 2, 3]), neuron, duration=37 * ms, batch=3, dtype=dtype)


def test_analog_input_gives_the_results_of_cpp():
    """It reaches three layers, and the recurrent one makes the network go a step at a time."""
    network = every_kind_of_layer()
    x = np.random.default_rng(0).integers(0, 256, (10, *network.input_shape), np.uint8)
    neuron = eb.IF(v_thr=ODD_THRESHOLD, reset="subtract")
    options = {"input": "constant", "rate": 500 * Hz, "duration": 9 * ms, "batch": 9}
    assert_equals_cpp(network, (x, [0] * 10), neuron, **options)


@pytest.mark.parametrize("kind", ["events", "sequences"])
def test_input_that_changes_gives_the_results_of_cpp(kind):
    """The run is longer than a window, and than its input."""
    random = np.random.default_rng(2)
    layer = eb.Layer(eb.Dense(eighths(random, 9, 17) / 4), neuron=eb.LIF(t_ref=2 * ms))
    network = eb.Network(17, [layer], {"spiking": True})
    x, y = random.random((3, 260, 17)) < 0.3, np.arange(3)
    data = EventDataset.from_raster(x, y, 1 * ms) if kind == "events" else SequenceDataset(x, y)
    assert_equals_cpp(network, data, None, duration=270 * ms, batch=2)


def test_tensor_cores_keep_the_accuracy_of_float32():
    """Each neuron's weights have their own magnitude, far outside the range of float16."""
    random = np.random.default_rng(1)
    weights = random.normal(size=(41, 150)) * np.logspace(-25, 25, 41)[:, None]
    weights[7] = 0
    weights = weights.astype(np.float32)
    x = np.stack([np.eye(150)[149], random.random(150)])
    traces = eb.classify(
        eb.Network(150, [eb.Dense(weights)]), (x, [0, 0]), "if", rate=1000 * Hz, duration=35 * ms,
        record={"input": "spikes", "output": "I_syn"}, record_trials=2, batch=1, backend="cuda",
    ).traces  # fmt: skip
    spikes = traces["input"].spikes.values.astype(float)
    error = np.abs(traces["dense1"].I_syn.values - spikes @ weights.T)
    bound = np.finfo(np.float32).eps * (spikes @ np.abs(weights).T)
    assert (error[0] <= bound[0]).all()  # one spike a step
    assert (error[1] <= 2 * bound[1]).all()
