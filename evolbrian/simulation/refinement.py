"""Halve each neuron's time step until its run agrees with that at twice the step."""

import math
from collections.abc import Iterator

import numpy as np

from evolbrian.engine.job import MAX_STEPS
from evolbrian.simulation.agreement import (
    MANY_CELLS,
    TOLERANCE,
    Difference,
    biases,
    statistical_error,
)

_MOST_HALVINGS = 16
_HALVINGS_OF_A_LONG_RUN, _LONG_RUN = 12, 2**27  # steps
_ORDERS = {"rk4": 4, "rk2": 2}  # of the methods; the others are of the first
_LONGEST_LEAP = 4  # in halvings
_CHEAP_HALVINGS, _SCOUTS = 5, 8
# So many rounds that gain nothing show chaos: if the run starts right, and if its start stalls too.
_PATIENCE, _LONG_PATIENCE = 2, 4
# For a method that gains little in a round: a burst's end can magnify its error a hundredfold.
_RIGHT_START = 2e-4


def most_halvings(steps: int) -> int:
    """For a run of so many steps before the first."""
    affordable = max(_HALVINGS_OF_A_LONG_RUN, (_LONG_RUN // steps).bit_length() - 1)
    return min(affordable, _MOST_HALVINGS, (MAX_STEPS // steps).bit_length() - 1)


class Refinement:
    """Under noise, all neurons share a step and are judged together: to run some again because of
    how their noise came out would bias the rest.

    Args:
        allowed: The numbers of halvings. A round past them means failure.
        repeats: Under noise, the number of consecutive cells that differ only in it; else None.
    """

    def __init__(self, cells: int, allowed: range, method: str, repeats: int | None) -> None:
        self._most = allowed.stop - 1
        self.halvings = np.full(cells, allowed.start, np.int8)
        self.errors = np.full(cells, np.inf, np.float32)
        #: Whether only the statistics of each neuron have converged.
        self.is_statistical = np.full(cells, repeats is not None)
        self._is_pending = np.ones(cells, bool)
        self._order, self._repeats = _ORDERS.get(method, 1), repeats
        self._stalls, self._stalled_at = np.zeros(cells, np.int8), self.errors.copy()
        self._early_errors = self.errors.copy()
        self._suspected: dict[int | str, np.ndarray] = {}
        self._enough = max(allowed.start, _CHEAP_HALVINGS)  # for some neuron

    def rounds(self) -> Iterator[tuple[int, np.ndarray]]:
        """The halvings and the cells of each run, which `judge` must hear of before the next.

        A few of the worst go ahead to steps that none has needed, so that a model that diverges
        by itself costs little.
        """
        while self._is_pending.any():
            halvings = int(self.halvings[self._is_pending].max())
            cells = np.flatnonzero(self._is_pending & (self.halvings == halvings))
            if halvings > self._enough:
                cells = np.sort(cells[np.argsort(-self.errors[cells], kind="stable")[:_SCOUTS]])
            yield halvings, cells

    def judge(self, halvings: int, cells: np.ndarray, difference: Difference) -> None:
        """The error of a run that broke down is infinite."""
        if self._order == 1:  # what remains is as much as the last change, or more
            difference = difference._replace(error=2 * difference.error)
        self.errors[cells] = difference.error
        if self._repeats is None:
            self._judge_each(halvings, cells, difference)
        else:
            self._judge_together(halvings, cells, difference, self._repeats)

    def _judge_each(self, halvings: int, cells: np.ndarray, difference: Difference) -> None:
        error, early_error, statistics = difference
        is_stalled = np.isfinite(error) & (error > self._stalled_at[cells] / 2)
        self._stalls[cells] = (self._stalls[cells] + 1) * is_stalled
        self._stalled_at[cells[~is_stalled]] = error[~is_stalled]
        is_done, stalls = error <= TOLERANCE, self._stalls[cells]
        starts_right = early_error <= (TOLERANCE if self._order > 2 else _RIGHT_START)
        start_stalls = early_error > 0.7 * self._early_errors[cells]
        self._early_errors[cells] = early_error
        is_chaotic = ~is_done & np.where(
            starts_right, stalls >= _PATIENCE, start_stalls & (stalls >= _LONG_PATIENCE)
        )
        for place in np.flatnonzero(is_chaotic):
            signs = biases(statistics[place, None, None], 0.05)
            is_chaotic[place] = not self._persists(int(cells[place]), signs)
        if is_chaotic.any():
            self.errors[cells[is_chaotic]] = statistical_error(statistics[is_chaotic])
        self.is_statistical[cells] = is_chaotic
        is_done |= is_chaotic
        self._is_pending[cells] = ~is_done
        if is_done.any():
            self._enough = max(self._enough, halvings)
        # A large late error may be one spike more or less, which says nothing about the step.
        telling = np.where(error < 0.1, error, early_error)[~is_done]
        self.halvings[cells[~is_done]] = self._after(halvings, telling)

    def _judge_together(
        self, halvings: int, cells: np.ndarray, difference: Difference, repeats: int
    ) -> None:
        statistics = difference.statistics
        if not np.isfinite(difference.error).all():
            self.halvings[:] = halvings + 1
        elif len(cells) < len(self.halvings):
            self._enough = halvings
        else:
            self.errors[:] = statistical_error(statistics.sum(axis=0))
            pools = _pools(statistics, repeats)
            signs = [biases(pool, 0.05 / len(pools)).ravel() for pool in pools]
            if self._persists("noise", np.concatenate(signs)):
                self.halvings[:] = halvings + 1
            else:
                self._is_pending[:] = False

    def _persists(self, key: int | str, signs: np.ndarray) -> bool:
        """Whether a bias has shown alike at every step so far, as one by chance does not."""
        self._suspected[key] = signs * (self._suspected.get(key, signs) == signs)
        return bool(self._suspected[key].any())

    def _after(self, halvings: int, errors: np.ndarray) -> np.ndarray:
        """The halvings at which such errors should be small enough."""
        ratio = np.clip(np.nan_to_num(errors, posinf=0) / TOLERANCE, 1, math.inf)
        leap = np.clip(np.ceil(np.log2(ratio) / self._order), 1, _LONGEST_LEAP // self._order)
        return np.minimum(halvings + leap, max(self._most, halvings + 1)).astype(np.int8)


def _pools(statistics: np.ndarray, repeats: int) -> list[np.ndarray]:
    """The groups of cells in which to look for a bias: all together, and each point."""
    cells, *inner = statistics.shape
    # Among many points, some always differ by chance in their few runs: neighbours are pooled.
    size = MANY_CELLS if repeats < MANY_CELLS <= cells // 2 else repeats
    return [statistics[None], statistics[cells % size :].reshape(-1, size, *inner)]
