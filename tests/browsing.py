"""Drive the explorer's page as a user does, and read back what the browser holds."""

import re
import socket
import threading
from contextlib import contextmanager, suppress

import numpy as np

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# A subcritical Hopf point at mu = 0, and cycles of radius**2 = 1 +- sqrt(1 + mu) from mu = -1.
BAUTIN = '''name = "Bautin"
equations = """
dx/dt = (growth*x - omega*y)/ms : 1
dy/dt = (growth*y + omega*x)/ms : 1
growth = mu + 2*(x**2 + y**2) - (x**2 + y**2)**2 : 1
"""
method = "rk4"
[parameters]
mu = -0.5
omega = 2
[initial]
x = 0.1
'''
_PLOT = "Bokeh.index.query_one(view => view.model.name == name)"
_SETTLED = """([revision, cards, isEnough]) => +document.body?.dataset.revision > revision
    && cards.every(name => isEnough.includes(document.getElementById(name).dataset.state))"""
_CARDS = ("course", "phase", "diagram", "stability")


class Visitor:
    """An action waits until the time course is drawn; `wait` waits for the slower panels."""

    def __init__(self, page, url=None):
        self.page, self.faults = page, []
        if url:
            page.set_default_timeout(60_000)
            page.on("pageerror", self.faults.append)
            page.goto(url)
        self.wait("course", fully=False)

    def wait(self, *cards, fully=True, after=-1):
        enough = ["ready"] if fully else ["ready", "partial"]
        self.page.wait_for_function(_SETTLED, arg=[after, cards or _CARDS, enough], polling=30)

    @contextmanager
    def acting(self):
        revision = self.page.evaluate("+document.body.dataset.revision")
        yield
        self.wait("course", "phase", fully=False, after=revision)

    def field(self, label):
        field = self.page.get_by_label(label, exact=True).and_(self.page.locator(".bk-input"))
        self.reveal(field)
        return field

    def reveal(self, element):
        """Go through the tabs until it shows."""
        element.wait_for(state="attached")
        for tab in self.page.locator("nav label:visible").all():
            if not element.is_visible():
                tab.click()

    def type(self, label, text):
        with self.acting():
            self.field(label).fill(text)
            self.field(label).press("Control+Enter" if label == "Equations" else "Enter")

    def pick(self, label, option):
        if self.field(label).input_value() != option:
            with self.acting():
                self.field(label).select_option(option)

    def press(self, name):
        button = self.page.locator("button").filter(has_text=re.compile(f"^{name}")).first
        self.reveal(button)
        with self.acting():
            button.click()

    def text(self, card):
        """All that a card says, in its shadow trees too."""
        return " ".join(self.page.locator(f"#{card} .bk-clearfix").all_text_contents())

    def points(self):
        return self.page.locator(".landmark button").all_text_contents()

    def data(self, plot, label):
        x, y = self.page.evaluate(
            f"""([name, label]) => ["x", "y"].map(side => {_PLOT}.model.renderers
                .filter(item => item.name == label)
                .flatMap(item => [...item.data_source.data[side]]))""",
            [plot, label],
        )
        return np.array(x, float), np.array(y, float)

    def limits(self, plot):
        ranges = f"[{_PLOT}.model.x_range, {_PLOT}.model.y_range]"
        return np.array(self.page.evaluate(f"name => {ranges}.map(r => [r.start, r.end])", plot))

    def pixel(self, plot, x, y):
        element = self.page.locator(f"[data-plot='{plot}']")
        self.reveal(element)
        self.page.wait_for_timeout(150)  # for the layout of a plot that was hidden
        return self.page.evaluate(
            f"""([name, x, y]) => {{
                const {{el, frame}} = {_PLOT}, box = el.getBoundingClientRect()
                return [box.x + frame.x_scale.compute(x), box.y + frame.y_scale.compute(y)]
            }}""",
            [plot, float(x), float(y)],
        )

    def click(self, plot, x, y):
        with self.acting():
            self.page.mouse.click(*self.pixel(plot, x, y))

    def zoom(self, plot, x, y, amount=-300):
        self.page.mouse.move(*self.pixel(plot, x, y))
        with self.acting():
            self.page.mouse.wheel(0, amount)

    def download(self, label):
        self.page.get_by_text("Download", exact=True).click()
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=label).click()
        return started.value.path()


class Tunnel:
    """Forwards a port of its own to a local one, as `ssh -L` does, until it is cut."""

    def __init__(self, port):
        self.is_cut, self._ends = False, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if self.is_cut:
                    near.close()
                    continue
                self._ends += [near, far := socket.create_connection(("127.0.0.1", port))]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        self.is_cut = True
        while self._ends:
            with suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        self._listener.close()
