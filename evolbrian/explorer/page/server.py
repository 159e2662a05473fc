"""Serve the page on loopback, to those who know the secret in its address."""

import asyncio
import logging
import secrets
import threading
from concurrent.futures import Future
from typing import Any

from bokeh.document import Document
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets

from evolbrian.errors import BackendError, EvolbrianError
from evolbrian.explorer.page.tab import Tab
from evolbrian.explorer.state import Explorer

_HOSTS = ("127.0.0.1", "localhost")
_KEPT_TABS = 50  # whose state waits for them to come back
_MOST_BYTES = 2**22  # of a message from the page
_DOWNLOADS = "png|pdf|svg|zip|toml|py"
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # Nothing is fetched from anywhere else. Bokeh writes its scripts and styles into the page.
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'",
}


class Server:
    """Runs in a thread of its own, until the explorer is closed.

    One tab shows the explorer that the script holds. Each other tab has a fork of it.
    """

    def __init__(self, explorer: Explorer, port: int = 0) -> None:
        try:
            sockets = bind_sockets(port, _HOSTS[0])
        except (OSError, OverflowError) as error:
            raise BackendError(f"Cannot listen on port {port}: {error}.") from None
        self.explorer, self.secret = explorer, secrets.token_urlsafe(24)
        self.port = sockets[0].getsockname()[1]
        self.url = explorer.url = f"http://{_HOSTS[0]}:{self.port}/{self.secret}/"
        self.tabs: dict[str, Tab] = {}
        self.tickets: set[str] = set()
        self._holder: Tab | None = None
        self._lock, self._stop = threading.Lock(), Future[None]()
        serving = self._serve(sockets)
        self._thread = threading.Thread(target=asyncio.run, args=[serving], daemon=True)
        self._thread.start()
        explorer.closers.append(self.close)

    def ticket(self) -> str:
        """An address that leads to the page once. Other users can read a browser's arguments."""
        self.tickets.add(path := f"/{secrets.token_urlsafe(24)}")
        return f"http://{_HOSTS[0]}:{self.port}{path}"

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.5)

    def close(self) -> None:
        for tab in list(self.tabs.values()):
            tab.close()
        self._stop.set_result(None)
        self._thread.join(5)

    async def _serve(self, sockets: Any) -> None:
        # A tab that goes away in the middle of a message is no news.
        logging.getLogger("bokeh.server.views.ws").setLevel(logging.ERROR)
        application = _Application(self)
        listener = HTTPServer(application, max_body_size=_MOST_BYTES)
        listener.add_sockets(sockets)
        server = BaseServer(IOLoop.current(), application, listener)
        server.start()
        await asyncio.wrap_future(self._stop)
        # Bokeh fails to close a socket whose session it has already ended.
        await asyncio.sleep(0)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await server.stop_async()

    def open_tab(self, document: Document) -> None:
        """A page that was reloaded or has reconnected names the tab that it was."""
        context: Any = document.session_context
        name = context.request.arguments.get("tab", [b""])[0].decode(errors="replace")
        with self._lock:
            earlier, holder = self.tabs.get(name), self._holder
            is_heir = earlier is None or earlier.is_heir
            if earlier is None and not (holder and holder.is_connected):
                explorer = self.explorer.fork()
            else:
                explorer = (earlier.explorer if earlier else self.explorer).fork(earlier is None)
                is_heir = is_heir and earlier is not None
            tab = Tab(document, explorer, self._hand_over, is_heir)
            self.tabs[tab.name] = tab
            if len(self.tabs) > _KEPT_TABS:
                gone = next((old for old in self.tabs.values() if not old.is_connected), tab)
                self.tabs.pop(gone.name).close()
        self._hand_over(tab)

    def _hand_over(self, tab: Tab) -> None:
        """Give the script's explorer to its heir, once no open tab shows it."""
        with self._lock:
            holder = self._holder
            if not tab.is_heir or tab is holder or (holder and holder.is_connected):
                return
            if holder:
                holder.show(self.explorer.fork())
            self.explorer.take_over(tab.explorer)
            tab.show(self.explorer)
            self._holder = tab


class _Application(BokehTornado):
    def __init__(self, server: Server) -> None:
        self.server = server
        super().__init__(
            {"/": server.open_tab},
            prefix=server.secret,
            extra_websocket_origins=[f"{host}:*" for host in _HOSTS],
            extra_patterns=[(rf"/download/([\w-]+)/\w+\.({_DOWNLOADS})", _Download)],
            websocket_max_message_size_bytes=_MOST_BYTES,
            unused_session_lifetime_milliseconds=120_000,  # for a slow tunnel to load the page
            transforms=[_WithHeaders],
            log_function=lambda handler: None,  # each address holds the secret
        )

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> Any:
        """Every request passes here, that of the page's socket too."""
        server, host = self.server, request.headers.get("Host", "")
        # Any port is accepted in Host, because an SSH tunnel may use another.
        is_own = host.partition(":")[0] in _HOSTS
        is_own &= request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if is_own and request.path in server.tickets:
            server.tickets.remove(request.path)
            target = {"url": f"/{server.secret}/", "permanent": False}
            return self.get_handler_delegate(request, web.RedirectHandler, target)
        given = [*request.path.split("/"), ""][1]
        if is_own and secrets.compare_digest(given.encode(), server.secret.encode()):
            return super().find_handler(request, **options)
        return self.get_handler_delegate(request, web.ErrorHandler, {"status_code": 403})


class _WithHeaders(web.OutputTransform):
    def transform_first_chunk(
        self, status_code: int, headers: Any, chunk: bytes, finishing: bool
    ) -> Any:
        headers.update(_HEADERS)
        return status_code, headers, chunk


class _Download(web.RequestHandler):
    application: _Application

    async def get(self, name: str, ending: str) -> None:
        if (tab := self.application.server.tabs.get(name)) is None:
            raise web.HTTPError(404)
        try:
            content = await asyncio.to_thread(_content, tab.explorer, ending)
        except EvolbrianError:
            raise web.HTTPError(503) from None
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Content-Disposition", "attachment")
        self.set_header("Cache-Control", "no-store")
        self.write(content)


def _content(explorer: Explorer, ending: str) -> bytes:
    from evolbrian.explorer.exports import download

    return download(explorer.view, explorer.calculator, ending)
