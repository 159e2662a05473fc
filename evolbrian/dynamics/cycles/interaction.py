"""`interaction`: how two weakly coupled cells lock."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from brian2 import Hz, Quantity, second

from evolbrian.dynamics.cycles.cycle import Cycle
from evolbrian.dynamics.cycles.phase import PHASE, Adjoint, cycle_of
from evolbrian.errors import ModelError, SettingError, unknown_name
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.flow.singularities import well_conditioned
from evolbrian.flow.symbolic import Translator, symbol
from evolbrian.flow.system import System, derivative
from evolbrian.forms import Model, Values
from evolbrian.model import Neuron
from evolbrian.model.checks import equations_text
from evolbrian.model.quantities import as_quantity, unit_name
from evolbrian.model.syntax import parse_statements
from evolbrian.results import style
from evolbrian.results.axes import RATE, TIME
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

_LAGS = 400


@dataclass(frozen=True)
class LockedState:
    lag: float  # the part of a period by which one cell leads the other
    stable: bool
    period: Quantity


@dataclass(frozen=True, repr=False)
class Interaction(Result):
    kind = "interaction"

    name: str
    period: Quantity  # of one cell alone
    lag: np.ndarray  # the part of a period by which the partner leads, from 0 to 1
    #: The interaction function H: by what part a cell runs faster at that lag.
    speedup: np.ndarray

    @property
    def drift(self) -> Quantity:
        """How fast the lag grows if the coupling is mutual: (H(-lag) - H(lag))/period."""
        return (self.speedup[::-1] - self.speedup) / self.period

    @property
    def locked(self) -> list[LockedState]:
        """The lags at which the drift changes its sign."""
        drift = np.asarray(self.drift * self.period)
        clear = np.flatnonzero(np.abs(drift) > 1e-6 * np.abs(self.speedup).max())
        found = []
        for a, b in zip(np.roll(clear, 1), clear, strict=True):
            if drift[a] * drift[b] < 0:
                start = self.lag[a] - (a > b)
                lag = round(start + (self.lag[b] - start) * drift[a] / (drift[a] - drift[b]), 9) % 1
                speedup = np.interp([lag, 1 - lag], self.lag, self.speedup).mean()
                found.append(
                    LockedState(float(lag), bool(drift[a] > 0), self.period / (1 + speedup))
                )
        return found

    def __repr__(self) -> str:
        lines = [f"{self.name}: two cells with a period of {TIME.text(self.period)} lock at"]
        for state in self.locked:
            kind = "stable" if state.stable else "unstable"
            lines.append(f"  a lag of {state.lag:.4g}, {kind}, with {TIME.text(state.period, 5)}")
        return "\n".join(lines) if len(lines) > 1 else f"{lines[0]} no particular lag"

    @property
    def data(self) -> "xr.Dataset":
        variables = {
            "speedup": PHASE._replace(name="H").labelled("lag", self.speedup),
            "drift": RATE._replace(name="drift").labelled("lag", self.drift),
        }
        lag = PHASE._replace(name="lag").labelled("lag", self.lag)
        return dataset(variables, {"lag": lag}, {"name": self.name, "period": float(self.period)})

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        (data,) = parts
        period = data.attrs["period"] * second
        return cls(data.attrs["name"], period, data["lag"].values, data["speedup"].values)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the drift of the lag, and the locked states."""
        ax = style.prepared(ax, "lag (periods)", "drift of the lag (periods/s)", self.name)
        ax.axhline(0, color=style.GREY, lw=1)
        ax.plot(self.lag, self.drift / Hz, color=style.BLUE, lw=2)
        for state in self.locked:
            look = style.STABLE_MARKER if state.stable else style.UNSTABLE_MARKER
            label = "stable" if state.stable else "unstable"
            ax.plot(state.lag, 0, label=label, clip_on=False, **look)
        ax.set_xlim(0, 1)
        style.add_legend(ax)
        return ax


class Coupling:
    """What a partner adds to a cell: to its rates all along, and to its state at each spike."""

    def __init__(
        self, hybrid: HybridSystem, terms: Mapping[str, str], on_pre: str, namespace: Values
    ) -> None:
        self.hybrid, own = hybrid, hybrid.system
        jumps = [
            (name, f"({ast.unparse(value)}) - {name}") for name, value in parse_statements(on_pre)
        ]
        for name, _ in jumps:
            if name not in hybrid.names:
                raise SettingError(unknown_name("state variable", name, hybrid.names))
        for name, code in terms.items():
            if not isinstance(code, str):
                raise SettingError(f"The coupling into {name} must be an expression, not {code!r}.")
            if name not in own.names and not own.uses(name):
                raise SettingError(
                    unknown_name(
                        "variable or parameter", name, [*own.names, *own.neuron.parameters]
                    )
                )
        self._read: list[str] = []  # the partner's values that the code mentions
        codes = [(name, code, name in own.names) for name, code in terms.items()]
        system = System(
            self._checked([*codes, *((*jump, False) for jump in jumps)], namespace),
            own.frozen,
            f"{float(own.values['t'])!r}*second",
        )
        translate = Translator(system.neuron)
        values = [
            well_conditioned(translate(f"coupling_term_{k}"))
            for k in range(len(terms) + len(jumps))
        ]
        rates, kicks = dict.fromkeys(hybrid.names, 0), dict.fromkeys(hybrid.names, 0)
        for target, value in zip(terms, values, strict=False):
            for name, rate in zip(own.names, own.rates, strict=True):
                is_direct = target in own.names
                rates[name] += value * (
                    int(name == target)
                    if is_direct
                    else derivative(well_conditioned(rate), symbol(target))
                )
        for (target, _), value in zip(jumps, values[len(terms) :], strict=True):
            kicks[target] += value
        self._added = system.compile([*rates.values(), *kicks.values()], hybrid.names)
        self._partner = hybrid.compile([well_conditioned(hybrid.translate(n)) for n in self._read])

    def _checked(self, codes: list[tuple[str, str, bool]], namespace: Values) -> Neuron:
        """The model with each term as a subexpression, so that names and units are checked."""
        neuron = self.hybrid.system.neuron
        lines = [equations_text(neuron.equations)]
        for k, (target, code, is_rate) in enumerate(codes):
            self._read += set(re.findall(r"\b(\w+)_pre\b", code)) - set(self._read)
            code = re.sub(
                r"\b(\w+)_post\b", r"\1", re.sub(r"\b(\w+)_pre\b", r"\1_of_partner", code)
            )
            dimensions = (
                neuron.dimensions(target) / (second**is_rate).dim
                if is_rate
                else neuron.dimensions(target)
            )
            lines.append(f"coupling_term_{k} = {' '.join(code.split())} : {unit_name(dimensions)}")
        lines += [
            f"{name}_of_partner : {unit_name(neuron.dimensions(name))}" for name in self._read
        ]
        try:
            return neuron.derive(equations="\n".join(lines), parameters=dict(namespace))
        except ModelError as error:
            text = re.sub(
                r"coupling_term_(\d+)", lambda m: f"the term for {codes[int(m[1])][0]}", str(error)
            )
            raise SettingError(f"In the coupling: {text.replace('_of_partner', '_pre')}") from None

    def added(self, states: np.ndarray, partner: np.ndarray, changes: Any) -> list[np.ndarray]:
        """The rates and the jumps."""
        seen = self._partner(partner, changes)
        read = {f"{name}_of_partner": seen[..., k] for k, name in enumerate(self._read)}
        return np.split(self._added(states, {**changes, **read}), 2, axis=-1)


def interaction(
    model: Model | Cycle,
    coupling: Mapping[str, str] | None = None,
    *,
    on_pre: str | None = None,
    delay: Any = 0,
    namespace: Values | None = None,
    parameters: Values | None = None,
    frozen: Iterable[str] = (),
) -> Interaction:
    """The interaction function of two like cells that are weakly coupled, and their locked states.

    Args:
        coupling: Terms to add to a parameter, as in `{"I": "g*(v_pre - v)"}`, or to the rate of a
            state variable. Names that end in `_pre` are the partner's.
        on_pre: What each spike of the partner does, as in `"v += 0.1*mV"`.
        delay: The time that either takes to arrive.
        namespace: Values for the names that only the coupling has.
    """
    if (
        not (coupling or on_pre)
        or not isinstance(coupling, Mapping | None)
        or not isinstance(on_pre, str | None)
    ):
        raise SettingError('Give a coupling such as {"I": "g*(v_pre - v)"}, or on_pre="v += w".')
    late = np.asarray(as_quantity("delay", delay, second.dim, SettingError))
    if late.ndim or late < 0:
        raise SettingError(f"delay must be one time of 0 or more, not {delay!r}.")
    cycle, solution = cycle_of(model, parameters, frozen)
    problem, adjoint = solution.problem, Adjoint.of(solution)
    if on_pre and not len(adjoint.spikes):
        raise SettingError(
            f"on_pre needs spikes, but this cycle of {cycle.name} meets no threshold."
        )
    link = Coupling(problem.system, coupling or {}, on_pre or "", namespace or {})
    changes, period = problem.changes_at(solution.orbit.values), adjoint.times[-1]

    def effect(times: np.ndarray, lead: float, kind: int) -> np.ndarray:
        own, partner = (adjoint.at(adjoint.states, times + shift) for shift in (0, lead))
        return np.vecdot(
            adjoint.at(adjoint.advances, times), link.added(own, partner, changes)[kind]
        )

    def speedup(lead: float) -> float:
        total = effect(adjoint.spikes - lead - 1e-12 * period, lead, 1).sum() if on_pre else 0.0
        if coupling:  # on the samples of both cells, so that neither one's spike falls between
            edges = np.sort(np.append(adjoint.times, (adjoint.times - lead) % period))
            total += effect((edges[1:] + edges[:-1]) / 2, lead, 0) @ np.diff(edges)
        return float(total / period)

    lags = np.linspace(0, 1, _LAGS + 1)
    values = [speedup(lag * period - float(late)) for lag in lags[:-1]]
    return Interaction(cycle.name, cycle.period, lags, np.array([*values, values[0]]))
