"""Show the explorer's figure in a browser, for machines with no display.

The page posts mouse events and gets the picture back. The server listens on loopback only, and
answers nothing without the secret in its address, so other users and pages cannot drive it.
"""

import io
import json
import secrets
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backend_bases import MouseButton, MouseEvent
from PIL import Image

from evolbrian.errors import BackendError

from .window import Explorer

_HOSTS = ("127.0.0.1", "localhost")
_EVENTS = {
    "down": "button_press_event",
    "move": "motion_notify_event",
    "up": "button_release_event",
}
_MAX_REQUEST = 1024
_WIDTHS = (800, 1950)  # of the picture, in pixels
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'",
}


class Server(ThreadingHTTPServer):
    def __init__(self, explorer: Explorer, port: int = 0) -> None:
        self.explorer, self.lock = explorer, threading.Lock()
        self.secret_path = f"/{secrets.token_urlsafe(24)}/"
        try:
            super().__init__((_HOSTS[0], port), _Handler)
        except (OSError, OverflowError) as error:
            raise BackendError(f"Cannot listen on port {port}: {error}.") from None
        self.url = f"http://{_HOSTS[0]}:{self.server_port}{self.secret_path}"

    def answer(self, kind: str, x: float, y: float, width: float, frame: int) -> tuple[bytes, int]:
        """Apply an event at fractions of the figure. Gives the picture if it is not `frame`."""
        explorer, figure = self.explorer, self.explorer.figure
        canvas: Any = figure.canvas
        with self.lock:
            if kind == "resize":
                dpi = round(np.clip(width, *_WIDTHS) / figure.get_figwidth())
                if dpi != figure.dpi:
                    figure.set_dpi(dpi)
                    canvas.draw()
            elif kind in _EVENTS:
                across, up = figure.transFigure.transform((x, 1 - y))
                event = MouseEvent(_EVENTS[kind], canvas, across, up, MouseButton.LEFT)
                canvas.callbacks.process(event.name, event)
            explorer.poll()
            if frame == explorer.layers.frame:
                return b"", frame
            picture = io.BytesIO()
            pixels = Image.fromarray(np.asarray(canvas.buffer_rgba()))
            pixels.save(picture, "png", compress_level=1)
            return picture.getvalue(), explorer.layers.frame


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self._is_allowed():
            page = Path(__file__).with_name("page.html").read_bytes()
            self._send(page, {"Content-Type": "text/html; charset=utf-8"})

    def do_POST(self) -> None:
        if not self._is_allowed():
            return
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 <= length <= _MAX_REQUEST:
                raise ValueError(length)
            request = json.loads(self.rfile.read(length))
            numbers = [float(request.get(key, 0)) for key in ("x", "y", "width")]
            kind, frame = str(request["kind"]), int(request["frame"])
            if not (np.abs(numbers) < 1e6).all():
                raise ValueError(numbers)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        picture, frame = self.server.answer(kind, numbers[0], numbers[1], numbers[2], frame)
        busy = str(int(self.server.explorer.is_busy))
        self._send(picture, {"Content-Type": "image/png", "X-Frame": str(frame), "X-Busy": busy})

    def _is_allowed(self) -> bool:
        # Any port is accepted in Host, because an SSH tunnel may use another.
        host = self.headers.get("Host", "")
        is_allowed = (
            secrets.compare_digest(self.path.encode(), self.server.secret_path.encode())
            and host.partition(":")[0] in _HOSTS
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
        )
        if not is_allowed:
            self.send_error(HTTPStatus.FORBIDDEN, explain="Use the address that was printed")
        return is_allowed

    def _send(self, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (_HEADERS | headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the tab was closed
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Every mouse move is a request, so none is logged."""
