import json

import brian2
import numpy as np
import pytest
from brian2 import Hz, Synapses, ms, mV
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    ODD_THRESHOLD,
    VECTORS,
    generator_of,
    networks,
    reference_network,
    reference_neuron,
    run_built,
    run_script,
)

import evolbrian as eb
from evolbrian.errors import ModelError, SettingError

KINDS = ["stock", "shared"]
STEADY_INPUT = np.repeat(np.array(VECTORS["inputs"], bool)[:, None], VECTORS["steps"], axis=1)


def assert_matches_reference(name, counts, v, E):
    expected = VECTORS["expected"][name]
    for layer in range(3):
        assert np.reshape(counts[layer], (6, -1)).tolist() == expected["spike_counts"][layer]
        np.testing.assert_allclose(v[layer], np.ravel(expected["v"][layer]), atol=1e-7)
        np.testing.assert_allclose(
            E[layer],
            np.ravel(expected.get("E", [1] * 3)[layer])[0 if name == "if" else ...],
            atol=1e-7,
        )


@pytest.mark.parametrize("synapses", KINDS)
@pytest.mark.parametrize("name", VECTORS["expected"])
def test_the_authors_vectors_on_numpy(name, synapses):
    layers, spikes = run_built(reference_network(), reference_neuron(name), STEADY_INPUT, synapses)
    counts = [raster.sum(axis=1) for raster in spikes.values()]
    assert_matches_reference(
        name, counts, *([getattr(group, key)[:] for group in layers] for key in "vE")
    )


STANDALONE = """
    import json, brian2, numpy as np, evolbrian as eb, support
    if sys.argv[1] == "cuda":
        eb.set_cuda_device()
    else:
        brian2.set_device("cpp_standalone")
        brian2.prefs.codegen.cpp.extra_compile_args_gcc += ["-O1"]
"""


@pytest.mark.parametrize("synapses", KINDS)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow, pytest.mark.large] * (name != "adap-evol"))
        for name in VECTORS["expected"]
    ],
)
def test_the_authors_vectors_in_a_standalone_script(name, synapses, compiled, tmp_path):
    script = f"""{STANDALONE}
    steady = np.repeat(np.array(support.VECTORS["inputs"], bool)[:, None], 60, axis=1)
    model = support.reference_neuron({name!r})
    layers, spikes = support.run_built(support.reference_network(), model, steady, {synapses!r})
    state = [[np.ravel(getattr(group, key)[:]).tolist() for group in layers] for key in "vE"]
    print(json.dumps([[raster.sum(axis=1).tolist() for raster in spikes.values()], *state]))
    """
    printed = run_script(script, tmp_path, compiled).splitlines()[-1]
    assert_matches_reference(name, *json.loads(printed))


@settings(max_examples=30)
@given(networks(), st.integers(1, 3))
def test_shared_weights_act_as_stock_synapses(network, batch):
    spikes = np.random.default_rng(1).random((batch, 12, *network.input_shape)) < 0.5
    neuron = eb.IF(v_thr=ODD_THRESHOLD, reset="subtract")
    (stock, expected), (shared, actual) = (
        run_built(network, neuron, spikes, kind) for kind in KINDS
    )
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name])
        np.testing.assert_allclose(shared[name].v[:], stock[name].v[:], atol=1e-9)


@settings(max_examples=25)
@given(networks(depth=1))
def test_stock_synapses_deliver_the_analog_input(network):
    """With no threshold in reach, the potential is the analog pass over the spike counts."""
    spikes = np.random.default_rng(2).random((2, 5, *network.input_shape)) < 0.5
    layers, _ = run_built(network, eb.IF(v_thr=1e9), spikes, "stock")
    potential = layers.to_shape(network.output.name, layers.output.v[:]).reshape(2, -1)
    np.testing.assert_allclose(
        potential, network.forward(spikes.sum(axis=1).astype(float)), atol=1e-9
    )


@pytest.mark.parametrize("synapses", KINDS)
def test_a_spike_crosses_all_layers_in_its_step_and_recurs_in_the_next(synapses):
    echo = eb.Layer(eb.Dense([[1], [0]]), eb.Dense([[0, 0], [1, 0]], source="echo"), name="echo")
    spikes = np.arange(6).reshape(1, 6, 1) == 2
    _, fired = run_built(
        eb.Network(1, [eb.Dense([[1]]), eb.Dense([[1]]), echo]), eb.IF(), spikes, synapses
    )
    assert np.argwhere(fired["echo"][0]).tolist() == [[2, 0], [3, 1]]


@pytest.mark.parametrize("synapses", KINDS)
def test_users_objects_attach_under_the_default_clock(synapses):
    brian2.start_scope()
    everyone = brian2.SpikeGeneratorGroup(5, [0, 3, 4], [1, 1, 1] * ms)
    relay = brian2.NeuronGroup(5, "x : 1", threshold="x > 0", reset="x = 0")
    feed = Synapses(everyone, relay, on_pre="x = 1")
    feed.connect(j="i")
    layers = eb.build(
        eb.Network(2, [eb.Dense([[0.25, 1.5]])]), eb.IF(), relay[2:4], synapses=synapses
    )
    output = layers.output
    listener = brian2.NeuronGroup(1, "heard : 1")
    wire = Synapses(output, listener, on_pre="heard += 1")
    wire.connect()
    spikes = brian2.SpikeMonitor(output, variables="v")
    brian2.run(20 * ms)
    assert listener.heard[0] == 1
    assert spikes.v[0] >= 1  # as usual, a monitor sees the state before the reset
    assert spikes.v[0] + output.v[0] == pytest.approx(1.5)


def test_stock_synapses_take_plasticity_and_delays():
    source = generator_of(np.arange(8).reshape(1, 8, 1) == 1)
    options = {"on_post": "w *= 0.5", "delay": 3 * ms}
    layers = eb.build(eb.Network(1, [eb.Dense([[2.0]])]), eb.IF(), source, synapse_options=options)
    spikes = brian2.SpikeMonitor(layers.output)
    brian2.Network(source, layers, spikes).run(8 * ms)
    assert (list(spikes.t / ms), layers.synapses[0].w[0]) == ([4], 1)


def test_each_layer_can_have_its_own_model():
    layers = eb.build(
        reference_network(), {"default": eb.AdapEvol(), "dense2": "lif", "output": eb.IF()}
    )
    assert [{"eps", "tau"} & set(group.equations) for group in layers] == [
        {"eps", "tau"},
        {"tau"},
        set(),
    ]


@pytest.mark.parametrize("synapses", KINDS)
@pytest.mark.parametrize(
    ("equations", "options"),
    [
        ("dv/dt = I/ms : volt", {"parameters": {"I": 0 * mV}}),
        ("dv/dt = 0*mV/ms : volt", {}),
        ("dv/dt = 0*mV/ms : volt (unless refractory)", {"refractory": 1 * ms}),
    ],
)
def test_own_models_receive_scaled_weights_and_biases(equations, options, synapses):
    neuron = eb.Neuron(equations, "v > 1*volt", "v = 0*mV", input_scale=2 * mV, **options)
    network = eb.Network(1, [eb.Dense([[3.0]], bias=[5.0])])
    layers, _ = run_built(network, neuron, np.ones((1, 10, 1), bool), synapses)
    assert layers.output.v[0] / mV == pytest.approx(2 * 10 * (3 + 5 * 0.2))


def test_store_and_restore_cover_max_pooling():
    source = brian2.PoissonGroup(4, [0, 1000, 0, 1000] * Hz, dt=1 * ms)
    layers = eb.build(
        eb.Network((1, 2, 2), [eb.MaxPool(2)]), eb.IF(v_thr=1e9), source, synapses="shared"
    )
    network = brian2.Network(source, layers)
    network.run(3 * ms)
    network.store()
    network.run(5 * ms)
    network.restore()
    source.rates = [1000, 0, 0, 0] * Hz
    network.run(5 * ms)
    assert layers.output.v[0] == 5


def test_mistakes_are_named():
    network = reference_network()
    with pytest.raises(SettingError, match="source of 12 neurons, not 11"):
        eb.build(network, source=brian2.PoissonGroup(11, 1 * Hz))
    with pytest.raises(ModelError, match="Did you mean 'dense"):
        eb.build(network, {"dense9": eb.IF()})
    with pytest.raises(ModelError, match="target variable of Evol 'gate_syn'"):
        eb.build(eb.Network(2, [eb.Dense(np.eye(2), target="gate_syn")]))
    with pytest.raises(ModelError, match="input_scale"):
        eb.build(network, eb.Neuron("dv/dt = -v/ms : volt", "v > 1*mV", "v = 0*mV"))
    with pytest.raises(SettingError, match='synapses="shared"'):
        eb.build(eb.load_network("fashion-dense"), batch=100)


@pytest.mark.parametrize("synapses", KINDS)
def test_the_parameter_that_takes_the_input_can_still_be_set_on_a_layer(synapses):
    model = eb.Neuron("dv/dt = I/ms : 1", "v > 99", "v = 0", parameters={"I": 0}, method="euler")
    source = brian2.SpikeGeneratorGroup(1, [0], [1] * ms, dt=1 * ms)
    network = eb.Network(1, [eb.Dense(np.array([[0.5], [0.25]]))])
    layers = eb.build(network, model, source, synapses=synapses)
    layers.output.I = [1, 2]
    brian2.Network(source, layers).run(4 * ms)
    np.testing.assert_allclose(layers.output.v, [4.5, 8.25])
