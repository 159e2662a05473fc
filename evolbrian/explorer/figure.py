"""A view as a Matplotlib figure."""

import textwrap
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from evolbrian.explorer.charts import Chart, Look, Panel
from evolbrian.explorer.view import View
from evolbrian.results import style

_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "triangle": "^", "plus": "+", "x": "x"}
_MARKERS |= {"tick": "|", "cell": "s"}
_POINTS = 0.75  # in a pixel of the page
_SOFT = "#5b636c"


def figure_of(view: View, panels: Mapping[str, Panel]) -> Figure:
    figure = Figure(figsize=(12.5, 8.4), layout="constrained")
    top, body = figure.subfigures(2, height_ratios=(1, 9), squeeze=False).flat
    names = [*view.parameters, *view.stimulus_keys]
    values = (f"{key} = {view.axis(key).text(view.value(key))}" for key in names)
    words: dict[str, Any] = {"parse_math": False, "va": "top"}
    top.text(0.008, 0.9, view.source.neuron.name, size=14, weight="bold", color=style.INK, **words)
    lines = [*textwrap.wrap(view.caption, 190)[:1], *textwrap.wrap(",  ".join(values), 180)[:2]]
    top.text(0.008, 0.56, "\n".join(lines), size=8.5, color=_SOFT, linespacing=1.5, **words)
    places = body.subfigures(2, 2, width_ratios=(3, 2), wspace=0.03, hspace=0.04).flat
    for name, place in zip(("course", "phase", "diagram", "stability"), places, strict=True):
        _draw_panel(place, panels[name], 110 if name in ("course", "diagram") else 72)
    return figure


def _draw_panel(place: SubFigure, panel: Panel, letters: int) -> None:
    rows = place.subplots(len(panel.charts) or 1, sharex=True, squeeze=False)[:, 0]
    rows[0].set_title(panel.title, loc="left", size=11, weight="bold", color=style.INK)
    rows[0].set_title(panel.remark, loc="right", size=9, color=style.INK, parse_math=False)
    for ax, chart in zip(rows, panel.charts, strict=False):
        _draw_chart(ax, chart)
        ax.label_outer()
    if not panel.charts:
        rows[0].set_axis_off()
    entries = panel.legend() | {
        f"{point.name}, {point.place.replace(chr(10), ', ')}": point.look
        for point in panel.landmarks[:10]
    }
    if entries:
        handles = [Line2D([], [], **_style(look)) for look in entries.values()]
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        labels = [textwrap.fill(label, 26) for label in entries]
        options: Any = beside if letters > 100 else {"framealpha": 0.85, "edgecolor": "none"}
        legend = rows[0].legend(handles, labels, fontsize=8, **options)
        for text in legend.get_texts():
            text.set_parse_math(False)
    if said := textwrap.wrap(" ".join([*panel.warnings, *panel.notes]), letters)[:4]:
        colour = style.ORANGE if panel.warnings else _SOFT
        place.supxlabel("\n".join(said), size=8, color=colour, parse_math=False)


def _draw_chart(ax: Axes, chart: Chart) -> None:
    style.prepared(ax, chart.x.label, chart.y.label)
    for mark in chart.drawn().values():
        if mark.look.shape == "cell":
            (width, height), colour = mark.cell, mark.look.colour
            ax.bar(mark.x, height, width, mark.y - height / 2, color=colour, lw=0.3, ec=colour)
        else:
            ax.plot(mark.x, mark.y, zorder=1 + mark.look.depth, **_style(mark.look))
    ax.set(xlim=chart.x.shown(chart.x_span), ylim=chart.y.shown(chart.y_span))
    ax.tick_params(labelsize=9, color=style.GREY)
    ax.spines[:].set_color(style.GREY)


def _style(look: Look) -> dict[str, Any]:
    if look.shape == "line":
        return {"color": look.colour, "lw": look.size * _POINTS, "ls": look.dash}
    size = 8 if look.shape == "cell" else look.size * _POINTS
    inside = "white" if look.is_hollow else look.colour
    edge = 1.2 * (look.size > 3)
    marker = _MARKERS[look.shape]
    return {
        "color": look.colour,
        "ls": "",
        "marker": marker,
        "ms": size,
        "mfc": inside,
        "mew": edge,
    }
