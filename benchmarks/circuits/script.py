"""One circuit as a whole script, in one mode. Its last line of output is the result."""

import json
import resource
import sys
from importlib import import_module
from typing import Any


def in_brian2(
    mode: str, name: str, folder: str, size: int = 0, steps: int = 10_000
) -> dict[str, Any]:
    import brian2 as b

    from benchmarks.circuits.standard import STANDARD

    if mode == "evolbrian":
        import_module("evolbrian").set_device()
    elif mode == "standalone":
        b.set_device("cpp_standalone", directory=folder, with_output=False)
    else:
        b.prefs.codegen.target = mode
    b.seed(1)
    circuit = STANDARD.get(name) or import_module("benchmarks.circuits.varied").VARIED[name]
    network = circuit(size) if size else circuit()
    network.run(steps * b.defaultclock.dt, namespace={})
    spikes = network["spikes"]
    return {
        "loop": b.get_device()._last_run_time,
        "rate": int(spikes.num_spikes) / len(spikes.source),
    }


if __name__ == "__main__":
    mode, name, folder, *sizes = json.loads(sys.argv[-1])
    if mode in ("annarchy", "nest"):
        result = getattr(import_module("benchmarks.circuits.peers"), f"in_{mode}")(name, folder)
    else:
        result = in_brian2(mode, name, folder, *sizes)
    result["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(result))
