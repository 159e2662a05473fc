"""Items with their labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evolbrian.errors import DataError


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Items `x`, stacked along the first axis, and their classes `y`, counted from 0.

    Bytes (`uint8`) stand for 0 to 1 in steps of 1/255, unless all of them are 0 or 1.
    `classes` lists the labels of a table or of text, over both splits. If they are whole numbers
    from 0 up, `y` holds those numbers; otherwise it holds their places in `classes`.
    """

    x: np.ndarray
    y: np.ndarray
    name: str = "arrays"
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        x, y = as_array("x", self.x), as_array("y", self.y)
        if x.dtype.kind not in "fiub" or x.ndim < 2 or not x.size:
            raise DataError(f"x must be numbers of shape (items, ...), not {x.dtype} {x.shape}.")
        if x.dtype.kind == "f" and not np.isfinite([x.min(), x.max()]).all():
            item = np.flatnonzero(~np.isfinite(x.reshape(len(x), -1)).all(axis=1))[0]
            raise DataError(f"Item {item} of x holds a NaN or an infinity.")
        if x.dtype == np.uint8 and x.max() <= 1:
            x = x.view(bool)
        object.__setattr__(self, "x", x)
        object.__setattr__(self, "y", class_indices(y, len(x)))

    def __len__(self) -> int:
        return len(self.x)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one item."""
        return self.x.shape[1:]

    def values(self, items: Any = slice(None)) -> np.ndarray:
        """The chosen items as float32, with bytes scaled to [0, 1]."""
        chosen = self.x[items].astype(np.float32, copy=False)
        return chosen / np.float32(255) if self.x.dtype == np.uint8 else chosen

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self)} items of shape {self.shape})"


def as_array(name: str, value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # a PyTorch tensor, perhaps on a GPU or with a gradient
        value = value.detach().cpu()
    try:
        return np.asarray(value)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be an array whose items all have one shape.") from None


def class_indices(y: np.ndarray, items: int) -> np.ndarray:
    """Labels as one integer an item, from a vector, a column or one-hot rows."""
    if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.shape not in ((items,), (items, 1)):
        raise DataError(f"There are {items} items, but y has the shape {y.shape}.")
    if y.dtype.kind not in "fiub" or not np.all(np.isfinite(y) & (y >= 0) & (y == np.floor(y))):
        raise DataError("y must hold class numbers: whole, and counted from 0.")
    return y.reshape(-1).astype(np.int64)
