"""The interactive explorer. `state` holds all that it knows, and `page` only shows that."""

from collections.abc import Iterable
from typing import Any

from evolbrian.errors import check_integer
from evolbrian.explorer.hosts import choose_host, show_in
from evolbrian.explorer.state import Explorer
from evolbrian.forms import Model, Values

__all__ = ["Explorer", "explore"]


def explore(
    model: Model = "fitzhugh-nagumo",
    parameter: str | None = None,
    *,
    parameters: Values | None = None,
    ranges: Values | None = None,
    x: str | None = None,
    y: str | None = None,
    frozen: Iterable[str] | None = None,
    stimulus: Any = None,
    duration: Any = None,
    dt: Any = None,
    diagram: str | None = None,
    second: str | None = None,
    slow: str | None = None,
    zoom: Values | None = None,
    focus: tuple[Any, ...] | None = None,
    caption: str | None = None,
    show: bool | str = True,
    port: int = 0,
) -> Explorer:
    """Open a model on a page, with a control for each value and panels that follow them.

    Args:
        model: A preset's name, or any model that `continuation` takes.
        parameter: The parameter of the diagram; by default the input current.
        parameters: Values that replace or complete the model's, and where variables start.
        ranges: `(low, high)` of sliders by name.
        x, y: The variables to show; by default the first two.
        frozen: State variables to hold still, as parameters.
        stimulus: A `Step`, `Ramp`, `Sine` or `Noise` for the time course.
        duration: The length of the time course.
        dt: Its time step, as for `simulate`.
        diagram: "bifurcation", "frequency", "set point", "eigenvalues", "two parameters" or
            "fast-slow".
        second, slow: The other of the two parameters, and the slow variable.
        zoom, focus: As a saved script has them: limits by axis, and whose stability is shown.
        caption: A line of text above the panels.
        show: "notebook" for the cell's output, "window" to open a browser, "browser" to print
            the address, True for whichever suits, or False for none.
        port: For the page; by default any free one.
    """
    choices = {"parameter": parameter, "second": second, "slow": slow, "diagram": diagram}
    choices |= {"x": x, "y": y, "caption": caption}
    run = {"frozen": frozen, "stimulus": stimulus, "duration": duration, "dt": dt}
    check_integer("port", port, 0)
    host = choose_host(show)
    explorer = Explorer(model, parameters, ranges=ranges, zoom=zoom, focus=focus, **choices, **run)
    if host is not None:
        show_in(host, explorer, port)
    return explorer
