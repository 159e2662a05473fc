"""Seconds for each analysis on one core, from small inputs to large, each in a fresh process."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from brian2 import cm, mV, uA

import evolbrian as eb
from benchmarks.measuring import measure
from evolbrian.cli.output import print_table

DENSITY = uA / cm**2


def izhikevich_map(size: int) -> Any:
    sweep = {"I": np.linspace(0, 20, size), "c": np.linspace(-70, -45, size)}
    return eb.regime_map("izhikevich", sweep, parameters={"d": 2}, backend="cpp")


def cluster(size: int) -> Any:
    neuron = eb.BifurcationCluster(np.linspace(0.5, 1.5, size) / size)
    return eb.continuation(neuron, "gamma", 0.1, 2, cycles=False)


CASES: dict[str, Callable[[], Any]] = {
    "Hodgkin-Huxley, one parameter": lambda: eb.continuation(
        "hodgkin-huxley", "I", 0, 200 * DENSITY, cycles=False
    ),
    "Hodgkin-Huxley, two parameters": lambda: eb.bifurcation_curves(
        "hodgkin-huxley",
        {"I": (-50 * DENSITY, 200 * DENSITY), "E_K": (-90 * mV, -40 * mV)},
        cycles=False,
    ),
    "Hodgkin-Huxley, f-I curve of 100 values": lambda: eb.fi_curve(
        "hodgkin-huxley", "I", np.linspace(0, 20, 100) * DENSITY, backend="cpp"
    ),
    "cluster of 3, one parameter": lambda: cluster(3),
    "cluster of 30, one parameter": lambda: cluster(30),
    "Izhikevich map, 100 x 100": lambda: izhikevich_map(100),
}


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        for name in ("bifurcation_curves", "fi_curve"):
            getattr(eb, name)  # imports are not timed
        started = time.perf_counter()
        CASES[json.loads(sys.argv[2])[0]]()
        print(json.dumps({"seconds": time.perf_counter() - started}))
        return
    rows = [("Analysis", "Seconds")]
    for name in CASES:
        # The first run fills the cache of builds.
        result = [measure("benchmarks.bifurcations", [name], cores=1) for _ in range(2)][-1]
        rows.append((name, result.get("failure") or f"{result['seconds']:.2f}"))
    print_table(rows)


if __name__ == "__main__":
    main()
