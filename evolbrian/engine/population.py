"""Turn a model's `NeuronGroup` into a batch of trials that one fused code object advances."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from brian2 import Group, NeuronGroup, Quantity, prefs

from evolbrian.codegen.step import Frame, StepCode, step_of
from evolbrian.engine.program import Assembly, Plan
from evolbrian.engine.step import Step
from evolbrian.model import Neuron
from evolbrian.model.group import on_gpu
from evolbrian.model.quantities import unit_name
from evolbrian.synapses.intake import STRETCH, Intake
from evolbrian.synapses.projection import BURST

TRIALS = "control._trials"  # how many trials of the batch are in use
KEYS = ("control._key_a", "control._key_b")
TALLY = "control._tally"
HISTORY = "_history"


def model_structure(neuron: Neuron) -> dict[str, Any]:
    """The model without its values: only whether each is one number or an array matters."""
    arguments = neuron.arguments()
    for table in ("parameters", "initial"):
        arguments[table] = {
            name: value if isinstance(value, str) else (value.ndim > 0, unit_name(value.dim))
            for name, value in arguments[table].items()
        }
    unused = {"name", "dt", "max_dt", "input_scale", "constraints", "written_units", "group_dt"}
    unused.add("timed_arrays")  # they arrive as stimuli
    return {key: value for key, value in arguments.items() if key not in unused}


def model_values(neuron: Neuron, group: str) -> dict[str, np.ndarray]:
    """Parameters and initial values, by the name of their array in the program."""
    starts = {f"_start_{name}": value for name, value in neuron.initial.items()}
    return {
        f"{group}.{name}": np.asarray(value).reshape(-1)
        for name, value in (neuron.parameters | starts).items()
        if isinstance(value, Quantity)
    }


def model_operations(neuron: Neuron, more_code: str = "", method: str | None = None) -> int:
    """Roughly the arithmetic operations of one step of one neuron."""
    equations = " ".join(str(item.expr) for item in neuron.equations.values())
    code = f"{equations} {neuron.reset} {more_code}"
    weights = {r"[-+*/]": 1, r"\w\(": 3, r"\b(xi|xi_\w+|randn?|poisson)\b": 25}
    operations = sum(weight * len(re.findall(sign, code)) for sign, weight in weights.items())
    stages = {"rk2": 2, "heun": 2, "milstein": 2, "exponential_euler": 3, "rk4": 4}
    return (20 if neuron.refractory else 10) + operations * stages.get(
        method or neuron.method or "", 1
    )


class Links(NamedTuple):
    """How a layer is tied to the others."""

    tally_column: int  # where its spikes are counted
    watched: str | None = None  # a counter that is read after each step; `HISTORY` keeps a stretch
    intake: Intake | None = None  # how it gathers its own input, if it does
    sources: Sequence[NeuronGroup] = ()


class Batch:
    """Adds the populations of a plan to an assembly.

    On the GPU, each runs a stretch of steps at a time, unless they have to keep `in_step`.
    """

    def __init__(
        self, plan: Plan, assembly: Assembly, tally_columns: int = 0, *, in_step: bool = False
    ) -> None:
        self.plan, self.assembly = plan, assembly
        assembly.stretch = STRETCH if on_gpu() and not in_step else 1
        self.sites = itertools.count()
        self.control = NeuronGroup(1, "", clock=assembly.clock, name="control", namespace={})
        self.control.state_updater.active = False
        assembly.objects.append(self.control)
        self.add_array(self.control, "_trials", 1, np.int32)
        for name in ("_key_a", "_key_b"):
            self.add_array(self.control, name, plan.batch, np.int32)
        if tally_columns:
            self.add_array(self.control, "_tally", tally_columns, np.int64, rows=plan.window)

    def add_array(
        self, group: Group, name: str, width: int, dtype: Any = None, rows: int = 1, **options: Any
    ) -> None:
        dtype = dtype or prefs.core.default_float_dtype
        group.variables.add_array(name, size=rows * width, dtype=dtype, **options)
        self.assembly.expose(group, name, rows=rows)

    def prepare(self, group: NeuronGroup) -> None:
        """Give the group the indices that `Step` defines."""
        for index in ("_trial_idx", "_neuron_idx", "_window_idx", "_row_idx", "_stretch_idx"):
            group.variables.add_auxiliary_variable(index, dtype=np.int32)
            group.variables[index].unique = True
        group.variables.add_reference("_dt", self.assembly.clock, "dt", index="0")
        for name in ("_key_a", "_key_b"):
            group.variables.add_reference(name, self.control, name, index="_trial_idx")

    def fuse(self, group: NeuronGroup, neuron: Neuron, frame: Frame, links: Links) -> None:
        """Add a layer of a network, with the outputs that others read from it."""
        stretch = self.assembly.stretch
        outputs = {"_fired": ("_spiked", np.uint32 if stretch > 1 else bool)}
        if links.watched and stretch > 1:
            outputs[HISTORY] = (links.watched, frame.counters[links.watched][1])
        self.add(group, neuron, step_of(neuron, replace(frame, outputs=outputs), self.sites), links)

    def add(
        self, group: NeuronGroup, neuron: Neuron, code: StepCode, links: Links | None = None
    ) -> None:
        """Replace the group's code objects by one that starts a trial and one that advances it."""
        self._declare(group, neuron, code)
        arrays: dict[str, tuple[Group, str]] = {"_trials": (self.control, "_trials")}
        layout: dict[str, Any] = {"size": len(group) // self.plan.batch, "window": self.plan.window}
        layout["granule"] = self.plan.granule
        starter = Step(
            group, code.start, arrays, only_at_start=True, **layout,
            when="before_start", order=-100, name=f"{group.name}_start",
        )  # fmt: skip
        if links is not None:
            arrays = arrays | self._linked_arrays(group, links)
            arrays |= {"_burst": (group, BURST)} if BURST in neuron.states else {}
            layout |= {"column": links.tally_column, "intake": links.intake}
        updater = group.state_updater
        stepper = Step(
            group, code.advance, arrays, **layout, stretch=self.assembly.stretch,
            when=updater.when, order=updater.order, name=f"{group.name}_step",
        )  # fmt: skip
        for replaced in group.contained_objects:
            replaced.active = False
        group.contained_objects.extend([starter, stepper])
        self.assembly.objects.append(group)

    def _declare(self, group: NeuronGroup, neuron: Neuron, code: StepCode) -> None:
        for name in neuron.parameters:
            self.assembly.expose(group, name)
        for name in neuron.states:
            self.assembly.expose(group, name, is_state=neuron.equations[name].var_type == "float")
        for name, value in neuron.initial.items():
            if not isinstance(value, str):
                width = len(group) if value.ndim else 1
                self.add_array(group, f"_start_{name}", width, scalar=not value.ndim)
        for name, dtype in code.scalars.items():
            self.add_array(group, name, 1, dtype, scalar=True)
        for name, dtype in code.stored.items():
            if name == HISTORY:
                rows = self.assembly.stretch
                self.add_array(group, name, len(group), dtype, rows, index="_stretch_idx")
            elif name.startswith("_trace_"):
                self.add_array(group, name, len(group), dtype, self.plan.window, index="_row_idx")
            elif name not in group.variables:
                self.add_array(group, name, len(group), dtype)

    def _linked_arrays(self, group: NeuronGroup, links: Links) -> dict[str, tuple[Group, str]]:
        arrays: dict[str, tuple[Group, str]] = {}
        if (intake := links.intake) is not None:
            for name, length, dtype in intake.arrays(self.plan.batch):
                self.add_array(group, name, length, dtype)
                arrays[name] = (group, name)
            arrays |= {f"_spikes_{k}": (item, "_fired") for k, item in enumerate(links.sources)}
            arrays |= {name: (group, name) for name in intake.variables}
        owned = {"_fired", "_fan_out"} & group.variables.keys()
        owned |= set() if on_gpu() else {"_spikespace"}
        arrays |= {name: (group, name) for name in sorted(owned)}
        return arrays | {"_tally": (self.control, "_tally")}
