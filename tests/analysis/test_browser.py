import io
import json
import shutil
import threading
from http.client import HTTPConnection

import numpy as np
import pytest
from evolbrian.analysis.explorer.browser import Server
from PIL import Image

import evolbrian as eb

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def server():
    with Server(eb.explore("fitzhugh-nagumo", parameters={"I": 0.1}, show=False)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_dragging_a_slider_in_chromium_crosses_the_hopf_point(server):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    explorer = server.explorer
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1100, "height": 700})
        page.goto(server.url)

        def on_page(ax, point):
            x, y = explorer.figure.transFigure.inverted().transform(ax.transData.transform(point))
            box = page.locator("canvas").bounding_box()
            return box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"]

        def settled_picture():
            page.wait_for_selector("canvas[aria-busy=false]")
            return np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)

        def is_dark(pixels, ax, point):
            x, y = map(round, on_page(ax, point))
            return pixels[y, x].max() < 80

        resting = settled_picture()
        assert explorer.snapshot.equilibria[0].stable and explorer.snapshot.outcome.rate == 0
        track = explorer.sliders["I"].ax
        page.mouse.move(*on_page(track, (0.1, 0.5)))
        page.mouse.down()
        page.mouse.move(*on_page(track, (0.875, 0.5)), steps=12)
        page.mouse.up()
        firing = settled_picture()
        assert explorer.view.values["I"] == pytest.approx(0.875, abs=0.01)
        assert explorer.snapshot.outcome.regime == "tonic"

        # The page itself shows it: a filled dot on the branch has become a hollow one at v = 0.
        diagram = explorer.board.diagram.ax
        (v,) = (root.real for root in np.roots([1 / 3, 0, 0.25, 0.775]) if not root.imag)
        assert is_dark(resting, diagram, (0.1, v + 0.04))
        assert not is_dark(firing, diagram, (0.1, v + 0.08))
        x, y = map(round, on_page(diagram, (explorer.view.values["I"], 0)))
        assert firing[y, x].min() > 240 and firing[y - 8 : y + 8, x].max(axis=1).min() < 120

        page.mouse.click(*on_page(diagram, (1.8, 0)))
        settled_picture()
        assert explorer.view.values["I"] == pytest.approx(1.8, abs=0.01)
        assert explorer.snapshot.equilibria[0].stable
        browser.close()


def status(server, path, body=None, **headers):
    connection = HTTPConnection(*server.server_address, timeout=30)
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as response:
        return response.status


def test_only_its_own_page_can_drive_it(server):
    secret, poll = server.secret_path, json.dumps({"kind": "poll", "frame": -1})
    assert server.server_address[0] == "127.0.0.1"
    assert status(server, secret) == status(server, secret, poll) == 200
    assert status(server, secret, poll, Host="localhost:9", Origin="http://localhost:9") == 200
    assert status(server, "/") == status(server, "/guess/", poll) == 403
    assert status(server, secret, poll, Origin="http://other.example") == 403
    assert status(server, secret, poll, Host="other.example") == 403


@pytest.mark.parametrize("body", ["", "[]", '{"kind": "down", "frame": 0, "x": NaN}', " " * 2000])
def test_a_malformed_request_is_refused(server, body):
    assert status(server, server.secret_path, body) == 400


def test_a_port_in_use_is_named(server):
    with pytest.raises(eb.EvolbrianError, match=f"Cannot listen on port {server.server_port}"):
        Server(server.explorer, server.server_port)
