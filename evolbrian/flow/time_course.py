"""One neuron's run without a compiler: Brian2's own update code, in a plain Python loop.

For a single neuron this is a hundred times quicker than NumPy, and takes the same steps as
`simulate`. The model's strings have been checked to hold nothing but arithmetic.
"""

import ast
import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from brian2 import DEFAULT_FUNCTIONS, Equations, StateUpdateMethod
from brian2.core.namespace import DEFAULT_UNITS
from brian2.equations.equations import extract_constant_subexpressions
from brian2.equations.refractory import add_refractoriness
from brian2.parsing.expressions import is_boolean_expression
from brian2.stateupdaters.base import UnsupportedEquationsException

from evolbrian.errors import ModelError
from evolbrian.flow.functions import NUMERIC
from evolbrian.model import Neuron
from evolbrian.model.checks import model_scope
from evolbrian.model.hoisting import hoist_constants

_RANDOM = {"rand", "randn", "poisson"}
_COMMON: dict[str, Any] = {
    "__builtins__": {},
    "_range": range,
    "pi": math.pi,
    "e": math.e,
    "inf": math.inf,
    "abs": abs,
    "int": int,
    "sign": lambda x: int(x > 0) - int(x < 0),
    "clip": lambda x, low, high: low if x < low else high if x > high else x,
    "timestep": lambda t, dt: int((t + 1e-3 * dt) / dt),
}
_ELEMENTARY = [name for name in DEFAULT_FUNCTIONS if hasattr(math, name.replace("arc", "a"))]
_QUICK = _COMMON | {name: getattr(math, name.replace("arc", "a")) for name in _ELEMENTARY}
_QUICK["exprel"] = lambda x: math.expm1(x) / x if x else 1.0
# Python's floats raise where compiled code carries on with an infinity; NumPy's do not.
_TOLERANT = _COMMON | {name: getattr(np, name) for name in _ELEMENTARY}
_TOLERANT["exprel"] = NUMERIC["exprel"]

_PROGRAM = """
def _run(_steps, _record, _spike, _give_way, dt, {arguments}):
    t, i, N, lastspike, not_refractory = 0.0, 0, 1, -1e4, True
    {start}
    for _step in _range(_steps):
        if not _step & 511:
            _give_way()
        t = _step*dt
        {latch}
        _record(({states},))
        {update}
        if not_refractory and ({threshold}):
            _spike(t)
            {reset}
        {bounds}
"""


class Course(NamedTuple):
    time: np.ndarray
    traces: dict[str, np.ndarray]
    spike_times: np.ndarray
    diverged: bool  # the traces then end where they stopped being finite


class Stepper:
    """Runs a model with any values of its parameters. Noise is the same in every run.

    `code` runs at the start of each step.
    """

    def __init__(self, neuron: Neuron, code: str = "") -> None:
        self.states = neuron.states
        self.arguments = [*neuron.states, *neuron.parameters]
        self.units = {n: float(DEFAULT_UNITS[n]) for n in neuron.identifiers & DEFAULT_UNITS.keys()}
        program = _program(neuron, self.arguments, code)
        #: A measure of the cost of one step.
        self.operations = 20 + sum(isinstance(n, ast.BinOp | ast.Call) for n in ast.walk(program))
        self.code = compile(program, "<time course>", "exec")

    def run(
        self, neuron: Neuron, steps: int, dt: float, give_way: Callable[[], None] = lambda: None
    ) -> Course:
        given = neuron.parameters | {
            k: v for k, v in neuron.initial.items() if not isinstance(v, str)
        }
        for functions, number in ((_QUICK, float), (_TOLERANT, np.float64)):
            rows: list[tuple[float, ...]] = []
            spikes: list[float] = []
            noise = random.Random(0)
            namespace: dict[str, Any] = functions | self.units
            namespace |= {"randn": noise.gauss, "rand": noise.random}
            namespace["poisson"] = np.random.default_rng(0).poisson
            namespace["_given"] = given
            exec(self.code, namespace)
            values = [number(given.get(name, 0)) for name in self.arguments]
            try:
                with np.errstate(all="ignore"):
                    namespace["_run"](steps, rows.append, spikes.append, give_way, dt, *values)
            except (ArithmeticError, ValueError, TypeError):
                continue
            break
        table = np.array(rows, complex).reshape(-1, len(self.states))
        is_sound = ((np.abs(table) < 1e100) & (table.imag == 0)).all(axis=1)
        count = len(table) if is_sound.all() else int(np.argmin(is_sound))
        traces = dict(zip(self.states, table[:count].real.T, strict=True))
        times = np.array(spikes)
        return Course(np.arange(count) * dt, traces, times[times < count * dt], count < steps)


def _program(neuron: Neuron, arguments: list[str], each_step: str) -> ast.Module:
    equations, latched = extract_constant_subexpressions(neuron.equations)
    scope = model_scope(neuron)
    update, reset = [], (neuron.reset or "").splitlines()
    if neuron.refractory is not None:
        equations = add_refractoriness(equations)
        over = f"timestep(t - lastspike, dt) >= timestep({neuron.refractory}, dt)"
        if is_boolean_expression(neuron.refractory, scope):
            over = f"not_refractory or not ({neuron.refractory})"
        update.append(f"not_refractory = {over}")
        reset.insert(0, "not_refractory, lastspike = False, t")
    clamped = {name for name, item in equations.items() if "unless refractory" in item.flags}
    for line in _update_code(neuron, equations, scope).splitlines():
        is_clamped = neuron.refractory and line.partition(" ")[0] in clamped
        update.append(f"if not_refractory: {line}" if is_clamped else line)
    latch = [f"{item.varname} = {_one_line(item)}" for item in latched.ordered]
    start = [
        f"if {name!r} not in _given: {name} = {code}"
        for name, code in neuron.initial.items()
        if isinstance(code, str)
    ]
    bounds = (
        f"{name} = clip({name}, {low or '-inf'}, {high or 'inf'})"
        for name, (low, high) in neuron.bounds.items()
    )
    source = _PROGRAM.format(
        arguments=", ".join(arguments),
        states=", ".join(neuron.states),
        threshold=neuron.threshold or "False",
        start=_block([*(f"{name} = 0.0" for name in latched), *start], 1),
        latch=_block([*each_step.splitlines(), *latch], 2),
        update=_block(update, 2),
        reset=_block(reset, 3),
        bounds=_block(bounds, 2),
    )
    subexpressions = {name: _one_line(equations[name]) for name in equations.subexpr_names}
    module: ast.Module = _Inliner(subexpressions).visit(ast.parse(source))
    hoist_constants(module.body[0], {*neuron.states, *_RANDOM, "_give_way"})
    return module


def _update_code(neuron: Neuron, equations: Equations, scope: dict[str, Any]) -> str:
    variables = {name: item for name, item in scope.items() if name != "dt"}
    for method in [neuron.method] if neuron.method else ["exact", "euler", "heun"]:
        try:
            code = StateUpdateMethod.stateupdaters[method](equations, variables)
        except UnsupportedEquationsException:
            continue
        if isinstance(code, str):
            return code
    raise ModelError(
        f"The explorer cannot integrate {neuron.name} by {method}: set another method."
    )


def _one_line(equation: Any) -> str:
    return " ".join(equation.expr.code.split())


def _block(lines: Any, depth: int) -> str:
    return ("\n" + "    " * depth).join(line.strip() for line in lines)


class _Inliner(ast.NodeTransformer):
    def __init__(self, subexpressions: dict[str, str]) -> None:
        self.subexpressions = subexpressions

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self.subexpressions:
            return node
        return self.visit(ast.parse(self.subexpressions[node.id], mode="eval").body)
