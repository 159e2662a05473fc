"""The CUDA toolchain, and the settings that brian2cuda needs to compile with it."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from brian2 import prefs, set_device

from evolbrian.cache import cache_folder
from evolbrian.engine.gpu import Gpu, find_gpu
from evolbrian.engine.toolchains import Toolchain, output_of
from evolbrian.errors import BackendError, import_extra


class Installation(NamedTuple):
    nvcc: Path
    curand_headers: Path | None  # None if the toolkit has its own cuRAND
    curand_library: Path | None
    compute_capability: float


def find_installation() -> Installation:
    """Everything that CUDA needs, or one error that lists all that is missing.

    EVOLBRIAN_COMPUTE_CAPABILITY, such as 9.0, allows compiling on a machine with no GPU.
    """
    missing = []
    if find_spec("brian2cuda") is None:
        missing.append("brian2cuda (in the evolbrian folder: pip install '.[cuda]')")
    nvcc, wheel = _find_nvcc(), (None, None)
    if nvcc is None:
        missing.append("nvcc (install the CUDA toolkit, 12 or 13, or set CUDA_PATH)")
    elif not _has_own_curand(nvcc) and None in (wheel := _curand_wheel()):
        missing.append("cuRAND (pip install nvidia-curand, or nvidia-curand-cu12 for CUDA 12)")
    named = os.environ.get("EVOLBRIAN_COMPUTE_CAPABILITY")
    gpu = Gpu(float(named), 0) if named else find_gpu()
    if isinstance(gpu, str):
        missing.append(f"a GPU ({gpu})")
    if missing or nvcc is None or isinstance(gpu, str):
        raise BackendError(f"The CUDA backend is missing {'; '.join(missing)}.")
    return Installation(nvcc, *wheel, gpu.compute_capability)


def _find_nvcc() -> Path | None:
    homes = [os.environ.get(name) for name in ("CUDA_PATH", "CUDA_HOME")]
    folders = [f"{home}/bin" for home in homes if home]
    search = os.pathsep.join([*folders, os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    found = shutil.which("nvcc", path=search)
    return Path(found).resolve() if found else None


def _has_own_curand(nvcc: Path) -> bool:
    try:
        output_of(str(nvcc), "-M", "-x", "c++", "-include", "curand.h", os.devnull)
    except BackendError:
        return False
    return True


def _curand_wheel() -> tuple[Any, Any]:
    for entry in sys.path:
        for header in Path(entry).glob("nvidia/*/include/curand.h"):
            return header.parent, next(header.parents[1].glob("lib/libcurand.so*"), None)
    return None, None


def cuda_toolchain() -> Toolchain:
    found = find_installation()
    architecture = f"-arch=sm_{round(10 * found.compute_capability)}"
    # No fused multiply-add, as on the CPU, so that the backends round alike.
    flags = ["-std=c++17", "-O3", "-w", "-rdc=true", "-fmad=false", architecture]
    if found.curand_library is None:
        flags.append("-lcurand")
    else:
        # The wheel's folders may hold parts of another CUDA version, which must not come first.
        flags += [f"-isystem={found.curand_headers}", "-Xlinker", str(found.curand_library)]
        flags += ["-Xlinker", f"-rpath={found.curand_library.parent}"]
    identity = output_of(str(found.nvcc), "--version")
    return Toolchain("cuda", (str(found.nvcc), *flags), identity)


def set_cuda_device(**options: Any) -> None:
    """`brian2.set_device("cuda_standalone", **options)` for your own script, with the preferences
    that brian2cuda needs for CUDA 12 and 13."""
    found = find_installation()
    import_extra("brian2cuda", "cuda")
    backend = prefs.devices.cuda_standalone.cuda_backend
    backend.cuda_path = str(found.nvcc.parents[1])
    backend.detect_gpus, backend.gpu_id = False, 0
    backend.compute_capability = found.compute_capability
    for name in (
        "devices.cuda_standalone.cuda_backend.extra_compile_args_nvcc",
        "codegen.cpp.extra_compile_args_gcc",
    ):
        prefs[name] = [
            *(flag for flag in prefs[name] if not flag.startswith("-std=")),
            "-std=c++17",
        ]
    if found.curand_library is not None:
        # brian2cuda links with -lcurand, but the wheel has only the versioned file.
        link = cache_folder() / "curand" / "libcurand.so"
        if link.resolve() != found.curand_library.resolve():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(found.curand_library)
        backend.extra_compile_args_nvcc += [f"-isystem={found.curand_headers}"]
        prefs.codegen.cpp.extra_link_args += [
            f"-L{link.parent}",
            f"-Wl,-rpath={found.curand_library.parent}",
        ]
    set_device("cuda_standalone", **options)
