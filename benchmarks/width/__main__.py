"""Time every feature, or the named cases, and print a Markdown table of seconds."""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # before NumPy counts the cores

import evolbrian as eb  # noqa: E402
from benchmarks.width.timing import CASES, STATES, race  # noqa: E402
from evolbrian.errors import unknown_name  # noqa: E402


def row(name: str, options: argparse.Namespace) -> list[str]:
    case = CASES[name]
    sizes = list(dict.fromkeys(case.sizes[size] for size in options.sizes))
    with tempfile.TemporaryDirectory() as scratch:
        results = [race(name, size, Path(scratch), options.alone, options.modes) for size in sizes]
    ours, theirs = ([result[side] for result in results if result[side:]] for side in (0, 1))
    states = [state for state in STATES if math.isfinite(ours[0][state])]
    cells = [name, case.unit and f"{' / '.join(f'{size:,}' for size in sizes)} {case.unit}"]
    for state in STATES:
        cells += [
            " / ".join(_shown(run[state]) for run in runs if state in states)
            for runs in (ours, theirs)
        ]
    pairs = zip(ours, theirs, strict=False)
    leads = [peer[state] / own[state] for own, peer in pairs for state in states]
    has_growth = sizes[-2:] == [case.usual, 10 * case.usual]
    growth = max(ours[-1][state] / ours[-2][state] for state in states) if has_growth else None
    return [*cells, f"{min(leads):.2f}" if leads else "", f"{growth:.1f}" if growth else ""]


def _shown(seconds: float) -> str:
    return f"{seconds:.{1 if seconds >= 1 else 2 if seconds >= 0.1 else 3}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    sizes = ["tiny", "usual", "large"]
    parser.add_argument("--sizes", nargs="+", choices=sizes, default=sizes)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    modes = ["numpy", "cython", "standalone"]
    parser.add_argument("--modes", nargs="+", choices=modes, default=modes, help="of Brian2")
    options = parser.parse_args()
    for name in set(options.cases) - CASES.keys():
        parser.error(unknown_name("case", name, CASES))
    for public in ("simulate", "fi_curve", "continuation"):
        getattr(eb, public)  # imports are not timed, for Brian2 either
    print("| Case | Sizes | Cold | Peer | Warm | Peer | Least lead | Growth |\n" + "|---" * 8 + "|")
    sys.stdout.flush()  # or each child would print it again
    for name in options.cases or CASES:
        print(f"| {' | '.join(row(name, options))} |", flush=True)


if __name__ == "__main__":
    main()
