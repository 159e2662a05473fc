"""Open a network, whatever its source."""

import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from evolbrian.conversion import keras, pytorch
from evolbrian.conversion.architecture import parse_shape
from evolbrian.conversion.matlab import read_mat
from evolbrian.conversion.nir import is_graph, read_nir
from evolbrian.conversion.nir.conventions import Undetermined
from evolbrian.conversion.onnx import read_onnx
from evolbrian.conversion.stack import read_stack
from evolbrian.conversion.standardisation import fold_standardisation
from evolbrian.conversion.weights import read_safetensors
from evolbrian.datasets.labels import as_label
from evolbrian.errors import DataError, SettingError, check_integer, unknown_name
from evolbrian.networks import Network
from evolbrian.networks.files import BUNDLED, is_saved_network
from evolbrian.storage import read_arrays, user_path

_FORMATS = ".onnx, .keras, .h5, .pt, .pth, .nir, .mat, .safetensors or .npz"
_ADVICE = {
    ".pkl": "A pickle can run code. Load it yourself, and pass the module or its arrays.",
    **dict.fromkeys((".pb", ".tflite"), "Export it to ONNX with tf2onnx."),
}


def load_network(
    source: Any,
    architecture: Any = None,
    *,
    mean: Any = None,
    std: Any = None,
    input_shape: Any = None,
    layout: str | None = None,
    output: str | None = None,
    dt: Any = None,
    library: str | None = None,
    reset: str | None = None,
    classes: Any = None,
) -> Network:
    """Open a network that computes exactly what its source does, or refuse and name the cause.

    Args:
        source: An .onnx, .keras, .h5, .pt, .nir, .mat, .safetensors or .npz file; a PyTorch module
            or a Keras model; a NIR graph; a list or dictionary of arrays; or a bundled network,
            such as "fashion-dense".
        architecture: How bare weights are wired, such as "28x28-12c5-2s-64c5-2s-10o". A plain
            chain of dense layers needs none. Keras weights also take their model's .json file,
            and a .pt file a module.
        mean, std: If the network was trained on `(x - mean) / std`: one number, or one a channel.
            They are folded into the weights, so the result takes `x` itself.
        input_shape: The shape of one item, for a module or a file that leaves it open.
        layout: "torch" or "keras", for bare weights whose shapes fit both.
        output: The ONNX tensor or Keras layer to end at; or the entry of a .mat or .pt file.
        dt: The time step that a NIR network was trained with, where the file leaves it open.
        library: The one that wrote a NIR graph, where the file does not show it: "snntorch",
            "norse", "sinabs" or "spikingjelly". "nir" reads it by the specification.
        reset: "value" or "subtract", for a NIR graph.
        classes: The label that each output stands for, if not its number from 0.

    Example:
        >>> load_network([np.ones((4, 1, 3, 3)), np.ones((2, 36))], "8x8-4c3-2m-2o").shapes
        {'input': (1, 8, 8), 'conv1': (4, 6, 6), 'pool2': (4, 3, 3), 'dense3': (2,)}
    """
    shape = None if input_shape is None else _shape(input_shape)
    options = dict(
        architecture=architecture, input_shape=shape, layout=layout, output=output, dt=dt
    ) | dict(library=library, reset=reset)
    given = {key: value for key, value in options.items() if value is not None}
    name, kind, read = _reader(source)
    for unused in given.keys() - inspect.signature(read).parameters.keys():
        raise SettingError(f"`{unused}` does not apply to {name}.")
    network = read(**given)
    if kind is not None:
        network.metadata |= {"name": name, "imported_from": kind}
    if classes is not None:
        network = _with_classes(network, classes)
    return fold_standardisation(network, mean, std)


def load_for_run(source: Any, run: Mapping[str, Any], **options: Any) -> Network:
    """`load_network`, with what a file leaves open taken from the settings of the `run`."""
    while True:
        try:
            return load_network(source, **options)
        except Undetermined as error:
            options[error.setting] = run.get(error.setting)
            if options[error.setting] is None:
                raise


def _with_classes(network: Network, classes: Any) -> Network:
    names = list(map(as_label, classes.split(",") if isinstance(classes, str) else classes))
    outputs = network.size(network.output.name)
    if not len(names) == len(set(names)) == outputs:
        raise SettingError(f"classes must be {outputs} different labels, not {', '.join(names)}.")
    return Network(network.input_shape, network.layers, network.metadata | {"classes": names})


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        return parse_shape(value)
    return tuple(check_integer("input_shape", length) for length in np.ravel(value).tolist())


def _reader(source: Any) -> tuple[str, str | None, Callable[..., Network]]:
    """The source's name, its format if that is a foreign one, and the function that reads it."""
    if isinstance(source, Network):
        return "a Network", None, lambda: source
    if pytorch.is_module(source):
        return type(source).__name__, "torch", partial(pytorch.read_module, source)
    if keras.is_model(source):
        return source.name, "keras", partial(keras.read_model, source)
    if is_graph(source):
        return "NIR graph", "nir", partial(read_nir, source)
    if isinstance(source, Mapping | list | tuple | np.ndarray):
        arrays = [source] if isinstance(source, np.ndarray) else source
        return "arrays", "arrays", partial(read_stack, arrays)
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"Cannot read a {type(source).__name__} as a network. See help(load_network)."
        )
    path = BUNDLED.get(str(source), user_path(source))
    if not path.is_file():
        raise DataError(f"No such file. {unknown_name('network', str(source), BUNDLED)}")
    suffix = path.suffix.lower()
    readers: dict[str, Any] = {".onnx": read_onnx, ".nir": read_nir, ".mat": read_mat}
    if suffix in readers:
        return path.name, suffix[1:], partial(readers[suffix], path)
    if suffix in keras.SUFFIXES:
        return path.name, "keras", partial(keras.read_keras, path)
    if suffix in pytorch.SUFFIXES:
        return path.name, "torch", partial(pytorch.read_state_file, path)
    if suffix == ".safetensors":
        return (
            path.name,
            "safetensors",
            partial(read_stack, read_safetensors(path), is_ordered=False),
        )
    if is_saved_network(path):
        return path.name, None, partial(Network.load, path)
    if suffix == ".npz":
        return path.name, "arrays", partial(read_stack, read_arrays(path))
    advice = _ADVICE.get(suffix, f"Networks are {_FORMATS} files.")
    raise DataError(f"Cannot read {path}. {advice}")
