"""Generate and compile a plan's standalone project."""

import json
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np
from brian2 import BrianLogger, Clock, Network, get_device, prefs, second
from brian2.codegen.generators.cpp_generator import c_data_type
from brian2.core.variables import ArrayVariable
from jinja2 import Template

from evolbrian.engine.borrowing import standalone_device
from evolbrian.engine.cuda import activate_cuda
from evolbrian.engine.population import TRIALS
from evolbrian.engine.processes import PythonChild
from evolbrian.engine.program import Assembly, Plan
from evolbrian.engine.toolchains import Toolchain, compile_program

_PACKAGE = Path(__file__).parents[1]
_TEMPLATE_FOLDERS = [_PACKAGE / "engine" / "templates", _PACKAGE / "synapses" / "templates"]


def generate_and_compile(plan: Plan, toolchain: Toolchain, folder: Path) -> Path:
    with closing(PythonChild(cwd=folder)) as child:
        if toolchain.backend == "cuda":  # importing brian2cuda changes Brian2 for good
            source = child.call(_cuda_source, plan, folder)
        else:
            with standalone_device(plan.dtype):
                source = _cpp_source(plan, folder)
        return Path(child.call(compile_program, toolchain, source, _TEMPLATE_FOLDERS))


def _cpp_source(plan: Plan, folder: Path) -> Path:
    """One translation unit: parsing the standard headers only once cuts the build to a fraction.

    Brian2 repeats its support code in each code object, so each gets a namespace.
    """
    assembly = plan.assemble()
    network = assembly.network()
    advance = f"evolbrian::stepping({network.name}, {assembly.clock.name})"
    serve = f"evolbrian::serve({advance}, {_ports(assembly, '')});"
    get_device().insert_code("before_network_run", serve)
    _generate(network, folder)

    code_objects = sorted(path.stem for path in (folder / "code_objects").glob("*.cpp"))
    lines = ['#include "prelude.h"']
    lines += [f'#include "code_objects/{name}.h"' for name in code_objects]
    for name in code_objects:
        lines += [f"namespace unit_{name} {{", f'#include "code_objects/{name}.cpp"', "}"]
        lines += [f"void _run_{name}() {{ unit_{name}::_run_{name}(); }}"]
    lines += ['#include "serve.h"', "#pragma GCC optimize(0)  // what follows runs only once"]
    lines += [f'#include "{path.name}"' for path in sorted(folder.glob("*.cpp"))]
    (source := folder / "program.cpp").write_text("\n".join(lines) + "\n")
    return source


def _cuda_source(plan: Plan, folder: Path) -> Path:
    """The code objects that brian2cuda generates, within templates/main.cu."""
    BrianLogger.log_level_error()
    prefs.reset_to_defaults()  # a user's preference file is not part of the cache key
    prefs.core.default_float_dtype = plan.dtype
    prefs.core.stop_on_keyboard_interrupt = False
    activate_cuda(build_on_run=False)
    # Our templates choose which literals are single; unit constants such as ms must not be.
    import_module("brian2cuda.device").replace_floating_point_literals = str  # type: ignore[attr-defined]
    assembly = plan.assemble()
    network = assembly.network()
    _generate(network, folder)
    for replaced in ("objects.h", "brianlib/cuda_utils.h"):
        (folder / replaced).write_text("")

    code_objects = [code for item in network.sorted_objects for code in item.code_objects]
    used = [port.variable for port in assembly.ports.values()]
    used += [variable for code in code_objects for variable in code.variables.values()]
    arrays = {
        (c_data_type(item.dtype), get_device().get_array_name(item), item.size)
        for item in used
        if isinstance(item, ArrayVariable) and not isinstance(item.owner, Clock)
    }
    template = Template((_TEMPLATE_FOLDERS[0] / "main.cu").read_text(), trim_blocks=True)
    text = template.render(
        float_type=c_data_type(plan.dtype),
        arrays=sorted(arrays),
        code_objects=[code.name for code in code_objects],
        trials=get_device().get_array_name(assembly.ports[TRIALS].variable),
        clock=assembly.clock.name,
        dt=float(plan.dt),
        stretch=assembly.stretch,
        ports=_ports(assembly, "dev"),
    )
    (source := folder / "program.cu").write_text(text)
    return source


def _generate(network: Network, folder: Path) -> None:
    network.run(0 * second, namespace={})
    get_device().build(directory=str(folder), compile=False, run=False)


def _ports(assembly: Assembly, prefix: str) -> str:
    """The arguments of `evolbrian::serve` that describe the arrays."""
    name_of = get_device().get_array_name
    listing = [[name, np.dtype(port.variable.dtype).name] for name, port in assembly.ports.items()]
    arrays = ",\n".join(
        f"evolbrian::array({prefix}{name_of(array)}, {array.size}, {width}, {state:d})"
        for array, width, state in assembly.ports.values()
    )
    return f"{json.dumps(json.dumps(listing))}, {{{arrays}}}"
