"""`evolbrian explore`."""

from pathlib import Path
from typing import Any

import click

from evolbrian.cli.models import read_settings, set_option, value_of
from evolbrian.errors import SettingError


@click.command(short_help="Explore a neuron model on an interactive page.")
@click.argument("model", default="fitzhugh-nagumo")
@click.option("--parameter", metavar="NAME", help="The parameter of the diagram.")
@click.option("--range", "span", nargs=2, metavar="LOW HIGH", help="The range of --parameter.")
@set_option
@click.option("--duration", type=float, metavar="MS", help="The length of the time course.")
@click.option("--dt", type=float, metavar="MS", help="Its time step.")
@click.option("--browser", is_flag=True, help="Only print the address of the page.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="For the page; by default any free."
)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the view and its script instead of opening it.",
)
def explore(
    model: str,
    parameter: str | None,
    span: tuple[str, str] | None,
    settings: tuple[str, ...],
    duration: float | None,
    dt: float | None,
    browser: bool,
    port: int,
    out: Path | None,
) -> None:
    """Explore MODEL on an interactive page.

    MODEL is a TOML or .ode file, or one of the presets fitzhugh-nagumo, morris-lecar,
    hodgkin-huxley, izhikevich, adex, hindmarsh-rose, evol, adap-evol, eigen-lif and bsnn-cluster.
    """
    from brian2 import ms

    from evolbrian import explorer
    from evolbrian.explorer.state import source_of

    if span and parameter is None:
        raise SettingError("--range needs --parameter.")
    neuron: Any = source_of(model).neuron if span or settings else None
    ranges = (
        {parameter: [value_of(neuron, parameter, e) for e in span]} if parameter and span else {}
    )
    opened = explorer.explore(
        model,
        parameter,
        parameters=read_settings(neuron, settings),
        ranges=ranges,
        duration=None if duration is None else duration * ms,
        dt=None if dt is None else dt * ms,
        show=False if out else "browser" if browser else True,
        port=port,
    )
    if out:
        click.echo("Saved {} and {}".format(*opened.save(out)))
