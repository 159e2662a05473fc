"""Bare weights with an architecture string, and DeepLearnToolbox's files."""

import numpy as np
import pytest
from scipy.io import savemat
from scipy.signal import convolve2d, correlate
from scipy.special import log_softmax

from evolbrian import classify, load_dataset, load_network
from evolbrian.errors import DataError, EvolbrianError, ModelError, SettingError

RANDOM = np.random.default_rng(0)
KERNELS, BIAS, MATRIX = (RANDOM.normal(size=shape) for shape in [(4, 1, 3, 3), 4, (5, 24)])
IMAGE = RANDOM.random((6, 8))
ARCHITECTURE = "6x8-4c3-2s-5o"


def pooled_maps():
    maps = np.array([correlate(IMAGE, kernel[0], "valid") for kernel in KERNELS])
    return np.maximum(maps + BIAS[:, None, None], 0).reshape(4, 2, 2, 3, 2).mean(axis=(2, 4))


def output(source, *arguments, **options):
    return load_network(source, *arguments, **options).forward(IMAGE[None])[0]


@pytest.mark.parametrize(
    "source",
    [
        [KERNELS, BIAS, MATRIX],
        [(KERNELS, BIAS), (MATRIX, None)],
        {"fc.weight": MATRIX, "conv.bias": BIAS, "conv.weight": KERNELS},
        {"W2": MATRIX, "W1": KERNELS, "b1": BIAS[:, None]},
    ],
)
def test_arrays_in_any_usual_container(source):
    np.testing.assert_allclose(output(source, ARCHITECTURE), MATRIX @ pooled_maps().ravel())


@pytest.mark.parametrize(
    "text", [" 6X8 - 4C3 - 2S - 5O", "1\u00d76\u00d78\u20134c3\u20132a\u20135"]
)
def test_an_architecture_as_people_type_it(text):
    np.testing.assert_allclose(
        output([KERNELS, BIAS, MATRIX], text), MATRIX @ pooled_maps().ravel()
    )


def test_keras_weights_are_flattened_with_channels_last(tmp_path):
    np.savez(tmp_path / "keras.npz", KERNELS.transpose(2, 3, 1, 0), BIAS, MATRIX.T)
    expected = MATRIX @ pooled_maps().transpose(1, 2, 0).ravel()
    np.testing.assert_allclose(output(tmp_path / "keras.npz", ARCHITECTURE), expected)


def test_a_dense_chain_needs_no_architecture_unless_it_is_square():
    first, second, x = RANDOM.normal(size=(3, 4)), RANDOM.normal(size=(2, 3)), RANDOM.random((1, 4))
    expected = np.maximum(x @ first.T, 0) @ second.T
    for arrays in ([first, second], [first.T, second.T]):
        np.testing.assert_allclose(load_network(arrays).forward(x), expected)
    square = [first[:, :3], first[:, 1:]]
    with pytest.raises(ModelError, match="layout"):
        load_network(square)
    found = load_network(square, layout="keras").forward(x[:, :3])
    np.testing.assert_allclose(found, np.maximum(x[:, :3] @ square[0], 0) @ square[1])


def test_safetensors_are_ordered_by_number_or_by_name(tmp_path):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    first, second = RANDOM.normal(size=(2, 3, 3))
    x, path = RANDOM.random((1, 3)), tmp_path / "weights.safetensors"
    expected = np.maximum(x @ first.T, 0) @ second.T
    save_file({"fc10.weight": second, "fc2.weight": first}, path)
    np.testing.assert_allclose(load_network(path, "3-3-3").forward(x), expected)
    save_file({"head.weight": second, "stem.weight": first}, path)
    with pytest.raises(ModelError, match="keeps no order"):
        load_network(path, "3-3-3")
    np.testing.assert_allclose(load_network(path, "3-3:stem-3").forward(x), expected)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(DataError):
        load_network(path, "3-3-3")


def test_a_state_dict_with_batch_norm_after_relu(shared):
    pytest.importorskip("onnxruntime")
    import onnx
    from conversion.graphs import run
    from safetensors.numpy import load_file

    path, x = shared("models/mnist.safetensors"), RANDOM.random((3, 28, 28))
    model, arrays = onnx.load(shared("models/torch20_bn.onnx")), load_file(path)
    for tensor in model.graph.initializer:  # the same architecture, from another training run
        tensor.CopyFrom(onnx.numpy_helper.from_array(arrays[tensor.name], tensor.name))
    found = load_network(path, "28x28-8c3-16c3-24c3-relu-bn-32-10o-bn").forward(x)
    np.testing.assert_allclose(log_softmax(found, 1), run(model.SerializeToString(), x), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (None, ModelError, "architecture"),
        ("6x8-4c3-5o", ModelError, r"'5o'.*\(5, 96\)"),
        ("6x8-4c3-2s", ModelError, "no place for"),
        ("6x8-4c3-2p-5o", SettingError, "'2p'"),
        ("6x8-4c3-bn-2s-5o", SettingError, "4c3-bn-relu or 4c3-relu-bn"),
        ("4c3-5o", SettingError, "input shape"),
        ("99999x99999-4c3-5o", ModelError, "must have 1 to"),
    ],
)
def test_an_architecture_that_does_not_fit_is_refused(text, error, message):
    with pytest.raises(error, match=message):
        load_network([KERNELS, BIAS, MATRIX], text)


@pytest.mark.parametrize("file", ["model.pt", "model.h5", "model.npz", "model.mat", "model.nir"])
def test_files_that_are_no_network_are_refused(tmp_path, file):
    (tmp_path / file).write_bytes(b"\x80\x04not a network")
    with pytest.raises(EvolbrianError, match=file):
        load_network(tmp_path / file)


def cells(*items):
    array = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def test_a_toolbox_convolution_is_flipped_and_transposed(tmp_path):
    stored = IMAGE.T
    maps = [
        np.maximum(convolve2d(stored, k[0], "valid") + b, 0)
        for k, b in zip(KERNELS, BIAS, strict=True)
    ]
    features = [item.reshape(3, 2, 2, 2).mean(axis=(1, 3)).ravel(order="F") for item in maps]
    layers = cells(
        {"type": "i", "a": cells(np.zeros((8, 6, 2)))},
        {"type": "c", "k": cells(cells(*KERNELS[:, 0])), "b": cells(*BIAS)},
        {"type": "s", "scale": 2},
    )
    cnn = {"layers": layers, "ffW": MATRIX, "ffb": np.ones((5, 1))}
    savemat(tmp_path / "cnn.mat", {"cnn": cnn | {"act_fun": "@(x) max(0, x)"}})
    np.testing.assert_allclose(output(tmp_path / "cnn.mat"), MATRIX @ np.concatenate(features) + 1)
    savemat(tmp_path / "cnn.mat", {"cnn": cnn})
    with pytest.raises(ModelError, match="sigm"):
        load_network(tmp_path / "cnn.mat")


def test_a_toolbox_network_without_its_activations_has_a_square_input(tmp_path):
    conv = {"type": "c", "k": cells(cells(*KERNELS[:, 0])), "b": cells(*BIAS)}
    cnn = {"layers": cells({"type": "i"}, conv, {"type": "s", "scale": 2}), "act_fun": "relu"}
    savemat(tmp_path / "cnn.mat", {"cnn": cnn | {"ffW": np.ones((2, 36)), "ffb": np.zeros(2)}})
    assert load_network(tmp_path / "cnn.mat").input_shape == (1, 8, 8)


@pytest.mark.parametrize("has_bias", [0, 1])
def test_a_dense_toolbox_network_is_scaled_for_its_dropout(tmp_path, has_bias):
    first, second = RANDOM.normal(size=(6, 48 + has_bias)), RANDOM.normal(size=(3, 6 + has_bias))
    nn = {"W": cells(first, second), "size": [48, 6, 3], "dropoutFraction": 0.25}
    savemat(tmp_path / "nn.mat", {"nn": nn | {"activation_function": "relu", "output": "linear"}})
    hidden = 0.75 * np.maximum(first @ np.r_[[1] * has_bias, IMAGE.ravel()], 0)
    np.testing.assert_allclose(output(tmp_path / "nn.mat"), second @ np.r_[[1] * has_bias, hidden])


def test_the_papers_protocol_leaves_a_toolbox_network_as_it_is(tmp_path):
    savemat(tmp_path / "nn.mat", {"nn": {"W": cells(np.eye(2) * 9), "size": [2, 2]}})
    results = (
        classify(tmp_path / "nn.mat", (np.eye(2), [0, 1]), "if", protocol=name, backend="numpy")
        for name in ("paper", None)
    )
    assert [result.settings["normalise"] for result in results] == ["none", "channel"]


def test_the_authors_network(shared):
    data, network = (
        load_dataset(shared("data/mnist")),
        load_network(shared("models/cnn_mnist_99.14.mat")),
    )
    assert np.sum(network.forward(data.values()).argmax(1) == data.y) == 9915
