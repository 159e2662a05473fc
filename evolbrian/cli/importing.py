"""The options that say how to read and scale a foreign network."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from evolbrian.classification.report import LayerReport
    from evolbrian.networks import Network


def _numbers(context: Any, parameter: Any, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(word) for word in text.strip("()[] ").replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 0.1307 or 0.49,0.48,0.45.") from None


NIR_LIBRARY = click.Choice(["nir", "norse", "sinabs", "snntorch", "spikingjelly"])
_OPTIONS = [
    click.option(
        "--mean", callback=_numbers, help="Subtracted in training: one, or one a channel."
    ),
    click.option("--std", callback=_numbers, help="What training then divided the input by."),
    click.option("--architecture", help="For bare weights, such as 28x28-12c5-2s-64c5-2s-10o."),
    click.option("--layout", type=click.Choice(["torch", "keras"]), help="Of bare weights."),
    click.option("--input-shape", metavar="CxHxW", help="If the file leaves it open."),
    click.option("--output-name", "output", help="The tensor, layer or entry of the file to take."),
    click.option("--classes", metavar="A,B,C", help="The label that each output stands for."),
    click.option("--nir-dt", type=float, metavar="MS", help="The step a NIR file was trained at."),
    click.option("--nir-library", "library", type=NIR_LIBRARY, help="Which one wrote a NIR file."),
    click.option(
        "--normalise",
        type=click.Choice(["none", "model", "max", "percentile", "channel"]),
        help="How to scale the layers; channel for an imported network.",
    ),
    click.option("--percentile", type=float, help="For percentile and channel; 99.9 by default."),
    click.option(
        "--calibration", metavar="NAME_OR_PATH", help="Normalise on this set's training items."
    ),
]
plot_option = click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the report to this file."
)


def import_options(command: Any) -> Any:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_network(model: str, options: dict[str, Any], **stated: Any) -> "Network":
    """Takes the options that concern reading out of `options`."""
    from brian2 import ms

    from evolbrian.conversion.load import load_for_run

    names = ("architecture", "mean", "std", "layout", "input_shape", "output", "classes", "library")
    step = options.pop("nir_dt")
    reading = {name: options.pop(name) for name in names}
    return load_for_run(model, options, dt=None if step is None else step * ms, **reading, **stated)


def save_plot(report: "LayerReport", path: Path | None) -> None:
    from evolbrian.results.style import save_figure

    if path is not None:
        save_figure(report.plot(), path)
