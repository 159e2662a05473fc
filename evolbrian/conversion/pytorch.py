"""A live `torch.nn.Module`, read through its ONNX export, and saved state dicts."""

import argparse
import copy
import re
import sys
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.conversion.onnx import read_onnx
from evolbrian.conversion.stack import read_stack
from evolbrian.errors import BackendError, DataError, ModelError, import_extra, unknown_name
from evolbrian.networks import Network
from evolbrian.networks.windows import Shape

SUFFIXES = (".pt", ".pth", ".ckpt", ".tar")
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


def read_state_file(
    path: Path,
    architecture: Any = None,
    input_shape: Shape | None = None,
    output: str | None = None,
) -> Network:
    """`architecture` is a string or a module, and `output` the entry that holds the weights."""
    state = _state_within(_unpickled(path), path, output)
    if not is_module(architecture):
        return read_stack(state, architecture, "torch")
    twin = _evaluating_copy(architecture, sys.modules["torch"])
    wanted = twin.state_dict().keys()
    # DataParallel, torch.compile and Lightning put a name before each key.
    first = next(iter(state))
    for prefix in (first.removesuffix(key) for key in wanted if first.endswith(key)):
        if {prefix + key for key in wanted} >= state.keys():
            state = {key.removeprefix(prefix): value for key, value in state.items()}
            break
    try:
        twin.load_state_dict(state)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"{path} does not fit the module. {cause}") from None
    return read_module(twin, input_shape)


def _unpickled(path: Path) -> Any:
    try:
        torch = import_extra("torch", "torch")
    except BackendError as error:
        raise BackendError(f"Reading {path} needs PyTorch: {error}") from None
    if torch.__version__ < "2.6":
        raise DataError(f"Reading {path} needs PyTorch 2.6: earlier ones can be made to run code.")
    # Checkpoints often keep a score or the command line beside the weights.
    makers: list[Any] = [value.__reduce__()[0] for value in (np.float64(0), np.zeros(0))]
    old_makers = [(maker, f"numpy.core.multiarray.{maker.__name__}") for maker in makers]
    dtypes = [type(np.dtype(code)) for code in "?ilfd"]
    plain = [argparse.Namespace, np.dtype, np.ndarray, *makers, *old_makers, *dtypes]
    try:
        with torch.serialization.safe_globals(plain), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file gives every kind
        found = re.search(r"GLOBAL ([\w.]+)|TorchScript", str(error))
        if found is None:
            raise DataError(f"Cannot read {path} as a PyTorch file. It may be cut short.") from None
        raise DataError(
            f"{path} holds a whole object ({found[1] or found[0]}), whose loading can run code. "
            "If you trust it, load it in PyTorch, and pass the module or save its state_dict()."
        ) from None


def _state_within(content: Any, path: Path, key: str | None) -> dict[str, Any]:
    def is_state(value: Any) -> bool:
        tensors = list(value.values()) if isinstance(value, Mapping) else []
        is_tensor = sys.modules["torch"].is_tensor
        return all(map(is_tensor, tensors)) and any(item.ndim > 1 for item in tensors)

    entries = content.items() if isinstance(content, Mapping) else ()
    states = {str(name): value for name, value in entries if is_state(value)}
    if key is None and is_state(content):
        states = {"": content}
    if not states:
        raise DataError(f"{path} holds no state dict of plain tensors.")
    if key is None and len(states) > 1:
        raise ModelError(f"{path} has the state dicts {list(states)}. Choose one with `output`.")
    if key is not None and key not in states:
        raise ModelError(unknown_name("state dict", key, states))
    return {str(name): value for name, value in states[key or next(iter(states))].items()}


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
