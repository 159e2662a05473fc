"""The look that all figures share."""

import textwrap
from contextlib import AbstractContextManager
from io import BytesIO
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from PIL import Image

from evolbrian.results.style import BLUE, GREEN, INK, save_figure
from evolbrian.storage import replacing

WIDTH, DPI = 9.0, 150  # inches, and dots to the inch

#: A model has its colour in every figure, and dashes tell its rules apart. The colours are from
#: Okabe and Ito's and Paul Tol's palettes for colour-blind readers.
COLOURS = {
    "IF": BLUE,
    "Evol": "#e69f00",
    "Adap-Evol": GREEN,
    "IF with a tuned gain": "#332288",
    "IF with subtraction": "#88ccee",
    "IF with constant input": "#cc79a7",
    "IF with both and a summed readout": "#777777",
    "BSNN": "#882255",
    "Static LIF": "#999933",
}
THEORY: dict[str, Any] = {"color": INK, "linestyle": (0, (3, 2)), "linewidth": 0.8}
ANALOG: dict[str, Any] = {"color": INK, "linestyle": ":", "linewidth": 0.9}

_STYLE = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
}


def styled() -> AbstractContextManager[None]:
    """Holds while drawing and while saving, and leaves the user's own settings as they were."""
    return matplotlib.style.context(["default", _STYLE])


def panels(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """A figure that pyplot does not know of, so that it needs no display and no closing."""
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def mosaic(plan: str, height: float, **options: Any) -> tuple[Figure, dict[str, Axes]]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplot_mosaic(plan, **options)


def line(model: str) -> dict[str, Any]:
    """The style of a model, or of a variant such as "Evol, paper's rule"."""
    name, _, variant = model.partition(", ")
    dashes = (0, (4, 1.5)) if variant == "paper's rule" else "-"
    return {"color": COLOURS[name], "linestyle": dashes, "label": model}


def shades(model: str, count: int) -> np.ndarray:
    """A model's colour from light to dark, for the values of a parameter."""
    mix = np.linspace(0.45, -0.55, count)[:, None]
    return np.array(to_rgb(COLOURS[model])) * (1 - abs(mix)) + np.maximum(mix, 0)


def letter(axes: Any) -> None:
    """Put (a), (b) and so on before the titles."""
    for name, ax in zip(ascii_lowercase, np.ravel(axes), strict=False):
        ax.set_title(rf"$\bf{{({name})}}$ {ax.get_title('left')}")


def logarithmic(ax: Axes, which: str, ticks: tuple[int, ...] = (1,)) -> None:
    """A logarithmic axis with plain numbers, at `ticks` times each power of ten."""
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=ticks, numticks=12))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def logarithmic_at(ax: Axes, values: Any) -> None:
    """A logarithmic x axis with a tick at each value that was run."""
    ax.set_xscale("log")
    ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.set_xticks([], minor=True)


def legend_above(figure: Figure, *axes: Axes, columns: int = 8) -> None:
    """One legend for the figure, with each label of `axes` once."""
    handles: dict[str, Any] = {}
    for ax in axes:
        found, labels = ax.get_legend_handles_labels()
        handles |= zip(labels, found, strict=True)
    figure.legend(
        handles.values(), handles, loc="outside upper center", ncols=columns, handlelength=3
    )


def add_caption(figure: Figure, caption: str) -> None:
    text = textwrap.fill(caption, 165)
    figure.supxlabel(text, x=0.008, ha="left", fontsize=7, color="0.3", parse_math=False)


def save(figure: Figure, stem: Path) -> None:
    """As PDF, and as a PNG of 256 colours, which looks the same at a third of the size."""
    figure.set_layout_engine("none")  # it has been laid out, and both files are to agree
    picture = BytesIO()
    with styled():
        save_figure(figure, stem.with_suffix(".pdf"), is_guarded=False)
        figure.savefig(picture, format="png", dpi=DPI)
    reduced = Image.open(picture).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    with replacing(stem.with_suffix(".png"), None) as scratch:
        reduced.save(scratch, "png", dpi=(DPI, DPI))
