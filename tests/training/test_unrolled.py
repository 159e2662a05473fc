import brian2
import jax
import numpy as np
import pytest
from brian2 import Hz, ms, mV
from jax.flatten_util import ravel_pytree

import evolbrian as eb
from evolbrian.classification.protocol import Choices, choose_protocol
from evolbrian.classification.trials import noise_keys
from evolbrian.datasets.sequences import SequenceDataset
from evolbrian.errors import ModelError, SettingError
from evolbrian.neurons import find_neuron
from evolbrian.synapses.wiring import to_shape
from evolbrian.training.batches import reader
from evolbrian.training.losses import trace_loss
from evolbrian.training.unrolled import Unrolled

RNG = np.random.default_rng(3)


@pytest.fixture(autouse=True)
def reseed():
    RNG.bit_generator.state = np.random.default_rng(3).bit_generator.state


OWN = eb.Neuron(
    """
    dv/dt = (v_rest - v + g*(0*mV - v) - w)/tau + sigma*xi/sqrt(tau) : volt (unless refractory)
    dg/dt = -g/(4*ms) : 1
    dw/dt = -w/(30*ms) : volt
    """,
    threshold="v > v_thr and g > 0.01",
    reset="v = v_rest; w += jump",
    refractory=2 * ms,
    parameters={"v_rest": -65 * mV, "v_thr": -50 * mV, "tau": 8 * ms, "jump": 2 * mV, "sigma": mV},
    initial={"v": "v_rest + 5*mV*rand()"},
    input="g",
    method="euler",
    dt=0.5 * ms,
)


def driven_by(name, **options):
    return eb.Neuron(**find_neuron(name).arguments() | options)


MODELS = {
    "if": eb.IF(reset="subtract"),
    "lif": eb.LIF(t_ref=2 * ms),
    "evol": eb.Evol(),
    "evol released": eb.Evol(rule="released", leak=30 * Hz),
    "adap-evol": eb.AdapEvol(tau=20 * ms),
    "adap-evol released": eb.AdapEvol(rule="released"),
    "eigen-lif": eb.EigenLIF(),
    "bifurcation": eb.BifurcationNeuron(b=0.4, cluster_size=4),
    "bifurcation latched": eb.BifurcationNeuron(latched=True, lam_max=0.4),
    "izhikevich": driven_by("izhikevich", input_scale=60),
    "adex": driven_by("adex", input_scale="6*nA"),
    "hodgkin-huxley": driven_by("hodgkin-huxley", input_scale="25*uA/cm**2"),
    "morris-lecar": driven_by("morris-lecar", input_scale="1500*uA/cm**2"),
    "fitzhugh-nagumo": driven_by("fitzhugh-nagumo", input_scale=4),
    "own": OWN,
}


def weights(*shape, mean=0.15):
    return mean + 0.3 * RNG.normal(size=shape)


def protocol_for(network, neuron, data=None, **given):
    return choose_protocol(network, Choices(neuron=neuron, **given), data)


def assert_same_spikes(network, neuron, data, backend="numpy", **given):
    """Every spike of every layer, in every trial."""
    result = eb.classify(
        network, data, neuron, **given, record="spikes", record_trials=len(data), seed=5,
        dtype="float64", backend=backend, progress=False,
    )  # fmt: skip
    protocol = protocol_for(network, neuron, data, **given)
    is_events = isinstance(data, eb.EventDataset)
    x = reader(network, data, protocol)(np.arange(len(data))) if is_events else data.values()
    with jax.enable_x64():
        unrolled = Unrolled(network, protocol, dtype=np.float64)
        tree = unrolled.learnables.first(np.float64)
        course = jax.jit(unrolled)(tree, x, noise_keys(data, np.arange(len(data)), 5))
    for layer in network.layers:
        expected = result.traces[layer.name].spikes.values
        found = to_shape(np.asarray(course.spikes[layer.name]), network.shapes[layer.name])
        assert 5 < expected.sum() < 0.9 * expected.size
        np.testing.assert_array_equal(found.swapaxes(0, 1).reshape(expected.shape), expected)


def images(*shape):
    return eb.Dataset(RNG.random((3, *shape)), np.arange(3))


@pytest.mark.parametrize("name", MODELS)
def test_jax_and_brian2_give_the_same_spikes(name):
    network = eb.Network(12, [eb.Dense(weights(9, 12), bias=weights(9)), eb.Dense(weights(4, 9))])
    assert_same_spikes(network, MODELS[name], images(12), rate=400 * Hz, duration=60 * ms)


@pytest.mark.parametrize("kind", ["poisson", "regular", "constant"])
def test_convolution_pooling_and_a_skip_give_the_same_spikes(kind):
    network = eb.Network(
        (2, 7, 6),
        [
            eb.Layer(eb.Conv(weights(3, 2, 3, 2), padding=1, bias=weights(3)), name="first"),
            eb.MaxPool(2),
            eb.AveragePool((1, 2), stride=1),
            eb.Layer(eb.Dense(weights(4, 18)), eb.Dense(weights(4, 147, mean=0), source="first")),
        ],
    )
    neurons = {"first": eb.LIF(tau=[5, 10, 40] * ms), "default": eb.IF(v_thr=0.9)}
    assert_same_spikes(network, neurons, images(2, 7, 6), input=kind, duration=40 * ms)


def bsnn(inputs, **options):
    def layer(size, sources, *more):
        gate = eb.Dense(weights(size, sources), target="gate_syn", bias=weights(size))
        neuron = eb.BifurcationNeuron(b=0.3, **options)
        return eb.Layer(eb.Dense(weights(size, sources)), gate, *more, neuron=neuron)

    own = eb.Dense(weights(7, 7, mean=0), source="dense1")
    back = eb.Dense(weights(7, 5, mean=0), source="dense2", target="gate_syn")
    layers = [layer(7, inputs, own, back), layer(5, 7), layer(4, 5)]
    return eb.Network(inputs, layers, {"spiking": True})


def test_gates_clusters_and_loops_give_the_same_spikes_on_every_backend(backend):
    assert_same_spikes(bsnn(6, cluster_size=3), None, images(6), backend, input="poisson")


@pytest.mark.parametrize("synapses", ["stock", "shared"])
def test_build_runs_gates_and_clusters_like_classify(synapses):
    network, x = bsnn(6, cluster_size=3), RNG.random((2, 50, 6)) < 0.4
    trial, step, neuron = np.nonzero(x)
    source = brian2.SpikeGeneratorGroup(12, 6 * trial + neuron, step * ms, dt=1 * ms)
    layers = eb.build(network, source=source, synapses=synapses, batch=2, rate=1000 * Hz)
    monitor = brian2.SpikeMonitor(layers.output)
    brian2.Network(source, layers, monitor).run(50 * ms)
    expected = eb.classify(network, (x, [0, 1]), dtype="float64", backend="numpy").output_counts
    assert expected.sum() > 20
    np.testing.assert_array_equal(monitor.count[:].reshape(2, 4), expected)


def test_a_sequence_gives_the_same_spikes_on_every_backend(backend):
    data = SequenceDataset(RNG.normal(size=(3, 280, 6)), np.arange(3))
    assert_same_spikes(bsnn(6), None, data, backend, duration=300 * ms)


@pytest.mark.parametrize(
    ("neuron", "learn"),
    [
        (eb.BifurcationNeuron(b=0.3), ["gamma", "c", "tau"]),
        (eb.AdapEvol(), ["eta", "I"]),
        (OWN, ["tau", "jump", "v_thr"]),
        (MODELS["izhikevich"], ["I", "d"]),
    ],
    ids=["bifurcation", "adap-evol", "own", "izhikevich"],
)
def test_gradients_agree_with_finite_differences_on_the_smoothed_model(neuron, learn):
    network = eb.Network(6, [eb.Dense(weights(6, 6), bias=weights(6)), eb.Dense(weights(3, 6))])
    protocol = protocol_for(network, neuron, rate=500 * Hz, duration=15 * ms)
    data, mixture = images(6), RNG.normal(size=(protocol.steps, 3, 3))
    with jax.enable_x64():
        unrolled = Unrolled(network, protocol, learn, np.float64)
        first, to_tree = ravel_pytree(unrolled.learnables.first(np.float64))
        keys = noise_keys(data, np.arange(3), 1)

        @jax.jit
        def loss(flat):
            return (unrolled(to_tree(flat), data.x, keys, is_smooth=True).readout * mixture).sum()

        found = jax.grad(loss)(first)
        nudges = 1e-7 * np.eye(len(first))
        expected = [(loss(first + nudge) - loss(first - nudge)) / 2e-7 for nudge in nudges]
        assert all(np.any(leaf) for leaf in jax.tree.leaves(to_tree(found)["dense1"]))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_gradients_are_those_of_equations_12_and_13():
    """They hold the others' potential fixed, and their kernel starts anew at each spike."""
    others, steps, decay = 0.8, 40, 1 - 0.5
    alone = driven_by(eb.BifurcationNeuron(u_others=others, u_min=-9), cluster_means={})
    W, U = weights(4, 5), weights(4, 5)
    x, target = RNG.random((steps, 5)) < 0.4, RNG.random((steps, 4)) < 0.3

    u, by_W, by_U = np.zeros(4), np.zeros((4, 5)), np.zeros((4, 5))
    expected_W, expected_U, spikes = np.zeros((4, 5)), np.zeros((4, 5)), 0
    for now, wanted in zip(x, target, strict=True):
        g, lam = np.tanh(W @ now), 1 / (1 + np.exp(-U @ now))
        u = decay * u + lam * others + g
        by_W = decay * by_W + np.outer(1 - g**2, now)
        by_U = decay * by_U + np.outer(lam * (1 - lam) * others, now)
        fired = u >= 1
        error = ((1.0 * fired - wanted) / (1 + 3 * abs(u - 1)) ** 2)[:, None]
        expected_W, expected_U = expected_W + error * by_W, expected_U + error * by_U
        u[fired], by_W[fired], by_U[fired], spikes = 0, 0, 0, spikes + fired.sum()
    assert spikes > 20

    layer = eb.Layer(eb.Dense(W), eb.Dense(U, target="gate_syn"), neuron=alone)
    network = eb.Network(5, [layer], {"spiking": True})
    with jax.enable_x64():
        unrolled = Unrolled(
            network, protocol_for(network, None, SequenceDataset(x[None], [0])), dtype=np.float64
        )

        def equation_10(tree):
            course = unrolled(tree, x[None], np.zeros((2, 1), np.int32))
            return trace_loss(course.readout, target[None])[0].sum()

        found = jax.grad(equation_10)(unrolled.learnables.first(np.float64))["dense1"]["weights"]
    np.testing.assert_allclose(found, [expected_W, expected_U], rtol=1e-9)


@pytest.mark.parametrize(
    ("neuron", "learn", "message"),
    [
        (eb.LIF(), "tua", "Did you mean 'tau'"),
        (eb.LIF(), {"hidden": "tau"}, "Unknown layer 'hidden'"),
        (eb.LIF(t_ref=2 * ms), "t_ref", "no gradient"),
        (eb.Evol(), "leak", "typical value"),
    ],
)
def test_what_cannot_be_learned_is_named(neuron, learn, message):
    network = eb.Network(2, [eb.Dense(np.eye(2))])
    with pytest.raises(SettingError, match=message):
        Unrolled(network, protocol_for(network, neuron), learn)


def test_a_function_with_no_counterpart_in_jax_is_named():
    neuron = eb.Neuron("dv/dt = -v/ms : 1", "v > 1", "v = -poisson(2)")
    network = eb.Network(2, [eb.Dense(np.eye(2))])
    unrolled = Unrolled(network, protocol_for(network, neuron))
    with pytest.raises(ModelError, match=r"poisson\(\)"):
        unrolled(unrolled.learnables.first(np.float32), np.eye(2), np.zeros((2, 2), np.int32))


def test_delays_and_frames_of_counts():
    late = eb.Dense(weights(4, 5), delay=2 * ms, bias=weights(4) / 4)
    network = eb.Network(
        5, [eb.Layer(eb.Dense(weights(4, 5)), late), eb.Dense(weights(3, 4, mean=0.5))]
    )
    data = eb.EventDataset.from_raster(RNG.poisson(0.6, (3, 20, 5)), [0, 1, 2], 1 * ms)
    assert_same_spikes(network, eb.LIF(), data)
