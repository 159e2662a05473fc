"""Generate and compile a plan's standalone project. Runs in a child process, because Brian2's
device is global and can be built only once."""

import json
import subprocess
from importlib import import_module
from pathlib import Path

import numpy as np
from brian2 import BrianLogger, get_device, prefs, second, set_device

from evolbrian.engine.cuda import set_cuda_device
from evolbrian.engine.program import Assembly, Plan
from evolbrian.engine.toolchains import Toolchain
from evolbrian.errors import BackendError

_PACKAGE = Path(__file__).parents[1]
_TEMPLATE_FOLDERS = [_PACKAGE / "engine" / "templates", _PACKAGE / "synapses" / "templates"]


def generate_and_compile(plan: Plan, toolchain: Toolchain, folder: Path) -> Path:
    BrianLogger.log_level_error()
    prefs.reset_to_defaults()  # a user's preference file is not part of the cache key
    prefs.core.default_float_dtype = plan.dtype
    prefs.core.stop_on_keyboard_interrupt = False
    is_cuda = toolchain.backend == "cuda"
    if is_cuda:
        set_cuda_device(build_on_run=False)
        # Our templates choose which literals are single; unit constants such as ms must not be.
        import_module("brian2cuda.device").replace_floating_point_literals = str  # type: ignore[attr-defined]
    else:
        set_device("cpp_standalone", build_on_run=False)
    device = get_device()

    assembly = plan.assemble()
    network = assembly.network()
    device.insert_code("before_network_run", _serve_call(assembly, network.name, is_cuda))
    network.run(0 * second, namespace={})
    device.build(directory=str(folder), compile=False, run=False)

    source = folder / ("program.cu" if is_cuda else "program.cpp")
    source.write_text(_one_translation_unit(folder, source.suffix))
    includes = [f"-I{path}" for path in (".", *_TEMPLATE_FOLDERS)]
    done = subprocess.run(
        [*toolchain.command, *includes, source.name, "-o", "program"],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = done.stderr.splitlines()
        errors = [line for line in lines if "error" in line] or lines
        raise BackendError(
            f"{toolchain.command[0]} could not compile the model. The backend 'numpy' needs no "
            "compiler.\n" + "\n".join(line[:300] for line in errors[:5])
        )
    return folder / "program"


def _serve_call(assembly: Assembly, network: str, is_cuda: bool) -> str:
    """Code for Brian2's main function that hands the network to `evolbrian::serve`."""
    device = get_device()
    listing = [[name, np.dtype(port.variable.dtype).name] for name, port in assembly.ports.items()]
    place = "dev" if is_cuda else ""
    arrays = ",\n".join(
        f"evolbrian::array({place}{device.get_array_name(array)}, {array.size}, {width}, {state:d})"
        for array, width, state in assembly.ports.values()
    )
    text = json.dumps(json.dumps(listing))
    return f"evolbrian::serve({network}, {assembly.clock.name}, {text}, {{{arrays}}});"


def _one_translation_unit(folder: Path, suffix: str) -> str:
    """Parsing the standard headers once, not once a file, cuts the build to a fraction.

    Brian2 repeats its support code in each code object, so each gets a namespace.
    """
    code_objects = sorted(path.stem for path in (folder / "code_objects").glob(f"*{suffix}"))
    lines = ['#include "prelude.h"']
    lines += [f'#include "code_objects/{name}.h"' for name in code_objects]
    for name in code_objects:
        lines += [f"namespace unit_{name} {{", f'#include "code_objects/{name}{suffix}"', "}"]
        lines += [f"void _run_{name}() {{ unit_{name}::_run_{name}(); }}"]
    lines += ['#include "serve.h"']
    if suffix == ".cpp":
        lines += ["#pragma GCC optimize(0)  // what follows runs only once"]
    lines += [f'#include "{path.name}"' for path in sorted(folder.glob(f"*{suffix}"))]
    return "\n".join(lines) + "\n"
