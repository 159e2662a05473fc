"""A tensor of a source graph, as an affine function of the layers found so far.

Scaling, shifting and reshaping cost no neurons: they wait here until the next weights or ReLU
absorb them. This is how batch norm is folded, on either side of a ReLU.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evolbrian.conversion.algebra import along_channels, by_channel, rescaled
from evolbrian.conversion.draft import (
    NO_PADDING,
    Copy,
    Draft,
    Hints,
    Restart,
    Term,
    dense_term,
)
from evolbrian.errors import ModelError
from evolbrian.networks import INPUT, Conv, Dense, Network
from evolbrian.networks.network import MAX_NEURONS
from evolbrian.networks.windows import Shape

_MAX_TERMS = 6  # a longer sum gets neurons of its own, or deep residual chains would grow as n^2


@dataclass(frozen=True, eq=False)
class Signal:
    """The sum of `terms` and `offset`, which has the shape of a layer.

    `view` has the shape that the source graph sees, and holds each element's place in that sum.
    """

    draft: Draft
    terms: tuple[Term, ...]
    offset: np.ndarray
    view: np.ndarray

    @classmethod
    def of(cls, draft: Draft, terms: Any, offset: np.ndarray) -> "Signal":
        return cls(draft, tuple(terms), offset, np.arange(offset.size).reshape(offset.shape))

    @classmethod
    def of_layer(cls, draft: Draft, name: str) -> "Signal":
        return cls.of(draft, [Copy(name)], np.zeros(draft.shapes[name]))

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def is_in_order(self) -> bool:
        return np.array_equal(self.view.reshape(-1), np.arange(self.offset.size))

    @property
    def is_copy(self) -> bool:
        return all(isinstance(term, Copy) for term in self.terms)

    @property
    def is_never_negative(self) -> bool:
        return self._has_no_negative_term() and self.offset.min() >= 0

    def viewed(self, view: np.ndarray) -> "Signal":
        return replace(self, view=view)

    def reshaped(self, *shape: int) -> "Signal":
        return self.viewed(self.view.reshape(shape))

    def moved(self, axis: int, to: int) -> "Signal":
        return self.viewed(np.moveaxis(self.view, axis, to))

    def shifted(self, amount: Any) -> "Signal":
        signal, placed = self._placed(amount)
        return replace(signal, offset=signal.offset + placed)

    def scaled(self, factor: Any) -> "Signal":
        signal, placed = self._placed(factor)
        channels = by_channel(placed, placed.shape)
        if channels is None and not signal.is_copy:
            exact = signal.settled() if self.draft.may_add_neurons else signal.flattened()
            return exact.scaled(factor)
        terms: list[Any] = []
        for term in signal.terms:
            source = self.draft.shapes[str(term.source)]
            if isinstance(term, Copy):
                top, _, left, _ = term.padding
                inside = map(slice, (0, top, left), np.add((0, top, left)[: len(source)], source))
                terms.append(replace(term, scale=term.scale * placed[*inside]))
            else:
                terms.append(rescaled(term, source, after=channels))
        return replace(signal, terms=tuple(terms), offset=signal.offset * placed)

    def _placed(self, values: Any) -> tuple["Signal", np.ndarray]:
        """Values that broadcast against the view, moved to their places in the sum."""
        shape = np.broadcast_shapes(self.shape, np.shape(values))
        if math.prod(shape) != self.view.size:
            raise ModelError(f"its constant of shape {np.shape(values)} would repeat {self.shape}.")
        signal, placed = self.reshaped(*shape), np.empty(self.offset.size)
        spread = np.broadcast_to(values, shape)
        placed[:] = spread.flat[0]
        placed[signal.view] = spread
        if not np.isfinite(placed).all():
            raise ModelError("it gives a NaN or an infinity.")
        if not np.array_equal(placed[signal.view], spread):  # the view repeats an element
            return signal.flattened()._placed(values)
        return signal, placed.reshape(self.offset.shape)

    def plus(self, other: "Signal") -> "Signal":
        shape = np.broadcast_shapes(self.shape, other.shape)
        if not math.prod(shape) == self.view.size == other.view.size:
            raise ModelError(f"it adds activations of the shapes {self.shape} and {other.shape}.")
        first, second = self.reshaped(*shape), other.reshaped(*shape)
        if first.offset.shape != second.offset.shape or np.any(first.view != second.view):
            first, second = first.flattened(), second.flattened()
        total = replace(
            first, terms=first.terms + second.terms, offset=first.offset + second.offset
        )
        is_long = len(total.terms) > _MAX_TERMS and self.draft.may_add_neurons
        return total._with_neurons() if is_long else total

    def flattened(self) -> "Signal":
        """The same values as dense terms in the order of the view."""
        if self.offset.ndim == 1 and self.is_in_order:
            return self
        order = self.view.reshape(-1)
        terms = [dense_term(self.draft.matrix(term)[order], term.source) for term in self.terms]
        return Signal.of(self.draft, terms, self.offset.reshape(-1)[order]).reshaped(*self.shape)

    def multiplied(self, matrix: Any) -> "Signal":
        """The product of an (outputs, inputs) matrix with all the values, in the view's order."""
        if matrix.shape[1] != self.view.size:
            raise ModelError(f"it takes {matrix.shape[1]} inputs, but gets {self.view.size}.")
        has_conv = any(isinstance(term, Conv) for term in self.terms)
        signal = self.settled() if has_conv and self.draft.may_add_neurons else self
        order = signal.view.reshape(-1)
        terms = [
            dense_term(matrix @ self.draft.matrix(term)[order], term.source)
            for term in signal.terms
        ]
        offset = signal.offset.reshape(-1)[order]
        product = matrix @ offset if offset.any() else np.zeros(matrix.shape[0])
        return Signal.of(self.draft, terms, product)

    def relu(self) -> "Signal":
        if self.is_never_negative:
            return self
        term, shape = self._only_copy(), self.offset.shape
        if term and (finish := self.draft.waiting.get(term.source)):
            scale, offset = by_channel(term.scale, shape), by_channel(self.offset, shape)
            if scale is not None and offset is not None and scale.min() >= 0:
                pooled = finish(along_channels(scale, shape), along_channels(offset, shape))
                return pooled.viewed(pooled.view.reshape(-1)[self.view])
        return self.as_layer()

    def clipped(self, low: float, high: float) -> "Signal":
        """A clip is a difference of two ReLUs."""
        if low > high:
            raise ModelError(f"its lower limit of {low:g} lies above its upper one.")
        floored = self if low == -np.inf else self.shifted(-low).relu().shifted(low)
        return floored if high == np.inf else floored.plus(self.shifted(-high).relu().scaled(-1))

    def leaky(self, slope: Any) -> "Signal":
        """A leaky ReLU is a difference of two ReLUs."""
        if not np.any(slope):
            return self.relu()
        return self.relu().plus(self.scaled(-1).relu().scaled(-np.asarray(slope)))

    def as_layer(self, name: str | None = None) -> "Signal":
        """The output of a new layer that gets this signal."""
        connections = self.draft.connections(self.terms, self.offset)
        if connections is None:
            return self.flattened().as_layer(name)
        name = self.draft.add(connections, self.offset.shape, name)
        return Signal.of_layer(self.draft, name).viewed(self.view)

    def settled(self) -> "Signal":
        """The same values as copies of layers, which any connection can read."""
        return self if self.is_copy else self._with_neurons()

    def _with_neurons(self) -> "Signal":
        if self._has_no_negative_term():
            bare = replace(self, offset=np.zeros_like(self.offset))
            return bare.as_layer().shifted(self.offset.reshape(-1)[self.view])
        # Rates cannot be negative, so each sign gets its own neurons.
        return self.as_layer().plus(self.scaled(-1).as_layer().scaled(-1))

    def _has_no_negative_term(self) -> bool:
        return all(
            self.draft.has_rates(term.source)
            and np.min(term.scale if isinstance(term, Copy) else term.weights) >= 0
            for term in self.terms
        )

    def _only_copy(self) -> Copy | None:
        term, *others = self.terms
        return (
            term if isinstance(term, Copy) and term.padding == NO_PADDING and not others else None
        )

    def only_layer(self) -> str | None:
        """The layer whose very values these are, if there is one."""
        term = self._only_copy()
        return term.source if term and np.all(term.scale == 1) and not self.offset.any() else None

    def finish(self, function: str | None = None, **metadata: Any) -> Network:
        """The network whose output is this signal, followed by `function`."""
        signal = self if self.is_in_order else self.flattened()
        layers = self.draft.layers
        last = layers[next(reversed(layers))] if layers else None
        if last is None or signal.only_layer() != last.name:
            signal.as_layer()
        elif isinstance(last.connections[0], Dense | Conv):
            # The last layer has no ReLU of its own, but the source network has one here.
            if function is None:
                function = "relu"
            else:
                signal.as_layer()
        return self.draft.network(output_function=function, **metadata)


@dataclass(frozen=True)
class Final:
    """Logits with a function on top, after which a network can only end."""

    signal: Signal
    function: str
    origin: str

    def finish(self) -> Network:
        return self.signal.finish(self.function)


def trace(shape: Shape, read: Callable[[Signal], Network], may_add_neurons: bool = True) -> Network:
    """Call `read` on an input of `shape`, and again with each hint that it finds."""
    size = math.prod(shape)
    if not 0 < size <= MAX_NEURONS:
        raise ModelError(f"The input of shape {shape} must have 1 to {MAX_NEURONS:,} values.")

    hints = Hints({2: (1, *shape), 3: shape}.get(len(shape), (size,)))
    while True:
        signal = Signal.of_layer(Draft(hints, may_add_neurons), INPUT)
        try:
            return read((signal.moved(0, -1) if hints.channels_last else signal).reshaped(*shape))
        except Restart as restart:
            hints = restart.hints
