"""A model in continuous time with its spikes: smooth flows, joined by jumps at thresholds."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from evolbrian.codegen.symbols import Piece
from evolbrian.errors import ModelError
from evolbrian.flow.singularities import well_conditioned
from evolbrian.flow.symbolic import Translator, symbol
from evolbrian.flow.system import Changes, Evaluator, System, derivative
from evolbrian.model.syntax import parse_expression

_FASTEST = 1e4  # sizes a second, past which the clock of an exponential upswing slows down


class Leg(NamedTuple):
    """How a smooth part of an orbit flows, and how it ends."""

    #: The thresholds whose resets end it. There are several if they are crossed at once.
    spike: tuple[int, ...] = ()
    refractory: bool = False


class HybridSystem:
    """The flows and jumps of a system, with their derivatives by the state and by `varied`.

    Each flow runs on a clock of its own, whose rate in seconds is `clock`. A refractory period
    lasts 1 on its clock, so that it may be 0 s long. An exponential upswing, which would pass its
    last decades within the rounding error of the time, slows its clock down.
    """

    def __init__(self, system: System, varied: Sequence[str] = ()) -> None:
        self.system, self.varied = system, tuple(varied)
        neuron = system.neuron
        self.translate = Translator(neuron)
        self._compiled: dict[Any, Any] = {}
        self.names = list(system.names)
        #: Expressions that turn positive at a spike.
        self.thresholds: list[sympy.Expr] = []
        self._conditions: list[sympy.Expr] = []
        self._resets = self.translate.assignments(neuron.reset or "")
        self._period: sympy.Expr | None = None
        self._blocked = sympy.S.Zero
        if self._resets:
            self._read_spikes()
        self.sizes = np.append(system.sizes, [system.size_of(n) for n in self._latched])
        self.angles = np.append(system.angles, np.zeros(len(self._latched), bool))

    @property
    def _latched(self) -> list[str]:
        """The variables that only a reset changes."""
        return self.names[len(self.system.names) :]

    def _read_spikes(self) -> None:
        system, neuron = self.system, self.system.neuron
        self.thresholds, self._conditions = map(list, zip(*self._comparisons(), strict=True))
        if neuron.refractory:
            self._read_refractory(neuron.refractory)
        used = _names_in([*system.rates, *self.thresholds])
        candidates = self._resets.keys() & neuron.equations.parameter_names - system.frozen
        while True:  # a counter that nothing reads would keep every orbit from closing
            used |= _names_in([self._resets[n] for n in self.names if n in self._resets])
            if not (needed := sorted(candidates & used - set(self.names))):
                break
            self.names += needed
        if not self._resets.keys() & set(self.names):
            self.thresholds = []
        elif "t" in _names_in([*self.thresholds, *self._resets.values()]):
            raise ModelError("The threshold or the reset depends on the time t.")

    def _comparisons(self, node: ast.expr | None = None) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
        """For each way to meet the threshold: how far the state is past it, and whether it is."""
        neuron = self.system.neuron
        match node := node or parse_expression(neuron.threshold or "0 > 1"):
            case ast.BoolOp(op=ast.Or(), values=alternatives):
                for alternative in alternatives:
                    yield from self._comparisons(alternative)
            case ast.Name(id=name) if name in neuron.equations.subexpr_names:
                yield from self._comparisons(parse_expression(neuron.equations[name].expr.code))
            case ast.Compare(left=left, ops=[ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() as op]):
                low, high = (self.translate(ast.unparse(n)) for n in (node.comparators[0], left))
                sign = 1 if isinstance(op, ast.Gt | ast.GtE) else -1
                yield sign * (high - low), self.translate(ast.unparse(node))
            case _:
                raise ModelError(
                    f"The threshold {ast.unparse(node)} is not a comparison or several of them "
                    "joined by `or`."
                )

    def _read_refractory(self, code: str) -> None:
        value = self.translate(code)
        if self._is_condition(parse_expression(code)):
            if self._clamped:
                raise ModelError(
                    f"{self._clamped[0]} is held for as long as {code}, not for a time."
                )
            self._blocked = value
        elif _names_in([value]) & {*self.system.neuron.states, "t"} - self.system.frozen:
            raise ModelError(f"The refractory period {code} changes as the model runs.")
        else:
            self._period = value

    def _is_condition(self, node: ast.expr) -> bool:
        equations = self.system.neuron.equations
        if isinstance(node, ast.Name):
            return node.id in equations and equations[node.id].var_type == "boolean"
        return isinstance(node, ast.Compare | ast.BoolOp) or isinstance(
            getattr(node, "op", None), ast.Not
        )

    @property
    def _clamped(self) -> list[str]:
        equations = self.system.neuron.equations
        return [n for n in self.system.names if "unless refractory" in equations[n].flags]

    @property
    def is_clamped(self) -> np.ndarray:
        """Whether each variable stands still in a refractory period."""
        return np.isin(self.names, self._clamped)

    @property
    def is_refractory_after_spikes(self) -> bool:
        return self._period is not None

    @property
    def start(self) -> np.ndarray:
        return np.array([self.system.values[name] for name in self.names])

    @property
    def may_oscillate(self) -> bool:
        """A flow that is linear, or on a line, has no isolated orbit."""
        system = self.system
        is_rich = system.enters_nonlinearly.any() and len(self.names) > 1
        return bool(self.thresholds or system.angles.any() or is_rich)

    @cached_property
    def leads(self) -> np.ndarray:
        """The variables that shape the motion: those that enter nonlinearly, or else all."""
        shaping = np.append(self.system.enters_nonlinearly, np.zeros(len(self._latched), bool))
        return shaping if shaping.any() else ~shaping

    def uses(self, name: str) -> bool:
        parts = [*self.system.rates]
        if self.thresholds:
            parts += [*self.thresholds, *self._resets.values(), self._period or sympy.S.Zero]
        return name in _names_in(parts)

    def compile(self, expressions: Sequence[Any]) -> Evaluator:
        return self.system.compile(expressions, self.names)

    def _cached(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._compiled:
            self._compiled[key] = make()
        return self._compiled[key]

    @cached_property
    def _pace(self) -> sympy.Expr:
        """The rate of the clock between spikes."""
        watched, system = _names_in(self.thresholds), self.system
        speeds = [
            well_conditioned(rate) / (_FASTEST * size)
            for name, rate, size in zip(system.names, system.rates, system.sizes, strict=True)
            if name in watched
            and any(e.has(symbol(name)) for e in well_conditioned(rate).atoms(sympy.exp))
        ]
        return 1 / sympy.sqrt(1 + sum(speed**2 for speed in speeds))

    def _clock(self, refractory: bool) -> sympy.Expr:
        return self._period if refractory else self._pace

    def _rates(self, refractory: bool) -> list[sympy.Expr]:
        """In seconds."""
        rates = self.system.rates
        if refractory:
            neuron = self.system.neuron
            translate = Translator(neuron, refractory=True)
            rates = [
                sympy.S.Zero if n in self._clamped else translate(neuron.equations[n].expr.code)
                for n in self.system.names
            ]
        return [*map(well_conditioned, rates), *[sympy.S.Zero] * len(self._latched)]

    def _flow(self, refractory: bool) -> list[sympy.Expr]:
        return [self._clock(refractory) * rate for rate in self._rates(refractory)]

    def _with_slopes(self, expressions: list[sympy.Expr]) -> Evaluator:
        """Each row holds an expression, then its derivatives by `names` and by `varied`."""
        by = [symbol(name) for name in (*self.names, *self.varied)]
        table = [[entry, *(derivative(entry, x) for x in by)] for entry in expressions]
        evaluate = self.compile([entry for row in table for entry in row])
        return lambda x, changes: evaluate(x, changes).reshape(*x.shape[:-1], len(table), -1)

    def linearise(
        self, states: np.ndarray, changes: Changes, refractory: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rates on the flow's own clock, and their derivatives."""
        if not refractory and not self._latched and self._pace == 1:
            return self.system.linearise(states, changes, self.varied)
        evaluate = self._cached(
            ("flow", refractory), lambda: self._with_slopes(self._flow(refractory))
        )
        table = evaluate(states, changes)
        return table[..., 0], table[..., 1:]

    def clock(self, states: np.ndarray, changes: Changes, refractory: bool) -> np.ndarray:
        """Seconds for each unit of the flow's own time, and then their derivatives."""
        evaluate = self._cached(
            ("clock", refractory), lambda: self._with_slopes([self._clock(refractory)])
        )
        return evaluate(states, changes)[..., 0, :]

    def stepper(self, changes: Changes, refractory: bool) -> Callable[[np.ndarray], list[Any]]:
        """The rates at one state, with as little as possible around them."""
        return self._bare(("stepper", refractory), lambda: self._flow(refractory), changes)

    def watcher(self, changes: Changes) -> Callable[[np.ndarray], list[Any]]:
        """`is_blocked` and then `excess` at one state, likewise."""
        return self._bare("watcher", lambda: [self._blocked, *self.thresholds], changes)

    def _bare(
        self, key: Any, expressions: Callable[[], list[Any]], changes: Changes
    ) -> Callable[[np.ndarray], list[Any]]:
        function, others = self._cached(
            key, lambda: self.system.function(expressions(), self.names)
        )
        values = [np.float64(changes.get(name, self.system.values[name])) for name in others]
        return lambda state: function(*state, *values)

    def jump(self, spike: tuple[int, ...], states: np.ndarray, changes: Changes) -> np.ndarray:
        """Rows for the threshold and for each variable after the reset, as in `_with_slopes`."""
        evaluate = self._cached(
            ("jump", spike),
            lambda: self._with_slopes([self.thresholds[spike[0]], *self._after(spike)]),
        )
        return evaluate(states, changes)

    def _after(self, spike: tuple[int, ...]) -> list[sympy.Expr]:
        variables = [symbol(name) for name in self.names]
        state = self._reset_at(spike[0])
        for k in spike[1:]:
            # Nearby orbits cross this threshold a moment later, which their multipliers must feel.
            rates, threshold = self._rates(False), self.thresholds[k]
            speed = sum(derivative(threshold, x) * f for x, f in zip(variables, rates, strict=True))
            moved = {x: x - f * threshold / speed for x, f in zip(variables, rates, strict=True)}
            before = dict(zip(variables, state, strict=True))
            state = [value.xreplace(moved).xreplace(before) for value in self._reset_at(k)]
        return state

    def _reset_at(self, threshold: int) -> list[sympy.Expr]:
        """A reset that asks which threshold was crossed must not leave that to rounding."""
        sides = {}
        for k, condition in enumerate(self._conditions):
            if isinstance(condition, Piece):
                sides[condition] = sympy.Integer(k == threshold)
            else:
                sides[1 - condition] = sympy.Integer(k != threshold)
        return [
            well_conditioned(self._resets.get(name, symbol(name)).xreplace(sides))
            for name in self.names
        ]

    @cached_property
    def excess(self) -> Evaluator:
        """How far the state is past each threshold."""
        return self.compile(self.thresholds)

    def level(self, states: np.ndarray, changes: Changes) -> np.ndarray:
        """Positive past a threshold that only counts spikes, and resets nothing."""
        return self._level(states, changes).max(axis=-1, initial=-1e300)

    @cached_property
    def _level(self) -> Evaluator:
        try:
            return self.compile([excess for excess, _ in self._comparisons()])
        except ModelError:
            return self.compile([])

    @cached_property
    def is_blocked(self) -> Evaluator:
        """1 while a refractory condition, such as `v > 0*mV`, keeps the neuron from firing."""
        return self.compile([self._blocked])

    def barriers(self, spans: Mapping[str, tuple[float, float]]) -> tuple[list[str], Evaluator]:
        """What an orbit must keep within, and how far a state is past each, in sizes."""
        names, excesses = [], []
        for name, size in zip(self.names, self.sizes, strict=True):
            bounds = self.system.neuron.bounds.get(name, (None, None))
            limits = {
                "a bound": [bound and self.translate(bound) for bound in bounds],
                "the end of the range": spans.get(name, (None, None)),
            }
            for what, pair in limits.items():
                for sign, limit in zip((-1, 1), pair, strict=True):
                    if limit is not None:
                        names.append(f"{what} of {name}")
                        excesses.append(sign * (symbol(name) - limit) / size)
        return names, self.compile(excesses)


def _names_in(expressions: Sequence[sympy.Expr]) -> set[str]:
    return {x.name for expression in expressions for x in expression.free_symbols}
