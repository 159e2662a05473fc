import os
import shutil
import subprocess
from pathlib import Path

import brian2
import pytest
from hypothesis import HealthCheck, settings

from evolbrian.engine.gpu import find_gpu

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["MPLBACKEND"] = "agg"
brian2.prefs.codegen.target = "numpy"

EMULATOR = Path(__file__).parent / "cuda" / "emulator"
CUDA = pytest.param("cuda", marks=pytest.mark.cuda)


def pytest_addoption(parser):
    parser.addoption(
        "--emulate-cuda", action="store_true", help="run the generated CUDA code on the CPU"
    )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep builds and downloads out of the user's cache; parallel test processes share one."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["EVOLBRIAN_CACHE"] = str(base / "cache")


@pytest.fixture(scope="session", autouse=True)
def emulated_gpu(request, tmp_path_factory):
    """Put stand-ins for nvcc and the driver where evolbrian looks for the real ones."""
    if not request.config.getoption("--emulate-cuda"):
        return
    dry_run = subprocess.run(
        [shutil.which("nvcc") or "nvcc", "--dryrun", "x.cu"], capture_output=True, text=True
    )
    toolkit = Path(dry_run.stderr.split("#$ TOP=")[1].splitlines()[0])
    libraries = tmp_path_factory.mktemp("driver")
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", EMULATOR / "driver.c", "-o", libraries / "libcuda.so.1"]
    )
    os.environ["THRUST_INCLUDE"] = str(
        next(toolkit.glob("targets/*/include/**/thrust/sort.h")).parents[1]
    )
    os.environ.update(CUDA_PATH=str(EMULATOR), LD_LIBRARY_PATH=str(libraries))


@pytest.fixture(autouse=True)
def skip_without_gpu(request, emulated_gpu):
    if not request.node.get_closest_marker("cuda"):
        return
    if isinstance(reason := find_gpu(), str):
        pytest.skip(f"needs a GPU: {reason}")
    if request.config.getoption("--emulate-cuda") and request.node.get_closest_marker("large"):
        pytest.skip("too large for the CUDA emulator")


@pytest.fixture(params=["numpy", "cpp", CUDA])
def backend(request):
    return request.param


@pytest.fixture(params=["cpp", CUDA])
def compiled(request):
    return request.param


@pytest.fixture(scope="session")
def shared():
    """Find other people's data and models, which lie beside the checkout and not in it."""

    def find(relative):
        path = Path(__file__).parents[2] / "shared" / relative
        if not path.exists():
            pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
        return path

    return find
