"""All that a diagram keeps of its families, to compute the orbit at any value later."""

import json
from dataclasses import dataclass, field
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np

from evolbrian.dynamics.cycles.collocation import Problem
from evolbrian.dynamics.cycles.cycle import Cycle, overlaps
from evolbrian.dynamics.cycles.orbit import Mesh, Orbit
from evolbrian.dynamics.cycles.stretch import Node, Stretch, unit
from evolbrian.flow.hybrid import HybridSystem, Leg
from evolbrian.flow.system import System
from evolbrian.model import Neuron
from evolbrian.results.result import dataset

if TYPE_CHECKING:
    import xarray as xr


@dataclass
class Atlas:
    neuron: Neuron
    #: `frozen`, `time`, `parameter`, `span` and `floors`, which rebuild the problem.
    settings: dict[str, Any]
    steps: list[tuple[Orbit, Orbit]]  # neighbours on one mesh
    _problem: Problem | None = field(default=None, repr=False)

    @staticmethod
    def of(problem: Problem, stretches: list[Stretch]) -> "Atlas":
        system = problem.system.system
        settings = {
            "frozen": sorted(system.frozen),
            "time": float(system.values["t"]),
            "parameter": problem.system.varied[0],
            "span": [float(problem.low[0]), float(problem.high[0])],
            "floors": problem.floors.tolist(),
        }
        steps = [
            (Orbit(a.orbit.mesh, a.orbit.y), Orbit(b.orbit.mesh, b.orbit.y))
            for a, b, _ in stretches
        ]
        return Atlas(system.neuron, settings, steps, problem)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_problem": None}  # it holds compiled functions

    @property
    def problem(self) -> Problem:
        if self._problem is None:
            settings = self.settings
            system = System(self.neuron, settings["frozen"], f"{settings['time']!r}*second")
            low, high = np.array(settings["span"])[:, None]
            hybrid = HybridSystem(system, [settings["parameter"]])
            self._problem = Problem(hybrid, {}, low, high, np.array(settings["floors"]))
        return self._problem

    def cycles_at(self, value: float) -> list[Cycle]:
        problem, found = self.problem, list[Cycle]()
        for a, b in self.steps:
            if (a.values[0] - value) * (b.values[0] - value) > 0 or a.y is b.y:
                continue
            chord, unknown = unit(problem, a, b.y - a.y), np.zeros(0)
            stretch = Stretch(Node(a, chord, np.nan, unknown), Node(b, chord, np.nan, unknown))
            for node in stretch.crossings(problem, value):
                # At a fold the parameter cannot be held, so the orbit stays on its first mesh.
                solution = problem.correct(node.orbit, problem.metric(node.orbit)[None] * chord)
                if solution is None or not node.orbit.ranges.any():
                    continue
                solution.orbit.values[:] = value
                cycle = Cycle.of(solution)
                # An orbit at which two steps meet is found in both.
                if not any(
                    abs(cycle.period / other.period - 1) < 1e-6 and overlaps(cycle, other)
                    for other in found
                ):
                    found.append(cycle)
        return sorted(found, key=lambda cycle: float(cycle.period))

    def to_part(self) -> "xr.Dataset":
        meshes = [
            [a.mesh.legs, a.mesh.counts.tolist(), a.mesh.turns.tolist()] for a, _ in self.steps
        ]
        orbits = [orbit.y for step in self.steps for orbit in step]
        described = {"model": self.neuron.to_json(), "settings": self.settings, "meshes": meshes}
        return dataset(
            {
                "unknowns": ("unknown", np.concatenate(orbits)),
                "sizes": ("orbit", [len(y) for y in orbits]),
            },
            attrs={name: json.dumps(value) for name, value in described.items()},
        )

    @staticmethod
    def from_part(part: "xr.Dataset") -> "Atlas":
        model, settings, meshes = (
            json.loads(part.attrs[key]) for key in ("model", "settings", "meshes")
        )
        orbits = np.split(part["unknowns"].values, np.cumsum(part["sizes"].values)[:-1])
        steps = []
        for (legs, counts, turns), (a, b) in zip(meshes, batched(orbits, 2), strict=True):
            legs = tuple(Leg(tuple(spike), refractory) for spike, refractory in legs)
            mesh = Mesh(legs, np.array(counts), np.array(turns), 1)
            steps.append((Orbit(mesh, a), Orbit(mesh, b)))
        return Atlas(Neuron.from_json(model), settings, steps)
