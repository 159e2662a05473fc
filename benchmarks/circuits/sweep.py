"""200 trials of a plastic circuit of 200 cells, each with another drive."""

import json
import sys
import time
from typing import Any

import brian2 as b
import numpy as np

import evolbrian as eb
from benchmarks.circuits.varied import plastic

DRIVES = np.linspace(0.9, 1.3, 200)


def in_standalone(folder: str, duration: b.Quantity) -> tuple[float, float]:
    b.set_device("cpp_standalone", build_on_run=False)
    network = plastic()
    network.run(duration, namespace={})
    b.device.build(directory=folder, run=False)
    started, counts = time.perf_counter(), []
    for drive in DRIVES:
        b.device.run(run_args={network["spikes"].source.drive: drive}, with_output=False)
        counts.append(np.sum(network["spikes"].count[:]))
    return time.perf_counter() - started, np.mean(counts) / 200


def in_evolbrian(workers: int, duration: b.Quantity) -> tuple[float, float]:
    network = plastic()
    options: dict[str, Any] = {"workers": workers, "progress": False, "seed": 1}
    eb.simulate(network, 1 * b.ms, sweep={"drive": [1.0]}, **options)  # builds
    started = time.perf_counter()
    result = eb.simulate(network, duration, sweep={"drive": DRIVES}, **options)
    return time.perf_counter() - started, float(result["spikes_rate"].mean())


if __name__ == "__main__":
    b.seed(1)
    setting, length = json.loads(sys.argv[-1])
    run: Any = in_standalone if isinstance(setting, str) else in_evolbrian
    seconds, rate = run(setting, length * b.second)
    print(json.dumps({"loop": seconds, "rate": rate}))
