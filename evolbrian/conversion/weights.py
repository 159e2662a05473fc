"""Sort bare arrays into the weights, biases and batch norms of layers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.errors import DataError, ModelError, import_extra

_ROLES = {
    "counter": "num_batches_tracked",
    "mean": "(running_|moving_)?mean",
    "variance": "(running_|moving_)?var(iance)?",
    "weights": "weights?|kernel|coefs?|gamma|scale|w",
    "bias": "bias(es)?|intercepts?|beta|b",
}
_NAME = re.compile(
    "(?P<before>.*?)(?<![a-z])(" + "|".join(f"(?P<{k}>{v})" for k, v in _ROLES.items()) + r")"
    r"(?P<after>[\d_]*)(:0)?",
    re.IGNORECASE,
)
_NORM_ROLES = ("weights", "bias", "mean", "variance")


@dataclass(frozen=True, eq=False)
class Group:
    """The arrays of one layer, by role."""

    name: str
    arrays: dict[str, np.ndarray]

    @property
    def is_norm(self) -> bool:
        return "variance" in self.arrays

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays["variance" if self.is_norm else "weights"].shape

    def __repr__(self) -> str:
        return f"{self.name} {self.shape}"


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    safetensors = import_extra("safetensors", "convert")
    import_extra("ml_dtypes", "convert")  # teaches NumPy bfloat16
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in list(file.keys())}
    except (safetensors.SafetensorError, OSError, TypeError, AttributeError) as error:
        raise DataError(f"Cannot read {path} as a safetensors file: {error}") from None


def group_arrays(source: Any, is_ordered: bool = True) -> list[Group]:
    """Groups in the order of the layers, as far as the source tells it."""
    if not isinstance(source, Mapping):
        parts = (item if isinstance(item, tuple | list) else [item] for item in source)
        arrays = (array for part in parts for array in part if array is not None)
        source = {f"array {number}": array for number, array in enumerate(arrays)}
    named = {str(name): _as_array(name, value) for name, value in source.items()}
    matches = {name: _NAME.fullmatch(name) for name in named}
    if not is_ordered:
        named = {name: named[name] for name in sorted(named, key=_natural_order)}
    has_roles = all(matches.values())
    if not has_roles and not is_ordered and any(matches.values()):
        unknown = next(name for name, match in matches.items() if not match)
        raise ModelError(f"The array {unknown!r} is no weight, bias or batch norm statistic.")
    groups = _by_name(named, matches) if has_roles else _by_position(named)
    for group in groups:
        is_whole = "mean" in group.arrays if group.is_norm else "weights" in group.arrays
        if not is_whole or (not group.is_norm and len(group.shape) not in (2, 4)):
            shapes = {role: array.shape for role, array in group.arrays.items()}
            raise ModelError(
                f"{group.name!r} is no dense, 2-D convolution or batch norm layer: {shapes}."
            )
    # Numbered names such as w1 and w2 say more than the order in which they were stored.
    is_numbered = len({stem(group.name) for group in groups}) == 1
    return sorted(groups, key=lambda group: _natural_order(group.name)) if is_numbered else groups


def stem(name: str) -> str:
    """What is left of a name without its numbers."""
    return re.sub(r"[\d_]", "", name)


def _natural_order(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _as_array(name: Any, value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # a PyTorch tensor
        value = value.detach().cpu().float()
    try:
        array = np.asarray(value)
        return array.astype(float if array.dtype == float else np.float32, casting="same_kind")
    except (TypeError, ValueError):
        raise ModelError(f"{name!r} is not an array of numbers.") from None


def _by_name(named: dict[str, np.ndarray], matches: dict[str, Any]) -> list[Group]:
    groups: dict[str, Group] = {}
    for name, array in named.items():
        match = matches[name]
        key = (match["before"].rstrip("./_") + match["after"]) or name
        role = next(role for role in _ROLES if match[role])
        if len(named) <= 2 and not match["before"] + match["after"]:
            key = "layer"
        if role != "counter":
            arrays = groups.setdefault(key, Group(key, {})).arrays
            if arrays.setdefault(role, array) is not array:
                raise ModelError(f"{name!r} is the second array of {role} for the layer {key!r}.")
    return list(groups.values())


def _by_position(named: dict[str, np.ndarray]) -> list[Group]:
    """Each matrix or kernel may be followed by a bias, and by the four vectors of a batch norm."""
    runs: list[list[str]] = []
    for name, array in named.items():
        is_row = array.ndim == 2 and 1 in array.shape and runs and len(runs[-1]) == 1
        is_bias = is_row and _is_bias_of(array, named[runs[-1][0]], name == list(named)[-1])
        if runs and (array.ndim == 1 or is_bias):
            runs[-1].append(name)
        else:
            runs.append([name])
    groups = []
    for first, *names in runs:
        if len(names) % 4 > 1:
            raise ModelError(f"The {len(names)} vectors after {first!r} are no bias or batch norm.")
        vectors = [named[name] for name in names]
        bias = {"bias": vectors[0]} if len(names) % 4 else {}
        groups.append(Group(first, {"weights": named[first], **bias}))
        for start in range(len(bias), len(names), 4):
            groups.append(
                Group(names[start], dict(zip(_NORM_ROLES, vectors[start:], strict=False)))
            )
    return groups


def _is_bias_of(row: np.ndarray, weights: np.ndarray, is_last: bool) -> bool:
    """A row or column after weights is their bias, unless it could be a last layer of one unit."""
    if is_last and row.size in weights.shape:
        raise ModelError(
            f"The last array, of shape {row.shape}, may be a bias or a layer of one unit. "
            "Give biases as vectors, or name the arrays as in w1, b1."
        )
    return row.size in weights.shape
