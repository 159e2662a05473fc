"""`python -m benchmarks.circuits TABLE [NAME...]`, where TABLE is one of those below.

Each figure comes from a fresh process on one core, for 1 s of model time in float64.
"""

import os
import sys
import tempfile
import time
from typing import Any

from benchmarks.circuits.standard import STANDARD
from benchmarks.circuits.varied import VARIED
from benchmarks.measuring import measure


def _show(*label: Any, **result: Any) -> None:
    figures = (f"{key} {value:.3g}" if key != "failure" else value for key, value in result.items())
    print(", ".join(map(str, label)) + ":", ", ".join(figures), flush=True)


def _script(mode: str, name: str, folder: str, *sizes: int, cores: int = 1) -> dict[str, Any]:
    started = time.perf_counter()
    result = measure("benchmarks.circuits.script", [mode, name, f"{folder}/{mode}", *sizes], cores)
    return result | {"script": time.perf_counter() - started}


def standard(names: list[str], folder: str) -> None:
    """Each script runs twice, first with its build. Builds may use two cores."""
    for name in names or STANDARD:
        for mode in "evolbrian", "standalone":
            _show(name, mode, "building", **_script(mode, name, f"{folder}/{name}", cores=2))
            _show(name, mode, "built", **_script(mode, name, f"{folder}/{name}"))


def peers(names: list[str], folder: str) -> None:
    """Needs `pip install annarchy cmake nest-simulator`."""
    for name in names or ["coba", "brunel"]:
        for mode in "evolbrian", "annarchy", "nest":
            _show(name, mode, **_script(mode, name, f"{folder}/{name}", cores=2))


def varied(names: list[str], folder: str) -> None:
    """The loops have one thread; the second core serves the builds."""
    for number, name in enumerate(names or VARIED):
        for mode in "evolbrian", "standalone":
            _show(name, mode, **_script(mode, name, f"{folder}/{number}", cores=2))


def memory(names: list[str], folder: str) -> None:
    """For 20 ms, beside runtime mode, which also holds the state in the script's own process."""
    for name, size in ("vogels", 10_000), ("vogels", 100_000), ("brunel", 12_500):
        for mode in names or ("evolbrian", "numpy"):
            _show(name, size, mode, **_script(mode, name, folder, size, 200))


def sweep(names: list[str], folder: str) -> None:
    """The time of the trials, without the build."""
    for seconds in map(int, names or ["1", "10"]):
        for workers in 1, 2:
            result = measure("benchmarks.circuits.sweep", [workers, seconds], workers)
            _show(f"{seconds} s", f"{workers} workers", **result)
        if seconds == 1:
            _show("1 s", "standalone", **measure("benchmarks.circuits.sweep", [folder, 1], 2))


TABLES = {table.__name__: table for table in (standard, peers, varied, memory, sweep)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EVOLBRIAN_CACHE"] = scratch
        for key in sys.argv[1:2] or TABLES:
            TABLES[key](sys.argv[2:], scratch)
