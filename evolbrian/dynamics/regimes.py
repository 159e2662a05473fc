"""What a diagram says of behaviour: where attractors coexist, and how firing sets in."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from brian2 import Hz, Quantity

from evolbrian.dynamics.cycles.records import CycleFamily
from evolbrian.results import style

if TYPE_CHECKING:
    from evolbrian.dynamics.units import Span

_SAME = 5e-5  # of the range: the stability of an equilibrium changes this close to its point


class Regime(NamedTuple):
    """A range of the parameter, and how many stable states of each kind it has."""

    low: Quantity
    high: Quantity
    equilibria: int
    cycles: int

    @property
    def description(self) -> str:
        counts = ((self.equilibria, "resting state"), (self.cycles, "oscillation"))
        return " and ".join(f"{n} {noun}{'s' * (n > 1)}" for n, noun in counts if n)


class Onset(NamedTuple):
    """Where, as the parameter rises, the resting state gives way to an oscillation."""

    excitability: int  # Hodgkin's class: 1 if the rate starts from zero, else 2
    value: Quantity
    rate: Quantity


def stable_spans(values: Quantity, stable: np.ndarray) -> Iterator[tuple["Span", slice]]:
    for is_stable, part in style.runs(stable):
        if is_stable:
            covered = np.asarray(values)[part]
            yield (covered.min(), covered.max()), part


def snapped(spans: list["Span"], marks: list[float], width: float) -> list["Span"]:
    def nearest(value: float) -> float:
        mark = min(marks, key=lambda mark: abs(mark - value))
        return mark if abs(mark - value) < _SAME * width else value

    return [(nearest(low), nearest(high)) for low, high in spans]


def coexisting(resting: list["Span"], families: list[CycleFamily], unit: Quantity) -> list[Regime]:
    """The ranges with more than one stable state."""
    firing = [span for f in families for span, _ in stable_spans(f.values, f.stable)]
    edges = sorted({edge for span in resting + firing for edge in span})
    pieces = [(a, b) for a, b in pairwise(edges) if b - a > 2e-6 * (edges[-1] - edges[0])]

    def counts(piece: "Span") -> tuple[int, ...]:
        middle = sum(piece) / 2
        return tuple(sum(a < middle < b for a, b in spans) for spans in (resting, firing))

    groups = ((numbers, list(group)) for numbers, group in groupby(pieces, counts))
    return [
        Regime(group[0][0] * unit, group[-1][1] * unit, int(numbers[0]), int(numbers[1]))
        for numbers, group in groups
        if sum(numbers) > 1
    ]


def onset(
    resting: list["Span"], families: list[CycleFamily], span: "Span", unit: Quantity
) -> Onset | None:
    margin = _SAME * (span[1] - span[0])
    lowest = [high for low, high in resting if low < span[0] + margin and high < span[1] - margin]
    if len(lowest) != 1:
        return None
    (value,) = lowest
    rates = []
    for family in families:
        for (low, high), part in stable_spans(family.values, family.stable):
            if low < value + margin < high:
                order = np.argsort(np.asarray(family.values)[part])
                values, own = (np.asarray(a)[part][order] for a in (family.values, family.rates))
                rates.append(own[0] if low > value - margin else np.interp(value, values, own))
    if not rates:
        return None
    return Onset(2 if min(rates) else 1, value * unit, min(rates) * Hz)
