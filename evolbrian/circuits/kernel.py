"""The text of one C++ function, while it is put together."""

from itertools import count
from typing import Any

import numpy as np
from brian2.codegen.generators.cpp_generator import c_data_type

from evolbrian.circuits.circuit import Address, Arrays, Cell, Circuit, Length, Value


class Unsupported(Exception):
    """Why an object's code is left to Brian2, as the end of a sentence about that object."""


def c_type(dtype: Any) -> str:
    """Of a value; a flag in an array is a byte."""
    try:
        return "bool" if np.dtype(dtype) == bool else str(c_data_type(np.dtype(dtype)))
    except ValueError:
        raise Unsupported(f"has a variable of type {np.dtype(dtype)}") from None


def stored_type(dtype: Any) -> str:
    return "uint8_t" if np.dtype(dtype) == bool else c_type(dtype)


class Kernel:
    """Names are numbered in order of use, so the text holds no user's name and no value."""

    def __init__(self, circuit: Circuit, arrays: Arrays) -> None:
        self.circuit, self.arrays = circuit, arrays
        self.cells: list[Cell] = []
        self.head: list[str] = []  # run once, before the loop
        self.tiles: list[str] = []  # scratch space, which is filled for each tile of cells
        self.reads: set[tuple[int, str]] = set()  # arrays, each with its index
        self.writes: set[tuple[int, str]] = set()
        self._names: dict[Any, str] = {}
        self._numbers = count()

    def fresh(self) -> str:
        return f"x{next(self._numbers)}"

    def cell(self, cell: Cell) -> str:
        """An expression for a cell's value."""
        self.cells.append(cell)
        is_integer = isinstance(cell, int | Length) or getattr(cell, "is_integer", None) is True
        field = (
            "integer" if is_integer else "real" if isinstance(cell, float | Value) else "address"
        )
        return f"cells[{len(self.cells) - 1}].{field}"

    def named(self, cell: Address | Value, declared: str) -> str:
        """A local variable that holds a cell's value."""
        if (cell, declared) not in self._names:
            name = self._names[cell, declared] = self.fresh()
            self.head.append(f"const auto {name} = ({declared}){self.cell(cell)};")
        return self._names[cell, declared]

    def pointer(self, variable: Any, offset: int | None = None) -> str:
        """`offset` is given for a subgroup, whose text must not depend on where it starts."""
        address = Address(self.arrays.number(variable), offset)
        return self.named(address, f"{stored_type(variable.dtype)}*")

    def wide_flags(self, variable: Any) -> str:
        """A tile that stands in for an array of flags."""
        if (pointer := self.pointer(variable)) not in self._names:
            name = self._names[pointer] = self.fresh()
            self.head.append(f"WideFlags<> {name}({pointer});")
            self.tiles.append(name)
        return self._names[pointer]

    def events(self, variable: Any) -> str:
        number = self.arrays.number(variable)
        capacity = self.cell(Length(number, less=1))
        return f"Events{{(int32_t*){self.cell(Address(number))}, {capacity}}}"

    def noise(self) -> str:
        """A stream of its own, for one random call."""
        name, self.circuit.sites = self.fresh(), self.circuit.sites + 1
        self.head.append(f"const Noise {name}(loop, {self.cell(self.circuit.sites)});")
        return name

    def touch(self, variable: Any, *, writes: bool = False) -> None:
        """Note an access that the loop makes by itself, and not through a statement."""
        (self.writes if writes else self.reads).add((self.arrays.number(variable), "any"))

    @property
    def is_independent(self) -> bool:
        """Whether no pass of the loop can see what another has written."""
        accesses = self.reads | self.writes
        return all(
            (index == "0" or index.startswith("idx"))
            and all(other == index for array, other in accesses if array == written)
            for written, index in self.writes
        )


class Body:
    """The code for one cell or synapse. Several blocks may add to it, one after another."""

    def __init__(self, kernel: Kernel, *, is_vector: bool = False, is_wide: bool = False) -> None:
        """`is_wide` keeps bytes out of a vector loop: templates/groups.h says why."""
        self.kernel, self.is_vector, self.is_wide = kernel, is_vector, is_wide
        self.lines: list[str] = []
        self.stores: dict[str, str] = {}  # by element of an array: its new value
        self.own_arrays: list[str] = []  # those that have an element for each pass of the loop
        self.uses_index = False

    def text(self, *last: str) -> str:
        stores = (f"{element} = {value};" for element, value in self.stores.items())
        return "\n".join([*self.lines, *stores, *last])
