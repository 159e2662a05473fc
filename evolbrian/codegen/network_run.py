"""All that `Network.run` does around its loop, for a device that has a loop of its own."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from brian2 import Group, Network, Quantity, get_device, second
from brian2.core.network import TextReport

type Report = Callable[[Quantity, float, Quantity, Quantity], None]

#: Brian2's own loop, which the device's hook replaces.
run_in_python = Network.run.original_function


class NetworkRun:
    """One call of `run`. Making it sets the clocks."""

    def __init__(
        self, network: Network, duration: Quantity, report: Any = None, period: Any = 0
    ) -> None:
        if duration < 0:
            raise ValueError(
                f"Function 'run' expected a non-negative duration but got '{duration}'"
            )
        self.network, self.duration, self.start = network, duration, network.t
        self._report, self._period = _reporter(report), float(period)
        self.objects = network.sorted_objects
        self.clocks = list(dict.fromkeys(item.clock for item in self.objects))
        network._clocks = set(self.clocks)
        for clock in self.clocks:
            clock.set_interval(self.start, self.start + duration)
        self.last_steps = [int(clock._i_end) for clock in self.clocks]

    @property
    def is_stopped(self) -> bool:
        return bool(self.network._stopped or Network._globally_stopped)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within this, Ctrl-C asks for a stop at the end of a step."""
        self._began = self._reported = time.time()
        if self._report:
            self._report(0 * second, 0.0, self.start, self.duration)
        Network._globally_running = True
        try:
            yield
        finally:
            Network._globally_running = False
            self._seconds = time.time() - self._began

    def reach(self, t: float) -> None:
        """Take note of a pause between two steps."""
        self.network.t_, now = t, time.time()
        if self._report and now > self._reported + self._period:
            done = (t - float(self.start)) / float(self.duration)
            self._report((now - self._began) * second, done, self.start, self.duration)
            self._reported = now
        limit = get_device()._maximum_run_time
        if limit is not None and now - self._began > float(limit):
            self.network._stopped = True

    @property
    def seconds_between_pauses(self) -> float:
        return min(0.02, self._period) if self._report else 0.02

    def finish(self, t: float, profile: dict[str, float] | None) -> None:
        network, device = self.network, get_device()
        network.t_ = t if self.is_stopped else float(self.start + self.duration)
        done = (network.t - self.start) / self.duration if self.duration > 0 else 1.0
        device._last_run_time, device._last_run_completed_fraction = self._seconds, done
        for item in self.objects:
            if isinstance(item, Group):
                item._check_for_invalid_states()
        if self._report:
            self._report(self._seconds * second, done, self.start, self.duration)
        network.after_run()
        network._profiling_info = profile and [(name, s * second) for name, s in profile.items()]


def _reporter(report: Any) -> Report | None:
    if report in ("text", "stdout", "stderr"):
        return TextReport(sys.stderr if report == "stderr" else sys.stdout)
    if isinstance(report, str):
        raise ValueError(f'Do not know how to handle report argument "{report}".')
    if report is not None and not callable(report):
        raise TypeError(
            "Do not know how to handle report argument, it has to be one of 'text', 'stdout', "
            f"'stderr', or a callable function/object, but it is of type {type(report)}"
        )
    return report


@contextmanager
def left_as_it_was(network: Network) -> Iterator[None]:
    """Undo what happens within to a network's state, to its list of objects and to its switches."""
    state, objects = network._full_state(), set(network.objects)
    switches = {item: item.active for item in network.sorted_objects}
    try:
        yield
    finally:
        network.objects = objects
        for item, is_active in switches.items():
            switch(item, is_active)
        network._stored_state[key := object()] = state
        Network.restore.original_function(network, key)
        del network._stored_state[key]


def switch(item: Any, is_active: bool) -> None:
    """Unlike `active`, this leaves the objects that it contains as they are."""
    item._active = is_active


def prepare_queue(pathway: Any) -> None:
    """Brian2's checks, and its handling of a new dt, without its index of the synapses."""
    synapses = pathway.synapses
    steps = {group.clock.dt_ for group in (pathway.source, pathway.target, synapses)}
    if len(steps) > 1 or not synapses._connect_called:
        pathway.initialise_queue()  # warns or raises
    else:
        pathway.queue.prepare(np.zeros(1), pathway.source.clock.dt_, np.zeros(0, np.int32))


def read_queue(pathway: Any) -> list[np.ndarray]:
    """The synapses that are due in this step, in the next, and so on."""
    offset, slots = pathway.queue._full_state()
    return [np.array(slot, np.int32) for slot in slots[offset:] + slots[:offset]]


def write_queue(pathway: Any, slots: Sequence[np.ndarray]) -> None:
    pathway.queue._restore_from_full_state((0, [slot.tolist() for slot in slots]))
