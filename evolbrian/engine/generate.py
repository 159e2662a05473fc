"""Generate and compile a plan's standalone program."""

import json
import re
from contextlib import closing
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import brian2
import numpy as np
from brian2 import BrianLogger, Clock, get_device, prefs, second
from brian2.codegen.generators.cpp_generator import c_data_type
from brian2.core.variables import ArrayVariable
from jinja2 import Template

from evolbrian.codegen.borrowing import standalone_device
from evolbrian.engine.cuda import activate_cuda
from evolbrian.engine.population import TRIALS
from evolbrian.engine.processes import PythonChild
from evolbrian.engine.program import Plan
from evolbrian.engine.toolchains import Toolchain, compile_program
from evolbrian.model.group import on_gpu

_PACKAGE = Path(__file__).parents[1]
_HEADER_FOLDERS = [
    *(_PACKAGE / part / "templates" for part in ("engine", "synapses")),
    Path(brian2.__file__).parent / "synapses",
]
_INCLUDE = re.compile(r"^[ \t]*#include.*", re.MULTILINE)  # prelude.h has all that is needed


def generate_and_compile(plan: Plan, toolchain: Toolchain, folder: Path) -> Path:
    with closing(PythonChild(cwd=folder)) as child:
        if toolchain.backend == "cuda":  # importing brian2cuda changes Brian2 for good
            source = child.call(_write_for_cuda, plan, folder)
        else:
            with standalone_device(plan.dtype):
                source = _write_program(plan, folder)
        return Path(child.call(compile_program, toolchain, source, _HEADER_FOLDERS))


def _write_for_cuda(plan: Plan, folder: Path) -> Path:
    BrianLogger.log_level_error()
    prefs.reset_to_defaults()  # a user's preference file is not part of the cache key
    prefs.core.default_float_dtype = plan.dtype
    prefs.core.stop_on_keyboard_interrupt = False
    activate_cuda(build_on_run=False)
    # Our templates choose which literals are single; unit constants such as ms must not be.
    import_module("brian2cuda.device").replace_floating_point_literals = str  # type: ignore[attr-defined]
    return _write_program(plan, folder)


def _write_program(plan: Plan, folder: Path) -> Path:
    """The code objects that the active device generates, within templates/main.jinja."""
    assembly = plan.assemble()
    network = assembly.network()
    network.run(0 * second, namespace={})
    code_objects = [code for item in network.sorted_objects for code in item.code_objects]
    suffix, files = ("cu", _cuda_files(folder)) if on_gpu() else ("cpp", _cpp_files())

    def name_of(array: ArrayVariable) -> str:
        return "dev" * on_gpu() + str(get_device().get_array_name(array))

    ports = assembly.ports
    used = [port.variable for port in ports.values()]
    used += [variable for code in code_objects for variable in code.variables.values()]
    arrays = {
        (c_data_type(item.dtype), name_of(item), item.size)
        for item in used
        if isinstance(item, ArrayVariable) and not isinstance(item.owner, Clock)
    }
    listing = [[name, np.dtype(port.variable.dtype).name] for name, port in ports.items()]
    template = Template((_HEADER_FOLDERS[0] / "main.jinja").read_text(), trim_blocks=True)
    text = template.render(
        on_gpu=on_gpu(),
        has_projections=any(code.template_name == "projection" for code in code_objects),
        float_type=c_data_type(plan.dtype),
        arrays=sorted(arrays),
        code_objects={
            code.name: _INCLUDE.sub("", files[f"code_objects/{code.name}.{suffix}"])
            for code in code_objects
        },
        trials=name_of(ports[TRIALS].variable),
        clock=assembly.clock.name,
        dt=float(plan.dt),
        stretch=assembly.stretch,
        listing=json.dumps(json.dumps(listing)),
        ports=[(name_of(array), array.size, *rest) for array, *rest in ports.values()],
    )
    (source := folder / f"program.{suffix}").write_text(text)
    return source


def _cpp_files() -> dict[str, str]:
    files: dict[str, str] = {}
    get_device().generate_codeobj_source(SimpleNamespace(write=files.__setitem__))
    return files


def _cuda_files(folder: Path) -> dict[str, str]:
    get_device().build(directory=str(folder), compile=False, run=False)
    return {
        path.relative_to(folder).as_posix(): path.read_text()
        for path in folder.glob("code_objects/*.cu")
    }
