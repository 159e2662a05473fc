"""Where the one page is shown: in a notebook's cell, or in a browser."""

import os
import sys
import threading
import webbrowser
from contextlib import closing, suppress

from evolbrian.errors import check_choice
from evolbrian.explorer.state import Explorer

HOSTS = ("window", "notebook", "browser")
_NOTEBOOK_HEIGHT = 700


def choose_host(show: bool | str) -> str | None:
    if isinstance(show, str):
        return check_choice("place to show the explorer", show, HOSTS)
    if not show:
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return "notebook" if hasattr(shell, "kernel") else "window"


def show_in(host: str, explorer: Explorer, port: int) -> None:
    from evolbrian.explorer.page.server import Server

    server = Server(explorer, port)
    tunnel = f"ssh -L {server.port}:127.0.0.1:{server.port} HOST"
    if "SSH_CONNECTION" in os.environ:
        print(f"To reach the explorer from your own computer: {tunnel}")
    if host == "notebook":
        from IPython.display import IFrame, display

        display(IFrame(server.url, "100%", _NOTEBOOK_HEIGHT))
        return
    with closing(explorer), suppress(KeyboardInterrupt):
        print(f"The explorer is at {server.url}\nPress Ctrl+C to stop.", flush=True)
        # With no display, `webbrowser` would start a text browser in this terminal.
        if host == "window" and (sys.platform != "linux" or _has_display()):
            threading.Thread(target=webbrowser.open, args=[server.ticket()], daemon=True).start()
        server.wait()


def _has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
