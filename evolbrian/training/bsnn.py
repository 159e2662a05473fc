"""`train_bsnn`: the tasks of the BSNN paper, from data to a test accuracy measured in Brian2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolbrian.classification import classify
from evolbrian.classification.xor import answer_xor
from evolbrian.datasets import Dataset, EventDataset
from evolbrian.datasets.splits import describe, nearest_neighbour_accuracy, training_and_test
from evolbrian.datasets.xor import delayed_xor
from evolbrian.errors import SettingError, check_choice, check_integer
from evolbrian.networks import Network
from evolbrian.storage import PathLike
from evolbrian.training import recipes
from evolbrian.training.checkpoint import Checkpoint
from evolbrian.training.spiking import train

XOR = "xor"
_XOR_TRAINING_TRIALS, _XOR_TEST_TRIALS = 16_000, 2_000
_RECIPES: dict[str, Any] = {
    "images": recipes.for_images,
    "series": recipes.for_series,
    "events": recipes.for_events,
}


@dataclass(frozen=True)
class TrainedBsnn:
    """Accuracies are in percent. That of the Euclidean nearest neighbour is given for series."""

    network: Network
    data: str  # with its size, and whether it is only part of a known set
    seed: int
    test_accuracy: float
    nearest_neighbour_accuracy: float | None = None

    def __repr__(self) -> str:
        return f"TrainedBsnn({self.data}: test accuracy {self.test_accuracy:.2f}%)"


def train_bsnn(
    data: Any,
    test: Any = None,
    *,
    bifurcation: bool = True,
    kind: str | None = None,
    hidden: int | Sequence[int] | None = None,
    cluster_size: int = 2,
    latched: bool = False,
    seed: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> TrainedBsnn:
    """Train a bifurcation spiking neural network, then test it in Brian2.

    Args:
        data: "xor" for the delayed-memory XOR task, or anything that `load_dataset` opens.
        test: By default the test split of `data`. If it has none, a fifth of it is held out.
        bifurcation: False trains the control, in which lambda is 0.
        kind: The recipe: "images" (any values from 0 to 1), "series" or "events". By default
            it follows from the data.
        hidden: The sizes of the hidden layers: 500 and 500, for series 200, for XOR 64 and 64.
        cluster_size, latched: As for `BifurcationNeuron`.
        seed, out, progress, options: As for `train`; they replace those of the recipe.

    Example:
        >>> train_bsnn("ucr/GunPoint", seed=1, out="gunpoint.npz")  # doctest: +SKIP
    """
    seed = check_integer("seed", Checkpoint(out).seed(seed), minimum=0)
    sizes = None if hidden is None else [check_integer("hidden", n) for n in np.ravel(hidden)]
    neuron = {"cluster_size": cluster_size, "latched": latched}
    design = recipes.Design(seed, bool(bifurcation), sizes, neuron)

    def trained(recipe: recipes.Recipe) -> Network:
        chosen = recipe.options | {key: item for key, item in options.items() if item is not None}
        return train(recipe.network, recipe.data, **chosen, seed=seed, out=out, progress=progress)

    if isinstance(data, str) and data.lower() == XOR:
        if test is not None or kind is not None:
            raise SettingError("The XOR task makes its own data, so it takes no test or kind.")
        network = trained(recipes.for_xor(delayed_xor(_XOR_TRAINING_TRIALS, [seed, 4]), design))
        stream = delayed_xor(_XOR_TEST_TRIALS, [seed, 5])
        accuracy = 100 * stream.correct(answer_xor(network, stream)).mean()
        name = (
            f"delayed XOR, {_XOR_TRAINING_TRIALS:,} training and {_XOR_TEST_TRIALS:,} test trials"
        )
        return TrainedBsnn(network, name, seed, float(accuracy))

    training, test = training_and_test(data, test, seed)
    kind = _kind_of(training) if kind is None else check_choice("kind", kind, _RECIPES)
    if (kind == "events") != isinstance(training, EventDataset):
        raise SettingError(f'{training!r} does not fit the kind "{kind}".')
    network = trained(_RECIPES[kind](training, design))
    accuracy = classify(network, test, seed=seed, progress=progress).accuracy
    nearest = nearest_neighbour_accuracy(training, test) if kind == "series" else None
    return TrainedBsnn(network, describe(training, test), seed, accuracy, nearest)


def _kind_of(data: Dataset | EventDataset) -> str:
    if isinstance(data, EventDataset):
        return "events"
    is_in_range = data.x.dtype in (np.uint8, bool) or (data.x.min() >= 0 and data.x.max() <= 1)
    return "series" if len(data.shape) == 1 and (data.classes or not is_in_range) else "images"
