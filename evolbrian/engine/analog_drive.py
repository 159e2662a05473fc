"""The code object that weighs analog input on the GPU, where the host would keep it waiting."""

import math
from collections.abc import Sequence

import numpy as np
from brian2 import Group, NeuronGroup

from evolbrian.engine.population import Batch
from evolbrian.synapses.runner import TemplateRunner
from evolbrian.synapses.wiring import Wiring

ANALOG = "_analog"  # the array of the control group that holds the input
_TRIALS_A_THREAD = 8


class AnalogDrive(TemplateRunner):
    """Fills the array `drive` of `group` as trials start or, unless it `is_steady`, at each step.

    It sums in float64: `drive`_base, and the input through each of `drive`_weights_0, ...
    """

    template_package = __package__

    def __init__(
        self,
        batch: Batch,
        group: NeuronGroup,
        drive: str,
        wirings: Sequence[Wiring],
        is_steady: bool,
    ) -> None:
        size = len(group) // batch.plan.batch
        arrays: dict[str, tuple[Group, str]] = {"_drive": (group, drive)}
        arrays[ANALOG] = (batch.control, ANALOG)
        owned = {f"_weights_{k}": math.prod(item.packed_shape) for k, item in enumerate(wirings)}
        for name, length in (owned | {"_base": size}).items():
            batch.add_array(group, drive + name, length, np.float64)
            arrays[name] = (group, drive + name)
        super().__init__(
            group,
            "analog_drive",
            arrays,
            template_kwds={
                "wirings": wirings,
                "size": size,
                "together": _TRIALS_A_THREAD,
                "rows": group.variables[drive].size // len(group),
                "is_steady": is_steady,
            },
            when="start",
            name=f"{group.name}_{drive}",
        )
