"""How long and how fast to train, and on which items."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from evolbrian.errors import SettingError, check_integer

MAX_UPDATES = 2**31 - 1
_FEWEST_UPDATES_A_CHECK = 50


@dataclass(frozen=True)
class Schedule:
    """AdamW with a cosine decay.

    Args:
        epochs: Passes over the training items.
        validation: The share of the items that is held out. The weights that do best on it are
            kept; with 0, the last ones are.
        patience: Stop after this many checks without a better validation result. A check
            follows each epoch, or every 50 updates if an epoch has fewer.
        clip: The largest norm of the gradient.
        weight_decay: Applies to weights, not to biases or a model's parameters.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    validation: float = 0.1
    patience: int | None = None
    clip: float = 1.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        for name, minimum in {"epochs": 1, "batch_size": 1, "seed": 0, "patience": 1}.items():
            if name != "patience" or self.patience is not None:
                object.__setattr__(self, name, check_integer(name, getattr(self, name), minimum))
        for name in ("learning_rate", "clip", "weight_decay", "validation"):
            value, may_be_zero = getattr(self, name), name in ("weight_decay", "validation")
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise SettingError(f"{name} must be a finite number of at least 0, not {value!r}.")
            if not value and not may_be_zero:
                raise SettingError(f"{name} must be above 0.")
            object.__setattr__(self, name, float(value))
        if self.validation >= 1:
            raise SettingError(
                f"validation is a share below 1, such as 0.1, not {self.validation}."
            )
        if self.patience and not self.validation:
            raise SettingError("patience needs a validation share above 0.")

    def split(self, items: int) -> tuple[np.ndarray, np.ndarray]:
        """The training items and the validation items."""
        held_out = math.ceil(self.validation * items)
        if held_out >= items:
            raise SettingError(f"validation = {self.validation} leaves none of the {items} items.")
        order = np.random.default_rng(self.seed).permutation(items)
        return np.sort(order[held_out:]), np.sort(order[:held_out])


class Batches:
    """The items of each update. They depend on its number alone, so a run can resume anywhere."""

    def __init__(self, schedule: Schedule, items: np.ndarray) -> None:
        self._items, self._seed = items, schedule.seed
        self.size = min(schedule.batch_size, len(items))
        self.per_epoch = len(items) // self.size
        self.total = schedule.epochs * self.per_epoch
        if self.total > MAX_UPDATES:
            raise SettingError(f"{self.total:,} updates are past the limit of {MAX_UPDATES:,}.")
        self.per_check = self.per_epoch * math.ceil(_FEWEST_UPDATES_A_CHECK / self.per_epoch)
        self._epoch, self._order = -1, items

    def __getitem__(self, update: int) -> np.ndarray:
        epoch, place = divmod(update, self.per_epoch)
        if epoch != self._epoch:
            generator = np.random.default_rng([self._seed, epoch, 1])
            self._epoch, self._order = epoch, generator.permutation(self._items)
        return self._order[place * self.size : (place + 1) * self.size]
