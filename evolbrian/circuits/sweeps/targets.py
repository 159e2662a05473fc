"""What a name in a sweep or a stage stands for: variables, constants or an object's switch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from brian2 import Network, Subgroup, Synapses
from brian2.core.variables import ArrayVariable
from brian2.groups.group import CodeRunner

from evolbrian.circuits.sweeps.protocol import Name
from evolbrian.errors import SettingError, unknown_name

ACTIVE = "active"


class Variable(NamedTuple):
    array: int
    cells: slice
    name: str
    dimensions: Any
    is_state: bool  # the circuit changes it, so a stage sets it and does not put it back


class Constant(NamedTuple):
    """Of one group's code."""

    owner: str
    name: str
    value: Any


class Switch(NamedTuple):
    objects: frozenset[str]


type Target = Variable | Constant | Switch


def named(network: Network, name: str) -> Any:
    if name not in network:
        known = (item.name for item in network.objects)
        raise SettingError(f"{unknown_name('object', name, known)} Name yours with name=...")
    return network[name]


def own_variables(item: Any) -> dict[str, Any]:
    """The arrays that the object holds itself, and that a user can set."""
    if hasattr(item, "queue"):  # a pathway, whose other variables are those of its synapses
        return {"delay": item.variables["delay"]}
    found = {
        name: variable
        for name, variable in getattr(item, "variables", {}).items()
        if isinstance(variable, ArrayVariable)
        and not variable.read_only
        and not name.startswith("_")
        and variable.name == name
        and variable.owner.name == item.name
    }
    return found | (own_variables(item.pre) if hasattr(item, "pre") else {})


def find_variables(network: Network, name: Name, required: str = "") -> list[tuple[Any, Any]]:
    """Each object that has the variable, with it. `required` says what it is needed as."""
    if name.owner:
        objects = [named(network, name.owner)]
    else:
        objects = [item for item in network.sorted_objects if not hasattr(item, "queue")]
    owned = {item: own_variables(item) for item in objects}
    found = [(item, own[name.variable]) for item, own in owned.items() if name.variable in own]
    if (required or name.cells) and not found:
        known = {variable for own in owned.values() for variable in own}
        raise SettingError(
            f"{unknown_name('variable', name.variable, known)} As {required or 'a part of a group'}"
            f', it must be declared in the equations, as in "{name.variable} : 1".'
        )
    for item, variable in found:
        check_cells(name, item, 0 if variable.scalar else len(item))
    return found


def check_cells(name: Name, item: Any, size: int) -> None:
    if name.cells:
        ends = (abs(end) for end in (name.cells.start, name.cells.stop) if end is not None)
        if not range(size)[name.cells] or max(ends, default=0) > size:
            raise SettingError(
                f"{item.name} has {size} separate values of {name.variable}, so it has none or "
                f"too few from {name.cells.start or 0} to {name.cells.stop or 'its end'}."
            )


def code_owners(network: Network) -> dict[str, Any]:
    """The groups in whose namespaces Brian2 looks up the names in code."""
    runners = (item for item in network.sorted_objects if isinstance(item, CodeRunner))
    return {runner.group.name: runner.group for runner in runners}


def whole(owner: Any) -> str:
    """The name of the group that a subgroup or a monitor takes its names from."""
    while not isinstance(owner, Synapses) and hasattr(owner, "source"):
        if isinstance(owner, Subgroup):
            return str(owner.source.name)
        owner = owner.source
    return str(owner.name)


@contextmanager
def overriding(owners: Mapping[str, Any], values: Mapping[tuple[str, str], Any]) -> Iterator[None]:
    """Give groups other constants for a while. Their own namespaces may be shared, and stay."""
    theirs = {name: owner.namespace for name, owner in owners.items()}
    try:
        for (owner, name), value in values.items():
            owners[owner].namespace = {**(owners[owner].namespace or {}), name: value}
        yield
    finally:
        for name, namespace in theirs.items():
            owners[name].namespace = namespace
