"""The tables by which a spike finds its synapses; templates/pathways.h explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evolbrian.circuits.circuit import Routes
from evolbrian.errors import ModelError

_SHORTEST_RUN = 6  # synapses, on average; below that it is faster to queue each by itself
MAX_DELAY_STEPS = 2**24


@dataclass(frozen=True)
class Wiring:
    rows: np.ndarray
    edges: np.ndarray | None
    delays: np.ndarray
    synapses: np.ndarray | None
    targets: np.ndarray | None
    narrow_targets: np.ndarray | None

    @property
    def tables(self) -> list[np.ndarray | None]:
        return [
            self.rows,
            self.edges,
            self.delays,
            self.synapses,
            self.targets,
            self.narrow_targets,
        ]

    @cached_property
    def longest_delay(self) -> int:
        return int(self.delays.max(initial=0))

    @cached_property
    def is_by_source(self) -> bool:
        """Whether each spike reaches all the synapses of its source as one run."""
        return self.edges is not None and bool(np.diff(self.rows).max(initial=0) <= 1)


def wire(routes: Routes, arrays: Sequence[np.ndarray]) -> Wiring:
    sources, targets = arrays[routes.sources], arrays[routes.targets]
    cells = np.arange(routes.start, routes.stop + 1, dtype=np.int32)
    shortest, longest = _range_of_delays(routes, arrays[routes.delays])
    in_runs = len(sources) >= _SHORTEST_RUN * (longest - shortest + 1) * (len(cells) - 1)
    steps = None if shortest == longest else _steps(arrays[routes.delays], routes.dt)
    order = _order(sources, steps if in_runs else None)
    if order is not None:
        sources, targets = sources[order], targets[order]
        steps = None if steps is None else steps[order]
    rows = np.searchsorted(sources, cells).astype(np.int32)
    if steps is not None and not in_runs:
        return Wiring(rows, None, steps, order, targets, None)
    edges = rows
    if steps is not None:
        edges = np.concatenate([rows, 1 + np.flatnonzero(steps[1:] != steps[:-1])], dtype=np.int32)
    edges = np.unique(edges)
    delays = np.full(len(edges) - 1, longest, np.int32) if steps is None else steps[edges[:-1]]
    rows = np.searchsorted(edges, rows).astype(np.int32)
    if not routes.has_state and targets.max(initial=0) < 2**16:
        return Wiring(rows, edges, delays, order, None, targets.astype(np.uint16))
    return Wiring(rows, edges, delays, order, targets, None)


def _steps(delays: np.ndarray, dt: float) -> np.ndarray:
    """Rounded as Brian2's queue does."""
    steps = np.divide(delays, dt, dtype=float)
    steps += 0.5
    return steps.astype(np.int32)


def _range_of_delays(routes: Routes, delays: np.ndarray) -> list[int]:
    ends = np.array([delays.min(), delays.max()] if len(delays) else [0, 0])
    if not -1.5 * routes.dt < ends[0] <= ends[1] <= MAX_DELAY_STEPS * routes.dt:
        raise ModelError(
            f"The delays of {routes.name} go from {ends[0]:g} to {ends[1]:g} s. They must lie "
            f"between zero and {MAX_DELAY_STEPS:,} steps."
        )
    return list(map(int, _steps(ends, routes.dt)))


def _order(sources: np.ndarray, steps: np.ndarray | None) -> np.ndarray | None:
    """By source and then by steps, and otherwise as they are; None if that changes nothing."""
    if steps is None and (sources[1:] >= sources[:-1]).all():
        return None
    # NumPy sorts 16-bit keys in linear time.
    digits = [
        (key >> shift if shift else key).astype(np.uint16)
        for key in ([sources] if steps is None else [steps, sources])
        for shift in ((0, 16) if key.max() >= 2**16 else (0,))
    ]
    return np.lexsort(digits).astype(np.int32)
