"""A neuron model: the one place where its dynamics are written."""

import copy
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from brian2 import Equations, NeuronGroup, Quantity, StateUpdateMethod, TimedArray, second

from evolbrian.errors import ModelError, check_integer, unknown_name
from evolbrian.model.checks import check_all_used, check_model, equations_text, parse_equations
from evolbrian.model.coupling import couple
from evolbrian.model.definition import Definition
from evolbrian.model.group import (
    assign_values,
    declare_group,
    drive_timed_arrays,
    shareable,
    timing,
)
from evolbrian.model.model_file import read_model_file
from evolbrian.model.quantities import (
    as_quantity,
    from_json,
    positive_setting,
    to_json,
    unit_name,
    written_unit,
)
from evolbrian.model.syntax import parse_statements, plain_text
from evolbrian.model.timed import timed_values, without_calls
from evolbrian.model.values import check_constraints
from evolbrian.storage import PathLike

_TABLES = ("parameters", "initial", "bounds", "written_units")


class Neuron(Definition):
    """Brian2 equations, threshold and reset, with their parameters. Checked when defined.

    Args:
        equations: Brian2 equation strings.
        threshold, reset, refractory: As for `NeuronGroup`.
        parameters: Values by name: numbers, quantities, text such as "20*ms", or arrays with
            one value a neuron. A value for a state variable is its initial value. A
            `TimedArray` is read as `name(t)` or `name(t, i)`, and kept in `timed_arrays`.
        initial: Initial values of state variables, or expressions for them. The rest start at 0.
        bounds: `(low, high)` expressions by state variable, applied at the end of each step.
            Either may be None.
        constraints: Comparisons such as "tau > 0" that parameters and initial values must meet,
            whenever they are set or swept.
        written_units: The units to show parameters in; by default those of values given as text.
        method: Brian2's integration method; by default Brian2 chooses.
        dt: The time step to use by default, wherever the model runs.
        max_dt: The longest time step at which the model is valid.
        sample_dt: With no `dt`, the time between the samples of `simulate`; by default 0.1 ms.
        group_method, group_dt: The same for groups and networks alone, which cannot search for
            a step as `simulate` does.
        input: The variable that synapses add their weights to. By default the first of
            `I_syn`, `I` and `v` that the model has.
        input_scale: What a weight of 1 adds to `input`, if that has a unit.
        cluster_size, cluster_means: In a group or a layer, so many consecutive neurons form a
            cluster. With `{"u_others": "u"}`, the parameter `u_others` is then the mean of `u`
            over the other members.

    Example:
        >>> Neuron("dv/dt = (I - v)/tau : 1", "v > 1", "v = 0", parameters={"I": 2, "tau": "9*ms"})
        Neuron(I=2, tau=9. * msecond)
    """

    def __init__(
        self,
        equations: str | Equations,
        threshold: str | None = None,
        reset: str | None = None,
        refractory: Any = None,
        parameters: Mapping[str, Any] | None = None,
        *,
        initial: Mapping[str, Any] | None = None,
        bounds: Mapping[str, Any] | None = None,
        constraints: str | Iterable[str] = (),
        written_units: Mapping[str, str] | None = None,
        method: str | None = None,
        dt: Any = None,
        max_dt: Any = None,
        sample_dt: Any = None,
        group_method: str | None = None,
        group_dt: Any = None,
        input: str | None = None,
        input_scale: Any = None,
        cluster_size: int = 1,
        cluster_means: Mapping[str, str] | None = None,
        timed_arrays: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        self.name = str(name or type(self).__name__)
        given = dict(parameters or {})
        arrays = {key: item for key, item in given.items() if isinstance(item, TimedArray)}
        self.timed_arrays = {
            key: timed_values(key, item) for key, item in {**(timed_arrays or {}), **arrays}.items()
        }
        given |= {key: 0 * self.timed_arrays[key]["values"].ravel()[0] for key in self.timed_arrays}
        text = equations_text(equations) if isinstance(equations, Equations) else equations
        text, threshold, reset, refractory = (
            without_calls(code, self.timed_arrays) for code in (text, threshold, reset, refractory)
        )
        self.equations = parse_equations(text)
        self.threshold = " ".join((_code("threshold", threshold) or "").split()) or None
        self.reset = _code("reset", reset)
        self.refractory = _refractory_code(refractory)
        if self.threshold is None and (self.reset or self.refractory):
            raise ModelError("A reset or a refractory period needs a threshold.")
        self.method, self.group_method = _method(method), _method(group_method)
        self.dt, self.group_dt = _step("dt", dt), _step("group_dt", group_dt)
        self.max_dt, self.sample_dt = _step("max_dt", max_dt), _step("sample_dt", sample_dt)

        was_reset = {target for target, _ in parse_statements(self.reset or "")}
        changing = self.equations.diff_eq_names | (self.equations.parameter_names & was_reset)
        self.states = tuple(key for key in self.equations if key in changing)
        starts = {key: given.pop(key) for key in self.states if key in given}
        self.initial = self._initial_values(starts, initial or {})
        self.bounds = {key: self._bounds(key, pair) for key, pair in (bounds or {}).items()}

        for key in given.keys() & self.equations.subexpr_names:
            raise ModelError(f"{key} is defined by the equations, so it cannot be given a value.")
        declared = {key: 0 for key in sorted(self.equations.parameter_names - changing)}
        self.parameters = {
            key: as_quantity(key, value, self.equations.dimensions.get(key))
            for key, value in (declared | given).items()
        }
        self.written_units = self._written_units(given, written_units or {})
        self.constraints = _constraints(constraints)
        known = [*self.states, *self.parameters]
        if input is not None and input not in known:
            raise ModelError(unknown_name("input variable", input, known))
        self.input = input or next((key for key in ("I_syn", "I", "v") if key in known), None)
        self.input_scale = None
        if input_scale is not None and self.input is not None:
            self.input_scale = as_quantity("input_scale", input_scale, self.dimensions(self.input))
        self.cluster_size = check_integer("cluster_size", cluster_size)
        self.cluster_means = dict(cluster_means or {})
        check_model(self)
        check_constraints(self)

    def _check_state(self, name: str) -> None:
        if name not in self.states:
            raise ModelError(unknown_name("state variable", name, self.states))

    def _initial_values(
        self, numbers: Mapping[str, Any], initial: Mapping[str, Any]
    ) -> dict[str, Quantity | str]:
        values: dict[str, Quantity | str] = {}
        for name, value in {**numbers, **initial}.items():
            self._check_state(name)
            try:
                values[name] = as_quantity(name, value, self.equations[name].dim)
            except ModelError:
                if name not in initial or not isinstance(value, str):
                    raise
                values[name] = plain_text(value).strip()  # an expression, checked with the model
        return values

    def _bounds(self, name: str, pair: Any) -> tuple[str | None, str | None]:
        self._check_state(name)
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ModelError(f"The bounds of {name} must be a (low, high) pair, not {pair!r}.")
        low, high = (None if limit in (None, "") else _expression(name, limit) for limit in pair)
        return low, high

    def _written_units(self, given: Mapping[str, Any], stated: Mapping[str, str]) -> dict[str, str]:
        for name, unit in stated.items():
            as_quantity(f"The written unit of {name}", unit, self.dimensions(name))
        texts = {name: value for name, value in given.items() if isinstance(value, str)}
        units = {name: written_unit(text) for name, text in {**texts, **stated}.items()}
        return {name: unit for name, unit in units.items() if unit}

    def with_parameters(self, /, **values: Any) -> Self:
        """A copy with other values for parameters, or other initial values for state variables."""
        changed = copy.copy(self)
        for name, value in values.items():
            if name not in self.parameters and name not in self.states:
                raise ModelError(unknown_name(f"parameter of {self.name}", name, self.parameters))
            table: Any = changed.parameters if name in self.parameters else changed.initial
            table[name] = as_quantity(name, value, self.dimensions(name))
        check_constraints(changed)
        return changed

    def derive(self, **changes: Any) -> "Neuron":
        """A model with some arguments changed, and all else kept.

        `parameters`, `initial`, `bounds` and `written_units` are changed name by name, and None
        removes a name.

        Example:
            >>> from evolbrian import LIF
            >>> LIF().derive(refractory="t_ref", parameters={"t_ref": "2*ms"}).refractory
            't_ref'
        """
        arguments = self.arguments()
        for key in changes.keys() - arguments.keys():
            raise ModelError(unknown_name("argument of a model", key, arguments))
        for table in _TABLES:
            merged = {**arguments[table], **(changes.pop(table, None) or {})}
            arguments[table] = {name: value for name, value in merged.items() if value is not None}
        values, units = arguments["parameters"], arguments["written_units"]
        for name in self.parameters.keys() & units.keys():
            if name not in values or as_quantity(name, values[name]).dim != self.dimensions(name):
                del units[name]
        return Neuron(**arguments | changes)

    def for_groups(self) -> Self:
        """The model with the step and the method that it has in a group or a network."""
        if self.group_dt is None and self.group_method is None:
            return self
        fixed = copy.copy(self)
        fixed.dt, fixed.method = self.dt or self.group_dt, self.method or self.group_method
        fixed.group_dt = fixed.group_method = None
        return fixed

    def group(self, n: int, *, shared: Iterable[str] | bool = (), **options: Any) -> NeuronGroup:
        """A plain `NeuronGroup` of `n` such neurons, with each parameter as a variable.

        Parameters named in `shared` (True: all that have a single value) are stored once for
        the group. `options` go to `NeuronGroup`; without `dt` or `clock`, it has the model's step.
        """
        model = self.for_groups()
        if options.get("dt") is None and options.get("clock") is None:
            options |= timing(model.dt)
        shared = shareable(model, shared) - {*model.cluster_means, *model.timed_arrays}
        group = declare_group(model, n, shared=shared, **options)
        assign_values(model, group)
        drive_timed_arrays(model, group)
        couple(model, group)
        return group

    def arguments(self) -> dict[str, Any]:
        """The arguments that rebuild this model: `Neuron(**neuron.arguments())`."""
        names = ["threshold", "reset", "refractory", "parameters", "initial", "bounds", "method"]
        names += ["dt", "max_dt", "input", "input_scale", "cluster_size", "cluster_means", "name"]
        names += ["constraints", "written_units", "sample_dt", "group_method", "group_dt"]
        names.append("timed_arrays")
        arguments = {name: copy.copy(getattr(self, name)) for name in names}
        return {"equations": equations_text(self.equations), **arguments}

    def to_json(self) -> dict[str, Any]:
        return to_json(self.arguments())

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Neuron":
        return Neuron(**from_json(dict(stored)))

    @staticmethod
    def from_file(path: PathLike) -> "Neuron":
        """Read a TOML model file, whose keys are the arguments of `Neuron`."""
        arguments = read_model_file(path)
        try:
            check_all_used(neuron := Neuron(**arguments))
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from None
        return neuron

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Brian2 pickles a quantity with no unit as a bare array. This also serves `copy`.
        vars(self).update(state)
        self.parameters, self.initial = (
            {
                key: value if isinstance(value, str | Quantity) else as_quantity(key, value)
                for key, value in table.items()
            }
            for table in (state["parameters"], state["initial"])
        )

    def __repr__(self) -> str:
        values = (f"{name}={_show(value, repr)}" for name, value in self.parameters.items())
        return f"{self.name}({', '.join(values)})"

    def __str__(self) -> str:
        sections = {
            "equations": equations_text(self.equations),
            "threshold": self.threshold,
            "reset": self.reset,
            "refractory": self.refractory,
            "bounds": "\n".join(f"{key} in {pair}" for key, pair in self.bounds.items()),
            f"means over the others in clusters of {self.cluster_size}": _listing(
                self.cluster_means
            ),
            "constraints": "\n".join(self.constraints),
            "initial": _listing(self.initial),
            "parameters": _listing(self.parameters),
        }
        shown = (f"{key}:\n{textwrap.indent(text, '  ')}" for key, text in sections.items() if text)
        return "\n".join([self.name, *shown])

    def _repr_latex_(self) -> str:
        return str(self.equations._repr_latex_())


def _code(name: str, text: Any) -> str | None:
    if text is not None and not isinstance(text, str):
        raise ModelError(f"{name} must be a string of Brian2 code, not {text!r}.")
    lines = map(str.strip, plain_text(text or "").splitlines())
    return "\n".join(filter(None, lines)) or None


def _method(name: str | None) -> str | None:
    if name is not None and name not in StateUpdateMethod.stateupdaters:
        raise ModelError(unknown_name("method", name, StateUpdateMethod.stateupdaters))
    return name


def _step(name: str, value: Any) -> Quantity | None:
    return None if value is None else positive_setting(name, value, second) * second


def _constraints(given: str | Iterable[str]) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    lines = (line for text in texts for line in (_code("constraints", text) or "").splitlines())
    return tuple(dict.fromkeys(lines))


def _expression(name: str, value: Any) -> str:
    if isinstance(value, str):
        return plain_text(value).strip()
    quantity = as_quantity(name, value)
    if quantity.ndim:
        raise ModelError(f"{name} must be one value or an expression, not an array.")
    return f"{float(quantity)!r}*{unit_name(quantity.dim)}".removesuffix("*1")


def _refractory_code(refractory: Any) -> str | None:
    if refractory is None or refractory is False:
        return None
    try:
        period = as_quantity("refractory", refractory, second.dim)
    except ModelError:
        if isinstance(refractory, str):
            return _expression("refractory", refractory)
        raise
    if np.any(np.asarray(period) < 0):
        raise ModelError(f"refractory must not be negative, but is {refractory!r}.")
    return _expression("refractory", period)


def _show(value: Quantity | str, style: Any = str) -> str:
    if isinstance(value, str):
        return value
    if value.ndim:
        return f"<{value.size} values>"
    return f"{float(value):g}" if value.is_dimensionless else style(value)


def _listing(values: Mapping[str, Quantity | str]) -> str:
    return "\n".join(f"{name} = {_show(value)}" for name, value in values.items())
