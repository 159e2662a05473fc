"""Code objects for a group in a user's script, without what they would not use."""

import math
import re
from collections.abc import Mapping
from typing import Any

from brian2 import DEFAULT_FUNCTIONS, Function, get_device, prefs
from brian2.codegen.generators.cpp_generator import c_data_type
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
from brian2.core.variables import ArrayVariable, DynamicArrayVariable
from brian2.devices.cpp_standalone import CPPStandaloneCodeObject

from evolbrian.templating import with_templates

_OBJECTS = '#include "objects.h"'
_STREAMS_AND_CLOCKS = re.compile(r"#include<(chrono|iostream|fstream)>\n")
_SETUP = re.compile(r"^(?:import |from |numpy_(?:True|False) = ).*", re.MULTILINE)
_INDEX = re.compile(r"^_vectorisation_idx = .*", re.MULTILINE)


class LightCpp(with_templates(CPPStandaloneCodeObject, __package__)):  # type: ignore[misc]
    """Declares its own arrays if it needs nothing else: headers take longest to compile."""

    def __init__(self, owner: Any, code: Any, variables: Any, *others: Any, **options: Any) -> None:
        super().__init__(owner, code, variables, *others, **options)
        is_profiled = "_profiling_info" in code.cpp_file
        if is_profiled or prefs.codegen.cpp.headers or not _are_plain(variables):
            return
        arrays = {
            f"extern {c_data_type(item.dtype)}* {get_device().get_array_name(item)};"
            for item in variables.values()
            if isinstance(item, ArrayVariable)
        }
        declarations = "\n".join(["#include <stdint.h>", "namespace brian {", *sorted(arrays), "}"])
        for part in ("cpp_file", "after_run_cpp_file"):
            text = _STREAMS_AND_CLOCKS.sub("", getattr(code, part))
            setattr(code, part, text.replace(_OBJECTS, declarations))


class LightNumpy(NumpyCodeObject):
    """Imports once, not on each step, and copies no state."""

    def compile_block(self, block: str) -> Any:
        if block == "run":
            self.namespace.update(nan=math.nan, inf=math.inf)  # Brian2 folds 0/0 and 1/0 to these
            exec("\n".join(_SETUP.findall(self.code.run)), self.namespace)
            step = _SETUP.sub("", self.code.run)
            # An update works out all new values before it sets any.
            if self.template_name == "stateupdate":
                step = step.replace(".copy()\n", "\n")
            rest = _INDEX.sub("", step)
            self.code.run = (step if "_vectorisation_idx" in rest else rest).strip()
        return super().compile_block(block)


def _are_plain(variables: Mapping[str, Any]) -> bool:
    return all(
        item.stateless and item is DEFAULT_FUNCTIONS.get(name)
        if isinstance(item, Function)
        else not isinstance(item, DynamicArrayVariable)
        for name, item in variables.items()
    )
