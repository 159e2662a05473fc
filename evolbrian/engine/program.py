"""What every backend offers: a Brian2 network whose arrays are written, run and read by name.

A `Plan` holds only structure, and so decides what is compiled. Every value, from weights to
seeds, arrives through commands, so that one build serves them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from brian2 import BrianObject, Clock, Group, Network, second
from brian2.core.variables import ArrayVariable


@dataclass(frozen=True)
class Coded:
    """Values as bytes that index a table of 256, which is less to send."""

    codes: np.ndarray
    table: np.ndarray

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.table, dtype)[self.codes]


@dataclass(frozen=True)
class Flags:
    """A matrix of flags, as the flat positions of those that are set."""

    shape: tuple[int, int]
    places: np.ndarray

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        flags = np.zeros(self.shape, dtype or bool)
        flags.flat[self.places] = True
        return flags


class Set(NamedTuple):
    """Write the start of an array; a matrix goes to the start of each of its rows."""

    array: str
    values: Any


class Run(NamedTuple):
    """Advance from step `first`. Step 0 starts new trials."""

    first: int
    steps: int
    dt: float = 0.0  # another length of a step than the plan's


class Get(NamedTuple):
    """Read the first `columns` of so many `rows` of an array, as a matrix."""

    array: str
    rows: int
    columns: int
    first: int = 0  # the first of the rows
    every: int = 1


class Find(NamedTuple):
    """Like `Get` for an array of flags, but gives the flat positions of those that are set."""

    array: str
    rows: int
    columns: int


class Pick(NamedTuple):
    """Read a float32 array at the positions that the `Find` before it gave."""

    array: str
    rows: int
    columns: int


class Check(NamedTuple):
    """Give the name of a state array that is no longer finite, or None."""


type Command = Set | Run | Get | Find | Pick | Check


class Program(Protocol):
    def execute(self, commands: Sequence[Command]) -> list[Any]:
        """The results of the commands that read, in order."""

    def close(self) -> None: ...


class NoProgram:
    """For a job that does its work by itself."""

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        return []

    def close(self) -> None:
        pass


class Port(NamedTuple):
    variable: ArrayVariable
    width: int  # the length of a row
    is_state: bool


@dataclass
class Assembly:
    """The Brian2 objects of a plan, and the arrays that commands can reach."""

    clock: Clock
    objects: list[BrianObject] = field(default_factory=list)
    ports: dict[str, Port] = field(default_factory=dict)
    stretch: int = 1  # the steps that one call of a code object runs, at most

    def expose(self, group: Group, name: str, *, rows: int = 1, is_state: bool = False) -> None:
        variable = group.variables[name]
        self.ports[f"{group.name}.{name}"] = Port(variable, variable.size // rows, is_state)

    def network(self) -> Network:
        network = Network(*self.objects, name="evolbrian_network")
        network.schedule = ["start", "groups", "thresholds", "synapses", "resets", "end"]
        return network


@dataclass(frozen=True)
class Plan:
    """`batch` trials side by side; recordings are read out every `window` steps."""

    is_self_contained: ClassVar[bool] = False  # its job needs no program

    dt: float
    dtype: type[np.floating]
    batch: int
    window: int

    @property
    def granule(self) -> int:
        """The trials in use are always a multiple of this power of two."""
        return 1

    def structure(self) -> Any:
        """All else that the generated code depends on, as values with a faithful `repr`."""
        raise NotImplementedError

    def add_objects(self, assembly: Assembly) -> None:
        raise NotImplementedError

    def in_plain_python(self) -> Program | None:
        """A program to use in place of NumPy's, if the plan is small enough for one."""
        return None

    def assemble(self) -> Assembly:
        """Make the objects on the active Brian2 device."""
        assembly = Assembly(Clock(self.dt * second, name="evolbrian_clock"))
        self.add_objects(assembly)
        return assembly
