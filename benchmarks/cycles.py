"""Whole diagrams of the ten reference models, beside AUTO-07p with 200 intervals, on one core."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sympy.core.cache import clear_cache

import evolbrian as eb
from benchmarks.peers.auto import Auto
from evolbrian.cli.output import print_table
from evolbrian.dynamics.units import given_axis
from evolbrian.flow.system import System

REFERENCES = Path(__file__).parents[1] / "tests" / "data" / "cycles"


def main() -> None:
    """The one argument is AUTO's longest step, in units in which all variables are of size 1."""
    longest_step = float(sys.argv[1]) if sys.argv[1:] else 0.01
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    eb.continuation("dx/dt = p - x**3 - y : 1\ndy/dt = x : 1", "p", 0, 1)  # imports are not timed
    rows: list[tuple[str, ...]] = [
        ("Model", "evolbrian (s)", "AUTO (s)", "Its steps", "Points", "AUTO finds", "AUTO's others")
    ]
    totals = np.zeros(2)
    for file in sorted(REFERENCES.glob("*.json")):
        reference = json.loads(file.read_text())
        neuron = eb.Neuron.from_file(REFERENCES / reference["model"])
        axis = given_axis(neuron, reference["parameter"])
        span = axis.quantity(axis.size) * np.array(reference["range"])
        clear_cache()
        started = time.perf_counter()
        diagram = eb.continuation(neuron, axis.name, *span)
        ours = time.perf_counter() - started
        with tempfile.TemporaryDirectory() as folder:
            theirs, steps, points = Auto(System(neuron), diagram, Path(folder)).run(longest_step)
        matches = np.array(
            [
                [
                    kind == p["type"]
                    and abs(axis.shown(value) - p["value"]) < 1e-5 * np.ptp(reference["range"])
                    for p in reference["cycle_points"]
                ]
                for kind, value in points
            ],
            bool,
        ).reshape(len(points), len(reference["cycle_points"]))
        found = matches.any(axis=0).sum()
        counts = steps, matches.shape[1], found, len(points) - found
        rows.append((file.stem, f"{ours:.2f}", f"{theirs:.2f}", *map(str, counts)))
        totals += ours, theirs
    print_table([*rows, ("all", *(f"{total:.2f}" for total in totals), "", "", "", "")])


if __name__ == "__main__":
    main()
