"""Where the one figure is shown: a desktop window, a notebook or a browser."""

import os
import sys
from contextlib import suppress
from typing import Any

from matplotlib import pyplot
from matplotlib.backends import backend_registry
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from evolbrian.errors import BackendError, check_choice, import_extra

from .board import SIZE
from .window import Explorer

HOSTS = ("window", "notebook", "browser")
_DESKTOP = ("qt", "qt5", "qt6", "tk", "gtk3", "gtk4", "wx", "macosx")
_POLL_MS = 40


def choose_host(show: bool | str) -> str | None:
    if isinstance(show, str):
        if (
            check_choice("place to show the explorer", show, HOSTS) == "window"
            and not _has_display()
        ):
            raise BackendError('Matplotlib cannot open a window here: use show="browser".')
        return show
    if not show:
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return "notebook"
    return "window" if _has_display() else "browser"


def _has_display() -> bool:
    try:
        return backend_registry.resolve_backend(pyplot.get_backend())[1] in _DESKTOP
    except (ImportError, RuntimeError):
        return False


def new_figure(host: str | None) -> Figure:
    if host == "window":
        return pyplot.figure(figsize=SIZE, dpi=100)
    figure = Figure(figsize=SIZE, dpi=80 if host == "notebook" else 100)
    if host == "notebook":
        _attach_widget(figure)
    else:
        FigureCanvasAgg(figure)
    return figure


def _attach_widget(figure: Figure) -> None:
    """Give the figure an ipympl canvas, and leave the notebook's other figures as they are."""
    # Importing ipympl selects it. The inline backend only hooks into IPython if loaded before.
    backend = pyplot.get_backend()
    pyplot.switch_backend(backend)
    ipympl = import_extra("ipympl.backend_nbagg", "notebook")
    pyplot.switch_backend(backend)

    class WholeFrames(ipympl.Canvas):  # type: ignore[name-defined]
        """The page skips frames during a drag, which leaves ghosts if they are differences."""

        def get_diff_image(self) -> Any:
            self._force_full = True
            return super().get_diff_image()

    ipympl.FigureManager(WholeFrames(figure), 0)


def show_in(host: str, explorer: Explorer, port: int) -> None:
    if host == "browser":
        _serve(explorer, port)
        return
    canvas: Any = explorer.figure.canvas
    timer = canvas.new_timer(interval=_POLL_MS)
    timer.add_callback(explorer.poll)
    timer.start()
    canvas.mpl_connect("close_event", lambda event: timer.stop())
    canvas.mpl_connect("close_event", lambda event: explorer.close())
    if host == "notebook":
        from IPython.display import display

        canvas.header_visible = canvas.footer_visible = canvas.toolbar_visible = False
        display(canvas)
    else:
        canvas.manager.set_window_title("evolbrian explorer")
        pyplot.show()


def _serve(explorer: Explorer, port: int) -> None:
    from .browser import Server

    with Server(explorer, port) as server, suppress(KeyboardInterrupt):
        print(f"The explorer is at {server.url}")
        if "SSH_CONNECTION" in os.environ:
            number = server.server_port
            print(f"To reach it from your own computer: ssh -L {number}:127.0.0.1:{number} HOST")
        print("Press Ctrl+C to stop.", flush=True)
        server.serve_forever()
    explorer.close()
