"""The `evolbrian` command. Subcommands import Brian2 only when they run, to keep --help quick."""

import atexit
import gc
import sys
import warnings

import click

from evolbrian import __version__
from evolbrian.cli.bifurcate import bifurcate
from evolbrian.cli.characterise import characterise
from evolbrian.cli.classify import classify
from evolbrian.cli.convert import convert
from evolbrian.cli.doctor import doctor
from evolbrian.cli.explore import explore
from evolbrian.cli.figures import figures
from evolbrian.cli.fit import fit
from evolbrian.cli.train import train
from evolbrian.errors import EvolbrianError


@click.group(
    commands=[bifurcate, characterise, classify, convert, doctor, explore, figures, fit, train],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def commands() -> None:
    """Self-evolutionary and bifurcation spiking neurons on Brian2.

    Rates are in Hz and times in ms.
    """


def _shorten_start_and_exit() -> None:
    """These took a third of a small command's time."""
    # Brian2 imports pyplot only to export its names, and does without if it is absent.
    sys.modules.setdefault("pylab", None)  # type: ignore[arg-type]
    gc.set_threshold(50_000, 2)  # the imports make a million objects, and no garbage
    atexit.register(gc.freeze)


def main() -> None:
    _shorten_start_and_exit()
    warnings.formatwarning = lambda message, *place, **more: f"{message}\n"  # with no line of code
    try:
        commands.main(prog_name="evolbrian", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except EvolbrianError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except (OSError, MemoryError) as error:  # such as standard output on a full disk
        click.echo(f"Error: {str(error) or 'Out of memory.'}", err=True)
        sys.exit(2)
    except click.Abort:
        click.echo("Stopped.", err=True)
        sys.exit(130)
