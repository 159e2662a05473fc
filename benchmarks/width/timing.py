"""Time the contenders of a case in turns, each call in a process of its own on one core."""

import gc
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import evolbrian as eb
from benchmarks.width import networks, neurons, tools
from benchmarks.width.case import BRIAN, start_script

CASES = neurons.CASES | networks.CASES | tools.CASES
STATES = ("cold", "warm")
_ROUNDS = 3
_CLOSE_ROUNDS = 7  # while ours and the peer are within `_CLOSE` of each other
_CLOSE = 1.15
_OUT_OF_THE_RACE = 1.6  # a peer that is so many times slower than another contender
_RUNTIME_LIMIT = 8  # seconds; a standalone build and its run take less


def _child(name: str, size: int, is_ours: bool, mode: str | None, folder: Path, pipe: Any) -> None:
    os.chdir(folder)
    os.dup2(os.open("printed.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.environ["EVOLBRIAN_CACHE"] = str(folder)
    if name == "training":
        eb.train  # noqa: B018 - JAX's threads would not survive a fork
    prepare: Any = CASES[name].ours if is_ours else CASES[name].peer
    call = prepare(size)
    gc.collect()  # or the call pays for the imports' garbage
    if mode:
        start_script(mode)
    signal.alarm(_RUNTIME_LIMIT * (mode == "numpy"))
    started = time.perf_counter()
    outcome = call()
    pipe.send((time.perf_counter() - started, None if outcome is None else round(float(outcome))))


@dataclass
class Contender:
    name: str
    size: int
    is_ours: bool
    mode: str | None  # how Brian2 runs it, if it is a script
    folder: Path  # holds the builds for warm runs
    best: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STATES, math.inf))

    def run(self, state: str) -> None:
        is_primed = any(self.folder.iterdir())
        if state == "cold" and self.mode == "cython":
            return  # half a minute, which is never the fastest way
        if state == "warm" and not is_primed:
            self._seconds(self.folder)
        with tempfile.TemporaryDirectory() as empty:
            seconds = self._seconds(Path(empty) if state == "cold" and is_primed else self.folder)
        self.best[state] = min(self.best[state], seconds)

    def _seconds(self, folder: Path) -> float:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        task = (self.name, self.size, self.is_ours, self.mode, folder, sender)
        child = multiprocessing.get_context("fork").Process(target=_child, args=task)
        child.start()
        child.join()
        if child.exitcode == -signal.SIGALRM:
            return math.inf
        if child.exitcode:
            sys.exit(f"{self.name} failed.")
        seconds, outcome = receiver.recv()
        label = "evolbrian" if self.is_ours else self.mode or "peer"
        print(self.name, self.size, label, f"{seconds:.3f} s", outcome, file=sys.stderr)
        return float(seconds)


def race(
    name: str, size: int, scratch: Path, alone: bool, brians: Sequence[str]
) -> list[dict[str, float]]:
    """The best seconds by state: ours, and those of the peer in its best mode if there is one."""
    case = CASES[name]
    modes: list[str | None] = [None] * (case.peer is not None and not alone)
    if modes and case.peer_name == BRIAN:
        modes = list(brians)
    contenders = []
    for is_ours, mode in [(True, None), *((False, mode) for mode in modes)]:
        # Cython's code does not depend on the size, so the sizes share their compilations.
        folder = scratch / f"{name}-{is_ours}-{mode}-{size * (mode != 'cython')}"
        folder.mkdir(exist_ok=True)
        contenders.append(Contender(name, size, is_ours, mode, folder))
    ours, *peers = contenders
    for state in STATES:
        racing = contenders
        for finished in range(1, _CLOSE_ROUNDS + 1):
            for contender in racing:
                contender.run(state)
            limit = _OUT_OF_THE_RACE * min(item.best[state] for item in contenders)
            racing = [ours, *(peer for peer in peers if peer.best[state] < limit)]
            lead = min((peer.best[state] for peer in peers), default=math.inf) / ours.best[state]
            if finished >= _ROUNDS and not 1 / _CLOSE < lead < _CLOSE:
                break
    fastest = {state: min((peer.best[state] for peer in peers), default=0) for state in STATES}
    return [ours.best, fastest][: 1 + bool(peers)]
