"""The model's text, with a mistake shown beside its line."""

from html import escape

from bokeh.models import Button, Column, CustomJS, Row, TextAreaInput, TextInput

from evolbrian.explorer.page.widgets import Kit
from evolbrian.explorer.state import Explorer
from evolbrian.storage import user_path

_GROW = """
text.rows = text.value_input.split("\\n").length + 1
numbers.text = Array.from({length: text.rows - 1}, (_, k) => k + 1).join("\\n")
"""


class Editor:
    def __init__(self, kit: Kit) -> None:
        self._text = kit.make(TextAreaInput, "code", title="Equations", max_length=None)
        self._numbers, self._mistake = kit.text("numbers"), kit.text("mistake")
        self._path = kit.make(
            TextInput, "path", title="File", placeholder="path of a file to follow"
        )
        kit.on_change(self._text, "value", Explorer.edit)
        kit.on_change(self._path, "value", self._follow)
        grow = CustomJS(args={"text": self._text, "numbers": self._numbers}, code=_GROW)
        self._text.js_on_change("value_input", grow)
        # The text is applied when it loses the focus, which a click on this button brings about.
        apply = kit.make(Button, "apply", label="Apply (Ctrl+Enter)")
        self._sheet = kit.make(Column, "sheet", children=[self._numbers, self._text, self._mistake])
        self.roots = [self._sheet, kit.make(Row, "editing", children=[apply, self._path])]

    def _follow(self, explorer: Explorer, path: str) -> None:
        if path.strip():
            explorer.open(user_path(path.strip()))

    def sync(self, explorer: Explorer) -> None:
        work, mistake = explorer.work, explorer.work.mistake
        text = (mistake or work.view.source).text
        if text.rstrip() != self._text.value.rstrip():
            count = text.count("\n") + 1
            self._text.update(value=text, rows=count + 1)
            self._numbers.text = "\n".join(map(str, range(1, count + 1)))
        self._path.value = str(work.file or "")
        self._sheet.styles = {"--line": str(mistake.line if mistake else -9)}
        self._mistake.visible = mistake is not None
        if mistake:
            self._mistake.text = (
                f"<b>Line {mistake.line}.</b> {escape(mistake.message)} "
                "<i>The panels still show the last good model.</i>"
            )
