"""Choose a backend, and open a plan on it."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from evolbrian.cache import builds_folder
from evolbrian.engine.builds import ensure_build, find_build, plan_key
from evolbrian.engine.compiled_program import CompiledProgram
from evolbrian.engine.cuda import cuda_toolchain
from evolbrian.engine.gpu import Gpu, find_gpu
from evolbrian.engine.numpy_program import NumpyWorker, open_uncompiled
from evolbrian.engine.program import NoProgram, Plan, Program
from evolbrian.engine.toolchains import cpp_toolchain
from evolbrian.engine.workers import available_cores
from evolbrian.errors import BackendError, check_choice

BACKENDS = ("auto", "numpy", "cpp", "cuda")
_TOOLCHAINS = {"cpp": cpp_toolchain, "cuda": cuda_toolchain}
_WORTH_LOOKING_FOR_A_GPU = 3.0  # seconds; finding one and starting it take about that long
#: By build: the time that calls have taken on NumPy for want of it.
_seconds_on_numpy: defaultdict[tuple[Path, str], float] = defaultdict(float)


def choose_backend(
    backend: str,
    plan_for: Callable[[str], Plan],
    seconds: Callable[[str], float],
    build_seconds: Callable[[str], float],
    *,
    is_local: bool,
) -> tuple[str, str]:
    """The backend to use, and the reason if `auto` chose NumPy. `seconds` estimates a run."""
    if check_choice("backend", backend, BACKENDS) != "auto":
        if is_local and backend in _TOOLCHAINS:
            _TOOLCHAINS[backend]()  # says what is missing before any work is done
        return backend, ""
    if not is_local:  # what this machine has says nothing about the workers
        return "cpp", ""

    def finish(name: str) -> float:
        plan, toolchain = plan_for(name), _TOOLCHAINS[name]
        run = seconds(name) / (available_cores() if name == "cpp" else 1)
        if find_build(plan, toolchain):
            return run
        build = build_seconds(name)
        if name == "cpp":
            key = builds_folder(), plan_key(plan)
            # A part, since most runs are repeated; nothing, once a loop has lost that much.
            build *= 0 if _seconds_on_numpy[key] >= build else 0.6
            _seconds_on_numpy[key] += finishes["numpy"]
        if run + build < finishes["numpy"]:
            toolchain()  # fails if the compiler is missing
        return run + build

    finishes = {"numpy": seconds("numpy")}
    note = "Running on NumPy, because compiling would take longer than the run."
    try:
        finishes["cpp"] = finish("cpp")
    except BackendError as error:
        note = f"Running on NumPy, which is slower. {error}"
    if min(finishes.values()) > _WORTH_LOOKING_FOR_A_GPU and find_spec("brian2cuda"):
        with suppress(BackendError):
            if isinstance(find_gpu(), Gpu):
                finishes["cuda"] = finish("cuda")
    fastest = min(finishes, key=finishes.__getitem__)
    return fastest, note if fastest == "numpy" else ""


def program_opener(plan: Plan, backend: str, *, in_parallel: bool) -> Callable[[], Program]:
    """Build the plan if need be, and give the function that starts one worker's program."""
    if plan.is_self_contained:
        return NoProgram
    if backend == "numpy":
        return partial(NumpyWorker if in_parallel else open_uncompiled, plan)
    return partial(CompiledProgram, ensure_build(plan, _TOOLCHAINS[backend]()))
