"""The trials of a circuit as a job, for local threads, an executor or Dask."""

import gc
import inspect
import json
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from brian2 import BrianObject, Network, Quantity, defaultclock, get_dimensions, prefs
from brian2.units.fundamentalunits import get_or_create_dimension

from evolbrian.circuits.device import circuit_device
from evolbrian.circuits.sweeps.monitors import Trial, with_unit
from evolbrian.circuits.sweeps.protocol import Protocol
from evolbrian.circuits.sweeps.runners import InPlace, OnCopies, Progress, Snapshot
from evolbrian.circuits.sweeps.setup import Setup, set_up
from evolbrian.circuits.sweeps.trial import TrialRun
from evolbrian.codegen.noise import trial_keys
from evolbrian.engine.job import Job, Tick
from evolbrian.engine.program import Plan, Program
from evolbrian.errors import ModelError, SettingError, import_extra
from evolbrian.model.quantities import to_json

MEASURED = "measure"
_brian_globals = threading.RLock()


class Builder:
    """A user's function that makes a network, with the settings of Brian2 that it expects."""

    def __init__(self, function: Callable[..., Any], names: list[str]) -> None:
        self.function = function
        parameters = inspect.signature(function).parameters
        self.passed = frozenset(names) & parameters.keys()
        for name, item in parameters.items():
            is_variadic = item.kind in (item.VAR_KEYWORD, item.VAR_POSITIONAL)
            if item.default is item.empty and name not in self.passed and not is_variadic:
                raise SettingError(f"The function needs {name}: give it in sweep or parameters.")
        self._defaults = {k: v.default for k, v in parameters.items() if v.default is not v.empty}
        self._dt, self._dtype = defaultclock.dt_, prefs.core.default_float_dtype

    @contextmanager
    def building(self, arguments: dict[str, Any]) -> Iterator[tuple[Network, dict[str, Any]]]:
        """The network, and the names that its code may use."""
        theirs = defaultclock.dt_, prefs.core.default_float_dtype
        gc.collect()  # frees the names of the last network; objects run in the order of theirs
        try:
            defaultclock.dt_, prefs.core.default_float_dtype = self._dt, self._dtype
            yield _as_network(self.function(**arguments)), self._defaults | arguments
        finally:
            defaultclock.dt_, prefs.core.default_float_dtype = theirs


def _as_network(made: Any) -> Network:
    parts = list(made) if isinstance(made, list | tuple | set) else [made]
    networks = [part for part in parts if isinstance(part, Network)]
    if len(networks) == 1:
        return networks[0]
    if not parts or not all(isinstance(part, BrianObject) for part in parts):
        raise ModelError(f"The function must return a Network or its objects, not {made!r}.")
    return Network(parts)


class Work:
    """All that the trials share. Having no `__dict__`, it enters a checkpoint as `fingerprint`."""

    __slots__ = ("_last", "fingerprint", "is_compiled", "protocol", "seed", "source")

    def __init__(self, source: Network | Builder | Snapshot, protocol: Protocol, seed: int) -> None:
        self.source, self.protocol, self.seed = source, protocol, seed
        self.is_compiled, self.fingerprint = True, ""
        self._last: tuple[Any, Snapshot] | None = None

    def __repr__(self) -> str:
        return self.fingerprint

    def __reduce__(self) -> tuple[Any, ...]:
        """A script's own functions cannot be imported by a worker, so they go by value."""
        state = self.source, self.protocol, self.seed, self.is_compiled
        return _unpack, (import_extra("cloudpickle", "cluster").dumps(state),)

    @contextmanager
    def set_up(self, swept: Mapping[str, Any], repeat: int) -> Iterator[Setup]:
        """A function builds the same random network for every point of one repeat."""
        device, source, protocol = circuit_device(), self.source, self.protocol
        with _brian_globals, device.borrowed():
            random_state = device.get_random_state()
            try:
                if not isinstance(source, Builder):
                    with set_up(source, protocol, frozenset()) as setup:
                        yield setup
                    return
                device.seed(int(trial_keys(self.seed, np.array([repeat])).view(np.uint32)[0, 0]))
                with source.building(self._arguments(swept)) as (network, names):
                    protocol = protocol.with_names(names)
                    with set_up(network, protocol, source.passed) as setup:
                        yield setup
            finally:
                device.set_random_state(random_state)

    def _arguments(self, swept: Mapping[str, Any]) -> dict[str, Any]:
        given = {**self.protocol.values, **swept}
        return {name: given[name] for name in sorted(getattr(self.source, "passed", ()))}

    def run(self, swept: dict[str, Any], keys: np.ndarray, repeat: int, progress: Progress) -> Any:
        def finish(runner: OnCopies | InPlace) -> dict[str, Any]:
            trial = TrialRun(runner, self.protocol, swept, self.seed, repeat)
            return self._kept(trial.run(progress))

        if isinstance(self.source, Snapshot):
            return finish(OnCopies(self.source, keys))
        built = repeat, [np.asarray(swept[k]).item() for k in self._arguments(swept) if k in swept]
        with _brian_globals:
            if self._last is None or self._last[0] != built:
                with self.set_up(swept, repeat) as setup:
                    if setup.needs_python or not self.is_compiled:
                        return finish(InPlace(setup, keys, is_compiled=self.is_compiled))
                    self._last = built, Snapshot(setup)
                del setup
            snapshot = self._last[1]
        return finish(OnCopies(snapshot, keys))

    def _kept(self, trial: Trial) -> dict[str, Any]:
        """By "monitor/variable", and by "measure/name"."""
        protocol = self.protocol
        kept: dict[str, Any] = {}
        for label, columns in trial.recorded.items():
            if protocol.record is None or label in protocol.record:
                names = ["count"] if "count" in columns and not protocol.spike_times else columns
                kept |= {f"{label}/{name}": columns[name] for name in names}
        if protocol.measure:
            measured = protocol.measure(trial)
            items = measured.items() if isinstance(measured, Mapping) else [("value", measured)]
            kept |= {f"{MEASURED}/{name}": _numbers(name, value) for name, value in items}
        return kept


def _numbers(name: str, value: Any) -> Quantity:
    try:
        if value is not None and not isinstance(value, str):
            return Quantity(value, dtype=float, copy=True, force_quantity=True)
    except (TypeError, ValueError):
        pass
    raise SettingError(
        f"measure must give numbers, or a dictionary of them, but {name} is {value!r}."
    )


def _unpack(packed: bytes) -> Work:
    *arguments, is_compiled = pickle.loads(packed)  # from the caller, never from a file
    work = Work(*arguments)
    work.is_compiled = is_compiled
    return work


class Shard(NamedTuple):
    swept: dict[str, Any]  # one value a trial
    points: np.ndarray
    repeats: np.ndarray


class Outcomes:
    """What is kept of a shard's trials, as plain arrays that a checkpoint can hold."""

    def __init__(self, **arrays: np.ndarray) -> None:
        self._arrays = arrays

    @classmethod
    def of(cls, trials: list[dict[str, Any]]) -> Self:
        items = {
            f"{k}/{name}": item for k, kept in enumerate(trials) for name, item in kept.items()
        }
        powers = {name: _powers(get_dimensions(item)) for name, item in items.items()}
        arrays = {name: np.asarray(item) for name, item in items.items()}
        return cls(**arrays, dimensions=np.array(json.dumps(powers)))

    def _asdict(self) -> dict[str, np.ndarray]:
        return self._arrays

    def __iter__(self) -> Iterator[tuple[int, str, Any]]:
        """The trial's place in the shard, the name, and the values with their unit."""
        for key, powers in json.loads(str(self._arrays["dimensions"])).items():
            place, name = key.split("/", 1)
            yield int(place), name, with_unit(self._arrays[key], get_or_create_dimension(powers))


@cache
def _powers(dimensions: Any) -> list[float]:
    return list(to_json(Quantity(0, dim=dimensions, force_quantity=True))["dimensions"])


@dataclass(frozen=True)
class CircuitPlan(Plan):
    is_self_contained = True

    def structure(self) -> Any:
        return "circuit"


@dataclass(frozen=True)
class CircuitJob(Job):
    result_type = Outcomes

    work: Work

    def run(self, program: Program, shard: Shard, tick: Tick) -> Outcomes:
        trials: list[dict[str, Any]] = []
        reported = 0

        def progress(seconds: float) -> None:
            nonlocal reported
            done = len(trials) * self.steps + min(int(seconds / self.plan.dt), self.steps)
            tick(done - reported)
            reported = done

        keys = trial_keys(self.work.seed, shard.points, shard.repeats).view(np.uint32)
        for place, repeat in enumerate(shard.repeats):
            swept = values_at(shard.swept, place)
            trials.append(self.work.run(swept, keys[:, place], int(repeat), progress))
            progress(0)
        return Outcomes.of(trials)


def values_at(columns: Mapping[str, Any], place: int) -> dict[str, Any]:
    """Quantities, and Python's own numbers."""
    return {
        name: column[place] if isinstance(column, Quantity) else column.item(place)
        for name, column in columns.items()
    }
