"""Items whose values change from step to step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evolbrian.datasets.dataset import Dataset


@dataclass(frozen=True, eq=False, repr=False)
class SequenceDataset(Dataset):
    """`expand` turns stored items into (items, steps, *shape), only as they are needed."""

    expand: Callable[[Any], Any] = lambda x: x

    @cached_property
    def _expanded_shape(self) -> tuple[int, ...]:
        return self.values([0]).shape[1:]

    @property
    def steps(self) -> int:
        return self._expanded_shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one step."""
        return self._expanded_shape[1:]

    def stored(self, items: Any) -> np.ndarray:
        return super().values(items)

    def values(self, items: Any = slice(None)) -> np.ndarray:
        # In float64, so that the order in which BLAS sums a batch is lost in rounding.
        return np.asarray(self.expand(self.stored(items).astype(float)), np.float32)
