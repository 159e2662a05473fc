from itertools import pairwise

import numpy as np
import pytest
from brian2 import Network, SpikeGeneratorGroup, SpikeMonitor, ms
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

import evolbrian as eb
from evolbrian.errors import DataError, ModelError, SettingError

nir = pytest.importorskip("nir")
RANDOM = np.random.default_rng(0)


def chain(shape, *nodes, edges=()):
    named = {"in": nir.Input(np.array(shape)), **{f"n{k}": node for k, node in enumerate(nodes)}}
    named["out"] = nir.Output(np.array([1]))
    names = list(named)
    return nir.NIRGraph(named, [*pairwise(names), *edges], type_check=False)


def integrators(*shape, r=1.0):
    return nir.IF(np.full(shape, r), np.ones(shape))


def spikes_of(network, raster, **options):
    """The output's spikes as (steps, neurons)."""
    data = (raster[None], [0])
    result = eb.classify(network, data, record={"output": "spikes"}, backend="numpy", **options)
    return result.traces[eb.load_network(network).output.name]["spikes"].values[0]


def test_the_reference_neuron_fires_at_the_exact_times(shared):
    table = np.loadtxt(shared("models/lif_exact.csv"), delimiter=",")
    network, exact = (
        eb.load_network(shared("models/lif_norse.nir"), dt=0.1 * ms),
        np.flatnonzero(table[:, 2]),
    )
    np.testing.assert_allclose(np.flatnonzero(spikes_of(network, table[:, :1])), exact, atol=1)

    steps = np.flatnonzero(table[:, 0])
    layers = eb.build(network, source=SpikeGeneratorGroup(1, 0 * steps, steps * 0.1 * ms))
    monitor = SpikeMonitor(layers.output)
    Network(layers.source, layers, monitor).run(100 * ms)
    np.testing.assert_allclose(monitor.t / (0.1 * ms), exact, atol=1)


def test_a_recurrent_current_based_network_follows_the_discrete_recursion(shared):
    path = shared("models/braille_noDelay_bias_zero.nir")
    nodes, raster = nir.read(path).nodes, RANDOM.random((200, 12)) < 0.1
    state = {name: np.zeros((2, len(nodes[name].r))) for name in ("lif1.lif", "lif2")}

    def advance(name, drive):
        node, (current, v) = nodes[name], state[name]
        current += 1e-4 / node.tau_syn * (node.w_in * drive - current)
        v += 1e-4 / node.tau_mem * (node.r * current - v)
        fired = v > 1
        v[fired] = 0
        return fired

    def affine(name, x):
        return nodes[name].weight @ x.astype(float) + nodes[name].bias

    hidden, expected = np.zeros(38), []
    for row in raster:
        hidden = advance("lif1.lif", affine("fc1", row) + affine("lif1.w_rec", hidden))
        expected.append(advance("lif2", affine("fc2", hidden)))
    assert np.sum(expected) > 20
    np.testing.assert_array_equal(spikes_of(path, raster, dtype="float64"), expected)


@settings(max_examples=12)
@given(
    side=st.integers(6, 9), size=st.integers(2, 3), stride=st.integers(1, 3), pad=st.integers(0, 1)
)
def test_pooling_merges_into_the_weights_after_it(side, size, stride, pad):
    kernels, x = RANDOM.normal(size=(3, 2, 2, 2)), RANDOM.random((2, side, side))
    windows = np.lib.stride_tricks.sliding_window_view(x, (size, size), axis=(1, 2))
    pooled = np.pad(
        windows[:, ::stride, ::stride].sum(axis=(3, 4)), [(0, 0), (pad, pad), (pad, pad)]
    )
    expected = np.array([correlate(pooled, kernel, "valid")[0] for kernel in kernels])
    pool = nir.SumPool2d(np.array([size] * 2), np.array([stride] * 2), np.zeros(2, int))
    conv = nir.Conv2d(None, kernels, 1, pad, 1, 1, np.zeros(3))
    (layer,) = eb.load_network(chain(x.shape, pool, conv, integrators(*expected.shape))).layers
    np.testing.assert_allclose(
        layer.connections[0].apply(x[None]).ravel(), expected.ravel(), atol=1e-5
    )


@pytest.mark.parametrize("r", [1, 1e4])
def test_a_spike_adds_its_weight_in_either_convention(r):
    graph = chain((1,), nir.Linear(np.array([[0.4]])), integrators(1, r=r))
    assert spikes_of(graph, np.ones((12, 1))).sum() == 4
    assert spikes_of(graph, np.ones((12, 1)), reset="subtract")[:11].sum() == 4


def test_the_output_may_feed_a_loop_through_other_neurons():
    graph = chain((1,), nir.Scale(np.array([2.0])), integrators(1))
    graph.nodes |= {"echo": integrators(1, r=2.0)}
    graph.edges += [("n1", "echo"), ("echo", "n0")]
    assert spikes_of(graph, np.eye(4)[:, 1:2]).ravel().tolist() == [0, 1, 1, 1]


def test_a_subgraph_with_a_loop_is_opened():
    nodes = {"i": nir.Input(np.ones(1, int)), "o": nir.Output(np.ones(1, int))}
    nodes |= {"cell": integrators(1), "loop": nir.Linear(np.array([[1.5]]))}
    edges = [("i", "cell"), ("cell", "loop"), ("loop", "cell"), ("cell", "o")]
    graph = chain((1,), nir.Scale(np.array([2.0])), nir.NIRGraph(nodes, edges, type_check=False))
    assert spikes_of(graph, np.eye(6)[:, 2:3]).ravel().tolist() == [0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("leaky", [[], [nir.LI(np.full(2, 0.01), np.ones(2), np.zeros(2))]])
def test_an_output_without_spikes_is_read_from_what_it_integrates(leaky):
    graph = chain((2,), nir.Scale(np.full(2, 2.0)), integrators(2), nir.Linear(-np.eye(2)), *leaky)
    raster = np.broadcast_to(np.eye(2)[:, None], (2, 10, 2))
    assert eb.classify(graph, (raster, [1, 0]), dt=1 * ms, backend="numpy").accuracy == 100


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ([nir.Delay(-np.ones(2)), integrators(2)], [], "Delay node 'n0'"),
        ([nir.Threshold(np.ones(2)), integrators(2)], [], "Threshold node 'n0'"),
        ([nir.Linear(np.ones((2, 3))), integrators(2)], [], "Linear node 'n0'"),
        ([nir.Linear(np.ones((2, 2))), integrators(2)], [("n0", "n0")], "no neurons"),
        ([nir.I(np.ones(2)), integrators(2)], [], "no spikes"),
        ([integrators(2)], [("n0", "ghost")], "ghost"),
        ([nir.LIF(*np.full((4, 2), 1e-6))], [], "below the time step"),
    ],
)
def test_a_refusal_names_the_node(nodes, edges, message):
    with pytest.raises(ModelError, match=message):
        eb.load_network(chain((2,), *nodes, edges=edges), dt=1 * ms)


def test_a_truncated_file_is_refused(tmp_path):
    nir.write(path := tmp_path / "short.nir", chain((2,), integrators(2)))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match="truncated"):
        eb.load_network(path)


def test_naming_one_neuron_for_a_spike_trained_network_is_refused():
    with pytest.raises(SettingError, match="its own neurons"):
        eb.classify(chain((2,), integrators(2)), (np.ones((1, 2)), [0]), "evol")


@pytest.mark.parametrize("neuron", [eb.IF(), eb.LIF(tau=8 * ms, E=2)])
def test_an_exported_network_fires_the_same_spikes(tmp_path, neuron):
    def eighths(*shape):
        return RANDOM.integers(-2, 7, shape) / 8

    conv = eb.Conv(eighths(4, 1, 3, 3), groups=2, padding=1, stride=(1, 2), bias=eighths(4) / 4)
    loop = eb.Layer(
        eb.Dense(eighths(3, 24) / 4), eb.Dense(-eighths(3, 3), source="last"), name="last"
    )
    network = eb.Network((2, 6, 8), [conv, eb.AveragePool(2, divisor=2), loop])
    eb.to_nir(network, tmp_path / "first.nir", neuron=neuron)
    nir.read(tmp_path / "first.nir")  # with its own check of shapes
    eb.to_nir(eb.load_network(tmp_path / "first.nir"), tmp_path / "second.nir")
    data = eb.EventDataset.from_raster(RANDOM.random((2, 40, 2, 6, 8)) < 0.2, [0, 1], 1 * ms)
    options = {"backend": "numpy", "dtype": "float64", "rate": 1 / ms}
    expected = eb.classify(network, data, neuron, **options).data["spikes"].values
    assert expected.sum(axis=0).all()
    for file in ("first.nir", "second.nir"):
        found = eb.classify(tmp_path / file, data, **options).data["spikes"].values
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("connection", "neuron", "message"),
    [
        (eb.MaxPool(2), "if", "max pooling"),
        (eb.Conv(np.ones((1, 1, 2, 2)), padding=(0, 1, 0, 1)), "if", "padding"),
        (eb.Conv(np.ones((1, 1, 1, 1)), bias=np.eye(4)[None]), "if", "one bias a channel"),
        (eb.AveragePool(2), "evol", "no Evol"),
        (eb.AveragePool(2), eb.IF(reset="subtract"), "subtraction"),
        (eb.AveragePool(2), eb.IF(v=0.5), "start at rest"),
    ],
)
def test_export_refuses_what_nir_cannot_hold(tmp_path, connection, neuron, message):
    with pytest.raises(ModelError, match=message):
        eb.to_nir(eb.Network((1, 4, 4), [connection]), tmp_path / "no.nir", neuron=neuron)
    assert not list(tmp_path.iterdir())


def leaky(size=1, **fields):
    values = {"tau": 4e-3, "r": 1.0, "v_leak": 0.0, "v_threshold": 1.0, "v_reset": 0.0} | fields
    return nir.LIF(**{key: np.full(size, value) for key, value in values.items()})


def test_a_time_step_that_the_file_leaves_open_is_asked_for():
    graph, raster = chain((1,), nir.Scale(np.full(1, 2.0)), leaky()), np.ones((20, 1))
    with pytest.raises(SettingError, match="does not determine its time step"):
        eb.classify(graph, (raster[None], [0]))
    # v is 2 (1 - 0.75^n), which passes 1 on the third step.
    assert eb.classify(graph, (raster[None], [0]), dt=1 * ms).output_counts.item() == 6


def test_neurons_start_at_rest_and_a_silent_output_is_reported():
    graph = chain((1,), leaky(v_leak=-0.065, v_threshold=-0.05, v_reset=-0.07))
    with pytest.warns(UserWarning, match="never fired.* 'n0'"):
        result = eb.classify(graph, (np.zeros((1, 5, 1)), [0]), record="v", dtype="float64")
    assert result.traces["n0"].v.values == pytest.approx(-0.065)


@pytest.mark.parametrize("tau", [[np.inf, np.inf], [np.inf, 1e-4]])
def test_an_infinite_time_constant_means_no_leak(tau):
    graph = chain((2,), nir.Scale(np.full(2, 0.4)), leaky(2, tau=tau, r=np.divide(tau, 1e-4)))
    assert spikes_of(graph, np.ones((20, 2))).sum(axis=0).tolist() == [6, 6 * (tau[1] > 1)]


@pytest.mark.parametrize("kind", ["counts", "bytes", "real", "recording"])
def test_all_of_a_frame_arrives_within_its_step(kind, backend):
    weights = RANDOM.integers(-2, 6, (3, 4)) / 16
    x = RANDOM.poisson(2, (2, 12, 4)) + (kind == "real") * RANDOM.integers(-8, 8, (2, 12, 4)) / 4
    v, expected = np.zeros((2, 3)), 0
    for frame in x.swapaxes(0, 1):
        v += frame @ weights.T
        expected, v = expected + (v > 1), np.where(v > 1, 0, v)
    data = (x.astype(np.uint8) if kind == "bytes" else x, [0, 1])
    if kind == "recording":
        data = eb.EventDataset(eb.EventDataset.from_raster(*data, 1 * ms).recordings, [0, 1], (4,))
    result = eb.classify(chain((4,), nir.Linear(weights), integrators(3)), data, backend=backend)
    np.testing.assert_array_equal(result.output_counts, expected)
    inputs = np.count_nonzero(x) if kind == "real" else x.sum()
    assert result.synaptic_operations.sel(layer="input") == 3 * inputs / 2


@settings(max_examples=4)
@example(before=[1, 1, 1], after=[0, 2])
@given(
    before=st.lists(st.integers(0, 3), min_size=3, max_size=3),
    after=st.lists(st.integers(0, 3), min_size=2, max_size=2),
)
def test_delays_on_either_side_of_the_weights(before, after):
    def shifted(x, steps):
        return np.stack(
            [np.pad(column, (k, 0))[: len(x)] for column, k in zip(x.T, steps, strict=True)], 1
        )

    weights, bias = RANDOM.integers(1, 6, (2, 3)) / 8, np.array([0.25, 0.125])
    raster, v, expected = RANDOM.random((25, 3)) < 0.4, np.zeros(2), []
    for drive in shifted(shifted(raster, before) @ weights.T + bias, after):
        expected.append((v := v + drive) > 1)
        v[expected[-1]] = 0
    first, second = (nir.Delay(2e-3 * np.array(steps)) for steps in (before, after))
    graph = chain((3,), first, nir.Affine(weights, bias), second, integrators(2, r=500.0))
    np.testing.assert_array_equal(spikes_of(graph, raster), expected)


def test_a_delay_before_the_output_is_kept_and_exported():
    graph = chain((1,), integrators(1, r=2000.0), nir.Delay(np.full(1, 3e-3)))
    network = eb.load_network(graph, dt=1 * ms)
    for source in (network, eb.to_nir(network)):
        assert np.flatnonzero(spikes_of(source, np.eye(8)[:, 1:2])).tolist() == [4]


def test_an_export_follows_the_specification():
    """dv/dt = r I, with a spike as a current of 1 for one step."""
    graph = eb.to_nir(eb.Network(1, [eb.Dense([[0.5]])]), neuron=eb.IF(E=2))
    assert graph.nodes["1_dense1"].r * graph.metadata["dt"] == pytest.approx(2)


def test_a_graph_that_nir_will_not_read_comes_with_a_warning(tmp_path):
    network = eb.Network((1, 5, 5), [eb.Conv(np.ones((1, 1, 3, 2))), eb.Dense(np.ones((2, 12)))])
    with pytest.warns(UserWarning, match="type_check=False"):
        eb.to_nir(network, tmp_path / "oblong.nir")
    with pytest.raises(ValueError):
        nir.read(tmp_path / "oblong.nir")
