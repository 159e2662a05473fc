"""A live `torch.nn.Module`, read through its ONNX export."""

import copy
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.conversion.onnx import read_onnx
from evolbrian.errors import ModelError, import_extra
from evolbrian.networks import Network
from evolbrian.networks.windows import Shape

_OPSET = 17


def is_module(source: Any) -> bool:
    """Whoever holds a module has imported PyTorch, so this never has to."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module)


def read_module(
    module: Any, input_shape: Shape | None = None, output: str | None = None
) -> Network:
    """The module is read in evaluation mode, and is itself left as it was."""
    import_extra("onnx", "convert")
    torch = sys.modules["torch"]
    shape = input_shape or _first_dense_inputs(module)
    if shape is None:
        raise ModelError("The module needs `input_shape`, such as (1, 28, 28).")
    if len(shape) == 4 and shape[0] == 1:  # the shape of an example batch of images
        shape = shape[1:]
    # Two items show whether the module keeps them apart.
    items = np.random.default_rng(0).random((2, *shape), np.float32)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "module.onnx")
        try:
            twin = _evaluating_copy(module, torch)
            example = torch.from_numpy(items)
            with torch.no_grad():
                expected = twin(example)
            # The tracing exporter is much quicker, and before PyTorch 2.5 the only one.
            exporter = {"dynamo": False} if torch.__version__ >= "2.5" else {}
            torch.onnx.export(twin, (example[:1],), str(path), opset_version=_OPSET, **exporter)
        except Exception as error:  # the user's `forward` may raise anything
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"PyTorch cannot export {type(module).__name__} for `input_shape` {shape}: {cause}"
            ) from error
        network = read_onnx(path, output=output)
    if output is None and torch.is_tensor(expected):
        _check_same(network.forward(items).reshape(-1), expected.numpy().reshape(-1))
    return network


def _evaluating_copy(module: Any, torch: Any) -> Any:
    # Pruning and weight norm keep computed weights as attributes, which `deepcopy` refuses.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if torch.is_tensor(value) and not value.is_leaf
    }
    return copy.deepcopy(module, computed).cpu().float().eval()


def needs_input_shape(source: Any) -> bool:
    return is_module(source) and _first_dense_inputs(source) is None


def _first_dense_inputs(module: Any) -> Shape | None:
    first = next((part for part in module.modules() if hasattr(part, "weight")), None)
    return (first.in_features,) if isinstance(first, sys.modules["torch"].nn.Linear) else None


def _check_same(found: np.ndarray, expected: np.ndarray) -> None:
    if found.shape != expected.shape or abs(found - expected).max() > 1e-3 * abs(expected).max():
        raise ModelError(
            "The module's output differs from that of its export. Its `forward` may branch on "
            "the data, keep a state, draw random numbers or mix the items of a batch."
        )
