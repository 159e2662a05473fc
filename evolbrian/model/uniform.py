"""Keep a group as fast as equations written with constants.

Each parameter has a value for each neuron, so that users can change any of them. Most stay equal
across the group, and no other code touches them. Each run finds those, and reads them once.
"""

import sys
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from brian2 import BrianObject, Function, NeuronGroup, get_device
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
from brian2.codegen.targets import codegen_targets
from brian2.core.variables import Constant, Variables
from brian2.devices.cpp_standalone.device import CPPStandaloneDevice
from brian2.devices.device import RuntimeDevice
from brian2.groups.group import CodeRunner
from brian2.groups.neurongroup import Resetter, StateUpdater
from brian2.utils.stringtools import word_substitute

from evolbrian.errors import SimulationError
from evolbrian.model.light_code import LightCpp, LightNumpy
from evolbrian.templating import cache_templates

_CYTHON_CLIP = """
cdef inline double _bounded(double x, double low, double high) noexcept:
    return low if x < low else high if x > high else x
"""


def _bounded(x: Any, low: Any, high: Any) -> Any:
    if type(low) is type(high) is float and high == np.inf:
        x[x < low] = low
        return x
    return x.clip(low, high)


#: For bounds. At run time, Brian2's own `clip` takes longer than the equations.
_CLIP = Function(_bounded, arg_units=[None] * 3, return_unit=1, return_type="highest")
_CLIP.implementations.add_implementation("numpy", _bounded)
_CLIP.implementations.add_implementation("cython", _CYTHON_CLIP, name="_bounded")


def read_uniform_parameters_once(group: NeuronGroup, parameters: list[str]) -> None:
    """On other devices, and with a class of code objects that the user chose, nothing changes."""
    kinds = {RuntimeDevice: _AtRunTime, CPPStandaloneDevice: _InStandalone}
    kind = kinds.get(type(get_device()))
    is_gsl = "gsl" in str(group.method_choice).lower()
    if kind and group.codeobj_class is None and not is_gsl:
        group.contained_objects.append(kind(group, parameters))
        for code_object_class in codegen_targets:
            cache_templates(code_object_class)


def _wait(run_namespace: Any) -> None:
    pass


class _LateGenerator(BrianObject):
    """Generates the group's code last, when all other code shows what it touches."""

    add_to_magic_network = False

    def __init__(self, group: NeuronGroup, parameters: list[str]) -> None:
        super().__init__(
            clock=group.clock, when="after_end", order=sys.maxsize, name=f"{group.name}_generator"
        )
        variables = (group.variables[name] for name in parameters)
        self.parameters = [variable for variable in variables if not variable.scalar]
        self.runners = [item for item in group.contained_objects if isinstance(item, CodeRunner)]
        for runner in self.runners:
            runner.create_code_objects = _wait

    @property
    def active(self) -> bool:
        return True  # a runner may be switched on by itself

    @active.setter
    def active(self, value: bool) -> None:
        pass

    def before_run(self, run_namespace: Any) -> None:
        self.uniform = {
            variable: values.copy()
            for variable, values in self.untouched().items()
            if (values == values[0]).all()
        }
        for runner in self.runners:
            if runner.active:
                self.prepare(runner)
                type(runner).create_code_objects(runner, run_namespace)

    def untouched(self) -> dict[Any, np.ndarray]:
        """The values of the parameters that nothing else can write during the run."""
        raise NotImplementedError

    def prepare(self, runner: CodeRunner) -> None:
        raise NotImplementedError


class _AtRunTime(_LateGenerator):
    def untouched(self) -> dict[Any, np.ndarray]:
        touched = set()
        for reference in list(BrianObject.__instances__()):
            if (item := reference()) is None or item in self.runners:
                continue
            if _runs_python(item):
                return {}
            with suppress(ReferenceError):  # the code of an earlier run
                touched |= {id(v) for code in item.code_objects for v in code.variables.values()}
        return {item: item.get_value() for item in self.parameters if id(item) not in touched}

    def prepare(self, runner: CodeRunner) -> None:
        own = vars(runner).setdefault("variables", Variables(runner))._variables
        for variable in self.parameters:
            own.pop(variable.name, None)
        for variable, values in self.uniform.items():
            own[variable.name] = Constant(variable.name, values[0].item(), variable.dim)
        if runner.name.endswith("_bounds"):
            own["clip"], runner.user_code = _CLIP, ""  # or Brian2 warns of the second clip
        is_numpy = get_device().code_object_class() is NumpyCodeObject
        runner.codeobj_class = LightNumpy if is_numpy else None
        if isinstance(runner, StateUpdater | Resetter):
            neutral = {  # Cython would compile again for each pattern of zeros and ones
                variable.name: repr(values[0].item())
                for variable, values in self.uniform.items()
                if is_numpy and values[0] in (0, 1)
            }
            runner.update_abstract_code = partial(_spell_out, weakref.proxy(runner), neutral)
            runner.check_units = False  # checked with the model

    def before_run(self, run_namespace: Any) -> None:
        super().before_run(run_namespace)
        for runner in self.runners:
            # A model has no arrays that grow, so Brian2's layers of calls have nothing to refresh.
            if runner.codeobj is not None:
                runner.run = partial(runner.codeobj.run_block, "run")

    def after_run(self) -> None:
        for variable, values in self.uniform.items():
            if not np.array_equal(variable.get_value(), values):
                raise SimulationError(
                    f"{variable.name} was changed during the run, which did not see it. "
                    "Change it in a network_operation, or between runs."
                )


def _spell_out(runner: CodeRunner, numbers: dict[str, str], run_namespace: Any) -> None:
    """Brian2 drops a term with a literal 0 and a factor of 1, each a pass over the group."""
    runner.__class__.update_abstract_code(runner, run_namespace)
    runner.abstract_code = word_substitute(runner.abstract_code, numbers)


def _runs_python(item: BrianObject) -> bool:
    """As a `network_operation` does, which may write anything."""
    is_ours = type(item).__module__.startswith("evolbrian.")
    return type(item).run is not BrianObject.run and not is_ours


class _InStandalone(_LateGenerator):
    """`run_args` can change values after the build, so the templates check them again."""

    def untouched(self) -> dict[Any, np.ndarray]:
        known = get_device().array_cache  # it forgets the arrays that a code object uses
        return {item: known[item] for item in self.parameters if known[item] is not None}

    def prepare(self, runner: CodeRunner) -> None:
        runner.codeobj_class = LightCpp
        uniform = [variable.name for variable in self.uniform]
        runner.template_kwds = (runner.template_kwds or {}) | {"uniform": uniform}

    def before_run(self, run_namespace: Any) -> None:
        super().before_run(run_namespace)
        get_device().array_cache.update(self.uniform)  # they were only read
