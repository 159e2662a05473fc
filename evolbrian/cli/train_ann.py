"""`evolbrian train ann`."""

import shlex
from typing import Any

import click

from evolbrian.cli.output import print_json, print_table
from evolbrian.cli.training import training_options, unused_name

_SETTINGS = [
    *("epochs", "batch_size", "learning_rate", "weight_decay"),
    *("dropout", "shift", "spikes", "validation", "patience", "seed"),
]


@click.command()
@click.argument("architecture")
@click.option("--data", required=True, metavar="NAME_OR_PATH", help="Such as mnist.")
@click.option("--weight-decay", type=float)
@click.option("--dropout", type=float, metavar="SHARE", help="Of each hidden dense layer.")
@click.option("--shift", type=float, metavar="CHANCE", help="That an image moves by a pixel.")
@click.option("--spikes", type=int, help="The fewest input spikes of a white pixel to train for.")
@click.option("--no-test", is_flag=True, help="Neither read nor run a test set.")
@training_options
def ann(architecture: str, data: str, no_test: bool, as_json: bool, **options: Any) -> None:
    """Train a ReLU network that keeps its accuracy on spiking neurons, and test it in Brian2.

    ARCHITECTURE is dense or conv, for the Evol paper's networks, or a string such as
    28x28-12c5-2s-64c5-2s-10o. Without --out, the network is saved as ann.npz.
    """
    from evolbrian.classification import classify
    from evolbrian.datasets.splits import describe, training_and_test
    from evolbrian.training.ann import train_ann

    training, test = (data, None) if no_test else training_and_test(data, None, seed=0)
    out = options["out"] = options["out"] or unused_name("ann")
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
    for name in _SETTINGS:
        if record[name] is not None:
            words += [f"--{name.replace('_', '-')}", str(record[name])]
    return shlex.join(words)
