"""The code object that runs fused code over a batch, and lists the spikes."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from brian2 import Group, NeuronGroup, prefs

from evolbrian.codegen.functions import NAMESPACE
from evolbrian.codegen.fusion import Block
from evolbrian.engine.numpy_steps import stepping
from evolbrian.engine.registers import in_registers
from evolbrian.synapses.intake import Intake
from evolbrian.synapses.runner import TemplateRunner

_LITERAL = re.compile(r"(?<![\w.])(\d+\.\d*(e[-+]?\d+)?|\d+e[-+]?\d+)(?![\w.])")


def _typed_literals(code: str) -> str:
    """In float32, one double literal would turn the whole expression into double arithmetic."""
    return _LITERAL.sub(r"\1f", code) if prefs.core.default_float_dtype == np.float32 else code


class Step(TemplateRunner):
    """Runs `code` on the `size` neurons of each trial that is in use.

    Besides `_idx`, arrays can be indexed by `_trial_idx`, `_neuron_idx` (within the trial),
    `_window_idx` (the step within the window) and `_row_idx` (that step's row, at this neuron).

    With `_fired` among `arrays`, it fills `_spikespace` and writes the number of spikes to
    `column` of the table `_tally`; with `_fan_out`, the number of their synapses to the next.

    On the GPU, a call runs up to `stretch` steps, `_stretch_idx` is a step's row among these, and
    `_fired` has a bit for each. With an `intake`, the group also gathers its own input.
    """

    template_package = __package__

    def __init__(
        self,
        group: NeuronGroup,
        fused: Block,
        arrays: dict[str, tuple[Group, str]],
        *,
        size: int,
        window: int,
        granule: int,
        only_at_start: bool = False,
        column: int = 0,
        stretch: int = 1,
        intake: Intake | None = None,
        **options: Any,
    ) -> None:
        self.size, self.window, self.column = size, window, column
        self.only_at_start = only_at_start
        code = fused.text
        layout = {"size": size, "window": window, "column": column, "only_at_start": only_at_start}
        super().__init__(
            group,
            "step",
            arrays,
            code=code,
            user_code="",
            override_conditional_write=["not_refractory"],  # the fused code selects by itself
            template_kwds={
                **layout,
                "typed_literals": _typed_literals,
                "in_registers": in_registers,
                "granule": granule,
                "stretch": stretch,
                "intake": intake or Intake(),
                "by_trial": size > 1 and "_neuron_idx" in code,
            },
            **options,
        )
        for name, dtype in fused.dtypes.items():
            self.variables.add_auxiliary_variable(name, dtype=dtype)

    def before_run(self, run_namespace: Any) -> None:
        super().before_run(NAMESPACE)
        if self.is_runtime and self.codeobj is not None:
            trial, neuron = np.divmod(np.arange(len(self.group), dtype=np.int32), self.size)
            self.codeobj.namespace.update(_trial_idx=trial, _neuron_idx=neuron)
            self._stepping = stepping(self.codeobj, self.window, len(self.group))

    def numpy_calls(self) -> list[Callable[[], None]]:
        if self.codeobj is None:
            return []
        advance = self._stepping().__next__
        if self.only_at_start:
            if not self.timestep:
                advance()
            return []
        return [advance, self._list_spikes] if "_fired" in self.variables else [advance]

    def _list_spikes(self) -> None:
        spikes = np.flatnonzero(self.array("_fired")[: self.array("_trials")[0] * self.size])
        spikespace = self.array("_spikespace")
        spikespace[: len(spikes)], spikespace[-1] = spikes, len(spikes)
        tally = self.array("_tally").reshape(self.window, -1)[
            self.timestep % self.window, self.column :
        ]
        if "_burst" in self.variables:
            spikes = np.repeat(spikes, self.array("_burst")[spikes].astype(int))
        tally[0] = len(spikes)
        if "_fan_out" in self.variables:
            tally[1] = self.array("_fan_out")[spikes % self.size].sum()
