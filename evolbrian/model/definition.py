"""What a model consists of. Checks and groups read this; `Neuron` fills it in."""

from typing import Any

from brian2 import Equations, Quantity
from brian2.utils.stringtools import get_identifiers

from evolbrian.errors import ModelError, unknown_name


class Definition:
    name: str
    equations: Equations
    threshold: str | None
    reset: str | None
    refractory: str | None
    #: Variables that change during a run, in the order of the equations.
    states: tuple[str, ...]
    parameters: dict[str, Quantity]
    initial: dict[str, Quantity | str]
    bounds: dict[str, tuple[str | None, str | None]]
    constraints: tuple[str, ...]
    #: The unit in which each parameter was written, for those given as text.
    written_units: dict[str, str]
    method: str | None
    dt: Quantity | None
    max_dt: Quantity | None
    sample_dt: Quantity | None
    group_method: str | None
    group_dt: Quantity | None
    input: str | None
    input_scale: Quantity | None
    timed_arrays: dict[str, dict[str, Quantity]]
    cluster_size: int
    cluster_means: dict[str, str]

    @property
    def identifiers(self) -> set[str]:
        """Every name that the model's code mentions."""
        pieces = [equation.expr.code for equation in self.equations.values() if equation.expr]
        pieces += [self.threshold, self.reset, self.refractory, *self.initial.values()]
        pieces += [limit for pair in self.bounds.values() for limit in pair]
        return {
            name for piece in pieces if isinstance(piece, str) for name in get_identifiers(piece)
        }

    @property
    def single_valued(self) -> set[str]:
        """The parameters that have one value for all neurons."""
        return {name for name, value in self.parameters.items() if not value.ndim}

    def refuse_timed_arrays(self, purpose: str) -> None:
        for name in self.timed_arrays:
            raise ModelError(
                f"{self.name} reads the TimedArray {name}, which {purpose} cannot follow: "
                "replace it by a parameter."
            )

    def dimensions(self, name: str) -> Any:
        """The physical dimensions of a variable, subexpression or parameter."""
        if name in self.parameters:
            return self.parameters[name].dim
        if name not in self.equations:
            raise ModelError(unknown_name("variable", name, [*self.equations, *self.parameters]))
        return self.equations[name].dim
