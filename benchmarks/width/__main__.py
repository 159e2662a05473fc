"""Time every feature, or the named cases, and print a Markdown table of seconds.

Each figure comes from a fresh process on one core, in an empty folder with an empty cache.
"""

import argparse
import gc
import json
import math
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from typing import Any

import evolbrian as eb
from benchmarks.measuring import measure
from benchmarks.width import networks, neurons, tools
from benchmarks.width.case import BRIAN, start_script
from evolbrian.errors import unknown_name

CASES = neurons.CASES | networks.CASES | tools.CASES
_STATES = ("cold", "warm")
_TOO_SLOW = "slower than a build"
_NUMPY_LIMIT = 5  # seconds; a standalone build and its run can take as little
_NO_BUILD_BELOW = 0.8  # seconds; a standalone script takes as long even when it is built


def time_twice(name: str, size: int, is_ours: bool, mode: str | None) -> dict[str, Any]:
    """`mode` is how Brian2 runs a contender that is a script."""
    for public in ("simulate", "fi_curve", "continuation", *["train"] * (name == "training")):
        getattr(eb, public)  # imports are not timed, for Brian2 either
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(_TOO_SLOW))
    prepare: Any = CASES[name].ours if is_ours else CASES[name].peer
    times = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["EVOLBRIAN_CACHE"] = folder
        call = prepare(size)
        for state in _STATES:
            gc.collect()  # or the first call pays for the imports' garbage
            if mode:
                start_script(mode)
            signal.alarm(_NUMPY_LIMIT * (mode == "numpy"))
            started = time.perf_counter()
            outcome = call()
            times[state] = time.perf_counter() - started
    return times | {"outcome": outcome if outcome is None else round(float(outcome))}


def attempt(name: str, size: int, is_ours: bool, mode: str | None = None) -> dict[str, Any]:
    result = measure("benchmarks.width", [name, size, is_ours, mode], cores=1)
    print(name, size, "evolbrian" if is_ours else mode or "peer", result, file=sys.stderr)
    if result.get("failure", _TOO_SLOW) != _TOO_SLOW:
        sys.exit(f"{name} failed: {result['failure']}")
    return dict.fromkeys(_STATES, math.inf) | result


def time_peer(name: str, sizes: list[int], more_modes: list[str]) -> Iterator[dict[str, float]]:
    """A Brian2 script gets the best of its modes, for the cold and the warm run apart."""
    case, on_numpy = CASES[name], 0.0
    for size in sizes:
        if case.peer_name != BRIAN or case.is_script:
            yield attempt(name, size, False, "standalone" if case.is_script else None)
            continue
        runs = [attempt(name, size, False, mode) for mode in more_modes]
        if on_numpy < _NUMPY_LIMIT / 3:
            runs.append(attempt(name, size, False, "numpy"))
            on_numpy = runs[-1]["warm"]
        if on_numpy > _NO_BUILD_BELOW:
            runs.append(attempt(name, size, False, "standalone"))
        yield {state: min(run[state] for run in runs) for state in _STATES}


def row(name: str, options: argparse.Namespace) -> list[str]:
    case = CASES[name]
    sizes = list(dict.fromkeys(case.sizes[size] for size in options.sizes))
    ours = [attempt(name, size, True, "standalone" if case.is_script else None) for size in sizes]
    has_peer = case.peer and not options.alone
    theirs = list(time_peer(name, sizes, ["cython"] * options.cython)) if has_peer else []
    cells = [name, case.unit and f"{' / '.join(f'{size:,}' for size in sizes)} {case.unit}"]
    for state in _STATES:
        cells += [" / ".join(_shown(run[state]) for run in runs) for runs in (ours, theirs)]
    pairs = zip(ours, theirs, strict=False)
    leads = [peer[state] / own[state] for own, peer in pairs for state in _STATES]
    has_growth = sizes[-2:] == [case.usual, 10 * case.usual]
    growth = max(ours[-1][state] / ours[-2][state] for state in _STATES) if has_growth else None
    return [*cells, f"{min(leads):.2f}" if leads else "", f"{growth:.1f}" if growth else ""]


def _shown(seconds: float) -> str:
    return f"{seconds:.{1 if seconds >= 1 else 2 if seconds >= 0.1 else 3}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    sizes = ["tiny", "usual", "large"]
    parser.add_argument("--sizes", nargs="+", choices=sizes, default=sizes)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--cython", action="store_true", help="let Brian2 try Cython too")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(time_twice(*options.measure)))
        return
    for name in set(options.cases) - CASES.keys():
        parser.error(unknown_name("case", name, CASES))
    print("| Case | Sizes | Cold | Peer | Warm | Peer | Least lead | Growth |\n" + "|---" * 8 + "|")
    for name in options.cases or CASES:
        print(f"| {' | '.join(row(name, options))} |", flush=True)


if __name__ == "__main__":
    main()
