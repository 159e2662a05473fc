"""One browser tab: its controls change an explorer, and a thread keeps its panels in step."""

import logging
import secrets
import threading
import time
from base64 import b64decode
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from bokeh.document import Document
from bokeh.models import Button, CustomJS, FileInput, Row, Select, Spacer

from evolbrian.explorer.calculator import Inquiry, Job
from evolbrian.explorer.charts import Panel
from evolbrian.explorer.page.cards import Card, DiagramCard, StabilityCard
from evolbrian.explorer.page.controls import ParameterControls, RunControls
from evolbrian.explorer.page.editor import Editor
from evolbrian.explorer.page.widgets import Kit
from evolbrian.explorer.state import PANELS, Explorer
from evolbrian.explorer.view import View

_WATCH_MS = 400  # between looks at the model's file
_LATE_SECONDS = 0.2  # past this, a result of values that have since changed is marked as old
_FOLDER = Path(__file__).parent


class Tab:
    """A card is "ready", "partial" while more is to come, "following" a moment behind a drag, or
    "stale" while it shows old results."""

    def __init__(
        self, document: Document, explorer: Explorer, watch: Callable[["Tab"], None], is_heir: bool
    ) -> None:
        self.document, self.explorer, self.is_heir = document, explorer, is_heir
        self.name = secrets.token_urlsafe(9)
        self._due, self._is_closed = threading.Event(), False
        self._states = dict.fromkeys(PANELS, "stale")
        self._revision, self._announced = 0, explorer.view

        self.kit = kit = Kit(lambda: self.explorer, self._after_action)
        self._cards = {name: Card(kit, name) for name in ("course", "phase")}
        self._cards |= {"stability": StabilityCard(kit), "diagram": DiagramCard(kit)}
        self._controls: list[Any] = [ParameterControls(kit), RunControls(kit), Editor(kit)]
        self._caption, self._message = kit.text("caption"), kit.text("message")
        self._signal = Spacer(name="signal", visible=False)
        roots = [self._bar(), self._caption, self._message, self._signal]
        roots += [root for part in (*self._cards.values(), *self._controls) for root in part.roots]
        self._sync()
        self._lay_out(roots)
        document.add_periodic_callback(partial(self._look_around, watch), _WATCH_MS)
        document.on_session_destroyed(lambda context: self.close())
        explorer.listeners.append(self._due.set)
        self._due.set()
        threading.Thread(target=self._paint, name="explorer tab", daemon=True).start()

    def _bar(self) -> Row:
        kit = self.kit
        self._model = kit.make(Select, "model", title="Model")
        kit.on_change(self._model, "value", Explorer.open)
        self._upload = kit.make(FileInput, "upload", title="Open a file\u2026", accept=".toml,.ode")
        self._upload.on_event("file_input_change", lambda event: kit.act(self._open_upload, event))
        self._buttons = {
            label: kit.make(Button, label.lower(), label=label)
            for label in ("Undo", "Redo", "Reset")
        }
        for label, button in self._buttons.items():
            kit.on_click(button, getattr(Explorer, label.lower()))
        return kit.make(Row, "bar", children=[self._model, self._upload, *self._buttons.values()])

    def _open_upload(self, explorer: Explorer, event: Any) -> None:
        if event.filename:
            self._upload.clear()  # so that the same file can be opened again
            explorer.open_upload(b64decode(event.value), event.filename)

    def _lay_out(self, roots: list[Any]) -> None:
        document = self.document
        document.title = "evolbrian explorer"
        document.template = (_FOLDER / "page.html").read_text(encoding="utf-8")
        parts = {kind: (_FOLDER / f"page.{kind}").read_text("utf-8") for kind in ("css", "js")}
        document.template_variables.update(tab=self.name, **parts)
        # Bokeh's own way back would rebuild the page without its layout, and gives up in a minute.
        document.config.update(reconnect_session=False, notify_connection_status=False)
        show = CustomJS(args={"signal": self._signal}, code="explorer.show(signal.tags[0])")
        self._signal.js_on_change("tags", show)
        document.js_on_event("document_ready", show)
        document.js_on_event("connection_lost", CustomJS(code="explorer.reconnect()"))
        with document.models.freeze():
            for root in roots:
                document.add_root(root)

    @property
    def is_connected(self) -> bool:
        context: Any = None if self._is_closed else self.document.session_context
        return bool(context and context.session and context.session.connection_count)

    def show(self, explorer: Explorer) -> None:
        """Follow another explorer."""
        self._leave()
        self.explorer = explorer
        explorer.listeners.append(self._due.set)
        self._due.set()

    def close(self) -> None:
        self._is_closed = True
        self._leave()
        self._due.set()

    def _leave(self) -> None:
        if self._due.set in self.explorer.listeners:
            self.explorer.listeners.remove(self._due.set)

    def _look_around(self, watch: Callable[["Tab"], None]) -> None:
        if self.is_connected:
            watch(self)
        if self.explorer.has_new_file:
            self.kit.act(Explorer.reload)

    def _after_action(self, refusal: str) -> None:
        self._message.text = escape(refusal) and f"<p role=alert>{escape(refusal)}</p>"
        self._announce()
        self._due.set()

    def _announce(self) -> None:
        self._states, self._announced = dict.fromkeys(PANELS, "stale"), self.explorer.view
        self._revision += 1
        self._tell()

    def _tell(self) -> None:
        mistake = self.explorer.work.mistake
        news = {"states": dict(self._states), "revision": self._revision}
        self._signal.tags = [news | {"mistake": mistake and mistake.message}]

    def _sync(self) -> None:
        """Show the explorer's present values in the controls."""
        explorer, work = self.explorer, self.explorer.work
        with self.kit.quietly():
            self._model.update(options=explorer.models, value=explorer.name)
            self._buttons["Undo"].disabled = not (work.past or work.mistake)
            self._buttons["Redo"].disabled = not work.future
            self._caption.update(text=escape(work.view.caption), visible=bool(work.view.caption))
            for part in (*self._controls, *self._cards.values()):
                part.sync(explorer)

    def _paint(self) -> None:
        """Draw the latest view, the time course first. Views that came and went are passed over."""
        calculator = self.explorer.calculator
        while self._due.wait() and not self._is_closed:
            self._due.clear()
            if self.explorer.view is not self._announced:  # a script has changed it
                self._on_page(self._announce)
            view, began = self.explorer.view, time.monotonic()
            missing: list[Job] = []
            for name, build in PANELS.items():
                ask = Inquiry(calculator, waits=False)
                try:
                    panel = build(view, ask)
                except Exception as error:  # one panel's fault must not stop the others
                    logging.getLogger(__name__).exception("The %s panel failed", name)
                    panel = Panel(name, warnings=[f"This panel failed: {error}"])
                missing += ask.missing
                state = "stale" if panel is None else "partial" if ask.missing else "ready"
                self._on_page(partial(self._draw, name, view, panel, state, began))
            calculator.wish(self._due.set, missing)
        calculator.wish(self._due.set, [])

    def _draw(self, name: str, view: View, panel: Panel | None, state: str, began: float) -> None:
        with self.kit.quietly():
            self._cards[name].show(view, panel, is_final=state == "ready")
        if view is self.explorer.view:
            self._states[name] = state
        elif state != "stale" and time.monotonic() - began < _LATE_SECONDS:
            self._states[name] = "following"
        self._tell()
        if name == "course":
            self._sync()

    def _on_page(self, change: Callable[[], None]) -> None:
        """Wait until it has been sent, since more work would hold up the sending."""
        sent = threading.Event()

        def make_change() -> None:
            try:
                change()
            finally:
                self.document.add_next_tick_callback(sent.set)

        if not self._is_closed:
            self.document.add_next_tick_callback(make_change)
        while not (self._is_closed or sent.wait(0.5)):
            pass
