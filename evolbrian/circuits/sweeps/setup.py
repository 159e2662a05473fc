"""Join a network with a protocol, and find out all that its trials need to know."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from brian2 import BrianObjectException, Network, Quantity, second
from brian2.core.namespace import DEFAULT_UNITS

from evolbrian.circuits.circuit import Circuit
from evolbrian.circuits.device import circuit_device
from evolbrian.circuits.kernel import Unsupported
from evolbrian.circuits.schedule import Schedule
from evolbrian.circuits.sweeps import targets
from evolbrian.circuits.sweeps.monitors import Held, Monitor, find_groups, find_monitors, labels
from evolbrian.circuits.sweeps.protocol import Name, Protocol
from evolbrian.circuits.sweeps.silencing import silence
from evolbrian.circuits.sweeps.stimulation import REPEAT, Stimulation, stimulate
from evolbrian.circuits.sweeps.targets import ACTIVE, Constant, Switch, Target, Variable
from evolbrian.codegen.network_run import NetworkRun, left_as_it_was
from evolbrian.errors import ModelError, SettingError, check_choice, unknown_name


class Start(NamedTuple):
    """The formula for a stimulus's first value."""

    array: int
    formula: str
    names: dict[str, Any]


class Stretch(NamedTuple):
    """A stage."""

    seconds: float
    last_steps: list[int]  # of each clock
    idle: frozenset[str]  # the objects that serve the stimuli of other stages
    starts: list[Start]


@dataclass(frozen=True)
class Layout:
    """Plain data: where a trial finds things among the arrays."""

    circuit: Circuit
    start: float  # the network's time
    stretches: list[Stretch]
    targets: dict[str, list[Target]]
    idle: frozenset[str]  # the switched objects that start inactive
    monitors: dict[str, Monitor]
    groups: dict[str, dict[str, Held]]
    states: dict[str, int]  # the arrays of differential equations, by name


class Setup:
    """Made by `set_up`. `passed` are the names that a function took to build the network."""

    def __init__(self, network: Network, protocol: Protocol, passed: frozenset[str]) -> None:
        self.network, self._protocol, self._passed = network, protocol, passed
        self._labelled = labels(network.sorted_objects)
        staged = {
            k: v for stage, *_ in protocol.stages for k, v in (stage.parameters or {}).items()
        }
        given = {**protocol.values, **{name: item[0] for name, item in protocol.swept.items()}}
        self._examples = {k: v for k, v in given.items() if k not in protocol.stage_aliases}
        names = [name for name in [*self._examples, *staged] if name not in passed]
        names = list(dict.fromkeys([*names, *staged]))
        self._variables: dict[str, list[tuple[Any, slice]]] = {}
        self._targets: dict[str, list[Target]] = {}
        self._silenced: dict[str, Any] = {}
        self._idle: set[str] = set()
        self._stimulations = self._stimulate()
        self.namespace = dict(protocol.namespace)
        for item in self._stimulations:
            self.namespace |= item.names
        self.owners = targets.code_owners(network)
        for name in names:
            self._find(name)
        if REPEAT in self.namespace:
            self._find(REPEAT)
        found = (item for items in self._targets.values() for item in items)
        self._apart = {name for item in found if isinstance(item, Switch) for name in item.objects}
        for item in self._stimulations:
            self._apart |= {
                runner.name for runner in item.runners if item.applied.stage is not None
            }
        self.constants = self._constants()
        self._prepare()

    def _stimulate(self) -> list[Stimulation]:
        protocol = self._protocol
        swept = {protocol.aliases.get(name, name): item for name, item in protocol.swept.items()}
        found = [part for item in protocol.stimuli for part in stimulate(self.network, item, swept)]
        self.network.add(runner for item in found for runner in item.runners)
        return found

    def _find(self, text: str) -> None:
        name = Name.parse(text)
        if name.owner in self._labelled:
            name = name._replace(owner=self._labelled[name.owner].name)
        self._targets[text] = []
        if name.variable == ACTIVE and name.owner:
            self._switch(text, name)
            return
        found = targets.find_variables(self.network, name)
        self._variables[text] = [(variable, name.cells or slice(None)) for _, variable in found]
        if not (found and name.owner):
            self._targets[text] += self._candidates(text, name.owner, name.variable)
        if text in self._protocol.aliases and not found:
            self._targets[text] += self._candidates(text, None, self._protocol.aliases[text])

    def _switch(self, text: str, name: Name) -> None:
        item = targets.named(self.network, str(name.owner))
        if "spike" in getattr(item, "events", ()) and hasattr(item, "spikes"):
            targets.check_cells(name, item, len(item))
            if item.name not in self._silenced:
                self._silenced[item.name], objects = silence(item)
                self.network.add(objects)
            self._variables[text] = [(self._silenced[item.name], name.cells or slice(None))]
        elif name.cells or hasattr(item, "record_variables") or hasattr(item, "smooth_rate"):
            raise SettingError(
                f"Cannot switch {text}: only cells, synapses, inputs and operations."
            )
        else:
            parts = [item, *item.contained_objects]
            self._idle |= {part.name for part in parts if not part.active}
            self._targets[text] = [Switch(frozenset(part.name for part in parts))]
            item.active = True

    def _candidates(self, text: str, group: str | None, name: str) -> Iterator[Constant]:
        """For the code of each group that may use the name as a constant."""
        for label, owner in self.owners.items():
            if name not in owner.variables and name not in DEFAULT_UNITS:
                own = {**self.namespace, **(owner.namespace or {})}
                value: Any = own.get(name, self._examples.get(text))
                is_number = isinstance(value, int | float | np.generic | np.ndarray)
                if is_number and not np.ndim(value) and group in (None, targets.whole(owner)):
                    # As a float, so that no code is generated for an integer.
                    yield Constant(label, name, value if _is_flag(value) else value * 1.0)

    def _constants(self) -> dict[tuple[str, str], Any]:
        """Moves the constants that may change to the groups, where Brian2 looks first."""
        found = [item for items in self._targets.values() for item in items]
        constants = {(c.owner, c.name): c.value for c in found if isinstance(c, Constant)}
        for name in {name for _, name in constants} & self.namespace.keys():
            value = self.namespace.pop(name)
            for label, owner in self.owners.items():
                if name not in owner.variables and name not in (owner.namespace or ()):
                    constants.setdefault((label, name), value)
        return constants

    def _prepare(self) -> None:
        """Have Brian2 derive the code."""
        stages = self._protocol.stages
        runs = (NetworkRun(self.network, stop * second) for *_, stop in stages)
        last_steps = [(run := item).last_steps for item in runs]
        with targets.overriding(self.owners, self.constants):
            self.schedule = circuit_device().prepare(run, self.namespace, apart=self._apart)
        circuit, arrays = self.schedule.circuit, self.schedule.arrays
        self.needs_python = any(item.code is None for item in circuit.operations)
        states = {
            f"{label}.{name}": arrays.number(item.variables[name])
            for label, item in self._labelled.items()
            for name in getattr(getattr(item, "equations", None), "diff_eq_names", ())
        }
        self._check_stimulated(self.schedule)
        self._settle_targets(circuit.written | set(states.values()))
        monitors = find_monitors(self._labelled, arrays)
        for name in self._protocol.record or ():
            check_choice("monitor", name, monitors)
        self.layout = Layout(
            circuit,
            float(self.network.t),
            [self._stretch(number, steps) for number, steps in enumerate(last_steps)],
            self._targets,
            frozenset(self._idle),
            monitors,
            find_groups(self._labelled, arrays) if self._protocol.measure else {},
            states,
        )

    def _check_stimulated(self, schedule: Schedule) -> None:
        ours = {runner.name for item in self._stimulations for runner in item.runners}
        for item in self._stimulations:
            array, stimulus = schedule.arrays.number(item.target), item.applied.stimulus
            for name, written in schedule.written_by.items():
                if stimulus.mode == "add" and array in written and name not in ours:
                    raise SettingError(
                        f"{name} writes {stimulus.target}, to which a stimulus is added. "
                        "Give the stimulus a parameter of its own."
                    )

    def _settle_targets(self, changing: set[int]) -> None:
        number = self.schedule.arrays.number
        added = (item for item in self._stimulations if item.applied.stimulus.mode == "add")
        changing = changing - {number(item.target) for item in added}
        used = {
            (code.owner.name, name)
            for item in self.network.sorted_objects
            if item.active
            for code in item.code_objects
            for name in code.variables
        }
        for text, found in self._targets.items():
            found[:] = (c for c in found if not isinstance(c, Constant) or c[:2] in used)
            if own := [c for c in found if isinstance(c, Constant) and c.name == text]:
                found[:] = own  # the network's constant comes before a stimulus's of that name
            found += (
                Variable(number(item), cells, item.name, item.dim, number(item) in changing)
                for item, cells in self._variables.get(text, ())
            )
            if not found and text not in (REPEAT, *self._protocol.formula_names):
                known = {name for _, name in used if name[0] != "_" and name not in DEFAULT_UNITS}
                known |= {*self._protocol.aliases, *self._protocol.stage_aliases}
                message = unknown_name("variable or constant", text, known - {text})
                raise SettingError(f"{message} Setting it would change nothing in the network.")

    def _stretch(self, stage: int, last_steps: list[int]) -> Stretch:
        _, start, stop = self._protocol.stages[stage]
        others = (item for item in self._stimulations if item.applied.stage not in (None, stage))
        starts = [
            Start(self.schedule.arrays.number(item.value), item.start_code, _numbers(item.names))
            for item in self._stimulations
            if item.start_code and (item.applied.stage or 0) == stage
        ]
        idle = frozenset(runner.name for item in others for runner in item.runners)
        return Stretch(stop - start, last_steps, idle, starts)


def _is_flag(value: Any) -> bool:
    return np.asarray(value).dtype == bool


def _numbers(names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in names.items() if isinstance(value, Quantity)}


@contextmanager
def set_up(network: Network, protocol: Protocol, passed: frozenset[str]) -> Iterator[Setup]:
    """Within this, the network has the protocol's objects too, and may be run."""
    if not len(network):
        raise ModelError("The network is empty. Give its objects, as in Network(cells, spikes).")
    with left_as_it_was(network):
        try:
            setup = Setup(network, protocol, passed)
        except BrianObjectException as error:
            raise ModelError(f"{error.__cause__}\n{str(error).splitlines()[0]}") from error
        except Unsupported as error:
            raise ModelError(f"Cannot sweep this network: {error}.") from None
        yield setup
