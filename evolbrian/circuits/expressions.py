"""Brian2's expressions as C++, with every constant part replaced by a cell."""

import ast
from typing import Any, Protocol

import numpy as np
from brian2 import DEFAULT_FUNCTIONS, BinomialFunction, TimedArray
from brian2.parsing.bast import brian_ast
from brian2.parsing.rendering import CPPNodeRenderer, NodeRenderer
from brian2.utils.stringtools import get_identifiers

from evolbrian.circuits.circuit import Law, Value
from evolbrian.circuits.constants import PURE, Constants
from evolbrian.circuits.kernel import Body, Kernel, Unsupported
from evolbrian.codegen.blocks import OVER_ALL_CELLS, Block
from evolbrian.codegen.inputs import binomial_law, subdivisions

_STOCK = {id(function): name for name, function in DEFAULT_FUNCTIONS.items()}
_RANDOM = ("rand", "randn", "poisson")
# Ours vectorise; the C library's are faster one at a time.
_VECTORISED = ("exp", "expm1", "log", "tanh", "cosh", "sin", "cos")
_ONE_AT_A_TIME = ("tan", "arcsin", "arccos", "arctan", "sinh", "log10", "log1p")
_SPELLINGS = {
    **{name: f"evolbrian::{name}" for name in ("exprel", "clip", "sign", "timestep")},
    **{f"arc{name}": f"::a{name}" for name in ("sin", "cos", "tan")},
    "abs": "absolute",
    "int": "int64_t",
}
_LARGEST_UNROLLED_POWER = 16


def is_costly(block: Block) -> bool:
    """Whether the code for one element has a function of dozens of operations."""
    names = {name for statement in block.vector for name in get_identifiers(statement.expr)}
    return not names.isdisjoint([*_VECTORISED, "exprel", "randn"]) and _vectorises(block)


def _vectorises(block: Block) -> bool:
    """One call of the C library stops that, and its functions are then the faster for all."""
    trees = (ast.parse(statement.expr.strip()) for statement in block.vector)
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Call(ast.Name(name)) if name in _ONE_AT_A_TIME:
                return False
            case ast.BinOp(op=ast.Mod()) | ast.BinOp(ast.Name(), ast.Pow(), ast.Name()):
                return False
    return True


class Scope(Protocol):
    """Where an expression stands, and what its names mean there."""

    block: Block
    body: Body
    kernel: Kernel
    variables: dict[str, Any]

    @property
    def is_scalar(self) -> bool: ...

    def read(self, name: str) -> str: ...


class Expressions(CPPNodeRenderer):
    def __init__(self, translation: Scope, constants: Constants) -> None:
        super().__init__()
        self._translation, self._kernel = translation, translation.kernel
        self._variables, self._constants = translation.variables, constants
        self._vectorises = translation.body.is_vector and _vectorises(translation.block)
        self._scope = len(self._kernel.circuit.constants)
        self._kernel.circuit.constants.append(constants)

    def text(self, expression: str, dtype: Any) -> str:
        """`dtype` is that of the variable which gets the value."""
        return self._operand(self._parse(expression), np.dtype(dtype).kind in "iu")

    def define(self, name: str, expression: str, dtype: Any) -> bool:
        """Make a temporary a constant, if it is one."""
        if is_constant := self._is_constant(self._parse(expression)):
            self._constants.derived[name] = expression.strip(), dtype
        return is_constant

    def _parse(self, expression: str) -> Any:
        return brian_ast(expression.strip(), self._variables)

    def _is_constant(self, node: Any) -> bool:
        match node:
            case ast.Name(id=name):
                return name in self._constants
            case ast.Call(func=ast.Name(id=name), args=arguments):
                is_pure = name in PURE and _STOCK.get(id(self._variables[name])) == name
                return is_pure and all(map(self._is_constant, arguments))
        children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return all(map(self._is_constant, children))

    def _operand(self, node: Any, among_integers: bool = False) -> str:
        """Only among integers does a constant stay one, so w = 1 and w = 1.5 give the same text."""
        if not self._is_constant(node):
            return str(super().render_node(node))
        expression = NodeRenderer().render_node(node)
        if node.dtype == "boolean":
            return self._constant(expression, "bool")
        is_integer = among_integers and node.dtype == "integer"
        return self._constant(expression, "int64_t" if is_integer else "double")

    def _constant(self, expression: str, declared: str) -> str:
        return self._kernel.named(Value(self._scope, expression, declared != "double"), declared)

    def render_node(self, node: Any) -> str:
        return self._operand(node)

    def render_Name(self, node: ast.Name) -> str:
        return self._translation.read(node.id)

    def render_BinOp(self, node: Any) -> str:
        if isinstance(node.op, ast.Pow):
            return self._power(node.left, node.right)
        if isinstance(node.op, ast.Mod | ast.FloorDiv):
            name = "modulo" if isinstance(node.op, ast.Mod) else "floor_divide"
            return f"{name}({', '.join(self._pair(node.left, node.right))})"
        left, right = self._pair(node.left, node.right)
        if isinstance(node.op, ast.Div) and node.left.dtype != "float":
            left = f"double({left})"
        return f"({left}) {self._operator(node.op)} ({right})"

    def _operator(self, operator: ast.AST) -> str:
        if type(operator).__name__ not in self.expression_ops:
            raise Unsupported(f"uses the operator {type(operator).__name__}")
        return str(self.expression_ops[type(operator).__name__])

    def _pair(self, left: Any, right: Any) -> tuple[str, str]:
        are_integers = "float" not in (left.dtype, right.dtype)
        return self._operand(left, are_integers), self._operand(right, are_integers)

    def render_BoolOp(self, node: Any) -> str:
        """Without a short cut, which would be a branch."""
        operator = " & " if isinstance(node.op, ast.And) else " | "
        return f"bool({operator.join(f'({self._operand(value)})' for value in node.values)})"

    def render_Compare(self, node: Any) -> str:
        match node:
            case ast.Compare(
                ast.Call(ast.Name("timestep"), [elapsed, dt]) as call, [ast.GtE()], [steps]
            ) if self._stock(call) and self._is_constant(dt) and self._is_constant(steps):
                # Refractoriness, which would otherwise cost each neuron a division.
                steps, dt = map(NodeRenderer().render_node, (steps, dt))
                limit = self._constant(f"_start_of_step(ceil({steps}), {dt})", "double")
                return f"({self._operand(elapsed)}) >= {limit}"
            case ast.Compare(first, [operator], [second]):
                left, right = self._pair(first, second)
                return f"({left}) {self._operator(operator)} ({right})"
        raise Unsupported("has a chain of comparisons")

    def _power(self, base: Any, exponent: Any) -> str:
        if isinstance(base, ast.Call) and self._stock(base) == "exp":
            # SymPy splits exponentials like this, which can overflow too.
            product = f"({self._operand(exponent)}) * ({self._operand(base.args[0])})"
            return f"{self._spelling('exp')}({product})"
        try:
            literal = float(ast.literal_eval(NodeRenderer().render_node(exponent)))
        except ValueError:
            literal = None
        x = self._operand(base)
        if literal == 0.5:
            return f"::sqrt({x})"
        if literal is not None and literal % 1 == 0 and abs(literal) <= _LARGEST_UNROLLED_POWER:
            return f"power<{int(literal)}>({x})"
        if self._is_vector and literal is not None and literal % 1:
            return f"evolbrian::exp({self._operand(exponent)} * evolbrian::log({x}))"
        return f"::pow({x}, {self._operand(exponent)})"

    @property
    def _is_vector(self) -> bool:
        return self._translation.body.is_vector and not self._translation.is_scalar

    def _stock(self, call: Any) -> str | None:
        return _STOCK.get(id(self._variables[call.func.id]))

    def _spelling(self, name: str) -> str:
        is_ours = self._is_vector and self._vectorises and name in _VECTORISED
        return _SPELLINGS.get(name, f"evolbrian::{name}" if is_ours else f"::{name}")

    def render_Call(self, node: Any) -> str:
        function, name = self._variables[node.func.id], self._stock(node)
        if name == "poisson" and self._is_constant(node.args[0]):
            mean = Value(self._scope, NodeRenderer().render_node(node.args[0]), False)
            return f"int64_t({self._counts(Law('poisson', (mean,)))})"
        if type(function) is BinomialFunction:
            return self._counts(Law(*binomial_law(function)))
        are_integers = name == "clip" and node.dtype == "integer"
        arguments = [self._operand(argument, are_integers) for argument in node.args]
        if name == "int" and node.args[0].dtype == "boolean":
            # More vector units convert this width than a wider one.
            return f"{'int32_t' if self._is_vector else 'zero_or_one'}({arguments[0]})"
        if name in PURE:
            return f"{self._spelling(name)}({', '.join(arguments)})"
        if type(function) is TimedArray:
            return f"{self._samples(function)}({', '.join(arguments)})"
        if name in _RANDOM:
            return f"{self._kernel.noise()}.{name}({', '.join([self._place(), *arguments])})"
        raise Unsupported(f"calls {node.func.id}, a function of the script's own")

    def _place(self) -> str:
        """What sets one element's random numbers apart from another's."""
        self._translation.body.uses_index |= not self._translation.is_scalar
        return "0" if self._translation.is_scalar else "idx"

    def _samples(self, array: TimedArray) -> str:
        kernel, values = self._kernel, np.ascontiguousarray(array.values)
        parts = subdivisions(array, self._translation.block.owner.clock.dt_)
        numbers = len(values), values[0].size, array.dt / parts, float(parts)
        fields = ", ".join([kernel.pointer(values), *map(kernel.cell, numbers)])
        kernel.head.append(f"const Samples {(name := kernel.fresh())}{{{fields}}};")
        return name

    def _counts(self, law: Law) -> str:
        kernel = self._kernel
        counts = f"Counts{{{kernel.noise()}, *(Table*){kernel.cell(law)}}}"
        name = kernel.fresh()
        if self._is_vector and self._translation.block.template in OVER_ALL_CELLS:
            kernel.head.append(f"TileOfCounts<> {name}({counts});")
            kernel.tiles.append(name)
            return f"{name}.drawn[k]"
        kernel.head.append(f"const auto {name} = {counts};")
        return f"{name}({self._place()})"
