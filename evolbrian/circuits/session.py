"""One run of a script's network, on Brian2's own arrays and monitors."""

import time
from typing import Any

from brian2 import SpikeGeneratorGroup, Synapses

from evolbrian.circuits.circuit import Routes
from evolbrian.circuits.library import Library
from evolbrian.circuits.machine import FINISHED, PAUSED, Machine, Noise
from evolbrian.circuits.schedule import Schedule
from evolbrian.codegen.network_run import NetworkRun, read_queue, write_queue


class Session:
    """Whenever Python gets a turn, the network is as it would be in runtime mode.

    Only the spikes on their way are not, and traces that neurons keep: `hand_over` returns those.
    """

    def __init__(self, run: NetworkRun, schedule: Schedule, library: Library, noise: Noise) -> None:
        self._run, self._schedule = run, schedule
        self._objects: dict[str, Any] = {item.name: item for item in run.objects}
        self.machine = Machine(schedule.circuit, library, noise)
        self.machine.loop.seconds_between_pauses = run.seconds_between_pauses
        self._resizable = [
            item.variables["_synaptic_pre" if isinstance(item, Synapses) else "_timebins"]
            for item in run.objects
            if isinstance(item, Synapses | SpikeGeneratorGroup)
        ]
        self.take_over()

    def take_over(self) -> None:
        arrays = self._schedule.arrays.values()
        for routes in self._schedule.circuit.parts(Routes):
            self.machine.connect(routes, arrays, read_queue(self._objects[routes.name]))
        self.machine.bind(arrays, self._run.last_steps)
        self._sizes = [variable.size for variable in self._resizable]

    def hand_over(self) -> None:
        self.machine.settle()
        for name, queue in self.machine.queues.items():
            write_queue(self._objects[name], queue.pending())

    def loop(self, *, is_profiled: bool) -> dict[str, float] | None:
        """Run to the end or to a stop. Gives each object's seconds, if asked to."""
        machine, run, loop = self.machine, self._run, self.machine.loop
        names = [item.names[0] for item in machine.circuit.operations]
        seconds = dict.fromkeys(names, 0.0)
        loop.is_profiled, reached = is_profiled, -1
        while (status := machine.advance()) != FINISHED:
            self._fill_monitors()
            if loop.tick != reached:
                run.reach(loop.t)
                reached = loop.tick
            if status != PAUSED:
                started = time.perf_counter()
                self._objects[names[status]].run()
                seconds[names[status]] += time.perf_counter() - started
                if self._sizes != [variable.size for variable in self._resizable]:
                    self.hand_over()  # arrays may have moved
                    self.take_over()
            if run.is_stopped:
                if status == PAUSED:
                    break
                loop.must_pause = True
        self._fill_monitors()
        for name, compiled in zip(names, machine.seconds, strict=True):
            seconds[name] += compiled
        return seconds if is_profiled else None

    def _fill_monitors(self) -> None:
        for name, rows, columns in self.machine.recorded():
            variables = self._objects[name].variables
            count = variables["N"].get_value()
            first = int(count[0])
            count[0] = last = first + rows
            for column, values in columns.items():
                variable = variables[column]
                variable.resize(last if values.ndim == 1 else (last, values.shape[1]))
                variable.get_value()[first:] = values
