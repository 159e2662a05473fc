"""Walk a Keras model from its input to its output."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.conversion.keras.files import Entry, Stored, Trail, open_stored, parsed, parts_of
from evolbrian.conversion.keras.layers import Call, apply
from evolbrian.conversion.signal import Signal, trace
from evolbrian.conversion.stack import read_stack
from evolbrian.errors import DataError, EvolbrianError, ModelError, SettingError, unknown_name
from evolbrian.networks import Network
from evolbrian.networks.windows import Shape
from evolbrian.storage import PathLike, user_path

_MODELS = ("Sequential", "Functional", "Model")
_OWN_MODULES = ("keras", "tf_keras", "tensorflow")
#: What TensorFlow recorded where a model's author wrote `x + y` and the like.
_OPERATIONS = {
    **dict.fromkeys(("__operators__.add", "math.add"), "Add"),
    "math.subtract": "Subtract",
    "math.multiply": "Multiply",
    "math.truediv": "Divide",
    "nn.relu": "Relu",
}
_IGNORED = ("name", "training", "mask")  # among the arguments of a call
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class _Use:
    """The output of the layer `name` when it is called for the `number`th time."""

    name: str
    number: int = 0


def is_model(source: Any) -> bool:
    """Whoever holds a model has imported Keras, so this never has to."""
    modules = filter(None, map(sys.modules.get, ("keras", "tf_keras")))
    return any(isinstance(source, module.Model) for module in modules)


def read_model(model: Any, input_shape: Shape | None = None, output: str | None = None) -> Network:
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(str(path := Path(folder, "model.keras")))
        except Exception as error:  # the user's own layers may raise anything
            raise ModelError(f"Keras cannot save {model.name}: {error}") from error
        return read_keras(path, input_shape=input_shape, output=output)


def read_keras(
    path: Path,
    architecture: PathLike | None = None,
    input_shape: Shape | None = None,
    output: str | None = None,
) -> Network:
    """A file of weights alone takes the model's .json file, or an architecture string."""
    stored = open_stored(path)
    if str(architecture).lower().endswith(".json"):
        described = user_path(architecture or "")
        if not described.is_file():
            raise DataError(f"No such file: {architecture}")
        stored = replace(stored, model=parsed(described.read_bytes(), described))
    elif stored.model is None:
        return _from_weights(stored, architecture, path)
    elif architecture is not None:
        raise SettingError(f"`architecture` does not apply to {path.name}, which has its own.")
    try:
        return _from_model(stored, input_shape, output)
    except EvolbrianError:
        raise
    except _MALFORMED as error:
        raise DataError(f"{path} holds a damaged Keras model: {error!r}") from None


def _from_weights(stored: Stored, architecture: Any, path: Path) -> Network:
    if architecture is None:
        raise ModelError(
            f"{path} holds only weights. Give `architecture`: the .json file of model.to_json(), "
            "or a string such as 28x28-12c5-2s-64c5-2s-10o."
        )
    arrays = stored.bare()
    if stored.is_theano and any(array.ndim == 4 for array in arrays.values()):
        raise ModelError(f"{path} is Theano's, whose order of axes only the .json file states.")
    return read_stack(arrays, architecture, "keras", is_ordered=bool(stored.named))


def _from_model(stored: Stored, given: Shape | None, output: str | None) -> Network:
    model: Any = stored.model
    if model["class_name"] not in _MODELS:
        raise ModelError(
            f"{model['class_name']} is a subclass of Model, whose wiring is Python code. Save a "
            "sequential or functional model, or export it to ONNX."
        )
    shape = _input_shape(model, given)

    def read(signal: Signal) -> Network:
        return _run(model, signal, stored, (), output).finish()  # type: ignore[no-any-return]

    network = trace(shape, read)
    if _takes_bytes(model):
        network.metadata["byte_input"] = True
    return network


def _layers_within(model: Entry) -> Iterator[Entry]:
    for entry, _ in parts_of(model):
        yield from _layers_within(entry) if entry["class_name"] in _MODELS else [entry]


def _input_shape(model: Entry, given: Shape | None) -> Shape:
    first = next(_layers_within(model))["config"]
    built = model["config"] if isinstance(model["config"], dict) else {}
    places = [
        first.get("batch_shape"),
        first.get("batch_input_shape"),
        built.get("build_input_shape"),
    ]
    stated: Any = tuple(next(filter(None, places), [None, None])[1:])
    if all(stated):
        if given is not None and np.prod(given) != np.prod(stated):
            raise ModelError(f"The input has the shape {stated}, not {given}.")
        return stated
    if given is None:
        raise ModelError(f"The input has the open shape {stated}: give `input_shape`.")
    return (*given, 1) if len(given) == len(stated) - 1 and stated[-1] == 1 else given


def _takes_bytes(model: Entry) -> bool:
    """Whether it scales pixels of 0 to 255 by itself, where data sets give 0 to 1."""
    for entry in _layers_within(model):
        if entry["class_name"] == "Rescaling":
            return any(np.allclose(entry["config"]["scale"], k / 255, rtol=0.01) for k in (1, 2))
        if entry["class_name"].startswith(("Conv", "Dense", "Depthwise", "Separable")):
            break
    return False


def _run(model: Entry, signal: Any, stored: Stored, trail: Trail, output: str | None = None) -> Any:
    parts = {_name(entry): (entry, folder) for entry, folder in parts_of(model)}
    if output is not None and output not in parts:
        raise ModelError(unknown_name("output", output, parts))
    start, arguments, ends = _wiring(model, [entry for entry, _ in parts.values()])
    if output is None and len(ends) > 1:
        names = [end.name for end in ends]
        raise ModelError(f"The model has the outputs {names}. Choose one with `output`.")
    end = ends[0] if output is None else _Use(output)

    def known(use: _Use) -> _Use:
        """An inner model counts its own construction as a call, in some versions."""
        is_inner = use != start and parts[use.name][0]["class_name"] in _MODELS
        if is_inner and _Use(use.name, 1) in arguments:
            raise ModelError(f"The inner model {use.name!r} is used more than once.")
        return _Use(use.name) if is_inner else use

    sources: dict[_Use, list[_Use]] = {start: []}
    waiting = [known(end)]
    while waiting:
        if (use := waiting.pop()) not in sources:
            sources[use] = [known(item) for item in arguments[use] if isinstance(item, _Use)]
            waiting += sources[use]
    values = {start: signal}
    for use in TopologicalSorter(sources).static_order():
        if use != start:
            entry, folder = parts[use.name]
            inputs = [values[known(x)] if isinstance(x, _Use) else x for x in arguments[use]]
            values[use] = _call(entry, inputs, stored, (*trail, (use.name, folder)))
    return values[known(end)]


def _name(entry: Entry) -> str:
    return str(entry.get("name") or entry["config"]["name"])


def _wiring(model: Entry, entries: list[Entry]) -> tuple[_Use, dict[_Use, list[Any]], list[_Use]]:
    """The input, the arguments of each call, and the outputs."""
    if model["class_name"] == "Sequential":
        uses = [_Use(_name(entry)) for entry in entries]
        uses = uses if entries[0]["class_name"] == "InputLayer" else [_Use(""), *uses]
        return uses[0], {use: [last] for last, use in pairwise(uses)}, uses[-1:]
    starts, ends = (
        list(_found_in(model["config"][f"{key}_layers"])) for key in ("input", "output")
    )
    if len(starts) != 1:
        raise ModelError(f"A network has one input, not {[start.name for start in starts]}.")
    arguments = {
        _Use(_name(entry), number): list(_found_in(node))
        for entry in entries
        for number, node in enumerate(entry["inbound_nodes"])
    }
    return starts[0], arguments, ends


def _found_in(value: Any) -> Iterator[Any]:
    """The outputs of other layers and the constants among the arguments of a call."""
    if isinstance(value, dict):
        if value.get("class_name") == "__keras_tensor__":
            yield from _found_in(value["config"]["keras_history"])
        elif value.get("class_name") in ("__tensor__", "__numpy__"):
            yield np.array(value["config"]["value"], float)
        elif value.get("training") is True:
            yield "training"
        else:
            yield from _found_in([item for key, item in value.items() if key not in _IGNORED])
    elif isinstance(value, list) and value and isinstance(value[0], str):
        yield value[2] if value[0] == "_CONSTANT_VALUE" else _Use(*value[:2])
        yield from _found_in(value[3:])
    elif isinstance(value, list):
        for item in value:
            yield from _found_in(item)
    elif isinstance(value, int | float):
        yield value


def _call(entry: Entry, inputs: list[Any], stored: Stored, trail: Trail) -> Any:
    kind, config = entry["class_name"], entry["config"]
    if kind in _MODELS:
        return _run(entry, inputs[0], stored, trail)
    try:
        if "module" in entry and not str(entry["module"]).startswith(_OWN_MODULES):
            raise ModelError("it is a custom layer, whose code the file does not hold.")
        if any(isinstance(value, str) for value in inputs):
            raise ModelError("it is called in training mode.")
        if kind == "TFOpLambda":
            kind = _OPERATIONS.get(config["function"], config["function"])
        return apply(Call(kind, config, inputs, stored.weights(trail), stored.is_theano))
    except _MALFORMED as error:
        cause = error if isinstance(error, ModelError) else f"it is malformed: {error!r}"
        raise ModelError(f"Cannot convert {kind} layer {_name(entry)!r}: {cause}") from None
