"""A Python script that reproduces a view. Every name and text enters it as a literal."""

from typing import Any

from brian2 import Quantity

from evolbrian.explorer.view import DURATION, STIMULUS, View
from evolbrian.model.model_text import plain_arguments, written_value
from evolbrian.results.axes import TIME, Axis
from evolbrian.storage import stamp

KIND = "view"
_SCRIPT = '''"""{heading}

Run it to draw the figure again, or with --show to carry on exploring.
"""

import sys
from pathlib import Path

import evolbrian as eb

neuron = eb.Neuron(
{model}
)
explorer = eb.explore(
    neuron,
{choices}
    show="--show" in sys.argv,
)
if "--show" not in sys.argv:
    explorer.save_figure(Path(__file__).with_suffix(".redrawn.png"))
'''


def script_text(view: View) -> str:
    spans = {key: span for key, span in view.spans.items() if "." not in key}
    choices = {
        "parameters": {name: _text(view.axis(name), x) for name, x in view.changes.items()},
        "parameter": view.parameter,
        "second": view.second,
        "slow": view.slow,
        "diagram": view.diagram,
        **dict(zip("xy", view.variables, strict=False)),
        "frozen": list(view.frozen),
        "duration": _text(view.axis(DURATION), view.duration),
        "dt": view.dt and _text(TIME, view.dt),
        "ranges": {n: tuple(_text(view.axis(n), x) for x in span) for n, span in spans.items()},
        "zoom": {key: tuple(map(float, span)) for key, span in view.zoom.items()},
        "focus": view.focus and (view.focus.kind, *map(float, view.focus[1:])),
        "caption": view.caption,
    }
    lines = _keywords({name: value for name, value in choices.items() if value})
    if view.stimulus:
        values = (
            f"{key.removeprefix(STIMULUS)}={_text(view.axis(key), view.value(key))!r}"
            for key in view.stimulus_keys
        )
        call = f"{', '.join(values)}, target={view.stimulus.target!r}"
        lines += f"\n    stimulus=eb.{type(view.stimulus).__name__}({call}),"
    model = _keywords(plain_arguments(view.source.neuron))
    return _SCRIPT.format(heading=stamp(KIND), model=model, choices=lines)


def _text(axis: Axis, value: float) -> Any:
    return written_value(Quantity(value, dim=axis.dimensions, force_quantity=True), axis.unit)


def _keywords(values: dict[str, Any]) -> str:
    return "\n".join(f"    {name}={_literal(value)}," for name, value in values.items())


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{\n" + "".join(f"        {k!r}: {v!r},\n" for k, v in value.items()) + "    }"
    if isinstance(value, str) and "\n" in value:
        return "(\n" + "".join(f"        {line!r}\n" for line in value.splitlines(True)) + "    )"
    return repr(value)
