import brian2
import numpy as np
import pytest

pytest.importorskip("onnxruntime")
import onnx
from conversion.graphs import Graph, run

from evolbrian import IF, Dense, MaxPool, build, classify, load_dataset, load_network, normalise
from evolbrian.errors import DataError, ModelError, SettingError


def assert_matches(graph, folder, **options):
    path, x = graph.save(folder), graph.items(4)
    network = load_network(path, **options)
    np.testing.assert_allclose(network.forward(x), run(path, x).reshape(4, -1), atol=1e-4)
    return network


def kinds(network):
    return [type(item) for layer in network.layers for item in layer.connections]


@pytest.mark.parametrize(
    ("file", "mean", "std", "accuracy"),
    [
        ("torch26_mlp", 0, 1, 95.6),
        ("cntk", 0, 1, 98.4),
        ("torch25_pool", 0.5, 0.5, 99.1),
        ("torch20_bn", 0.1307, 0.3081, 99.0),
    ],
)
def test_other_peoples_exports_match_onnxruntime(shared, file, mean, std, accuracy):
    path, data = shared(f"models/{file}.onnx"), load_dataset(shared("data/mnist"))
    x = data.values(slice(1000))
    found = load_network(path, mean=mean, std=std).forward(x)
    np.testing.assert_allclose(found, run(path, (x - mean) / std), rtol=0, atol=1e-4)
    assert 100 * np.mean(found.argmax(1) == data.y[:1000]) == pytest.approx(accuracy)


def test_batch_norm_on_either_side_of_relu_costs_no_layer(tmp_path):
    graph = Graph((2, 6, 6)).conv(3, 2).batch_norm(3).add("Relu").batch_norm(3)
    graph.conv(2, 3, pads=[2, 0, 1, 1]).add("Relu").batch_norm(2).add("Flatten").dense(4, 30)
    assert len(assert_matches(graph.batch_norm(4), tmp_path).layers) == 3


def test_max_pooling_before_batch_norm_and_relu_stays_one_pool(tmp_path):
    graph = Graph((1, 8, 8)).conv(3, 1).add("MaxPool", kernel_shape=[3, 3], strides=[3, 3])
    graph.batch_norm(3, positive=True).add("Flatten").add("Relu").dense(4, 12)
    network = assert_matches(graph, tmp_path)
    assert len(network.layers) == 3
    assert MaxPool in kinds(network)


def test_a_residual_block_is_one_layer_with_two_connections(tmp_path):
    graph = Graph((1, 6, 6)).conv(4, 1).add("Relu")
    skip = graph.top
    graph.conv(4, 4, pads=[1] * 4).add("Add", skip).add("Relu").add("GlobalAveragePool")
    network = assert_matches(graph.add("Flatten").dense(3, 4), tmp_path)
    assert [len(layer.connections) for layer in network.layers] == [1, 2, 1, 1]


def test_an_imported_network_fires_alike_with_stock_and_shared_synapses(tmp_path):
    graph = Graph((2, 9, 9)).conv(4, 2, pads=[2, 0, 1, 1], strides=[2, 1], group=2).add("Relu")
    skip = graph.add("MaxPool", kernel_shape=[3, 3], pads=[1] * 4).top
    graph.conv(4, 4, pads=[2] * 4, dilations=[2, 2]).add("Add", skip).add("Relu").batch_norm(4)
    graph.add("AveragePool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4).add("Flatten")
    x = graph.random.random((1, 2, 9, 9))
    network = normalise(load_network(graph.dense(3, 48).save(tmp_path), mean=0.5, std=0.3), x)
    steps, neurons = np.nonzero(np.diff(np.floor(np.arange(61)[:, None] * x.ravel()), axis=0))
    source = brian2.SpikeGeneratorGroup(x.size, neurons, steps * brian2.ms, dt=brian2.ms)
    stock, shared = (
        build(network, IF(reset="subtract"), source, synapses=kind, rate=brian2.kHz)
        for kind in ("stock", "shared")
    )
    monitors = [[brian2.SpikeMonitor(group) for group in built] for built in (stock, shared)]
    brian2.Network(source, stock, shared, monitors).run(60 * brian2.ms)
    expected = network.activations(x)
    for layer, first, second in zip(network.layers, *monitors, strict=True):
        np.testing.assert_array_equal(first.count[:], second.count[:])
        rates = stock.to_shape(layer.name, first.count[:]) / 60
        assert np.corrcoef(rates.ravel(), expected[layer.name].clip(0).ravel())[0, 1] > 0.9


def test_channels_last_keeps_shared_weights_and_takes_either_order(tmp_path):
    graph = (
        Graph((6, 5, 3)).add("Pad", [0, 1, 0, 0, 0, 2, 1, 0]).add("Transpose", perm=[0, 3, 1, 2])
    )
    graph.conv(4, 3).add("Relu").add("Transpose", perm=[0, 2, 3, 1]).add(
        "MatMul", graph.weights(4, 2)
    )
    network = assert_matches(graph.add("Relu").add("ReduceMean", axes=[1, 2]), tmp_path)
    assert network.input_shape == (3, 6, 5)
    assert Dense not in kinds(network)
    x = graph.items(2)
    np.testing.assert_array_equal(network.forward(x), network.forward(x.transpose(0, 3, 1, 2)))


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_padded_series_keeps_shared_weights(tmp_path, channels_last):
    if channels_last:
        graph = Graph((9, 2)).add("Pad", [0, 2, 0, 0, 0, 0]).add("Transpose", perm=[0, 2, 1])
    else:
        graph = Graph((2, 9)).add("Pad", [0, 0, 2, 0, 0, 0])
    graph.conv(3, 2, (3,), pads=[0, 1]).add("Relu").add("MaxPool", kernel_shape=[2], strides=[2])
    assert Dense not in kinds(assert_matches(graph, tmp_path))


def test_repeated_and_shuffled_channels_keep_shared_weights(tmp_path):
    graph = Graph((1, 6, 6)).add("Tile", [1, 3, 1, 1]).conv(4, 3).add("Relu")
    graph.add("Gather", [3, 0], axis=1).conv(2, 2, group=2).add("Relu")
    graph.add("ReduceMean", axes=[-1], keepdims=0).add("ReduceMax", axes=[-1], keepdims=0)
    assert Dense not in kinds(assert_matches(graph, tmp_path))


def test_a_choice_that_shapes_decide_is_followed(tmp_path):
    graph = Graph((5,)).dense(4, 5)

    def branch(kind):
        node = onnx.helper.make_node(kind, [graph.top], [kind])
        return onnx.helper.make_graph(
            [node], kind, [], [onnx.helper.make_tensor_value_info(kind, 1, None)]
        )

    is_four = graph.node("Equal", graph.node("Gather", graph.node("Shape", graph.top), [1]), [4])
    graph.top = graph.node("If", is_four, then_branch=branch("Relu"), else_branch=branch("Elu"))
    assert_matches(graph.dense(3, 4), tmp_path)


def test_a_flat_input_becomes_the_image_that_it_is_reshaped_to(tmp_path):
    graph = Graph((30,)).add("Reshape", [-1, 1, 5, 6]).conv(2, 1)
    assert assert_matches(graph, tmp_path).input_shape == (1, 5, 6)


@pytest.mark.parametrize(
    "extend",
    [
        lambda graph: graph.add("Clip", 0.0, 0.5),
        lambda graph: graph.add("Clip", "", 0.2),
        lambda graph: graph.add("Max", 0.1),
        lambda graph: graph.add("Min", 0.1),
        lambda graph: graph.add("PRelu", graph.weights(4)),
        lambda graph: graph.add("Gather", [3, 0, 0, 1], axis=1).add("Mul", graph.weights(4)),
        lambda graph: graph.add("Sum", graph.node("Neg", graph.top), graph.node("Relu", graph.top)),
        lambda graph: graph.add("Transpose").add("Gemm", graph.weights(4, 4), transA=1),
    ],
)
def test_piecewise_linear_operators_are_exact(tmp_path, extend):
    assert_matches(extend(Graph((5,)).dense(4, 5)).dense(3, 4), tmp_path)


def test_weights_may_stand_on_the_left(tmp_path):
    graph = Graph((5,)).add("Transpose")
    graph.top = graph.node("MatMul", graph.weights(3, 5), graph.top)
    assert_matches(graph.add("Transpose").add("Softmax").add("Log"), tmp_path)


def test_external_weights_are_read_and_missed(tmp_path):
    graph, x = Graph((5,)).dense(3, 5), np.ones((1, 5))
    expected = run(graph.save(tmp_path), x)
    path = graph.save(tmp_path, save_as_external_data=True, location="w.data", size_threshold=0)
    np.testing.assert_allclose(load_network(path).forward(x), expected, atol=1e-6)
    (tmp_path / "w.data").write_bytes(b"short")
    with pytest.raises(DataError):
        load_network(path)
    (tmp_path / "w.data").unlink()
    with pytest.raises(DataError, match=r"w\.data"):
        load_network(path)


@pytest.mark.parametrize(
    ("extend", "message"),
    [
        (lambda g: g.add("Sigmoid"), "Sigmoid node 'sigmoid1'"),
        (lambda g: g.add("Elu"), "Elu node 'elu1'"),
        (lambda g: g.add("Mul", g.top), "'mul1': it combines two activations"),
        (lambda g: g.add("Cast", to=7), "'cast1': it rounds"),
        (lambda g: g.add("Dropout", 0.5, True), "'dropout1': it is in training mode"),
        (lambda g: g.add("Pad", [0, 0, 1, 1] * 2, mode="reflect"), "'pad1': reflect"),
        (lambda g: g.add("ReduceMean", axes=[0]), "'reducemean1': it reduces over the batch"),
        (lambda g: g.add("Softmax", axis=1), "'softmax1': it covers only 2 of the 32"),
        (lambda g: g.add("MaxPool", kernel_shape=[2, 2], dilations=[2, 2]), "dilated"),
        (lambda g: g.add("Relu", domain="com.example"), "com.example"),
        (lambda g: g.add("Add", "nowhere"), "'nowhere' is missing"),
        (lambda g: g.add("Add", np.nan), "'add1': it gives a NaN"),
        (lambda g: g.conv(2, 5), "'conv1': its weights of shape"),
        (lambda g: g.add("Add", g.node("ConstantOfShape", [10**6] * 2)), "past the limit"),
        (lambda g: g.conv(2, 2, pads=[10**5] * 4), "limit"),
    ],
)
def test_a_refusal_names_the_node(tmp_path, extend, message):
    graph = extend(Graph((1, 6, 6)).conv(2, 1)).conv(2, 2, (1, 1))
    with pytest.raises(ModelError, match=message):
        load_network(graph.save(tmp_path))


def test_a_reshape_across_the_batch_is_refused(tmp_path):
    graph = Graph((4,), batch=2).add("Reshape", [-1, 2]).dense(3, 2)
    with pytest.raises(ModelError, match="mixes the items"):
        load_network(graph.save(tmp_path))


def test_an_open_shape_must_be_given(tmp_path):
    graph = Graph((1, "rows", "columns")).conv(2, 1).add("GlobalAveragePool")
    path = graph.save(tmp_path)
    with pytest.raises(ModelError, match="input_shape"):
        load_network(path)
    assert load_network(path, input_shape="5x7").input_shape == (1, 5, 7)


def test_a_graph_that_takes_bytes_gets_them_from_a_data_set(tmp_path):
    model = Graph((1,)).add("Cast", to=1).add("Gemm", [[1.0, 0]], [0, 100.0]).model()
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, tmp_path / "bytes.onnx")
    data = (np.array([[110], [90]], np.uint8), [0, 1])
    assert classify(tmp_path / "bytes.onnx", data, backend="numpy").accuracy == 100


def test_one_of_several_outputs_must_be_chosen(tmp_path):
    model = Graph((5,)).dense(4, 5).add("Relu").dense(3, 4).model()
    model.graph.output.add(name="relu1_out")
    onnx.save(model, tmp_path / "two.onnx")
    with pytest.raises(ModelError, match="Choose one"):
        load_network(tmp_path / "two.onnx")
    assert load_network(tmp_path / "two.onnx", output="relu1_out").shapes["dense1"] == (4,)


def test_every_truncation_is_one_clear_error(tmp_path):
    path = Graph((3,)).dense(2, 3).add("Relu").dense(2, 2).save(tmp_path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(DataError):
            load_network(path)


def test_mean_and_std_by_channel_are_exact_at_a_padded_border(tmp_path):
    graph = Graph((3, 5, 5)).conv(3, 3, pads=[1, 2, 0, 1], group=3)
    mean, std = np.array([0.2, 0.5, 0.7]), np.array([0.3, 1, 2])
    path, x = graph.save(tmp_path), graph.items(2)
    network = load_network(path, mean=mean, std=std)
    expected = run(path, (x - mean[:, None, None]) / std[:, None, None])
    np.testing.assert_allclose(network.forward(x), expected.reshape(2, -1), atol=1e-5)
    network.save(tmp_path / "saved.npz")
    with pytest.raises(SettingError, match="already"):
        load_network(tmp_path / "saved.npz", mean=mean, std=std)


@pytest.mark.parametrize(
    "options", [{"std": 0}, {"mean": [1, 2]}, {"mean": "x"}, {"architecture": "5-3"}]
)
def test_wrong_options_are_refused(tmp_path, options):
    with pytest.raises(SettingError, match=next(iter(options))):
        load_network(Graph((5,)).dense(3, 5).save(tmp_path), **options)


@pytest.mark.parametrize("opset", [10, 13, 19])
def test_int8_weights_at_any_opset(tmp_path, opset):
    graph = Graph((4,), opset)
    scale = np.array(0.02) if opset == 10 else np.array([0.01, 0.02, 0.04])
    zero, axis = np.full(scale.shape, 3, np.int8), {} if opset == 10 else {"axis": 1}
    rounded = graph.node("QuantizeLinear", graph.weights(4, 3), scale, zero, **axis)
    graph.add("MatMul", graph.node("DequantizeLinear", rounded, scale, zero, **axis))
    assert_matches(graph, tmp_path)


@pytest.mark.parametrize("side", [8, 9])
@pytest.mark.parametrize("way", ["pad", "concat", "offset", "channels last"])
def test_the_shortcut_of_a_cifar_resnet_shares_its_weights(tmp_path, side, way):
    graph = Graph((2, side, side)).conv(4, 2, pads=[1] * 4).add("Relu")
    start, axes, margins = int(way == "offset"), [2, 3], [0, 1, 0, 0, 0, 3, 0, 0]
    main = graph.node("Conv", graph.top, graph.weights(8, 4, 1 + start, 1 + start), strides=[2, 2])
    if way == "channels last":
        graph.add("Transpose", perm=[0, 2, 3, 1])
        axes, margins = [1, 2], [0, 0, 0, 1, 0, 0, 0, 3]
    graph.add("Slice", [start] * 2, [side] * 2, axes, [2, 2])
    if way == "concat":
        graph.add("Concat", np.full((1, *graph.shape), 0.5), axis=1)
    else:
        graph.add("Pad", margins)
    if way == "channels last":
        graph.add("Transpose", perm=[0, 3, 1, 2])
    graph.add("Add", main).add("Relu").conv(2, 8, (1, 1))
    network = assert_matches(graph, tmp_path)
    assert Dense not in kinds(network) and len(network.layers) == 3
