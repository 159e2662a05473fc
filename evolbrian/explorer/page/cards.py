"""A panel on the page: its choices, its plots, and the words around them."""

from dataclasses import replace
from html import escape
from typing import Any

from bokeh.models import Button, Column, Range1d, Row, Select

from evolbrian.explorer.charts import Landmark, Look, Panel
from evolbrian.explorer.page.plot import Plot
from evolbrian.explorer.page.widgets import Kit
from evolbrian.explorer.state import Explorer
from evolbrian.explorer.view import DIAGRAMS, Focus, View

_SIGNS = {"circle": "\u25cf\u25cb", "square": "\u25a0\u25a1", "diamond": "\u25c6\u25c7"}
_SIGNS |= {"triangle": "\u25b2\u25b3", "x": "\u00d7\u00d7", "cell": "\u2588\u2588"}
_MOST_LANDMARKS = 60


class Card:
    def __init__(self, kit: Kit, name: str) -> None:
        shared = Range1d(0, 1)
        rows = range(2 if name in ("course", "diagram") else 1)
        self.plots = [Plot(kit, name, row, shared) for row in rows]
        self._remark, self._foot = kit.text("remark"), kit.text("foot")
        self._foot.name = f"{name}_foot"
        self._subject: Any = None
        self._choosers = {role: kit.chooser(role, role) for role in "xy"} if name == "phase" else {}
        self._head = kit.make(Row, "head", children=[*self._choosers.values()] or [self._remark])
        self._head.name = f"{name}_head"
        figures = [plot.figure for plot in self.plots]
        body = Column(children=figures, sizing_mode="stretch_both", name=f"{name}_plots")
        self.roots = [self._head, body, self._foot]

    def sync(self, explorer: Explorer) -> None:
        view = explorer.view
        for select, name in zip(self._choosers.values(), (*view.variables, None), strict=False):
            select.update(options=view.moving, value=name, visible=len(view.moving) > 1)

    def subject(self, view: View) -> Any:
        """While this stays the same, an old result is worth showing, faded, until the new one."""
        return view.source, view.variables

    def show(self, view: View, panel: Panel | None, is_final: bool) -> None:
        for plot in self.plots:
            plot.is_current = panel is not None
        if panel is None and self.subject(view) == self._subject:
            return
        self._subject, panel = self.subject(view), panel or Panel("")
        for row, plot in enumerate(self.plots):
            plot.show(panel.charts[row] if panel.charts[row:] else None, len(panel.charts))
        self._describe(panel, is_final)

    def _describe(self, panel: Panel, is_final: bool) -> None:
        self._remark.text = escape(panel.remark)
        self._foot.text = _legend(panel) + _sentences(panel)


class StabilityCard(Card):
    def __init__(self, kit: Kit) -> None:
        super().__init__(kit, "stability")
        self._alternatives: dict[str, Focus] = {}
        self._which = kit.make(Select, "which", title="Stability of")
        kit.on_change(self._which, "value", self._focus)
        self._head.children = [self._remark, self._which]

    def _focus(self, explorer: Explorer, name: str) -> None:
        explorer.change(lambda view: replace(view, focus=self._alternatives.get(name)))

    def _describe(self, panel: Panel, is_final: bool) -> None:
        super()._describe(panel, is_final)
        self._alternatives, has_choice = panel.alternatives, len(panel.alternatives) > 1
        self._remark.visible, self._which.visible = not has_choice, has_choice
        if has_choice:
            self._which.update(options=list(panel.alternatives), value=panel.remark)


class DiagramCard(Card):
    def __init__(self, kit: Kit) -> None:
        super().__init__(kit, "diagram")
        titles = {
            "diagram": "Diagram",
            "parameter": "along",
            "second": "and",
            "slow": "slow variable",
        }
        self._choices = {role: kit.chooser(role, title) for role, title in titles.items()}
        self._choices["diagram"].update(options=list(DIAGRAMS), css_classes=["choice", "kind"])
        self._head.children = list(self._choices.values())
        self._kit, self._landmarks, self._buttons = kit, list[Landmark](), list[Button]()
        self._notes = kit.text("notes")
        self._list = kit.make(Column, "landmarks", children=[self._notes])
        self.roots.append(self._list)

    def subject(self, view: View) -> Any:
        return *super().subject(view), view.diagram, view.parameter, view.second, view.slow

    def sync(self, explorer: Explorer) -> None:
        view, choices = explorer.view, self._choices
        is_fast_slow, has_second = view.diagram == "fast-slow", view.diagram == "two parameters"
        choices["diagram"].value = view.diagram
        choices["parameter"].update(
            options=view.parameters, value=view.parameter, visible=not is_fast_slow
        )
        choices["second"].update(options=view.parameters, value=view.second, visible=has_second)
        choices["slow"].update(options=view.moving, value=view.slow, visible=is_fast_slow)

    def _describe(self, panel: Panel, is_final: bool) -> None:
        self._foot.text, self._landmarks = _legend(panel), panel.landmarks[:_MOST_LANDMARKS]
        while len(self._buttons) < len(self._landmarks):
            self._buttons.append(self._button(len(self._buttons)))
        for button, point in zip(self._buttons, self._landmarks, strict=False):
            sign = {"--sign": f'"{_sign(point.look)}"', "--tint": point.look.colour}
            button.update(label=f"{point.name}\n{point.place}", styles=sign)
            button.html_attributes = {"title": point.detail}
        self._list.children = [*self._buttons[: len(self._landmarks)], self._notes]
        more = len(panel.landmarks) - len(self._landmarks)
        extra = [f"Zoom in to list {more} more points."] * bool(more)
        extra += ["No special points here."] * bool(
            is_final and panel.charts and not panel.landmarks
        )
        self._notes.text = _sentences(replace(panel, notes=[*extra, *panel.notes]))

    def _button(self, index: int) -> Button:
        def go(explorer: Explorer) -> None:
            if self.plots[0].is_current and index < len(self._landmarks):
                explorer.go(self._landmarks[index].move)

        self._kit.on_click(button := self._kit.make(Button, "landmark"), go)
        return button


def _sign(look: Look) -> str:
    return _SIGNS.get(look.shape, "++")[look.is_hollow]


def _sample(look: Look) -> str:
    if look.shape == "line":
        return f'<s style="border-top: {look.size:g}px {look.dash} {look.colour}"></s>'
    return f'<u style="color: {look.colour}">{_sign(look)}</u>'


def _legend(panel: Panel) -> str:
    entries = panel.legend().items()
    return " ".join(f"<span>{_sample(look)}{escape(label)}</span>" for label, look in entries)


def _sentences(panel: Panel) -> str:
    warnings = (f'<p class="warning">{escape(text)}</p>' for text in panel.warnings)
    return "".join([*warnings, *(f"<p>{escape(text)}</p>" for text in panel.notes)])
