"""`evolbrian fit`."""

import math
from pathlib import Path
from typing import Any

import click

from evolbrian.cli.models import read_settings, set_option, value_of
from evolbrian.cli.output import json_option, print_json, print_table
from evolbrian.errors import SettingError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(short_help="Fit a model to a current-clamp recording.")
@click.argument("model")
@click.argument("recording")
@click.option(
    "--free", nargs=3, multiple=True, metavar="NAME LOW HIGH",
    help="A parameter to fit, in the model's unit; repeatable. A built-in model has its own.",
)  # fmt: skip
@set_option
@click.option("--hold-out", metavar="1,3,5", help="Sweeps, counted from 0, to score but not fit.")
@click.option("--to", metavar="NAMES", help="traces, spikes or eFEL's features, with commas.")
@click.option("--evaluations", type=int, help="How many sets of values to try.")
@click.option("--channel", type=int, default=0, help="The electrode, if there are several.")
@click.option("--seed", type=int)
@click.option("--workers", type=int, help="Processes; by default one a core.")
@click.option("--out", type=_FILE, help="Save the model (.toml) or the result (.npz); resumes.")
@click.option("--plot", type=_FILE, help="Draw the model over the cell, to a .png, .pdf or .svg.")
@json_option
def fit(
    model: str,
    recording: str,
    free: tuple[tuple[str, str, str], ...],
    settings: tuple[str, ...],
    hold_out: str | None,
    to: str | None,
    channel: int,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit MODEL, a file or a built-in name, to RECORDING: an ABF or NWB file, or a table."""
    from evolbrian.dynamics.units import given_axis
    from evolbrian.electrophysiology import fit as fitting
    from evolbrian.electrophysiology.readers import read_recording
    from evolbrian.forms import as_neuron
    from evolbrian.results.style import check_figure, save_figure
    from evolbrian.storage import check_output

    check_figure(plot, inputs=[model, recording])
    out = options["out"]
    check_output(out, fitting.output_kind(out), inputs=[model, recording])
    typed = [*(name for name, *_ in free), *(item.partition("=")[0].strip() for item in settings)]
    neuron = as_neuron(model, varied=dict.fromkeys(typed, 0))
    result = fitting.fit(
        neuron,
        read_recording(recording, channel=channel),
        {name: [_value(neuron, name, end) for end in ends] for name, *ends in free},
        parameters=read_settings(neuron, settings, _value),
        hold_out=_sweeps(hold_out or ""),
        to=to and [name.strip() for name in to.split(",")],
        **{name: value for name, value in options.items() if value is not None},
    )
    if plot is not None:
        save_figure(result.plot().figure, plot)  # type: ignore[arg-type]
    axes = {name: given_axis(result.model, name) for name in result.parameters}
    voltage = result.cell.axis("voltage")
    sweeps = [
        {
            "spikes": int(row.spikes),
            "recorded_spikes": int(row.recorded_spikes),
            "held_out": bool(row.held_out),
            "rms_error_mV": None
            if math.isnan(row.voltage_error)
            else float(voltage.shown(row.voltage_error)),
        }
        for row in result.to_pandas().itertuples()
    ]
    if as_json:
        print_json(
            {
                "parameters": {n: float(axes[n].shown(v)) for n, v in result.parameters.items()},
                "units": {name: axis.unit for name, axis in axes.items()},
                "sweeps": sweeps,
                **{key: result.settings[key] for key in ("at_bounds", "evaluations", "seed")},
            }
        )
        return
    rows = [
        [
            n,
            s["spikes"],
            s["recorded_spikes"],
            f"{s['rms_error_mV'] or math.nan:.2f}",
            "held out" * bool(s["held_out"]),
        ]
        for n, s in enumerate(sweeps)
    ]
    print_table([["sweep", "spikes", "recorded", "RMS below threshold (mV)", ""], *rows])
    click.echo(f"\n{result}")


def _value(neuron: Any, name: str, text: str) -> Any:
    """The size that a fit adds to a model is in square micrometres or picoamperes."""
    from evolbrian.electrophysiology.fit import SIZES
    from evolbrian.model.quantities import as_quantity

    if name not in SIZES or name in neuron.parameters:
        return value_of(neuron, name, text)
    value = as_quantity(name, text, error=SettingError)
    return value * as_quantity(name, SIZES[name]) if value.is_dimensionless else value


def _sweeps(text: str) -> list[int]:
    numbers = text.replace(",", " ").split()
    if not all(number.isdecimal() for number in numbers):
        raise SettingError(f"--hold-out takes numbers of sweeps, as in 1,3,5, not {text!r}.")
    return list(map(int, numbers))
