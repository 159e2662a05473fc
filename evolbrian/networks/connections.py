"""Layers, and how one reads another: weights in PyTorch's layouts, and their analog effect."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from brian2 import second

from evolbrian.errors import ModelError
from evolbrian.model import Neuron
from evolbrian.model.quantities import positive_setting
from evolbrian.networks.windows import Shape, Window, integers


class Delayed(NamedTuple):
    target: str | None
    seconds: float


type Target = str | Delayed | None  # a variable of the layer's model; None is its `input`


def finite_array(name: str, value: Any, ndim: int | None = None) -> np.ndarray:
    """A read-only floating-point copy, so that a checked network cannot change afterwards."""
    array = np.asarray(value)
    if array.dtype.kind not in "fiub" or not array.size:
        raise ModelError(f"{name} must be a non-empty array of real numbers.")
    if ndim is not None and array.ndim != ndim:
        raise ModelError(f"{name} must have {ndim} axes, but has the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ModelError(f"{name} must be finite, but there is a NaN or an infinity.")
    if array.flags.writeable or array.dtype.kind != "f":
        array = np.array(array, dtype=array.dtype if array.dtype.kind == "f" else float, order="C")
        array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Connection:
    """`source` names the layer that is read, or "input"; by default it is the previous layer.

    `bias` has one value a channel, or the shape of the layer. `target` names the variable of the
    layer's model that the connection adds to; by default it is the model's `input`. `delay` holds
    back its spikes and its bias by so long, rounded to whole steps.
    """

    _: KW_ONLY
    source: str | None = None
    bias: Any = None
    target: str | None = None
    delay: Any = None

    def __post_init__(self) -> None:
        if self.target is not None and not (isinstance(self.target, str) and self.target):
            raise ModelError(f"target must be the name of a variable, not {self.target!r}.")
        if self.bias is not None:
            self._set(bias=finite_array("bias", self.bias))
        if self.delay is not None:
            is_zero = not isinstance(self.delay, str) and not np.any(np.asarray(self.delay))
            seconds = 0 if is_zero else positive_setting("delay", self.delay, second)
            self._set(delay=seconds * second if seconds else None)

    @property
    def inlet(self) -> Target:
        """Connections with the same one add to the same variable."""
        return self.target if self.delay is None else Delayed(self.target, float(self.delay))

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def output_shape(self, source: Shape) -> Shape:
        raise NotImplementedError

    def apply(self, x: np.ndarray) -> np.ndarray:
        """The input, without bias, that a batch of activations sends to the layer."""
        raise NotImplementedError

    def __repr__(self) -> str:
        weights = getattr(self, "weights", None)
        extent = getattr(self, "size", None) if weights is None else weights.shape
        target = f" to {self.target}" if self.target else ""
        target += "" if self.delay is None else f" after {float(self.delay) * 1e3:g} ms"
        return f"{type(self).__name__}({'x'.join(map(str, extent or ()))}{target})"


@dataclass(frozen=True, eq=False, repr=False)
class Dense(Connection):
    """All to all. `weights` is (out, in); inputs are flattened as channel, row, column."""

    weights: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(weights=finite_array("Dense weights", self.weights, 2))

    def output_shape(self, source: Shape) -> Shape:
        if self.weights.shape[1] != math.prod(source):
            raise ModelError(
                f"its weights of shape {self.weights.shape} (out, in) do not fit the "
                f"{math.prod(source)} inputs of shape {source}."
            )
        return (len(self.weights),)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1) @ self.weights.T.astype(x.dtype, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class Conv(Connection):
    """Cross-correlation. `weights` is (out, in / groups, rows, columns).

    `padding` is one number, (rows, columns) or (top, bottom, left, right).
    """

    weights: np.ndarray
    _: KW_ONLY
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            weights=finite_array("Conv weights", self.weights, 4),
            stride=integers("stride", self.stride, 2, 1),
            padding=integers("padding", self.padding, 4, 0),
            dilation=integers("dilation", self.dilation, 2, 1),
            groups=integers("groups", [self.groups], 1, 1)[0],
        )

    @property
    def window(self) -> Window:
        return Window(self.weights.shape[2:], self.stride, self.padding, self.dilation)

    def output_shape(self, source: Shape) -> Shape:
        size = self.window.output_size(source)
        filters, channels = self.weights.shape[:2]
        if channels * self.groups != source[0] or filters % self.groups:
            raise ModelError(
                f"its weights of shape {self.weights.shape} in {self.groups} group(s) do not fit "
                f"an input of {source[0]} channel(s)."
            )
        return (filters, *size)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return self.window.correlate(x, self.weights)


@dataclass(frozen=True, eq=False, repr=False)
class Pool(Connection):
    """One window a channel. `stride` is the window's size by default."""

    size: Any
    _: KW_ONLY
    stride: Any = None
    padding: Any = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            size=integers("size", self.size, 2, 1),
            stride=integers("stride", self.size if self.stride is None else self.stride, 2, 1),
            padding=integers("padding", self.padding, 4, 0),
        )

    @property
    def window(self) -> Window:
        return Window(self.size, self.stride, self.padding)

    def output_shape(self, source: Shape) -> Shape:
        size = self.window.output_size(source)
        if any(self.padding) and not self.window.coverage(source).all():
            raise ModelError("its padding leaves a window with no input.")
        return (source[0], *size)


@dataclass(frozen=True, eq=False, repr=False)
class AveragePool(Pool):
    """The sum over each window, divided by `divisor`.

    `divisor` is the window's area by default. An array of (rows, columns) gives each output
    position its own, as when padding is not counted.
    """

    _: KW_ONLY
    divisor: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        area = math.prod(self.size) if self.divisor is None else self.divisor
        self._set(divisor=finite_array("divisor", area))
        if not self.divisor.all():
            raise ModelError("divisor must not be zero.")

    def output_shape(self, source: Shape) -> Shape:
        shape = super().output_shape(source)
        if self.divisor.shape not in ((), shape[1:]):
            raise ModelError(f"its divisor must be one number or have the shape {shape[1:]}.")
        return shape

    def apply(self, x: np.ndarray) -> np.ndarray:
        return self.window.total(x) / self.divisor.astype(x.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class MaxPool(Pool):
    """The largest input in each window. With spikes, it passes on the highest spike count."""

    def apply(self, x: np.ndarray) -> np.ndarray:
        return self.window.maximum(x)


class Layer:
    """Neurons whose input is the sum of one or more connections.

    A layer with its own `neuron` keeps it unless a run names another for this layer.
    """

    def __init__(
        self, *connections: Connection, name: str | None = None, neuron: Neuron | None = None
    ) -> None:
        if not connections or not all(isinstance(item, Connection) for item in connections):
            raise ModelError("A layer is made of Dense, Conv, AveragePool or MaxPool connections.")
        self.connections = connections
        self.name = name or ""
        self.neuron = neuron

    def __repr__(self) -> str:
        return f"Layer({', '.join(map(repr, self.connections))}, name={self.name!r})"
