"""The options that the `evolbrian train` commands share."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import click

from evolbrian.cli.output import json_option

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


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """An option that is not given is None, and leaves the choice to the recipe."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def unused_name(stem: str) -> Path:
    """A training is too long to lose for want of --out, and so is an earlier one."""
    paths = (Path(f"{stem}.npz" if number == 1 else f"{stem}-{number}.npz") for number in count(1))
    return next(path for path in paths if not path.exists())
