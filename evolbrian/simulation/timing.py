"""The times of a run: how long it lasts, when it is sampled, and whether its step is given."""

import math
from dataclasses import dataclass
from typing import Any, Self

from brian2 import second
from brian2.utils.stringtools import get_identifiers

from evolbrian.codegen.fusion import RANDOM
from evolbrian.engine.job import count_steps
from evolbrian.errors import SettingError
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.model import Neuron
from evolbrian.model.group import check_time_step
from evolbrian.model.quantities import as_quantity, positive_setting

_MOST_DIVISIONS = 100  # of the usual step, to fit a duration or a sampling interval


@dataclass(frozen=True)
class Timing:
    """In seconds. Unless `is_stated`, `dt` is only where the search for a step begins."""

    dt: float
    steps: int
    sampled: range  # the steps at whose start the traces are sampled
    is_stated: bool
    interval: float  # of the values of an array stimulus that has none of its own

    @classmethod
    def of(cls, neuron: Neuron, duration: Any, dt: Any, record_dt: Any, record_from: Any) -> Self:
        stated = neuron.dt if dt is None else dt
        usual = min(float(neuron.sample_dt or DEFAULT_DT), float(neuron.max_dt or math.inf))
        interval = usual if stated is None else positive_setting("dt", stated, second)
        check_time_step(neuron, interval)
        is_stated = stated is not None or is_defined_by_step(neuron)
        record_dt = interval * second if record_dt is None else record_dt
        step = interval
        if not is_stated:
            named = {"duration": duration, "record_dt": record_dt}
            lengths = [positive_setting(*item, second) / interval for item in named.items()]
            step /= next((n for n in range(1, _MOST_DIVISIONS + 1) if _all_whole(lengths, n)), 1)
        steps = count_steps("duration", duration, step)
        start = as_quantity("record_from", record_from or 0, second.dim, SettingError)
        if start.ndim or not 0 <= (first := math.ceil(float(start) / step - 1e-6)) < steps:
            raise SettingError(f"record_from must be a time within the run, not {record_from!r}.")
        sampled = range(first, steps, count_steps("record_dt", record_dt, step))
        return cls(step, steps, sampled, is_stated, interval)

    @property
    def duration(self) -> float:
        return self.steps * self.dt


def _all_whole(lengths: list[float], factor: int) -> bool:
    return all(abs(length * factor - round(length * factor)) < 1e-6 for length in lengths)


def names_read(neuron: Neuron, *pieces: str | None) -> set[str]:
    """The names in some of the model's code, and in the subexpressions that it reads."""
    names = set(get_identifiers(" ".join(filter(None, pieces))))
    while pending := names & neuron.equations.subexpr_names:
        more = get_identifiers(" ".join(neuron.equations[name].expr.code for name in pending))
        if more <= names:
            break
        names |= more
    return names


def names_in_steps(neuron: Neuron) -> set[str]:
    """The names that the model reads as it runs, and not only at its start."""
    codes = [item.expr.code for item in neuron.equations.values() if item.expr]
    return names_read(neuron, *codes, neuron.threshold, neuron.reset, neuron.refractory)


def is_defined_by_step(neuron: Neuron) -> bool:
    """Whether another step would make it another model: a map, or a chance of firing a step."""
    names = names_in_steps(neuron)
    if names & RANDOM.keys():
        chance = names_read(neuron, neuron.threshold, neuron.refractory) & RANDOM.keys()
        return bool(chance) and "dt" not in names
    rates = (neuron.equations[name].expr.code for name in neuron.equations.diff_eq_names)
    return "dt" in names_read(neuron, *rates)
