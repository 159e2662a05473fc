"""Networks of DeepLearnToolbox (Palm 2012), in the ReLU version of Diehl et al. (2015)."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.errors import DataError, ModelError
from evolbrian.isolated import open_mat
from evolbrian.networks import AveragePool, Connection, Conv, Dense, Network

_RELU = re.compile(r"@\((\w+)\)max\((0,\1|\1,0)\)$|^relu$")
_OUTPUTS = {"sigm": "sigmoid", "softmax": "softmax", "relu": "relu", "linear": "identity"}


def read_mat(path: Path, output: str | None = None) -> Network:
    """`output` names the variable, if the file has several networks."""
    found = {
        name: value.item()
        for name, value in open_mat(path).items()
        if isinstance(value, np.ndarray) and value.size == 1 and output in (None, name)
        if any(hasattr(value.item(), field) for field in ("ffW", "W"))
    }
    if len(found) != 1:
        raise DataError(
            f"{path} must hold one DeepLearnToolbox network, a struct with W or with layers and "
            f"ffW, but has {list(found) or 'none'}." + " Choose with `output`." * bool(found)
        )
    (struct,) = found.values()
    try:
        return _convolutional(struct) if hasattr(struct, "ffW") else _dense(struct)
    except ModelError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not laid out as DeepLearnToolbox does it: {error}") from None


def _dense(struct: Any) -> Network:
    matrices = [np.asarray(matrix, float) for matrix in struct.W.flat]
    if len(matrices) > 1:
        _check_relu(_text(struct.activation_function))
    sizes = [int(size) for size in struct.size.flat]
    # Training drops units without scaling the rest, so testing scales them all.
    kept = 1 - np.asarray(getattr(struct, "dropoutFraction", 0), float).item()
    layers = []
    for number, (matrix, inputs) in enumerate(zip(matrices, sizes[:-1], strict=True)):
        bias = None
        if matrix.shape[1] == inputs + 1:  # the original toolbox keeps biases in a first column
            bias, matrix = matrix[:, 0], matrix[:, 1:]
        layers.append(Dense(matrix * (kept if number else 1), bias=_nonzero(bias)))
    function = _OUTPUTS[_text(struct.output)] if hasattr(struct, "output") else "identity"
    return Network(sizes[0], layers, {"output_function": function})


def _convolutional(struct: Any) -> Network:
    """The toolbox convolves, with flipped kernels, and its images are transposed."""
    _check_relu(_text(struct.act_fun) if hasattr(struct, "act_fun") else "sigm")
    first, *stages = (cell.item() for cell in struct.layers.flat)
    layers: list[Connection] = []
    for stage in stages:
        if _text(stage.type) == "s":
            layers.append(AveragePool(int(stage.scale.item())))
        elif _text(stage.type) == "c":
            kernels = np.array([list(row.flat) for row in stage.k.flat], float)
            bias = np.array([value.item() for value in stage.b.flat], float)
            layers.append(
                Conv(kernels[:, :, ::-1, ::-1].transpose(1, 0, 3, 2), bias=_nonzero(bias))
            )
        else:
            raise ModelError(f"Layer {len(layers) + 2} has the unknown type {_text(stage.type)!r}.")
    # Its column-major flattening of transposed maps is row-major flattening of upright ones.
    output = Dense(np.asarray(struct.ffW, float), bias=_nonzero(struct.ffb.reshape(-1)))
    if hasattr(first, "a"):
        shape = (first.a.size, *first.a.flat[0].shape[1::-1])
    else:
        shape = _square_input(layers, output.weights.shape[1])
    # Its final ReLU is left out: it only turns a class with negative logits into a tie.
    return Network(shape, [*layers, output])


def _square_input(layers: list[Connection], features: int) -> tuple[int, int, int]:
    """The image that leaves `features` values, for a file saved without its activations."""
    kernels = [layer.weights for layer in layers if isinstance(layer, Conv)]
    side = round((features / len(kernels[-1])) ** 0.5)
    stages: Any = reversed(layers)
    for layer in stages:
        side = (side - 1) * layer.stride[0] + layer.window.size[0]
    return kernels[0].shape[1], side, side


def _text(value: np.ndarray) -> str:
    """A string, or the source of a function handle. It is only ever compared."""
    item = value.item()
    if hasattr(item, "function_handle"):
        item = item.function_handle.item().function.item()
    return str(item)


def _check_relu(function: str) -> None:
    if not _RELU.search(function.replace(" ", "")):
        raise ModelError(
            f"The hidden layers use {function!r}, but spike rates can only follow ReLU."
        )


def _nonzero(bias: np.ndarray | None) -> np.ndarray | None:
    return bias if bias is not None and bias.any() else None
