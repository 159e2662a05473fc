"""The geometry that convolution and pooling share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from evolbrian.errors import ModelError

type Shape = tuple[int, ...]


def integers(name: str, value: Any, count: int, minimum: int) -> tuple[int, ...]:
    """`count` whole numbers from one, from one an axis, or from all of them."""
    values = list(np.ravel(value))
    if len(values) not in (1, 2, count) or not all(
        isinstance(item, Integral) and int(item) >= minimum for item in values
    ):
        raise ModelError(
            f"{name} must be up to {count} whole numbers of at least {minimum}, not {value!r}."
        )
    return tuple(int(item) for item in np.repeat(values, count // len(values)))


@dataclass(frozen=True)
class Window:
    """A kernel that slides over rows and columns. `padding` is (top, bottom, left, right)."""

    size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape = (1, 1)

    def output_size(self, source: Shape) -> tuple[int, int]:
        if len(source) != 3:
            raise ModelError(f"it needs input of shape (channels, rows, columns), not {source}.")
        rows, columns = (
            (
                source[1 + axis]
                + sum(self.padding[2 * axis : 2 * axis + 2])
                - self.dilation[axis] * (self.size[axis] - 1)
                - 1
            )
            // self.stride[axis]
            + 1
            for axis in (0, 1)
        )
        if rows < 1 or columns < 1:
            raise ModelError(f"its {self.size} window does not fit the input of shape {source}.")
        return rows, columns

    def taps(self, x: np.ndarray, fill: float = 0) -> Iterator[np.ndarray]:
        """What each kernel element, row by row, sees of `x` at every output position.

        `x` is (batch, channels, rows, columns), and so are the views.
        """
        rows, columns = self.output_size(x.shape[1:])
        if any(self.padding):
            margins = ((0, 0), (0, 0), self.padding[:2], self.padding[2:])
            x = np.pad(x, margins, constant_values=fill)
        for row, column in np.ndindex(*self.size):
            top, left = row * self.dilation[0], column * self.dilation[1]
            yield x[:, :, top :: self.stride[0], left :: self.stride[1]][:, :, :rows, :columns]

    def patches(self, x: np.ndarray, fill: float = 0) -> np.ndarray:
        """All the taps, as (batch, channels, kernel elements, rows, columns)."""
        return np.stack(list(self.taps(x, fill)), axis=2)

    def correlate(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Cross-correlate with `weights` of shape (out, in / groups, rows, columns)."""
        groups = x.shape[1] // weights.shape[1]
        patches = self.patches(x)
        size = patches.shape[3:]
        kernels = weights.astype(x.dtype, copy=False).reshape(groups, -1, weights[0].size)
        products = kernels @ patches.reshape(len(x), groups, weights[0].size, math.prod(size))
        return products.reshape(len(x), len(weights), *size)

    def total(self, x: np.ndarray) -> np.ndarray:
        return reduce(np.add, self.taps(x))

    def maximum(self, x: np.ndarray) -> np.ndarray:
        return reduce(np.maximum, self.taps(x, fill=-np.inf if x.dtype.kind == "f" else 0))

    def coverage(self, source: Shape) -> np.ndarray:
        """How many taps fall inside the input at each output position."""
        return self.total(np.ones((1, 1, *source[1:])))[0, 0]
