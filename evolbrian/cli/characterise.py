"""`evolbrian characterise`."""

import math
from pathlib import Path
from typing import Any

import click

from evolbrian.cli.models import read_settings, set_option
from evolbrian.cli.output import json_option, print_json
from evolbrian.errors import SettingError


@click.command(short_help="Measure a model or a cell, as on the patch-clamp bench.")
@click.argument("model")
@click.option("--recording", help="Play this cell's stimuli to the model, and measure both.")
@set_option
@click.option("--variable", help="The membrane potential; by default v.")
@click.option("--target", help="The parameter that takes the current; by default I.")
@click.option("--threshold", help='What counts as a spike, if the model does not say: "v > 0*mV".')
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Draw to a .png, .pdf or .svg."
)
@json_option
def characterise(
    model: str,
    recording: str | None,
    settings: tuple[str, ...],
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Put the usual measurements of MODEL on one page. It may also be a recording."""
    from evolbrian.electrophysiology import characterise as measuring
    from evolbrian.electrophysiology.readers import is_recording_file
    from evolbrian.forms import as_neuron
    from evolbrian.results.axes import Axis
    from evolbrian.results.style import check_figure, save_figure

    check_figure(out, inputs=[model, recording])
    options = {name: value for name, value in options.items() if value is not None}
    subject: Any = model
    if not is_recording_file(model):
        typed = [item.partition("=")[0].strip() for item in settings]
        subject = as_neuron(model, varied=dict.fromkeys(typed, 0))
        options["parameters"] = read_settings(subject, settings)
    elif settings:
        raise SettingError("--set is for models: a recording is measured as it is.")
    result = measuring.characterise(subject, recording, **options)
    if out is not None:
        save_figure(result.plot().figure, out)  # type: ignore[arg-type]
    if not as_json:
        click.echo(result)
        return
    data = result.data
    axes = {str(name): Axis.of(values) for name, values in data.items()}
    content: dict[str, Any] = {"units": {name: axis.unit for name, axis in axes.items()}}
    for subject in data.subject.values:
        shown = {n: float(axis.shown(data[n].sel(subject=subject))) for n, axis in axes.items()}
        content[str(subject)] = {n: None if math.isnan(v) else v for n, v in shown.items()}
    print_json(content | {"notes": result.notes})
