"""Find a model's description and each layer's weights, in the files of Keras 1, 2 and 3."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.errors import DataError
from evolbrian.isolated import open_hdf5
from evolbrian.storage import check_unpacked_size

SUFFIXES = (".keras", ".h5", ".hdf5")
_WEIGHTS = "model.weights.h5"

type Entry = dict[str, Any]  # of a layer or a model: `class_name`, `config` and more
type Trail = tuple[tuple[str, str], ...]  # from the outermost model: each part's name and folder


@dataclass(frozen=True)
class Stored:
    """A file holds its weights either by the layers' names, or in folders named by their class."""

    model: Entry | None
    named: dict[str, dict[str, np.ndarray]]
    foldered: dict[str, dict[int, np.ndarray]]
    is_theano: bool = False  # its kernels are true convolutions

    def weights(self, trail: Trail) -> list[np.ndarray]:
        if self.foldered:
            numbered = self.foldered.get("/".join(folder for _, folder in trail), {})
            return [numbered[number] for number in sorted(numbered)]
        own, name = self.named.get(trail[0][0], {}), re.escape(trail[-1][0])
        # The layers of an inner model share its group.
        pattern = rf"(.*/)?{name}(/[^/]+|_[A-Za-z_]+(:0)?)" if trail[1:] else ".*"
        return [array for key, array in own.items() if re.fullmatch(pattern, key)]

    def bare(self) -> dict[str, np.ndarray]:
        """The weights of a file with no description, named as `read_stack` knows them."""
        layers: dict[str, Any] = self.named or self.foldered
        arrays: dict[str, np.ndarray] = {}
        for layer, own in layers.items():
            values = list(own.values())
            is_norm = len(values) == 4 and values[0].ndim == 1
            roles = ["gamma", "beta", "mean", "variance"] if is_norm else ["kernel", "bias"]
            if len(values) > len(roles):
                raise DataError(f"The layer {layer!r} needs the model's description.")
            arrays |= {f"{layer}.{role}": array for role, array in zip(roles, values, strict=False)}
        return arrays


def open_stored(path: Path) -> Stored:
    if path.suffix.lower() != ".keras" or not zipfile.is_zipfile(path):
        return _from_hdf5(path, None, None)  # before Keras 2.12, a .keras file was HDF5 too
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive.getinfo("config.json").file_size)
            archive.getinfo(_WEIGHTS)
            description = archive.read("config.json")
    except (KeyError, OSError, RuntimeError, zipfile.BadZipFile) as error:
        raise DataError(f"Cannot read {path} as a Keras file: {error}") from None
    return _from_hdf5(path, _WEIGHTS, description)


def parsed(description: Any, path: Path) -> Entry:
    try:
        return dict(json.loads(description))
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(f"{path} holds a damaged description of a Keras model: {error}") from None


def _from_hdf5(path: Path, member: str | None, description: Any) -> Stored:
    arrays, attributes = open_hdf5(path, member)
    description = description or attributes[""].get("model_config")
    root = "model_weights" if "model_weights" in attributes else ""
    named: dict[str, dict[str, np.ndarray]] = {}
    try:
        for layer in _names(attributes[root], "layer_names"):
            group = f"{root}/{layer}".lstrip("/")
            names = _names(attributes[group], "weight_names")
            named[layer] = {name: arrays[f"{group}/{name}"] for name in names}
    except KeyError as error:
        raise DataError(f"{path} lacks the weights {error}.") from None
    foldered: dict[str, dict[int, np.ndarray]] = {}
    for key, array in arrays.items():
        key = key.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
        if match := re.fullmatch(r"(layers/.+)/vars/(\d+)", key):
            foldered.setdefault(match[1], {})[int(match[2])] = array
    if not named and not foldered:
        raise DataError(f"{path} holds no weights of a Keras model.")
    backend = attributes[root].get("backend", attributes[""].get("backend"))
    # Keras 1 does not state its back end, but TensorFlow ends the name of each variable so.
    is_theano = not any(name.endswith(":0") for own in named.values() for name in own)
    is_theano = bool(named) and (is_theano if backend is None else _text(backend) == "theano")
    model = None if description is None else parsed(description, path)
    return Stored(model, named, foldered, is_theano)


def _names(attributes: dict[str, Any], key: str) -> list[str]:
    """A long list is split over numbered attributes."""
    parts = [key] if key in attributes else [f"{key}{k}" for k in range(len(attributes))]
    return [_text(name) for part in parts for name in np.ravel(attributes.get(part, []))]


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def parts_of(model: Entry) -> Iterator[tuple[Entry, str]]:
    """Each layer of a model, and the folder that Keras 3 keeps its weights in."""
    config, seen = model["config"], Counter[str]()
    for entry in config if isinstance(config, list) else config["layers"]:
        words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", entry["class_name"])
        name = words.lower()
        yield entry, f"layers/{name}_{seen[name]}" if seen[name] else f"layers/{name}"
        seen[name] += 1
