"""A run as a sequence of stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from brian2 import second

from evolbrian.errors import SettingError
from evolbrian.model.quantities import positive_setting


@dataclass(frozen=True)
class Stage:
    """A part of a run. Give a list of them as the duration.

    Args:
        stimulus: What is applied during this stage alone. Its times count from the stage's start.
        parameters: Values that hold during this stage alone. A state variable is set at its start.
    """

    duration: Any
    stimulus: Any = None
    parameters: Mapping[str, Any] | None = None


def as_stages(duration: Any) -> list[tuple[Stage, float, float]]:
    """Each stage with its start and stop in seconds. A plain duration is one stage."""
    stages = list(duration) if isinstance(duration, list | tuple) else [duration]
    if not stages or (len(stages) > 1 and not all(isinstance(item, Stage) for item in stages)):
        raise SettingError(f"duration must be one time, or a list of stages, not {duration!r}.")
    stages = [item if isinstance(item, Stage) else Stage(item) for item in stages]
    stops = list(accumulate(positive_setting("duration", item.duration, second) for item in stages))
    return list(zip(stages, [0.0, *stops], stops, strict=False))
