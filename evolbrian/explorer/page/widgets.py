"""Bokeh's widgets in the page's style, wired to the explorer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bokeh.models import Div, InlineStyleSheet, Select

from evolbrian.errors import EvolbrianError
from evolbrian.explorer.state import Explorer

type Action = Callable[..., Any]  # takes the explorer, and then the new value if there is one


class Kit:
    """`after_action` gets the reason for which an action was refused, or empty text."""

    def __init__(
        self, explorer: Callable[[], Explorer], after_action: Callable[[str], None]
    ) -> None:
        self._explorer, self._after_action = explorer, after_action
        self._style = InlineStyleSheet(
            css=Path(__file__).with_name("widgets.css").read_text("utf-8")
        )
        self._is_quiet = False

    def make(self, kind: Any, role: str, **properties: Any) -> Any:
        """`role` is its name, and its class in the style sheet."""
        look = {"stylesheets": [self._style], "css_classes": [role], "margin": 0}
        return kind(name=role, **look | properties)

    def text(self, role: str, text: str = "") -> Div:
        """Whatever goes into it must be escaped."""
        return self.make(Div, role, text=text, disable_math=True)

    def chooser(self, role: str, title: str) -> Select:
        """A list for one of the choices of `Explorer.choose`."""
        select = self.make(Select, "choice", title=title)
        self.on_change(select, "value", lambda explorer, name: explorer.choose(**{role: name}))
        return select

    def act(self, action: Action, *arguments: Any) -> None:
        if self._is_quiet:
            return
        try:
            action(self._explorer(), *arguments)
        except EvolbrianError as error:
            self._after_action(str(error))
        except Exception as error:  # the page must not be left waiting
            self._after_action(f"That failed with {error!r}.")
            raise
        else:
            self._after_action("")

    def on_change(self, widget: Any, attribute: str, action: Action) -> None:
        widget.on_change(attribute, lambda attr, old, new: self.act(action, new))

    def on_click(self, button: Any, action: Action) -> None:
        button.on_click(lambda: self.act(action))

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """What the page itself does to its widgets is no action of the user."""
        was_quiet, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = was_quiet
