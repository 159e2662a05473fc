import os
from pathlib import Path

import brian2
import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep builds and downloads out of the user's cache; parallel test processes share one."""
    base = tmp_path_factory.getbasetemp()
    os.environ["EVOLBRIAN_CACHE"] = str(
        (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    )


@pytest.fixture(scope="session")
def shared():
    """Find other people's data and models, which lie beside the checkout and not in it."""

    def find(relative):
        path = Path(__file__).parents[2] / "shared" / relative
        if not path.exists():
            pytest.skip(f"needs ../shared/{relative}, which is not part of the repository")
        return path

    return find
