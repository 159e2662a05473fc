"""The controls for values: parameters, the start, the stimulus and the duration."""

import math
import re
from typing import Any

from bokeh.models import (
    Button,
    CheckboxGroup,
    Column,
    GridBox,
    MultiChoice,
    Row,
    Select,
    Slider,
    TextInput,
)

from evolbrian.errors import SettingError
from evolbrian.explorer.defaults import round_step
from evolbrian.explorer.page.widgets import Kit
from evolbrian.explorer.state import Explorer
from evolbrian.explorer.view import DURATION, STIMULI, Move, View

_NONE = "none"


class Dial:
    """One value: its name, the range of its slider, the value as text, and the slider."""

    def __init__(self, kit: Kit, key: str) -> None:
        self.key, self._shown = key, None
        self.name = kit.make(Button, "name", label=key.rpartition(".")[2])
        self.range = kit.make(TextInput, "range", title=f"range of {key}")
        self.value = kit.make(TextInput, "value", title=key)
        self.slider = kit.make(
            Slider, "slider", start=0, end=1, value=0, title="", show_value=False, tooltips=False,
            width=None, html_attributes={"data-slider": key},
        )  # fmt: skip
        kit.on_click(self.name, lambda explorer: explorer.choose(key))
        kit.on_change(self.range, "value", self._set_range)
        kit.on_change(self.value, "value", self._type)
        kit.on_change(self.slider, "value", self._drag)
        kit.on_change(self.slider, "value_throttled", lambda explorer, _: explorer.end_gesture())

    def _type(self, explorer: Explorer, text: str) -> None:
        self._shown = None  # what was typed must not stay, even if it is refused
        explorer.go(Move({self.key: explorer.view.typed(self.key, text)}))

    def _drag(self, explorer: Explorer, number: float) -> None:
        self._shown = None
        value = float(f"{number:.12g}") * explorer.view.axis(self.key).size
        explorer.go(Move({self.key: value}), gesture=self.key)

    def _set_range(self, explorer: Explorer, text: str) -> None:
        self._shown = None
        ends = re.split(r"\s+to\s+|\.\.+|\u2026|[,;]\s", text.strip())
        if len(ends := ends if len(ends) > 1 else text.split()) != 2:
            raise SettingError(f"Write a range as '0 to 10', not {text!r}.")
        low, high = (explorer.view.typed(self.key, end) for end in ends)
        explorer.change(lambda view: view.with_span(self.key, low, high))

    def sync(self, view: View) -> None:
        key = self.key
        axis, value, span = view.axis(key), view.value(key), view.span(key)
        shown: Any = axis, value, span, key == view.parameter, key in view.parameters
        if shown == self._shown:
            return
        self._shown, (low, high), number = shown, axis.shown(span).tolist(), value / axis.size
        self.value.value = axis.text(value, 7) if math.isfinite(value) else "random"
        self.range.value = f"{low:.6g} to {high:.6g}"
        # The browser would move a value that is out of range for an instant, and report that.
        slider = self.slider
        slider.update(start=min(low, slider.start), end=max(high, slider.end))
        # Sending a value back to the slider that it came from would tug at the user's hand.
        if math.isfinite(number) and abs(slider.value - number) > 1e-9 * (high - low):
            slider.value = number
        slider.value = min(max(slider.value, low), high)
        slider.update(start=low, end=high, step=round_step((high - low) / 200))
        self.name.update(disabled=not shown[4], button_type="success" if shown[3] else "default")


class Dials:
    """Dials are kept when they go out of use, since the browser is slow to make them."""

    def __init__(self, kit: Kit, role: str) -> None:
        self._kit, self._dials = kit, dict[str, Dial]()
        self._keys: list[str] = []
        self.grid = kit.make(GridBox, role, cols=["minmax(0, 1fr)", "7.4em", "8.3em"])

    def sync(self, view: View, keys: list[str]) -> None:
        for key in keys:
            if key not in self._dials:
                self._dials[key] = Dial(self._kit, key)
            self._dials[key].sync(view)
        if keys != self._keys:
            self._keys, cells = keys, list[Any]()
            for row, dial in enumerate(self._dials[key] for key in keys):
                cells += [
                    (part, 2 * row, k) for k, part in enumerate((dial.name, dial.range, dial.value))
                ]
                cells.append((dial.slider, 2 * row + 1, 0, 1, 3))
            self.grid.children = cells


class ParameterControls:
    def __init__(self, kit: Kit) -> None:
        self._dials = Dials(kit, "parameters")
        self._carry = kit.make(CheckboxGroup, "carry", labels=["Carry the state over changes"])
        kit.on_change(self._carry, "active", self._set_carrying)
        go_on = kit.make(Button, "go_on", label="Go on")
        kit.on_click(go_on, Explorer.go_on)
        self.roots = [self._dials.grid, kit.make(Row, "onward", children=[go_on, self._carry])]

    def sync(self, explorer: Explorer) -> None:
        view = explorer.view
        self._dials.sync(view, sorted(view.parameters, key=lambda name: name not in view.frozen))
        self._carry.active = [0] * explorer.carries_on

    def _set_carrying(self, explorer: Explorer, ticked: list[int]) -> None:
        explorer.carries_on = bool(ticked)


class RunControls:
    def __init__(self, kit: Kit) -> None:
        self._duration, self._stimulus, self._start = (Dials(kit, "dials") for _ in range(3))
        self._kind = kit.make(Select, "choice", title="Stimulus", options=[_NONE, *STIMULI])
        self._target = kit.make(Select, "choice", title="added to")
        self._frozen = kit.make(
            MultiChoice, "frozen", title="Held still", placeholder="no variable"
        )
        kit.on_change(self._kind, "value", lambda explorer, _: self._stimulate(explorer))
        kit.on_change(self._target, "value", lambda explorer, _: self._stimulate(explorer))
        kit.on_change(self._frozen, "value", lambda explorer, names: explorer.choose(frozen=names))
        parts = [
            self._duration.grid,
            kit.make(Row, "choices", children=[self._kind, self._target]),
            self._stimulus.grid,
            self._frozen,
            kit.text("heading", "Start"),
            self._start.grid,
        ]
        self.roots = [kit.make(Column, "run", children=parts)]

    def _stimulate(self, explorer: Explorer) -> None:
        kind = None if self._kind.value == _NONE else self._kind.value
        explorer.change(lambda view: view.with_stimulus(kind, self._target.value))

    def sync(self, explorer: Explorer) -> None:
        view, stimulus = explorer.view, explorer.view.stimulus
        self._duration.sync(view, [DURATION])
        self._stimulus.sync(view, view.stimulus_keys)
        self._start.sync(view, list(view.neuron.states))
        self._kind.value = type(stimulus).__name__.lower() if stimulus else _NONE
        target = stimulus.target if stimulus else "I" if "I" in view.parameters else view.parameter
        self._target.update(options=view.parameters, value=target, visible=bool(stimulus))
        self._frozen.update(options=list(view.source.neuron.states), value=list(view.frozen))
