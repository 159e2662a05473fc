"""What the two papers predict for their models, whether built in or written out in a file."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from brian2 import Quantity

from evolbrian.explorer.view import View
from evolbrian.model import Neuron
from evolbrian.model.checks import equations_text
from evolbrian.neurons import AdapEvol, BifurcationCluster, EigenLIF, Evol
from evolbrian.neurons.evol import set_point_constant


class Prediction(NamedTuple):
    """In SI units; NaN where the theory is silent."""

    rate: float = np.nan
    gain: float = np.nan
    criterion: float = np.nan


def predicted(view: View, changes: Mapping[str, float] | None = None) -> Prediction:
    model, values = view.source.neuron, {**view.changes, **(changes or {})}
    if view.frozen or (family := _family(model)) is None:
        return Prediction()
    now = {name: values.get(name, float(value)) for name, value in model.parameters.items()}
    if isinstance(family, Evol | AdapEvol):
        drive = now["I"] / (now["v_thr"] - now["v_reset"])
        is_plain = now["leak"] == 0 and now["m"] == 1 and (view.dt or float(model.dt or 0)) == 1e-3
        if not is_plain or min(drive, now["gamma"], now["eta"]) <= 0:
            return Prediction()
        product, chance = set_point_constant(now["gamma"], isinstance(family, Evol))
        return (
            Prediction(1e3 * chance, product / drive)
            if product / drive > now["E_min"]
            else Prediction()
        )
    same: Any = family.with_parameters(
        **{name: Quantity(now[name], dim=value.dim) for name, value in family.parameters.items()}
    )
    if isinstance(family, EigenLIF):
        return Prediction(rate=float(same.frequency()))
    return Prediction(criterion=float(same.criterion()))


@lru_cache(maxsize=32)
def _family(model: Neuron) -> Neuron | None:
    makers: list[Any] = [Evol, AdapEvol] * ("E" in model.states) + [EigenLIF] * (
        "u" in model.states
    )
    if "lambda_2" in model.parameters and len(model.states) > 1:
        makers.append(lambda: BifurcationCluster([0] * len(model.states)))
    return next((known for make in makers if _dynamics(known := make()) == _dynamics(model)), None)


def _dynamics(model: Neuron) -> tuple[Any, ...]:
    return equations_text(model.equations), model.threshold, model.reset, model.refractory
