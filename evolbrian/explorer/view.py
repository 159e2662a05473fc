"""Everything that decides what the explorer shows. A view never changes, so undo is a list."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from brian2 import Quantity, second

from evolbrian.dynamics.plane import choose_variables
from evolbrian.dynamics.units import Span, si_spans
from evolbrian.errors import ModelError, SettingError, check_choice
from evolbrian.explorer import defaults
from evolbrian.explorer.source import Source
from evolbrian.flow.symbolic import DEFAULT_DT
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.model.group import check_time_step
from evolbrian.model.quantities import as_quantity, positive_setting
from evolbrian.model.values import UnknownAtStart, start_value
from evolbrian.results.axes import Axis, axis_of
from evolbrian.simulation.stimuli import Noise, Ramp, Sine, Step, Stimulus

DIAGRAMS = ("bifurcation", "frequency", "set point", "eigenvalues", "two parameters", "fast-slow")
STIMULI: dict[str, type[Stimulus]] = {"step": Step, "ramp": Ramp, "sine": Sine, "noise": Noise}
MAX_STEPS = 1_000_000
# A value's key is its name in the model, or else holds a dot, which no such name does.
DURATION, STIMULUS = "run.duration", "stimulus."


class Focus(NamedTuple):
    """The equilibrium or cycle whose stability is shown: of its kind, the most alike."""

    kind: str  # "rest" or "cycle"
    size: float  # the first variable's value at an equilibrium, or its swing in a cycle
    period: float = 0

    @classmethod
    def on_cycle(cls, period: Any, low: Mapping[str, Any], high: Mapping[str, Any]) -> Self:
        first = next(iter(low))
        return cls("cycle", float(high[first]) - float(low[first]), float(period))

    def remoteness(self, other: "Focus") -> tuple[bool, float]:
        gap = abs(self.size - other.size)
        if self.kind == other.kind == "cycle":
            gap = gap / (self.size + other.size + 1e-300) + abs(1 - self.period / other.period)
        return self.kind != other.kind, gap


class Move(NamedTuple):
    """Where a click leads."""

    values: Mapping[str, float]
    focus: Focus | None = None


@dataclass(frozen=True, eq=False)
class View:
    """Numbers are in SI units."""

    source: Source
    spans: Mapping[str, Span]  # of the sliders
    parameter: str  # along the diagram
    second: str | None  # up the diagram in two parameters
    slow: str  # the variable along the fast-slow diagram
    diagram: str
    variables: tuple[str, ...]  # of the time course and the phase plane
    duration: float
    changes: Mapping[str, float] = field(default_factory=dict)  # to parameters and starts
    frozen: tuple[str, ...] = ()
    dt: float | None = None
    stimulus: Stimulus | None = None
    caption: str = ""
    focus: Focus | None = None
    zoom: Mapping[str, Span] = field(default_factory=dict)  # by axis, such as "diagram.x"

    @cached_property
    def neuron(self) -> Neuron:
        """With the present values, and with the frozen variables as parameters."""
        return self.neuron_with(self.changes)

    def neuron_with(self, changes: Mapping[str, Any]) -> Neuron:
        model = self.source.holding(self.frozen)
        values = {name: Quantity(x, dim=model.dimensions(name)) for name, x in changes.items()}
        return model.with_parameters(**values)

    @property
    def parameters(self) -> list[str]:
        return [*_used_parameters(self.source.neuron), *self.frozen]

    @property
    def moving(self) -> list[str]:
        """The variables that have a differential equation."""
        model = self.source.holding(self.frozen)
        return [name for name in model.states if name in model.equations.diff_eq_names]

    @property
    def stimulus_keys(self) -> list[str]:
        return [STIMULUS + name for name in self.stimulus.parameters] if self.stimulus else []

    def value(self, key: str) -> float:
        """NaN for a start that is random."""
        if key == DURATION:
            return self.duration
        if self.stimulus and key.startswith(STIMULUS):
            return float(self.stimulus.parameters[key.removeprefix(STIMULUS)])
        try:
            return float(start_value(self.neuron, key))
        except UnknownAtStart:
            return np.nan

    def span(self, key: str) -> Span:
        """The range of a slider, which always holds its value."""
        (low, high), value = self.spans.get(key) or self._stimulus_span(key), self.value(key)
        return float(np.fmin(low, value)), float(np.fmax(high, value))

    def _stimulus_span(self, key: str) -> Span:
        assert self.stimulus and self.stimulus.target
        width = float(np.ptp(self.spans[self.stimulus.target]))
        cycles = defaults.round_step(50 / self.duration)
        own = {"frequency": (0, cycles), "phase": (-3.2, 3.2), "sigma": (0, width)}
        own |= dict.fromkeys(["start", "stop", "tau"], (0, self.duration))
        return own.get(key.removeprefix(STIMULUS), (-width, width))

    def axis(self, key: str) -> Axis:
        if key in self.source.neuron.parameters or key in self.source.neuron.states:
            return _model_axis(self.source, key, self.spans.get(key, (0, 0)))
        name = key.partition(".")[2]
        dimensions = second.dim if key == DURATION else Stimulus.dimensions.get(name)
        if dimensions is not None:
            return Axis.suiting(name, dimensions, 0)
        assert self.stimulus and self.stimulus.target
        return self.axis(self.stimulus.target)._replace(name=name)

    def typed(self, key: str, text: str) -> float:
        """A value with its own unit, or a bare number in the unit that is shown."""
        axis = self.axis(key)
        value = as_quantity(axis.name, text, error=SettingError)
        if value.is_dimensionless:
            return float(value) * axis.size
        return float(as_quantity(axis.name, text, axis.dimensions, SettingError))

    def with_values(self, values: Mapping[str, float]) -> Self:
        """Checked against the model's constraints. A slider's range grows to hold its value."""
        own = {key: float(value) for key, value in values.items() if "." not in key}
        view = replace(
            self, changes={**self.changes, **own}, duration=values.get(DURATION, self.duration)
        )
        if self.stimulus and values.keys() & set(self.stimulus_keys):
            given: dict[str, Any] = {
                key.removeprefix(STIMULUS): self.axis(key).quantity(
                    values.get(key, self.value(key))
                )
                for key in self.stimulus_keys
            }
            view = replace(view, stimulus=type(self.stimulus)(**given, target=self.stimulus.target))
        grown = {key: view.checked().span(key) for key in values if key in self.spans}
        if any(span != self.spans[key] for key, span in grown.items()):
            view = replace(view, spans={**self.spans, **grown})
        return view.checked()

    def with_span(self, key: str, low: float, high: float) -> Self:
        """A value outside the new range moves to its nearer end."""
        if not high - low > 1e-9 * abs(high):
            name = self.axis(key).name
            raise SettingError(f"The range of {name} must run from a lower value to a higher one.")
        is_drawn = key in (self.parameter, self.second, *self.variables)
        view = replace(self, spans={**self.spans, key: (low, high)})
        view = view.unzoomed("diagram", "phase") if is_drawn else view
        value = self.value(key)
        return view.with_values(
            {key: min(max(value, low), high)} if value < low or value > high else {}
        )

    def with_stimulus(self, kind: str | None, target: str | None = None) -> Self:
        """One whose effect can be seen: a quarter of the target's range."""
        if kind is None:
            spans = {key: span for key, span in self.spans.items() if STIMULUS not in key}
            return replace(self, stimulus=None, spans=spans)
        target = check_choice("parameter", target or self.parameter, self.parameters)
        size = self.axis(target).quantity(defaults.round_step(np.ptp(self.spans[target]) / 4))
        run = self.duration * second
        examples: dict[str, tuple[Any, ...]] = {
            "step": (size, 0.2 * run, 0.6 * run),
            "ramp": (0 * size, 2 * size, 0 * run, run),
            "sine": (size, 5 / run),
            "noise": (size / 5, 0 * size),
        }
        make: Any = STIMULI[check_choice("stimulus", kind, STIMULI)]
        return replace(self.with_stimulus(None), stimulus=make(*examples[kind], target=target))

    def choosing(self, **choices: Any) -> Self:
        """With another `parameter`, `second`, `slow`, `diagram`, `x`, `y` or `frozen`.

        Choices that the new ones rule out give way.
        """
        states, frozen = self.source.neuron.states, choices.get("frozen", self.frozen)
        named = [frozen] if isinstance(frozen, str) else frozen
        held = {check_choice("state variable", name, states) for name in named}
        view = replace(self, frozen=tuple(name for name in states if name in held))
        moving, parameters = view.moving, view.parameters
        if not moving:
            raise SettingError("At least one variable must be left to move.")

        def chosen(role: str, old: Any, known: Iterable[str], taken: Any = None) -> Any:
            if role in choices:
                kind = "parameter" if role in ("parameter", "second") else "variable"
                return check_choice(kind, choices[role], known)
            spare = [name for name in known if name != taken]
            return old if old in spare else next(iter(spare), None)

        parameter = chosen("parameter", self.parameter, parameters, choices.get("second"))
        other = chosen("second", self.second, parameters, parameter)
        x = chosen("x", self.variables[0], moving, choices.get("y"))
        y = chosen("y", self.variables[-1], moving, x)
        if x == y or parameter == other:
            raise SettingError(f"Both axes cannot show {x if x == y else other}.")
        view = replace(
            view,
            parameter=parameter,
            second=other,
            slow=chosen("slow", self.slow, moving[::-1]),
            diagram=check_choice("diagram", choices.get("diagram", self.diagram), DIAGRAMS),
            variables=tuple(filter(None, (x, y))),
        )
        if view.stimulus and view.stimulus.target not in parameters:
            view = view.with_stimulus(None)
        return view.unzoomed("diagram", *["course", "phase"] * (view.variables != self.variables))

    def unzoomed(self, *panels: str) -> Self:
        kept = {key: span for key, span in self.zoom.items() if key.split(".")[0] not in panels}
        return replace(self, zoom=kept)

    def checked(self) -> Self:
        step = self.dt or float(self.neuron.dt or DEFAULT_DT)
        check_time_step(self.neuron, step)
        is_stated = self.dt or self.neuron.dt
        if not self.duration > 0 or (is_stated and not 10 <= self.duration / step <= MAX_STEPS):
            limit = f"10 to {MAX_STEPS:,} steps of {step * second}" if is_stated else "positive"
            raise SettingError(f"duration must be {limit}.")
        if self.stimulus:
            values = {name: np.asarray(value) for name, value in self.stimulus.parameters.items()}
            self.stimulus.check_values(values, step)
        return self


@lru_cache(maxsize=1024)
def _model_axis(source: Source, name: str, span: Span) -> Axis:
    return axis_of(source.neuron, name, span)


@lru_cache(maxsize=64)
def _used_parameters(neuron: Neuron) -> list[str]:
    return [name for name in neuron.parameters if name in neuron.identifiers]


def first_view(source: Source, parameters: Mapping[str, Any], **choices: Any) -> View:
    """Check the arguments of `explore` that were given, and choose the others."""
    neuron = source.neuron.with_parameters(**parameters)
    names = _used_parameters(source.neuron)
    if not names:
        raise ModelError(f"{neuron.name} has no parameter to explore.")
    system = System(neuron, time=0)
    duration, dt = (
        None if choices.get(key) is None else positive_setting(key, choices[key], second)
        for key in ("duration", "dt")
    )
    duration = duration or defaults.default_duration(system)
    spans = si_spans(neuron, choices.get("ranges"))
    unset = [name for name in (*names, *neuron.states) if name not in spans]
    spans |= defaults.default_spans(system, unset) | {DURATION: (duration / 10, 4 * duration)}
    inputs = sorted(names, key=lambda name: (name != "I", not name.lower().startswith("i")))
    view = View(
        source,
        spans,
        inputs[0],
        None,
        system.names[int(defaults.time_scales(system).argmax())],
        "frequency" if neuron.reset else "bifurcation",
        tuple(choose_variables(system, choices.get("x"), choices.get("y"))),
        duration,
        dt=dt,
        stimulus=_editable(choices.get("stimulus"), neuron),
        caption=str(choices.get("caption", "")),
    )
    roles = choices.keys() & {"parameter", "second", "slow", "diagram", "frozen"}
    view = view.choosing(**{role: choices[role] for role in roles})
    view = view.with_values({name: float(start_value(neuron, name)) for name in parameters})
    zoom = {str(key): _pair(key, pair) for key, pair in dict(choices.get("zoom", {})).items()}
    return replace(view, zoom=zoom, focus=choices.get("focus") and Focus(*choices["focus"]))


def _editable(stimulus: Any, neuron: Neuron) -> Stimulus | None:
    if stimulus is None:
        return None
    if type(stimulus) not in STIMULI.values():
        raise SettingError(f"stimulus must be a Step, Ramp, Sine or Noise, not {stimulus!r}.")
    check_choice("parameter", stimulus.target, neuron.parameters)
    return stimulus


def _pair(key: str, pair: Any) -> Span:
    ends = np.asarray(as_quantity(f"The zoom of {key}", pair, error=SettingError))
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise SettingError(f"The zoom of {key} must be a (low, high) pair, not {pair!r}.")
    return float(ends[0]), float(ends[1])


def revised(view: View, source: Source) -> View:
    """The view of an edited model. What the edit does not touch stays as the user had it."""
    old, new, fresh = view.source.neuron, source.neuron, first_view(source, {})

    def is_alike(name: str) -> bool:
        same_role = (name in old.states) == (name in new.states)
        return name in fresh.spans and same_role and old.dimensions(name) == new.dimensions(name)

    def is_untouched(name: str) -> bool:
        before, after = ((model.parameters | model.initial).get(name) for model in (old, new))
        return is_alike(name) and bool(
            np.all(before == after) if type(before) is type(after) else False
        )

    if not any(map(is_alike, view.variables)):
        return fresh
    spans = {key: span for key, span in view.spans.items() if "." in key or is_alike(key)}
    has_target = view.stimulus and is_alike(str(view.stimulus.target))
    kept = replace(
        view if has_target else view.with_stimulus(None),
        source=source,
        spans={**fresh.spans, **spans},
        changes={name: value for name, value in view.changes.items() if is_untouched(name)},
        frozen=tuple(filter(is_alike, view.frozen)),
        caption="",
    )
    try:
        return kept.choosing().checked()
    except (ModelError, SettingError):  # such as an old value against a new constraint
        return fresh
