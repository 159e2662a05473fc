"""Silence some of a group's cells: they go on as before, but only their reset sees their spikes."""

from typing import Any

import numpy as np
from brian2 import BrianObject
from brian2.core.variables import Variables

from evolbrian.codegen.blocks import Block


def silence(group: Any) -> tuple[Any, list[BrianObject]]:
    """The variable that says which cells are active, and the objects that act on it."""
    sender = group.thresholder["spike"] if hasattr(group, "thresholder") else group
    hide = _Filter(group, "hide", sender, 0.5)
    hide.variables.add_array("active", size=len(group), dtype=bool, values=np.ones(len(group)))
    hide.variables.add_array("hidden", size=1, dtype=np.int32)
    hide.variables.add_reference("_spikespace", group)
    objects = [hide]
    if reset := getattr(group, "resetter", {}).get("spike"):
        objects += [_Filter(group, "show", reset, -0.5), _Filter(group, "conceal", reset, 0.5)]
    for item in objects:
        item.block = Block(
            item, "silencing", {"action": item.action}, hide.variables, {}, {}, [], []
        )
    return hide.variables["active"], [*objects]


class _Filter(BrianObject):
    """`hide` moves the silent cells to the end of the spikes, and no longer counts them.

    `show` counts them again, until `conceal`. templates/groups.h has the compiled form.
    """

    block: Block

    def __init__(self, group: Any, action: str, beside: BrianObject, offset: float) -> None:
        name = f"{group.name}_{action}_silent"
        super().__init__(
            clock=group.clock, when=beside.when, order=beside.order + offset, name=name
        )
        self.group, self.action, self.variables = group, action, Variables(self)

    def run(self) -> None:
        active, hidden, spikes = (
            self.block.variables[name].get_value() for name in ("active", "hidden", "_spikespace")
        )
        if self.action == "hide":
            fired = spikes[: spikes[-1]]
            hidden[0] = np.count_nonzero(is_silent := ~active[fired])
            fired[:] = fired[np.argsort(is_silent, kind="stable")]
        spikes[-1] += hidden[0] if self.action == "show" else -hidden[0]
