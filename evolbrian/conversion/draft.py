"""The layers that a reader has found so far."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from evolbrian.conversion.algebra import as_matrix, by_channel, check_unrolled, compact
from evolbrian.errors import ModelError
from evolbrian.networks import INPUT, Connection, Conv, Dense, Layer, Network
from evolbrian.networks.network import MAX_NEURONS, layer_name
from evolbrian.networks.windows import Shape

NO_PADDING = (0, 0, 0, 0)


@dataclass(frozen=True, eq=False)
class Copy:
    """A layer's own values, times a `scale` that broadcasts against them, in a border of zeros."""

    source: str
    scale: Any = 1.0
    padding: Shape = NO_PADDING


type Term = Copy | Dense | Conv


class Hints(NamedTuple):
    """What only the later part of a graph shows about an earlier one."""

    input_shape: Shape
    channels_last: bool = False
    has_maps: bool = False  # a convolution has shown which axes of the input are which
    signed_maxima: frozenset[str] = frozenset()  # max pools that no ReLU follows


class Restart(Exception):
    def __init__(self, hints: Hints) -> None:
        self.hints = hints


class Draft:
    """With `may_add_neurons` false, as for a network that spikes already, sums stay exact sums."""

    def __init__(self, hints: Hints, may_add_neurons: bool = True) -> None:
        self.hints = hints
        self.may_add_neurons = may_add_neurons
        self.shapes: dict[str, Shape] = {INPUT: hints.input_shape}
        self.layers: dict[str, Layer] = {}
        #: Max pools that wait for a ReLU: each gives relu(scale * maximum + offset) as a signal.
        self.waiting: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {}

    def add(self, connections: list[Connection], shape: Shape, name: str | None = None) -> str:
        if signed := self.waiting.keys() & {str(item.source) for item in connections}:
            raise Restart(self.hints._replace(signed_maxima=self.hints.signed_maxima | signed))
        if math.prod(shape) + sum(map(math.prod, self.shapes.values())) > MAX_NEURONS:
            raise ModelError(f"it takes the network past the limit of {MAX_NEURONS:,} neurons.")
        name = name or layer_name(connections[0], len(self.layers) + 1)
        self.layers[name], self.shapes[name] = Layer(*connections, name=name), shape
        return name

    def has_rates(self, source: str | None) -> bool:
        """Whether a source is never negative. The input and a waiting maximum may be."""
        return source in self.layers

    def matrix(self, term: Term) -> Any:
        """The (outputs, inputs) matrix of a term, sparse where that is smaller."""
        source = self.shapes[str(term.source)]
        if not isinstance(term, Copy):
            return as_matrix(term, source)
        scale = np.broadcast_to(term.scale, source).reshape(-1)
        diagonal = csr_array(diags_array(scale.astype(np.float32)))
        if term.padding == NO_PADDING:
            return diagonal
        return as_matrix(copying_conv(np.ones(source[0]), term), source) @ diagonal

    def connections(self, terms: tuple[Term, ...], offset: np.ndarray) -> list[Connection] | None:
        """Connections that give a layer the sum of `terms` and `offset`, if its shape allows."""
        made: list[Connection] = []
        for term in terms:
            if not isinstance(term, Copy):
                made.append(term)
            elif offset.ndim == 1:
                made.append(dense_term(self.matrix(term), term.source))
            elif (scale := by_channel(term.scale, self.shapes[term.source])) is not None:
                made.append(copying_conv(scale, term))
            else:
                return None
        return [replace(made[0], bias=compact(offset, offset.shape)), *made[1:]]

    def network(self, **metadata: Any) -> Network:
        if self.hints.channels_last:
            metadata["channels_last"] = True
        stated = {key: value for key, value in metadata.items() if value is not None}
        return Network(self.hints.input_shape, self.layers.values(), stated)


def copying_conv(scale: np.ndarray, copy: Copy) -> Conv:
    weights = scale.astype(np.float32).reshape(-1, 1, 1, 1)
    return Conv(weights, padding=copy.padding, groups=len(scale), source=copy.source)


def dense_term(matrix: Any, source: str | None) -> Dense:
    if not isinstance(matrix, np.ndarray):
        check_unrolled(math.prod(matrix.shape))
        matrix = matrix.toarray()
    return Dense(matrix, source=source)
