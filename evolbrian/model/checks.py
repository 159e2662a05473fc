"""Check a model's names and units when it is defined, without touching Brian2's device."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from brian2 import DEFAULT_CONSTANTS, DEFAULT_FUNCTIONS, Equations, Function, get_dimensions, second
from brian2.core.namespace import DEFAULT_UNITS
from brian2.core.variables import AuxiliaryVariable, Constant
from brian2.equations.equations import (
    DIFFERENTIAL_EQUATION,
    PARAMETER,
    SUBEXPRESSION,
    EquationError,
)
from brian2.equations.unitcheck import check_dimensions, check_units_statements
from brian2.parsing.expressions import is_boolean_expression, parse_expression_dimensions
from brian2.units.fundamentalunits import DimensionMismatchError
from brian2.utils.stringtools import get_identifiers

from evolbrian.errors import ModelError, unknown_name
from evolbrian.model.definition import Definition
from evolbrian.model.quantities import unit_name
from evolbrian.model.syntax import names_in, parse_expression, parse_statements, plain_text
from evolbrian.model.values import COMPARISONS

_FLAGS = {
    DIFFERENTIAL_EQUATION: ["unless refractory"],
    PARAMETER: ["constant", "shared"],
    SUBEXPRESSION: ["shared", "constant over dt"],
}
# Brian2 accepts these as variables, but attributes of NeuronGroup then hide them.
_GROUP_ATTRIBUTES = {"start", "stop", "order", "when", "name", "active", "clock", "spikes", "state"}
_CPP_KEYWORDS = {
    *("auto", "bool", "case", "catch", "char", "const", "default", "delete", "do", "double"),
    *("enum", "explicit", "extern", "false", "float", "friend", "long", "new", "operator"),
    *("private", "public", "register", "short", "signed", "static", "switch", "template"),
    *("this", "throw", "true", "union", "unsigned", "using", "virtual", "void", "xor"),
}
_EQUATION = re.compile(r"=([^:]*):")
_UNIT = re.compile(r":([^\n:]*?)(?:\([a-z ,-]+\))?[ \t]*$", re.MULTILINE)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Report Brian2's complaint about a piece of a model as a ModelError that names the piece."""
    try:
        yield
    except (
        *(EquationError, DimensionMismatchError, SyntaxError, ValueError, TypeError, KeyError),
        *(NotImplementedError, ZeroDivisionError),
    ) as error:
        cause = f" {error.__cause__}" if isinstance(error.__cause__, ValueError) else ""
        raise ModelError(f"In {place}: {error}{cause}") from None


def parse_equations(source: str | Equations) -> Equations:
    if not isinstance(source, str | Equations):
        raise ModelError(f"equations must be a string or Brian2 Equations, not {source!r}.")
    text = plain_text(source if isinstance(source, str) else equations_text(source))
    for line in text.splitlines():
        if re.match(r"\s*d\w+/dt\s*=", line) and ":" not in line + _continuation(text, line):
            raise ModelError(f"The equation {line.strip()!r} needs a unit, such as ': 1'.")
    with blaming("the equations"):
        for piece in (*_EQUATION.findall(text), *_UNIT.findall(text)):
            parse_expression(piece)
        equations = Equations(text)
        equations.check_flags(_FLAGS)
    return equations


def _continuation(text: str, line: str) -> str:
    """The lines that continue an equation, up to the next definition."""
    return re.split(r"\n\s*[\w/]+\s*(?:=(?!=)|:)", text.partition(line)[2])[0]


def equations_text(equations: Equations) -> str:
    """Text that parses back to the same equations; Brian2's own `str` does not."""
    lines = []
    for equation in equations.values():
        head = equation.varname
        if equation.type == DIFFERENTIAL_EQUATION:
            head = f"d{head}/dt"
        body = "" if equation.expr is None else f" = {' '.join(equation.expr.code.split())}"
        unit = unit_name(equation.dim) if equation.var_type == "float" else equation.var_type
        flags = f" ({', '.join(equation.flags)})" if equation.flags else ""
        lines.append(f"{head}{body} : {unit}{flags}")
    return "\n".join(lines)


@lru_cache(maxsize=4096)
def check_name(name: str) -> None:
    with blaming(f"the name {name!r}"):
        for check in Equations.identifier_checks:
            check(name)
    if name in _GROUP_ATTRIBUTES:
        raise ModelError(f"{name!r} is an attribute of every Brian2 group: rename the variable.")
    if name in _CPP_KEYWORDS:
        raise ModelError(f"{name!r} is a keyword of the generated C++: rename the variable.")


def check_model(neuron: Definition) -> None:
    scope = model_scope(neuron)
    for name in (*neuron.equations, *neuron.parameters):
        check_name(name)
    for name, equation in neuron.equations.items():
        if equation.expr is not None:
            per_second = equation.type == DIFFERENTIAL_EQUATION
            dimensions = equation.dim / second.dim if per_second else equation.dim
            _check_value(f"the equation of {name}", equation.expr.code, dimensions, scope)
    if neuron.threshold is not None:
        with blaming(f"the threshold {neuron.threshold!r}"):
            _check_names(parse_expression(neuron.threshold), scope)
            parse_expression_dimensions(neuron.threshold, scope)
            if not is_boolean_expression(neuron.threshold, scope):
                raise ValueError("it must be a condition, such as 'v > v_thr'.")
    if neuron.reset:
        _check_reset(neuron, scope)
    if neuron.refractory is not None:
        with blaming(f"the refractory period {neuron.refractory!r}"):
            _check_names(parse_expression(neuron.refractory), scope)
            if not is_boolean_expression(neuron.refractory, scope):
                check_dimensions(neuron.refractory, second.dim, scope)
    limits = [(name, limit) for name, pair in neuron.bounds.items() for limit in pair]
    for name, value in (*neuron.initial.items(), *limits):
        if isinstance(value, str):
            _check_value(f"the start or bound of {name}", value, scope[name].dim, scope)
    for constraint in neuron.constraints:
        _check_constraint(constraint, scope)
    for mean, variable in neuron.cluster_means.items():
        with blaming("cluster_means"):
            if mean not in neuron.parameters:
                raise ValueError(unknown_name("parameter", mean, neuron.parameters))
            if variable not in neuron.states:
                raise ValueError(unknown_name("state variable", variable, neuron.states))
            check_dimensions(variable, scope[mean].dim, scope)


def check_all_used(neuron: Definition) -> None:
    """In a file, a value that nothing reads is a slip, such as `V` for the start of `v`."""
    used = neuron.identifiers
    for name in neuron.parameters:
        if name not in used and name not in neuron.equations:
            known = used & {*neuron.states, *neuron.parameters}
            raise ModelError(f"Nothing uses {name}. {unknown_name('parameter', name, known)}")


def _check_constraint(constraint: str, scope: Mapping[str, Any]) -> None:
    with blaming(f"the constraint {constraint!r}"):
        tree = parse_expression(constraint)
        _check_names(tree, scope)
        if not isinstance(tree, ast.Compare) or type(tree.ops[0]) not in COMPARISONS:
            raise ValueError("it must be one comparison, such as 'tau > 0'.")
        is_of_zero = ast.unparse(tree.comparators[0]) == "0"  # zero is zero in any unit
        parse_expression_dimensions(ast.unparse(tree.left if is_of_zero else tree), scope)


def _check_value(place: str, code: str, dimensions: Any, scope: Mapping[str, Any]) -> None:
    with blaming(place):
        _check_names(parse_expression(code), scope)
        check_dimensions(" ".join(code.split()), dimensions, scope)


def _check_reset(neuron: Definition, scope: Mapping[str, Any]) -> None:
    assert neuron.reset is not None
    with blaming(f"the reset {neuron.reset!r}"):
        statements = parse_statements(neuron.reset)
        known = dict(scope)
        for index, (name, value) in enumerate(statements):
            _check_names(value, known)
            read_later = any(name in names_in(later) for _, later in statements[index + 1 :])
            # Brian2 would take a misspelt variable for a temporary one and silently do nothing.
            if name not in neuron.states and (name in scope or not read_later):
                raise ValueError(unknown_name("state variable", name, neuron.states))
            known.setdefault(name, None)
        check_units_statements(neuron.reset, dict(scope))


def _check_names(tree: ast.expr, scope: Mapping[str, Any]) -> None:
    for name in sorted(names_in(tree) - scope.keys()):
        raise ValueError(f"{unknown_name('name', name, scope)} Define it, or give it a value.")
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and not isinstance(
            scope[name := ast.unparse(node.func)], Function
        ):
            raise ValueError(f"{name} is not a function. To multiply, write {name}*(...).")


def model_scope(neuron: Definition) -> dict[str, Any]:
    """Every name that the model's code may use, as the Brian2 variables that unit checks need."""
    scope: dict[str, Any] = {**DEFAULT_FUNCTIONS, **DEFAULT_CONSTANTS}
    used = neuron.identifiers | get_identifiers(" ".join(neuron.constraints))
    for name, unit in DEFAULT_UNITS.items():
        if name in used:
            scope[name] = Constant(name, float(unit), dimensions=unit.dim)
    for name in ("t", "dt"):
        scope[name] = AuxiliaryVariable(name, dimensions=second.dim, scalar=True)
    for name in ("i", "N"):
        scope[name] = AuxiliaryVariable(name, dtype=np.int32)
    if neuron.refractory is not None:
        scope["lastspike"] = AuxiliaryVariable("lastspike", dimensions=second.dim)
        scope["not_refractory"] = AuxiliaryVariable("not_refractory", dtype=bool)
    for name in neuron.equations.stochastic_variables:
        scope[name] = AuxiliaryVariable(name, dimensions=second.dim**-0.5)
    for name, equation in neuron.equations.items():
        dtype = {"float": float, "integer": np.int32, "boolean": bool}[equation.var_type]
        scope[name] = AuxiliaryVariable(name, dimensions=equation.dim, dtype=dtype)
    for name, value in neuron.parameters.items():
        scope.setdefault(name, AuxiliaryVariable(name, dimensions=get_dimensions(value)))
    return scope
