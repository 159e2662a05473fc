"""Read one neuron's model from a `NeuronGroup`, or say what of the group it would leave out."""

import gc
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from brian2 import NeuronGroup, PoissonInput, Quantity, Subgroup, Synapses
from brian2.equations.equations import DIFFERENTIAL_EQUATION, Equations, SingleEquation
from brian2.groups.group import CodeRunner
from brian2.utils.stringtools import get_identifiers, word_substitute

from evolbrian.codegen.private import live_objects, pathways, refractoriness
from evolbrian.errors import ModelError
from evolbrian.model.checks import equations_text, parse_equations
from evolbrian.model.group import Origin, is_own_runner
from evolbrian.model.methods import Updater

_WRITES_TO_SOURCE = re.compile(r"\w_pre\s*[-+*/]?=(?!=)")
_KEPT = ("bounds", "constraints", "written_units", "max_dt", "input", "input_scale")

type Cells = NeuronGroup | Subgroup


def group_arguments(cells: Cells, overridden: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Neuron`, with the group's `namespace`."""
    group = _whole(cells)
    _check_alone(cells)
    origins = [item.model for item in group.contained_objects if isinstance(item, Origin)]
    timed = {
        name: _own_column(cells, name, item)
        for model in origins
        for name, item in model.timed_arrays.items()
    }
    equations, values = [], {}
    for name, old in group.user_equations.items():
        if "linked" in old.flags and name not in overridden:
            raise ModelError(
                f"{name} of {group.name} is linked to another variable, which one neuron alone "
                "cannot follow. Give it a value in `parameters`."
            )
        flags = [flag for flag in old.flags if flag != "linked"]
        equations.append(SingleEquation(old.type, name, old.dim, old.var_type, old.expr, flags))
        if old.expr is None and name in (*overridden, *timed):
            values[name] = Quantity(0.0, dim=old.dim)
        elif old.expr is None or old.type == DIFFERENTIAL_EQUATION:
            values[name] = Quantity(_value(cells, name, must_agree=old.expr is None), dim=old.dim)
    code = {
        "equations": equations_text(Equations(equations)),
        "threshold": group.events.get("spike"),
        "reset": group.event_codes.get("spike"),
        "refractory": refractoriness(group),
    }
    code |= {key: _placed(cells, text) for key, text in code.items() if isinstance(text, str)}
    method = group.state_updater.method_choice
    method = method.method if isinstance(method, Updater) else method
    return {
        **{key: getattr(model, key) for model in origins for key in _KEPT},
        **code,
        "equations": parse_equations(code["equations"]),
        "parameters": values,
        "timed_arrays": timed,
        "namespace": group.namespace,
        "method": method if isinstance(method, str) else None,
        "dt": group.clock.dt,
        "name": group.name,
    }


def _whole(cells: Any) -> Any:
    return cells.source if isinstance(cells, Subgroup) else cells


def _value(cells: Cells, name: str, must_agree: bool) -> float:
    try:
        column = np.ravel(cells.state(name, use_units=False)[:]).astype(float)
    except NotImplementedError:
        raise ModelError(
            f"The standalone device does not know {name} before the run. Pass the group's "
            "equations instead, with parameters={...}."
        ) from None
    if must_agree and np.ptp(column):
        raise _differing(cells, name)
    return float(column[0])


def _differing(cells: Cells, name: str) -> ModelError:
    return ModelError(
        f"The neurons of {_whole(cells).name} differ in {name}. Choose one, as in group[0]."
    )


def _own_column(cells: Cells, name: str, timed: dict[str, Any]) -> dict[str, Any]:
    if timed["values"].ndim == 1:
        return timed
    if len(cells) > 1:
        raise _differing(cells, name)
    return timed | {"values": timed["values"][:, cells.start]}


def _placed(cells: Cells, code: str) -> str:
    """The code with the neuron's index, and the size of its group, as numbers."""
    if "i" in get_identifiers(code) and len(cells) > 1:
        raise _differing(cells, "their index i")
    return str(word_substitute(code, {"i": str(cells.start), "N": str(len(_whole(cells)))}))


def _check_alone(cells: Cells) -> None:
    if any(_influences(cells)):
        gc.collect()  # Brian2's objects refer to themselves, and so outlive their deletion
    if influences := sorted(_influences(cells)):
        raise ModelError(
            f"One neuron of {_whole(cells).name} alone would lack {' and '.join(influences)}. "
            "Simulate the whole Network, or leave that out by setting its `active` to False."
        )


def _influences(cells: Cells) -> Iterator[str]:
    """What changes these neurons besides their own equations, threshold and reset."""
    group = _whole(cells)

    def overlaps(other: Any) -> bool:
        is_same = _whole(other).id == group.id
        return is_same and other.start < cells.stop and cells.start < other.stop

    for event, resetter in group.resetter.items():
        if event != "spike" and resetter.active:
            yield f"the event {event!r}"
    parts = [item for item in group.contained_objects if isinstance(item, Subgroup)]
    for runner in (
        item for part in filter(overlaps, [group, *parts]) for item in part.contained_objects
    ):
        if type(runner) is CodeRunner and runner.active and not is_own_runner(group, runner):
            yield f"the run_regularly {runner.name!r}"
    for item in live_objects(PoissonInput):
        if overlaps(item.group):
            yield f"the PoissonInput {item.name!r}"
    for item in live_objects(Synapses):
        code = " ".join([str(item.equations), *(path.code for path in pathways(item))])
        writes_back = any("_pre" in name for name in item.summed_updaters)
        writes_back |= bool(_WRITES_TO_SOURCE.search(code))
        if overlaps(item.target) or (writes_back and overlaps(item.source)):
            yield f"the synapses {item.name!r}"
