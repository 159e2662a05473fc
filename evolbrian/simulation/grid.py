"""The trials of a sweep: which values each has, and the axes on which their results lie."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from brian2 import Quantity

from evolbrian.errors import SettingError, check_integer
from evolbrian.model.quantities import as_quantity
from evolbrian.results.files import labelled

MAX_TRIALS = 50_000_000
POINT, REPEAT = "point", "repeat"


class Points:
    """Values that go together: the first of each, then the second of each, and so on.

    As a `sweep`, they lie along one axis, `point`. A pandas table serves as well.

    Example:
        >>> Points(I=[0.1, 0.2, 0.3], gamma=[0.6, 0.4, 0.2]).values["gamma"]
        [0.6, 0.4, 0.2]
    """

    def __init__(self, table: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        if isinstance(table, pd.DataFrame):
            table = table.to_dict("list")
        self.values = {**(table or {}), **values}
        if not self.values:
            raise SettingError("Points needs values, as in Points(I=[1, 2], a=[0.1, 0.2]).")


type Sweep = Mapping[str, Any] | Points | pd.DataFrame | Sequence[Any] | None


def _by_axis(sweep: Sweep) -> dict[str, dict[str, Any]]:
    """The values that vary along each axis. The parts of a list are crossed with each other."""
    parts = sweep if isinstance(sweep, list | tuple) else [] if sweep is None else [sweep]
    axes = []
    for part in parts:
        if isinstance(part, Mapping):
            axes += [(name, {name: values}) for name, values in part.items()]
        elif isinstance(part, Points | pd.DataFrame):
            axes.append((POINT, (part if isinstance(part, Points) else Points(part)).values))
        else:
            raise SettingError(
                f'sweep must be a dictionary such as {{"I": [0.1, 0.2]}}, or Points, not {sweep!r}.'
            )
    names = [name for axis, values in axes for name in {axis, *values}]
    for name in {name for name in names if names.count(name) > 1}:
        raise SettingError(f"The sweep has {name} twice.")
    return dict(axes)


def swept_values(sweep: Sweep) -> dict[str, Any]:
    """The values by name, as they were given."""
    return {name: item for values in _by_axis(sweep).values() for name, item in values.items()}


@dataclass(frozen=True)
class Grid:
    """Trials are numbered with the last axis running fastest; that is `repeat`, if there is one."""

    axes: dict[str, dict[str, Quantity]]  # the values that vary along each
    repeats: int | None = None

    @classmethod
    def of(
        cls, sweep: Sweep, repeats: int | None, dimensions: Callable[[str], Any] = lambda name: None
    ) -> Self:
        """`dimensions` gives those that a name must have, or refuses the name."""
        axes: dict[str, dict[str, Quantity]] = {}
        for axis, given in _by_axis(sweep).items():
            axes[axis] = {}
            for name, values in given.items():
                column = as_quantity(name, values, dimensions(name), SettingError)
                if column.ndim > 1 or not column.size:
                    raise SettingError(f"The sweep of {name} must be a list of one or more values.")
                axes[axis][name] = column.reshape(-1)
            lengths = {name: len(column) for name, column in axes[axis].items()}
            if len(set(lengths.values())) > 1:
                raise SettingError(f"Paired values must be equally many, but there are {lengths}.")
        grid = cls(axes, None if repeats is None else check_integer("repeats", repeats))
        if grid.size > MAX_TRIALS:
            raise SettingError(
                f"The sweep has {grid.size:,} runs, past the limit of {MAX_TRIALS:,}."
            )
        return grid

    @property
    def dims(self) -> tuple[str, ...]:
        return (*self.axes, *[REPEAT] * (self.repeats is not None))

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = [len(next(iter(values.values()))) for values in self.axes.values()]
        return (*lengths, self.repeats) if self.repeats else tuple(lengths)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def columns(self) -> dict[str, Quantity]:
        """The swept values, with one a trial."""
        places = np.unravel_index(np.arange(self.size), self.shape or (1,))
        return {
            name: column[place]
            for values, place in zip(self.axes.values(), places, strict=False)
            for name, column in values.items()
        }

    def identities(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of each trial's point and of its repeat, which key its noise."""
        return np.divmod(np.arange(self.size), self.repeats or 1)

    def coordinates(self) -> dict[str, xr.Variable]:
        coordinates = {
            name: labelled(axis, np.asarray(column), column.dim)
            for axis, values in self.axes.items()
            for name, column in values.items()
        }
        for axis, length in zip(self.dims, self.shape, strict=True):
            coordinates.setdefault(axis, labelled(axis, np.arange(length)))
        return coordinates

    def laid_out(self, values: np.ndarray, dimensions: Any, *inner: str) -> xr.Variable:
        """Values with one row a trial, on the axes of the grid and then the `inner` ones."""
        shape = (*self.shape, *values.shape[1:])
        return labelled((*self.dims, *inner), values.reshape(shape), dimensions)
