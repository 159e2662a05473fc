"""A model's flow between spikes, as NumPy functions with exact derivatives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from brian2 import Hz, second, volt
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.codegen.symbols import NUMERIC, Piece
from evolbrian.errors import ModelError, SettingError, unknown_name
from evolbrian.flow.singularities import well_conditioned
from evolbrian.flow.symbolic import Translator, symbol
from evolbrian.model import Neuron
from evolbrian.model.quantities import as_quantity

MAX_VARIABLES = 100
ENTRIES_AT_ONCE = 2**22  # of a batch of Jacobians
_USUAL_SIZES = {volt.dim: 0.01, Hz.dim: 1.0, DIMENSIONLESS: 1.0}

type Changes = Mapping[str, Any]  # SI values by parameter; arrays go with a batch of states
type Evaluator = Callable[[np.ndarray, Changes], np.ndarray]


class System:
    """dx/dt = f(x) in SI units. States are arrays whose last axis runs over `names`.

    Args:
        frozen: State variables to hold at their initial values, as parameters.
        time: The moment at which to freeze a model that depends on `t`.
    """

    def __init__(self, neuron: Neuron, frozen: Iterable[str] = (), time: Any = None) -> None:
        self.neuron = neuron
        self.frozen = held = {frozen} if isinstance(frozen, str) else set(frozen)
        neuron.refuse_timed_arrays("an analysis")
        for name in held - set(neuron.states):
            raise SettingError(unknown_name("state variable", name, neuron.states))
        self.names = [n for n in neuron.states if n in neuron.equations.diff_eq_names - held]
        if not 0 < len(self.names) <= MAX_VARIABLES:
            raise ModelError(
                f"The analysis takes 1 to {MAX_VARIABLES} differential equations, but "
                f"{neuron.name} has {len(self.names)} that are not frozen."
            )
        self._translate = Translator(neuron)
        #: The right-hand sides as the model writes them.
        self.rates = [self._translate(neuron.equations[name].expr.code) for name in self.names]
        self._rates = [well_conditioned(rate) for rate in self.rates]
        self._used = [rate.free_symbols for rate in self._rates]
        self._slopes: dict[str, list[sympy.Expr]] = {}
        self._compiled: dict[tuple[str, ...], Evaluator] = {}
        self.notes: list[str] = []
        if noise := sorted(neuron.equations.stochastic_variables):
            self.notes.append(f"The noise ({', '.join(noise)}) is set to zero.")
        timed = [
            name for name, rate in zip(self.names, self.rates, strict=True) if rate.has(symbol("t"))
        ]
        if timed and time is None:
            raise ModelError(
                f"The equation of {timed[0]} depends on the time t, so {neuron.name} has no "
                "equilibria. Give `time` to analyse it as it is at one moment."
            )
        moment = as_quantity("time", 0 if time is None else time, second.dim, SettingError)
        if timed:
            self.notes.append(f"The time t is frozen at {float(moment) * 1e3:g} ms.")

        #: The SI value of each parameter, and the initial value of each state variable.
        self.values = dict.fromkeys(neuron.states, np.float64(0)) | {"t": np.float64(moment)}
        for name, value in (neuron.parameters | neuron.initial).items():
            if not isinstance(value, str):
                self.values[name] = np.asarray(value).flat[0]
        for name, value in neuron.initial.items():
            if isinstance(value, str):
                self.values[name] = self._initial_value(value)

    def _initial_value(self, code: str) -> np.float64:
        try:
            expression = well_conditioned(self._translate(code))
        except ModelError:
            return np.float64(0)  # a random start, which only matters as a guess here
        return self.compile([expression])(self.start, {})[0]

    @property
    def start(self) -> np.ndarray:
        return np.array([self.values[name] for name in self.names])

    def uses(self, name: str) -> bool:
        return any(rate.has(symbol(name)) for rate in self.rates)

    def function(
        self, expressions: Sequence[Any], names: Sequence[str]
    ) -> tuple[Callable[..., list[Any]], list[str]]:
        """A function of the variables in `names` and then of all other values, and their names."""
        others = [name for name in self.values if name not in names]
        # Users' names never reach the generated code, where they could hide a function.
        aliases = {symbol(n): symbol(f"_a{k}") for k, n in enumerate([*names, *others])}
        renamed = [sympy.S(expression).xreplace(aliases) for expression in expressions]
        function = sympy.lambdify(
            list(aliases.values()), renamed, [NUMERIC, "numpy"], cse=True, docstring_limit=0
        )
        return function, others

    def compile(self, expressions: Sequence[Any], names: Sequence[str] = ()) -> Evaluator:
        """A function of states and changed parameters, with one last-axis entry an expression."""
        # Most entries of a large model's Jacobian are zero.
        places = [place for place, expression in enumerate(expressions) if expression != 0]
        function, others = self.function([expressions[k] for k in places], names or self.names)
        defaults = [np.float64(self.values[name]) for name in others]
        slots = {name: slot for slot, name in enumerate(others)}

        def evaluate(states: np.ndarray, changes: Changes) -> np.ndarray:
            values: list[Any] = defaults.copy()
            for name, value in changes.items():
                if name in slots:
                    values[slots[name]] = np.float64(value)
            result = np.zeros((*states.shape[:-1], len(expressions)))
            with np.errstate(all="ignore"):
                if states.ndim == 1:
                    result[places] = function(*states, *values)
                    return result
                columns = function(*np.moveaxis(states, -1, 0), *values)
            for place, column in zip(places, columns, strict=True):
                result[..., place] = column
            return result

        return evaluate

    def linearise(
        self, states: np.ndarray, changes: Changes, by: tuple[str, ...] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rates, and their Jacobian with one more column for each parameter in `by`."""
        if not by and by not in self._compiled and self._compiled:  # spares a compilation
            rates, jacobian = self.linearise(states, changes, next(iter(self._compiled)))
            return rates, jacobian[..., : len(self.names)]
        if by not in self._compiled:
            columns = [self._slopes_by(name) for name in (*self.names, *by)]
            slopes = [slope for row in zip(*columns, strict=True) for slope in row]
            self._compiled[by] = self.compile([*self._rates, *slopes])
        evaluate, size = self._compiled[by], len(self.names)
        result = evaluate(states, changes)
        if states.ndim == 1 and np.isnan(result).any():
            # A 0/0 that was not rewritten has the limit of its surroundings, if they agree.
            nudge = 1e-6 * (np.abs(states) + self.sizes) * np.linspace(1, 1.5, size)
            above, below = evaluate(states + nudge, changes), evaluate(states - nudge, changes)
            with np.errstate(all="ignore"):
                if np.all(np.abs(above - below)[size:] <= 1e-3 * np.abs(above[size:]).max()):
                    result = np.where(np.isnan(result), (above + below) / 2, result)
        return result[..., :size], result[..., size:].reshape(*states.shape, size + len(by))

    def _slopes_by(self, name: str) -> list[sympy.Expr]:
        if name not in self._slopes:
            x = symbol(name)
            self._slopes[name] = [
                derivative(rate, x) if x in used else sympy.S.Zero
                for rate, used in zip(self._rates, self._used, strict=True)
            ]
        return self._slopes[name]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([self.size_of(name) for name in self.names])

    def size_of(self, name: str) -> float:
        """A plausible size for a variable, from its unit and the model's values of that unit."""
        dimensions = self.neuron.dimensions(name)
        alike = [
            abs(value)
            for other, value in self.values.items()
            if value and other != "t" and self.neuron.dimensions(other) == dimensions
        ]
        return _USUAL_SIZES.get(dimensions) or (float(np.median(alike)) if alike else 1e-9)

    @cached_property
    def angles(self) -> np.ndarray:
        """Whether the flow repeats when each variable grows by 2 pi."""
        turning = [rate for rate in self.rates if rate.has(sympy.sin, sympy.cos)]
        return np.array(
            [
                any(rate.has(x) for rate in turning)
                and all(rate.subs(x, x + 2 * sympy.pi) == rate for rate in self.rates)
                for x in map(symbol, self.names)
            ]
        )

    @cached_property
    def dependence(self) -> np.ndarray:
        """Whether the rate of each row's variable depends on each column's."""
        used = [rate.free_symbols for rate in self.rates]
        return np.array([[symbol(name) in row for name in self.names] for row in used])

    @cached_property
    def enters_nonlinearly(self) -> np.ndarray:
        """Whether the Jacobian, or a jump, depends on each variable."""
        used = set().union(*(f.free_symbols for name in self.names for f in self._slopes_by(name)))
        used = used.union(*(p.free_symbols for rate in self._rates for p in rate.atoms(Piece)))
        return np.array([symbol(name) in used for name in self.names])

    @cached_property
    def is_linear_in_itself(self) -> list[bool]:
        return [
            not any(
                part.has(symbol(name)) for part in (self._slopes_by(name)[k], *rate.atoms(Piece))
            )
            for k, (name, rate) in enumerate(zip(self.names, self._rates, strict=True))
        ]

    @cached_property
    def switches(self) -> tuple[list[str], Evaluator]:
        """The code of each corner or jump, and a function that tells which side applies."""
        pieces = sorted(set().union(*(rate.atoms(Piece) for rate in self.rates)), key=str)
        sources = [self._translate.sources.get(piece, str(piece)) for piece in pieces]
        return sources, self.compile(pieces)

    def fixed_bounds(self, name: str) -> tuple[float, float]:
        """The model's bounds on a variable, where they are numbers and so move with nothing."""
        limits = [-np.inf, np.inf]
        for side, code in enumerate(self.neuron.bounds.get(name, ())):
            with suppress(ModelError):
                if code and (limit := self._translate(code)).is_number:
                    limits[side] = float(limit)
        return limits[0], limits[1]

    def attainable(self, states: np.ndarray, changes: Changes) -> np.ndarray:
        """False where a reset or a bound would act, so that the neuron cannot stay there."""
        return ~self._barriers(states, changes).any(axis=-1)

    @cached_property
    def _barriers(self) -> Evaluator:
        codes = [self.neuron.threshold] if self.neuron.reset else []
        for name, (low, high) in self.neuron.bounds.items():
            codes += [low and f"{name} < ({low})", high and f"{name} > ({high})"]
        conditions = []
        for code in filter(None, codes):
            with suppress(ModelError):  # a random threshold is no fixed barrier
                conditions.append(self._translate(code))
        return self.compile(conditions)


def sorted_eigenvalues(jacobians: np.ndarray) -> np.ndarray:
    """By falling real part; NaN for a matrix that is not finite."""
    finite = np.isfinite(jacobians).all(axis=(-2, -1))[..., None]
    # With the fastest variables first, the QR algorithm keeps slow eigenvalues beside huge ones.
    order = np.argsort(-np.abs(np.diagonal(jacobians, axis1=-2, axis2=-1)), axis=-1)
    if jacobians.ndim == 2 and finite:
        return np.sort(np.linalg.eigvals(jacobians[order][:, order]).astype(complex))[::-1]
    graded = np.take_along_axis(jacobians, order[..., None], axis=-2)
    graded = np.take_along_axis(graded, order[..., None, :], axis=-1)
    values = np.linalg.eigvals(np.where(finite[..., None], graded, 0)).astype(complex)
    return np.where(finite, np.sort(values, axis=-1)[..., ::-1], np.nan)


def derivative(expression: sympy.Expr, x: sympy.Symbol) -> sympy.Expr:
    """As `diff`, which spends most of its time on checks that are not needed here."""
    if x not in expression.free_symbols:
        return sympy.S.Zero
    if expression.is_Add:
        return sympy.Add(*(derivative(term, x) for term in expression.args))
    if expression.is_Mul:
        factors = expression.args
        slopes = ((k, derivative(factor, x)) for k, factor in enumerate(factors))
        return sympy.Add(
            *(
                sympy.Mul(*factors[:k], slope, *factors[k + 1 :])
                for k, slope in slopes
                if slope != 0
            )
        )
    if expression.is_Pow and expression.exp.is_number:
        base, power = expression.args
        return power * base ** (power - 1) * derivative(base, x)
    return sympy.S.One if expression == x else expression.diff(x)
