"""IDX files, plain or gzipped: MNIST, Fashion-MNIST, EMNIST and their kin."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from evolbrian.datasets.dataset import Dataset
from evolbrian.errors import DataError

MAX_IDX_BYTES = 4 * 2**30
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BEST_COMPRESSION = 1032  # of DEFLATE
_NAME = re.compile(
    r"(?P<set>.*?)(?P<split>train|test|t10k)?(?P<part>[-_]from\d+)?[-_.]?"
    r"(?P<role>images|labels)[-_.]idx\d([-_.]\w+)*",
    re.IGNORECASE,
)


def is_idx(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


def read_idx(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as stored:
            is_packed = stored.peek(2)[:2] == b"\x1f\x8b"  # browsers unpack without renaming
            file = gzip.GzipFile(fileobj=stored) if is_packed else stored
            zero, code, rank = struct.unpack(">HBB", file.read(4))
            if zero or code not in _TYPES or not rank:
                raise DataError(f"{path} is not an IDX file: it starts with other bytes.")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[code])
            promised = math.prod(shape) * dtype.itemsize
            room = path.stat().st_size * (_BEST_COMPRESSION if is_packed else 1)
            if MAX_IDX_BYTES < promised <= room:
                raise DataError(f"{path} is past the limit of {MAX_IDX_BYTES >> 30} GB.")
            content = file.read(promised + 1) if promised <= room else b""
    except (OSError, EOFError, struct.error, zlib.error) as error:
        raise DataError(f"{path} is cut short or damaged: {error}") from None
    if len(content) != promised:
        amount = "less" if len(content) < promised else "more"
        raise DataError(f"The header of {path} promises the shape {shape}, but it holds {amount}.")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def idx_split(path: Path) -> str | None:
    """The split that a file's name states."""
    match = _NAME.fullmatch(path.name)
    split = match and match["split"]
    return split and ("train" if split.lower() == "train" else "test")


def _set_of(path: Path) -> Path:
    """What the files of one set have in common. Some archives give each a folder of its name."""
    folder = path.parent.parent if is_idx(path.parent) else path.parent
    return folder / _NAME.sub(r"\g<set>*", path.name)


def read_idx_set(paths: Iterable[Path], split: str, name: str, like: Path | None = None) -> Dataset:
    """The images and labels of a split among `paths`; of the set of the file `like`, if given."""
    pairs: dict[Path, dict[str, Path]] = {}
    for path in sorted(paths, key=lambda path: path != like):
        match = _NAME.fullmatch(path.name)
        if match and idx_split(path) in (split, None) and _set_of(path) == _set_of(like or path):
            pairs.setdefault(_set_of(path), {}).setdefault(match["role"].lower(), path)
    if len(pairs) > 1:
        files = ", ".join(str(pair.get("images") or pair["labels"]) for pair in pairs.values())
        raise DataError(f"{name} has several sets. Give the file of one: {files}.")
    pair = next(iter(pairs.values()), {})
    for role in sorted({"images", "labels"} - pair.keys()):
        example = f"{'t10k' if split == 'test' else split}-{role}-idx{3 if role == 'images' else 1}"
        raise DataError(f"{name} has no IDX file of {split} {role}, such as {example}-ubyte.gz.")
    images, labels = read_idx(pair["images"]), read_idx(pair["labels"])
    if images.ndim < 2 or labels.ndim != 1 or len(images) != len(labels):
        raise DataError(
            f"{pair['images']} has the shape {images.shape}, which does not go with the "
            f"{labels.shape} of {pair['labels']}."
        )
    if pair["images"].name.lower().startswith("emnist"):  # stored transposed
        images = np.ascontiguousarray(images.swapaxes(-1, -2))
    return Dataset(images, labels, name)
