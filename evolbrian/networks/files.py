"""Saved networks, and the ones that come with the package."""

import zipfile
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evolbrian.model import Neuron
from evolbrian.networks.connections import AveragePool, Connection, Conv, Dense, Layer, MaxPool
from evolbrian.networks.windows import Shape
from evolbrian.storage import HEADER_KEY, PathLike, load_archive, save_archive

BUNDLED = {path.stem: path for path in sorted((Path(__file__).parent / "bundled").glob("*.npz"))}
_CONNECTIONS: dict[str, type[Connection]] = {
    kind.__name__: kind for kind in (Dense, Conv, AveragePool, MaxPool)
}


class Parts(NamedTuple):
    """The arguments of `Network`."""

    input_shape: Shape
    layers: Sequence[Layer]
    metadata: dict[str, Any]


def write_parts(network: Parts, path: PathLike) -> None:
    arrays: dict[str, np.ndarray] = {}

    def describe(connection: Connection) -> dict[str, Any]:
        described: dict[str, Any] = {"type": type(connection).__name__}
        for field in fields(connection):
            value = getattr(connection, field.name)
            if field.name == "delay":
                if value is None:
                    continue  # so that version 0.1.0 can open the file too
                value = f"{float(value)!r}*second"
            elif isinstance(value, np.ndarray):
                key = f"{field.name}_{len(arrays)}"
                arrays[key], value = value, {"array": key}
            described[field.name] = value
        return described

    layers = [
        {
            "name": layer.name,
            "neuron": layer.neuron and layer.neuron.to_json(),
            "connections": [describe(connection) for connection in layer.connections],
        }
        for layer in network.layers
    ]
    header = {"input_shape": network.input_shape, "metadata": network.metadata, "layers": layers}
    save_archive(path, "network", header, arrays)


def is_saved_network(path: PathLike) -> bool:
    """Whether evolbrian wrote the file, as opposed to its holding bare arrays."""
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{HEADER_KEY}.npy" in archive.namelist()
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile):
        return False


def read_parts(path: PathLike) -> Parts:
    header, arrays = load_archive(path, "network")

    def restore(described: dict[str, Any]) -> Connection:
        arguments: dict[str, Any] = {
            name: arrays[value["array"]] if isinstance(value, dict) else value
            for name, value in described.items()
            if name != "type"
        }
        return _CONNECTIONS[described["type"]](**arguments)

    layers = [
        Layer(
            *map(restore, layer["connections"]),
            name=layer["name"],
            neuron=layer["neuron"] and Neuron.from_json(layer["neuron"]),
        )
        for layer in header["layers"]
    ]
    return Parts(header["input_shape"], layers, header["metadata"])
