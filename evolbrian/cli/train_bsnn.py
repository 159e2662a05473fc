"""`evolbrian train bsnn`."""

from pathlib import Path
from typing import Any

import click

from evolbrian.cli.output import print_json, print_table
from evolbrian.cli.training import training_options, unused_name


@click.command()
@click.option(
    "--data", required=True, metavar="NAME_OR_PATH", help="Such as xor, mnist or ucr/CBF."
)
@click.option("--test", metavar="NAME_OR_PATH", help="By default the test split of --data.")
@click.option("--control", is_flag=True, help="Train with lambda = 0, which has no bifurcation.")
@click.option("--kind", type=click.Choice(["images", "series", "events"]), help="The recipe.")
@click.option("--hidden", type=int, multiple=True, help="A hidden layer's size; give it for each.")
@click.option("--cluster-size", type=int, default=2, show_default=True)
@click.option("--latched", is_flag=True, help="Couple by the potential at the last spike.")
@training_options
def bsnn(
    control: bool, hidden: tuple[int, ...], out: Path | None, as_json: bool, **options: Any
) -> None:
    """Train a bifurcation spiking neural network, and test it in Brian2.

    Without --out, the network is saved as bsnn.npz.
    """
    from evolbrian.training.bsnn import train_bsnn

    out = out or unused_name("bsnn")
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
