"""The kernel for each of Brian2's templates: a call of a loop in templates/, with its body."""

from collections.abc import Callable, Sequence

import numpy as np

from evolbrian.circuits.circuit import Column, Length, Recording, Routes
from evolbrian.circuits.expressions import is_costly
from evolbrian.circuits.kernel import Body, Kernel, Unsupported, stored_type
from evolbrian.circuits.statements import Translation
from evolbrian.codegen.blocks import OVER_ALL_CELLS, Block


def write_kernel(kernel: Kernel, blocks: Sequence[Block]) -> str:
    """The function's body. Blocks over all cells must be of one group, and share a loop."""
    if blocks[0].template in OVER_ALL_CELLS:
        loop = _cells(kernel, blocks)
    else:
        loop = _WRITERS[blocks[0].template](kernel, *blocks)
    return "\n".join([*kernel.head, loop])


def _lambda(arguments: str, text: str) -> str:
    declared = ", ".join(f"int64_t {name}" for name in arguments.split())
    return f"[&]({declared}) EVOLBRIAN_BODY {{\n{text}\n}}"


def _integer(code: Translation, name: str) -> str:
    return code.expressions.text(name, int)


def _cells(kernel: Kernel, blocks: Sequence[Block]) -> str:
    body = Body(kernel, is_vector=True, is_wide=any(map(is_costly, blocks)))
    events, result, after = "Events{}", "false", ""
    for block in blocks:
        code = Translation(block, body)
    if block.template == "threshold":
        events = kernel.events(block.options["eventspace_variable"])
        result = code.value("_cond")
    size, is_independent = _integer(code, "N"), str(kernel.is_independent).lower()
    if block.template == "threshold":
        kernel.writes.add((kernel.arrays.number(block.options["eventspace_variable"]), "idx"))
        if block.options["_uses_refractory"]:
            flag, last = (block.variables[name] for name in ("not_refractory", "lastspike"))
            marks = f"{kernel.pointer(flag)}[idx] = 0; "
            marks += f"{kernel.pointer(last)}[idx] = {code.value('t')};"
            after = f"\neach_event({events}, 0, {size}, {_lambda('idx', marks)});"
            for variable in flag, last:
                kernel.writes.add((kernel.arrays.number(variable), "idx"))
    arguments = ", ".join(
        [size, events, _lambda("idx k", body.text(f"return {result};")), *kernel.tiles]
    )
    return f"each_cell<{is_independent}, {str(body.is_wide).lower()}>({arguments});{after}"


def _events(kernel: Kernel, variable: object) -> str:
    kernel.touch(variable)
    return kernel.events(variable)


def _reset(kernel: Kernel, block: Block) -> str:
    events = _events(kernel, block.options["eventspace_variable"])
    kernel.head.append(f"if (!{events}.count()) return;")
    body = Translation(block, Body(kernel)).body
    return f"each_event({events}, 0, INT32_MAX, {_lambda('idx', body.text())});"


def _pathway(kernel: Kernel, block: Block, of_source: Block | None = None) -> str:
    """`of_source` runs once for each source, after its synapses, which must have one delay."""
    pathway = block.options["pathway"]
    sources, targets = pathway.synapse_sources, pathway.synapse_targets
    events = _events(kernel, pathway.source.variables[pathway.eventspace_name])
    body = Body(kernel)
    Translation(block, body, {id(sources): "source", id(targets): "target"})
    has_state, after = body.uses_index or of_source is not None, ""
    if of_source:
        text = Translation(of_source, Body(kernel)).body.text()
        after = f"\neach_source(due, {_lambda('idx', text)});"
    routes = Routes(
        sources=kernel.arrays.number(sources),
        targets=kernel.arrays.number(targets),
        delays=kernel.arrays.number(pathway.variables["delay"]),
        start=pathway.source.start,
        stop=pathway.source.stop,
        dt=pathway.source.clock.dt_,
        has_state=has_state,
        name=pathway.name,
    )
    address = f"*(Pathway*){kernel.cell(routes)}"
    kernel.head.insert(0, f"const Due due = take_due({address}, {events}, loop);")
    kernel.head.insert(1, "if (due.is_empty()) return;")
    fetches = " ".join(f"__builtin_prefetch({pointer} + idx);" for pointer in body.own_arrays)
    functions = f"{_lambda('idx source target', body.text())}, {_lambda('idx', fetches)}"
    return f"deliver<{str(has_state).lower()}>({address}, due, {functions});{after}"


def _summed(kernel: Kernel, block: Block) -> str:
    code = Translation(block, Body(kernel, is_vector=True))
    target, indices = block.options["_target_var"], block.options["_index_var"]
    if target.scalar or kernel.arrays.number(target) in {array for array, _ in kernel.reads}:
        raise Unsupported("sums into a shared variable, or into one that its terms read")
    kernel.touch(target, writes=True)
    sums, start = kernel.pointer(target), kernel.cell(int(block.options["_target_start"]))
    size = _integer(code, block.options["_target_size_name"])
    term = _lambda("idx", code.body.text(f"return {code.value('_synaptic_var')};"))
    return (
        f"memset({sums} + {start}, 0, {size} * sizeof *{sums});\n"
        f"sum_by_target<{str(is_costly(block)).lower()}>"
        f"({_integer(code, 'N')}, {kernel.pointer(indices)}, {sums}, {term});"
    )


def _generator(kernel: Kernel, block: Block) -> str:
    code, variables = Translation(block, Body(kernel)), block.variables
    for name in "_spikespace", "_lastindex":
        kernel.touch(variables[name], writes=True)
    arguments = [
        kernel.events(variables["_spikespace"]),
        kernel.pointer(variables["neuron_index"]),
        kernel.pointer(variables["_timebins"]),
        kernel.cell(Length(kernel.arrays.number(variables["_timebins"]))),
        f"*{kernel.pointer(variables['_lastindex'])}",
        *(code.value(name) for name in ("t_in_timesteps", "_period_bins")),
    ]
    return f"generate({', '.join(arguments)});"


def _silencing(kernel: Kernel, block: Block) -> str:
    spikes, active, hidden = (block.variables[key] for key in ("_spikespace", "active", "hidden"))
    for variable in spikes, hidden:
        kernel.touch(variable, writes=True)
    events, count = kernel.events(spikes), f"*{kernel.pointer(hidden)}"
    if block.options["action"] == "hide":
        return f"{count} = hide({events}, {kernel.pointer(active)});"
    return f"{events}.count() {'+=' if block.options['action'] == 'show' else '-='} {count};"


def _columns(
    kernel: Kernel, block: Block, shapes: dict[str, tuple[int, ...]], rows_a_step: int = 1
) -> tuple[str, dict[str, str]]:
    """The statement that starts a row of a monitor, and a pointer to each of its buffers."""
    monitor, pointers = block.owner, {}
    columns = [
        Column(monitor.name, name, np.dtype(monitor.variables[name].dtype), shape)
        for name, shape in shapes.items()
    ]
    recorder = kernel.cell(Recording(monitor.name, tuple(columns), rows_a_step))
    for column in columns:
        pointers[column.name] = f"(({stored_type(column.dtype)}*){kernel.cell(column)})"
    return f"const int64_t row = ((Recorder*){recorder})->add_row(loop);", pointers


def _event_monitor(kernel: Kernel, block: Block) -> str:
    events = _events(kernel, block.options["eventspace_variable"])
    kernel.head.append(f"if (!{events}.count()) return;")
    code, counts = Translation(block, Body(kernel)), block.variables["count"]
    kernel.touch(counts, writes=True)
    start, stop = _integer(code, "_source_start"), _integer(code, "_source_stop")
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
        sorted(block.options["record_variables"]), ()
    )
    add_row, buffers = _columns(kernel, block, shapes, block.options["eventspace_variable"].size)
    lines = [f"{buffers[name]}[row] = {code.value(f'_to_record_{name}')};" for name in buffers]
    text = code.body.text(add_row, *lines, f"{kernel.pointer(counts)}[idx - {start}]++;")
    return f"each_event({events}, {start}, {stop}, {_lambda('idx', text)});"


def _state_monitor(kernel: Kernel, block: Block) -> str:
    code, indices = Translation(block, Body(kernel)), block.variables["_indices"]
    names = sorted(block.options["_recorded_variables"])
    if "t" in names:
        raise Unsupported("records t")
    add_row, buffers = _columns(kernel, block, {"t": ()} | dict.fromkeys(names, (indices.size,)))
    width = kernel.cell(Length(kernel.arrays.number(indices)))
    lines = [
        f"{buffers[name]}[row * {width} + k] = {code.value(f'_to_record_{name}')};"
        for name in names
    ]
    text = f"const int64_t idx = {kernel.pointer(indices)}[k];\n{code.body.text(*lines)}"
    return (
        f"{add_row}\n{buffers['t']}[row] = {code.value('_clock_t')};\n"
        f"each<false>({width}, {_lambda('k', text)});"
    )


def _rate_monitor(kernel: Kernel, block: Block) -> str:
    code, events = Translation(block, Body(kernel)), _events(kernel, block.variables["_spikespace"])
    start, stop = _integer(code, "_source_start"), _integer(code, "_source_stop")
    add_row, buffers = _columns(kernel, block, {"t": (), "rate": ()})
    rate = f"count / {code.value('_clock_dt')} / {code.value('_num_source_neurons')}"
    counting = f"each_event({events}, {start}, {stop}, {_lambda('idx', 'count++;')});"
    return (
        f"int64_t count = 0;\n{counting}\n"
        f"{add_row}\n{buffers['t']}[row] = {code.value('_clock_t')};\n"
        f"{buffers['rate']}[row] = {rate};"
    )


_WRITERS: dict[str, Callable[..., str]] = {
    "reset": _reset,
    "synapses": _pathway,
    "summed_variable": _summed,
    "spikegenerator": _generator,
    "silencing": _silencing,
    "spikemonitor": _event_monitor,
    "statemonitor": _state_monitor,
    "ratemonitor": _rate_monitor,
}
