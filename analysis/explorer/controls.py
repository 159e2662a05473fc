"""The column of sliders and buttons."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Bbox
from matplotlib.widgets import Button, Slider

from evolbrian.results import style

from .view import View

WIDTH = 0.245  # of the figure
ROWS = 14
_TOP, _ROW = 0.86, 0.049
_BACKGROUND, _BUTTON = "#f3f5f7", "#dfe4e9"


class _QuietSlider(Slider):
    drawon = False  # the explorer redraws only what has changed


class Controls:
    """Sliders work in the units that are shown. A long list of them is split into pages."""

    def __init__(
        self,
        figure: Figure,
        view: View,
        on_move: Callable[[str, float], None],
        actions: dict[str, Callable[[], None]],
    ) -> None:
        self.figure, self.view, self.page = figure, view, 0
        figure.add_artist(Rectangle((0, 0), WIDTH, 1, color=_BACKGROUND, lw=0, zorder=-1))
        self.sliders: dict[str, Slider] = {}
        self.rows: dict[str, Bbox] = {}  # in fractions of the figure
        for number, (name, axis) in enumerate(view.sliders.items()):
            bottom = _TOP - _ROW * (number % ROWS + 1)
            self.rows[name] = Bbox.from_bounds(0, bottom, WIDTH, _ROW)
            slider = _QuietSlider(
                figure.add_axes((0.018, bottom + 0.004, WIDTH - 0.036, 0.02)),
                name,
                *axis.shown(view.spans[name]),
                valinit=axis.shown(view.values[name]),
                initcolor="none",
                track_color="#d5dae0",
                handle_style={"size": 9, "edgecolor": style.INK},
            )
            for text, x, side in ((slider.label, 0, "left"), (slider.valtext, 1, "right")):
                text.set(position=(x, 1.08), ha=side, va="bottom", fontsize=9.5, parse_math=False)
            slider.on_changed(partial(on_move, name))
            self.sliders[name] = slider
            for artist in self.artists(name):
                artist.set_animated(True)
        if len(self.sliders) > ROWS:
            actions = actions | {"More": self._turn_page}
        self.buttons = {
            label: self._button(n, label, action)
            for n, (label, action) in enumerate(actions.items())
        }
        self.show()

    def _button(self, number: int, label: str, action: Callable[[], None]) -> Button:
        row, column = divmod(number, 3)
        ax = self.figure.add_axes((0.018 + 0.072 * column, 0.115 - 0.048 * row, 0.065, 0.038))
        ax.spines[:].set_visible(False)
        button = Button(ax, label, color=_BUTTON, hovercolor=_BUTTON, useblit=False)
        button.label.set_fontsize(9.5)
        button.on_clicked(lambda event: action())
        return button

    def _turn_page(self) -> None:
        self.page = (self.page + 1) % -(-len(self.sliders) // ROWS)
        self.show()
        self.figure.canvas.draw()

    def artists(self, name: str) -> list[Artist]:
        ax = self.sliders[name].ax
        return [*ax.patches, *ax.lines, *ax.texts] if ax.get_visible() else []

    def show(self) -> None:
        for number, (name, slider) in enumerate(self.sliders.items()):
            slider.ax.set_visible(number // ROWS == self.page)
            slider.set_active(slider.ax.get_visible())
            is_main = name == self.view.parameter
            slider.poly.set_color(style.GREEN if is_main else style.BLUE)
            slider.label.set_fontweight("bold" if is_main else "normal")
            self.show_value(name)

    def show_value(self, name: str) -> None:
        slider, axis, value = self.sliders[name], self.view.sliders[name], self.view.values[name]
        slider.eventson = False
        slider.set_val(axis.shown(value))
        slider.eventson = True
        slider.valtext.set_text(axis.text(value, 4))

    def name_under(self, event: Any) -> str | None:
        """The parameter whose name the mouse is on."""
        shown = (name for name, slider in self.sliders.items() if slider.active)
        return next((name for name in shown if self.sliders[name].label.contains(event)[0]), None)

    def disconnect(self) -> None:
        for widget in (*self.sliders.values(), *self.buttons.values()):
            widget.disconnect_events()
