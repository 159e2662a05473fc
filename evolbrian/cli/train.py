"""`evolbrian train`."""

import click

from evolbrian.cli.train_ann import ann
from evolbrian.cli.train_bsnn import bsnn


@click.group(commands=[ann, bsnn])
def train() -> None:
    """Train a network. Needs the train extra."""
