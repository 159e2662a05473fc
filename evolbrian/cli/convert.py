"""`evolbrian convert`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from evolbrian.cli.importing import (
    NIR_LIBRARY,
    import_options,
    open_network,
    plot_option,
    save_plot,
)
from evolbrian.cli.output import json_option, print_json
from evolbrian.errors import SettingError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(short_help="Import a network as .npz or .nir, or an .ode model as TOML.")
@click.argument("model")
@click.argument("target", required=False, type=_FILE)
@click.option("--out", type=_FILE, help="The same as TARGET.")
@click.option("--data", metavar="NAME_OR_PATH", help="Normalise on this, and report on each layer.")
@import_options
@click.option(
    "--neuron", type=click.Choice(["if", "lif"]), help="For a .nir TARGET; if by default."
)
@click.option("--for-library", type=NIR_LIBRARY, help="Write a .nir TARGET for its importer.")
@click.option("--reset", type=click.Choice(["value", "subtract"]), help="Of a .nir MODEL.")
@plot_option
@json_option
def convert(
    model: str,
    target: Path | None,
    out: Path | None,
    data: str | None,
    neuron: str | None,
    for_library: str | None,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show the layers of MODEL, and save it as TARGET: evolbrian's .npz, or .nir.

    MODEL is an .onnx, .keras, .h5, .pt, .nir, .mat, .safetensors or .npz file. Without --data its
    scale is kept, and `classify` normalises it when it runs.

    An .ode file of XPPAUT becomes a .toml model file, which is printed if there is no TARGET.
    """
    if Path(model).suffix.lower() == ".ode":
        _convert_model(model, target, out, as_json)
        return
    from evolbrian.classification import classify
    from evolbrian.classification.preparation import Scaling, open_pair
    from evolbrian.classification.report import MAX_TRIALS
    from evolbrian.conversion import normalise, to_nir
    from evolbrian.storage import check_output

    target = _checked_target(
        [model, data, options["calibration"]], target, out, neuron or for_library
    )
    check_output(plot, "figure")
    if plot is not None and data is None:
        raise click.UsageError("--plot needs --data.")
    network, items = open_network(model, options, reset=options.pop("reset")), None
    if data is not None:
        network, items = open_pair(network, data)
    scaling = Scaling(options["normalise"], options["percentile"], options["calibration"])
    method = scaling.method_for(network)
    if method and (items or scaling.is_stated):
        calibration = scaling.calibration or items
        network = normalise(network, calibration, method, percentile=scaling.percentile)
    report = None
    if items is not None and network.has_analog_form:
        kept = "none" if method == "none" else None
        trials = min(len(items), MAX_TRIALS)
        if "classes" not in network.metadata:  # the report needs no labels
            items = replace(items, y=0 * items.y, classes=())
        report = classify(network, items, normalise=kept, trials=trials, seed=0, report=True).report
        save_plot(report, plot)
    if target is not None and target.suffix.lower() == ".nir":
        to_nir(network, target, neuron=neuron or "if", library=for_library)
    elif target is not None:
        network.save(target)
    if as_json:
        saved = target and str(target)
        facts = {"shapes": network.shapes, "metadata": network.metadata, "saved": saved}
        print_json(facts | {"report": report and report.layers})
        return
    click.echo(network)
    for part in filter(None, [report, target and f"Saved {target}"]):
        click.echo(f"\n{part}")


def _convert_model(source: str, target: Path | None, out: Path | None, as_json: bool) -> None:
    from evolbrian.model import Neuron
    from evolbrian.model.model_file import read_ode_file
    from evolbrian.model.model_text import model_text
    from evolbrian.storage import check_output, replacing, stamp

    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(str(option.name)) is not ParameterSource.DEFAULT
        if is_given and option.name not in ("model", "target", "out", "as_json"):
            raise click.UsageError(f"{option.opts[0]} goes with a network, not with an .ode file.")
    if target and out:
        raise click.UsageError("Give TARGET or --out, not both.")
    if (path := target or out) and path.suffix.lower() != ".toml":
        raise click.UsageError(f"{path} must end in .toml.")
    check_output(path, "model", [source])
    neuron, notes = Neuron.from_file(source), read_ode_file(source).notes
    comments = [f"{stamp('model')} It was an .ode file, whose time counts ms here.", *notes]
    text = "".join(f"# {comment}\n" for comment in comments) + model_text(neuron)
    if path:
        with replacing(path, "model") as scratch:
            scratch.write_text(text, encoding="utf-8")
    if as_json:
        names = {"variables": neuron.states, "parameters": list(neuron.parameters)}
        print_json(names | {"notes": notes, "saved": path and str(path)})
    else:
        click.echo(f"Saved {path}" if path else text)


def _checked_target(
    inputs: list[str | None], target: Path | None, out: Path | None, neuron: str | None
) -> Path | None:
    from evolbrian.conversion.nir.conventions import KIND
    from evolbrian.storage import check_output

    if target and out:
        raise click.UsageError("Give TARGET or --out, not both.")
    path = target or out
    suffix = path and path.suffix.lower()
    if path and suffix not in (".npz", ".nir"):
        raise click.UsageError(f"{path} must end in .npz or .nir.")
    try:
        check_output(path, KIND if suffix == ".nir" else "network", inputs)
    except SettingError as error:
        raise click.UsageError(str(error)) from None
    if neuron and suffix != ".nir":
        raise click.UsageError("--neuron and --for-library go with a .nir target.")
    return path
