"""Open a data set, whatever its source."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from evolbrian.datasets.dataset import Dataset
from evolbrian.datasets.downloads import family_folder, fetch, unpack
from evolbrian.datasets.events import EventDataset
from evolbrian.datasets.heidelberg import HDF5_SUFFIXES, hdf5_split, read_heidelberg
from evolbrian.datasets.idx import idx_split, is_idx, read_idx_set
from evolbrian.datasets.labels import from_words
from evolbrian.datasets.libraries import from_library
from evolbrian.datasets.nmnist import class_folders, read_nmnist
from evolbrian.datasets.ucr import TABLE_SUFFIXES, read_ucr_set, table_split
from evolbrian.errors import DataError, check_choice, unknown_name
from evolbrian.storage import read_arrays, user_path

type Data = Dataset | EventDataset

SPLITS = ("test", "train")
_FASHION_TEST = Path(__file__).parent / "bundled" / "fashion-mnist-test.npz"
_EMNIST = ("balanced", "byclass", "bymerge", "digits", "letters", "mnist")
NAMES = ("mnist", "fashion-mnist", "n-mnist", *(f"emnist-{part}" for part in _EMNIST), "ucr/NAME")
_ALIASES = {"emnist": "emnist-balanced", "nmnist": "n-mnist", "fashionmnist": "fashion-mnist"}
_UCR_NAME = re.compile(r"ucr[/:-](\w+)", re.IGNORECASE | re.ASCII)


def load_dataset(source: Any, split: str | None = None) -> Dataset | EventDataset:
    """Open a data set by name, by path or from an (x, y) pair.

    Args:
        source: "mnist", "fashion-mnist", "emnist-balanced" and its kin, "n-mnist" or "ucr/NAME",
            which are downloaded once; a folder of IDX files, of a UCR set or of N-MNIST; one
            IDX file or table; an .npz file with `x` and `y`; spikes in the HDF5 layout of the
            Heidelberg Digits; a PyTorch data set or loader; or a Tonic data set.
        split: "test" or "train". By default "test", or the one that a file's name states.

    Example:
        >>> load_dataset("fashion-mnist")
        Dataset('fashion-mnist', 10000 items of shape (28, 28))
    """
    split = split and check_choice("split", split, SPLITS)
    if isinstance(source, Dataset | EventDataset):
        return source
    if isinstance(source, tuple | list) and len(source) == 2:
        y, classes = from_words(source[1], "y")
        return Dataset(source[0], y, classes=classes)
    if not isinstance(source, str | os.PathLike):
        if (found := from_library(source)) is None:
            raise DataError(
                "Give data as a name, a path, an (x, y) pair, or a data set of PyTorch or Tonic."
            )
        return found
    path, text = user_path(source), source if isinstance(source, str) else ""
    name = text.lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    if path.is_file():
        return _from_file(path, split)
    if path.is_dir() and (found := _from_folder(path, split or "test", path.resolve().name)):
        return found
    if match := _UCR_NAME.fullmatch(text):
        return _from_name("ucr", match[1], split or "test")
    if name in NAMES:
        family, _, part = name.partition("-") if name.startswith("emnist") else (name, "", "")
        return _from_name(family, part, split or "test")
    if path.is_dir():
        raise DataError(
            f"{path} holds no IDX files, UCR tables, HDF5 spikes or N-MNIST class folders."
        )
    raise DataError(f"No such file. {unknown_name('data set', str(source), NAMES)}")


def _from_file(path: Path, split: str | None) -> Data:
    if path.suffix.lower() in HDF5_SUFFIXES:
        own = hdf5_split(path)
        other = path.with_name(re.sub(f"(?i){own}(?=\\.\\w+$)", split or "", path.name))
        return read_heidelberg(other if own and split and other.is_file() else path, path.name)
    if is_idx(path):
        return read_idx_set(
            _files(path.parent), split or idx_split(path) or "test", path.name, path
        )
    if path.suffix.lower() == ".npz":
        return _from_arrays(path, split, path.name)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_ucr_set(
            _files(path.parent), split or table_split(path) or "test", path.name, path
        )
    advice = "Unpack it first." if path.suffix.lower() in (".zip", ".xz", ".gz", ".tar") else ""
    raise DataError(f"{path} is no .npz file, IDX file, HDF5 file or table. {advice}".rstrip())


def _from_arrays(path: Path, split: str | None, name: str) -> Dataset:
    arrays = {key.lower(): value for key, value in read_arrays(path).items()}
    wanted = split or "test"
    # Keras saves both splits in one file.
    for x, y in ((f"x_{wanted}", f"y_{wanted}"), (f"{wanted}_x", f"{wanted}_y"), ("x", "y")):
        if {x, y} <= arrays.keys():
            splits = (arrays.get(y.replace(wanted, other), ()) for other in SPLITS)
            others = (label for labels in splits for label in np.unique(labels).tolist())
            numbers, classes = from_words(arrays[y], name, others)
            return Dataset(arrays[x], numbers, name, classes)
    raise DataError(f"{path} must hold the arrays x and y, but has: {', '.join(arrays)}.")


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def _from_folder(folder: Path, split: str, name: str) -> Dataset | EventDataset | None:
    """Files may lie as archives and torchvision leave them: in gzip/, raw/ or MNIST/raw/."""
    try:
        inner = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
        for part in [*(path for path in inner if path.name.lower() == split), folder]:
            if class_folders(part):
                return read_nmnist(part, name)
        for parts in ([folder], [*inner, *folder.glob("*/raw")]):
            files = [path for part in parts for path in _files(part)]
            if any(map(is_idx, files)):
                return read_idx_set(files, split, name)
            if any(map(table_split, files)):
                return read_ucr_set(files, split, name)
            if spikes := [path for path in files if hdf5_split(path) == split]:
                if len(spikes) > 1:
                    raise DataError(f"{name} has {len(spikes)} sets. Give the file of one.")
                return read_heidelberg(spikes[0], name)
        return None
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _from_name(family: str, part: str, split: str) -> Dataset | EventDataset:
    """Files that are in the cache are used as they are, so that they can be put there by hand."""
    if (family, split) == ("fashion-mnist", "test"):
        return _from_arrays(_FASHION_TEST, split, family)
    folder = family_folder(family)
    name = family + ("/" if family == "ucr" else "-") * bool(part) + part
    if family in ("ucr", "n-mnist"):
        wanted = part or split.title()
        target = next(folder.glob(wanted, case_sensitive=False), folder / wanted)
        if not target.exists():
            pattern = rf"(^|/){part}_(TRAIN|TEST)\.(tsv|txt|ts)$" if part else r"(^|/)\d/\w+\.bin$"
            unpack(fetch(family, split)[0], pattern, target, depth=1 if part else 2)
        found = _from_folder(target, split, name) if target.exists() else None
        if found is None:
            raise DataError(f"There is no {name} in the archive or the files in {folder}.")
        return found

    def present() -> list[Path]:
        files = (path for path in folder.rglob(f"{name}-*" if part else "[!.]*") if path.is_file())
        return sorted(path for path in files if idx_split(path) == split)

    if len(present()) < 2:
        paths = fetch(family, split)
        if part:
            unpack(paths[0], rf"(^|/){name}-{split}-[\w-]+\.gz$", folder / f"{part}-{split}")
    return read_idx_set(present(), split, name)
