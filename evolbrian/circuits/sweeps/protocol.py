"""What a call of `simulate` asks of a circuit, apart from the circuit itself."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from brian2 import Quantity
from brian2.utils.stringtools import get_identifiers

from evolbrian.errors import SettingError
from evolbrian.simulation.stages import Stage
from evolbrian.simulation.stimuli import Stimulus, as_stimuli

_NAME = re.compile(r"(?:(\w+)\s*(?:\[\s*(-?\d+)?\s*(:)?\s*(-?\d+)?\s*\])?\.)?([A-Za-z]\w*)")


class Name(NamedTuple):
    """Such as "v", of every object that has one, "cells.v", or "cells[:100].v"."""

    owner: str | None
    cells: slice | None
    variable: str

    @classmethod
    def parse(cls, text: Any) -> "Name":
        if not (match := isinstance(text, str) and _NAME.fullmatch(text.strip())):
            raise SettingError(f'{text!r} is not a name such as "tau", "cells.v" or "cells[:9].v".')
        owner, first, colon, last, variable = match.groups()
        start, stop = (None if part is None else int(part) for part in (first, last))
        if colon:
            return cls(owner, slice(start, stop), variable)
        return cls(owner, None if start is None else slice(start, start + 1 or None), variable)


class Applied(NamedTuple):
    stimulus: Stimulus
    prefix: str  # of its names in the code
    stage: int | None  # None is the whole run
    start: float
    stop: float


@dataclass(frozen=True)
class Protocol:
    stages: list[tuple[Stage, float, float]]
    stimulus: Any
    values: Mapping[str, Any]  # set before the first stage
    swept: Mapping[str, Quantity]  # all the values that each name takes
    namespace: Mapping[str, Any]  # for the names that the circuit's code does not define
    record: tuple[str, ...] | None  # the monitors to keep; None is all
    spike_times: bool
    measure: Callable[[Any], Any] | None

    @property
    def duration(self) -> float:
        return self.stages[-1][2]

    @cached_property
    def stimuli(self) -> list[Applied]:
        found = [(item, None, 0.0, self.duration) for item in as_stimuli(self.stimulus)]
        staged = [
            (item, number, start, stop)
            for number, (stage, start, stop) in enumerate(self.stages)
            for item in as_stimuli(stage.stimulus)
        ]
        return [
            Applied(item, f"stimulus{number}_", stage, start, stop)
            for number, (item, stage, start, stop) in enumerate([*found, *staged], start=1)
        ]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The short names of the stimuli's parameters, where those are not in doubt."""
        full_names = defaultdict(list)
        for item in self.stimuli:
            for name in item.stimulus.defaults(Quantity(0)) | item.stimulus.parameters:
                full_names[name].append(item.prefix + name)
                full_names[f"stimulus_{name}"].append(item.prefix + name)
        return {name: full[0] for name, full in full_names.items() if len(full) == 1}

    def stage_values(self, number: int, swept: Mapping[str, Any]) -> dict[str, Any]:
        """A sweep changes the second stage's value for "cells.I" as "stage2_cells.I"."""
        given = self.stages[number][0].parameters or {}
        return {name: swept.get(f"stage{number + 1}_{name}", item) for name, item in given.items()}

    @cached_property
    def stage_aliases(self) -> set[str]:
        numbered = enumerate(self.stages, start=1)
        return {
            f"stage{k}_{name}" for k, (stage, *_) in numbered for name in stage.parameters or ()
        }

    @cached_property
    def formula_names(self) -> set[str]:
        """The names in the values that are given as text."""
        given = [self.values, *(stage.parameters or {} for stage, *_ in self.stages)]
        texts = (item for values in given for item in values.values() if isinstance(item, str))
        return {name for text in texts for name in get_identifiers(text)}

    def with_names(self, names: Mapping[str, Any]) -> "Protocol":
        return replace(self, namespace={**self.namespace, **names})
