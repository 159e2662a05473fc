"""The delayed-memory XOR task of the BSNN paper."""

from dataclasses import dataclass

import numpy as np

from evolbrian.errors import DataError, check_integer

PLUS, MINUS, GO = range(3)
NO_ANSWER = -1
RESPONSE_STEPS = 4


@dataclass(frozen=True, eq=False, repr=False)
class DelayedXor:
    """One unbroken stream of trials. A trial is one or two signed pulses, a cue, and the answer.

    In the four steps from the cue on, only the output + fires after equal signs, only - after
    opposite signs, and neither after one pulse.
    """

    inputs: np.ndarray  # (steps, 3) flags of the lines +, - and go
    cues: np.ndarray  # the step of each trial's cue
    answers: np.ndarray  # PLUS, MINUS or NO_ANSWER

    @property
    def starts(self) -> np.ndarray:
        return np.append(0, self.cues[:-1] + RESPONSE_STEPS)

    @property
    def targets(self) -> np.ndarray:
        """(steps, 2) flags: the steps on which each output may fire."""
        targets, asked = np.zeros((len(self.inputs), 2), bool), self.answers != NO_ANSWER
        targets[self.cues[asked, None] + np.arange(RESPONSE_STEPS), self.answers[asked, None]] = (
            True
        )
        return targets

    def correct(self, spikes: np.ndarray) -> np.ndarray:
        """Which trials the (steps, 2) output spikes answer. A stray spike fails its trial."""
        fired, allowed = np.asarray(spikes, bool), self.targets
        if fired.shape != allowed.shape:
            raise DataError(f"The spikes must have the shape {allowed.shape}, not {fired.shape}.")
        answered, strayed = (
            np.logical_or.reduceat((fired & where).any(axis=1), self.starts)
            for where in (allowed, ~allowed)
        )
        return (answered | (self.answers == NO_ANSWER)) & ~strayed

    def __repr__(self) -> str:
        return f"DelayedXor({len(self.cues)} trials, {len(self.inputs)} steps)"


def delayed_xor(trials: int, seed: int | list[int] | None = None) -> DelayedXor:
    """Cues come 9 to 15 steps apart, and pulses from 4 steps after one to 2 before the next."""
    generator = np.random.default_rng(seed)
    gaps = generator.integers(9, 16, check_integer("trials", trials))
    cues = np.cumsum(gaps) - RESPONSE_STEPS
    places = gaps - RESPONSE_STEPS - 1
    first = generator.integers(places)
    second = (first + generator.integers(1, places)) % places
    signs, has_two = generator.integers(2, size=(2, trials)), generator.random(trials) < 0.5

    inputs = np.zeros((cues[-1] + RESPONSE_STEPS, 3), bool)
    inputs[cues, GO] = True
    inputs[cues - 2 - first, signs[0]] = True
    inputs[(cues - 2 - second)[has_two], signs[1, has_two]] = True
    answers = np.where(has_two, np.where(signs[0] == signs[1], PLUS, MINUS), NO_ANSWER)
    return DelayedXor(inputs, cues, answers)
