"""A connection unrolled into ordinary Brian2 `Synapses`."""

from typing import Any

import numpy as np
from brian2 import Group, NeuronGroup, Synapses

from evolbrian.codegen.private import name_own_clock, pathways
from evolbrian.errors import SettingError
from evolbrian.model.group import on_gpu
from evolbrian.model.quantities import unit_name
from evolbrian.networks import Connection, Conv, Dense
from evolbrian.synapses.wiring import Wiring, neuron_numbers

MAX_SYNAPSES = 200_000_000

# A window's highest count rises by at most one a step, however many of its inputs pass it.
_COUNT = "spike_count += 1\n{passed}_post += int(spike_count > {leader}_post)"
_PASS_ON = """
{variable} += int({passed} > 0)*{unit}*{scale!r}
{leader} += int({passed} > 0)
{passed} = 0
"""


def unroll(wiring: Wiring, connection: Connection) -> list[np.ndarray]:
    """The source, target and weight of each synapse of one trial."""
    sources = neuron_numbers(wiring.source_shape, wiring.channels_last)
    targets = neuron_numbers(wiring.target_shape, channels_last=True)
    if isinstance(connection, Dense):
        parts = np.broadcast_arrays(sources.reshape(-1, 1), targets, connection.weights.T)
        return [part.ravel() for part in parts]
    # Axes: group, filter, channel, kernel element, row, column.
    size, groups = wiring.target_shape[1:], wiring.groups
    seen = wiring.window.patches(sources[None], fill=-1)
    if isinstance(connection, Conv):
        weights = connection.weights.reshape(
            groups, -1, len(sources) // groups, seen.shape[2], 1, 1
        )
    else:
        weights = wiring.pack(connection, float).reshape(size)
    parts = np.broadcast_arrays(
        seen.reshape(groups, 1, -1, *seen.shape[2:]),
        targets.reshape(groups, -1, 1, 1, *size),
        weights,
    )
    inside = parts[0] >= 0
    return [part[inside] for part in parts]


def check_synapse_count(count: int) -> None:
    if count > MAX_SYNAPSES:
        raise SettingError(
            f"The network unrolls to {count:,} synapses, past the limit of {MAX_SYNAPSES:,}. "
            'Use synapses="shared".'
        )


def stock_synapses(
    source: Group,
    target: NeuronGroup,
    variable: str,
    wiring: Wiring,
    index: int,
    connection: Connection,
    scale: float,
    /,
    *,
    when: str,
    order: int,
    **options: Any,
) -> Synapses:
    """`Synapses` that add their weight `w` to `variable`; `options` go to `Synapses`."""
    unit = unit_name(target.variables[variable].dim)
    model, on_pre = f"w : {unit}", f"{variable}_post += w"
    if wiring.kind == "max":
        names = {"leader": f"pool_leader_{index}", "passed": f"pool_passed_{index}"}
        for name in names.values():
            target.variables.add_array(name, size=len(target), dtype=np.int32)
        model, on_pre, options = "spike_count : integer", _COUNT.format(**names), {}
        code = _PASS_ON.format(variable=variable, unit=unit, scale=scale, **names)
        target.run_regularly(code, when=when, order=order + 1, name=f"{target.name}_pool_{index}")
    synapses = Synapses(
        source,
        target,
        model=f"{model}\n{options.pop('model', '')}",
        on_pre=f"{on_pre}\n{options.pop('on_pre', '')}",
        clock=target.clock,
        name=f"{target.name}_synapses_{index}",
        **({"namespace": {}} | options),
    )
    synapses.pre.when, synapses.pre.order = when, order
    sources, targets, weights = unroll(wiring, connection)
    trials = np.arange(len(target) // wiring.outputs)[:, None]
    synapses.connect(
        i=(trials * wiring.inputs + sources).ravel(), j=(trials * wiring.outputs + targets).ravel()
    )
    if wiring.kind != "max":
        synapses.variables["w"].set_value(np.tile(weights.astype(float) * scale, len(trials)))
    return synapses


def prepare_for_standalone(synapses: Synapses, device: Any) -> None:
    # The device looks for Synapses only among a network's top-level objects.
    device.synapses.add(synapses)
    for pathway in pathways(synapses) if on_gpu() else ():
        name_own_clock(pathway)
