"""The interactive explorer."""

from typing import Any

from evolbrian.errors import check_integer
from evolbrian.forms import Model, Values

from .hosts import choose_host, new_figure, show_in
from .presets import preset_name, view_of
from .window import Explorer

__all__ = ["Explorer", "explore"]


def explore(
    model: Model = "fitzhugh-nagumo",
    parameter: str | None = None,
    *,
    parameters: Values | None = None,
    ranges: Values | None = None,
    x: str | None = None,
    y: str | None = None,
    duration: Any = None,
    dt: Any = None,
    diagram: str | None = None,
    caption: str | None = None,
    show: bool | str = True,
    port: int = 0,
) -> Explorer:
    """Open a model with a slider for each parameter, and panels that follow them.

    Args:
        model: A preset's name, or any model that `continuation` takes.
        parameter: The parameter of the diagram; by default the input current.
        parameters: Values that replace or complete the model's.
        ranges: `(low, high)` of sliders by name.
        x, y: The variables to show; by default the first two.
        duration: The length of the time course.
        dt: Its time step; by default the model's own, or else one at which it is stable.
        diagram: "bifurcation", "frequency" or "set point".
        caption: A line of text above the panels.
        show: "window", "notebook", "browser", True for whichever suits, or False for none.
        port: For the browser; by default any free one.
    """
    choices = {"parameter": parameter, "ranges": ranges, "x": x, "y": y, "duration": duration}
    view = view_of(model, parameters, **choices, dt=dt, diagram=diagram, caption=caption)
    check_integer("port", port, 0)
    host = choose_host(show)
    explorer = Explorer(new_figure(host), view, preset_name(model))
    if host is not None:
        show_in(host, explorer, port)
    return explorer
