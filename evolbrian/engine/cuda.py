"""The CUDA toolchain, and the settings that brian2cuda needs to compile with it."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from brian2 import prefs, set_device

from evolbrian.cache import cache_folder
from evolbrian.engine.gpu import find_gpu
from evolbrian.engine.toolchains import Toolchain, output_of
from evolbrian.errors import BackendError, import_extra


class Installation(NamedTuple):
    nvcc: Path
    compute_capability: float


def find_installation() -> Installation:
    """Everything that CUDA needs, or one error that lists all that is missing."""
    missing = []
    if find_spec("brian2cuda") is None:
        missing.append("brian2cuda (in the evolbrian folder: pip install '.[cuda]')")
    if (nvcc := _find_nvcc()) is None:
        missing.append("nvcc (install the CUDA toolkit, 12 or 13, or set CUDA_PATH)")
    if isinstance(capability := compute_capability(), str):
        missing.append(f"a GPU ({capability})")
    if missing or nvcc is None or isinstance(capability, str):
        raise BackendError(f"The CUDA backend is missing {'; '.join(missing)}.")
    return Installation(nvcc, capability)


def compute_capability() -> float | str:
    """Or the reason why there is no GPU. Naming one allows compiling on a machine without."""
    if named := os.environ.get("EVOLBRIAN_COMPUTE_CAPABILITY"):
        return float(named)
    return gpu if isinstance(gpu := find_gpu(), str) else gpu.compute_capability


def has_tensor_cores() -> bool:
    """Of the kind that our kernels use. A cluster's client with no GPU cannot tell."""
    return not isinstance(capability := compute_capability(), str) and capability >= 7.5


def _find_nvcc() -> Path | None:
    homes = [os.environ.get(name) for name in ("CUDA_PATH", "CUDA_HOME")]
    folders = [f"{home}/bin" for home in homes if home]
    search = os.pathsep.join([*folders, os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    found = shutil.which("nvcc", path=search)
    return Path(found).resolve() if found else None


def cuda_toolchain() -> Toolchain:
    found = find_installation()
    architecture = f"-arch=sm_{round(10 * found.compute_capability)}"
    # No fused multiply-add, as on the CPU, so that the backends round alike.
    flags = ["-std=c++17", "-O2", "-w", "-fmad=false", architecture]
    identity = output_of(str(found.nvcc), "--version")
    return Toolchain("cuda", (str(found.nvcc), *flags), identity)


def activate_cuda(**options: Any) -> None:
    """Make brian2cuda's device the active one, for this machine's toolkit and GPU."""
    found = find_installation()
    import_extra("brian2cuda", "cuda")
    backend = prefs.devices.cuda_standalone.cuda_backend
    backend.cuda_path = str(found.nvcc.parents[1])
    backend.detect_gpus, backend.gpu_id = False, 0
    backend.compute_capability = found.compute_capability
    set_device("cuda_standalone", **options)


def set_cuda_device(**options: Any) -> None:
    """`brian2.set_device("cuda_standalone", **options)` for your own script, with the preferences
    that brian2cuda needs for CUDA 12 and 13."""
    curand = None if _has_own_curand(find_installation().nvcc) else _curand_wheel()
    activate_cuda(**options)
    for name in (
        "devices.cuda_standalone.cuda_backend.extra_compile_args_nvcc",
        "codegen.cpp.extra_compile_args_gcc",
    ):
        prefs[name] = [
            *(flag for flag in prefs[name] if not flag.startswith("-std=")),
            "-std=c++17",
        ]
    if curand is None:
        return
    headers, library = curand
    # brian2cuda links with -lcurand, but the wheel has only the versioned file.
    link = cache_folder() / "curand" / "libcurand.so"
    if link.resolve() != library.resolve():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(library)
    # The wheel's folder may hold parts of another CUDA version, which must not come first.
    prefs.devices.cuda_standalone.cuda_backend.extra_compile_args_nvcc += [f"-isystem={headers}"]
    prefs.codegen.cpp.extra_link_args += [f"-L{link.parent}", f"-Wl,-rpath={library.parent}"]


def _has_own_curand(nvcc: Path) -> bool:
    try:
        output_of(str(nvcc), "-M", "-x", "c++", "-include", "curand.h", os.devnull)
    except BackendError:
        return False
    return True


def _curand_wheel() -> tuple[Path, Path]:
    """Its folder of headers, and its library."""
    for entry in sys.path:
        for header in Path(entry).glob("nvidia/*/include/curand.h"):
            for library in header.parents[1].glob("lib/libcurand.so*"):
                return header.parent, library
    raise BackendError(
        "brian2cuda needs cuRAND: pip install nvidia-curand, or nvidia-curand-cu12 for CUDA 12."
    )
