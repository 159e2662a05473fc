"""The Brian2 device that runs a script's networks in one compiled loop."""

import gc
import sys
from collections.abc import Collection
from functools import cache
from typing import Any

import brian2
import numpy as np
from brian2 import Network, Quantity, check_units, second
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
from brian2.core.namespace import get_local_namespace
from brian2.core.variables import DynamicArrayVariable
from brian2.devices.device import all_devices

from evolbrian.circuits.circuit import aligned
from evolbrian.circuits.kernel import Unsupported
from evolbrian.circuits.library import Library
from evolbrian.circuits.machine import Noise
from evolbrian.circuits.schedule import Schedule
from evolbrian.circuits.session import Session
from evolbrian.codegen.blocks import CatchingDevice
from evolbrian.codegen.network_run import NetworkRun, run_in_python
from evolbrian.errors import BackendError


def set_device() -> None:
    """Run this script's Brian2 networks in one compiled loop, and otherwise as in runtime mode.

    Call it before making the objects. `brian2.set_device("runtime")` goes back.
    """
    all_devices["evolbrian"] = device = circuit_device()
    if brian2.get_device() is not device:
        brian2.set_device(device)


@cache
def circuit_device() -> "CircuitDevice":
    return CircuitDevice()


class CircuitDevice(CatchingDevice):
    """`left_to_brian2` names the objects that the last run did not compile, each with the cause."""

    def __init__(self) -> None:
        super().__init__()
        self.left_to_brian2: dict[str, str] = {}
        self._said: set[str] = set()
        self._sessions: dict[Any, Session] = {}  # by the id of each network that is running
        self._noise = Noise()
        self._numpy_state: Any = None  # as the last run left it

    def add_array(self, var: Any) -> None:
        if isinstance(var, DynamicArrayVariable):
            super().add_array(var)
        else:
            self.arrays[var] = aligned((var.size,), var.dtype)

    @check_units(duration=second, report_period=second)
    def network_run(
        self,
        net: Network,
        duration: Quantity,
        report: Any = None,
        report_period: Quantity = 10 * second,
        namespace: Any = None,
        profile: bool | None = None,
        level: int = 0,
    ) -> None:
        namespace = get_local_namespace(level + 3) if namespace is None else namespace
        profile = self.build_options.get("profile", False) if profile is None else profile
        gc.collect()  # makes Brian2 warn of objects that were never part of a network
        run = NetworkRun(net, duration, report, report_period)
        try:
            schedule = self.prepare(
                run, namespace, apart=[item.name for item in run.objects if profile]
            )
            if not run.objects:
                return
            library = Library(schedule.circuit)
        except (BackendError, Unsupported) as error:
            cause = " ".join(str(error).split())
            self.left_to_brian2 = {net.name: cause}
            self.say(f"This network runs on Brian2's NumPy code, which is slower. {cause}")
            with self.generating(catch=False, target=NumpyCodeObject):
                run_in_python(net, duration, report, report_period, namespace, profile)
            return
        self._run(run, schedule, library, profile)

    def prepare(self, run: NetworkRun, namespace: Any, *, apart: Collection[str]) -> Schedule:
        """Have Brian2 derive the code, and make its own code objects for what we cannot compile."""
        with self.generating(catch=True):
            run.network.before_run(namespace)
        schedule = Schedule(run.objects, run.clocks, apart)
        self.left_to_brian2 = {item.name: cause for item, cause in schedule.left.items()}
        for item in schedule.left:
            with self.generating(catch=False, target=self.stock_target(item)):
                item.before_run(namespace)
        if schedule.left:
            causes = "; ".join(f"{name} {cause}" for name, cause in self.left_to_brian2.items())
            self.say(f"Part of this network runs on Brian2's own code, which is slower: {causes}.")
        return schedule

    def say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            print(line, file=sys.stderr)

    def _run(self, run: NetworkRun, schedule: Schedule, library: Library, profile: bool) -> None:
        is_noisy = schedule.circuit.sites > 0
        if is_noisy and self._numpy_state != _numpy_state():
            # NumPy was seeded or used. Otherwise the stream goes on, so two runs equal one.
            self._noise = Noise(*map(int, np.random.randint(2**32, size=2, dtype=np.uint32)))
            self._numpy_state = _numpy_state()
        session = self._sessions[run.network.id] = Session(run, schedule, library, self._noise)
        try:
            with run.running():
                seconds = session.loop(is_profiled=profile)
        finally:
            del self._sessions[run.network.id]
            session.hand_over()
            if is_noisy:
                self._noise, self._numpy_state = session.machine.noise, _numpy_state()
        run.finish(session.machine.loop.t, seconds)

    def network_store(self, net: Network, *arguments: Any, **keywords: Any) -> None:
        if session := self._sessions.get(net.id):  # called by a network_operation
            session.hand_over()
        Network.store.original_function(net, *arguments, **keywords)
        if session:
            session.take_over()

    def network_restore(self, net: Network, *arguments: Any, **keywords: Any) -> None:
        if session := self._sessions.get(net.id):
            session.hand_over()
        Network.restore.original_function(net, *arguments, **keywords)
        if session:
            session.take_over()

    def seed(self, seed: int | None = None) -> None:
        super().seed(seed)
        self._numpy_state = None

    def get_random_state(self) -> dict[str, Any]:
        noise = next((item.machine.noise for item in self._sessions.values()), self._noise)
        return {**super().get_random_state(), "evolbrian": (tuple(noise), self._numpy_state)}

    def set_random_state(self, state: dict[str, Any]) -> None:
        super().set_random_state(state)
        noise, self._numpy_state = state.get("evolbrian", ((), None))
        self._noise = Noise(*noise)


def _numpy_state() -> tuple[Any, ...]:
    _, words, *rest = np.random.get_state()
    return np.asarray(words).tobytes(), *rest
