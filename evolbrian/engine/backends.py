"""Choose a backend, and open a plan on it."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from evolbrian.cache import builds_folder
from evolbrian.engine.builds import ensure_build, find_build, plan_key
from evolbrian.engine.compiled_program import CompiledProgram
from evolbrian.engine.cuda import cuda_toolchain
from evolbrian.engine.gpu import Gpu, find_gpu
from evolbrian.engine.numpy_program import NumpyWorker, open_uncompiled
from evolbrian.engine.program import Check, NoProgram, Plan, Program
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
    opener: Callable[..., Callable[[], Program]],
) -> tuple[str, str]:
    """The backend to use, and the reason if `auto` chose NumPy or passed over a GPU.

    `seconds` estimates a run, and `opener` is what will open it, as `program_opener` does.
    """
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
    fastest = min(finishes, key=finishes.__getitem__)
    note = note if fastest == "numpy" else ""
    is_long = finishes[fastest] > _WORTH_LOOKING_FOR_A_GPU
    if is_long and find_spec("brian2cuda") and isinstance(find_gpu(), Gpu):
        try:
            if finish("cuda") < finishes[fastest]:
                # Only a start shows that the toolkit and the driver serve this GPU.
                with closing(opener(plan_for("cuda"), "cuda", in_parallel=False)()) as program:
                    program.execute([Check()])
                return "cuda", ""
        except BackendError as error:
            other = note or "Running on C++."
            note = f"{other} The GPU cannot be used: {' '.join(str(error).split())}"
    return fastest, note


def program_opener(plan: Plan, backend: str, *, in_parallel: bool) -> Callable[[], Program]:
    """Build the plan if need be, and give the function that starts one worker's program."""
    if plan.is_self_contained:
        return NoProgram
    if backend == "numpy":
        return partial(NumpyWorker if in_parallel else open_uncompiled, plan)
    return partial(CompiledProgram, ensure_build(plan, _TOOLCHAINS[backend]()))
