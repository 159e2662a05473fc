"""`evolbrian classify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evolbrian.cli.importing import import_options, open_network, plot_option, save_plot
from evolbrian.cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from evolbrian.classification import Classification


@click.command(short_help="Run a data set through a spiking network.")
@click.argument("model")
@click.option("--data", required=True, metavar="NAME_OR_PATH", help="Such as fashion-mnist.")
@click.option("--neuron", metavar="NAME_OR_FILE", help="if, lif, evol, adap-evol or a TOML file.")
@click.option(
    "--protocol",
    type=click.Choice(["paper", "lossless"]),
    help="The defaults: Evol with Poisson input, or IF with constant input.",
)
@click.option("--rule", type=click.Choice(["paper", "released"]), help="The Evol rule.")
@click.option("--input", type=click.Choice(["poisson", "regular", "constant"]))
@click.option("--reset", type=click.Choice(["value", "subtract"]))
@click.option("--readout", type=click.Choice(["spikes", "input", "potential"]))
@import_options
@click.option("--report", is_flag=True, help="Compare each layer's rates with its activations.")
@plot_option
@click.option("--rate", type=float, metavar="HZ", help="The input rate of a white pixel.")
@click.option("--duration", type=float, metavar="MS", help="The length of a trial.")
@click.option("--dt", type=float, metavar="MS", help="The time step.")
@click.option("--trials", type=int, help="Run only the first so many items.")
@click.option("--seed", type=int, help="Fixes the input noise; by default one is drawn.")
@click.option(
    "--target",
    type=click.FloatRange(0, 100),
    default=80,
    metavar="PERCENT",
    help="Report the time to this accuracy.",
)
@click.option("--backend", type=click.Choice(["auto", "numpy", "cpp", "cuda"]), default="auto")
@click.option("--dtype", type=click.Choice(["float32", "float64"]), default="float32")
@click.option("--workers", type=int, help="Processes to use; by default all cores.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the result (.npz); a stopped run resumes.",
)
@click.option("--scheduler", "executor", metavar="ADDRESS", help="Run on this Dask cluster.")
@json_option
def classify(
    model: str,
    data: str,
    target: float,
    out: Path | None,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a data set through MODEL: a file, or a bundled network such as fashion-dense."""
    from brian2 import Hz, ms

    from evolbrian import classification
    from evolbrian.storage import check_output

    check_output(plot, "figure")
    for name, unit in {"rate": Hz, "duration": ms, "dt": ms}.items():
        if options[name] is not None:
            options[name] *= unit
    network = open_network(model, options)
    options["report"] |= plot is not None
    result = classification.classify(network, data, out=out, **options)
    summary = _summary(result, target)
    if options["report"]:
        summary["report"] = result.report.layers
        save_plot(result.report, plot)
    if as_json:
        print_json(summary | {"output_counts": result.output_counts.tolist()})
    else:
        print_table(_rows(summary))
        if options["report"]:
            click.echo(f"\n{result.report}")


def _summary(result: "Classification", target: float) -> dict[str, Any]:
    def in_ms(time: Any) -> float | None:
        return None if time is None else round(float(time) * 1e3, 6)

    settings = {name: value for name, value in result.settings.items() if name != "models"}
    return {
        "accuracy": result.accuracy,
        "ann_accuracy": result.ann_accuracy,
        "matching_time_ms": in_ms(result.matching_time),
        "target_accuracy": target,
        "time_to_target_ms": in_ms(result.time_to(target)),
        "spikes": result.spikes.to_series().to_dict(),
        "synaptic_operations": result.synaptic_operations.to_series().to_dict(),
        "seconds": result.seconds,
        "settings": settings,
    }


def _rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    def shown(key: str, form: str, absent: str) -> str:
        return absent if summary[key] is None else form.format(summary[key])

    def by_layer(key: str) -> str:
        return ", ".join(f"{layer} {value:,.0f}" for layer, value in summary[key].items())

    settings, seconds = summary["settings"], summary["seconds"]
    has_rate = settings["input"] != "events"
    return [
        ("Data", "{data}, {trials:,} trials of {duration_ms:g} ms".format(**settings)),
        ("Neurons", settings["neuron"]),
        (
            "Input",
            ("{input}" + " at {rate_hz:g} Hz" * has_rate + ", seed {seed}").format(**settings),
        ),
        ("Normalisation", settings["normalise"]),
        ("Accuracy", f"{summary['accuracy']:.2f}%"),
        ("ANN accuracy", shown("ann_accuracy", "{:.2f}%", "no analog form")),
        ("Matching time", shown("matching_time_ms", "{:g} ms", "none")),
        (
            f"Time to {summary['target_accuracy']:g}%",
            shown("time_to_target_ms", "{:g} ms", "not reached"),
        ),
        ("Spikes a trial", by_layer("spikes")),
        ("Synaptic operations", by_layer("synaptic_operations")),
        ("Backend", "{backend}, {workers} worker(s)".format(**settings)),
        ("Seconds", "build {build:.1f}, run {run:.1f}".format(**seconds)),
    ]
