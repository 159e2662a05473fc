"""Run trials window by window and read each out, so that memory does not grow with the run."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched, islice
from typing import NamedTuple

import numpy as np

from evolbrian.engine.program import Command, Get, Program


class Reading(NamedTuple):
    """`take` gets the replies to the commands as its arguments."""

    commands: list[Command]
    take: Callable[..., object]


#: What to send and to read for one window.
type Turn = list[Command | Reading]


def windows(steps: int, length: int) -> Iterator[range]:
    return (range(first, min(first + length, steps)) for first in range(0, steps, length))


def play(program: Program, turns: Iterable[Turn], per_request: int) -> None:
    """The next turns are asked for only once the last have been read, so they can stop a run."""
    for chosen in batched(turns, per_request):
        items = [item for turn in chosen for item in turn]
        commands = (item.commands if isinstance(item, Reading) else [item] for item in items)
        replies = iter(program.execute([command for part in commands for command in part]))
        for item in items:
            if isinstance(item, Reading):
                item.take(*islice(replies, len(item.commands)))


class Trace(NamedTuple):
    """Copies the rows of the `sampled` steps to `out`, whose first axis runs over these."""

    array: str
    sampled: range
    out: np.ndarray

    def readings(self, window: range) -> list[Reading]:
        start, stop, every = self.sampled.start, self.sampled.stop, self.sampled.step
        done = len(range(start, min(window.start, stop), every))
        steps = range(start + done * every, min(window.stop, stop), every)
        if not steps:
            return []
        part = self.out[done : done + len(steps)]
        command = Get(self.array, len(steps), part[0].size, steps.start - window.start, every)
        return [Reading([command], lambda rows: np.copyto(part, rows.reshape(part.shape)))]
