"""`figures`: compute, draw and save the figures of both papers."""

import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from evolbrian.analysis import drawing
from evolbrian.analysis.catalogue import CATALOGUE, find_figure
from evolbrian.analysis.measurements import Measurements, check_folder, markdown, write_text
from evolbrian.analysis.study import Study, Unavailable
from matplotlib.figure import Figure

from evolbrian import __version__
from evolbrian.storage import PathLike, user_path


@dataclass(frozen=True, repr=False)
class Result:
    """The numbers of a figure, which can be drawn any number of times."""

    name: str
    numbers: Measurements

    @staticmethod
    def load(folder: PathLike, name: str) -> "Result":
        name = find_figure(name)
        return Result(name, Measurements.load(user_path(folder), name))

    def plot(self, caption: bool = True) -> Figure:
        with drawing.styled():
            figure = CATALOGUE[self.name].draw(self.numbers)
            if caption:
                drawing.add_caption(figure, self.numbers.caption)
            figure.draw_without_rendering()  # ticks take their style when first drawn
        return figure

    def summary(self) -> pd.DataFrame | None:
        """The main numbers as a table of text, if the figure has one."""
        summarise = CATALOGUE[self.name].summarise
        return summarise(self.numbers) if summarise else None

    def save(self, folder: PathLike) -> None:
        """Write NAME.png, .pdf, .csv and .json, and the summary as NAME.md."""
        folder = user_path(folder)
        self.numbers.save(folder, self.name)
        # From the files, so that whoever loads them gets this very figure and table.
        saved = Result.load(folder, self.name)
        if (summary := saved.summary()) is not None:
            write_text(Path(folder, f"{self.name}.md"), markdown(summary))
        drawing.save(saved.plot(), Path(folder, self.name))

    def __repr__(self) -> str:
        return f"Result({self.name!r}, tables {', '.join(self.numbers.tables)})"


class Results(dict[str, Result]):
    """By name. `skipped` says what each of the other figures needs."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped: dict[str, str] = {}


def figures(
    names: str | Iterable[str] = (),
    out: PathLike | None = None,
    *,
    full: bool = False,
    **options: Any,
) -> Results:
    """Regenerate figures and tables of the two papers from Brian2 runs.

    Args:
        names: Such as "homeostasis" or "evol-4"; by default all. A figure that lacks data or an
            extra is skipped. If it was named, that is an error, once the others are done.
        out: A folder for each figure's pictures, numbers and settings; by default none is written.
        full: Use the papers' data sets and sizes. Finished runs and trained networks are kept in
            `out/resume`, so that the same call goes on where it was stopped.
        options: `data`, `trials`, `seed`, `seeds`, `backend`, `workers`, `progress`: see `Study`.

    Example:
        >>> figures("epsilon", progress=False)["epsilon"].numbers["curves"].shape
        (2000, 3)
    """
    named = [find_figure(name) for name in ([names] if isinstance(names, str) else names)]
    if out is not None:
        for name in named or CATALOGUE:
            check_folder(user_path(out), name)
    resume = user_path(out) / "resume" if full and out is not None else None
    study = Study(full=full, **{"resume": resume} | options)
    versions = {"evolbrian": __version__} | {name: version(name) for name in ("brian2", "numpy")}
    results = Results()
    for name in dict.fromkeys(named or CATALOGUE):
        started = time.perf_counter()
        try:
            numbers = CATALOGUE[name].compute(study)
        except Unavailable as reason:
            results.skipped[name] = str(reason)
            outcome = f"skipped. {reason}"
        else:
            common = {"full": full, "seed": study.seed, "backend": study.backend}
            settings = common | numbers.settings | {"versions": versions}
            results[name] = Result(name, replace(numbers, settings=settings))
            if out is not None:
                results[name].save(out)
            outcome = f"{time.perf_counter() - started:.1f} s"
        if study.progress and not (named and name in results.skipped):
            print(f"{name:22}{outcome}", file=sys.stderr, flush=True)
    if named and results.skipped:
        reasons = (f"Cannot make {name}. {reason}" for name, reason in results.skipped.items())
        raise Unavailable("\n".join(reasons))
    return results
