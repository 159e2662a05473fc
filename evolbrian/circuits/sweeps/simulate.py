"""Run a protocol on a circuit, for every trial of a grid."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from brian2 import Function, Network, Quantity, get_device, get_dimensions
from brian2.devices.device import RuntimeDevice
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian.circuits.circuit import Law, Routes, Value
from evolbrian.circuits.library import Library
from evolbrian.circuits.sweeps.gathering import Gathering
from evolbrian.circuits.sweeps.job import (
    MEASURED,
    Builder,
    CircuitJob,
    CircuitPlan,
    Shard,
    Work,
    values_at,
)
from evolbrian.circuits.sweeps.protocol import Protocol
from evolbrian.circuits.sweeps.result import CircuitSimulation
from evolbrian.circuits.sweeps.runners import Snapshot
from evolbrian.circuits.sweeps.setup import Setup
from evolbrian.engine.backends import BACKENDS
from evolbrian.engine.checkpoint import digest
from evolbrian.engine.execution import Execution
from evolbrian.errors import BackendError, SettingError, check_choice
from evolbrian.model.quantities import to_json
from evolbrian.results.files import delivered, provenance
from evolbrian.simulation.grid import Grid, Sweep, swept_values
from evolbrian.simulation.stimuli import count_repeats

_RESERVED = ("time", "repeat", "neuron", "spike", "monitor", "spike_count", "firing_rate")
_PREPARING_SECONDS = 0.2  # for Brian2 to build a network and derive its code


def simulate_circuit(
    source: Network | Callable[..., Any],
    protocol: Protocol,
    sweep: Sweep,
    repeats: int | None,
    execution: Execution,
) -> CircuitSimulation:
    """`protocol` need not have the swept values yet."""
    if check_choice("backend", execution.backend, BACKENDS) == "cuda":
        raise BackendError(
            "simulate runs a circuit on the CPU. To run one on a GPU, call "
            "evolbrian.set_cuda_device() before making its objects, and then network.run()."
        )
    grid = Grid.of(sweep, count_repeats(repeats, [item.stimulus for item in protocol.stimuli]))
    columns = _columns(grid, sweep)
    swept = {name: column for axis in grid.axes.values() for name, column in axis.items()}
    protocol = replace(protocol, swept=swept)
    if not isinstance(source, Network):
        names = {**protocol.namespace, **_own_names(source)}
        source = Builder(source, [*protocol.values, *columns])
        protocol = replace(protocol, namespace=names)
    elif not isinstance(get_device(), RuntimeDevice):
        raise SettingError("simulate cannot read a standalone device's network: give a function.")
    work = Work(source, replace(protocol, namespace=_usable(protocol.namespace)), execution.seed)
    points, repeat = grid.identities()

    with work.set_up(values_at(columns, 0), 0) as setup:
        layout = setup.layout
        _check_recorded(setup, protocol)
        work.is_compiled = _compiles(setup, execution)
        is_alone = setup.needs_python or not work.is_compiled
        dt = min(
            (clock.dt for clock in layout.circuit.clocks if clock.dt), default=protocol.duration
        )
        steps = math.ceil(protocol.duration / dt - 1e-6)
        seconds = steps * _step_seconds(setup, is_compiled=work.is_compiled)
        if execution.checkpoint:
            work.fingerprint = _fingerprint(setup, work)
        work.protocol = replace(work.protocol, namespace=_travelling(setup, work.protocol))
        if isinstance(source, Network) and not is_alone:
            work.source = Snapshot(setup)
    del setup
    if isinstance(work.source, Network) and execution.executor is not None:
        raise SettingError(
            "This network runs Python in its steps, so it cannot be sent to an executor. "
            "Give a function that builds it."
        )
    if is_alone and execution.executor is None:
        execution.workers = 1  # Brian2's state is global
    seconds += _PREPARING_SECONDS * (not isinstance(work.source, Snapshot))
    execution.settle("cpp" if work.is_compiled else "numpy", seconds, grid.size)

    def shard_of(part: range) -> Shard:
        chosen = slice(part.start, part.stop)
        return Shard(
            {name: item[chosen] for name, item in columns.items()}, points[chosen], repeat[chosen]
        )

    gathering = Gathering(grid, layout.monitors, protocol.duration)
    job = CircuitJob(CircuitPlan(dt, np.float64, 1, steps), {}, steps, work)
    execution.run(job, grid.size, shard_of, gathering.collect)
    settings = {**_described(protocol), "axes": grid.dims, "dt_ms": dt * 1e3}
    return delivered(gathering.result(provenance(settings, execution)), execution)


def _columns(grid: Grid, sweep: Sweep) -> dict[str, Any]:
    """One value a trial. Whole numbers stay so, since a function may take a size."""
    columns: dict[str, Any] = grid.columns()
    for name, given in swept_values(sweep).items():
        if name in _RESERVED:
            raise SettingError(f"The result needs the name {name!r}: sweep it as GROUP.{name}.")
        if get_dimensions(columns[name]) is DIMENSIONLESS:
            dtype = np.asarray(given).dtype
            columns[name] = np.asarray(columns[name]).astype(
                dtype if dtype.kind in "biu" else float
            )
    return columns


def _own_names(function: Any) -> dict[str, Any]:
    """What the function's code could see where it was defined."""
    while hasattr(function, "func"):  # functools.partial
        function = function.func
    function = getattr(function, "__func__", function)  # a method
    if not inspect.isfunction(function):
        return {}
    return {**function.__globals__, **inspect.getclosurevars(function).nonlocals}


def _usable(namespace: Mapping[str, Any]) -> dict[str, Any]:
    kinds = int | float | np.generic | np.ndarray | Function
    return {
        name: value
        for name, value in namespace.items()
        if isinstance(value, kinds) or (inspect.isfunction(value) and hasattr(value, "_arg_units"))
    }


def _travelling(setup: Setup, protocol: Protocol) -> dict[str, Any]:
    """Without the script's arrays and Python functions, unless the circuit's code uses them."""
    objects = (item for item in setup.network.sorted_objects if item.active)
    used = {name for item in objects for code in item.code_objects for name in code.variables}
    return {
        name: value
        for name, value in protocol.namespace.items()
        if name in used | protocol.formula_names
        or isinstance(value, Function)
        or not (callable(value) or np.ndim(value))
    }


def _check_recorded(setup: Setup, protocol: Protocol) -> None:
    if MEASURED in setup.layout.monitors:
        raise SettingError(f"The result needs the name {MEASURED!r}: rename that monitor.")
    if not protocol.measure and (not setup.layout.monitors or protocol.record == ()):
        raise SettingError("Nothing would be kept: put a monitor in the network, or give measure.")


def _compiles(setup: Setup, execution: Execution) -> bool:
    if execution.backend != "numpy" and execution.executor is None:
        try:
            Library(setup.layout.circuit)
        except BackendError as error:
            if execution.backend == "cpp":
                raise
            execution.note = f"Running on NumPy, which is slower. {error}"
            return False
    return execution.backend != "numpy"


def _step_seconds(setup: Setup, *, is_compiled: bool) -> float:
    """Roughly, to size the shards."""
    circuit, sizes = setup.layout.circuit, [item.size for item in setup.schedule.arrays.values()]
    synapses = sum(sizes[routes.sources] for routes in circuit.parts(Routes))
    calls = len(circuit.operations) * (2e-8 if is_compiled else 1e-5)
    return calls + 2e-10 * sum(sizes[array] for array in circuit.written) + 2e-12 * synapses


def _described(protocol: Protocol) -> dict[str, Any]:
    def values(given: Mapping[str, Any] | None) -> dict[str, Any]:
        return {
            name: to_json(item) if isinstance(item, Quantity | str | int | float) else repr(item)
            for name, item in (given or {}).items()
        }

    return {
        "duration_ms": protocol.duration * 1e3,
        "parameters": values(protocol.values),
        "stages": [
            {"start_ms": start * 1e3, "stop_ms": stop * 1e3, "parameters": values(stage.parameters)}
            for stage, start, stop in protocol.stages
        ],
        "stimuli": [item.stimulus.to_json() | {"stage": item.stage} for item in protocol.stimuli],
    }


def _fingerprint(setup: Setup, work: Work) -> str:
    """Of all that decides the outcomes, but for the swept values and the seed."""
    circuit, protocol = setup.layout.circuit, work.protocol
    functions = protocol.measure, getattr(work.source, "function", None)
    formula_names = {k: protocol.namespace.get(k) for k in sorted(protocol.formula_names)}
    return digest(
        [
            [item.code for item in circuit.operations],
            [(sorted(item.given.items()), item.derived) for item in circuit.constants],
            [repr(circuit.parts(kind)) for kind in (Value, Law, float)],
            setup.schedule.arrays.values(),
            [protocol.values, *(stage.parameters for stage, *_ in protocol.stages)],
            (_described(protocol), formula_names, protocol.record, protocol.spike_times),
            [_code_of(function) for function in functions],
        ]
    )


def _code_of(function: Any) -> Any:
    """A function's instructions and the numbers that it takes from outside."""
    code = getattr(function, "__code__", function)
    if not inspect.iscode(code):
        return getattr(function, "__qualname__", None)
    outside = _usable(_own_names(function))
    used = [
        (name, outside[name]) for name in (*code.co_names, *code.co_freevars) if name in outside
    ]
    constants = [_code_of(item) if inspect.iscode(item) else item for item in code.co_consts]
    return code.co_code, code.co_names, constants, [pair for pair in used if not callable(pair[1])]
