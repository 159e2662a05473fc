"""A model joined with its stimuli."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from brian2 import Quantity, second
from brian2.utils.stringtools import get_identifiers, word_substitute

from evolbrian.engine.population import model_structure
from evolbrian.errors import SettingError, unknown_name
from evolbrian.model import Neuron
from evolbrian.model.ports import Connected, Port, connect, extend
from evolbrian.model.quantities import as_quantity
from evolbrian.model.timed import lasting
from evolbrian.simulation.stages import Stage
from evolbrian.simulation.stimuli import (
    Samples,
    Setting,
    Stimulus,
    as_stimuli,
    share_between,
    steps_until,
)
from evolbrian.simulation.timing import Timing

_STAGE = ("stage_start", "stage_stop")
_MOST_KNOWN = 32
_known_joinings: dict[str, Connected] = {}


class Applied(NamedTuple):
    """A stimulus, and when it acts."""

    stimulus: Stimulus
    span: tuple[float, float] | None = None  # in seconds; None is the whole run
    alias: str | None = None  # what a sweep may call its amplitude


@dataclass(frozen=True)
class Stimulated:
    """`neuron` has the stimuli's parameters too, under names such as `stimulus_amplitude`."""

    bare: Neuron
    neuron: Neuron
    code: str  # runs at the start of each step
    start_code: str
    values: tuple[str, ...]  # the variables that the code writes
    stimuli: dict[str, Applied]  # by the prefix of their names
    samples: dict[str, Samples]  # by the name under which the code reads them
    aliases: dict[str, str]  # what a sweep may call a parameter
    totals: dict[str, str]  # what to record for a parameter that is stimulated

    def dimensions_to_sweep(self, name: str) -> Any:
        if name not in self.aliases:
            raise SettingError(unknown_name("parameter to sweep", name, self.aliases))
        parameter, neuron = self.aliases[name], self.neuron
        if parameter not in (*neuron.identifiers, *neuron.states, *get_identifiers(self.code)):
            raise SettingError(f"Sweeping {name} would change nothing: the model does not use it.")
        return neuron.dimensions(parameter)

    def swept(self, columns: dict[str, Quantity]) -> "Stimulated":
        """The same with one value a cell for some parameters."""
        values = {self.aliases[name]: column for name, column in columns.items()}
        return replace(self, neuron=self.neuron.with_parameters(**values))

    def check_values(self, dt: float) -> None:
        for prefix, applied in self.stimuli.items():
            own = {
                name.removeprefix(prefix): np.asarray(value)
                for name, value in self.neuron.parameters.items()
                if name.startswith(prefix)
            }
            applied.stimulus.check_values(own, dt)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            stimulus.to_json() | ({} if span is None else {"stage_ms": [1e3 * t for t in span]})
            for stimulus, span, _ in self.stimuli.values()
        ]


def applied_stimuli(
    neuron: Neuron, stimulus: Any, stages: Sequence[tuple[Stage, float, float]]
) -> list[Applied]:
    """Those of the whole run, then those of each stage. A stage's values become stimuli too."""
    applied = list(map(Applied, as_stimuli(stimulus)))
    settings = []
    for number, (stage, *ends) in enumerate(stages, start=1):
        span = ends[0], ends[1]
        applied += (Applied(item, span) for item in as_stimuli(stage.stimulus))
        neuron.with_parameters(**(stage.parameters or {}))  # refuses what the model would
        for name, value in (stage.parameters or {}).items():
            setting = Setting(value, name, is_state=name in neuron.states)
            settings.append(Applied(setting, span, f"stage{number}_{name}"))
    for name, timed in neuron.timed_arrays.items():
        samples = Samples(lasting(timed, stages[-1][2]), timed["dt"], target=name)
        settings.append(Applied(samples, alias=name))
    return applied + settings


def stimulate(neuron: Neuron, applied: Sequence[Applied], timing: Timing) -> Stimulated:
    parameters: dict[str, Quantity] = {}
    ports, holds = [], defaultdict(list)
    short_names: dict[str, list[str]] = defaultdict(list)
    code, start_code, by_prefix, samples, values = [], [], {}, {}, []
    is_alone = sum(item.alias is None for item in applied) == 1
    for number, (stimulus, span, alias) in enumerate(applied, start=1):
        prefix = "stimulus_" if is_alone and number == 1 else f"stimulus{number}_"
        by_prefix[prefix] = applied[number - 1]
        target = _target(neuron, stimulus)
        dimensions = neuron.dimensions(target)
        start, stop = span or (0.0, timing.duration)
        own = stimulus.defaults((stop - start) * second) | stimulus.parameters | {"value": 0}
        for name, value in own.items():
            label = f"{name} of {type(stimulus).__name__}, which is added to {target},"
            wanted = stimulus.dimensions.get(name, dimensions)
            parameters[prefix + name] = as_quantity(label, value, wanted, SettingError)
            if name != "value":
                short_names[alias or name].append(prefix + name)
                short_names[prefix + name].append(prefix + name)
        if isinstance(stimulus, Samples):
            as_quantity("The array stimulus", stimulus.values.ravel()[:1], dimensions, SettingError)
            samples[f"_{prefix}samples"] = stimulus.spanning(start, stop, timing.interval)
        names = {name: prefix + name for name in own}
        names |= {"samples": f"_{prefix}samples", "target": target}
        values.append(expression := f"{prefix}value")
        if span is not None:
            begins, ends, share = (prefix + name for name in (*_STAGE, "share"))
            parameters |= {begins: start * second, ends: stop * second, share: Quantity(0.0)}
            code.append(f"{share} = {share_between(begins, ends)}")
            names["t"] = f"(t - {begins})"
            names["t_in_timesteps"] = f"(t_in_timesteps - {steps_until(begins)})"
            values.append(share)
            expression += "" if stimulus.is_instant else f"*{share}"
        code.append(_renamed(stimulus.code, names))
        start_code.append(_renamed(stimulus.start_code, names))
        if stimulus.mode == "hold":
            holds[target].append((expression, stop - start))
        else:
            ports.append(Port(target, expression, stimulus.mode))
    for target, parts in holds.items():
        if abs(sum(length for _, length in parts) - timing.duration) > timing.dt / 2:
            raise SettingError(f"{target} must be held by one stimulus at a time, in every stage.")
        ports.append(Port(target, " + ".join(expression for expression, _ in parts), "hold"))

    aliases = {name: full[0] for name, full in short_names.items() if len(full) == 1}
    aliases |= {name: name for name in (*neuron.parameters, *neuron.states)}
    model, jumps, totals = _joined(neuron, parameters, ports)
    each_step, at_start = "\n".join([*code, jumps]), "\n".join(start_code)
    return Stimulated(
        neuron, model, each_step, at_start, tuple(values), by_prefix, samples, aliases, totals
    )


def _joined(neuron: Neuron, parameters: dict[str, Quantity], ports: list[Port]) -> Connected:
    """The model with these. Checking it takes longer than a short run, so a loop does that once."""
    if not ports:
        return Connected(neuron, "", {})
    units = {name: value.dim for name, value in parameters.items()}
    key = repr((neuron.arguments() | model_structure(neuron), units, ports))
    if (joined := _known_joinings.get(key)) is None:
        if len(_known_joinings) >= _MOST_KNOWN:
            _known_joinings.clear()
        joined = _known_joinings[key] = connect(extend(neuron, "", parameters), ports, latched=True)
    starts = {name: value for name, value in neuron.initial.items() if not isinstance(value, str)}
    values = {name: starts[name] for name in starts.keys() & joined.neuron.states}
    return joined._replace(
        neuron=joined.neuron.with_parameters(**neuron.parameters | values | parameters)
    )


def _renamed(code: str, names: dict[str, str]) -> str:
    """All at once: a model's own name, which `target` brings in, may be one of the others."""
    marks = {name: f"_mark_{number}" for number, name in enumerate(names)}
    marked = word_substitute(code, marks)
    return str(word_substitute(marked, {marks[name]: new for name, new in names.items()}))


def _target(neuron: Neuron, stimulus: Stimulus) -> str:
    target = stimulus.target or neuron.input
    known = [*neuron.parameters, *(neuron.states if stimulus.mode != "add" else ())]
    if target is None or target not in known:
        raise SettingError(
            f"{unknown_name('stimulus target', target, known)} Name one with target=..."
        )
    return target
