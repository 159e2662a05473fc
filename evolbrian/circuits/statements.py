"""Brian2's statements as lines of C++, with the reads and writes of arrays around them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from brian2 import Clock, Subgroup
from brian2.codegen.statements import Statement
from brian2.core.variables import ArrayVariable, AuxiliaryVariable, Constant

from evolbrian.circuits.constants import Constants
from evolbrian.circuits.expressions import Expressions
from evolbrian.circuits.kernel import Body, Unsupported, c_type
from evolbrian.codegen.blocks import Block

_MOST_FLAGS = 3  # in one statement; Brian2 simplifies it for each combination


class Translation:
    """Adds a block to a body, and its scalar statements to the head of the body's kernel.

    As in Brian2's compiled targets, each variable is read before the first statement and written
    after the last. `known` gives the text for index arrays whose values the loop already has.
    """

    def __init__(self, block: Block, body: Body, known: Mapping[int, str] | None = None) -> None:
        self.block, self.body, self.kernel, self._known = block, body, body.kernel, known or {}
        self.variables = dict(block.variables)
        self._locals: dict[str, str] = {}
        self._elements: dict[str, tuple[str, tuple[int, str]]] = {}
        self._lines = self.kernel.head
        constants = Constants(block.owner.name)
        for name, variable in block.variables.items():
            if isinstance(variable, Constant) or _is_time_step(variable):
                constants.given[name] = variable.item()
        for statement in (*block.scalar, *block.vector):
            if statement.op == ":=":
                self.variables[statement.var] = AuxiliaryVariable(
                    statement.var, dtype=statement.dtype, scalar=statement.scalar
                )
        self.expressions = Expressions(self, constants)
        self._run(block.scalar, {})
        self._lines = body.lines
        self._run(block.vector, body.stores)

    @property
    def is_scalar(self) -> bool:
        return self._lines is self.kernel.head

    def read(self, name: str) -> str:
        """The local variable that stands for an array's element, or for a temporary."""
        if name not in self._locals:
            variable = self.variables.get(name)
            if not isinstance(variable, ArrayVariable) or getattr(variable, "ndim", 1) != 1:
                raise Unsupported(f"uses {name}, which is no plain variable")
            element, access = self._elements[name] = self._element(name)
            self.kernel.reads.add(access)
            local = self._locals[name] = self.kernel.fresh()
            lines = self.kernel.head if variable.scalar else self._lines
            value = self.body.stores.get(element, element)
            # A byte that is known to be 0 or 1 needs no comparison.
            is_byte = variable.dtype == bool and not self.body.is_vector
            lines.append(f"{'uint8_t' if is_byte else c_type(variable.dtype)} {local} = {value};")
        return self._locals[name]

    def value(self, name: str) -> str:
        """The same, or a constant."""
        return self.expressions.text(name, self.variables[name].dtype)

    def _element(self, name: str) -> tuple[str, tuple[int, str]]:
        variable, index = self.variables[name], self.block.indices[name]
        number = self.kernel.arrays.number(variable)
        if index == "0" or variable.scalar:
            return f"{self.kernel.pointer(variable)}[0]", (number, "0")
        if index == "_idx" and id(variable) in self._known:
            return self._known[id(variable)], (number, "any")
        if index == "_idx" and self.body.is_wide and variable.dtype == bool:
            tile = self.kernel.wide_flags(variable)
            if any(statement.var == name for statement in self.block.vector):
                self.kernel.head.append(f"{tile}.is_written = true;")
            return f"{tile}.wide[k]", (number, "idx")
        if index == "_idx":
            self.body.uses_index = True
            self.body.own_arrays.append(self.kernel.pointer(variable))
            return f"{self.kernel.pointer(variable)}[idx]", (number, "idx")
        if index == "_sub_idx" and isinstance(self.block.owner, Subgroup):
            start = self.block.owner.start
            return f"{self.kernel.pointer(variable, start)}[idx]", (number, f"idx + {start}")
        known = self.block.indices[index] == "_idx" and self._known.get(id(self.variables[index]))
        return f"{self.kernel.pointer(variable)}[{known or self.read(index)}]", (number, "any")

    def _run(self, statements: list[Statement], stores: dict[str, str]) -> None:
        for statement in statements:
            self._add(statement)
        written = {statement.var for statement in statements} & self._elements.keys()
        for name in sorted(written):
            element, access = self._elements[name]
            self.kernel.writes.add(access)
            if self.is_scalar:
                self._lines.append(f"{element} = {self._locals[name]};")
            else:
                stores[element] = self._locals[name]

    def _add(self, statement: Statement) -> None:
        name, dtype = statement.var, statement.dtype
        if statement.op == ":=":
            if statement.constant and self.expressions.define(name, statement.expr, dtype):
                return
            value = self._right_side(statement, "{}")
            self._locals[name] = self.kernel.fresh()
            self._lines.append(f"{c_type(dtype)} {self._locals[name]} = {value};")
            return
        local, condition = self.read(name), self.block.conditions.get(name)
        if condition and statement.op in ("+=", "-=") and not self.body.is_vector:
            change = f"only_if({self.read(condition)}, {self._right_side(statement, '{}')})"
            self._lines.append(f"{local} {statement.op} {change};")
            return
        form = f"{name} {statement.op[:-1]} ({{}})" if statement.inplace else "{}"
        value = f"{c_type(dtype)}({self._right_side(statement, form)})"
        if condition:
            value = f"select({self.read(condition)}, {value}, {local})"
        self._lines.append(f"{local} = {value};")

    def _right_side(self, statement: Statement, form: str) -> str:
        """Picks among the forms that Brian2 simplified, since their constants are hoisted."""
        flags = sorted(statement.used_boolean_variables or ())
        if not 0 < len(flags) <= _MOST_FLAGS or np.dtype(statement.dtype) == bool:
            return self.expressions.text(form.format(statement.expr), statement.dtype)
        cases = {
            tuple(dict(settings)[flag] for flag in flags): expression
            for settings, expression in statement.boolean_simplified_expressions.items()
        }

        def choice(*settled: bool) -> str:
            if len(settled) == len(flags):
                return self.expressions.text(form.format(cases[settled]), statement.dtype)
            flag = self.value(flags[len(settled)])
            return f"select({flag}, {choice(*settled, True)}, {choice(*settled, False)})"

        return choice()


def _is_time_step(variable: Any) -> bool:
    return getattr(variable, "name", "") == "dt" and isinstance(variable.owner, Clock)
