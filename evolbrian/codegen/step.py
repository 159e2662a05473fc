"""One step of a model as abstract code. The engine, JAX and plain Python all read this."""

import ast
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from brian2.equations.equations import extract_constant_subexpressions
from brian2.equations.refractory import add_refractoriness
from brian2.stateupdaters.base import UnsupportedEquationsException

from evolbrian.codegen.fusion import Block, FusedCode, keyed_draws
from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.model.methods import state_updater

SPIKES = "spikes"  # the name under which spikes are recorded
_TYPES = {"float": None, "integer": np.int32, "boolean": bool}


@dataclass(frozen=True)
class Frame:
    """What a run adds to the model's own code. After a step, `_spiked` tells whether it fired."""

    size: int = 1  # the neurons of a trial
    start: str = ""
    before: str = ""  # delivers the input
    after: str = ""
    record: tuple[str, ...] = ()  # kept in `_trace_NAME`, as they are before the update
    #: The expression and the type of variables that are summed over steps, or set at each.
    counters: Mapping[str, tuple[str, Any]] = field(default_factory=dict)
    outputs: Mapping[str, tuple[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class StepCode:
    """`start` begins a trial, reading each initial value that is a number from `_start_NAME`.

    Besides the model's names, the code reads `t`, `t_in_timesteps`, `_dt`, `_neuron_idx` and the
    keys of the noise, `_key_a` and `_key_b`.
    """

    start: Block
    advance: Block
    stored: dict[str, Any]  # the type of each variable that may be written; None is the usual float
    #: Further values that the code reads, which all neurons share, with their types.
    scalars: dict[str, Any] = field(default_factory=dict)


def step_of(
    model: Neuron, frame: Frame | None = None, sites: Iterator[int] | None = None
) -> StepCode:
    """Brian2's own step. `sites` numbers the random calls, and is shared by a network's layers."""
    return Stepping(model, frame or Frame(), sites or itertools.count()).code()


class Stepping:
    """Builds the code in Brian2's order: input, latch, update, threshold, reset and bounds."""

    def __init__(self, model: Neuron, frame: Frame, sites: Iterator[int]) -> None:
        self.model, self.frame, self.sites = model, frame, sites
        self.equations, latched = extract_constant_subexpressions(model.equations)
        self.latch = "\n".join(f"{item.varname} = {code_of(item)}" for item in latched.ordered)
        self.clamps: dict[str, str] = {}
        #: Variables beyond the model's states, with their values at the start.
        self.hidden = dict.fromkeys([*latched, *frame.counters], "0")
        if model.refractory is not None:
            self.equations = add_refractoriness(self.equations)
            clamped = (k for k, item in self.equations.items() if "unless refractory" in item.flags)
            self.clamps = dict.fromkeys(clamped, "not_refractory")
            self.hidden |= {"_lastspike": "-1e4", "not_refractory": "True"}
        self.subexpressions = {
            name: code_of(self.equations[name]) for name in self.equations.subexpr_names
        }
        self.outputs = dict(frame.outputs)
        if SPIKES in frame.record:
            self.outputs[f"_trace_{SPIKES}"] = ("_spiked", bool)
        self.stored: dict[str, Any] = dict.fromkeys(model.parameters)
        self.stored |= {
            name: _TYPES[item.var_type]
            for name, item in self.equations.items()
            if name not in self.subexpressions
        }
        if model.refractory is not None:  # in float32, a late spike's time is off by whole steps
            del self.stored["lastspike"]
            self.stored["_lastspike"], self.subexpressions["lastspike"] = np.float64, "_lastspike"
        self.stored |= dict.fromkeys(f"_trace_{name}" for name in frame.record)
        self.stored |= {k: dtype for k, (_, dtype) in {**frame.counters, **self.outputs}.items()}

    def code(self) -> StepCode:
        start, step, frame = self._start(), self._blank(), self.frame
        self.take_input(step)
        step.assign("_spiked", self.advance(step))
        for name, (low, high) in self.model.bounds.items():
            step.run(f"{name} = clip({name}, {low or '-inf'}, {high or 'inf'})", clamps=self.clamps)
        step.run(frame.after)
        for name, (expression, _) in frame.counters.items():
            step.run(f"{name} += {expression}")
        for name, (expression, _) in self.outputs.items():
            step.run(f"{name} = {expression}")
        kept = {*self.model.states, *frame.counters, *self.outputs}
        kept |= {f"_trace_{name}" for name in frame.record}
        return StepCode(start, step.finish(kept), self.stored)

    def take_input(self, step: FusedCode) -> None:
        step.run(self.frame.before, clamps=self.clamps)
        step.run(self.latch)
        self.record(step, step)

    def record(self, step: FusedCode, source: FusedCode) -> None:
        for name in self.frame.record:
            if name != SPIKES:
                step.assign(f"_trace_{name}", source.value(name))

    def advance(self, step: FusedCode) -> str:
        """Update and reset, and name the condition that the neuron has fired."""
        model = self.model
        if model.refractory is not None:
            over = f"timestep(t - lastspike, dt) >= timestep({model.refractory}, dt)"
            step.run(f"not_refractory = {self.release or over}")
        update = step.fork()  # Brian2 names its temporaries after the model's variables
        update.run(self.update_code(), clamps=self.clamps)
        for name in sorted(self.equations.diff_eq_names):
            step.assign(name, update.value(name))
        condition = model.threshold or "False"
        spiked = step.value(f"({condition}) and not_refractory" if model.refractory else condition)
        self.fire(step, spiked)
        return spiked

    def fire(self, step: FusedCode, spiked: str) -> None:
        if self.model.refractory is not None:
            step.run("not_refractory = False; _lastspike = t", spiked)
        step.run(self.model.reset or "", spiked)

    @property
    def release(self) -> str | None:
        """When a neuron is responsive, if its refractoriness is a condition and not a period."""
        refractory = self.model.refractory or "0"
        match ast.parse(" ".join(refractory.split()), mode="eval").body:
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
                pass
            case ast.Constant(value=bool()):
                pass
            case ast.Name(id=name) if name in self.equations and self.equations[name].is_boolean:
                pass
            case _:
                return None
        return f"not_refractory or not ({refractory})"

    def update_code(self) -> str:
        if (self.model.method or "").startswith("gsl"):
            raise ModelError(
                "GSL methods work only in a group of your own: choose one such as rk4."
            )
        if not self.equations.diff_eq_names:
            return ""
        try:
            return str(state_updater(self.model.method)(self.equations, {}))
        except (UnsupportedEquationsException, ValueError, NotImplementedError) as error:
            raise ModelError(
                f"In the integration of {self.model.name}: {error} Choose another `method`."
            ) from None

    def _blank(self) -> FusedCode:
        # `i` and `N` must not reveal a trial's place in the batch.
        # Under another name, dt stays double in brian2cuda too.
        renamed = {"i": "_neuron_idx", "N": str(self.frame.size), "dt": "_dt"}
        return FusedCode(self.stored, self.subexpressions, keyed_draws(self.sites), renamed)

    def _start(self) -> Block:
        """Numbers come first, since expressions may read them."""
        initial = self.model.initial
        expressions = {name: value for name, value in initial.items() if isinstance(value, str)}
        numbers = dict.fromkeys(self.model.states, "0") | self.hidden
        numbers |= {name: f"_start_{name}" for name in initial if name not in expressions}
        start = self._blank()
        for name, value in (*numbers.items(), *expressions.items()):
            start.assign(name, start.value(value))
        start.run(self.frame.start)
        return start.finish()


def code_of(equation: Any) -> str:
    return " ".join(equation.expr.code.split())
