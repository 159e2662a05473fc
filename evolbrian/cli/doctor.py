"""`evolbrian doctor`."""

import platform
from importlib.metadata import PackageNotFoundError, version

import click

from evolbrian import __version__
from evolbrian.cli.output import json_option, print_json, print_table
from evolbrian.errors import EvolbrianError

_EXTRAS = {
    "cuda": "brian2cuda",
    "cluster": "distributed",
    "convert": "onnx",
    "neo": "neo",
    "notebook": "ipympl",
    "torch": "torch",
    "train": "optax",
}


@click.command()
@click.option("--clear-cache", is_flag=True, help="Delete the compiled programs first.")
@json_option
def doctor(clear_cache: bool, as_json: bool) -> None:
    """Check which backends and extras work here."""
    from evolbrian.cache import builds_folder
    from evolbrian.engine.backends import BACKENDS
    from evolbrian.engine.builds import clear_builds
    from evolbrian.engine.workers import available_cores

    if clear_cache:
        clear_builds()
    report = {
        "evolbrian": __version__,
        "python": platform.python_version(),
        "brian2": version("brian2"),
        "numpy": version("numpy"),
        "cores": str(available_cores()),
        **{f"backend {name}": _try_backend(name) for name in BACKENDS if name != "auto"},
        **{f"extra {extra}": _find_extra(extra, package) for extra, package in _EXTRAS.items()},
    }
    sizes = [path.stat().st_size for path in builds_folder().glob("*.program")]
    report["cache"] = f"{builds_folder()}: {len(sizes)} program(s), {sum(sizes) / 2**20:.1f} MB"
    if as_json:
        print_json(report)
    else:
        print_table(report.items())


def _try_backend(backend: str) -> str:
    """Runs a neuron that gains a quarter of its threshold at each step."""
    from evolbrian.neurons import IF
    from evolbrian.simulation import simulate

    try:
        count = int(simulate(IF(I=0.25), "100*ms", backend=backend, progress=False).spike_count)
    except EvolbrianError as error:
        return f"not available. {' '.join(str(error).split())}"
    return "works" if count == 25 else f"WRONG RESULT: {count} spikes instead of 25"


def _find_extra(extra: str, package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"not installed: pip install '.[{extra}]'"
