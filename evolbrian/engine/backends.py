"""Choose a backend, and open a plan on it."""

from collections.abc import Callable
from functools import partial

from evolbrian.engine.builds import ensure_build, find_build
from evolbrian.engine.compiled_program import CompiledProgram
from evolbrian.engine.numpy_program import NumpyProgram, NumpyWorker
from evolbrian.engine.program import Plan, Program
from evolbrian.engine.toolchains import cpp_toolchain
from evolbrian.errors import BackendError, check_choice

BACKENDS = ("auto", "numpy", "cpp")
BUILD_SECONDS = 4.0


def choose_backend(
    backend: str, plan_for: Callable[[str], Plan], numpy_seconds: float
) -> tuple[str, str]:
    """The backend to use, and the reason if `auto` chose NumPy."""
    if check_choice("backend", backend, BACKENDS) != "auto":
        return backend, ""
    try:
        toolchain = cpp_toolchain()
    except BackendError as error:
        return "numpy", f"Running on NumPy, which is slower. {error}"
    if numpy_seconds < BUILD_SECONDS and not find_build(plan_for("cpp"), toolchain):
        return "numpy", "Running on NumPy, because compiling would take longer than the run."
    return "cpp", ""


def program_opener(plan: Plan, backend: str, *, in_parallel: bool) -> Callable[[], Program]:
    """Build the plan if need be, and give the function that starts one worker's program."""
    if backend == "numpy":
        return partial(NumpyWorker if in_parallel else NumpyProgram, plan)
    return partial(CompiledProgram, ensure_build(plan, cpp_toolchain()))
