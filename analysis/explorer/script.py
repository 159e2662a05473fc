"""A Python script that reproduces a view. Every name and text enters it as a literal."""

from itertools import count
from pathlib import Path
from typing import Any

from brian2 import Quantity

from evolbrian.model.quantities import unit_name
from evolbrian.results.axes import Axis
from evolbrian.storage import replacing, stamp

from .view import View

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


def write_script(view: View, path: Path) -> None:
    neuron = view.neuron
    model = {key: value for key, value in neuron.arguments().items() if _is_given(value)}
    for table in model.keys() & {"parameters", "initial"}:
        model[table] = {
            name: value if isinstance(value, str) else _text(view.axis(name, value), value)
            for name, value in model[table].items()
        }
    choices = {
        "parameter": view.parameter,
        "diagram": view.diagram,
        **dict(zip("xy", view.variables, strict=False)),
        "duration": f"{view.duration * 1e3:.15g}*ms",
        "dt": f"{view.dt * 1e3:.15g}*ms",
        "ranges": {
            name: tuple(_text(axis, end) for end in view.spans[name])
            for name, axis in view.sliders.items()
        },
        "caption": view.caption,
    }
    source = _SCRIPT.format(heading=stamp(KIND), model=_keywords(model), choices=_keywords(choices))
    with replacing(path, KIND) as scratch:
        scratch.write_text(source, encoding="utf-8")


def unused_name() -> Path:
    """A name in the working directory that neither a figure nor a script has."""
    figures = (Path(f"explorer-{number}.png") for number in count(1))
    return next(p for p in figures if not p.exists() and not p.with_suffix(".py").exists())


def _is_given(value: Any) -> bool:
    return isinstance(value, Quantity) or bool(value)


def _text(axis: Axis, value: Any) -> float | str:
    number = float(f"{axis.shown(value):.15g}")
    return f"{number!r}*{axis.unit}".replace("*1/", "/") if axis.unit else number


def _keywords(values: dict[str, Any]) -> str:
    return "\n".join(f"    {name}={_literal(value)}," for name, value in values.items())


def _literal(value: Any) -> str:
    if isinstance(value, Quantity):
        return repr(f"{float(value)!r}*{unit_name(value.dim)}")
    if isinstance(value, dict):
        return "{\n" + "".join(f"        {k!r}: {v!r},\n" for k, v in value.items()) + "    }"
    if isinstance(value, str) and "\n" in value:
        return "(\n" + "".join(f"        {line!r}\n" for line in value.splitlines(True)) + "    )"
    return repr(value)
