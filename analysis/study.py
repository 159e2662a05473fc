"""The sizes, data and runs that the figures of one call share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import xarray as xr

from evolbrian import __version__
from evolbrian.classification import Classification, classify
from evolbrian.conversion import load_network
from evolbrian.datasets import Dataset, EventDataset, load_dataset
from evolbrian.engine.backends import BACKENDS
from evolbrian.engine.checkpoint import digest
from evolbrian.engine.toolchains import cpp_toolchain
from evolbrian.errors import BackendError, DataError, SettingError, check_choice, check_integer
from evolbrian.loading import load_result
from evolbrian.networks import Network
from evolbrian.simulation import simulate
from evolbrian.storage import PathLike, user_path

QUICK_TRIALS = 1000


class Unavailable(DataError):
    """A figure lacks data or an extra. The other figures can still be made."""


class Study:
    """What a figure is computed with. A run that two figures need is made once.

    Args:
        full: The papers' data sets and sizes, with three seeds, instead of the first 1,000
            bundled images with one.
        data: A folder of local copies, laid out as `mnist/`, `fashion-mnist/`, `emnist/`,
            `n-mnist/` and `ucr/NAME/`. With it, nothing is downloaded.
        trials: At most this many images a run.
        seed, seeds: The first noise seed, and how many to run.
        resume: A folder that keeps finished runs and trained networks for the next call.
        backend, workers, progress: As in `classify`, but "auto" is C++ wherever there is a
            compiler, so that the state of the build cache cannot change a number.
    """

    def __init__(
        self,
        *,
        full: bool = False,
        data: PathLike | None = None,
        trials: int | None = None,
        seed: int = 1,
        seeds: int | None = None,
        resume: PathLike | None = None,
        backend: str = "auto",
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self.full, self.progress = full, progress
        self.data = None if data is None else user_path(data)
        if self.data and not self.data.is_dir():
            raise SettingError(f"The data folder {self.data} does not exist.")
        self.resume = None if resume is None else user_path(resume)
        self.seed = check_integer("seed", seed, minimum=0)
        count = (3 if full else 1) if seeds is None else check_integer("seeds", seeds)
        self.seeds = [self.seed + offset for offset in range(count)]
        self.workers = None if workers is None else check_integer("workers", workers)
        self._trials = None if full else QUICK_TRIALS
        if trials is not None:
            self._trials = check_integer("trials", trials)
        self._backend = check_choice("backend", backend, BACKENDS)
        self._datasets: dict[tuple[str, str], Dataset | EventDataset] = {}
        self._networks: dict[str, Network] = {}
        self._runs: dict[str, Classification] = {}

    @cached_property
    def backend(self) -> str:
        if self._backend != "auto":
            return self._backend
        try:
            cpp_toolchain()
        except BackendError:
            return "numpy"
        return "cpp"

    def trials(self, data: Dataset | EventDataset, most: int | None = None) -> int:
        return min(count for count in (len(data), self._trials, most) if count)

    def network(self, name: str) -> Network:
        if name not in self._networks:
            self._networks[name] = load_network(name)
        return self._networks[name]

    def dataset(self, name: str, split: str = "test") -> Any:
        """A data set by its name in `load_dataset`. Only a full study downloads."""
        if (name, split) not in self._datasets:
            self._datasets[name, split] = self._open(name, split)
        return self._datasets[name, split]

    def _open(self, name: str, split: str) -> Dataset | EventDataset:
        if (name, split) == ("fashion-mnist", "test"):
            return load_dataset(name)
        if self.data:
            is_emnist = name.startswith("emnist")  # its sets share a folder
            pattern = f"emnist/**/{name}-{split}-*images*" if is_emnist else name
            for path in sorted(self.data.glob(pattern, case_sensitive=False)):
                return load_dataset(path, split)
            folder = "emnist" if is_emnist else name
            raise Unavailable(f"It needs {name}, which is not in {self.data / folder}.")
        if not self.full:
            raise Unavailable(f"It needs the {split} split of {name}: use --full, or --data.")
        with unavailable_on(DataError):
            return load_dataset(name, split)

    def simulate(self, *arguments: Any, **options: Any) -> xr.Dataset:
        return simulate(*arguments, **{"seed": self.seed, **self._execution(), **options})

    def classify(
        self, network: Network, data: Any, neuron: Any = None, **options: Any
    ) -> Classification:
        """`classify`, unless this study or its resume folder has the result already."""
        options = self._execution() | options
        deciding = {name: options[name] for name in sorted(options.keys() - _WITHOUT_EFFECT)}
        key = digest([__version__, network, data, neuron, deciding])[:24]
        if key not in self._runs:
            path = self.resume and self.resume / "runs" / f"{key}.npz"
            if path and path.exists():
                kept = load_result(path)
                assert isinstance(kept, Classification)
                self._runs[key] = kept
            else:
                self._runs[key] = classify(network, data, neuron, out=path, **options)
        return self._runs[key]

    def _execution(self) -> dict[str, Any]:
        return {"backend": self.backend, "workers": self.workers, "progress": self.progress}


_WITHOUT_EFFECT = {"workers", "progress"}


@contextmanager
def unavailable_on(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise Unavailable(str(error)) from None
