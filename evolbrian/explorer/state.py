"""The explorer without its page: the models that are open, their views, and what changes them."""

import copy
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from evolbrian.dynamics.units import check_known
from evolbrian.errors import DataError, EvolbrianError, SettingError, check_choice
from evolbrian.explorer import jobs
from evolbrian.explorer.calculator import Calculator, Inquiry
from evolbrian.explorer.charts import Panel
from evolbrian.explorer.diagram_panels import diagram
from evolbrian.explorer.presets import PRESETS, preset_name
from evolbrian.explorer.run_panels import phase_plane, stability, time_course
from evolbrian.explorer.source import Mistake, Source, file_of, text_of
from evolbrian.explorer.view import Move, View, first_view, revised
from evolbrian.forms import Model, Values
from evolbrian.model.model_file import MAX_BYTES
from evolbrian.model.quantities import as_quantity
from evolbrian.storage import PathLike

PANELS: dict[str, Callable[[View, Inquiry], Panel | None]] = {
    "course": time_course,
    "phase": phase_plane,
    "diagram": diagram,
    "stability": stability,
}
_UNDO_STEPS = 200


@dataclass(frozen=True)
class Work:
    """One model's view, with those before and after it."""

    opening: View
    view: View
    past: tuple[View, ...] = ()
    future: tuple[View, ...] = ()
    mistake: Mistake | None = None
    file: Path | None = None
    written: int | None = None  # when the file was last changed


def source_of(model: Model, parameters: Values | None = None) -> Source:
    return _preset_source(name) if (name := preset_name(model)) else Source.of(model, parameters)


@cache
def _preset_source(name: str) -> Source:
    """One for all tabs, which can then share their results."""
    make = PRESETS[name].make
    return Source.of(make() if make else name)


def _new_work(model: Model, parameters: Values | None, choices: dict[str, Any]) -> Work:
    """A preset has the given choices in place of its own."""
    values, given = dict(parameters or {}), {k: v for k, v in choices.items() if v is not None}
    if preset := PRESETS.get(preset_name(model) or ""):
        values, own = preset.values | values, dict(preset.choices)
        if isinstance(given.get("ranges"), dict):
            given["ranges"] = own["ranges"] | given["ranges"]
        if own.get("second") == given.get("parameter"):
            own.pop("second", None)
        given = own | given
    file = file_of(model)
    written = _written(file)
    view = first_view(source_of(model, parameters), values, **given)
    return Work(view, view, file=file and file.absolute(), written=written)


def _written(file: Path | None) -> int | None:
    try:
        return file.stat().st_mtime_ns if file else None
    except OSError:
        return None


class Explorer:
    """What `explore` returns. Its methods do what the page's controls do, and the page follows.

    Attributes:
        view: The present choices; `view.neuron` is the model with the values of the sliders.
        url: The address of the page, if it is shown.
    """

    def __init__(self, model: Model, parameters: Values | None = None, **choices: Any) -> None:
        self.calculator = Calculator()
        self.url: str | None = None
        self.carries_on = False  # whether each change starts from the end of the run before it
        self.listeners: list[Callable[[], None]] = []
        self.closers: list[Callable[[], None]] = [self.calculator.close]
        work = _new_work(model, parameters, choices)
        self.name = preset_name(model) or _unlike_presets(work)
        self._works, self._gesture = {self.name: work}, None
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<Explorer of {self.view.neuron.name}>"

    @property
    def work(self) -> Work:
        return self._works[self.name]

    @property
    def view(self) -> View:
        return self.work.view

    @property
    def models(self) -> list[str]:
        """The user's own, and then the presets."""
        return [*(name for name in self._works if name not in PRESETS), *PRESETS]

    def panel(self, name: str) -> Panel:
        """All that "course", "phase", "stability" or "diagram" shows, once it is worked out."""
        panel = PANELS[check_choice("panel", name, PANELS)](self.view, Inquiry(self.calculator))
        if panel is None:
            raise SettingError("The explorer was closed.")
        return panel

    def set(self, **values: Any) -> None:
        """Set parameters, or where state variables start. Values have their units."""
        neuron = self.view.neuron
        for name, value in values.items():
            check_known(neuron, name)
            if as_quantity(name, value, neuron.dimensions(name), SettingError).ndim:
                raise SettingError(f"{name} must be one value, not an array.")
        self.go(Move({name: float(as_quantity(name, value)) for name, value in values.items()}))

    def go(self, move: Move, gesture: Hashable = None) -> None:
        """Moves of one `gesture`, such as a drag, are undone together."""

        def moved(view: View) -> View:
            is_start = move.values.keys() & set(view.neuron.states)
            last = self._last_state(view) if self.carries_on and not is_start else {}
            view = view.with_values({**last, **move.values})
            return replace(view, focus=move.focus) if move.focus else view

        self.change(moved, gesture)

    def go_on(self) -> None:
        """Start where the run ended."""
        self.go(Move(self._last_state(self.view, waits=True)))

    def _last_state(self, view: View, waits: bool = False) -> dict[str, float]:
        """Empty while the run is not known, as in the middle of a drag: its start then stands."""
        job = jobs.course(view)
        course = (
            self.calculator.result(job) if waits or not job.lane else self.calculator.known(job)
        )
        if not isinstance(course, jobs.Course) or course.failure:
            return {}
        return {name: float(trace[-1]) for name, trace in course.traces.items()}

    def choose(self, parameter: str | None = None, diagram: str | None = None, **more: Any) -> None:
        """Change what is shown. `more` are `second`, `slow`, `x`, `y` and `frozen`."""
        given = {"parameter": parameter, "diagram": diagram, **more}
        for role in more:
            check_choice("choice", role, ("second", "slow", "x", "y", "frozen"))
        self.change(lambda view: view.choosing(**{k: v for k, v in given.items() if v is not None}))

    def change(self, changed: Callable[[View], View], gesture: Hashable = None) -> None:
        with self._working() as work:
            view, is_same_gesture = changed(work.view), gesture and gesture == self._gesture
            past = work.past if is_same_gesture else (*work.past[-_UNDO_STEPS:], work.view)
            self._put(replace(work, view=view, past=past, future=()), gesture)

    def end_gesture(self) -> None:
        self._gesture = None

    def undo(self) -> None:
        with self._working() as work:
            if work.mistake:
                self._put(replace(work, mistake=None))
            elif work.past:
                future = (work.view, *work.future)
                self._put(replace(work, view=work.past[-1], past=work.past[:-1], future=future))

    def redo(self) -> None:
        with self._working() as work:
            if work.future:
                past = (*work.past, work.view)
                self._put(replace(work, view=work.future[0], past=past, future=work.future[1:]))

    def reset(self) -> None:
        """Go back to how the model was opened. That too can be undone."""
        with self._working() as work:
            self.carries_on = False
            past = (*work.past, work.view)
            self._put(replace(work, view=work.opening, past=past, future=(), mistake=None))

    def open(self, model: Model) -> None:
        """Show another model. One that was open before is as it was left."""
        with self._working():
            name = model if isinstance(model, str) and model in self._works else preset_name(model)
            if name not in self._works:
                work = _new_work(model, None, {})
                name = name or self._free_name(work)
                self._works[name] = work
            self.name, self._gesture = str(name), None

    def open_upload(self, content: bytes, file_name: str) -> None:
        """A file with a mistake goes to the editor, in place of the present model's text."""
        with self._working() as work:
            try:
                view = first_view(Source.read(content, file_name), {})
            except EvolbrianError as error:
                mistake = Mistake.found(text_of(content[:MAX_BYTES]), file_name, error, "")
                self._put(replace(work, mistake=mistake))
                return
            name = self._free_name(Work(view, view))
            self._works[name], self.name = Work(view, view), name

    def _free_name(self, work: Work) -> str:
        """Opening a file again replaces nothing."""
        name = _unlike_presets(work)
        names = (name, *(f"{name} ({count})" for count in range(2, len(self._works) + 3)))
        return next(name for name in names if name not in self._works)

    def edit(self, text: str) -> None:
        """Use these equations. After a mistake, which `work.mistake` holds, the model stays."""
        with self._working() as work:
            file_name = (work.mistake or work.view.source).file_name
            self._revise(text.encode(errors="replace"), file_name)

    @property
    def has_new_file(self) -> bool:
        return _written(self.work.file) not in (None, self.work.written)

    def reload(self) -> None:
        """Read the model's file again."""
        with self._working() as work:
            if work.file is None:
                return
            self._put(replace(work, written=_written(work.file)))
            try:
                with work.file.open("rb") as file:
                    content = file.read(MAX_BYTES + 1)
            except OSError as error:
                raise DataError(f"Cannot read {work.file}: {error.strerror}.") from None
            if source := self._revise(content, work.file.name):
                self._put(replace(self.work, opening=revised(work.opening, source)))

    def _revise(self, content: bytes, file_name: str) -> Source | None:
        try:
            source = Source.read(content, file_name)
            self.change(lambda view: revised(view, source))
        except EvolbrianError as error:
            mistake = Mistake.found(text_of(content), file_name, error, self.view.source.text)
            self._put(replace(self.work, mistake=mistake))
            return None
        self._put(replace(self.work, mistake=None))
        return source

    def fork(self, from_the_start: bool = False) -> "Explorer":
        """An explorer of its own for another tab. It shares results, which never change."""
        with self._lock:
            other = copy.copy(self)
            other.listeners, other._lock = [], threading.RLock()
            other._works = dict(self._works)
        if from_the_start:
            other.name, work = next(iter(other._works.items()))
            other._works = {
                other.name: Work(work.opening, work.opening, file=work.file, written=work.written)
            }
            other.carries_on = False
        return other

    def take_over(self, other: "Explorer") -> None:
        with self._working():
            self._works, self.name, self.carries_on = other._works, other.name, other.carries_on

    def save(self, path: PathLike) -> tuple[Path, Path]:
        """Write the figure, and beside it a script of the same name that reproduces the view."""
        from evolbrian.explorer.exports import save_view

        return save_view(self.view, self.calculator, path, self.work.file)

    def save_figure(self, path: PathLike) -> None:
        from evolbrian.explorer.exports import write_figure

        write_figure(self.view, self.calculator, path)

    def close(self) -> None:
        """Stop the page, and any work for it."""
        while self.closers:
            self.closers.pop()()

    @contextmanager
    def _working(self) -> Iterator[Work]:
        with self._lock:
            yield self.work
        for listener in list(self.listeners):
            listener()

    def _put(self, work: Work, gesture: Any = None) -> None:
        self._works[self.name], self._gesture = work, gesture


def _unlike_presets(work: Work) -> str:
    source = work.view.source
    name = source.neuron.name if source.file_name == "model.toml" else source.file_name
    return f"{name} (yours)" if name.lower() in PRESETS else name
