"""`evolbrian train ann` and `evolbrian train bsnn`."""

import shlex
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import click

from evolbrian.cli.output import json_option, print_json, print_table

_OPTIONS = [
    click.option("--epochs", type=int, help="Passes over the training set."),
    click.option("--batch-size", type=int),
    click.option("--learning-rate", type=float, help="At the start; it decays to zero."),
    click.option("--validation", type=float, metavar="SHARE", help="Training items to hold out."),
    click.option("--patience", type=int, help="Stop after so many checks without progress."),
    click.option("--seed", type=int, help="Fixes all that is random; by default one is drawn."),
    click.option(
        "--out",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Save the network (.npz); a stopped training resumes.",
    ),
    json_option,
]
_ANN_SETTINGS = [
    *("epochs", "batch_size", "learning_rate", "weight_decay"),
    *("dropout", "shift", "spikes", "validation", "patience", "seed"),
]


def _training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """An option that is not given is None, and leaves the choice to the recipe."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _unused_name(stem: str) -> Path:
    """A training is too long to lose for want of --out, and so is an earlier one."""
    paths = (Path(f"{stem}.npz" if number == 1 else f"{stem}-{number}.npz") for number in count(1))
    return next(path for path in paths if not path.exists())


@click.group()
def train() -> None:
    """Train a network. Needs the train extra."""


@train.command()
@click.argument("architecture")
@click.option("--data", required=True, metavar="NAME_OR_PATH", help="Such as mnist.")
@click.option("--weight-decay", type=float)
@click.option("--dropout", type=float, metavar="SHARE", help="Of each hidden dense layer.")
@click.option("--shift", type=float, metavar="CHANCE", help="That an image moves by a pixel.")
@click.option("--spikes", type=int, help="The fewest input spikes of a white pixel to train for.")
@click.option("--no-test", is_flag=True, help="Neither read nor run a test set.")
@_training_options
def ann(architecture: str, data: str, no_test: bool, as_json: bool, **options: Any) -> None:
    """Train a ReLU network that keeps its accuracy on spiking neurons, and test it in Brian2.

    ARCHITECTURE is dense or conv, for the Evol paper's networks, or a string such as
    28x28-12c5-2s-64c5-2s-10o. Without --out, the network is saved as ann.npz.
    """
    from evolbrian.classification import classify
    from evolbrian.datasets.splits import describe, training_and_test
    from evolbrian.training.ann import train_ann

    training, test = (data, None) if no_test else training_and_test(data, None, seed=0)
    out = options["out"] = options["out"] or _unused_name("ann")
    given = {name: value for name, value in options.items() if value is not None}
    network = train_ann(architecture, training, **given)
    record = network.metadata["training"]
    record["command"] = _command(record, data) + " --no-test" * no_test
    network.save(out)

    summary = {"saved": str(out), "training": record, "test_accuracy": None, "ann_accuracy": None}
    rows = {"Command": record["command"], "Saved as": out}
    if test is not None:
        result = classify(network, test, seed=record["seed"])
        summary |= {"test_accuracy": result.accuracy, "ann_accuracy": result.ann_accuracy}
        protocol = "{neuron}, {input} input, {duration_ms:g} ms".format(**result.settings)
        rows |= {
            "Data": describe(training, test),  # type: ignore[arg-type]
            "Test accuracy": f"{result.accuracy:.2f}%, as run in Brian2: {protocol}",
            "ANN accuracy": f"{result.ann_accuracy:.2f}%",
        }
    if as_json:
        print_json(summary)
    else:
        print_table(rows.items())


def _command(record: dict[str, Any], data: str) -> str:
    """With every setting spelt out, so that it outlives the defaults."""
    words = ["evolbrian", "train", "ann", record["architecture"], "--data", data]
    for name in _ANN_SETTINGS:
        if record[name] is not None:
            words += [f"--{name.replace('_', '-')}", str(record[name])]
    return shlex.join(words)


@train.command()
@click.option(
    "--data", required=True, metavar="NAME_OR_PATH", help="Such as xor, mnist or ucr/CBF."
)
@click.option("--test", metavar="NAME_OR_PATH", help="By default the test split of --data.")
@click.option("--control", is_flag=True, help="Train with lambda = 0, which has no bifurcation.")
@click.option("--kind", type=click.Choice(["images", "series", "events"]), help="The recipe.")
@click.option("--hidden", type=int, multiple=True, help="A hidden layer's size; give it for each.")
@click.option("--cluster-size", type=int, default=2, show_default=True)
@click.option("--latched", is_flag=True, help="Couple by the potential at the last spike.")
@_training_options
def bsnn(
    control: bool, hidden: tuple[int, ...], out: Path | None, as_json: bool, **options: Any
) -> None:
    """Train a bifurcation spiking neural network, and test it in Brian2.

    Without --out, the network is saved as bsnn.npz.
    """
    from evolbrian.training.bsnn import train_bsnn

    out = out or _unused_name("bsnn")
    result = train_bsnn(bifurcation=not control, hidden=hidden or None, out=out, **options)
    network, nearest = result.network, result.nearest_neighbour_accuracy
    sizes = "-".join(str(network.size(name)) for name in network.shapes)
    if as_json:
        summary = {name: value for name, value in vars(result).items() if name != "network"}
        record = network.metadata["training"]
        summary |= {"saved": str(out), "layers": sizes, "bifurcation": not control}
        print_json(summary | {"training": record})
        return
    rows = {
        "Data": result.data,
        "Network": sizes + (", lambda = 0" if control else ", BSNN"),
        "Seed": result.seed,
        "Test accuracy": f"{result.test_accuracy:.2f}%, as run in Brian2",
        "Euclidean 1-NN": None if nearest is None else f"{nearest:.2f}%",
        "Saved as": out,
    }
    print_table(row for row in rows.items() if row[1] is not None)
