"""Milliseconds from a slider's move to the new picture in Chromium, for each preset.

Needs playwright, and chromium on PATH. The first slider is the diagram's; the second makes the
diagram start again in the background.
"""

import shutil
import threading
from typing import Any

import numpy as np
from evolbrian.analysis.explorer.browser import Server
from evolbrian.analysis.explorer.presets import PRESETS
from playwright.sync_api import sync_playwright

import evolbrian as eb
from evolbrian.cli.output import print_table

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
MOVES = "performance.getEntriesByName('move').map(entry => entry.duration)"


def drag(page: Any, slider: Any) -> list[float]:
    page.wait_for_selector("canvas[aria-busy=false]")
    page.evaluate("performance.clearMeasures()")
    canvas, track = page.locator("canvas").bounding_box(), slider.ax.get_position()
    y = canvas["y"] + (1 - track.y0 - track.height / 2) * canvas["height"]
    for step, part in enumerate(np.linspace(0.3, 0.9, 21)):
        page.mouse.move(canvas["x"] + (track.x0 + part * track.width) * canvas["width"], y)
        if step:
            page.wait_for_function(f"{MOVES}.length >= {step}")
        else:
            page.mouse.down()
    page.mouse.up()
    return list(page.evaluate(MOVES))


def main() -> None:
    rows = [("Preset", "First slider: median, longest", "Second slider: median, longest")]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for name in PRESETS:
            with Server(eb.explore(name, show=False)) as server:
                threading.Thread(target=server.serve_forever, daemon=True).start()
                page = browser.new_page(viewport={"width": 1300, "height": 760}, bypass_csp=True)
                page.goto(server.url)
                times = [drag(page, item) for item in list(server.explorer.sliders.values())[:2]]
                first, second = (f"{np.median(each):.0f}, {max(each):.0f}" for each in times)
                rows.append((name, first, second))
                page.close()
                server.explorer.close()
                server.shutdown()
    print_table(rows)


if __name__ == "__main__":
    main()
