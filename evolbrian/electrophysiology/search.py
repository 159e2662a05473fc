"""The search for parameters: CMA-ES, at a time step that shortens as it closes in, and then least
squares if the spikes of the model and of the cell pair up."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.electrophysiology.candidates import POPULATION, Candidates, Resolution, Response
from evolbrian.electrophysiology.losses import SPIKES, TRACES, Comparison
from evolbrian.electrophysiology.ranges import Ranges
from evolbrian.errors import SettingError, SimulationError
from evolbrian.storage import load_archive, save_archive

_MOST_HALVINGS = 8
# The relative error of the intervals between spikes: while searching, at its end, and thereafter.
_ROUGH, _FINE, _EXACT = 0.03, 0.003, 0.0003
_CHECK_EVERY = 40  # generations
# Small populations look for the best valley side by side: first anywhere, then around the best.
_SCOUTS, _SCOUTING_GENERATIONS = 4, 90
_WIDE, _NEAR = 0.25, 0.12  # their spread at the start
_FINE_SHARE = 0.07  # of the generations
_ELITE = 32
_PAIRED_SECONDS = 0.01
_POLISH_STEPS, _NUDGE = 30, 2e-4
_SAVE_EVERY_SECONDS = 2


class Journal:
    """The answers that a search has had. With the same seed, it asks the same questions again, so
    replaying them resumes it."""

    KIND = "fit checkpoint"

    def __init__(self, path: Path | None) -> None:
        self._path, self._asked, self._saved_at = path, 0, time.monotonic()
        self.header: dict[str, Any] = {}
        self._answers: list[np.ndarray] = []
        if path is not None and path.exists():
            self.header, arrays = load_archive(path, self.KIND)
            self._answers = list(arrays["answers"])

    def belong_to(self, settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            if self.header.get(name, value) != value:
                raise SettingError(
                    f"{self._path} is of an unfinished fit with other settings ({name}): "
                    "delete it, or name another output."
                )
        self.header = settings

    def answer(self, question: Callable[[], np.ndarray]) -> np.ndarray:
        if self._asked == len(self._answers):
            self._answers.append(question())
            if time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:
                self.save()
        self._asked += 1
        return self._answers[self._asked - 1]

    def save(self) -> None:
        if self._path is not None and self._answers:
            save_archive(self._path, self.KIND, self.header, {"answers": np.array(self._answers)})
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)


class _Descent:
    """One run of CMA-ES, with the best points that it has met."""

    def __init__(self, optimiser: Any) -> None:
        self._optimiser = optimiser
        self.elite, self.losses = np.zeros((0, optimiser.dim)), np.zeros(0)

    def ask(self) -> np.ndarray:
        return np.array([self._optimiser.ask() for _ in range(self._optimiser.population_size)])

    def tell(self, points: np.ndarray, losses: np.ndarray) -> None:
        self._optimiser.tell(list(zip(points, np.minimum(losses, 1e300), strict=True)))
        self.keep(points, losses)

    def keep(self, points: np.ndarray, losses: np.ndarray) -> None:
        points, losses = np.vstack([self.elite, points]), np.append(self.losses, losses)
        kept = np.argsort(losses, kind="stable")[:_ELITE]
        self.elite, self.losses = points[kept], losses[kept]


class Search:
    def __init__(
        self,
        candidates: Candidates,
        comparison: Comparison,
        ranges: Ranges,
        sweeps: Sequence[int],
        every: int,
        journal: Journal,
    ) -> None:
        self._candidates, self._comparison, self._ranges = candidates, comparison, ranges
        self._sweeps, self._journal = list(sweeps), journal
        self.resolution = Resolution(0, every)
        #: The least loss of each generation.
        self.history: list[float] = []

    def run(self, generations: int, seed: int, report: Callable[[float], None]) -> np.ndarray:
        """The best values found."""
        from cmaes import CMA  # slow to import

        random, size = np.random.default_rng(seed), len(self._ranges.names)

        def start(mean: np.ndarray, spread: float, members: int, shape: Any = None) -> _Descent:
            seed = random.integers(2**31)
            return _Descent(CMA(mean, spread, seed=seed, population_size=members, cov=shape))

        fine = max(1, round(_FINE_SHARE * generations))
        rounds = max(1, round((generations - fine) / _SCOUTING_GENERATIONS))
        best = None
        for number, part in enumerate(np.array_split(range(generations - fine), rounds)):
            scouts = [
                start(best.elite[0].copy(), _NEAR, POPULATION // _SCOUTS)
                if best and number % 2
                else start(random.uniform(0.2, 0.8, size), _WIDE, POPULATION // _SCOUTS)
                for _ in range(_SCOUTS)
            ]
            self._descend(scouts, len(part), _ROUGH, report)
            best = min([*scouts, best or scouts[0]], key=lambda scout: scout.losses[0])
        assert best is not None
        if np.isinf(best.losses[0]):
            raise SimulationError(
                "No values within the ranges meet the model's constraints and keep it finite."
            )
        shape = 4 * np.atleast_2d(np.cov(best.elite.T)) + 1e-6 * np.eye(size)
        main = start(best.elite[0].copy(), 1.0, POPULATION, shape)
        main.keep(best.elite, best.losses)
        self._descend([main], fine, _FINE, report)
        return self._ranges.values(self._polished(1 - np.abs(main.elite[0] % 2 - 1)))

    def _descend(
        self,
        descents: list[_Descent],
        generations: int,
        tolerance: float,
        report: Callable[[float], None],
    ) -> None:
        for generation in range(generations):
            points = [descent.ask() for descent in descents]
            if generation % _CHECK_EVERY == 0:
                self._check_step(descents, np.vstack(points), tolerance)
            losses = self._losses(np.vstack(points))
            for descent, *told in zip(descents, points, np.split(losses, len(points)), strict=True):
                descent.tell(*told)
            self.history.append(float(losses.min()))
            report(min(descent.losses[0] for descent in descents))

    def _check_step(self, descents: list[_Descent], fresh: np.ndarray, tolerance: float) -> None:
        """If it has to be halved, the best so far are judged again."""
        known, before = [descent for descent in descents if len(descent.losses)], self.resolution
        best = [descent.elite[: POPULATION // len(known)] for descent in known]
        self._refine(np.vstack(best) if known else fresh, tolerance)
        for descent in known if self.resolution != before else ():
            elite, descent.elite, descent.losses = descent.elite, descent.elite[:0], np.zeros(0)
            descent.keep(elite, self._losses(elite)[: len(elite)])

    def _run[T](
        self, points: np.ndarray, digest: Callable[[int, Response], T], finer: int = 0
    ) -> list[T]:
        resolution = self.resolution._replace(halvings=self.resolution.halvings + finer)
        return self._candidates.run(self._ranges.values(points), self._sweeps, resolution, digest)

    def _losses(self, points: np.ndarray) -> np.ndarray:
        def question() -> np.ndarray:
            losses = self._comparison.loss(self._sweeps, self._run(points, self._comparison.terms))
            allowed = np.resize(self._ranges.are_allowed(self._ranges.values(points)), POPULATION)
            return np.where(allowed, losses, np.inf)

        return self._journal.answer(question)

    def _refine(self, points: np.ndarray, tolerance: float) -> None:
        """Halve the step until another halving changes most of these candidates by little."""

        @lru_cache(2)
        def responses(halvings: int) -> list[Response]:
            return self._run(
                points, lambda _, response: response, halvings - self.resolution.halvings
            )

        def errors_at(halvings: int) -> np.ndarray:
            return _errors(responses(halvings), responses(halvings + 1))

        while (
            self._candidates.can_refine and (halvings := self.resolution.halvings) < _MOST_HALVINGS
        ):
            errors = self._journal.answer(partial(errors_at, halvings))
            if np.quantile(errors, 0.6, method="higher") <= tolerance:
                return
            self.resolution = self.resolution._replace(halvings=halvings + 1)

    def _polished(self, point: np.ndarray) -> np.ndarray:
        from scipy.optimize import least_squares  # slow to import

        comparison, size = self._comparison, len(point)
        if (
            not set(comparison.to) <= {TRACES, SPIKES}
            or 2 * size >= POPULATION
            or not self._is_paired(point)
        ):
            return point
        self._refine(point[None], _EXACT)
        nudges = _NUDGE * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

        @lru_cache(1)
        def around(*centre: float) -> np.ndarray:
            return np.concatenate(self._run(np.array(centre) + nudges, comparison.residuals))

        def slopes(centre: np.ndarray) -> np.ndarray:
            ahead, behind = np.split(around(*centre)[:, 1 : 2 * size + 1], 2, axis=1)
            return np.asarray((ahead - behind) / (2 * _NUDGE))

        inner = (_NUDGE, 1 - _NUDGE)
        polished = least_squares(
            lambda centre: around(*centre)[:, 0],
            np.clip(point, *inner),
            slopes,
            inner,
            loss="soft_l1",
            ftol=1e-4,
            max_nfev=_POLISH_STEPS,
        ).x
        before, after = self._losses(np.array([point, polished]))[:2]
        return np.asarray(polished if after < 1.05 * before else point)

    def _is_paired(self, point: np.ndarray) -> bool:
        def is_near(sweep: int, response: Response) -> bool:
            recorded = self._comparison.recording.spikes[sweep]
            gaps = np.abs(response.spikes[0, : len(recorded)] - recorded)
            is_as_many = self._comparison.counts(sweep, response)[0] == len(recorded)
            return bool(is_as_many and gaps.sum() <= _PAIRED_SECONDS * len(gaps))

        return bool(np.mean(self._run(point[None], is_near)) > 0.75)


def _errors(coarse: list[Response], fine: list[Response]) -> np.ndarray:
    """By candidate: the usual change of an interval, or infinity if the longer step breaks down."""
    ours, theirs = (np.hstack([np.diff(r.spikes) for r in run]) for run in (coarse, fine))
    with np.errstate(all="ignore"):
        changes = np.ma.masked_invalid(np.abs(ours / theirs - 1))
    errors = np.ma.median(changes, axis=1).filled(0)
    is_sound = np.isfinite([response.voltage[-1] for response in coarse]).all(axis=0)
    return np.where(is_sound, errors, np.inf)
