"""A model as a Brian2 `NeuronGroup`."""

from collections.abc import Collection, Iterable
from typing import Any

from brian2 import (
    BrianObject,
    Equations,
    NeuronGroup,
    Quantity,
    TimedArray,
    defaultclock,
    get_device,
    second,
)
from brian2.devices.device import all_devices
from brian2.equations.equations import PARAMETER, SingleEquation

from evolbrian.errors import ModelError, SettingError, check_integer, unknown_name
from evolbrian.model.definition import Definition
from evolbrian.model.methods import state_updater

_BRIANS_DT = 1e-4


def on_gpu() -> bool:
    return bool(get_device() is all_devices.get("cuda_standalone"))


def shareable(neuron: Definition, wanted: Iterable[str] | bool) -> set[str]:
    """The parameters that a group run by Brian2's own templates stores only once."""
    if on_gpu():  # brian2cuda's reset template can declare a shared variable twice
        return set()
    return neuron.single_valued if wanted is True else set(wanted or ())


def declare_group(
    neuron: Definition, n: int, *, shared: Collection[str], **options: Any
) -> NeuronGroup:
    """The group's structure, with no value assigned yet."""
    for name in set(shared) - neuron.parameters.keys():
        raise ModelError(unknown_name("parameter", name, neuron.parameters))

    for name in options.keys() & {"model", "threshold", "reset", "refractory", *neuron.parameters}:
        raise ModelError(f"{name} belongs to the model: give it where that is made, not to group.")

    equations = dict(neuron.equations)
    # A shared subexpression may only read shared variables, and any parameter may now vary.
    for name in neuron.equations.subexpr_names:
        old = equations[name]
        flags = [flag for flag in old.flags if flag != "shared"]
        equations[name] = SingleEquation(old.type, name, old.dim, old.var_type, old.expr, flags)
    for name, value in neuron.parameters.items():
        kind = equations[name].var_type if name in equations else "float"
        flags = ["shared"] if name in shared else []
        equations[name] = SingleEquation(PARAMETER, name, value.dim, kind, flags=flags)

    method = options.pop("method", neuron.method)
    defaults: dict[str, Any] = {
        "method": state_updater(method) if isinstance(method, str | None) else method,
        "namespace": {},
    }
    group = NeuronGroup(
        check_integer("n", n),
        Equations(list(equations.values())),
        threshold=neuron.threshold,
        reset=neuron.reset or ("" if neuron.threshold else None),
        refractory=neuron.refractory or False,
        **(defaults | options),
    )
    if neuron.bounds:
        clips = (
            f"{name} = clip({name}, {low or '-inf'}, {high or 'inf'})"
            for name, (low, high) in neuron.bounds.items()
        )
        bounds = group.run_regularly("\n".join(clips), when="after_resets", name=bounds_name(group))
        bounds.check_units = False  # checked with the model; `inf` has no unit
    check_time_step(neuron, float(group.clock.dt))
    group.contained_objects.append(Origin(neuron, group))
    return group


def drive_timed_arrays(neuron: Definition, group: NeuronGroup) -> None:
    for name, timed in neuron.timed_arrays.items():
        if (values := timed["values"]).ndim == 2 and values.shape[1] != len(group):
            raise ModelError(f"{name} has {values.shape[1]} columns for {len(group)} neurons.")
        group.namespace[f"{name}_values"] = TimedArray(values, timed["dt"])
        code = f"{name} = {name}_values(t{', i' * (values.ndim == 2)})"
        group.run_regularly(code, when="before_start", order=-1, name=f"{group.name}_timed_{name}")


def is_own_runner(group: NeuronGroup, runner: BrianObject) -> bool:
    """Whether it carries out a part of the model that the group was made from."""
    return bool(runner.name == bounds_name(group) or runner.name.startswith(f"{group.name}_timed_"))


def bounds_name(group: NeuronGroup) -> str:
    return f"{group.name}_bounds"


def timing(dt: Quantity | None) -> dict[str, Any]:
    """The option for a model's step. A default clock that the user made finer takes its place."""
    default = float(defaultclock.dt)
    if dt is None or default == float(dt) or _BRIANS_DT != default < float(dt):
        return {}
    return {"dt": dt}


def assign_values(neuron: Definition, group: NeuronGroup) -> None:
    """Set parameters and initial values: numbers first, since expressions may read them."""
    values = {**neuron.parameters, **neuron.initial}
    for name, start in neuron.initial.items():  # an expression would take a compilation
        if isinstance(start, str) and start in neuron.parameters:
            values[name] = neuron.parameters[start]
    for name, value in sorted(values.items(), key=lambda item: isinstance(item[1], str)):
        if isinstance(value, Quantity) and value.ndim:
            value = value.reshape(-1)
            if value.size != group.variables[name].size:
                raise ModelError(f"{name} has {value.size} values for {len(group)} neurons.")
        getattr(group, name).set_item(slice(None), value, namespace={})


def check_time_step(neuron: Definition, dt: float) -> None:
    if neuron.max_dt is not None and dt > float(neuron.max_dt) * (1 + 1e-9):
        raise SettingError(
            f"{neuron.name} needs a time step of at most {neuron.max_dt}, not {dt * second}."
        )


class Origin(BrianObject):
    """A group's model. It checks the time step at each run, because a clock can be changed."""

    def __init__(self, model: Definition, group: NeuronGroup) -> None:
        super().__init__(clock=group.clock, name=f"{group.name}_model")
        self.model = model

    def before_run(self, run_namespace: Any) -> None:
        check_time_step(self.model, float(self.clock.dt))
