"""A chart as a Bokeh plot. Only what has changed is sent to the browser."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from bokeh import events, models

from evolbrian.dynamics.units import Span
from evolbrian.explorer.charts import GUIDE, Chart, Look, Mark
from evolbrian.explorer.page.widgets import Kit
from evolbrian.explorer.state import Explorer
from evolbrian.results import style

_FONT = 'system-ui, "Segoe UI", sans-serif'
_SOFT = "#5b636c"
_MARKERS = {"plus": "cross", "tick": "dash"}
_MOST_IDLE = 12  # renderers that are kept with nothing to draw


class Plot:
    """One row of a card. The rows share `x_range`."""

    def __init__(self, kit: Kit, panel: str, row: int, x_range: models.Range1d) -> None:
        self.chart: Chart | None = None
        self.is_current = False  # a click on an old result leads nowhere
        self._panel, self._row = panel, row
        self._renderers: dict[tuple[Look, str], Any] = {}
        self._labels = ("", "")
        self._hover = models.HoverTool(
            renderers=[], line_policy="nearest", visible=False, limit=1,
            formatters={"@x": "printf", "@y": "printf"},
        )  # fmt: skip
        self.figure = models.Plot(
            name=f"{panel}.{row}", x_range=x_range, y_range=models.Range1d(0, 1),
            sizing_mode="stretch_both", min_height=60, outline_line_color=None,
            min_border_left=58, min_border_right=18, min_border_top=8, min_border_bottom=6,
            toolbar_location="above" if row == 0 else None, toolbar_inner=True,
            reset_policy="event_only", lod_threshold=None, context_menu=None,
            stylesheets=[f":host {{ flex: 1 1 {36 * row}px !important }}"],  # room for the x axis
            html_attributes={"data-plot": f"{panel}.{row}"},
        )  # fmt: skip
        self.x_axis, self.y_axis = _axis(), _axis()
        self.figure.add_layout(self.x_axis, "below")
        self.figure.add_layout(self.y_axis, "left")
        self._draw({(GUIDE, ""): Mark(GUIDE, [], [])})  # Bokeh warns of a plot with nothing to draw
        self._add_tools("width" if panel == "course" else "both")
        handlers: dict[Any, Callable[..., None]] = {
            events.Tap: self._tap,
            events.RangesUpdate: self._zoom,
            events.Reset: self._fit,
            events.DoubleTap: self._fit,
        }
        for kind, handler in handlers.items():
            self.figure.on_event(kind, partial(_acting, kit, handler))

    def _add_tools(self, dimensions: Any) -> None:
        pan = models.PanTool(dimensions=dimensions)
        wheel = models.WheelZoomTool(dimensions=dimensions, speed=1 / 400, visible=False)
        fit = models.ResetTool(description="Fit")
        self.figure.add_tools(pan, models.BoxZoomTool(), wheel, fit, self._hover)
        self.figure.toolbar.update(active_drag=pan, active_scroll=wheel, logo=None, autohide=True)
        self.figure.toolbar.stylesheets = [":host { background: none !important }"]

    def _tap(self, explorer: Explorer, event: events.Tap) -> None:
        chart, figure = self.chart, self.figure
        if chart and self.is_current:
            x, y = event.x * chart.x.size, event.y * chart.y.size
            is_inside = (
                chart.x_span[0] <= x <= chart.x_span[1] and chart.y_span[0] <= y <= chart.y_span[1]
            )
            if is_inside and (
                move := chart.clicked(x, y, (figure.inner_width, figure.inner_height))
            ):
                explorer.go(move)

    def _zoom(self, explorer: Explorer, event: events.RangesUpdate) -> None:
        if not (chart := self.chart):
            return
        sides = {
            "x": (chart.x_span, (event.x0 * chart.x.size, event.x1 * chart.x.size)),
            str(self._row): (chart.y_span, (event.y0 * chart.y.size, event.y1 * chart.y.size)),
        }
        zoom = {
            f"{self._panel}.{side}": new
            for side, (old, new) in sides.items()
            if np.abs(np.subtract(old, new)).max() > 1e-9 * np.ptp(old)
            and new[1] - new[0] > 1e-8 * abs(new[1])
        }
        if zoom:
            explorer.change(
                lambda view: replace(view, zoom={**view.zoom, **zoom}), ("zoom", self._panel)
            )

    def _fit(self, explorer: Explorer, event: Any) -> None:
        if any(key.startswith(self._panel) for key in explorer.view.zoom):
            explorer.change(lambda view: view.unzoomed(self._panel))

    def show(self, chart: Chart | None, rows: int) -> None:
        before, self.chart = self.chart, chart
        self._draw(chart.drawn() if chart else {})
        self.figure.visible = self._row < max(1, rows)
        self.x_axis.visible = self._row == rows - 1
        self.y_axis.ticker.desired_num_ticks = 3 if rows > 1 else 5
        self.y_axis.visible = bool(chart)
        if chart is None:
            return
        # A range that the user is dragging stays theirs until the chart's own has changed.
        if not before or (before.x, before.x_span) != (chart.x, chart.x_span):
            _set_range(self.figure.x_range, chart.x.shown(chart.x_span))
        if not before or (before.y, before.y_span) != (chart.y, chart.y_span):
            _set_range(self.figure.y_range, chart.y.shown(chart.y_span))
        if (labels := (chart.x.label, chart.y.label)) != self._labels:
            self._labels = self.x_axis.axis_label, self.y_axis.axis_label = labels
            self._hover.tooltips = [("", "$name"), (labels[0], "@x{%.6g}"), (labels[1], "@y{%.6g}")]

    def _draw(self, marks: dict[tuple[Look, str], Mark]) -> None:
        renderers = self._renderers
        idle = [key for key in renderers if key not in marks]
        is_new = bool(marks.keys() - renderers.keys())
        for key in idle:
            if is_new and len(idle) > _MOST_IDLE:
                del renderers[key]
            elif len(renderers[key].data_source.data["x"]):
                renderers[key].data_source.data = _columns(Mark(key[0], [], []))
        for key, mark in marks.items():
            new = _columns(mark)
            if key not in renderers:
                source = models.ColumnDataSource(new)
                renderers[key] = models.GlyphRenderer(
                    data_source=source, glyph=_glyph(mark.look), name=mark.label
                )
            elif not all(
                np.array_equal(renderers[key].data_source.data[n], new[n], True) for n in new
            ):
                renderers[key].data_source.data = new
        if is_new:
            ordered = sorted(renderers, key=lambda key: key[0].depth)
            self.figure.renderers = [renderers[key] for key in ordered]
            self._hover.renderers = [renderers[key] for key in ordered if key[1]]


def _acting(kit: Kit, handler: Callable[..., None], event: Any) -> None:
    kit.act(handler, event)


def _set_range(bounds: Any, span: Span) -> None:
    bounds.update(start=float(span[0]), end=float(span[1]))


def _axis() -> models.LinearAxis:
    return models.LinearAxis(
        ticker=models.BasicTicker(desired_num_ticks=5, num_minor_ticks=0),
        axis_line_color=style.GREY, major_tick_line_color=style.GREY, major_tick_in=0,
        major_tick_out=4, major_label_text_font=_FONT, major_label_text_font_size="11px",
        major_label_text_color=_SOFT, axis_label_text_font=_FONT, axis_label_standoff=4,
        axis_label_text_font_size="12px", axis_label_text_font_style="normal",
        axis_label_text_color=style.INK, major_label_policy=models.NoOverlap(min_distance=3),
    )  # fmt: skip


def _columns(mark: Mark) -> dict[str, np.ndarray]:
    sizes = zip(("width", "height"), mark.cell, strict=True) if mark.look.shape == "cell" else ()
    return {"x": mark.x, "y": mark.y} | {side: np.full(len(mark.x), size) for side, size in sizes}


def _glyph(look: Look) -> models.Glyph:
    if look.shape == "line":
        dash = {"solid": [], "dashed": [5, 4], "dotted": [2, 3]}[look.dash]
        return models.Line(line_color=look.colour, line_width=look.size, line_dash=dash)
    if look.shape == "cell":
        return models.Rect(fill_color=look.colour, line_color=look.colour)
    return models.Scatter(
        marker=_MARKERS.get(look.shape, look.shape),
        size=look.size * (1.3 if look.shape in ("diamond", "triangle") else 1),
        angle=np.pi / 2 * (look.shape == "tick"),
        line_color=look.colour if look.size > 3 else None,
        line_width=1.5 if look.shape != "tick" else 1,
        fill_color="white" if look.is_hollow else look.colour,
    )
