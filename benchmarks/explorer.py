"""The explorer in Chromium: seconds until it is usable, and milliseconds for a slider's move.

Needs playwright, and chromium on PATH. A move lasts from the slider's new value to the frame in
which the browser has drawn the new time course. The first slider is the diagram's; the second
makes the diagram start again in the background. Arguments name the presets; by default all.
"""

import shutil
import subprocess
import sys
import time
from contextlib import closing
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

import evolbrian as eb
from evolbrian.explorer.page.server import Server
from evolbrian.explorer.presets import PRESETS

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
SIZE: Any = {"width": 1280, "height": 720}
MOVES = 12
DRAWN = "['ready', 'partial'].includes(document.getElementById('course')?.dataset.state)"
MOVE = """async ([name, share]) => {
    const view = test => Bokeh.index.query_one(view => test(view.model))
    const slider = view(model => model.html_attributes?.["data-slider"] == name).model
    const plots = ["course.0", "course.1"].map(row => view(model => model.name == row))
    const next = signal => new Promise(resolve => {
        const once = () => { signal.disconnect(once); resolve() }
        signal.connect(once)
    })
    const traces = plots.filter(Boolean).flatMap(plot => plot.model.renderers.map(
        item => next(item.data_source.properties.data.change).then(() => next(plot.repainted))))
    const began = performance.now()
    slider.value = slider.start + share * (slider.end - slider.start)
    await Promise.race([...traces, new Promise((_, fail) => setTimeout(fail, 10000))])
    return performance.now() - began
}"""


def seconds_until_usable(browser: Any, name: str) -> float:
    command = [sys.executable, "-m", "evolbrian", "explore", name, "--browser"]
    with closing(browser.new_page(viewport=SIZE)) as page:
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            page.goto(next(line for line in process.stdout or () if "http" in line).split()[-1])
            page.wait_for_function(f"{DRAWN} && Bokeh.documents[0].is_idle")
            seconds = time.perf_counter() - began
            process.terminate()
    return seconds


def drag(page: Any, name: str) -> str:
    times = []
    for share in np.linspace(0.2, 0.7, MOVES):
        times.append(page.evaluate(MOVE, [name, share]))
        page.wait_for_timeout(70)
    return f"{np.median(times):.0f}, {max(times):.0f}"


def main() -> None:
    print("Preset: seconds until usable; median and longest ms for the first and second slider")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for name in sys.argv[1:] or PRESETS:
            start = f"{seconds_until_usable(browser, name):.1f}"
            explorer = eb.explore(name, show=False)
            with closing(explorer), closing(browser.new_page(viewport=SIZE)) as page:
                page.goto(Server(explorer).url)
                page.wait_for_selector("#course[data-state=ready]")
                other = "I" if explorer.view.parameter != "I" else explorer.view.second or "v_thr"
                moves = [drag(page, slider) for slider in (explorer.view.parameter, other)]
                print(f"{name}: {start}; {moves[0]}; {moves[1]}", flush=True)


if __name__ == "__main__":
    main()
