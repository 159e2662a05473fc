"""Brian2 code objects made from this package's templates, on whichever device is active."""

from collections.abc import Callable
from typing import Any

import numpy as np
from brian2 import Group, get_device
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
from brian2.core.variables import Variables
from brian2.devices.device import RuntimeDevice
from brian2.groups.group import CodeRunner

from evolbrian.codegen.templating import with_templates


class TemplateRunner(CodeRunner):
    """Runs a C++ or CUDA template in standalone mode, and `run_numpy` in runtime mode.

    `arrays` maps the names that the template uses to a group and one of its variables.
    """

    add_to_magic_network = False
    template_package = __package__

    def __init__(
        self, group: Group, template: str, arrays: dict[str, tuple[Group, str]], **options: Any
    ) -> None:
        self.is_runtime = isinstance(get_device(), RuntimeDevice)
        codeobj_class = NumpyCodeObject
        if not self.is_runtime:
            base = get_device().code_object_class()
            codeobj_class = with_templates(base, self.template_package, __package__)
        super().__init__(
            group,
            "stateupdate" if self.is_runtime else template,
            clock=group.clock,
            needed_variables=[*arrays, "t_in_timesteps"],
            codeobj_class=codeobj_class,
            check_units=False,
            generate_empty_code=not self.is_runtime,
            **options,
        )
        self.variables = Variables(self)
        for alias, (owner, name) in arrays.items():
            self.variables.add_reference(alias, owner, name, index="_idx")
            self.add_dependency(owner)

    def array(self, alias: str) -> np.ndarray:
        return np.asarray(self.variables[alias].get_value())

    @property
    def timestep(self) -> int:
        return int(self.clock.variables["timestep"].get_value()[0])

    def run(self) -> None:
        self.run_numpy()

    def run_numpy(self) -> None:
        raise NotImplementedError

    def numpy_calls(self) -> list[Callable[[], None]]:
        """Begin a run of the engine's NumPy backend, and give what it must call at each step."""
        return [self.run_numpy]
