"""`evolbrian figures`."""

from pathlib import Path
from typing import Any

import click

from evolbrian.cli.output import json_option, print_json, print_table


@click.command(short_help="Regenerate the figures and tables of both papers.")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="By default figures/, and with --full figures/full/.",
)
@click.option(
    "--full", is_flag=True, help="The papers' data sets and sizes; a stopped run resumes."
)
@click.option(
    "--data",
    metavar="DIRECTORY",
    help="Use the copies in its mnist/, fashion-mnist/, emnist/, n-mnist/ and ucr/; download none.",
)
@click.option("--trials", type=int, help="At most so many images a run.")
@click.option("--seed", type=int, default=1, show_default=True, help="The first noise seed.")
@click.option("--seeds", type=int, help="How many seeds to run: 1, or with --full 3.")
@click.option("--backend", type=click.Choice(["auto", "numpy", "cpp", "cuda"]), default="auto")
@click.option("--workers", type=int, help="Processes to use; by default all cores.")
@click.option("--list", "only_list", is_flag=True, help="Show the names, and stop.")
@json_option
def figures(
    names: tuple[str, ...], out: Path | None, only_list: bool, as_json: bool, **options: Any
) -> None:
    """Regenerate the figures and tables of both papers, or the named ones, from Brian2 runs.

    Each is written as PNG and PDF, with its numbers (CSV) and settings (JSON). Without --full,
    the first 1,000 bundled Fashion-MNIST images are used, and nothing is downloaded.
    """
    from evolbrian.analysis import regenerate
    from evolbrian.analysis.catalogue import CATALOGUE

    if only_list:
        rows = [(name, entry.number, entry.title) for name, entry in CATALOGUE.items()]
        if as_json:
            print_json({name: {"number": number, "title": title} for name, number, title in rows})
        else:
            print_table([("Name", "Or", "Shows"), *rows])
        return
    out = out or Path("figures/full" if options["full"] else "figures")
    results = regenerate.figures(names, out, **options)
    if as_json:
        print_json({"out": str(out), "figures": list(results), "skipped": results.skipped})
        return
    for name in results if names else results.keys() & {"matching-times"}:
        if (summary := results[name].summary()) is not None:
            click.echo(f"\n{CATALOGUE[name].title}. {results[name].numbers.caption}\n")
            print_table([list(summary.columns), *summary.itertuples(index=False)])
    click.echo(f"\nWrote {len(results)} figure{'s' * (len(results) != 1)} to {out}")
