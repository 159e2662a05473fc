"""What Brian2 keeps private about its objects. Each read fails if Brian2 renames the part."""

from typing import Any

from brian2 import Clock, Network, NeuronGroup, Synapses


def refractoriness(group: NeuronGroup) -> Any:
    """The argument `refractory` that the group was made with."""
    return group._refractory


def pathways(synapses: Synapses) -> list[Any]:
    return list(synapses._pathways)


def live_objects(kind: Any) -> list[Any]:
    """All active objects of a class of Brian2, but for those whose construction failed."""
    items = (reference() for reference in list(kind.__instances__()))
    is_made = "_group_attribute_access_active" if kind is Synapses else "group"
    return [item for item in items if hasattr(item, is_made) and item.active]


def set_clocks(network: Network, clocks: set[Clock]) -> None:
    """As `Network.run` does before `before_run`, which fails without them."""
    network._clocks = clocks


def name_own_clock(pathway: Any) -> None:
    """brian2cuda's template names the default clock, whichever clock the pathway has."""
    code = pathway.codeobj.code
    code.cu_file = code.cu_file.replace("defaultclock.timestep", f"{pathway.clock.name}.timestep")
