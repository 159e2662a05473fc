"""What the plots of all results share."""

from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evolbrian.errors import SettingError
from evolbrian.storage import PathLike, check_output, replacing, stamp

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FORMATS = ("png", "pdf", "svg", "eps", "jpg", "tiff")
INK, BLUE, ORANGE, GREEN, PURPLE, GREY = (
    "#22262b",
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#8a4fa8",
    "#9aa1a9",
)
POINT_STYLES: dict[str, dict[str, Any]] = {
    "fold": {"marker": "s", "color": GREEN},
    "hopf": {"marker": "o", "color": ORANGE},
    "branch": {"marker": "D", "color": PURPLE},
    "fold of cycles": {"marker": "s", "color": BLUE},
    "period doubling": {"marker": "v", "color": PURPLE},
    "torus": {"marker": "P", "color": GREEN},
    "homoclinic": {"marker": "*", "color": INK},
    "SNIC": {"marker": "X", "color": INK},
    "grazing": {"marker": "^", "color": GREY},
    "cusp": {"marker": "^", "color": GREEN},
    "bogdanov-takens": {"marker": "D", "color": PURPLE},
    "generalised hopf": {"marker": "o", "color": ORANGE},
}
STABLE_MARKER: dict[str, Any] = {"marker": "o", "ls": "", "ms": 8, "color": INK, "zorder": 6}
UNSTABLE_MARKER: dict[str, Any] = STABLE_MARKER | {
    "markerfacecolor": "white",
    "markeredgewidth": 1.5,
}


def prepared(ax: "Axes | None", x_label: str, y_label: str, title: str | None = None) -> "Axes":
    """`ax`, or the axes of a new figure, with labels that are never read as mathematics."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
        ax.set_title(title or "", parse_math=False)
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def add_legend(ax: "Axes", **options: Any) -> None:
    """A legend with each label once."""
    handles, labels = ax.get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    if unique:
        ax.legend(unique.values(), unique.keys(), **{"frameon": False, "fontsize": 9, **options})


def _format_of(path: PathLike) -> str:
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise SettingError(f"The name of a figure must end with .{', .'.join(_FORMATS)}: {path}")
    return kind


def check_figure(path: PathLike | None, inputs: list[Any]) -> None:
    """Refuse, before long work, a path that `save_figure` would refuse after it."""
    if path is not None:
        _format_of(path)
        check_output(path, "figure", inputs)


def save_figure(figure: "Figure", path: PathLike, *, is_guarded: bool = True) -> None:
    """Write a figure in the format that the file name ends with.

    Without `is_guarded`, the caller has made sure that an existing file is its own.
    """
    kind = _format_of(path)
    if kind in ("jpg", "tiff"):
        marks: Any = {"pil_kwargs": {"comment": stamp("figure"), "description": stamp("figure")}}
    else:
        undated = {"CreationDate": None} if kind == "pdf" else {}  # a rerun's file is then equal
        marks = {"metadata": {"Creator": stamp("figure"), **undated}}
    with replacing(path, "figure" if is_guarded else None) as scratch:
        figure.savefig(scratch, format=kind, dpi=150, **marks)


def say_empty(ax: "Axes", text: str) -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", color=GREY, parse_math=False)


def remark(attainable: bool) -> str:
    return "" if attainable else " (past the threshold or a bound)"


def spelled(name: str) -> str:
    """The name of a bifurcation, with capitals for people's names."""
    return name.replace("hopf", "Hopf").replace("bogdanov-takens", "Bogdanov-Takens")


def padded(values: Any, margin: float = 0.08, fallback: float = 1.0) -> tuple[float, float]:
    """Limits that hold the finite values with some room around them."""
    finite = np.asarray(values)[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    is_flat = high - low <= 1e-9 * abs(high)
    room = max(0.2 * abs(high), fallback) if is_flat else margin * (high - low)
    return float(low - room), float(high + room)


def runs(labels: np.ndarray) -> list[tuple[Any, slice]]:
    """Stretches of equal labels, each with one more point so that their lines join."""
    edges = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1), len(labels)]
    return [(labels[start], slice(start, stop + 1)) for start, stop in pairwise(edges)]
