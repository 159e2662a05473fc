"""The GPU of this machine, and the batches that fit it."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

_MAX_NEURONS = 2**24  # keeps the largest GPUs busy
_MAX_TRIALS = 2**16


class Gpu(NamedTuple):
    compute_capability: float
    free_bytes: int


@cache
def find_gpu() -> Gpu | str:
    """The GPU that CUDA would use, or the reason why there is none."""
    probe = Path(__file__).with_name("gpu_probe.py")
    done = subprocess.run([sys.executable, "-I", "-S", probe], capture_output=True, text=True)
    if done.returncode:
        return done.stderr.strip()
    capability, free = done.stdout.split()
    return Gpu(float(capability), int(free))


def gpu_batch(neurons: int, trial_bytes: int, fixed_bytes: int = 0) -> int:
    """Trials that fit in half of the free memory. A power of two, so that builds are reused."""
    trials = min(_MAX_TRIALS, _MAX_NEURONS // neurons)
    if isinstance(gpu := find_gpu(), Gpu):  # a cluster's client may have none
        trials = min(trials, (gpu.free_bytes // 2 - fixed_bytes) // trial_bytes)
    return 1 << max(1, trials).bit_length() - 1
