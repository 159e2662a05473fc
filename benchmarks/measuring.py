"""Each measurement runs in a fresh process, held to the same cores as every other."""

import json
import os
import subprocess
import sys
from typing import Any


def measure(module: str, arguments: list[Any], cores: int) -> dict[str, Any]:
    """Run `module --measure ARGUMENTS`, whose last line of output is its result as JSON."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(len(allowed)))
    done = subprocess.run(
        [sys.executable, "-m", module, "--measure", json.dumps(arguments)],
        env=os.environ | threads,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return {"failure": done.stderr.strip().splitlines()[-1][:100]}
    return dict(json.loads(done.stdout.splitlines()[-1]))
