"""Data sets by name: where they come from, and their checked download into the cache."""

import os
import re
import shutil
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock

from evolbrian.cache import cache_folder
from evolbrian.errors import DataError
from evolbrian.storage import check_unpacked_size

MIRROR_VARIABLE = "EVOLBRIAN_DATA_MIRROR"
_TIMEOUT_SECONDS = 15


class Remote(NamedTuple):
    file: str
    url: str
    md5: str | None


def _idx_files(base: str, *md5s: str) -> dict[str, list[Remote]]:
    roles = ("images-idx3", "labels-idx1")
    files = [f"{split}-{role}-ubyte.gz" for split in ("train", "t10k") for role in roles]
    remotes = [Remote(file, base + file, md5) for file, md5 in zip(files, md5s, strict=True)]
    return {"train": remotes[:2], "test": remotes[2:]}


def _mendeley(file: str, key: str, md5: str) -> list[Remote]:
    base = "https://data.mendeley.com/public-files/datasets/468j46mzdv/files"
    return [Remote(file, f"{base}/{key}/file_downloaded", md5)]


def _one_archive(*remote: str | None) -> dict[str, list[Remote]]:
    return {split: [Remote._make(remote)] for split in ("train", "test")}


#: The files of each family of data sets, by split.
REMOTES = {
    "mnist": _idx_files(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
    "fashion-mnist": _idx_files(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
    "emnist": _one_archive(
        "gzip.zip",
        "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip",
        "58c8d27c78d21e728a6bc7b3cc06412e",
    ),
    "n-mnist": {
        "train": _mendeley(
            "train.zip", "39c25547-014b-4137-a934-9d29fa53c7a0", "20959b8e626244a1b502305a9e6e2031"
        ),
        "test": _mendeley(
            "test.zip", "05a4d654-7e03-4c15-bdfa-9bb2bcbea494", "69ca8762b2fe404d9b9bad1103e97832"
        ),
    },
    # No checksum is published, so the archive's own CRCs are the check.
    "ucr": _one_archive(
        "UCR Archive 2018.zip",
        "https://zenodo.org/records/11198697/files/UCR%20Archive%202018.zip",
        None,
    ),
}


def family_folder(family: str) -> Path:
    return cache_folder() / "data" / family


def fetch(family: str, split: str) -> list[Path]:
    """The files of a split, downloaded unless they are in the cache."""
    folder, remotes = family_folder(family), REMOTES[family][split]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            for remote in remotes:
                if not (folder / remote.file).exists():
                    _download(family, remote)
    except OSError as error:  # the errors of `requests` are among these
        files = "".join(f"\n  {remote.file} from {remote.url}" for remote in remotes)
        raise DataError(
            f"Cannot download {family} ({error.strerror or type(error).__name__}). "
            f"Give the path of a copy, or put these in {folder}:{files}"
        ) from None
    return [folder / remote.file for remote in remotes]


def _download(family: str, remote: Remote) -> None:
    import pooch

    mirror = os.environ.get(MIRROR_VARIABLE)
    url = f"{mirror.rstrip('/')}/{family}/{remote.file}" if mirror else remote.url
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT_SECONDS)
    target = family_folder(family) / remote.file
    partial = target.with_name(f".{remote.file}.partial")
    try:
        downloader(url, str(partial), None)
        md5 = pooch.file_hash(str(partial), "md5")
        if not (md5 == remote.md5 if remote.md5 else zipfile.is_zipfile(partial)):
            raise DataError(f"The download of {url} fails its checksum, and was not kept.")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def unpack(archive: Path, pattern: str, target: Path, depth: int = 1) -> None:
    """Copy the members whose paths match to the new folder `target`, with `depth` parts of each."""
    try:
        with zipfile.ZipFile(archive) as packed, FileLock(archive.with_name(".lock")):
            members = [
                item for item in packed.infolist() if re.search(pattern, item.filename, re.I)
            ]
            if target.exists() or not members:
                return
            check_unpacked_size(archive, sum(item.file_size for item in members))
            partial = target.with_name(f".{target.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            # Where UCR has a second copy of a set with its gaps filled, that one comes last.
            for item in sorted(members, key=lambda item: item.filename.count("/")):
                path = partial.joinpath(*PurePosixPath(item.filename).parts[-depth:])
                path.parent.mkdir(parents=True, exist_ok=True)
                with packed.open(item) as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            partial.rename(target)
    except OSError as error:
        raise DataError(f"Cannot unpack {archive} into {target}: {error.strerror}.") from None
    except (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"Cannot unpack {archive}: {error}. Delete it to fetch it again.") from None
