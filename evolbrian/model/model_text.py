"""A model as the text of its TOML file."""

from typing import Any

import numpy as np
import tomli_w
from brian2 import Quantity, second
from brian2.utils.stringtools import get_identifiers

from evolbrian.model.neuron import Neuron
from evolbrian.model.quantities import parse_quantity
from evolbrian.model.unit_symbols import suitable_unit
from evolbrian.storage import PathLike, replacing, stamp


def written_value(value: Quantity, unit: str | None = None) -> Any:
    """A number, or text such as '20*ms' in `unit` or one that suits it. An array gives a list."""
    if value.ndim:
        return [written_value(value[k : k + 1].reshape(()), unit) for k in range(len(value))]
    if value.is_dimensionless:
        return float(value)
    unit = unit or ("ms" if value.dim == second.dim else suitable_unit(value.dim, float(value)))
    number = float(value) / float(parse_quantity(unit))
    return f"{number:.15g}*{unit}".replace("*1/", "/")


def plain_arguments(neuron: Neuron) -> dict[str, Any]:
    """The arguments of `Neuron` that the model gives, as text, numbers, lists and tables."""

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(key, item) for key, item in value.items()}
        if isinstance(value, tuple):
            return [item or "" for item in value]
        is_quantity = isinstance(value, Quantity)
        return written_value(value, neuron.written_units.get(name)) if is_quantity else value

    given = {"name": neuron.name} | neuron.arguments()
    del given["written_units"]  # the values are written in them
    return {
        key: plain("", value)
        for key, value in given.items()
        if isinstance(value, np.ndarray) or (value and (key, value) != ("cluster_size", 1))
    }


def model_text(neuron: Neuron) -> str:
    arguments = plain_arguments(neuron)
    for key in ("equations", "reset"):
        if "\n" in arguments.get(key, ""):
            arguments[key] += "\n"
    return tomli_w.dumps(arguments, multiline_strings=True)


def save_model(neuron: Neuron, path: PathLike) -> None:
    """Write a TOML model file."""
    unused = neuron.parameters.keys() - neuron.identifiers - neuron.equations.names
    kept = [item for item in neuron.constraints if not unused & get_identifiers(item)]
    text = model_text(neuron.derive(parameters=dict.fromkeys(unused), constraints=kept))
    with replacing(path, "model") as scratch:
        scratch.write_text(f"# {stamp('model')}\n{text}", encoding="utf-8")
