"""Neuron models by the names that the command line uses."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from evolbrian.errors import SettingError, unknown_name
from evolbrian.model.neuron import Neuron
from evolbrian.neurons.bifurcation import BifurcationNeuron
from evolbrian.neurons.cluster import BifurcationCluster
from evolbrian.neurons.eigen_lif import EigenLIF
from evolbrian.neurons.evol import AdapEvol, Evol, SelfEvolving
from evolbrian.neurons.integrators import IF, LIF
from evolbrian.storage import PathLike, user_path

BUILT_IN: dict[str, type[IF | LIF | Evol | AdapEvol]] = {
    "if": IF,
    "lif": LIF,
    "evol": Evol,
    "adap-evol": AdapEvol,
}
MODEL_FOLDER = Path(__file__).with_name("models")
#: Models that take neither a rule nor a choice of reset.
OTHERS: dict[str, Callable[[], Neuron]] = {
    "eigen-lif": EigenLIF,
    "bsnn-cluster": BifurcationCluster,
    "bsnn": BifurcationNeuron,
    **{file.stem: partial(Neuron.from_file, file) for file in sorted(MODEL_FOLDER.glob("*.toml"))},
}


def find_neuron(
    neuron: Neuron | PathLike, *, rule: str | None = None, reset: str | None = None
) -> Neuron:
    """The model behind a built-in name or a TOML file. A `Neuron` is returned as it is."""
    family = BUILT_IN.get(neuron.lower()) if isinstance(neuron, str) else None
    if family is not None:
        # IF and LIF have no rule, but one sweep over all four models may pass it to each.
        options = {"reset": reset, "rule": rule if issubclass(family, SelfEvolving) else None}
        return family(**{name: value for name, value in options.items() if value is not None})
    if rule is not None or reset is not None:
        raise SettingError(
            f"rule and reset go with the names {', '.join(BUILT_IN)}; other models state their own."
        )
    if isinstance(neuron, Neuron):
        return neuron
    if not isinstance(neuron, str | Path):
        raise SettingError(f"Expected a neuron model such as Evol(), not {neuron!r}.")
    if isinstance(neuron, str) and neuron.lower() in OTHERS:
        return OTHERS[neuron.lower()]()
    if Path(neuron).suffix or user_path(neuron).exists():
        return Neuron.from_file(neuron)
    names = [*BUILT_IN, *OTHERS]
    raise SettingError(f"{unknown_name('neuron', neuron, names)} Or give a TOML model file.")
