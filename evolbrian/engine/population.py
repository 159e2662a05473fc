"""Turn a model's `NeuronGroup` into a batch of trials that one fused code object advances."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from brian2 import Group, NeuronGroup, Quantity, prefs
from brian2.equations.equations import PARAMETER
from brian2.groups.group import CodeRunner
from brian2.groups.neurongroup import Resetter, StateUpdater, Thresholder
from brian2.stateupdaters.base import UnsupportedEquationsException

from evolbrian.engine.fusion import FusedCode
from evolbrian.engine.program import Assembly, Plan
from evolbrian.engine.step import Step
from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.model.checks import blaming
from evolbrian.model.group import on_gpu
from evolbrian.model.quantities import unit_name
from evolbrian.synapses.intake import STRETCH, Intake

SPIKES = "spikes"  # the name under which spikes are recorded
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
    return {key: value for key, value in arguments.items() if key not in unused}


def model_values(neuron: Neuron, group: str) -> dict[str, np.ndarray]:
    """Parameters and initial values, by the name of their array in the program."""
    starts = {f"_start_{name}": value for name, value in neuron.initial.items()}
    return {
        f"{group}.{name}": np.asarray(value).reshape(-1)
        for name, value in (neuron.parameters | starts).items()
        if isinstance(value, Quantity)
    }


def model_operations(neuron: Neuron, more_code: str = "") -> int:
    """Roughly the arithmetic operations of one step of one neuron."""
    equations = " ".join(str(item.expr) for item in neuron.equations.values())
    code = f"{equations} {neuron.reset} {more_code}"
    weights = {r"[-+*/]": 1, r"\w\(": 3, r"\b(xi|xi_\w+|randn?|poisson)\b": 25}
    operations = sum(weight * len(re.findall(sign, code)) for sign, weight in weights.items())
    stages = {"rk2": 2, "heun": 2, "milstein": 2, "exponential_euler": 3, "rk4": 4}
    return (20 if neuron.refractory else 10) + operations * stages.get(neuron.method or "", 1)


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

    def fuse(
        self,
        group: NeuronGroup,
        neuron: Neuron,
        *,
        record: Sequence[str] = (),
        counters: dict[str, tuple[str, Any]] | None = None,
        start_code: str = "",
        tally_column: int | None = None,
        watched: str | None = None,
        intake: Intake | None = None,
        sources: Sequence[NeuronGroup] = (),
    ) -> None:
        """Replace the group's code objects by one that starts a trial and one that advances it.

        Args:
            record: Variables to keep in `_trace_NAME`, as they are before each update.
            counters: Arrays to add to after each step, with the expression and its type.
            tally_column: Where to count spikes; given for groups that others read spikes from.
            watched: A counter that others read after each step. A stretch keeps it in `HISTORY`.
            intake, sources: For a group that gathers its own input, how and from which groups.
        """
        size, stretch = len(group) // self.plan.batch, self.assembly.stretch
        counters = counters or {}
        for name in neuron.parameters:
            self.assembly.expose(group, name)
        for name in neuron.states:
            self.assembly.expose(group, name, is_state=neuron.equations[name].var_type == "float")
        for name, (_, dtype) in counters.items():
            self.add_array(group, name, len(group), dtype)
        for name in record:
            dtype = bool if name == SPIKES else None
            self.add_array(
                group, f"_trace_{name}", len(group), dtype, self.plan.window, index="_row_idx"
            )
        start = self._start(group, neuron, size, counters, start_code)

        arrays: dict[str, tuple[Group, str]] = {"_trials": (self.control, "_trials")}
        layout: dict[str, Any] = {"size": size, "window": self.plan.window}
        layout["granule"] = self.plan.granule
        starter = Step(
            group, start, arrays, kept=None, only_at_start=True, **layout,
            when="before_start", order=-100, name=f"{group.name}_start",
        )  # fmt: skip
        step = self._advance(group, neuron, size, record)
        for name, (expression, _) in counters.items():
            step.run(f"{name} += {expression}")
        kept = {*neuron.states, *counters, *(f"_trace_{name}" for name in record)}
        if watched and stretch > 1:
            dtype = group.variables[watched].dtype
            self.add_array(group, HISTORY, len(group), dtype, stretch, index="_stretch_idx")
            step.run(f"{HISTORY} = {watched}")
            kept.add(HISTORY)
        if intake is not None:
            for name, length, dtype in intake.arrays(self.plan.batch):
                self.add_array(group, name, length, dtype)
                arrays = arrays | {name: (group, name)}
            arrays = arrays | {f"_spikes_{k}": (item, "_fired") for k, item in enumerate(sources)}
            arrays |= {name: (group, name) for name in intake.variables}
        if tally_column is not None:
            dtype = np.uint32 if stretch > 1 else bool
            group.variables.add_array("_fired", size=len(group), dtype=dtype)
            step.run("_fired = _spiked")
            kept.add("_fired")
            owned = {"_fired", "_fan_out"} & group.variables.keys()
            owned |= set() if on_gpu() else {"_spikespace"}
            arrays = arrays | {name: (group, name) for name in sorted(owned)}
            arrays["_tally"] = (self.control, "_tally")
        updater = group.state_updater
        stepper = Step(
            group, step, arrays, kept=kept, column=tally_column or 0, **layout,
            stretch=stretch, intake=intake,
            when=updater.when, order=updater.order, name=f"{group.name}_step",
        )  # fmt: skip
        for replaced in group.contained_objects:
            replaced.active = False
        group.contained_objects.extend([starter, stepper])
        self.assembly.objects.append(group)

    def _start(
        self, group: NeuronGroup, neuron: Neuron, size: int, counters: Iterable[str], more: str
    ) -> FusedCode:
        start = FusedCode(group, self.sites, size)
        latched = (
            name
            for name, equation in group.equations.items()
            if equation.type == PARAMETER and name not in neuron.parameters
        )
        values = dict.fromkeys([*neuron.states, *latched, *counters], "0")
        if neuron.refractory is not None:
            values |= {"lastspike": "-1e4", "not_refractory": "True"}
        expressions = []
        for name, value in neuron.initial.items():
            if isinstance(value, str):
                expressions.append(f"{name} = {value}")
            else:
                width = len(group) if value.ndim else 1
                self.add_array(group, f"_start_{name}", width, scalar=not value.ndim)
                values[name] = f"_start_{name}"
        lines = [*(f"{name} = {value}" for name, value in values.items()), *expressions, more]
        start.run("\n".join(lines), respect_clamps=False)
        return start

    def _advance(
        self, group: NeuronGroup, neuron: Neuron, size: int, record: Sequence[str]
    ) -> FusedCode:
        step = FusedCode(group, self.sites, size)
        slots = [
            f"{side}{slot}"
            for slot in self.assembly.network().schedule
            for side in ("before_", "", "after_")
        ]
        runners = [item for item in group.contained_objects if isinstance(item, CodeRunner)]
        spiked = step.value("False")
        for runner in sorted(runners, key=lambda item: (slots.index(item.when), item.order)):
            if isinstance(runner, StateUpdater):
                step.run("\n".join(f"_trace_{name} = {name}" for name in record if name != SPIKES))
            code = _abstract_code(runner, neuron)
            if isinstance(runner, Resetter):
                step.run(code, spiked, respect_clamps=False)
            else:
                step.run(code)
            if isinstance(runner, Thresholder):
                spiked = step.value("_cond")
                if neuron.refractory is not None:
                    step.run("not_refractory = False; lastspike = t", spiked)
        step.assign("_spiked", spiked)
        if SPIKES in record:
            step.run(f"_trace_{SPIKES} = _spiked")
        return step


def _abstract_code(runner: CodeRunner, neuron: Neuron) -> str:
    if (neuron.method or "").startswith("gsl"):
        raise ModelError("GSL methods work only in a group of your own: choose one such as rk4.")
    with blaming(f"the integration of {neuron.name}"):
        try:
            runner.update_abstract_code(run_namespace={})
        except UnsupportedEquationsException as error:
            raise ModelError(f"{error} Choose another `method`.") from None
    return str(runner.abstract_code)
