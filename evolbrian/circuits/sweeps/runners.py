"""The two ways to advance a trial: on copies of the arrays, or on the network itself."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from brian2 import second
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject

from evolbrian.circuits.circuit import Routes, aligned
from evolbrian.circuits.device import circuit_device
from evolbrian.circuits.library import Library
from evolbrian.circuits.machine import FINISHED, Machine, Noise
from evolbrian.circuits.sweeps.setup import Layout, Setup, Stretch
from evolbrian.circuits.sweeps.targets import Variable, overriding
from evolbrian.circuits.wiring import Wiring, wire
from evolbrian.codegen.network_run import read_queue, run_in_python, switch
from evolbrian.engine.job import check_result_size
from evolbrian.errors import SimulationError

type Constants = Mapping[tuple[str, str], Any]
type Progress = Callable[[float], None]  # gets the seconds of the trial that are done


class Snapshot:
    """A fully compiled circuit at its start, with no Brian2 object. Any thread can run it."""

    def __init__(self, setup: Setup) -> None:
        self.layout, circuit = setup.layout, setup.layout.circuit
        self.arrays = [_copy(array) for array in setup.schedule.arrays.values()]
        for array in self.arrays:
            array.flags.writeable = False
        self.pending = {
            item: read_queue(setup.network[item.name]) for item in circuit.parts(Routes)
        }
        found = (item for items in self.layout.targets.values() for item in items)
        self.changing = circuit.written | {
            item.array for item in found if isinstance(item, Variable)
        }
        self.changing |= {item.array for part in self.layout.stretches for item in part.starts}

    @cached_property
    def library(self) -> Library:
        return Library(self.layout.circuit)

    @cached_property
    def wiring(self) -> dict[Routes, Wiring]:
        """Of the pathways whose delays no trial sets."""
        fixed = (routes for routes in self.pending if routes.delays not in self.changing)
        return {routes: wire(routes, self.arrays) for routes in fixed}

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: item for name, item in vars(self).items() if name not in ("library", "wiring")
        }


def _copy(array: np.ndarray) -> np.ndarray:
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


class OnCopies:
    def __init__(self, snapshot: Snapshot, keys: np.ndarray) -> None:
        self.layout, self._snapshot, self.arrays = snapshot.layout, snapshot, list(snapshot.arrays)
        for number in snapshot.changing:
            self.arrays[number] = _copy(self.arrays[number])
        self._machine = Machine(self.layout.circuit, snapshot.library, Noise(*map(int, keys)))
        self._chunks: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        self._bytes, self._needs_state = 0, bool(self.layout.groups)

    def run(
        self, stretch: Stretch, constants: Constants, idle: Collection[str], progress: Progress
    ) -> None:
        machine, wiring = self._machine, self._snapshot.wiring
        for routes, pending in self._snapshot.pending.items():
            if routes.name not in machine.queues:
                machine.connect(routes, self.arrays, pending, wiring.get(routes))
            elif routes not in wiring:
                machine.connect(routes, self.arrays, machine.queues[routes.name].pending())
        machine.bind(self.arrays, stretch.last_steps, constants, idle)
        while True:
            status = machine.advance()
            for monitor, _, columns in machine.recorded():
                for name, values in columns.items():
                    self._chunks[monitor, name].append(values.copy())
                    self._bytes += values.nbytes
            check_result_size("One trial's recordings", self._bytes, "Record less.")
            if status == FINISHED:
                if self._needs_state or stretch is not self.layout.stretches[-1]:
                    machine.settle()
                return
            progress(machine.loop.t - self.layout.start)

    def rows(self, monitor: str, column: str) -> list[np.ndarray]:
        return self._chunks.pop((monitor, column), [])


class InPlace:
    """For a network that needs Python in its steps. The caller holds Brian2's global state."""

    def __init__(self, setup: Setup, keys: np.ndarray, *, is_compiled: bool) -> None:
        self.layout: Layout = setup.layout
        self._setup, self._is_compiled = setup, is_compiled
        self.arrays = setup.schedule.arrays.values()
        self._active = {item: item.active for item in setup.network.sorted_objects}
        monitors = (setup.network[item.name] for item in self.layout.monitors.values())
        self._earlier = {item.name: int(item.variables["N"].item()) for item in monitors}
        circuit_device().seed(int(keys[0] ^ keys[1]))

    def run(
        self, stretch: Stretch, constants: Constants, idle: Collection[str], progress: Progress
    ) -> None:
        setup, device, network = self._setup, circuit_device(), self._setup.network
        for item, is_active in self._active.items():
            switch(item, is_active and item.name not in idle)
        end = float(network.t) + stretch.seconds
        settings = {
            "namespace": setup.namespace,
            "report": lambda *_: progress(float(network.t) - self.layout.start),
            "report_period": 0.1 * second,
        }
        with overriding(setup.owners, {**setup.constants, **constants}):
            if self._is_compiled:
                network.run(stretch.seconds * second, **settings)
            else:
                with device.generating(catch=False, target=NumpyCodeObject):
                    run_in_python(network, stretch.seconds * second, **settings)
        if float(network.t) < end - 1e-9:
            raise SimulationError(f"A trial was stopped at {network.t}, by Ctrl-C or by stop().")
        self.arrays[:] = setup.schedule.arrays.values()

    def rows(self, monitor: str, column: str) -> list[np.ndarray]:
        return [
            self._setup.network[monitor].variables[column].get_value()[self._earlier[monitor] :]
        ]
