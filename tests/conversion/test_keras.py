"""Keras files against Keras's own outputs, which tests/data/keras/remake.py saved."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import convolve, correlate

import evolbrian as eb
from evolbrian.classification.preparation import open_pair
from evolbrian.errors import DataError, ModelError

h5py = pytest.importorskip("h5py")
FOLDER = Path(__file__).parents[1] / "data" / "keras"
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("file", "architecture"),
    [
        *((f"{name}.keras", None) for name in ("sequential", "series", "operators")),
        *(
            (f"{name}.{kind}", None)
            for name in ("residual", "channels_first")
            for kind in ("keras", "h5")
        ),
        ("plain.weights.h5", FOLDER / "plain.json"),
        ("plain.weights.h5", "6x6x1-2c3-bn-relu-2m-3o"),
    ],
)
def test_the_outputs_are_those_of_keras(file, architecture):
    x, y = (np.load(FOLDER / "expected.npz")[f"{file.split('.')[0]} {part}"] for part in "xy")
    network = eb.load_network(FOLDER / file, architecture)
    assert np.ptp(y, axis=0).min() > 1e-4
    np.testing.assert_allclose(network.forward(x), y, rtol=1e-4, atol=1e-5)


def test_a_model_that_rescales_bytes_takes_a_data_set_as_it_is():
    x, y = (np.load(FOLDER / "expected.npz")[f"sequential {part}"] for part in "xy")
    network, data = open_pair(FOLDER / "sequential.keras", (x / 255, [0, 0, 0]))
    np.testing.assert_allclose(network.forward(data.x), y, rtol=1e-4)


def write_old(path, layers, weights, backend=None):
    """As Keras 1 and 2 wrote a sequential model."""
    entries = [
        {"class_name": kind, "config": {"name": f"l{k}", **config}}
        for k, (kind, config) in enumerate(layers)
    ]
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": entries})
        root = file.create_group("model_weights")
        root.attrs.update({"backend": backend} if backend else {})
        root.attrs["layer_names"] = np.array([f"l{k}" for k in range(len(layers))], "S")
        for number in range(len(layers)):
            own, group = weights.get(number, {}), root.create_group(f"l{number}")
            group.attrs["weight_names"] = np.array(list(own), "S")
            group.update(own)
    return path


@pytest.mark.parametrize(
    ("version", "backend", "order"),
    [
        (1, "theano", "th"),
        (1, "theano", "tf"),
        (1, "tensorflow", "th"),
        (2, "theano", "tf"),
        (2, "tensorflow", "tf"),
    ],
)
def test_theano_convolves_where_tensorflow_correlates(tmp_path, version, backend, order):
    kernels, matrix = RANDOM.normal(size=(2, 3, 3, 2)), RANDOM.normal(size=(2 * 3 * 5, 4))
    x = RANDOM.random((3, 5, 6))
    slide = convolve if backend == "theano" else correlate
    maps = np.array([sum(map(slide, x, kernel, ["valid"] * 3)) for kernel in kernels]).clip(0)
    if order == "tf":
        x, maps, kernels = (
            x.transpose(1, 2, 0),
            maps.transpose(1, 2, 0),
            kernels.transpose(2, 3, 1, 0),
        )
    settings = (
        {"border_mode": "valid", "dim_ordering": order, "bias": False}
        if version == 1
        else {"use_bias": False}
    )
    first = {"batch_input_shape": [None, *x.shape], "activation": "relu", **settings}
    layers = [
        ("Convolution2D" if version == 1 else "Conv2D", first),
        ("Flatten", {}),
        ("Dense", {}),
    ]
    end = ":0" * (backend == "tensorflow")
    weights = {0: {f"W{end}": kernels}, 2: {f"W{end}": matrix, f"b{end}": np.ones(4)}}
    path = write_old(tmp_path / "old.h5", layers, weights, backend if version == 2 else None)
    np.testing.assert_allclose(eb.load_network(path).forward(x[None])[0], maps.ravel() @ matrix + 1)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (("LSTM", {}), "LSTM layer 'l1': it has no spiking counterpart"),
        (("Activation", {"activation": "gelu"}), "'l1': its activation 'gelu'"),
        (("Dense", {}), "'l1': the file lacks some of its weights"),
    ],
)
def test_a_refusal_names_the_layer(tmp_path, last, message):
    layers = [("Dense", {"batch_input_shape": [None, 2], "use_bias": False}), last]
    with pytest.raises(ModelError, match=message):
        eb.load_network(write_old(tmp_path / "a.h5", layers, {0: {"W:0": np.eye(2)}}))


def test_code_and_damage_are_refused(tmp_path):
    with pytest.raises(ModelError, match="Lambda layer 'magnitude': it holds Python code"):
        eb.load_network(FOLDER / "lambda.keras")
    with pytest.raises(ModelError, match="only weights"):
        eb.load_network(FOLDER / "plain.weights.h5")
    for name in ("residual.keras", "residual.h5"):
        (path := tmp_path / name).write_bytes((FOLDER / name).read_bytes()[:-3000])
        with pytest.raises(DataError, match=f"Cannot read .*{name}"):
            eb.load_network(path)


@pytest.mark.slow
def test_a_residual_network_for_cifar_keeps_its_accuracy(shared):
    network = eb.load_network(shared("models/resnet8.h5"), std=1 / 255)
    data = eb.load_dataset(shared("data/cifar10-part.npz"))
    assert np.sum(network.forward(data.values()).argmax(axis=1) == data.y) == 751
    result = eb.classify(network, data, "if", trials=40)
    assert np.sum(result.predictions == result.data["ann_prediction"]) >= 38
