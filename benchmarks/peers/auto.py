"""AUTO-07p, from Debian's `auto-07p` and `gfortran`, on the equations of one of our models.

It is given all that evolbrian finds by itself: a first equilibrium, the first orbit of each
family from a Hopf point and where it ends, units in which every variable is of size 1, and the
exact Jacobian. Compiling is not timed, and all other families are left out. (Debian's 0.9.2 crashes
if it starts from a Hopf point itself, with more than two variables.)
"""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import sympy

from evolbrian.dynamics.diagram import BifurcationDiagram
from evolbrian.flow.symbolic import symbol
from evolbrian.flow.system import System

OBJECTS = Path("/usr/lib/auto-07p/lib")
INTERVALS = 200
_COMMON = {"NCOL": 4, "IAD": 3, "ISW": 1, "JAC": 1, "NPR": 0, "MXBF": 0, "IID": 0, "IADS": 1}
_COMMON |= {"ITMX": 8, "ITNW": 7, "NWTN": 3, "ILP": 1, "ISP": 2, "NPAR": 11}
_ACCURACY = {"EPSL": 1e-7, "EPSU": 1e-7, "EPSS": 1e-5, "DSMIN": 1e-9}
_TYPES = {5: "fold of cycles", 7: "period doubling", 8: "torus"}
_SOURCE = """
SUBROUTINE FUNC(NDIM, U, ICP, PAR, IJAC, F, DFDU, DFDP)
  IMPLICIT DOUBLE PRECISION (A-H, O-Z)
  DIMENSION U(NDIM), ICP(*), PAR(*), F(NDIM), DFDU(NDIM, NDIM), DFDP(NDIM, *)
{rates}
END SUBROUTINE
SUBROUTINE STPNT(NDIM, U, PAR, T)
  IMPLICIT DOUBLE PRECISION (A-H, O-Z)
  DIMENSION U(NDIM), PAR(*)
{start}
END SUBROUTINE
""" + "".join(f"SUBROUTINE {name}\nEND SUBROUTINE\n" for name in ("BCND", "ICND", "FOPT", "PVLS"))


class Auto:
    """Time counts in ms, and the parameter from 0 to 1."""

    def __init__(self, system: System, diagram: BifurcationDiagram, folder: Path) -> None:
        self.diagram, self.folder, self.count = diagram, folder, len(system.names)
        parts = [b.states for b in diagram.branches] + [f.high for f in diagram.families]
        sizes = [max(np.abs(np.asarray(part[n])).max() for part in parts) for n in system.names]
        self.sizes = np.array(sizes)
        low, high = diagram.span
        branch = max(diagram.branches, key=lambda branch: len(branch.values))
        end = 0 if branch.values[0] < branch.values[-1] else -1
        start = [
            f"U({k + 1}) = {float(branch.states[n][end]) / sizes[k]:.17e}"
            for k, n in enumerate(system.names)
        ]
        start.append(f"PAR(1) = {(float(branch.values[end]) - low) / (high - low):.17e}")

        unknowns = [sympy.Symbol(f"U({k + 1})") for k in range(self.count)]
        place = sympy.Symbol("PAR(1)")
        values = {symbol(name): sympy.Float(value) for name, value in system.values.items()}
        values |= {
            symbol(n): size * u for n, size, u in zip(system.names, sizes, unknowns, strict=True)
        }
        values[symbol(diagram.parameter.name)] = low + (high - low) * place
        rates = [
            rate.replace(
                lambda e: type(e).__name__ == "exprel",
                lambda e: (sympy.exp(e.args[0]) - 1) / e.args[0],
            ).xreplace(values)
            / (1e3 * size)
            for rate, size in zip(system.rates, sizes, strict=True)
        ]
        targets = {f"F({k + 1})": rate for k, rate in enumerate(rates)}
        for k, rate in enumerate(rates, 1):
            targets |= {f"DFDU({k}, {j})": rate.diff(u) for j, u in enumerate(unknowns, 1)}
            targets[f"DFDP({k}, 1)"] = rate.diff(place)
        shared, entries = sympy.cse([entry.evalf() for entry in targets.values()])
        lines = [
            f"{name} = {sympy.fcode(value, source_format='free', standard=2003)}"
            for name, value in [*shared, *zip(targets, entries, strict=True)]
        ]
        source = _SOURCE.format(
            rates="\n".join(lines), start=re.sub(r"e([-+])", r"d\1", "\n".join(start))
        )
        (folder / "model.f90").write_text(source)
        flags = ["-O2", "-fopenmp", "-ffree-line-length-none"]
        subprocess.run(
            ["gfortran", *flags, "model.f90", *map(str, OBJECTS.glob("*.o"))],
            cwd=folder,
            check=True,
        )

    def _run(self, **settings: Any) -> tuple[float, np.ndarray]:
        """Its seconds, and the rows of its diagram."""
        constants = {"NDIM": self.count, **_COMMON, **_ACCURACY, **settings}
        (self.folder / "fort.2").write_text("".join(f"{k} = {v}\n" for k, v in constants.items()))
        started = time.perf_counter()
        subprocess.run(
            ["./a.out"],
            cwd=self.folder,
            capture_output=True,
            check=True,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        seconds = time.perf_counter() - started
        rows = [line.split() for line in (self.folder / "fort.7").read_text().splitlines()]
        return seconds, np.array([row for row in rows if row and row[0] != "0"], float)

    def run(self, longest_step: float) -> tuple[float, int, list[tuple[str, float]]]:
        """Its seconds, its steps along cycles, and the points of cycles that it reports."""
        low, high = self.diagram.span
        common = {"DS": 1e-3, "DSMAX": longest_step}
        edges = {1: [-1e-6, 1.0]}
        seconds = self._run(IPS=1, IRS=0, ICP=[1], NMX=5000, NTST=1, UZSTOP=edges, **common)[0]
        steps, points = 0, []
        for family in (family for family in self.diagram.families if family.start == "hopf"):
            first, last = (np.asarray(family.values[[2, -1]]) - low) / (high - low)
            periods = 1e3 * np.asarray(family.periods)
            cycles = self.diagram.cycles_at(family.values[2])
            cycle = min(cycles, key=lambda cycle: abs(cycle.period - family.periods[2]))
            states = np.transpose([np.asarray(x) for x in cycle.states.values()]) / self.sizes
            np.savetxt(
                self.folder / "orbit.dat", np.column_stack([1e3 * np.asarray(cycle.time), states])
            )
            longest = {11: 1.0001 * float(periods[np.isfinite(periods)].max())}
            stops = edges if family.end in ("hopf", "edge of range") else edges | longest
            settings = {
                "IPS": 2,
                "IRS": 0,
                "dat": "'orbit'",
                "PAR": {1: float(first)},
                "ICP": [1, 11],
                "THL": {11: 0.0},
                **common,
            }
            settings |= {
                "NTST": INTERVALS,
                "NMX": 1000,
                "DS": 1e-3 * float(np.sign(float(family.values[3] - family.values[2]))),
            }
            if family.end == "hopf":  # it would turn there, and go back
                rows = self._run(**settings | {"NTST": 40}, UZSTOP=stops)[1]
                is_there = (np.abs(rows[:, 4] - last) < 1e-3) & (
                    np.abs(rows[:, -1] / periods[-1] - 1) < 0.01
                )
                settings["NMX"] = int(np.argmax(is_there)) + 1 if is_there.any() else 1000
            took, rows = self._run(**settings, UZSTOP=stops)
            seconds, steps = seconds + took, steps + len(rows)
            kinds = np.abs(rows[:, 2]).astype(int) % 10
            points += [
                (_TYPES[k], low + (high - low) * p)
                for k, p in zip(kinds, rows[:, 4], strict=True)
                if k in _TYPES
            ]
        return seconds, steps, points
