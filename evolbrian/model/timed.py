"""A `TimedArray` in a model. It becomes a parameter of its name, which each kind of run drives."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from brian2 import Quantity, TimedArray, second

from evolbrian.errors import ModelError
from evolbrian.model.quantities import as_quantity, positive_setting

#: `values`, with a column for each neuron if they differ, and the `dt` for which each lasts.
type Timed = dict[str, Quantity]


def timed_values(name: str, given: TimedArray | Mapping[str, Any]) -> Timed:
    if isinstance(given, TimedArray):
        given = {"values": Quantity(given.values, dim=given.dim), "dt": given.dt * second}
    if not isinstance(given, Mapping) or given.keys() != {"values", "dt"}:
        raise ModelError(f"The timed array {name} must have `values` and `dt`, and nothing else.")
    values = as_quantity(name, given["values"])
    if values.ndim not in (1, 2) or not values.size:
        raise ModelError(f"The timed array {name} must have one or two axes, and some values.")
    return {"values": values, "dt": positive_setting("dt", given["dt"], second) * second}


def without_calls(code: Any, timed: dict[str, Timed]) -> Any:
    """The code with `name` for each `name(t)`. A call of one column leaves only that in `timed`."""
    for name in timed if isinstance(code, str) else ():
        call = re.compile(rf"\b{name}\s*\(\s*t\s*(?:,\s*(i|\d+)\s*)?\)")
        columns = set(call.findall(code))
        code = call.sub(name, code)
        if len(columns) > 1 or re.search(rf"\b{name}\s*\(", code):
            raise ModelError(f"A model can read a TimedArray only as {name}(t) or {name}(t, i).")
        if (
            (values := timed[name]["values"]).ndim == 2
            and (column := "".join(columns)) != "i"
            and columns
        ):
            if not column or int(column) >= values.shape[1]:
                raise ModelError(f"{name} has {values.shape[1]} columns: read it as {name}(t, i).")
            timed[name] = timed[name] | {"values": values[:, int(column)]}
    return code


def lasting(timed: Timed, seconds: float) -> Quantity:
    """The values with a row for each neuron. As in Brian2, the last one stays."""
    values = timed["values"]
    places = np.arange(int(seconds / float(timed["dt"])) + 2)
    return values[np.minimum(places, len(values) - 1)].T
