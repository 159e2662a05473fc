"""The explorer: what happens when something moves or is clicked."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from evolbrian.errors import EvolbrianError, check_choice
from evolbrian.forms import as_neuron
from evolbrian.model import Neuron
from evolbrian.results.style import save_figure
from evolbrian.storage import PathLike, check_output, user_path

from .background import Background
from .board import PLOTS, Board
from .layers import Layers
from .presets import PRESETS, view_of
from .results import Calculator, Outcome, Overview
from .script import KIND, unused_name, write_script
from .view import DIAGRAMS, View

_REST_SECONDS = 0.15  # slow work starts when nothing has moved for this long
_SLOW_OPERATIONS = 3e6  # a time course that takes more follows in the background


class Explorer:
    """A figure of linked panels. Whatever shows it calls `poll` a few times a second.

    Attributes:
        figure: The Matplotlib figure.
        view: The present choices; `view.neuron` has the values of the sliders.
        snapshot: The time course and the equilibria that are shown.
        overview: The numbers of the diagram, or None before they are ready.
    """

    def __init__(self, figure: Figure, view: View, preset: str | None = None) -> None:
        self.figure, self.preset = figure, preset
        self._slow: Background[Overview | Outcome] = Background()
        self.layers = Layers(figure, lambda: self.board.regions())
        self._load(view)

    def _load(self, view: View) -> None:
        self._slow.cancel()
        self.view, self._first = view, view.neuron
        self.calculator = Calculator(view)
        self._course_is_slow = view.steps * self.calculator.stepper.operations > _SLOW_OPERATIONS
        self.snapshot = self.calculator.snapshot(view, self.calculator.outcome(view))
        self.overview: Overview | None = None
        self._moved: set[str] = set()  # and not yet drawn
        self._stale = {"overview"}
        self._rested_since = 0.0
        actions = {"Reset": self.reset, "Diagram": self._next_diagram, "Save": self._save_here}
        if self.preset:
            actions |= {
                "< Model": partial(self._step_preset, -1),
                "Model >": partial(self._step_preset, 1),
            }
        plane = self.calculator.plane
        self.board = Board(self.figure, view, plane, self.snapshot, self._on_slider, actions)
        self.sliders = self.board.controls.sliders
        # The canvas holds methods weakly, but a notebook keeps nothing except the figure.
        self._clicks = self.figure.canvas.mpl_connect(
            "button_press_event", lambda e: self._on_click(e)
        )
        self._draw_all()

    def __repr__(self) -> str:
        return f"<Explorer of {self.view.neuron.name}>"

    def set(self, **values: Any) -> None:
        """Move sliders, or set initial values. Values have their units."""
        neuron = self.view.neuron.with_parameters(**values)
        self._change(as_neuron(neuron), values.keys())
        self._draw_moves()

    def reset(self) -> None:
        self._change(self._first, [*self.view.sliders, *self._first.states])
        self._draw_moves()

    def choose(self, parameter: str | None = None, diagram: str | None = None) -> None:
        """Change the parameter or the kind of the diagram."""
        view = self.view
        view.diagram = check_choice("diagram", diagram or view.diagram, DIAGRAMS)
        if parameter not in (None, view.parameter):
            view.parameter = check_choice("parameter", parameter, view.sliders)
            self.overview = None
            self._stale.add("overview")
            self._slow.cancel()
        self._draw_all()

    def poll(self, wait: bool = False) -> None:
        """Draw what is ready, and start what is due. With `wait`, until every panel is current."""
        self._draw_moves()
        is_resting = time.monotonic() - self._rested_since > _REST_SECONDS
        while wait or is_resting:
            if not self._slow.is_busy and self._stale - {"limits"}:
                job = (
                    self.calculator.outcome if "course" in self._stale else self.calculator.overview
                )
                self._slow.start(partial(job, replace(self.view)))
            result = self._slow.take(wait)
            if isinstance(result, Outcome):
                self._stale.discard("course")
                self.snapshot = replace(self.snapshot, outcome=result)
            elif isinstance(result, Overview):
                self._stale.discard("overview")
                self.overview = result
            elif not (self._stale == {"limits"} and (wait or not self._is_dragging)):
                return
            self._draw_all()

    @property
    def is_busy(self) -> bool:
        return bool(self._stale or self._moved)

    def save(self, path: PathLike) -> tuple[Path, Path]:
        """Write the figure, and beside it a script of the same name that reproduces the view."""
        script = user_path(path).with_suffix(".py")
        check_output(script, KIND)
        self.save_figure(path)
        write_script(self.view, script)
        return Path(path), script

    def save_figure(self, path: PathLike) -> None:
        self.poll(wait=True)
        self.board.fit(self.snapshot, self.overview)
        self.board.show(self.snapshot, is_stale=False)
        try:
            self.board.show_buttons(False)
            save_figure(self.figure, path)
        finally:
            self.board.show_buttons(True)
            self.figure.canvas.draw()

    def close(self) -> None:
        self._slow.cancel()

    @property
    def _is_dragging(self) -> bool:
        return any(slider.drag_active for slider in self.sliders.values())

    def _change(self, neuron: Neuron, names: Iterable[str]) -> None:
        self.view.neuron = neuron
        self._moved |= {PLOTS, *names}
        stale = {"course"} if self._course_is_slow else set()
        if set(names) != {self.view.parameter}:
            stale.add("overview")
        if stale:
            self._stale |= stale
            self._slow.cancel()
        self.board.say(None)

    def _on_slider(self, name: str, shown: float) -> None:
        axis = self.view.sliders[name]
        try:
            neuron = self.view.neuron.with_parameters(**{name: axis.quantity(shown * axis.size)})
            self._change(neuron, [name])
        except EvolbrianError as error:
            self._moved |= {PLOTS, name}
            self.board.say(str(error))
        # Moves that queued up during the last redraw are drawn as one, by the next poll.
        if not self._is_dragging or time.monotonic() - self._rested_since > 0.005:
            self._draw_moves()

    def _draw_moves(self) -> None:
        if not self._moved:
            return
        with self._slow.paused():
            outcome = self.snapshot.outcome
            if not self._course_is_slow:
                outcome = self.calculator.outcome(self.view)
            self.snapshot = self.calculator.snapshot(self.view, outcome)
            if not self.board.holds(self.snapshot):
                self._stale.add("limits")
            for name in self._moved & self.sliders.keys():
                self.board.controls.show_value(name)
            self.board.show(self.snapshot, bool(self._stale - {"limits"}))
            self.layers.redraw(self._moved)
        self._moved, self._rested_since = set(), time.monotonic()

    def _draw_all(self) -> None:
        self._stale.discard("limits")
        with self._slow.paused():
            self.board.fit(self.snapshot, self.overview)
            self.board.show(self.snapshot, bool(self._stale))
            self.figure.canvas.draw()

    def _on_click(self, event: Any) -> None:
        board = self.board
        if event.button != 1 or self.figure.canvas.widgetlock.locked():  # by zooming or panning
            return
        if event.inaxes is board.diagram.ax:
            self._on_slider(self.view.parameter, event.xdata)
        elif event.inaxes is board.phase.ax:
            place = zip(board.shown, (event.xdata, event.ydata), strict=False)
            try:
                self.set(**{axis.name: axis.quantity(at * axis.size) for axis, at in place})
            except EvolbrianError as error:
                self._say(str(error))
        elif name := board.controls.name_under(event):
            self.choose(name)

    def _say(self, text: str) -> None:
        self.board.say(text)
        self.layers.redraw([PLOTS])

    def _next_diagram(self) -> None:
        self.choose(diagram=DIAGRAMS[(DIAGRAMS.index(self.view.diagram) + 1) % len(DIAGRAMS)])

    def _step_preset(self, step: int) -> None:
        names = list(PRESETS)
        self.preset = names[(names.index(str(self.preset)) + step) % len(names)]
        self.board.controls.disconnect()
        self.figure.canvas.mpl_disconnect(self._clicks)
        self._load(view_of(self.preset))

    def _save_here(self) -> None:
        try:
            figure, script = self.save(unused_name())
            self._say(f"Saved {figure} and {script} in {Path.cwd()}")
        except EvolbrianError as error:
            self._say(str(error))
