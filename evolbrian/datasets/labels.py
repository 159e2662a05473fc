"""Labels as files spell them, and which output of a network stands for each."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evolbrian.errors import DataError
from evolbrian.networks import Network

_BUNDLED_DATA = ("mnist", "fashion-mnist")
_SHOWN = 12


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def as_label(value: Any) -> str:
    """1, 1.0 and 1.0000000e+00 are one label."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFKC", text).strip()
    return f"{float(text) + 0:.15g}" if is_number(text) else text


def are_counts(labels: Iterable[str]) -> bool:
    """Whether the labels can stand in `y` as they are."""
    return all(re.fullmatch(r"[0-9]{1,9}", label) for label in labels)


def sorted_labels(labels: set[str], name: str) -> tuple[str, ...]:
    """Numbers by their value, then words. Two spellings of a word are more likely one class."""
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        word = label.casefold().rstrip(".")
        if len(word) > 1 and spellings.setdefault(word, label) != label:
            raise DataError(
                f"{name} has the labels {spellings[word]!r} and {label!r}: spell them alike, or "
                "make them differ more."
            )
    return tuple(
        sorted(labels, key=lambda text: (0, float(text)) if is_number(text) else (1, text))
    )


def numbered(labels: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """The `y` of a data set: numbers keep their values, and words get their places in `classes`."""
    values = map(int, classes) if are_counts(classes) else range(len(classes))
    numbers = dict(zip(classes, values, strict=True))
    return np.array([numbers[label] for label in labels])


def from_words(y: Any, name: str, others: Iterable[Any] = ()) -> tuple[Any, tuple[str, ...]]:
    """`y` and `classes` from labels that may be text. `others` are those of the other split."""
    if not _is_text(y):
        return y, ()
    labels = list(map(as_label, np.ravel(y).tolist()))
    classes = sorted_labels({*labels, *map(as_label, others)}, name)
    return numbered(labels, classes), classes


def _is_text(y: Any) -> bool:
    first = next(iter(y), None) if isinstance(y, Iterable) else None
    return isinstance(first, str | bytes) or getattr(getattr(y, "dtype", 0), "kind", 0) in (
        "U",
        "S",
    )


def labels_of(data: Any) -> list[str]:
    """The label of each item."""
    if are_counts(data.classes):
        return list(map(str, data.y.tolist()))
    return [data.classes[number] for number in data.y]


def count_classes(data: Any) -> int:
    """The outputs that a new network needs."""
    return len(data.classes) or int(data.y.max()) + 1


def output_labels(network: Network, data: Any, *, to_train: bool = False) -> tuple[str, ...]:
    """The label that each output stands for. A training may give new meanings to unnamed ones."""
    if named := network.metadata.get("classes"):
        return tuple(named)
    outputs = network.size(network.output.name)
    own = data.classes or tuple(map(str, np.unique(data.y)))
    if (
        data.classes
        and len(own) <= outputs
        and _numbers_by_order(network, data, len(own) == outputs)
    ):
        return own
    if are_counts(own) and int(own[-1]) < outputs:
        return tuple(map(str, range(outputs)))
    if len(own) == outputs and _are_evenly_counted(own):
        return own
    if to_train and data.classes and len(own) <= outputs:
        return own
    if to_train and data.classes:
        raise DataError(f"{data.name} has {len(own)} classes, but the network {outputs} outputs.")
    culprit = own[0] if own[0].startswith("-") else own[-1]
    raise DataError(
        f"The data has the label {culprit}, but the network's classes are 0 to {outputs - 1}. If "
        "they stand for other labels, list those in the order of the outputs as `classes` of "
        "load_network, or as --classes."
    )


def _numbers_by_order(network: Network, data: Any, has_all_classes: bool) -> bool:
    """Version 0.1.0 trained on a file's labels in sorted order, and did not save them."""
    source = network.metadata.get("training", {}).get("data")
    is_from_file = source not in (None, "arrays", *_BUNDLED_DATA)
    return is_from_file and (has_all_classes or source == data.name)


def _are_evenly_counted(labels: Sequence[str]) -> bool:
    """Such as 1 to 10, or -1 and 1, which have only one reading on as many outputs."""
    if not all(map(is_number, labels)):
        return False
    return tuple(labels) == ("-1", "1") or bool(np.all(np.diff(list(map(float, labels))) == 1))


def with_outputs(data: Any, names: Sequence[str]) -> Any:
    """The data with the number of the right output as `y`."""
    # Bare numbers for outputs that are not named by numbers can only be their places.
    are_words = not any(map(is_number, names))
    by_place = are_counts(data.classes) and (are_words or not (data.classes or are_counts(names)))
    known = list(map(str, range(len(names)))) if by_place else names
    numbers = {label: number for number, label in enumerate(known)}
    present, places = np.unique(data.y, return_inverse=True)
    labels = map(str, present) if are_counts(data.classes) else (data.classes[k] for k in present)
    try:
        y = np.array([numbers[label] for label in labels])[places]
    except KeyError as error:
        shown = ", ".join(names[:_SHOWN]) + ", ..." * (len(names) > _SHOWN)
        raise DataError(
            f"The data has the label {error.args[0]}, but the network's classes are {shown}."
        ) from None
    return data if np.array_equal(y, data.y) else replace(data, y=y, classes=())
