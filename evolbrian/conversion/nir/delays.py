"""Delays on their way from a `Delay` node to the connections that take them."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from brian2 import second

from evolbrian.conversion.draft import Copy, Draft
from evolbrian.conversion.signal import Signal
from evolbrian.errors import ModelError
from evolbrian.networks import Connection
from evolbrian.networks.windows import Shape


class Delays:
    """A delayed layer passes for a layer of its own, so that all other nodes can merge as ever.

    So does a delayed bias, as a layer of ones: it is absent until its delay is over.
    """

    def __init__(self, draft: Draft, dt: float) -> None:
        self.draft, self.dt = draft, dt
        #: By the name of a stand-in: the real layer, or None for ones, and the steps of delay.
        self.origins: dict[str, tuple[str | None, int]] = {}

    def applied(self, signal: Signal, seconds: np.ndarray) -> Signal:
        if not np.all(np.isfinite(seconds) & (seconds >= 0)):
            raise ModelError("its delays must be finite, and not negative.")
        steps = np.rint(seconds / self.dt).astype(int)
        if not np.ptp(steps):
            return self._later(signal, int(steps.flat[0]))
        steps = steps.reshape(signal.shape)
        parts = (self._later(signal.scaled(steps == k), int(k)) for k in np.unique(steps))
        return reduce(Signal.plus, parts)

    def _later(self, signal: Signal, steps: int) -> Signal:
        if not steps:
            return signal
        terms = []
        for term in signal.terms:
            origin, earlier = self.origins.get(str(term.source), (term.source, 0))
            shape = self.draft.shapes[str(term.source)]
            terms.append(replace(term, source=self._stand_in(origin, earlier + steps, shape)))
        if signal.offset.any():
            terms.append(Copy(self._stand_in(None, steps, signal.offset.shape), signal.offset))
        return replace(signal, terms=tuple(terms), offset=np.zeros_like(signal.offset))

    def _stand_in(self, origin: str | None, steps: int, shape: Shape) -> str:
        name = f"/{len(self.origins)}"  # no node of a file has a slash in its name
        self.origins[name], self.draft.shapes[name] = (origin, steps), shape
        return name

    def without(self, signal: Signal) -> Signal:
        """The signal itself, unless it is only a delayed layer: then that layer."""
        origin, _ = self.origins.get(signal.only_layer() or "", (None, 0))
        return signal if origin is None else replace(signal, terms=(Copy(origin),))

    def resolved(self, connections: list[Connection]) -> list[Connection]:
        """Connections from real layers, each with its delay."""
        real: list[tuple[Connection, int]] = []
        biases: dict[int, Any] = {}
        for item in connections:
            origin, steps = self.origins.get(str(item.source), (item.source, 0))
            if origin is not None:
                real.append((replace(item, source=origin, delay=steps * self.dt * second), steps))
            else:
                ones = np.ones((1, *self.draft.shapes[str(item.source)]))
                biases[steps] = biases.get(steps, 0) + item.apply(ones)[0]
        first: Any = real[0][0]
        for steps in sorted(biases.keys() - {steps for _, steps in real}):  # each needs a carrier
            silent = replace(first, weights=0 * first.weights, delay=steps * self.dt * second)
            real.append((silent, steps))
        return [replace(item, bias=biases.pop(steps, None)) for item, steps in real]
